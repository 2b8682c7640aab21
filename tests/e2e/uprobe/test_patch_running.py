# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`method patch` gets into a running process and out again, unnoticed by it."""

import pytest

from functions import one_line_error
from guest import Machine
from jobs import Job, await_success, begin
from rows import codes
from uprobes import Puppet, keeper_of


class Restless:
    """The fixture of that name, from the copy `app`."""

    def __init__(self, m: Machine) -> None:
        self.m = m
        m.sh("cp $FIXTURES/restless app; mkfifo end")
        self.job = Job(m, "./app <>end")
        self.pid = self.job.pid
        await_success(m, f"[ -s {self.job.name}.out ]")
        self.words = f"uprobe profile :work :twice method patch pid {self.pid}"
        self.before = self.code()

    def code(self) -> list[str]:
        """Its executable and shared mappings."""
        return [line for line in self.m.sh(f"cat /proc/{self.pid}/maps").out.splitlines()
                if set(line.split()[1]) & set("xs")]

    def end(self) -> None:
        self.m.sh("echo >end")
        assert (self.job.wait(), self.job.out()) == (0, "ready\nok\n")


def await_end(m: Machine, pid: int) -> None:
    await_success(m, f"! grep -s 'State:.[^Z]' /proc/{pid}/status")


@pytest.mark.on("host", "arm64-6.1")
def test_a_busy_process_notices_nothing(m):
    process = Restless(m)
    for _ in range(2 if m.is_guest else 4):
        job = begin(m, f"-j {process.words}")
        assert process.code() != process.before
        job.finish()
        assert [line for line in process.code() if "/app" in line] == \
            [line for line in process.before if "/app" in line]
    process.end()


def test_descendants_are_counted_and_restored_also_where_the_file_is_gone(m):
    puppet = Puppet(m, "server")
    pid = puppet.launch()
    before = m.sh(f"cat /proc/{pid}/maps").out
    m.sh("rm app")
    job = begin(m, f"-j uprobe profile :work method patch pid {pid}")
    assert [puppet.say(word) for word in "wsfw"] == ["changed"] * 4
    assert "TracerPid:\t0" in m.sh(f"cat /proc/{pid}/status").out
    [row] = job.finish()
    assert row["run_cnt"] == 300 and "late_attach" not in codes(row) and not puppet.is_probed()
    assert m.sh(f"cat /proc/{pid}/maps").out.replace(" (deleted)", "") == before


def test_a_new_program_is_noted(m):
    m.sh("mkfifo go; : >said")
    pid = Job(m, "confined say wait exec confined work say wait <>go >said").pid
    await_success(m, "[ -s said ]")
    job = begin(m, f"-j uprobe profile :work method patch pid {pid}")
    m.sh("echo >go")
    await_success(m, f"[ $(wc -l <said) = 2 ] && grep memfd /proc/{pid}/maps")
    assert "late_attach" in codes(job.finish()[0])


def test_a_confined_process(m):
    m.sh("mkfifo go; : >said; chmod 755 .")
    target = Job(m, "confined chroot nobody filter no_tsc say wait work say wait <>go >said")
    await_success(m, "[ -s said ]")
    job = begin(m, f"-j uprobe profile :work method patch pid {target.pid}")
    m.sh("echo >go")
    await_success(m, "[ $(wc -l <said) = 2 ]")
    assert job.finish()[0]["run_cnt"] == 10
    assert "memfd" not in m.sh(f"cat /proc/{target.pid}/maps; echo >go").out and not target.wait()


def test_a_stopped_process_stays_so(m):
    puppet = Puppet(m, "server")
    pid = puppet.launch()
    stopped = f"grep 'State:.T' /proc/{pid}/status"
    m.sh(f"kill -STOP {pid}")
    await_success(m, stopped)
    begin(m, f"-j uprobe profile :work method patch pid {pid}").finish()
    await_success(m, stopped)
    m.sh(f"! grep memfd /proc/{pid}/maps && kill -CONT {pid}")
    assert not puppet.is_probed()


