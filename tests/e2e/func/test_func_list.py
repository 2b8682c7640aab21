# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""How FUNC is resolved, seen through `uprobe list`."""

import csv
import io
import os
import struct

import pytest

from functions import listed, listed_by_name, one_line_error, site_kinds
from rows import codes

everywhere = pytest.mark.on("host", "arm64-6.12")


@everywhere
def test_hand_written_code(m):
    shapes = listed_by_name(m, "'elf_shapes:shape_*'")
    assert site_kinds(shapes["shape_two_rets"]) == ["ret", "ret"]
    assert site_kinds(shapes["shape_loop"]) == ["loop", "ret"]
    assert shapes["shape_falls_through"]["sites"] == shapes["shape_fallen_into"]["sites"]
    assert site_kinds(shapes["shape_conditional_tail"]) == ["ret", "ret", "ret"]
    assert site_kinds(shapes["shape_conditional_stub"]) == ["jump", "ret"]
    assert codes(shapes["shape_conditional_stub"]) == {"excludes_tail_call"}
    assert m.arch != "arm64" or site_kinds(shapes["shape_veneer"]) == ["ret"]
    # Its data looks like a second `ret`.
    assert site_kinds(shapes["shape_dead_data"]) == ["ret"]
    for name in ("shape_no_size", "shape_own_table"):
        assert (shapes[name]["probe"], shapes[name]["sites"]) == ("count_only", [])
        assert codes(shapes[name]) == {"count_only"}
    assert (shapes["shape_refused"]["probe"], shapes["shape_refused"]["entry"]) == ("none", None)
    assert "first instruction" in shapes["shape_refused"]["error"]


@pytest.mark.on("x86_64-6.12")
def test_entry_moves_past_endbr64_and_vex(m):
    shapes = listed_by_name(m, "'elf_shapes:shape_*'")
    for name, distance, skipped, kind in (("shape_endbr_push", 4, 1, "emulated"),
                                          ("shape_endbr_other", 0, 0, "stepped"),
                                          ("shape_vmovd", 12, 3, "ret")):
        assert shapes[name]["entry"] == {"offset": shapes[name]["offset"] + distance,
                                         "skipped": skipped, "class": kind}
    assert "vector" in shapes["shape_vector_then_refused"]["error"]
    assert site_kinds(shapes["shape_spilled_switch"]) == ["ret", "ret"]
    assert shapes["shape_overlapping"]["probe"] == "count_only"


@everywhere
def test_jump_tables_are_no_exits(m):
    found = listed_by_name(m, "elf_cases:threaded elf_cases:switched elf_cases:to_library")
    assert set(site_kinds(found["threaded"])) == {"ret"}
    assert site_kinds(found["switched"]).count("jump") == 1
    assert site_kinds(found["to_library"]) == ["jump"]


def test_cpp_spellings(m):
    def names(glob):
        return [target["name"] for target in listed(m, f"'elf_overloads:{glob}'")]

    both = ["ns::Parser::parse(char const*)", "ns::Parser::parse(int)"]
    assert names("ns::Parser::parse") == both
    assert names("ns::Parser::pa*") == both
    assert names("_ZN2ns6Parser5parseEi") == both[1:]
    assert names("ns::Parser::parse(char const*)") == both[:1]
    assert names("ns::Parser::operator[]") == ["ns::Parser::operator[](int)"]
    assert names("ns::twice<*>") == ["int ns::twice<int>(int)"]
    assert names("ns::tagged") == ["ns::tagged[abi:v2]()"]
    assert "did you mean 'ns::Parser::parse'" in one_line_error(m, "list elf_overloads:parse")


@pytest.mark.parametrize("flags", ["", "-C symbol-mangling-version=v0"])
def test_rust_names(m, flags):
    m.put("app.rs", "mod deep { #[inline(never)] pub fn parse(n: usize) -> usize { n * 3 } }\n"
          "fn main() { std::process::exit(deep::parse(std::env::args().count()) as i32) }\n")
    m.sh(f"rustc -O -C prefer-dynamic {flags} app.rs")
    [target] = listed(m, "./app:app::deep::parse")
    assert (target["name"], site_kinds(target)) == ("app::deep::parse", ["ret"])


