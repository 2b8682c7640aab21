# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The exact counts of xdp-filter's ten programs, against a walk of their instructions."""

import collections
import glob
import json
import struct
from pathlib import Path

import pytest

from assembly import Walk, read_section
from captures import pcap, udp
from programs import make_veth
from rows import codes

OBJECTS = [f"xdpfilt_{policy}_{feature}" for policy in ("alw", "dny")
           for feature in ("all", "eth", "ip", "tcp", "udp")]
# Port 53 in network order, with xdp-filter's flags for destination, TCP and UDP.
PORT, FLAGS = 0x3500, 14
SETUP = ("ports=$BPFPROF_MAPS/filter_ports; [ ! -e $ports ] || "
         f"bpftool map update pinned $ports key 0 53 0 0 value {FLAGS} 0 0 0 0 0 0 0")


def tcp(port):
    frame = bytearray(udp(port, 80))
    frame[23], frame[46] = 6, 0x50
    return bytes(frame)


def ipv6(frame):
    return frame[:12] + struct.pack("!HIHBB32x", 0x86dd, 6 << 28, len(frame) - 34, frame[23],
                                    64) + frame[34:]


def vlan(frame):
    return frame[:12] + b"\x81\0\0\5" + frame[12:]


FRAMES = [wrap(make(port)) for make in (udp, tcp) for port in (53, 54)
          for wrap in (bytes, ipv6, vlan, lambda frame: frame[:30])]


def lookup(name, key):
    """The arrays have every entry, and the hash maps none."""
    if name == "filter_ports":
        return struct.pack("<Q", FLAGS if key == PORT else 0)
    return bytes(16) if name == "xdp_stats_map" else None


@pytest.mark.parametrize("name", OBJECTS)
def test_counts_are_those_of_a_walk(m, name):
    path, *_ = glob.glob(f"/usr/lib*/bpf/{name}.o") + glob.glob(f"/usr/lib/*/bpf/{name}.o")
    code = {name: read_section(Path(path).read_bytes(), "xdp")}
    walks = [Walk(code, lookup) for _ in FRAMES]
    verdicts = [walk.run(name, frame) for walk, frame in zip(walks, FRAMES)]
    m.put("capture", pcap(FRAMES))
    rows = m.rows(f"bpfprof -j prog bench {path} bpf_instructions helper_calls by_func by_line"
                  f" data_in capture setup '{SETUP}'")
    for row, costs in zip(rows, ([walk.instructions for walk in walks],
                                 [walk.helper_calls for walk in walks]), strict=True):
        assert (row["per_run"]["min"], row["per_run"]["max"]) == (min(costs), max(costs))
        assert {part["ret"]: part["value"] for part in row["by_ret"]} == \
            {ret: sum(cost for cost, each in zip(costs, verdicts) if each == ret)
             for ret in verdicts}
        assert sum(part["value"] for part in row["by_line"]) == sum(costs)
    # Every run ends in one lookup of its statistics, in an inlined function.
    assert {part["name"]: part["value"] for part in rows[1]["by_func"]}["xdp_stats_record_action"] \
        == len(FRAMES)


@pytest.mark.on("host", "x86_64-6.12")  # libxdp puts its dispatcher in front only in the guest
def test_like_gives_the_verdicts_of_the_live_filter(m):
    inside = make_veth(m)
    frames = [*FRAMES, udp(80)[:26] + bytes([192, 0, 2, 7]) + udp(80)[30:]]
    m.put("capture", pcap(frames))
    for number, frame in enumerate(frames):
        m.put(f"frame_{number}", frame)
    m.sh(f"""set -e; {inside} xdp-filter load far; {inside} xdp-filter port --proto udp 53
             {inside} xdp-filter ip --mode src 192.0.2.7""")
    attached = json.loads(m.sh(f"{inside} ip -j link show far").out)[0]["xdp"]["prog"]["id"]
    runs = m.sh(f"for frame in frame_*; do echo prog run id {attached} data_in $frame; done |"
                " bpftool -j batch file -")
    live = collections.Counter(run["output"]["retval"] for run in json.loads(runs.out))
    status = m.sh(f"{inside} xdp-filter status").out
    row, = m.rows(f"{inside} bpfprof -j prog bench $(ls /usr/lib/*/bpf/xdpfilt_alw_all.o)"
                  " like dev far data_in capture time duration 10ms")
    assert {part["ret"]: part["packets"] for part in row["by_ret"]} == live and live[1] == 4
    assert "not_copied" not in codes(row) and m.sh(f"{inside} xdp-filter status").out == status
