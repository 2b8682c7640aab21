# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""PMUs that no guest has. The fixture `pretend` gives their answers at the system call."""

import json

import pytest

from agents import SmallAgent
from fleet import Exporter
from programs import pinned
from rows import by_metric, codes, counts, note_text, profile

pytestmark = pytest.mark.on("arm64-6.12")
DEAD = "pretend dead bpfprof"
OBJECT = "$FIXTURES/known.bpf.o"
PMUS = "/sys/bus/event_source/devices"
HYBRID_PMUS = {"cpu_core/type": 4, "cpu_core/cpus": "0,2", "cpu_atom/type": 77,
               "cpu_atom/cpus": "1,3"}


def made_up_pmus(m, files):
    """Returns the prefix for a command that is to see these files in sysfs."""
    for name, text in files.items():
        m.sh(f"mkdir -p $(dirname pmus/{name}); echo '{text}' >pmus/{name}")
    m.sh(f"cp -a $(readlink -f {PMUS}/uprobe) pmus/ 2>/dev/null || true")
    m.put("with_pmus", f'mount --bind pmus {PMUS} && exec "$@"')
    return "unshare -m sh with_pmus"


def assert_absent(row):
    assert (row["value"], row["per_run"]["mean"]) == (None, None), row
    assert "dead_counter" in codes(row) and "count" in row["error"], row


@pytest.mark.on("arm64-6.12", "host")
def test_a_profile_has_no_figure_for_a_dead_counter(m):
    m.sh("progtool load known k xdp_50")
    runs = [("calls:work", "calls threads 10")]
    if m.is_guest:
        runs += [(pinned("k/xdp_50"), "progtool run k/xdp_50 100")]
    for target, script in runs:
        words = f"{target} per_cpu"
        rows = by_metric(profile(m, f"{words} cycles instructions branch_misses", script, DEAD))
        assert rows.pop("time")["measured_cnt"] > 0
        assert len(rows) == 3
        for row in rows.values():
            assert_absent(row)
            assert all(each["value"] is None for each in row.get("per_cpu") or [])
        # Those that a run takes by default are not dropped without a word.
        assert_absent(by_metric(profile(m, words, script, DEAD))["cycles"])


@pytest.mark.parametrize("metric", ["cycles", "branch_misses"])
def test_no_other_command_has_a_figure_for_it(m, metric):
    """Any code takes cycles, so that counter is known to be dead. The other may be merely rare."""
    m.sh("progtool load known k xdp_3000")
    work = "-- progtool loop k/xdp_3000 2000"
    for command in (f"prog profile name xdp_3000 method sample {metric} {work}",
                    f"prog bench {OBJECT}:xdp_50 {metric} duration 0.05"):
        assert_absent(by_metric(m.rows(f"{DEAD} -j {command}"))[metric])
    assert "filters" in m.sh(f"{DEAD} prog annotate name xdp_3000 {metric} {work}").out
    for command in (f"prog trace name xdp_3000 {metric} -- progtool run k/xdp_3000 4",
                    f"uprobe trace calls:work {metric} -- calls threads 1"):
        result = m.sh(f"{DEAD} -j -o records {command}")
        records = [json.loads(line) for line in m.read("records").splitlines()]
        assert [record["metrics"].get(metric) for record in records] == [None] * 4
        assert "filters" in result.err
    exporter = Exporter(m, f"name xdp_3000 method fentry {metric} time", DEAD)
    m.sh("progtool run k/xdp_3000 10")
    scraped = exporter.await_value("bpfprof_runs_total", 10)
    assert scraped.find("bpfprof_target_notes", code="dead_counter")
    assert not [sample for sample in scraped.samples
                if metric in sample.name or metric in sample.labels.values()]


@pytest.mark.on("arm64-6.12", "host")
def test_the_gate_and_the_selftest_fail(m):
    for metric in "instructions", "branch_misses":
        gate = m.sh(f"{DEAD} prog bench {OBJECT}:xdp_50 {OBJECT}:xdp_50 {metric} duration 0.05"
                    " threshold 5%", check=False)
        assert gate.status == 1 and f"cannot be checked for {metric}" in gate.err, gate
    m.sh(f"{DEAD} -j -o saved prog bench {OBJECT}:xdp_50 instructions time duration 0.05")
    # As bpftool saves such a counter.
    m.put("zeros", json.dumps([{"metric": "cycles", "run_cnt": 9, "value": 0, "enabled": 5,
                                "running": 5}]))
    for name in "saved", "zeros":
        assert m.sh(f"bpfprof diff {name} {name} threshold 5%", check=False).status == 1
    rows = m.rows(f"{DEAD} -j selftest; [ $? = 1 ]")
    counted = [row for row in rows if row["unit"] != "ns"]
    assert {row["verdict"] for row in counted if row["method"] == "uprobe"} == {"wrong"}
    assert {row["measured"] for row in counted} == {None}


