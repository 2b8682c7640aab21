# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The machine that the tests themselves run on."""

import os
import platform
import re
import shutil
from pathlib import Path

from . import layout, parts
from .machine import Machine

# No status of bpfprof's own, so a test that expects a failure does not take this for it.
SANITIZER_STATUS = 99


class Host(Machine):
    def __init__(self, sanitized: bool = False) -> None:
        series = ".".join(re.findall(r"\d+", platform.release())[:2])
        super().__init__("host", layout.HOST_ARCH, series)
        self.sanitized = sanitized
        self._reports = Path()

    def fetch(self) -> list[Path]:
        if shutil.which("prometheus") or not Path("/etc/debian_version").exists():
            return []
        return [parts.prometheus(self.arch)]

    def environment(self) -> dict[str, str]:
        fixtures = layout.fixtures(self.arch)
        path = [layout.host_program(self.sanitized).parent, fixtures,
                "/usr/sbin:/usr/bin:/sbin:/bin", os.environ.get("PATH", os.defpath), *self.fetch()]
        return {"PATH": ":".join(map(str, path)), "FIXTURES": str(fixtures),
                "HOME": str(Path.home()), "LANG": "C.UTF-8"}

    def _command(self, temp: Path) -> list[str]:
        environment = self.environment()
        # Scripts that drop their privileges report here too.
        self._reports = temp / "reports"
        self._reports.mkdir()
        self._reports.chmod(0o1777)
        temp.chmod(0o755)
        if self.sanitized:
            options = f"exitcode={SANITIZER_STATUS}:log_path={self._reports}/report"
            environment["ASAN_OPTIONS"] = options
            environment["UBSAN_OPTIONS"] = f"{options}:print_stacktrace=1"
        settings = [f"{name}={value}" for name, value in environment.items()]
        return ["env", "-i", *settings, str(layout.agent(self.arch)), "host"]

    def _faults(self) -> str:
        return "".join(path.read_text(errors="replace") for path in self._reports.iterdir())
