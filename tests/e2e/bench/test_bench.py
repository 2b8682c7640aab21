# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`prog bench`: its figures, its inputs, and what it must leave alone."""

import gzip
import json
import struct

import pytest

import captures
from captures import pcap, pcapng, udp
from rows import codes

CASES = "$FIXTURES/gate_cases.bpf.o"
KNOWN = "$FIXTURES/known.bpf.o"
OLD, NEW = "$FIXTURES/gate_hash_100.bpf.o", "$FIXTURES/gate_hash_110.bpf.o"
BENCH = "bpfprof -j prog bench duration 10ms"
# The kernel's own work now and then spoils a median by 2,800 instructions. In 10 ms that is 4 in
# 1,000; these runs are long enough to stay within 1.
EXACT = "bpfprof -j prog bench duration 2 instructions"
everywhere = pytest.mark.on("host", "x86_64", "arm64")


def bench(m, words):
    row, = m.rows(f"{BENCH} {words}")
    return row


def packets(row):
    assert sum(share["run_cnt"] for share in row["by_ret"]) == row["run_cnt"]
    return {share["ret"]: share["packets"] for share in row["by_ret"]}


def steady_codes(row):
    return codes(row) - {"near_overhead", "outliers"}


def failure(m, words, status=1):
    result = m.sh(f"{BENCH} {words}", check=False)
    assert result.status == status, result
    error = m.validate(json.loads(result.out))["error"]
    assert result.err.endswith(f"bpfprof: error: {error}\n")
    return error


@pytest.fixture
def with_pcap(m):
    if "libpcap" not in m.sh("bpfprof version").out:
        pytest.skip("this build has no libpcap")


@pytest.mark.on("arm64")
def test_instruction_counts_are_the_known_ones(m):
    names = [f"{kind}_{count}" for kind in ("xdp", "tc", "socket") for count in (2, 1000)]
    for name in names + ["xdp_0", "tc_3000", "cgroup_50", "rawtp_50"]:
        row, = m.rows(f"{EXACT} {KNOWN}:{name}")
        known = int(name.split("_")[1])
        assert row["per_run"]["mean"] == pytest.approx(known, abs=1), name
        assert known - 1 <= row["ci95"][0] <= row["ci95"][1] <= known + 1, name
        assert (row["method"], row["target"]["name"]) == ("test_run", name)


@pytest.mark.on("arm64-6.12")
def test_default_metrics_and_more_than_the_pmu_holds(m):
    rows = m.rows(f"{BENCH} {KNOWN}:tc_1000")
    assert [row["metric"] for row in rows] == ["cycles", "instructions", "time"]
    rows += m.rows(f"{BENCH} {KNOWN}:tc_1000 cycles cycles:k cycles:uk instructions "
                   "instructions:k instructions:uk r08 r11")
    assert [row["per_run"]["mean"] for row in rows] == pytest.approx([1000] * 11, rel=0.02)


@pytest.mark.on("arm64-6.12")
def test_a_full_pmu_gives_no_false_zero(m):
    missing, time = m.rows(f"progtool hog 6 pinned {BENCH} {KNOWN}:tc_1000 instructions")
    assert missing["value"] is None and "pinned events" in missing["error"]
    assert time["per_run"]["mean"] == pytest.approx(1000, rel=0.02)


@pytest.mark.on("arm64")
@pytest.mark.parametrize("name", ["rewrites", "marks"])
def test_a_program_never_meets_its_own_output(m, name):
    row = bench(m, f"{CASES}:{name} instructions")
    assert 1000 < row["per_run"]["mean"] < 1030
    assert steady_codes(row) == {"rewrites_packet"}


@pytest.mark.on("arm64-6.12")
def test_the_threshold_is_exact_for_instructions(m):
    for new, threshold, status, verdict in (("tc_3000", 199, 3, "slower"),
                                            ("tc_3000", 201, 0, "slower"),
                                            ("tc_1000", 0, 0, "unclear"),
                                            ("tc_50", 0, 0, "faster")):
        result = m.sh(f"{EXACT} {KNOWN}:tc_1000 {KNOWN}:{new} threshold {threshold}%", check=False)
        row, = m.validate(json.loads(result.out))
        assert (result.status, row["verdict"]) == (status, verdict)
        assert (row["old"], row["new"]) == pytest.approx((1000, int(new[3:])), abs=1)


@pytest.mark.on("arm64-6.12")
def test_saved_benchmarks_can_be_compared(m):
    m.sh(f"{EXACT} {OLD} -o old; {EXACT} {NEW} -o new")
    result = m.sh("bpfprof -j diff old new threshold 5%", check=False)
    assert result.status == 3
    assert json.loads(result.out)[0]["change"] == pytest.approx(0.1, abs=0.005)


