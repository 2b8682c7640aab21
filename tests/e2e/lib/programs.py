# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Helpers for tests of loaded BPF programs. A pin is a path under /sys/fs/bpf."""

import json
from typing import Any

from guest import Machine

Row = dict[str, Any]

# Shell functions. `begin WORDS` starts a profile in the background and waits until it counts;
# `finish` ends it and prints its JSON. Polling sleeps, so a guest's clock moves on.
BACKGROUND = """
until_true() { until "$@" >/dev/null 2>&1; do sleep 0.05; done; }
begin() {
    : >log
    bpfprof -d -j prog profile "$@" >result 2>log &
    profiler=$!
    until grep -q 'the run has begun' log; do kill -0 $profiler || exit 9; sleep 0.05; done
}
finish() { kill -TERM $profiler; wait $profiler; cat result; }
is_gone() { ! progtool info "$1"; }
"""


def pinned(pin: str) -> str:
    return f"pinned /sys/fs/bpf/{pin}"


def profile(m: Machine, words: str, command: str) -> list[Row]:
    """The rows for a shell script's time."""
    m.put("workload", command)
    rows: list[Row] = m.rows(f"bpfprof -j prog profile {words} -- sh -e workload", timeout=180)
    return rows


def by_name(rows: list[Row], metric: str) -> dict[str, Row]:
    return {row["target"]["name"]: row for row in rows if row["metric"] == metric}


def by_metric(rows: list[Row]) -> dict[str, Row]:
    assert len({row["metric"] for row in rows}) == len(rows)
    return {row["metric"]: row for row in rows}


def codes(row: Row) -> set[str]:
    return {note["code"] for note in row["notes"]}


def info(m: Machine, pin_or_id: str | int) -> Row:
    found: Row = json.loads(m.sh(f"progtool info {pin_or_id}").out)
    return found


def adds_up(row: Row) -> bool:
    """Every run was measured or is accounted for."""
    return bool(row["measured_cnt"] + sum(row["lost"].values()) == row["run_cnt"])


def make_veth(m: Machine) -> str:
    """A quiet pair, `near` and `far`, in a new namespace. Returns the prefix that enters it."""
    inside = "nsenter --net=/run/netns/pair"
    m.sh(f"""set -e; ip netns add pair
        {inside} sh -ec '
            echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6 || true
            ip link add near type veth peer name far; ip link set near up; ip link set far up'""")
    return inside
