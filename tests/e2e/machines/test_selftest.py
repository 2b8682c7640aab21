# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`selftest` on every machine. test_counters.py has machines on which it must fail."""

import pytest

from rows import profile
from subjects import check_kernel_state, kernel_state

# By how the subjects are written.
LENGTHS = {"fentry": 4 + 10 * 2000, "test_run": 4 + 10 * 2000, "uprobe": 1 + 100 * 2000}


def checkable(rows):
    """QEMU finds an overflow of `instructions` too late for a sample."""
    late = [row for row in rows if "interrupts late" in (row["reason"] or "")]
    assert [(row["method"], row["metric"], row["verdict"]) for row in late] in (
        [], [("sample", "instructions", "unavailable")])
    return [row for row in rows if row not in late]


@pytest.mark.on("host", "x86_64", "arm64", "x86_64-5.10", "arm64-5.10")
def test_it_passes_with_all_that_the_machine_offers(m):
    before = kernel_state(m)
    offered = {row["feature"] for row in m.rows("bpfprof -j feature") if row["available"]}
    # The check patches a running process, which on arm64 takes Linux 6.1.
    offered -= {"patch"} if m.name == "arm64-5.10" else set()
    # Alone in a directory, since it needs no other file.
    m.sh("cp $(command -v bpfprof) alone")
    rows = m.rows("./alone -j selftest; echo $? >status")
    assert len(rows) == 19
    for row in checkable(rows):
        method = row["method"]
        needs = {method} - {"test_run"} | ({"pmu"} if row["unit"] != "ns" else set())
        # Only under -icount is the clock steady. The host shares its cores with guests and with
        # other machines, so `make bench` sees to it that no verdict is noisy when it is quiet.
        passes = {"ok"} if m.is_guest and m.arch == "arm64" else {"ok", "noisy"}
        assert row["verdict"] in (passes if needs <= offered else {"unavailable"}), row
        assert (row["measured"] is not None) == (needs <= offered), row
        assert bool(row["reason"]) == (row["verdict"] != "ok"), row
        if m.arch == "arm64" and row["verdict"] == "ok" and row["metric"] == "instructions" \
                and method in LENGTHS:
            assert row["expected"] == round(row["measured"]) == LENGTHS[method], row
            assert row["probe_cost"] > 0
    assert m.read("status") == "0\n"
    check_kernel_state(m, before)


@pytest.mark.on("arm64-6.12")
def test_it_passes_with_two_general_counters(m):
    """This PMU has six, and one for cycles."""
    rows = m.rows("progtool hog 4 pinned bpfprof -j selftest")
    assert {row["verdict"] for row in checkable(rows)} == {"ok"}
    # One trial has the very probes of a profile that names only counters.
    m.sh("progtool load known k socket_50")
    real = profile(m, "name socket_50 cycles instructions", "progtool run k/socket_50 9")
    assert [(row["method"], row["metric"], row["probe_cost"])
            for row in rows if row["counters_alone"]] == \
        [("fentry", row["metric"], row["overhead"]["per_run"]) for row in real]


@pytest.mark.on("arm64-6.12")
def test_what_does_not_fit_on_the_pmu_is_unavailable(m):
    for row in m.rows("progtool hog 6 pinned bpfprof -j selftest"):
        assert row["verdict"] == ("ok" if row["unit"] == "ns" else "unavailable"), row
        assert row["verdict"] == "ok" or "free counter" in row["reason"], row


def test_text_has_a_line_for_each_check_and_feature_points_to_it(m):
    lines = m.sh("bpfprof selftest").out.split("\n\n")[0].splitlines()
    assert lines[0].split() == "method metric true cost measured probe cost verdict".split()
    assert len(lines) == 20
    assert "bpfprof selftest" in m.sh("bpfprof feature").out
