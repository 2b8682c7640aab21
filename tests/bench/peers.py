# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Other tools, for the benchmarks to compare with."""

import re

import guest


def lacks(m: guest.Machine, program: str) -> str:
    missing = m.sh(f"command -v {program}", check=False).status
    return f"{program} is not installed" if missing else ""


def under_funclatency(m: guest.Machine, function: str, command: str) -> tuple[str, int]:
    """What the command prints, and the calls of FILE:NAME meanwhile. FILE is a private copy."""
    printed = m.sh(f"""
        stdbuf -oL funclatency $PWD/{function} >latency 2>&1 & peer=$!
        until grep -qs Tracing latency; do
            kill -0 $peer || {{ cat latency; exit 1; }}
            sleep 0.05
        done
        {command}
        kill -INT $peer; wait $peer""", timeout=300).out
    calls = sum(map(int, re.findall(r"-> *\d+ *: *(\d+)", m.read("latency"))))
    m.sh("rm latency")
    return printed, calls
