# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`span`, against fixtures whose sleeps and instructions between two points are known."""

import pytest

from functions import listed, listed_by_name, one_line_error, site_kinds
from jobs import await_success, begin
from rows import by_metric, by_name, callers, codes, counts, entries, profile, trace
from sources import line

WHOLE = "span :%marked:begin :%marked:end"
MS = 1_000_000
both = pytest.mark.on("host", "arm64-6.1")


def between(file, first, second):
    return f"span :{line(file, first)} :{line(file, second)}"


@pytest.mark.on("arm64")
def test_fifty_instructions(m):
    lines = between("marked.c", "fifty instructions", "after the fifty")
    for span in ("span :%marked:before_fifty :%marked:after_fifty", lines):
        [row] = profile(m, f"{span} instructions -- marked fifty 20")
        assert counts(row) == (20, 20, {})
        assert 49 <= row["per_run"]["min"] <= row["per_run"]["max"] <= 51, row


@pytest.mark.on("arm64-6.12")
def test_a_function_does_not_pay_for_a_span_inside_it(m):
    [alone] = profile(m, ":fifty instructions -- marked fifty 20")
    rows = by_name(profile(m, ":fifty span :%marked:before_fifty :%marked:after_fifty instructions"
                              " -- marked fifty 20"))
    assert abs(rows["fifty"]["value"] - alone["value"]) <= 2 * 20


@both
def test_each_thread_has_its_own_run_and_the_semaphore_is_set(m):
    rows = by_metric(profile(m, f"{WHOLE} time cpu_time by_thread -- marked threads 10"))
    assert rows["time"]["target"]["kind"] == "span" and counts(rows["time"]) == (40, 40, {})
    assert rows["time"]["per_run"]["min"] >= 3 * MS > 5 * rows["cpu_time"]["per_run"]["p50"]
    assert list(entries(rows["time"], "by_thread", "tid").values()) == [10] * 4


@both
def test_the_arguments_are_those_of_the_first_probe(m):
    records = trace(m, f"{WHOLE} arg 1:str arg 2 arg 3 arg 4 arg 5 stack time -- marked threads 2")
    assert sorted(record["args"] for record in records) == (
        [["even", -3, 42, 0, None]] * 4 + [["odd", -3, 42, 1, None]] * 4)
    assert all(callers(record)[:2] == ["work", "jobs"] and record["ret"] is None
               for record in records)


def test_views_of_a_span(m):
    [row] = profile(m, f"{WHOLE} time by_arg 1:str by_caller by_ret hist -- marked threads 4")
    assert entries(row, "by_arg", "arg") == {"even": 8, "odd": 8}
    assert all(name.startswith("jobs+0x") for name in entries(row, "by_caller"))
    assert row["by_ret"] is None and "no_breakdown" in codes(row)
    assert sum(count for _, count in row["histogram"]) == 16


def test_one_probe_ends_a_span_and_begins_the_next(m):
    records = trace(m, "span :%marked:begin :%marked:middle span :%marked:middle :%marked:end"
                       " arg 3 time -- marked threads 5")
    for name, least_ns, args in (("%marked:begin..%marked:middle", MS, [42]),
                                 ("%marked:middle..%marked:end", 2 * MS, [None])):
        own = [record for record in records if record["target"]["name"] == name]
        assert len(own) == 20 and all(record["args"] == args for record in own)
        assert least_ns <= min(record["metrics"]["time"] for record in own) < least_ns + MS


def test_a_second_span_from_the_same_probe_is_left_out(m):
    rows = by_name(profile(m, f"{WHOLE} span :%marked:begin :%marked:middle time"
                              " -- marked threads 1"))
    assert counts(rows["%marked:begin..%marked:end"]) == (4, 4, {})
    assert "separate runs" in rows["%marked:begin..%marked:middle"]["error"]


def test_runs_inside_each_other(m):
    records = trace(m, f"{WHOLE} arg 4 time -- marked nested 4")
    assert [record["args"] for record in records] == [[4], [3], [2], [1]]
    assert all(record["metrics"]["time"] >= 5 * MS * levels
               for levels, record in enumerate(records, 1))


def test_runs_past_the_deepest_that_fits_end_no_other(m):
    [row] = profile(m, f"{WHOLE} time -- marked nested 10")
    assert counts(row) == (10, 8, {"table_full": 2}) and row["per_run"]["min"] >= 3 * 5 * MS


def test_a_long_jump_ends_none_of_the_inner_runs(m):
    [record] = trace(m, f"{WHOLE} arg 4 time -- marked leaps 3")
    assert record["args"] == [1] and record["metrics"]["time"] >= 15 * MS


