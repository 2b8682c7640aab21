# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`prog annotate`, against programs whose cost is split in known parts."""

import csv
import io
import json
import re
import xml.etree.ElementTree as ElementTree

import pytest

from captures import udp
from guest import layout
from jobs import two_more_lines
from rows import codes

SOURCE = (layout.SOURCE / "tests/fixtures/where/where.bpf.c").read_text().splitlines()
SVG = "{http://www.w3.org/2000/svg}"
MANY_RUNS = 1800000
# Rightly said whenever the machine holds bpfprof up while a CPU is idle. test_sample.py tests it.
BY_CHANCE = {"samples_throttled"}


def line_of(words):
    (number,) = [i + 1 for i, text in enumerate(SOURCE) if words in text]
    return number


def annotate(name, runs, options="-j", words=""):
    return (f"bpfprof {options} prog annotate pinned $BPFFS/{name} {words}"
            f" -- where_run.sh {name} {runs}")


def annotate_closely(m, name):
    """Enough samples to put 5 points at four standard deviations. An arm64 guest is exact to the
    cycle, so one long loop would keep step with the samples."""
    if not m.is_guest:
        return m.rows(annotate(name, MANY_RUNS))
    return m.rows(f"bpfprof -j prog annotate pinned $BPFFS/{name}"
                  f" -- where_app uneven $BPFFS/{name} {MANY_RUNS}", timeout=180)


def share(rows, **fields):
    return sum(row["share"] for row in rows
               if all(row[key] == value for key, value in fields.items()))


@pytest.fixture
def loaded(m):
    m.sh("where_load.sh")
    return m


# Without -icount, QEMU interrupts only between blocks of code, so x86-64 guests blur the lines.
@pytest.mark.on("host", "arm64-newest")
def test_two_lines_get_their_parts(loaded):
    rows = annotate_closely(loaded, "where_lines")
    assert share(rows, line=line_of("three quarters")) == pytest.approx(0.75, abs=0.05)
    assert share(rows, line=line_of("one quarter")) == pytest.approx(0.25, abs=0.05)
    assert share(rows) == pytest.approx(1)
    first = rows[0]
    assert first["source"] == SOURCE[line_of("three quarters") - 1].strip()
    assert first["file"].endswith("where.bpf.c") and first["function"] == "where_lines"
    assert first["ci95"][0] < first["share"] < first["ci95"][1] < first["ci95"][0] + 0.1
    assert codes(first) <= BY_CHANCE
    if loaded.is_guest:
        assert first["metric"] == "cycles"
        assert sum(row["value"] for row in rows) == pytest.approx(2000 * MANY_RUNS, rel=0.05)


@pytest.mark.on("host", "arm64", "x86_64")
def test_a_tail_call_is_followed_and_billed_to_the_callee(loaded):
    rows = loaded.rows(annotate("where_entry", 100000))
    assert share(rows, function="where_costly") >= 0.9
    assert {row["target"]["name"] for row in rows} == {"where_entry", "where_costly"}


@pytest.mark.on("host", "arm64", "x86_64")
def test_helpers_are_billed_to_the_calling_line_and_named(loaded):
    runs = {"x86_64": 15000, "arm64": 60000}[loaded.arch] if loaded.is_guest else 500000
    rows = loaded.rows(annotate("where_helpers", runs, words="time"))
    calls = {row["line"]: {call["name"]: call["samples"] for call in row["calls"]} for row in rows}
    leaf, deep = calls[line_of("leaf helper")], calls[line_of("deep helper")]
    assert leaf["bpf_get_numa_node_id"] > 0 and "bpf_probe_read_kernel" not in leaf
    assert deep["bpf_probe_read_kernel"] > 0 and "bpf_get_numa_node_id" not in deep
    assert not any({"no_stack_walk", "no_kernel_names"} & codes(row) for row in rows)


@pytest.mark.on("host", "arm64-6.1")
def test_subprograms_keep_their_own_lines(loaded):
    rows = annotate_closely(loaded, "where_calls")
    assert share(rows, function="where_heavy") == pytest.approx(0.6, abs=0.05)
    assert share(rows, function="where_light") == pytest.approx(0.2, abs=0.05)
    (call,) = [row for row in rows if row["line"] == line_of("calls heavy")]
    assert call["share"] < 0.05
    assert call["total_share"] == pytest.approx(0.6, abs=0.05)


