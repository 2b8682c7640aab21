# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""How long `uprobe profile` takes to start: on 10,000 functions, and on one of a large library.

That library is rustc's, or the file in `--library=PATH`. With --short, it only shows that it works.
"""

import sys
from statistics import median

import guest
from peers import lacks, timed
from table import Table

REPEATS = 1 if "--short" in sys.argv else 5
RUSTC = "$(rustc --print sysroot)/lib/librustc_driver* /usr/lib/*/librustc_driver*"
LIBRARY = next((word.split("=", 1)[1] for word in sys.argv if word.startswith("--library=")), RUSTC)


def typical(m: guest.Machine, command: str) -> tuple[float, float]:
    """Seconds and MB."""
    runs = [timed(m, command) for _ in range(REPEATS)]
    return median(seconds for seconds, _ in runs), median(peak for _, peak in runs) / 1000


def add_one_function(table: Table, m: guest.Machine) -> None:
    m.sh(f"cp $(ls {LIBRARY} | head -1) large.so")
    names = m.sh("nm -D --defined-only --without-symbol-versions large.so | awk '$2 == \"T\"'").out
    function = f"{m.dir}/large.so:{names.splitlines()[1000].split()[2]}"
    seconds = mb = None
    if lacks(m, "bpftrace"):
        table.absent("one function: bpftrace", lacks(m, "bpftrace"))
    else:
        seconds, mb = typical(m, f"bpftrace -e 'uprobe:{function} {{ @ = count(); }}' -c /bin/true")
        table.add("one function: bpftrace", seconds, "s")
        table.add("one function: bpftrace", mb, "MB")
    for method in "uprobe", "patch":
        ours = typical(m, f"bpfprof uprobe profile {function} method {method} -- true")
        table.add(f"one function: {method}", ours[0], "s", at_most=seconds)
        table.add(f"one function: {method}", ours[1], "MB", at_most=mb)


def main() -> None:
    with guest.start("host") as m, Table("Starting", "host") as table:
        seconds, mb = typical(
            m, "bpfprof -j -o rows uprobe profile ':crowd_[0-9]*' method patch -- crowd_10000")
        assert [row["measured_cnt"] for row in m.rows("cat rows")] == [1] * 10_000
        table.add("10,000 functions: patch, the whole run", seconds, "s", at_most=1)
        table.add("10,000 functions: patch", mb, "MB")
        add_one_function(table, m)


if __name__ == "__main__":
    main()
