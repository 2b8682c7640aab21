# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Commands in the background, and waiting for conditions."""

import itertools
import re
import time
from typing import Callable, TypeVar

from guest import Machine
from rows import Row, every_run

T = TypeVar("T")
PATIENCE_SECONDS = 60
BEGUN = "the run has begun"  # with --debug
serial = itertools.count()


def until(condition: Callable[[], T], explain: Callable[[], object] = lambda: "") -> T:
    """Waits for a true value, and returns it."""
    __tracebackhide__ = True
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited in vain\n{explain()}"
        time.sleep(0.05)
    return value


def await_success(m: Machine, script: str, explain: Callable[[], object] = lambda: "") -> None:
    """Waits on the machine until a script succeeds. It sleeps there, so a guest's clock moves."""
    __tracebackhide__ = True
    try:
        m.sh(f"until {{ {script}\n}} >/dev/null 2>&1; do sleep 0.05; done", PATIENCE_SECONDS)
    except AssertionError as error:
        raise AssertionError(f"{error}\n{explain()}") from None


def two_more_lines(name: str) -> str:
    """A script that waits until a file has a line which was wholly made after the script began."""
    return f"n=$(wc -l <{name}); until [ $(wc -l <{name}) -gt $((n + 1)) ]; do sleep 0.02; done"


class Job:
    """A command in the background. Its output goes to NAME.out and NAME.err unless it redirects."""

    def __init__(self, m: Machine, command: str) -> None:
        self.m = m
        self.name = name = f"job{next(serial)}"
        m.sh(f": >{name}.out; : >{name}.err; : >{name}.status; mkfifo {name}.pid\n"
             f"({{ {command} & }} >{name}.out 2>{name}.err; echo $! >{name}.pid; wait $!\n"
             f" echo $? >{name}.status) >/dev/null 2>&1 &")
        self.pid = int(m.sh(f"cat {name}.pid").out)

    def out(self) -> str:
        return self.m.read(f"{self.name}.out")

    def err(self) -> str:
        return self.m.read(f"{self.name}.err")

    def ended(self) -> str:
        return self.m.read(f"{self.name}.status")

    def wait(self) -> int:
        __tracebackhide__ = True
        await_success(self.m, f"[ -s {self.name}.status ]", self.err)
        return int(self.ended())

    def stop(self, signal: str = "TERM") -> int:
        self.m.sh(f"kill -{signal} {self.pid}")
        return self.wait()

    def rows(self) -> list[Row]:
        rows: list[Row] = self.m.rows(f"cat {self.name}.out")
        return rows

    def finish(self) -> list[Row]:
        """Ends a profile, which must succeed, and returns its rows."""
        assert self.stop() == 0, self.err()
        return self.rows()


def begin(m: Machine, arguments: str, launcher: str = "bpfprof") -> Job:
    """Starts bpfprof in the background, and returns once it counts."""
    arguments = re.sub(r"((?:prog|kernel) profile )(.*)",
                       lambda found: found[1] + every_run(found[2]), arguments, flags=re.DOTALL)
    job = Job(m, f"{launcher} -d {arguments}")
    await_success(m, f"grep '{BEGUN}' {job.name}.err || [ -s {job.name}.status ]", job.err)
    assert BEGUN in job.err(), job.err()
    return job
