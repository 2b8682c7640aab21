# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The code in memory is not the file's. The process lives, and no 0 stands for a missing probe."""

import re

import pytest

from fleet import Exporter
from functions import listed
from jobs import await_success, begin, until
from rows import by_name, codes, counts, note_text, profile
from uprobes import Puppet

pytestmark = pytest.mark.methods("uprobe")

both = pytest.mark.on("host", "arm64-6.12")


def rewriter(m, name="target", program="./app", launcher=""):
    m.sh("[ -e app ] || cp $FIXTURES/rewrites app")
    puppet = Puppet(m, name)
    pid = int(m.sh(f"{launcher} {program} <>{name}.in >{name}.said 2>&1 & echo $!").out)
    assert puppet.say("call") == "100"
    return puppet, pid


@both
@pytest.mark.parametrize("whose", ["pid", "all"])
def test_a_hooked_function_is_not_probed(m, whose):
    target, pid = rewriter(m)
    assert target.say("hook") == "200"
    scope = pid if whose == "pid" else whose
    job = begin(m, f"-j uprobe profile ./app:work ./app:hook pid {scope}")
    assert target.say("call") == "200"
    rows = by_name(job.finish())
    assert "hooking library" in rows["work"]["error"] and rows["work"]["run_cnt"] is None
    assert counts(rows["hook"]) == (100, 100, {})
    assert target.say("call") == "200"
    m.sh(f"kill {pid}; while [ -e /proc/{pid}/exe ]; do sleep 0.02; done")


@pytest.mark.parametrize(("change", "reason"), [
    pytest.param("move", "anonymous memory", marks=both), ("unprotect", "writable")])
def test_code_that_takes_no_probe_has_an_error_and_no_zero(m, change, reason):
    target, pid = rewriter(m)
    target.say(change)
    job = begin(m, f"-j uprobe profile :work :callee :idle runs pid {pid}")
    assert target.say("call") == "100"
    rows = by_name(job.finish())
    assert reason in rows["work"]["error"] and rows["work"]["run_cnt"] is None
    assert (rows["callee"]["run_cnt"], rows["idle"]["run_cnt"]) == (100, 0)


@pytest.mark.on("host")
@pytest.mark.parametrize(("change", "reason"), [("hook", "hooking"), ("move", "anonymous")])
def test_the_code_is_checked_after_the_first_thread_has_ended(m, change, reason):
    target, pid = rewriter(m, program="./app --first-thread-ends")
    await_success(m, f"grep -q zombie /proc/{pid}/status")
    answer = target.say(change)
    job = begin(m, f"-j uprobe profile ./app:work ./app:idle runs pid {pid}")
    assert target.say("call") == answer
    rows = by_name(job.finish())
    assert reason in rows["work"]["error"] and rows["idle"]["run_cnt"] == 0


@pytest.mark.on("host")
def test_a_link_for_a_process_without_its_first_thread_gives_no_zero(m):
    rewriter(m, "stranger")
    target, pid = rewriter(m, program="./app --first-thread-ends")
    await_success(m, f"grep -q zombie /proc/{pid}/status")
    job = begin(m, f"uprobe profile ./app:work runs pid {pid}")
    target.say("call")
    assert job.stop() == 1 and re.search("error: .*first thread", job.err())


@pytest.mark.parametrize("command", ["profile", "trace"])
def test_strict_fails_if_the_code_moves_during_the_run(m, command):
    target, pid = rewriter(m)
    job = begin(m, f"--strict uprobe {command} :work pid {pid}")
    assert (target.say("call"), target.say("move")) == ("100", "100")
    assert job.stop() == 1 and re.search("error: .*anonymous memory", job.err())


def test_serve_notices_moved_code_in_any_process(m):
    target, _ = rewriter(m)
    target.say("move")
    exporter = Exporter(m, "./app:work ./app:callee")
    target.say("call")
    exporter.await_value("bpfprof_runs_total", 100, name="callee")
    assert exporter.scrape().value("bpfprof_runs_total", name="work") is None
    assert "calls of work are missing" in exporter.err()


def test_a_command_that_is_told_to_move_its_code_runs(m):
    result = m.sh("echo | bpfprof uprobe profile :work -- rewrites --use-largepages=on",
                  check=False)
    assert result.out == "100\n" and result.status == 1 and "moves its code" in result.err


