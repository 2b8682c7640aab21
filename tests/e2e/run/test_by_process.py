# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`by_process` under each method. The processes write down their own pids."""

import csv
import io
import json
import math
import re

import pytest

from programs import make_veth, pinned
from rows import codes, profile

FENTRY = ("x86_64", "arm64")
KEYS = 512


def as_process(name, command):
    """A line of shell that runs the command in a process whose pid is in the file NAME.pid."""
    return f"sh -c 'echo $$ >{name}.pid; exec {command}' >/dev/null\n"


def pid_of(m, name):
    return int(m.read(f"{name}.pid"))


def runs_by_key(row):
    return {entry["pid"] or entry["name"]: entry["run_cnt"] for entry in row["by_process"]}


@pytest.fixture
def loaded(m):
    m.sh("progtool load known . tc_50 tc_3000 xdp_50")
    return m


@pytest.mark.on(*FENTRY)
def test_fentry_counts_each_process_exactly(loaded):
    m = loaded
    m.sh("cp $FIXTURES/progtool 'sm\"all'")
    [row] = profile(m, f"{pinned('tc_50')} by_process time",
                    as_process("big", "progtool run tc_50 900")
                    + as_process("small", "./sm?all run tc_50 100"))
    assert row["method"] == "fentry"
    assert {(entry["pid"], entry["name"], entry["run_cnt"]) for entry in row["by_process"]} == {
        (pid_of(m, "big"), "progtool", 900), (pid_of(m, "small"), 'sm"all', 100)}


@pytest.mark.on("arm64")
def test_the_breakdown_changes_no_instruction_count(loaded):
    [row] = profile(loaded, f"{pinned('tc_50')} by_process instructions", "progtool run tc_50 300")
    assert row["per_run"]["p50"] == row["by_process"][0]["per_run"]["p50"] == 50


@pytest.mark.on(*FENTRY)
def test_packets_in_a_softirq_belong_to_no_process(loaded):
    m = loaded
    inside = make_veth(m)
    m.sh(f"{inside} ip link set far xdpgeneric pinned /sys/fs/bpf/xdp_50")
    [row] = profile(m, f"{pinned('xdp_50')} by_process runs",
                    f"{inside} progtool send near 70\n"
                    + as_process("tester", "progtool run xdp_50 30"))
    assert runs_by_key(row) == {"(softirq)": 70, pid_of(m, "tester"): 30}


@pytest.mark.on("x86_64-6.12")
def test_the_lightest_processes_beyond_the_limit_are_summed(loaded):
    [row] = profile(loaded, f"{pinned('tc_50')} by_process runs",
                    f"for i in $(seq {KEYS + 8}); do progtool run tc_50 2; done\n"
                    "progtool run tc_50 5000")
    runs = runs_by_key(row)
    assert row["by_process"][-1]["name"] == "(other)" and runs.pop("(other)") == 2 * 9
    assert list(runs.values()) == [5000] + [2] * (KEYS - 1)


@pytest.mark.on("x86_64")
def test_in_a_pid_namespace_outsiders_are_summed(loaded):
    m = loaded
    m.sh("mkfifo go done; (read _ <go; progtool run tc_50 40; echo >done) >/dev/null 2>&1 &")
    [row] = profile(m, f"{pinned('tc_50')} by_process runs",
                    "echo >go; read _ <done\n" + as_process("inner", "progtool run tc_50 60"),
                    launcher="unshare -pf --mount-proc bpfprof")
    assert runs_by_key(row) == {"(other)": 40, pid_of(m, "inner"): 60}
    assert "partial_breakdown" in codes(row)


def test_sampling_estimates_a_nine_to_one_load(loaded):
    """`auto` takes sampling here, or fentry where a host allows it."""
    m = loaded
    [row] = profile(m, f"{pinned('tc_3000')} by_process time",
                    as_process("big", "progtool loop tc_3000 1800000")
                    + as_process("small", "progtool loop tc_3000 200000"))
    big, small = row["by_process"][:2]
    assert (big["pid"], small["pid"]) == (pid_of(m, "big"), pid_of(m, "small"))
    assert big["name"] == "progtool"
    assert abs(big["value"] / row["value"] - 0.9) < 0.05
    assert math.isclose(sum(entry["value"] for entry in row["by_process"]), row["value"],
                        abs_tol=len(row["by_process"]))
    assert big["run_cnt"] == (None if row["method"] == "sample" else 1800000)


@pytest.mark.on("host", "arm64")
def test_samples_in_a_softirq_belong_to_no_process(loaded):
    m = loaded
    inside = make_veth(m)
    m.sh(f"progtool load known x xdp_3000 && {inside} ip link set far xdpgeneric"
         " pinned /sys/fs/bpf/x/xdp_3000")
    [row] = profile(m, f"{pinned('x/xdp_3000')} method sample by_process time",
                    f"{inside} progtool send near {10000 if m.is_guest else 200000}")
    assert row["samples"] > 20
    assert [entry["name"] for entry in row["by_process"]] == ["(softirq)"]


@pytest.mark.on("host", "x86_64-6.1")
@pytest.mark.parametrize("form", ["text", "json", "csv", "prometheus"])
def test_calls_are_split_in_every_format(m, form):
    m.put("workload", as_process("big", "./app work 90") + as_process("small", "./app work 10"))
    m.sh("cp $FIXTURES/calls app")
    out = m.sh(f"bpfprof --format {form} uprobe profile ./app:work by_process time"
               " -- sh -e workload").out
    if form == "text":
        found = re.findall(r"^ *(\d+) +(\d+) .* app$", out, re.MULTILINE)
    elif form == "prometheus":
        found = re.findall(r'^bpfprof_by_process_runs_total.*pid="(\d+)",comm="app"} (\d+)$',
                           out, re.MULTILINE)
    else:
        entries = (m.validate(json.loads(out))[0]["by_process"] if form == "json"
                   else json.loads(next(csv.DictReader(io.StringIO(out)))["by_process"]))
        found = [(entry["pid"], entry["run_cnt"]) for entry in entries]
    assert {int(pid): int(runs) for pid, runs in found} == {
        pid_of(m, "big"): 90, pid_of(m, "small"): 10}
