# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Where a program is attached, whose it is, and its memory."""

import json

import pytest

from agents import Cgroups, SmallAgent, uprobe
from programs import info, make_veth, pinned
from rows import by_name, codes, profile

MEGABYTE = 1 << 20


def listed(m, words, launcher=""):
    return {row["name"]: row for row in m.rows(f"{launcher} bpfprof -j prog list {words}")}


def runs_by_name(row):
    return {each["name"]: each["run_cnt"] for each in row["by_dev"]}


def places(row):
    return [(each["kind"], each["where"]) for each in row["attachments"]]


@pytest.mark.on("x86_64", "arm64-6.1")
def test_each_hook_in_the_kernel_is_named(m):
    getsid = "__arm64_sys_getsid" if m.arch == "arm64" else "__x64_sys_getsid"
    expected = {
        "on_tracepoint": ("tracepoint", "task_rename"),
        "on_syscall": ("tracepoint", "sys_enter_getsid"),
        "on_raw": ("raw_tracepoint", "task_rename"),
        "on_typed": ("raw_tracepoint", "task_rename"),
        "on_kprobe": ("kprobe", getsid),
        "on_kretprobe": ("kretprobe", getsid),
    }
    if m.arch == "x86_64":
        expected |= {"on_fentry": ("fentry", getsid), "on_fexit": ("fexit", getsid),
                     "on_lsm": ("lsm", "task_getsid")}
    agent = SmallAgent(m, " ".join(expected))
    found = listed(m, agent.owner)
    assert {name: places(row) for name, row in found.items()} == {
        name: [place] for name, place in expected.items()}


@pytest.mark.on("host", "x86_64-6.1", "x86_64-5.10")
def test_a_uprobe_has_its_file_and_function(m):
    """The kernel keeps a path as the agent gave it, here relative to the agent's directory."""
    agent = SmallAgent(m, f"on_uprobe=./victim:pushes {uprobe('computes', 'on_uretprobe')}")
    found = listed(m, agent.owner, "cd /;")
    assert places(found["on_uprobe"]) == [("uprobe", f"{m.dir}/victim:pushes")]
    assert places(found["on_uretprobe"]) == [("uretprobe", f"{m.dir}/victim:computes")]
    assert f"uprobe {m.dir}/victim:pushes" in m.sh(f"bpfprof prog list {agent.owner}").out


def test_an_agent_in_a_container_means_its_own_files(m):
    m.sh("mkdir inner outer; cp $FIXTURES/victim inner/app; cp $FIXTURES/calls outer/app")
    agent = SmallAgent(m, "on_uprobe=$PWD/outer/app:pushes", launcher="unshare -m sh -c "
                       "'mount --bind inner outer; exec \"$@\"' sh")
    assert places(listed(m, agent.owner)["on_uprobe"]) == [("uprobe", f"{m.dir}/outer/app:pushes")]


@pytest.mark.on("host", "x86_64-6.12")
def test_interfaces_are_found_in_every_namespace(m):
    inside = make_veth(m)
    m.sh(f"""set -e; progtool load known known tc_50 xdp_50
        {inside} sh -ec 'for dev in near far; do tc qdisc add dev $dev clsact; done
            tc filter add dev near egress bpf da object-pinned /sys/fs/bpf/known/tc_50
            tc filter add dev far ingress bpf da object-pinned /sys/fs/bpf/known/tc_50
            progtool tcx known/tc_50 near known/link
            ip link set far xdpgeneric pinned /sys/fs/bpf/known/xdp_50'""")
    both = f"{pinned('known/tc_50')} {pinned('known/xdp_50')}"
    for launcher, suffix in ((inside, ""), ("", " in netns pair")):
        found = listed(m, both, launcher)
        assert places(found["xdp_50"]) == [("xdp", "far" + suffix)]
        assert sorted(places(found["tc_50"])) == [
            ("tc", "far:ingress" + suffix), ("tc", "near:egress" + suffix),
            ("tcx", "near:ingress" + suffix)]