def test_go_with_and_without_symbols(m):
    m.put("app.go", """package main
type T struct{ n int }
//go:noinline
func (t *T) Deep(n int) int {
    if n == 0 { return t.n }
    return t.Deep(n-1) + 1
}
//go:noinline
func cold() int { return 3 }
func main() { println(new(T).Deep(cold())) }
""")
    m.sh("export GOCACHE=$PWD/cache; go build -o app app.go && go build -o bare -ldflags=-s app.go")
    plain = listed_by_name(m, "'./app:main.(*T).Deep' ./app:main.cold")
    bare = listed_by_name(m, "'./bare:main.(*T).Deep' ./bare:main.cold")
    for name, rets in (("main.(*T).Deep", 2), ("main.cold", 1)):
        assert site_kinds(plain[name]) == site_kinds(bare[name]) == ["ret"] * rets
    for found in (plain, bare):
        assert found["main.(*T).Deep"]["entry"]["skipped"] >= 2
        assert found["main.cold"]["entry"]["skipped"] == 0


def test_library_search_follows_the_loader(m):
    m.sh("mkdir first && cp $FIXTURES/libelf_versions.so.1 first/")
    [target] = m.rows("LD_LIBRARY_PATH=first bpfprof -j uprobe list libelf_versions:original")
    assert target["binary"] == f"{m.dir}/first/libelf_versions.so.1"
    loaded = m.sh("grep -m1 -o '/.*/libc[.-].*' /proc/self/maps").out.strip()
    for name in ("libc", "c", "libc.so", "libc.so.6"):
        assert listed(m, f"{name}:getpid")[0]["binary"] == loaded


def test_ones_own_process_needs_no_privileges(m):
    """The program is copied, since its build directory may be closed to other users."""
    found = m.rows("""cp $(command -v bpfprof) . && chmod 755 . &&
        setpriv --reuid 65534 --regid 65534 --clear-groups \\
            sh -c './bpfprof -j uprobe list libc:getpid pid $$; exit'""")
    assert [(target["name"], target["probe"]) for target in found] == [("getpid", "full")]


def test_one_function_is_one_target(m):
    m.sh("ln -s $FIXTURES/elf_cases link")
    found = listed(m, "elf_cases:callee './link:calle?' $FIXTURES/elf_cases:callee "
                      "elf_plain_pie:work")
    assert [target["name"] for target in found] == ["callee", "work"]


def test_a_debug_file_of_another_build_is_ignored(m):
    for build in ("debuglink", "crc"):
        m.sh(f"cp $FIXTURES/elf_plain_{build} . && "
             f"cp $FIXTURES/elf_plain_nopie elf_plain_{build}.debug")
        assert "stripped" in one_line_error(m, f"list ./elf_plain_{build}:work")


@everywhere
def test_the_vdso_is_not_taken_for_an_idle_function(m):
    [target] = listed(m, "libc:gettimeofday")
    assert "vDSO" in target["error"]


def test_text_and_csv(m):
    m.sh("""objcopy --redefine-sym "work=$(printf 'a,"b\\033[0m')" $FIXTURES/elf_plain_pie app""")
    lines = m.sh("bpfprof uprobe list './app:a,*'").out.splitlines()
    assert lines[0] == f"{m.dir}/app  1 function"
    assert lines[2].split() == ["offset", "entry", "rets", "jumps", "function"]
    assert lines[3].split()[2:] == ["1", "0", 'a,"b\\x1b[0m']
    [row] = csv.DictReader(io.StringIO(m.sh("bpfprof --format csv uprobe list './app:a,*'").out))
    assert (row["name"], row["probe"]) == ('a,"b\\x1b[0m', "full")


