# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Breakdowns where keys are many, or where one address holds different code in turn."""

import pytest

from rows import codes, entries, profile

pytestmark = pytest.mark.methods("uprobe", "auto")


def by_function(row):
    return {name.split("+")[0]: runs for name, runs in entries(row, "by_caller").items()}


@pytest.mark.on("host", "arm64-6.1", "x86_64-6.12")
def test_two_plugins_in_turn_at_one_address(m):
    first, other = "$FIXTURES/keys_first.so", "$FIXTURES/keys_other.so"
    [row] = profile(m, f":leaf by_caller runs -- keys plugins 4 {first} 100 {other} 6 {first}")
    assert len(set(m.read("out").split())) == 1
    assert by_function(row) == {"first": 10, "other": 100}


@pytest.mark.methods("uprobe", "patch")
def test_two_programs_at_one_fixed_address(m):
    [row] = profile(m, "libc:labs by_caller runs", "keys_first libc 10; keys_other libc 100")
    assert by_function(row) == {"first": 10, "other": 100}


@pytest.mark.methods("uprobe", "patch")
def test_a_build_that_is_copied_over_another(m):
    """The first may be gone before bpfprof has read its symbols."""
    m.sh("cp $FIXTURES/keys_first app; touch -d yesterday app")
    [row] = profile(m, "libc:labs by_caller runs",
                    "./app libc 10; cp $FIXTURES/keys_other app; ./app libc 100")
    found = by_function(row)
    assert found.pop("other") == 100
    assert found in ({"first": 10}, {"app": 10}, {"(unknown)": 10})


def test_one_call_site_at_more_addresses_than_a_row_has_entries(m):
    [row] = profile(m, ":leaf by_caller runs -- keys execs 2100")
    assert by_function(row) == {"calls_often": 2100}


def test_a_heavy_process_after_many_short_ones(m):
    [row] = profile(m, ":leaf by_process by_thread by_arg 1 by_ret runs -- keys children 600 5000")
    heavy = int(m.read("out"))
    for view, key, value in (("by_process", "pid", heavy), ("by_thread", "tid", heavy),
                             ("by_arg", "arg", 600)):
        runs = entries(row, view, key)
        assert (runs[value], runs[None], len(runs)) == (5000, 601 - 512, 512 + 1)
    assert (row["by_ret"][-1]["ret"], row["by_ret"][-1]["run_cnt"]) == (600, 5000)


def test_a_heavy_value_after_more_than_there_is_room_for(m):
    """It takes 16 runs to win the first vote, and one more to cancel another key's."""
    [row] = profile(m, ":leaf by_arg 1 runs -- keys values 9000 1000")
    assert 1000 - 16 <= entries(row, "by_arg", "arg")[9000] < 1000
    assert "partial_breakdown" in codes(row)


def test_limit_cuts_breakdowns_in_text(m):
    text = m.sh("bpfprof uprobe profile :leaf by_arg 1 by_ret runs limit 2 -- keys values 9 50").out
    for heading in ("by argument", "by return value"):
        _, *shown, rest = text.split(f"{heading}\n")[1].split("\n\n")[0].splitlines()
        assert len(shown) == 2 and rest == "  and 8 more"
        assert any({"9", "50"} <= set(entry.split()) for entry in shown)
