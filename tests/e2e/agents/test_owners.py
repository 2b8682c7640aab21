# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`owner`, `group owner`, and programs that come during a run."""

import csv
import io

import pytest

from agents import SmallAgent, uprobe
from fleet import Exporter, check_with_promtool, unique_prefix
from jobs import begin, until
from programs import make_veth, pinned
from rows import by_name, codes, json_lines, profile

pytestmark = pytest.mark.on("host", "x86_64-6.12")
WORK = "./victim pushes 900; ./victim computes 100"


def two_agents(m):
    """Both have an on_uprobe. WORK runs the first's 1,800 times and the second's 100."""
    return (SmallAgent(m, f"{uprobe('pushes')} {uprobe('pushes', 'on_uretprobe')} on_tc=nowhere"),
            SmallAgent(m, uprobe("computes")))


def test_an_owner_is_selected_by_pid_or_by_name(m):
    first, second = two_agents(m)
    for words, ids in ((first.owner, first.ids), (f"owner {second.name}", second.ids),
                       (f"owner '{first.name[:-1]}*' name on_tc", first.ids[2:]),
                       (f"{first.owner} {second.owner}", first.ids + second.ids)):
        assert [row["id"] for row in m.rows(f"bpfprof -j prog list {words}")] == sorted(ids)


@pytest.mark.on("host")
@pytest.mark.parametrize("words, status, message", [
    ("prog profile owner 2000000000", 1, "no process has the pid 2000000000"),
    ("top owner 2000000000", 1, "no process has the pid 2000000000"),
    ("prog profile owner 0", 2, "bad owner '0'"),
    ("prog profile all group name", 2, "unknown group 'name'"),
    ("prog profile all group owner hist", 2, "has no 'hist'"),
    ("uprobe profile libc:malloc by_dev -- true", 2, "'by_dev' is for XDP and tc programs"),
    ("prog profile owner nobody_at_all duration 0.1", 1, "none came during the run"),
    ("prog profile name 'no_such_*' -- true", 1, "none came during the run"),
    ("prog annotate name 'no_such_*' -- true", 1, "none came during the run"),
    ("prog trace name 'no_such_*' -- true", 1, "none came during the run"),
    ("prog profile name no_such -- true", 1, "give a pattern, which waits"),
    ("prog profile dev no_such -- true", 1, "no interface is called 'no_such'"),
])
def test_a_mistake_is_named(m, words, status, message):
    result = m.sh(f"bpfprof {words}", check=False)
    assert (result.status, result.out) == (status, "") and message in result.err


def test_an_owners_row_adds_up_its_programs(m):
    first, second = two_agents(m)
    rows = profile(m, f"{first.owner} {second.owner} group owner time", WORK)
    assert {(row["target"]["kind"], row["target"]["owner"]["pid"], row["target"]["programs"])
            for row in rows} == {("owner", first.pid, 3), ("owner", second.pid, 1)}
    assert {row["target"]["name"]: row["run_cnt"] for row in rows} == {
        first.name: 1800, second.name: 100}
    assert rows[0]["value_alone"] >= rows[1]["value_alone"]
    for row in rows:
        assert row["value_with_hook"] == pytest.approx(
            row["value"] + row["run_cnt"] * row["hook"]["per_run"], abs=1)
    m.sh("bpfprof diff rows rows")


@pytest.mark.on("host")
def test_programs_that_no_process_holds_go_by_the_directory_of_their_pins(m):
    m.sh("""set -e; progtool load known first tc_50 xdp_50; mkdir /sys/fs/bpf/second
        progtool load known second/progs tc_50""")
    words = " ".join(map(pinned, ("first/tc_50", "first/xdp_50", "second/progs/tc_50")))
    rows = profile(m, f"{words} group owner time", "progtool run first/tc_50 3;"
                   " progtool run first/xdp_50 4; progtool run second/progs/tc_50 20")
    assert {row["target"]["name"].rpartition("/")[2]: (row["run_cnt"], row["target"]["owner"])
            for row in rows} == {"first": (7, None), "second": (20, None)}
    assert set(by_name(profile(m, "owner '/*/first' zeros time -- true"))) == {"tc_50", "xdp_50"}


@pytest.mark.on("x86_64-6.12")
def test_xdp_filter_owns_its_dispatcher_too(m):
    inside = make_veth(m)
    m.sh(f"{inside} xdp-filter load -m skb far")
    [row] = profile(m, "dev far group owner time", "progtool send near 30", f"{inside} bpfprof")
    m.sh(f"{inside} xdp-filter unload far")
    assert (row["target"]["name"].rpartition("/")[2], row["run_cnt"]) == ("xdp-filter", 30)


@pytest.mark.on("host")
def test_owners_are_text_in_every_format(m):
    agent = SmallAgent(m, uprobe("pushes"), 'a"b,\\c\x1b[31m')
    command = f"prog profile {agent.owner} group owner time -- ./victim pushes 70 2>/dev/null"
    lines = m.sh(f"bpfprof -o text {command}; cat text").out.splitlines()
    [line] = [each.split() for each in lines if each.startswith('a"b,')]
    assert line[:4] == ['a"b,\\c\\x1b[31m', str(agent.pid), "1", "70"] and line[-1] == "1.0M"
    assert float(line[5]) > float(line[4])
    [row] = csv.DictReader(io.StringIO(m.sh(f"bpfprof --format csv {command}").out))
    assert (row["target.owner.comm"], row["run_cnt"]) == (line[0], "70")
    check_with_promtool(m, m.sh(f"bpfprof --format prometheus {command}").out)


