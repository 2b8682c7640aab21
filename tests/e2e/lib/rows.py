# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Getting the rows of a profile, and reading them."""

import json
import re
from typing import Any

from guest import Machine

Row = dict[str, Any]


def kind_of(words: str) -> str:
    first = words.split()[0]
    return "uprobe" if ":" in first or first == "span" else "kernel" if first == "func" else "prog"


def every_run(words: str) -> str:
    """Adds `every 1`, unless the words choose otherwise. In an emulated guest a few hundred runs
    make a target hot, so which runs are measured by default would depend on the machine's speed."""
    return words if re.search(r"\b(every|budget) ", words.split(" -- ")[0]) else f"every 1 {words}"


def trace(m: Machine, words: str) -> list[Row]:
    """The records of the `trace` command that the words begin with a target of."""
    m.sh(f"bpfprof -j -o records {kind_of(words)} trace {words} >out", 180)
    return [m.validate(json.loads(line)) for line in m.read("records").splitlines()]


def callers(record: Row) -> list[str]:
    return [frame["name"] for frame in record["stack"]]


def inside_ns(record: Row, state: str, *functions: str) -> int:
    """The time of a call in that state, with all those functions on the stack."""
    return sum(stack["value"] for stack in record["inside"]["stacks"]
               if stack["state"] == state and set(functions) <= set(callers(stack)))


def entries(row: Row, view: str, key: str = "name") -> dict[Any, int]:
    """The runs of each entry of a breakdown, which must add up to the row's."""
    assert sum(entry["run_cnt"] for entry in row[view]) == row["run_cnt"]
    assert len({entry[key] for entry in row[view]}) == len(row[view])
    return {entry[key]: entry["run_cnt"] for entry in row[view]}


def profile(m: Machine, words: str, script: str = "", launcher: str = "bpfprof") -> list[Row]:
    """The rows of the `profile` command that the words begin with a target of.

    A shell script becomes the COMMAND. What COMMAND printed is in the file `out`.
    """
    kind = kind_of(words)
    if kind != "uprobe":
        words = every_run(words)
    if script:
        m.put("workload", script)
        words += " -- sh -e workload"
    rows: list[Row] = m.rows(f"{launcher} -j -o rows {kind} profile {words} >out && cat rows", 180)
    return rows


def json_lines(m: Machine, text: str) -> list[Row]:
    """The rows of all intervals."""
    return [row for line in text.splitlines() for row in m.validate(json.loads(line))]


def by_name(rows: list[Row], metric: str | None = None) -> dict[str, Row]:
    return {row["target"]["name"]: row for row in rows if metric in (None, row["metric"])}


def by_metric(rows: list[Row]) -> dict[str, Row]:
    assert len({row["metric"] for row in rows}) == len(rows)
    return {row["metric"]: row for row in rows}


def codes(row: Row) -> set[str]:
    return {note["code"] for note in row["notes"]}


def note_text(row: Row, code: str) -> str:
    [text] = [note["text"] for note in row["notes"] if note["code"] == code]
    return str(text)


def counts(row: Row) -> tuple[int, int, dict[str, int]]:
    return row["run_cnt"], row["measured_cnt"], row["lost"]


def adds_up(row: Row) -> bool:
    """Every run was measured or is accounted for."""
    return bool(row["measured_cnt"] + sum(row["lost"].values()) == row["run_cnt"])


def holds(row: Row, runs: float) -> bool:
    """Whether the interval of an estimated count has that many runs in it."""
    low, high = row["run_cnt_ci95"]
    return bool(low <= runs <= high)
