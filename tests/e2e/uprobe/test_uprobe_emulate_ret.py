# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The probes emulate `ret` themselves where the kernel allows it, and the program cannot tell.

A process in which the kernel has stepped an instruction has a mapping called [uprobes].
"""

import re

import pytest

from jobs import Job, begin, until
from rows import by_name, counts, profile

pytestmark = [pytest.mark.on("x86_64-newest"), pytest.mark.methods("uprobe")]


def carried(log):
    return sum(map(int, re.findall(r"emulate (\d+) returns", log)))


class Spinner(Job):
    """Calls `rare`, which begins with a push, ten times a second."""

    def __init__(self, m):
        m.sh("[ -e app ] || cp $FIXTURES/hot app")
        super().__init__(m, "./app 100000 rare")
        until(lambda: "/app" in self.maps())

    def maps(self):
        return self.m.sh(f"cat /proc/{self.pid}/maps").out

    def has_stepped(self):
        return "[uprobes]" in self.maps()

    def probe(self, words=""):
        """It is stopped meanwhile, since a hit that does not count yet is left to the kernel."""
        self.m.sh(f"kill -STOP {self.pid}")
        scope = "" if "pid" in words else f"pid {self.pid}"
        job = begin(self.m, f"-j uprobe profile ./app:rare time {scope} {words}")
        self.m.sh(f"kill -CONT {self.pid}")
        return job


def is_paired(job):
    [row] = job.finish()
    # A call may be under way at either end.
    return row["measured_cnt"] >= max(row["run_cnt"] - 1, 1)


@pytest.mark.on("x86_64-6.12", "x86_64-newest")
def test_nothing_is_stepped_where_the_kernel_allows_it(m):
    target = Spinner(m)
    job = target.probe()
    m.sh("sleep 1")
    assert target.has_stepped() == (m.name != "x86_64-newest")
    assert is_paired(job) and not target.ended()


@pytest.mark.parametrize("scope", ["pid all", ""])
def test_a_return_that_another_tracer_has_is_stepped(m, scope):
    target = Spinner(m)
    first = target.probe(scope)
    m.sh("sleep 0.5")
    assert carried(first.err()) == 1 and not target.has_stepped()
    second = target.probe()
    m.sh("sleep 1")
    assert carried(second.err()) == 0
    assert is_paired(second) and is_paired(first) and not target.ended()


def test_a_return_probe_that_comes_later_still_works(m):
    target = Spinner(m)
    first, second = target.probe(), target.probe("exit fast")
    m.sh("sleep 1")
    assert carried(first.err()) == 1
    assert is_paired(second) and is_paired(first) and not target.ended()


@pytest.mark.parametrize(("function", "command", "expected"), [
    ("risky", "throws", (100, 50, {"no_exit": 50})),
    ("panics::risky", "panics", (100, 50, {"no_exit": 50})),
    ("jumpy", "calls longjmp 1000", (1000, 500, {"no_exit": 500})),
    ("pause_inside", "calls fibers 50", (100, 100, {})),
    ("pause_inside", "calls wander 20", (20, 20, {})),
    ("main.descend", "gopher", (5100, 5100, {})),
    ("last_link", "counted chain 100", (100, 100, {})),
])
def test_programs_that_use_their_stacks_run_as_they_would(m, function, command, expected):
    [row] = profile(m, f":{function} time -- {command} 2>log", launcher="bpfprof -d")
    assert carried(m.read("log")) and counts(row) == expected
    assert m.read("out") == m.sh(command).out


@pytest.mark.parametrize("command", ["throws", "calls fibers 50", "calls threads 20"])
def test_so_do_they_with_all_of_libc_probed(m, command):
    m.sh(f"bpfprof -d -j -o rows uprobe profile 'libc:*' time -- {command} >out 2>log", timeout=180)
    assert carried(m.read("log")) > 1000
    assert m.read("out") == m.sh(command).out
    assert by_name(m.rows("cat rows"))["exit"]["run_cnt"] == 1
