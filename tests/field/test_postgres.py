# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""PostgreSQL, which forks a process for each connection, against pgbench's count of statements."""

import re

import pytest

from jobs import begin, until
from rows import by_metric, callers, codes, counts, entries, profile, trace
from software import ENOUGH_BURSTS, Postgres, transactions
from uprobes import links_of


@pytest.fixture
def postgres(m):
    server = Postgres(m)
    yield server
    server.stop()


def under_pgbench(m, postgres, words, load):
    """--strict, so that any gap in the counts is a failure."""
    rows = profile(m, f"{words} --strict pid {postgres.pid} -- {postgres.pgbench} {load}")
    return transactions(m.read("out")), by_metric(rows)


def test_every_statement_of_short_lived_workers_counts(m, postgres):
    statements, rows = under_pgbench(m, postgres, ":pg_parse_query time", "-C -c 2 -t 100")
    assert statements == rows["time"]["run_cnt"] == rows["time"]["measured_cnt"] == 200
    assert not codes(rows["time"]) & {"late_attach", "missed_process"}


def test_short_lived_workers_count_again_after_git_has_read_the_server(m, postgres):
    job = begin(m, f"-j uprobe profile :pg_parse_query time pid {postgres.pid}")
    program = f"/proc/{postgres.pid}/exe"
    m.sh(f"git init -q; git cat-file blob $(git hash-object -w {program}) | cmp - {program}")
    until(lambda: len(links_of(m, job.pid)) == 1)
    statements = transactions(m.sh(f"{postgres.pgbench} -C -c 2 -t 100").out)
    assert counts(job.finish()[0]) == (statements, 200, {})


def test_cpu_time_stays_possible_beside_a_loop_that_starts_processes(m, postgres):
    m.sh("while :; do /bin/true; done >/dev/null 2>&1 &")
    for _ in range(50):
        statements, rows = under_pgbench(m, postgres, ":PortalRun time cpu_time", "-C -c 2 -t 20")
        time, cpu_time = rows["time"], rows["cpu_time"]
        assert statements == time["run_cnt"] == time["measured_cnt"] == 40
        assert cpu_time["measured_cnt"] >= 0.95 * statements
        assert 0 < cpu_time["value_raw"] <= time["value_raw"] <= 2 * time["duration_ns"]


def test_by_process_gives_each_backend_its_own_statements(m, postgres):
    statements, rows = under_pgbench(m, postgres, ":pg_parse_query by_process time", "-c 4 -t 50")
    assert statements == 200
    assert [(entry["name"], entry["run_cnt"]) for entry in rows["time"]["by_process"]] == [
        ("postgres", 50)] * 4


def test_under_a_budget_its_statements_are_counted(m, postgres):
    """Its backends begin and end during the run. `make bench` holds the count to 10%."""
    job = begin(m, f"-j uprobe profile :PortalRun runs budget 2% pid {postgres.pid}")
    statements = 0
    while job.err().count("a burst has counted") < ENOUGH_BURSTS:
        statements += transactions(m.sh(f"{postgres.pgbench} -c 2 -t 2000").out)
    [row] = job.finish()
    assert row["seen_cnt"] < statements
    assert row["run_cnt"] == pytest.approx(statements, rel=0.3)


QUERY = "span :%postgresql:query__start :%postgresql:query__done"
SUM = "SELECT sum(n) FROM generate_series(1, 500) n;"


def test_a_span_between_its_usdt_probes_counts_every_statement(m, postgres):
    assert ".symtab" not in m.sh(f"readelf -S /proc/{postgres.pid}/exe").out
    for load in ("-c 4 -t 50", "-C -c 2 -t 100"):
        statements, rows = under_pgbench(m, postgres, f"{QUERY} by_arg 1:str time", load)
        assert counts(rows["time"]) == (statements, 200, {})
        assert entries(rows["time"], "by_arg", "arg") == {SUM: 200}


def test_the_slowest_statements_come_with_their_text_and_stack(m, postgres):
    m.put("slow.sql", "SELECT pg_sleep(0.2);\n")
    load = f"{postgres.pgbench}@9 -f slow.sql@1 --random-seed 1 -C -c 2 -t 15"
    records = trace(m, f"{QUERY} arg 1:str stack above time 190ms pid {postgres.pid} -- {load}")
    [slow] = re.findall(r"slow.sql\n.*\n - (\d+) transactions", m.read("out"))
    assert [record["args"] for record in records] == [["SELECT pg_sleep(0.2);"]] * int(slow) != []
    for record in records:
        names = callers(record)
        assert names.index("PostgresMain") < names.index("PostmasterMain")
        assert "(truncated)" not in names


def test_a_function_has_its_callers_and_a_failed_statement_is_lost(m, postgres):
    m.put("fails.sql", "SELECT 1 / 0;\n")
    records = trace(m, f":pg_parse_query arg 1:str stack pid {postgres.pid}"
                       f" -- {postgres.pgbench} -t 5")
    assert [(record["args"], "PostgresMain" in callers(record)) for record in records] == [
        ([SUM], True)] * 5
    [row] = profile(m, f"{QUERY} time pid {postgres.pid}",
                    f"{postgres.pgbench}@0 -f fails.sql -t 1 2>&1 || :")
    assert counts(row) == (1, 0, {"no_exit": 1})
