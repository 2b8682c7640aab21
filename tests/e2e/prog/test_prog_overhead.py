# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The instructions that the fentry probes add to a run must not grow."""

import pytest

SERIES = ("6.1", "6.12", "newest")
# Beyond an empty pair of probes, whose cost is the kernel's. `runs` has no exit probe.
# Lower a bound when the probes shrink. One run in ten is shorter by luck: the JIT needs one
# instruction fewer for each address that has 16 zero bits.
MOST_ADDED = {
    "runs": (-146, -144, -194),
    "time": (315, 312, 316),
    "instructions": (669, 694, 738),
    "cycles instructions time": (1334, 1405, 1499),
    "cycles instructions by_ret": (1424, 1492, 1563),
}


def run_length(m, prefix=""):
    """An instruction takes a nanosecond here, so the test run's own clock counts them. The least of
    several short loops has no timer tick in it."""
    loops = "for i in 1 2 3 4 5 6; do progtool loop k/tc_50 200; done"
    return min(map(int, m.sh(f"{prefix} sh -c '{loops}'").out.split()))


def length_with_empty_pair(m):
    for half in ("entry", "exit"):
        m.sh(f"progtool attach tracers {half} empty_{half} k/tc_50 tc_50")
    length = run_length(m)
    m.sh("cd /sys/fs/bpf; rm -r entry exit; while bpftool link | grep -q .; do sleep 0.1; done")
    return length


@pytest.mark.on("arm64")
def test_the_probes_add_no_more_than_their_bounds(m):
    m.sh("progtool load known k tc_50")
    bare = run_length(m)
    # A lucky address would make the empty pair shorter, and so all that is set against it longer.
    empty = max(length_with_empty_pair(m) for _ in range(3))

    column = SERIES.index(m.name.removeprefix("arm64-"))
    lengths = {words: run_length(m, f"bpfprof -o rows prog profile name tc_50 {words} --")
               for words in MOST_ADDED}
    assert min(lengths.values()) > bare
    added = {words: length - empty for words, length in lengths.items()}
    assert all(added[words] <= most[column] for words, most in MOST_ADDED.items()), str(added)
