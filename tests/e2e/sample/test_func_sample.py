# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`uprobe profile method sample`, against the way that a fixture divides its time."""

import collections
import math

import pytest

from jobs import Job, begin, until
from rows import by_metric, by_name, codes, json_lines, profile

SELECTED = "./app:* method sample interval 100ms zeros"


def sample_until(m, words, name, count):
    """The rows of all intervals, once `count` samples have fallen under that function."""
    job = begin(m, f"-j uprobe profile {words}")

    def enough():
        rows = json_lines(m, job.out().rpartition("\n")[0])
        return sum(row["samples"] for row in rows if row["target"]["name"] == name) >= count

    until(enough, job.err)
    assert job.stop() == 0, job.err()
    return json_lines(m, job.out())


def sums(rows, field):
    """An interval in which no sample fell has no self time."""
    total = collections.Counter()
    for row in rows:
        total[row["target"]["name"]] += row[field] or 0 if row["samples"] else 0
    return total


@pytest.mark.on("host", "arm64-6.12")
def test_self_and_total_time_of_a_command_and_its_child(m):
    m.sh("cp $FIXTURES/sampled app")
    rows = sample_until(m, f"{SELECTED} -- ./app mixed", "mixed", 50)
    samples, own, total = (sums(rows, field) for field in ("samples", "self_total", "value"))
    assert {(row["metric"], row["method"], row["run_cnt"]) for row in rows} == {
        ("cpu_time", "sample", None)}
    assert all("no_runs" in codes(row) for row in rows)
    # Every stack reaches main, also from the vDSO and the kernel, and recursion counts once.
    assert samples["main"] >= samples["mixed"] >= sum(
        samples[name] for name in ("thrice", "once", "asks")) >= 0.9 * samples["mixed"]
    assert not any("stacks_cut" in codes(row) for row in rows)
    assert own["spin"] >= 0.9 * total["spin"] and own["mixed"] <= 0.1 * total["mixed"]
    spins = samples["thrice"] + samples["once"]
    assert samples["thrice"] == pytest.approx(0.75 * spins, abs=6 * math.sqrt(spins * 3 / 16))


@pytest.mark.parametrize("whose, outside", [("pid {}", "app"), ("pid all", "twin")])
def test_only_the_chosen_processes_and_file_count(m, whose, outside):
    m.sh("cp $FIXTURES/sampled app; cp app twin")
    chosen, other = Job(m, "./app mixed"), Job(m, f"./{outside} deep")
    until(lambda: m.sh(f"readlink /proc/{chosen.pid}/exe").out.endswith("/app\n"))
    rows = sample_until(m, f"{SELECTED} {whose.format(chosen.pid)}", "mixed", 20)
    chosen.stop("KILL")
    other.stop("KILL")
    assert sums(rows, "samples")["deep"] == 0


def test_stacks_that_are_cut_short_give_no_total(m):
    m.sh("cp $FIXTURES/sampled app")
    rows = sample_until(m, f"{SELECTED} -- ./app deep", "deep", 20)
    cut = [row for row in rows if row["target"]["name"] == "main" and "sampled" in row][-1]
    assert cut["value"] is None and "cut short" in cut["error"] and "stacks_cut" in codes(cut)
    assert cut["sampled"]["total"]["ci95"][1] >= cut["sampled"]["all"]
    # The functions inside the cut lose nothing.
    assert sums(rows, "value")["deep"] >= sums(rows, "self_total")["spin"] > 0


def test_each_format_shows_the_samples(m):
    m.sh("cp $FIXTURES/sampled app")
    expected = {"text": "95% interval", "csv": "sampled.total.share", "folded": "main;mixed;",
                "prometheus": "bpfprof_cpu_time_self_seconds_total{"}
    for form, text in expected.items():
        until(lambda: text in m.sh(f"bpfprof --format {form} uprobe profile ./app:* method sample"
                                   " duration 0.1 -- ./app mixed").out)


def test_what_samples_cannot_give_has_its_reason(m):
    m.sh("cp $FIXTURES/sampled app")
    rows = profile(m, "./app:deep method sample runs time hist duration 0.05 -- ./app mixed")
    assert list(by_name(rows)) == ["deep"]
    for metric, reason in {"runs": "only cpu_time", "time": "only cpu_time",
                           "cpu_time": "no sample fell"}.items():
        row = by_metric(rows)[metric]
        assert row["value"] is None and reason in row["error"]
    result = m.sh("bpfprof --strict uprobe profile ./app:deep method sample time -- ./app",
                  check=False)
    assert result.status == 1 and "cannot sample time" in result.err


def test_a_pattern_that_misses_the_busy_code_says_so(m):
    m.sh("cp $FIXTURES/sampled app")
    job = begin(m, "uprobe profile './app:dee*' method sample interval 100ms -- ./app mixed")
    until(lambda: "100% of the CPU time was under none" in job.out(), job.err)
    assert job.stop() == 0


def test_a_file_with_the_same_inode_on_another_device_is_another_file(m):
    m.sh("for each in a b; do mkdir $each; mount -t tmpfs none $each;"
         " cp $FIXTURES/sampled $each/app; done; echo >>b/app")
    assert m.sh("stat -c %i a/app").out == m.sh("stat -c %i b/app").out
    m.put("both", "b/app deep & echo $! >other; exec a/app mixed")
    rows = sample_until(m, "a/app:* method sample interval 100ms zeros -- sh both", "mixed", 30)
    m.sh("kill $(cat other); umount -l a b")
    assert sums(rows, "samples")["spin"] <= sums(rows, "samples")["mixed"]
