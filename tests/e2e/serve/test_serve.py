# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`serve`: what it counts, what it lets go of, and what clients can do to it."""

import contextlib
import json
import re
import socket

import pytest

from fleet import (Exporter, Held, check_with_promtool, is_loaded, probe_memory, run_program,
                   unique_prefix)
from jobs import Job, await_success, until
from programs import make_veth, sysctl
from rows import codes
from uprobes import keeper_of

CAPABILITIES = {"DAC_OVERRIDE": 1, "DAC_READ_SEARCH": 2, "NET_ADMIN": 12, "SYS_PTRACE": 19,
                "SYS_ADMIN": 21, "LEASE": 28, "SYSLOG": 34, "PERFMON": 38, "BPF": 39}


@pytest.fixture
def prefix():
    return unique_prefix()


def status_field(m, pid, name):
    return re.search(rf"^{name}:\s*(\S+)", m.sh(f"cat /proc/{pid}/status").out, re.MULTILINE)[1]


def load_calls(m, pin="calls"):
    m.sh(f"bpftool prog load $FIXTURES/fleet_calls.bpf.o $BPFFS/{pin}")
    return json.loads(m.sh(f"bpftool -j prog show pinned $BPFFS/{pin}").out)["id"]


@pytest.mark.on("host", "x86_64-6.1")
def test_a_program_is_loaded_replaced_and_unloaded(m, prefix):
    name = f"{prefix}filter"
    exporter = Exporter(m, f"name '{prefix}*'")
    assert "waiting for one" in exporter.err()
    assert not exporter.scrape().find("bpfprof_runs_total")

    # These runs are over before the exporter can have seen the program.
    old = Held(m, name, runs=1000)
    metrics = exporter.await_value("bpfprof_runs_total", 1000, name=name)
    assert metrics.find("bpfprof_runs_total")[0].labels == {
        "kind": "prog", "name": name, "type": "socket_filter"}

    new = Held(m, name, work=50, runs=200)
    metrics = exporter.await_value("bpfprof_runs_total", 1200, name=name)
    tags = {int(info.labels["id"]): info.labels["tag"]
            for info in metrics.find("bpfprof_target_info")}
    assert tags == {held.id: json.loads(m.sh(f"bpftool -j prog show id {held.id}").out)["tag"]
                    for held in (old, new)}

    old.drop()
    until(lambda: not is_loaded(m, old.id))
    exporter.await_value("bpfprof_target_info", None, id=str(old.id))
    run_program(m, f"id {new.id}", 34)
    exporter.await_value("bpfprof_runs_total", 1234, name=name)

    new.drop()
    until(lambda: not is_loaded(m, new.id))
    metrics = exporter.await_value("bpfprof_target_info", None, name=name)
    assert metrics.value("bpfprof_runs_total", name=name) == 1234
    assert metrics.value("bpfprof_time_measured_runs_total", name=name) == 1234
    assert metrics.value("bpfprof_programs") == 0
    assert exporter.stop() == 0


@pytest.mark.on("x86_64")
def test_without_targets_it_watches_everything_and_attaches_nothing(m):
    Held(m, "early", runs=5)
    exporter = Job(m, "bpfprof serve")
    until(lambda: "serving on http://127.0.0.1:9789/metrics" in exporter.err(), exporter.err)
    load_calls(m)
    run_program(m, "name early", 7)
    run_program(m, "name fleet_calls", 11)

    def results():
        rows = m.rows("sleep 0.5; wget -q -O - http://127.0.0.1:9789/results")
        return {row["target"]["name"]: (row["method"], row["run_cnt"]) for row in rows}

    until(lambda: results() == {"early": ("stats", 7), "fleet_calls": ("stats", 11)}, results)
    assert json.loads(m.sh("bpftool -j link show").out) == []
    assert m.sh("cat /proc/sys/kernel/bpf_stats_enabled").out == "0\n"
    assert exporter.stop() == 0


