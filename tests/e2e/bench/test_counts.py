# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The exact metrics of `prog bench`, against counts that are known by construction or by a walk."""

import json
import random
import re
from collections import Counter

import pytest

from assembly import (ADD, ALU, ALU64, AND, BY_REGISTER, CALL, EXIT, JA, JEQ, JGT, JLT, JMP, JNE,
                      LDX, LOAD_64, MEMORY, MOV, MUL, NUMA_NODE, OR, STX, SUB, XOR, Insn, Walk,
                      call, ladder, object_file, read_port, read_section)
from captures import pcap, udp
from rows import codes

COUNTS = "$FIXTURES/gate_counts.bpf.o"
TAIL = "$FIXTURES/gate_count_tail.bpf.o"
CASES = "$FIXTURES/gate_cases.bpf.o"
BENCH = "bpfprof -j prog bench"
BOTH = "bpf_instructions helper_calls"
everywhere = pytest.mark.on("host", "x86_64", "arm64", "x86_64-5.10", "arm64-5.10")


def known(port):
    """Instructions, helper calls and the verdict, from the comments in the fixture."""
    low, turns = port <= 9, port % 16
    return {"branches": (13, 0, 1) if low else (20, 0, 2),
            "loops": (11 + 3 * port, 0, 2),
            "calls_back": (14 + 3 * port, 1, 2),
            "subprograms": (14, 1, 2) if low else (20, 2, 2),
            "full_stack": (14, 0, 100),
            "no_register": (35 + 3 * turns, 0, 140 + 2 * turns),
            "neither_with_gap": (33 + 3 * turns, 0, 140 + 2 * turns),
            "neither": (37, 0, 142 + turns) if turns <= 9 else (35, 0, 144 + turns),
            "classic_load": (2, 0, 0)}


def figures(rows):
    """The same, from the rows for one packet."""
    return {first["target"]["name"]: (first["value"], second["value"], first["by_ret"][0]["ret"])
            for first, second in zip(rows[::2], rows[1::2])}


