# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Calls are counted and paired whatever the compiler, the linker and the loader did to them."""

import pytest

from rows import codes, profile

LIBC = "$(grep -m1 -o '/.*/libc[.-].*' /proc/self/maps)"
# For the tests whose result depends on decoding, or on what the architecture's linker does.
both = pytest.mark.on("host", "arm64-6.12")


def calls(rows):
    """Runs by name, all of which must have been measured."""
    assert all(row["measured_cnt"] == row["run_cnt"] and not row["lost"] for row in rows), rows
    counts = {row["target"]["name"]: row["run_cnt"] for row in rows}
    assert len(counts) == len(rows)
    return counts


def test_a_glob_with_196_functions(m):
    called = {f"bpf_row{row}__column{column}": row for row in range(1, 15) for column in (7, 14)}
    assert calls(profile(m, "':bpf*__*' time -- elf_many")) == called
    rows = profile(m, "':bpf*__*' zeros runs -- elf_many")
    assert (len(rows), sum(row["run_cnt"] for row in rows)) == (196, sum(called.values()))


def test_two_static_functions_of_one_name(m):
    rows = profile(m, ":twin time -- elf_cases")
    assert {row["target"]["source"]: row["run_cnt"] for row in rows} == {
        "elf_cases.c": 100, "elf_cases_other.c": 1000}


def test_inlined_copies_get_a_note(m):
    rows = profile(m, ":mostly_inlined :callee time -- elf_cases")
    assert calls(rows)["mostly_inlined"] == 10
    assert [row["target"]["name"] for row in rows if "inlined" in codes(row)] == [
        "mostly_inlined"]


@both
def test_clones_are_rows_and_cold_parts_are_not(m):
    symbols = m.read_bytes(m.sh("command -v elf_cases").out.strip())
    assert b"checked.cold" in symbols and b"split.part.0" in symbols
    rows = profile(m, ":scaled :summed :split ':checked*' time -- elf_cases")
    assert calls(rows) == {"scaled.constprop.0": 40, "summed.isra.0": 40, "checked": 40,
                           "split": 40, "split.part.0": 10}


@both
def test_tail_jumps_and_jump_tables(m):
    names = ["to_neighbour", "to_library", "switched", "threaded"]
    rows = profile(m, " ".join(f":{name}" for name in names) + " time -- elf_cases")
    assert calls(rows) == dict.fromkeys(names, 48)
    assert {row["target"]["name"] for row in rows if "excludes_tail_call" in codes(row)} == {
        "to_neighbour", "to_library", "switched"}


def test_ifuncs_of_libc(m):
    def counts(times):
        return calls(profile(m, f"libc:strlen libc:memcpy time -- elf_cases strings {times}"))

    # libc may call them too.
    times = 10000
    base, more = counts(1), counts(1 + times)
    assert {name: more[name] - base[name] for name in more} == {"strlen": times, "memcpy": times}


def test_an_ifunc_that_was_named_and_never_ran_has_one_row(m):
    [row] = profile(m, "libc:wcslen time -- elf_cases")
    assert (row["target"]["name"], row["run_cnt"]) == ("wcslen", 0)


@both
def test_an_ifunc_of_the_program(m):
    [row] = profile(m, ":chosen time -- elf_cases")
    assert (row["target"]["name"], row["target"]["symbol"]) == ("chosen", "second_choice")
    assert row["run_cnt"] == 48 and "ifunc" in codes(row)


def test_versions_and_aliases(m):
    def counts(*globs):
        words = " ".join(f"'libelf_versions:{glob}'" for glob in globs)
        return calls(profile(m, f"{words} time -- elf_versions_user"))

    assert counts("versioned") == {"versioned": 1000, "versioned@V1": 30}
    assert counts("versioned@V1", "*original", "syn*") == {"versioned@V1": 30, "original": 200}
    assert counts("versioned@@V2", "synonym_of_it") == {"versioned": 1000, "synonym_of_it": 200}


def test_cpp_overloads(m):
    assert calls(profile(m, ":ns::Parser::parse time -- elf_overloads")) == {
        "ns::Parser::parse(int)": 100, "ns::Parser::parse(char const*)": 100}


@pytest.mark.on("arm64-6.12", "x86_64")
@pytest.mark.methods("uprobe")
def test_hand_written_code_runs_unchanged(m):
    """On x86-64 this includes vmovd, which Linux 6.1 and 6.12 would skip if it were probed."""
    expected = m.sh("elf_shapes").out
    rows = m.rows("bpfprof -j -o rows uprobe profile ':shape_*' time -- elf_shapes >out; cat rows")
    assert m.read("out") == expected
    found = {row["target"]["name"]: row for row in rows}
    uncounted = {"shape_refused", "shape_vector_then_refused"}
    unmeasured = {"shape_no_size", "shape_own_table", "shape_overlapping"}
    extra = {"shape_fallen_into": 20, "shape_two_rets": 10}
    assert {"shape_refused", "shape_loop", "shape_no_size"} <= found.keys()
    assert m.arch != "x86_64" or "shape_vmovd" in found
    for name, row in found.items():
        if name in uncounted:
            assert row["run_cnt"] is None and row["error"]
        else:
            assert row["run_cnt"] == 20 + extra.get(name, 0), name
            assert (row["measured_cnt"] or 0) == (0 if name in unmeasured else row["run_cnt"]), name