def test_a_run_that_never_ends_is_lost_and_lengthens_no_other(m):
    [row] = profile(m, f"{WHOLE} time -- marked abandons 5")
    assert counts(row) == (10, 5, {"no_exit": 5}) and MS <= row["per_run"]["p50"] < 20 * MS


@both
def test_the_semaphore_is_cleared_afterwards(m):
    def semaphore(asked):
        m.sh("echo >in")
        await_success(m, f"[ $(wc -l <said) = {asked} ]")
        return int(m.read("said").split()[-1])

    pid = m.sh("cp $FIXTURES/marked app; mkfifo in; ./app reports <>in >said 2>&1 & echo $!").out
    assert semaphore(1) == 0
    job = begin(m, f"uprobe profile {WHOLE} pid {pid.strip()}")
    assert semaphore(2) > 0
    assert job.stop() == 0 and semaphore(3) == 0


@both
@pytest.mark.parametrize("program", ["explained", "explained_clang"])
def test_lines_of_a_function_that_is_inlined_twice(m, program):
    span = between("explained.c", "the span begins", "the span ends")
    [row] = profile(m, f"{span} time -- {program} lines 10")
    assert counts(row) == (11, 11, {}) and MS <= row["per_run"]["p50"] < 5 * MS
    assert "optimized_line" in codes(row)


@pytest.mark.parametrize("program", ["nested", "nested_clang"])
def test_a_line_of_several_statements_in_a_namespace_begins_one_run(m, program):
    [row] = profile(m, f"{between('nested.cc', 'the loop begins', 'the loop is over')} time"
                       f" -- {program}")
    assert counts(row) == (2, 2, {}) and "optimized_line" not in codes(row)


@both
@pytest.mark.parametrize("program", ["nested", "nested_clang"])
def test_the_statements_of_a_macro_begin_one_run(m, program):
    [row] = profile(m, f"{between('nested.cc', 'a macro', 'after the macro')} time -- {program}")
    assert counts(row) == (1, 1, {})


def test_from_a_line_to_itself_is_one_round_of_its_loop(m):
    [row] = profile(m, f"{between('explained.c', 'each round', 'each round')} time"
                       " -- explained lines 10")
    assert counts(row) == (10, 9, {"no_exit": 1}) and row["per_run"]["min"] >= 6 * MS


@pytest.mark.on("host", "arm64-6.12")
def test_a_span_belongs_to_its_goroutine(m):
    span = between("explained.go", "the span begins", "the span ends")
    [row] = profile(m, f"{span} time -- explained_go")
    assert counts(row) == (8, 8, {}) and row["per_run"]["min"] >= 2 * MS


def test_a_span_under_a_budget(m):
    calls = 20_000_000
    [row] = profile(m, "span :%marked:before_fifty :%marked:after_fifty time budget 5%"
                       f" method uprobe -- marked fifty {calls}")
    assert "estimated_runs" in codes(row) and row["seen_cnt"] < calls / 100


def test_a_saved_span_can_be_compared(m):
    m.sh(f"bpfprof -j -o old uprobe profile {WHOLE} time -- marked threads 3")
    [row] = m.rows("bpfprof -j diff old old")
    assert (row["target"]["kind"], row["change"]) == ("span", 0)


def test_list_shows_the_probes_that_readelf_does(m):
    notes = m.sh("readelf -n $FIXTURES/marked | sed -n 's/^ *Name: //p'").out.split()
    probes = listed_by_name(m, "'marked:%*'")
    assert {name: len(probe["sites"]) for name, probe in probes.items()} == {
        f"%marked:{name}": notes.count(name) for name in notes}
    assert "%marked:middle  [USDT probe in 1 place" in m.sh("bpfprof uprobe list 'marked:*'").out
    assert {target["kind"] for target in listed(m, "'marked:*'")} == {"func"}
    [span] = listed(m, "span marked:%marked:before_fifty marked:%marked:after_fifty")
    assert site_kinds(span) == ["begin", "end"]


@pytest.mark.parametrize("points, status, says", [
    ("marked:%marked:begun marked:%marked:end", 1, "did you mean 'marked:begin'"),
    ("explained:%marked:begin marked:%marked:end", 1, "has no USDT probes"),
    ("marked:marked.c:1 marked:marked.c:2", 1, "the next one is on line"),
    ("marked:other.c:1 marked:other.c:2", 1, "a file called other.c"),
    ("explained_stripped:explained.c:1 marked:%marked:end", 1, "build it with -g"),
    ("marked:work marked:jobs", 2, "names no point"),
    ("marked:marked.c:0 marked:marked.c:2", 2, "names no point"),
])
def test_a_wrong_point_says_what_is_right(m, points, status, says):
    assert says in one_line_error(m, f"profile span {points} -- true", status)


def test_a_probe_alone_points_to_span(m):
    assert "write 'span'" in one_line_error(m, "profile :%marked:begin -- marked fifty", 2)
