# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The table that each benchmark prints: a figure, its goal, and whether the goal is met.

    with Table("Cost of a probe", "arm64-6.12") as table:
        table.add("time only", 712, "instructions", at_most=800)
        table.add("bpftool", 1257, "instructions")

A missed goal is a finding to report, so it does not change the exit status.
"""


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 or value == int(value) else f"{value:.3g}"


class Table:
    def __init__(self, title: str, machine: str = "") -> None:
        self.title = f"{title} ({machine})" if machine else title
        self.rows = [("figure", "measured", "goal", "")]

    def add(self, figure: str, value: float, unit: str = "", *, at_most: float | None = None,
            at_least: float | None = None) -> None:
        goals = []
        if at_least is not None:
            goals.append((f">= {number(at_least)}", value >= at_least))
        if at_most is not None:
            goals.append((f"<= {number(at_most)}", value <= at_most))
        verdict = "met" if all(met for _, met in goals) else "MISSED"
        self.rows.append((figure, f"{number(value)} {unit}".strip(),
                          ", ".join(text for text, _ in goals), verdict if goals else ""))

    def absent(self, figure: str, reason: str) -> None:
        self.rows.append((figure, "-", "", f"not measured: {reason}"))

    def print(self) -> None:
        widths = [max(map(len, column)) for column in zip(*self.rows)]
        print(f"\n{self.title}")
        for row in self.rows:
            cells = (cell.ljust(width) for cell, width in zip(row, widths))
            print(f"  {'  '.join(cells)}".rstrip(), flush=True)

    def __enter__(self) -> "Table":
        return self

    def __exit__(self, *exception: object) -> None:
        self.print()
