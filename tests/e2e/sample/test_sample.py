# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`prog profile` by samples: estimates for each run of the entry program."""

import math

import pytest

from jobs import begin
from programs import sysctl
from rows import by_metric, by_name, codes, json_lines, profile

# In the arm64 guests an instruction takes one cycle and one nanosecond. The manual gives 2,000
# samples a second, and for cycles bpfprof takes a second to have three billion.
PERIODS = {"time": 500_000, "cycles": 1_500_000}
# The instructions that enter and leave one function of where.bpf.c, at most.
FRAME = 30


def running(name, runs, words, run=None):
    return f"pinned $BPFFS/{name} {words} -- where_run.sh {run or name} {runs}"


def profile_unevenly(m, name, runs, metric, prefix=""):
    """An arm64 guest is exact to the cycle, so one long loop would keep step with the samples."""
    return by_name(m.rows(f"{prefix} bpfprof -j prog profile pinned $BPFFS/{name} method sample"
                          f" {metric} -- where_app uneven $BPFFS/{name} {runs}", timeout=300))


def deviation(length, runs, period):
    """The standard deviation of the estimate for code of this length.

    The code gets length * runs / period samples on average. That count is at worst Poisson, so its
    deviation is its square root.
    """
    return length / math.sqrt(length * runs / period)


def assert_estimate(estimate, length, runs, period, functions=1):
    """Chance passes four deviations once in 16,000 tries."""
    slack = 4 * deviation(length, runs, period)
    assert length - slack <= estimate <= length + functions * FRAME + slack


@pytest.fixture
def loaded(m):
    m.sh("where_load.sh")
    return m


@pytest.fixture
def busy(m):
    """Has tc_3000, which keeps the CPU busy between batches.

    A batch of XDP first waits for RCU, and so begins just after a timer tick. That would bias
    whatever else the kernel does at a tick, such as ending pauses and rotating counters.
    """
    m.sh("progtool load known $BPFFS tc_3000")
    return m


@pytest.mark.on("host", "x86_64")
def test_a_tail_callee_is_estimated_for_each_run_of_the_entry(loaded):
    rows = by_name(profile(loaded, running("where_entry", 100000, "method sample time")))
    entry, costly = rows["where_entry"], rows["where_costly"]
    assert entry["run_cnt"] == costly["run_cnt"] == 100000
    assert costly["method"] == "sample" and costly["value"] >= 9 * (entry["value"] or 0)
    assert costly["samples"] > 50
    assert costly["ci95"][0] < costly["per_run"]["mean"] < costly["ci95"][1]
    assert costly["per_run"]["p50"] is None
    assert {"per_entry_run", "tail_call_target"} <= codes(costly)
    assert "excludes_tail_call" in codes(entry) and "includes_tail_calls" not in codes(entry)


@pytest.mark.on("arm64-newest")
def test_estimates_match_the_instructions_in_the_code(loaded):
    runs, period = 1800000, PERIODS["cycles"]
    rows = profile_unevenly(loaded, "where_calls", runs, "cycles")
    for name, length, functions in [("where_calls", 2000, 3), ("where_heavy", 1200, 1),
                                    ("where_light", 400, 1)]:
        row = rows[name]
        assert_estimate(row["per_run"]["mean"], length, runs, period, functions)
        assert_estimate(row["samples"] * period / runs, length, runs, period, functions)
        # The interval grows with the root of the count, which the line above holds to a quarter.
        low, high = row["ci95"]
        assert (high - low) / 2 == pytest.approx(1.96 * deviation(length, runs, period), rel=0.13)
        assert codes(row) <= {"per_entry_run"}
    assert_estimate(rows["where_calls"]["self_mean"], 400, runs, period)


@pytest.mark.on("arm64-6.1")
def test_an_event_that_interrupts_late_is_not_sampled(loaded):
    """QEMU finds an overflow of `instructions` at the next exception, and of `cycles` on time."""
    words = running("where_lines", 100000, "method sample cycles instructions")
    rows = by_metric(profile(loaded, words))
    assert rows["instructions"]["value"] is None
    assert "interrupts late" in rows["instructions"]["error"] and rows["cycles"]["value"] > 0
    by_default = profile(loaded, running("where_lines", 100000, "method sample"))
    assert "instructions" not in by_metric(by_default)
    result = loaded.sh(f"bpfprof prog annotate {running('where_lines', 100000, 'instructions')}")
    assert "interrupts late" in result.err and "time takes its place" in result.err


