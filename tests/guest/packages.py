# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Debian packages of any suite and architecture, unpacked into a cache outside the checkout.

apt runs with a state of its own, so the machine's packages and lists are left alone.
"""

import contextlib
import fcntl
import functools
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Callable, Iterator

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
DEBIAN_ARCH = {"x86_64": "amd64", "arm64": "arm64"}
BASE_SUITE = "bookworm"

APT_CONFIG = """
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Architectures;
APT::Architecture "{arch}";
APT::Architectures {{ "{arch}"; }};
APT::Default-Release "";
APT::Install-Recommends "false";
APT::Update::Error-Mode "any";
Acquire::Languages "none";
Acquire::GzipIndexes "false";
Acquire::Retries "3";
Dir::Cache "{state}/cache";
Dir::Cache::pkgcache "pkgcache.bin";
Dir::Etc::SourceList "{state}/sources.list";
Dir::Etc::SourceParts "{state}/empty";
Dir::Etc::PreferencesParts "{state}/empty";
Dir::State "{state}";
Dir::State::Lists "{state}/lists";
Dir::State::status "{state}/status";
"""


class FetchError(Exception):
    """Something that a guest needs could not be had; the text gives the cause."""


def output_of(*command: str | Path, cwd: Path | None = None) -> str:
    try:
        done = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True,
                              text=True, env={**os.environ, "LC_ALL": "C"})
    except FileNotFoundError:
        raise FetchError(f"{command[0]} is missing: run 'make deps test'") from None
    if done.returncode:
        raise FetchError(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout


def cache_dir() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bpfprof"
    path = Path(os.environ.get("BPFPROF_CACHE") or default).absolute()
    path.mkdir(parents=True, exist_ok=True)
    return path


@contextlib.contextmanager
def locked(name: str) -> Iterator[None]:
    with open(cache_dir() / f".{name}.lock", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def cached(name: str, recipe: object, fill: Callable[[Path], None]) -> Path:
    """The cache's directory NAME, made by fill() unless it is there from the same recipe."""
    path = cache_dir() / name
    stamp = path / ".recipe"
    with locked(name):
        if stamp.exists() and stamp.read_text() == repr(recipe):
            return path
        print(f"  FETCH    {path}", file=sys.stderr, flush=True)
        partial = cache_dir() / f".{name}.partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        fill(partial)
        (partial / stamp.name).write_text(repr(recipe))
        shutil.rmtree(path, ignore_errors=True)
        partial.rename(path)
    return path


def configured_mirror(label: str) -> str:
    if not shutil.which("apt-get"):
        raise FetchError("static builds and guests need apt: test with 'make test MACHINES=host'")
    uris = output_of("apt-get", "indextargets", "--format", "$(REPO_URI)", f"Label: {label}")
    return next(iter(uris.split()), "")


def sources(suite: str) -> str:
    mirror = os.environ.get("DEBIAN_MIRROR") or configured_mirror("Debian")
    if not mirror:
        raise FetchError("apt knows no Debian mirror: run 'apt-get update', or set DEBIAN_MIRROR")
    # Debian 12 has Linux 6.12 only among its security updates, which a bare system does not list.
    security = (os.environ.get("DEBIAN_SECURITY_MIRROR") or configured_mirror("Debian-Security")
                or mirror.rstrip("/") + "-security")
    entries = [(mirror, suite)]
    # Mirrors list security updates for Debian 11 that they no longer have.
    if not suite.endswith("-backports") and suite != "bullseye":
        entries.append((security, f"{suite}-security"))
    return "".join(f"deb [signed-by={KEYRING} target=Packages] {uri} {name} main\n"
                   for uri, name in entries)


class Archive:
    """One suite for one architecture, with fresh package lists."""

    def __init__(self, suite: str, arch: str) -> None:
        self.name = f"apt-{suite}-{arch}"
        self.state = cache_dir() / self.name
        self.options = ("-q", "-c", str(self.state / "apt.conf"))
        with locked(self.name):
            for directory in ("lists/partial", "cache/archives/partial", "empty"):
                (self.state / directory).mkdir(parents=True, exist_ok=True)
            (self.state / "status").touch()
            (self.state / "sources.list").write_text(sources(suite))
            (self.state / "apt.conf").write_text(
                APT_CONFIG.format(arch=DEBIAN_ARCH[arch], state=self.state))
            try:
                output_of("apt-get", *self.options, "update")
            except FetchError as error:
                raise FetchError(f"{error}DEBIAN_MIRROR and DEBIAN_SECURITY_MIRROR choose other "
                                 "mirrors") from None

    def newest(self, pattern: str) -> re.Match[str]:
        """Of the names that match, the one with the highest numbers in its first group."""
        with locked(self.name):
            names = output_of("apt-cache", *self.options, "pkgnames").split()
        matches = [match for name in names if (match := re.fullmatch(pattern, name))]
        if not matches:
            raise FetchError(f"{self.name} has no package like {pattern}")
        return max(matches, key=lambda match: [int(n) for n in re.findall(r"\d+", match[1])])

    def with_dependencies(self, names: list[str]) -> list[str]:
        with locked(self.name):
            plan = output_of("apt-get", *self.options, "--simulate", "install", *names)
        return re.findall(r"^Inst (\S+)", plan, re.MULTILINE)

    def unpack(self, names: list[str], into: Path) -> None:
        with tempfile.TemporaryDirectory(dir=self.state) as debs:
            with locked(self.name):
                output_of("apt-get", *self.options, "download", *names, cwd=Path(debs))
            for deb in Path(debs).glob("*.deb"):
                output_of("dpkg-deb", "-x", deb, into)
        confine_links(into)


@functools.cache
def archive(suite: str, arch: str) -> Archive:
    return Archive(suite, arch)


def confine_links(root: Path) -> None:
    """Make absolute symbolic links relative, so that they do not lead to this machine's files."""
    for path in root.rglob("*"):
        if path.is_symlink() and (target := path.readlink()).is_absolute():
            path.unlink()
            path.symlink_to(os.path.relpath(root / target.relative_to("/"), path.parent))
