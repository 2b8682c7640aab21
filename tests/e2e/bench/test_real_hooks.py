# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A test run shows a program what its real hook would."""

import struct

import pytest

import captures
from captures import pcap, udp
from programs import make_veth
from rows import Row, codes, entries, note_text

HOOKS = "$FIXTURES/gate_hooks.bpf.o"
FLOWS = "$FIXTURES/gate_flows.bpf.o"
BENCH = "bpfprof -j prog bench"
HOST, BROADCAST, MULTICAST, OTHERHOST = range(4)

# 40 bytes of IP, which Ethernet pads.
PADDED = udp(53, 54) + bytes(6)
TAGGED = PADDED[:12] + b"\x81\0\0\x07" + PADDED[12:]
ARP = PADDED[:12] + b"\x08\x06" + bytes(46)
UDP6 = PADDED[:12] + b"\x86\xdd" + struct.pack("!IHBB32x4H", 6 << 28, 8, 17, 64, 1024, 53, 8, 0)


def packets(row: Row) -> dict[int, int]:
    return {share["ret"]: share["packets"] for share in row["by_ret"]}


@pytest.mark.parametrize("words, first_byte, length", [
    ("tc_sees", 2, 60),
    ("socket_sees", 2, 60),
    ("socket_sees type raw_socket", 2, 60),
    ("socket_sees type ip_socket", 0x45, 40),
    ("socket_sees type udp_socket", 1024 >> 8, 20),
])
def test_a_filter_sees_what_its_socket_shows(m, words, first_byte, length):
    m.put("capture", pcap([PADDED, TAGGED]))
    for row in m.rows(f"{BENCH} {HOOKS}:{words} data_in capture time helper_calls duration 10ms"):
        assert packets(row) == {1000 * first_byte + length: 2}
        assert ("default_type" in codes(row)) == (words == "socket_sees")
        assert row["target"]["type"] == ("sched_cls" if words == "tc_sees" else "socket_filter")
        if words == "socket_sees":
            assert "'type raw_socket'" in note_text(row, "default_type")


@pytest.mark.parametrize("words", ["", "type ip_socket"])
def test_a_filter_that_counts_from_the_ip_header_is_not_ambiguous(m, words):
    row, = m.rows(f"{BENCH} {HOOKS}:socket_finds_ip {words} runs duration 10ms")
    assert (packets(row), codes(row)) == ({0x45: 1}, set())


@pytest.mark.on("host", "x86_64-6.12")
@pytest.mark.parametrize("words, accepted", [
    ("", 3), ("ctx pf=ipv6", 1), ("ctx hook=input set wanted_hook=1", 3),
    ("ctx hook=output set wanted_hook=3", 3), ("ctx hook=3 ctx pf=2 set wanted_hook=3", 2)])
def test_netfilter_begins_at_the_ip_header(m, words, accepted):
    m.put("capture", pcap([PADDED, TAGGED, ARP, UDP6]))
    row, = m.rows(f"{BENCH} {HOOKS}:netfilter_finds_ip {words} data_in capture helper_calls")
    assert packets(row) == {1: accepted}
    assert note_text(row, "packets_skipped").startswith(f"{4 - accepted} packet")


@pytest.mark.on("host", "x86_64-6.12")
def test_the_default_packet_is_for_the_host(m):
    for row in m.rows(f"{BENCH} {HOOKS}:packet_type time bpf_instructions duration 10ms"):
        assert packets(row) == {HOST: 1}


def test_the_host_of_a_capture_is_its_usual_destination(m):
    destinations = ["0a0000000001"] + ["5254001234ab"] * 3 + ["ff" * 6] * 4 + ["01005e000001"] * 2
    m.put("ethernet", pcap([bytes.fromhex(address) + PADDED[6:] for address in destinations]))
    row, = m.rows(f"{BENCH} {HOOKS}:packet_type data_in ethernet bpf_instructions")
    assert packets(row) == {HOST: 3, BROADCAST: 4, MULTICAST: 2, OTHERHOST: 1}

    cooked = pcap([PADDED], captures.COOKED)
    m.put("any", cooked + b"".join(cooked[24:41] + bytes([kind]) + cooked[42:]
                                   for kind in (BROADCAST, MULTICAST, MULTICAST)))
    row, = m.rows(f"{BENCH} {HOOKS}:packet_type data_in any bpf_instructions")
    assert packets(row) == {HOST: 1, BROADCAST: 1, MULTICAST: 2}


