# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What bpfprof bills five real agents, against the CPU time that they add to two workloads.

The truth is the workload's own CPU time with the agents, less that without, while no bpfprof runs.
Runs with and without take turns, and each figure is the median of its runs. The workloads stay
on the second CPU, since the agents open their perf events on the first, which makes it untypical.
"""

import json
from dataclasses import dataclass
from itertools import combinations
from statistics import median
from typing import Callable

import guest
from peers import lacks
from software import Agent, Redis, cpu_seconds
from table import Table

REPEATS = 5
TIMED = "taskset -c 1 bash -c 'TIMEFORMAT=\"%3U %3S\"; { time \"$@\" 2>&3; } 3>&2 2>cpu' -"
BILLED = ("value", "value_with_hook", "value_alone")
SCRIPT = "-e 'tracepoint:syscalls:sys_enter_read { @[comm] = count(); }'"


@dataclass
class Workload:
    title: str
    command: str
    function: str  # for funclatency, in a copy of the file that nothing else runs
    server_seconds: Callable[[], float] = lambda: 0.0


def redis(m: guest.Machine) -> Workload:
    server = Redis(m)
    m.sh(f"taskset -a -p -c 1 {server.pid}")
    return Workload("Redis, GET and SET", f"{server.benchmark} -t get,set -c 1 -n 25000",
                    "$PWD/redis-server:processCommand", lambda: cpu_seconds(m, server.pid))


def grep(m: guest.Machine) -> Workload:
    m.sh("mkdir lib; cp -L $(ldd /bin/grep | awk '/libc.so/ { print $3 }') lib")
    return Workload("grep -r in /usr/include",
                    "env LD_LIBRARY_PATH=lib grep -r -q -F -e no_such_text" + " /usr/include" * 5,
                    "$PWD/lib/libc.so.6:fdopendir")


def start(m: guest.Machine, workload: Workload, name: str) -> Agent:
    """opensnoop prints only failed opens, so that printing does not take a CPU of its own."""
    arguments, ready = {"opensnoop": ("-x", "PID"), "syscount": ("", "Tracing"),
                        "runqlat": ("", "Tracing"), "bpftrace": (SCRIPT, "Attaching"),
                        "funclatency": (workload.function, "Tracing")}[name]
    return Agent(m, name, arguments, ready)


def cpu_ms(m: guest.Machine, workload: Workload, launcher: str = "") -> float:
    before = workload.server_seconds()
    m.sh(f"{launcher} {TIMED} {workload.command} >/dev/null", 300, check=False)
    return 1e3 * (sum(map(float, m.read("cpu").split())) + workload.server_seconds() - before)


def added_ms(m: guest.Machine, workload: Workload, names: list[str],
             also: Callable[[], None] = lambda: None) -> list[float]:
    figures = []
    for _ in range(REPEATS):
        alone = cpu_ms(m, workload)
        agents = [start(m, workload, name) for name in names]
        figures.append(cpu_ms(m, workload) - alone)
        also()
        for agent in agents:
            # One that is busy can miss a SIGINT, and what they would print is of no use here.
            m.sh(f"kill -KILL {agent.tool}")
            agent.wait()
    return sorted(figures)


def add_workload(table: Table, m: guest.Machine, workload: Workload, names: list[str]) -> None:
    bills: list[dict[str, list[float]]] = []

    def bill() -> None:
        owners = " ".join(f"owner {name}" for name in names)
        cpu_ms(m, workload, f"bpfprof -j -o rows prog profile {owners} group owner zeros time --")
        bills.append({row["target"]["name"]: [row[field] / 1e6 for field in BILLED]
                      for row in json.loads(m.read("rows"))})

    cpu_ms(m, workload)
    together = median(added_ms(m, workload, names, bill))
    bare, whole = (median(sum(figures[part] for figures in each.values()) for each in bills)
                   for part in (0, 1))
    table.add(f"{workload.title}: without agents", cpu_ms(m, workload), "ms")
    table.add("  all five really add", together, "ms")
    table.add("  billed without hooks, as a share of that", bare / together)
    table.add("  billed with hooks", whole / together, at_least=0.75, at_most=1.25)

    billed = {name: median(each[name][2] for each in bills) for name in names}
    alone = {name: added_ms(m, workload, [name]) for name in names}
    for name in sorted(names, key=billed.__getitem__, reverse=True):
        table.add(f"  {name}: its share beside the others",
                  median(each[name][1] for each in bills), "ms")
        table.add(f"  {name}: value_alone, in the same runs", billed[name], "ms")
        table.add(f"  {name}: adds alone ({alone[name][1]:.0f} to {alone[name][-2]:.0f})",
                  median(alone[name]), "ms")
    # Two agents have an order only if their runs do not overlap, but for the most extreme.
    pairs = [sorted(pair, key=lambda name: median(alone[name])) for pair in combinations(names, 2)]
    clear = [(low, high) for low, high in pairs if alone[low][-2] < alone[high][1]]
    swapped = [100 * (median(alone[high]) - median(alone[low])) / median(alone[high])
               for low, high in clear if billed[low] > billed[high]]
    table.add(f"  of {len(clear)} pairs with a clear order, ranked the wrong way round",
              len(swapped), at_most=0)
    if swapped:
        table.add("  the two of such a pair really differ by at most", max(swapped), "%")


def main() -> None:
    names = ["opensnoop", "syscount", "runqlat", "bpftrace", "funclatency"]
    for make in (redis, grep):
        with Table("The whole cost of agents", "host") as table, guest.start("host") as m:
            missing = [reason for name in names if (reason := lacks(m, name))]
            if missing:
                table.absent("the agents", missing[0])
                return
            m.sh("cd /sys/kernel; [ -e tracing/events ] || mount -t tracefs none tracing")
            add_workload(table, m, make(m), names)


if __name__ == "__main__":
    main()
