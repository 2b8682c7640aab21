# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A net/http server with every function probed, against the requests that it was sent."""

import json
import re

import pytest

from guest import Machine
from jobs import Job, until
from rows import callers, trace
from software import BUILT

REQUESTS = 4 * 2  # four clients
ONCE_A_REQUEST = [
    "main.handle", "main.work", "net/http.(*Transport).RoundTrip", "net/http.(*Client).do",
    "net/http.serverHandler.ServeHTTP", "net/http.(*response).finishRequest",
    "encoding/json.(*Encoder).Encode", "reflect.Value.Call",
]

# The runtime's functions that switch to another stack for good, or end a thread or the process.
NEVER_RETURN = re.compile(r"""(_rt0_\w+|gogo|runtime\.(
    gogo|mcall|schedule|execute|park_m|goexit[01]?|gosched\w*|gopreempt_m|goyield_m|preemptPark|
    exitsyscall0|exitsyscallNoP|morestack\w*|newstack|asyncPreempt2\.func\d|sigreturn\w*|
    rt0_go|mstart\d?|main|exit))(\.abi0)?""", re.VERBOSE)
# Its own goroutines and threads, and where they wait when the process ends.
STILL_WAITING = re.compile(r"""runtime\.(
    sysmon|templateThread|forcegchelper|bgsweep|bgscavenge|runfinq|runFinalizers|runCleanups|
    updateMaxProcsGoroutine|gcBgMarkWorker|(gcenable|gcBgMarkStartWorkers)\.\w+|
    \(\*scavengerState\)\.\w+|\(\*cleanupQueue\)\.dequeue|notetsleep\w*|notesleep|stopm)""",
                           re.VERBOSE)
MOST_WAITING = 16
# Where the main goroutine is when the process is killed.
SLEEPING = {"main.main", "time.Sleep"}


def is_idle(m: Machine, pid: int) -> bool:
    """No thread has run between two looks, and none polls by sleeping, as the runtime's monitor
    does until every goroutine waits."""
    look = f"cd /proc/{pid}/task; grep . */schedstat */syscall */wchan"
    first = m.sh(look).out
    return not re.search("running|nanosleep", first) and m.sh(look).out == first


def by_offset(m, build):
    """The rows by offset, since a stripped build has no `.abi0` to tell two names apart."""
    m.copy(BUILT / build, "server")
    job = Job(m, "GOMAXPROCS=2 bpfprof -j -o rows uprobe profile ':*' time -- ./server 2 idles")
    m.sh(f"until [ -s {job.name}.out -o -s {job.name}.status ]; do sleep 0.05; done", 300)
    assert job.out().startswith(f"{REQUESTS} "), job.err()
    # An exit would cut short whichever calls the runtime's other threads happened to be in.
    pid = int(m.sh(f"pgrep -x -P {job.pid} server").out)
    until(lambda: is_idle(m, pid))
    m.sh(f"kill -KILL {pid}")
    job.wait()
    return {row["target"]["offset"]: row for row in json.loads(m.read("rows"))}


def may_lose(name, row):
    if NEVER_RETURN.fullmatch(name):
        return True
    if name in SLEEPING:
        return row["lost"] == {"no_exit": 1}
    # An abi0 wrapper of asyncPreempt2 is not among these: it returns once the goroutine runs again.
    in_runtime = name.startswith(("runtime.", "internal/runtime/"))
    is_cut_short = row["measured_cnt"] or STILL_WAITING.fullmatch(name)
    return in_runtime and is_cut_short and row["lost"]["no_exit"] <= MOST_WAITING


@pytest.mark.parametrize("go", ["debian", "newest"])
def test_every_function_that_returns_is_measured(m, go):
    plain, stripped = by_offset(m, f"server_{go}"), by_offset(m, f"server_{go}_stripped")
    names = {target["offset"]: target["name"] for target in
             json.loads(m.sh(f"bpfprof -j uprobe list '{BUILT}/server_{go}:*'").out)}
    for rows in plain, stripped:
        assert len(rows) > 1000
        assert {reason for row in rows.values() for reason in row["lost"]} == {"no_exit"}
        assert not {names[offset]: (row["run_cnt"], row["lost"]) for offset, row in rows.items()
                    if row["lost"] and not may_lose(names[offset], row)}
        counts = {names[offset]: (row["run_cnt"], row["measured_cnt"])
                  for offset, row in rows.items()}
        assert {name: counts[name] for name in ONCE_A_REQUEST} == dict.fromkeys(
            ONCE_A_REQUEST, (REQUESTS, REQUESTS))
        assert counts["main.deep"] == (16 * REQUESTS, 16 * REQUESTS)
        # The assembly function that makes the call by reflection, whose stack moves meanwhile.
        assert [count for name, count in counts.items()
                if re.fullmatch(r"runtime\.call\d+(\.abi0)?", name)] == [(REQUESTS, REQUESTS)]


@pytest.mark.parametrize("go", ["debian", "newest"])
def test_stripped_and_plain_builds_count_alike(m, go):
    """Of the packages whose work depends on the requests alone, not on timing or on pools."""
    def counts(build):
        m.copy(BUILT / build, "server")
        rows = m.rows("bpfprof -j uprobe profile ':main.*' ':net/url.*' ':crypto/sha256.*' "
                      "':net/textproto.*[Kk]ey*' ':reflect.Value.*' runs -- ./server 25")
        return {row["target"]["offset"]: row["run_cnt"] for row in rows}

    plain = counts(f"server_{go}")
    assert len(plain) > 30 and 300 * 100 in plain.values()
    assert counts(f"server_{go}_stripped") == plain


@pytest.mark.parametrize("build", ["server_debian", "server_newest_stripped"])
def test_the_arguments_and_callers_of_a_handler(m, build):
    """The four clients each ask for /0 and /1."""
    m.copy(BUILT / build, "server")
    records = trace(m, ":main.work arg 1:str stack time -- ./server 2")
    assert sorted(record["args"][0] for record in records) == ["/0"] * 4 + ["/1"] * 4
    for record in records:
        assert callers(record)[0] == "main.handle" and "net/http.(*conn).serve" in callers(record)
        assert callers(record)[-1].startswith("runtime.goexit")
