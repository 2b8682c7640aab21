# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`make test` and `make field`: runs the unit tests and each machine's, and adds them up."""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

CMOCKA_OUTCOMES = {"OK": "passed", "FAILED": "failed", "SKIPPED": "skipped"}


@dataclass
class Suite:
    name: str
    counts: Counter[str]
    seconds: float
    log: str


def run(command: list[str]) -> tuple[int, float, str]:
    began = time.monotonic()
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, text=True, errors="replace")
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


def run_e2e(machine: str, folder: str, select: str) -> Suite:
    with tempfile.TemporaryDirectory() as temp:
        report = Path(temp) / "report.xml"
        status, seconds, log = run([sys.executable, "-m", "pytest", f"--machine={machine}",
                                    f"--junitxml={report}", "-k", select,
                                    str(Path(__file__).with_name(folder))])
        cases = list(ElementTree.parse(report).iter("testcase")) if report.exists() else []
    return finish(machine, Counter(map(outcome, cases)), status, seconds, log)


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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--unit", nargs="*", default=[], metavar="PROGRAM")
    parser.add_argument("--machines", nargs="*", default=[], metavar="NAME")
    parser.add_argument("--folder", default="e2e", choices=["e2e", "field"])
    parser.add_argument("--select", default="", metavar="EXPRESSION")
    args = parser.parse_args()

    total: Counter[str] = Counter()
    with ThreadPoolExecutor(args.jobs) as pool:
        jobs = [pool.submit(run_unit, program) for program in args.unit]
        jobs += [pool.submit(run_e2e, machine, args.folder, args.select)
                 for machine in args.machines]
        try:
            for job in as_completed(jobs):
                report(job.result())
                total += job.result().counts
        finally:
            pool.shutdown(cancel_futures=True)
    print(f"{total['passed']} passed, {total['failed']} failed, {total['skipped']} skipped")
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
