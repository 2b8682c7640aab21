# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""How long an exact comparison takes, and how that grows with packets and instructions."""

import json
import time
from statistics import median

import guest
from assembly import ladder, object_file
from captures import pcap, udp
from table import Table


def seconds(m: guest.Machine, instructions: int, packets: int) -> float:
    """A block has 10 instructions, and one jump spans the whole program."""
    m.put("old.o", object_file({"ladder": ladder(instructions, far=True)}))
    m.put("new.o", object_file({"ladder": ladder(instructions + 10, far=True)}))
    m.put("capture", pcap([udp(1 + i % 255) for i in range(packets)]))
    times = []
    for _ in range(5):
        began = time.monotonic()
        result = m.sh("bpfprof -j prog bench old.o new.o bpf_instructions by_func data_in capture")
        times.append(time.monotonic() - began)
        row, = json.loads(result.out)
        assert (row["old"], row["new"]) == (instructions + 10, instructions + 20), row
    return median(times)


def main() -> None:
    with guest.start("host") as m, Table("An exact comparison", "host") as table:
        base = seconds(m, 3000, 1000)
        table.add("3,000 instructions, 1,000 packets", base, "s", at_most=1)
        table.add("10 times the packets", seconds(m, 3000, 10000) / base, "times", at_most=10)
        table.add("10 times the instructions", seconds(m, 30000, 1000) / base, "times", at_most=10)


if __name__ == "__main__":
    main()
