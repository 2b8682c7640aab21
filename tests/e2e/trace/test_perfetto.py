# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The timelines of programs whose calls overlap on a thread."""

import json
from collections import Counter, defaultdict
from decimal import Decimal

from golang import build, each_go


def timeline(m, words):
    """Checks that each track nests strictly. Slices get their `track`'s name and their `caller`."""
    m.sh(f"bpfprof --strict --format perfetto -o trace uprobe trace {words}")
    events = json.loads(m.read("trace"), parse_float=Decimal)["traceEvents"]
    names = {event["tid"]: event["args"]["name"] for event in events
             if event["name"] == "thread_name"}
    slices = sorted((event for event in events if event["ph"] == "X"),
                    key=lambda event: event["ts"])
    stacks = defaultdict(list)
    for event in slices:
        stack = stacks[event["tid"]]
        event["end"] = event["ts"] + event["dur"]
        while stack and stack[-1]["end"] < event["ts"]:
            stack.pop()
        assert not stack or event["end"] < stack[-1]["end"], (event, stack[-1])
        event["caller"] = stack[-1]["name"] if stack else None
        event["track"] = names[event["tid"]]
        stack.append(event)
    return slices


def test_coroutines_that_overlap_get_a_track_each(m):
    slices = timeline(m, ":turn time -- takes_turns")
    assert list(Counter(event["tid"] for event in slices).values()) == [20, 20, 20]
    assert {event["caller"] for event in slices} == {None}
    assert {event["args"].get("tid", event["tid"]) for event in slices} == {slices[0]["pid"]}


def test_each_goroutine_has_a_track(m):
    slices = timeline(m, ":main.descend time -- gopher")
    assert list(Counter(event["track"] for event in slices).values()) == [51] * 100
    assert Counter(event["caller"] for event in slices) == {None: 100, "main.descend": 5000}


@each_go
def test_a_go_server(m, tmp_path, go):
    build(m, go, tmp_path / "web", "web.go")
    slices = timeline(m, "':main.answer' ':net/http.*' ':time.*' ':runtime.mem*' time -- ./web")
    assert [event["caller"] for event in slices if event["name"] == "main.answer"] == [
        "net/http.HandlerFunc.ServeHTTP"] * 80
    assert [event["caller"] for event in slices if event["name"] == "time.Sleep"] == [
        "main.answer"] * 80
