# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`prog bench` of programs with state, event buffers and tail calls."""

import json

import pytest

from captures import pcap, udp
from rows import codes, note_text

BENCH = "bpfprof -j prog bench duration 10ms"
STATE = "$FIXTURES/gate_state.bpf.o"
FIRST, LATER = 1, 2


def build(more: str = "") -> str:
    return f"$FIXTURES/gate_datapath{'_' if more else ''}{more}.bpf.o"


def verdicts(row: dict) -> set[int]:
    return {part["ret"] for part in row["by_ret"] if part["run_cnt"]}


@pytest.fixture
def new_flows(m):
    m.put("flows", pcap([udp(port) for port in range(100)]))


def test_each_block_has_new_programs_and_maps(m):
    m.put("setup", "bpftool -j map show pinned $BPFPROF_MAPS/jumps >>maps; echo filled")
    result = m.sh(f"{BENCH} {build()}:entry {build()} time setup '. ./setup'")
    ids = [json.loads(line)["id"] for line in m.read("maps").splitlines()]
    # Each side has the first load, two counted ones, and one for each of two more blocks.
    assert len(set(ids)) == len(ids) == 2 * 5
    assert result.err == "filled\n" * 2


def test_a_setup_that_fails_later_is_an_error(m):
    result = m.sh(f"{BENCH} {build()}:ring time setup 'mkdir once'", check=False)
    assert result.status == 1 and "it runs for every load" in result.err


def test_time_and_counts_are_both_of_new_flows(m, new_flows):
    pair = f"{BENCH} {build()}:flows {build('flows')} data_in flows helper_calls"
    timed, counted = m.rows(f"{pair} time")
    assert (counted["old"], counted["new"]) == (4, 63)
    assert timed["new"] > 2 * timed["old"] and "maps_reset" in codes(timed)
    timed, counted = m.rows(f"{pair} time warm")
    assert (counted["old"], counted["new"]) == (2, 2) and "maps_reset" not in codes(timed)


@pytest.mark.on("host", "x86_64-6.1")
@pytest.mark.parametrize("name", ["in_hash", "out_of_hash", "in_inner_map", "in_array", "in_queue",
                                  "after_100"])
def test_each_pass_starts_from_the_maps_of_setup(m, name):
    fill = "setup 'bpftool map update pinned $BPFPROF_MAPS/table key 0 0 0 0 value 0 0 0 0'"
    row, = m.rows(f"{BENCH} {STATE}:{name} time {fill if name == 'out_of_hash' else ''}")
    assert verdicts(row) == {FIRST} and row["run_cnt"] > 15
    assert ("a new load" in note_text(row, "maps_reset")) == (name == "in_queue")


@pytest.mark.parametrize("name", ["whole_flows", "blind_flows", "same_as_last", "only_counts"])
def test_packets_keep_their_order_where_it_matters(m, new_flows, name):
    """Every pass does what the first one did, but a packet that is repeated need not."""
    row, = m.rows(f"{BENCH} {STATE}:{name} time data_in flows")
    assert verdicts(row) == {FIRST} and ("maps_reset" in codes(row)) == (name != "only_counts")
    row, = m.rows(f"{BENCH} {STATE}:{name} time data_in flows warm")
    assert verdicts(row) == {FIRST} and not codes(row) & {"maps_reset", "verdict_varies"}


def test_a_limit_that_only_the_timed_runs_reach(m):
    row, = m.rows(f"bpfprof -j prog bench {STATE}:after_2000 time duration 200ms")
    assert verdicts(row) == {FIRST}


def test_a_limit_that_changes_the_path_and_no_verdict(m):
    row, = m.rows(f"bpfprof -j prog bench {STATE}:quiet_after_2000 time duration 200ms")
    assert "maps_reset" in codes(row)


def test_warm_keeps_the_maps_and_statistics_need_no_reset(m):
    row, = m.rows(f"{BENCH} {STATE}:in_hash time warm")
    assert {part["ret"]: part["run_cnt"] for part in row["by_ret"]} == \
        {FIRST: 1, LATER: row["run_cnt"] - 1}
    row, = m.rows(f"{BENCH} {STATE}:only_counts time")
    assert "maps_reset" not in codes(row)


@pytest.mark.on("arm64-6.12")
def test_instructions_are_those_of_a_first_run(m):
    first, = m.rows(f"{BENCH} {STATE}:in_array instructions")
    later, = m.rows(f"{BENCH} {STATE}:in_array instructions warm")
    assert first["per_run"]["mean"] - later["per_run"]["mean"] == pytest.approx(1000, abs=50)


@pytest.mark.on("host", "x86_64-6.1")
@pytest.mark.parametrize("name, calls", [("ring", 62), ("perf", 61)])
def test_every_event_finds_room(m, name, calls):
    """The ring holds 504 records."""
    row, = m.rows(f"{BENCH} {build()}:{name} time")
    assert verdicts(row) == {0}
    if m.name == "host":
        assert row["run_cnt"] > 504
        m.put("capture", pcap([udp(1)] * 1000))
        row, = m.rows(f"{BENCH} {build('events')}:{name} helper_calls data_in capture")
        assert (row["per_run"]["min"], row["per_run"]["max"]) == (calls, calls)


def test_a_change_of_map_type_adds_time_where_the_map_is_used(m):
    words = f"{BENCH} {build()}:'[lr]*' {{}} bpf_instructions"
    other, timed, counted = m.rows(words.format(build("hash")))
    assert counted["change"] == 0
    assert (timed["metric"], timed["target"]["name"]) == ("time", "lookups")
    assert "counters went from array to hash" in note_text(timed, "map_changed")
    assert (other["target"]["name"], codes(other)) == ("ring", {"may_vary"})
    assert [row["metric"] for row in m.rows(words.format(build()))] == ["bpf_instructions"] * 2


def test_callees_are_measured_through_their_entry(m):
    rows = m.rows(f"{BENCH} {build()}:'[ce]*' {build('callee')} helper_calls code_bytes")
    assert [(row["target"]["name"], row["metric"]) for row in rows] == \
        [("callee", "code_bytes"), ("entry", "helper_calls"), ("entry", "code_bytes")]
    assert (rows[1]["old"], rows[1]["new"]) == (6, 65) and "includes_tail_calls" in codes(rows[1])
    row, = m.rows(f"{BENCH} {build()}:'c*' helper_calls")
    assert (row["target"]["name"], row["value"]) == ("callee", 5)


def test_setup_may_be_what_makes_a_callee(m):
    words = f"{BENCH} $FIXTURES/chain.bpf.o:'chain_[ht]*' runs"
    assert len(m.rows(words)) == 2
    row, = m.rows(f"{words} setup 'bpftool map update pinned $BPFPROF_MAPS/next key 0 0 0 0"
                  " value pinned $BPFPROF_PROGS/chain_tail'")
    assert row["target"]["name"] == "chain_head"


@pytest.mark.parametrize("form", ["text", "markdown"])
def test_a_note_that_holds_for_both_sides_is_given_once(m, form):
    out = m.sh(f"bpfprof --format {form} prog bench {build()}:entry {build()} bpf_instructions"
               " helper_calls").out
    note, = [line for line in out.splitlines() if "note" in line.lower()]
    assert "reads the clock" in note and "old:" not in note and "new:" not in note
