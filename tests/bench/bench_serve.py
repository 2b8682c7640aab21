# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What `serve` costs by default, how long a scrape takes, and whether it leaks.

--quick makes a smoke test of it, whose figures mean little.
"""

import json
import statistics
import sys
import time
from pathlib import Path

import guest
from fleet import Exporter, Held, Metrics, probe_memory, unique_prefix
from table import Table

QUICK = "--quick" in sys.argv
SCRAPES = 200 if QUICK else 10_000
IDLE_SECONDS = 2 if QUICK else 20
CHURNING = 100
ARRIVING = 10 if QUICK else 200


def own(exporter: Exporter, name: str) -> float:
    value = Metrics(exporter.get("/metrics")).value(name)
    assert value is not None
    return value


def added_to_a_run(m: guest.Machine, table: Table, repeat: int, unit: str) -> None:
    def duration() -> float:
        script = f"bpftool -j prog run id {held.id} data_in packet repeat {repeat}"
        return float(statistics.median(json.loads(m.sh(script).out)["duration"] for _ in range(5)))

    figure = "added to each run of every program"
    held = Held(m, f"{unique_prefix()}empty")
    m.put("packet", bytes(64))
    without = duration()
    if "run_cnt" in m.sh(f"bpftool prog show id {held.id}").out:
        table.absent(figure, "something else has run-time statistics on")
    else:
        exporter = Exporter(m, f"id {held.id}")
        table.add(figure, duration() - without, unit)
        exporter.stop()
    held.drop()


def cpu_ns(pid: int) -> int:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0])


def at_rest(m: guest.Machine, table: Table, count: int) -> None:
    prefix = unique_prefix()
    held = Held(m, f"{prefix}#", count=count, runs=1)
    exporter = Exporter(m, f"name '{prefix}*'")
    before = cpu_ns(exporter.pid)
    time.sleep(IDLE_SECONDS)
    share = (cpu_ns(exporter.pid) - before) / 1e9 / IDLE_SECONDS
    table.add(f"{count:,} programs: CPU between scrapes", 100 * share, "%")
    table.add(f"{count:,} programs: resident memory",
              own(exporter, "process_resident_memory_bytes") / 2**20, "MiB")
    exporter.stop()
    held.drop()


def under_scrapes(m: guest.Machine, table: Table) -> None:
    prefix = unique_prefix()
    Held(m, f"{prefix}#", count=1000 - CHURNING, runs=1)
    Held(m, f"{prefix}churn", count=CHURNING, runs=1, mode="churn")
    exporter = Exporter(m, f"name '{prefix}*'")
    times, memory, fds = [], [], []
    for _ in range(SCRAPES):
        start = time.perf_counter()
        text = exporter.get("/metrics")
        times.append(1000 * (time.perf_counter() - start))
        process = Metrics(text[text.index("\nprocess_"):])
        memory.append(process.find("process_resident_memory_bytes")[0].value / 1024)
        fds.append(process.find("process_open_fds")[0].value)

    def growth(values: list[float]) -> float:
        """Of the peaks, since idle programs are let go of now and then. A fifth warms up."""
        fifth = SCRAPES // 5
        return max(values[-fifth:]) - max(values[fifth:2 * fifth])

    table.add("scrape of 1,000 programs: median", statistics.median(times), "ms", at_most=100)
    table.add("scrape of 1,000 programs: p99", statistics.quantiles(times, n=100)[98], "ms",
              at_most=100)
    table.add("programs that came and went",
              Metrics(text).find("bpfprof_runs_total", name=f"{prefix}churn")[0].value)
    table.add(f"memory gained over {SCRAPES:,} scrapes", growth(memory), "KiB", at_most=512)
    table.add(f"descriptors gained over {SCRAPES:,} scrapes", growth(fds), at_most=2)


def arriving(m: guest.Machine, table: Table) -> None:
    together, apart = (probe_memory(m, ARRIVING, one_at_a_time) for one_at_a_time in (False, True))
    table.add(f"{ARRIVING} programs at the start: kernel memory", together / 2**20, "MiB")
    table.add(f"{ARRIVING} programs one at a time: kernel memory", apart / 2**20, "MiB")
    table.add("one at a time, to at the start", apart / together, at_most=1.5)


def main() -> None:
    with guest.start("arm64-6.12") as m, Table("The default of serve", m.name) as table:
        # A nanosecond is an instruction there.
        added_to_a_run(m, table, 10_000, "instructions")
    with guest.start("x86_64-6.12") as m, Table("serve method fentry", m.name) as table:
        arriving(m, table)
    with guest.start("host") as m, Table("The default of serve", m.name) as table:
        added_to_a_run(m, table, 1_000_000, "ns")
        at_rest(m, table, 100)
        at_rest(m, table, 1000)
        under_scrapes(m, table)


if __name__ == "__main__":
    main()
