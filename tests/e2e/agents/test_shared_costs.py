# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Costs that agents share: a hook, and the slow path that tracing gives every system call."""

import pytest

from agents import SmallAgent, instructions_of_a_pass, uprobe
from fleet import Exporter
from guest.qemu import Guest
from jobs import Job, begin, until
from rows import by_metric, by_name, json_lines, note_text, profile

# An instruction takes 16 ns in this test's guest, so it gets 16 times the usual samples. About
# 3,000 fall in the slow path, and their count has a standard deviation of 1.5%.
SHIFT = 4
CALLS = 2_000_000


@pytest.fixture
def slow(machine):
    guest = Guest(machine.arch, machine.series, shift=SHIFT)
    try:
        with guest.session():
            yield guest
    finally:
        guest.stop()


@pytest.mark.on("arm64-6.12")
def test_agents_that_never_run_divide_what_they_add_to_other_system_calls(slow):
    """The victim makes none of the traced calls."""
    m = slow
    m.sh("cp $FIXTURES/victim .")
    without = instructions_of_a_pass(m, "getsid")
    one = SmallAgent(m, "on_other_syscall")
    two = SmallAgent(m, "on_other_syscall on_other_exit")
    added = instructions_of_a_pass(m, "getsid") - without
    m.sh(f"bpfprof -j -o rows prog profile {one.owner} {two.owner} method stats time"
         f" -- ./victim getsid {CALLS}", timeout=600)
    rows = m.rows("cat rows")
    shares = {row["target"]["id"]: row["syscall_cost"] for row in rows}
    whole = sum(shares.values())
    assert 0.83 <= whole / (CALLS * added << SHIFT) <= 1
    assert shares == pytest.approx({one.ids[0]: whole / 2, **dict.fromkeys(two.ids, whole / 4)})
    for row in rows:
        assert (row["run_cnt"], row["value_with_hook"]) == (0, row["syscall_cost"])
        assert row["value_alone"] == pytest.approx(2 * row["syscall_cost"])


@pytest.mark.on("arm64-6.12")
def test_an_agent_that_shares_a_hook_ranks_by_what_it_would_cost_alone(m):
    """Three share a trap that is stepped. A fourth has a cheaper one to itself, and pays most."""
    m.sh("cp $FIXTURES/victim .")
    without = instructions_of_a_pass(m, "computes")
    sharing = [SmallAgent(m, uprobe("computes"))]
    added = instructions_of_a_pass(m, "computes") - without
    sharing += [SmallAgent(m, uprobe("computes")) for _ in range(2)]
    lone = SmallAgent(m, uprobe("pushes"))
    words = f"{' '.join(each.owner for each in [*sharing, lone])} group owner time"
    work = "./victim computes 200; ./victim pushes 200"
    rows = profile(m, words, work)
    assert [row["value_alone"] for row in rows[:3]] == pytest.approx([200 * added] * 3, rel=0.1)
    assert rows[3]["target"]["name"] == lone.name
    assert rows[3]["value_alone"] == rows[3]["value_with_hook"] > rows[0]["value_with_hook"]
    assert "with hooks  alone" in m.sh(f"bpfprof prog profile {words} -- sh -c '{work}'").out


@pytest.mark.on("x86_64-6.12")
def test_top_and_serve_bill_an_agent_that_never_runs(m):
    agent = SmallAgent(m, "on_other_syscall")
    Job(m, "./victim getsid 1000000000")
    exporter = Exporter(m, f"{agent.owner} group owner")
    top = begin(m, f"-j top {agent.owner} group owner interval 200ms")

    def billed():
        lines = top.out().split("\n")[:-1]
        return [row for line in lines for row in json_lines(m, line) if row["syscall_cost"]]

    row = until(billed)[0]
    assert row["run_cnt"] == 0
    assert row["cpu_share_with_hook"] == pytest.approx(row["syscall_cost"] / row["duration_ns"],
                                                       rel=1e-3)
    until(lambda: exporter.scrape().value("bpfprof_hook_seconds_total"))
    assert exporter.scrape().value("bpfprof_runs_total") == 0


@pytest.mark.on("x86_64-6.12")
def test_an_agent_pays_for_no_more_once_it_has_gone(m):
    """Under statistics, bpfprof finds out within a second."""
    leaving, staying = SmallAgent(m, "on_other_syscall"), SmallAgent(m, "on_other_syscall")
    job = begin(m, f"-j prog profile {leaving.owner} {staying.owner} group owner zeros time"
                " method stats")
    m.sh(f"kill {leaving.pid}; sleep 2.5; timeout 2 ./victim getsid 1000000000", check=False)
    rows = by_name(job.finish())
    left, stayed = rows[leaving.name], rows[staying.name]
    assert stayed["syscall_cost"] > 5 * left["syscall_cost"]
    assert stayed["value_alone"] - stayed["value_with_hook"] == pytest.approx(
        left["syscall_cost"], abs=2)


@pytest.mark.on("x86_64-6.12")
def test_sampling_opens_no_files_for_an_agent_to_trace(m):
    """A look at the machine's programs would open dozens."""
    agent = SmallAgent(m, "on_open")
    [row] = profile(m, f"id {agent.ids[0]} method stats zeros time duration 2")
    assert "syscall_cost" in row and row["run_cnt"] < 10


@pytest.mark.on("x86_64-6.12")
@pytest.mark.parametrize("hindrance, words, reason", [
    ("true", "budget 5%", "under a budget"),
    ("echo 1 >list; mount --bind list /sys/devices/system/cpu/isolated", "", "isolated CPUs"),
    ("sed 's/^[0-9a-f]*/0/' /proc/kallsyms | head >list; mount --bind list /proc/kallsyms", "",
     "CAP_SYSLOG"),
    ("grep -v syscall /proc/kallsyms >list; mount --bind list /proc/kallsyms", "", "does not know"),
    ("mount --bind /dev/null /proc/kallsyms", "", "/proc/kallsyms is empty or unreadable"),
], ids=["budget", "isolated", "hidden", "unknown", "masked"])
def test_a_slow_path_that_is_not_sampled_is_absent_with_the_reason(m, hindrance, words, reason):
    agent = SmallAgent(m, "on_syscall")
    m.put("hindered", f'{hindrance}\nexec bpfprof "$@"\n')
    [row] = profile(m, f"{agent.owner} time {words} -- ./victim getsid 10",
                    launcher="unshare -m sh -e hindered")
    assert row["hook"] and "syscall_cost" not in row
    assert reason in note_text(row, "slows_syscalls")


@pytest.mark.on("arm64-6.12")
def test_only_time_has_the_slow_path(m):
    agent = SmallAgent(m, "on_syscall")
    rows = by_metric(profile(m, f"{agent.owner} instructions time -- ./victim getsid 10"))
    assert "syscall_cost" in rows["time"] and "syscall_cost" not in rows["instructions"]
    assert "in time only" in note_text(rows["instructions"], "slows_syscalls")
