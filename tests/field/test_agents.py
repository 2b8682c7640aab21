# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""BPF programs that others wrote, against their own output and the kernel's count of their runs."""

import json
import re

import pytest

from jobs import until
from programs import info, make_veth
from rows import by_name, profile
from software import Agent

# The host may have only statistics. The guest has fentry.
pytestmark = pytest.mark.on("host", "x86_64-6.12", "arm64-6.12")


def measure(m, words, command, inside=""):
    """Statistics are on meanwhile, so that the kernel counts too."""
    rows = by_name(profile(m, f"{words} time -- {command}",
                           launcher=f"{inside} progtool stats bpfprof"), "time")
    assert not m.is_guest or {row["method"] for row in rows.values()} == {"fentry"}
    assert all(row["measured_cnt"] == row["run_cnt"] for row in rows.values())
    return rows


def test_funclatency_runs_once_at_each_end_of_a_call(m):
    m.sh("cp $FIXTURES/calls app")
    agent = Agent(m, "funclatency", "$PWD/app:work", "Tracing")
    rows = measure(m, agent.selectors, "./app work 1234")
    assert [row["run_cnt"] for row in rows.values()] == [1234, 1234]
    assert [info(m, each)["run_cnt"] for each in agent.ids] == [1234, 1234]
    assert sum(map(int, re.findall(r"-> *\d+ *: *(\d+)", agent.interrupt()))) == 1234


@pytest.mark.on("x86_64-6.12", "arm64-6.12")
def test_opensnoop_runs_for_every_open_that_it_prints(m):
    """It also runs for the opens of other processes, which the kernel's count includes."""
    agent = Agent(m, "opensnoop", "", "PID")
    m.put("script", f"""count() {{ for id in {' '.join(map(str, agent.ids))}; do
            progtool info $id; done >$1; }}
        count before; for n in $(seq 200); do : >wanted; done; count after""")
    rows = measure(m, agent.selectors, "sh script")
    until(lambda: agent.out().count(" wanted\n") == 200)
    before, after = ({each["id"]: each["run_cnt"] for each in
                      map(json.loads, m.read(name).splitlines())} for name in ("before", "after"))
    counted = {row["target"]["id"]: row["run_cnt"] for row in rows.values()}
    assert sorted(count >= 200 for count in counted.values())[-2:] == [True, True]
    for each, count in counted.items():
        assert after[each] - before[each] <= count <= info(m, each)["run_cnt"]


def test_xdp_filter_runs_for_every_packet_and_still_drops_them(m):
    inside = make_veth(m)
    m.sh(f"{inside} xdp-filter load --policy deny far")
    attached = json.loads(m.sh(f"{inside} ip -j link show far").out)[0]["xdp"]["prog"]["id"]
    # The interface's ring has room for 256.
    m.put("send", f"""for total in 200 400 600 800 1000; do progtool send near 200
        until progtool info {attached} | grep -q "run_cnt.: $total,"; do sleep 0.02; done; done""")
    [row] = measure(m, "dev far type xdp by_ret", "sh send", inside).values()
    assert row["run_cnt"] == info(m, attached)["run_cnt"] == 1000
    assert re.search(r"XDP_DROP +1,?000 pkts", m.sh(f"{inside} xdp-filter status").out)
    if m.is_guest:
        assert [(each["name"], each["run_cnt"]) for each in row["by_ret"]] == [("XDP_DROP", 1000)]


@pytest.mark.on("x86_64-6.12", "arm64-6.12")
def test_by_process_bills_an_agent_to_the_processes_that_trigger_it(m):
    m.sh("cp $FIXTURES/calls app")
    agent = Agent(m, "funclatency", "$PWD/app:work", "Tracing")
    m.put("script", "sh -c 'echo $$ >big; exec ./app work 900'\n"
                    "sh -c 'echo $$ >small; exec ./app work 100'")
    for row in measure(m, f"{agent.selectors} by_process", "sh script").values():
        assert {entry["pid"]: entry["run_cnt"] for entry in row["by_process"]} == {
            int(m.read("big")): 900, int(m.read("small")): 100}
