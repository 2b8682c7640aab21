# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`prog bench` of a datapath in several objects, by stage and by map."""

import pytest

from captures import pcap, udp
from rows import by_metric, codes, note_text

BENCH = "bpfprof -j prog bench duration 10ms"
WHOLE = "$FIXTURES/gate_stages.bpf.o"
ENTRY, STAGES, SLOWER = (f"$FIXTURES/gate_stages_{part}.bpf.o"
                         for part in ("entry", "stages", "slower"))
# Stage N gets N + 1 packets.
PACKETS = {stage: stage + 1 for stage in range(13)}
INPUT = "data_in capture setup 'sh wire'"


def verdicts(row: dict) -> dict[int, int]:
    return {part["ret"]: part["run_cnt"] for part in row["by_ret"]}


@pytest.fixture(autouse=True)
def files(m):
    m.put("capture", pcap([udp(stage) for stage, count in PACKETS.items() for _ in range(count)]))
    m.put("wire", """for n in $(seq 0 12); do
        echo map update pinned $BPFPROF_MAPS/stages key $n 0 0 0 \
            value pinned $BPFPROF_PROGS/stage_$n
        done | bpftool batch file - >/dev/null""")


def test_several_objects_count_as_one_does(m):
    words = f"{INPUT} bpf_instructions by_func set added=3 set first_word=30"
    whole, = m.rows(f"{BENCH} {WHOLE}:dispatcher {words}")
    parts, = m.rows(f"{BENCH} {ENTRY} with {STAGES} {words}")
    assert verdicts(parts) == {stage or 33: count for stage, count in PACKETS.items()}
    assert (parts["value"], parts["by_func"]) == (whole["value"], whole["by_func"])


def test_each_side_may_have_its_own_objects(m):
    m.put("capture", udp(5))
    for files, more in ((f"{ENTRY} with {STAGES} {ENTRY} with {SLOWER}", 1000),
                        (f"{ENTRY} {ENTRY} with {SLOWER}", 0)):
        row, = m.rows(f"{BENCH} {files} {INPUT} bpf_instructions by_line")
        assert row["new"] - row["old"] == more
        assert [(line["function"], line["old"]) for line in row["by_line"]] == \
            [("stage_5", 502)] * bool(more)


def test_programs_of_one_name_get_numbers(m):
    m.put("capture", udp(5))
    m.sh("sed -i 's/stage_$n/stage_${n}_2/' wire")
    row, = m.rows(f"{BENCH} {ENTRY} with {STAGES} with {SLOWER} {INPUT} bpf_instructions by_func")
    assert {part["name"]: part["value"] for part in row["by_func"]}["stage_5"] == 1502


@pytest.mark.parametrize("file, message", [
    ("$FIXTURES/gate_datapath_hash.bpf.o", "the map counters has another type, key or value"),
    ("missing.o", "cannot open missing.o")])
def test_an_object_that_does_not_fit_is_refused(m, file, message):
    result = m.sh(f"{BENCH} $FIXTURES/gate_datapath.bpf.o:entry with {file}", check=False)
    assert result.status == 1 and message in result.err


def named(row: dict, view: str) -> dict[str, dict]:
    return {part["name"]: part for part in row[view]}


@pytest.mark.on("host", "x86_64-6.12")
def test_the_runs_and_the_cost_of_each_stage_are_exact(m):
    row, = m.rows(f"{BENCH} {ENTRY} with {STAGES} {INPUT} bpf_instructions by_callee by_map")
    stages, packets = named(row, "by_callee"), sum(PACKETS.values())
    assert {name: part["run_cnt"] for name, part in stages.items()} == \
        {"dispatcher": packets, **{f"stage_{n}": count for n, count in PACKETS.items()}}
    assert [stages[f"stage_{n}"]["per_run"]["mean"] for n in range(1, 13)] == \
        [100 * n + 2 for n in range(1, 13)]
    assert sum(part["value"] for part in stages.values()) == row["value"]
    assert {name: (part["type"], part["value"]) for name, part in named(row, "by_map").items()} == {
        "stages": ("prog_array", packets), "bpf_skb_load_bytes": (None, packets),
        "flows": ("hash", 1), "state_between_stages": ("percpu_array", packets + 1)}
    assert named(row, "by_map")["flows"]["calls"] == pytest.approx(1 / packets)


