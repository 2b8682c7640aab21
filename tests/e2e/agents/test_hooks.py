# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What it costs to reach a program, against the instructions that its victim counts itself."""

import pytest

from agents import SmallAgent, instructions_of_a_pass, uprobe
from fleet import Exporter
from jobs import begin
from programs import make_veth
from rows import by_name, codes, json_lines, note_text, profile

PASSES = 200
CASES = {
    "tracepoint": ("signal", ["on_signal"]),
    "system_call": ("getsid", ["on_syscall"]),
    "system_call_exit": ("getsid", ["on_syscall_exit"]),
    "raw_tracepoint": ("rename", ["on_raw"]),
    "typed_tracepoint": ("rename", ["on_typed"]),
    "kprobe": ("getsid", ["on_kprobe"]),
    "kretprobe": ("getsid", ["on_kretprobe"]),
    "fentry": ("getsid", ["on_fentry"]),
    "fexit": ("getsid", ["on_fexit"]),
    "stepped_uprobe": ("computes", [uprobe("computes")]),
    "emulated_uprobe": ("pushes", [uprobe("pushes")]),
    "uretprobe": ("pushes", [uprobe("pushes", "on_uretprobe")]),
    "both_ends": ("pushes", [f"{uprobe('pushes')} {uprobe('pushes', 'on_uretprobe')}"]),
    "three_agents_on_one_uprobe": ("computes", [uprobe("computes")] * 3),
    "two_agents_on_one_tracepoint": ("signal", ["on_signal"] * 2),
}
TRAMPOLINES = ["fentry", "fexit"]  # which arm64 has on the kernel's functions from Linux 6.4


def billed(rows):
    """Before Linux 6.8 a tracing program has only time, and here a nanosecond is an instruction."""
    assert all(row["hook"] for row in rows), rows
    return sum((row["per_run"]["p50"] or row["per_run"]["mean"]) + row["hook"]["per_run"]
               for row in rows)


def check_case(m, case):
    action, programs = CASES[case]
    m.sh("cp $FIXTURES/victim .")
    alone = instructions_of_a_pass(m, action)
    agents = [SmallAgent(m, each) for each in programs]
    added = instructions_of_a_pass(m, action) - alone
    ids = " ".join(f"id {each}" for agent in agents for each in agent.ids)
    metric = "time" if case == "typed_tracepoint" and m.series == "6.1" else "instructions"
    rows = profile(m, f"{ids} {metric} -- ./victim {action} {PASSES}")
    assert billed(rows) == pytest.approx(added, rel=0.1)
    for row in rows:
        assert row["value_with_hook"] == pytest.approx(
            row["value"] + row["run_cnt"] * row["hook"]["per_run"], abs=1)


@pytest.mark.on("arm64")
@pytest.mark.parametrize("case", [case for case in CASES if case not in TRAMPOLINES])
def test_program_and_hook_are_the_instructions_really_added(m, case):
    check_case(m, case)


@pytest.mark.on("arm64-6.12", "arm64-newest")
@pytest.mark.parametrize("case", TRAMPOLINES)
def test_so_they_are_for_fentry_in_the_kernel(m, case):
    check_case(m, case)


@pytest.mark.on("arm64")
def test_fentry_on_a_bpf_program_is_what_a_test_run_gains(m):
    m.sh("progtool load known . tc_50")
    alone = int(m.sh("progtool loop tc_50 20000").out)
    m.sh("progtool attach tracers tracer empty_entry tc_50 tc_50")
    added = int(m.sh("progtool loop tc_50 20000").out) - alone
    [row] = profile(m, "name empty_entry method stats time -- progtool loop tc_50 20000")
    assert row["hook"]["per_run"] == pytest.approx(added, rel=0.1)


@pytest.mark.on("arm64-6.12")
def test_statistics_that_bpfprof_has_turned_on_are_no_part_of_a_hook(m):
    """In this guest a nanosecond is an instruction. The agent comes when statistics are on."""
    m.sh("cp $FIXTURES/victim .")
    alone = instructions_of_a_pass(m, "signal")
    job = begin(m, "-j prog profile owner late method stats")
    agent = SmallAgent(m, "on_signal", "late")
    m.sh(f"sleep 2; ./victim signal {PASSES}")
    [row] = job.finish()
    added = instructions_of_a_pass(m, "signal") - alone
    agent.stop()
    assert row["per_run"]["mean"] + row["hook"]["per_run"] == pytest.approx(added, rel=0.1)


