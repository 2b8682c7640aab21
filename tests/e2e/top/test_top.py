# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`top`, on a terminal that tmux provides, and without one."""

import csv
import json
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

from agents import SmallAgent, uprobe
from fleet import Held, is_loaded, run_program, unique_prefix
from jobs import Job, until

BARS = "[\u2581-\u2588]"


class Terminal:
    """A shell that runs one command, and then shows its status and whether the modes are back."""

    def __init__(self, m, command, columns=80, lines=24):
        self.m = m
        m.put("session.sh", f"""
            trap : INT QUIT; ulimit -c 0; before=$(stty -g); echo earlier output
            sh -c 'echo $$ >top.pid; exec "$@"' - {command}
            status=$?; [ "$(stty -g)" = "$before" ] && modes=restored || modes=changed
            echo "status $status, modes $modes"; read -r line""")
        self.tmux(f"-u -f /dev/null new-session -d -x {columns} -y {lines} sh session.sh "
                  "\\; set status off")

    def tmux(self, words):
        return self.m.sh(f"tmux -S tmux.socket {words}").out

    def press(self, keys):
        self.tmux(f"send-keys {keys}")

    def text(self):
        return self.tmux("capture-pane -p")

    def expect(self, pattern):
        __tracebackhide__ = True
        return until(lambda: re.search(pattern, self.text(), re.MULTILINE), self.text)

    def expect_names(self, prefix, names):
        __tracebackhide__ = True
        row = re.compile(rf"^ *\d+ .* {prefix}(\w+)", re.MULTILINE)
        until(lambda: row.findall(self.text()) == names, self.text)

    def expect_restored(self, status):
        self.expect(f"^status {status}, modes restored")
        assert "earlier output" in self.text() and "RUNS/S" not in self.text()
        flags = self.tmux("display -p '#{alternate_on} #{cursor_flag} #{keypad_cursor_flag}'")
        assert flags == "0 1 0\n"


@pytest.fixture
def prefix():
    return unique_prefix()


def test_the_screen(m, prefix):
    Held(m, f"{prefix}idle")
    Held(m, f"{prefix}many", runs=3000, mode="steady")
    heavy = Held(m, f"{prefix}heavy", work=20000, runs=100, mode="steady")
    top = Terminal(m, f"bpfprof top name '{prefix}*' interval 300ms")
    top.expect(r"^ *ID TYPE +NAME +OWNER +RUNS/S +NS/RUN +CPU% +\+HOOK%\u25bc")
    top.expect_names(prefix, ["heavy", "many", "idle"])
    top.expect(rf"^ *{heavy.id} socket_filter {prefix}heavy +fleet_hold "
               r"+[\d,]+ +[\d,.]+( +[\d.]+){2}$")
    top.expect(rf"^History of {prefix}heavy.*\nCPU% .*RUNS/S .*NS/RUN (.*\n)*.*{BARS}")

    top.press("'<' '<' '<' '<'")
    top.expect("RUNS/S\u25bc")
    top.expect_names(prefix, ["many", "heavy", "idle"])
    top.press("r")
    top.expect_names(prefix, ["idle", "heavy", "many"])
    top.press("i")
    top.expect_names(prefix, ["heavy", "many"])
    top.press("i / HEAVX BSpace Y Enter")
    top.expect("^bpfprof top +1 of 3 programs")
    top.expect_names(prefix, ["heavy"])
    top.press("Escape")
    top.expect_names(prefix, ["idle", "heavy", "many"])

    top.press("'?'")
    top.expect("reverse the order")
    top.press("x Home Down Enter")
    top.expect(rf"^{prefix}heavy  id {heavy.id}  socket_filter  stats .* fleet_hold\[{heavy.pid}\]")
    top.expect(rf"^{prefix}heavy +time \(ns\) +[\d,]+ +[\d,.]+ ")
    top.expect("^No histogram: ")
    top.press("q")

    top.tmux("resize-window -x 200 -y 50")
    top.expect(r"PID +RUNS/S.* AVG_NS +RUNS +MEM_KB +ATTACHED +CPU HISTORY")
    top.expect(rf"{prefix}heavy +fleet_hold +{heavy.pid} .*{BARS}$")
    top.tmux("resize-window -x 10 -y 3")
    top.expect(r"\Abpfprof t\u2026$")
    top.tmux("resize-window -x 80 -y 24")

    Held(m, f"{prefix}late")
    heavy.drop()
    top.expect_names(prefix, ["idle", "late", "many"])
    assert not is_loaded(m, heavy.id)
    top.press("q")
    top.expect_restored(0)


