# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Lua with every function probed, against the calls that callgrind counts."""

import json
import re
from collections import Counter

from software import BUILT, SOURCES

COMMAND = "./lua work.lua 2"


def callgrind_calls(m):
    m.sh("valgrind -q --tool=callgrind --compress-strings=no --separate-recs=1"
         f" --callgrind-out-file=calls {COMMAND} >expected")
    calls = Counter()
    for name, count in re.findall(r"^cfn=(.*)\ncalls=(\d+)", m.read("calls"), re.MULTILINE):
        calls[name] += int(count)
    return calls


def test_calls_agree_with_callgrind(m):
    m.copy(BUILT / "lua")
    m.copy(SOURCES / "work.lua")
    expected = callgrind_calls(m)
    m.sh(f"bpfprof -j -o rows uprobe profile ':*' time zeros -- {COMMAND} >out")
    assert m.read("out") == m.read("expected")
    rows = json.loads(m.read("rows"))
    counted = Counter()
    for row in rows:
        counted[row["target"]["name"]] += row["run_cnt"]
    print(len(+counted), sum(counted.values()), {r["target"]["name"]: r["lost"] for r in rows if r["lost"]})
    assert {name: (count, expected[name]) for name, count in counted.items()
            if count != expected[name]} == {}
