# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""by_callee and by_map of running programs. Breakpoints on kernel code are set in guests only."""

import json
import re

import pytest

from fleet import Exporter, is_loaded
from jobs import Job, begin, until
from programs import info, pinned
from rows import codes, holds, note_text, profile

# Of the 20 lookups in lookups.bpf.c. An inner map, and one of two in a subprogram, have no name.
LOOKUPS = {"connections_by_address": 8, "in_callee": 4, "passed": 2, "one": 1, "(unknown)": 5}


def named(row, view):
    return {entry["name"]: entry for entry in row[view]}


@pytest.mark.on("arm64-6.12")
def test_twelve_stages_get_their_own_runs_and_costs(m):
    """Here a nanosecond is an instruction. The samples of one stage can be off by 5 deviations."""
    rounds = 12000
    m.sh("progtool load stages .")
    [row] = profile(m, f"{pinned('dispatch')} by_callee time",
                    f"progtool loop dispatch {78 * rounds}")
    stages = named(row, "by_callee")
    assert row["run_cnt"] == stages["dispatch"]["run_cnt"] == 78 * rounds
    assert "run_cnt_ci95" not in stages["dispatch"]
    assert sum(each["value"] for each in stages.values()) == pytest.approx(row["value"], abs=13)
    for n in range(1, 13):
        stage = stages[f"stage_{n}"]
        samples = row["samples"] * stage["value"] / row["value"]
        assert stage["id"] == info(m, f"stage_{n}")["id"]
        assert stage["run_cnt"] == pytest.approx(n * rounds, rel=0.05)
        assert holds(stage, n * rounds)
        assert stage["per_run"]["mean"] == pytest.approx(12000 / n, rel=5 / samples**0.5)


@pytest.mark.on("arm64-6.12")
@pytest.mark.parametrize("metric", ["instructions", "runs"])
def test_stages_are_found_by_time_whatever_was_named(m, metric):
    m.sh("progtool load stages .")
    rows = profile(m, f"{pinned('dispatch')} by_callee {metric}", "progtool loop dispatch 312000")
    assert {row["metric"] for row in rows} == {metric, "time"}
    assert named(rows[0], "by_callee")["stage_12"]["run_cnt"] == pytest.approx(48000, rel=0.1)


@pytest.mark.on("x86_64-5.10", "x86_64-newest")
def test_a_stage_is_counted_in_an_interval_and_goes_with_its_owner(m):
    m.sh("progtool load chain . chain_head chain_tail && progtool tail next 0 chain_tail")
    m.sh("progtool load known known xdp_50")
    tail = info(m, "chain_tail")["id"]
    # One long test run would hold up RCU, for which bpfprof waits at its start.
    load = Job(m, "sh -c 'while progtool loop chain_head 200000 >/dev/null; do :; done'")
    job = begin(m, f"-j prog profile {pinned('chain_head')} by_callee time interval 500ms")
    until(lambda: re.search(r'"chain_tail","run_cnt":[1-9]', job.out()))
    m.sh("progtool tail next 0 known/xdp_50 && rm /sys/fs/bpf/chain_tail")
    until(lambda: not is_loaded(m, tail))
    assert job.stop() == 0
    load.stop()


@pytest.mark.on("arm64-6.1", "arm64-newest")
def test_the_only_stage_has_the_runs_of_its_entry(m):
    m.sh("progtool load chain . chain_head chain_tail && progtool tail next 0 chain_tail")
    [row] = profile(m, f"{pinned('chain_head')} by_callee time", "progtool loop chain_head 300000")
    assert named(row, "by_callee")["chain_tail"]["run_cnt"] == pytest.approx(300000, rel=0.05)


@pytest.mark.parametrize("launcher, reason", [
    pytest.param("progtool hog-debug bpfprof", "debug registers are taken",
                 marks=pytest.mark.on("arm64-6.1")),
    pytest.param("bpfprof", "trampolines", marks=pytest.mark.on("arm64-5.10"))])
