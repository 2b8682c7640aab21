# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`method patch` beside the unprobed run, uftrace and funclatency: what it costs, and its error.

The runs of one comparison take turns, and each figure is a median. With --short, it only shows that
it works.
"""

import json
import sys
from statistics import median

import guest
from jobs import begin
from peers import lacks, under_funclatency
from rows import profile
from software import BUILT, Redis, cpu_seconds
from table import Table

SHORT = "--short" in sys.argv
REPEATS = 1 if SHORT else 7
ROUNDS = 20
CHILDREN = 10 if SHORT else 200
REQUESTS = 2_000 if SHORT else 40_000


def round_ns(m: guest.Machine, launcher: str) -> float:
    return float(m.sh(f"{launcher} ./sql {ROUNDS} >out; cat out").out.split()[1])


def add_sqlite(table: Table, m: guest.Machine) -> None:
    m.copy(BUILT / "sql")
    launchers = {words: f"bpfprof -j -o rows uprobe profile ':*' {words} --"
                 for words in ("time", "runs")}
    if not lacks(m, "uftrace"):
        launchers["uftrace"] = "rm -rf trace; uftrace record -d trace --no-libcall -P ."
    added: dict[str, list[float]] = {name: [] for name in launchers}
    alone = []
    for _ in range(REPEATS):
        alone.append(round_ns(m, ""))
        for name, launcher in launchers.items():
            added[name].append(round_ns(m, launcher) - alone[-1])
    calls = sum(row["run_cnt"] or 0 for row in json.loads(m.read("rows"))) / ROUNDS
    costs = {name: median(values) / calls for name, values in added.items()}
    table.add("SQLite, unprobed", median(alone) / calls, "ns a call")
    for name, cost in costs.items():
        table.add(f"SQLite, every function: {name}", cost, "ns a call")
    for name, goal in ("time", 0.4), ("runs", 0.05):
        if "uftrace" in costs:
            table.add(f"SQLite: {name} / uftrace", costs[name] / costs["uftrace"], at_most=goal)
        else:
            table.absent(f"SQLite: {name} / uftrace", lacks(m, "uftrace"))


def added_by_threads(m: guest.Machine, threads: int) -> float:
    command = f"./tallied chain 1 20000 {threads}"
    profile(m, f":chain time -- {command}")
    return float(m.read("out")) - float(m.sh(command).out)


def add_threads(table: Table, m: guest.Machine) -> None:
    """Two processes share a core's units as two threads do, and nothing else."""
    one = median(added_by_threads(m, 1) for _ in range(REPEATS))
    two = median(added_by_threads(m, 2) for _ in range(REPEATS))
    other = int(m.sh("bpfprof uprobe profile :chain -- ./tallied chain 1 99999999 >/dev/null 2>&1 &"
                     " echo $!").out)
    beside = median(added_by_threads(m, 1) for _ in range(REPEATS))
    m.sh(f"kill {other}; while kill -0 {other} 2>/dev/null; do sleep 0.05; done")
    table.add("one function: one thread", one, "ns a call")
    table.add("one function: one thread, beside another process", beside, "ns a call")
    table.add("one function: each of two threads", two, "ns a call")
    table.add("one function: two threads / one", two / one, at_most=1.1)
    if lacks(m, "funclatency"):
        table.absent("one function: funclatency", lacks(m, "funclatency"))
        return
    seen, _ = under_funclatency(m, "tallied:chain", "./tallied chain 1 1000")
    table.add("one function: funclatency", float(seen), "ns a call")


def add_errors(table: Table, m: guest.Machine) -> None:
    step_ns = float(m.sh("./tallied chain 10000 20").out) / 10000
    for wanted_ns, title in (100, "100 ns"), (1000, "1 us"), (100_000, "100 us"):
        command = f"./tallied chain {round(wanted_ns / step_ns)} {max(200_000 // wanted_ns, 10)}"
        truths, errors = [], []
        for _ in range(REPEATS):
            truths.append(float(m.sh(command).out))
            errors.append(profile(m, f":chain time -- {command}")[0]["per_run"]["p50"] - truths[-1])
        bound = 20 + 0.05 * median(truths)
        table.add(f"{title}: unprobed", median(truths), "ns")
        table.add(f"{title}: error of the median", median(errors), "ns", at_least=-bound,
                  at_most=bound)


def add_redis(table: Table, m: guest.Machine) -> None:
    redis = Redis(m)

    def cost() -> float:
        before = cpu_seconds(m, redis.pid)
        m.sh(f"{redis.benchmark} -n {REQUESTS} -c 8 -t set,get,incr,lpush,rpop,sadd,hset", 300)
        return cpu_seconds(m, redis.pid) - before

    ratios = []
    cost()
    for _ in range(REPEATS):
        alone = cost()
        job = begin(m, f"-j uprobe profile ':*Command' time method patch pid {redis.pid}")
        ratios.append(cost() / alone)
        assert job.stop() == 0
    table.add("Redis, ':*Command' by pid: more CPU time", 100 * (median(ratios) - 1), "%",
              at_most=8)


def add_children(table: Table, m: guest.Machine) -> None:
    def each_us(launcher: str, body: str) -> float:
        m.put("loop", f"start=$EPOCHREALTIME; for i in $(seq {CHILDREN}); do {body}; done\n"
                      "echo $start $EPOCHREALTIME >times")
        m.sh(f"{launcher} bash loop")
        start, end = map(float, m.read("times").split())
        return (end - start) * 1e6 / CHILDREN

    for title, body in ("a fork", "(:)"), ("a program", "/bin/true"):
        table.add(f"{title}: unprobed", median(each_us("", body) for _ in range(REPEATS)), "us")
        for words in "libc:exit", "'libc:*'", "libc:exit method uprobe":
            launcher = f"bpfprof -o rows uprobe profile {words} --"
            table.add(f"{title}: {words}", median(each_us(launcher, body) for _ in range(REPEATS)),
                      "us")


def main() -> None:
    with guest.start("host") as m, Table("method patch", "host") as table:
        m.sh("cp $FIXTURES/tallied .")
        for add in add_sqlite, add_threads, add_errors, add_redis, add_children:
            add(table, m)


if __name__ == "__main__":
    main()