@pytest.mark.on("host", "x86_64-6.1")
def test_a_cgroup_is_named_by_its_path(m):
    with Cgroups(m, "web", "agents") as groups:
        agent = SmallAgent(m, f"on_cgroup={groups.directory('web')}",
                           launcher=groups.inside("agents"))
        row = listed(m, agent.owner)["on_cgroup"]
    assert places(row) == [("cgroup", f"{groups.path('web')}:cgroup_inet_egress")]
    assert row["owner"] == {"pid": agent.pid, "comm": agent.name, "cgroup": groups.path("agents")}


def test_an_owners_cgroup_is_the_hosts_path_from_inside_a_cgroup_namespace(m):
    pod, peer, service = "pods/a", "pods/b", r"system/agent\x2d1"
    with Cgroups(m, pod, peer, service) as groups:
        agents = {name: SmallAgent(m, "on_tc=nowhere", launcher=groups.inside(name))
                  for name in (pod, peer, service)}
        rows = m.rows(f"{groups.inside(pod)} unshare -C bpfprof -j prog list "
                      + " ".join(agent.owner for agent in agents.values()))
    assert {row["owner"]["pid"]: row["owner"]["cgroup"] for row in rows} == {
        agent.pid: groups.path(name) for name, agent in agents.items()}


@pytest.mark.on("x86_64-6.12")
def test_an_lsm_program_on_a_cgroup_is_found_without_a_link(m):
    with Cgroups(m, "web") as groups:
        agents = [SmallAgent(m, "on_lsm_cgroup=nowhere") for _ in range(2)]
        hook = f"{groups.directory('web')} lsm_cgroup"
        m.sh("set -e" + "".join(f"; bpftool cgroup attach {hook} id {agent.ids[0]} multi"
                                for agent in agents))
        rows = m.rows("bpfprof -j prog list name on_lsm_cgroup")
        m.sh("set -e" + "".join(f"; bpftool cgroup detach {hook} id {agent.ids[0]}"
                                for agent in agents))
    assert [places(row) for row in rows] == [[("cgroup", f"{groups.path('web')}:lsm_cgroup")]] * 2


def test_a_netlink_dump_that_is_cut_short_is_not_taken_for_an_empty_one(m):
    inside = make_veth(m)
    m.sh(f"""progtool load known k xdp_50
        {inside} ip link set far xdpgeneric pinned /sys/fs/bpf/k/xdp_50""")
    [row] = listed(m, pinned("k/xdp_50"), f"{inside} pretend interrupted_dumps=2").values()
    assert places(row) == [("xdp", "far")]
    for fault in "failed_dumps=1", "interrupted_dumps=1000000":
        [row] = listed(m, pinned("k/xdp_50"), f"{inside} pretend {fault}").values()
        assert row["attachments"] is None
        result = m.sh(f"{inside} pretend {fault} bpfprof prog list dev far", check=False)
        assert result.status == 1 and "cannot find the programs on far" in result.err


def test_a_program_array_names_its_slot(m):
    m.sh("progtool load chain chain && progtool tail chain/next 0 chain/chain_tail")
    found = listed(m, f"{pinned('chain/chain_tail')} {pinned('chain/chain_head')}")
    assert places(found["chain_tail"]) == [("prog_array", "next[0]")]
    assert (found["chain_head"]["attachments"], found["chain_head"]["owner"]) == ([], None)


@pytest.mark.on("x86_64-6.1", "x86_64-newest")
def test_struct_ops_and_tracers_of_programs_name_their_functions(m):
    m.sh("""set -e; bpftool struct_ops register $FIXTURES/congestion.bpf.o
        progtool load shapes shapes
        progtool attach tracers new new_middle shapes/call_tree middle""")
    try:
        found = listed(m, "name 'least_*' name new_middle")
    finally:
        m.sh("bpftool struct_ops unregister name least")
    assert places(found["least_undo"]) == [("struct_ops", "tcp_congestion_ops.undo_cwnd")]
    assert places(found["least_avoid"]) == [("struct_ops", "tcp_congestion_ops.cong_avoid")]
    assert places(found["new_middle"]) == [
        ("freplace", f"prog {info(m, 'shapes/call_tree')['id']}:middle")]


