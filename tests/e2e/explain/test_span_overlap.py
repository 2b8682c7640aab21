# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Spans whose runs overlap on one thread give no figure, and those that look so keep theirs."""

import pytest

from jobs import await_success, begin
from rows import by_name, codes, counts, profile, trace
from sources import line

KINDS = ("id", "bare", "other")
SPANS = " ".join(f"span event_loop:%loop:{kind}_begin event_loop:%loop:{kind}_end"
                 for kind in KINDS)


def by_kind(rows):
    return {kind: by_name(rows)[f"%loop:{kind}_begin..%loop:{kind}_end"] for kind in KINDS}


def has_no_figure(row):
    return (row["value"] is None and row["per_run"]["p50"] is None and row["error"]
            and "overlapping_spans" in codes(row))


def from_the_start(m, script):
    return by_kind(profile(m, f"{SPANS} time", f"echo {script} | event_loop"))


def from_the_middle(m, before, script):
    def play(letters, lines):
        m.sh(f"echo {letters} >in")
        await_success(m, f"[ $(wc -l <said) = {lines} ]")

    pid = m.sh("mkfifo in; event_loop <>in >said 2>&1 & echo $!").out.strip()
    play(before, 1)
    job = begin(m, f"-j uprobe profile {SPANS} time pid {pid}")
    play(script, 2)
    return by_kind(job.finish())


@pytest.mark.on("host", "arm64-6.1")
def test_twenty_requests_in_flight(m):
    rows = from_the_start(m, "b" * 20 + "bo" * 100 + "o" * 20)
    assert all(row["run_cnt"] == 120 and has_no_figure(row) for row in rows.values()), rows


@pytest.mark.parametrize("script", ["b" * 20 + "bo" * 100, "b" + "bo" * 100 + "o", "bobobboo" * 9],
                         ids=["never drained", "two in flight", "now and then"])
def test_other_overlaps(m, script):
    assert all(map(has_no_figure, from_the_start(m, script).values()))


def test_lines_of_two_handlers(m):
    span = " ".join(f"event_loop:{line('event_loop.c', f'a request {what}')}"
                    for what in ("begins", "ends"))
    [row] = profile(m, f"span {span} time", f"echo bbb{'bo' * 9} | event_loop")
    assert has_no_figure(row)


def test_trace_sends_no_record_for_them(m):
    m.put("script", "bo" * 2 + "b" * 20 + "bo" * 100 + "o" * 20)
    assert len(trace(m, f"{SPANS} time -- event_loop <script")) == 2 * len(KINDS)


def test_requests_that_were_open_before_the_run_show_when_they_end(m):
    assert all(map(has_no_figure, from_the_middle(m, "b" * 20, "bo" * 9 + "o" * 20).values()))


def test_ids_show_them_while_begins_and_ends_alternate(m):
    assert has_no_figure(from_the_middle(m, "b" * 20, "bo" * 100)["id"])


def test_one_request_at_a_time_that_was_open_before_the_run(m):
    for row in from_the_middle(m, "b", "o" + "bo" * 100).values():
        assert counts(row) == (100, 100, {}) and "overlapping_spans" not in codes(row)


def test_an_end_that_other_paths_reach_too(m):
    for row in from_the_start(m, "boxx" * 30).values():
        assert counts(row) == (30, 30, {}) and "overlapping_spans" not in codes(row)


def test_ids_tell_errors_from_a_queue(m):
    rows = from_the_start(m, "bf" * 5 + "bn" * 30)
    assert counts(rows["id"]) == (35, 30, {"no_exit": 5}) and has_no_figure(rows["bare"])
