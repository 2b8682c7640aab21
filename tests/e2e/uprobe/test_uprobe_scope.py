# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Whose calls count, who is slowed, and that COMMAND does not notice being followed."""

import json

import pytest

from jobs import await_success, begin
from rows import codes, counts, json_lines, note_text, profile
from uprobes import Puppet, keeper_of

pytestmark = pytest.mark.methods("uprobe")

everywhere = pytest.mark.on("host", "arm64", "x86_64")


@pytest.mark.parametrize("mode", [pytest.param("safe", marks=everywhere), "fast"])
def test_threads_and_descendants_of_command_count(m, mode):
    [row] = profile(m, f":work time exit {mode} -- calls family 50")
    assert counts(row) == (450, 450, {})
    assert "late_attach" not in codes(row)


@pytest.mark.parametrize("is_shared", [False, True], ids=["own", "shared"])
def test_grandchildren_that_run_other_programs_first(m, is_shared):
    """They are held for their probes only where another process runs the file too."""
    stranger = Puppet(m, "stranger")
    if is_shared:
        stranger.launch()
    script = "for n in 1 2 3 4; do (env ./app work 25; :) & done; wait"
    [row] = profile(m, f"./app:work time -- sh -c '{script}'")
    assert counts(row) == (100, 100, {})
    assert ("children have waited" in note_text(row, "slowdown")) == is_shared


@pytest.mark.on("host", "x86_64")
@pytest.mark.parametrize("way", ["pid", "command"])
def test_another_process_is_neither_counted_nor_probed(m, way):
    stranger, target = Puppet(m, "stranger"), Puppet(m, "target")
    stranger.launch()
    if way == "pid":
        job = begin(m, f"-j uprobe profile ./app:work time pid {target.launch()}")
    else:
        job = begin(m, f"-j uprobe profile ./app:work time -- sh -c 'exec {target.command}'")
        target.answer()
    assert (target.say("w"), stranger.say("w")) == ("changed" if way == "pid" else "same", "same")
    assert m.sh("./app work 7").status == 0
    [row] = job.finish()
    assert counts(row) == (100, 100, {})


def test_without_a_pid_every_process_counts(m):
    early = Puppet(m, "early")
    early.launch()
    job = begin(m, "-j uprobe profile ./app:work time")
    early.say("w")
    m.sh("./app work 7")
    [row] = job.finish()
    assert counts(row) == (107, 107, {})
    assert not early.is_probed()


@pytest.mark.on("host", "x86_64-6.1")
def test_children_of_a_pid_are_probed_once_they_are_noticed(m):
    """Where another process runs the file too."""
    Puppet(m, "stranger").launch()
    puppet = Puppet(m, "puppet")
    pid = puppet.launch()
    puppet.say("f")
    job = begin(m, f"-j uprobe profile ./app:work time interval 0.1 pid {pid}")
    puppet.say("w")
    await_success(m, f"grep 'run_cnt.: *[1-9]' {job.name}.out")
    assert "late_attach" not in job.out()
    pidfds = f"$(ls -l /proc/{keeper_of(m, job.pid)}/fd | grep -c pidfd)"
    watched = int(m.sh(f"echo {pidfds}").out)
    puppet.say("f")
    # Once it has noticed the child, bpfprof prints nothing until the probes are in place.
    m.sh(f"""until [ {pidfds} -gt {watched} ]; do sleep 0.05; done
        lines=$(wc -l <{job.name}.out)
        until [ $(wc -l <{job.name}.out) -gt $lines ]; do sleep 0.05; done""")
    puppet.say("w")
    assert job.stop() == 0
    intervals = json_lines(m, job.out())
    assert sum(row["run_cnt"] for row in intervals) == 200
    assert sum(row["measured_cnt"] for row in intervals) == 200
    assert "late_attach" in codes(intervals[-1])
    assert not any(row["lost"] for row in intervals)


