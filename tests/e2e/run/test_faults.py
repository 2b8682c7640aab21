# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Each fault ends in a right result or a clear error, with the target unharmed and nothing left."""

import json

import pytest

import subjects
from jobs import begin

pytestmark = pytest.mark.on("host", "arm64-newest")

NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups"


@pytest.fixture(params=[subjects.program, subjects.function])
def subject(request, m):
    chosen = request.param(m)
    answer = m.sh(chosen.work(50)).out
    state = subjects.kernel_state(m)
    yield chosen
    assert m.sh(chosen.work(50)).out == answer
    subjects.check_kernel_state(m, state)


def check_right_or_refused(m, result, runs):
    """Returns whether there was a result."""
    if result.status == 0:
        assert {row["run_cnt"] for row in m.validate(json.loads(result.out))} == {runs}, result
    else:
        assert result.status == 1 and "bpfprof: error: " in result.err, result
    return result.status == 0


@pytest.mark.parametrize("signal", [
    "TERM", pytest.param("KILL", marks=pytest.mark.on("arm64-newest"))])
def test_a_signal_at_each_phase(m, subject, signal):
    """The signal comes at even steps from exec to exit, which one undisturbed run has timed."""
    line = f"bpfprof -j -o result {subject.profile} time -- {subject.work(200)}"
    now = "awk '/^now at/ { print $3; exit }' /proc/timer_list"
    began_ns, ended_ns = map(int, m.sh(f"{now}; {line} >/dev/null; {now}").out.split())
    for step in range(10):
        status = int(m.sh(f"""{{
            echo earlier >result
            {line} 3>&1 >/dev/null 2>errors &
            sleep {(ended_ns - began_ns) * step / 8e9:.4f}
            kill -{signal} $!; kill -{signal} $!; wait $!; echo $?
            }} | cat # which waits for a command that has outlived bpfprof""").out)
        if status == 1:
            assert "was ended" in m.read("errors") and m.read("result") == "earlier\n"
        elif m.read("result") == "earlier\n":
            # Only before main() can SIGTERM kill it.
            assert status == (137 if signal == "KILL" else 143)
        else:
            assert status == 0 or signal == "KILL"
            assert 0 <= m.rows("cat result")[0]["run_cnt"] <= 200
        assert ".bpfprof" not in m.sh("ls -a").out or signal == "KILL"


@pytest.mark.on("host", "arm64-6.1", "arm64-newest")
def test_the_command_outlives_a_killed_profiler(m, subject):
    answer = m.sh(subject.work(300)).out
    m.put("job", f"read go <gate; {subject.work(300)} >answer; echo $? >ended")
    m.sh("mkfifo gate")
    job = begin(m, f"{subject.profile} -- sh job")
    m.sh(f"""exec 3>gate; kill -KILL {job.pid}; echo >&3
             until [ -s ended ]; do sleep 0.05; done""")
    assert (m.read("ended"), m.read("answer")) == ("0\n", answer)


def test_a_closed_standard_output_is_an_error(m, subject):
    closed = m.sh(f"bpfprof {subject.profile} duration 0.01 >&-", check=False)
    assert closed.status == 1 and "cannot write" in closed.err


def test_few_descriptors(m, subject):
    outcomes = [check_right_or_refused(m, m.sh(
        f"prlimit --nofile={limit} bpfprof -j {subject.profile} time -- {subject.work(10)}",
        check=False), 10) for limit in (*range(5, 24, 1 if m.name == "host" else 3), 100)]
    assert not outcomes[0] and outcomes[-1]


@pytest.mark.on("arm64-newest")
def test_little_memory(m, subject):
    """In a guest, where bpfprof is static: a shared library that fails to map is not its error."""
    least = next(size for size in range(2, 64)
                 if not m.sh(f"prlimit --as={size << 20} bpfprof version", check=False).status)
    outcomes = [check_right_or_refused(m, m.sh(
        f"prlimit --as={(least + more) << 20} bpfprof -j {subject.profile} time "
        f"-- {subject.work(10)}", check=False), 10) for more in (0, 1, 2, 4, 8, 16, 256)]
    assert outcomes[-1]