@pytest.mark.parametrize("words, verdict", [
    (f"{HOOKS}:skb_fields ctx mark=0x10 ctx 'cb[4]=3'", 10316),
    (f"{HOOKS}:skb_fields ctx_in skb ctx 'cb[4]=3'", 10377),
    (f"{HOOKS}:skb_fields ctx ifindex=7 setup 'ip link add eth0 index 7 type veth'", 70000),
    (f"{HOOKS}:lookup_fields ctx remote_port=80 ctx local_port=443 ctx local_ip4=10.0.0.1"
     " ctx protocol=tcp", 1),
    ("$FIXTURES/gate_cases.bpf.o:as_raw_tp ctx 'args[1]=12'", 12),
], ids=range(5))
def test_fields_of_the_context(m, words, verdict):
    m.put("skb", struct.pack("<3I", 0, 0, 77))
    for row in m.rows(f"{BENCH} {words} time bpf_instructions duration 10ms"):
        assert [share["ret"] for share in row["by_ret"]] == [verdict]


@pytest.mark.parametrize("words, status, message", [
    ("skb_fields ctx mark", 2, "give FIELD=VALUE"),
    ("skb_fields ctx marc=1", 2, "did you mean mark?"),
    ("skb_fields ctx pkt_type=1", 2, "it can set mark, priority,"),
    ("skb_fields ctx mark=-1", 2, "from 0 to 4294967295"),
    ("skb_fields ctx cb=1", 2, "cb[0] to cb[4]"),
    ("skb_fields ctx 'cb[5]=1'", 2, "cb[0] to cb[4]"),
    ("skb_fields ctx 'mark[0]=1'", 2, "has no elements"),
    ("skb_fields ctx ifindex=7", 1, "add it in 'setup'"),
    ("skb_fields ctx wire_len=1", 1, "refuses a value of 'ctx'"),
    ("lookup_fields ctx local_ip4=1.2.3", 2, "as in 192.0.2.1"),
    ("lookup_fields ctx local_port=65536", 2, "from 0 to 65535"),
    ("netfilter_finds_ip ctx hook=5", 2, "one of prerouting, input,"),
    ("socket_sees type tcp_socket", 1, "no packet would reach this tcp_socket program"),
    ("socket_finds_ip type udp_socket", 1, "reads relative to the IP header"),
    ("socket_oversteps", 1, "the verifier rejects"),
    ("tc_sees type xdp", 2, "leave out 'type xdp'"),
    ("tc_sees type raw_sockt", 2, "did you mean 'raw_socket'?"),
])
def test_what_no_hook_shows_is_explained(m, words, status, message):
    result = m.sh(f"bpfprof prog bench {HOOKS}:{words} time", check=False)
    assert result.status == status and message in result.err.splitlines()[-1], result


def with_checksum(frame: bytes) -> bytes:
    total = sum(struct.unpack("!10H", frame[14:34]))
    return frame[:24] + struct.pack("!H", 0xffff - total % 0xffff) + frame[26:]


@pytest.mark.on("arm64-6.12")
@pytest.mark.parametrize("hook, accept, drop", [("xdp", 2, 1), ("tc", 0, 2), ("socket", 60, 0),
                                                ("netfilter", 1, 0)])
def test_a_capture_costs_what_it_does_on_a_veth(m, hook, accept, drop):
    # 40 flows of three packets.
    m.put("capture", pcap([with_checksum(udp(1000 + i % 40)) for i in range(120)]))
    inside = make_veth(m)
    m.sh(f"""set -e; {inside} ip link set far address 02:00:00:00:00:02
        replay load {FLOWS} at_{hook} $BPFFS/live""")
    live, = m.rows(f"{inside} bpfprof -j prog profile pinned $BPFFS/live instructions every 1"
                   " by_ret -- replay send $BPFFS/live near far capture")
    bench, = m.rows(f"{BENCH} {FLOWS}:at_{hook} data_in capture instructions duration 10ms")
    assert packets(bench) == entries(live, "by_ret", "ret") == {accept: 80, drop: 40}
    assert bench["per_run"]["mean"] == pytest.approx(live["per_run"]["mean"], rel=0.05)
