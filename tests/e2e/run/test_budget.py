# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`budget`: what fits stays exact, the rest is estimated, and the target pays no more than it says.

Estimates are held to the truth in the arm64 guests, where time is a count of instructions and no
neighbour moves it. `make bench T=budget` does that on real hardware.
"""

import pytest

from fleet import Exporter, Held, check_with_promtool
from jobs import Job, await_success, begin, until
from rows import by_metric, by_name, codes, counts, holds, json_lines, profile
from subjects import check_kernel_state, kernel_state
from uprobes import hot_counts

exact = pytest.mark.on("arm64-6.12")
MEDIUM_INSTRUCTIONS = 4 * 30 * 72  # in the loop of hot.c: multiply, add, count down, branch


def run_hot(m, words, arguments):
    rows = profile(m, f"{words} method uprobe -- hot {arguments}")
    return rows, hot_counts(m.read("out"))


@pytest.mark.on("host", "x86_64-6.1", "arm64-6.12")
def test_what_fits_is_as_without_a_budget(m):
    rows = profile(m, ":work :main time by_ret budget 50% method uprobe -- calls work 20")
    row = by_name(rows)["work"]
    assert counts(row) == (20, 20, {}) and row["self_total"] == row["value"]
    assert not {"seen_cnt", "run_cnt_ci95"} & set(row) and "estimated_runs" not in codes(row)
    assert row["budget"]["limit"] == 0.5
    assert "budget" not in profile(m, ":work time -- calls work 20")[0]


@pytest.mark.parametrize("words", ["time", "time exit fast", "runs", "time cpu_time by_process"])
def test_rare_functions_lose_no_call_beside_a_hot_one(m, words):
    before = kernel_state(m)
    rows, truth = run_hot(m, f":late :rare :uneven {words} budget 5%", "1 late rare uneven")
    rows = by_name(rows, words.split()[0])
    for name in "rare", "uneven":
        assert counts(rows[name]) == (truth[name], truth[name], {})
        assert "seen_cnt" not in rows[name]
    assert "estimated_runs" in codes(rows["late"])
    # Probed throughout, it would see them all, and take ten times as long at the least.
    assert 0 < rows["late"]["seen_cnt"] < truth["late"] / 10
    if words != "runs":
        assert rows["uneven"]["per_run"]["min"] < 25e6 < 50e6 <= rows["uneven"]["per_run"]["max"]
    check_kernel_state(m, before)


def test_a_function_that_has_cooled_gets_its_probes_back(m):
    job = Job(m, "bpfprof -j uprobe profile $FIXTURES/hot:late runs budget 20% interval 0.3"
                 " method uprobe -- sh -c 'hot 0.4 late >/dev/null; exec hot 1000 late'")

    def is_exact_again():
        rows = json_lines(m, job.out().rpartition("\n")[0])
        return any("seen_cnt" in row for row in rows) and rows[-1]["run_cnt"] and \
            "seen_cnt" not in rows[-1]

    until(is_exact_again, job.out)
    job.stop()


def test_each_process_with_links_of_its_own_is_throttled(m):
    """Another process runs the file, and must meet no probe."""
    stranger = Job(m, "hot 1000 tiny")
    m.sh(f"until grep -q fixtures.*hot /proc/{stranger.pid}/maps; do sleep 0.02; done;"
         f" kill -STOP {stranger.pid}")
    rows = by_name(profile(m, "$FIXTURES/hot:tiny $FIXTURES/hot:rare time budget 5% method uprobe",
                           "hot 0.5 tiny rare >one & hot 0.5 tiny rare >two; wait"))
    truths = [hot_counts(m.read(name)) for name in ("one", "two")]
    assert rows["rare"]["run_cnt"] == sum(truth["rare"] for truth in truths)
    assert 0 < rows["tiny"]["seen_cnt"] < truths[0]["tiny"] / 10
    assert "uprobes" not in m.sh(f"cat /proc/{stranger.pid}/maps").out


@pytest.mark.on("host", "x86_64-newest")
@pytest.mark.parametrize("command", ["calls longjmp 300000", "calls fibers 100000", "throws"])
def test_probes_that_come_and_go_change_no_output(m, command):
    if m.is_guest:
        command = command.replace("0000", "000")
    profile(m, f"':*' time budget 10% -- {command}")
    assert m.read("out") == m.sh(command).out


def test_a_function_that_loops_to_its_entry_gets_no_count_from_bursts(m):
    [row] = profile(m, ":countdown time budget 1% method uprobe -- counted loop 300000")
    assert row["run_cnt"] is None and "method patch" in row["error"]


def test_a_result_with_estimates_can_be_compared(m):
    profile(m, ":tiny :medium :main time budget 20% method uprobe -- hot 1 tiny medium")
    verdicts = by_name(m.rows("bpfprof -j diff rows rows threshold 5%"))
    assert verdicts.keys() == {"tiny", "medium", "main"} and verdicts["main"]["change"] == 0


def test_the_text_shows_what_was_used(m):
    text = m.sh("bpfprof uprobe profile :medium :main time budget 20% method uprobe"
                " -- hot 0.5 medium").out
    assert "% used of 20%" in text and "(estimated_runs)" in text and "(sampled_self)" in text


def test_without_a_sample_it_does_not_say_that_nothing_ran(m):
    target = Job(m, "hot 1000 medium")
    await_success(m, f"grep -q libc /proc/{target.pid}/maps")
    m.sh(f"kill -STOP {target.pid}")
    await_success(m, f"grep -q stopped /proc/{target.pid}/status")
    text = m.sh(f"bpfprof uprobe profile 'libc:*' time budget 2% pid {target.pid} duration 0.1").out
    assert "nothing was sampled" in text


def test_the_warning_about_costly_probes_suggests_it(m):
    job = Job(m, "bpfprof uprobe profile :tiny time method uprobe -- hot 100 tiny")
    until(lambda: "add 'budget 2%'" in job.err(), job.err)
    job.stop()


def test_a_method_that_cannot_keep_to_it_says_so(m):
    held = Held(m, "unlimited")
    line = f"prog profile id {held.id} method stats budget 1% duration 0.1"
    result = m.sh(f"bpfprof -j {line}")
    assert "does not limit" in result.err and '"no_budget"' in result.out
    assert m.sh(f"bpfprof --strict {line}", check=False).status == 1


def test_counters_of_serve_never_fall(m):
    target = Job(m, "hot 1000 keyed tiny rare")
    exporter = Exporter(m, f":keyed :tiny :rare pid {target.pid} budget 50%")
    until(lambda: exporter.scrape().find("bpfprof_target_notes", name="keyed",
                                         code="estimated_runs"), exporter.err)
    first = until(lambda: exporter.scrape().value("bpfprof_runs_total", name="keyed"))
    until(lambda: (exporter.scrape().value("bpfprof_runs_total", name="keyed") or 0) > first)
    metrics = exporter.scrape()
    assert metrics.value("bpfprof_budget_limit_ratio") == 0.5
    assert metrics.value("bpfprof_budget_used_ratio") > 0
    check_with_promtool(m, metrics.text)
    assert exporter.stop() == 0


@pytest.mark.on("arm64-6.1", "arm64-6.12")
def test_a_function_in_bursts_has_its_true_cost_and_about_its_true_count(m):
    alone = hot_counts(m.sh("hot 0.5 medium").out)
    rows, truth = run_hot(m, ":medium :main instructions time budget 10%", "0.5 medium")
    row = by_name(rows, "instructions")["medium"]
    assert 0 <= row["per_run"]["p50"] - MEDIUM_INSTRUCTIONS < 20
    assert row["per_run"]["min"] == row["per_run"]["max"]
    assert row["run_cnt"] == pytest.approx(truth["medium"], rel=0.1) and holds(row, truth["medium"])
    assert row["value"] == pytest.approx(row["run_cnt"] * row["per_run"]["p50"], rel=0.001)
    assert row["measured_cnt"] < row["seen_cnt"] < truth["medium"] / 2
    assert row["value_raw"] == row["measured_cnt"] * (row["per_run"]["p50"] +
                                                      row["overhead"]["per_run"])
    # With its probes on throughout, it takes 1.6 times as long.
    assert truth["cpu_ns"] / alone["cpu_ns"] - 1 < min(0.125, 1.25 * row["budget"]["used"])
    # It is all that the program does.
    assert by_name(rows, "time")["medium"]["self_total"] == pytest.approx(alone["cpu_ns"], rel=0.1)


@exact
def test_a_target_that_forks_and_hands_over_to_a_child_is_counted_all_the_same(m):
    [row], truth = run_hot(m, ":medium runs budget 10%", "0.4 medium forking handover")
    assert row["run_cnt"] == pytest.approx(truth["medium"], rel=0.1)
    assert holds(row, truth["medium"])


def test_a_function_that_its_probe_dominates_gets_no_count(m):
    [row], _ = run_hot(m, ":tiny runs budget 20%", "0.3 tiny")
    assert row["run_cnt"] is None and "method patch" in row["error"]


@exact
def test_a_caller_gets_no_figure_from_calls_with_probed_callees(m):
    """Each call of a probed `tiny` would leave an instruction more in its figure."""
    rows, _ = run_hot(m, ":outer :tiny instructions time budget 10%", "0.4 outer")
    row = by_name(rows, "instructions")["outer"]
    [alone] = profile(m, ":outer instructions method uprobe -- hot 0.001 outer")
    assert row["per_run"]["mean"] == pytest.approx(alone["per_run"]["mean"], abs=0.05)
    assert row["measured_cnt"] >= 25 and "probe_dominated" not in codes(row)


@exact
def test_the_entries_of_a_breakdown_have_intervals_that_hold(m):
    [row], truth = run_hot(m, ":keyed time by_arg 1 budget 5%", "0.5 keyed")
    assert len(row["by_arg"]) == 2
    for entry in row["by_arg"]:
        assert holds(entry, truth["keyed"] / 2)


def test_of_thousands_of_functions_only_a_few_have_probes_at_a_time(m):
    """The named one is exact. The others get a row once a sample has fallen in them."""
    target = Job(m, "hot 1000 medium")
    await_success(m, f"grep -q libc /proc/{target.pid}/maps")
    job = begin(m, f"-j uprobe profile 'libc:*' ':*' :rare time budget 5% pid {target.pid}")
    until(lambda: "a burst has counted" in job.err(), job.err)
    keepers = m.sh(f"cat /proc/{job.pid}/task/*/children").out.split()
    infos = m.sh("cat " + " ".join(f"/proc/{pid}/fdinfo/*" for pid in keepers), check=False).out
    assert 0 < infos.count("link_id:") < 50
    rows = job.finish()
    assert rows[0]["target"]["name"] == "medium" and len(rows) < 50
    assert counts(by_name(rows)["rare"]) == (0, 0, {})


@exact
def test_calibration_follows_the_cost_of_the_probes(m):
    """Run-time statistics make every BPF program longer, the probes among them."""
    m.put("calls", "for i in $(seq $1); do stopwatch framed 200; sleep 0.1; done")
    m.sh("bpfprof -j -o rows uprobe profile $FIXTURES/stopwatch:framed cycles:uk interval 0.2"
         " method uprobe -- sh -c 'sh calls 10; progtool stats sh calls 40'", timeout=180)
    medians = [row["per_run"]["p50"] for row in json_lines(m, m.read("rows"))
               if row["measured_cnt"]]
    # In cycles, since the clock moves in steps of 16 ns, which would blur both ends by as much.
    assert max(medians) > medians[0] + 64 and abs(medians[-1] - medians[0]) <= 16, medians


@pytest.mark.on("arm64")
def test_a_program_that_can_be_counted_keeps_an_exact_count(m):
    """Counting adds an eighth to its 3,000 instructions, and measuring a half."""
    m.sh("progtool load known k xdp_3000")
    rows = by_metric(profile(m, "name xdp_3000 cycles instructions by_ret budget 30%"
                                " -- progtool loop k/xdp_3000 400000"))
    row = rows["instructions"]
    assert row["run_cnt"] == 400000 == row["by_ret"][0]["run_cnt"] and "seen_cnt" not in row
    assert row["measured_cnt"] < 400000 / 2 and row["budget"]["used"] < 0.3 * 1.25
    assert row["per_run"]["min"] == 3000 and row["value"] == pytest.approx(3000 * 400000, rel=0.02)


@pytest.mark.on("arm64-newest")
def test_a_program_that_runs_flat_out_is_measured_in_bursts(m):
    """The budget is an average, and one burst here costs what it earns in over half a second."""
    m.sh("progtool load known k xdp_50")
    before = kernel_state(m)
    loop = "progtool loop k/xdp_50 32000000"
    alone = int(m.sh("progtool loop k/xdp_50 200000").out)
    rows = profile(m, f"name xdp_50 cycles instructions budget 10% -- {loop}")
    row = by_metric(rows)["instructions"]
    # With its probes on throughout, a run takes ten times as long.
    assert int(m.read("out")) <= 1.15 * alone
    assert row["per_run"]["p50"] == 50 and "estimated_runs" in codes(row)
    assert row["run_cnt"] is None and "slows it too much" in row["error"]
    assert row["lost"].keys() <= {"no_exit"}
    check_kernel_state(m, before)


@pytest.mark.on("x86_64-6.12")
def test_serve_throttles_a_busy_program_and_lets_go_of_it(m):
    m.sh("progtool load known k xdp_50 tc_50")
    exporter = Exporter(m, "name xdp_50 name tc_50 budget 1%")
    m.sh("(while progtool loop k/xdp_50 1000000; do :; done) >/dev/null 2>&1 &")
    until(lambda: exporter.scrape().find("bpfprof_target_notes", name="xdp_50",
                                         code="estimated_runs"), exporter.err)
    m.sh("progtool run k/tc_50 7")
    metrics = exporter.await_value("bpfprof_runs_total", 7, name="tc_50")
    assert metrics.find("bpfprof_target_info", name="xdp_50", method="fentry")
    m.sh("rm /sys/fs/bpf/k/xdp_50")
    exporter.await_value("bpfprof_target_info", None, name="xdp_50")
    assert exporter.stop() == 0
