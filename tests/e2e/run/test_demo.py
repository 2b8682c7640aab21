# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The scripts behind `make demo` and `make demo-guest`."""

import re

import pytest


@pytest.mark.on("host", "x86_64-newest")
def test_the_demo_says_what_the_machine_cannot_show(m):
    missing = {row["feature"] for row in m.rows("bpfprof -j feature") if not row["available"]}
    missing &= {"fentry", "pmu"}
    out = m.sh("demo.sh", timeout=180).out
    assert re.search(r"\b1000000 +run_cnt", out)
    assert {name.lower() for name in re.findall(r"^  no (\w+):", out, re.M)} == missing
    assert out.endswith("  make deps demo-guest\n") == bool(missing)


@pytest.mark.on("arm64-6.1")
def test_the_guest_demo_counts_cycles_and_instructions(m):
    out = m.sh("demo_guest.sh").out
    assert "emulated" in out and re.search(r"\b10000 +run_cnt", out)
    for metric in ("cycles", "instructions"):
        assert int(re.search(rf"^ +(\d+) +{metric} ", out, re.M)[1]) > 10000
