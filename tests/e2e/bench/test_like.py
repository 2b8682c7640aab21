# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`prog bench ... like PROG` copies a loaded program's state, and leaves it as it was."""

import re

import pytest

from captures import pcap, udp
from jobs import Job
from rows import codes

BENCH = "bpfprof -j prog bench duration 10ms"
LIVE, CHANGED = "$FIXTURES/gate_live.bpf.o", "$FIXTURES/gate_live_changed.bpf.o"
LIKE = "like pinned $BPFFS/live/reader"
XDP_REDIRECT, ABSENT = 4, 100
# What the ports from 0 on find.
FOUND = [11, 12, 13, 14, 15, XDP_REDIRECT, 7, 16, 17, 18]
DUMP = """for map in $BPFFS/live/* $BPFFS/inner; do bpftool map dump pinned $map 2>&1; done
          bpftool map peek pinned $BPFFS/live/queue"""


def verdicts(row: dict) -> list[int]:
    return sorted(part["ret"] for part in row["by_ret"] if part["run_cnt"])


def not_copied(row: dict) -> str:
    return "\n".join(note["text"] for note in row["notes"] if note["code"] == "not_copied")


@pytest.fixture
def live(m):
    m.put("capture", pcap([udp(port) for port in range(len(FOUND))]))
    m.put("fill", """map create inner type hash key 4 value 4 entries 9 name inner
        map update pinned inner key 1 0 0 0 value 15 0 0 0
        map update pinned live/outer key 1 0 0 0 value pinned inner
        map update pinned live/retyped key 1 0 0 0 value 11 0 0 0
        map update pinned live/enlarged key 1 0 0 0 value 12 0 0 0
        map update pinned live/recent key 1 0 0 0 value 13 0 0 0
        map update pinned live/routes key 8 0 0 0 10 0 0 0 value 14 0 0 0
        map update pinned live/ports key 1 0 0 0 value 1 0 0 0
        map update pinned live/gate_liv_bss key 0 0 0 0 value 16 0 0 0
        map update pinned live/a_name_that_is_long key 1 0 0 0 value 17 0 0 0
        map update pinned live/a_name_that_is_longer key 1 0 0 0 value 18 0 0 0
        map push pinned live/queue value 1 0 0 0\n""")
    m.sh(f"""set -e; bpftool prog loadall {LIVE} $BPFFS/live pinmaps $BPFFS/live
             fill=$PWD/fill; cd $BPFFS; bpftool batch file $fill""")


@pytest.mark.on("host", "x86_64-6.1")
def test_the_copy_has_the_live_state_and_the_live_state_stays(m, live):
    before = m.sh(DUMP).out
    timed, counted = m.rows(f"{BENCH} {LIVE} {LIKE} data_in capture time helper_calls")
    assert verdicts(timed) == verdicts(counted) == sorted(FOUND)
    assert m.sh(DUMP).out == before and "0f 00 00 00" in before
    assert re.findall(r"the map (\w+) is not copied", not_copied(counted)) == ["queue"]


def test_maps_that_only_their_pins_told_apart_are_not_guessed(m, live):
    row, = m.rows(f"rm $BPFFS/live/a_name*; {BENCH} {LIVE} {LIKE} data_in capture helper_calls")
    assert verdicts(row) == sorted({*FOUND, 0} - {17, 18})
    assert not_copied(row).count("several fit the 15 characters") == 2


def test_a_new_build_gets_what_it_can_take(m, live):
    row, = m.rows(f"{BENCH} {CHANGED} {LIKE} data_in capture helper_calls")
    assert verdicts(row) == sorted(FOUND) and "zero_constants" not in codes(row)
    assert "reordered is not copied: the live one has another key or value" in not_copied(row)


def test_set_map_and_setup_come_after_it(m, live):
    row, = m.rows(f"{BENCH} {LIVE} {LIKE} data_in capture helper_calls set setting=30"
                  " setup 'bpftool map delete pinned $BPFPROF_MAPS/recent key 1 0 0 0'"
                  " map enlarged=1")
    assert verdicts(row) == sorted({*FOUND, 30, ABSENT} - {7, 12, 13})
    assert "only 1 entries of the map enlarged" in not_copied(row)


def test_a_size_that_the_loader_chose_is_copied(m):
    m.sh(f"""bpftool map create $BPFFS/big type lru_hash key 4 value 4 entries 5000 name recent
             bpftool prog load {LIVE} $BPFFS/reader map name recent pinned $BPFFS/big""")
    result = m.sh(f"{BENCH} {LIVE} like pinned $BPFFS/reader helper_calls"
                  " setup 'bpftool map show pinned $BPFPROF_MAPS/recent'")
    assert "max_entries 5000" in result.err


def test_a_large_table_is_copied_whole_while_traffic_runs(m):
    m.sh("progtool load gate_table live; progtool loop live/fills 100000")
    Job(m, "progtool loop live/fills 1000000000")
    row, = m.rows(f"{BENCH} $FIXTURES/gate_table.bpf.o like pinned /sys/fs/bpf/live/fills"
                  " set checks=100000 helper_calls")
    assert verdicts(row) == [100000] and not not_copied(row)


def test_each_pass_finds_a_large_table_as_it_was_copied(m):
    """A run fails if the entry that the one before has added is still there."""
    m.sh("progtool load gate_table live; progtool loop live/fills 100000")
    row, = m.rows(f"{BENCH} $FIXTURES/gate_table.bpf.o like pinned /sys/fs/bpf/live/fills"
                  " set checks=5 time")
    assert verdicts(row) == [5] and "maps_reset" in codes(row)


def test_an_arrays_zeros_are_written_only_to_a_map_that_lacks_them(m):
    """Katran has an array of 16 million entries, and a benchmark has up to a hundred loads."""
    m.sh("""set -e; bpftool prog loadall $FIXTURES/gate_datapath.bpf.o $BPFFS/live \
                type classifier pinmaps $BPFFS/maps
            bpftool map update pinned $BPFFS/maps/counters key 9 0 0 0 value 0 0 0 0 0 0 0 1""")
    for build, written in (("gate_datapath", 1), ("gate_datapath_hash", 16)):
        result = m.sh(f"""ASAN_OPTIONS=detect_leaks=0 strace -o calls -e trace=bpf \
            {BENCH} $FIXTURES/{build}.bpf.o:lookups like pinned $BPFFS/live/lookups helper_calls \
            setup 'bpftool map dump pinned $BPFPROF_MAPS/counters'""")
        assert result.err.count('"key"') == 16 and result.err.count(f'"value": {1 << 56}') == 1
        assert set(re.findall(r"UPDATE_BATCH.* count=(\d+)", m.read("calls"))) == {str(written)}


def test_maps_past_the_limit_are_refused(m, live):
    m.put("meminfo", "MemAvailable: 256 kB\n")
    result = m.sh(f"mount --bind meminfo /proc/meminfo; {BENCH} {LIVE} {LIKE}", check=False)
    assert result.status == 1 and "with recent, a copy of the maps passes" in result.err
    m.sh(f"{BENCH} {LIVE} {LIKE} map recent=256 helper_calls")


@pytest.mark.parametrize("words, status, message", [
    ("like all time", 2, "unknown selector 'all'"),
    ("like id", 2, "'like' needs a value"),
    ("like pinned $BPFFS/none", 1, "nothing is pinned")])
def test_a_wrong_selector_is_refused(m, words, status, message):
    result = m.sh(f"{BENCH} {LIVE} {words}", check=False)
    assert result.status == status and message in result.err
