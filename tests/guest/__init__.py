# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The machines that tests and benchmarks run on: the host, and QEMU guests.

    with guest.start("arm64-6.12") as m:
        rows = m.rows("bpfprof -j prog list")
"""

import contextlib
from typing import Iterator

from .host import Host
from .machine import Machine, Result
from .parts import SERIES
from .qemu import HARDWARE, Guest

__all__ = ["GUESTS", "MACHINES", "Machine", "Result", "create", "start"]

GUESTS = [f"{arch}-{series}" for arch in HARDWARE for series in SERIES]
MACHINES = ["host", *GUESTS]


def create(name: str, sanitized: bool = False) -> Machine:
    if name not in MACHINES:
        raise ValueError(f"no machine is called {name}: use one of {', '.join(MACHINES)}")
    arch, _, series = name.partition("-")
    return Host(sanitized) if name == "host" else Guest(arch, series)


@contextlib.contextmanager
def start(name: str, sanitized: bool = False) -> Iterator[Machine]:
    """A running machine with one session open."""
    machine = create(name, sanitized)
    try:
        with machine.session():
            yield machine
    finally:
        machine.stop()
