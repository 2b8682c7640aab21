# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""BPF programs that others wrote, against their own output and the kernel's count of their runs."""

import json
import re

import pytest

from agents import Cgroups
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


@pytest.mark.on("x86_64-6.12")
def test_opensnoop_is_billed_for_the_reads_and_writes_that_it_slows(m):
    """dd opens a few files, and makes 400,000 other calls. opensnoop prints none of them."""
    agent = Agent(m, "opensnoop", "-p 1", "PID")
    [row] = profile(m, f"{agent.selectors} group owner time"
                    " -- dd if=/dev/zero of=/dev/null bs=1 count=200000")
    assert row["run_cnt"] < 1000
    assert row["value_with_hook"] / 2 < row["syscall_cost"] < row["duration_ns"]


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


def attachments(m, words, inside=""):
    return {(row["id"], each["kind"], each["where"])
            for row in m.rows(f"{inside} bpfprof -j prog list {words}") if row["kind"] == "prog"
            for each in row["attachments"]}


def bpftool(m, words, inside=""):
    return json.loads(m.sh(f"{inside} bpftool -j {words}").out)


@pytest.mark.on("x86_64-6.12", "arm64-6.12")
def test_the_attachments_and_owners_of_libbpf_tools_are_bpftools(m):
    m.sh("cp $FIXTURES/calls app")
    agents = [Agent(m, "opensnoop", "", "PID"), Agent(m, "syscount", "", "Tracing"),
              Agent(m, "runqlat", "", "Tracing"),
              Agent(m, "funclatency", "$PWD/app:work", "Tracing")]
    [work] = m.rows("bpfprof -j uprobe list ./app:work")
    expected = {(link["prog_id"], "raw_tracepoint", link["tp_name"])
                for link in bpftool(m, "link show") if link["type"] == "raw_tracepoint"}
    for event in bpftool(m, "perf list"):
        assert "filename" not in event or event["offset"] == work["offset"]
        expected.add((event["prog_id"], event["fd_type"],
                      event.get("tracepoint") or f"{event['filename']}:work"))
    assert {kind for _, kind, _ in expected} == {
        "tracepoint", "raw_tracepoint", "uprobe", "uretprobe"}
    assert attachments(m, "") == expected
    assert {row["id"]: row["owner"]["pid"] for row in m.rows("bpfprof -j prog list")
            if row["kind"] == "prog"} == \
        {each: agent.tool for agent in agents for each in agent.ids}


@pytest.mark.on("host", "x86_64", "arm64-6.12")
def test_the_attachments_of_xdp_filter_tc_and_cgroups_are_bpftools(m):
    inside = make_veth(m)
    m.sh(f"""set -e; {inside} xdp-filter load far; progtool load known known tc_50 cgroup_50
        {inside} tc qdisc add dev near clsact
        {inside} tc filter add dev near egress bpf da object-pinned /sys/fs/bpf/known/tc_50""")
    [net] = bpftool(m, "net show", inside)
    [xdp], [tc] = net["xdp"], net["tc"]
    expected = {(xdp["id"], "xdp", xdp["devname"]),
                (tc["id"], "tc", f"{tc['devname']}:{tc['kind'].removeprefix('clsact/')}")}
    # Where the kernel allows freplace, libxdp puts an only filter in its dispatcher's place.
    expected |= {(link["prog_id"], "freplace", f"prog {xdp['id']}:xdp_dispatcher")
                 for link in bpftool(m, "link show") if link.get("prog_type") == "ext"}
    assert attachments(m, "dev near dev far", inside) == expected
    with Cgroups(m, "web") as groups:
        pin = "pinned /sys/fs/bpf/known/cgroup_50"
        m.sh(f"bpftool cgroup attach {groups.directory('web')} ingress {pin}")
        [shown] = bpftool(m, f"cgroup show {groups.directory('web')}")
        assert attachments(m, pin) == {
            (shown["id"], "cgroup", f"{groups.path('web')}:{shown['attach_type']}")}


@pytest.mark.on("x86_64-6.12", "arm64-6.12")
def test_the_programs_that_syscount_loads_are_measured(m):
    m.copy("/usr/sbin/syscount")
    m.put("script", """./syscount -T 500 >counts &
        until grep -q 'sys_exit has joined' debug; do sleep 0.1; done
        sleep 1; victim getsid 5000; kill -INT $!; wait""")
    rows = by_name(m.rows("bpfprof -d -j -o rows prog profile name 'sys_e*' by_process time"
                          " -- sh script 2>debug >victim; cat rows"))
    assert re.search(r"^getsid +5000$", m.read("counts"), re.MULTILINE)
    assert "sys_exit" in rows, m.read("debug")
    assert rows["sys_exit"]["target"]["owner"]["comm"] == "syscount" and rows["sys_exit"]["hook"]
    [runs] = [each["run_cnt"] for each in rows["sys_exit"]["by_process"]
              if each["pid"] == int(m.read("victim").split()[0])]
    assert 5000 < runs < 5100  # with the calls that start a process
