# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Stock Debian kernels under QEMU's software emulation, which needs no privileges."""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Iterator

from . import image, parts
from .machine import Machine

# With -icount, the arm64 PMU counts instructions exactly, as long as there is one CPU. The x86-64
# guest has no PMU, but two CPUs online and two offline. (The kernel is told to start two: newer
# ones do not count the empty sockets of "-smp 2,maxcpus=4" as possible CPUs.) Its CPUs take turns
# on one thread: with a thread each, one can run stale code after the kernel has patched it.
HARDWARE = {
    "arm64": "qemu-system-aarch64 -M virt -cpu cortex-a57 -smp 1 -icount {icount}",
    "x86_64": "qemu-system-x86_64 -cpu max,la57=off -smp 4",
}
CONSOLE = {"arm64": "ttyAMA0", "x86_64": "ttyS0"}
AGENT_MODE = {"arm64": "icount", "x86_64": "guest"}

# QEMU keeps translated code by virtual address, so without norandmaps it would translate the
# C library again for every process. The timer check can fail on a busy host. Kernels up to 6.1
# would distrust the TSC, and their scheduler's clock then stands still for a tick at times.
KERNEL_OPTIONS = ("loglevel=5 panic=-1 oops=panic maxcpus=2 norandmaps no_timer_check "
                  "tsc=reliable cryptomgr.notests")
KERNEL_FAULT = re.compile(r"\] (BUG: |kernel BUG |WARNING: .*(CPU: |CPU#)|Oops|Kernel panic"
                          r"|uprobe: .*leaking uprobe)")


class Guest(Machine):
    is_guest = True

    def __init__(self, arch: str, series: str, options: str = "", shift: int = 0) -> None:
        """The options go on the kernel's command line. An arm64 instruction takes 2**shift ns."""
        super().__init__(f"{arch}-{series}", arch, series)
        self._options = f"{KERNEL_OPTIONS} {options}"
        self._shift = shift
        self._log_at_boot = 0

    def fetch(self) -> list[Path]:
        return [parts.userland(self.arch), parts.kernel(self.arch, self.series)]

    def shell(self) -> int:
        """Boots to a shell on this terminal. Its clock does not skip ahead while it waits."""
        with tempfile.TemporaryDirectory(prefix="bpfprof-") as temp:
            return subprocess.call([*self._qemu(Path(temp), "shell", sleep="on"),
                                    "-chardev", "stdio,id=console,signal=off",
                                    "-serial", "chardev:console"])

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        os.kill(self._pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(self._pid, signal.SIGCONT)

    def _qemu(self, temp: Path, mode: str, sleep: str) -> list[str]:
        with open(temp / "initrd", "wb") as file:
            image.write(file, self.arch, self.series)
        return [
            *HARDWARE[self.arch].format(icount=f"shift={self._shift},sleep={sleep}").split(),
            *"-accel tcg,thread=single -m 1024 -nodefaults -display none -no-reboot".split(),
            "-kernel", str(parts.kernel(self.arch, self.series) / "vmlinuz"),
            "-initrd", str(temp / "initrd"),
            "-append", f"console={CONSOLE[self.arch]} {self._options} MODE={mode}",
        ]

    def _command(self, temp: Path) -> list[str]:
        return [
            # QEMU must not outlive a test run that was killed.
            "setpriv", "--pdeathsig", "KILL",
            *self._qemu(temp, AGENT_MODE[self.arch], sleep="off"),
            "-chardev", f"file,id=console,path={self._log},append=on", "-serial", "chardev:console",
            "-chardev", "socket,id=agent,fd=0",
            "-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=agent",
        ]

    def _start(self) -> None:
        super()._start()
        self._log_at_boot = self._log.stat().st_size

    def _faults(self) -> str:
        log = self._log.read_bytes()[self._log_at_boot:].decode(errors="replace")
        fault = KERNEL_FAULT.search(log)
        return log[fault.start(1):] if fault else ""