def test_the_selftest_catches_a_counter_that_counts_something_else(m):
    m.expects_implausible = True
    rows = m.rows("pretend miscounting bpfprof -j selftest; [ $? = 1 ]")
    assert {row["verdict"] for row in rows if row["metric"] == "instructions"} == {"wrong"}
    # Under the seccomp filter of `pretend`, a running process cannot be patched.
    assert {(row["method"] == "patch", row["verdict"]) for row in rows if row["unit"] == "ns"} == {
        (False, "ok"), (True, "unavailable")}


def test_samples_that_fall_short_of_the_kernels_time_are_noted(m):
    m.sh("progtool load known k tc_3000")
    for launcher, is_late in ("bpfprof", False), ("pretend late_timer bpfprof", True):
        [row] = profile(m, "name tc_3000 method sample time", "progtool loop k/tc_3000 50000",
                        launcher)
        assert ("samples_late" in codes(row)) == is_late


def on_each_cpu(command):
    return f"taskset -c 0 {command.format(300)}; taskset -c 1 {command.format(200)}"


def hybrid_profiles(m, launcher, metrics="cycles instructions time"):
    """300 runs on CPU 0 and 200 on CPU 1, of a program and of a function."""
    m.sh("progtool load known k tc_1000")
    for target, command in (("name tc_1000", "progtool run k/tc_1000 {}"),
                            ("demo_app:parse", "demo_app {}")):
        yield by_metric(profile(m, f"{target} {metrics} per_cpu", on_each_cpu(command), launcher))


@pytest.mark.on("x86_64-6.12")
def test_cores_that_lack_an_event_lose_their_runs(m):
    for rows in hybrid_profiles(m, "pretend hybrid bpfprof"):
        assert counts(rows.pop("time")) == (500, 500, {})
        for row in rows.values():
            run_cnt, measured, lost = counts(row)
            assert (run_cnt, measured, sum(lost.values())) == (500, 300, 200), row
            assert row["per_run"]["mean"] > 0 and "other_cores" in codes(row)
    # It starts on the wrong kind of core.
    [row] = m.rows(f"taskset -c 1 sh -c 'taskset -p 3 $$ >/dev/null; exec pretend hybrid bpfprof -j"
                   f" prog bench {OBJECT}:tc_3000 cycles duration 0.1'")
    assert row["per_run"]["mean"] > 0
    [row] = m.rows(f"taskset -c 1 pretend hybrid bpfprof -j prog bench {OBJECT}:tc_3000 cycles"
                   " duration 0.1")[:1]
    assert row["error"] and row["per_run"]["mean"] is None


@pytest.mark.on("x86_64-6.12")
def test_each_kind_of_core_is_counted_by_its_own_pmu(m):
    inside = made_up_pmus(m, HYBRID_PMUS)
    for rows in hybrid_profiles(m, f"{inside} pretend hybrid=77 bpfprof"):
        for row in rows.values():
            assert counts(row) == (500, 500, {}) and "other_cores" not in codes(row), row


@pytest.mark.on("x86_64-6.12")
@pytest.mark.parametrize("cpu", [0, 1])
def test_each_kind_of_core_has_its_own_baseline(m, cpu):
    """Only CPU 0's runs have anything to take off, whichever CPU bpfprof is on."""
    inside = made_up_pmus(m, HYBRID_PMUS)
    launcher = f"taskset -c {cpu} {inside} pretend unequal=77 bpfprof"
    for rows in hybrid_profiles(m, launcher, "branch_misses"):
        row = rows["branch_misses"]
        first, second = (part["value"] for part in row["per_cpu"] if part["run_cnt"])
        assert second == 0 and row["value"] == pytest.approx(first, abs=500)
        assert row["value_raw"] - row["value"] > 300 * 100


def test_hardware_events_leave_virtual_machines_out(m):
    m.sh("progtool load known k tc_50")
    for words, script, length in (("name tc_50", "progtool run k/tc_50 20", 50),
                                  ("counted:length_1000_add", "counted lengths 20", 1000)):
        [row] = profile(m, f"{words} instructions", script, "pretend apple bpfprof")
        assert (row["measured_cnt"], row["per_run"]["min"]) == (20, length)


