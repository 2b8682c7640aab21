# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`make test`, `make field` and `make ci`: builds and runs the suites, and adds them up."""

import argparse
import contextlib
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable
from xml.etree import ElementTree

import guest
from conftest import FAILED_PREFIX
from guest import layout, parts
from guest.packages import FetchError

CMOCKA_OUTCOMES = {"OK": "passed", "FAILED": "failed", "SKIPPED": "skipped"}
# The host's tests measure real time, so guests and builds give way to them.
NICENESS = 5
# Nothing waits for lint or the fuzzers, so they get the time that the tests leave.
GOAL_NICENESS = 19
PRINTING = threading.Lock()


@dataclass
class Suite:
    name: str
    counts: Counter[str] = field(default_factory=Counter)
    failures: list[str] = field(default_factory=list)
    seconds: float = 0
    log: str = ""

    def fail(self, test: str) -> None:
        line = f"FAILED: {self.name}: {test}"
        if line not in self.failures:
            self.failures.append(line)
            with PRINTING:
                print(line, flush=True)

    def run(self, command: list[str], niceness: int = 0) -> int:
        began = time.monotonic()
        with subprocess.Popen(["nice", f"-n{niceness}", *command], stdin=subprocess.DEVNULL,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                              errors="replace") as process:
            for line in process.stdout or []:
                self.log += line
                if line.startswith(FAILED_PREFIX):
                    self.fail(line.removeprefix(FAILED_PREFIX).strip())
        self.seconds = time.monotonic() - began
        return process.returncode

    def finish(self, status: int) -> "Suite":
        """A crash, a leak or an empty suite is a failure, although no single test failed."""
        if not self.counts["failed"] and (status or not self.counts.total()):
            self.counts["failed"] = 1
        if self.counts["failed"] and not self.failures:
            self.fail(f"status {status}" if status else "no test ran")
        return self


def run_unit(program: str) -> Suite:
    suite = Suite(Path(program).name)
    status = suite.run([program])
    # The first verdict after each RUN line: cmocka repeats the bad ones in its summary.
    for test in suite.log.split("[ RUN      ]")[1:]:
        verdict = re.search(r"\[ +(OK|FAILED|SKIPPED) +\]", test)
        kind = CMOCKA_OUTCOMES[verdict[1]] if verdict else "failed"
        suite.counts[kind] += 1
        if kind == "failed":
            suite.fail(test.split()[0])
    return suite.finish(status)


def outcome(case: ElementTree.Element) -> str:
    tags = {child.tag for child in case}
    return "failed" if tags & {"failure", "error"} else "skipped" if "skipped" in tags else "passed"


def run_pytest(name: str, machine: str, folder: str, options: list[str]) -> Suite:
    suite = Suite(name)
    with tempfile.TemporaryDirectory() as temp:
        report = Path(temp) / "report.xml"
        status = suite.run([sys.executable, "-m", "pytest", f"--machine={machine}",
                            f"--junitxml={report}", *options, str(Path(__file__).parent / folder)],
                           0 if machine == "host" else NICENESS)
        if report.exists():
            suite.counts.update(map(outcome, ElementTree.parse(report).iter("testcase")))
    return suite.finish(status)


def run_goal(make: str, goal: str) -> Suite:
    suite = Suite(f"make {goal}")
    status = suite.run([make, goal], GOAL_NICENESS)
    suite.counts["failed" if status else "passed"] = 1
    return suite.finish(status)


def prefetch(machines: list[str]) -> None:
    """Downloads while the builds run. What fails here is tried again, and reported, when needed."""
    with contextlib.suppress(FetchError):
        for machine in map(guest.create, machines):
            if machine.arch != layout.HOST_ARCH:
                parts.sysroot(machine.arch)
            machine.fetch()
        if "host" in machines:
            parts.newest_go(layout.HOST_ARCH)


def report(suite: Suite) -> None:
    if suite.counts["failed"]:
        print(suite.log)
    counts = ", ".join(f"{kind} {count}" for kind, count in sorted(suite.counts.items()))
    verdict = "FAIL" if suite.counts["failed"] else "ok"
    print(f"  {verdict:8} {suite.name:24} {suite.seconds:6.1f} s  {counts}")
    if not suite.counts["failed"]:
        for line in re.findall(r"^SKIPPED .*", suite.log, re.MULTILINE):
            print(f"{'':11}{line}")
    sys.stdout.flush()


