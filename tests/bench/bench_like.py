# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What `prog bench ... like` takes for a table of 1,000,000 entries that traffic is writing to."""

import guest
from peers import timed
from table import Table

ENTRIES = 1000000
ENTRY_BYTES = 12
BENCH = "bpfprof -j prog bench $FIXTURES/gate_table_million.bpf.o"
LIKE = "like pinned /sys/fs/bpf/live/fills"


def main() -> None:
    with guest.start("host") as m, Table("like, with 1,000,000 entries", m.name) as table:
        m.sh(f"progtool load gate_table_million live; progtool loop live/fills {ENTRIES}")
        m.sh("progtool loop live/fills 2000000000 >/dev/null 2>&1 &")
        for figure, words, goal in (("reading it, and one copy", "runs", 3),
                                    ("a count, with three copies", "helper_calls", None),
                                    ("a timing, with a reset for each pass", "time", None)):
            seconds, _ = timed(m, f"{BENCH} {LIKE} set checks=1 {words}")
            table.add(figure, seconds, "s", at_most=goal)
        row, = m.rows(f"{BENCH} {LIKE} set checks={ENTRIES} runs")
        table.add("entries found in the copy", row["by_ret"][0]["ret"], at_least=ENTRIES)
        without, with_it = (timed(m, f"{BENCH} {like} runs")[1] for like in ("", LIKE))
        table.add(f"user memory for an entry of {ENTRY_BYTES} bytes",
                  (with_it - without) * 1024 / ENTRIES, "bytes", at_most=2 * ENTRY_BYTES)


if __name__ == "__main__":
    main()
