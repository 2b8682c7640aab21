# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What `budget` costs its target and how close its estimates are, beside no probes and funclatency.

Arguments name the parts to run: fixtures, postgres, xdp. bench_budget_servers.py has wide patterns.
"""

import sys
from statistics import median

import guest
from jobs import Job, begin
from peers import lacks, under_funclatency
from rows import Row, by_metric, by_name, holds, profile
from software import Postgres, transactions
from table import Table
from uprobes import hot_counts

TRIES = 10
TWIN_TRIES = 3
HOT_SECONDS = 5
POSTGRES_TRIES = 5
XDP_RUNS = 100_000_000


def error_of(row: Row, truth: float) -> float:
    """A count that is absent is taken to be wholly wrong."""
    return 100 * abs(float(row["run_cnt"] or 0) / truth - 1)


def add_counts(table: Table, title: str, pairs: list[tuple[Row, float]]) -> None:
    """Each pair is a row and its true count."""
    errors = [error_of(row, truth) for row, truth in pairs]
    held = sum("run_cnt_ci95" in row and holds(row, truth) for row, truth in pairs)
    table.add(f"{title}: error of the count, median", median(errors), "%", at_most=10)
    table.add(f"{title}: counts within 10%", sum(each <= 10 for each in errors), f"of {len(pairs)}")
    table.add(f"{title}: intervals that hold it", held, f"of {len(pairs)}",
              at_least=0.85 * len(pairs))


def beside_twin(m: guest.Machine, names: str) -> tuple[int, int]:
    """CPU time with and without probes, at once on one CPU, whose pace varies by more than 3%."""
    command = f"taskset -c 1 ./hot {HOT_SECONDS} {names}"
    selectors = " ".join(f"./hot:{name}" for name in names.split())
    twin = Job(m, command)
    profile(m, f"{selectors} time budget 2% method uprobe -- {command}")
    twin.wait()
    return hot_counts(m.read("out"))["cpu_ns"], hot_counts(twin.out())["cpu_ns"]


def try_hot(table: Table, m: guest.Machine, title: str,
            names: str) -> list[tuple[dict[str, Row], dict[str, int]]]:
    """The rows and the truth of each try."""
    selectors = " ".join(f":{name}" for name in names.split())
    tries = []
    for _ in range(TRIES):
        rows = profile(m, f"{selectors} time budget 2% method uprobe"
                          f" -- ./hot {HOT_SECONDS} {names} timed")
        tries.append((by_name(rows), hot_counts(m.read("out"))))
    twins = [beside_twin(m, names) for _ in range(TWIN_TRIES)]
    alone = [without for _, without in twins]
    first = names.split()[0]
    table.add(f"{title}: CPU time without probes", median(alone) / 1e9, "s")
    table.add(f"{title}: added, at most",
              100 * max(probed / without - 1 for probed, without in twins), "%", at_most=3)
    table.add(f"{title}: used, by its own account",
              100 * median(rows[first]["budget"]["used"] for rows, _ in tries), "%")
    if not lacks(m, "funclatency"):
        printed, _ = under_funclatency(m, f"hot:{first}", f"./hot {HOT_SECONDS / 50} {names}")
        table.add(f"{title}: added by funclatency",
                  100 * (50 * hot_counts(printed)["cpu_ns"] / median(alone) - 1), "%")
    add_counts(table, title, [(rows[first], truth[first]) for rows, truth in tries])
    return tries


def add_fixtures(table: Table, m: guest.Machine) -> None:
    m.sh("cp $FIXTURES/hot .")
    tries = try_hot(table, m, "12 us in a loop", "keyed rare uneven")
    table.add("12 us: error of the median, at most",
              max(100 * abs(rows["keyed"]["per_run"]["p50"] / (4 * truth["medium_ns"]) - 1)
                  for rows, truth in tries), "%", at_most=33)
    table.add("10 calls a second: tries that measured every call",
              sum(rows["rare"]["measured_cnt"] == truth["rare"] for rows, truth in tries),
              f"of {TRIES}", at_least=TRIES)
    costs = [rows["uneven"]["per_run"] for rows, _ in tries]
    table.add("1 ms or 50 ms: tries that show both",
              sum(cost["min"] < 2e6 and cost["p90"] > 49e6 and 24e6 < cost["mean"] < 28e6
                  for cost in costs), f"of {TRIES}", at_least=TRIES)


def add_postgres(table: Table, m: guest.Machine) -> None:
    """Its backends begin and end during the run, and switch context for each statement."""
    postgres = Postgres(m)
    pairs: list[tuple[Row, float]] = []
    for _ in range(POSTGRES_TRIES):
        job = begin(m, f"-j uprobe profile :PortalRun time budget 2% pid {postgres.pid}")
        statements = transactions(m.sh(f"{postgres.pgbench} -c 4 -T 6").out)
        pairs.append((job.finish()[0], statements))
    postgres.stop()
    table.add("PostgreSQL: used, by its own account",
              100 * median(row["budget"]["used"] for row, _ in pairs), "%")
    add_counts(table, "PostgreSQL, PortalRun", pairs)


def add_xdp(table: Table, m: guest.Machine) -> None:
    """This guest has one CPU, and an instruction takes a nanosecond, whoever runs it."""
    m.sh("progtool load known k xdp_50")
    alone = float(m.sh(f"progtool time progtool loop k/xdp_50 {XDP_RUNS}", 600).err)
    row = by_metric(m.rows(
        "bpfprof -j prog profile name xdp_50 cycles instructions budget 1% --"
        f" sh -c 'progtool time progtool loop k/xdp_50 {XDP_RUNS} >out 2>seconds'",
        600))["instructions"]
    table.add("instructions without probes", alone, "billion")
    table.add("added, bpfprof's own included", 100 * (float(m.read("seconds")) / alone - 1), "%",
              at_most=2)
    table.add("used, by its own account", 100 * row["budget"]["used"], "%")
    table.add("p50", row["per_run"]["p50"], "instructions", at_least=50, at_most=50)


def main() -> None:
    parts = {"fixtures": (add_fixtures, "host"), "postgres": (add_postgres, "host"),
             "xdp": (add_xdp, "arm64-6.12")}
    for name in sys.argv[1:] or parts:
        add, machine = parts[name]
        with guest.start(machine) as m, Table(f"budget: {name}", machine) as table:
            add(table, m)


if __name__ == "__main__":
    main()
