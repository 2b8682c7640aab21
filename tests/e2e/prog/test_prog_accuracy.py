# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Costs against programs of known length, on the emulated PMU, whose counts are exact."""

import pytest

from programs import BPFTOOL_ADDS, make_veth, pinned
from rows import adds_up, by_metric, by_name, codes, profile

pytestmark = pytest.mark.on("arm64")

EIGHT_COUNTERS = "cycles instructions instructions:k instructions:uk r08 r08:k r08:uk r11"


def assert_costs(row, length):
    cost = row["per_run"]
    assert cost["min"] == length, row
    assert cost["p50"] == (length if length <= 50 else pytest.approx(length, rel=0.02)), row


@pytest.mark.parametrize("metrics", ["instructions", "cycles instructions"])
def test_known_lengths(m, metrics):
    lengths = {f"{kind}_{length}": length for kind in ("xdp", "tc", "socket")
               for length in (0, 2, 50, 1000, 3000)}
    m.sh("progtool load known k")
    runs = {name: f"progtool run k/{name} 200" for name in lengths}
    rows = profile(m, f"name 'xdp_*' name 'tc_*' name 'socket_*' {metrics}",
                   "\n".join(runs.values()))
    assert len(rows) == len(lengths) * len(metrics.split())
    # One target alone gets other probes than several do.
    for name in ("xdp_0", "tc_2", "socket_50"):
        rows += profile(m, f"name {name} {metrics}", runs[name])
    for row in rows:
        assert (row["run_cnt"], row["measured_cnt"], row["method"]) == (200, 200, "fentry")
        assert_costs(row, lengths[row["target"]["name"]])


def test_ten_thousand_runs_and_their_mean(m):
    m.sh("progtool load known k xdp_0 xdp_1000")
    means = []
    for name in ("xdp_0", "xdp_1000"):
        rows = m.rows(f"bpfprof -j prog profile id $(progtool id k/{name}) cycles instructions"
                      f" every 1 -- progtool loop k/{name} 10000")
        assert [(row["metric"], row["run_cnt"]) for row in rows] == [
            ("cycles", 10000), ("instructions", 10000)]
        means.append(rows[1]["value"] / rows[1]["run_cnt"])
    assert means[1] - means[0] == pytest.approx(1000, abs=10)


def test_other_program_types(m):
    names = ["cgroup_50", "lwt_50", "rawtp_50", "syscall_50"]
    m.sh(f"progtool load known k {' '.join(names)}")
    runs = {name: f"progtool run k/{name} 200" for name in names}
    rows = profile(m, "all instructions", "\n".join(runs.values()))
    for name in names:
        rows += profile(m, f"name {name} instructions", runs[name])
    assert sorted(row["target"]["name"] for row in rows) == sorted(2 * names)
    for row in rows:
        assert_costs(row, 50)


def test_real_traffic_reads_the_same_as_test_runs(m):
    """A test run of XDP or tc disables migration first, which shortens the probes. Traffic does
    not."""
    inside = make_veth(m)
    m.sh(f"""set -e; progtool load known k xdp_50 tc_50
        {inside} ip link set far xdp {pinned('k/xdp_50')}
        {inside} tc qdisc add dev near clsact
        {inside} tc filter add dev near egress bpf da {pinned('k/tc_50')}""")
    for words, count in ("name xdp_50", 1), ("name tc_50", 1), ("all by_ret", 2):
        rows = profile(m, f"{words} instructions", f"{inside} progtool send near 200")
        assert [row["run_cnt"] for row in rows] == [200] * count
        for row in rows:
            assert_costs(row, 50)


def test_subprograms_under_real_traffic(m):
    inside = make_veth(m)
    m.sh(f"""set -e; progtool load shapes s call_tree
        {inside} ip link set far xdp {pinned('s/call_tree')}""")

    def least(words, command):
        rows = by_name(profile(m, f"all instructions {words}", command), "instructions")
        return {name: row["per_run"]["min"] for name, row in rows.items()}

    tested = least("func '*'", "progtool run s/call_tree 100")
    real = least("func '*'", f"{inside} progtool send near 100")
    alone = least("", "progtool run s/call_tree 100")["call_tree"]
    # A trampoline loads its own address twice, in one instruction fewer if 16 bits of it are zero.
    # So each probed call may be 2 shorter or longer in its callers than it was in calibration.
    for costs in (tested, real):
        assert (costs["leaf"], costs["by_pointer"]) == (40, 700)
        assert costs["call_tree"] - alone in range(-2 * 4, 2 * 4 + 1, 2)
    assert real["middle"] - tested["middle"] in (-8, -4, 0, 4, 8)


RENAMES = "for i in $(seq 50); do sleep 0.01; echo name >/proc/$$/comm; done"


@pytest.mark.parametrize("name, interrupts_off", [
    ("raw_rename", False), ("classic_rename", False), ("kprobe_rename", True), ("raw_switch", True),
    pytest.param("on_rename", False, marks=pytest.mark.on("arm64-6.12", "arm64-newest")),
])
def test_programs_on_the_kernels_own_hooks(m, name, interrupts_off):
    m.sh(f"progtool attach tracers t {name}")
    row, = profile(m, "all instructions", RENAMES)
    assert row["run_cnt"] >= 50
    # Linux 6.1 reads a counter in 8 instructions fewer where interrupts are already off, and no
    # test run on the calibrating CPU has them off.
    assert_costs(row, 42 if interrupts_off and m.series == "6.1" else 50)