def test_a_scale_in_sysfs_is_applied(m):
    """0x08 is the architecture's number for instructions."""
    inside = made_up_pmus(m, {
        "cpu/type": m.sh(f"cat {PMUS}/armv8*/type").out.strip(), "cpu/cpus": 0,
        "cpu/format/event": "config:0-15", "cpu/events/slots": "event=0x08",
        "cpu/events/slots.scale": 4})
    m.sh("progtool load known k tc_50")
    [row] = profile(m, "name tc_50 cpu/slots/", "progtool run k/tc_50 100", f"{inside} bpfprof")
    assert (row["per_run"]["min"], row["per_run"]["p50"]) == (200, pytest.approx(200, rel=0.03))
    [row] = m.rows(f"{inside} bpfprof -j prog bench {OBJECT}:tc_1000 cpu/slots/ duration 0.05")
    assert row["per_run"]["mean"] == pytest.approx(4000, rel=0.01)


def test_every_group_of_counters_gets_on_the_pmu(m):
    """Two general counters are free. With that for cycles, only the first three events fit."""
    m.sh("progtool load known k tc_50")
    rows = profile(m, "name tc_50 cycles instructions instructions:k r08 r08:k r08:uk",
                   "progtool loop k/tc_50 100000", "progtool hog 4 pinned bpfprof")
    assert [row["per_run"]["min"] for row in rows] == [50] * 6


def test_events_are_taken_as_perf_spells_them(m):
    pmu = m.sh(f"cd {PMUS}; echo armv8*").out.strip()
    m.sh("progtool load known k tc_50")
    for words, names in (
        ("cycles:pp,instructions inst_retired r0x8",
         ["cycles", "instructions", "inst_retired", "r0x8"]),
        (f"{pmu}/cycles/,{pmu}/event=0x8,name=done/k",
         [f"{pmu}/cycles/", f"{pmu}/event=0x8,name=done/:k"]),
    ):
        rows = profile(m, f"name tc_50 {words}", "progtool run k/tc_50 20")
        assert {row["metric"]: row["per_run"]["min"] for row in rows} == dict.fromkeys(names, 50)


@pytest.mark.on("x86_64-6.12")
def test_a_vendors_name_of_another_cpu_is_absent_with_what_to_write(m):
    rows = by_metric(m.rows(f"bpfprof -j prog bench {OBJECT}:tc_50 mem_load_retired.l3_miss"
                            " duration 0.05"))
    assert "cpu/event=" in rows["mem_load_retired.l3_miss"]["error"]
    result = m.sh(f"LIBPFM_FORCE_PMU=icl bpfprof prog bench {OBJECT}:tc_50 mem_load_retired",
                  check=False)
    assert result.status == 2 and "mem_load_retired.l3_miss" in result.err


def test_a_program_that_runs_while_the_pmu_is_stopped_has_only_its_time(m):
    """The program has 500 instructions, and runs once in a million cycles or nanoseconds."""
    m.sh("progtool load known k tc_1000")
    work = "time r08 instructions -- progtool loop k/tc_1000 20000"
    for event in "cycles", "cycles-unlinked", "clock-unlinked":
        agent = SmallAgent(m, f"slow_sample={event}")
        rows = by_metric(profile(m, f"{agent.owner} {work}"))
        m.sh(f"bpfprof -j -o records prog trace {agent.owner} {work}")
        agent.stop()
        traced = [json.loads(line)["metrics"] for line in m.read("records").splitlines()]
        # This guest's clock moves in steps of 16 ns.
        assert rows.pop("time")["per_run"]["p50"] == pytest.approx(500, abs=2 * 16) and traced
        for metric, row in rows.items():
            if "clock" in event:
                # It interrupts tasks of both contexts, and is calibrated for that of its first run.
                assert row["per_run"]["p50"] == pytest.approx(500, rel=0.05)
                assert all(each[metric] for each in traced)
            else:
                assert row["value"] is None and "stops the PMU" in row["error"]
                assert {each.get(metric) for each in traced} == {None}


def test_reads_that_trap_are_noted(m):
    m.sh("progtool load known k tc_50")
    for words, script in ("name tc_50", "progtool run k/tc_50 9"), ("calls:work", "calls work 9"):
        assert "slow_counter" not in codes(profile(m, f"{words} cycles", script)[0])
        [row] = profile(m, f"{words} cycles", script, "pretend trapped bpfprof")
        assert "trap" in note_text(row, "slow_counter")
