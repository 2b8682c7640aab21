# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Every call is counted once and paired with its own exit, and the program runs as it would."""

import re

import pytest

from functions import one_line_error
from rows import by_metric, by_name, codes, counts, note_text, profile
from uprobes import NAP_NS

pytestmark = pytest.mark.methods("uprobe")

everywhere = pytest.mark.on("host", "arm64", "x86_64")
both_methods = pytest.mark.methods("uprobe", "patch")
both_arches = pytest.mark.on("host", "arm64-newest")


@pytest.mark.on("host", "x86_64", "arm64-6.1")
@pytest.mark.parametrize("mode", ["time", "time exit fast", "runs"])
def test_the_count_is_exact(m, mode):
    [row] = profile(m, f":work {mode} -- calls work 1000")
    assert counts(row) == (1000, 1000, {})
    assert row["method"] == "uprobe"


@everywhere
@both_methods
def test_a_library_function_without_the_calls_of_bpfprof_itself(m):
    """The forked bpfprof calls read and execve before COMMAND replaces it."""
    rows = by_name(profile(m, "libc:getpid libc:execve time -- calls getpid 300"))
    assert counts(rows["getpid"]) == (300, 300, {})
    assert rows["execve"]["run_cnt"] == 0


@both_arches
def test_an_empty_function_costs_nothing(m):
    [row] = profile(m, ":empty time -- calls empty 1000")
    assert counts(row) == (1000, 1000, {})
    assert row["per_run"]["p50"] == 0 and "near_overhead" in codes(row)


def test_the_probes_own_time_is_taken_off(m):
    [net] = profile(m, ":work time -- calls work 5000")
    [raw] = profile(m, ":work time raw -- calls work 5000")
    assert net["overhead"]["per_run"] > raw["per_run"]["min"] / 2
    assert net["per_run"]["min"] < raw["per_run"]["min"] / 2
    assert not raw["overhead"] or not raw["overhead"]["per_run"]


@pytest.mark.on("host", "x86_64")
def test_recursion_is_paired_to_its_full_depth(m):
    [row] = profile(m, ":recurse time -- calls recurse 200")
    assert counts(row) == (200, 200, {}) and m.read("out") == "200\n"


def test_exit_fast_loses_what_is_deeper_than_the_kernel_follows(m):
    [row] = profile(m, ":recurse time exit fast -- calls recurse 200")
    assert counts(row) == (200, 64, {"no_exit": 136})


@both_arches
@both_methods
def test_cpp_exceptions_and_backtraces(m):
    [row] = profile(m, ":risky time -- throws")
    assert counts(row) == (100, 50, {"no_exit": 50})
    assert m.read("out") == m.sh("throws").out and m.read("out").startswith("50 caught")


@both_arches
@both_methods
def test_a_caller_whose_callee_throws_gets_no_self_time_from_it(m):
    rows = by_name(profile(m, ":main :risky time -- throws"))
    assert "no_self" in codes(rows["main"]) and "self_total" not in rows["main"]
    assert rows["main"]["value"] > 0
    assert rows["risky(int)"]["self_total"] == rows["risky(int)"]["value"]


@both_methods
def test_a_total_that_repeats_the_levels_of_a_recursion_is_noted(m):
    m.put("app.c", """
        #include <unistd.h>
        void descend(int depth) { depth ? descend(depth - 1) : usleep(100000); }
        int main(void) { descend(199); }""")
    m.sh("gcc app.c -o app")
    [row] = profile(m, ":descend time -- ./app")
    assert "overlapping_calls" in codes(row)
    assert row["value"] > 100 * row["self_total"] > 9_000_000_000


@both_methods
def test_rust_panics(m):
    [row] = profile(m, ":panics::risky time -- panics")
    assert counts(row) == (100, 50, {"no_exit": 50})
    assert m.read("out") == f"50 caught, sum {sum(range(50))}\n"


@both_methods
def test_long_jumps(m):
    [row] = profile(m, ":jumpy time -- calls longjmp 1000")
    assert counts(row) == (1000, 500, {"no_exit": 500})


@both_methods
def test_long_jumps_do_not_fill_the_table(m):
    """There are more of them than it has slots."""
    [row] = profile(m, ":jumpy time -- calls longjmp 140000")
    assert counts(row) == (140000, 70000, {"no_exit": 70000})


def test_open_calls_beyond_the_limit_are_lost_and_counted(m):
    [row] = profile(m, ":recurse time -- calls recurse 80000")
    assert row["run_cnt"] == 80000 == row["measured_cnt"] + row["lost"]["table_full"]
    assert 60000 < row["measured_cnt"] <= 65536 and row["lost"].keys() == {"table_full"}


