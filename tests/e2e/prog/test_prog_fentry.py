# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Every run is counted and paired, whatever else happens to the target and the machine."""

import json

import pytest

from jobs import Job, await_success, begin
from programs import info, make_veth, pinned, sysctl
from rows import adds_up, by_metric, by_name, codes, profile

pytestmark = pytest.mark.on("arm64")


@pytest.mark.on("x86_64")
def test_xdp_filter_on_two_cpus_of_four(m):
    inside = make_veth(m)
    m.sh(f"{inside} xdp-filter load far")
    assert m.sh("cd /sys/devices/system/cpu; cat online possible").out.split() == ["0-1", "0-3"]
    dispatcher = m.rows(f"{inside} bpfprof -j prog list dev far type xdp")[0]
    # While both send, either CPU may take the other's packets. The ring has room for 256.
    m.put("send", f"""
        await_runs() {{
            until progtool info {dispatcher['id']} | grep -q "run_cnt.: $1,"; do sleep 0.05; done
        }}
        taskset -c 0 progtool send near 200; await_runs 200
        taskset -c 1 progtool send near 200; await_runs 400
        for total in 600 800 1000; do
            for cpu in 0 1; do taskset -c $cpu progtool send near 100 & done
            wait; await_runs $total
        done""")
    rows = m.rows(f"{inside} progtool stats bpfprof -j prog profile dev far per_cpu by_ret"
                  " time cpu_clock every 1 -- sh send")
    assert (info(m, dispatcher["id"])["run_cnt"], len(rows)) == (1000, 2)
    # With one program, libxdp replaces the dispatcher's entry function.
    for row in rows:
        assert row["target"]["id"] == dispatcher["replaced_by"]
        assert (row["run_cnt"], row["measured_cnt"], row["method"]) == (1000, 1000, "fentry")
        runs = {part["cpu"]: part["run_cnt"] for part in row["per_cpu"]}
        assert [(part["name"], part["run_cnt"]) for part in row["by_ret"]] == [("XDP_PASS", 1000)]
        assert runs[0] + runs[1] == 1000 and min(runs.values()) >= 200


@pytest.mark.on("x86_64")
def test_a_cpu_goes_offline_and_comes_back(m):
    """The list of possible CPUs has a gap, too."""
    m.sh("""set -e; progtool load known k tc_50
        echo 0-1,3 >possible; mount --bind possible /sys/devices/system/cpu/possible""")
    try:
        rows = by_metric(profile(m, "all time cpu_clock per_cpu", """
            taskset -c 1 progtool run k/tc_50 100
            echo 0 >/sys/devices/system/cpu/cpu1/online
            progtool run k/tc_50 20
            echo 1 >/sys/devices/system/cpu/cpu1/online
            taskset -c 1 progtool run k/tc_50 3"""))
    finally:
        m.sh("echo 1 >/sys/devices/system/cpu/cpu1/online")
    assert [(part["cpu"], part["run_cnt"]) for part in rows["time"]["per_cpu"]] == [
        (0, 20), (1, 103)]
    assert rows["time"]["measured_cnt"] == 123
    # The CPU comes back without its counter.
    assert rows["cpu_clock"]["measured_cnt"] == 120 and adds_up(rows["cpu_clock"])


@pytest.mark.on("x86_64")
def test_a_machine_without_a_pmu(m):
    m.sh("progtool load known k tc_50")
    line = "prog profile all cycles instructions -- progtool run k/tc_50 100"
    result = m.sh(f"bpfprof -j {line}")
    rows = by_metric(m.validate(json.loads(result.out)))
    assert len(result.err.splitlines()) == 1 and "no PMU" in result.err
    assert [(row["run_cnt"], row["value"]) for row in (rows["cycles"], rows["instructions"])] == [
        (100, None)] * 2
    assert rows["time"]["measured_cnt"] == 100
    assert m.sh(f"bpfprof --strict {line}", check=False).status == 1


@pytest.mark.on("x86_64-6.1", "x86_64-newest")
def test_200_programs_with_few_descriptors(m):
    m.sh("progtool copies known many tc_2 200")
    rows = m.rows("ulimit -n 1024; bpfprof -j prog profile name 'copy_*' time every 1"
                  " -- progtool run-copies many 200", timeout=300)
    assert {row["target"]["name"]: (row["run_cnt"], row["measured_cnt"]) for row in rows} == {
        f"copy_{n}": (n, n) for n in range(1, 201)}


