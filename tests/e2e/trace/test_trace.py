# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`prog trace` and `uprobe trace`: every run is a record or a counted drop."""

import csv
import io
import json
import re

import pytest

from jobs import two_more_lines

SLOW_NS = 5000000


def records(m, text):
    parsed = [json.loads(line) for line in text.splitlines()]
    for record in parsed[:3] + parsed[-3:]:
        m.validate(record)
    times = [record["timestamp_ns"] for record in parsed]
    assert times == sorted(times)
    return parsed


def totals(err):
    """Runs, records and drops, from the last line."""
    found = re.search(r"(\d+) runs, (\d+) records written, (\d+) dropped", err)
    return tuple(map(int, found.groups()))


def slow_ones(calls, slow):
    return [calls // slow * (i + 1) - 1 for i in range(slow)]


@pytest.mark.on("host", "arm64", "x86_64")
def test_a_record_describes_its_call(m):
    result = m.sh("bpfprof -j uprobe trace where_app:work time"
                  " -- sh -c 'echo $$ >pid; exec where_app slow 20 2'")
    found = records(m, result.out)
    pid = int(m.read("pid"))
    assert [record["ret"] for record in found] == list(range(20))
    assert {(r["pid"], r["tid"], r["comm"], r["target"]["name"]) for r in found} == {
        (pid, pid, "where_app", "work")}
    assert found[0]["gap_ns"] is None
    for earlier, record in zip(found, found[1:]):
        assert record["gap_ns"] == record["start_ns"] - earlier["start_ns"]
    for record in found:
        assert record["metrics"]["time"] <= record["timestamp_ns"] - record["start_ns"]
    assert all(found[i]["metrics"]["time"] > 0.9 * SLOW_NS for i in slow_ones(20, 2))
    assert totals(result.err) == (20, 20, 0)


@pytest.mark.parametrize("mode", ["safe", "fast"])
def test_above_keeps_the_slow_calls(m, mode):
    result = m.sh(f"bpfprof -j uprobe trace :work exit {mode} above time 4ms"
                  " -- where_app slow 100000 7")
    found = records(m, result.out)
    assert set(slow_ones(100000, 7)) <= {record["ret"] for record in found}
    assert all(record["metrics"]["time"] > 4000000 for record in found)
    # A call that is preempted is slow too, and a busy machine preempts often.
    assert len(found) < 1000
    assert totals(result.err) == (100000, len(found), 0)


def test_above_on_cpu_time_leaves_out_the_preempted(m):
    result = m.sh("bpfprof -j uprobe trace :work exit fast above cpu_time 200us time"
                  " -- where_app slow 100000 7")
    found = {record["ret"] for record in records(m, result.out)}
    assert found and len(found - set(slow_ones(100000, 7))) <= 20


@pytest.mark.on("host", "x86_64")
def test_threads_on_several_cpus_come_in_time_order(m):
    calls = 500 if m.is_guest else 10000
    result = m.sh(f"bpfprof -j uprobe trace :work exit fast time -- where_app threads 4 {calls}")
    found = records(m, result.out)
    assert totals(result.err) == (4 * calls, len(found), 0)
    threads = {record["tid"] for record in found}
    assert len(threads) == 4 and len({record["pid"] for record in found}) == 1
    for tid in threads:
        assert [record["ret"] for record in found if record["tid"] == tid] == list(range(calls))


# One CPU's buffer cannot hold all of these records.
STALLED = """
    {{ bpfprof {options} uprobe trace where_app:work exit fast time -- \\
           sh -c 'taskset -c 0 where_app slow 150000 0; touch done'
       echo $? >status; touch done; }} | {{ until [ -e done ]; do sleep 0.05; done; wc -l; }}"""


def test_records_and_drops_add_up_when_the_output_stalls(m):
    result = m.sh(STALLED.format(options="-j"))
    runs, written, dropped = totals(result.err)
    assert written == int(result.out) and dropped > 0
    assert runs == written + dropped == 150000
    assert m.read("status") == "0\n"


def test_strict_fails_on_drops(m):
    m.sh(STALLED.format(options="--strict"))
    assert m.read("status") == "1\n"


def test_records_and_drops_add_up_when_bpfprof_is_stopped(m):
    result = m.sh("""
        mkfifo go
        bpfprof -d -j -o out uprobe trace where_app:work exit fast time -- sh -c \\
            'touch ready; read go <go; exec taskset -c 0 where_app slow 150000 0' 2>log &
        until [ -e ready ]; do sleep 0.02; done
        child=$(pgrep -P $! -x sh)
        kill -STOP $!; echo >go
        until grep -q 'State:.[Zt]' /proc/$child/status; do sleep 0.05; done
        kill -CONT $!; wait $!; wc -l <out; cat log >&2""")
    runs, written, dropped = totals(result.err)
    assert written == int(result.out) and runs == written + dropped == 150000


def test_a_stalled_output_keeps_no_probe_past_the_duration(m):
    result = m.sh("""
        where_app paced 1000000000 20000 & app=$!
        sh -c "echo \\$\\$ >pid; exec bpfprof -d uprobe trace :work pid $app duration 1 2>log" | {
            until grep -qs 'the run has begun' log; do sleep 0.05; done
            keeper=$(pgrep -P $(cat pid) -x bpfprof-keeper)
            while ls -l /proc/$(cat pid)/fd /proc/$keeper/fd 2>&1 | grep -q bpf.link; do
                sleep 0.05
            done
            wc -l
        }
        cat log >&2""", timeout=30)
    assert totals(result.err)[1] == int(result.out) > 0


def test_memory_stays_flat(m):
    if m.sanitized:
        pytest.skip("ASan keeps freed memory")
    sizes = m.sh("""
        bpfprof -j -o /dev/null uprobe trace where_app:work exit fast time -- sh -c '
            for calls in 20000 200000; do
                where_app slow $calls 0; sleep 0.3; grep RssAnon /proc/$PPID/status
            done'""").out
    first, later = map(int, re.findall(r"\d+", sizes))
    assert later - first < 256


def test_records_come_while_the_run_goes_on(m):
    m.sh("bpfprof -o out uprobe trace where_app:work time -- sh -c"
         " 'where_app slow 1 0; until grep -qs ret=0 out; do sleep 0.05; done'", timeout=20)


def test_interval_reports_the_counts(m):
    m.put("work", "where_app slow 40 0; until grep -q ret=39 out; do sleep 0.02; done\n"
                  + two_more_lines("log"))
    m.sh("bpfprof uprobe trace where_app:work time interval 50ms -- sh work >out 2>log")
    assert sum(map(int, re.findall(r"interval: (\d+) written, 0 dropped", m.read("log")))) == 40


NAME = 'a"b,\\<\x1b[1m\udcff'


def trace_named(m, options):
    m.put("name", NAME)
    return m.sh(f'bpfprof {options} uprobe trace :work time -- where_app named "$(cat name)"').out


def test_text_is_in_the_manner_of_perf_script(m):
    assert re.fullmatch(r' *a"b,\\<\\x1b\[1m\\xff +(\d+)/\1 +\[\d{3}\] +\d+\.\d{9}: '
                        r"work: time=[\d.]+[num]?s ret=-5 gap=-\n", trace_named(m, ""))


def test_json_and_csv_keep_a_name_as_text(m):
    (record,) = records(m, trace_named(m, "-p"))
    assert (record["comm"], record["ret"]) == (NAME[:-1] + "\ufffd", -5)
    (row,) = csv.DictReader(io.StringIO(trace_named(m, "--format csv")))
    assert row["comm"] == 'a"b,\\<\\x1b[1m\\xff'
    assert (row["target.name"], row["ret"], row["gap_ns"]) == ("work", "-5", "")
    assert int(row["metrics.time"]) < int(row["timestamp_ns"]) - int(row["start_ns"])


def test_perfetto_slices_nest(m):
    trace = json.loads(m.sh("bpfprof --format perfetto uprobe trace :work :outer page_faults"
                            " -- where_app nested 50").out)
    assert trace["otherData"] == {"records": 150, "dropped": 0}
    assert {event["args"]["name"] for event in trace["traceEvents"] if event["ph"] == "M"} == {
        "where_app"}
    slices = [(event["name"], round(event["ts"] * 1000), round(event["dur"] * 1000))
              for event in trace["traceEvents"] if event["ph"] == "X"]
    assert [name for name, _, _ in slices] == ["work", "work", "outer"] * 50
    for first, second, outer in zip(slices[::3], slices[1::3], slices[2::3]):
        assert outer[1] < first[1] < first[1] + first[2] < second[1]
        assert second[1] + second[2] < outer[1] + outer[2]


def test_a_missing_counter_is_null_and_cannot_filter(m):
    (record,) = records(m, m.sh("bpfprof -j uprobe trace :work nopmu/x/ -- where_app slow 1 0").out)
    assert record["metrics"]["nopmu/x/"] is None and record["metrics"]["time"] >= 0
    result = m.sh("bpfprof uprobe trace :work above nopmu/x/ 1 -- where_app slow 1 0", check=False)
    assert (result.status, result.out) == (1, "") and "above" in result.err


def test_ids_are_those_of_bpfprofs_pid_namespace(m):
    (record,) = records(m, m.sh(
        "unshare -pf --mount-proc bpfprof -j uprobe trace where_app:work time"
        " -- sh -c 'echo $$ >pid; exec where_app slow 1 0'").out)
    assert record["pid"] == record["tid"] == int(m.read("pid"))


def test_a_call_that_ends_in_a_jump_has_no_return_value(m):
    result = m.sh("bpfprof -j uprobe trace :hand_on time -- where_jump")
    assert [record["ret"] for record in records(m, result.out)] == [None]


def test_statuses(m):
    assert m.sh("bpfprof uprobe trace where_app:work runs", check=False).status == 2
    result = m.sh("bpfprof uprobe trace where_app:work -- sh -c 'where_app slow 1 0; exit 3'",
                  check=False)
    assert result.status == 4 and "status 3" in result.err and "ret=0" in result.out


@pytest.mark.on("arm64", "x86_64")
def test_a_record_describes_its_run(m):
    result = m.sh("where_load.sh; bpfprof -j prog trace pinned $BPFFS/where_choice"
                  " -- where_app packets $BPFFS/where_choice 100 4")
    found = records(m, result.out)
    assert [i for i, record in enumerate(found) if record["ret"] == 1] == slow_ones(100, 4)
    assert {(r["comm"], r["target"]["name"]) for r in found} == {("where_app", "where_choice")}
    assert set(found[0]["metrics"]) == ({"cycles", "instructions", "time"} if m.arch == "arm64"
                                        else {"time"})
    assert totals(result.err) == (100, 100, 0)


@pytest.mark.on("arm64-6.1")
def test_above_keeps_the_costly_runs(m):
    result = m.sh("where_load.sh; bpfprof -j prog trace pinned $BPFFS/where_choice"
                  " above instructions 1000 -- where_app packets $BPFFS/where_choice 7000 7")
    found = records(m, result.out)
    costly = sorted(record["metrics"]["instructions"] for record in found if record["ret"] == 1)
    assert len(costly) == 7 and 2000 <= costly[3] <= 2020
    # The others hold a timer tick.
    assert len(found) <= 7 + 14
    assert totals(result.err) == (7000, len(found), 0)


@pytest.mark.on("arm64-6.12")
def test_subprograms_and_every(m):
    out = m.sh("where_load.sh; bpfprof prog trace pinned $BPFFS/where_calls func 'where_[hl]*'"
               " time -- where_run.sh where_calls 2").out
    assert re.findall(r": (\w+)(?: \[where_calls\])?: .* ret=(\w+)", out) == [
        ("where_light", "0"), ("where_heavy", "0"), ("where_calls", "XDP_PASS")] * 2
    result = m.sh("bpfprof prog trace pinned $BPFFS/where_choice every 10 time"
                  " -- where_run.sh where_choice 5000")
    runs, written, dropped = totals(result.err)
    assert (runs, dropped) == (5000, 0) and 400 <= written <= 600


@pytest.mark.on("arm64-newest")
def test_runs_and_drops_add_up(m):
    result = m.sh("""
        where_load.sh
        bpfprof prog trace pinned $BPFFS/where_choice time -- sh -c \\
            'where_run.sh where_choice 56000; touch done' |
            { until [ -e done ]; do sleep 0.1; done; wc -l; }""")
    runs, written, dropped = totals(result.err)
    assert written == int(result.out) and runs == written + dropped == 56000


@pytest.mark.on("x86_64-6.12")
def test_runs_on_a_cpu_that_came_online_are_reported(m):
    result = m.sh("""
        where_load.sh; online=/sys/devices/system/cpu/cpu1/online; echo 0 >$online
        bpfprof prog trace pinned $BPFFS/where_choice time -- \\
            sh -c "echo 1 >$online; taskset 2 where_app packets $BPFFS/where_choice 9 0"
        echo 1 >$online""")
    assert totals(result.err) == (9, 0, 0) and "9 runs reached no buffer" in result.err


def test_without_fentry_prog_trace_says_so(m):
    result = m.sh("where_load.sh; bpfprof prog trace pinned $BPFFS/where_choice"
                  " -- where_run.sh where_choice 1", check=False)
    if not result.status:
        assert "ret=XDP_PASS" in result.out
        pytest.skip("this kernel allows fentry")
    assert (result.status, result.out) == (1, "")
    assert "fentry" in result.err and result.err.count("\n") == 1
