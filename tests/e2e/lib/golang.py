# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Builds the Go programs of tests/fixtures/names when a test needs them: net/http takes long."""

import os
import subprocess
from pathlib import Path

import pytest

from guest import Machine, layout, packages, parts

SOURCES = layout.SOURCE / "tests/fixtures/names"

each_go = pytest.mark.parametrize("go", ["system", "newest"])


def build(m: Machine, go: str, output: Path, words: str) -> Path:
    """Runs `go build WORDS` for the machine, and puts the program in its scratch directory too."""
    command = "go" if go == "system" else str(parts.newest_go(layout.HOST_ARCH))
    environment = {**os.environ, "GOCACHE": str(packages.cache_dir() / "go"),
                   "GOARCH": m.arch.replace("x86_64", "amd64"),
                   "CC": layout.compiler(m.arch),
                   "CGO_ENABLED": str(int("calls_c.go" in words))}
    with m.paused():
        subprocess.run([command, "build", "-o", output, *words.split()], cwd=SOURCES,
                       env=environment, check=True)
    m.copy(output)
    return output