@pytest.mark.on("x86_64-6.12")
def test_cpus_share_results_where_they_would_take_too_much_memory(m):
    """The results of 75 programs, by return value, for 3 metrics pass the budget for two CPUs."""
    m.sh("progtool copies known many tc_2 75")
    rows = profile(m, "all by_ret time cpu_time cpu_clock",
                   "for cpu in 0 1; do taskset -c $cpu progtool loop many/copy_9 5000 & done; wait")
    assert [(row["run_cnt"], row["measured_cnt"], row["by_ret"][0]["run_cnt"]) for row in rows] == [
        (10000, 10000, 10000)] * 3


@pytest.mark.on("arm64-6.12")
def test_a_counter_that_reads_zero(m):
    m.sh("progtool load known k tc_50")
    row, = profile(m, "all alignment_faults", "progtool run k/tc_50 100")
    assert (row["run_cnt"], row["measured_cnt"], row["value"]) == (100, 100, 0)


@pytest.mark.on("arm64-6.1")
def test_runs_alone_needs_no_exit_probe(m):
    m.sh("progtool load known k tc_50")
    row, = profile(m, "all runs", "progtool run k/tc_50 100; bpftool -j link >links")
    assert (row["value"], len(json.loads(m.read("links")))) == (100, 1)


@pytest.mark.on("arm64-6.1", "x86_64-newest")
def test_by_ret_is_signed_and_bounded(m):
    m.sh("progtool load shapes s echo_byte")
    row, = profile(m, "all runs by_ret", "progtool run s/echo_byte 200 20")
    assert [(part["ret"], part["run_cnt"]) for part in row["by_ret"]] == [
        (ret, 10) for ret in range(-1, 15)]
    assert row["by_ret"][0]["name"] == "TC_ACT_UNSPEC"
    assert row["run_cnt"] == 200 and "many_returns" in codes(row)


def test_a_program_without_btf_does_not_stop_the_rest(m):
    m.sh("progtool load no_btf bare tc_1000; progtool load known k tc_50")
    m.put("run", "progtool run bare/tc_1000 100; progtool run k/tc_50 200")
    result = m.sh("bpfprof -j prog profile all time instructions every 1 -- sh run")
    rows = m.validate(json.loads(result.out))
    assert len(result.err.splitlines()) == 1 and "build it with -g" in result.err
    bare, good = by_name(rows, "time")["tc_1000"], by_name(rows, "instructions")["tc_50"]
    assert (bare["method"], bare["run_cnt"], codes(bare)) == ("stats", 100, {"fallback"})
    assert bare["per_run"]["mean"] == pytest.approx(1000, abs=200)
    assert (good["method"], good["run_cnt"], good["per_run"]["p50"]) == ("fentry", 200, 50)
    refused = m.sh("bpfprof prog profile name tc_1000 method fentry -- true", check=False)
    assert refused.status == 1 and "build it with -g" in refused.err


def test_a_tracing_program(m):
    m.sh("progtool attach tracers t on_rename")
    row, = profile(m, "all time", "for i in 1 2 3 4 5; do echo name >/proc/$$/comm; done")
    # Starting the shell renames its process too.
    assert (row["run_cnt"], row["method"]) == (6, "stats" if m.series == "6.1" else "fentry")


def test_tail_calls(m):
    m.sh("progtool load chain c chain_head chain_tail; progtool tail c/next 0 c/chain_tail")
    rows = by_name(profile(m, "all method fentry instructions", "progtool run c/chain_head 1000"),
                   "instructions")
    assert rows["chain_head"]["run_cnt"] == 1000 and rows["chain_head"]["per_run"]["min"] > 1000
    assert codes(rows["chain_head"]) == {"includes_tail_calls"}
    assert codes(rows["chain_tail"]) == {"tail_call_target"}


def test_a_subprogram_that_makes_tail_calls(m):
    m.sh("progtool load chain c chain_from_subprog")
    rows = by_name(profile(m, "all func '*' time", "progtool run c/chain_from_subprog 10"), "time")
    assert (rows["chain_from_subprog"]["run_cnt"], rows["stays"]["run_cnt"]) == (10, 10)
    if m.series == "6.1":
        assert rows["jumps"]["run_cnt"] is None and "tail calls" in rows["jumps"]["error"]
    else:
        assert rows["jumps"]["run_cnt"] == 10


