# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""SQLite with every function patched, against the calls that callgrind counts."""

import re
from collections import Counter

import pytest

from callgrind import UNSEEN, callgrind_edges, calls_of
from rows import by_name, codes, profile
from software import BUILT

COMMAND = "./sql 1"
# Its last act is a jump to its own start, which is a loop to bpfprof and a call to callgrind.
LOOPS = "sqlite3WhereSplit"


@pytest.fixture
def edges(m):
    m.copy(BUILT / "sql")
    return callgrind_edges(m, COMMAND)


@pytest.mark.parametrize("metric", ["time", "runs"])
def test_calls_agree_with_callgrind(m, edges, metric):
    rows = by_name(profile(m, f"':*' {metric} -- {COMMAND}"))
    assert m.read("out").split()[0] == m.read("expected").split()[0]
    assert all(row["method"] == "patch" for row in rows.values())
    counted = Counter({name: row["run_cnt"] or 0 for name, row in rows.items()})
    expected = calls_of(edges)
    assert 0 < counted.pop(LOOPS) < expected.pop(LOOPS) and len(+counted) > 700
    assert {name: (counted[name], expected[name]) for name in {*counted, *expected}
            if counted[name] != expected[name]} == dict.fromkeys(UNSEEN, (1, 0))


def test_the_call_tree_has_callgrind_s_edges(m, edges):
    m.sh(f"bpfprof --format pprof -o tree uprobe profile ':*' -- {COMMAND}")
    traces = m.sh("HOME=$PWD go tool pprof -sample_index=calls -traces tree").out
    found = Counter()
    for trace in re.split(r"^-+\+-+$", traces, flags=re.M)[1:-1]:
        calls, callee, caller, *_ = *trace.split(), None
        found[caller, callee] += int(calls)
    rows = by_name(profile(m, f"':*' time -- {COMMAND}"))
    assert calls_of(found) == Counter({name: row["run_cnt"] or 0 for name, row in rows.items()})
    # A function is no longer on the stack after a jump through a pointer, or around a circle of
    # tail calls, so the tree has its callee under its caller. One that is only counted never is.
    gone = {name for name, row in rows.items()
            if row["lost"] or codes(row) & {"excludes_tail_call", "count_only"}}
    moved = edges - found
    assert {caller for caller, _ in moved} <= {*gone, LOOPS, None}
    assert len(edges) > 1500 and len(moved) < len(edges) / 50