@pytest.mark.on("x86_64-6.1")
def test_a_frozen_process_gets_its_code_back_and_no_new_patch(m):
    puppet = Puppet(m, "server")
    pid = puppet.launch()
    words = f"uprobe profile :work method patch pid {pid}"
    job = begin(m, f"-j {words}")
    other = Puppet(m, "other").launch()
    m.sh(f"""cd /sys/fs/cgroup; mkdir cold; echo {pid} >cold/cgroup.procs
        echo {other} >cold/cgroup.procs; echo 1 >cold/cgroup.freeze""")
    await_success(m, "grep 'frozen 1' /sys/fs/cgroup/cold/cgroup.events")
    job.finish()
    refused = m.sh(f"bpfprof uprobe profile :work method patch pid {other}", check=False)
    m.sh(f"cd /sys/fs/cgroup; echo {pid} >cgroup.procs; echo {other} >cgroup.procs; rmdir cold")
    assert "frozen" in refused.err and puppet.say("w") != "changed"
    assert not puppet.is_probed()
    # It has its own bytes over the memfd's, which the check for leftovers would take for probes.
    m.sh(f"kill {pid}")
    await_end(m, pid)


def test_the_keeper_restores_the_code_after_a_sigkill(m):
    puppet = Puppet(m, "server")
    pid = puppet.launch()
    job = begin(m, f"uprobe profile :work method patch pid {pid}")
    keeper = keeper_of(m, job.pid)
    job.stop("KILL")
    await_end(m, keeper)
    assert not puppet.is_probed() and "memfd" not in m.sh(f"cat /proc/{pid}/maps").out


def test_a_second_bpfprof_is_refused(m):
    pid = Puppet(m, "server").launch()
    words = f"uprobe profile :work method patch pid {pid}"
    job = begin(m, f"-j {words}")
    assert "another bpfprof" in one_line_error(m, words.removeprefix("uprobe ") + " duration 0.1")
    job.finish()


@pytest.mark.on("x86_64")
def test_another_tools_uprobe_harms_nothing_and_is_left_alone(m):
    puppet = Puppet(m, "server")
    pid = puppet.launch()
    patches = begin(m, f"-j uprobe profile :work method patch pid {pid}")
    uprobes = begin(m, "-j uprobe profile ./app:work method uprobe pid all")
    puppet.say("w")
    assert patches.finish()[0]["run_cnt"] == 100
    puppet.say("w")
    [row] = m.rows(f"bpfprof -j uprobe profile :work method patch pid {pid} duration 0.1",
                   check=False)
    assert "differs from the file" in row["error"]
    puppet.say("w")
    assert uprobes.finish()[0]["run_cnt"] == 200 and not puppet.is_probed()


def test_a_threads_id_is_refused_with_that_of_its_process(m):
    target = Job(m, "/usr/bin/python3 -c 'import threading as t; t.Timer(600, print).start()'")
    await_success(m, f"[ $(ls /proc/{target.pid}/task | wc -l) = 2 ]")
    [thread] = set(m.sh(f"ls /proc/{target.pid}/task").out.split()) - {str(target.pid)}
    assert f"give 'pid {target.pid}'" in one_line_error(m, f"profile libc:malloc pid {thread}")
    target.stop()


def test_a_process_without_a_free_descriptor_gets_its_own_pages_back(m):
    puppet = Puppet(m, "server")
    pid = puppet.launch()
    job = begin(m, f"-j uprobe profile :work method patch pid {pid}")
    m.sh(f"prlimit --pid {pid} --nofile=3:")
    job.finish()
    assert "memfd" not in m.sh(f"cat /proc/{pid}/maps").out and not puppet.is_probed()
    assert m.sh(f"prlimit --pid {pid} --nofile --noheadings -o soft").out.strip() == "3"
