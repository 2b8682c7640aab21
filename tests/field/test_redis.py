# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Redis under redis-benchmark, against its own INFO commandstats."""

import pytest

from functions import listed
from jobs import begin
from rows import by_metric, by_name, codes, counts, note_text
from software import ENOUGH_BURSTS, Redis

REQUESTS = 300
# Functions whose names end so too, but which are no command's own. commandstats has no line for
# them: they do a part of the work of many commands, or of those that are named here.
SERVE_MANY = ("Generic", "process", "lookup", "Propagate", "propagate", "after", "ACL", "reject",
              "isInside")
SERVE_ONE = {"incrDecrCommand": "incrCommand", "zpopMinMaxCommand": "zpopminCommand",
             "genericZpopCommand": "zpopminCommand"}


@pytest.fixture
def redis(m):
    return Redis(m)


def function_of(command):
    return "".join(word.capitalize() if i else word
                   for i, word in enumerate(command.split("|"))) + "Command"


def profile_benchmark(m, redis, words):
    """The rows by name, and how often each command's function was called meanwhile."""
    before = redis.stats()
    job = begin(m, f"-j uprobe profile {words} pid {redis.pid}")
    m.sh(f"{redis.benchmark} -n {REQUESTS} -c 4")
    assert job.stop() == 0
    calls = {function_of(name): stats.calls - (before[name].calls if name in before else 0)
             for name, stats in redis.stats().items() if name != "info"}
    return by_name(job.rows()), calls


@pytest.mark.methods("uprobe", "patch")
def test_every_command_counts_as_commandstats_does(m, redis):
    rows, calls = profile_benchmark(m, redis, "':*Command' time")
    assert len(calls) > 15 and calls["lrangeCommand"] == 4 * REQUESTS
    counted = {name: (row["run_cnt"], row["measured_cnt"]) for name, row in rows.items()
               if not any(part in name for part in SERVE_MANY)}
    calls |= {helper: calls[command] for helper, command in SERVE_ONE.items()}
    assert counted == {name: (count, count) for name, count in calls.items()}
    assert m.sh(f"{redis.cli} llen mylist").out == f"{REQUESTS}\n"


def test_commands_that_do_not_run_cause_no_hit(m, redis):
    ran, _ = profile_benchmark(m, redis, "':*Command' runs")
    idle = [each["name"] for each in listed(m, f"':*Command' pid {redis.pid}")
            if each["name"] not in ran]
    assert len(idle) > 200
    funcs = " ".join(f":{name}" for name in idle)
    job = begin(m, f"-j uprobe profile {funcs} time pid {redis.pid}")
    # The kernel's own count of the runs of the probes' program.
    hits = (f"bpftool -j prog show id $(grep -h ^prog_id /proc/{job.pid}/fdinfo/* | cut -f2 |"
            " xargs -n1 bpftool prog show id | sed -n 's/:.* name bpfprof__point .*//p' | sort -u)"
            " | jq '.run_cnt // 0'")
    assert m.sh(f"""progtool stats sh -c '{redis.benchmark} -n {REQUESTS} -c 4' >&2
        {hits}""").out == "0\n"
    # That count does see a call: one hit at its entry, and one at its exit.
    assert m.sh(f"progtool stats {redis.cli} dbsize >&2; {hits}").out == "2\n"
    assert job.stop() == 0


def test_a_command_names_the_shared_function_that_it_ends_in(m, redis):
    rows, calls = profile_benchmark(m, redis, ":saddCommand time")
    assert rows["saddCommand"]["measured_cnt"] == calls["saddCommand"] == REQUESTS
    assert "addReplyLongLong" in note_text(rows["saddCommand"], "excludes_tail_call")


def test_counts_stay_right_on_dead_counters_and_hybrid_cores(m, redis):
    def profile_sets(pretence, requests_by_cpu):
        before = redis.stats().get("set")
        job = begin(m, f"-j uprobe profile :setCommand cycles time pid {redis.pid}",
                    f"pretend {pretence} bpfprof")
        for cpu, requests in enumerate(requests_by_cpu):
            m.sh(f"taskset -p -c {cpu} {redis.pid} && {redis.benchmark} -t set -n {requests} -c 1")
        rows = by_metric(job.finish())
        calls = redis.stats()["set"].calls - (before.calls if before else 0)
        assert counts(rows["time"]) == (calls, calls, {}) and calls == sum(requests_by_cpu)
        return rows["cycles"]

    dead = profile_sets("dead", [300])
    assert dead["value"] is None and "never counts" in note_text(dead, "dead_counter")
    if m.sh("taskset -c 1 true", check=False).status == 0:
        run_cnt, measured, lost = counts(profile_sets("hybrid", [300, 200]))
        assert (run_cnt, measured, sum(lost.values())) == (500, 300, 200)


def test_under_a_budget_a_hot_command_is_counted(m, redis):
    """`make bench` holds the count to 10%."""
    m.sh(f"{redis.cli} rpush list $(seq 300)")
    job = begin(m, f"-j uprobe profile :lrangeCommand time budget 5% pid {redis.pid}")
    while job.err().count("a burst has counted") < ENOUGH_BURSTS:
        m.sh(f"{redis.benchmark} -c 4 -n 5000 lrange list 0 299")
    [row], calls = job.finish(), redis.stats()["lrange"].calls
    assert row["seen_cnt"] < calls and row["run_cnt"] == pytest.approx(calls, rel=0.3)


def test_under_a_budget_a_rare_command_is_exact_beside_a_hot_one(m, redis):
    job = begin(m, f"-j uprobe profile ':*Command' time budget 2% pid {redis.pid}")
    m.sh(f"""{redis.benchmark} -t set -n 300000 >load & load=$!
        while kill -0 $load 2>/dev/null; do {redis.cli} dbsize; sleep 0.1; done""")
    rows, stats = by_name(job.finish()), redis.stats()
    rare, hot = rows["dbsizeCommand"], rows["setCommand"]
    assert counts(rare) == (stats["dbsize"].calls, stats["dbsize"].calls, {})
    assert stats["set"].calls == 300000 and hot["seen_cnt"] < 300000 / 4
    assert "estimated_runs" in codes(hot) - codes(rare)