def test_without_breakpoints_a_stage_has_a_cost_and_no_count(m, launcher, reason):
    m.sh("progtool load chain . chain_head chain_tail && progtool tail next 0 chain_tail")
    [row] = profile(m, f"{pinned('chain_head')} by_callee time",
                    "progtool loop chain_head 300000", launcher)
    stage = named(row, "by_callee")["chain_tail"]
    assert (stage["run_cnt"], stage["per_run"]) == (None, None) and stage["value"] > 0
    assert reason in note_text(row, "uncounted_stage")


def test_text_gives_a_callee_no_runs_of_its_dispatcher(m):
    m.sh("progtool load chain . chain_head chain_tail && progtool tail next 0 chain_tail")
    for words, mentions in ((pinned("chain_tail"), 0), (pinned("chain_head method sample"), 1)):
        text = m.sh(f"bpfprof prog profile {words} time -- progtool loop chain_head 2345678").out
        assert "per entry run" in text and text.count("2345678") == mentions


@pytest.mark.on("arm64-6.1")
def test_maps_get_their_shares_of_the_helpers_cost(m):
    """With 2,000 samples, 5 points are over 4.5 deviations of the largest share."""
    m.sh("progtool load lookups .")
    [row] = profile(m, f"{pinned('first')} by_map time", "progtool loop first 300000")
    maps = named(row, "by_map")
    helper = maps.pop("bpf_user_rnd_u32", {"type": None, "id": None, "value": 0})
    total = sum(each["value"] for each in maps.values())
    assert {name: each["value"] / total for name, each in maps.items()} == pytest.approx(
        {name: count / 20 for name, count in LOOKUPS.items()}, abs=0.05)
    assert (helper["type"], helper["id"], maps["one"]["type"]) == (None, None, "hash")
    # The rest is the programs' own code, which has no loop and takes 1 ns for each 4 bytes.
    own = sum(json.loads(m.sh(f"bpftool -j prog show name {name}").out)["bytes_jited"] / 4
              for name in ("first", "second"))
    deviation = (own * row["per_run"]["mean"] / row["samples"]) ** 0.5
    assert (row["value"] - total - helper["value"]) / 300000 == pytest.approx(
        own, abs=5 * deviation)
    assert maps["one"]["per_run"]["mean"] == pytest.approx(maps["one"]["value"] / 300000, rel=1e-3)


@pytest.mark.on("host", "x86_64-6.12")
def test_annotate_names_the_map_beside_the_helper_or_none(m):
    m.sh("progtool load lookups .")
    rows = m.rows(f"bpfprof -j prog annotate {pinned('first')} -- "
                  f"progtool loop first {100000 if m.is_guest else 1000000}")
    found = {(row["function"], call["map"]) for row in rows for call in row["calls"]
             if "map" in call and call["name"].startswith(("__htab", "htab", "bpf_map"))}
    assert found >= {("first", "connections_by_address"), ("second", "in_callee"),
                     ("given_one_map", "passed")}
    assert found <= {("first", "connections_by_address"), ("first", "one"),
                     ("second", "in_callee"), ("given_one_map", "passed")}


def test_serve_exports_the_maps(m):
    m.sh("progtool load lookups .")
    exporter = Exporter(m, f"{pinned('first')} by_map time")
    m.sh("progtool loop first 500000")
    metrics = exporter.await_value("bpfprof_runs_total", 500000)
    assert exporter.stop() == 0
    assert metrics.value("bpfprof_by_map_time_seconds_total", name="first", map="in_callee") > 0


@pytest.mark.on("arm64-6.12")
def test_serve_exports_the_stages(m):
    m.sh("progtool load stages .")
    exporter = Exporter(m, f"{pinned('dispatch')} by_callee time")
    m.sh("progtool loop dispatch 468000")
    metrics = exporter.await_value("bpfprof_runs_total", 468000)
    assert exporter.stop() == 0
    assert metrics.value("bpfprof_by_callee_runs_total", callee="stage_12") == pytest.approx(
        72000, rel=0.1)
    assert metrics.value("bpfprof_by_callee_time_seconds_total", callee="stage_12") > 0


def test_what_cannot_give_them_says_so(m):
    m.sh("progtool load lookups .")
    [row] = profile(m, f"{pinned('first')} by_map method stats time", "progtool loop first 10")
    assert row["by_map"] is None and "no_breakdown" in codes(row)
    assert "group owner" in m.sh("! bpfprof prog profile all by_map group owner -- true").err
