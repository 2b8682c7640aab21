# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Lua with every function probed, against the calls that callgrind counts."""

import json
from collections import Counter

import pytest

from callgrind import UNSEEN, callgrind_edges, calls_of
from rows import by_name, codes, profile
from software import BUILT, SOURCES

ROUNDS = 2
COMMAND = f"./lua work.lua {ROUNDS}"
ERRORS, YIELDS = 7 * ROUNDS, 5 * ROUNDS  # of work.lua
# It runs once more for each collision in a table. Lua seeds its hashes from the clock and from
# addresses, so no two runs agree.
SEEDED = "mainpositionTV.isra.0"


def callgrind_calls(m):
    return calls_of(callgrind_edges(m, COMMAND))


@pytest.mark.methods("uprobe", "patch")
def test_calls_agree_with_callgrind(m):
    m.copy(BUILT / "lua")
    m.copy(SOURCES / "work.lua")
    expected = callgrind_calls(m)
    m.sh(f"bpfprof -j -o rows uprobe profile ':*' time zeros -- {COMMAND} >out")
    assert m.read("out") == m.read("expected")
    rows = {row["target"]["name"]: row for row in json.loads(m.read("rows"))}
    counted = Counter({name: row["run_cnt"] or 0 for name, row in rows.items()})
    assert len(+counted) > 300 and counted[SEEDED] and expected[SEEDED]
    assert {name: (counted[name], expected[name]) for name in {*rows, *expected} - {SEEDED}
            if counted[name] != expected[name]} == dict.fromkeys(UNSEEN, (1, 0))

    # Errors and yields leave by longjmp.
    lost = {name: row["lost"] for name, row in rows.items() if row["lost"]}
    assert lost["luaD_throw"] == {"no_exit": ERRORS + YIELDS}
    assert (lost["lua_error"], lost["lua_yieldk"]) == ({"no_exit": ERRORS}, {"no_exit": YIELDS})
    assert all(sum(each.values()) <= 2 * (ERRORS + YIELDS) for each in lost.values())


@pytest.mark.methods("uprobe")
def test_except_leaves_out_the_hot_functions_and_dominated_rows_say_so(m):
    m.copy(BUILT / "lua")
    m.copy(SOURCES / "work.lua")
    expected = callgrind_calls(m)
    rows = by_name(profile(m, f"':*' time sort time.self_total -- {COMMAND}"))
    # Without probes, all of Lua's run is shorter than its probes are.
    assert "probe_dominated" in codes(rows["main"])
    totals = [row["self_total"] for row in rows.values() if row.get("self_total") is not None]
    assert totals == sorted(totals, reverse=True) and len(totals) > 300

    hot = [name for name, calls in expected.items() if calls > 20 and name in rows]
    excepts = " ".join(f"except {name}" for name in hot)
    cold = by_name(profile(m, f"':*' {excepts} time -- {COMMAND}"))
    assert len(hot) > 50 and not set(hot) & set(cold)
    assert cold["lua_error"]["run_cnt"] == expected["lua_error"] == ERRORS


def test_under_a_budget_the_interpreter_loop_comes_first(m):
    """It does by perf, with three times the share of the next."""
    m.copy(BUILT / "lua")
    m.copy(SOURCES / "work.lua")
    command = "./lua work.lua 30000"
    rows = profile(m, f"':*' :main time budget 5% -- {command}")
    assert m.read("out") == m.sh(command).out
    assert rows[0]["target"]["name"] == "luaV_execute" and "sampled_self" in codes(rows[0])
    main = by_name(rows)["main"]
    assert main["run_cnt"] == 1 and "seen_cnt" not in main
