# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The initramfs of a guest: Debian's programs, the static bpfprof, the fixtures and the agent."""

import re
import stat
import subprocess
from pathlib import Path, PurePosixPath
from typing import BinaryIO, Iterable

from . import layout, parts
from .packages import FetchError, output_of

FIXTURES = "/fixtures"
INTERPRETER = {"x86_64": "usr/lib64/ld-linux-x86-64.so.2", "arm64": "usr/lib/ld-linux-aarch64.so.1"}
# There whether or not a fixture links them: tests probe them, and glibc loads libgcc_s by itself.
RUNTIME = ["libc.so.6", "libgcc_s.so.1", "libstdc++.so.6"]


class Cpio:
    """Writes the "newc" format, with directories made as they are needed."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.directories = {"."}

    def entry(self, name: str, mode: int, data: bytes = b"") -> None:
        path = name.encode() + b"\0"
        fields = (0, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(path), 0)
        header = b"070701" + b"".join(b"%08x" % field for field in fields) + path
        for part in (header, data):
            self.file.write(part)
            self.file.write(b"\0" * (-len(part) % 4))

    def directory(self, name: str) -> None:
        if name not in self.directories:
            self.directory(str(PurePosixPath(name).parent))
            self.directories.add(name)
            self.entry(name, stat.S_IFDIR | 0o755)

    def add(self, name: str, mode: int, data: bytes) -> None:
        self.directory(str(PurePosixPath(name).parent))
        self.entry(name, mode, data)

    def copy(self, name: str, source: Path) -> None:
        self.add(name, stat.S_IFREG | 0o755, source.read_bytes())

    def link(self, name: str, target: str) -> None:
        self.add(name, stat.S_IFLNK | 0o777, target.encode())

    def copy_tree(self, name: str, source: Path) -> None:
        self.directory(name)
        for path in sorted(source.rglob("*")):
            inside = f"{name}/{path.relative_to(source)}"
            if path.is_symlink():
                self.link(inside, str(path.readlink()))
            elif path.is_file():
                self.add(inside, path.stat().st_mode | 0o444, path.read_bytes())


def needed_by(files: Iterable[Path]) -> set[str]:
    """The names of the shared libraries that FILES link. Fixtures may be broken on purpose."""
    listing = subprocess.run(["readelf", "-d", *files], capture_output=True).stdout
    return set(re.findall(r"\(NEEDED\).*\[(.+)\]", listing.decode(errors="replace")))


def compiler_directories(arch: str) -> list[Path]:
    listing = output_of(layout.compiler(arch), "-print-search-dirs")
    names = re.findall(r"^libraries: =(.*)", listing, re.MULTILINE)[0].split(":")
    paths = [Path(name).resolve() for name in names]
    return [path for path in paths if layout.triplet(arch) in path.parts]


def libraries(arch: str, programs: list[Path]) -> dict[str, Path]:
    """The libraries that PROGRAMS need, by name. The compiler's come first: they are the ones
    that the fixtures were linked against, and may be newer than the guest's programs need."""
    tree = parts.userland(arch)
    directories = compiler_directories(arch)
    directories += [tree / prefix / layout.triplet(arch) for prefix in ("usr/lib", "lib")]
    found: dict[str, Path] = {}
    wanted = needed_by(programs) | set(RUNTIME)
    while wanted:
        # A name that is nowhere belongs to a fixture, which finds it by its own run path.
        fresh = {name: directory / name for name in wanted for directory in reversed(directories)
                 if (directory / name).is_file()}
        found.update(fresh)
        wanted = needed_by(fresh.values()) - found.keys()
    return found


def find_program(tree: Path, name: str) -> Path:
    for directory in ("bin", "sbin", "usr/bin", "usr/sbin"):
        if (tree / directory / name).is_file():
            return tree / directory / name
    raise FetchError(f"{tree} has no program {name}")


def write(file: BinaryIO, arch: str, series: str) -> None:
    tree = parts.userland(arch)
    lib = f"usr/lib/{layout.triplet(arch)}"
    programs = {name: find_program(tree, name)
                for names in parts.PROGRAMS.values() for name in names}
    programs["agent"] = layout.agent(arch)
    programs["bpfprof"] = layout.static_program(arch)
    fixtures = [path for path in layout.fixtures(arch).rglob("*") if path.is_file()]

    cpio = Cpio(file)
    for name in ("dev", "proc", "root", "run", "sys", "tmp"):
        cpio.directory(name)
    for name, target in (("bin", "usr/bin"), ("sbin", "usr/bin"), ("usr/sbin", "bin"),
                         ("lib", "usr/lib"), ("lib64", "usr/lib64"), ("var/run", "../run"),
                         ("usr/bin/sh", "dash")):
        cpio.link(name, target)
    for name, path in programs.items():
        cpio.copy(f"usr/bin/{name}", path)
    for name, path in libraries(arch, [*programs.values(), *fixtures]).items():
        cpio.copy(f"{lib}/{name}", path)
    cpio.link(INTERPRETER[arch], f"/{lib}/{PurePosixPath(INTERPRETER[arch]).name}")
    cpio.copy_tree(f"{lib}/bpf", tree / lib / "bpf")
    cpio.copy_tree("modules", parts.kernel(arch, series) / "modules")
    cpio.copy_tree(FIXTURES.lstrip("/"), layout.fixtures(arch))
    cpio.copy("init", Path(__file__).with_name("init.sh"))
    cpio.entry("TRAILER!!!", 0)
    file.flush()
