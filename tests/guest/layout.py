# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Where the Makefile puts what the machines run."""

import os
import platform
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = SOURCE / os.environ.get("BPFPROF_BUILD", "build")
HOST_ARCH = platform.machine().replace("aarch64", "arm64")


def triplet(arch: str) -> str:
    return arch.replace("arm64", "aarch64") + "-linux-gnu"


def compiler(arch: str) -> str:
    return "gcc" if arch == HOST_ARCH else f"{triplet(arch)}-gcc"


def host_program(sanitized: bool) -> Path:
    return BUILD / ("sanitize/bpfprof" if sanitized else "bpfprof")


def static_program(arch: str) -> Path:
    return BUILD / f"static-{arch}/bpfprof"


def fixtures(arch: str) -> Path:
    return BUILD / "fixtures" / arch


def agent(arch: str) -> Path:
    return BUILD / f"agent-{arch}"
