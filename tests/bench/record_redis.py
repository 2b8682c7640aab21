# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Records a Redis without probes, for tests/unit/test_governor.c to replay.

    PYTHONPATH=tests:tests/e2e/lib:tests/field python3 tests/bench/record_redis.py steady|phases
"""

import re
import socket
import sys
import time
from pathlib import Path

import guest
from jobs import Job
from software import Redis

STEPS = 250
STEP_SECONDS = 0.04
LOADS = {"steady": "{0} -n 10000000 -t set",
         "phases": "sh -c 'for i in 1 2 3; do timeout 2 {0} -n 10000000 -t set; sleep 1;"
                   " timeout 2 {0} -n 10000000 -c 1 -t get; done'"}


def read(peer: socket.socket, pid: int) -> list[int]:
    """Elapsed and CPU time in microseconds, and the calls of SET and GET."""
    peer.sendall(b"INFO commandstats\r\n")
    calls = dict(re.findall(r"cmdstat_(\w+):calls=(\d+)", peer.recv(1 << 16).decode()))
    cpu_ns = int(Path(f"/proc/{pid}/schedstat").read_text().split()[0])
    return [time.monotonic_ns() // 1000, cpu_ns // 1000, int(calls.get("set", 0)),
            int(calls.get("get", 0))]


def main(load: str) -> None:
    with guest.start("host") as m, socket.socket(socket.AF_UNIX) as peer:
        redis = Redis(m)
        Job(m, LOADS[load].format(redis.benchmark))
        peer.connect(f"/proc/{redis.pid}/root{m.dir}/redis.sock")
        print("/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */")
        print(f"/* From `record_redis.py {load}`: elapsed us, CPU us, SETs, GETs. */")
        before = read(peer, redis.pid)
        for step in range(1, STEPS + 1):
            time.sleep(STEP_SECONDS)
            now = read(peer, redis.pid)
            print("{", ", ".join(str(b - a) for a, b in zip(before, now)), "},",
                  end=" " if step % 3 and step < STEPS else "\n")
            before = now


if __name__ == "__main__":
    main(sys.argv[1])
