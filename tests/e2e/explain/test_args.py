# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`arg` and `by_arg`, against the values that the fixtures pass."""

import csv
import io
import json
import re

import pytest

from functions import one_line_error
from rows import by_name, codes, entries, note_text, profile, trace

HOSTILE = 'a"b,\n\x1b[31m<&>�;'
both = pytest.mark.on("host", "arm64-6.1")


@both
def test_each_type_in_registers_and_on_the_stack(m):
    words = "arg 1:s32 arg 1:u32 arg 2:u64 arg 2:ptr arg 9 arg 3:str -- explained arguments"
    first, null, hostile, long, _, spoilt = (
        record["args"] for record in trace(m, f":takes :spoils time {words}"))
    assert first == [-7, 2**32 - 7, 2**64 - 1, "0xffffffffffffffff", -9, "as it was"]
    assert (null[-1], hostile[-1], long[-1]) == (None, HOSTILE, "x" * 510 + "...")
    assert len(spoilt) == 6


@pytest.mark.parametrize("mode", ["safe", "fast"])
def test_a_string_is_read_at_the_entry(m, mode):
    [record] = trace(m, f":spoils arg 1:str arg 1:str exit {mode} -- explained arguments")
    assert record["args"] == ["as it was"] * 2


def test_a_string_stays_text_in_every_format(m):
    def printed(form):
        return m.sh(f"bpfprof --format {form} uprobe trace :takes arg 3:str"
                    " -- explained arguments").out

    lines = printed("text").splitlines()
    assert len(lines) == 5 and lines[1].endswith(" arg3=-")
    assert lines[2].endswith(r' arg3="a\"b,\x0a\x1b[31m<&>\xff;"')
    assert json.loads(list(csv.DictReader(io.StringIO(printed("csv"))))[2]["args"]) == [HOSTILE]
    slices = [event for event in json.loads(printed("perfetto"))["traceEvents"]
              if event["ph"] == "X"]
    assert slices[2]["args"]["args"] == [HOSTILE]


def test_a_key_stays_text_in_every_format(m):
    def printed(form):
        return m.sh(f"bpfprof --format {form} uprobe profile :takes by_arg 3:str time"
                    " -- explained arguments").out

    [row] = profile(m, ":takes by_arg 3:str time -- explained arguments")
    assert entries(row, "by_arg", "arg") == {
        "as it was": 2, None: 1, HOSTILE: 1, "x" * 510 + "...": 1}
    assert entries(row, "by_arg")["(unknown)"] == 1
    assert "\x1b" not in printed("text") + printed("markdown")
    assert r'arg="a\"b,\n\\x1b[31m<&>�;"' in printed("prometheus")


def build(m, source, flags=""):
    m.put("app.c", "#define APART __attribute__((noipa))\n" + source)
    m.sh(f"gcc -O2 {flags} app.c -o app")


def test_no_format_passes_a_control_character(m):
    text = "\x1b\x07\r\x7f\u009b\u202e\u200f"
    build(m, "APART void takes(char *text) {}\n"
             "int main(int count, char **words) { takes(words[1]); }")
    m.put("text", text)
    command = '-- ./app "$(cat text)"'
    for form, words in [(form, "profile :takes by_arg") for form in ("prometheus", "markdown")] + [
            (form, "trace :takes arg") for form in ("text", "csv", "perfetto", "json")]:
        out = m.sh(f"bpfprof --format {form} uprobe {words} 1:str time {command}").out
        assert not set(text) & set(out) and re.search("x1b|u001b", out), form
    assert json.loads(out)["args"] == [text]


def test_a_string_whose_page_is_absent_has_its_reason(m):
    build(m, """#include <sys/mman.h>
        APART void takes(char *text) {}
        int main(int count, char **words) {
            takes(count > 1 ? 0 : mmap(0, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
        }""")
    result = m.sh("bpfprof -j uprobe trace :takes arg 1:str -- ./app")
    assert json.loads(result.out)["args"] == [None] and "not in memory" in result.err
    assert "not in memory" not in m.sh("bpfprof uprobe trace :takes arg 1:str -- ./app null").err
    [row] = profile(m, ":takes by_arg 1:str runs -- ./app")
    assert "not in memory" in note_text(row, "unreadable_arg")


def test_debug_information_gives_the_types(m):
    build(m, """APART void takes(int a, double skipped, short b, unsigned c) {}
        int main(void) { takes(-7, 0.5, -2, -1); }""", "-g")
    [record] = trace(m, ":takes arg 1 arg 2 arg 3 arg 4 -- ./app")
    assert record["args"] == [-7, -2, 2**32 - 1, None]


def test_a_function_that_clang_took_an_argument_from(m):
    m.put("app.c", """volatile int sink;
        static __attribute__((noinline)) void takes(int unused, int used) { sink = used; }
        int main(int count, char **words) { takes(count + 4, count); }""")
    m.sh("clang -O2 -g app.c -o app")
    [record] = trace(m, ":takes arg 1 -- ./app")
    assert record["args"] in ([None], [5])


