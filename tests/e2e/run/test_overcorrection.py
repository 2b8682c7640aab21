# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""No method takes more off a cost than its probes added.

A corrected cost stops at zero, so an empty target reads 0 however much is taken off. These tests
work the cost out from the fields that are not clamped. In the arm64 guests an instruction takes one
nanosecond, and an interrupt can only add to a reading, so the lower bounds hold in every run.
"""

import pytest

from rows import by_name, profile

pytestmark = pytest.mark.on("arm64")

# The guest's clock advances in steps of this many nanoseconds.
CLOCK_STEP = 16


def length_of(row):
    """The fixtures are named KIND_LENGTH or length_LENGTH_KIND."""
    return int(row["target"]["name"].split("_")[1])


def unclamped_mean(row):
    return row["value_raw"] / row["measured_cnt"] - row["overhead"]["per_run"]


@pytest.mark.parametrize("names", [["xdp_0"], ["tc_2"], ["rawtp_50"],
                                   ["xdp_0", "socket_0", "tc_2", "rawtp_50"]], ids=" ".join)
def test_fentry_takes_off_exactly_what_it_added(m, names):
    """The least reading is one without an interrupt, and under `raw` nothing is taken off it."""
    m.sh(f"progtool load known k {' '.join(names)}")
    runs = "\n".join(f"progtool run k/{name} 200" for name in names)
    rows = by_name(profile(m, "all instructions", runs), "instructions")
    raw = by_name(profile(m, "all instructions raw", runs), "instructions")
    for name in names:
        row = rows[name]
        assert raw[name]["per_run"]["min"] - row["overhead"]["per_run"] == length_of(row)
        assert row["per_run"]["min"] == length_of(row) <= unclamped_mean(row)


def test_fentry_time_is_within_a_step_of_the_clock(m):
    m.sh("progtool load known k xdp_0 rawtp_50")
    for name in "xdp_0", "rawtp_50":
        row, = profile(m, f"name {name} time", f"progtool run k/{name} 2000")
        assert unclamped_mean(row) > length_of(row) - CLOCK_STEP


@pytest.mark.parametrize("name", ["socket_0", "tc_0", "tc_2", "cgroup_50"])
def test_stats(m, name):
    """Where a turn of the kernel's loop takes a whole number of the clock's steps, as on 7.3, all
    runs of a batch round the same way. Uneven batches average that out here, but calibration's
    baseline can be up to a step too large."""
    m.sh(f"progtool load known k {name}")
    row, = profile(m, "all method stats time", f"where_app uneven /sys/fs/bpf/k/{name} 200000")
    assert unclamped_mean(row) > length_of(row) - CLOCK_STEP


@pytest.mark.on("arm64-newest")
@pytest.mark.parametrize("name", ["xdp_0", "tc_0", "socket_2", "rawtp_50"])
def test_prog_bench(m, name):
    row, = m.rows(f"bpfprof -j prog bench $FIXTURES/known.bpf.o:{name} instructions duration 2")
    assert round(unclamped_mean(row)) == length_of(row)


SHORT_FUNCTIONS = ":length_0_ret ':length_2_*' ':length_50_*'"


@pytest.mark.parametrize("mode", ["safe", "fast"])
def test_uprobes_in_user_mode(m, mode):
    rows = profile(m, f"{SHORT_FUNCTIONS} instructions exit {mode} -- counted lengths 20")
    assert len(rows) == 13
    for row in rows:
        assert unclamped_mean(row) == row["per_run"]["min"] == length_of(row), row


@pytest.mark.parametrize("mode", ["safe", "fast"])
def test_uprobes_with_the_kernels_share(m, mode):
    """The kernel adds thousands of instructions to a call, and how many depends on the probed
    instruction."""
    rows = profile(m, f"{SHORT_FUNCTIONS} instructions:uk exit {mode} -- counted lengths 20")
    assert len(rows) == 13
    for row in rows:
        # A known shortfall: the kernel gets past a probed branch faster than calibration expects.
        known = 8 if mode == "fast" and row["target"]["name"].endswith("_branch") else 0
        assert unclamped_mean(row) >= length_of(row) - known, row
        assert row["per_run"]["min"] >= length_of(row) - known, row
