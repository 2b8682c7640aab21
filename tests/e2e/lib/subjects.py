# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Two small targets, one of each kind, for tests of what every profile has in common."""

from dataclasses import dataclass

from guest import Machine

# What the kernel holds, a line for each thing. Only in a guest is nobody else changing that.
KERNEL_STATE = """{
    for kind in prog map link; do
        bpftool $kind show | sed -n "s/^\\([0-9]*\\):.*/$kind \\1/p"
    done
    cat /proc/sys/kernel/bpf_stats_enabled /sys/kernel/tracing/uprobe_events
} 2>&1"""


@dataclass(frozen=True)
class Subject:
    profile: str  # the words from the command to the target
    worker: str  # a command, less its count, that runs the target that often

    def work(self, runs: int) -> str:
        return self.worker.format(runs=runs)


def program(m: Machine) -> Subject:
    shown = m.sh("""
        bpftool prog load $FIXTURES/demo_filter.bpf.o $BPFFS/filter
        bpftool prog show pinned $BPFFS/filter""")
    prog_id = int(shown.out.split(":")[0])
    return Subject(f"prog profile id {prog_id} every 1", f"demo_xdp send {{runs}} {prog_id}")


def function(m: Machine) -> Subject:
    """A private copy, so that a run without a pid sees only this test's processes."""
    m.sh("cp $FIXTURES/demo_app app")
    return Subject("uprobe profile ./app:parse", "./app {runs}")


def kernel_state(m: Machine) -> str:
    return m.sh(KERNEL_STATE, check=False).out if m.is_guest else ""


def check_kernel_state(m: Machine, expected: str) -> None:
    """Nothing is new. The kernel frees programs and maps a moment after their last descriptor
    closes, so `expected` may also hold an earlier test's."""
    def added() -> set[str]:
        return set(kernel_state(m).splitlines()) - set(expected.splitlines())

    for _ in range(50):
        if not added():
            return
        m.sh("sleep 0.2")
    assert not added(), f"left in the kernel: {added()}"