@pytest.mark.on("arm64-6.12", "x86_64-6.12")
def test_subprograms_are_left_alone_where_bpf_throw_is_used(m):
    m.sh("progtool load throws t")
    rows = by_name(profile(m, "all func '*' time", "progtool run t/throws 10;"
                           " progtool run t/never_throws 20"), "time")
    assert {name: row["run_cnt"] for name, row in rows.items()} == {
        "throws": 10, "may_throw": None, "never_throws": 20, "calls_kfuncs": 20}
    assert "bpf_throw" in rows["may_throw"]["error"]


def test_a_function_that_was_replaced(m):
    m.sh("progtool load shapes s call_tree")
    m.sh("progtool attach tracers t new_middle s/call_tree middle")
    run = "progtool run s/call_tree 100"
    rows = by_name(profile(m, "name call_tree func middle instructions", run), "instructions")
    assert {name: row["run_cnt"] for name, row in rows.items()} == {
        "call_tree": 100, "new_middle": 100}
    assert rows["new_middle"]["per_run"]["min"] == pytest.approx(500, abs=25)
    assert "replacement" in codes(rows["new_middle"])
    row, = profile(m, "name new_middle method stats time", run)
    assert (row["run_cnt"], row["value"]) == (None, None) and "billed_to_caller" in codes(row)


@pytest.mark.on("arm64-newest")
def test_a_program_that_runs_inside_itself(m):
    inside = make_veth(m)
    m.sh(f"""set -e; progtool load shapes s nests; {inside} ip link set lo up
        {inside} tc qdisc add dev lo clsact
        {inside} tc filter add dev lo egress bpf da {pinned('s/nests')}""")
    row, = profile(m, "all instructions by_ret", f"{inside} progtool run s/nests 100")
    outer, inner = row["by_ret"]
    assert (row["run_cnt"], row["measured_cnt"]) == (200, 200)
    assert codes(row) == {"nested", "hook_not_measured"}
    assert (outer["run_cnt"], inner["run_cnt"]) == (100, 100)
    assert inner["per_run"]["p50"] < 20 and outer["per_run"]["min"] > 500


def test_a_program_that_interrupts_its_own_probes(m):
    m.sh("progtool load reenters r")
    rows = m.rows("progtool stats bpfprof -j prog profile all instructions time every 1"
                  " -- reenter /sys/fs/bpf/r/reenters 50")
    runs = info(m, "r/reenters")["run_cnt"]
    assert runs > 100
    for row in rows:
        assert row["run_cnt"] == runs and adds_up(row) and "disturbed" in codes(row), row
        # A run that was paired with an earlier one's start would span a pause.
        assert (row["per_run"]["max"] or 0) < 500000 and row["lost"]["recursion"] >= 50


@pytest.mark.parametrize("count", [4, 11])
def test_runs_that_sleep_and_end_out_of_order(m, count):
    m.sh("progtool load sleeps s")
    rows = by_metric(profile(m, "all time cpu_time instructions",
                             f"overlap /sys/fs/bpf/s/sleeps {count} >took"))
    took = [int(line) for line in m.read("took").split()]
    time = rows["time"]
    assert time["run_cnt"] == count and all(map(adds_up, rows.values()))
    assert time["lost"] == ({"table_full": count - 8} if count > 8 else {})
    # A run that was paired with another's start would be off by 20 ms.
    assert min(took) - 1e5 < time["per_run"]["min"] <= time["per_run"]["max"] < max(took) + 1e5
    assert max(took) - min(took) < 1e7
    for row in (rows["cpu_time"], rows["instructions"]):
        assert (row["value"], row["lost"]["preempted"]) == (None, time["measured_cnt"])


@pytest.mark.parametrize("change, text", [
    ("progtool stats progtool run k/tc_50 10", "statistics"),
    ("progtool attach tracers t empty_exit k/tc_50 tc_50", "another tracer"),
])
def test_what_calibration_cannot_see_is_noted(m, change, text):
    m.sh("progtool load known k tc_50")
    row, = profile(m, "all instructions", f"{change}; progtool run k/tc_50 100")
    assert [text in note["text"] for note in row["notes"] if note["code"] == "disturbed"] == [True]


