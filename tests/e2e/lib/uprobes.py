# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What the tests of `uprobe profile` share."""

import re

from guest import Machine
from rows import Row, note_text

NAP_NS = 20_000_000  # of nap() and burn() in calls.c
# Exceptions, coroutines, signals, longjmp, vfork and seccomp, and all the functions under them.
WORKLOAD = """throws
    for mode in fibers wander longjmp family seccomp; do calls $mode 20; done
    waits handled"""
EVERYTHING = "'libc:*' 'libstdc++:*' 'libgcc_s:*' $FIXTURES/throws:'*' $FIXTURES/calls:'*'"


def slowdown_seconds(row: Row) -> tuple[float, float]:
    """From the note: the CPU time that the probes cost, and the time that children waited."""
    scales = {"s": 1, "ms": 1e-3, "us": 1e-6}
    found = re.findall(r"(?:about|waited) ([\d.]+) (\w+)", note_text(row, "slowdown"))
    cost, waited, *_ = (*(float(number) * scales[unit] for number, unit in found), 0)
    return cost, waited


def keeper_of(m: Machine, pid: int | str) -> int:
    found = m.sh(f"grep -hs '(bpfprof-keeper) . {pid} ' /proc/[0-9]*/stat; :")
    return int(found.out.split()[0])


def links_of(m: Machine, pid: int) -> set[str]:
    """The ids of the links that the keeper of that bpfprof has."""
    return set(m.sh(f"grep -hs link_id /proc/{keeper_of(m, pid)}/fdinfo/* | cut -f2").out.split())


class Puppet:
    """`calls obey 100` from the copy `app`, which makes its calls when it is told to."""

    def __init__(self, m: Machine, name: str) -> None:
        self.m = m
        self.name = name
        self.lines = 0
        m.sh(f"[ -e app ] || cp $FIXTURES/calls app; mkfifo {name}.in; : >{name}.said")
        self.command = f"./app obey 100 <>{name}.in >{name}.said"

    def launch(self) -> int:
        pid = int(self.m.sh(f"{self.command} 2>/dev/null & echo $!").out)
        self.answer()
        return pid

    def answer(self) -> str:
        self.lines += 1
        return self.m.sh(f"""until [ $(wc -l <{self.name}.said) -ge {self.lines} ]; do
                sleep 0.02; done; tail -n 1 {self.name}.said""").out.strip()

    def say(self, word: str) -> str:
        self.m.sh(f"echo {word} >{self.name}.in")
        return self.answer()

    def is_probed(self) -> bool:
        return self.say("?") == "changed"


def hot_counts(printed: str) -> dict[str, int]:
    """What the fixture `hot` says about itself."""
    return {name: int(number) for name, number in map(str.split, printed.splitlines())}
