# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The instructions that the fentry probes add to a run must not grow."""

import pytest

SERIES = ("6.1", "6.12", "newest")
# With the kernel's trampoline: an empty pair of probes adds 339, 321 and 377. `runs` has no exit
# probe. Lower a bound when the probes shrink. The JIT needs one instruction fewer for each address
# that has 16 zero bits, so chance can shorten a run, but never lengthen it.
MOST_ADDED = {
    "runs": (193, 177, 183),
    "time": (654, 633, 693),
    "instructions": (1008, 1015, 1115),
    "cycles instructions time": (1673, 1726, 1876),
    "cycles instructions by_ret": (1763, 1813, 1940),
}


def run_length(m, prefix=""):
    """An instruction takes a nanosecond here, so the test run's own clock counts them. The least of
    several short loops has no timer tick in it."""
    loops = "for i in 1 2 3 4 5 6; do progtool loop k/tc_50 200; done"
    return min(map(int, m.sh(f"{prefix} sh -c '{loops}'").out.split()))


@pytest.mark.on("arm64")
def test_the_probes_add_no_more_than_their_bounds(m):
    m.sh("progtool load known k tc_50")
    bare = run_length(m)
    column = SERIES.index(m.name.removeprefix("arm64-"))
    lengths = {words: run_length(m, f"bpfprof -o rows prog profile name tc_50 {words} every 1 --")
               for words in MOST_ADDED}
    assert min(lengths.values()) > bare
    added = {words: length - bare for words, length in lengths.items()}
    assert all(added[words] <= most[column] for words, most in MOST_ADDED.items()), str(added)