@pytest.mark.parametrize("words, status, expected", [
    ("list elf_cases:calee", 1, "did you mean 'callee'"),
    ("list 'elf_cases:zz*'", 1, "no function"),
    ("list elf_cases:only_inlined", 1, "inlined"),
    ("list elf_cases:sysconf", 1, "comes from a library"),
    ("list elf_cases:sink", 1, "no function"),
    ("list elf_cases:checked.cold", 1, "a part of checked"),
    ("list elf_plain_stripped:work", 1, "stripped"),
    ("list $FIXTURES/libelf_versions.so.1:original@V9", 1, "did you mean 'original@V1'"),
    ("list no_such_program:main", 1, "no program on PATH"),
    ("list ./missing:main", 1, "no file ./missing"),
    ("list /tmp/:main", 1, "directory"),
    ("list /dev/null:main", 1, "not a regular file"),
    ("list $FIXTURES/elf_plain_debuglink.debug:work", 1, "debug file"),
    ("list :main", 2, "names no binary"),
    ("list :main pid 4194303", 1, "no process"),
    ("list libnothing:main pid $$", 1, "loaded nothing called libnothing"),
    ("profile $FIXTURES/libelf_versions.so.1:original duration 1", 2, "pid all"),
])
def test_errors(m, words, status, expected):
    assert expected in one_line_error(m, words, status)


def patched(data, offset, form, value):
    return data[:offset] + struct.pack(form, value) + data[offset + struct.calcsize(form):]


@pytest.mark.parametrize("damage, expected", [
    (lambda elf: b"", "is empty"),
    (lambda elf: b"#!/bin/sh\n", "is a script"),
    (lambda elf: b"GROUP ( libc.so.6 )\n", "not an ELF file"),
    (lambda elf: b"!<arch>\n", "static library"),
    (lambda elf: elf[:20], "truncated"),
    (lambda elf: elf[:100], "truncated"),
    (lambda elf: elf[:len(elf) // 2], "truncated"),
    (lambda elf: elf[:-1], "truncated"),
    (lambda elf: patched(elf, 4, "B", 1), "32-bit"),
    (lambda elf: patched(elf, 5, "B", 2), "another architecture"),
    (lambda elf: patched(elf, 16, "H", 1), "object file"),
    (lambda elf: patched(elf, 16, "H", 4), "neither a program"),
    (lambda elf: patched(elf, 18, "H", 243), "another architecture"),
    (lambda elf: patched(elf, 32, "Q", 1 << 60), "damaged"),
    (lambda elf: patched(elf, 40, "Q", 1 << 60), "damaged"),
])
def test_odd_files(m, damage, expected):
    m.put("odd", damage(m.read_bytes(m.sh("command -v elf_plain_pie").out.strip())))
    assert expected in one_line_error(m, "list ./odd:work")


def test_a_fifo_does_not_block(m):
    os.mkfifo(f"{m.dir}/fifo")
    assert "not a regular file" in one_line_error(m, "list ./fifo:work")


def test_a_library_without_section_headers(m):
    data = m.read_bytes(m.sh("echo $FIXTURES").out.strip() + "/libelf_versions.so.1")
    m.put("bare.so", patched(patched(data, 40, "Q", 0), 60, "I", 0))
    assert site_kinds(listed(m, "./bare.so:original")[0]) == ["ret"]


def test_except_leaves_out_code_by_any_of_its_names(m):
    def offsets(words):
        return {each["offset"] for each in listed(m, words)}

    every, malloc = offsets("'libc:*alloc'"), offsets("libc:malloc")
    assert malloc < every
    assert offsets("'libc:*alloc' except __libc_malloc") == every - malloc
    assert offsets("'libc:*alloc' except :malloc except 'c*'") == (
        every - malloc - offsets("'libc:c*'"))
    assert offsets("libc:malloc calls:work except malloc") == offsets("calls:work")
    assert offsets("libc:malloc except free") == malloc
    assert "except maloc" in one_line_error(m, "list 'libc:*alloc' except maloc")
    assert "leaves no function" in one_line_error(m, "list libc:malloc except 'm*'")