@pytest.mark.on("arm64-newest")
def test_stats_notes_another_tracer(m):
    m.sh("progtool load known k tc_50; progtool attach tracers t empty_exit k/tc_50 tc_50")
    row, = profile(m, "name tc_50 method stats", "progtool run k/tc_50 10")
    assert "disturbed" in codes(row)


@pytest.mark.parametrize("kernel_btf", [True, False])
def test_a_dropped_program_is_let_go(m, kernel_btf):
    m.sh("progtool load known k tc_0 tc_50")
    if not kernel_btf:
        m.sh("mount -t tmpfs none /sys/kernel/btf")
    job = begin(m, "-j prog profile all time")
    m.sh("""id=$(progtool id k/tc_50)
        progtool run k/tc_50 100; rm /sys/fs/bpf/k/tc_50
        while progtool info $id >/dev/null 2>&1; do sleep 2; done
        progtool run k/tc_0 7""")
    rows = by_name(job.finish(), "time")
    assert rows["tc_50"]["run_cnt"] == 100 and "unloaded" in codes(rows["tc_50"])
    assert rows["tc_0"]["run_cnt"] == 7
    assert codes(rows["tc_0"]) - {"near_overhead"} == (set() if kernel_btf else {"gap"})


def test_a_pin_needs_only_cap_bpf_and_cap_perfmon(m):
    m.sh("progtool load known k tc_50")
    row, = m.rows("setpriv --bounding-set=-all,+bpf,+perfmon bpfprof -j prog profile"
                  f" {pinned('k/tc_50')} time every 1 -- progtool run k/tc_50 100")
    assert (row["method"], row["run_cnt"], row["measured_cnt"]) == ("fentry", 100, 100)


@pytest.mark.on("arm64-6.12")
@pytest.mark.parametrize("method, enabled", [("fentry", 0), ("stats", 0), ("stats", 1)])
def test_sigkill_leaves_nothing(m, method, enabled):
    m.sh("progtool load known k tc_50")
    with sysctl(m, "kernel.bpf_stats_enabled", enabled):
        begin(m, f"prog profile all method {method}").stop("KILL")
        await_success(m, "[ $(bpftool prog | grep -c '^[0-9]') = 1 ]")
        left = m.sh("""progtool run k/tc_50 10
            bpftool link; cat /proc/sys/kernel/bpf_stats_enabled; ls /sys/fs/bpf/k""").out
    assert left.split() == [str(enabled), "tc_50"]
    assert info(m, "k/tc_50")["run_cnt"] == 10 * enabled


@pytest.mark.on("arm64-newest")
@pytest.mark.parametrize("method", ["fentry", "stats"])
def test_calibration_never_runs_the_target(m, method):
    m.sh("progtool load known k tc_50")
    m.sh(f"progtool stats bpfprof prog profile all method {method} -- true")
    assert info(m, "k/tc_50")["run_cnt"] == 0


@pytest.mark.on("arm64-6.1")
def test_lines_and_filters_written_for_bpftool(m):
    m.sh("progtool load known k xdp_1000")
    target = info(m, "k/xdp_1000")
    job = Job(m, f"bpfprof -j p prof i {target['id']:#x} cyc ins")
    await_success(m, "[ $(bpftool link | grep -c '^[0-9]') = 2 ]", job.err)
    m.sh("sleep 1; progtool run k/xdp_1000 1000")
    for row, metric in zip(job.finish(), ["cycles", "instructions"], strict=True):
        assert (row["metric"], row["run_cnt"]) == (metric, 1000)
        assert row["value"] / row["run_cnt"] == pytest.approx(1000, rel=0.05)
        assert row["enabled"] == row["running"] > 0
    for line, metrics in [
        (f"prog profile tag {target['tag']} duration 1 cycles instructions",
         ["cycles", "instructions"]),
        ("p prof n xdp_1000 dur 1 l1d_loads llc_misses", ["l1d_loads", "llc_misses", "time"]),
        ("prog profile pinned /sys/fs/bpf/k/xdp_1000 d 1 itlb dtlb",
         ["itlb_misses", "dtlb_misses", "time"]),
    ]:
        assert [row["metric"] for row in m.rows(f"bpfprof -p {line}")] == metrics
