# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""How long `selftest` takes on this machine, and how close each method comes in it."""

import statistics
import time

import guest
from table import Table

TRIES = 10


def main() -> None:
    with guest.start("host") as m, Table(f"selftest, {TRIES} tries", m.name) as table:
        start = time.monotonic()
        tries = [m.rows("bpfprof -j selftest", check=False) for _ in range(TRIES)]
        table.add("one try", (time.monotonic() - start) / TRIES, "s", at_most=5)
        for rows in zip(*tries):
            figure = f"{rows[0]['method']} {rows[0]['metric']}, measured to true"
            ratios = [row["measured"] / row["expected"] for row in rows if row["measured"]]
            if ratios:
                table.add(figure, statistics.median(ratios), at_least=0.9, at_most=1.1)
            else:
                table.absent(figure, rows[0]["reason"])
        table.add("verdicts that are wrong or noisy", at_most=0, value=sum(
            row["verdict"] in ("wrong", "noisy") for rows in tries for row in rows))


if __name__ == "__main__":
    main()
