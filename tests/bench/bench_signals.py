# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Whether a fatal signal while probes go on or off leaves a breakpoint or a kernel message."""

import argparse
import itertools
import signal

import guest
from interrupts import GLOBS, affordable_probes, interrupt
from table import Table

HARMLESS = {"SIGCHLD", "SIGCONT", "SIGSTOP", "SIGTSTP", "SIGTTIN", "SIGTTOU", "SIGURG", "SIGWINCH"}
CATCHABLE = [kind for kind in signal.Signals if kind.name not in HARMLESS | {"SIGKILL"}]
# After these alone a run that is not ending goes on: they are for a write that fails.
LEFT_TO_WRITES = {signal.SIGPIPE, signal.SIGXFSZ}
# bpfprof can do nothing about SIGKILL, so that is every other one.
ROUNDS = [(kind, moment) for other in CATCHABLE for kind in (signal.SIGKILL, other)
          for moment in ("on", "off") if moment == "off" or kind not in LEFT_TO_WRITES]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--signals", type=int, default=100)
    parser.add_argument("--probes", type=int, choices=GLOBS)
    parser.add_argument("--machines", nargs="+", choices=guest.GUESTS,
                        default=["x86_64-6.1", "x86_64-6.12", "x86_64-newest"])
    options = parser.parse_known_args()[0]
    for name in options.machines:
        # The session fails if the kernel has logged a leak.
        with guest.start(name) as m, Table(f"{options.signals} fatal signals", name) as table:
            m.method = "uprobe"
            probes = options.probes or affordable_probes(m)
            rounds = list(itertools.islice(itertools.cycle(ROUNDS), options.signals))
            outcomes = [interrupt(m, kind, moment, probes) for kind, moment in rounds]
            table.add("kinds of signal", len({kind for kind, _ in rounds}))
            table.add(f"sent with only some of {probes:,} probes in place",
                      sum(0 < outcome.probes_at_signal < probes for outcome in outcomes))
            table.add("breakpoints left", sum(outcome.probes_left for outcome in outcomes),
                      at_most=0)
            table.add("failures after a signal that can be caught", at_most=0, value=sum(
                outcome.wait_status != 0 for (kind, _), outcome in zip(rounds, outcomes)
                if kind != signal.SIGKILL))


if __name__ == "__main__":
    main()
