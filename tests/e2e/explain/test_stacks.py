# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`stack` and `by_caller`, against the calls in fixtures that have no frame pointers."""

import re
import subprocess
from xml.etree import ElementTree

import pytest

from functions import listed, one_line_error
from jobs import begin
from rows import callers, entries, profile, trace
from sources import line

SLOW = "stack above time 15ms time"
both = pytest.mark.on("host", "arm64-6.1")


def in_order(names, wanted):
    rest = iter(names)
    return all(name in rest for name in wanted)


@both
@pytest.mark.parametrize("program, mode", [
    ("explained", "safe"), ("explained", "fast"), ("explained_clang", "safe")])
def test_the_callers_with_their_lines(m, program, mode):
    record = trace(m, f":leaf {SLOW} exit {mode} -- {program} callers 3")[-1]
    assert record["stack"][:2] == [
        {"name": "inlined_middle", "source": line("explained.c", "calls leaf")},
        {"name": "slow_caller", "source": line("explained.c", "calls inlined_middle")}]
    assert in_order(callers(record), ["callers", "main", "_start"])
    assert callers(record)[-1] == "_start"


@pytest.mark.parametrize("program", ["nested", "nested_clang"])
def test_what_is_inlined_in_a_namespace_or_a_lambda(m, program):
    stacks = [record["stack"] for record in trace(m, f":leaf stack time -- {program}")]
    assert [stack[0] for stack in stacks] == [
        {"name": "outer::Parser::inlined", "source": line("nested.cc", "calls leaf")}] * 6
    assert [stack[1]["source"] for stack in stacks[::3]] == [
        line("nested.cc", "in a namespace"), line("nested.cc", "in a lambda")]


@both
def test_through_libc_a_signal_a_thread_a_large_frame_and_a_fork(m):
    sort, signal, thread, large, child = map(callers, trace(m, f":leaf {SLOW} -- explained ways"))
    assert in_order(sort, ["slow_caller", "compare", "qsort_r", "sorts", "main"])
    # arm64 returns from a signal through the vDSO, which is no file.
    assert in_order(signal, ["on_signal", "(signal)", "raises", "main"] if m.arch == "x86_64"
                    else ["on_signal", "(truncated)"])
    assert "in_thread" in thread and not {"main", "(truncated)"} & set(thread)
    # arm64 keeps the return address at the near end of a frame, so one more caller is known.
    assert large[large.index("has_large_frame") + 1:] == (
        ["(truncated)"] if m.arch == "x86_64" else ["ways", "(truncated)"])
    assert in_order(child, ["slow_caller", "ways", "main"])


@pytest.mark.parametrize("target", [
    pytest.param(":leaf", marks=both),
    pytest.param("func __do_sys_getppid", marks=pytest.mark.on("x86_64-6.12"))])
def test_past_a_buffer_that_was_never_touched(m, target):
    records = trace(m, f"{target} stack time -- big_frame")
    untouched, touched = (callers(record) for record in records if record["comm"] == "big_frame")
    assert untouched == touched and in_order(touched, ["has_buffer", "worker"])
    assert "(truncated)" not in touched


@pytest.mark.on("host", "arm64-6.12")
def test_go(m):
    records = trace(m, ":main.takes stack time -- explained_go")
    assert len(records) == 16
    assert records[0]["stack"][0] == {"name": "main.pauses",
                                      "source": line("explained.go", "the span begins")}
    for record in records:
        assert in_order(callers(record), ["main.pauses", "main.main.func1"])
        assert callers(record)[-1].startswith("runtime.goexit")


@pytest.mark.methods("uprobe", "patch")
def test_programs_that_are_gone_by_the_time_that_they_are_read(m):
    m.put("many", "for i in $(seq 40); do explained sizes 1; explained_clang sizes 1; done")
    [row] = profile(m, "libc:malloc by_caller runs -- sh many")
    ours = [entry for entry in row["by_caller"] if entry["name"].startswith("allocate+0x")]
    assert sum(entry["run_cnt"] for entry in ours) == 80 * 9 and len(ours) <= 2
    assert not {"(unknown)", "(other)"} & set(entries(row, "by_caller"))


