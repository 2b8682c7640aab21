# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The format pprof, as `go tool pprof` reads it, and where each profile's stacks come from."""

import re

import pytest

OLD, NEW = "$FIXTURES/gate_inlined_old.bpf.o", "$FIXTURES/gate_inlined.bpf.o"


def top(m, index, options=""):
    """The own and the whole amount of each function, in the file `out`."""
    result = m.sh(f"HOME=$PWD go tool pprof -top -nodefraction=0 -unit=ns -sample_index={index}"
                  f" {options} out")
    assert result.err == ""
    lines = re.findall(r"^ *(\d+)(?:ns)? +\S+% +\S+% +(\d+)(?:ns)? +\S+% +(.*)$", result.out, re.M)
    return {name: (int(own), int(whole)) for own, whole, name in lines}


def own(amounts):
    return {name: amount for name, (amount, _) in amounts.items() if amount}


def test_a_benchmark_has_the_functions_and_lines_of_the_json(m):
    [row] = m.rows(f"bpfprof -j prog bench {NEW}:inlines by_func by_line")
    m.sh(f"bpfprof --format pprof -o out prog bench {NEW}:inlines")
    functions = top(m, "bpf_instructions")
    assert own(functions) == {each["name"]: each["value"] for each in row["by_func"]}
    assert functions["inlines"][1] == row["value"]
    lines = {re.sub(r" .*:", ":", place): amount
             for place, amount in own(top(m, "bpf_instructions", "-lines")).items()}
    assert {f"{each['function']}:{each['line']}": each["value"]
            for each in row["by_line"] if each["line"]}.items() <= lines.items()


def test_a_comparison_has_both_sides(m):
    [row] = m.rows(f"bpfprof -j prog bench {OLD}:inlines {NEW} bpf_instructions")
    m.sh(f"bpfprof --format pprof -o out prog bench {OLD}:inlines {NEW}")
    assert top(m, "old")["inlines"][1] == row["old"] != row["new"]
    assert top(m, "bpf_instructions")["inlines"][1] == row["new"]


@pytest.mark.parametrize("words", ["profile :work :outer method patch",
                                   "trace :work :outer method uprobe stack"])
def test_functions_have_the_calls_of_the_json(m, words):
    work = "time -- where_app nested 50"
    rows = m.rows(f"bpfprof -j uprobe profile :work :outer method uprobe {work}")
    m.sh(f"bpfprof --format pprof -o out uprobe {words} {work}")
    calls = top(m, "calls")
    assert own(calls) == {row["target"]["name"]: row["run_cnt"] for row in rows}
    assert calls["outer"][1] == sum(row["run_cnt"] for row in rows)


@pytest.mark.parametrize("command", ["annotate", "profile"])
def test_a_program_has_the_samples_that_were_taken(m, command):
    m.sh(f"where_load.sh; bpfprof --format pprof -o out prog {command} pinned $BPFFS/where_calls"
         " time -- where_run.sh where_calls 200000")
    taken = int(m.sh("HOME=$PWD go tool pprof -comments out").out.splitlines()[1].split()[0])
    samples = top(m, "samples")
    assert sum(own(samples).values()) == taken > samples["where_heavy"][1] > 0


def test_a_running_process_is_sampled_for_its_stacks(m):
    m.sh("""hot 100 medium >/dev/null & pid=$!
            until [ "$(cat /proc/$pid/comm)" = hot ]; do sleep 0.01; done
            until grep -q ';medium ' out; do
                bpfprof --format folded -o out uprobe profile :medium pid $pid duration 0.2 || break
            done; kill $pid""")
    assert re.search(r";main;(.*;)?medium \d+$", m.read("out"), re.M)


def test_uprobes_name_the_methods_that_have_stacks(m):
    result = m.sh("bpfprof --format svg uprobe profile where_app:work method uprobe -- touch ran",
                  check=False)
    assert result.status == 2 and "'method sample'" in result.err and m.sh("ls").out == ""


def test_it_is_not_written_to_a_terminal(m):
    result = m.sh(f"script -qec 'bpfprof --format pprof prog bench {NEW}:inlines' /dev/null"
                  " </dev/null", check=False)
    assert result.status == 2 and "-o" in result.out
