# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Agents of known cost: see small_agent.c, hooks.bpf.c and victim.c."""

import secrets

from guest import Machine


class SmallAgent:
    """A process with a name of its own that holds programs. ./victim is there to be probed."""

    def __init__(self, m: Machine, programs: str, name: str = "", launcher: str = "") -> None:
        self.m = m
        self.name = name or f"agent_{secrets.token_hex(3)}"
        m.sh("[ -e victim ] || cp $FIXTURES/victim .")
        words = m.sh(f"{launcher} small_agent '{self.name}' {programs}").out.split()
        self.pid, *self.ids = map(int, words)
        self.owner = f"owner {self.pid}"

    def stop(self) -> None:
        """Returns once its programs are gone."""
        self.m.sh(f"""kill {self.pid}; for id in {' '.join(map(str, self.ids))}; do
            while bpftool prog show id $id >/dev/null 2>&1; do sleep 0.02; done; done""")


def uprobe(function: str, program: str = "on_uprobe") -> str:
    return f"{program}=$PWD/victim:{function}"


def instructions_of_a_pass(m: Machine, action: str) -> int:
    """Beyond those of reading the counter, which a hook on system calls slows too."""
    each, reading = (int(m.sh(f"VICTIM_COUNTS=1 ./victim {word} 50").out.split()[2])
                     for word in (action, "nothing"))
    return each - reading


class Cgroups:
    """Groups of a test's own in the cgroup2 hierarchy. They go when the `with` ends."""

    def __init__(self, m: Machine, *names: str) -> None:
        self.m = m
        self.mount = m.sh("awk '$3 == \"cgroup2\" { print $2; exit }' /proc/mounts").out.strip()
        self.top = f"/bpfprof-test-{secrets.token_hex(3)}"
        for name in names:
            m.sh(f"mkdir -p '{self.directory(name)}'")

    def __enter__(self) -> "Cgroups":
        return self

    def __exit__(self, *exception: object) -> None:
        self.m.sh(f"""find {self.mount}{self.top} -depth -type d | while read -r group; do
            until rmdir "$group" 2>/dev/null; do
                xargs -r kill -9 <"$group/cgroup.procs"; sleep 0.02
            done; done""")

    def path(self, name: str) -> str:
        return f"{self.top}/{name}"

    def directory(self, name: str) -> str:
        return self.mount + self.path(name)

    def inside(self, name: str) -> str:
        """The prefix that runs a command there."""
        return f"""sh -c 'echo $$ >"$0/cgroup.procs"; exec "$@"' '{self.directory(name)}'"""
