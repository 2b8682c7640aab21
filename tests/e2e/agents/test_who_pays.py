# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`by_thread` and `by_cgroup`. test_by_process.py has what all breakdowns by task share."""

import pytest

from agents import Cgroups, SmallAgent, uprobe
from programs import pinned
from rows import codes, profile


def runs(row, view, key="name"):
    return {entry[key]: entry["run_cnt"] for entry in row[view]}


def in_two_groups(groups, big, small):
    return f"{groups.inside('big')} {big} >big\n{groups.inside('small')} {small} >small\n"


@pytest.mark.on("x86_64", "arm64")
def test_fentry_counts_two_processes_in_two_cgroups_exactly(m):
    agent = SmallAgent(m, "on_raw")
    with Cgroups(m, "big", "small") as groups:
        [row] = profile(m, f"id {agent.ids[0]} by_process by_thread by_cgroup runs",
                        in_two_groups(groups, "./victim rename 900", "./victim rename 100"))
        inode = int(m.sh(f"stat -c %i {groups.directory('big')}").out)
    big, small = (int(m.read(name).split()[0]) for name in ("big", "small"))
    # Each exec renames its process too: the shell's, outside the group, and the victim's.
    assert row["method"] == "fentry"
    for view, key in (("by_process", "pid"), ("by_thread", "tid")):
        assert (runs(row, view, key)[big], runs(row, view, key)[small]) == (902, 102)
    assert row["by_cgroup"][0]["id"] == inode
    assert [(each["name"], each["run_cnt"]) for each in row["by_cgroup"][:2]] == [
        (groups.path("big"), 901), (groups.path("small"), 101)]


@pytest.mark.on("host", "x86_64-6.1", "arm64-newest")
def test_calls_of_a_function_are_split_by_cgroup_and_thread(m):
    m.sh("cp $FIXTURES/victim .")
    with Cgroups(m, "big", "small") as groups:
        [row] = profile(m, "./victim:pushes by_thread by_cgroup time",
                        in_two_groups(groups, "./victim pushes 600 300", "./victim pushes 100"))
    big, helper, _ = map(int, m.read("big").split())
    assert runs(row, "by_cgroup") == {groups.path("big"): 900, groups.path("small"): 100}
    assert {(each["tid"], each["name"], each["run_cnt"]) for each in row["by_thread"]} == {
        (big, "victim", 600), (helper, "helper", 300),
        (int(m.read("small").split()[0]), "victim", 100)}


@pytest.mark.on("x86_64-6.12")
def test_an_owners_breakdown_adds_up_its_programs(m):
    agent = SmallAgent(m, f"{uprobe('pushes')} {uprobe('pushes', 'on_uretprobe')}")
    with Cgroups(m, "big", "small") as groups:
        [row] = profile(m, f"{agent.owner} group owner by_cgroup time",
                        in_two_groups(groups, "./victim pushes 900", "./victim pushes 100"))
    assert runs(row, "by_cgroup") == {groups.path("big"): 1800, groups.path("small"): 200}


def test_a_cgroup_that_is_removed_during_the_run_keeps_its_name(m):
    m.sh("cp $FIXTURES/victim .")
    with Cgroups(m, "brief") as groups:
        [row] = profile(m, "./victim:pushes by_cgroup runs",
                        f"{groups.inside('brief')} ./victim pushes 7\n"
                        f"rmdir {groups.directory('brief')}")
    assert runs(row, "by_cgroup") == {groups.path("brief"): 7}


def test_sampling_estimates_a_nine_to_one_load(m):
    """The two take turns, so that a change in the machine's speed reaches both."""
    m.sh("progtool load known . tc_3000")
    with Cgroups(m, "big", "small") as groups:
        turn = in_two_groups(groups, "progtool loop tc_3000 450000", "progtool loop tc_3000 50000")
        [row] = profile(m, f"{pinned('tc_3000')} method sample by_thread by_cgroup time", turn * 8)
    assert "no_breakdown" not in codes(row)
    big, small = row["by_cgroup"][:2]
    assert (big["name"], small["name"]) == (groups.path("big"), groups.path("small"))
    assert big["value"] / row["value"] == pytest.approx(0.9, abs=0.05)
    assert big["run_cnt"] is None
    assert sum(each["value"] for each in row["by_thread"][:8]) == pytest.approx(big["value"], abs=8)


@pytest.mark.on("host", "x86_64-6.12")
def test_samples_behind_a_trap_belong_to_the_process_that_took_it(m):
    """On x86-64 a breakpoint enters the kernel as an interrupt does."""
    agent = SmallAgent(m, uprobe("pushes", "slow_uprobe"))
    [row] = profile(m, f"{agent.owner} method sample by_process time -- ./victim pushes 200000")
    first = row["by_process"][0]
    assert row["samples"] > 20 and first["pid"] == int(m.read("out").split()[0])
    assert first["value"] > 0.95 * row["value"]