class Schedule:
    """Starts each suite once it is built. Builds share files, so one follows the other."""

    def __init__(self, make: str, jobs: int) -> None:
        self.make = make
        self.busy = ThreadPoolExecutor(jobs)
        # The host's tests mostly wait, so they take no core from a guest. They change settings of
        # the whole kernel, so two suites never run there at once.
        self.host = ThreadPoolExecutor(1) if jobs > 1 else self.busy
        self.goals = ThreadPoolExecutor(1) if jobs > 1 else self.busy
        self.started: list[Future[Suite]] = []

    def pool_of(self, machine: str) -> ThreadPoolExecutor:
        return self.host if machine == "host" else self.busy

    def is_ready(self, name: str) -> bool:
        status = subprocess.call(["nice", f"-n{NICENESS}", self.make, f"ready-{name}"])
        if status:
            self.start(self.goals, Suite(f"make ready-{name}").finish, status)
        return not status

    def start(self, pool: ThreadPoolExecutor, suite: Callable[..., Suite], *args: object) -> None:
        def run_and_report() -> Suite:
            result = suite(*args)
            with PRINTING:
                report(result)
            return result

        self.started.append(pool.submit(run_and_report))

    def cancel(self) -> None:
        for job in self.started:
            job.cancel()


def start_suites(schedule: Schedule, args: argparse.Namespace) -> None:
    options = ["-k", args.select, *(["--sanitized"] if args.sanitized else [])]
    for name in args.machines:
        if schedule.is_ready(name):
            schedule.start(schedule.pool_of(name), run_pytest, name, name, "e2e", options)
    if args.sanitized_host and schedule.is_ready("sanitized"):
        schedule.start(schedule.host, run_pytest, "host, sanitized", "host", "e2e",
                       [*options, "--sanitized"])
    if args.unit and schedule.is_ready("unit"):
        for program in args.unit:
            schedule.start(schedule.busy, run_unit, program)
    if args.field and schedule.is_ready("field"):
        for name in args.field:
            schedule.start(schedule.pool_of(name), run_pytest, f"field, {name}", name, "field",
                           options)
    if args.package and schedule.is_ready("package"):
        schedule.start(schedule.host, run_pytest, "package", "host", "package", options)
    for goal in args.goals:
        schedule.start(schedule.goals, run_goal, schedule.make, goal)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=2, help="suites at a time, beside the host's")
    parser.add_argument("--make", default="make", help="build each suite's files with this")
    parser.add_argument("--unit", nargs="*", default=[], metavar="PROGRAM")
    parser.add_argument("--machines", nargs="*", default=[], metavar="NAME")
    parser.add_argument("--package", action="store_true", help="also run tests/package")
    parser.add_argument("--sanitized-host", action="store_true",
                        help="also run the host's tests with the sanitized build")
    parser.add_argument("--field", nargs="*", default=[], metavar="NAME",
                        help="machines that run tests/field")
    parser.add_argument("--goals", nargs="*", default=[], help="goals of make, each one test")
    parser.add_argument("--select", default="", metavar="EXPRESSION")
    parser.add_argument("--sanitized", action="store_true")
    args = parser.parse_args()

    # The parent's job server is out of reach from here. Without it, make starts its own.
    os.environ["MAKEFLAGS"] = re.sub(r" --jobserver-\S+", "", os.environ.get("MAKEFLAGS", ""))
    threading.Thread(target=prefetch, args=[args.machines], daemon=True).start()
    schedule = Schedule(args.make, args.jobs)
    try:
        start_suites(schedule, args)
        suites = [job.result() for job in schedule.started]
    finally:
        schedule.cancel()
    for suite in suites:
        for line in suite.failures:
            print(line)
    total: Counter[str] = sum((suite.counts for suite in suites), Counter())
    print(f"{total['passed']} passed, {total['failed']} failed, {total['skipped']} skipped")
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
