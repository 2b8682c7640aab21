# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Go programs, from the system's Go and the newest: their entry probes, and stripped builds."""

import re
import subprocess

import pytest

from functions import listed
from golang import build, each_go
from guest import layout
from rows import by_name, counts, profile

pytestmark = pytest.mark.on("host", "arm64-6.12")

CHECKS = ["main.checksSign", "main.checksIndex", "main.checksDivisor", "main.checksInMediumFrame",
          "main.checksInLargeFrame"]
# A push or a call, a result in the stack pointer, or arm64's store that also moves it.
# After a preemption, Go repeats the instructions that build a value in arm64's x27.
RESTARTS = re.compile(r"(mov\w*|adrp|add|sub|orr|ldr)\s+[xw]27,")
MOVES_STACK = re.compile(r"^(push|call|bl\s)|^(?!cmp).*,%rsp$|^(sub|add|mov)\s+sp,|\[sp.*\]!")


def binutil(m, tool, *words):
    return subprocess.run([f"{layout.triplet(m.arch)}-{tool}", *words], capture_output=True,
                          text=True, check=True).stdout


@each_go
@pytest.mark.parametrize("flags", ["", "-ldflags=-s"])
def test_functions_that_start_with_a_guard_are_measured(m, tmp_path, go, flags):
    build(m, go, tmp_path / "app", f"{flags} guards.go")
    rows = by_name(profile(m, "':main.checks*' time -- ./app"))
    assert {name: counts(row) for name, row in rows.items()} == {
        name: (1000, 1000, {}) for name in CHECKS}


@each_go
def test_every_entry_follows_the_stack_check_and_precedes_the_frame(m, tmp_path, go):
    text = binutil(m, "objdump", "-dF", "--no-show-raw-insn",
                   build(m, go, tmp_path / "web", "web.go"))
    bodies = {int(offset, 16): body for offset, body in
              re.findall(r"^\w+ <.*> \(File Offset: (\w+)\):\n((?:.+\n)+)", text, re.MULTILINE)}
    checked = set()
    for target in listed(m, "'./web:*'"):
        body = bodies[target["offset"]]
        skipped = [line.split("\t", 1)[1].strip() for line in
                   body.splitlines()[:target["entry"]["skipped"] if target["entry"] else 0]]
        if target["entry"]:
            probed = body.splitlines()[len(skipped)].split("\t", 1)[1].strip()
            assert not RESTARTS.match(probed), target["name"]
        assert not any(MOVES_STACK.search(insn) for insn in skipped), target["name"]
        if re.search(r"\t(call|bl)\s.*<runtime\.morestack(c|_noctxt)?(\.abi0)?>", body):
            check = [insn for insn in skipped if not RESTARTS.match(insn)]
            assert check and check[-1].split()[0] in ("jbe", "b.ls"), target["name"]
            checked.add(target["name"])
    assert len(checked) > 3000 and "net/http.(*Transport).RoundTrip" in checked


def plans(m, program):
    """By offset. The table of an older Go leaves out the types of a generic function."""
    return {target["offset"]: (re.sub(r"\[.*\]|#\d+/\d+$", "", target["name"]), target["probe"],
                               target["entry"], target["sites"])
            for target in listed(m, f"'./{program}:*'")}


@each_go
@pytest.mark.parametrize("words", ["web.go", "-buildmode=pie guards.go", "guards.go calls_c.go",
                                   "-buildmode=pie guards.go calls_c.go"])
def test_a_stripped_program_has_the_same_functions(m, tmp_path, go, words):
    binutil(m, "strip", "-o", tmp_path / "bare", build(m, go, tmp_path / "app", words))
    m.copy(tmp_path / "bare")
    plain, bare = plans(m, "app"), plans(m, "bare")
    if "calls_c.go" in words:
        # Go's own code is what lies between its first function and the last one of `main`.
        offsets = [offset for offset, (name, *_) in plain.items()
                   if name.startswith(("internal/", "main."))]
        plain, bare = ({offset: plan for offset, plan in found.items()
                        if min(offsets) <= offset <= max(offsets)} for found in (plain, bare))
    assert len(plain) > 900
    assert [(plan, bare.get(offset)) for offset, plan in plain.items()
            if bare.get(offset) != plan] == []
    assert len(bare) == len(plain)


@each_go
def test_a_stripped_cgo_program_is_measured(m, tmp_path, go):
    build(m, go, tmp_path / "app", "-buildmode=pie -ldflags=-s guards.go calls_c.go")
    rows = by_name(profile(m, ":main.checksInLargeFrame :main._Cfunc_next time -- ./app"))
    assert {name: counts(row) for name, row in rows.items()} == {
        "main.checksInLargeFrame": (1000, 1000, {}), "main._Cfunc_next.abi0": (1, 1, {})}
