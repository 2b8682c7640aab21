# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""by_callee on a dispatcher with 12 stages, in a guest where a nanosecond is an instruction.

The guest has one CPU, so the workload's own time has all that bpfprof does meanwhile.
"""

import guest
from table import Table

MACHINE = "arm64-6.12"
ROUNDS = 80_000
WORK = f"progtool time progtool loop dispatch {78 * ROUNDS} >/dev/null 2>seconds"


def main() -> None:
    with Table("The stages of a dispatcher", MACHINE) as table, guest.start(MACHINE) as m:
        m.sh("progtool load stages .")
        m.put("work", WORK)
        m.sh("progtool stats sh work", 600)
        alone = float(m.read("seconds"))
        [row] = m.rows("bpfprof -j prog profile name dispatch by_callee time -- sh work", 600)
        stages = [(int(each["name"].removeprefix("stage_")), each) for each in row["by_callee"]
                  if each["name"] != "dispatch"]
        table.add("stages", len(stages), at_least=12)
        table.add("worst error of a stage's runs", 100 * max(
            abs(each["run_cnt"] / (n * ROUNDS) - 1) for n, each in stages), "%", at_most=5)
        table.add("worst error of its cost", 100 * max(
            abs(each["per_run"]["mean"] * n / 12000 - 1) for n, each in stages), "%", at_most=10)
        table.add("cost beyond the kernel's statistics",
                  100 * (1 - alone / float(m.read("seconds"))), "% of a CPU", at_most=3)


if __name__ == "__main__":
    main()
