# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Selectors, and `prog list`."""

import pytest

from jobs import begin
from programs import info, make_veth, pinned
from rows import by_name, profile

LONG = "a_name_that_goes_on_"


def listed(m, words, prefix=""):
    return m.rows(f"{prefix} bpfprof -j prog list {words}")


def names(m, words, prefix=""):
    return sorted(row["name"] for row in listed(m, words, prefix) if row["kind"] == "prog")


@pytest.mark.on("arm64-6.1")
def test_kinds_narrow_and_selectors_of_one_kind_add_up(m):
    m.sh("progtool load known k xdp_0 xdp_2 tc_0 tc_2 socket_2")
    target = info(m, "k/tc_2")
    assert names(m, "") == ["socket_2", "tc_0", "tc_2", "xdp_0", "xdp_2"]
    assert names(m, "type xdp type tc name '*_2' name 'tc*'") == ["tc_0", "tc_2", "xdp_2"]
    assert names(m, f"tag {target['tag']} type sched_cls") == ["tc_2"]
    assert names(m, f"id {target['id']} {pinned('k/tc_2')} {pinned('k/tc_0')}") == ["tc_2"]
    assert names(m, "type lsm") == []


@pytest.mark.on("arm64-6.1")
def test_whole_names_and_an_object_loaded_twice(m):
    m.sh(f"progtool load shapes a {LONG}one {LONG}two; progtool load shapes b {LONG}one")
    runs = {f"a/{LONG}one": 1, f"a/{LONG}two": 2, f"b/{LONG}one": 3}
    rows = profile(m, f"name '{LONG}*' runs",
                   "\n".join(f"progtool run {pin} {count}" for pin, count in runs.items()))
    assert {row["target"]["id"]: (row["target"]["name"], row["run_cnt"]) for row in rows} == {
        info(m, pin)["id"]: (pin[2:], count) for pin, count in runs.items()}
    assert names(m, f"name {LONG}two") == [f"{LONG}two"]
    assert len(names(m, f"name {LONG[:15]}")) == 3


@pytest.mark.on("host", "x86_64")
def test_dev_finds_xdp_tc_and_tcx(m):
    inside = make_veth(m)
    m.sh(f"""set -e; progtool load known k xdp_0 xdp_2 tc_0 tc_2 tc_50
        {inside} ip link set far xdp {pinned('k/xdp_0')}
        {inside} ip link set near xdpgeneric {pinned('k/xdp_2')}
        {inside} tc qdisc add dev far clsact
        {inside} tc filter add dev far ingress bpf da {pinned('k/tc_0')}
        {inside} tc filter add dev far egress bpf da {pinned('k/tc_2')}""")
    has_tcx = not m.sh(f"{inside} progtool tcx k/tc_50 far link", check=False).status
    assert has_tcx or m.series in ("6.1", "host")
    assert names(m, "dev far", inside) == ["tc_0", "tc_2", *["tc_50"] * has_tcx, "xdp_0"]
    assert names(m, "dev far dev near type xdp", inside) == ["xdp_0", "xdp_2"]
    if has_tcx:
        assert names(m, pinned("link")) == ["tc_50"]


@pytest.mark.on("host", "arm64")
def test_list_shows_subprograms_methods_and_owners(m):
    m.sh("progtool load shapes s call_tree; progtool load no_btf bare tc_0")
    words = f"{pinned('s/call_tree')} {pinned('bare/tc_0')}"
    rows = {row["name"]: row for row in listed(m, words)}
    assert {name: row.get("prog") for name, row in rows.items()} == {
        "call_tree": None, "middle": "call_tree", "leaf": "call_tree", "by_pointer": "call_tree",
        "tc_0": None}
    assert rows["call_tree"]["tag"] == info(m, "s/call_tree")["tag"]
    assert (rows["tc_0"]["method"], rows["tc_0"]["btf"], rows["tc_0"]["pid"]) == (
        "stats", False, None)
    used, = profile(m, f"{pinned('s/call_tree')} time", "true")
    assert rows["call_tree"]["method"] == used["method"]
    assert (rows["call_tree"]["reason"] is None) == (used["method"] == "fentry")
    text = m.sh(f"progtool hold bare/tc_0 bpfprof prog list {words}").out
    assert "  leaf" in text and "progtool(" in text and f"] {rows['tc_0']['reason']}" in text


@pytest.mark.parametrize("words, status, text", [
    ("id 4000000000", 1, "id 4000000000"),
    ("tag 0123456789abcdef", 1, "tag 0123456789abcdef"),
    ("name no_such_program", 1, "name no_such_program"),
    ("pinned /sys/fs/bpf/none", 1, "nothing is pinned"),
    ("pinned /etc/passwd", 1, "not a pinned program"),
    ("pinned /sys/fs/bpf/c/next", 1, "pinned map"),
    ("pinned /sys/fs/bpf/c/chain_head type tc", 1, "narrow"),
    ("pinned /sys/fs/bpf/c/chain_head func nothing", 1, "no subprogram"),
    ("dev no_such_dev", 1, "no interface"),
    ("type xpd", 2, "did you mean 'xdp'"),
])
def test_a_selector_that_finds_nothing(m, words, status, text):
    m.sh("progtool load chain c chain_head")
    result = m.sh(f"bpfprof prog profile {words} -- touch ran", check=False)
    assert (result.status, result.out, len(result.err.splitlines())) == (status, "", 1)
    assert text in result.err
    m.sh("[ ! -e ran ]")


@pytest.mark.parametrize("caps, selector, text", [
    ("-all", "pinned /sys/fs/bpf/k/tc_0", "CAP_BPF"),
    ("-all,+bpf", "pinned /sys/fs/bpf/k/tc_0", "CAP_PERFMON"),
    ("-all,+bpf,+perfmon", "id $(progtool id k/tc_0)", "CAP_SYS_ADMIN"),
])
def test_the_missing_capability_is_named(m, caps, selector, text):
    m.sh("progtool load known k tc_0")
    result = m.sh(f"setpriv --bounding-set={caps} bpfprof prog profile {selector} -- true",
                  check=False)
    assert (result.status, len(result.err.splitlines())) == (1, 1) and text in result.err


@pytest.mark.on("arm64-6.12")
def test_all_leaves_out_the_programs_of_another_bpfprof(m):
    """That one has programs on the function, on the scheduler and on forks."""
    m.sh("progtool load known k tc_50")
    begin(m, "uprobe profile demo_app:parse exit fast time cpu_time -- sleep 1000")
    assert int(m.sh("bpftool prog | grep -c '^[0-9]'").out) > 4
    for words in "prog profile all zeros method stats duration 0.1", "top duration 0.1":
        assert set(by_name(m.rows(f"bpfprof -j {words}"))) == {"tc_50"}
