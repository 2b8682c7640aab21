# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The rate that `uprobe trace` holds without a drop, and how well `above` picks out slow calls.

Each run sends many times what the buffers hold. With --short, it only shows that it works.
"""

import json
import re
import statistics
import sys

import guest
from table import Table

SHORT = "--short" in sys.argv
CALLS = 20_000 if SHORT else 1_000_000
# The first rate is more than the fixture can reach, so it runs flat out.
RATES = (10**9, 400_000, 200_000, 150_000, 110_000, 50_000)


def held_rate(m: guest.Machine, form: str) -> int:
    """Calls a second in the fastest run to a file that lost no record."""
    for rate in RATES:
        result = m.sh(f"bpfprof --format {form} -o records uprobe trace :work exit fast time"
                      f" -- where_app paced {CALLS} {rate}; rm records", timeout=120)
        if f"{CALLS} records written, 0 dropped" in result.err:
            return int(result.out)
    return 0


def add_above(table: Table, m: guest.Machine) -> None:
    out = m.sh("bpfprof -j uprobe trace :work exit fast above time 1ms"
               " -- where_app slow 100000 7").out
    found = {json.loads(line)["ret"] for line in out.splitlines()}
    slow = {100_000 // 7 * (i + 1) - 1 for i in range(7)}
    table.add("slow calls kept by 'above', of 7 in 100,000", len(found & slow), at_least=7)
    table.add("other calls kept", len(found - slow), at_most=5)


def add_stack(table: Table, m: guest.Machine) -> None:
    """Only a call that is sent has its stack copied. The two take turns, as the pace drifts."""
    for mode in "safe", "fast":
        ratios = []
        for _ in range(3 if SHORT else 21):
            alone, with_stack = (
                float(m.sh(f"bpfprof -o /dev/null uprobe trace :leaf exit {mode} above time 1ms"
                           f" {words} -- explained timed 3000").out) for words in ("", "stack"))
            ratios.append(with_stack / alone)
        table.add(f"a fast call under 'above', exit {mode}", alone, "ns")
        table.add("  what 'stack' adds to it", 100 * (statistics.median(ratios) - 1), "%",
                  at_most=5)


def add_memory(table: Table, m: guest.Machine) -> None:
    out = m.sh("bpfprof -j -o /dev/null uprobe trace where_app:work exit fast time -- sh -c '"
               f"for calls in 10000 {CALLS}; do where_app slow $calls 0; sleep 0.3;"
               " grep RssAnon /proc/$PPID/status; done'", timeout=120).out
    first, later = map(int, re.findall(r"\d+", out))
    table.add(f"heap growth over {CALLS:,} records", later - first, "kB", at_most=100)


def main() -> None:
    with guest.start("host") as m, Table("uprobe trace", "host") as table:
        m.method = "uprobe"
        for form in "json", "text", "csv", "perfetto":
            table.add(f"{form}, exit fast, no drops", held_rate(m, form), "records/s",
                      at_least=100_000)
        add_above(table, m)
        add_stack(table, m)
        add_memory(table, m)


if __name__ == "__main__":
    main()
