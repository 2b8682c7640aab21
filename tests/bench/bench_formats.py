# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The CPU time of whole commands in each format, on a small input and a large one.

With --short, it only shows that it works.
"""

import sys
import tempfile
import time
from pathlib import Path

import guest
from browser import Browser
from table import Table

SIZES = (10,) if "--short" in sys.argv else (10, 10_000)
TABLES = "text json csv html"
STACKS = "folded svg pprof"
FUNCTIONS = "':f[0-9]*' method patch time -- ./app"


def build_app(m: guest.Machine, count: int) -> None:
    """Each function calls two others, so that the tree has one frame for each."""
    m.put("app.c", "volatile int sink;\n" + "".join(
        f"void f{i}(void) {{ sink++; "
        + "".join(f"f{callee}(); " for callee in (2 * i + 1, 2 * i + 2) if callee < count) + "}\n"
        for i in reversed(range(count))) + "int main(void) { for (int i = 10; i--;) f0(); }\n")
    m.sh("gcc app.c -o app", timeout=300)
    m.sh(f"bpfprof -j -o saved uprobe profile {FUNCTIONS}")


def build_program(m: guest.Machine, count: int) -> None:
    m.put("lines.c", '__attribute__((section("tc"))) int lines(void *skb) {\n'
                     "volatile unsigned sum = 1;\n"
                     + "".join(f"sum += {i + 1};\n" for i in range(count)) + "return 0; }\n")
    m.sh("clang -target bpf -g -O2 -c lines.c -o lines.o; rm -f $BPFFS/lines;"
         "progtool load ./lines.o $BPFFS lines", timeout=300)


def cpu_ms(m: guest.Machine, form: str, words: str) -> float:
    m.put("command", f"TIMEFORMAT='%U %S'; time bpfprof --format {form} -o out {words} 2>/dev/null")
    return 1000 * sum(map(float, m.sh("bash command", timeout=300).err.split()))


def add_commands(table: Table, m: guest.Machine, size: str,
                 commands: dict[str, tuple[str, str]]) -> None:
    """A line has the text format, and the one that takes longest."""
    for name, (words, forms) in commands.items():
        costs = {form: cpu_ms(m, form, f"{name} {words}") for form in forms.split()}
        slowest = max(costs.keys() - {"text"}, key=costs.__getitem__)
        table.add(f"{name}, {size}, text", costs["text"], "ms")
        table.add(f"  the slowest of {len(costs) - 1} others: {slowest}", costs[slowest], "ms")


def seconds_to_open(page: bytes) -> float:
    """Until the first frame is painted."""
    with tempfile.TemporaryDirectory() as directory:
        browser = Browser(Path(directory))
        try:
            began = time.monotonic()
            browser.open(page)
            browser.call("Page.captureScreenshot")
            return time.monotonic() - began
        finally:
            browser.close()


def main() -> None:
    run = "pinned $BPFFS/lines time -- progtool loop $BPFFS/lines 20000 >/dev/null"
    with guest.start("host") as m, Table("CPU time of each format", "host") as table:
        for count in SIZES:
            build_app(m, count)
            add_commands(table, m, f"{count:,} functions", {
                "uprobe profile": (FUNCTIONS, f"{TABLES} markdown prometheus {STACKS}"),
                "uprobe trace": (FUNCTIONS, f"{TABLES} perfetto"),
                "uprobe list": ("'./app:f*'", "text json csv"),
                "diff": ("saved saved", f"{TABLES} markdown")})
            build_program(m, count)
            add_commands(table, m, f"{count:,} lines", {
                "prog profile": (run, f"{TABLES} markdown prometheus {STACKS}"),
                "prog annotate": (run, f"{TABLES} {STACKS}"),
                "prog bench": ("lines.o bpf_instructions by_line", f"{TABLES} markdown {STACKS}")})
        m.sh(f"bpfprof --format html -o page uprobe profile {FUNCTIONS}")
        table.add(f"a page of {SIZES[-1]:,} functions opens in Chromium, elapsed",
                  seconds_to_open(m.read_bytes("page")), "s", at_most=2)


if __name__ == "__main__":
    main()
