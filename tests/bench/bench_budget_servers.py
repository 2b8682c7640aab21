# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`':*' budget 2%` by pid on real servers: what they pay, and whether the figures are right.

The machine's speed varies by far more than 3%, so a twin without probes shares the server's CPU.
Arguments name the servers to run.
"""

import re
import shutil
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import guest
from jobs import Job, await_success
from peers import lacks
from rows import Row, holds
from software import Postgres, Redis, mount_servers
from table import Table

SECONDS = 10
BASELINE_SECONDS = 3
# The probes also count while the readings are taken, which must be a small part of this.
TRUTH_SECONDS = 1
MAX_CHECKED = 10
NGINX_CONF = """daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log off; keepalive_requests 1000000000;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
    scgi_temp_path .;
    server {
        listen unix:socket ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
        location / { return 200 hello; }
    }
}"""
NODE_SERVER = """let n = 0;
require('net').createServer(peer => peer.on('data', () => {
    for (let i = 0; i < 300; i++, n++)
        JSON.parse(JSON.stringify({a: n, b: 'x' + n, c: [n, n + 1]}));
    peer.write('done');
})).listen('socket');"""
# Debian's memcached has no symbols of its own.
SELECTORS = {"redis": "':*'", "node": "':*'", "nginx": "':*' 'libssl:*' 'libcrypto:*'",
             "memcached": "'libevent:*' 'libc:*'", "postgres": "':*'"}


@dataclass
class Reading:
    cpu_ns: int
    batches: int

    def __sub__(self, before: "Reading") -> "Reading":
        return Reading(self.cpu_ns - before.cpu_ns, self.batches - before.batches)


def start_server(m: guest.Machine, kind: str) -> tuple[int, str]:
    """Its pid and its socket."""
    if kind == "redis":
        return Redis(m).pid, "redis.sock"
    if kind == "postgres":
        return Postgres(m).pid, "pg/.s.PGSQL.5432"
    env = mount_servers(m)
    if kind == "nginx":
        m.put("nginx.conf", NGINX_CONF)
        m.sh("cp debian/usr/sbin/nginx .; openssl req -x509 -newkey ec -pkeyopt"
             " ec_paramgen_curve:P-256 -nodes -subj /CN=bench -keyout key.pem -out cert.pem")
        command = f"{env} ./nginx -p {m.dir} -c nginx.conf -e stderr"
    elif kind == "memcached":
        command = f"{env} debian/usr/bin/memcached -u root -m 16 -R 1000 -s {m.dir}/socket"
    else:
        m.put("server.js", NODE_SERVER)
        command = f"{shutil.which('node')} server.js"
    job = Job(m, command)
    await_success(m, "[ -S socket ]", job.err)
    return job.pid, "socket"


class Served:
    """A server on the first CPU, and its client on the second."""

    def __init__(self, m: guest.Machine, kind: str) -> None:
        self.m = m
        self.pid, path = start_server(m, kind)
        m.sh(f"taskset -apc 0 {self.pid}")
        client = Path(__file__).with_name("budget_client.py")
        self.client = Job(m, f"taskset -c 1 {sys.executable} {client} {kind} {path} batches")
        await_success(m, '[ "$(cat batches)" -gt 100 ]', self.client.err)
        self.pids = [self.pid, *map(int, m.sh(f"cat /proc/{self.pid}/task/*/children").out.split())]
        stats = " ".join(f"/proc/{pid}/task/*/schedstat" for pid in self.pids)
        # One line: the CPU time of all its threads, and the batches.
        self.reading = f"awk 'NF > 1 {{ns += $1}} NF == 1 {{printf \"%.0f %d\\n\", ns, $1}}'" \
                       f" {stats} {m.dir}/batches"

    def longest_ms(self, since: float, until: float) -> float:
        slow = [map(float, line.split()) for line in self.client.out().splitlines()]
        return 1000 * max((took for when, took in slow if since < when < until), default=0.005)


def window(m: guest.Machine, servers: list[Served], seconds: float) -> str:
    """A command that reads the servers before and after that time."""
    readings = "; ".join(server.reading for server in servers)
    m.put("window", f"{{ {readings}; sleep {seconds}; {readings}; }} >readings")
    return "sh window"


def grown(m: guest.Machine) -> list[Reading]:
    readings = [Reading(*map(int, line.split())) for line in m.read("readings").splitlines()]
    half = len(readings) // 2
    return [now - before for before, now in zip(readings[:half], readings[half:])]


def cost_ratio(own: Reading, twin: Reading) -> float:
    return own.cpu_ns / own.batches / (twin.cpu_ns / twin.batches)


def plain(symbol: str) -> str:
    """Of glibc's aliases, such as sendmsg and __libc_sendmsg, perf may show another."""
    return re.sub(r"^(__GI_)?_+(libc_)?|@.*", "", symbol)


