# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What a method cannot see is said: code with interrupts off, and other tracers."""

import pytest

from agents import SmallAgent, uprobe
from jobs import begin
from programs import pinned
from rows import codes, profile


@pytest.mark.on("x86_64-6.12", "arm64-6.1")
def test_a_scheduler_program_has_no_sampled_time(m):
    agent = SmallAgent(m, "slow_switch")
    [row] = profile(m, f"{agent.owner} method sample time", "sleep 0.1")
    assert row["run_cnt"] > 0 and (row["value"], row["per_run"]["mean"]) == (None, None)
    assert "interrupts off" in row["error"] and "interrupts_off" in codes(row)
    for words in (agent.owner, "all"):
        assert "not sampled: it runs with interrupts off" in m.sh(
            f"bpfprof prog annotate {words} time -- sleep 0.1").out


@pytest.mark.on("arm64-6.1")
def test_the_kernels_time_shows_it_for_a_tracepoint_that_is_not_known_by_name(m):
    """4,000 runs of 4 µs would get 32 samples."""
    agent = SmallAgent(m, "slow_timer")
    [row] = profile(m, f"{agent.owner} method sample time", "sleep 3")
    assert row["run_cnt"] > 4000 and row["value"] is None and "interrupts off" in row["error"]
    assert "may run with interrupts off" in m.sh(
        "bpfprof prog annotate type raw_tp time -- sleep 0.1").out


@pytest.mark.on("arm64-6.1")
@pytest.mark.parametrize("program, action", [
    ("slow_syscall", "getsid"), (uprobe("pushes", "slow_uprobe"), "pushes")])
def test_there_is_no_warning_where_sampling_works(m, program, action):
    agent = SmallAgent(m, program)
    [row] = profile(m, f"{agent.owner} method sample time -- ./victim {action} 20000")
    assert "interrupts_off" not in codes(row)
    assert row["per_run"]["mean"] == pytest.approx(4000, rel=0.25)
    assert "interrupts" not in m.sh(
        f"bpfprof prog annotate {agent.owner} time -- ./victim {action} 5000").out


@pytest.mark.on("x86_64-6.12", "arm64-newest")
@pytest.mark.parametrize("method", ["fentry", "stats"])
def test_a_tracer_that_comes_and_goes_within_a_run_is_noted(m, method):
    m.sh("progtool load known . tc_50 tc_1000")
    job = begin(m, f"-j prog profile {pinned('tc_50')} {pinned('tc_1000')} method {method} time")
    m.sh(f"bpfprof prog profile {pinned('tc_50')} time -- sh -c 'progtool run tc_50 10; sleep 0.6'")
    m.sh("progtool run tc_1000 10")
    assert {row["target"]["name"]: "disturbed" in codes(row) for row in job.finish()} == {
        "tc_50": True, "tc_1000": False}