def test_other_programs_do_not_count(loaded):
    (row,) = loaded.rows("bpfprof -j prog annotate pinned $BPFFS/where_lines"
                         " -- where_run.sh where_calls 100000")
    assert (row["samples"], row["share"], row["value"], row["line"]) == (0, None, None, None)
    assert codes(row) - BY_CHANCE == {"no_samples"}


@pytest.mark.on("arm64-6.12")
def test_a_pattern_without_samples_is_an_empty_result(loaded):
    result = loaded.sh("bpfprof -j prog annotate all duration 0.05")
    assert result.out == "[]\n" and "no sample" in result.err


def test_text_shows_the_costliest_line_first(loaded):
    lines = loaded.sh(annotate("where_lines", 200000, "")).out.splitlines()
    assert re.fullmatch(r"where_lines  id \d+  xdp  [\d.]+ s  \d+ samples of \w+", lines[0])
    assert lines[2].split() == ["share", "samples", "line", "source"]
    number = line_of("three quarters")
    assert re.fullmatch(rf" *[\d.]+% +\d+  where.bpf.c:{number} +SPIN\(.*", lines[3])


def test_csv_has_one_header_for_all_intervals(loaded):
    out = loaded.sh(annotate("where_lines", 300000, "--format csv", "interval 100ms")).out
    rows = [row for row in csv.DictReader(io.StringIO(out)) if row["line"]]
    assert len({row["timestamp"] for row in rows}) > 1
    assert all(row["source"] == SOURCE[int(row["line"]) - 1].strip() for row in rows)


def test_each_interval_stands_alone(loaded):
    loaded.put("work", f"where_run.sh where_lines 100000; {two_more_lines('out')}")
    out = loaded.sh("bpfprof -j prog annotate pinned $BPFFS/where_lines interval 100ms"
                    " -- sh work >out && cat out").out
    reports = [loaded.validate(json.loads(line)) for line in out.splitlines()]
    counts = [sum(row["samples"] for row in report) for report in reports]
    assert max(counts) > 0 and counts[-1] == 0


def test_folded_stacks_run_from_the_program_inwards(loaded):
    out = loaded.sh(annotate("where_calls", 200000, "--format folded")).out
    stacks = {stack: int(value) for stack, value in map(str.split, out.splitlines())}
    heavy = f"where_calls;where.bpf.c:{line_of('calls heavy')};where_heavy;where.bpf.c:"
    assert max(stacks, key=stacks.get) == f"{heavy}{line_of('SPIN(value, 1200)')}"
    out = loaded.sh(annotate("where_helpers", 200000, "--format folded")).out
    assert f"where.bpf.c:{line_of('leaf helper')};bpf_get_numa_node_id_[k] " in out


def test_svg_keeps_markup_as_text_and_needs_nothing_else(loaded):
    out = loaded.sh(annotate("where_lines", 200000, "--format svg")).out
    root = ElementTree.fromstring(out)
    widths = {frame.find(f"{SVG}text").text: float(frame.get("width")[:-1])
              for frame in root.findall(f"{SVG}svg")}
    number = line_of("one quarter")
    assert 10 < widths[f"where.bpf.c:{number}: {SOURCE[number - 1].strip()}"] < 40
    assert widths["all"] == widths["where_lines"] == 100
    assert ["alert" in script.text for script in root.iter(f"{SVG}script")] == [False]
    assert "href" not in out and "url(" not in out


def test_svg_with_interval_leaves_one_picture(loaded):
    loaded.sh(annotate("where_lines", 200000, "--format svg -o flame.svg", "interval 100ms"))
    assert len(ElementTree.fromstring(loaded.read("flame.svg")).findall(f"{SVG}svg")) >= 4
    result = loaded.sh(annotate("where_lines", 1, "--format svg", "interval 1"), check=False)
    assert result.status == 2 and "-o" in result.err


