# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A process and its descendants: one link while only they run the file, or else one for each."""

import pytest

from jobs import await_success, begin, until
from rows import codes, counts, note_text, profile
from uprobes import Puppet, links_of

pytestmark = pytest.mark.methods("uprobe")

IDLERS_CALLS = 5000  # of calls.c


def state_of(m, pid):
    return m.sh(f"sed -n 's/^State:.\\(.\\).*/\\1/p' /proc/{pid}/status").out.strip()


@pytest.mark.on("host", "x86_64", "arm64-6.12")
def test_short_lived_children_of_a_pid_all_count(m):
    server = Puppet(m, "server")
    job = begin(m, f"--strict -j uprobe profile ./app:work time pid {server.launch()}")
    server.say("s")
    [row] = job.finish()
    assert counts(row) == (100, 100, {})


@pytest.mark.parametrize("strict", ["", "--strict"])
def test_where_another_process_runs_the_file_the_missed_children_are_counted(m, strict):
    Puppet(m, "stranger").launch()
    server = Puppet(m, "server")
    job = begin(m, f"{strict} -j uprobe profile ./app:work time pid {server.launch()}")
    server.say("s")
    assert job.stop() == (1 if strict else 0)
    if strict:
        assert "--strict allows no gap" in job.err()
        return
    [row] = job.rows()
    texts = [note_text(row, code) for code in codes(row) & {"late_attach", "missed_process"}]
    assert sum(int(text.split()[0]) for text in texts) == 100
    assert all("'pid all'" in text for text in texts)


def test_idle_descendants_add_no_link(m):
    """Every hit passes all the links on its instruction."""
    m.sh("cp $FIXTURES/calls app; mkfifo go")
    m.put("script", """for n in $(seq 1000); do sleep 6000 & all="$all $!"; done
        ./app work 100; : >ready; read -r line <go; kill $all""")
    job = begin(m, "-j uprobe profile ./app:work time -- sh script")
    await_success(m, "[ -e ready ]")
    assert len(links_of(m, job.pid)) == 1
    m.sh("echo >go")
    assert job.wait() == 0 and counts(job.rows()[0]) == (100, 100, {})


def test_idle_descendants_that_run_the_file_cost_nothing(m):
    m.sh("cp $FIXTURES/calls app")
    [row] = profile(m, ":work time -- ./app idlers 1000")
    assert counts(row) == (IDLERS_CALLS, IDLERS_CALLS, {}) and "many_links" not in codes(row)


def test_the_links_of_idle_descendants_are_noted_where_they_are_needed(m):
    Puppet(m, "stranger").launch()
    [row] = profile(m, "./app:work time -- ./app idlers 300")
    assert counts(row) == (IDLERS_CALLS, IDLERS_CALLS, {})
    assert "301 processes" in note_text(row, "many_links")


@pytest.mark.on("host", "x86_64")
@pytest.mark.parametrize("way", ["pid", "command"])
def test_a_stranger_that_comes_later_loses_its_probes_and_never_counts(m, way):
    target, stranger = Puppet(m, "target"), Puppet(m, "stranger")
    if way == "pid":
        job = begin(m, f"-j uprobe profile ./app:work time pid {target.launch()}")
    else:
        job = begin(m, f"-j uprobe profile ./app:work time -- sh -c '{target.command}; :'")
        target.answer()
    target.say("w")
    stranger.launch()
    stranger.say("w")
    target.say("w")
    # It copied its code with the probes in it.
    until(stranger.is_probed)
    if way == "command":
        target.say("s")
    target.say("w")
    calls = 300 if way == "pid" else 400
    [row] = job.finish()
    assert counts(row) == (calls, calls, {})


def test_no_call_is_lost_or_doubled_while_a_stranger_arrives(m):
    m.sh("cp $FIXTURES/calls app; mkfifo go; (read -r line <go; ./app work 1) >/dev/null 2>&1 &")
    script = "./app threads 20000 & echo >go; ./app forks 200; wait"
    [row] = profile(m, f"./app:work time -- sh -c '{script}'")
    assert counts(row) == (80_200, 80_200, {})


@pytest.mark.on("host", "x86_64-6.1")
def test_command_goes_on_while_bpfprof_is_stopped(m):
    puppet = Puppet(m, "puppet")
    job = begin(m, f"-j uprobe profile ./app:work time -- sh -c 'exec {puppet.command}'")
    puppet.answer()
    pid = job.pid
    m.sh(f"kill -STOP {pid}")
    until(lambda: state_of(m, pid) == "T")
    m.sh("echo s >puppet.in; timeout 20 sh -c 'until [ $(wc -l <puppet.said) = 2 ]; do"
         f" sleep 0.05; done'; status=$?; kill -CONT {pid}; exit $status")
    [row] = job.finish()
    assert counts(row) == (100, 100, {})


@pytest.mark.parametrize("function", ["./app:work", "libc:read"], ids=["untraced", "traced"])
def test_a_pager_resumes_after_ctrl_z_and_fg(m, function):
    """less catches the signal, resets the terminal, and only then stops itself."""
    def tmux(words):
        return m.sh(f"tmux -S tmux.sock {words}").out

    def await_line(text):
        until(lambda: text in tmux("capture-pane -p").splitlines(), lambda: tmux("capture-pane -p"))

    m.sh("cp $FIXTURES/calls app; seq 1000 >text")
    tmux("-f /dev/null new-session -d -x 80 -y 24 'env PS1= PATH=\"$PATH\" bash --norc'")
    tmux(f"send-keys 'bpfprof -o rows uprobe profile {function} -- less text' Enter")
    await_line("20")
    for number in range(1, 9):
        tmux("send-keys C-z")
        until(lambda: tmux("capture-pane -p").count("Stopped") == 1)
        tmux("send-keys 'clear; fg' Enter")
        until(lambda: "Stopped" not in tmux("capture-pane -p"))
        tmux(f"send-keys {number}00g")
        await_line(f"{number}05")
    tmux("send-keys q")
    m.sh("until [ -s rows ]; do sleep 0.05; done; tmux -S tmux.sock kill-server")
