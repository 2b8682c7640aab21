# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What linkers and optimizers do to functions: parts, folding, and split debug information."""

import json

import pytest

from functions import listed_by_name, one_line_error
from rows import by_name, codes, counts, note_text, profile

SPLIT = ["split_named", "split_returning", "split_leaf", "split_described"]
INLINES = """int __attribute__((noinline)) leaf(int x) { __asm__ volatile(""); return x + 1; }
inline __attribute__((always_inline)) int middle(int x) { return leaf(x) * 3; }
extern int middle(int);
int main(int count, char **words) { return !middle(count); }
"""
TRACE = "bpfprof -j uprobe trace ./app:leaf stack time -- ./app"


@pytest.mark.on("host", "arm64-6.12")
@pytest.mark.parametrize("mode", ["safe", "fast"])
def test_a_part_is_no_function_whatever_its_name(m, mode):
    rows = by_name(profile(m, f"':split_*' ':tail_*' time exit {mode} -- elf_parts"))
    assert m.read("out") == f"{5 * sum(range(10))}\n"
    callee = rows.pop("tail_callee")
    assert (callee["run_cnt"], "count_only" in codes(callee)) == (10, mode == "fast")
    assert {name: counts(row) for name, row in rows.items()} == dict.fromkeys(
        [*SPLIT, "tail_caller"], (10, 10, {}))


@pytest.mark.parametrize("part", ["split_named.warm", "split_tepid", "split_lukewarm"])
def test_a_part_cannot_be_named(m, part):
    assert "is a part of" in one_line_error(m, f"list elf_parts:{part}")


def test_a_trampoline_that_begins_with_words_pushed_is_no_part(m):
    m.put("app.c", 'void pushes(void); void (*get(void))(void) { return pushes; } int main() {}\n'
          'asm(".type pushes,%function; pushes: .cfi_startproc; .cfi_def_cfa_offset 32; nop; ret;"'
          '".cfi_endproc; .size pushes,.-pushes");')
    m.sh("gcc app.c -o app")
    assert list(listed_by_name(m, "./app:pushes")) == ["pushes"]


def test_functions_that_the_linker_folded(m):
    m.put("app.c", "".join(f"__attribute__((noipa)) int {name}(int x) {{ return x * 7; }}\n"
                           for name in ("rare", "common"))
          + "int main(void) { for (int i = 0; i < 50; i++) common(i); return rare(0); }\n")
    m.sh("gcc -O1 -ffunction-sections -fuse-ld=gold -Wl,--icf=all app.c -o app")
    [row] = profile(m, "./app:rare runs -- ./app")
    assert row["run_cnt"] == 51 and note_text(row, "alias").startswith("common ")
    assert "alias" not in codes(listed_by_name(m, "libc:malloc")["malloc"])


@pytest.mark.parametrize("compiler", ["gcc", "gcc -gdwarf-4", "clang"])
def test_debug_information_in_dwo_files(m, compiler):
    m.put("app.c", INLINES)
    m.sh(f"{compiler} -O1 -g -gsplit-dwarf -c app.c && {compiler} app.o -o app && test -e app.dwo")
    result = m.sh(TRACE)
    assert json.loads(result.out)["stack"][:2] == [
        {"name": "middle", "source": "app.c:2"}, {"name": "main", "source": "app.c:4"}]
    assert "cannot read" not in result.err
    assert "inlined" in codes(listed_by_name(m, "./app:middle")["middle"])


@pytest.mark.parametrize("build, says", [
    ("gcc -O1 -g -gsplit-dwarf app.c -o app && rm *.dwo", "app.dwo"),
    ("gcc -O1 -g -gsplit-dwarf -c app.c && gcc app.o -o app && rm app.dwo && mkfifo app.dwo",
     "app.dwo"),
    ("gcc -O1 -gdwarf-4 -gsplit-dwarf app.c -o app && dwp -e app && rm *.dwo", ".dwp"),
    ("gcc -O1 -g app.c -o app && objcopy --compress-debug-sections=zstd app", "zstd"),
], ids=["missing", "fifo", "dwp", "zstd"])
def test_debug_information_is_read_or_said_to_be_unreadable(m, build, says):
    """Which of the two depends on the version of elfutils."""
    m.put("app.c", INLINES)
    m.sh(build)
    result = m.sh(TRACE)
    first = json.loads(result.out)["stack"][0]
    if first != {"name": "middle", "source": "app.c:2"}:
        assert first == {"name": "main", "source": None}
        assert "cannot read" in result.err and says in result.err
