# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The kernel's own statistics, which work on every machine."""

import json

import pytest

from jobs import await_success, begin
from programs import info, make_veth, pinned
from rows import by_metric, codes, profile


@pytest.mark.on("host", "arm64")
def test_count_and_time(m):
    m.sh("progtool load known k xdp_0 xdp_3000; progtool stats progtool run k/xdp_3000 5")
    rows = profile(m, f"{pinned('k/xdp_0')} {pinned('k/xdp_3000')} method stats",
                   "progtool loop k/xdp_0 5000; progtool run k/xdp_3000 1000")
    assert {(row["target"]["name"], row["metric"], row["method"], row["run_cnt"])
            for row in rows} == {
        ("xdp_3000", "time", "stats", 1000), ("xdp_0", "time", "stats", 5000)}
    empty, long = sorted(rows, key=lambda row: row["target"]["name"])
    assert empty["value_raw"] == info(m, "k/xdp_0")["run_time_ns"]
    assert empty["overhead"]["per_run"] > 0 and empty["per_run"]["p50"] is None
    if m.is_guest:
        assert empty["per_run"]["mean"] < empty["value_raw"] / empty["run_cnt"] / 3
        assert long["per_run"]["mean"] == pytest.approx(3000, rel=0.02)


def test_views_that_need_single_runs_are_null_with_a_note(m):
    m.sh("progtool load known k xdp_0")
    [row] = profile(m, f"{pinned('k/xdp_0')} method stats hist by_ret", "progtool run k/xdp_0 10")
    assert (row["histogram"], row["by_ret"]) == (None, None) and "no_breakdown" in codes(row)


def test_xdp_filter_by_whichever_method_works(m):
    inside = make_veth(m)
    m.sh(f"{inside} xdp-filter load far")
    result = m.sh(f"{inside} bpfprof -j prog profile dev far type xdp cycles time"
                  " -- progtool send near 1234")
    rows = by_metric(m.validate(json.loads(result.out)))
    assert (rows["time"]["run_cnt"], rows["time"]["measured_cnt"]) == (1234, 1234)
    assert rows["time"]["value_raw"] > 0
    if rows["time"]["method"] == "stats":
        assert len(result.err.splitlines()) == 1 and "fentry" in result.err
        assert "fallback" in codes(rows["time"]) and rows["cycles"]["value"] is None


def test_what_stats_cannot_give_is_said_once(m):
    m.sh("progtool load known k tc_0")
    line = f"prog profile {pinned('k/tc_0')} method stats cycles per_cpu -- progtool run k/tc_0 9"
    result = m.sh(f"bpfprof -j {line}")
    rows = by_metric(m.validate(json.loads(result.out)))
    assert len(result.err.splitlines()) == 1 and "cycles, per_cpu" in result.err
    assert rows["cycles"]["value"] is None and rows["time"]["measured_cnt"] == 9
    strict = m.sh(f"bpfprof --strict {line}", check=False)
    assert (strict.status, strict.out) == (1, "")


def test_the_run_ends_with_its_program(m):
    m.sh("progtool load known k tc_50")
    prog_id = info(m, "k/tc_50")["id"]
    job = begin(m, f"-j prog profile id {prog_id} method stats")
    m.sh("progtool run k/tc_50 100; rm /sys/fs/bpf/k/tc_50")
    assert job.wait() == 0
    await_success(m, f"! progtool info {prog_id}")
    row, = job.rows()
    assert "unloaded" in codes(row)
    # A profiler lets go of an idle program now and then, and says so if it went meanwhile.
    assert row["run_cnt"] == 100 or any("may be missing" in note["text"] for note in row["notes"])
