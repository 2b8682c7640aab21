# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What the tests of FUNC selectors share."""

from typing import Any

from guest import Machine


def listed(m: Machine, words: str) -> list[dict[str, Any]]:
    targets: list[dict[str, Any]] = m.rows(f"bpfprof -j uprobe list {words}")
    return targets


def listed_by_name(m: Machine, words: str) -> dict[str, dict[str, Any]]:
    targets = listed(m, words)
    named = {target["name"]: target for target in targets}
    assert len(named) == len(targets)
    return named


def site_kinds(target: dict[str, Any]) -> list[str]:
    return sorted(site["kind"] for site in target["sites"])


def one_line_error(m: Machine, words: str, status: int = 1) -> str:
    result = m.sh(f"bpfprof uprobe {words}", check=False)
    assert (result.status, result.out, result.err.count("\n")) == (status, "", 1), result
    return result.err