def test_limit_keeps_the_costliest_lines(loaded):
    row, = loaded.rows(annotate("where_lines", 200000, words="limit 1"))
    assert 0.5 < row["share"] < 0.9
    text = loaded.sh(annotate("where_lines", 200000, "", "limit 1")).out
    assert text.count("where.bpf.c:") == 1 and re.search(r"^\d+ more past the limit$", text, re.M)


INLINED = "$FIXTURES/gate_inlined.bpf.o"
RUN_INLINED = "-- sh -c 'progtool loop inlined/inlines 3000000 >/dev/null'"


@pytest.mark.on("host", "arm64-6.12")
def test_the_object_names_the_inlined_functions(m):
    m.sh(f"progtool load {INLINED} inlined inlines")
    words = f"prog annotate pinned /sys/fs/bpf/inlined/inlines object {INLINED} {RUN_INLINED}"
    if m.is_guest:
        words = words.replace("3000000", "300000")
    result = m.sh(f"bpfprof --format folded {words}", timeout=180)
    stacks = {re.sub(r";gate_inlined.bpf.c:\d+.*", "", line) for line in result.out.splitlines()}
    assert {"inlines", "inlines;parse", "inlines;parse;checksum"} <= stacks
    assert re.search(r"^inlines;gate_inlined.bpf.c:\d+;count;checksum;gate", result.out, re.M)
    assert "own loader" not in result.err
    if not m.is_guest:
        # Both copies of it are one row, and have 800 of the 1,500 instructions.
        row, = [row for row in m.rows(f"bpfprof -j {words}") if row["source"] == "WORK(400);"]
        assert row["function"] == "checksum" and 0.35 < row["share"] < 0.7


@pytest.mark.parametrize("file, message", [
    ("$FIXTURES/gate_inlined_old.bpf.o", "the lines of inlines differ"),
    ("$FIXTURES/gate_inlined_other.bpf.o", "is another build of inlines"),
    ("$FIXTURES/known.bpf.o", "it has none called inlines"),
    ("stripped.o", "has no DWARF"),
    ("missing.o", "cannot open missing.o")])
def test_an_object_that_is_not_the_program_is_refused(m, file, message):
    m.sh(f"progtool load {INLINED} inlined inlines; llvm-strip -g -o stripped.o {INLINED}")
    result = m.sh(f"bpfprof prog annotate pinned /sys/fs/bpf/inlined/inlines object {file}"
                  " duration 0.1", check=False)
    assert result.status == 1 and message in result.err, result


def test_a_program_without_btf_is_one_row(loaded):
    loaded.sh("bpftool prog load $FIXTURES/where_bare.bpf.o $BPFFS/where_bare")
    (row,) = loaded.rows(annotate("where_bare", 100000))
    assert (row["function"], row["line"], row["share"]) == ("where_bare", None, 1)
    assert codes(row) - BY_CHANCE == {"no_lines"}


def test_lines_without_their_text_are_noted(loaded):
    loaded.sh("bpftool prog load $FIXTURES/where_textless.bpf.o $BPFFS/where_textless")
    row = loaded.rows(annotate("where_textless", 100000))[0]
    assert row["file"].endswith("elsewhere.c") and row["line"] and not row["source"]
    assert codes(row) - BY_CHANCE == {"no_source"}


@pytest.mark.on("arm64-6.12")
def test_helpers_have_no_names_without_kallsyms(loaded):
    rows = loaded.rows("mount --bind /dev/null /proc/kallsyms; "
                       + annotate("where_helpers", 20000, words="time"))
    assert "no_kernel_names" in codes(rows[0])
    assert {call["name"] for row in rows for call in row["calls"]} == {"[unknown]"}


@pytest.mark.on("host", "arm64-6.12")
def test_time_takes_the_place_of_a_metric_that_cannot_be_sampled(loaded):
    result = loaded.sh(annotate("where_lines", 50000, words="cycles:u"))
    row = json.loads(result.out)[0]
    assert row["metric"] == "time" and "fallback" in codes(row) and "kernel mode" in result.err
    assert loaded.sh(annotate("where_lines", 1, "--strict", "cycles:u"), check=False).status == 1


