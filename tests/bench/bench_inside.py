# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The CPU time that `inside` costs the target. Runs with and without it take turns.

With --short, it only shows that it works.
"""

import statistics
import sys

import guest
from table import Table

PAIRS = 1 if "--short" in sys.argv else 11


def pairs(m: guest.Machine, method: str, work: str) -> list[tuple[float, ...]]:
    return [tuple(float(m.sh(f"bpfprof -o /dev/null uprobe trace :handle method {method}"
                             f" above time 10ms {words} -- stalls {work}").out)
                  for words in ("", "inside")) for _ in range(PAIRS)]


def add_ratio(table: Table, figure: str, timed: list[tuple[float, ...]], goal: int | None) -> None:
    table.add(figure, statistics.median(alone for alone, _ in timed), "ns")
    table.add("  what 'inside' adds to it",
              100 * statistics.median(both / alone - 1 for alone, both in timed), "%", at_most=goal)


def main() -> None:
    with guest.start("host") as m, Table("trace with inside", "host") as table:
        add_ratio(table, "a fast call, method uprobe", pairs(m, "uprobe", "calls 30000"), 10)
        add_ratio(table, "a fast call, method patch", pairs(m, "patch", "calls 5000000"), 10)
        table.add("CPU time that the samples take", 100 * statistics.median(
            both - alone for alone, both in pairs(m, "uprobe", "interruptions 500000000")), "%",
            at_most=2)
        add_ratio(table, "two switches between threads, by a pipe",
                  pairs(m, "uprobe", "switches 100000"), None)


if __name__ == "__main__":
    main()