@pytest.mark.parametrize("build", "pie nopie moved static debuglink crc minidebug".split())
def test_every_build_gives_the_same_result(m, build):
    assert calls(profile(m, f":work time -- elf_plain_{build}")) == {"work": 100}


def test_a_debug_file_found_by_build_id(m):
    [target] = m.rows("bpfprof -j uprobe list elf_plain_pie:work")
    build_id = target["build_id"]
    folder = f"/usr/lib/debug/.build-id/{build_id[:2]}"
    rows = m.rows(f"""mkdir -p /usr/lib/debug && unshare -m sh -ec '
        mount -t tmpfs none /usr/lib/debug
        mkdir -p {folder}
        cp $FIXTURES/elf_plain_debuglink.debug {folder}/{build_id[2:]}.debug
        bpfprof -j uprobe profile :work time -- elf_plain_stripped'""")
    assert calls(rows) == {"work": 100}


def attached(m, start, words, change=":"):
    """Profiles elf_plain by its pid. `start` runs it in the background and sets $pid."""
    return m.rows(f"""mkfifo ready go log
        {start}
        {change}
        bpfprof -j --debug uprobe profile {words} pid $pid time 2>log &
        {{ while read -r line; do case $line in *"the run has begun"*) break;; esac; done
           echo >go; cat >&2; }} <log
        wait $!""")


START = "cp $FIXTURES/elf_plain_pie app; ./app ready go & pid=$!; read -r line <ready"


@pytest.mark.parametrize("binary", ["", "app", "./app"])
@pytest.mark.parametrize("change", ["rm app", "rm app; cp $FIXTURES/elf_plain_moved app"],
                         ids=["deleted", "replaced"])
def test_the_file_that_the_process_runs(m, binary, change):
    assert calls(attached(m, START, f"{binary}:work", change)) == {"work": 100}


def test_a_library_that_was_replaced(m):
    start = f"cp {LIBC} libc.so.6; " + START.replace("./app", "LD_LIBRARY_PATH=$PWD ./app")
    change = "rm libc.so.6; cp $FIXTURES/libelf_versions.so.1 libc.so.6"
    [row] = attached(m, start, "libc:strlen", change)
    assert (row["target"]["binary"], row["run_cnt"]) == (f"{m.dir}/libc.so.6", 100)


def test_a_process_in_other_namespaces(m):
    """Its path names another build outside, and its debug file exists only inside."""
    start = """mkdir box; cp $FIXTURES/elf_plain_moved box/app
        unshare -m -p -f sh -ec 'mount -t tmpfs none box
            cp $FIXTURES/elf_plain_debuglink box/app
            cp $FIXTURES/elf_plain_debuglink.debug box/
            exec box/app ready go' &
        read -r line <ready
        pid=$(grep -l "^PPid:.$!\\$" /proc/[0-9]*/status 2>/dev/null | cut -d/ -f3)"""
    assert calls(attached(m, start, "$PWD/box/app:work")) == {"work": 100}


@both
def test_the_choice_of_an_ifunc_is_read_from_the_process(m):
    [row] = attached(m, START, "libc:strlen zeros")
    assert (row["target"]["name"], row["run_cnt"]) == ("strlen", 100)


PROGRAMS = {
    "sort": "sort -k2 -r input",
    "xz": "xz -T2 --block-size=2000 -c input",
    "perl": """perl -ne 'eval { die "odd\\n" if $. % 2 }; $n{$_}++ for split;
               END { printf "%s %.3f\\n", $_, $n{$_} / 7 for sort keys %n }' input""",
    "g++": "g++ -O1 -S -o - small.cc",
}


@pytest.mark.parametrize("program", PROGRAMS)
def test_real_programs_with_all_of_libc_probed(m, program):
    m.put("input", "".join(f"{n * 7919 % 1000} word{n * 31 % 97}\n" for n in range(400)))
    m.put("small.cc", "template <class T> T twice(T x) { return x + x; }\n"
                      "int f(int n) { if (n < 0) throw n; return twice(n); }\n")
    m.sh(f"mkdir lib; cp {LIBC} lib/libc.so.6")
    m.sh(f"{PROGRAMS[program]} >expected")
    m.sh("bpfprof -j -o rows uprobe profile './lib/libc.so.6:*' time -- "
         f"env LD_LIBRARY_PATH=$PWD/lib {PROGRAMS[program]} >actual", timeout=300)
    assert m.read_bytes("actual") == m.read_bytes("expected") != b""
    ran = {row["target"]["name"] for row in m.rows("cat rows") if row["measured_cnt"]}
    assert "malloc" in ran and len(ran) > 40
