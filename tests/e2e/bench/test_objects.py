# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Objects as their authors build them: with settings for a loader to make, or with legacy maps."""

import pytest

from rows import codes, note_text

GLOBALS = "$FIXTURES/gate_globals.bpf.o"
LEGACY = "$FIXTURES/gate_legacy.bpf.o"
UNSIZED = "$FIXTURES/gate_unsized.bpf.o"
BENCH = "bpfprof -j prog bench"


def settings(words):
    return " ".join(f"set '{word}'" for word in words.split())


@pytest.mark.parametrize("words, verdict", [
    ("config.enabled=true", 1),
    ("config.enabled=1 config.enabled=false", 0),
    ("which=1 config.offset=-128", -128),
    ("which=2 config.ports[1]=1 config.ports[2]=0xffff", 65535),
    ("which=2 config.ports[2]=010", 10),
    ("which=3 config.high=31 config.low=5", 3105),
    ("which=4 config.mode=MODE_FAST", 7),
    ("which=5 config.name=abc config.name=xy", ord("y")),
    ("which=6 config.address=0a:ff", 255),
    ("which=7 config.wide=18446744073709551615", 2**24 - 1),
    ("which=8", 11102),
    ("which=8 preset=5 in_data=6 in_bss=7 reports.local=8", 5678),
])
def test_settings_reach_the_program(m, words, verdict):
    rows = m.rows(f"{BENCH} {GLOBALS} time duration 10ms bpf_instructions {settings(words)}")
    assert [[part["ret"] for part in row["by_ret"]] for row in rows] == [[verdict]] * 2


@pytest.mark.parametrize("word, message", [
    ("wich=1", "no global variable 'wich'; did you mean which?"),
    ("zzz=1", "it has "),
    ("config.enabld=1", "config has no member 'enabld'; did you mean enabled?"),
    ("which.x=1", "which has no member 'x'"),
    ("config=1", "write config.MEMBER, with one of enabled, offset, ports, low, high"),
    ("config.enabled=2", "give true or false"),
    ("config.offset=128", "from -128 to 127"),
    ("config.ports[0]=-1", "from 0 to 65535"),
    ("config.ports[0]=http", "from 0 to 65535"),
    ("config.ports[3]=1", "the elements [0] to [2]"),
    ("config.ports[0=1", "the elements [0] to [2]"),
    ("config.ports=1", "as in config.ports[0]=1"),
    ("which[0]=1", "has no elements"),
    ("config.low=8", "from 0 to 7"),
    ("config.mode=FAST", "one of MODE_OFF, MODE_FAST"),
    ("config.name=abcd", "at most 3 bytes"),
    ("config.address=5", "give its 2 bytes"),
    ("config.pointer=0", "only integers"),
    ("config.wide=", "give a whole number"),
    ("which", "give NAME=VALUE"),
])
def test_a_wrong_setting_is_explained(m, word, message):
    result = m.sh(f"bpfprof prog bench {GLOBALS} {settings(word)}", check=False)
    assert result.status == 2 and message in result.err and result.err.count("\n") == 1, result


def test_constants_that_are_still_zero_are_named(m):
    def named(words):
        row, = m.rows(f"{BENCH} {GLOBALS} {words}")
        return [sorted(note["text"].split(": ")[1].split(";")[0].split(", "))
                for note in row["notes"] if note["code"] == "zero_constants"]

    assert named("runs") == named("code_bytes") == [["config", "which"]]
    assert named("runs set which=0") == [["config"]]
    assert named("runs set which=0 set config.low=1") == []


def test_a_setting_that_only_one_file_has(m):
    words = f"$FIXTURES/known.bpf.o:socket_2 {GLOBALS} bpf_instructions set which=8"
    assert "known.bpf.o has no variable for which=8" in m.sh(f"{BENCH} {words}").err
    assert m.sh(f"{BENCH} --strict {words}", check=False).status == 1


@pytest.mark.on("host", "x86_64-6.1")
def test_legacy_maps_are_made_and_can_be_filled(m):
    fill = "bpftool map update pinned $BPFPROF_MAPS/verdicts key 0 0 0 0 value 9 0 0 0"
    # Three lookups, and the tail call if the first finds nothing.
    for words, verdict, calls in (("", 51, 4), (f"setup '{fill}'", 9, 3)):
        timed, counted = m.rows(f"{BENCH} {LEGACY} time duration 10ms helper_calls {words}")
        assert [row["by_ret"][0]["ret"] for row in (timed, counted)] == [verdict] * 2
        assert (counted["value"], codes(counted)) == (calls, set())


