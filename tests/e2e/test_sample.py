# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`prog profile` by samples: estimates for each run of the entry program."""

import json

import pytest

from programs import BACKGROUND, codes


def profile(name, runs, words, run=None):
    return (f"bpfprof -j prog profile pinned $BPFFS/{name} {words}"
            f" -- where_run.sh {run or name} {runs}")


def by_name(rows):
    return {row["target"]["name"]: row for row in rows}


@pytest.fixture
def loaded(m):
    m.sh("where_load.sh")
    return m


@pytest.mark.on("host", "x86_64")
def test_a_tail_callee_is_estimated_for_each_run_of_the_entry(loaded):
    rows = by_name(loaded.rows(profile("where_entry", 100000, "method sample time")))
    entry, costly = rows["where_entry"], rows["where_costly"]
    assert entry["run_cnt"] == costly["run_cnt"] == 100000
    assert costly["method"] == "sample" and costly["value"] >= 9 * entry["value"]
    assert costly["samples"] > 50
    assert costly["ci95"][0] < costly["per_run"]["mean"] < costly["ci95"][1]
    assert costly["per_run"]["p50"] is None
    assert {"per_entry_run", "tail_call_target"} <= codes(costly)
    assert "excludes_tail_call" in codes(entry) and "includes_tail_calls" not in codes(entry)


# A cycle is an instruction here. QEMU raises the overflow of `instructions` periods late.
@pytest.mark.on("arm64")
@pytest.mark.parametrize("metric", ["cycles", "instructions"])
def test_estimates_match_the_instructions_in_the_code(loaded, metric):
    rows = by_name(loaded.rows(profile("where_calls", 400000, f"method sample {metric}")))
    for name, length in ("where_calls", 2000), ("where_heavy", 1200), ("where_light", 400):
        low, high = rows[name]["ci95"]
        # Twice the interval, and the instructions that enter and leave the functions.
        assert abs(rows[name]["per_run"]["mean"] - length) <= high - low + 60
        assert high - low < 0.8 * length
    assert rows["where_calls"]["self_mean"] == pytest.approx(400, abs=250)


def test_subprograms_add_up_to_their_program(loaded):
    rows = by_name(loaded.rows(profile("where_calls", 800000, "method sample time")))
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
    (row,) = loaded.rows(profile("where_costly", 100000, "time", run="where_entry"))
    assert (row["method"], row["run_cnt"]) == ("sample", 100000)
    assert row["samples"] > 20 and "tail_call_target" in codes(row)


def test_auto_samples_subprograms_without_fentry(loaded):
    rows = by_name(loaded.rows(profile("where_calls", 200000, "func where_heavy time")))
    if rows["where_calls"]["method"] == "fentry":
        pytest.skip("this kernel allows fentry")
    assert set(rows) == {"where_calls", "where_heavy"}
    assert (rows["where_heavy"]["method"], rows["where_heavy"]["run_cnt"]) == ("sample", 200000)
    assert rows["where_heavy"]["value"] > 0


def test_too_few_samples_give_a_bound_and_a_note(loaded):
    (row,) = loaded.rows(profile("where_lines", 1, "method sample time"))
    assert row["run_cnt"] == 1 and "few_samples" in codes(row)
    assert row["ci95"][0] == 0 and row["ci95"][1] > 100000


def test_intervals_add_up(loaded):
    out = loaded.sh(profile("where_lines", 300000, "method sample time interval 100ms")).out
    rows = [row for line in out.splitlines() for row in loaded.validate(json.loads(line))]
    assert len(rows) > 2 and sum(row["run_cnt"] for row in rows) == 300000


# The kernel pauses an event after 50 ticks' worth of samples without a tick, as on an idle CPU.
# The clock of these guests does not run while the host is busy, so bpfprof is never late by chance.
# The newest one keeps its only CPU ticking, and pauses nothing.
@pytest.mark.on("arm64-6.1", "arm64-6.12")
@pytest.mark.parametrize("script, is_noted, part_seen", [
    ("sleep 3", False, 1),
    ("kill -STOP $profiler; sleep 3; kill -CONT $profiler", True, 1),
    # A quarter of bpfprof's rate, which it must not get round.
    ("echo 500 >$limit", True, 1 / 4),
], ids=["idle", "stalled", "limit lowered"])
def test_pauses_are_ended_or_noted(loaded, script, is_noted, part_seen):
    (row,) = loaded.rows(f"""{BACKGROUND}
        limit=/proc/sys/kernel/perf_event_max_sample_rate
        trap "echo $(cat $limit) >$limit" EXIT
        echo 100000 >$limit
        begin pinned $BPFFS/where_lines method sample time
        {script}
        where_run.sh where_lines 30000
        finish""")
    assert ("samples_throttled" in codes(row)) == is_noted
    # 2,000 instructions, which take a nanosecond each here.
    assert row["per_run"]["mean"] == pytest.approx(2000 * part_seen, abs=350)


# A busy host can make bpfprof late in one try. Left alone, the CPU is paused for long in every try.
@pytest.mark.on("x86_64-6.12")
def test_pauses_on_another_cpu_are_ended(loaded):
    command = ("taskset -c 0 bpfprof -j prog profile pinned $BPFFS/where_lines method sample time"
               " -- sh -c 'sleep 2; where_run.sh where_lines 1'")
    assert any("samples_throttled" not in codes(loaded.rows(command)[0]) for _ in range(8))


def test_needs_privileges(loaded):
    result = loaded.sh("setpriv --bounding-set=-sys_admin "
                       + profile("where_lines", 1, "method sample"), check=False)
    assert result.status == 1 and "CAP_SYS_ADMIN" in result.err