@pytest.mark.on("x86_64")
def test_fentry_gives_histograms_and_lets_go_of_a_dropped_program(m):
    first = load_calls(m)
    exporter = Exporter(m, "method fentry")
    run_program(m, f"id {first}", 300)
    exporter.await_value("bpfprof_runs_total", 300)

    second = load_calls(m, "next")
    exporter.await_value("bpfprof_target_info", 1, id=str(second), method="fentry")
    run_program(m, f"id {second}", 45)
    m.sh("rm $BPFFS/calls")
    until(lambda: not is_loaded(m, first))
    metrics = exporter.await_value("bpfprof_target_info", None, id=str(first))
    assert [(sample.labels["name"], sample.value)
            for sample in metrics.find("bpfprof_runs_total")] == [("fleet_calls", 345)]
    assert metrics.value("bpfprof_run_time_seconds_count") == 345
    assert metrics.value("bpfprof_run_time_seconds_bucket", le="+Inf") == 345
    assert exporter.stop() == 0


@pytest.mark.on("x86_64-6.12")
def test_a_program_that_no_longer_matches_loses_its_probes(m):
    inside = make_veth(m)
    prog_id = load_calls(m)
    m.sh(f"{inside} ip link set far xdpgeneric pinned $BPFFS/calls")
    exporter = Exporter(m, "dev far method fentry", f"{inside} sh -c 'ip link set lo up;"
                                                    " exec bpfprof \"$@\"' -")
    probes = "bpftool link | grep -c ': tracing '"
    assert m.sh(probes).out == "2\n"
    m.sh(f"{inside} ip link set far xdpgeneric off")
    await_success(m, f"[ $({probes}) = 0 ]", exporter.err)
    assert is_loaded(m, prog_id)
    m.sh(f"{inside} ip link set far xdpgeneric pinned $BPFFS/calls")
    await_success(m, f"[ $({probes}) = 2 ]", exporter.err)
    assert exporter.stop() == 0


@pytest.mark.on("x86_64-6.12")
def test_programs_that_arrive_one_at_a_time_take_no_more_memory(m):
    """The first comes alone, and gets simpler probes with maps of their own: 140 KB, once.

    bench_serve.py has the figure for 200.
    """
    apart, together = (probe_memory(m, 12, one_at_a_time) for one_at_a_time in (True, False))
    assert apart <= 1.5 * together


# As in test_sample.py: this guest pauses the events of an idle CPU, and is never late by chance.
@pytest.mark.on("arm64-6.12")
def test_sampling_is_not_throttled(m):
    m.sh("progtool load known $BPFFS tc_3000")
    with sysctl(m, "kernel.perf_event_max_sample_rate", 100000):
        exporter = Exporter(m, "-j pinned $BPFFS/tc_3000 method sample time")
        m.sh("for i in 1 2 3; do sleep 1; where_app uneven $BPFFS/tc_3000 40000; done", 180)
        [row] = exporter.finish()
    assert row["run_cnt"] == 120000 and row["samples"] > 0
    assert "samples_throttled" not in codes(row)


@pytest.mark.on("arm64-6.1")
def test_raw_totals_give_the_true_cost_with_every(m):
    load_calls(m)
    exporter = Exporter(m, "every 8 instructions")
    run_program(m, "name fleet_calls", 8000)
    metrics = exporter.await_value("bpfprof_runs_total", 8000)
    measured = metrics.value("bpfprof_instructions_measured_runs_total")
    net = (metrics.value("bpfprof_instructions_total")
           - metrics.value("bpfprof_instructions_overhead_total"))
    assert 800 < measured < 1200
    # 380 multiplications and three calls, and perhaps a timer tick among the measured runs.
    assert 380 < net / measured < 520
    assert metrics.value("bpfprof_run_instructions_bucket", le="255") == 0
    assert metrics.value("bpfprof_run_instructions_bucket", le="1023") > 0.99 * measured


@pytest.mark.on("host", "x86_64-6.1")
def test_functions_of_a_process(m):
    m.sh("mkfifo input")
    app = Job(m, "fleet_app <>input")
    until(lambda: "fleet_app" in m.sh(f"readlink /proc/{app.pid}/exe").out)
    exporter = Exporter(m, f"':fleet_*' pid {app.pid} -j")
    m.sh("echo 250 >input")
    until(app.out)
    metrics = exporter.await_value("bpfprof_runs_total", 250)
    labels = metrics.find("bpfprof_runs_total")[0].labels
    assert (labels["kind"], labels["name"]) == ("func", "fleet_handle")
    assert labels["binary"].endswith("/fleet_app")
    assert metrics.value("bpfprof_run_time_seconds_count") == 250
    assert metrics.value("bpfprof_programs") == 0
    if not m.is_guest:
        check_with_promtool(m, metrics.text)

    app.stop()
    assert exporter.wait() == 0
    assert {row["run_cnt"] for row in m.validate(json.loads(exporter.out()))} == {250}


