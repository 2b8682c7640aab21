# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""When `method patch` is taken, and what its hook counts. The mark `methods` has many more."""

import json

import pytest

from fleet import Exporter
from functions import listed_by_name, one_line_error
from jobs import begin
from rows import adds_up, by_name, counts, entries, json_lines, profile, trace
from uprobes import NAP_NS, Puppet

both_arches = pytest.mark.on("host", "arm64-6.12")
BATCHES = 51  # of tallied.c


@pytest.mark.parametrize("words, reason", [
    (":work cpu_time -- calls work 7", "no cpu_time"),
    (":work time per_cpu -- calls work 7", "no per_cpu"),
    (":work time exit fast -- calls work 7", "return probe"),
    (":work time by_arg 1:str -- calls work 7", "only numbers in registers"),
    (":main.descend time -- gopher", "Go's runtime"),
])
def test_what_it_cannot_give_stays_with_uprobes(m, words, reason):
    assert {row["method"] for row in profile(m, words)} == {"uprobe"}
    error = one_line_error(m, f"profile method patch {words}")
    assert reason in error and "use 'method uprobe'" in error


def test_a_running_process_is_patched_only_on_request(m):
    puppet = Puppet(m, "app")
    pid = puppet.launch()
    for words, method in ("", "uprobe"), ("method patch", "patch"):
        job = begin(m, f"-j uprobe profile :work time by_process {words} pid {pid}")
        puppet.say("w")
        puppet.say("s")
        assert job.stop() == 0
        assert job.rows()[0]["method"] == method
    [row] = job.rows()
    assert counts(row) == (200, 200, {})
    assert sorted(entries(row, "by_process", "pid").values()) == [1] * 100 + [100]
    assert {entry["name"] for entry in row["by_process"]} == {"app"}
    assert "one process" in one_line_error(m, "profile ./app:work method patch pid all")


def test_a_pattern_is_patched_although_an_implementation_of_an_ifunc_is_not(m):
    """Those of __memcpy_chk run on into memcpy's after a conditional jump."""
    rows = profile(m, "'libc:__mem*_chk' time zeros -- true")
    assert {row["method"] for row in rows} == {"patch"}


def test_strict_overcommit_stays_with_uprobes(m):
    launcher = ("echo 2 >mode; unshare --mount sh -ec "
                """'mount --bind mode /proc/sys/vm/overcommit_memory; exec "$@"' - bpfprof""")
    [row] = m.rows(f"{launcher} -j uprobe profile :work time -- calls work 7")
    assert (row["method"], row["run_cnt"]) == ("uprobe", 7)


def test_a_fork_in_a_new_pid_namespace_is_not_taken_for_another_process(m):
    """The subshells have the ids 1 and 2. One goes on after bpfprof has looked for its end."""
    m.put("work", "echo >said; read x; (cd /; (cd /; read x; cd /); cd /); echo >done; read x")
    m.sh("mkfifo go")
    pid = int(m.sh("unshare --pid sh work <>go >/dev/null 2>&1 & echo $!").out)
    m.sh("until [ -e said ]; do sleep 0.02; done")
    job = begin(m, f"-j -o rows uprobe profile libc:chdir runs by_process method patch pid {pid} "
                   "interval 100ms")
    m.sh("""echo >go; lines=$(wc -l <rows)
        until [ $(wc -l <rows) -gt $((lines + 3)) ]; do sleep 0.02; done
        echo >go; until [ -e done ]; do sleep 0.02; done""")
    assert job.stop() == 0
    m.sh("echo >go")
    rows = json_lines(m, m.read("rows"))
    assert sum(row["run_cnt"] for row in rows) == 4
    assert {entry["pid"] for row in rows for entry in row["by_process"]} == {None}


def test_records_of_a_pid_namespace_name_no_thread_outside_it(m):
    m.put("work", "unshare --pid --fork calls work 1; unshare --pid --fork calls threads 1")
    first, *others = trace(m, "calls:work -- sh work")
    assert first["pid"] == first["tid"] and first["comm"] == "calls" and len(others) == 4
    # The id of a thread that has ended cannot be looked up.
    assert all(record["tid"] is None or record["comm"] == "calls" and record["tid"] > 5
               for record in others)


def test_callers_need_no_privilege_where_perf_events_need_none(m):
    m.sh("chmod 777 .; cp $FIXTURES/calls $(command -v bpfprof) .")
    as_nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups ./bpfprof -j uprobe"
    words = "profile ./calls:work runs by_caller method patch -- sh -c './calls work 7; :'"
    if int(m.sh("cat /proc/sys/kernel/perf_event_paranoid").out) <= 2:
        [row] = m.rows(f"{as_nobody} {words}")
        [own] = profile(m, words.removeprefix("profile "))
        assert row["by_caller"] == own["by_caller"] and "calls.c" in str(row["by_caller"])
    refusal = m.sh(f"{as_nobody} trace :work inside -- ./calls work 1", check=False)
    assert "as root" in refusal.out + refusal.err