def test_nowhere_is_not_claimed_for_what_the_kernel_does_not_list(m):
    loose, attached = SmallAgent(m, "on_socket=nowhere"), SmallAgent(m, "on_socket=socket")
    assert listed(m, loose.owner)["on_socket"]["attachments"] == []
    assert listed(m, attached.owner)["on_socket"]["attachments"] is None


def test_memory_is_the_kernels_and_a_shared_map_counts_once_for_its_owner(m):
    agent = SmallAgent(m, "on_xdp=nowhere on_tc=nowhere")
    shown = [json.loads(m.sh(f"bpftool -j prog show id {each}").out) for each in agent.ids]
    [shared] = shown[0]["map_ids"]
    map_bytes = json.loads(m.sh(f"bpftool -j map show id {shared}").out)["bytes_memlock"]
    assert map_bytes >= MEGABYTE
    assert {row["id"]: row["memory_bytes"] for row in listed(m, agent.owner).values()} == {
        each["id"]: each["bytes_memlock"] + map_bytes for each in shown}
    [row] = profile(m, f"{agent.owner} group owner zeros time -- true")
    assert row["target"]["memory_bytes"] == sum(each["bytes_memlock"] for each in shown) + map_bytes


@pytest.mark.on("host", "x86_64-6.1")
def test_an_inner_map_counts_once(m):
    m.sh("progtool load inner_ring r")
    assert MEGABYTE < listed(m, pinned("r/sends"))["sends"]["memory_bytes"] < 1.1 * MEGABYTE


def test_a_pinned_program_belongs_to_whoever_holds_its_maps(m):
    """That is how Cilium keeps its programs."""
    m.sh("progtool load chain chain")
    pid = int(m.sh("progtool hold chain/next sleep 100 >/dev/null 2>&1 & echo $!\n"
                   "until ls -l /proc/$!/fd | grep -q bpf-map; do sleep 0.02; done").out)
    assert listed(m, pinned("chain/chain_head"))["chain_head"]["owner"]["pid"] == pid
    assert listed(m, pinned("chain/chain_tail"))["chain_tail"]["owner"] is None


@pytest.mark.on("host", "x86_64-6.12")
def test_a_program_on_two_interfaces_is_said_to_be_shared_and_split_by_dev(m):
    inside = make_veth(m)
    m.sh(f"""set -e; progtool load known known tc_50
        {inside} sh -ec 'for dev in near far; do tc qdisc add dev $dev clsact
            tc filter add dev $dev egress bpf da object-pinned /sys/fs/bpf/known/tc_50; done'""")
    send = "progtool send near 100; progtool send far 900"
    [row] = profile(m, "dev near by_dev time", send, f"{inside} bpfprof")
    assert row["run_cnt"] == 1000 and "shared_program" in codes(row)
    if m.is_guest:
        assert runs_by_name(row) == {"far": 900, "near": 100}
        assert {each["name"]: each["ifindex"] for each in row["by_dev"]}["far"] == int(
            m.sh(f"{inside} ip -o link show far").out.split(":")[0])
        [outside] = profile(m, f"{pinned('known/tc_50')} by_dev time -- {inside} sh -c '{send}'")
        assert runs_by_name(outside) == {"far in netns pair": 900, "near in netns pair": 100}
    else:
        assert row["by_dev"] is None and "no_breakdown" in codes(row)
    [both] = profile(m, "dev near dev far time", send, f"{inside} bpfprof")
    assert "shared_program" not in codes(both)


@pytest.mark.on("x86_64-6.1", "x86_64-5.10", "arm64-newest")
def test_by_dev_reads_an_xdp_packets_interface_and_has_none_for_other_types(m):
    inside = make_veth(m)
    m.sh(f"""set -e; progtool load known known xdp_50 socket_50; for dev in near far; do
        {inside} ip link set $dev xdpgeneric pinned /sys/fs/bpf/known/xdp_50; done""")
    rows = by_name(profile(
        m, f"{pinned('known/xdp_50')} {pinned('known/socket_50')} by_dev time",
        "progtool send near 30; progtool send far 70; progtool run known/socket_50 5",
        f"{inside} bpfprof"))
    assert runs_by_name(rows["xdp_50"]) == {"near": 70, "far": 30}
    assert rows["socket_50"]["by_dev"] is None and "no_breakdown" in codes(rows["socket_50"])
