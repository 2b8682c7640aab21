# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Whatever happens to bpfprof or its keeper, no breakpoint stays and nobody is left waiting."""

import signal

import pytest

from interrupts import affordable_probes, interrupt
from jobs import Job, await_success, begin
from rows import counts
from uprobes import Puppet, keeper_of

pytestmark = pytest.mark.methods("uprobe")

OVERLAY = """mkdir lower upper work merged; cp $FIXTURES/calls lower/app
    mount -t overlay overlay -o lowerdir=$PWD/lower,upperdir=$PWD/upper,workdir=$PWD/work merged
    ln -s merged/app app"""


@pytest.mark.on("x86_64-6.12", "x86_64-6.1")
@pytest.mark.parametrize("name, moment", [
    ("SIGKILL", "on"), ("SIGKILL", "off"), ("SIGQUIT", "off")])
def test_a_fatal_signal_leaves_no_breakpoint(m, name, moment):
    outcome = interrupt(m, signal.Signals[name], moment, affordable_probes(m))
    assert outcome.probes_left == 0, outcome


@pytest.mark.parametrize("name", ["QUIT", "USR1", "ALRM", "XCPU", "RTMIN"])
def test_a_signal_that_can_be_caught_ends_the_run_with_its_result(m, name):
    puppet = Puppet(m, "puppet")
    job = begin(m, f"-j uprobe profile ./app:work time pid {puppet.launch()}")
    puppet.say("w")
    assert job.stop(name) == 0
    assert counts(job.rows()[0]) == (100, 100, {})


def test_a_build_is_copied_over_while_bpfprof_is_stopped(m):
    m.sh("cp $FIXTURES/price app")
    job = begin(m, "-j uprobe profile ./app:price time")
    m.sh(f"kill -STOP {job.pid}")
    await_success(m, f"grep '^State:.T' /proc/{job.pid}/status")
    # A writer that nobody answers waits for fs.lease-break-time, 45 s.
    built = m.sh("timeout 30 cp $FIXTURES/price_20_moved app && ./app", check=False)
    m.sh(f"kill -CONT {job.pid}")
    assert built.out == "21\n" and job.stop() == 0


@pytest.mark.on("x86_64-6.12")
@pytest.mark.parametrize("place", ["plain", "overlay", "copied_up"])
@pytest.mark.parametrize("victim", ["bpfprof", "keeper"])
def test_nobody_is_left_waiting_after_a_sigkill(m, place, victim):
    """The keeper is stopped first, so that a reader is waiting for it."""
    if place != "plain":
        m.sh(OVERLAY)
    puppet = Puppet(m, "puppet")
    job = begin(m, f"uprobe profile ./app:work time pid {puppet.launch()}")
    assert "its opens are held" in job.err()
    if place == "copied_up":
        m.sh("chmod 700 merged/app")
    keeper = keeper_of(m, job.pid)
    m.sh(f"kill -STOP {keeper}")
    await_success(m, f"! grep -L '^State:.T' /proc/{keeper}/task/*/status | grep .")
    reader = Job(m, "mapper app" if place == "plain" else "mapper lower/app")
    await_success(m, f"grep '^State:.D' /proc/{reader.pid}/status || [ -s {reader.name}.status ]")
    m.sh(f"kill -KILL {keeper}" if victim == "keeper" else
         f"kill -KILL {job.pid}; kill -CONT {keeper}")
    assert (reader.wait(), job.wait()) == (0, 1 if victim == "keeper" else 137)
    await_success(m, f"[ ! -e /proc/{keeper} ]")
    assert not puppet.is_probed()
    assert "was killed" in job.err() if victim == "keeper" else reader.out() == "0\n"


@pytest.mark.on("x86_64-6.12")
@pytest.mark.parametrize("history", [
    ":", "chmod 700 merged/app", "echo >>merged/app"], ids=["lower", "copied_up", "upper"])
def test_on_an_overlay_children_count_and_readers_of_the_layers_are_spared(m, history):
    m.sh(f"{OVERLAY}; {history}")
    server = Puppet(m, "server")
    job = begin(m, f"--strict -j uprobe profile ./app:work time pid {server.launch()}")
    server.say("s")
    m.sh(f"kill -STOP {job.pid}")
    assert m.sh("mapper lower/app; mapper merged/app").out.split() == ["0", "0"]
    m.sh(f"kill -CONT {job.pid}")
    assert counts(job.finish()[0]) == (100, 100, {})