@pytest.mark.parametrize("flags, name", [
    ("", "app::greet"), ("-C symbol-mangling-version=v0", "app::greet"), ("-g", "exported")])
def test_a_rust_string_has_a_length(m, flags, name):
    m.put("app.rs", """fn greet(times: u64, name: &str) -> u64 { times + name.len() as u64 }
        #[no_mangle] pub fn exported(times: u64, name: &str) -> u64 { greet(times, name) }
        fn main() { exported(3, &String::from("first and the rest")[..5]); }""")
    m.sh(f"rustc {flags} -C prefer-dynamic -C rpath app.rs")
    [record] = trace(m, f"./app:{name} arg 1 arg 2:str -- ./app")
    assert record["args"] == [3, "first"]


@pytest.mark.parametrize("flags, operand", [("-fPIE -pie", "conf(%rip)"),
                                            ("-fno-PIE -no-pie", "table(,%r")])
def test_usdt_operands_that_name_a_symbol(m, flags, operand):
    m.put("other.c", "static int depth = 99; int *other(void) { return &depth; }")
    build(m, """#include <sys/sdt.h>
        static volatile int depth;
        struct { long first, second; } conf;
        long table[4];
        static APART void work(long i) {
            STAP_PROBE3(app, begin, *(int *)&depth, conf.second, table[i]);
            STAP_PROBE(app, end);
        }
        int main(void) { depth = -3; conf.second = 77; table[2] = 1234; work(2); }""",
          f"{flags} other.c")
    assert m.arch != "x86_64" or operand in m.sh("readelf -n app").out
    [record] = trace(m, "span :%app:begin :%app:end arg 1 arg 2 arg 3 -- ./app")
    assert record["args"] == [-3, 77, 1234]


@both
@pytest.mark.parametrize("metric", ["time", "runs"])
def test_malloc_by_size(m, metric):
    [row] = profile(m, f"libc:malloc by_arg 1 {metric} -- explained sizes 10")
    assert entries(row, "by_arg", "arg") == {24: 50, 1000: 30, 1 << 20: 10}


def test_values_past_the_limit_are_in_other(m):
    [row] = profile(m, ":takes by_arg 1:s32 runs -- explained late 9")
    assert entries(row, "by_arg", "arg") == dict.fromkeys(range(1, 10), 1)
    [row] = profile(m, "span :%marked:begin :%marked:middle by_arg 4 runs -- marked abandons 2")
    assert entries(row, "by_arg", "arg") == {0: 2, 1: 2}
    [row] = profile(m, ":around_fifty by_arg 1 time -- marked fifty 600")
    assert entries(row, "by_arg") == {**dict.fromkeys(map(str, range(512)), 1), "(other)": 88}


@pytest.mark.on("host", "arm64-6.12")
def test_go_passes_a_string_in_two_registers(m):
    records = trace(m, ":main.takes arg 1 arg 2:str arg 3 arg 4:s32 arg 5:u64 time -- explained_go")
    assert sorted(record["args"] for record in records) == [
        args for i in range(1, 9) for args in ([i, "", 0, 0, 0], [i, "first", 5, -3, 2**63])]


def test_go_assembly_has_no_argument_that_can_be_read(m):
    rows = by_name(profile(m, "':runtime.futex*' by_arg 1 runs -- explained_go"))
    row = rows["runtime.futex.abi0"]
    assert "unreadable_arg" in codes(row)
    assert entries(row, "by_arg", "arg") == {None: row["run_cnt"]}


@pytest.mark.parametrize("words, says", [
    ("arg 0", "from 1 to 16"), ("arg .name", "from 1 to 16"), ("arg 1:string", "use one of s64"),
    ("arg 1 " * 7, "at most 6"), ("--format svg", "add 'stack'"), ("above gap soon", "a time"),
])
def test_a_wrong_line_says_what_is_right(m, words, says):
    assert says in one_line_error(m, f"trace :takes {words} -- explained arguments", 2)


def test_above_gap_keeps_the_calls_that_came_late(m):
    records = trace(m, ":takes above gap 25ms arg 1:s32 -- explained late 35")
    assert {10, 20, 30} <= {record["args"][0] for record in records}
    assert len(records) < 10 and all(record["gap_ns"] > 25e6 for record in records)


@pytest.mark.on("arm64-6.1")
def test_above_gap_for_a_program(m):
    m.sh("bpftool prog load $FIXTURES/demo_filter.bpf.o $BPFFS/filter")
    m.put("sends", "for i in 1 2 3; do progtool loop $BPFFS/filter 5; sleep 0.2; done")
    records = trace(m, "pinned $BPFFS/filter above gap 150ms time -- sh sends")
    assert len(records) == 2 and all(record["gap_ns"] > 200e6 for record in records)