def test_it_needs_no_privilege(m):
    m.sh("chmod 777 .; cp $FIXTURES/calls $(command -v bpfprof) .")
    as_nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups ./bpfprof -j uprobe"
    [row] = m.rows(f"{as_nobody} profile :work by_ret -- ./calls family 30")
    assert row["method"] == "patch" and counts(row) == (270, 270, {})
    assert entries(row, "by_ret", "ret") == {-1: 90, 0: 90, 1: 90}
    records = m.sh(f"{as_nobody} trace :work arg 1 -- ./calls work 3").out.splitlines()
    assert [json.loads(record)["args"] for record in records] == [[0], [1], [2]]


@both_arches
@pytest.mark.parametrize("mode", ["signals", "signals_on_stack"])
@pytest.mark.parametrize("metric", ["time", "runs"])
def test_a_signal_handler_that_interrupts_the_hook_is_counted_too(m, mode, metric):
    rows = by_name(profile(m, f"':in_*' {metric} -- tallied {mode} 300"))
    for name, calls in zip(("in_loop", "in_handler"), map(int, m.read("out").split())):
        assert counts(rows[name]) == (calls, calls, {})


def test_a_handler_that_leaves_the_hook_by_longjmp_costs_at_most_that_call(m):
    rows = by_name(profile(m, "':in_*' time -- tallied leaving_signals 300"))
    looped = int(m.read("out").split()[0])
    assert counts(rows["in_handler"]) == (300, 300, {})
    assert looped <= rows["in_loop"]["run_cnt"] <= looped + 300
    assert adds_up(rows["in_loop"]) and rows["in_loop"]["measured_cnt"] >= looped - 300


@pytest.mark.parametrize("words", ["profile :in_loop time by_ret by_caller by_process hist",
                                   "profile :in_loop runs", "trace :in_loop arg 1",
                                   "profile ':*' --format folded"])
def test_a_target_that_scribbles_on_the_tallies_harms_neither_itself_nor_bpfprof(m, words):
    m.expects_implausible = True
    line = f"bpfprof -o result uprobe {words} method patch -- tallied scribble 1"
    assert m.sh(line).out == "scribbled\n"


@both_arches
def test_a_time_is_that_of_the_system_s_clock(m):
    [row] = profile(m, ":nap time -- calls nap 3")
    assert row["method"] == "patch" and row["per_run"]["min"] > 0.999 * NAP_NS
    assert row["value"] < row["duration_ns"]


@pytest.mark.parametrize("metric", ["time", "runs"])
def test_a_thread_that_has_no_thread_pointer_is_unharmed(m, metric):
    if m.arch != "x86_64":
        pytest.skip("only on x86-64 does the hook read memory for the thread pointer")
    [row] = profile(m, f":in_loop {metric} -- tallied without_tls 20")
    assert row["method"] == "patch" and counts(row) == (20, 20, {}) and m.read("out") == "20\n"


def test_a_recursion_is_limited_by_memory_alone(m):
    [row] = profile(m, ":recurse time -- calls recurse 80000")
    assert counts(row) == (80000, 80000, {})


def test_a_coroutine_keeps_its_time_and_keys_on_another_thread(m):
    [row] = profile(m, ":pause_inside time by_arg 2 by_ret -- calls wander 20")
    assert row["method"] == "patch" and counts(row) == (20, 20, {})
    assert entries(row, "by_arg") == {"1": 20} and entries(row, "by_ret", "ret") == {1: 20}
    assert row["by_arg"][0]["per_run"]["max"] == row["per_run"]["max"]


@both_arches
def test_a_coroutine_that_comes_back_to_a_thread_does_not_end_its_earlier_call_there(m):
    """Each call returns its argument, and the last one stays open."""
    records = trace(m, ":yield arg 1 -- tallied relay 100")
    assert [(record["args"], record["ret"]) for record in records] == [([i], i) for i in range(100)]
    [row] = profile(m, ":yield time -- tallied relay 100")
    assert counts(row) == (101, 100, {"no_exit": 1})


def test_every_times_one_call_in_n_and_counts_all(m):
    rows = by_name(profile(m, ":identity :main time every 10 by_ret -- calls identity 60"))
    assert counts(rows["identity"]) == (60, 6, {})
    assert entries(rows["identity"], "by_ret", "ret") == dict.fromkeys(range(60), 1)
    # One of each three, and not always the same one.
    [row] = profile(m, ":work time every 3 by_ret -- calls work 3000")
    assert [entry["per_run"]["mean"] is not None for entry in row["by_ret"]] == [True] * 3


def test_a_budget_keeps_the_count_exact_and_times_fewer_calls(m):
    rows = by_name(profile(m, ":chain :main budget 1% method patch -- tallied chain 100 40000"))
    chain = rows["chain"]
    assert chain["method"] == "patch" and "run_cnt_ci95" not in chain
    assert chain["run_cnt"] == BATCHES * 40000 > 10 * chain["measured_cnt"] > 0
    assert not chain["lost"] and counts(rows["main"]) == (1, 1, {})
    assert [note["code"] for note in chain["notes"]].count("over_budget") == 1
    assert chain["budget"]["used"] > 0.01
    assert profile(m, ":chain time budget 1% -- tallied chain 1 1")[0]["method"] == "uprobe"


