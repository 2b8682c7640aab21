# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Notes for rare situations, each of which is brought about on a real kernel."""

import pytest

from jobs import begin
from rows import codes, note_text, profile

KNOWN = "$FIXTURES/known.bpf.o"


def test_a_second_name_for_one_function(m):
    def probe(words):
        (row,) = m.rows(f"bpfprof -j -o rows uprobe profile {words} runs -- elf_versions_user"
                        " >/dev/null && cat rows")
        return row

    row = probe("libelf_versions:original libelf_versions:synonym_of_it")
    (other,) = {"original", "synonym_of_it"} - {row["target"]["name"]}
    assert row["run_cnt"] == 200 and note_text(row, "alias").startswith(f"{other} ")
    assert "alias" in codes(probe("libelf_versions:synonym_of_it"))


def test_a_comparison_by_a_counter_that_is_missing(m):
    missing, time = m.rows(f"bpfprof -j prog bench {KNOWN}:tc_2 {KNOWN}:tc_50 nosuch/event/"
                           " duration 10ms")
    assert "not_measured" in codes(missing) and missing["change"] is None
    assert "not_measured" not in codes(time)


# Linux 6.1 keeps no count of the kprobe runs that it skips.
@pytest.mark.on("arm64-6.12", "arm64-newest")
def test_stats_notes_the_runs_that_the_kernel_skipped(m):
    """While bpf() updates a map, the kernel runs no kprobe program."""
    m.sh("""set -e; progtool attach tracers t kprobe_update
        bpftool map create $BPFFS/map type hash key 1 value 1 entries 1 name map""")
    words = "name kprobe_update method stats time"
    (row,) = profile(m, words, "bpftool map update pinned $BPFFS/map key 0 value 0")
    assert row["run_cnt"] == 0 and "skipped" in codes(row)
    (row,) = profile(m, words, "bpftool map dump pinned $BPFFS/map >/dev/null")
    assert "skipped" not in codes(row)


@pytest.mark.on("arm64-6.12")
def test_probes_that_cannot_be_put_back(m):
    """Without the kernel's BTF, the probes come off a program that is idle for ten seconds. By
    then bpfprof may open no more descriptors, so it ends with nothing to measure."""
    m.sh("progtool load known k tc_50; mount -t tmpfs none /sys/kernel/btf")
    job = begin(m, "-j prog profile all time")
    m.sh(f"progtool run k/tc_50 100; prlimit --pid {job.pid} --nofile=4")
    job.wait()
    (row,) = job.rows()
    assert row["run_cnt"] == 100 and "too many open files" in note_text(row, "detached")
