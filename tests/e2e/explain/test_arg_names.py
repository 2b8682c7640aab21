# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Arguments by name, against the values that the fixtures pass."""

import pytest

from functions import one_line_error
from guest import layout
from rows import by_name, codes, entries, note_text, profile, trace

MEMBERS = ("arg 'request->query->text' arg request.query.rank arg request.query.level"
           " arg request.self.self.self.query.big arg request.query.code arg depth")


def check_members(m, program):
    assert [record["args"] for record in trace(m, f":serve {MEMBERS} -- {program}")] == [
        ["select 1", -5, -33, 2**64 - 1, "abcd", -9], *([None] * 5 + [n] for n in (1, 2, 3))]


@pytest.mark.on("host", "arm64-6.1")
def test_members_through_pointers_and_in_registers(m):
    check_members(m, "named")
    records = trace(m, ":by_value arg pair.left arg pair.right arg pair.last arg depth -- named")
    assert [record["args"] for record in records] == [[-1, -2, -3, 4]]
    [row] = profile(m, ":serve by_arg request.query.text runs -- named")
    assert entries(row, "by_arg", "arg") == {"select 1": 1, None: 3}


@pytest.mark.parametrize("compiler", ["gcc -O0 -gdwarf-4", "clang -O2"])
def test_other_builds(m, compiler):
    m.sh(f"{compiler} -g {layout.SOURCE}/tests/fixtures/explain/named.c -o app")
    check_members(m, "./app")
    [record] = trace(m, ":returns arg first arg last arg last:u32 -- ./app")
    assert record["args"] == [11, -12, 2**32 - 12]


def test_fortran_passes_a_value_by_its_address(m):
    m.put("app.f90", """
        subroutine work(n, wide)
            integer :: n
            integer(8) :: wide
            if (n + wide > 0) print *, n
        end subroutine
        program app
            do i = 1, 3
                call work(i, -42_8)
            end do
        end program""")
    m.sh("gfortran -g -O1 -fno-inline -fPIC app.f90 -o app")
    records = trace(m, ":work_ arg n arg wide -- ./app")
    assert [record["args"] for record in records] == [[1, -42], [2, -42], [3, -42]]
    m.sh("gfortran -g -O0 app.f90 -o app")
    assert "no place at the entry" in m.sh("! bpfprof uprobe trace :work_ arg n -- ./app").err


@pytest.mark.parametrize("compiler", ["gcc -O0", "gcc -O2", "clang -O0", "clang -O2"])
def test_another_calling_convention_gives_no_value(m, compiler):
    if m.arch != "x86_64":
        pytest.skip("ms_abi is a convention of x86-64")
    m.put("app.c", """
        #define FUNCTION(name) __attribute__((noinline)) long name(int first, long last) \\
            { asm volatile("" ::: "memory"); return first * last; }
        __attribute__((ms_abi)) FUNCTION(foreign)
        FUNCTION(native)
        int main(int argc, char **argv)
            { return foreign(40 + argc, 41 + argc) != native(40 + argc, 41 + argc); }""")
    m.sh(f"{compiler} -g app.c -o app")
    records = trace(m, ":foreign :native arg first arg last arg 2 -- ./app")
    assert {record["target"]["name"]: record["args"] for record in records} == {
        "foreign": [None] * 3, "native": [41, 42, 42]}
    assert "calling convention" in one_line_error(m, "trace :foreign arg last -- ./app")


@pytest.mark.on("x86_64")  # arm64 has a register of its own for the result's address
def test_a_number_that_is_another_parameter_gets_the_name(m):
    rows = by_name(profile(m, ":returns :serve by_arg 1 runs -- named"))
    assert "write first in place of 1" in note_text(rows["returns"], "arg_differs")
    assert "arg_differs" not in codes(rows["serve"])


@pytest.mark.parametrize("words, says", [
    (":serve arg req", "it has request, weight, depth"),
    (":serve arg request.query.txt", "query has no member 'txt'; it has id, text, rank, low,"),
    (":serve arg depth.x", "no member 'x'"), (":serve arg weight", "no pointer, string or"),
    (":by_value arg pair", "it has left, right, last"),
    (":serve arg request" + ".self" * 5 + ".query", "at most 5 pointers"),
])
def test_a_wrong_name_lists_the_right_ones(m, words, says):
    assert says in one_line_error(m, f"trace {words} -- named")


def test_a_function_without_the_name_has_a_note(m):
    rows = by_name(profile(m, ":returns :by_value by_arg depth runs -- named"))
    assert entries(rows["by_value"], "by_arg", "arg") == {4: 1}
    assert entries(rows["returns"], "by_arg", "arg") == {None: 1}
    assert "it has first, b," in note_text(rows["returns"], "unreadable_arg")


def test_cxx_with_a_class_that_another_unit_defines(m):
    m.put("app.cc", """#include <string>
        struct Base { long rank = -5; };
        namespace db { struct Other { int i; }; struct Query : Other, Base { std::string text; }; }
        struct Query { char other[99]; } namesake;
        struct Server { db::Query *query; void serve(const int &depth); };
        int main() {
            db::Query query;
            query.text = "select 1";
            Server{&query}.serve(-9);
        }""")
    m.put("serve.cc", """namespace db { struct Query; }
        struct Server { db::Query *query; void serve(const int &depth); };
        void Server::serve(const int &depth) {}""")
    m.sh("g++ -O2 -g app.cc serve.cc -o app")
    [record] = trace(m, ":Server::serve arg this.query.text arg this.query.rank arg depth -- ./app")
    assert record["args"] == ["select 1", -5, -9]


def test_rust(m):
    m.put("app.rs", """
        fn kept<T: Copy>(value: T) -> T { unsafe { std::ptr::read_volatile(&value) } }
        pub struct Query { rank: i16, text: String }
        pub struct Request { query: Box<Query> }
        #[inline(never)] fn serve(request: &Request, label: &str) {
            kept((request, label, request.query.rank, &request.query.text));
        }
        fn main() {
            let query = Box::new(Query { rank: -5, text: String::from("select 1") });
            serve(kept(&Request { query }), kept(&String::from("main and more")[..4]));
        }""")
    m.sh("rustc -O -g -C prefer-dynamic -C rpath app.rs")
    [record] = trace(m, ":app::serve arg request.query.text arg request.query.rank arg label"
                        " -- ./app")
    assert record["args"] == ["select 1", -5, "main"]


def test_a_generic_function_of_go(m):
    words = "':main.serve*' arg request.query.text arg request.query.rank arg label arg extra"
    [record] = trace(m, f"{words} -- explained_go")
    assert record["args"] == ["select 1", -5, "main", -7]
    [row] = profile(m, "':main.serve*' by_arg 1 runs -- explained_go")
    assert "write request in place of 1" in note_text(row, "arg_differs")


@pytest.mark.on("arm64-6.12", "x86_64-6.1")
def test_a_kernel_function(m):
    records = trace(m, "func vfs_write arg file.f_path.dentry.d_name.name:str arg count"
                       " arg file.f_inode.i_sb.s_type.name arg file.f_inode.i_size arg buf"
                       " -- sh -c 'printf first >note; printf more >>note'")
    assert [(size, kind, before, text[:size]) for name, size, kind, before, text
            in (record["args"] for record in records) if name == "note"] == [
        (5, "tmpfs", 0, "first"), (4, "tmpfs", 5, "more")]