@pytest.mark.on("arm64")
def test_samples_from_a_shared_pmu_are_scaled_up(busy):
    runs = 400000
    row = profile_unevenly(busy, "tc_3000", runs, "cycles", "progtool hog 12 flexible")["tc_3000"]
    assert codes(row) == {"samples_multiplexed"}
    # 13 events take turns on 7 counters, so each is on the PMU for about half of the time.
    assert 0.3 < row["samples"] / (3000 * runs / PERIODS["cycles"]) < 0.7
    assert_estimate(row["per_run"]["mean"], 3000, runs, 2 * PERIODS["cycles"])


@pytest.mark.on("arm64-6.12")
def test_samples_that_did_not_fit_are_made_up_for(busy):
    """With no memory to lock, the buffer is the smallest. bpfprof is stopped while it overflows."""
    runs = 400000
    with sysctl(busy, "kernel.perf_event_mlock_kb", 68):
        job = begin(busy, "-j prog profile pinned $BPFFS/tc_3000 method sample time",
                    "prlimit --memlock=0 setpriv --bounding-set=-ipc_lock bpfprof")
    busy.sh(f"kill -STOP {job.pid}; where_app uneven $BPFFS/tc_3000 {runs}; kill -CONT {job.pid}",
            timeout=180)
    (row,) = job.finish()
    assert "samples_dropped" in codes(row)
    assert row["samples"] < 3000 * runs / PERIODS["time"] / 3
    # 64 KiB hold more than 300 samples of this depth, an eighth of the 2,400 that were taken.
    assert_estimate(row["per_run"]["mean"], 3000, runs, 8 * PERIODS["time"])


@pytest.mark.on("host", "arm64-6.1")
def test_types_that_can_run_with_interrupts_off_are_noted(m):
    m.sh("progtool load known k rawtp_50 xdp_50")
    rows = by_name(m.rows("bpfprof -j prog profile pinned /sys/fs/bpf/k/rawtp_50"
                          " pinned /sys/fs/bpf/k/xdp_50 method sample time"
                          " -- progtool run k/rawtp_50 100"))
    assert {name: "interrupts_off" in codes(row) for name, row in rows.items()} == {
        "rawtp_50": True, "xdp_50": False}


@pytest.mark.on("host", "arm64-6.1")
def test_a_caller_that_comes_later_gives_no_cost_per_run(m):
    """Nothing leads to chain_tail when the profile begins, so no run of its caller is counted."""
    m.sh("progtool load chain c chain_head chain_tail")
    command = ("bpfprof -j prog profile pinned /sys/fs/bpf/c/chain_tail method sample time -- sh -c"
               " 'progtool tail c/next 0 c/chain_tail; progtool loop c/chain_head"
               f" {20000 if m.is_guest else 2000000} >/dev/null'")
    (row,) = m.rows(command)
    assert "no_entry_runs" in codes(row)
    assert (row["value"], row["per_run"]["mean"]) == (None, None) and "annotate" in row["error"]
    (row,) = m.rows(command)
    assert "no_entry_runs" not in codes(row) and row["value"] > 0


@pytest.mark.parametrize("view", ["per_cpu", "by_ret", ""])
def test_views_that_samples_cannot_give_are_noted(loaded, view):
    (row,) = profile(loaded, running("where_lines", 1000, f"method sample time {view}"))
    assert ("no_split" in codes(row)) == bool(view)
    assert not row.get("per_cpu") and not row.get("by_ret")


def test_subprograms_add_up_to_their_program(loaded):
    rows = by_name(profile(loaded, running("where_calls", 800000, "method sample time")))
    whole, heavy, light = (rows[name]["per_run"]["mean"]
                           for name in ("where_calls", "where_heavy", "where_light"))
    assert heavy / whole == pytest.approx(0.6, abs=0.05)
    assert light / whole == pytest.approx(0.2, abs=0.05)
    assert rows["where_calls"]["self_mean"] + heavy + light == pytest.approx(whole)


def test_the_total_agrees_with_the_cpu_time_of_the_process(loaded):
    (row,) = loaded.rows("bpfprof -j prog profile pinned $BPFFS/where_lines method sample time"
                         " -- sh -c 'where_run.sh where_lines 500000; times >times'")
    minutes, seconds = loaded.read("times").split()[-1].rstrip("s").split("m")
    assert row["value"] / 1e9 == pytest.approx(60 * int(minutes) + float(seconds), rel=0.25)


@pytest.mark.on("host", "arm64")
def test_auto_samples_a_tail_call_target(loaded):
    (row,) = profile(loaded, running("where_costly", 100000, "time", run="where_entry"))
    assert (row["method"], row["run_cnt"]) == ("sample", 100000)
    assert row["samples"] > 20 and "tail_call_target" in codes(row)


