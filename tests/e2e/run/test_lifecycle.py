# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Every measuring command ends in the same ways, whatever becomes of its output."""

import json
import re
from dataclasses import dataclass

import pytest

import subjects
from fleet import Held, unique_prefix
from jobs import Job, await_success, begin
from rows import json_lines

PROGRAM = "pinned $BPFFS/tc_3000"
RUNS = 120
DURATION = "duration 0.5"
DURATION_NS = 500_000_000
PATIENCE_SECONDS = 2  # for a reader, after a signal


@dataclass(frozen=True)
class Command:
    words: str
    # It writes as the run goes on, and not only at the end.
    streams: bool = False

    @property
    def name(self):
        return re.match(r"top|serve|\w+ \w+", self.words)[0]

    def work(self, m):
        """Samples need many more runs than counts do."""
        runs = 2000 * RUNS if self.name == "prog annotate" else RUNS
        maker = {"uprobe": "./app", "kernel": "explained syscalls"}.get(self.name.split()[0])
        m.sh(f"{maker or 'progtool loop $BPFFS/tc_3000'} {runs}")

    def parse(self, m, text):
        """The rows or records. Messages may lie between them."""
        lines = [line for line in text.splitlines() if line.startswith(("[{", "[]", '{"'))]
        if "trace" in self.name:
            return [m.validate(json.loads(line)) for line in lines]
        return json_lines(m, "\n".join(lines))

    def check_work(self, m, text):
        rows = self.parse(m, text)
        if "trace" in self.name:
            assert len(rows) == RUNS
        elif self.name == "prog annotate":
            assert sum(row["share"] for row in rows) == pytest.approx(1)
        else:
            assert sum(row["run_cnt"] for row in rows) == RUNS

    def check_duration(self, m, text):
        """Of a run in which the target stayed idle."""
        rows = self.parse(m, text)
        if "trace" in self.name or self.name == "prog annotate":
            assert not any(row.get("samples", 1) for row in rows) and text.endswith("\n")
        else:
            assert sum(row["duration_ns"] for row in rows) >= DURATION_NS


COMMANDS = {
    "prog_profile": Command(f"prog profile {PROGRAM} time"),
    "prog_interval": Command(f"prog profile {PROGRAM} time interval 50ms", streams=True),
    "prog_trace": Command(f"prog trace {PROGRAM} time", streams=True),
    "prog_annotate": Command(f"prog annotate {PROGRAM} time"),
    "uprobe_profile": Command("uprobe profile ./app:parse time"),
    "uprobe_trace": Command("uprobe trace ./app:parse time", streams=True),
    "kernel_profile": Command("kernel profile func __x64_sys_getpgid time"),
    "kernel_trace": Command("kernel trace func __x64_sys_getpgid stack time", streams=True),
    "top": Command(f"top {PROGRAM} interval 50ms", streams=True),
    "serve": Command(f"serve {PROGRAM} listen 127.0.0.1:0"),
    # It runs the program itself, and test_bench.py has its signals.
    "prog_bench": Command("prog bench $FIXTURES/known.bpf.o:tc_3000 time duration 20ms"),
}
# The guest is for fentry. `prog profile` uses statistics on a host that refuses it.
PLACES = {"prog_profile": ("host", "arm64-newest"), "prog_trace": ("arm64-newest",),
          "kernel_profile": ("x86_64-newest",), "kernel_trace": ("x86_64-newest",)}


def each_command(*but):
    return pytest.mark.parametrize("command", [
        pytest.param(command, id=name, marks=pytest.mark.on(*PLACES.get(name, ["host"])))
        for name, command in COMMANDS.items() if name not in but])


each_that_waits = each_command("prog_bench")
each_with_duration = each_command("prog_bench", "serve")


@pytest.fixture(autouse=True)
def targets(m):
    """After each test the targets still work, and a guest's kernel holds what it held before."""
    m.sh("progtool load known $BPFFS tc_3000; cp $FIXTURES/demo_app app")
    answer, state = m.sh("./app 50").out, subjects.kernel_state(m)
    yield
    assert m.sh("progtool run $BPFFS/tc_3000 1 && ./app 50").out == answer
    subjects.check_kernel_state(m, state)


def holds_probes(job):
    """A shell condition."""
    return f"ls -l /proc/{job.pid}/fd 2>&1 | grep -qE 'inode:(bpf.(link|prog|stats)|.perf_event)'"


def await_release(job):
    """A script that fails unless bpfprof lets go of the kernel and still waits for its reader."""
    return (f"while {holds_probes(job)}; do sleep 0.05; done\n"
            f"grep -q 'State:.[RSD]' /proc/{job.pid}/status || exit")


