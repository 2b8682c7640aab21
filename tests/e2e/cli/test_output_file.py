# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""-o destroys neither a file that the command needs, nor an earlier result when the disk fills."""

import json

import pytest

from guest import layout

FORMAT_1 = layout.SOURCE / "tests/e2e/diff/format-1.json"


@pytest.mark.parametrize("victim, words", [
    ("app", "uprobe profile ./app:parse -- ./app 1"),
    ("app", "uprobe trace :parse -- ./app 1"),
    ("app", "uprobe list ./app:parse"),
    ("app", "uprobe profile libc:malloc -- env ./app 1"),
    ("lib.so", "uprobe list ./lib.so:original"),
    ("prog.o", "prog bench prog.o:xdp_50 duration 10ms"),
    ("packet", "prog bench prog.o:xdp_50 duration 10ms data_in packet"),
    ("job", "prog bench prog.o:xdp_50 duration 10ms setup './job 1'"),
    ("job", "uprobe profile ./app:parse -- ./job"),
    ("job", "uprobe profile ./app:parse -- sh -c 'exec ./job'"),
    ("old.json", "uprobe profile ./app:parse -- cat old.json"),
    ("old.json", "diff old.json old.json"),
    ("old.json", f"diff - {FORMAT_1} <old.json"),
])
def test_an_input_is_refused_under_any_name(m, victim, words):
    m.put("job", "#!/bin/sh\n./app 1\n", 0o755)
    m.put("packet", bytes(range(64)))
    m.sh(f"""cp $FIXTURES/demo_app app; cp $FIXTURES/libelf_versions.so.1 lib.so
             cp $FIXTURES/known.bpf.o prog.o; cp {FORMAT_1} old.json
             ln {victim} hard; ln -s {victim} soft""")
    before = m.read_bytes(victim)
    for name in (victim, "hard", "soft"):
        result = m.sh(f"bpfprof -o {name} {words}", check=False)
        assert m.read_bytes(name) == before
        assert result.status == 2 and f"-o would replace {name}," in result.err


def test_a_word_of_the_command_may_equal_the_name_of_a_result(m):
    m.put("log", "earlier")
    m.sh("bpfprof -j -o log uprobe profile demo_app:parse runs -- sh -c 'demo_app 3' log")
    assert json.loads(m.read("log"))[0]["run_cnt"] == 3


@pytest.mark.parametrize("words", ["uprobe trace", "--format perfetto uprobe trace",
                                   "-j uprobe profile interval 20ms"])
def test_a_disk_that_fills_during_the_run_spares_the_earlier_file(m, words):
    """The disk fills only once the new output can be read under the file's name."""
    m.put("job", """./app 1
        until grep -qs parse disk/result; do sleep 0.05; done
        cat /dev/zero >disk/filler 2>/dev/null
        for i in $(seq 200); do ./app 20; sleep 0.05; done""")
    result = m.sh(f"""
        cp $FIXTURES/demo_app app; mkdir disk; mount -t tmpfs -o size=256k tmpfs disk
        echo earlier >disk/result
        bpfprof -o disk/result {words} ./app:parse time -- sh job >/dev/null
        echo $?; cat disk/result; ls -A disk; umount -l disk""")
    assert result.out.split() == ["1", "earlier", "filler", "result"]
    assert "No space left on device, so the earlier file stays" in result.err


def test_a_trace_that_ends_well_leaves_only_itself(m):
    m.sh("""mkdir to; echo earlier >to/result
            bpfprof -o to/result uprobe trace demo_app:parse time -- demo_app 7""")
    assert m.sh("ls -A to; grep -c parse: to/result").out.split() == ["result", "7"]