def test_calls_of_a_thread_that_ended_make_room(m):
    """The thread ends with the table full."""
    rows = by_name(profile(m, ":leave :recurse time -- calls litter 150000"))
    assert rows["leave"]["lost"]["table_full"] > 0
    assert sum(rows["leave"]["lost"].values()) == 150000
    assert counts(rows["recurse"]) == (1000, 1000, {})


@both_methods
def test_coroutines_that_yield_inside_the_function(m):
    [row] = profile(m, ":pause_inside time -- calls fibers 50")
    assert counts(row) == (100, 100, {})
    assert m.read("out") == f"{50 * 10} {50 * 2000}\n"


def test_a_coroutine_that_resumes_on_another_thread(m):
    rows = by_metric(profile(m, ":pause_inside time cpu_time page_faults -- calls wander 20"))
    assert counts(rows["time"]) == (20, 20, {}) and m.read("out") == "200\n"
    for metric in ("cpu_time", "page_faults"):
        assert counts(rows[metric]) == (20, 0, {"migrated": 20})
        assert rows[metric]["value"] is None


@pytest.mark.parametrize("mode", ["time", "time exit fast", "runs", "time method patch",
                                  "runs method patch"])
def test_a_loop_to_the_first_instruction_is_one_call(m, mode):
    [row] = profile(m, f":countdown {mode} -- counted loop 1")
    assert counts(row) == (1, 1, {})


@both_methods
def test_a_call_after_a_loop_that_was_left_is_a_new_one(m):
    [row] = profile(m, ":countdown time -- counted loop 5")
    assert counts(row) == (5, 3, {"no_exit": 2})


@pytest.mark.parametrize("mode", ["safe", "fast", "safe method patch"])
def test_one_return_ends_a_chain_of_tail_calls(m, mode):
    rows = profile(m, f"':*_link' time exit {mode} -- counted chain 100")
    assert [counts(row) for row in rows] == [(100, 100, {})] * 3


@both_arches
@pytest.mark.parametrize("names", ["':*_link'", ":first_link :middle_link"])
@both_methods
def test_a_chain_that_was_left_is_not_ended_by_a_later_call(m, names):
    rows = by_name(profile(m, f"{names} time -- counted broken 100"))
    # Others call last_link too, so unless it is selected, the calls end at the jump to it.
    expected = (100, 100, {}) if len(rows) == 2 else (100, 0, {"no_exit": 100})
    assert counts(rows["first_link"]) == counts(rows["middle_link"]) == expected
    assert len(rows) == 2 or counts(rows["last_link"]) == (200, 100, {"no_exit": 100})


@pytest.mark.on("host", "arm64-newest", "x86_64-6.1")
def test_go_stacks_that_grow_and_move(m):
    [row] = profile(m, ":main.descend time -- gopher")
    assert counts(row) == (5100, 5100, {})
    assert m.read("out") == f"{100 * sum(range(51))}\n"


def test_exit_fast_is_refused_for_go(m):
    assert "use 'exit safe'" in one_line_error(m, "profile :main.descend exit fast -- gopher")


def test_exit_fast_only_counts_what_has_no_return_address(m):
    """A return probe on _start would overwrite argc."""
    rows = by_name(profile(m, ":_start :recurse time exit fast -- calls recurse 7"))
    assert m.read("out") == "7\n" and counts(rows["recurse"]) == (7, 7, {})
    assert rows["_start"]["run_cnt"] == 1 and "count_only" in codes(rows["_start"])


@pytest.mark.on("host", "x86_64")
def test_a_target_under_seccomp_is_unharmed(m):
    assert counts(profile(m, ":work time -- calls seccomp 100")[0]) == (100, 100, {})
    release = tuple(map(int, re.findall(r"\d+", m.sh("uname -r").out)[:3]))
    may_kill = (6, 11) <= release < (6, 12, 14) or (6, 13) <= release < (6, 13, 3)
    if not (may_kill and m.arch == "x86_64"):
        assert counts(profile(m, ":work time exit fast -- calls seccomp 100")[0]) == (100, 100, {})


@pytest.mark.on("host", "x86_64")
def test_time_includes_sleep_and_cpu_time_does_not(m):
    rows = by_metric(profile(m, ":nap time cpu_time context_switches -- calls nap 5"))
    assert all(counts(row) == (5, 5, {}) for row in rows.values())
    assert rows["time"]["per_run"]["min"] > 0.9 * NAP_NS
    assert rows["cpu_time"]["per_run"]["min"] < 0.2 * NAP_NS
    assert rows["context_switches"]["per_run"]["min"] >= 1


def test_cpu_time_leaves_out_preemption(m):
    # The scheduler may divide a CPU among sessions first, so each spinner gets one of its own.
    m.sh("for _ in 1 2; do setsid taskset -c 0 calls spin >/dev/null 2>&1 & done")
    rows = by_metric(profile(m, "calls:burn time cpu_time -- taskset -c 0 calls burn 7"))
    assert rows["time"]["per_run"]["p50"] > 1.7 * NAP_NS
    assert 0.95 * NAP_NS < rows["cpu_time"]["per_run"]["min"] < 1.3 * NAP_NS


