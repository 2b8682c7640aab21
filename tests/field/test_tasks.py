# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The commands of bpfprof-tasks(7), on the software that the page names."""

import re

import pytest

from captures import pcap, udp
from guest import layout
from jobs import Job
from programs import make_veth
from software import Agent, Postgres, Redis

PAGE = (layout.SOURCE / "Documentation/bpfprof-tasks.rst").read_text()


def commands(title):
    """Those under one heading. Long runs are cut short."""
    text = re.split(r"\n=+\n", PAGE.split(title)[1])[1]
    return [re.sub(r"duration \d+", "duration 2", line)
            for line in re.findall(r"^ +# (bpfprof (?:.*\\\n)*.*)", text, re.M)]


@pytest.mark.on("x86_64-6.12", "arm64-6.12")  # `all` takes a machine of one's own
def test_which_agent_is_slow(m):
    m.sh("cp $FIXTURES/calls app")
    Agent(m, "funclatency", "$PWD/app:work", "Tracing")
    m.sh("./app work 1000000000 >/dev/null 2>&1 &")
    owners, places, payers = (m.sh(line).out for line in commands("WHICH AGENT"))
    [(inside, with_hooks)] = re.findall(r"^funclatency +\d+ +2 +\d+ +(\S+) +(\S+)", owners, re.M)
    assert float(inside) < float(with_hooks)
    assert places.count("/app:work") == 2
    assert re.search(r"by process\n.*\n.* app\n", payers)


def test_why_is_this_query_slow(m):
    server = Postgres(m)
    m.put("select.sql", "SELECT pg_sleep(0.05);\n")
    Job(m, f"{server.pgbench} -T 60")
    probes, slow = (m.sh(f"PG={server.pid}; {line}") for line in commands("WHY IS THIS"))
    server.stop()
    assert "%postgresql:query__start" in probes.out
    assert re.search(r'time=\S+ .*"SELECT pg_sleep\(0.05\);"\n +running ', slow.out)
    assert re.search(r"pg_sleep\s+> WaitLatch[^%]*\[blocked\]", slow.out)


def test_did_my_change_cost_anything(m):
    m.put("traffic.pcap", pcap([udp(53), udp(80)]))
    m.sh("cp /usr/lib/*/bpf/xdpfilt_alw_udp.o old.o; cp /usr/lib/*/bpf/xdpfilt_alw_all.o new.o")
    [result] = (m.sh(line, check=False) for line in commands("DID MY CHANGE"))
    assert result.status == 3 and re.search(r"0\.0 .* lookup_verdict_ethernet\n", result.out)
    assert set(re.findall(r"^note: .*\((\w+)\)$", result.out, re.M)) - \
        {"outliers", "inconclusive"} == {"map_changed"}


def test_which_map_is_dear(m):
    inside = make_veth(m)
    # 192.0.2.1 is among them, and so is an address that differs from it in each single bit.
    addresses = [0xc0000201 ^ 1 << bit for bit in range(32)] + [0xc0000201]
    m.put("fill", "".join("map update pinned maps/blocked key hex 20 0 0 0"
                          f" {address.to_bytes(4).hex(' ')} value 1\n" for address in addresses))
    m.put("packet", udp(53))
    m.put("traffic.pcap", pcap([udp(53), udp(53)[:26] + bytes(4) + udp(53)[30:]]))
    m.sh(f"""set -e; cp $FIXTURES/demo_blocklist.bpf.o old.o
             cp $FIXTURES/demo_blocklist_hash.bpf.o new.o
             bpftool prog loadall old.o $BPFFS/progs pinmaps $BPFFS/maps
             {inside} ip link set far down name eth0 xdpgeneric pinned $BPFFS/progs/ingress
             fill=$PWD/fill; cd $BPFFS; bpftool batch file $fill""")
    Job(m, "bpftool prog run pinned $BPFFS/progs/ingress data_in packet repeat 1000000000")
    live, proof = (m.sh(f"{inside} {line}").out for line in commands("WHICH MAP"))
    assert re.search(r"time by map\n.*\n.* blocked +lpm_trie\n", live) and "check_source" in live
    assert "blocked went from lpm_trie to hash" in proof and "not_copied" not in proof


def test_is_it_safe_in_production(m):
    server = Redis(m)
    Job(m, f"{server.benchmark} -t set -n 100000000")
    plain, throttled = (m.sh(f"REDIS={server.pid}; {line}") for line in commands("IS IT SAFE"))
    assert "add 'budget 2%'" in plain.err and "estimated_runs" not in plain.out
    assert "used of 2%" in throttled.out and "estimated_runs" in throttled.out
