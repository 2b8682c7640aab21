# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""One run in N of hot targets, by default. An instruction takes a nanosecond in these guests, so
the load, and with it N, does not depend on the host."""

import pytest

from programs import BPFTOOL_ADDS
from rows import by_metric, by_name, codes, entries, json_lines

pytestmark = pytest.mark.on("arm64-6.1")


def by_default(m, words, script):
    """The rows of all intervals. What the script printed is in the file `out`."""
    m.put("workload", script)
    m.sh(f"bpfprof -j -o rows {words} -- sh -e workload >out", 180)
    return json_lines(m, m.read("rows"))


@pytest.mark.on("arm64")
def test_a_program_that_runs_flat_out_pays_a_quarter_of_what_bpftool_adds(m):
    m.sh("progtool load known k xdp_50")
    bare = int(m.sh("progtool loop k/xdp_50 10000").out)
    rows = by_default(m, "prog profile all cycles instructions",
                      "progtool loop k/xdp_50 70000; progtool loop k/xdp_50 50000")
    first, second = map(int, m.read("out").split())
    assert first * 70000 < 100_000_000 and 300 < second - bare <= 0.25 * BPFTOOL_ADDS[m.series]
    row = by_metric(rows)["instructions"]
    assert (row["run_cnt"], row["per_run"]["p50"], codes(row)) == (120000, 50, {"hot"})
    assert row["measured_cnt"] < 70000 and row["value"] >= 50 * 120000


def test_a_heavy_path_in_one_run_of_64_shows_in_the_mean(m):
    """The first runs are all light and all measured, and must not outweigh the later ones."""
    m.sh("progtool load shapes s two_paths")
    [row] = by_default(m, "prog profile all instructions by_ret hist",
                       "progtool loop s/two_paths 50000 1; progtool run s/two_paths 32000 64")
    assert entries(row, "by_ret") == {"XDP_DROP": 500, "XDP_PASS": 81500}
    assert "hot" in codes(row) and row["measured_cnt"] < 50000
    light = row["per_run"]["min"]
    expected = light + 2000 * 500 / 82000
    assert row["per_run"]["p50"] == pytest.approx(light, abs=2)
    assert row["per_run"]["mean"] >= 0.95 * expected
    # A timer's interrupt can add to the mean, so the upper bound is put on the heavy runs alone.
    heavy = sum(runs for highest, runs in row["histogram"] if 2100 <= highest < 2200)
    assert light + 2000 * heavy / 82000 == pytest.approx(expected, rel=0.05)


def test_nested_costs_stay_right_and_n_comes_down_with_the_load(m):
    m.sh("progtool load shapes s call_tree")
    rows = by_default(m, "prog profile all func '*' instructions interval 1",
                      "progtool loop s/call_tree 30000; sleep 1; progtool run s/call_tree 50")
    hot, calm = by_name(rows[::-1]), by_name(rows)
    assert calm["call_tree"]["measured_cnt"] == calm["call_tree"]["run_cnt"] == 50
    assert hot["call_tree"]["run_cnt"] == 30000 and hot["leaf"]["run_cnt"] == 60000
    for name, (own, callees) in {"call_tree": (100, 1080), "middle": (300, 80)}.items():
        row = hot[name]
        assert "hot" in codes(row) and "hot" not in codes(calm[name])
        assert row["per_run"]["p50"] == pytest.approx(calm[name]["per_run"]["p50"], rel=0.04)
        assert own <= row["self_mean"] <= row["per_run"]["mean"] - callees


@pytest.mark.on("arm64-6.12")
def test_a_hot_kernel_function(m):
    [row] = by_default(m, "kernel profile func __arm64_sys_getpgid instructions by_process",
                       "explained syscalls 50000")
    assert entries(row, "by_process") == {"explained": 50000}
    assert "hot" in codes(row) and row["measured_cnt"] < 25000
    assert row["per_run"]["p50"] == pytest.approx(row["per_run"]["min"], abs=4)