def test_time_tells_a_long_program_from_a_short_one(m):
    pair = f"bpfprof prog bench time duration 1 threshold 5% {KNOWN}:xdp_50 {KNOWN}:xdp_3000"
    result = m.sh(pair, check=False)
    assert result.status == 3 and " slower " in result.out, result
    assert "passed the threshold of 5%" in result.err


def test_each_verdict_has_its_own_cost(m, with_pcap):
    m.put("mix", pcap([udp(1)] * 9 + [b"\0" + udp(1)[1:]]))
    row = bench(m, "$FIXTURES/shapes.bpf.o:two_paths time data_in mix")
    drop, passed = row["by_ret"]
    assert packets(row) == {1: 1, 2: 9} and passed["run_cnt"] == 9 * drop["run_cnt"]
    assert (drop["name"], passed["name"]) == ("XDP_DROP", "XDP_PASS")
    assert drop["per_run"]["mean"] > passed["per_run"]["mean"]


@pytest.mark.on("host", "x86_64")
def test_every_type_that_the_kernel_runs(m):
    expected = {"as_action": 3, "as_tcx": 2, "as_socket": 60, "as_lwt": 2, "as_dissector": 2,
                "as_lookup": 1, "as_raw_tp": 0, "as_syscall": 1, "port_of": 9, "length_of": 60}
    if m.series != "6.1":
        expected["as_netfilter"] = 1
    for name, verdict in expected.items():
        row = bench(m, f"{CASES}:{name} time")
        assert [share["ret"] for share in row["by_ret"]] == [verdict], name
        assert row["per_run"]["mean"] is not None and steady_codes(row) == set(), name


@pytest.mark.parametrize("name, note, verdict", [("rewrites", "rewrites_packet", 2),
                                                 ("rewrites_later", "rewrites_packet", 2),
                                                 ("shrinks", "rewrites_packet", 3),
                                                 ("marks", "rewrites_packet", 0),
                                                 ("prints", "prints", 0)])
def test_what_a_program_does_is_noted(m, name, note, verdict):
    row = bench(m, f"{CASES}:{name} time {'warm' if name == 'rewrites_later' else ''}")
    assert (steady_codes(row), packets(row)) == ({note}, {verdict: 1})


def test_verdicts_that_change_are_all_counted(m):
    # Each of the three loads may end on either verdict.
    row, = m.rows(f"bpfprof -j prog bench {CASES}:drops_every_other time warm duration 1ms")
    drop, passed = row["by_ret"]
    assert steady_codes(row) == {"verdict_varies"} and packets(row) == {1: 0, 2: 1}
    assert abs(drop["run_cnt"] - passed["run_cnt"]) <= 2 < drop["run_cnt"]
    row, = m.rows(f"bpfprof -j prog bench {CASES}:at_random time duration 200ms")
    assert row["by_ret"] is None and "many_returns" in steady_codes(row)


def test_a_pair_says_where_verdicts_differ(m):
    row = bench(m, f"{CASES}:port_of {CASES}:length_of time")
    assert steady_codes(row) == {"verdicts_differ"}
    assert steady_codes(bench(m, f"{CASES}:port_of {CASES} time")) == set()


@pytest.mark.on("host", "x86_64")
def test_raw_packets_and_contexts(m):
    m.put("packet", udp(4242, 9000))
    m.put("skb", struct.pack("<3I", 0, 0, 77))
    m.put("arguments", struct.pack("<2Q", 5, 6))
    m.put("xdp", bytes(24))
    assert packets(bench(m, f"{CASES}:port_of runs data_in - <packet")) == {4242: 1}
    assert packets(bench(m, f"{CASES}:mark_of time ctx_in skb")) == {77: 1}
    assert bench(m, f"{CASES}:as_raw_tp runs ctx_in arguments")["by_ret"][0]["ret"] == 6
    row = bench(m, f"{CASES}:length_with_frags time data_in packet ctx_in xdp")
    assert (packets(row), steady_codes(row)) == ({9000: 1}, set())
    row = bench(m, f"{CASES}:length_of runs data_in packet")
    assert (packets(row), steady_codes(row)) == ({3072: 1}, {"packets_cut"})


