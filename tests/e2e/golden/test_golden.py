# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The layout of every command's output, in every format, against the files in expected/.

These guard names, order and wording, and no figure. Whatever depends on the kernel or the CPU runs
in a guest. --update-golden writes the files anew.
"""

import difflib
import re
from pathlib import Path

import pytest

from fleet import Exporter, Held, run_program
from guest import layout
from masks import mask

EXPECTED = Path(__file__).with_name("expected")
in_guest = pytest.mark.on("arm64-6.12")

TABLE = "text json csv"
PROFILE = f"{TABLE} prometheus"
TRACE = f"{TABLE} perfetto"

# The load on the host decides whether these come. The guest's clock does not feel it.
BY_CHANCE = {"near_overhead", "outliers", "slowdown", "samples_throttled", "disturbed",
             "inconclusive", "probe_dominated"}


class Transcript:
    """Commands and their output. Lines of stderr begin with `!`."""

    def __init__(self, m):
        self.m = m
        self.text = ""
        self.paths = {m.sh("echo $FIXTURES").out.strip(): "$FIXTURES",
                      m.sh("echo $BPFFS").out.strip(): "$BPFFS", m.dir: "$PWD"}

    def add(self, title, text, form=None):
        """Without a format, the text is kept as it is."""
        for path, name in self.paths.items():
            text = text.replace(path, name)
        text = re.sub(r'/[^",]*/tests/fixtures/', "$SOURCE/tests/fixtures/", text)
        by_chance = () if self.m.is_guest else BY_CHANCE
        self.text += f"{title}\n{mask(text, form, by_chance) if form else text}"

    def run(self, formats, words, exact=False):
        for form in formats.split():
            option = {"text": "", "pretty": "-p "}.get(form, f"--format {form} ")
            result = self.m.sh(f"bpfprof {option}{words}")
            self.add(f"$ bpfprof {option}{words}", result.out, None if exact else form)
            for line in mask(result.err, "text").splitlines():
                if self.m.is_guest or "the probes have cost" not in line:
                    self.text += f"! {line}\n"
            self.text += "\n"

    def replace(self, pattern, replacement):
        self.text = re.sub(pattern, replacement, self.text, flags=re.MULTILINE)


@pytest.fixture
def transcript(m):
    return Transcript(m)


@pytest.fixture
def check(request, transcript):
    """Compares the transcript with the file that is named after the test."""
    def pieces(text):
        return re.split(r"(?<=,)|\n", text)

    def compare():
        __tracebackhide__ = True
        path = EXPECTED / f"{request.node.name.removeprefix('test_')}.txt"
        if request.config.getoption("update_golden"):
            path.write_text(transcript.text)
        if transcript.text != path.read_text():
            pytest.fail("\n".join(difflib.unified_diff(
                pieces(path.read_text()), pieces(transcript.text), path.name, "now", n=6,
                lineterm="")), pytrace=False)

    return compare


def test_help(m, transcript, check):
    transcript.run("text", "help", exact=True)
    for command in re.findall(r"^  (\w+(?: \w+)?)  ", transcript.text, re.MULTILINE):
        transcript.run("text", f"help {command}", exact=True)
    for shell in ("bash", "zsh", "fish"):
        transcript.run("text", f"completion {shell}", exact=True)
    transcript.run("text json", "version")
    # Which optional libraries there are is up to the build.
    transcript.replace(r"(?<=built with libbpf N\.n).*", ", ...")
    transcript.replace(r'(?<="features":\[).*(?=\])', "...")
    check()


def test_diff(m, transcript, check):
    """A saved result gives the same figures everywhere, so nothing is masked."""
    m.copy(layout.SOURCE / "tests/e2e/diff/format-1.json", "old")
    m.sh("""jq -c 'map(if .method == "stats" then .per_run.mean *= 3
                       elif .method == "uprobe" then .target.name += "_renamed" else . end)' \\
                old >new""")
    transcript.run(TABLE, "diff old new", exact=True)
    check()


@in_guest
def test_machine(transcript, check):
    transcript.run(TABLE, "feature")
    # Only the later updates of Linux 6.12 allow it.
    transcript.replace(r"(?<=read_value)[^}\n]*", " ...")
    transcript.run(TABLE, "metric list")
    check()


@in_guest
def test_lists(m, transcript, check):
    m.sh("where_load.sh")
    Held(m, "held")
    transcript.run(TABLE, "prog list name where_entry name where_costly name held")
    shapes = "elf_shapes:shape_conditional_stub elf_shapes:shape_loop elf_shapes:shape_no_size"
    transcript.run(TABLE, f"uprobe list {shapes}")
    transcript.run("text json", "uprobe list elf_shapes:shape_refused elf_shapes:shape_two_rets")
    check()


def test_prog_stats(m, transcript, check):
    m.sh("progtool load known $BPFFS tc_1000 tc_3000")
    one = "prog profile pinned $BPFFS/tc_3000 method stats"
    work = "-- progtool run $BPFFS/tc_3000 50"
    transcript.run(f"{PROFILE} pretty", f"{one} time {work}")
    transcript.run(PROFILE, f"{one} pinned $BPFFS/tc_1000 time raw per_cpu by_ret hist {work}")
    transcript.run(PROFILE, f"{one} time interval 1h {work}")
    transcript.run(TABLE, f"{one} runs {work}")
    check()


def test_prog_sample(m, transcript, check):
    m.sh("where_load.sh")
    transcript.run(PROFILE, "prog profile pinned $BPFFS/where_lines method sample time"
                            " -- where_run.sh where_lines 100000")
    transcript.run(TABLE, "prog profile pinned $BPFFS/where_calls method sample time sort name"
                          " -- where_run.sh where_calls 300000")
    check()


@in_guest
def test_prog_fentry(m, transcript, check):
    m.sh("where_load.sh")
    # Most are slow, since the fast ones are within one step of the clock, and so near_overhead.
    work = "where_app packets $BPFFS/where_choice 8 6"
    transcript.run(PROFILE, f"prog profile name where_choice hist per_cpu by_ret -- {work}")
    transcript.run(PROFILE, "prog profile name where_calls func 'where_[hl]*' instructions raw"
                            " -- where_run.sh where_calls 4")
    transcript.run(TABLE, "prog profile name where_choice instructions interval 2"
                          f" -- sh -c '{work}; sleep 3; {work}'")
    check()


@in_guest
def test_prog_within(m, transcript, check):
    m.sh("where_load.sh")
    transcript.run(PROFILE, "prog profile name where_lines within :reply instructions"
                            " -- where_app within $BPFFS/where_lines 4")
    check()


@in_guest
def test_prog_trace(m, transcript, check):
    m.sh("where_load.sh")
    transcript.run(TRACE, "prog trace name where_calls func where_heavy"
                          " -- where_run.sh where_calls 2")
    transcript.run("text", "prog trace name where_lines time interval 2"
                           " -- sh -c 'where_run.sh where_lines 1; sleep 3'")
    check()


def test_prog_annotate(m, transcript, check):
    """All of tc_3000 is on one line, so chance cannot add another."""
    m.sh("progtool load known $BPFFS tc_3000")
    m.put("work", "progtool loop $BPFFS/tc_3000 1000000 >/dev/null")
    words = "prog annotate pinned $BPFFS/tc_3000 time"
    transcript.run(f"{TABLE} folded svg", f"{words} -- sh work")
    transcript.run("text json", f"{words} interval 1h -- sh work")
    check()


def test_prog_bench(transcript, check):
    known = "$FIXTURES/known.bpf.o"
    transcript.run(TABLE, f"prog bench {known}:tc_3000 time duration 50ms")
    transcript.run(TABLE, f"prog bench {known}:tc_1000 {known}:tc_3000 time duration 50ms")
    transcript.replace(r"\b(slower|unclear|no clear change)\b", "VERDICT")
    check()


def test_prog_bench_counts(transcript, check):
    old, new = "$FIXTURES/gate_inlined_old.bpf.o", "$FIXTURES/gate_inlined.bpf.o"
    transcript.run(f"{TABLE} markdown folded",
                   f"prog bench {new}:elsewhere bpf_instructions code_bytes by_func")
    transcript.run("text json markdown svg",
                   f"prog bench {old}:inlines {new} by_ret by_func by_line")
    transcript.replace(r"(?<=\")/[^\"]*/(?=gate_inlined.bpf.c)", "DIR/")
    check()


@pytest.mark.methods("uprobe")
def test_uprobe_profile(transcript, check):
    work = "-- taskset -c 0 where_app slow 2 2"
    transcript.run(PROFILE, f"uprobe profile where_app:work time hist per_cpu by_ret {work}")
    transcript.run(PROFILE, "uprobe profile :work :outer time page_faults raw sort name"
                            " -- where_app nested 5")
    transcript.run(TABLE, f"uprobe profile where_app:work time interval 1h {work}")
    transcript.run(TABLE, f"uprobe profile where_app:work where_app:outer time nopmu/x/ {work}")
    check()


@in_guest
@pytest.mark.methods("uprobe")
def test_uprobe_counters(transcript, check):
    """With the notes on the probes' cost, which the host gives only by chance."""
    transcript.run("text json", "uprobe profile :work :outer sort name -- where_app nested 200")
    check()


