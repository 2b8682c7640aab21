# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`diff`: which targets it pairs, its verdicts, and the files that it reads."""

import csv
import gzip
import json

import pytest

from guest import layout
from rows import codes

FORMAT_1 = layout.SOURCE / "tests/e2e/diff/format-1.json"
HOST = {"name": "edge1", "kernel": "6.12.9", "arch": "x86_64", "cpu": "A CPU"}


def row(mean, name="filter", metric="time", runs=100000, target=None, **fields):
    """As `stats` saves it: a mean and nothing else."""
    return {"schema": 1, "timestamp": "2026-01-01T12:00:00.000Z", "host": HOST,
            "target": {"kind": "prog", "name": name, "id": 7, "type": "xdp"} | (target or {}),
            "metric": metric, "unit": "ns" if metric == "time" else "count", "method": "stats",
            "run_cnt": runs, "measured_cnt": runs, "value": runs * (mean or 0), "raw": False,
            "per_run": {"mean": mean}, "notes": []} | fields


def func(mean, name, binary, **target):
    return row(mean, name, target={"kind": "func", "binary": binary, "type": None} | target)


def bpftool(value, running=100):
    return [{"metric": "cycles", "run_cnt": 1000, "value": value, "enabled": 100,
             "running": running}]


def run(m, old, new, words="-j"):
    for name, content in (("old", old), ("new", new)):
        m.put(name, content if isinstance(content, (str, bytes)) else json.dumps(content))
    return m.sh(f"bpfprof diff old new {words}", check=False)


def diff(m, old, new):
    result = run(m, old, new)
    assert result.status == 0, result
    return m.validate(json.loads(result.out))


def summary(rows):
    return [(each["target"]["name"], each["old"], each["new"], each["verdict"]) for each in rows]


@pytest.mark.parametrize("new, threshold, verdict, status", [
    (110, "threshold 5%", "slower", 3),
    (110, "threshold 10%", "slower", 0),
    (110, "", "slower", 0),
    (106, "threshold 5%", "unclear", 0),
    (80, "threshold 5%", "faster", 0),
])
def test_only_a_clear_slowdown_past_the_threshold_fails(m, new, threshold, verdict, status):
    result = run(m, [row(100)], [row(new)], f"-j {threshold}")
    comparison, = m.validate(json.loads(result.out))
    assert (comparison["verdict"], result.status) == (verdict, status)
    assert comparison["change"] == pytest.approx(new / 100 - 1)
    assert ("inconclusive" in codes(comparison)) == (new == 106)
    assert ("passed the threshold" in result.err) == (status == 3)


def test_ids_change_and_copies_are_summed(m):
    old = [row(100, runs=3000), row(200, runs=1000, target={"id": 8}), row(5, "gone")]
    new = [row(9, "came"), row(125, runs=50000, target={"id": 99})]
    rows = diff(m, old, new)
    assert summary(rows) == [("came", None, 9, "added"), ("filter", 125, 125, "unclear"),
                             ("gone", 5, None, "removed")]
    assert "copies" in codes(rows[1]) and rows[1]["target"]["id"] == 99


def test_a_name_is_matched_with_its_program_or_binary(m):
    def sub(mean, prog):
        return row(mean, "parse", target={"kind": "subprog", "prog": prog})

    assert summary(diff(m, [sub(1, "a"), sub(2, "b")], [sub(2, "b"), sub(3, "c")])) == [
        ("parse", 1, None, "removed"), ("parse", 2, 2, "unclear"), ("parse", None, 3, "added")]
    old = [func(1, "init", "/v1/app"), func(2, "init", "/v1/libx.so", source="a.c"),
           func(3, "init", "/v1/libx.so", source="b.c")]
    new = json.dumps(old[::-1]).replace("/v1/", "/v2/")
    assert [(each["old"], each["new"]) for each in diff(m, old, new)] == [(1, 1), (2, 2), (3, 3)]
    both = [func(1, "init", "/a/app"), func(2, "init", "/b/app")]
    assert [each["verdict"] for each in diff(m, both, both[1:])] == ["removed", "unclear"]
    renamed, = diff(m, [func(1, "init", "/app-old")], [func(2, "init", "/app-new")])
    assert renamed["verdict"] == "slower" and "binary_differs" in codes(renamed)


def test_other_hosts_kernels_and_methods_get_a_warning(m):
    other = row(100, method="fentry", host=HOST | {"name": "edge2", "kernel": "6.1.0"})
    result = run(m, [row(100)], [other])
    assert {"host_differs", "kernel_differs", "method_differs"} < codes(json.loads(result.out)[0])
    for words in ("edge1, then edge2", "6.12.9, then 6.1.0", "stats, then fentry"):
        assert words in result.err
    assert run(m, [row(100)], [row(100)]).err == ""


