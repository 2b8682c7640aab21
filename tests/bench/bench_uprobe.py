# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`uprobe profile` beside funclatency and bpftrace: many functions, the cost of a call, accuracy.

The peers probe a private copy of each fixture. With --short, it only shows that it works.
"""

import json
import re
import sys
from statistics import median
from typing import Any

import guest
from jobs import begin
from peers import lacks, timed, under_funclatency
from rows import profile
from table import Table

SHORT = "--short" in sys.argv
CALLS = 5_000 if SHORT else 50_000
REPEATS = 1 if SHORT else 7
FEW = 5 if SHORT else 100


def kernel_kb(meminfo: str) -> int:
    return sum(map(int, re.findall(r"^(?:SUnreclaim|VmallocUsed|Percpu): *(\d+)", meminfo, re.M)))


def add_many(table: Table, m: guest.Machine) -> None:
    line = "bpfprof -j -o rows uprobe profile ':crowd_[0-9]*' time -- ./crowd"
    before = kernel_kb(m.sh("cat /proc/meminfo").out)
    during = kernel_kb(m.sh(f"{line} cat /proc/meminfo").out)
    runs = [timed(m, line) for _ in range(REPEATS)]
    assert [row["measured_cnt"] for row in json.loads(m.read("rows"))] == [1] * 10_000
    beyond = median(seconds for seconds, _ in runs) - timed(m, "./crowd")[0]
    user_mb, kernel_mb = max(peak for _, peak in runs) / 1000, (during - before) / 1000
    table.add("10,000 functions: time beyond the command", beyond, "s", at_most=2)
    table.add("10,000 functions: user memory", user_mb, "MB")
    table.add("10,000 functions: kernel memory", kernel_mb, "MB")
    table.add("10,000 functions: both", user_mb + kernel_mb, "MB", at_most=100)


def add_few(table: Table, m: guest.Machine) -> None:
    names = [each["name"] for each in m.rows("bpfprof -j uprobe list './crowd:crowd_1*'")][:FEW]
    selectors = " ".join(f":{name}" for name in names)
    ours = median(timed(m, f"bpfprof uprobe profile {selectors} time -- ./crowd")[0]
                  for _ in range(REPEATS))
    table.add(f"{FEW} functions: bpfprof", ours, "s")
    if lacks(m, "bpftrace"):
        table.absent(f"{FEW} functions: bpftrace", lacks(m, "bpftrace"))
        return
    entries, exits = (",".join(f"{kind}:./crowd:{name}" for name in names)
                      for kind in ("uprobe", "uretprobe"))
    m.put("latency.bt", f"{entries} {{ @start[tid] = nsecs; }} "
                        f"{exits} {{ @ns[probe] = hist(nsecs - @start[tid]); }}")
    theirs = timed(m, "bpftrace -c ./crowd latency.bt")[0]
    table.add(f"{FEW} functions: bpftrace", theirs, "s")
    table.add(f"{FEW} functions: bpfprof / bpftrace", ours / theirs, at_most=0.1)


def probe(m: guest.Machine, function: str, words: str, calls: int = CALLS) -> tuple[float, Any]:
    """What a call took as the program saw it, and the row."""
    [row] = profile(m, f":{function} {words} -- ./stopwatch {function} {calls}",
                    launcher="taskset -c 0 bpfprof")
    assert row["run_cnt"] == calls
    return float(m.read("out")), row


def call_under_funclatency(m: guest.Machine, function: str) -> float:
    seen, calls = under_funclatency(m, f"stopwatch:{function}",
                                    f"taskset -c 0 ./stopwatch {function} {CALLS}")
    assert calls == CALLS, "funclatency did not see every call"
    return float(seen)


def add_cost(table: Table, m: guest.Machine, function: str, title: str, goal: float) -> None:
    """The tools take turns, and each gets its best run: a neighbour on the core only adds time."""
    modes = {"runs alone": "runs", "exit safe": "time", "exit fast": "time exit fast"}
    costs: dict[str, list[float]] = {mode: [] for mode in modes}
    peer = []
    for _ in range(REPEATS):
        for mode, words in modes.items():
            costs[mode].append(probe(m, function, words)[0])
        if not lacks(m, "funclatency"):
            peer.append(call_under_funclatency(m, function))
    for mode in modes:
        table.add(f"{title}: {mode}", min(costs[mode]), "ns a call")
    if not peer:
        table.absent(f"{title}: funclatency", lacks(m, "funclatency"))
        return
    table.add(f"{title}: funclatency", min(peer), "ns a call")
    table.add(f"{title}: exit fast / funclatency", min(costs["exit fast"]) / min(peer),
              at_most=goal)


def add_error(table: Table, m: guest.Machine, function: str, title: str, mode: str) -> None:
    """The truth is what a call takes without probes, less a call of the barest function."""
    def unprobed(name: str) -> float:
        return float(m.sh(f"taskset -c 0 ./stopwatch {name} {CALLS}").out)

    net: list[float] = []
    raw: list[float] = []
    for _ in range(REPEATS):
        truth = max(unprobed(function) - unprobed("bare"), 0)
        for errors, words in (net, f"time exit {mode}"), (raw, f"time exit {mode} raw"):
            errors.append(abs(probe(m, function, words)[1]["per_run"]["p50"] - truth))
    table.add(f"{title}, exit {mode}: error of the median, raw", median(raw), "ns")
    table.add(f"{title}, exit {mode}: corrected / raw", median(net) / median(raw), at_most=1 / 3)


def add_emulated(table: Table, m: guest.Machine) -> None:
    """Another tracer on the same page of code has the kernel step the returns."""
    m.sh("cp $FIXTURES/stopwatch .")
    for function, title in ("framed", "push"), ("bare", "a stepped entry"):
        emulated, stepped = [], []
        for _ in range(REPEATS):
            emulated.append(probe(m, function, "time", CALLS // 10)[0])
            other = begin(m, "uprobe profile ./stopwatch:padded runs pid all")
            stepped.append(probe(m, function, "time", CALLS // 10)[0])
            other.stop()
        table.add(f"{title}: ret emulated", min(emulated), "ns a call")
        table.add(f"{title}: ret stepped", min(stepped), "ns a call")
        table.add(f"{title}: emulated / stepped", min(emulated) / min(stepped), at_most=0.5)


def main() -> None:
    with guest.start("x86_64-newest") as m, Table("exit safe", "x86_64-newest") as table:
        m.method = "uprobe"
        add_emulated(table, m)
    with guest.start("host") as m, Table("uprobe profile", "host") as table:
        m.method = "uprobe"
        m.sh("cp $FIXTURES/crowd_10000 crowd; cp $FIXTURES/stopwatch .")
        add_many(table, m)
        add_few(table, m)
        add_cost(table, m, "framed", "push", 1.05)
        add_cost(table, m, "padded", "endbr64, push", 0.6)
        for function, title in (("framed", "empty, push"), ("bare", "empty, endbr64"),
                                ("busy", "3 us")):
            for mode in "safe", "fast":
                add_error(table, m, function, title, mode)


if __name__ == "__main__":
    main()
