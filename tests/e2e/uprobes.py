# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What the tests of `uprobe profile` share."""

from typing import Any

from guest import Machine

Row = dict[str, Any]

NAP_NS = 20_000_000  # of nap() and burn() in calls.c


def profile(m: Machine, words: str) -> list[Row]:
    """The rows of a run. What COMMAND printed is in the file `out`."""
    rows: list[Row] = m.rows(f"bpfprof -j -o rows uprobe profile {words} >out && cat rows", 120)
    return rows


def by_metric(m: Machine, words: str) -> dict[str, Row]:
    return {row["metric"]: row for row in profile(m, words)}


def by_function(m: Machine, words: str) -> dict[str, Row]:
    return {row["target"]["name"]: row for row in profile(m, words)}


def counts(row: Row) -> tuple[int, int, dict[str, int]]:
    return row["run_cnt"], row["measured_cnt"], row["lost"]


def note_text(row: Row, code: str) -> str:
    [text] = [note["text"] for note in row["notes"] if note["code"] == code]
    return str(text)
