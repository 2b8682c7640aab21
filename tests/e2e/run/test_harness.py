# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The promises that the harness makes to every other test."""

import pytest

from guest import Machine
from jobs import Job, await_success, begin, until

everywhere = pytest.mark.on("host", "arm64-6.1", "x86_64-6.12")


@everywhere
def test_script_gives_status_and_both_streams(m):
    result = m.sh("echo out; echo err >&2; exit 3", check=False)
    assert (result.status, result.out, result.err) == (3, "out\n", "err\n")
    with pytest.raises(AssertionError, match="status 3"):
        m.sh("exit 3")


@everywhere
def test_files_pass_unchanged(m):
    data = bytes(range(256)) * 1024
    m.put("in", data)
    m.sh("cp in out")
    assert m.read_bytes("out") == data


@everywhere
def test_background_process_outlives_a_call_but_not_its_session(machine):
    with machine.session() as m:
        pid = m.sh("setsid sleep 5000 & echo $!").out.strip()
        m.sh(f"kill -0 {pid}")
        scratch = m.dir
    with machine.session() as m:
        m.sh(f"! kill -0 {pid} && ! test -e {scratch}")


@everywhere
def test_machine_is_usable_after_a_timeout(m):
    with pytest.raises(AssertionError, match="not done"):
        m.sh("while :; do :; done", timeout=0.2)
    assert m.sh("echo alive").out == "alive\n"


@pytest.mark.parametrize("text", ["[NaN]", r'["\377"]', '[{"run_cnt": "many"}]'])
def test_rows_refuses_bad_output(m, text):
    with pytest.raises(AssertionError, match="bad JSON|schema is broken"):
        m.rows(f"printf '{text}'")


@pytest.mark.on("arm64", "x86_64")
def test_guest_is_the_one_named(m):
    release, *cpus = m.sh("uname -r; cd /sys/devices/system/cpu; cat online possible").out.split()
    series = tuple(int(number) for number in release.split("+")[0].split("-")[0].split(".")[:2])
    assert series > (6, 12) if m.series == "newest" else release.startswith(m.series + ".")
    assert cpus == {"arm64": ["0", "0"], "x86_64": ["0-1", "0-3"]}[m.arch]


@pytest.mark.on("arm64-6.12")
def test_kernel_warning_fails_the_test(machine):
    with pytest.raises(AssertionError, match="logged a fault"):
        with machine.session() as m:
            m.sh("echo '<2>WARNING: CPU: 0 PID: 1 at a test of the harness' >/dev/kmsg")
    with machine.session() as m:
        m.sh("! dmesg | grep 'test of the harness'")


@pytest.mark.on("x86_64-6.1")
def test_leaked_uprobe_fails_the_test(machine):
    """The level and the words are those of uprobe_warn()."""
    with pytest.raises(AssertionError, match="logged a fault"):
        with machine.session() as m:
            m.sh("echo '<4>uprobe: sh:1 failed to unregister, leaking uprobe' >/dev/kmsg")


def start_idle_program(m: Machine) -> Job:
    m.sh("cp $FIXTURES/overwrites .")
    job = Job(m, "./overwrites")
    until(job.out)
    return job


def overwrite_code(job: Job) -> None:
    job.m.sh(f"kill -USR1 {job.pid}")
    until(lambda: "overwritten" in job.out())


@pytest.mark.on("host", "arm64-6.1", "x86_64-6.12")
def test_changed_code_fails_the_test_unless_it_is_expected(machine):
    with pytest.raises(AssertionError, match=r"differs from \S+/overwrites .* changed: 1$"):
        with machine.session() as m:
            overwrite_code(start_idle_program(m))
    with machine.session() as m:
        m.expects_changed_code = True
        overwrite_code(start_idle_program(m))


@pytest.mark.on("host", "arm64-6.1", "x86_64-6.12")
def test_probes_of_a_bpfprof_that_still_runs_are_no_leftovers(m):
    pid = start_idle_program(m).pid
    begin(m, f"uprobe profile ./overwrites:never_called pid {pid}")


def test_the_keeper_is_left_to_end_by_itself(machine, tmp_path):
    """Two shells stand in for them. The second reads from the first until that is killed."""
    with machine.session() as m:
        m.sh(f"""ln -s /bin/sh bpfprof; ln -s /bin/sh bpfprof-keeper; mkfifo never
            ./bpfprof -c 'echo; read line <never' |
                ./bpfprof-keeper -c 'read line; : >up; read line; sleep 0.1; : >{tmp_path}/done' &
            """)
        await_success(m, "[ -e up ]")
    assert (tmp_path / "done").exists()