def test_top_has_a_row_for_each_owner(m):
    first, second = two_agents(m)
    job = begin(m, f"-j top {first.owner} {second.owner} group owner interval 100")
    m.sh(WORK)
    assert job.stop() == 0
    rows = by_name(json_lines(m, job.out()))
    assert {name: row["run_cnt"] for name, row in rows.items()} == {
        first.name: 1800, second.name: 100}
    assert all(row["cpu_share_with_hook"] > row["cpu_share"] for row in rows.values())


def test_serve_tells_programs_of_one_name_apart_only_when_asked(m):
    first, second = two_agents(m)
    ids = " ".join(f"id {each}" for each in first.ids + second.ids)
    released, grouped = Exporter(m, ids), Exporter(m, f"{ids} group owner")
    m.sh(WORK)
    grouped.await_value("bpfprof_runs_total", 100, name="on_uprobe", owner=second.name)
    metrics = grouped.await_value("bpfprof_runs_total", 900, name="on_uprobe", owner=first.name)
    [target] = metrics.find("bpfprof_target_info", owner=second.name)
    assert target.labels["attachments"] == f"uprobe {m.dir}/victim:computes"
    assert 1 << 20 < metrics.value("bpfprof_owner_memory_bytes", owner=first.name) < 2 << 20
    assert {row["target"]["name"]: row["run_cnt"]
            for row in json_lines(m, grouped.get("/results"))} == \
        {first.name: 1800, second.name: 100}
    old = released.await_value("bpfprof_runs_total", 1000, name="on_uprobe")
    assert {label for sample in old.samples for label in sample.labels} <= {
        "kind", "name", "type", "id", "tag", "method", "code", "version", "kernel", "arch"}


def test_serve_finds_the_owner_and_hook_of_an_agent_that_comes_later(m):
    name = unique_prefix()
    exporter = Exporter(m, f"owner {name} group owner")
    SmallAgent(m, uprobe("pushes"), name)
    exporter.await_value("bpfprof_hook_seconds_total", 0, owner=name)
    m.sh("./victim pushes 500")
    metrics = exporter.await_value("bpfprof_runs_total", 500, owner=name)
    assert metrics.value("bpfprof_hook_seconds_total", owner=name) > 500 * 100e-9


def loads_and_works(m, name):
    """A COMMAND. It goes on once bpfprof has found its program and the hook, which may be later."""
    m.sh("cp $FIXTURES/victim .")
    return (f"small_agent {name} {uprobe('pushes', 'slow_uprobe')} -- "
            "sh -c 'until grep -q \"has joined\" *.err && grep -q \"is attached: uprobe\" *.err; "
            "do sleep 0.02; done; ./victim pushes $0'")


@pytest.mark.parametrize("selector", ["name 'slow_up*'", "type kprobe owner NAME", "owner NAME"])
def test_programs_that_command_loads_are_measured(m, selector):
    name = unique_prefix()
    job = begin(m, f"-j prog profile {selector.replace('NAME', name)} time -- "
                f"{loads_and_works(m, name)} 700")
    assert job.wait() == 0, job.err()
    [row] = job.rows()
    assert (row["run_cnt"], row["target"]["owner"]["comm"]) == (700, name)
    assert row["hook"] and row["hook"]["kind"] == "uprobe", row["notes"]
    assert ("late_attach" in codes(row)) == (row["method"] == "fentry")


def test_a_uprobe_whose_file_goes_keeps_its_one_place_and_its_hook(m):
    name = unique_prefix()
    SmallAgent(m, uprobe("pushes"), name)
    [row] = m.rows(f"bpfprof -j prog profile owner {name} time --"
                   " sh -c './victim pushes 50; mv victim gone; sleep 0.1'")
    assert row["run_cnt"] == 50 and len(row["target"]["attachments"]) == 1
    assert row["hook"] and row["hook"]["kind"] == "uprobe", row["notes"]


@pytest.mark.on("x86_64-6.12")
def test_a_late_program_that_ran_on_no_known_hook_says_so(m):
    m.put("script", """progtool load known $BPFFS rawtp_50
        until grep -q "has joined" *.err; do sleep 0.02; done
        progtool run $BPFFS/rawtp_50 7""")
    job = begin(m, "-j prog profile name 'rawtp_5*' time -- sh script")
    assert job.wait() == 0, job.err()
    [row] = job.rows()
    assert row["run_cnt"] == 7 and "hook_not_measured" in codes(row)
    assert row["hook"] is None


@pytest.mark.on("host")
def test_statistics_count_the_runs_from_before_the_program_was_found(m):
    """bpfprof is stopped while the agent loads its program and the first 300 runs happen."""
    name = unique_prefix()
    job = begin(m, f"-j prog profile owner {name} method stats")
    m.sh(f"kill -STOP {job.pid}")
    SmallAgent(m, uprobe("pushes"), name)
    m.sh(f"./victim pushes 300; kill -CONT {job.pid}")
    until(lambda: "has joined" in job.err(), job.err)
    m.sh("./victim pushes 20")
    assert [row["run_cnt"] for row in job.finish()] == [320]


@pytest.mark.on("x86_64-6.12")
def test_trace_takes_programs_that_command_loads(m):
    job = begin(m, f"--format csv prog trace name 'slow_up*' time -- {loads_and_works(m, 'a')} 40")
    assert job.wait() == 0, job.err()
    assert [row["target.name"] for row in csv.DictReader(io.StringIO(job.out()))] == \
        ["slow_uprobe"] * 40


@pytest.mark.on("host")
def test_annotate_takes_programs_that_command_loads(m):
    name = unique_prefix()
    job = begin(m, f"-j prog annotate owner {name} time -- {loads_and_works(m, name)} 300000")
    assert job.wait() == 0, job.err()
    assert {row["target"]["name"] for row in job.rows()} == {"slow_uprobe"}
    assert sum(row["samples"] for row in job.rows()) > 0