@pytest.mark.on("arm64-6.1")
def test_raw_leaves_the_probe_cost_in(m):
    m.sh("progtool load known k xdp_50")
    net, = profile(m, "all instructions", "progtool run k/xdp_50 200")
    raw, = profile(m, "all instructions raw", "progtool run k/xdp_50 200")
    assert net["overhead"]["per_run"] > 100 and net["overhead"]["spread"] == 0
    assert raw["per_run"]["min"] == 50 + net["overhead"]["per_run"]
    assert raw["value"] == raw["value_raw"]


@pytest.mark.on("arm64-6.1")
def test_a_slow_tenth_shows_at_p99_and_by_ret(m):
    m.sh("progtool load shapes s two_paths")
    row, = profile(m, "all instructions by_ret hist", "progtool run s/two_paths 2000 10")
    drop, keep = row["by_ret"]
    assert [(part["name"], part["run_cnt"]) for part in (drop, keep)] == [
        ("XDP_DROP", 200), ("XDP_PASS", 1800)]
    # Reading the packet takes about ten instructions.
    assert 100 < keep["per_run"]["p50"] == row["per_run"]["p50"] < 120
    assert 2100 < drop["per_run"]["min"] < 2120
    assert row["per_run"]["p99"] == pytest.approx(drop["per_run"]["min"], rel=0.02)
    assert sum(count for _, count in row["histogram"]) == 2000


@pytest.mark.parametrize("words", ["", "by_ret", "every 7"])
def test_subprograms_do_not_change_their_caller(m, words):
    m.sh("progtool load shapes s call_tree")
    run = "progtool loop s/call_tree 1000"
    alone, = profile(m, "all instructions", run)
    rows = by_name(profile(m, f"all func '*' instructions {words}", run), "instructions")
    assert {name: row["run_cnt"] for name, row in rows.items()} == {
        "call_tree": 1000, "middle": 1000, "by_pointer": 1000, "leaf": 2000}
    assert rows["call_tree"]["per_run"]["min"] == pytest.approx(alone["per_run"]["min"], abs=10)
    assert rows["leaf"]["per_run"]["p50"] == pytest.approx(40, abs=2)
    assert rows["by_pointer"]["per_run"]["min"] == pytest.approx(700, abs=2)
    assert rows["leaf"]["target"]["prog"] == "call_tree"
    selves = sum(row["self_mean"] * row["run_cnt"] for row in rows.values()) / 1000
    # With `every`, each row has its own sample of the timer ticks.
    assert selves == pytest.approx(rows["call_tree"]["per_run"]["mean"],
                                   abs=200 if "every" in words else 1)


@pytest.mark.on("arm64-newest")
def test_every_does_not_fall_in_step_with_the_traffic(m):
    m.sh("progtool load shapes s two_paths")
    row, = profile(m, "all instructions every 8 by_ret", "progtool run s/two_paths 4000 8")
    assert (row["run_cnt"], row["lost"]) == (4000, {})
    assert row["measured_cnt"] == pytest.approx(500, abs=10)
    assert [part["run_cnt"] for part in row["by_ret"]] == [500, 3500]
    assert row["per_run"]["mean"] == pytest.approx(110 + 2000 / 8, rel=0.15)


@pytest.mark.parametrize("words, share", [("every 1", 0.80), ("every 64", 0.25)])
def test_what_profiling_adds_to_a_run(m, words, share):
    """An instruction takes a nanosecond here, so the test run's own clock counts them."""
    m.sh("progtool load known k xdp_50")
    run = "progtool loop k/xdp_50 10000"
    bare = int(m.sh(run).out)
    probed = int(m.sh(f"bpfprof -o /dev/null prog profile all cycles instructions {words}"
                      f" -- {run}").out)
    assert 300 < probed - bare <= share * BPFTOOL_ADDS[m.series]


def test_statistics_that_were_on_from_the_start_are_calibrated_for(m):
    m.sh("progtool load known k xdp_50")
    row, = m.rows("progtool stats bpfprof -j prog profile all instructions"
                  " -- progtool run k/xdp_50 200")
    assert (row["per_run"]["p50"], codes(row)) == (50, set())


@pytest.mark.parametrize("others", ["12 flexible", "4 pinned"])
def test_others_fill_the_pmu(m, others):
    m.sh("progtool load known k xdp_50")
    rows = m.rows(f"progtool hog {others} bpfprof -j prog profile all instructions r08 r08:k"
                  " every 1 -- progtool loop k/xdp_50 20000")
    for row in rows:
        assert row["run_cnt"] == 20000 and adds_up(row), row
        assert set(row["lost"]) <= {"multiplexed"} and row["measured_cnt"] > 2000
        assert_costs(row, 50)


@pytest.mark.on("arm64-6.1")
def test_others_have_pinned_every_counter(m):
    m.sh("progtool load known k xdp_50")
    rows = by_metric(m.rows("progtool hog 6 pinned bpfprof -j prog profile all instructions time"
                            " -- progtool run k/xdp_50 200"))
    assert rows["instructions"]["value"] is None and "pinned" in rows["instructions"]["error"]
    assert (rows["time"]["run_cnt"], rows["time"]["measured_cnt"]) == (200, 200)


@pytest.mark.on("arm64-6.1")
def test_more_metrics_than_fit(m):
    m.sh("progtool load known k xdp_50")
    rows = profile(m, f"{pinned('k/xdp_50')} {EIGHT_COUNTERS}", "progtool loop k/xdp_50 10000")
    assert len(rows) == 8
    for row in rows:
        assert row["run_cnt"] == 10000 and adds_up(row), row
        assert 1000 < row["lost"]["multiplexed"] < 9000
        assert_costs(row, 50)
