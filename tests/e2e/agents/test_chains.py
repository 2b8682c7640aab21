# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Chains of tail calls: each command counts their cost once, and never gives a callee 0."""

import re

import pytest

from fleet import Exporter
from jobs import begin, until
from programs import info, make_veth, pinned
from rows import by_name, codes, json_lines, profile

BOTH = f"{pinned('chain_head')} {pinned('chain_tail')}"
RUNS = 5000


@pytest.fixture
def chain(m):
    m.sh("progtool load chain . && progtool tail next 0 chain_tail")
    return m


def net_seconds(metrics):
    return (sum(each.value for each in metrics.find("bpfprof_time_seconds_total"))
            - sum(each.value for each in metrics.find("bpfprof_time_overhead_seconds_total")))


@pytest.mark.on("arm64-6.12")
def test_a_chain_has_one_total_in_every_command(chain):
    """Here a nanosecond is an instruction, and the callee has 1,000."""
    m = chain
    work = f"progtool loop chain_head {RUNS}"
    totals = {}
    for words in ("", "method stats", "group owner"):
        rows = profile(m, f"{BOTH} {words} time -- {work}")
        totals[f"profile {words}"] = sum(row["value"] or 0 for row in rows)
    top = begin(m, f"-j top {BOTH} interval 100")
    m.sh(work)
    assert top.stop() == 0
    totals["top"] = sum(row["value"] or 0 for row in json_lines(m, top.out()))
    for words in ("", "every 1"):
        exporter = Exporter(m, f"{BOTH} {words} time")
        m.sh(work)
        totals[f"serve {words}"] = 1e9 * net_seconds(
            exporter.await_value("bpfprof_runs_total", RUNS))
        assert exporter.stop() == 0
    assert totals == pytest.approx(dict.fromkeys(totals, 1000 * RUNS), rel=0.1)


@pytest.mark.on("host", "x86_64-6.12")
def test_a_callee_is_absent_where_its_caller_has_its_cost(chain):
    m = chain
    exporter, top = Exporter(m, BOTH), begin(m, f"-j top {BOTH} interval 100")
    m.sh(f"progtool loop chain_head {RUNS}")
    metrics = exporter.await_value("bpfprof_runs_total", RUNS)
    assert top.stop() == exporter.stop() == 0
    assert {each.name for each in metrics.samples if each.labels.get("name") == "chain_tail"} == {
        "bpfprof_target_info", "bpfprof_target_notes"}
    for rows in (json_lines(m, top.out()),
                 profile(m, f"{BOTH} time -- progtool loop chain_head {RUNS}")):
        head, tail = by_name(rows)["chain_head"], by_name(rows)["chain_tail"]
        assert (head["run_cnt"], tail["run_cnt"], tail["value"]) == (RUNS, None, None)
        assert "tail_call_target" in codes(tail) and "method sample" in tail["error"]


@pytest.mark.parametrize("words", ["", "method stats", "method sample"])
def test_two_rows_have_at_most_two_lines_about_tail_calls(chain, words):
    result = chain.sh(f"bpfprof prog profile {BOTH} {words} time "
                      "-- progtool loop chain_head 2000000")
    lines = [line for line in (result.out + result.err).splitlines()
             if re.search(r"tail.call|\bentry program", line)]
    assert 1 <= len(lines) <= 2, lines


def test_serve_samples_the_same_programs_as_a_profile(chain):
    m = chain
    inside = make_veth(m)
    m.sh(f"{inside} ip link set far xdpgeneric pinned /sys/fs/bpf/chain_head")
    rows = profile(m, "dev far method sample time", "progtool loop chain_head 1000000",
                   f"{inside} bpfprof")
    served = begin(m, "-j serve listen 0.0.0.0:0 dev far method sample time",
                   f"{inside} bpfprof").finish()
    assert set(by_name(served)) == set(by_name(rows)) == {"chain_head", "chain_tail"}


def swapped_in(m, words):
    """Runs the chain only once a long program has been put in its array, and has been found."""
    m.sh("progtool load chain . && progtool load known . xdp_3000")
    job = begin(m, f"-j prog {words}")
    m.sh("progtool tail next 0 xdp_3000")
    until(lambda: "xdp_3000 has joined" in job.err(), job.err)
    m.sh("progtool loop chain_head 2000000")
    return job.finish()


def test_a_program_that_is_put_into_an_array_is_picked_up_by_sampling(m):
    row = by_name(swapped_in(m, f"profile {pinned('chain_head')} method sample time"))["xdp_3000"]
    assert row["run_cnt"] == 2000000 and "late_attach" in codes(row)
    # The kernel's figure also has the head and a reading of the clock, as with an empty callee.
    with_long = info(m, "chain_head")["run_time_ns"]
    m.sh("progtool load known . xdp_0 && progtool tail next 0 xdp_0")
    profile(m, f"{pinned('chain_head')} method stats time", "progtool loop chain_head 2000000")
    with_empty = info(m, "chain_head")["run_time_ns"] - with_long
    assert row["value"] == pytest.approx(with_long - with_empty, rel=0.3)


def test_annotate_picks_it_up_too(m):
    rows = swapped_in(m, f"annotate {pinned('chain_head')} time")
    assert sum(row["share"] for row in rows if row["target"]["name"] == "xdp_3000") > 0.9
