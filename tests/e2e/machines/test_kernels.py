# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Old kernels, vendors' kernels, security modules and many CPUs."""

import json
import re

import pytest

from fleet import Exporter
from guest.qemu import Guest
from jobs import begin
from programs import info
from rows import by_name, codes, counts, note_text, profile
from uprobes import Puppet

old = pytest.mark.on("x86_64-5.10", "arm64-5.10")
RUN = "-- progtool run k/tc_1000 100"
LOOP = "-- progtool loop k/tc_1000 100000"
# A command, and on which architectures it needs a later kernel than 5.10.
COMMANDS = {
    "prog list": "",
    f"prog profile name tc_1000 {RUN}": "",
    f"prog profile name tc_1000 method stats {RUN}": "",
    f"prog profile name tc_1000 method sample {LOOP}": "",
    f"prog profile all method fentry per_cpu by_ret by_process hist {RUN}": "arm64",
    f"prog profile name tc_1000 method fentry budget 1% {LOOP}": "arm64",
    f"prog profile name tc_1000 within progtool:main {RUN}": "arm64 x86_64",
    f"prog trace name tc_1000 {RUN}": "arm64",
    f"prog annotate name tc_1000 {LOOP}": "",
    "prog bench $FIXTURES/known.bpf.o:xdp_50 $FIXTURES/known.bpf.o:xdp_1000 duration 0.1": "",
    "uprobe list calls:work": "",
    "uprobe profile :work -- calls threads 1": "arm64 x86_64",
    "uprobe profile :work runs exit fast -- calls threads 1": "arm64 x86_64",
    "uprobe trace :work -- calls threads 1": "arm64 x86_64",
    "serve listen 127.0.0.1:0 calls:work": "arm64 x86_64",
    "top duration 0.3": "",
    "feature": "",
    "metric list": "",
}


@old
@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.methods("uprobe")
def test_a_command_works_or_names_the_kernel_that_it_needs(m, command):
    m.sh("progtool load known k tc_1000")
    result = m.sh(f"bpfprof {command}", check=False)
    if m.arch in COMMANDS[command]:
        assert result.status == 1 and re.search(r"Linux (5\.15|6\.0)", result.err), result
    else:
        assert result.status == 0 and result.out, result
    assert m.sh("cat /proc/sys/kernel/tainted").out == "0\n"


@old
def test_feature_agrees(m):
    has = {row["feature"]: row["available"] for row in m.rows("bpfprof -j feature")}
    assert (has["fentry"], has["uprobe"], has["uprobe_multi"]) == (m.arch == "x86_64", False, False)


@old
def test_counts_are_exact(m):
    m.sh("progtool load shapes s echo_byte; progtool load known k tc_50")
    script = "progtool run s/echo_byte 90 3; progtool run k/tc_50 70"
    expected = {"echo_byte": 90, "tc_50": 70}
    rows = by_name(profile(m, "all time", script))
    assert {name: row["measured_cnt"] for name, row in rows.items()} == expected
    if m.arch == "x86_64":
        [row] = profile(m, "name echo_byte time by_ret per_cpu", script)
        assert {part["ret"]: part["run_cnt"] for part in row["by_ret"]} == {-1: 30, 0: 30, 1: 30}
        assert sum(part["run_cnt"] for part in row["per_cpu"]) == 90
    for method in ["auto"] + ["fentry"] * (m.arch == "x86_64"):
        exporter = Exporter(m, f"all method {method}")
        m.sh(script)
        for name, runs in expected.items():
            exporter.await_value("bpfprof_runs_total", runs, name=name)
        assert exporter.stop() == 0
    top = begin(m, "-j top interval 60")
    m.sh(script)
    assert {name: row["run_cnt"] for name, row in by_name(top.finish()).items()} == expected
    assert m.sh("cat /proc/sys/kernel/tainted").out == "0\n"