def test_a_program_that_becomes_a_tail_call_target_is_never_a_bare_zero(m, prefix):
    held = Held(m, f"{prefix}callee")
    exporter = Exporter(m, f"id {held.id}")
    assert not exporter.await_value("bpfprof_runs_total", 0).find("bpfprof_target_notes")
    m.sh("bpftool map create $BPFFS/array type prog_array key 4 value 4 entries 1 name array\n"
         f"bpftool map update pinned $BPFFS/array key 0 0 0 0 value id {held.id}")
    until(lambda: 'code="tail_call_target"' in exporter.get("/metrics"))
    assert "bpfprof_runs_total" not in exporter.get("/metrics")


def test_sampling_exports_all_that_the_cost_query_needs(m, prefix):
    held = Held(m, f"{prefix}busy", work=5000, runs=1000, mode="steady")
    exporter = Exporter(m, f"id {held.id} method sample")
    until(lambda: exporter.scrape().value("bpfprof_time_seconds_total"), exporter.err)
    assert exporter.scrape().value("bpfprof_time_overhead_seconds_total") == 0
    assert exporter.scrape().value("bpfprof_time_measured_runs_total") > 0


def test_the_series_are_bounded_and_no_run_is_dropped(m, prefix):
    exporter = Exporter(m, f"name '{prefix}*'")
    Held(m, f"{prefix}#", count=2100, runs=3)
    metrics = exporter.await_value("bpfprof_programs", 2100)
    runs = metrics.find("bpfprof_runs_total")
    assert len(runs) == 2048 + 1
    assert len(metrics.find("bpfprof_target_info")) == 2048
    assert sum(sample.value for sample in runs) == 3 * 2100
    assert metrics.value("bpfprof_runs_total", name="(other)") == 3 * (2100 - 2048)


def test_it_keeps_only_the_capabilities_that_it_needs(m, prefix):
    def kept(words):
        exporter = Exporter(m, words)
        assert status_field(m, exporter.pid, "NoNewPrivs") == "1"
        return exporter, int(status_field(m, exporter.pid, "CapPrm"), 16)

    def mask(*names):
        return sum(1 << CAPABILITIES[name] for name in names) & held

    held = int(status_field(m, "self", "CapPrm"), 16)
    exporter, permitted = kept(f"name '{prefix}*'")
    assert permitted == mask("SYS_ADMIN", "SYSLOG", "BPF", "PERFMON")
    Held(m, f"{prefix}late", runs=9)
    assert not exporter.await_value("bpfprof_runs_total", 9).find("bpfprof_target_notes",
                                                                  code="includes_tail_calls")
    m.sh("cp $FIXTURES/fleet_app .")
    exporter, permitted = kept("./fleet_app:fleet_handle")
    assert permitted == mask("BPF", "PERFMON", "LEASE", "DAC_READ_SEARCH", "SYS_ADMIN",
                             "SYS_PTRACE")
    keeper = keeper_of(m, exporter.pid)
    threads = m.sh(f"cd /proc; grep -h CapPrm {exporter.pid}/task/*/status {keeper}/task/*/status")
    assert len(threads.out.splitlines()) > 2 and len(set(threads.out.splitlines())) == 1
    assert m.sh("mapper fleet_app").out == "0\n"
    m.sh("echo 12 | ./fleet_app")
    exporter.await_value("bpfprof_runs_total", 12)


def exchange(port, request):
    """The whole reply, or what came of it before the server hung up."""
    reply = b""
    with socket.create_connection(("127.0.0.1", port), timeout=30) as client:
        with contextlib.suppress(ConnectionError):
            client.sendall(request)
        with contextlib.suppress(ConnectionError):
            while data := client.recv(65536):
                reply += data
    return reply


