# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A probed file gets a new build. That runs as it would alone, and the result says so."""

import pytest

from fleet import Exporter
from jobs import Job, until
from rows import codes, counts, note_text, profile

pytestmark = pytest.mark.methods("uprobe")

INSTALLS = {"copy": "cp $FIXTURES/{} app", "rename": "cp $FIXTURES/{} new; mv new app"}


@pytest.fixture(autouse=True)
def old_build(m):
    m.sh("cp $FIXTURES/price app")


@pytest.mark.on("host", "x86_64", "arm64-6.12")
@pytest.mark.parametrize("build", ["price_20", "price_20_moved"])
def test_a_build_that_is_copied_over_runs_as_it_would_alone(m, build):
    [row] = profile(m, f"./app:price time -- sh -c './app; cp $FIXTURES/{build} app; ./app'")
    assert m.read("out").split() == ["11", "21"]
    assert counts(row) == (1, 1, {})
    assert "opened for writing" in note_text(row, "file_changed")
    m.sh(f"cmp app $FIXTURES/{build}")


def test_a_copy_by_another_process_under_pid_all(m):
    script = "cp $FIXTURES/price_20_moved app; ./app"
    [row] = profile(m, f"./app:price time pid all -- sh -c '{script}'")
    assert (m.read("out"), row["run_cnt"]) == ("21\n", 0) and "file_changed" in codes(row)


@pytest.mark.parametrize("change", [
    "cp $FIXTURES/price_20 new; mv new app", "rm app; cp $FIXTURES/price_20 app"],
    ids=["renamed", "removed"])
def test_a_file_that_is_replaced_is_noted(m, change):
    [row] = profile(m, f"./app:price time -- sh -c './app; {change}; ./app'")
    assert (m.read("out").split(), row["run_cnt"]) == (["11", "21"], 1)
    assert "replaced" in note_text(row, "file_changed")


def test_a_link_that_is_turned_to_a_new_release_is_noted(m):
    m.sh("cp $FIXTURES/price_20 new; ln -s app current")
    [row] = profile(m, "./current:price time -- sh -c 'ln -sf new current; ./current'")
    assert "file_changed" in codes(row)


def test_reading_or_touching_the_file_changes_nothing(m):
    [row] = profile(m, "./app:price time -- sh -c 'cp app copy; chmod 700 app; ln app b; ./app'")
    assert counts(row) == (1, 1, {}) and "file_changed" not in codes(row)


@pytest.mark.on("host", "x86_64")
@pytest.mark.parametrize("write", ["touch app", "cat $FIXTURES/price >app", ": >>app"])
def test_a_writer_that_changes_nothing_costs_no_call(m, write):
    [row] = profile(m, f"./app:price time -- sh -ec './app; {write}; ./app'")
    assert counts(row) == (2, 2, {}) and "file_changed" not in codes(row)


def test_a_library_that_was_touched_is_probed_again_and_the_gap_is_noted(m):
    m.sh("cp $FIXTURES/price.so lib.so")
    run = "LD_PRELOAD=./lib.so ./app"
    [row] = profile(m, f"./lib.so:price_at_load time -- sh -ec '{run}; touch lib.so; {run}'")
    assert counts(row) == (2, 2, {}) and "probed again" in note_text(row, "file_changed")


def test_a_writer_that_will_not_wait_goes_through(m):
    """truncate opens with O_NONBLOCK."""
    [row] = profile(m, "./app:price time -- sh -ec './app; truncate -s 100 app'")
    assert len(m.read_bytes("app")) == 100
    assert "later calls are missing" in note_text(row, "file_changed")


@pytest.mark.parametrize("command", ["profile", "trace"])
def test_strict_allows_no_changed_file(m, command):
    result = m.sh(f"bpfprof --strict uprobe {command} ./app:price time"
                  " -- cp $FIXTURES/price_20 app", check=False)
    assert result.status == 1 and "--strict allows no gap" in result.err, result


@pytest.mark.on("host", "x86_64-6.1")
@pytest.mark.parametrize("way", INSTALLS)
def test_serve_probes_each_new_build(m, way):
    exporter = Exporter(m, "./app:price")
    builds = [("price_20_moved", 21), ("price", 11)] * (1 if m.is_guest else 3)
    m.sh("./app")
    for number, (build, answer) in enumerate(builds, 1):
        exporter.await_value("bpfprof_runs_total", number)
        m.sh(INSTALLS[way].format(build))
        until(lambda: exporter.err().count("the new build is probed") == number, exporter.err)
        assert m.sh("./app").out == f"{answer}\n"
    exporter.await_value("bpfprof_runs_total", len(builds) + 1)
    assert exporter.stop() == 0


def test_a_file_that_is_overwritten_while_it_is_read_does_not_kill_bpfprof(m):
    """Listing libc takes a while, so the writer comes during it. It waits for the listing's end."""
    m.sh("cp -L $(ldd ./app | grep -o '/[^ ]*libc.so[^ ]*') library")
    job = Job(m, "bpfprof -j uprobe list './library:*'")
    m.sh(f"until grep -q /library /proc/{job.pid}/maps; do [ -e /proc/{job.pid} ] || exit; done\n"
         ": >library")
    assert job.wait() == 0 and len(job.rows()) > 1000