@pytest.mark.on("arm64-6.1")
def test_user_functions_with_preallocated_maps(m):
    """As on Linux 5.15, which warns of a hash map that grows."""
    rows = by_name(profile(m, "'counted:*_link' instructions by_process",
                           "bpftool -j map >maps; counted chain 20",
                           "pretend preallocated bpfprof"))
    assert {name: (row["measured_cnt"], row["per_run"]["min"]) for name, row in rows.items()} == {
        "first_link": (20, 124), "middle_link": (20, 24), "last_link": (20, 4)}
    flags = [each["flags"] for each in json.loads(m.read("maps"))
             if "hash" in each["type"] and each["name"] != "try_growing"]
    assert flags and not any(each & 1 for each in flags)


@pytest.mark.on("x86_64-6.12")
def test_exit_fast_on_a_vendors_kernel_is_refused_only_under_seccomp(m):
    launcher = "pretend release=6.12.0-55.el10 bpfprof"
    puppet = Puppet(m, "free")
    job = begin(m, f"-j uprobe profile :work time exit fast pid {puppet.launch()}", launcher)
    puppet.say("work")
    assert counts(job.finish()[0]) == (100, 100, {})
    assert "seccomp" in job.err()
    # COMMAND inherits the filter of `pretend`.
    refused = m.sh(f"{launcher} uprobe profile :work exit fast -- calls threads 1", check=False)
    assert refused.status == 1 and "under seccomp" in refused.err


@pytest.mark.on("x86_64-6.12")
def test_a_guarded_program_does_not_hide_the_rest(m):
    m.sh("progtool load known k tc_2 tc_50")
    hidden = info(m, "k/tc_2")["id"]
    launcher = f"pretend guarded={hidden} bpfprof"
    listed = m.sh(f"{launcher} -j prog list")
    assert [each["name"] for each in json.loads(listed.out)] == ["tc_50"]
    assert f"program {hidden}" in listed.err
    [row] = profile(m, "all time", "progtool run k/tc_50 30", launcher)
    assert row["run_cnt"] == 30 and f"program {hidden}" in note_text(row, "unreadable_programs")
    top = m.sh(f"{launcher} top duration 0.3")
    assert "tc_50" in top.out and f"program {hidden}" in top.out + top.err
    exporter = Exporter(m, "all", launcher)
    m.sh("progtool run k/tc_50 30")
    exporter.await_value("bpfprof_runs_total", 30, name="tc_50")
    for words in f"prog profile id {hidden} duration 1", "--strict prog profile all duration 1":
        assert m.sh(f"{launcher} {words}", check=False).status == 1


@pytest.fixture
def large(machine):
    guest = Guest(machine.arch, machine.series, "possible_cpus=255")
    with guest.session():
        yield guest
    guest.stop()


@pytest.mark.on("x86_64-6.1")
def test_255_possible_cpus_stay_within_the_memory_limit(large):
    m = large
    assert m.sh("cat /sys/devices/system/cpu/possible").out == "0-254\n"
    m.sh("progtool copies known many tc_2 200; grep MemAvailable /proc/meminfo >before")
    rows = profile(m, "all per_cpu by_ret time", """
        taskset -c 0 progtool run-copies many 200; taskset -c 1 progtool run-copies many 100
        bpftool -j map >maps; grep MemAvailable /proc/meminfo >during""")
    assert len(rows) == 200
    for row in rows:
        runs = int(row["target"]["name"].removeprefix("copy_"))
        per_cpu = {0: runs, 1: runs} if runs <= 100 else {0: runs}
        total = sum(per_cpu.values())
        assert counts(row) == (total, total, {}) and "not_measured" not in codes(row)
        assert {part["cpu"]: part["run_cnt"] for part in row["per_cpu"]} == per_cpu
        assert [(part["ret"], part["run_cnt"]) for part in row["by_ret"]] == [(0, total)]
    # This kernel reports the most that a map can grow to.
    most = sum(each["bytes_memlock"] for each in json.loads(m.read("maps")))
    taken = 1024 * (int(m.read("before").split()[1]) - int(m.read("during").split()[1]))
    print(f"maps: at most {most >> 20} MiB; memory taken: {taken >> 20} MiB")
    assert most < 384 << 20 and taken < 384 << 20