@pytest.mark.on("host", "x86_64")
def test_counters_follow_a_thread_from_cpu_to_cpu(m):
    if m.sh("taskset -c 0 true && taskset -c 1 true", check=False).status:
        pytest.skip("CPUs 0 and 1 are not both available")
    rows = by_metric(profile(m, ":hop time cpu_time cpu_migrations -- calls hop 5"))
    assert all(counts(row) == (5, 5, {}) for row in rows.values())
    migrations = rows["cpu_migrations"]["per_run"]
    assert (migrations["min"], migrations["max"]) == (2, 2)
    assert rows["cpu_time"]["per_run"]["min"] < 0.5 * NAP_NS < rows["time"]["per_run"]["min"]


@pytest.mark.on("x86_64-newest", "arm64-newest")
@pytest.mark.parametrize("mode", ["safe", "fast"])
def test_threads_that_preempt_each_other_inside_a_probe(m, mode):
    """These kernels would give the probes one stack for each CPU; see keep_own_stack()."""
    [row] = profile(m, f"calls:work time exit {mode} -- taskset -c 0 calls threads 3000")
    assert counts(row) == (12000, 12000, {})


def check_crowd(rows, size):
    refused = {name for name, row in rows.items() if row["run_cnt"] is None}
    assert refused == {"crowd_locked", "crowd_obscure"}
    assert all("instruction" in rows[name]["error"] for name in refused)
    assert [counts(row) for name, row in rows.items() if name not in refused] == [(1, 1, {})] * size


@pytest.mark.on("host", "arm64-newest")
def test_2000_functions_and_two_that_the_kernel_refuses(m):
    rows = m.rows("ulimit -Sn 1024; bpfprof -j uprobe profile ':crowd_*' time -- crowd", 120)
    check_crowd({row["target"]["name"]: row for row in rows}, 2000)
    # On x86-64 the decoder knows all that the kernel refuses; on arm64 one is found by trying.
    assert m.arch != "arm64" or "the kernel refuses to probe" in str(rows)


@pytest.mark.on("arm64-6.1")
def test_classic_probes_need_a_descriptor_each(m):
    line = "bpfprof -j uprobe profile ':crowd_*00' ':crowd_[lo]*' time -- crowd"
    names = [target["name"] for target in m.rows("bpfprof -j uprobe list 'crowd:crowd_*00'")]
    rows = m.rows(f"ulimit -Sn 40; {line}")
    check_crowd({row["target"]["name"]: row for row in rows}, len(names))
    result = m.sh(f"ulimit -n 60; {line}", check=False)
    assert result.status == 1 and "ulimit -Hn" in result.err


@pytest.mark.on("host", "x86_64-6.12")
def test_per_cpu_and_by_ret_add_up(m):
    [row] = profile(m, "calls:work time per_cpu by_ret -- taskset -c 0 calls work 300")
    assert [(part["cpu"], part["run_cnt"]) for part in row["per_cpu"]] == [(0, 300)]
    assert [(part["ret"], part["run_cnt"]) for part in row["by_ret"]] == [
        (-1, 100), (0, 100), (1, 100)]
    assert row["per_cpu"][0]["per_run"] == row["per_run"]


@both_methods
def test_by_ret_needs_no_metric_but_runs(m):
    [row] = profile(m, ":work runs by_ret -- calls work 30")
    assert {part["ret"]: part["run_cnt"] for part in row["by_ret"]} == {-1: 10, 0: 10, 1: 10}


@both_methods
def test_by_ret_keeps_a_bounded_number_of_values(m):
    [row] = profile(m, ":identity time by_ret -- calls identity 1000")
    assert [part["ret"] for part in row["by_ret"]] == list(range(64))
    assert counts(row) == (1000, 1000, {}) and "partial_breakdown" in codes(row)


def test_the_slowdown_names_the_function_to_leave_out(m):
    rows = by_name(profile(m, ":work :main time -- calls work 5000"))
    assert re.search(r"about \d.* leave out work \(\d+%\)$", note_text(rows["main"], "slowdown"))


@pytest.mark.on("x86_64-6.12")
def test_a_missing_counter_gives_time_instead(m):
    line = "uprobe profile :work cycles -- calls work 10"
    rows = {row["metric"]: row for row in m.rows(f"bpfprof -j {line} 2>err")}
    assert rows["cycles"]["value"] is None and "PMU" in rows["cycles"]["error"]
    assert counts(rows["time"]) == (10, 10, {}) and m.read("err").count("\n") == 1
    assert m.sh(f"bpfprof --strict {line}", check=False).status == 1