class Pipe:
    """A FIFO whose reader copies it to a file."""

    def __init__(self, m):
        self.m = m
        m.sh("mkfifo pipe")
        self.reader = Job(m, "cat pipe")
        # Until a writer has come, the reader is still in open().
        self.keeper = Job(m, "sleep 1000 >pipe")
        await_success(m, f"ls -l /proc/{self.reader.pid}/fd | grep /pipe$")
        self.resume = f"kill -CONT {self.reader.pid}"

    def stall(self):
        """Stops the reader, and fills the pipe with zeros."""
        self.m.sh(f"kill -STOP {self.reader.pid}")
        await_success(self.m, f"grep State:.T /proc/{self.reader.pid}/status")
        filler = Job(self.m, "dd if=/dev/zero bs=4096 >pipe")
        await_success(self.m, f"grep '^[0-9]* (dd) S' /proc/{filler.pid}/stat")
        filler.stop("KILL")

    def close(self):
        self.reader.stop("KILL")

    def read(self):
        """All that was written, once bpfprof has ended."""
        self.keeper.stop("KILL")
        assert self.reader.wait() == 0
        return self.reader.out().replace("\0", "")


@each_that_waits
@pytest.mark.parametrize("signal", ["INT", "TERM", "HUP"])
def test_a_signal_ends_the_run_with_its_result(m, command, signal):
    job = begin(m, f"-j {command.words}")
    command.work(m)
    assert job.stop(signal) == 0, job.err()
    command.check_work(m, job.out())


@each_that_waits
def test_sigkill_leaves_nothing_in_the_kernel(m, command):
    job = begin(m, command.words)
    m.sh(holds_probes(job))
    held = set(re.findall(r"^(prog|map|link)_id:\s*(\d+)",
                          m.sh(f"cat /proc/{job.pid}/fdinfo/*", check=False).out, re.MULTILINE))
    held.discard(("prog", m.sh("progtool id $BPFFS/tc_3000").out.strip()))
    assert job.stop("KILL") == 137
    for kind, number in held:
        await_success(m, f"bpftool {kind} show id {number} 2>&1 | grep 'No such file'")


@each_with_duration
def test_the_duration_ends_the_run_although_the_reader_stalls(m, command):
    pipe = Pipe(m)
    pipe.stall()
    # CSV, for its heading: an idle trace has nothing else to write.
    option = "--format csv" if "trace" in command.name else "-j"
    job = begin(m, f"{option} {command.words} {DURATION} >pipe")
    m.sh(f"{await_release(job)}; {pipe.resume}")
    assert job.wait() == 0, job.err()
    command.check_duration(m, pipe.read())


@each_with_duration
def test_the_duration_ends_the_run_although_nobody_opens_the_fifo(m, command):
    m.sh("mkfifo pipe")
    option = "--format csv" if "trace" in command.name else "-j"
    job = begin(m, f"{option} -o pipe {command.words} {DURATION}")
    text = m.sh(f"{await_release(job)}; cat pipe").out
    assert job.wait() == 0, job.err()
    command.check_duration(m, text)


@each_that_waits
def test_a_signal_ends_the_run_although_the_reader_of_both_streams_stalls(m, command):
    pipe = Pipe(m)
    job = Job(m, f"bpfprof -d -j {command.words} >pipe 2>&1")
    await_success(m, f"grep 'the run has begun' {pipe.reader.name}.out", pipe.reader.out)
    pipe.stall()
    command.work(m)
    m.sh(f"{holds_probes(job)} || exit; kill {job.pid}; {await_release(job)}; {pipe.resume}")
    assert job.wait() == 0
    command.check_work(m, pipe.read())


@each_that_waits
def test_after_a_signal_a_reader_that_takes_nothing_is_given_up(m, command):
    """A stalled pipe and an unopened FIFO, side by side, since each takes two seconds."""
    Pipe(m).stall()
    m.sh("mkfifo unopened")
    # LeakSanitizer cannot stop the thread that opens the FIFO once `serve` has fewer capabilities.
    launcher = 'ASAN_OPTIONS="$ASAN_OPTIONS:detect_leaks=0" bpfprof'
    jobs = [begin(m, f"-j {command.words} >pipe"),
            begin(m, f"-j {command.words} -o unopened", launcher)]
    command.work(m)
    for job, signal in zip(jobs, ("TERM", "INT")):
        m.sh(f"cut -d' ' -f1 /proc/uptime >{job.name}.at; kill -{signal} {job.pid}\n"
             f"{await_release(job)}")
    for job in jobs:
        assert job.wait() == 1 and "bpfprof: error: " in job.err()
        signalled, now = map(float, m.sh(f"cat {job.name}.at /proc/uptime").out.split()[:2])
        assert now - signalled >= PATIENCE_SECONDS - 0.01


