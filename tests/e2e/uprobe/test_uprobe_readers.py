# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A process that maps a probed file to read it sees the file's own bytes."""

import pytest

from jobs import Job, await_success, begin, until
from rows import codes, counts, note_text, profile
from uprobes import Puppet, links_of

pytestmark = pytest.mark.methods("uprobe")

# Each tool writes DIR/TOOL.
COPIES = """mkdir $1
    llvm-strip app -o $1/llvm-strip
    llvm-objcopy app $1/llvm-objcopy
    git init -q $1/repo
    git -C $1/repo cat-file blob $(git -C $1/repo hash-object -w $PWD/app) >$1/git
    cp app $1/cp
    rsync app $1/rsync"""
WITHOUT_FANOTIFY = "setpriv --bounding-set=-sys_admin --inh-caps=-all bpfprof"


def start(m, way, puppet, launcher="bpfprof"):
    words = "-j uprobe profile ./app:work time"
    if way == "command":
        job = begin(m, f"{words} -- sh -c 'exec {puppet.command}'", launcher)
        puppet.answer()
        return job
    pid = puppet.launch()
    return begin(m, f"{words} pid {pid if way == 'pid' else 'all'}", launcher)


def prepare_copies(m):
    """git maps only files over 32 KiB."""
    m.sh("cp $FIXTURES/calls app; truncate -s +64K app")
    m.put("copies", f"set -e\n{COPIES}")
    m.sh("sh copies alone")


@pytest.mark.parametrize("way", ["pid", "command", "all"])
def test_real_tools_make_true_copies(m, way):
    prepare_copies(m)
    puppet = Puppet(m, "puppet")
    job = start(m, way, puppet)
    puppet.say("w")
    m.sh("sh copies probed")
    puppet.say("w")
    [row] = job.finish()
    m.sh("diff -r -x repo alone probed")
    assert counts(row) == (200, 200, {})
    assert not codes(row) & {"late_attach", "missed_process", "file_changed"}


@pytest.mark.parametrize("setting", ["own", "shared", "without_fanotify"])
def test_command_copies_its_own_program(m, setting):
    prepare_copies(m)
    if setting == "shared":
        Puppet(m, "stranger").launch()
    launcher = WITHOUT_FANOTIFY if setting == "without_fanotify" else "bpfprof"
    m.sh(f"{launcher} --strict -j -o rows uprobe profile ./app:work time"
         " -- sh -c './app forks 20; sh copies probed; ./app forks 30'")
    m.sh("diff -r -x repo alone probed")
    assert counts(m.rows("cat rows")[0]) == (50, 50, {})


@pytest.mark.on("host", "x86_64")
@pytest.mark.parametrize("whose", ["", "pid all"])
def test_a_library_is_loaded_with_probes_and_read_without(m, whose):
    m.sh("cp $FIXTURES/price.so lib.so")
    run = "LD_PRELOAD=./lib.so $FIXTURES/price"
    script = f"{run}; mapper lib.so; {run}"
    [row] = profile(m, f"./lib.so:price_at_load time {whose} -- sh -c '{script}'")
    assert m.read("out").split() == ["11", "0", "11"]
    assert counts(row) == (2, 2, {})


@pytest.mark.on("host")
@pytest.mark.parametrize("whose", ["", "pid all"])
def test_musl_loads_a_library_with_probes_and_reads_it_without(m, whose):
    m.sh("cp $FIXTURES/musl_price.so lib.so; cp lib.so copy")
    script = "musl_loads ./lib.so; LD_PRELOAD=./lib.so musl_mapper copy; musl_mapper lib.so"
    [row] = profile(m, f"./lib.so:price_at_load time {whose} -- sh -c '{script}'")
    assert m.read("out").split() == ["0", "0"]
    assert counts(row) == (2, 2, {})


@pytest.mark.on("host")
@pytest.mark.parametrize("whose", ["", "pid all"])
def test_a_program_that_loads_the_file_by_itself_gives_no_zero(m, whose):
    """As a command, musl's loader has no r_debug that shows what it does."""
    m.sh("cp $FIXTURES/musl_price.so lib.so")
    result = m.sh(f"bpfprof uprobe profile ./lib.so:price_at_load {whose} -- "
                  "/lib/ld-musl-*.so.1 $FIXTURES/musl_loads ./lib.so", check=False)
    assert result.status == 1 and "loaded the file by itself" in result.err


@pytest.mark.on("host")
def test_a_second_bpfprof_costs_the_first_no_child(m):
    server = Puppet(m, "server")
    first = start(m, "all", server)
    second = begin(m, "-j uprobe profile ./app:work time pid all")
    server.say("s")
    for job in first, second:
        [row] = job.finish()
        assert row["run_cnt"] == 100 and not codes(row) & {"late_attach", "missed_process"}


@pytest.mark.parametrize("way", ["pid", "all"])
@pytest.mark.parametrize("arrives", ["before", "during"])
def test_a_server_has_its_children_again_once_the_reader_has_gone(m, way, arrives):
    server = Puppet(m, "server")
    m.sh("mkfifo lines")
    if arrives == "during":
        job = start(m, way, server)
    reader = Job(m, "mapper app hold <>lines")
    until(reader.out)
    if arrives == "before":
        job = start(m, way, server)
    m.sh("echo >lines")
    until(lambda: len(reader.out().split()) == 2)
    assert reader.out().split() == ["0", "0"]
    server.say("w")
    server.say("s")
    tied = links_of(m, job.pid)
    reader.stop()
    until(lambda: links_of(m, job.pid) - tied and not links_of(m, job.pid) & tied)
    server.say("s")
    [row] = job.finish()
    texts = [note_text(row, code) for code in codes(row) & {"late_attach", "missed_process"}]
    assert sum(int(text.split()[0]) for text in texts) == 100
    assert all(f"mapper (pid {reader.pid})" in text for text in texts)
    assert 200 <= row["run_cnt"] <= 300


@pytest.mark.on("host", "x86_64")
@pytest.mark.parametrize("whose", ["", "pid all"])
def test_no_call_is_lost_or_doubled_while_readers_come_and_go(m, whose):
    m.sh("cp $FIXTURES/calls app")
    calls = 2000 if m.is_guest else 20_000
    m.put("script", f"""(./app threads {calls}; : >done) &
        until mapper app; [ -e done ]; do :; done""")
    [row] = profile(m, f"./app:work runs {whose} -- sh script")
    assert set(m.read("out").split()) == {"0"}
    assert row["run_cnt"] == 4 * calls


def test_without_fanotify_a_pid_has_a_link_of_its_own(m):
    puppet = Puppet(m, "puppet")
    job = start(m, "pid", puppet, WITHOUT_FANOTIFY)
    assert m.sh("mapper app").out == "0\n"
    puppet.say("w")
    assert counts(job.finish()[0]) == (100, 100, {})


def test_without_fanotify_pid_all_names_the_reader_at_once(m):
    job = start(m, "all", Puppet(m, "puppet"), WITHOUT_FANOTIFY)
    m.sh("./app work 1")
    reader = Job(m, "mapper app")
    await_success(m, f"grep 'mapper (pid {reader.pid}) has mapped' {job.name}.err", job.err)
    assert job.stop() == 0 and job.err().count("has mapped") == 1


def test_a_library_of_the_whole_machine_is_never_marked(m):
    result = m.sh("bpfprof -d uprobe profile libc:getpgid runs -- true")
    assert "a link for each process, and its opens are not held" in result.err