def test_a_process_that_exits_during_attach(m):
    function = subjects.function(m)
    state = subjects.kernel_state(m)
    for calls in (1, 5, 20, 60, 200):
        result = m.sh(f"""./app {calls} 1000 >answer & pid=$!
                          bpfprof -j {function.profile} time pid $pid; status=$?
                          wait $pid || exit 99; exit $status""", check=False)
        assert m.read("answer") == m.sh(function.work(calls)).out
        if result.status:
            assert result.status == 1 and json.loads(result.out)["error"], result
        else:
            assert m.validate(json.loads(result.out))[0]["run_cnt"] <= calls
    subjects.check_kernel_state(m, state)


def test_a_program_that_is_unloaded_during_attach(m):
    state = subjects.kernel_state(m)
    for delay in (0, 0.002, 0.01, 0.05):
        program = subjects.program(m)
        result = m.sh(f"""(sleep {delay}; rm $BPFFS/filter) &
                          bpfprof -j {program.profile} time duration 0.2; status=$?
                          wait; exit $status""", check=False)
        if result.status:
            assert result.status == 1 and json.loads(result.out)["error"], result
        else:
            assert m.validate(json.loads(result.out))[0]["run_cnt"] in (0, None)
    subjects.check_kernel_state(m, state)


def test_eight_profilers_on_one_target(m, subject):
    jobs = [begin(m, f"-j {subject.profile} time") for _ in range(8)]
    m.sh(subject.work(100))
    assert [job.stop("INT") for job in jobs] == [0] * 8
    assert [job.rows()[0]["run_cnt"] for job in jobs] == [100] * 8


@pytest.mark.on("arm64-newest")
def test_bpf_and_perfmon_are_enough_and_stay_with_bpfprof(m):
    program = subjects.program(m)
    subjects.function(m)
    m.sh("""cp $(command -v bpfprof) . && chmod 755 . $BPFFS && chmod 666 $BPFFS/filter
            sysctl -w kernel.perf_event_paranoid=2""")
    capable = f"{NOBODY} --inh-caps +bpf,+perfmon --ambient-caps +bpf,+perfmon ./bpfprof -j"
    [row] = m.rows(f"{capable} uprobe profile ./app:parse instructions -- ./app 40")
    assert (row["run_cnt"], row["measured_cnt"]) == (40, 40)

    m.sh("mkfifo -m 666 begun worked")
    [row] = m.rows(f"""(read go <begun; {program.work(40)}; echo >worked) &
        {capable} prog profile pinned $BPFFS/filter instructions \\
            -- sh -c 'echo >begun; read done <worked'""")
    assert (row["method"], row["run_cnt"], row["measured_cnt"]) == ("fentry", 40, 40)

    refused = m.sh(f"{capable} {program.profile} duration 1", check=False)
    assert refused.status == 1 and "CAP_SYS_ADMIN" in refused.out


@pytest.mark.on("host")
def test_file_capabilities_do_not_reach_the_command(m):
    if m.sanitized:
        pytest.skip("LeakSanitizer cannot inspect a process that has file capabilities")
    subjects.function(m)
    m.sh("""chmod 755 . && mkdir bin && mount -t tmpfs -o mode=755 tmpfs bin
            cp $(command -v bpfprof) bin
            setcap cap_bpf,cap_perfmon,cap_sys_admin+ep bin/bpfprof""")
    result = m.sh(f"""{NOBODY} bin/bpfprof -j uprobe profile ./app:parse time \\
                          -- sh -c './app 10; grep ^Cap /proc/$$/status'; umount bin""")
    assert json.loads(result.out)[0]["run_cnt"] == 10
    sets = dict(line.split() for line in result.err.splitlines() if line.startswith("Cap"))
    assert [int(sets[name], 16) for name in ("CapPrm:", "CapEff:", "CapAmb:")] == [0, 0, 0]
