# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What all commands share: errors, statuses, the end of a run, intervals and output."""

import csv
import io
import json

import pytest

import subjects
from jobs import begin, two_more_lines
from rows import json_lines

NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups"


@pytest.fixture(params=[subjects.program, subjects.function])
def subject(request, m):
    return request.param(m)


@pytest.mark.parametrize("line, status, words", [
    ("prog profile id 4000000000 cycles", 1, "4000000000"),
    ("prog profile id 1 cylces", 2, "did you mean 'cycles'"),
    ("prog profile id 1 duration soon", 2, "bad duration 'soon'"),
    ("uprobe profile ./missing:parse duration 1", 1, "./missing"),
    ("uprobe profile demo_app:prase duration 1", 1, "prase"),
    ("uprobe profile demo_app:parse -- no-such-command", 1, "not on PATH"),
    ("uprobe profile demo_app:parse -o no/such/file -- demo_app", 1, "no/such/file"),
])
def test_a_mistake_gives_one_line(m, line, status, words):
    result = m.sh(f"bpfprof {line}", check=False)
    assert (result.status, result.out, result.err.count("\n")) == (status, "", 1), result
    assert words in result.err
    assert words in m.rows(f"bpfprof -j {line}", check=False)["error"]


def test_without_privileges_the_capability_is_named(m, subject):
    m.sh("cp $(command -v bpfprof) . && chmod 755 .")
    result = m.sh(f"{NOBODY} ./bpfprof {subject.profile} duration 1", check=False)
    assert (result.status, result.out, result.err.count("\n")) == (1, "", 1), result
    assert "CAP_" in result.err and "root" in result.err


@pytest.mark.parametrize("ending, words", [("exit 7", "status 7"), ("kill -9 $$", "signal 9")])
def test_a_failed_command_still_gives_the_result(m, subject, ending, words):
    result = m.sh(f"bpfprof -j {subject.profile} time -- sh -c '{subject.work(30)}; {ending}'",
                  check=False)
    [row] = m.validate(json.loads(result.out))
    assert (result.status, row["run_cnt"]) == (4, 30)
    assert any(note["code"] == "command_failed" and words in note["text"] for note in row["notes"])


def test_a_command_that_outlasts_the_run_is_told_to_end(m, subject):
    m.put("stay", "trap 'echo told >end; exit 9' TERM; echo >ready; while :; do sleep 0.05; done")
    job = begin(m, f"{subject.profile} -- sh stay")
    m.sh("until [ -e ready ]; do sleep 0.05; done")
    assert job.stop() == 0
    assert m.read("end") == "told\n"
    [row] = m.rows(f"bpfprof -j {subject.profile} time duration 0.2 -- sleep 50", timeout=40)
    assert row["duration_ns"] >= 200_000_000 and row["run_cnt"] == 0


def test_the_command_inherits_nothing_of_ours(m, subject):
    m.put("show", "grep ^SigBlk /proc/self/status; ulimit -Sn; ls /proc/self/fd")
    plain = m.sh("ulimit -Sn 500; sh show").out
    assert m.sh(f"ulimit -Sn 500; bpfprof -o result {subject.profile} -- sh show").out == plain


def test_a_missing_counter_is_null_or_fatal(m, subject):
    line = f"bpfprof -j {subject.profile} nosuchpmu/event/ -- {subject.work(20)}"
    missing, time = m.rows(line)
    assert missing["error"] and missing["value"] is None and missing["run_cnt"] == 20
    assert time["metric"] == "time" and time["measured_cnt"] == 20
    strict = m.sh(line.replace("-j", "--strict"), check=False)
    assert strict.status == 1 and "--strict" in strict.err and "run_cnt" not in strict.out


def test_intervals_are_flushed_and_add_up(m, subject):
    job = begin(m, f"-j {subject.profile} time raw interval 50ms")
    for runs in (10, 200, 3000):
        m.sh(f"{subject.work(runs)}; {two_more_lines(f'{job.name}.out')}")
    assert job.stop("INT") == 0
    rows = json_lines(m, job.out())
    assert sum(row["run_cnt"] for row in rows) == 3210
    assert sum(row["measured_cnt"] for row in rows) == 3210
    assert sum(1 for row in rows if row["run_cnt"]) >= 3


def test_csv_has_one_heading_for_all_intervals(m, subject):
    m.put("work", f"{subject.work(40)}; {two_more_lines('csv')}; {subject.work(60)}")
    out = m.sh(f"bpfprof --format csv {subject.profile} time interval 50ms -- sh work >csv"
               " && cat csv").out
    rows = list(csv.DictReader(io.StringIO(out), strict=True))
    assert len(rows) > 1 and {row["metric"] for row in rows} == {"time"}
    assert sum(int(row["run_cnt"]) for row in rows) == 100
    assert all(row["per_run.mean"] == "" for row in rows if row["measured_cnt"] == "0")


def test_a_prometheus_file_is_replaced_whole(m, subject):
    job = begin(m, f"--format prometheus -o b.prom {subject.profile} time interval 20ms")
    m.sh(f"""until [ -e b.prom ]; do sleep 0.02; done
             ln b.prom first; cp first first.copy
             {subject.work(70)}""")
    assert job.stop("INT") == 0
    m.sh("cmp first first.copy")
    [total] = [line for line in m.read("b.prom").splitlines()
               if line.startswith("bpfprof_runs_total")]
    assert total.endswith(" 70")
    assert ".bpfprof" not in m.sh("ls -a").out


def test_a_terminal_gets_a_status_line_and_grouped_digits(m, subject):
    def on_terminal(line):
        return m.sh(f"TERM=xterm script -qec '{line}' /dev/null </dev/null").out

    assert "measuring" in on_terminal(f"bpfprof {subject.profile} duration 0.1")
    line = f"bpfprof {subject.profile} -- {subject.work(2000)}"
    assert "2,000" in on_terminal(line) and "\033[1m" in on_terminal(line)
    assert "\033[1m" not in on_terminal(f"NO_COLOR=1 {line}")
    assert ["2000", "run_cnt"] in [text.split() for text in m.sh(line).out.splitlines()]


@pytest.mark.on("host", "arm64")
def test_metric_list_says_what_opens(m):
    metrics = {metric["name"]: metric for metric in m.rows("bpfprof -j metric list")}
    assert metrics["time"]["available"] and metrics["page_faults"]["available"]
    assert all(metric["available"] != bool(metric["reason"]) for metric in metrics.values())
    if m.is_guest:
        assert metrics["instructions"]["available"] and not metrics["node_loads"]["available"]


@pytest.mark.on("host", "arm64", "x86_64")
def test_feature_finds_what_each_guest_has(m):
    features = {row["feature"]: row for row in m.rows("bpfprof -j feature")}
    assert all(row["available"] != bool(row["reason"]) for row in features.values())
    missing = {name for name, row in features.items() if not row["available"]}
    assert not missing & {"prog_ids", "stats", "uprobe"}
    if m.is_guest:
        assert "fentry" not in missing
        assert ("pmu" in missing) == (m.arch == "x86_64")
        assert ("uprobe_multi" in missing) == (m.series == "6.1")


def test_feature_names_missing_capabilities(m):
    m.sh("cp $(command -v bpfprof) . && chmod 755 .")
    for row in m.rows(f"{NOBODY} ./bpfprof -j feature"):
        assert row["available"] == (row["feature"] == "patch"), row
        assert row["available"] or "CAP_" in row["reason"], row