def test_an_unloaded_program_ends_the_run_and_is_not_kept(loaded):
    rows = loaded.rows("""
        bpfprof -d -j prog annotate pinned $BPFFS/where_lines 2>log &
        until grep -q 'has begun' log; do sleep 0.02; done
        where_run.sh where_lines 100000
        rm $BPFFS/where_lines
        wait $!""")
    assert rows[0]["samples"] > 0 and "unloaded" in codes(rows[0])
    assert loaded.sh(f"bpftool prog show id {rows[0]['target']['id']}", check=False).status


def test_a_failed_command_gives_status_4(loaded):
    result = loaded.sh("bpfprof prog annotate pinned $BPFFS/where_lines -- false", check=False)
    assert result.status == 4 and "command_failed" in result.out


@pytest.mark.on("x86_64-6.12")
def test_says_when_the_kernel_hides_addresses_or_callers(loaded):
    result = loaded.sh(f"""
        old=$(cat /proc/sys/kernel/kptr_restrict); echo 2 >/proc/sys/kernel/kptr_restrict
        {annotate("where_lines", 1, "")}; status=$?
        echo $old >/proc/sys/kernel/kptr_restrict; exit $status""", check=False)
    assert result.status == 1 and "kptr_restrict" in result.err
    rows = loaded.rows(f"""
        old=$(cat /proc/sys/kernel/perf_event_max_stack)
        echo 1 >/proc/sys/kernel/perf_event_max_stack
        {annotate("where_lines", 200000)}
        echo $old >/proc/sys/kernel/perf_event_max_stack""")
    assert "no_stack_walk" in codes(rows[0])


# Where the kernel allows freplace, the filter replaces a function of libxdp's dispatcher.
@pytest.mark.on("host", "x86_64-6.12")
def test_xdp_filter(m):
    if m.sh("command -v xdp-filter", check=False).status:
        pytest.skip("xdp-filter is not installed")
    # Ethernet, IPv4 and UDP to port 53.
    m.put("packet", bytes.fromhex("020000000001 020000000002 0800 4500002e0000000040110000"
                                  "0a000001 0a000002 30390035001a0000") + bytes(18))
    runs = 500000 if m.is_guest else 5000000
    m.put("run.sh", """
        ip link add veth0 type veth peer name veth1
        xdp-filter load veth0 -m skb >&2
        xdp-filter port 53 >&2
        id=$(ip -j link show veth0 | sed 's/.*"prog":{"id":\\([0-9]*\\).*/\\1/')
        bpfprof -j -o profile prog profile dev veth0 method sample time -- \\
            bpftool prog run id $id data_in packet repeat $(($1 / 5)) >&2
        bpfprof -j prog annotate dev veth0 -- bpftool prog run id $id data_in packet repeat $1
        """)
    rows = m.rows(f"unshare -n sh -e run.sh {runs}")
    (whole,) = [row for row in json.loads(m.read("profile"))
                if row["target"]["name"] == rows[0]["target"]["name"]]
    assert whole["run_cnt"] == runs // 5 and whole["value"] > 0
    assert rows[0]["target"]["name"].startswith("xdpfilt")
    assert share(rows) == pytest.approx(1)
    assert len({row["line"] for row in rows if row["line"]}) >= 8
    assert rows[0]["source"] or "no_source" in codes(rows[0])
    assert any("xdpfilt_prog.h" in (row["file"] or "") for row in rows)
    assert any("lookup" in call["name"] for row in rows for call in row["calls"])


def test_the_inlined_functions_of_xdp_filter(m):
    path = m.sh("ls /usr/lib*/bpf/xdpfilt_alw_all.o /usr/lib/*/bpf/xdpfilt_alw_all.o",
                check=False).out.strip()
    m.put("packet", udp(53))
    pin = "pinned /sys/fs/bpf/filter"
    rows = m.rows(f"bpftool prog load {path} /sys/fs/bpf/filter;"
                  f" bpfprof -j -o rows prog annotate {pin} object {path} --"
                  f" bpftool prog run {pin} data_in packet repeat 10000000 >/dev/null; cat rows")
    functions = {row["function"] for row in rows}
    assert {"lookup_verdict_ethernet", "lookup_verdict_ipv4", "lookup_verdict_udp"} <= functions
    assert not {"lookup_verdict_ipv6", "lookup_verdict_tcp"} & functions
