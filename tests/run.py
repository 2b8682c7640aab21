# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`make test` and `make field`: runs the unit tests and each machine's, and adds them up."""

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
from dataclasses import dataclass
from pathlib import Path
from typing import Callable
from xml.etree import ElementTree

import guest
from guest import layout, parts
from guest.packages import FetchError

CMOCKA_OUTCOMES = {"OK": "passed", "FAILED": "failed", "SKIPPED": "skipped"}
# The host's tests measure real time, so guests give way to them, and builds to both.
GUEST_NICENESS = 5
BUILD_NICENESS = 10


@dataclass
class Suite:
    name: str
    counts: Counter[str]
    seconds: float
    log: str


def run(command: list[str], niceness: int = 0) -> tuple[int, float, str]:
    began = time.monotonic()
    done = subprocess.run(["nice", f"-n{niceness}", *command], stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                          errors="replace")
    return done.returncode, time.monotonic() - began, done.stdout


def finish(name: str, counts: Counter[str], status: int, seconds: float, log: str) -> Suite:
    """A crash, a leak or an empty suite is a failure, although no single test failed."""
    if not counts["failed"] and (status or not counts.total()):
        counts["failed"] = 1
    return Suite(name, counts, seconds, log)


def run_unit(program: str) -> Suite:
    status, seconds, log = run([program])
    counts: Counter[str] = Counter()
    # The first verdict after each RUN line: cmocka repeats the bad ones in its summary.
    for test in log.split("[ RUN      ]")[1:]:
        verdict = re.search(r"\[ +(OK|FAILED|SKIPPED) +\]", test)
        counts[CMOCKA_OUTCOMES[verdict[1]] if verdict else "failed"] += 1
    return finish(Path(program).name, counts, status, seconds, log)


def outcome(case: ElementTree.Element) -> str:
    tags = {child.tag for child in case}
    return "failed" if tags & {"failure", "error"} else "skipped" if "skipped" in tags else "passed"


def run_pytest(name: str, machine: str, folder: str, options: list[str]) -> Suite:
    with tempfile.TemporaryDirectory() as temp:
        report = Path(temp) / "report.xml"
        status, seconds, log = run([sys.executable, "-m", "pytest", f"--machine={machine}",
                                    f"--junitxml={report}", *options,
                                    str(Path(__file__).with_name(folder))],
                                   0 if machine == "host" else GUEST_NICENESS)
        cases = list(ElementTree.parse(report).iter("testcase")) if report.exists() else []
    return finish(name, Counter(map(outcome, cases)), status, seconds, log)


def prefetch(machines: list[str]) -> None:
    """Downloads while the builds run. What fails here is tried again, and reported, when needed."""
    with contextlib.suppress(FetchError):
        for machine in map(guest.create, machines):
            if machine.arch != layout.HOST_ARCH:
                parts.sysroot(machine.arch)
            machine.fetch()
        if "host" in machines:
            parts.newest_go(layout.HOST_ARCH)


def build(make: str, name: str) -> bool:
    # The parent's job server is out of reach from here. Without it, make starts its own.
    flags = re.sub(r" --jobserver-\S+", "", os.environ.get("MAKEFLAGS", ""))
    return not subprocess.call(["nice", f"-n{BUILD_NICENESS}", make, f"ready-{name}"],
                               env={**os.environ, "MAKEFLAGS": flags})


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

    def __init__(self, make: str | None, jobs: int) -> None:
        self.make = make
        self.busy = ThreadPoolExecutor(jobs)
        # The host's tests mostly wait, so they take no core from a guest. They change settings of
        # the whole kernel, so two suites never run there at once.
        self.host = ThreadPoolExecutor(1) if jobs > 1 else self.busy
        self.started: list[Future[Suite]] = []
        self.printing = threading.Lock()

    def is_ready(self, name: str) -> bool:
        if not self.make or build(self.make, name):
            return True
        self.start(self.busy, Suite, name, Counter(failed=1), 0, f"make ready-{name} failed")
        return False

    def start(self, pool: ThreadPoolExecutor, suite: Callable[..., Suite], *args: object) -> None:
        def run_and_report() -> Suite:
            result = suite(*args)
            with self.printing:
                report(result)
            return result

        self.started.append(pool.submit(run_and_report))

    def total(self) -> Counter[str]:
        return sum((job.result().counts for job in self.started), Counter())

    def cancel(self) -> None:
        for job in self.started:
            job.cancel()


def start_suites(schedule: Schedule, args: argparse.Namespace) -> None:
    options = ["-k", args.select, *(["--sanitized"] if args.sanitized else [])]
    for name in args.machines:
        if schedule.is_ready(name):
            schedule.start(schedule.host if name == "host" else schedule.busy,
                           run_pytest, name, name, args.folder, options)
    if args.unit and schedule.is_ready("unit"):
        for program in args.unit:
            schedule.start(schedule.busy, run_unit, program)
    if args.sanitized_host and schedule.is_ready("sanitized"):
        schedule.start(schedule.host, run_pytest, "host, sanitized", "host", args.folder,
                       [*options, "--sanitized"])
    if args.package and schedule.is_ready("package"):
        schedule.start(schedule.host, run_pytest, "package", "host", "package", options)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=2, help="suites at a time, beside the host's")
    parser.add_argument("--make", metavar="COMMAND", help="build each suite's files with this")
    parser.add_argument("--unit", nargs="*", default=[], metavar="PROGRAM")
    parser.add_argument("--machines", nargs="*", default=[], metavar="NAME")
    parser.add_argument("--package", action="store_true", help="also run tests/package")
    parser.add_argument("--sanitized-host", action="store_true",
                        help="also run the host's tests with the sanitized build")
    parser.add_argument("--folder", default="e2e", choices=["e2e", "field"])
    parser.add_argument("--select", default="", metavar="EXPRESSION")
    parser.add_argument("--sanitized", action="store_true")
    args = parser.parse_args()

    threading.Thread(target=prefetch, args=[args.machines], daemon=True).start()
    schedule = Schedule(args.make, args.jobs)
    try:
        start_suites(schedule, args)
        total = schedule.total()
    finally:
        schedule.cancel()
    print(f"{total['passed']} passed, {total['failed']} failed, {total['skipped']} skipped")
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