@pytest.mark.parametrize("callee", [":callee", "libc:fflush"])
def test_another_tracer_in_the_process_is_noted(m, callee):
    target, pid = rewriter(m)

    def measure():
        job = begin(m, f"-j uprobe profile :work time pid {pid}")
        target.say("call")
        return job.finish()[0]

    other = begin(m, f"uprobe profile {callee} runs pid {pid}")
    assert ("libc" if "libc" in callee else "/app") in note_text(measure(), "disturbed")
    assert other.stop() == 0


@pytest.mark.on("x86_64-6.12")
def test_a_tracer_of_every_process_is_noted_for_a_short_command(m):
    m.sh("cp $FIXTURES/rewrites app; mkdir tracing; mount -t tracefs tracefs tracing")
    [callee] = listed(m, "./app:callee")
    m.sh(f"""echo "p:other $PWD/app:{callee['offset']}" >tracing/uprobe_events
        echo 1 >tracing/events/uprobes/enable""")
    try:
        [row] = profile(m, "./app:work time", "echo | ./app")
    finally:
        m.sh("echo 0 >tracing/events/uprobes/enable; : >tracing/uprobe_events")
    assert "disturbed" in codes(row)


@pytest.mark.on("x86_64-6.1")
def test_its_own_probes_disturb_nothing(m):
    target, pid = rewriter(m)
    job = begin(m, f"-j uprobe profile :work :callee libc:fflush time pid {pid}")
    target.say("call")
    assert not any("disturbed" in codes(row) for row in job.finish())


def test_a_memfd_has_not_changed_when_its_process_ends(m):
    target, pid = rewriter(m, launcher="in_memfd")
    job = begin(m, f"--strict -j uprobe profile /proc/{pid}/fd/9:work time")
    target.say("call")
    m.sh(f"kill {pid}; while [ -e /proc/{pid}/fd/9 ]; do sleep 0.02; done")
    assert counts(job.finish()[0]) == (100, 100, {})


@pytest.mark.on("x86_64-6.1", "x86_64-6.12")
class TestOverlay:
    @pytest.fixture(autouse=True)
    def overlay(self, m):
        m.sh("""set -e; mkdir layers merged; mount -t tmpfs layers layers
            mkdir -p layers/top layers/lower/bin layers/upper layers/work
            cp $FIXTURES/rewrites layers/lower/bin/app; l=$PWD/layers
            mount -t overlay -o lowerdir=$l/top:$l/lower,upperdir=$l/upper,workdir=$l/work \\
                overlay merged""")

    @staticmethod
    def in_container(m):
        """Its mount namespace has the overlay, and no way to the layers."""
        return rewriter(m, launcher="unshare -m sh -c 'umount -l layers; exec $0'",
                        program="merged/bin/app")

    @pytest.mark.parametrize("whose", ["pid", "all"])
    def test_a_copy_up_before_the_run_loses_no_call(self, m, whose):
        early, pid = self.in_container(m)
        m.sh("chmod 750 merged/bin/app")
        late, _ = rewriter(m, "late", "merged/bin/app")
        words = f":work pid {pid}" if whose == "pid" else "merged/bin/app:work pid all"
        job = begin(m, f"--strict -j uprobe profile {words}")
        early.say("call")
        late.say("call")
        assert job.finish()[0]["run_cnt"] == (100 if whose == "pid" else 200)

    def test_with_the_layers_out_of_reach_it_is_an_error(self, m):
        target, pid = self.in_container(m)
        m.sh("chmod 750 merged/bin/app; umount -l layers")
        job = begin(m, f"-j uprobe profile :work pid {pid}")
        target.say("call")
        assert job.stop() == 1 and re.search("error: .*copy-up", job.err())

    def test_a_copy_up_during_the_run_loses_no_call_of_the_process(self, m):
        target, pid = self.in_container(m)
        job = begin(m, f"-j uprobe profile :work pid {pid}")
        target.say("call")
        m.sh("chmod 750 merged/bin/app")
        target.say("call")
        [row] = job.finish()
        assert row["run_cnt"] == 200 and "file_changed" in codes(row)

    def test_a_short_process_that_runs_the_copy_gives_no_zero(self, m):
        result = m.sh("bpfprof uprobe profile merged/bin/app:work -- "
                      "sh -c 'chmod 750 merged/bin/app; echo | merged/bin/app'", check=False)
        assert result.status == 1 and "copied the file up" in result.err

    def test_serve_probes_the_copy_too(self, m):
        early, _ = self.in_container(m)
        exporter = Exporter(m, "merged/bin/app:work")
        m.sh("chmod 750 merged/bin/app")
        until(lambda: "the new build is probed" in exporter.err(), exporter.err)
        early.say("call")
        m.sh("echo | merged/bin/app")
        exporter.await_value("bpfprof_runs_total", 200)