def test_the_list_of_owners_leads_to_their_programs(m, prefix):
    agent = SmallAgent(m, f"{uprobe('pushes')} on_xdp=nowhere", f"{prefix}agent")
    held = Held(m, f"{prefix}light", runs=10, mode="steady")
    Job(m, "./victim pushes 100000000")
    top = Terminal(m, f"bpfprof top {agent.owner} owner {held.pid} interval 300ms")
    top.expect(r"^History of on_uprobe .* attached: uprobe /")
    top.press("o")
    top.expect(r"^bpfprof top +2 owners(.*\n)OWNER +PID +PROGS +RUNS/S +NS/RUN +CPU% +\+HOOK% "
               rf"+ALONE%\u25bc +MEM_KB\n{agent.name} +{agent.pid} +2 .* 1,0\d\d\nfleet_hold ")
    top.press("Enter")
    top.expect(r"^bpfprof top +2 of 3 programs(.*\n){2}.* on_uprobe .*\n.* on_xdp ")
    top.press("q")
    top.expect_restored(0)


@pytest.mark.parametrize("way, status", [
    ("C-c", 0), ("TERM", 0), ("HUP", 0), ("duration", 0), ("'C-\\'", 0), ("SYS", 159),
    ("failure", 1)])
def test_every_exit_restores_the_terminal(m, way, status):
    top = Terminal(m, "bpfprof top pinned $BPFFS/spot" + " duration 0.3" * (way == "duration"))
    if way != "duration":
        top.expect("No program yet")
    if "C-" in way:
        top.press(way)
    elif way.isupper():
        m.sh(f"kill -{way} $(cat top.pid)")
    elif way == "failure":
        m.sh("bpftool map create $BPFFS/spot type array key 4 value 4 entries 1 name spot")
        top.expect("^bpfprof: error: .*spot")
    top.expect_restored(status)


def test_it_ends_with_its_terminal_even_under_nohup(m, prefix):
    # LeakSanitizer stops the process at exit, and waits for ever if a hang-up continues it.
    top = Terminal(m, "env --ignore-signal=HUP LSAN_OPTIONS=detect_leaks=0"
                      f" bpfprof top name {prefix}")
    top.expect("No program yet")
    top.tmux("kill-server")
    until(lambda: not m.sh("cat /proc/$(cat top.pid)/cmdline", check=False).out)


def test_poor_terminals(m, prefix):
    Held(m, f"{prefix}a", work=1000, runs=100, mode="steady")
    top = Terminal(m, f"env LANG=C NO_COLOR=1 bpfprof top name {prefix}a interval 100ms")
    top.expect(r"HOOK%v(.*\n)*.*#")
    painted = top.tmux("capture-pane -p -e")
    assert painted.isascii() and not re.search(r"\x1b\[(\d+;)*3[0-7]m", painted)
    top.press("q")
    top.expect("^status 0")
    for term in ("dumb", "unheard-of"):
        out = m.sh(f"TERM={term} fleet_pty 80 24 bpfprof top name {prefix}a duration 0.1").out
        assert "printing plain rows" in out and f"{prefix}a" in out


@pytest.mark.on("host", "x86_64-6.1")
def test_json_intervals_add_up(m, prefix):
    early = Held(m, f"{prefix}early", work=500, runs=99)
    top = Job(m, "bpfprof -j top interval 200ms" + ("" if m.is_guest else f" name '{prefix}*'"))
    until(top.out, top.err)
    late = Held(m, f"{prefix}late", runs=250)
    run_program(m, f"id {early.id}", 1000)
    until(lambda: f"{prefix}late" in top.out())
    run_program(m, f"id {early.id}", 11)
    assert top.stop("INT") == 0
    rows = [row for line in top.out().splitlines() for row in m.validate(json.loads(line))]
    assert {row["target"]["id"] for row in rows} == {early.id, late.id}
    for held, runs in ((early, 1011), (late, 250)):
        assert sum(row["run_cnt"] for row in rows if row["target"]["id"] == held.id) == runs
    assert rows[0]["owner"] == {"pid": early.pid, "comm": "fleet_hold"}
    for row in rows:
        assert row["runs_per_second"] == pytest.approx(row["run_cnt"] / row["duration_ns"] * 1e9)
        assert row["cpu_share"] * row["duration_ns"] == pytest.approx(row["value"], abs=2)