def test_a_comparison_lists_the_stages_and_maps_that_changed(m):
    words = f"{INPUT} bpf_instructions by_callee by_map"
    m.sh(f"{BENCH} {ENTRY} with {STAGES} {words} >old; {BENCH} {ENTRY} with {SLOWER} {words} >new")
    for command in (f"{BENCH} {ENTRY} with {STAGES} {ENTRY} with {SLOWER} {words}",
                    "bpfprof -j diff old new by_callee by_map"):
        row, = m.rows(command)
        longer, more_lookups = row["by_callee"]
        assert (longer["name"], more_lookups["name"]) == ("stage_5", "stage_0")
        assert (longer["old"], longer["new"]) == pytest.approx((502, 1502))
        assert [(part["name"], round(part["new_calls"] / part["old_calls"], 6))
                for part in row["by_map"]] == [("flows", 3)]
    row, = m.rows("bpfprof -j diff old old")
    assert row["by_callee"] == row["by_map"] == []
    assert "stage_5" in m.sh("bpfprof diff old new").out


def test_samples_find_the_time_that_counts_do_not(m):
    """Hashing a key of 384 bytes, three times, is most of the time and few of the instructions."""
    m.put("capture", udp(0))
    rows = by_metric(m.rows(f"bpfprof -j prog bench {ENTRY} with {SLOWER} {INPUT} duration 0.5"
                            " time by_line by_func by_map by_callee"))
    time, counted = rows["time"], rows["bpf_instructions"]
    assert "the dear line" in time["by_line"][0]["source"]
    assert "WORK(40)" in counted["by_line"][0]["source"]
    assert [time[view][0]["name"] for view in ("by_func", "by_map", "by_callee")] == \
        ["is_known", "flows", "stage_0"]
    assert time["by_map"][0]["calls"] == 3
    assert time["samples"] > 0 and "samples" not in counted
    for view in ("by_line", "by_func", "by_callee"):
        assert sum(part["value"] or 0 for part in time[view]) == pytest.approx(time["value"], 0.001)


@pytest.fixture
def live(m, files):
    shared = " ".join(f"map name {name} pinned $BPFFS/maps/{name}"
                      for name in ("stages", "state_between_stages"))
    m.sh(f"""set -e; bpftool prog load {ENTRY} $BPFFS/entry pinmaps $BPFFS/maps
             bpftool prog loadall {STAGES} $BPFFS/progs {shared}
             BPFPROF_MAPS=$BPFFS/maps BPFPROF_PROGS=$BPFFS/progs sh wire""")


def test_like_wires_the_stages_of_the_build_and_never_the_live_ones(m, live):
    words = "like pinned $BPFFS/entry data_in capture bpf_instructions"
    row, = m.rows(f"{BENCH} {ENTRY} with {SLOWER} {words}")
    assert verdicts(row) == {stage or 21: count for stage, count in PACKETS.items()}
    assert "not_copied" not in codes(row)
    row, = m.rows(f"{BENCH} {ENTRY} {words}")
    assert set(verdicts(row)) == {99} and "[0] stage_0, [1] stage_1" in note_text(row, "not_copied")


def test_annotate_takes_several_objects(m, live):
    m.put("packet", udp(0))
    entry = "pinned $BPFFS/entry"
    rows = m.rows(f"""bpfprof -j -o rows prog annotate {entry} pinned $BPFFS/progs/stage_0 \
        object {ENTRY} object {SLOWER} object {STAGES} time -- \
        bpftool prog run {entry} data_in packet repeat 1000000 >/dev/null; cat rows""")
    assert "is_known" in {row["function"] for row in rows}
    result = m.sh(f"bpfprof prog annotate pinned $BPFFS/progs/stage_5 object {SLOWER}"
                  f" object {ENTRY} duration 0.1", check=False)
    assert result.status == 1 and "another build of stage_5" in result.err