def test_auto_samples_subprograms_without_fentry(loaded):
    rows = by_name(profile(loaded, running("where_calls", 200000, "func where_heavy time")))
    if rows["where_calls"]["method"] == "fentry":
        pytest.skip("this kernel allows fentry")
    assert set(rows) == {"where_calls", "where_heavy"}
    assert (rows["where_heavy"]["method"], rows["where_heavy"]["run_cnt"]) == ("sample", 200000)
    assert rows["where_heavy"]["value"] > 0


@pytest.mark.on("arm64-6.12")
def test_a_program_in_which_no_sample_fell_has_no_figure(loaded):
    words = running("where_calls", 1, "method sample cycles time")
    rows = profile(loaded, words, launcher="pretend no_samples bpfprof --strict")
    assert len(rows) == 6
    for row in rows:
        assert (row["run_cnt"], row["value"], row["per_run"]["mean"]) == (1, None, None)
        assert "no sample fell in it" in row["error"] and "ci95" not in row
    text = loaded.sh(f"pretend no_samples bpfprof prog profile {words}").out
    assert "2 more had no sample" in text and "where_heavy" not in text
    [row] = profile(loaded, running("where_calls", 1, "method sample cycles group owner"),
                    launcher="pretend no_samples bpfprof")
    assert (row["run_cnt"], row["value"], row["per_run"]["mean"]) == (1, None, None)


def test_intervals_add_up(loaded):
    words = running("where_lines", 300000, "method sample time interval 100ms")
    rows = json_lines(loaded, loaded.sh(f"bpfprof -j prog profile {words}").out)
    assert len(rows) > 2 and sum(row["run_cnt"] for row in rows) == 300000


# The kernel pauses an event after 50 ticks' worth of samples without a tick, as on an idle CPU.
# The clock of these guests does not run while the host is busy, so bpfprof is never late by chance.
# The newest one keeps its only CPU ticking, and pauses nothing.
@pytest.mark.on("arm64-6.1", "arm64-6.12")
@pytest.mark.parametrize("script, is_noted, part_seen", [
    ("sleep 3", False, 1),
    ("kill -STOP {pid}; sleep 3; kill -CONT {pid}", True, 1),
    # A quarter of bpfprof's rate, which it must not get round.
    ("sysctl -w kernel.perf_event_max_sample_rate=500", True, 1 / 4),
], ids=["idle", "stalled", "limit lowered"])
def test_pauses_are_ended_or_noted(busy, script, is_noted, part_seen):
    runs = 200000
    with sysctl(busy, "kernel.perf_event_max_sample_rate", 100000):
        job = begin(busy, "-j prog profile pinned $BPFFS/tc_3000 method sample time")
        busy.sh(f"{script.format(pid=job.pid)}; where_app uneven $BPFFS/tc_3000 {runs}", 180)
        (row,) = job.finish()
    assert ("samples_throttled" in codes(row)) == is_noted
    assert_estimate(row["per_run"]["mean"], 3000 * part_seen, runs, PERIODS["time"])


@pytest.mark.on("x86_64-6.12")
def test_pauses_on_another_cpu_are_ended(loaded):
    """A busy host can make bpfprof too late to avoid the note, so this watches the kernel instead.

    bpfprof ends a pause by enabling the event anew, and the kernel does that on the event's own
    CPU. All work stays on CPU 0, so CPU 1 is idle and is paused again and again.
    """
    job = begin(loaded, "-j prog profile pinned $BPFFS/where_lines method sample time",
                "taskset -c 0 bpfprof")
    loaded.sh("""
        taskset -pc 0 $$ >/dev/null
        trace=/sys/kernel/tracing
        enabled_on_cpu_1() { grep -c ' enabled:' $trace/per_cpu/cpu1/trace; }
        echo 'p:pauses/enabled __perf_event_enable' >$trace/kprobe_events
        trap 'echo 0 >$trace/events/pauses/enable; : >$trace/kprobe_events; : >$trace/trace' EXIT
        echo 1 >$trace/events/pauses/enable
        until [ $(enabled_on_cpu_1) -ge 3 ]; do sleep 0.5; done
        where_run.sh where_lines 1""")
    (row,) = job.finish()
    assert row["run_cnt"] == 1


def test_needs_privileges(loaded):
    result = loaded.sh("setpriv --bounding-set=-sys_admin bpfprof -j prog profile "
                       + running("where_lines", 1, "method sample"), check=False)
    assert result.status == 1 and "CAP_SYS_ADMIN" in result.err