def test_plain_rows_and_csv(m, prefix):
    busy = Held(m, f"{prefix}busy", work=5000, runs=100, mode="steady")
    idle = Held(m, f"{prefix}idle")
    out = m.sh(f"bpfprof top name '{prefix}*' duration 0.5").out
    title, heading, first, second = (line.split() for line in out.splitlines())
    assert title[3:5] == ["2", "programs"] and "\x1b" not in out
    assert heading == ("ID TYPE NAME OWNER PID RUNS/S NS/RUN CPU% AVG_NS RUNS HOOK_NS +HOOK% MEM_KB"
                       " NOTES ATTACHED").split()
    assert first[:5] == f"{busy.id} socket_filter {prefix}busy fleet_hold {busy.pid}".split()
    assert second[0] == str(idle.id) and second[5:12] == ["0", "-", "0.00", "-", "0", "-", "0.00"]

    top = Job(m, f"bpfprof --format csv top id {idle.id} interval 100ms")
    until(lambda: top.out().count("\n") > 2)
    run_program(m, f"id {idle.id}", 42)
    assert top.stop() == 0
    rows = list(csv.DictReader(top.out().splitlines()))
    assert {(row["target.name"], row["owner.comm"]) for row in rows} == {
        (f"{prefix}idle", "fleet_hold")}
    assert sum(int(row["run_cnt"]) for row in rows) == 42


def test_an_unknown_id(m):
    result = m.sh("bpfprof top id 2000000000", check=False)
    assert (result.status, result.err.count("\n")) == (1, 1) and "prog list" in result.err


def replay(output, columns, lines):
    """What a terminal shows after this output."""
    with tempfile.TemporaryDirectory() as name:
        Path(name, "output").write_bytes(output)
        tmux = ["tmux", "-S", f"{name}/socket", "-u", "-f", "/dev/null"]
        subprocess.run([*tmux, "new-session", "-d", "-x", str(columns), "-y", str(lines),
                        f"cat {name}/output; printf '\\033]2;done\\007'; read -r line",
                        ";", "set", "status", "off"], check=True)
        try:
            until(lambda: subprocess.check_output([*tmux, "display", "-p", "#T"]) == b"done\n")
            return subprocess.check_output([*tmux, "capture-pane", "-p"]).decode()
        finally:
            subprocess.run([*tmux, "kill-server"], check=True)


@pytest.mark.on("x86_64-6.12", "arm64-newest")
def test_an_open_program_shows_subprograms_and_a_histogram(m):
    m.sh("mkdir -p terminfo/s; mkfifo keys; "
         "bpftool prog load $FIXTURES/fleet_calls.bpf.o $BPFFS/calls")
    m.copy(next(path for root in ("/lib", "/usr/share")
                if (path := Path(root, "terminfo/s/screen")).exists()), "terminfo/s/screen")
    top = Job(m, "TERM=screen TERMINFO=terminfo fleet_pty 120 50 bpfprof top interval 200ms <>keys")

    def screen():
        m.sh("sleep 0.2")  # The arm64 guest's clock crawls unless it sleeps.
        return replay(m.read_bytes(f"{top.name}.out"), 120, 50)

    def expect(pattern):
        return until(lambda: re.search(pattern, screen(), re.MULTILINE), screen)

    expect("xdp +fleet_calls")
    m.sh("echo >keys")
    expect("xdp  fentry for")
    run_program(m, "name fleet_calls", 500)
    metric = "cycles" if m.arch == "arm64" else r"time \(ns\)"
    expect(rf"^fleet_calls +{metric} +500 (.*\n)+^Runs of fleet_calls by (.*\n)+.*#.*\n\|\d")
    expect(rf"^ fleet_parse +{metric} +500 ")
    expect(rf"^ fleet_lookup +{metric} +1,000 ")
    if m.arch == "arm64":
        least = expect(r"^ fleet_parse .*\n +instructions +500 +\S+ +\S+ +(\d+) ")[1]
        assert 300 <= int(least) <= 310
    m.sh("printf c >keys")
    expect(rf"^fleet_calls +{metric} +0 ")

    m.sh("printf q >keys")
    until(lambda: json.loads(m.sh("bpftool -j link show").out) == [])
    m.sh("printf q >keys")
    assert top.wait() == 0


def test_an_open_chain_shows_its_stages(m):
    m.sh("progtool load chain . && progtool tail next 0 chain_tail")
    top = Terminal(m, "bpfprof top pinned /sys/fs/bpf/chain_head interval 100ms", 100, 40)
    top.expect("chain_head")
    top.press("Enter")
    top.expect("xdp  sample for")
    m.sh("progtool loop chain_head 2000000")
    top.expect(r"^STAGE.*PER ENTRY RUN\n(.*\n)?chain_tail .* \d")
    top.press("s")
    top.expect("xdp  (stats|fentry) for")