def test_uprobe_trace(transcript, check):
    transcript.run(TRACE, "uprobe trace :work :outer time page_faults -- where_app nested 1")
    check()


@in_guest
@pytest.mark.methods("uprobe")
def test_calls_explained(transcript, check):
    transcript.run(f"{TRACE} folded", "uprobe trace :leaf arg 1 stack time -- explained callers 1")
    transcript.run(PROFILE, "uprobe profile :leaf by_arg 1 by_caller runs -- explained callers 2")
    check()


@in_guest
def test_kernel(transcript, check):
    func, work = "func __arm64_sys_getpgid", "-- explained syscalls 1"
    transcript.run(TABLE, f"kernel list {func} do_exit")
    transcript.run(PROFILE, f"kernel profile {func} instructions {work}")
    transcript.run(TRACE, f"kernel trace {func} instructions {work}")
    check()


def test_top(m, transcript, check):
    busy = Held(m, "busy", work=5000, runs=100, mode="steady")
    m.sh("progtool load known $BPFFS tc_0")
    transcript.run(TABLE, f"top id {busy.id} id $(progtool id $BPFFS/tc_0) duration 0.5")
    transcript.replace(rf"top id {busy.id} ", "top id $BUSY ")
    check()


def add_routes(m, transcript, words, routes):
    held = Held(m, "served", work=3000)
    exporter = Exporter(m, f"id {held.id} {words}")
    run_program(m, f"id {held.id}", 100)
    exporter.await_value("bpfprof_runs_total", 100)
    for route, form in routes.items():
        transcript.add(f"$ bpfprof serve id $ID {words}: GET {route}", exporter.get(route), form)
    assert exporter.stop() == 0
    transcript.add("stdout:", exporter.out(), "json" if "-j" in words else "text")
    transcript.add("stderr:", exporter.err().replace(f"127.0.0.1:{exporter.port}", "ADDRESS"),
                   "text")


def test_serve(m, transcript, check):
    add_routes(m, transcript, "time", {"/": "text", "/healthz": "text", "/metrics": "prometheus",
                                       "/results": "json"})
    add_routes(m, transcript, "time -j", {})
    check()


@in_guest
def test_serve_fentry(m, transcript, check):
    m.sh("progtool load known k tc_1000")
    exporter = Exporter(m, "method fentry instructions")
    m.sh("progtool run k/tc_1000 10")
    exporter.await_value("bpfprof_runs_total", 10)
    for route, form in {"/metrics": "prometheus", "/results": "json"}.items():
        transcript.add(f"$ bpfprof serve method fentry instructions: GET {route}",
                       exporter.get(route), form)
    check()