def add_ranking(table: Table, m: guest.Machine, server: Served, rows: list[Row]) -> None:
    if lacks(m, "perf"):
        table.absent("the top five", lacks(m, "perf"))
        return
    report = m.sh(f"perf record -q -F 1999 -p {','.join(map(str, server.pids))} -o samples --"
                  " sleep 2; perf report -i samples --stdio --no-demangle --sort symbol", 120).out
    theirs = {plain(name): float(share) for share, name in
              reversed(re.findall(r"([\d.]+)% +\[\.\] (\S+)", report))}
    ours = {plain(row["target"]["symbol"]): 100 * row["sampled"]["self"]["share"] for row in rows}
    top = [*list(ours)[:5], *sorted(theirs.keys() & ours, key=lambda name: -theirs[name])[:5]]
    print(*(f"  {name[:50]}: {ours[name]:.1f}% for {theirs.get(name)}%"
            for name in dict.fromkeys(top)), sep="\n")
    table.add("widest gap to perf in either top five",
              max(abs(ours[name] - theirs.get(name, 0)) for name in top), "points", at_most=5)


def add_figures(table: Table, m: guest.Machine, server: Served, rows: list[Row],
                batches: int) -> None:
    """The truth is from all the calls of a short run with probes on one function and no budget."""
    errors, held, median_errors = [], 0, []
    for row in [row for row in rows if row["run_cnt"] or row["per_run"]][:MAX_CHECKED]:
        median = (row["per_run"] or {}).get("p50")
        target, command = row["target"], window(m, [server], TRUTH_SECONDS)
        exact = m.rows(f"bpfprof -j uprobe profile '{target['binary']}:{target['symbol']}' time"
                       f" pid {server.pid} method uprobe -- {command}")[0]
        truth = exact["run_cnt"] / grown(m)[0].batches * batches
        print(f"  {target['name'][:50]}: {row['run_cnt']} for {truth:.0f},"
              f" median {median} for {(exact['per_run'] or {}).get('p50')}", flush=True)
        if row["run_cnt"]:
            errors.append(abs(row["run_cnt"] / max(truth, 1) - 1))
            held += "run_cnt_ci95" in row and holds(row, truth)
        if median and exact["measured_cnt"]:
            median_errors.append(100 * abs(median / max(exact["per_run"]["p50"], 1) - 1))
    if errors:
        table.add("counts within 10%", sum(error <= 0.1 for error in errors), f"of {len(errors)}",
                  at_least=0.9 * len(errors))
        table.add("intervals that hold", held, f"of {len(errors)}", at_least=0.9 * len(errors))
    else:
        table.absent("counts and their intervals", "no row has a count")
    if median_errors:
        table.add(f"worst of {len(median_errors)} medians", max(median_errors), "%", at_most=33)
    else:
        table.absent("medians", "no row has one")


def add_server(table: Table, m: guest.Machine, server: Served, twin: Served, kind: str) -> None:
    before = time.time()
    m.sh(window(m, [server, twin], BASELINE_SECONDS))
    usual = cost_ratio(*grown(m))
    start = time.time()
    rows = m.rows(f"taskset -c 1 bpfprof -j uprobe profile {SELECTORS[kind]} time budget 2%"
                  f" pid {server.pid} -- {window(m, [server, twin], SECONDS)}", 120)
    end = time.time()
    own, other = grown(m)
    added = 100 * (cost_ratio(own, other) / usual - 1)
    table.add("CPU time of the server", own.cpu_ns / 1e9, "s")
    table.add("start and end of bpfprof", end - start - SECONDS, "s")
    table.add("added, against its twin", added, "%", at_most=3)
    table.add("used", 100 * rows[0]["budget"]["used"], "%", at_least=0.8 * added)
    table.add("longest pause", server.longest_ms(start, end), "ms",
              at_most=20 + max(twin.longest_ms(start, end), server.longest_ms(before, start)))
    twin.client.stop()
    add_ranking(table, m, server, rows)
    add_figures(table, m, server, rows, own.batches)


def main() -> None:
    for kind in sys.argv[1:] or SELECTORS:
        with guest.start("host") as m, guest.start("host") as other, \
                Table(f"budget 2%: {kind}", "host") as table:
            if kind == "node" and not shutil.which("node"):
                table.absent("all", "node is not installed")
                continue
            servers = [Served(m, kind), Served(other, kind)]
            try:
                add_server(table, m, servers[0], servers[1], kind)
            finally:
                # PostgreSQL leaves its shared memory behind if it is killed.
                for each in servers:
                    each.m.sh(f"kill -INT {each.pid}; sleep 0.3")


if __name__ == "__main__":
    main()
