# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Helpers for tests of loaded BPF programs. A pin is a path under /sys/fs/bpf."""

import contextlib
import json
from typing import Iterator

from guest import Machine
from rows import Row

# What bpftool 7.8 adds to a run. It cannot load on Debian's 6.12, which gets the figure of 6.1.
BPFTOOL_ADDS = {"6.1": 2064, "6.12": 2064, "newest": 2245}


def pinned(pin: str) -> str:
    return f"pinned /sys/fs/bpf/{pin}"


def info(m: Machine, pin_or_id: str | int) -> Row:
    found: Row = json.loads(m.sh(f"progtool info {pin_or_id}").out)
    return found


@contextlib.contextmanager
def sysctl(m: Machine, name: str, value: int) -> Iterator[None]:
    """Changes a setting of a guest's kernel for a while."""
    assert m.is_guest
    earlier = m.sh(f"sysctl -n {name}").out.strip()
    m.sh(f"sysctl -w {name}={value}")
    try:
        yield
    finally:
        m.sh(f"sysctl -w {name}={earlier}")


def make_veth(m: Machine) -> str:
    """A quiet pair, `near` and `far`, in a new namespace. Returns the prefix that enters it."""
    inside = "nsenter --net=/run/netns/pair"
    m.sh(f"""set -e; ip netns add pair
        {inside} sh -ec '
            echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6 || true
            ip link add near type veth peer name far; ip link set near up; ip link set far up'""")
    return inside
