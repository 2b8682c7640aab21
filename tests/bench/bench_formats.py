# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The CPU time of whole commands in each format, on a small input and a large one.

With --short, it only shows that it works.
"""

import sys

import guest
from table import Table

SIZES = (10,) if "--short" in sys.argv else (10, 10_000)
TABLES = "text json csv html"
STACKS = "folded svg pprof"


def build(m: guest.Machine, count: int) -> None:
    """Each function calls two others, so that the tree has one frame for each."""
    m.put("app.c", "volatile int sink;\n" + "".join(
        f"void f{i}(void) {{ sink++; "
        + "".join(f"f{callee}(); " for callee in (2 * i + 1, 2 * i + 2) if callee < count) + "}\n"
        for i in reversed(range(count))) + "int main(void) { for (int i = 10; i--;) f0(); }\n")
    m.sh("gcc app.c -o app", timeout=300)


def cpu_ms(m: guest.Machine, form: str, words: str) -> float:
    m.put("command", f"TIMEFORMAT='%U %S'; time bpfprof --format {form} -o out {words} 2>/dev/null")
    return 1000 * sum(map(float, m.sh("bash command", timeout=300).err.split()))


def main() -> None:
    functions = "':f[0-9]*' method patch time -- ./app"
    commands = {
        f"uprobe profile {functions}": f"{TABLES} markdown prometheus {STACKS}",
        f"uprobe trace {functions}": f"{TABLES} perfetto",
        "uprobe list './app:f*'": "text json csv",
        "diff saved saved": f"{TABLES} markdown",
    }
    with guest.start("host") as m, Table("CPU time of each format", "host") as table:
        for count in SIZES:
            build(m, count)
            m.sh(f"bpfprof -j -o saved uprobe profile {functions}")
            for words, forms in commands.items():
                name = words.split(" '")[0].removesuffix(" saved saved")
                for form in forms.split():
                    table.add(f"{name}, {count:,} functions, {form}", cpu_ms(m, form, words), "ms")


if __name__ == "__main__":
    main()
