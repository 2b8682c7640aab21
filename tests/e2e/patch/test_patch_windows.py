# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Which instructions `method patch` moves, and that they do the same in their trampolines."""

import json

import pytest

from rows import by_name, counts, profile

FUNCTIONS, CALLS = 1000, 20


@pytest.mark.parametrize("seed, metric", [
    pytest.param(1, "time", marks=pytest.mark.on("host", "arm64-6.1")),
    pytest.param(2, "time", marks=pytest.mark.on("host", "arm64-newest")), (1, "runs")])
def test_random_functions_leave_the_same_registers_flags_and_memory(m, seed, metric):
    command = f"random_calls_{seed} {CALLS}"
    m.sh(f"bpfprof -j -o rows uprobe profile ':random_*' {metric} method patch -- {command} >out")
    rows = json.loads(m.read("rows"))  # the schema's check of so many would take seconds
    assert m.read("out") == m.sh(command).out
    assert len(rows) == len(m.read("out").splitlines()) == FUNCTIONS
    assert {row["run_cnt"] for row in rows} <= {CALLS, None}
    # Many of these functions are made to leave no room for a jump.
    measured = [row for row in rows if not row.get("error")]
    assert len(measured) > 0.75 * FUNCTIONS
    assert {counts(row) == (CALLS, CALLS, {}) for row in measured} == {True}


@pytest.mark.on("host", "arm64-6.1")
def test_leaves_alone_code_that_is_known_by_its_bytes_or_address(m):
    rows = by_name(profile(m, "':*case_*' runs method patch -- bound_code"))
    assert m.read("out") == m.sh("bound_code").out
    assert rows.pop("case_plain")["run_cnt"] == rows.pop("case_unsized")["run_cnt"] == 1
    reasons = {"case_compared": "holds an address inside it",
               "case_restartable": "works only at its own address",
               "case_sigreturn": "unwinders know it by its bytes",
               "case_system_call": "works only at its own address",
               "case_hashed": "checks a hash of its code",
               "Builtins_case_copied": "V8 copies its builtins"}
    assert rows.keys() == reasons.keys()
    for name, reason in reasons.items():
        assert reason in rows[name]["error"]


@pytest.mark.on("host", "arm64-newest")
def test_a_fault_still_becomes_an_exception(m):
    rows = by_name(profile(m, "':*' method patch -- throws_on_fault"))
    assert m.read("out") == "caught 10\n"
    assert "-fnon-call-exceptions" in rows["load"]["error"]
    assert counts(rows["twice"]) == (10, 10, {})


def test_a_thread_that_is_cancelled_at_any_instruction_runs_its_destructors(m):
    result = m.sh("bpfprof uprobe profile :step method patch -- cancels_anywhere", check=False)
    assert "pthread_setcanceltype" in result.out + result.err
    m.sh("bpfprof -o rows uprobe profile :step -- cancels_anywhere >out")
    assert m.read("out") == "cleaned\n"
