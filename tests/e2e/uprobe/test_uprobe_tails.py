# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A function that ends in a jump pays for its own calls, and nobody else pays at all."""

import pytest

from functions import listed_by_name, site_kinds
from rows import by_name, codes, counts, note_text, profile

pytestmark = [pytest.mark.on("host", "arm64-6.12", "x86_64-6.1"),
              pytest.mark.methods("uprobe", "patch")]
LINGER_NS = 2_000_000  # of tails.c


def code_of_emit(output):
    return output.split()[0]


@pytest.mark.parametrize(("name", "calls"), [("reply", 20), ("reply_error", 0)])
def test_a_callee_that_others_call_gets_no_probe(m, name, calls):
    [row] = profile(m, f":{name} time -- tails 20")
    assert code_of_emit(m.read("out")) == code_of_emit(m.sh("tails 20").out)
    assert counts(row) == (calls, calls, {})
    assert "emit" in note_text(row, "excludes_tail_call")


def test_a_callee_that_is_selected_too_is_part_of_the_call(m):
    rows = by_name(profile(m, ":reply :emit time -- tails 20 3"))
    assert code_of_emit(m.read("out")) != code_of_emit(m.sh("tails 20").out)
    assert counts(rows["reply"]) == (20, 20, {})
    assert counts(rows["emit"]) == (80, 80, {})
    assert "excludes_tail_call" not in codes(rows["reply"])


def test_a_callee_that_nothing_else_enters_is_part_of_the_call(m):
    [row] = profile(m, ":log_off time -- tails 0")
    assert counts(row) == (1, 1, {}) and "excludes_tail_call" not in codes(row)
    assert row["per_run"]["mean"] > 0.9 * LINGER_NS


def test_functions_that_jump_to_each_other_lose_no_call(m):
    rows = by_name(profile(m, ":ping :pong time -- tails 3"))
    assert counts(rows["ping"]) == counts(rows["pong"]) == (15, 15, {})
    assert "excludes_tail_call" in codes(rows["ping"])


@pytest.mark.on("arm64-6.12", "x86_64-6.12")
@pytest.mark.parametrize("shape", ["conditional_tail", "conditional_stub", "falls_through"])
def test_a_call_ends_at_a_conditional_jump_only_if_that_is_taken(m, shape):
    expected = m.sh("elf_shapes").out
    [row] = profile(m, f":shape_{shape} time by_ret -- elf_shapes")
    assert m.read("out") == expected
    assert counts(row) == (20, 20, {}) and "excludes_tail_call" in codes(row)
    # Only a call that comes to its own `ret` has a value, and the shapes do for odd arguments.
    returned = sum(entry["run_cnt"] for entry in row["by_ret"] or [])
    assert returned == (0 if shape == "falls_through" else 10)


def test_every_kind_of_conditional_jump_is_judged_as_the_processor_does(m):
    """Each function returns 1 where its jump is not taken, and the program adds those up."""
    rows = by_name(profile(m, "':jump_*' time by_ret -- jumps"))
    expected = {name: int(count) for name, count in map(str.split, m.read("out").splitlines())}
    assert len(expected) >= 16 and len(set(expected.values())) > 3
    assert {name: sum(entry["run_cnt"] for entry in row["by_ret"] or [])
            for name, row in rows.items()} == expected
    assert all(counts(row) == (64, 64, {}) for row in rows.values())


@pytest.mark.on("host")
def test_list_shows_the_jumps_as_the_only_exits(m):
    assert set(site_kinds(listed_by_name(m, "tails:reply")["reply"])) == {"jump"}
