# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`kernel`, against the calls that fixtures make and the times that they take themselves."""

import re

import pytest

import subjects
from jobs import Job, await_success, begin, until
from rows import adds_up, by_metric, by_name, callers, codes, counts, entries, profile, trace

CAPABLE = ("x86_64-6.1", "x86_64-6.12", "x86_64-newest", "arm64-6.12", "arm64-newest")
pytestmark = pytest.mark.on("arm64-6.12")
MS = 1_000_000
# The script `work` calls these, or the scheduler and the timers do meanwhile.
BUSY = """vfs_read vfs_write vfs_open vfs_mkdir vfs_rmdir vfs_rename vfs_symlink vfs_readlink
    vfs_unlink vfs_statx schedule schedule_timeout scheduler_tick sched_tick sched_fork sched_exec
    hrtimer_interrupt hrtimer_start_range_ns hrtimer_nanosleep irq_exit_rcu call_rcu mutex_lock
    kmem_cache_free kfree"""


def getpgid(m):
    return "__x64_sys_getpgid" if m.arch == "x86_64" else "__arm64_sys_getpgid"


@pytest.mark.on("host", "arm64-5.10", "arm64-6.1", "x86_64-5.10")
def test_a_machine_that_cannot_says_so_in_one_line(m):
    [feature] = [row for row in m.rows("bpfprof -j feature") if row["feature"] == "kernel_fentry"]
    if not m.is_guest and feature["available"]:
        pytest.skip("this machine allows fentry on kernel functions")
    for verb in ("list", "profile", "trace"):
        result = m.sh(f"bpfprof kernel {verb} func vfs_read", check=False)
        assert (result.status, result.out, result.err.count("\n")) == (1, "", 1), result
        assert feature["reason"] in result.err
    assert not m.is_guest or re.search(r"Linux \d", feature["reason"])


@pytest.mark.on(*CAPABLE)
def test_three_writes_of_dd_with_their_gaps_and_callers(m):
    records = trace(m, "func generic_perform_write stack time"
                       " -- dd if=/dev/zero of=f bs=4k count=3 2>/dev/null")
    writes = [record for record in records if record["comm"] == "dd"]
    assert [record["ret"] for record in writes] == [4096] * 3
    assert "bpfprof" not in {record["comm"] for record in records}
    for earlier, record in zip(records, records[1:]):
        assert record["gap_ns"] == record["start_ns"] - earlier["start_ns"]
    # On Linux 6.1, tmpfs has no write function of its own.
    expected = (["__generic_file_write_iter", "generic_file_write_iter", "vfs_write"]
                if m.series == "6.1" else ["shmem_file_write_iter", "vfs_write"])
    for record in writes:
        assert callers(record)[:len(expected)] == expected
        assert "write" in callers(record)


@pytest.mark.on("x86_64")  # the arm64 guests have one CPU
def test_a_call_that_sleeps_and_wakes_on_another_cpu(m):
    records = trace(m, "func vfs_read arg 3 time cpu_time above time 20ms -- explained migrates 3")
    reads = [record for record in records if record["args"] == [77]]
    own = [tuple(map(int, line.split())) for line in m.read("out").splitlines()]
    assert len(reads) == len(own) == 3
    assert [record["cpu"] for record in reads] == [1] * 3
    # The fixture reads its clock on both sides of each probe, so a stall of the emulator moves a
    # bound along with the figure. The parent spins for 30 of the 50 ms that the child sleeps.
    for record, (whole_ns, asleep_ns) in zip(reads, own):
        assert 50 * MS <= asleep_ns <= record["metrics"]["time"] <= whole_ns
        assert 0 < record["metrics"]["cpu_time"] <= whole_ns - asleep_ns