@pytest.mark.parametrize("code, words", [("command_failed", "whose COMMAND failed"),
                                         ("late_attach", "that may have missed calls")])
def test_a_run_that_was_not_whole_is_warned_of(m, code, words):
    result = run(m, [row(100)], [row(100, notes=[{"code": code, "text": "why"}])])
    assert code in codes(json.loads(result.out)[0])
    assert f"the new result is of a run {words}" in result.err


@pytest.mark.parametrize("suffix, is_same", [
    (".constprop.0", True), (".isra.0.lto_priv.1", True), (".llvm.77", True),
    (".part.0", False), (".part.0.isra.0", False), (".israel", False)])
def test_a_clone_is_compared_with_its_function(m, suffix, is_same):
    rows = diff(m, [func(100, "work", "app")], [func(200, "work" + suffix, "app")])
    assert {row["verdict"] for row in rows} == ({"slower"} if is_same else {"removed", "added"})


def test_intervals_show_the_noise(m):
    def lines(*means):
        return "".join(json.dumps([row(mean)]) + "\n[]\n" for mean in means)

    calm, = diff(m, lines(100, 100, 100, 100), lines(106, 106, 106, 106))
    wild, = diff(m, lines(60, 140, 80, 120), lines(120, 120, 120, 120))
    assert (calm["verdict"], codes(calm)) == ("slower", set())
    assert (wild["old"], wild["verdict"]) == (100, "unclear")


def test_bpftool_is_compared_only_with_raw_figures(m):
    comparison, = diff(m, bpftool(500000), bpftool(300000, running=50))
    assert (comparison["old"], comparison["new"], comparison["verdict"]) == (500, 600, "slower")
    ours = row(500, metric="cycles", raw=True)
    assert summary(diff(m, [ours], bpftool(500000))) == [("filter", 500, 500, "unclear")]
    for old, new in ((bpftool(1), [row(1, metric="cycles")]), ([row(1, metric="cycles")], [ours])):
        result = run(m, old, new)
        assert result.status == 1 and "includes the probes' cost in" in result.err
    result = run(m, bpftool(1), [ours, row(1, "other", "cycles", raw=True)])
    assert result.status == 1 and "several targets" in result.err


def test_what_was_not_measured_is_never_zero(m):
    old = [row(100), row(100, metric="cycles")]
    new = [row(100), row(None, metric="cycles", error="no PMU")]
    cycles, _ = diff(m, old, new)
    assert (cycles["new"], cycles["change"], cycles["verdict"]) == (None, None, "unclear")
    assert "no PMU" in cycles["notes"][0]["text"]
    assert run(m, old, new, "--strict").status == 1
    for nothing in (new[1:], [], [row(100, "renamed")]):
        result = run(m, old, nothing, "threshold 5%")
        assert result.status == 1 and "the threshold cannot be checked" in result.err


def test_text_and_csv(m):
    old, new = [row(100, "=a\x1b[2J"), row(5, "same")], [row(150, "=a\x1b[2J"), row(5, "same")]
    lines = [line.split() for line in run(m, old, new, "").out.splitlines()]
    assert lines[1][:5] + lines[1][-3:] == ["100", "ns", "150", "ns", "+50.0%", "slower", "time",
                                            "=a\\x1b[2J"]
    assert "no clear change" in " ".join(lines[2])
    first, _ = csv.DictReader(run(m, old, new, "--format csv").out.splitlines())
    assert (first["target.name"], first["change"]) == ("'=a\\x1b[2J", "0.5")


def test_a_result_of_format_1_opens_whole(m):
    saved = [each for line in FORMAT_1.read_text().splitlines()
             for each in m.validate(json.loads(line))]
    assert {each["method"] for each in saved} == {"fentry", "stats", "uprobe", "test_run"}
    rows = diff(m, FORMAT_1.read_text(), FORMAT_1.read_text())
    assert len(rows) == len(saved)
    for each in saved:
        match, = (other for other in rows
                  if (other["target"], other["metric"]) == (each["target"], each["metric"]))
        assert match["old"] == match["new"] == pytest.approx(each["per_run"]["mean"])
        assert (match["unit"], match["verdict"]) == (each["unit"], "unclear")


@pytest.mark.parametrize("keep", [
    "jq .",
    "jq -S --tab .",
    "jq -s .",
    "jq -s add",
    "jq -c '.[]'",
    "jq -a 'map(. + {later: {field: [1e300, null]}})'",
    "jq . | sed 's/$/\\r/'",
    "{ printf '\\357\\273\\277'; cat; }",
    "head -c -1",
])
def test_files_as_people_keep_them(m, keep):
    m.copy(FORMAT_1, "saved")
    expected = m.rows("bpfprof -j diff saved saved")
    assert m.rows(f"cat saved | {keep} | bpfprof -j diff - saved") == expected


