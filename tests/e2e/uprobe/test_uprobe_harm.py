# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What the probes cost or could break is said, and what cannot be measured is not made up."""

import pytest

from jobs import Job, begin, until
from rows import by_metric, by_name, codes, counts, profile
from uprobes import Puppet, slowdown_seconds

pytestmark = pytest.mark.methods("uprobe")


def test_a_hot_function_is_named_in_a_warning_during_the_run(m):
    job = Job(m, "bpfprof uprobe profile :empty :main time -- calls empty 100000000")
    until(lambda: "the probes cost" in job.err(), job.err)
    assert not job.ended() and not job.out()
    assert "leave out empty (100%)" in job.err()
    job.stop()
    assert job.err().count("the probes cost") == 1


def test_a_function_that_takes_long_gets_no_warning(m):
    assert m.sh("bpfprof -o rows uprobe profile :burn time -- calls burn 60").err == ""


def test_slowdown_is_never_above_the_cpu_time_that_there_was(m):
    [row] = profile(m, ":reply time -- tails 30000 0")
    cost, _ = slowdown_seconds(row)
    # The shortest part of the process's life, its exit, comes after it has read its clock.
    assert 0 < cost <= float(m.read("out").split()[1]) + 0.01


def test_forks_under_a_wide_pattern_get_a_warning_and_count_in_slowdown(m):
    job = Job(m, "bpfprof -j uprobe profile 'libc:*' time -- "
                 "sh -c 'while :; do /bin/true; done'")
    until(lambda: "each new process" in job.err(), job.err)
    assert not job.ended()
    job.stop()
    row = m.rows(f"jq '.[:1]' {job.name}.out")[0]
    cost, waited = slowdown_seconds(row)
    assert cost > 0 and waited > 0


def test_no_total_is_made_from_one_call_of_many(m):
    [row] = profile(m, ":jumpy time -- calls stray 39")
    assert counts(row) == (39, 1, {"no_exit": 38})
    assert row["value"] is None and "1 of its 39" in row["error"]
    assert row["per_run"]["mean"] is not None
    assert "time has no total" in m.sh("bpfprof uprobe profile :jumpy time -- calls stray 39").out


def test_a_missed_switch_spoils_no_figure(m):
    """The scheduler's tracepoint misses a few in a thousand while processes start and end."""
    m.sh("while :; do /bin/true; done >/dev/null 2>&1 &")
    for _ in range(6):
        rows = by_metric(profile(m, ":doze time cpu_time context_switches -- calls doze 3000"))
        assert counts(rows["time"]) == (3000, 3000, {})
        for row in rows["cpu_time"], rows["context_switches"]:
            assert row["measured_cnt"] + row["lost"].get("preempted", 0) == 3000
            assert row["measured_cnt"] > 2850
        assert rows["cpu_time"]["per_run"]["max"] <= 1.1 * rows["time"]["per_run"]["max"]
        assert rows["context_switches"]["per_run"]["max"] < 100


@pytest.mark.parametrize(("mode", "is_noted"), [("threads", True), ("work", False)])
def test_threads_that_meet_in_a_probe_are_noted(m, mode, is_noted):
    """They meet only on two CPUs at once, which other tests would otherwise take. Where the kernel
    groups tasks by session, `nice` ranks them only within the script's own group."""
    urgent = "{ echo -20 >/proc/self/autogroup; } 2>/dev/null; nice -n -20 bpfprof"
    [row] = profile(m, f":work time -- calls {mode} 50000", launcher=urgent)
    assert ("contended" in codes(row)) == is_noted


def test_a_process_under_a_debugger_gets_a_warning(m):
    """bpfprof itself is the tracer here, as it is of a COMMAND whose file others run too."""
    Puppet(m, "stranger").launch()
    target = Puppet(m, "target")
    job = begin(m, "uprobe profile ./app:empty runs"
                   f" -- sh -c 'echo $$ >pid; exec {target.command}'")
    target.answer()
    line = "ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 bpfprof uprobe profile :work duration 0.1 pid"
    assert "watchpoints" in m.sh(f"{line} $(cat pid)").err
    assert "watchpoints" not in m.sh(f"{line} {Puppet(m, 'free').launch()}").err
    assert job.stop() == 0


class TestShadowStack:
    """No test machine has one, so the process's status is covered by a copy that says it has."""

    @pytest.fixture
    def pid(self, m):
        if m.arch != "x86_64":
            pytest.skip("the fixture's first instruction is a call on x86-64 only")
        pid = Puppet(m, "target").launch()
        m.sh(f"""grep -v x86_Thread_features /proc/{pid}/status >status
            printf 'x86_Thread_features:\\tshstk wrss\\n' >>status
            mount --bind status /proc/{pid}/status""")
        return pid

    def test_a_function_that_starts_with_a_call_is_not_probed(self, m, pid):
        rows = by_name(profile(m, f":calls_first :work time duration 0.1 pid {pid}"))
        assert "shadow stack" in rows["calls_first"]["error"]
        assert "error" not in rows["work"]

    def test_exit_fast_is_refused(self, m, pid):
        result = m.sh(f"bpfprof uprobe profile :work exit fast duration 0.1 pid {pid}", check=False)
        assert result.status == 1 and "shadow stack" in result.err and "'exit safe'" in result.err