def nearest_rank(costs):
    ordered = sorted(costs)
    return {"mean": pytest.approx(sum(costs) / len(costs)), "min": ordered[0], "max": ordered[-1],
            "p999": ordered[-(-999 * len(costs) // 1000) - 1],
            **{f"p{p}": ordered[-(-p * len(costs) // 100) - 1] for p in (50, 90, 99)}}


@everywhere
def test_counts_are_those_by_construction(m):
    expected = known(13)
    # bpf_loop came with Linux 5.17.
    glob = "[abd-z]*" if m.series == "5.10" else "[a-z]*"
    socket = "" if m.series == "5.10" else "type raw_socket"
    if m.series == "5.10":
        del expected["calls_back"], expected["classic_load"]
    m.put("packet", udp(13))
    rows = m.rows(f"{BENCH} {COUNTS}:'{glob}' {BOTH} {socket} data_in packet", timeout=180)
    assert figures(rows) == expected
    assert {(row["method"], row["run_cnt"], *codes(row)) for row in rows} == {("count", 1)}


@everywhere
def test_counts_follow_tail_calls(m):
    for port, expected in ((1, (62, 1, 3)), (2, (12, 1, 2))):
        m.put("packet", udp(port))
        assert figures(m.rows(f"{BENCH} {TAIL}:first {BOTH} data_in packet")) == {"first": expected}


def test_programs_that_are_loaded_together_have_their_own_figures(m):
    together = m.rows(f"{BENCH} {TAIL}:'*' verified_instructions")
    assert together[0]["value"] == 52
    for row in together:
        alone, = m.rows(f"{BENCH} {TAIL}:{row['target']['name']} verified_instructions")
        assert (row["target"], row["value"]) == (alone["target"], alone["value"])


def test_percentiles_are_exact_and_the_same_in_20_tries(m):
    ports = [*range(200), *[5] * 57]
    m.put("capture", pcap([udp(port) for port in ports]))
    rows = m.rows(f"{BENCH} {COUNTS}:'[a-z]*' {BOTH} data_in capture")
    for row in rows:
        each = [known(port)[row["target"]["name"]] for port in ports]
        column = row["metric"] == "helper_calls"
        assert row["per_run"] == nearest_rank([run[column] for run in each])
        assert row["value"] == sum(run[column] for run in each) and "ci95" not in row
        assert {part["ret"]: part["per_run"] for part in row["by_ret"]} == \
            {ret: nearest_rank([run[column] for run in each if run[2] == ret])
             for _, _, ret in each}
    tries = m.sh(f"for i in $(seq 20); do {BENCH} {COUNTS}:'n*' bpf_instructions data_in capture"
                 " | jq -c 'map(.per_run)'; done").out.splitlines()
    assert len(tries) == 20 and len(set(tries)) == 1
    assert json.loads(tries[0]) == [row["per_run"] for row in rows[::2]
                                    if row["target"]["name"][0] == "n"]


def test_a_classic_load_that_succeeds(m):
    m.put("packet", udp(1, 200))
    rows = m.rows(f"{BENCH} {COUNTS}:classic_load {BOTH} data_in packet")
    assert figures(rows) == {"classic_load": (4, 0, 7)}


def test_setup_fills_the_counted_copy_too(m):
    fill = "bpftool map update pinned $BPFPROF_MAPS/next key 2 0 0 0 value"
    m.put("packet", udp(2))
    words = f"{BENCH} {TAIL}:first {BOTH} data_in packet setup"
    assert figures(m.rows(f"{words} '{fill} pinned $BPFPROF_PROGS/second'"))["first"] == (62, 1, 3)
    result = m.sh(f"{words} 'bpftool prog load {TAIL} /sys/fs/bpf/other; "
                  f"{fill} pinned /sys/fs/bpf/other'", check=False)
    assert result.status == 1 and "next[2] holds a program from elsewhere" in result.err


def test_counting_leaves_verdicts_and_packets_as_they_are(m):
    """bpfprof compares both with the plain program's, and the last case shows that it does."""
    for name in ("rewrites", "shrinks", "marks", "drops_every_other", "length_with_frags",
                 "as_syscall", "as_raw_tp", "as_lookup", "as_dissector", "as_lwt", "as_tcx"):
        plain, counted = m.rows(f"{BENCH} {CASES}:{name} runs bpf_instructions")
        assert [part["ret"] for part in counted["by_ret"]] == [plain["by_ret"][0]["ret"]], name
        assert counted["value"] >= 2 and not codes(counted), name
    result = m.sh(f"{BENCH} {CASES}:from_setting bpf_instructions setup '[ -e once ] || "
                  "bpftool map update pinned $BPFPROF_MAPS/_bss key 0 0 0 0 value 7 0 0 0; "
                  ": >once'", check=False)
    assert result.status == 1 and "other verdicts or packets" in result.err


def test_what_cannot_be_counted_is_absent_and_fails_a_gate(m):
    result = m.sh(f"{BENCH} {COUNTS}:Uncountable bpf_instructions", check=False)
    assert result.status == 1 and "every register and all of the stack" in result.err
    assert m.sh(f"{BENCH} {COUNTS}:'U*' bpf_instructions", check=False).status == 1
    rows = m.rows(f"{BENCH} {COUNTS}:'[Ub]*' bpf_instructions")
    assert {row["target"]["name"]: (row["value"], codes(row)) for row in rows} == \
        {"branches": (13, set()), "Uncountable": (None, {"not_counted"})}
    result = m.sh(f"{BENCH} {COUNTS}:'[Ub]*' {COUNTS} bpf_instructions threshold 0%", check=False)
    assert result.status == 1 and "the threshold cannot be checked" in result.err


def test_one_of_many_that_does_not_load_is_absent_and_fails_a_gate(m):
    fine = [Insn(ALU64 | MOV, 0), Insn(JMP | EXIT)]
    m.put("old.o", object_file({"kept": fine, "broken": fine}))
    m.put("new.o", object_file({"kept": fine, "broken": fine[1:]}))
    rows = m.rows(f"{BENCH} 'new.o:*' runs code_bytes")
    assert [(row["value"], codes(row)) for row in rows] == \
        [(1, set()), (16, set()), *[(None, {"not_counted"})] * 2]
    assert "R0 !read_ok" in rows[-1]["error"]
    for words in ("--strict 'new.o:*'", "'new.o:b*'", "'old.o:*' new.o threshold 0%",
                  "'old.o:*' new.o same_verdicts"):
        assert m.sh(f"{BENCH} {words} code_bytes", check=False).status == 1, words


def test_counts_that_vary_say_so(m):
    m.put("capture", pcap([udp(1)] * 400))
    row, = m.rows(f"{BENCH} {COUNTS}:Random bpf_instructions data_in capture")
    assert codes(row) == {"may_vary"} and (row["per_run"]["min"], row["per_run"]["max"]) == (5, 105)
    # The mean of 400 runs, each 50 from it.
    assert row["ci95"][1] - row["per_run"]["mean"] == pytest.approx(1.96 * 50 / 20, rel=0.2)
    row, = m.rows(f"{BENCH} {COUNTS}:Random bpf_instructions")
    assert codes(row) == {"may_vary"}


@pytest.mark.on("host", "x86_64-6.1")
def test_a_jump_that_counters_would_make_too_long(m):
    """Linux 6.1 has no long jumps, so there it is counted in parts."""
    m.put("far.o", object_file({"far": ladder(32000, every=100, far=True)}))
    for port, expected in ((0, 10), (1, 32010)):
        m.put("packet", udp(port))
        assert m.rows(f"{BENCH} far.o bpf_instructions data_in packet")[0]["value"] == expected


class Builder:
    """Random code. r9 is kept for the port, r8 for loops, and the rest are read at the end."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.subprograms = {}

    def arithmetic(self, live):
        op = self.random.choice((ADD, SUB, MUL, XOR, OR, MOV, ADD))
        code = self.random.choice((ALU, ALU64)) | op
        dst, src = self.random.choice(live), self.random.choice([*live, 9])
        kind = self.random.randrange(8)
        if kind == 0:
            return [Insn(LOAD_64, dst, imm=self.random.randrange(99)), Insn(0, imm=1)]
        if kind == 1:
            off = -8 * self.random.randint(1, 3)
            return [Insn(STX | MEMORY | 0x18, 10, src, off),
                    Insn(LDX | MEMORY | 0x18, dst, 10, off)]
        return [Insn(code | BY_REGISTER, dst, src) if kind < 5
                else Insn(code, dst, imm=self.random.randrange(99))]

    def call(self, live, level):
        name = f"sub{len(self.subprograms)}"
        if level < 2 and self.random.random() < 0.6:
            self.subprograms[name] = []
            start = [Insn(ALU64 | MOV | BY_REGISTER, 9, 1)]
            self.subprograms[name] = self.function(start, level + 1)
            insns = [Insn(ALU64 | MOV | BY_REGISTER, 1, 9), call(name)]
        else:
            insns = [Insn(JMP | CALL, imm=NUMA_NODE), Insn(ALU64 | MOV, 0)]
        return insns + [Insn(ALU64 | MOV, each, imm=each) for each in live if 1 <= each <= 5]

    def statements(self, live, level, depth, in_loop=False):
        insns = []
        for _ in range(self.random.randint(1, 3)):
            kind = self.random.randrange(7) if depth else 0
            if kind < 2:
                insns += self.arithmetic(live)
            elif kind < 5:
                then = self.statements(live, level, depth - 1, in_loop)
                otherwise = self.statements(live, level, depth - 1, in_loop) if kind == 2 else []
                then += [Insn(JMP | JA, off=len(otherwise))] if otherwise else []
                test = self.random.choice((JEQ, JGT, JGT, JLT, JLT, JNE))
                insns += [Insn(JMP | test, 9, 0, len(then), self.random.randrange(16)),
                          *then, *otherwise]
            elif kind == 5 and not in_loop:
                body = self.statements(live, level, depth - 1, True)
                insns += [Insn(ALU64 | MOV, 8), *body, Insn(ALU64 | ADD, 8, imm=1),
                          Insn(JMP | JLT, 8, 0, -len(body) - 2, self.random.randint(1, 3))]
            else:
                insns += self.call(live, level)
        return insns

    def function(self, start, level=0):
        live = list(range(8)) if self.random.random() < 0.6 else self.random.sample(range(8), 3)
        return [*start, *(Insn(ALU64 | MOV, each, imm=each) for each in {*live, 0, 8}),
                *self.statements(live, level, 3 - level), *self.statements(live, level, 3 - level),
                *(Insn(ALU64 | ADD | BY_REGISTER, 0, each) for each in (*live, 8, 9)),
                Insn(ALU64 | AND, 0, imm=63), Insn(JMP | EXIT)]


@pytest.mark.parametrize("seed", range(3))
def test_random_programs_against_a_walk(m, seed):
    builder = Builder(seed)
    programs = {f"random{i}": builder.function(read_port(9)) for i in range(25)}
    m.put("random.o", object_file(programs, builder.subprograms))
    m.put("capture", pcap([udp(port) for port in range(17)]))
    rows = m.rows(f"{BENCH} 'random.o:*' {BOTH} by_func data_in capture", timeout=120)
    assert len(rows) == 2 * len(programs)
    for row in rows:
        name = row["target"]["name"]
        walks = [Walk(programs | builder.subprograms) for _ in range(17)]
        verdicts = [walk.run(name, udp(port)) for port, walk in enumerate(walks)]
        costs = [getattr(walk, row["metric"].removeprefix("bpf_")) for walk in walks]
        assert row["per_run"] == nearest_rank(costs), name
        assert {part["ret"]: part["value"] for part in row["by_ret"]} == \
            {ret: sum(cost for cost, each in zip(costs, verdicts) if each == ret)
             for ret in verdicts}, name
        if row["metric"] == "bpf_instructions":
            assert {part["name"]: part["value"] for part in row["by_func"]} == \
                {function: sum(walk.by_function.get(function, 0) for walk in walks)
                 for walk in walks for function in walk.by_function}, name


@everywhere
def test_figures_from_loading(m):
    rows = m.rows(f"{BENCH} {COUNTS}:full_stack stack_bytes code_bytes")
    rows += m.rows(f"{BENCH} $FIXTURES/gate_verdicts.bpf.o:drops_all verified_instructions")
    assert [(row["method"], row["value"]) for row in rows] == \
        [("load", 512), ("load", 14 * 8), ("load", 2)]


def test_programs_that_cannot_be_run_are_still_loaded(m):
    row, = m.rows(f"{BENCH} {CASES}:as_kprobe code_bytes")
    assert row["value"] == 16
    result = m.sh(f"{BENCH} {CASES}:'as_[ks][po]*' time stack_bytes")
    assert "cannot test-run some programs, such as as_kprobe" in result.err
    assert {(row["target"]["name"], row["metric"]): row["value"] is not None
            for row in m.validate(json.loads(result.out))} == \
        {("as_kprobe", "time"): False, ("as_kprobe", "stack_bytes"): True,
         ("as_socket", "time"): True, ("as_socket", "stack_bytes"): True}


@pytest.mark.on("x86_64-6.12")
def test_figures_from_loading_are_bpftools_for_every_type(m):
    words = "verified_instructions stack_bytes code_bytes"
    m.sh("bpftool -d prog loadall $FIXTURES/hooks.bpf.o /sys/fs/bpf/all 2>log")
    logged = dict(re.findall(r"prog '(\w+)': -- BEGIN.*?\nprocessed (\d+)", m.read("log"), re.S))
    rows = m.rows(f"{BENCH} $FIXTURES/hooks.bpf.o:'*' {words}", timeout=120)
    assert {row["target"]["name"]: str(row["value"]) for row in rows[::3]} == logged
    for row in rows[2::3]:
        shown = m.sh(f"bpftool -j prog show pinned /sys/fs/bpf/all/{row['target']['name']}").out
        assert row["value"] == json.loads(shown)["bytes_xlated"]
    assert all(row["value"] for row in m.rows(f"{BENCH} $FIXTURES/congestion.bpf.o:'*' code_bytes"))


def test_a_machine_without_a_pmu_points_to_the_exact_metric(m):
    result = m.sh(f"{BENCH} {COUNTS}:branches instructions:u duration 10ms")
    if json.loads(result.out)[0]["value"] is not None:
        pytest.skip("this machine has a PMU")
    assert "bpf_instructions is exact and needs no PMU" in result.err


def test_other_commands_refuse_the_exact_metrics(m):
    result = m.sh("bpfprof prog profile all helper_calls", check=False)
    assert result.status == 2 and "use 'prog bench FILE helper_calls'" in result.err


def test_each_instruction_has_its_own_line_and_function(m):
    m.sh("cp $FIXTURES/gate_lineless.bpf.o prog.o")
    frames = [udp(port) for port in (53, 80, 443, 9000)]
    walk = Walk({"classify": read_section(m.read_bytes("prog.o"), "xdp")})
    for frame in frames:
        walk.run("classify", frame)
    addresses = " ".join(hex(8 * slot) for slot in walk.slots)
    places = json.loads(m.sh("llvm-symbolizer --output-style=JSON --functions=short --obj=prog.o"
                             f" {addresses}").out)
    # The first instruction sets a default result, which has the line of the function's name.
    expected = Counter((frame["FunctionName"], frame["Line" if slot else "StartLine"] or None)
                       for slot, frame in zip(walk.slots, (place["Symbol"][0] for place in places)))
    assert any(line is None for _, line in expected)

    m.put("capture", pcap(frames))
    row, = m.rows(f"{BENCH} prog.o by_line data_in capture")
    assert {(part["function"], part["line"]): part["value"] for part in row["by_line"]} == expected
    assert all(part["source"] for part in row["by_line"] if part["line"])
