# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""bpfprof's times on real software, and its account of its own cost, against independent figures.

Runs with and without probes take turns, and each figure is the median of its runs.
"""

import json
import re
from statistics import median
from typing import Callable

import guest
from jobs import begin
from programs import info, make_veth
from rows import Row, profile
from software import BUILT, SOURCES, Agent, Postgres, Redis, cpu_seconds
from table import Table
from uprobes import slowdown_seconds

REPEATS = 7
REQUESTS = 30_000
# Runs a command, and adds the CPU time of it and its descendants to the file `cpu`.
TIMED = "bash -c 'TIMEFORMAT=\"%3U %3S\"; { time \"$@\" 2>&3; } 3>&2 2>cpu' -"


def add_ratio(table: Table, title: str, pairs: list[tuple[float, float]], unit: str,
              reference: str, within: float | None = None) -> None:
    """Each pair is bpfprof's figure and the reference's."""
    table.add(f"{title}: bpfprof", median(ours for ours, _ in pairs), unit)
    table.add(f"{title}: {reference}", median(theirs for _, theirs in pairs), unit)
    table.add(f"{title}: ratio", median(ours / theirs for ours, theirs in pairs),
              at_least=within and 1 - within, at_most=within and 1 + within)


def add_slowdown(table: Table, title: str, run: Callable[[bool], tuple[float, float]]) -> None:
    """`run` gives the note's figure and the true one, in seconds, with probes or without."""
    pairs = []
    for _ in range(REPEATS):
        (_, alone), (noted, probed) = run(False), run(True)
        pairs.append((1e3 * noted, 1e3 * (probed - alone)))
    add_ratio(table, f"slowdown, {title}", pairs, "ms", "really added", within=1 / 3)


def first_row(m: guest.Machine, name: str) -> Row:
    row: Row = json.loads(m.read(name))[0]
    return row


def add_redis(table: Table, m: guest.Machine) -> None:
    redis = Redis(m)
    # Each on a CPU of its own, or the server's CPU time depends on how the two happen to meet.
    m.sh(f"taskset -apc 0 {redis.pid}; {redis.benchmark} -t lpush -n 1000")

    def load(tests: str, words: str) -> tuple[float, list[Row]]:
        """The server's CPU time, and the rows if there are words."""
        job = begin(m, f"-j uprobe profile {words} time pid {redis.pid}") if words else None
        before = cpu_seconds(m, redis.pid)
        m.sh(f"taskset -c 1 {redis.benchmark} -n {REQUESTS} -c 4 -P 16 {tests}")
        used = cpu_seconds(m, redis.pid) - before
        return used, job.finish() if job else []

    def slowdown(tests: str, words: str) -> Callable[[bool], tuple[float, float]]:
        def run(probed: bool) -> tuple[float, float]:
            used, rows = load(tests, words if probed else "")
            return slowdown_seconds(rows[0])[0] if probed else 0, used
        return run

    lrange = "lrange mylist 0 599"
    add_slowdown(table, "Redis GET and SET, ':*Command'", slowdown("-t get,set", "':*Command'"))
    add_slowdown(table, "Redis LRANGE of 100", slowdown("lrange mylist 0 99", ":lrangeCommand"))
    pairs = []
    for _ in range(REPEATS):
        m.sh(f"{redis.cli} config resetstat")
        load(lrange, "")
        stats = redis.stats()["lrange"]
        _, [row] = load(lrange, ":lrangeCommand")
        pairs.append((row["per_run"]["mean"] / 1e3, stats.microseconds / stats.calls))
    add_ratio(table, "Redis LRANGE of 600", pairs, "us", "commandstats, unprobed", within=1 / 3)


def add_tails(table: Table, m: guest.Machine) -> None:
    def run(probed: bool) -> tuple[float, float]:
        if not probed:
            return 0, float(m.sh("./tails 20000").out.split()[1])
        [row] = profile(m, ":reply time -- ./tails 20000")
        return slowdown_seconds(row)[0], float(m.read("out").split()[1])

    m.sh("cp $FIXTURES/tails .")
    add_slowdown(table, "a function that ends in a shared callee", run)


def add_lua(table: Table, m: guest.Machine) -> None:
    def run(probed: bool) -> tuple[float, float]:
        command = f"{TIMED} ./lua work.lua 10"
        noted = 0.0
        if probed:
            noted = slowdown_seconds(profile(m, f"'./lua:*' time -- {command}")[0])[0]
        else:
            m.sh(command)
        return noted, sum(map(float, m.read("cpu").split()))

    m.copy(BUILT / "lua")
    m.copy(SOURCES / "work.lua")
    add_slowdown(table, "Lua, ':*'", run)


