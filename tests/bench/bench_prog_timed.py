# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What `prog profile` takes in time and memory. Run it on a quiet machine."""

import statistics

import guest
from table import Table

EMPTY = "bpfprof -j prog profile pinned /sys/fs/bpf/k/xdp_0 time"
# The kernel's memory for the probes and their maps, and bpfprof's own peak without the mapped maps.
MEMORY = """
    { bpftool prog; bpftool map; } | grep -o 'memlock [0-9]*' | awk '{ n += $2 } END { print n }'
    awk '/^RssAnon/ { print $2 * 1024 }' /proc/$PPID/status
"""


def seconds(m: guest.Machine, script: str, rounds: int) -> float:
    return statistics.median(float(m.sh(f"progtool time {script}", timeout=300).err.split()[-1])
                             for _ in range(rounds))


def on_this_machine() -> None:
    with guest.start("host") as m, Table("Calibration", "host") as table:
        m.sh("progtool load known k xdp_0")
        calibrated, raw = (seconds(m, f"{EMPTY} {words} -- true", 11) for words in ("", "raw"))
        table.add("start-up time that it adds", (calibrated - raw) * 1000, "ms", at_most=200)
        rows = [m.rows(f"{EMPTY} method stats -- progtool loop k/xdp_0 1000000")[0]
                for _ in range(9)]
        kernel = statistics.median(row["value_raw"] / row["run_cnt"] for row in rows)
        table.add("an empty program, by the kernel", kernel, "ns")
        table.add("by stats, to the kernel's figure",
                  statistics.median(row["value"] / row["value_raw"] for row in rows), at_most=1 / 3)


def at_scale(name: str) -> None:
    figures = {}
    with guest.start(name) as m, Table("Many programs at once", name) as table:
        m.put("memory", MEMORY)
        for count in (20, 200):
            m.sh(f"rm -rf /sys/fs/bpf/many; progtool copies known many tc_2 {count} of{count}_")
            line = f"bpfprof -o /dev/null prog profile name 'of{count}_*' time cpu_clock --"
            sizes = m.sh(f"{line} sh memory", timeout=300).out.split()
            figures[count] = (seconds(m, f"{line} true", 3), sum(map(int, sizes)) / 2**20)
            table.add(f"time for {count}", figures[count][0], "s")
            table.add(f"memory for {count}", figures[count][1], "MiB")
        for index, figure in enumerate(("time", "memory")):
            table.add(f"{figure}, 200 to 20", figures[200][index] / figures[20][index], at_most=10)


if __name__ == "__main__":
    on_this_machine()
    at_scale("x86_64-6.12")