@pytest.mark.on("host", "x86_64-6.1")
def test_command_survives_a_sigkill_of_bpfprof(m):
    puppet = Puppet(m, "puppet")
    job = begin(m, f"uprobe profile ./app:work time -- sh -c '{puppet.command}; echo $? >status'")
    puppet.answer()
    puppet.say("w")
    keeper = keeper_of(m, job.pid)
    job.stop("KILL")
    await_success(m, f"[ ! -e /proc/{keeper} ]")
    puppet.say("f")
    puppet.say("w")
    # It was probed when it took its copy of the code, so the probe's removal is a change.
    assert puppet.is_probed()


@pytest.mark.on("host", "x86_64-6.1")
def test_signals_and_job_control_work_in_a_traced_command(m):
    Puppet(m, "stranger").launch()
    m.put("script", """
        trap 'echo trapped' USR1
        kill -USR1 $$
        mkfifo line
        cat line & reader=$!
        kill -STOP $reader
        until grep -q '^State:.[Tt]' /proc/$reader/status; do sleep 0.02; done
        echo later >line &
        sleep 0.3; echo first
        kill -CONT $reader; wait $reader
        sleep 100 & kill -TERM $!; wait $!; echo $?
        sh -c 'exit 7'; echo $?
        ./app work 5""")
    assert profile(m, "./app:work runs -- sh script")[0]["run_cnt"] == 5
    assert m.read("out").split() == ["trapped", "first", "later", "143", "7"]


def test_a_command_that_outlasts_the_run_is_let_go(m):
    Puppet(m, "stranger").launch()
    m.put("script", """
        trap '' TERM
        ./app work 5
        kill -TERM $PPID
        until grep -q 'TracerPid:.0' /proc/$$/status; do sleep 0.2; done
        calls recurse 3 >after.tmp; mv after.tmp after""")
    assert profile(m, "./app:work runs -- sh script")[0]["run_cnt"] == 5
    assert m.sh("until [ -e after ]; do sleep 0.05; done; cat after").out == "3\n"


def test_the_status_of_a_failed_command_is_reported(m):
    line = "bpfprof -j uprobe profile calls:work time -- sh -c 'calls work 3; exit 9'"
    [row] = m.rows(f"{line}; [ $? = 4 ]")
    assert row["run_cnt"] == 3 and "status 9" in str(row["notes"])


def test_a_command_that_cannot_be_traced_is_still_measured(m):
    """strace is its tracer already."""
    Puppet(m, "stranger").launch()
    inner = "bpfprof -j -o rows uprobe profile :work time -- ./app work 10"
    outcome = m.sh(f"ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 "
                   f"strace -f -o /dev/null -e trace=none {inner}")
    assert "cannot trace" in outcome.err
    assert counts(m.rows("cat rows")[0]) == (10, 10, {})


@pytest.mark.on("host", "x86_64-6.1")
def test_inside_a_pid_namespace(m):
    rows = m.rows("unshare -pf --mount-proc bpfprof -j uprobe profile :work libc:execve runs -- "
                  "calls family 10")
    assert {row["target"]["name"]: row["run_cnt"] for row in rows} == {"work": 90, "execve": 2}


def with_only(capabilities):
    granted = ",".join(["-all", *(f"+{name}" for name in capabilities)])
    return f"setpriv --bounding-set={granted} --inh-caps=-all"


@pytest.mark.on("host", "x86_64")
def test_the_least_privileges(m):
    line = "bpfprof -j uprobe profile :work time cpu_time -- calls family 10"
    lacking = m.sh(f"{with_only(['bpf'])} {line}", check=False)
    assert lacking.status == 1 and "CAP_PERFMON" in lacking.err and "CAP_BPF" not in lacking.err
    least = m.sh(f"{with_only(['bpf', 'perfmon'])} {line}", check=False)
    if m.series == "6.1":
        assert least.status == 1 and "CAP_SYS_ADMIN" in least.err
    else:
        assert [counts(row) for row in json.loads(least.out)] == [(90, 90, {})] * 2
