# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`prog profile ... within FUNC`: only the runs on a thread that is inside the function."""

import pytest

from rows import codes

PROFILE = "where_load.sh; bpfprof {} prog profile pinned $BPFFS/where_choice every 1 within {}"


@pytest.mark.on("arm64", "x86_64")
def test_three_runs_inside_and_five_outside(m):
    rows = m.rows("where_load.sh; bpfprof -j prog profile all within where_app:reply time"
                  " every 1 -- where_app within $BPFFS/where_choice 100")
    (row,) = [row for row in rows if row["run_cnt"]]
    assert (row["target"]["name"], row["run_cnt"]) == ("where_choice", 300)
    assert row["per_call"] == {"function": "reply", "calls": 100, "runs": 3,
                               "value": pytest.approx(row["value"] / 100)}


@pytest.mark.on("arm64", "x86_64")
def test_another_thread_is_not_inside(m):
    (row,) = m.rows(PROFILE.format("-j", ":reply by_ret time")
                    + " -- where_app beside $BPFFS/where_choice 50")
    assert (row["per_call"]["calls"], row["per_call"]["runs"]) == (50, 3)
    assert [(part["name"], part["run_cnt"]) for part in row["by_ret"]] == [("XDP_PASS", 150)]


@pytest.mark.on("arm64-6.12")
def test_a_function_that_is_never_called_gives_no_ratio(m):
    (row,) = m.rows(PROFILE.format("-j", ":outer time")
                    + " -- where_app within $BPFFS/where_choice 5")
    assert row["run_cnt"] == 0
    assert row["per_call"] == {"function": "outer", "calls": 0, "runs": None, "value": None}


@pytest.mark.on("arm64-6.12")
def test_nested_functions_count_a_run_once(m):
    (row,) = m.rows(PROFILE.format("-j", "':*reply' time")
                    + " -- where_app within $BPFFS/where_choice 10")
    assert (row["run_cnt"], row["per_call"]["calls"]) == (80, 11)
    assert row["per_call"]["function"] == "*reply"


@pytest.mark.on("arm64-newest")
def test_a_running_process(m):
    (row,) = m.rows("""
        where_load.sh; mkfifo go
        sh -c 'read go <go; exec where_app within $BPFFS/where_choice 20' & app=$!
        bpfprof -d -j prog profile pinned $BPFFS/where_choice within where_app:reply pid $app \\
            time 2>log &
        until grep -q 'has begun' log; do sleep 0.05; done
        where_app within $BPFFS/where_choice 7
        echo >go; wait $!""")
    assert (row["run_cnt"], row["per_call"]["calls"]) == (60, 20)


@pytest.mark.on("arm64-6.12")
@pytest.mark.parametrize("function, command, calls, notes", [
    ("jumpy", "longjmp", 10, {"within_open"}),  # every second call ends in longjmp()
    ("recurse", "recurse", 80000, {"within_full"}),  # there is room for 65,536 open calls
    ("recurse", "recurse", 200, set()),
], ids=["left", "too deep", "neither"])
def test_calls_that_cannot_be_followed_are_noted(m, function, command, calls, notes):
    (row,) = m.rows(PROFILE.format("-j -o rows", f":{function} time")
                    + f" -- calls {command} {calls} >/dev/null && cat rows", timeout=300)
    assert row["per_call"]["calls"] == calls
    assert codes(row) & {"within_open", "within_full"} == notes


def test_wrong_lines_get_one_line(m):
    result = m.sh(PROFILE.format("", "where_app:reply method stats"), check=False)
    assert result.status == 2 and "fentry" in result.err
    result = m.sh("bpfprof prog profile pinned $BPFFS/where_choice within where_app:absent",
                  check=False)
    assert result.status == 1 and "absent" in result.err and result.err.count("\n") == 1


def test_without_fentry_it_does_not_count_every_run(m):
    result = m.sh(PROFILE.format("", ":reply") + " -- where_app within $BPFFS/where_choice 1",
                  check=False)
    if not result.status:
        assert "fentry" in result.out.splitlines()[0]
        pytest.skip("this kernel allows fentry")
    assert (result.status, result.out) == (1, "") and "fentry" in result.err
