# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""PostgreSQL, which forks a process for each connection, against pgbench's count of statements."""

import pytest

from rows import by_metric, codes, profile
from software import Postgres, transactions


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