def test_the_call_tree_keeps_the_processes_that_have_ended(m):
    m.put("work", "calls nap 1; sleep 0.4")
    out = m.sh("bpfprof --format folded uprobe profile calls:nap calls:main -- sh work").out
    assert int(dict(map(str.split, out.splitlines()))["main;nap"]) > 0.999 * NAP_NS


def test_the_call_tree_has_the_time_beside_a_suspended_coroutine_once(m):
    m.put("app.c", """
        #include <ucontext.h>
        #include <unistd.h>
        ucontext_t outer, inner;
        char stack[65536];
        void yield(void) { swapcontext(&inner, &outer); }
        void resume(void) { swapcontext(&outer, &inner); }
        void other(void) { usleep(200000); }
        int main(void) {
            getcontext(&inner);
            inner.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
            inner.uc_link = &outer;
            makecontext(&inner, yield, 0);
            resume(), other(), resume();
        }""")
    m.sh("gcc app.c -o app")
    out = m.sh("bpfprof --format folded uprobe profile :main :yield :resume :other -- ./app").out
    stacks = {stack: int(ns) for stack, ns in map(str.split, out.splitlines())}
    assert stacks["main;other"] > 199_000_000
    assert sum(stacks.values()) < 1.5 * stacks["main;other"]


@pytest.mark.parametrize("words", ["runs", "runs by_ret"])
def test_a_call_tree_has_times_though_only_runs_were_named(m, words):
    out = m.sh(f"bpfprof --format folded uprobe profile :nap :main {words} -- calls nap 1").out
    assert int(dict(map(str.split, out.splitlines()))["main;nap"]) > 0.999 * NAP_NS


def test_intervals_add_up_while_processes_come_and_go(m):
    m.put("work", "for i in 1 2 3 4 5; do calls forks 20; sleep 0.12; done")
    out = m.sh("bpfprof -j uprobe profile calls:work time by_process interval 50ms -- sh work").out
    rows = json_lines(m, out)
    assert sum(row["run_cnt"] for row in rows) == 100 == sum(row["measured_cnt"] for row in rows)
    assert len({entry["pid"] for row in rows for entry in row["by_process"]}) == 100


@both_arches
def test_records_come_in_order_with_their_threads(m):
    records = trace(m, ":work arg 1 -- calls threads 100")
    stamps = [record["timestamp_ns"] for record in records]
    assert stamps == sorted(stamps) and len({record["pid"] for record in records}) == 1
    tids = {record["tid"] for record in records}
    assert len(tids) == 4 and records[0]["pid"] not in tids
    for tid in tids:
        assert [(record["args"], record["ret"]) for record in records
                if record["tid"] == tid] == [([i], i % 3 - 1) for i in range(100)]
    assert {record["comm"] for record in records} == {"calls"}
    assert {record["cpu"] is None for record in records} == {m.arch == "arm64"}


def test_records_that_find_no_room_are_counted(m):
    """The ring of a running process has 262,144, and bpfprof is stopped meanwhile."""
    m.sh("mkfifo go; cp $FIXTURES/calls .")
    pid = int(m.sh("./calls obey 300000 <>go >said 2>&1 & echo $!").out)
    m.sh("until [ -s said ]; do sleep 0.02; done")
    job = begin(m, f"--format csv -o records uprobe trace :work method patch pid {pid}")
    m.sh(f"""kill -STOP {job.pid}
        until grep -q '^State:.T' /proc/{job.pid}/status; do sleep 0.02; done; echo w >go
        until [ $(wc -l <said) = 2 ]; do sleep 0.02; done; kill -CONT {job.pid}""")
    assert job.stop() == 0
    assert "300000 runs, 262144 records written, 37856 dropped" in job.err()


def test_serve_takes_it_beside_the_method_for_programs(m):
    puppet = Puppet(m, "app")
    pid = puppet.launch()
    exporter = Exporter(m, f":work pid {pid} method patch method stats")
    puppet.say("w")
    exporter.await_value("bpfprof_runs_total", 100, name="work")
    assert puppet.is_probed() and "memfd:bpfprof" in m.sh(f"cat /proc/{pid}/maps").out
    assert exporter.stop() == 0 and not puppet.is_probed()


def test_the_list_says_what_cannot_be_patched(m):
    assert listed_by_name(m, "calls:work method patch")["work"]["probe"] == "full"
    go = listed_by_name(m, "gopher:main.descend method patch")["main.descend"]
    assert go["probe"] == "none" and "Go's runtime" in go["error"]


def test_a_short_callee_that_never_returns_leaves_its_caller_the_self_time(m):
    m.put("app.c", """
        #include <setjmp.h>
        #include <unistd.h>
        jmp_buf back;
        void leaves(void) { longjmp(back, 1); }
        void returns(void) {}
        int main(void) { if (!setjmp(back)) leaves(); returns(); return usleep(500000); }""")
    m.sh("gcc app.c -o app")
    rows = by_name(profile(m, ":main :leaves :returns time -- ./app"))
    assert rows["main"]["self_total"] > 499_000_000