@both
@pytest.mark.methods("uprobe", "patch")
def test_by_caller(m):
    [row] = profile(m, ":leaf by_caller time -- explained callers 50")
    slow, quick = row["by_caller"]
    assert (slow["run_cnt"], slow["source"]) == (1, line("explained.c", "calls leaf"))
    assert (quick["run_cnt"], quick["source"]) == (50, line("explained.c", "calls leaf quickly"))
    assert slow["per_run"]["min"] >= 20e6 and slow["name"].startswith("slow_caller+0x")


def address_of(m, name):
    return int(m.sh(f"nm $FIXTURES/explained | grep ' {name}$'").out.split()[0], 16)


def test_a_callers_offset_is_that_of_the_instruction_after_the_call(m):
    [row] = profile(m, ":leaf by_caller runs -- explained callers 1")
    code = m.sh("objdump -d --disassemble=quick_caller $FIXTURES/explained").out
    after = int(re.search(r"<leaf>\n *(\w+):", code)[1], 16)
    assert f"quick_caller+{after - address_of(m, 'quick_caller'):#x}" in entries(row, "by_caller")


def test_a_stripped_file_has_addresses_for_names(m):
    leaf, slow = address_of(m, "leaf"), address_of(m, "slow_caller")
    [row] = profile(m, f":{leaf:#x} time -- explained_stripped callers 50")
    assert (row["target"]["name"], row["run_cnt"], row["measured_cnt"]) == (hex(leaf), 51, 51)
    record = trace(m, f":{leaf:#x} {SLOW} -- explained_stripped callers 0")[-1]
    assert record["stack"][0] == {"name": f"explained_stripped:{slow:#x}", "source": None}
    assert [target["name"] for target in listed(m, f"explained:{leaf:#x}")] == ["leaf"]
    assert f"inside the function at {leaf:#x}" in one_line_error(
        m, f"list explained_stripped:{leaf + 1:#x}")
    assert "no code there" in one_line_error(m, "list explained_stripped:0x99999999")


def test_the_cold_part_of_a_stripped_function_is_refused(m):
    """The kernel's return probe would take a local variable for its return address."""
    cold = m.sh("cp $FIXTURES/explained_stripped .\n"
                "nm $FIXTURES/explained | grep ' migrates.cold$'")
    assert "part of another function" in one_line_error(
        m, f"list ./explained_stripped:0x{cold.out.split()[0]}")


def test_folded_counts_a_traced_callee_once(m):
    words = f"uprobe trace :leaf :slow_caller {SLOW} -- explained callers 0"
    folded = m.sh(f"bpfprof --format folded {words}").out
    weights = {stack: int(ns) for stack, ns in map(str.split, folded.splitlines())}
    [leaf] = [ns for stack, ns in weights.items()
              if re.fullmatch("_start;.*;main;callers;slow_caller;inlined_middle;leaf", stack)]
    assert leaf >= 20e6 and sum(weights.values()) < 1.5 * leaf
    picture = ElementTree.fromstring(m.sh(f"bpfprof --format svg {words}").out)
    labels = [text.text for text in picture.iter("{http://www.w3.org/2000/svg}text")]
    assert in_order(labels, ["all", "main", "slow_caller", "leaf", "user function"])


def test_a_library_on_a_stack_can_be_overwritten(m):
    """bpfprof has it mapped, so the writer waits for it to let go, but not for long."""
    libc = subprocess.check_output("ldd /bin/sh | grep -o '/.*libc.so.6'", shell=True, text=True)
    m.sh(f"cp $FIXTURES/explained app; mkdir lib; cp {libc.strip()} lib")
    job = begin(m, f"-j uprobe trace ./app:leaf {SLOW}")
    m.sh(f"""LD_LIBRARY_PATH=$PWD/lib ./app callers 0
        until [ -s {job.name}.out ]; do sleep 0.05; done
        timeout 5 sh -c ': >lib/libc.so.6'; ./app callers 0""")
    assert job.stop() == 0 and job.out().count('"name":"_start"') == 2