def test_pages_and_bad_requests(m, prefix):
    held = Held(m, f"{prefix}a")
    exporter = Exporter(m, f"id {held.id}")
    run_program(m, f"id {held.id}", 77)
    [row] = m.validate(json.loads(exporter.get("/results")))
    assert (row["target"]["id"], row["run_cnt"], row["metric"]) == (held.id, 77, "time")
    assert exporter.get("/healthz") == "ok\n"
    assert "/metrics" in exporter.get("/")
    assert "bpfprof_runs_total" in exporter.get("/metrics?x=1")
    assert exchange(exporter.port, b"HEAD /metrics HTTP/1.1\r\n\r\n").endswith(b"\r\n\r\n")

    for request, status in [
            (b"GET /nothing HTTP/1.1\r\n\r\n", b"404"),
            (b"POST /metrics HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi", b"405"),
            (b"DELETE /results HTTP/1.1\r\n\r\n", b"405"),
            (b"POST /metrics HTTP/1.1\r\nContent-Length: 9999999999\r\n\r\n", b"413"),
            (b"GET /metrics HTTP/1.1\r\nX: " + b"x" * 9000 + b"\r\n\r\n", b"400"),
            (b"GET /" + b"x" * 9000, b"400"),
            (b"\x16\x03\x01\xff\r\n\r\n", b"400")]:
        assert exchange(exporter.port, request).split()[1] == status, request[:40]
    exchange(exporter.port, b"GET /" + b"x" * 20_000_000)
    assert exporter.scrape().value("bpfprof_runs_total") == 77
    assert exporter.stop() == 0


def test_stalled_clients_hold_up_neither_a_scrape_nor_the_measuring(m, prefix):
    Held(m, f"{prefix}#", count=300)
    exporter = Exporter(m, f"name '{prefix}*'")
    fds = exporter.scrape().value("process_open_fds")
    openings = [b"", b"GET /metr", b"GET /metrics HTTP/1.1\r\nHost: x\r\n",
                b"GET /results HTTP/1.1\r\n\r\n" + b"x" * 40_000]
    with contextlib.ExitStack() as clients:
        for index in range(200):
            client = clients.enter_context(socket.socket())
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            client.connect(("127.0.0.1", exporter.port))
            client.sendall(openings[index % len(openings)])
        # The exporter holds a descriptor for each of the 301 programs at most.
        Held(m, f"{prefix}late", runs=41)
        metrics = exporter.await_value("bpfprof_runs_total", 41, name=f"{prefix}late")
        assert metrics.value("process_open_fds") <= fds + 301 + 64
        sockets = m.sh(f"ls -l /proc/{exporter.pid}/fd", check=False).out.count("socket:")
        assert sockets <= 1 + 64
        assert exporter.stop() == 0


def test_health_tells_of_a_failure_and_of_its_end(m, prefix):
    def health():
        return exchange(exporter.port, b"GET /healthz HTTP/1.0\r\n\r\n")

    exporter = Exporter(m, "pinned $BPFFS/spot")
    m.sh("bpftool map create $BPFFS/spot type array key 4 value 4 entries 1 name spot")
    until(lambda: b" 503 " in health())
    assert b"is a pinned map" in health()
    until(lambda: exporter.scrape().value("bpfprof_update_failures_total") >= 2)
    m.sh("rm $BPFFS/spot")
    until(lambda: b" 200 " in health())
    assert exporter.err().count("is a pinned map") == 1


@pytest.mark.parametrize("words, status, message", [
    ("listen 9789", 2, "is no ADDR:PORT"),
    ("listen 127.0.0.1:65536", 2, "is no ADDR:PORT"),
    ("listen 127.0.0.1:0 type xpd", 2, "did you mean 'xdp'"),
    ("listen 127.0.0.1:0 id 2000000000", 1, "no loaded program has the id"),
])
def test_bad_input_gets_one_line(m, prefix, words, status, message):
    result = m.sh(f"bpfprof serve name {prefix} {words}", check=False)
    assert (result.status, result.err.count("\n")) == (status, 1) and message in result.err


def test_a_port_in_use_and_a_lack_of_privileges(m, prefix):
    exporter = Exporter(m, f"name {prefix}")
    result = m.sh(f"bpfprof serve name {prefix} listen 127.0.0.1:{exporter.port}", check=False)
    assert result.status == 1 and "give 'listen' another" in result.err
    result = m.sh(f"setpriv --bounding-set=-all bpfprof serve name {prefix} listen 127.0.0.1:0",
                  check=False)
    assert (result.status, result.err.count("\n")) == (1, 1) and "CAP_SYS_ADMIN" in result.err