def test_an_empty_uprobe_program_ranks_first_by_its_hook(m):
    """A trap takes over 100 ns on any machine, so 200,000 outweigh 100 runs of a long program."""
    cheap = SmallAgent(m, uprobe("pushes"))
    slow = SmallAgent(m, uprobe("computes", "slow_uprobe"))
    job = begin(m, f"-j top {cheap.owner} {slow.owner} interval 100")
    plain = begin(m, f"top {cheap.owner} {slow.owner} interval 100")
    m.sh("./victim pushes 200000; ./victim computes 100")
    assert job.stop() == plain.stop() == 0
    row = by_name(json_lines(m, job.out()))["on_uprobe"]
    assert row["run_cnt"] == 200000 and row["hook"]["kind"] == "uprobe"
    assert row["hook"]["per_run"] > 100
    assert row["cpu_share_with_hook"] == pytest.approx(
        row["value_with_hook"] / row["duration_ns"], rel=1e-3)
    assert row["cpu_share"] == pytest.approx(row["value"] / row["duration_ns"], rel=1e-3, abs=1e-9)
    assert "on_uprobe" in plain.out().splitlines()[2]


def test_serve_counts_the_hook_for_every_run(m):
    agent = SmallAgent(m, uprobe("pushes"))
    exporter = Exporter(m, f"id {agent.ids[0]}")
    m.sh("./victim pushes 5000")
    metrics = exporter.await_value("bpfprof_runs_total", 5000)
    [row] = json_lines(m, exporter.get("/results"))
    assert metrics.value("bpfprof_hook_seconds_total") == pytest.approx(
        5000 * row["hook"]["per_run"] / 1e9, rel=1e-4)


@pytest.mark.on("x86_64-newest")
def test_a_session_is_not_priced_as_two_entries(m):
    m.sh("cp $FIXTURES/victim .")
    [function] = m.rows("bpfprof -j uprobe list ./victim:pushes")
    place = f"$PWD/victim:{function['offset']}"
    agent = SmallAgent(m, f"on_uprobes={place} on_uprobe_session={place}"
                          " on_kprobe_session=__x64_sys_getsid")
    rows = by_name(profile(m, f"{agent.owner} method stats time",
                           "./victim pushes 9; ./victim getsid 9"))
    assert rows.pop("on_uprobes")["hook"]["per_run"] > 0
    assert len(rows) == 2
    for row in rows.values():
        assert row["hook"] is None and "session" in note_text(row, "hook_not_measured")


@pytest.mark.on("x86_64-6.12")
def test_the_long_nop_of_a_usdt_site_is_not_priced_as_a_trap(m):
    agent = SmallAgent(m, uprobe("long_nop"))
    [row] = profile(m, f"{agent.owner} zeros method stats time -- true")
    assert row["hook"] is None and "long nop" in note_text(row, "hook_not_measured")


def test_top_has_no_total_with_hooks_where_none_was_measured(m):
    inside = make_veth(m)
    agent = SmallAgent(m, "on_xdp=far", launcher=inside)
    job = begin(m, f"top {agent.owner} interval 100")
    m.sh(f"{inside} progtool send near 10")
    assert job.stop() == 0
    assert job.out().splitlines()[0].endswith("% of a CPU")


def test_a_hook_that_is_not_calibrated_is_null_with_the_reason(m):
    inside = make_veth(m)
    agent = SmallAgent(m, "on_xdp=far on_tc=nowhere", launcher=inside)
    rows = by_name(profile(m, f"{agent.owner} zeros time -- true"))
    assert (rows["on_xdp"]["hook"], rows["on_xdp"]["value_with_hook"]) == (None, None)
    assert "hook_not_measured" in codes(rows["on_xdp"])
    assert "hook" not in rows["on_tc"] and "hook_not_measured" not in codes(rows["on_tc"])
    assert "hook" not in m.sh(f"bpfprof prog profile {agent.owner} zeros time -- true").out


@pytest.mark.on("x86_64-6.12")
def test_a_tracepoint_without_tracefs_names_the_remedy(m):
    agent = SmallAgent(m, "on_syscall")
    [row] = profile(m, f"{agent.owner} time -- ./victim getsid 10")
    assert row["hook"] and "slows_syscalls" in codes(row)
    text = m.sh(f"umount /sys/kernel/tracing; bpfprof prog profile {agent.owner} time -- "
                "./victim getsid 10").out
    assert "mount it on /sys/kernel/tracing (hook_not_measured)" in text


@pytest.mark.on("x86_64")
def test_calibrating_every_kind_leaves_nothing_behind(m):
    agent = SmallAgent(m, "on_tracepoint on_raw on_kprobe on_kretprobe on_fentry on_fexit "
                       f"{'' if m.series == '6.1' else 'on_kprobes'} "
                       f"{uprobe('pushes')} {uprobe('pushes', 'on_uretprobe')}")
    state = "bpftool -j link show; cat /sys/kernel/tracing/enabled_functions"
    before = m.sh(state).out
    rows = by_name(profile(m, f"{agent.owner} method stats zeros time -- true"))
    assert m.sh(state).out == before
    assert [name for name, row in rows.items() if not row["hook"]] == []