@pytest.mark.on("x86_64-6.1", "arm64-6.12", "x86_64-newest")
def test_200_functions_at_once(m):
    """The end of each test looks for warnings of the kernel. These include locks and interrupts."""
    listed = m.rows("bpfprof -j kernel list func '*_lock' '*sched*' 'vfs_*' 'hrtimer_*'"
                    " '*kmem_cache_*' 'kfree*' 'irq_*' '*_rcu' '__alloc_*' 'htab_map_*'")
    names = [row["name"] for row in listed if row["probe"] == "full"]
    busy = [name for name in BUSY.split() if name in names] + [getpgid(m)]
    others, room = [name for name in names if name not in busy], 200 - len(busy)
    chosen = busy + [others[i * len(others) // room] for i in range(room)]
    m.put("work", "explained syscalls 100; dd if=/dev/zero of=f bs=4k count=9 2>&1 | cat >log\n"
                  "mkdir d; mv f d; ln -s f d/l; ls -lR d /proc/self/ >log; rm -r d; sleep 0.1")
    before = subjects.kernel_state(m)
    rows = m.rows(f"bpfprof -j kernel profile func {' '.join(chosen)} time by_process"
                  " every 1 -- sh work", 600)
    assert len(rows) == 200 and sum(bool(row["run_cnt"]) for row in rows) >= 20
    assert counts(by_name(rows)[getpgid(m)]) == (100, 100, {})
    assert all(adds_up(row) for row in rows if row["run_cnt"])
    subjects.check_kernel_state(m, before)


def test_instructions_follow_the_size_of_a_read(m):
    """The kernel clears 8 bytes with one store, so each costs between 1/16 and 1 instruction."""
    [row] = profile(m, "func vfs_read by_arg 3 instructions -- explained zeroes 50")
    cost = {entry["arg"]: entry["per_run"] for entry in row["by_arg"]}
    assert (4096 - 100) / 16 < cost[4096]["p50"] - cost[100]["p50"] < 4096 - 100


def test_a_caller_does_not_pay_for_the_probes_of_its_callees(m):
    def least(words):
        rows = by_name(profile(m, f"func {words} instructions -- explained syscalls 200"))
        return {name: row["per_run"]["min"] for name, row in rows.items()}

    alone = least(getpgid(m))[getpgid(m)]
    nested = least(f"{getpgid(m)} security_task_getpgid find_task_by_vpid pid_vnr")
    # Each pair of probes runs some 1,500 instructions.
    assert 10 < alone < 200 and nested["pid_vnr"] < alone and abs(nested[getpgid(m)] - alone) <= 15


def test_within_and_the_views(m):
    [row] = profile(m, "func vfs_read within explained:reads by_arg 3 by_caller by_ret by_process"
                       " per_cpu time -- explained zeroes 25")
    assert counts(row) == (25, 25, {}) and row["per_call"]["runs"] == 25
    assert entries(row, "by_arg", "arg") == entries(row, "by_ret", "ret") == {4096: 25}
    assert entries(row, "by_process") == {"explained": 25}
    assert [name.split("+")[0] for name in entries(row, "by_caller")] == ["ksys_read"]
    assert sum(entries(row, "per_cpu", "cpu").values()) == 25
    records = trace(m, "func vfs_read within explained:reads time -- explained zeroes 25")
    assert [record["ret"] for record in records] == [4096] * 25


def test_arguments_are_typed_by_btf_and_a_string_may_be_the_processes(m):
    records = trace(m, "func do_sys_openat2 arg 1 arg 2:str arg 9 time -- explained zeroes 1")
    at_fdcwd = -100
    assert [at_fdcwd, "/dev/zero", None] in [record["args"] for record in records]


def test_every_and_above_gap(m):
    rows = by_metric(profile(m, f"func {getpgid(m)} every 10 time -- explained syscalls 1000"))
    assert rows["time"]["run_cnt"] == 1000 and 95 <= rows["time"]["measured_cnt"] <= 105
    assert len(trace(m, f"func {getpgid(m)} above gap 25ms time -- explained late 35")) == 3


def test_a_budget(m):
    calls = 1_500_000
    [row] = profile(m, f"func {getpgid(m)} time budget 5% -- explained syscalls {calls}")
    assert "estimated_runs" in codes(row) and row["seen_cnt"] < calls / 5
    assert row["run_cnt"] is None and "slows it too much" in row["error"]


def test_calls_that_a_budget_cuts_off_give_up_their_slots(m):
    """Ten readers wait in the function until another caller makes it too hot for its probes."""
    def slots():
        """Each line of the dump has two slots, which are zero if they are free."""
        lines = m.sh("bpftool map dump name call_tags | grep '^.. .*  ' | grep '[1-9a-f]' || :").out
        return sum(half.strip(" 0") != "" for line in lines.splitlines()
                   for half in line.split("  "))

    m.put("work", "mkfifo idle; exec 3<>idle; for i in $(seq 10); do head -c 1 <&3 & done\n"
                  "read go <hot; dd if=/dev/zero of=/dev/null bs=1 count=300000; touch done; wait")
    m.sh("mkfifo hot")
    work = Job(m, "sh -c 'read go <hot; exec sh work'")
    job = begin(m, f"kernel profile func ksys_read time budget 1% pid {work.pid}")
    m.sh("echo >hot")
    await_success(m, "[ $(pidof head | wc -w) = 10 ]")
    until(lambda: slots() >= 10)
    m.sh("echo >hot")
    await_success(m, "[ -e done ]")
    assert "in bursts" in job.err() and slots() < 10
    m.sh("killall head")
    assert job.wait() == 0


def test_another_tracer_is_noted(m):
    job = begin(m, f"kernel profile func {getpgid(m)} time")
    [row] = profile(m, f"func {getpgid(m)} time -- explained syscalls 5")
    assert "disturbed" in codes(row) and job.stop() == 0


def test_a_function_of_a_module(m):
    [listed] = m.rows("bpfprof -j kernel list func veth_xmit")
    assert listed["binary"] == "veth" and "struct sk_buff *skb" in listed["prototype"]
    m.put("pings", "ip link add v0 type veth peer name v1; ip link set v0 up; ip link set v1 up\n"
                   "ip address add 10.9.9.1/24 dev v0; arping -c 2 -w 1 -I v0 10.9.9.2 || :\n"
                   "ip link delete v0")
    [row] = profile(m, "func veth_xmit runs -- sh pings")
    assert row["run_cnt"] >= 1


def test_a_function_with_the_btf_of_a_namesake_is_refused(m):
    """KVM has an inline read_zero() of two arguments, and a probe would spoil /dev/zero's third."""
    result = m.sh("bpfprof kernel profile func read_zero -- dd if=/dev/zero of=f bs=4k count=1",
                  check=False)
    if result.status:
        assert "another function with the same name" in result.err
    else:
        assert len(m.read_bytes("f")) == 4096


@pytest.mark.parametrize("words, status, says", [
    ("func migrate_enable", 1, "migrate_enable is not probed: the probes themselves"),
    ("func do_exit", 1, "a thread can end inside it"),
    ("func do_idle", 1, "where a CPU idles"),
    ("func '*_[a-c]*'", 1, "the limit is 500"),
    ("func vfs_raed", 1, "did you mean 'vfs_read'"),
    ("func vfs_read except vfs_read", 1, "leaves no function"),
    ("vfs_read", 2, "put 'func' before"),
])
def test_a_refusal_says_why(m, words, status, says):
    result = m.sh(f"bpfprof kernel profile {words} -- true", check=False)
    assert (result.status, result.err.count("\n")) == (status, 1) and says in result.err, result


@pytest.mark.on("x86_64-6.1")
def test_pid_keeps_the_calls_of_that_family(m):
    m.sh("mkfifo go")
    m.put("family", "read word <go; mkdir child; (sh -c 'mkdir grandchild; :' &) | cat")
    pid = int(m.sh("sh family >/dev/null 2>&1 & echo $!").out)
    job = begin(m, f"-j kernel profile func vfs_mkdir pid {pid} runs")
    m.sh("mkdir first second third; echo >go")
    assert job.wait() == 0 and [row["run_cnt"] for row in job.rows()] == [2]
    assert "no process has" in m.sh("bpfprof kernel trace func vfs_mkdir pid 4000000",
                                    check=False).err
