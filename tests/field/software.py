# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Real software for the field tests and the benchmarks, each with the counts that it keeps itself.

Servers run from a copy in the scratch directory, on a Unix socket, and end with the session.
"""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from guest import Machine, layout, parts
from jobs import Job, until

BUILT = layout.BUILD / "field"
SOURCES = Path(__file__).with_name("programs")
# Under a budget, so many put a count within a few percent, however busy the machine is.
ENOUGH_BURSTS = 12


def mount_servers(m: Machine) -> str:
    """Debian's files, at a path that any user can reach. Returns the prefix that runs them."""
    m.sh(f"chmod 755 .; mkdir debian; mount --bind '{parts.servers(m.arch)}' debian")
    folders = (f"{m.dir}/debian/{lib}/{layout.triplet(m.arch)}" for lib in ("usr/lib", "lib"))
    return f"env LD_LIBRARY_PATH={':'.join(folders)}"


def cpu_seconds(m: Machine, pid: int) -> float:
    """By the scheduler's own account, for all threads."""
    lines = m.sh(f"cat /proc/{pid}/task/*/schedstat").out.splitlines()
    return sum(int(line.split()[0]) for line in lines) / 1e9


@dataclass(frozen=True)
class CommandStats:
    calls: int
    microseconds: int


class Redis:
    def __init__(self, m: Machine) -> None:
        self.m = m
        env = mount_servers(m)
        self.cli = f"{env} debian/usr/bin/redis-cli -s redis.sock"
        self.benchmark = f"{env} debian/usr/bin/redis-benchmark -s redis.sock -q"
        self.pid = int(m.sh(f"""cp -L debian/usr/bin/redis-server .
            {env} ./redis-server --port 0 --unixsocket redis.sock --save '' >redis.log 2>&1 &
            until {self.cli} ping >/dev/null 2>&1; do
                kill -0 $! || {{ cat redis.log >&2; exit 1; }}
                sleep 0.05
            done
            echo $!""").out)

    def stats(self) -> dict[str, CommandStats]:
        """By command, as `config|get`. An INFO counts only once it has ended."""
        text = self.m.sh(f"{self.cli} info commandstats").out
        return {name: CommandStats(int(calls), int(usec)) for name, calls, usec in
                re.findall(r"^cmdstat_(\S+):calls=(\d+),usec=(\d+)", text, re.MULTILINE)}


class Postgres:
    """pgbench runs the file `select.sql`, so each of its transactions is one statement."""

    NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"
    SETTINGS = "-c listen_addresses= -c autovacuum=off -c fsync=off -c jit=off"

    def __init__(self, m: Machine) -> None:
        self.m = m
        env = mount_servers(m)
        programs = f"{m.dir}/debian/usr/lib/postgresql/15/bin"
        address = f"-h {m.dir}/pg -U postgres"
        self.pgbench = f"{env} PGDATABASE=postgres {programs}/pgbench {address} -n -f select.sql"
        m.put("select.sql", "SELECT sum(n) FROM generate_series(1, 500) n;\n")
        self.pid = int(m.sh(f"""set -e; mkdir pg; chown 65534 pg
            {env} {self.NOBODY} {programs}/initdb -N -U postgres -A trust --no-locale pg/data >&2
            {env} {self.NOBODY} {programs}/postgres -D pg/data -k {m.dir}/pg {self.SETTINGS} \\
                >pg.log 2>&1 &
            until {env} {programs}/pg_isready -q {address}; do
                kill -0 $! || {{ cat pg.log >&2; exit 1; }}
                sleep 0.05
            done
            echo $!""").out)

    def stop(self) -> None:
        """A server that is killed leaves its shared memory behind."""
        self.m.sh(f"""kill -INT {self.pid}
            while [ -e pg/data/postmaster.pid ]; do sleep 0.05; done""")


class Agent(Job):
    """One of libbpf-tools, or bpftrace, once it has printed the word `ready`."""

    def __init__(self, m: Machine, tool: str, arguments: str, ready: str) -> None:
        m.copy(shutil.which(tool, path="/usr/sbin:/usr/bin") or tool)
        # On a terminal it prints each line at once.
        super().__init__(m, f"fleet_pty 200 50 ./{tool} {arguments} </dev/null")
        until(lambda: ready in self.out() or self.ended(), self.out)
        assert not self.ended(), self.out()
        self.tool = int(m.sh(f"cat /proc/{self.pid}/task/*/children").out)
        held = m.sh(f"cat /proc/{self.tool}/fdinfo/*").out
        self.ids = sorted(set(map(int, re.findall(r"^prog_id:\s*(\d+)", held, re.MULTILINE))))
        self.selectors = " ".join(f"id {each}" for each in self.ids)

    def out(self) -> str:
        return super().out().replace("\r", "")

    def interrupt(self) -> str:
        """Returns all that it has printed."""
        self.m.sh(f"kill -INT {self.tool}")
        self.wait()
        return self.out()


def transactions(pgbench_output: str) -> int:
    [count] = re.findall(r"actually processed: (\d+)", pgbench_output)
    return int(count)
