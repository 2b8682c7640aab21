# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Signals for bpfprof while its probes go on or come off. Only a guest may risk a leaked probe."""

from typing import NamedTuple

from guest import Machine

# Which of the 3,000 functions of interrupter.c make so many probes.
GLOBS = {10: "watched_?", 90: "watched_??", 3000: "watched_*"}


class Outcome(NamedTuple):
    probes_at_signal: int
    probes_left: int
    wait_status: int


def affordable_probes(m: Machine) -> int:
    """The kernel takes tens of milliseconds to remove each classic probe, one after another."""
    return 10 if m.series == "6.1" else 3000


def interrupt(m: Machine, number: int, moment: str, probes: int) -> Outcome:
    assert m.is_guest
    result = m.sh(f"ulimit -c 0; exec sh -c 'exec interrupter {number} {moment} {probes} bpfprof"
                  f" -o /dev/null uprobe profile \":{GLOBS[probes]}\" runs pid $$'", timeout=900)
    return Outcome(*map(int, result.out.split()))