GOOD = json.dumps([row(100)], indent=1)


@pytest.mark.parametrize("content, words", [
    ("\n".join(GOOD.splitlines()[:9]), "line 9, column 18: the file ends inside a result"),
    (GOOD[:-1], "the file ends inside a result"),
    (GOOD.replace('"metric":', '"metric"'), "line 17, column 12: this is not JSON"),
    (GOOD.replace("100\n", '"100"\n'), "line 2, column 2: 'per_run.mean' of this row should be"),
    (GOOD.replace("100\n", "NaN\n"), "'per_run.mean' of this row should be a number"),
    (GOOD.replace('"schema": 1', '"schema": 2'), "this is format 2"),
    (GOOD + json.dumps(bpftool(1)), "are mixed"),
    ("hello\n" + GOOD, "line 1, column 1: this is not a JSON result"),
    ("schema,timestamp\n", "this is CSV"),
    (GOOD.encode("utf-16"), "this is UTF-16"),
    (gzip.compress(GOOD.encode()), "this is compressed"),
    ('{"error": "no such program"}', "a run that failed (no such program)"),
    ('{"name": "a package"}', "this is not a result row"),
    ('[{"metric": "time", "verdict": "slower"}]', "a comparison already"),
    ("[" * 100000, "line 1, column 9"),
    ('[{"a": "' + "a" * (17 << 20), "the row is larger than the limit"),
    ("\n", "is empty"),
], ids=range(17))
def test_a_bad_file_gets_its_cause_and_place(m, content, words):
    result = run(m, GOOD, content)
    assert result.status == 1 and result.err.count("\n") == 1, result
    assert m.validate(json.loads(result.out))["error"].startswith("new") and words in result.err


def test_what_is_no_result_file(m):
    m.put("good", GOOD)
    m.sh("truncate -s 2G huge")
    for name, words in (("huge", "larger than the limit of 1024 MiB"), ("/dev/zero", "line 1"),
                        (".", "is a directory"), ("missing", "cannot open")):
        result = m.sh(f"bpfprof diff good {name}", check=False)
        assert result.status == 1 and words in result.err
    assert m.sh("bpfprof diff - - <good", check=False).status == 2


def probed(mean, near, metric="time", overhead=1000, **per_run):
    """As `uprobe profile` saves it, where nearly all calls cost the same."""
    notes = [{"code": "near_overhead", "text": "the cost is under half the probes' own"}]
    figures = dict.fromkeys(("mean", "min", "p50", "p90", "p99", "max"), mean) | per_run
    return func(mean, "work", "/app") | {
        "metric": metric, "unit": "ns" if metric == "time" else "count", "method": "uprobe",
        "overhead": {"per_run": overhead, "spread": 0}, "per_run": figures,
        "notes": notes if near else []}


@pytest.mark.parametrize("old, new, verdict", [
    (probed(260, True), probed(350, True), "unclear"),
    (probed(490, True), probed(5, True), "unclear"),
    (probed(0, True), probed(490, True), "unclear"),
    # A drift of the probes' cost takes one build from one side of the note's limit to the other.
    (probed(300, True), probed(700, False), "unclear"),
    (probed(300, True), probed(1500, False), "slower"),
    (probed(1500, False), probed(300, True), "faster"),
    # One call in 20 now takes 1 ms, which leaves the median where it was.
    (probed(300, True), probed(50300, True, min=300, p50=300, p90=300, p99=1e6, max=1e6), "slower"),
    # Counts of instructions do not drift.
    (probed(0, True, "instructions"), probed(20, False, "instructions"), "slower"),
])
def test_a_cost_near_the_probes_own_needs_a_large_change(m, old, new, verdict):
    result = run(m, [old], [new], "-j threshold 5%")
    comparison, = m.validate(json.loads(result.out))
    assert (comparison["verdict"], result.status) == (verdict, 3 if verdict == "slower" else 0)
    assert "near_overhead" in codes(comparison)


def test_a_damaged_overhead_is_not_taken_for_none(m):
    result = run(m, [probed(260, True)], [probed(350, True, overhead="n/a")])
    assert result.status == 1 and "'overhead.per_run'" in result.err


def test_a_mean_alone_has_assumed_noise(m):
    periods = [row(100, timestamp=f"2026-01-01T12:00:0{second}.000Z") for second in range(3)]
    assert codes(diff(m, [row(100)], periods)[0]) == {"assumed_noise"}
    assert codes(diff(m, periods, [row(100)])[0]) == {"assumed_noise"}
    assert codes(diff(m, periods, periods)[0]) == set()
    assert codes(diff(m, [probed(900, False)], [probed(900, False)])[0]) == set()