def add_forks(table: Table, m: guest.Machine) -> None:
    """Children wait for their probes, so this is elapsed time."""
    def run(probed: bool) -> tuple[float, float]:
        noted = sum(slowdown_seconds(profile(m, "'libc:*' time -- sh forks")[0])) if probed else 0
        began, ended = map(float, (m.read("out") if probed else m.sh("sh forks").out).split())
        return noted, ended - began

    m.put("forks", "date +%s.%N; for n in 1 2 3 4 5 6 7 8 9 10; do /bin/true; done; date +%s.%N")
    add_slowdown(table, "10 forks, 'libc:*'", run)


def add_idlers(table: Table, m: guest.Machine) -> None:
    def add(title: str, idlers: int, within: float | None) -> None:
        m.put("script", f"for n in $(seq {idlers}); do sleep 600 & all=\"$all $!\"; done\n"
                        "./stopwatch busy 5000; kill $all 2>/dev/null; wait")
        pairs = [(profile(m, "./stopwatch:busy time -- sh script")[0]["per_run"]["p50"],
                  float(m.sh("./stopwatch busy 5000").out)) for _ in range(3)]
        add_ratio(table, title, pairs, "ns", "its own clock, unprobed", within)

    m.sh("cp $FIXTURES/stopwatch .")
    add("a 3 us function, alone", 0, 1 / 3)
    add("beside 1,000 idle descendants", 1000, 1 / 3)
    m.sh("./stopwatch busy 10000000 >/dev/null 2>&1 & sleep 0.1; kill -STOP $!")
    add("the same, and another process runs the file", 1000, None)


def add_postgres(table: Table, m: guest.Machine) -> None:
    postgres = Postgres(m)
    m.put("select.sql", "SELECT sum(n) FROM generate_series(1, 20000) n;\n")
    pairs = []
    for _ in range(REPEATS):
        [row] = profile(m, f":PortalRun time pid {postgres.pid} -- {postgres.pgbench} -t 200")
        [latency] = re.findall(r"latency average = ([\d.]+) ms", m.read("out"))
        pairs.append((row["per_run"]["mean"] / 1e6, float(latency)))
    postgres.stop()
    add_ratio(table, "PostgreSQL's PortalRun", pairs, "ms", "pgbench's whole latency", within=1 / 3)


def add_go(table: Table, m: guest.Machine) -> None:
    m.copy(BUILT / "server_newest", "server")
    pairs = []
    for _ in range(REPEATS):
        [row] = profile(m, ":main.work time -- ./server 200")
        unprobed_ns = int(m.sh("./server 200").out.split()[1])
        pairs.append((row["per_run"]["mean"] / 1e3, unprobed_ns / 1e3))
    add_ratio(table, "Go's main.work", pairs, "us", "its own clock, unprobed", within=1 / 3)


def add_programs(table: Table, m: guest.Machine) -> None:
    """The kernel's figure includes its own reading of the clock, which bpfprof takes off."""
    def add(title: str, prog_id: int, command: str) -> None:
        pairs = []
        for _ in range(REPEATS):
            before = info(m, prog_id)
            m.sh(f"progtool stats bpfprof -j -o rows prog profile id {prog_id} time -- {command}")
            after = info(m, prog_id)
            pairs.append((first_row(m, "rows")["per_run"]["mean"],
                          (after["run_time_ns"] - before["run_time_ns"]) /
                          (after["run_cnt"] - before["run_cnt"])))
        add_ratio(table, title, pairs, "ns", "the kernel's statistics, uncorrected")

    m.sh("cp $FIXTURES/calls app")
    add("funclatency's entry program", Agent(m, "funclatency", "$PWD/app:work", "Tracing").ids[0],
        "./app work 50000")
    inside = make_veth(m)
    m.sh(f"{inside} xdp-filter load far")
    attached = json.loads(m.sh(f"{inside} ip -j link show far").out)[0]["xdp"]["prog"]["id"]
    add("xdp-filter", attached, f"{inside} progtool send near 50000")


def main() -> None:
    with Table("Real software", "host") as table:
        for add in (add_redis, add_tails, add_lua, add_forks, add_idlers, add_postgres, add_go,
                    add_programs):
            with guest.start("host") as m:
                m.method = "uprobe"
                add(table, m)


if __name__ == "__main__":
    main()
