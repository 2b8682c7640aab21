# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`inside`, against calls that are slow for known reasons."""

import csv
import io
import json
import re

import pytest

from rows import callers, inside_ns, trace

SLEEP_NS = 40_000_000  # of stalls.c
STATES = ("running", "blocked", "preempted")


def check_sums(record):
    inside = record["inside"]
    assert sum(inside[f"{state}_ns"] for state in STATES) == (
        record["timestamp_ns"] - record["start_ns"])
    for state in STATES:
        assert inside_ns(record, state) == inside[f"{state}_ns"]
    assert {callers(stack)[-1] for stack in inside["stacks"]} == {record["target"]["name"]}


@pytest.mark.on("host", "arm64-6.1")
@pytest.mark.parametrize("method", ["uprobe", "patch"])
def test_computing_sleeping_locking_and_preemption_are_told_apart(m, method):
    records = trace(m, f":handle method {method} inside -- stalls reasons")
    computes, sleeps, locks, competes = records
    for record in records:
        check_sums(record)
    assert computes["inside"]["running_ns"] > 0.9 * int(m.read("out").split()[0])
    # Under an emulator a sample costs so much that few are taken.
    assert m.is_guest or inside_ns(computes, "running", "computes") > SLEEP_NS
    assert inside_ns(sleeps, "blocked", "sleeps", "usleep", "schedule") > SLEEP_NS / 2
    assert inside_ns(locks, "blocked", "locks", "schedule") > SLEEP_NS / 2
    assert inside_ns(competes, "preempted", "competes") > 0


def test_a_rare_wait_has_its_stack_among_thousands_of_switches(m):
    [record] = trace(m, ":handle inside -- stalls chatters")
    check_sums(record)
    assert inside_ns(record, "blocked", "sleeps") > SLEEP_NS / 2
    assert sum(inside_ns(record, state, "asks") for state in STATES) > 0


def test_a_function_that_jumps_away_keeps_its_callee(m):
    [record] = trace(m, ":jumps inside -- stalls")
    [stack] = [callers(stack) for stack in record["inside"]["stacks"]
               if stack["state"] == "blocked" and "usleep" in callers(stack)]
    assert stack[-4:] == ["usleep", "sleeps", "lands", "jumps"]


def test_under_method_patch_the_callers_come_from_the_samples(m):
    [record] = trace(m, ":sleeps method patch stack -- stalls")
    assert callers(record)[:3] == ["lands", "handle", "main"] and "inside" not in record
    result = m.sh("bpfprof -j -o records uprobe trace :handle method patch stack"
                  " -- stalls calls 50")
    absent = [json.loads(line)["stack"] for line in m.read("records").splitlines()].count(None)
    assert f" {absent} records have no 'stack'" in result.err


def test_every_format_has_the_wait_once(m):
    def printed(form, words=""):
        return m.sh(f"bpfprof --format {form} uprobe trace :handle :sleeps inside {words}"
                    " -- stalls").out

    assert re.search(r"running .*, blocked [\d.]+ m?s, preempted .*\n(.*\n)*? +\d+% .* usleep\b",
                     printed("text"))
    assert [json.loads(row["inside"])["blocked_ns"] > SLEEP_NS / 2
            for row in csv.DictReader(io.StringIO(printed("csv")))] == [True, True]
    [line] = [line for line in printed("folded", "stack method uprobe").splitlines()
              if "do_nanosleep" in line and "[blocked]" in line]
    assert ";main;handle;lands;sleeps;usleep;" in line
    slices = [event for event in json.loads(printed("perfetto"))["traceEvents"]
              if event["ph"] == "X"]
    calls = [event for event in slices if event["cat"] == "func"]
    assert round(1000 * sum(event["dur"] for event in slices if event["name"] == "[blocked]")) == (
        calls[-1]["args"]["inside"]["blocked_ns"])
    assert len({event["tid"] for event in slices}) == 1


@pytest.mark.parametrize("method", ["uprobe", "patch"])
def test_a_traced_callee_is_drawn_under_its_traced_caller(m, method):
    out = m.sh(f"bpfprof --format folded uprobe trace :handle :sleeps inside method {method}"
               " -- stalls").out
    [line] = [line for line in out.splitlines() if "do_nanosleep" in line and "[blocked]" in line]
    assert line.startswith("handle;lands;sleeps;usleep;")


@pytest.mark.on("host", "x86_64-6.1")
def test_a_new_process_has_its_stacks_while_others_start_and_switch(m):
    m.sh("while :; do stalls chatters; done >/dev/null 2>&1 &")
    m.put("work", "for i in 1 2 3 4 5 6 7 8; do stalls; done")
    records = trace(m, "stalls:sleeps inside method patch -- sh work")
    assert [inside_ns(record, "blocked", "usleep") > 0 for record in records] == [True] * 8


def test_a_goroutine_has_none_and_the_reason(m):
    result = m.sh("bpfprof -j uprobe trace :main.pauses inside -- explained_go")
    assert [json.loads(line)["inside"] for line in result.out.splitlines()] == [None] * 8
    assert "8 records have no 'inside'" in result.err and "goroutines" in result.err


@pytest.mark.on("arm64-6.12", "x86_64-6.1")
def test_a_kernel_function(m):
    [record] = [record for record in trace(m, "func hrtimer_nanosleep inside -- stalls")
                if record["comm"] == "stalls"]
    check_sums(record)
    assert inside_ns(record, "blocked", "do_nanosleep", "schedule") > SLEEP_NS / 2
