# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""How often `prog bench ... threshold 5%` is right, and how long it takes."""

import argparse
import json
import statistics
import time

import guest
from table import Table

OLD, NEW = "$FIXTURES/gate_hash_100.bpf.o", "$FIXTURES/gate_hash_110.bpf.o"
STATUS_THRESHOLD = 3


def attempt(m: guest.Machine, new: str) -> tuple[bool, float, float]:
    """Whether the gate failed, the change in time as a percentage, and the seconds taken."""
    began = time.monotonic()
    result = m.sh(f"bpfprof -j prog bench {OLD} {new} threshold 5%", check=False)
    seconds = time.monotonic() - began
    assert result.status in (0, STATUS_THRESHOLD), result
    change = next(row["change"] for row in json.loads(result.out) if row["metric"] == "time")
    return result.status == STATUS_THRESHOLD, 100 * change, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tries", type=int, default=20)
    tries = parser.parse_known_args()[0].tries
    with guest.start("host") as m, Table("A gate at threshold 5%", "host") as table:
        longer, same = zip(*((attempt(m, NEW), attempt(m, OLD)) for _ in range(tries)))
        table.add("10% more work: caught", sum(failed for failed, _, _ in longer), f"of {tries}",
                  at_least=tries * 19 / 20)
        table.add("unchanged: flagged", sum(failed for failed, _, _ in same), f"of {tries}",
                  at_most=tries / 20)
        table.add("longest try", max(seconds for _, _, seconds in longer + same), "s", at_most=5)
        table.add("10% more work: median change",
                  statistics.median(change for _, change, _ in longer), "%")
        table.add("unchanged: largest change", max(abs(change) for _, change, _ in same), "%")


if __name__ == "__main__":
    main()