FRAMES = [udp(53)] * 3 + [udp(443, 1000)] * 2
FORMS = {
    "plain": pcap(FRAMES),
    "big-endian, nanoseconds": pcap(FRAMES, order=">", nano=True),
    "cooked": pcap(FRAMES, captures.COOKED),
    "cooked 2": pcap(FRAMES, captures.COOKED2),
    "raw IP": pcap(FRAMES, captures.RAW_IP),
    "BSD loopback": pcap(FRAMES, captures.LOOPBACK),
    "pcapng": pcapng(FRAMES),
    "pcapng, cooked": pcapng(FRAMES, captures.COOKED),
    "cut short": pcap(FRAMES, captures.COOKED2, snap=54),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_a_capture(m, with_pcap, form):
    m.put("capture", FORMS[form])
    row = bench(m, f"{CASES}:port_of runs data_in capture")
    assert packets(row) == {53: 3, 443: 2}
    assert steady_codes(row) == ({"packets_padded"} if form == "cut short" else set())
    assert packets(bench(m, f"{CASES}:length_of runs data_in capture")) == {60: 3, 1000: 2}


@pytest.mark.parametrize("links, skipped", [
    ([(captures.ETHERNET, 262144), (captures.ETHERNET, 65535)], 0),
    ([(captures.COOKED2, 0), (captures.ETHERNET, 1500), (captures.RAW_IP, 1500)], 0),
    ([(captures.WIFI, 65535), (captures.ETHERNET, 65535)], 1)])
def test_a_merged_capture_of_unlike_interfaces(m, with_pcap, links, skipped):
    copies = len(links) - skipped
    # As mergecap joins them, and as cat does.
    for content in (captures.merged(FRAMES, links),
                    b"".join(pcapng(FRAMES, *link) for link in links)):
        m.put("capture", content)
        row = bench(m, f"{CASES}:port_of runs data_in capture")
        assert packets(row) == {53: 3 * copies, 443: 2 * copies}
        assert steady_codes(row) == ({"packets_skipped"} if skipped else set())


def test_a_large_capture_is_counted_whole(m, with_pcap):
    m.put("capture", pcap([udp(1), udp(2), b"runt"] * 3000 + [udp(3)]))
    row = bench(m, f"{CASES}:port_of time data_in capture")
    assert (packets(row), steady_codes(row)) == ({1: 3000, 2: 3000, 3: 1}, {"packets_skipped"})
    one, two, _ = row["by_ret"]
    assert one["run_cnt"] == pytest.approx(two["run_cnt"], rel=0.15)


def test_a_capture_that_ends_inside_a_packet(m, with_pcap):
    m.put("capture", pcap(FRAMES)[:-10])
    row = bench(m, f"{CASES}:port_of runs data_in capture")
    assert (packets(row), steady_codes(row)) == ({53: 3, 443: 1}, {"capture_cut"})
    assert "ends inside a packet" in failure(m, f"--strict {CASES}:port_of data_in capture")


@pytest.mark.parametrize("content, words", [
    (pcap([]), "holds no packet"),
    (pcap(FRAMES)[:10], "cannot read the capture"),
    (pcap(FRAMES, captures.WIFI), "link type 802.11"),
    (gzip.compress(pcap(FRAMES)), "is compressed"),
    (udp(1).hex(" "), "is text"),
    (b"\0" * 5, "shorter than an Ethernet header"),
    (b"\0" * 70000, "too long for one packet"),
    (b"", "is empty"),
], ids=range(8))
def test_bad_packet_files(m, with_pcap, content, words):
    m.put("input", content)
    assert words in failure(m, f"{CASES}:port_of data_in input")


SEND = """
import socket
for port in [53] * 30 + [54] * 50:
    socket.socket(type=socket.SOCK_DGRAM).sendto(bytes(100), ("127.0.0.1", port))
for _ in range(20):
    socket.socket().connect_ex(("127.0.0.1", 53))
"""
# Port 53 in network order; the value is xdp-filter's flags for destination, TCP and UDP.
ADD_PORT = ("ports=$BPFPROF_MAPS/filter_ports; [ ! -e $ports ] || "
            "bpftool map update pinned $ports key 0 53 0 0 value 14 0 0 0 0 0 0 0")


@pytest.mark.parametrize("options", ["-i lo", "-i any --time-stamp-precision=nano -s 80"])
def test_xdp_filter_on_a_capture_from_tcpdump(m, with_pcap, options):
    m.put("send.py", SEND)
    m.sh(f"""set -e
        ip netns add quiet
        ip -n quiet link set lo up
        ip netns exec quiet tcpdump -Z root {options} -c 100 -w - 'dst portrange 53-54' \
            >capture 2>log &
        until grep -qs 'listening on' log; do kill -0 $!; sleep 0.05; done
        ip netns exec quiet /usr/bin/python3 send.py
        wait $!""")
    paths = m.sh("ls /usr/lib*/bpf/xdpfilt_*.o /usr/lib/*/bpf/xdpfilt_*.o", check=False).out.split()
    assert len(paths) == 10
    for path in paths if options == "-i lo" else [path for path in paths if "_all" in path]:
        _, policy, feature = path.removesuffix(".o").rsplit("_", 2)
        hits = {"all": 50, "udp": 30, "tcp": 20}.get(feature, 0)
        metric = "time" if "alw_all" in path else "runs"
        dropped = hits if policy == "alw" else 100 - hits
        row = bench(m, f"{path} {metric} data_in capture setup '{ADD_PORT}'")
        verdicts = {share["name"]: share["packets"] for share in row["by_ret"]}
        assert {"XDP_DROP": 0, "XDP_PASS": 0} | verdicts == \
            {"XDP_DROP": dropped, "XDP_PASS": 100 - dropped}, path


@pytest.mark.on("host", "x86_64")
def test_setup_fills_globals_and_tail_calls(m):
    result = m.sh(f"{BENCH} {CASES}:from_setting time -o saved setup 'echo $BPFPROF_OBJECT; "
                  "bpftool map update pinned $BPFPROF_MAPS/_bss key 0 0 0 0 value 7 0 0 0'")
    assert result.out == "" and result.err.endswith("/gate_cases.bpf.o\n")
    row, = m.rows("cat saved")
    assert (packets(row), steady_codes(row)) == ({7: 1}, set())
    row = bench(m, "$FIXTURES/chain.bpf.o:chain_head time setup 'bpftool map update pinned "
                   "$BPFPROF_MAPS/next key 0 0 0 0 value pinned $BPFPROF_PROGS/chain_tail'")
    assert (packets(row), steady_codes(row)) == ({2: 1}, set())
    assert packets(bench(m, "$FIXTURES/gate_tail.bpf.o:caller time")) == {3: 1}


@everywhere
def test_no_packet_leaves_the_namespace(m):
    m.put("packet", udp(9))
    sent = "ip netns exec outer cat /sys/class/net/near/statistics/tx_packets"
    m.sh("""set -e
        ip netns add outer
        ip -n outer link add near index 42 type veth peer name far index 43
        for name in near far; do
            ip -n outer link set $name addrgenmode none
            ip -n outer link set $name up
        done""")
    row, = m.rows(f"ip netns exec outer {BENCH} {CASES}:sends time")
    assert row["by_ret"][0]["name"] == "TC_ACT_SHOT" and m.sh(sent).out == "0\n"
    # The same program does send where that interface exists.
    row = bench(m, f"{CASES}:sends runs setup 'ip link add near index 42 type veth peer name far "
                   "index 43; ip link set far up; ip link set near up'")
    assert row["by_ret"][0]["name"] == "TC_ACT_OK"


@everywhere
def test_a_pinned_map_is_neither_used_nor_shown(m):
    m.sh("bpftool map create /sys/fs/bpf/gate_runs type array key 4 value 8 entries 1 "
         "name gate_runs")
    row = bench(m, f"{CASES}:counts time setup '[ ! -e /sys/fs/bpf/gate_runs ]'")
    assert packets(row) == {1: 1}
    entry, = json.loads(m.sh("bpftool -j map dump pinned /sys/fs/bpf/gate_runs").out)
    assert entry["value"] == ["0x00"] * 8
    m.sh(f"rm /sys/fs/bpf/gate_runs; {BENCH} {CASES}:counts runs")
    assert "gate_runs" not in m.sh("ls -R /sys/fs/bpf").out


@pytest.mark.parametrize("signal, status", [("KILL", 137), ("TERM", 1)])
def test_a_signal_during_setup_leaves_nothing(m, signal, status):
    # The command's own child lives on, and with it the mount namespace.
    m.put("setup", "bpftool -j map show pinned $BPFPROF_MAPS/gate_runs >draft\n"
                   "sleep 600 >/dev/null 2>&1 &\nmv draft map\nwait\n")
    result = m.sh(f"""{BENCH} {CASES}:counts setup '. ./setup' &
        until [ -e map ]; do kill -0 $! || exit; sleep 0.02; done
        grep bpfprof/ /proc/self/mountinfo | grep ' bpf '; ls /sys/fs/bpf | grep bpfprof
        kill -{signal} $!; wait $!; status=$?
        while bpftool map show id $(jq .id map) >/dev/null 2>&1; do sleep 0.02; done
        exit $status""", check=False)
    assert result.status == status, result
    assert result.out == "" if signal == "KILL" else "during 'setup'" in result.out


def test_a_signal_ends_the_run_with_its_result(m):
    # A terminal shows the progress, which tells when there is a result.
    m.put("watch.py", """
import os, pty, subprocess, sys
ours, theirs = pty.openpty()
process = subprocess.Popen(sys.argv[1:], stderr=theirs)
seen = b""
while b"+/-" not in seen:
    seen += os.read(ours, 100)
process.terminate()
sys.exit(process.wait())
""")
    row, = m.rows(f"/usr/bin/python3 watch.py bpfprof -j prog bench {OLD} time duration 10m")
    assert row["per_run"]["mean"] > 0 and row["duration_ns"] < 60e9


def test_a_missing_counter_is_null_and_time_is_added(m):
    result = m.sh(f"{BENCH} {OLD} nosuch/event/")
    missing, time = m.validate(json.loads(result.out))
    assert (time["metric"], missing["value"]) == ("time", None) and time["value"] is not None
    assert result.err.count("\n") == 1 and missing["error"] in result.err
    assert "--strict" in failure(m, f"--strict {OLD} nosuch/event/")


@pytest.mark.on("host", "arm64-6.1")
def test_the_verifier_is_quoted(m):
    result = m.sh(f"bpfprof prog bench {CASES}:unchecked", check=False)
    assert result.status == 1 and "verifier: invalid access to packet" in result.err
    assert "return *(__u8 *)(long)ctx->data;" in result.err
    assert "is outside of the" in result.err.splitlines()[-1]


@pytest.mark.parametrize("words, status, message", [
    (f"{CASES}", 2, "holds several programs"),
    (f"{CASES}:port_off", 1, "did you mean port_of?"),
    (f"{CASES}:as_kprobe", 1, "cannot test-run as_kprobe"),
    (f"{CASES}:as_devmap", 1, "cannot test-run as_devmap"),
    (f"{CASES}:as_nothing", 1, "names no program type"),
    (f"{CASES}:closes", 1, "it calls bpf_sys_close"),
    (f"{CASES}:encapsulates", 1, "it calls bpf_lwt_push_encap"),
    ("$FIXTURES/gate_kfunc.bpf.o", 1, "it calls bpf_send_signal_task"),
    (f"{CASES}:port_of {OLD}", 1, "compare programs of one type"),
    (f"{CASES}:as_lookup data_in bytes", 2, "takes no packet"),
    (f"{CASES}:port_of ctx_in bytes", 1, "refuses ctx_in"),
    (f"{OLD} threshold 5%", 2, "needs two files"),
    (f"{OLD} instrucions", 2, "did you mean 'instructions'?"),
    (f"{OLD} sched:sched_switch", 2, "is no file, metric or keyword; see"),
    (f"{OLD} cycles/period=1000/", 2, "write 'cycles'"),
    (f"{OLD} setup 'exit 7'", 1, "'setup' exited with status 7"),
    ("missing.o", 1, "cannot open missing.o"),
    ("/tmp", 1, "is a directory"),
    ("bytes", 1, "is not an ELF object"),
    ("/bin/sh", 1, "is not little-endian BPF code"),
    ("cut.o", 1, "is cut short"),
    ("huge.o", 1, "larger than the limit"),
], ids=range(22))
def test_what_cannot_be_run_gets_one_line(m, words, status, message):
    m.put("bytes", bytes(range(1, 100)))
    m.sh(f"head -c 1000 {OLD} >cut.o; truncate -s 1G huge.o")
    assert message in failure(m, words, status)


def test_the_missing_capability_is_named(m):
    result = m.sh(f"setpriv --bounding-set -sys_admin {BENCH} {OLD}", check=False)
    assert result.status == 1 and "needs CAP_SYS_ADMIN" in result.err


def test_setup_does_not_get_granted_privileges(m):
    if m.sanitized:
        pytest.skip("the sanitizers ignore their options in a binary with file capabilities")
    result = m.sh(f"""set -e
        mkdir open; mount -t tmpfs -o mode=755 tmpfs open; cd open
        cp "$(command -v bpfprof)" {OLD} .
        setcap cap_sys_admin+ep bpfprof
        setpriv --reuid 65534 --regid 65534 --clear-groups ./{BENCH} gate_hash_100.bpf.o time \\
            setup 'grep -E "^Cap(Prm|Eff|Amb)" /proc/self/status'""")
    assert result.err.split()[1::2] == ["0" * 16] * 3
    assert packets(json.loads(result.out)[0]) == {2: 1}
