# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What is fetched: libraries for cross builds, the guests' programs and kernels, test peers."""

import lzma
import re
import shutil
import tempfile
from pathlib import Path

from .packages import BASE_SUITE, DEBIAN_ARCH, FetchError, archive, cached

# The C library is the cross compiler's own, so it is not among these.
SYSROOT_PACKAGES = """
    libbpf-dev libbpf1 libbz2-dev libcap-dev libcapstone-dev libdw-dev libelf-dev libelf1
    libevent-dev libiberty-dev libjson-c-dev liblzma-dev libncurses-dev libpcap0.8-dev
    libpfm4-dev libprotobuf-c-dev zlib1g zlib1g-dev
""".split()

# The programs taken from each package. busybox provides every other common command.
PROGRAMS = {
    "bpftool": ["bpftool"],
    "busybox": ["busybox"],
    "dash": ["dash"],
    "iproute2": ["ip", "tc"],
    "libcap2-bin": ["capsh", "setcap"],
    "util-linux": ["chrt", "nsenter", "prlimit", "setpriv", "taskset", "unshare"],
    "xdp-tools": ["xdp-filter", "xdp-loader"],
}

# For each series: the suite, and a pattern for the kernel's package whose group is the release.
# Debian drops old kernels from its mirrors, so no exact version is named.
SERIES = {
    "5.10": ("bullseye", r"linux-image-(5\.10\.[^a-z]+-cloud-{arch})"),
    "6.1": (BASE_SUITE, r"linux-image-(6\.1\.[^a-z]+-cloud-{arch})"),
    "6.12": (BASE_SUITE, r"linux-image-(6\.12\..+-cloud-{arch})"),
    "newest": ("trixie-backports", r"linux-binary-unsigned-(\d.+-cloud-{arch})"),
}

SERVERS = ["memcached", "nginx", "postgresql-15", "postgresql-client-15", "redis-server",
           "redis-tools"]
# Libraries that they depend on and do not load here, or that must be the machine's own.
SERVERS_DO_WITHOUT = r"lib(c6|c-|gcc|stdc|llvm|z3|perl|.*-perl)"

MODULES = ["virtio_pci", "virtio_console", "veth", "sch_ingress", "cls_bpf", "overlay"]


def sysroot(arch: str) -> Path:
    return cached(f"libs-{arch}", SYSROOT_PACKAGES,
                  lambda into: archive(BASE_SUITE, arch).unpack(SYSROOT_PACKAGES, into))


def prometheus(arch: str) -> Path:
    """The directory of its programs. Installing the package would start a server on every boot."""
    return cached(f"prometheus-{arch}", "prometheus",
                  lambda into: archive(BASE_SUITE, arch).unpack(["prometheus"], into)) / "usr/bin"


def servers(arch: str) -> Path:
    """A tree that holds SERVERS and their libraries. Installing them would start them."""
    def fill(into: Path) -> None:
        suite = archive(BASE_SUITE, arch)
        libraries = [name for name in suite.with_dependencies(SERVERS)
                     if name.startswith("lib") and not re.match(SERVERS_DO_WITHOUT, name)]
        suite.unpack(SERVERS + libraries, into)

    return cached(f"servers-{arch}", SERVERS, fill)


def newest_go(arch: str) -> Path:
    """The `go` command of the latest Go that Debian has, which needs no shared library."""
    def fill(into: Path) -> None:
        suite = archive("trixie-backports", arch)
        version = suite.newest(r"golang-(1\.\d+)-go")[1]
        suite.unpack([f"golang-{version}-go", f"golang-{version}-src"], into)
        (into / "goroot").symlink_to(f"usr/lib/go-{version}")

    return cached(f"go-{arch}", "newest", fill) / "goroot/bin/go"


def userland(arch: str) -> Path:
    """A tree that holds PROGRAMS and the libraries that they need."""
    def fill(into: Path) -> None:
        suite = archive(BASE_SUITE, arch)
        suite.unpack(suite.with_dependencies(list(PROGRAMS)), into)
        shutil.rmtree(into / "usr/share")

    return cached(f"userland-{arch}", list(PROGRAMS), fill)


def modules_in_load_order(tree: Path) -> dict[str, bytes]:
    """MODULES and those they depend on. One that has no file is built into the kernel."""
    files = {path.name.split(".")[0].replace("-", "_"): path for path in tree.rglob("*.ko*")}
    ordered: dict[str, bytes] = {}

    def add(name: str) -> None:
        if name in ordered or name not in files:
            return
        data = files[name].read_bytes()
        if files[name].suffix == ".xz":
            data = lzma.decompress(data)
        for names in re.findall(rb"\0depends=([\w,-]+)\0", data):
            for dependency in names.decode().replace("-", "_").split(","):
                add(dependency)
        ordered[name] = data

    for name in MODULES:
        add(name)
    return ordered


def kernel(arch: str, series: str) -> Path:
    """A directory with vmlinuz, and modules/ whose names sort in the order of loading."""
    suite_name, pattern = SERIES[series]

    def fill(into: Path) -> None:
        suite = archive(suite_name, arch)
        package, release = suite.newest(pattern.format(arch=DEBIAN_ARCH[arch])).group(0, 1)
        split = package.startswith("linux-binary")
        with tempfile.TemporaryDirectory(dir=into) as name:
            tree = Path(name)
            suite.unpack([package] + ([f"linux-modules-{release}"] if split else []), tree)
            image = next((path for path in tree.rglob("vmlinuz*") if path.is_file()), None)
            if not image:
                raise FetchError(f"{package} holds no kernel")
            shutil.copy(image, into / "vmlinuz")
            (into / "modules").mkdir()
            for index, (module, data) in enumerate(modules_in_load_order(tree).items()):
                (into / "modules" / f"{index:02}-{module}.ko").write_bytes(data)
        (into / "release").write_text(release + "\n")

    return cached(f"kernel-{series}-{arch}", (pattern, MODULES), fill)
