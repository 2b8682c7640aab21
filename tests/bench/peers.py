# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Other tools, for the benchmarks to compare with."""

import re
import sys

import guest

# Prints the seconds and the peak resident kB of a command.
TIMER = """import resource, subprocess, sys, time
start = time.monotonic()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.monotonic() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def timed(m: guest.Machine, command: str) -> tuple[float, int]:
    m.put("timer.py", TIMER)
    seconds, peak_kb = m.sh(f"{sys.executable} timer.py {command}", timeout=600).out.split()
    return float(seconds), int(peak_kb)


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