def test_a_benchmark_waits_for_its_reader_until_a_signal(m):
    pipe = Pipe(m)
    pipe.stall()
    patient, signalled = (Job(m, f"bpfprof -j {COMMANDS['prog_bench'].words} >pipe")
                          for _ in range(2))
    for job in patient, signalled:
        await_success(m, f"grep pipe_write /proc/{job.pid}/task/*/wchan", job.err)
        m.sh(await_release(job))
    assert signalled.stop() == 1
    m.sh(pipe.resume)
    assert patient.wait() == 0
    assert [row["target"]["name"] for row in json_lines(m, pipe.read())] == ["tc_3000"]


@pytest.mark.parametrize("words", ["prog profile method stats time zeros", "top"])
def test_intervals_that_cannot_be_queued_join_the_next(m, words):
    """An interval of these programs takes 50 KiB, and the queue has room for 1 MiB."""
    prefix = unique_prefix()
    held = Held(m, f"{prefix}#", count=100)
    pipe = Pipe(m)
    pipe.stall()
    job = begin(m, f"-j {words} name '{prefix}*' interval 10ms >pipe")
    m.put("packet", bytes(64))
    m.sh(f"""for round in $(seq 40); do
                 bpftool prog run id {held.id} data_in packet repeat 3; sleep 0.05
             done; {pipe.resume}""")
    assert job.stop() == 0
    rows = [row for line in pipe.read().splitlines() for row in json.loads(line)
            if row["target"]["id"] == held.id]
    assert sum(row["run_cnt"] for row in rows) == 40 * 3
    assert max(row["run_cnt"] for row in rows) >= 10 * 3


def run_to_its_end(m, command, arguments, launcher="bpfprof"):
    """A command that streams must end by itself, since its output fails."""
    if command.name == "prog bench":
        return Job(m, f"{launcher} {arguments}")
    job = begin(m, arguments, launcher)
    command.work(m)
    if not command.streams:
        job.stop()
    return job


@each_command()
def test_a_closed_pipe_ends_the_run_quietly(m, command):
    m.sh("mkfifo pipe")
    Job(m, "true <pipe")
    m.put("writer", 'exec >pipe; while (echo) 2>/dev/null; do sleep 0.02; done; exec "$@"')
    job = run_to_its_end(m, command, f"-j {command.words}", "sh writer bpfprof")
    assert job.wait() == 0, job.err()
    assert not re.search("bpfprof: (error|warning)|[Bb]roken pipe|reader", job.err())


def test_head_ends_a_trace_and_its_command(m):
    result = m.sh("{ bpfprof uprobe trace :work time -- where_app slow 1000000000 0;"
                  " echo $? >status; } | head -n 1")
    assert "ret=0" in result.out and m.read("status") == "0\n" and "error" not in result.err


@each_command()
def test_a_full_disk_is_an_error_and_spares_the_earlier_file(m, command):
    m.sh("""mkdir disk; mount -t tmpfs -o size=64k tmpfs disk
            echo earlier >disk/result; ! cat /dev/zero >disk/filler""")
    job = run_to_its_end(m, command, f"-j -o disk/result {command.words}")
    assert job.wait() == 1 and "No space left" in job.err()
    assert m.sh("cat disk/result; ls -A disk; umount disk").out.split() == [
        "earlier", "filler", "result"]


@each_command("top")
def test_strict_refuses_a_missing_counter(m, command):
    words = f"{command.words.replace(' time', '')} nosuchpmu/event/"
    result = m.sh(f"bpfprof --strict {words}", check=False)
    assert (result.status, result.out) == (1, "") and "nosuchpmu/event/" in result.err


@pytest.mark.parametrize("interval", ["", "interval 1h"])
@pytest.mark.parametrize("words, script", [
    # 38 of the 39 calls never return.
    ("uprobe profile calls:jumpy", "calls stray 39"),
    # Nothing leads to chain_tail when the run begins, so the runs of its caller are not counted.
    ("prog profile pinned /sys/fs/bpf/c/chain_tail method sample",
     "progtool tail c/next 0 c/chain_tail; progtool loop c/chain_head 1000000"),
], ids=["uprobe", "prog"])
def test_strict_fails_on_an_unmeasured_row(m, words, script, interval):
    def run(option):
        m.sh("rm -rf /sys/fs/bpf/c; progtool load chain c chain_head chain_tail")
        return m.sh(f"bpfprof -j {option} {words} time {interval} -- sh -c '{script}'", check=False)

    lenient = run("")
    assert lenient.status == 0 and json_lines(m, lenient.out)[0]["error"]
    strict = run("--strict")
    assert strict.status == 1 and "--strict allows no gap" in strict.err
