# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Instruction counts against the lengths in counted_arm64.S, on the emulated PMU."""

import pytest

from rows import by_metric, by_name, codes, counts, profile

pytestmark = [pytest.mark.on("arm64"), pytest.mark.methods("uprobe")]
one_kernel = pytest.mark.on("arm64-6.12")


@pytest.mark.parametrize("mode", ["safe", "fast"])
def test_lengths_whatever_the_first_instruction(m, mode):
    rows = profile(m, f"':length_*' instructions cycles exit {mode} -- counted lengths 20")
    assert len(rows) == 2 * 19
    for row in rows:
        length = int(row["target"]["name"].split("_")[1])
        slack = 0 if row["metric"] == "instructions" else 1
        assert counts(row) == (20, 20, {})
        assert abs(row["per_run"]["min"] - length) <= slack, row
        assert abs(row["per_run"]["mean"] - length) <= 1, row


def test_a_sleep_in_the_middle_while_another_process_spins(m):
    m.sh("calls spin >/dev/null 2>&1 &")
    rows = by_metric(profile(m, ":sleeper instructions time -- counted sleeper 10"))
    assert counts(rows["instructions"]) == (10, 10, {})
    assert abs(rows["instructions"]["per_run"]["min"] - 1000) <= 1
    assert abs(rows["instructions"]["per_run"]["max"] - 1000) <= 1
    assert rows["time"]["per_run"]["min"] >= 1_000_000


@pytest.mark.parametrize("mode", ["safe", "fast"])
def test_a_caller_does_not_pay_for_the_probes_of_its_callees(m, mode):
    rows = by_name(profile(m, f":parent ':length_*' instructions exit {mode} -- counted parent 20"))
    assert abs(rows["parent"]["per_run"]["min"] - 1165) <= 1
    # Its own 10, and the `ret` of each callee, which an empty function has too.
    assert abs(rows["parent"]["self_mean"] - 15) <= 1


@one_kernel
@pytest.mark.parametrize("mode", ["safe", "fast"])
def test_the_kernels_work_for_the_probes_is_taken_off(m, mode):
    """Each of the 11 traps in `parent` runs about 2,000 instructions in the kernel."""
    words = f":parent ':length_*' instructions:uk exit {mode} -- counted parent 200"
    row = by_name(profile(m, words))["parent"]
    uncorrected_error = row["value_raw"] / row["measured_cnt"] - 1165
    assert abs(row["per_run"]["p50"] - 1165) < uncorrected_error / 20


@one_kernel
def test_each_level_of_a_recursion_has_its_own_cost(m):
    [one] = profile(m, ":recurse instructions -- calls recurse 1")
    [two] = profile(m, ":recurse instructions -- calls recurse 2")
    [row] = profile(m, ":recurse instructions -- calls recurse 200")
    bottom = one["per_run"]["max"]
    level = two["per_run"]["max"] - bottom
    assert 5 < level < 30
    assert (row["per_run"]["min"], row["per_run"]["max"]) == (bottom, bottom + 199 * level)
    assert row["per_run"]["mean"] == pytest.approx(bottom + 99.5 * level)
    assert row["self_mean"] == pytest.approx((bottom + 199 * level) / 200, abs=0.01)


@one_kernel
def test_a_tail_callee_is_part_of_its_caller(m):
    """The function that last_link calls is a lone `ret`."""
    rows = by_name(profile(m, "':*_link' instructions -- counted chain 20"))
    assert {name: (row["per_run"]["min"], row["self_mean"]) for name, row in rows.items()} == {
        "first_link": (124, 100), "middle_link": (24, 20), "last_link": (4, 4)}


@one_kernel
def test_a_loop_does_not_pay_for_the_probes_on_each_turn(m):
    [row] = profile(m, ":countdown instructions -- counted loop 1")
    assert abs(row["per_run"]["min"] - 1000 * 10) <= 1


@pytest.mark.on("arm64-6.1", "arm64-6.12")
def test_more_counters_than_fit_never_give_a_wrong_cost(m):
    """The PMU has seven. Events 8 and 0x11 are instructions and cycles again."""
    user = ["instructions", "cycles", "r08", "r11"]
    others = "instructions:k instructions:uk cycles:k cycles:uk"
    rows = by_metric(profile(m, f":sleeper {others} {' '.join(user)} -- counted sleeper 600"))
    for metric in user:
        row = rows[metric]
        assert row["measured_cnt"] + row["lost"]["multiplexed"] == row["run_cnt"] == 600
        assert 999 <= row["per_run"]["min"] <= row["per_run"]["max"] <= 1001


@one_kernel
def test_self_total_ranks_by_own_cost_and_except_gives_a_callee_to_its_caller(m):
    def ranked(words):
        rows = profile(m, f"':*_link' {words} instructions -- counted chain 20")
        return [(row["target"]["name"], row["self_total"]) for row in rows]

    assert ranked("sort instructions.self_total") == [
        ("first_link", 20 * 100), ("middle_link", 20 * 20), ("last_link", 20 * 4)]
    # By their totals the caller would come first.
    rows = profile(m, ":parent ':length_*' instructions sort instructions.self_total"
                      " -- counted parent 20")
    totals = [row["self_total"] for row in rows]
    assert totals == sorted(totals, reverse=True) and totals[0] == 20 * 1000
    assert by_name(rows)["parent"]["self_total"] == pytest.approx(20 * 15, abs=20)
    rows = by_name(profile(m, ":parent ':length_*' except 'length_1000_*' instructions"
                              " -- counted parent 20"))
    assert not any(name.startswith("length_1000") for name in rows)
    assert rows["parent"]["self_total"] == pytest.approx(20 * 1015, abs=20)


@one_kernel
def test_a_row_that_is_mostly_its_callees_probes_says_so(m):
    """Five callees' traps take some 20,000 instructions in the kernel, and 10 in user mode."""
    # The guest has one CPU. With few calls, one that bpfprof preempts would make the mean.
    rows = profile(m, ":parent ':length_*' instructions time -- counted parent 1000")
    assert [(row["target"]["name"], row["metric"]) for row in rows
            if "probe_dominated" in codes(row)] == [("parent", "time")]
