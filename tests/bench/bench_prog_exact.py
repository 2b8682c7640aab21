# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Accuracy and overhead of `prog profile` in exact instruction counts.

BPFTOOL_PEER may name a static arm64 bpftool that has `prog profile`.
"""

import json
import os

import guest
from rows import every_run
from table import Table

RUNS = 20000
LOOP = f"progtool loop k/xdp_50 {RUNS}"
SETTINGS = ["runs", "time", "instructions", "cycles instructions", "cycles instructions time",
            "cycles instructions by_ret", "cycles instructions every 64"]
HOT = "cycles instructions, by default when hot"
SHARE_OF_PEER = {"cycles instructions": 0.72, "cycles instructions every 64": 0.25, HOT: 0.25}


def run_length(m: guest.Machine, prefix: str = "") -> int:
    """An instruction takes a nanosecond in this guest, so the test run's own clock counts them."""
    return int(m.sh(f"{prefix} {LOOP}", timeout=300).out)


def floor(m: guest.Machine) -> int:
    for half in ("entry", "exit"):
        m.sh(f"progtool attach tracers {half} empty_{half} k/xdp_50 xdp_50")
    length = run_length(m)
    m.sh("cd /sys/fs/bpf; rm -r entry exit; while bpftool link | grep -q .; do sleep 0.1; done")
    return length


def peer(m: guest.Machine) -> tuple[int, float] | str:
    """The length of a run under the peer and the instructions that it reports, or why not."""
    path = os.environ.get("BPFTOOL_PEER")
    if not path:
        return "BPFTOOL_PEER is not set"
    m.copy(path, "peer")
    result = m.sh(f"""
        ./peer -j prog profile name xdp_50 cycles instructions >report &
        until [ $(bpftool link | grep -c '^[0-9]') = 2 ]; do kill -0 $! || exit; sleep 0.1; done
        sleep 1; {LOOP}; kill -INT $!; wait $!""", timeout=300, check=False)
    if result.status:
        return "it does not load on this kernel"
    return int(result.out), json.loads(m.read("report"))[1]["value"] / RUNS


def overhead(m: guest.Machine, table: Table) -> None:
    bare = run_length(m)
    table.add("added by empty probes", floor(m) - bare, "instructions")
    added = {words: run_length(m, f"bpfprof -o rows prog profile name xdp_50 {every_run(words)} --")
             - bare for words in SETTINGS}
    added[HOT] = run_length(m, "bpfprof -o rows prog profile name xdp_50 cycles instructions"
                               " -- sh -c 'progtool loop k/xdp_50 100000 >/dev/null; \"$@\"' sh"
                            ) - bare
    for words, count in added.items():
        table.add(f"added by {words}", count, "instructions")
    theirs = peer(m)
    if isinstance(theirs, str):
        table.absent("added by bpftool", theirs)
        return
    table.add("added by bpftool, cycles instructions", theirs[0] - bare, "instructions")
    for words, share in SHARE_OF_PEER.items():
        table.add(f"{words}, to bpftool", added[words] / (theirs[0] - bare), at_most=share)
    table.add("bpftool's mean for xdp_50", theirs[1], "instructions")


def accuracy(m: guest.Machine, table: Table) -> None:
    for name in ["xdp_0", "xdp_50", "xdp_3000", "tc_2", "socket_50", "cgroup_50", "lwt_50",
                 "rawtp_50", "syscall_50"]:
        length = int(name.split("_")[1])
        row = m.rows(f"bpfprof -j prog profile name {name} cycles instructions"
                     f" every 1 -- progtool run k/{name} 1000")[1]
        table.add(f"min of {name}", row["per_run"]["min"], "instructions",
                  at_least=length, at_most=length)
    run = "instructions every 1 -- progtool loop s/call_tree 1000"
    alone, probed = (m.rows(f"bpfprof -j prog profile name call_tree {words} {run}")[0]
                     for words in ("", "func '*'"))
    table.add("change in a caller with 4 probed calls",
              probed["per_run"]["min"] - alone["per_run"]["min"], "instructions",
              at_least=0, at_most=0)


def main() -> None:
    for name in guest.GUESTS:
        if not name.startswith("arm64") or name == "arm64-5.10":
            continue
        with guest.start(name) as m, Table("Profiling a BPF program", name) as table:
            m.sh("progtool load known k; progtool load shapes s call_tree")
            accuracy(m, table)
            overhead(m, table)


if __name__ == "__main__":
    main()