def test_a_legacy_object_without_btf(m):
    m.sh("llvm-objcopy -g -R .BTF -R .BTF.ext -R .rel.BTF -R .rel.BTF.ext"
         " $FIXTURES/gate_aya.bpf.o bare.o")
    row, = m.rows(f"{BENCH} bare.o helper_calls by_func")
    assert (row["by_ret"][0]["ret"], codes(row)) == (2, {"no_lines"})
    assert [(part["name"], part["value"]) for part in row["by_func"]] == [("counts", 1)]


@pytest.mark.on("host", "x86_64-6.12")
def test_what_a_loader_would_say_has_defaults(m):
    for row in m.rows(f"{BENCH} {UNSIZED}:fills time bpf_instructions duration 10ms"):
        assert (row["target"]["type"], row["by_ret"][0]["ret"]) == ("sched_cls", 2020)
        assert "'type TYPE'" in note_text(row, "default_type")
        sizes, _ = (note["text"] for note in row["notes"] if note["code"] == "default_map")
        assert "'map NAME=ENTRIES'" in sizes
        assert all(f" {name}=" in sizes
                   for name in ("flows", "old_flows", "events", "rings", "rings.inner"))


@pytest.mark.parametrize("words, kind, verdict", [
    ("fills type tc map flows=3 map old_flows=0x10", "sched_cls", 1603),
    ("fills type sched_act map flows=1", "sched_act", 2001),
    ("fills type raw_socket", "socket_filter", 2020),
    ("ring_size type xdp map events=8388608", "xdp", 8 << 20),
])
def test_map_and_type_reach_the_program(m, words, kind, verdict):
    row, = m.rows(f"{BENCH} {UNSIZED}:{words} bpf_instructions")
    assert (row["target"]["type"], row["by_ret"][0]["ret"]) == (kind, verdict)
    assert "default_type" not in codes(row)


@pytest.mark.on("host", "x86_64-6.12")
@pytest.mark.parametrize("name, inner, verdict", [
    ("uses_table", "hash key 4 value 24 entries 8", 7),
    ("uses_ring", "ringbuf key 0 value 0 entries 8192", 8192)])
def test_a_missing_inner_map_is_the_one_that_the_program_needs(m, name, inner, verdict):
    row, = m.rows(f"{BENCH} {UNSIZED}:{name} bpf_instructions")
    kind, _, key, _, value, *_ = inner.split()
    assert row["by_ret"][0]["ret"] == 1
    assert any(f"for tables, so it is empty unless 'setup' adds maps of type {kind}, key {key} and"
               f" value {value};" in note["text"] for note in row["notes"])
    m.put("fill", f"""set -e; cd $BPFPROF_MAPS; bpftool map create ./own type {inner} name own
        bpftool map update pinned tables key 0 0 0 0 value pinned ./own""")
    row, = m.rows(f"{BENCH} {UNSIZED}:{name} bpf_instructions setup 'sh fill'")
    assert row["by_ret"][0]["ret"] == verdict


@pytest.mark.parametrize("word, message", [
    ("flows", "give NAME=ENTRIES"),
    ("flow=1", "no map 'flow'; did you mean flows?"),
    ("flows=0", "whole number of entries from 1 to"),
    ("events=5000", "a power of two"),
    ("flows=64k", "whole number of entries from 1 to"),
    ("flows=4294967295", "which this machine has memory for"),
])
def test_a_wrong_map_size_is_explained(m, word, message):
    result = m.sh(f"bpfprof prog bench {UNSIZED}:fills map {word}", check=False)
    assert result.status == 2 and message in result.err and result.err.count("\n") == 1, result


def test_a_rejected_program_does_not_hide_the_figures_of_another(m):
    path = "$FIXTURES/gate_one_rejected.bpf.o"
    row, = m.rows(f"{BENCH} {path}:accepted code_bytes")
    assert row["value"] == 16
    # A run could reach it by a tail call.
    for words in ("rejected code_bytes", "accepted bpf_instructions"):
        result = m.sh(f"bpfprof prog bench {path}:{words}", check=False)
        assert result.status == 1 and "the verifier rejects rejected in " in result.err