@pytest.mark.parametrize("before, after", [
    (("f::h" + "a" * 16, "f::h" + "b" * 16), ("f::h" + "c" * 16, "f::h" + "d" * 16)),
    (("f", "f"), ("f::h" + "c" * 16, "f::h" + "d" * 16)),
    (("f#1/2", "f#2/2"), ("f#1/3", "f#3/3")),
])
def test_instances_that_a_build_renamed_are_summed(m, before, after):
    old = [func(mean, name, "/app", source="unit.0") for name, mean in zip(before, (100, 300))]
    new = [func(mean, name, "/app") for name, mean in zip(after, (100, 700))]
    rows = diff(m, old, new)
    assert summary(rows) == [("f", 200, 400, "slower")] and "copies" in codes(rows[0])


def spread(mean, p50, p99, most):
    return row(mean, runs=2000, method="uprobe", per_run={
        "mean": mean, "min": p50 * 0.9, "p50": p50, "p90": p50 * 1.1, "p99": p99, "max": most})


def test_a_percentile_shows_what_preemption_hides_in_the_mean(m):
    old, new = [spread(3000, 1000, 1300, 4e6)], [spread(4000, 2000, 2600, 4e6)]
    assert run(m, old, new, "threshold 20%").status == 0
    result = run(m, old, new, "-j stat p50 threshold 20%")
    compared, = m.validate(json.loads(result.out))
    assert result.status == 3
    assert (compared["stat"], compared["old"], compared["new"]) == ("p50", 1000, 2000)
    assert json.loads(run(m, old, new, "-j stat p99").out)[0]["new"] == 2600
    assert "saved without p999" in run(m, old, new, "stat p999").out
    new[0]["per_run"]["p999"] = 2700
    assert json.loads(run(m, new, new, "-j stat p999").out)[0]["new"] == pytest.approx(2700)
    # Neighbouring buckets of the histogram are no change, even in a steady metric.
    old, new = ([spread(p50, p50, p50, p50) | {"metric": "instructions"}] for p50 in (1040, 1072))
    assert run(m, old, new, "stat p50 threshold 0%").status == 0
    assert "gives no percentiles" in run(m, [row(1)], [row(2)], "stat p50").out
    assert run(m, [row(1)], [row(2)], "stat p50 threshold 5%").status == 1


def test_counts_stand_beside_the_costs(m):
    old, new = ([row(100, runs=runs), row(1, metric="runs", runs=runs)] for runs in (1000, 10000))
    compared, = diff(m, old, new)
    assert (compared["old_run_cnt"], compared["new_run_cnt"]) == (1000, 10000)
    assert "runs_differ" in codes(compared) and run(m, old, new, "threshold 5%").status == 0
    assert "runs_differ" not in codes(diff(m, old, old)[0])


def test_results_of_runs_alone_compare_their_counts(m):
    for name, calls in (("few", 100), ("many", 1000)):
        m.sh(f"bpfprof -j -o {name} uprobe profile $FIXTURES/stopwatch:framed runs"
             f" -- stopwatch framed {calls}")
    assert summary(m.rows("bpfprof -j diff few many")) == [("framed", 100, 1000, "slower")]
    assert m.sh("bpfprof diff few many threshold 5%", check=False).status == 3
    m.sh("bpfprof diff few few threshold 0%")
    estimated = [row(1, metric="runs", runs=1100, run_cnt_ci95=[900, 1300])]
    assert diff(m, [row(1, metric="runs", runs=1000)], estimated)[0]["verdict"] == "unclear"


def test_each_return_value_is_held_to_the_threshold(m):
    def filtered(dropping):
        return [row(0.9 * 1000 + 0.1 * dropping, by_ret=[
            {"ret": 1, "run_cnt": 10000, "per_run": {"mean": dropping}},
            {"ret": 2, "run_cnt": 90000, "per_run": {"mean": 1000}}])]

    result = run(m, filtered(100), filtered(300), "threshold 10%")
    assert result.status == 0 and "for XDP_DROP it rose 200.0%" in result.out
    assert run(m, filtered(100), filtered(300), "threshold 10% by_ret").status == 3
    result = run(m, filtered(100), [row(100)], "threshold 10% by_ret")
    assert result.status == 1 and "measure both sides with 'by_ret'" in result.err
    result = run(m, filtered(100), [row(100, by_ret=[7])], "")
    assert result.status == 1 and "'by_ret' of this row should be a list" in result.err
