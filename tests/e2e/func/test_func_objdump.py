# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The probes planned for every function of three real libraries, checked against binutils."""

import bisect
import json
import re
import subprocess

import pytest

from guest import layout

JUMPS = {"jmp", "b", "br"}
PREFIXES = {"rep", "repz", "bnd", "notrack"}
BRANCH = re.compile(r"(?:j\w+|b|b\.\w+|[ct]bn?z)$")


def run(arch, tool, *words):
    prefix = "" if arch == layout.HOST_ARCH else f"{layout.triplet(arch)}-"
    return subprocess.run([prefix + tool, *words], capture_output=True, text=True).stdout


def destination(name, operands):
    direct = BRANCH.match(name) and "*" not in operands and re.search(r"([0-9a-f]+) <", operands)
    return int(direct[1], 16) if direct else None


class Disassembly:
    """Debian's libraries have their code at addresses that equal its file offsets."""

    def __init__(self, arch, path):
        segment = re.search(r"LOAD +(\w+) (\w+) .* R E", run(arch, "readelf", "-lW", path))
        assert int(segment[1], 16) == int(segment[2], 16)
        self.insns = {}
        text = run(arch, "objdump", "-dz", "--no-show-raw-insn", path)
        for address, words in re.findall(r"^ *([0-9a-f]+):\t(.+)", text, re.MULTILINE):
            first, _, rest = words.replace("\t", " ").partition(" ")
            if first in PREFIXES:
                first, _, rest = rest.strip().partition(" ")
            self.insns[int(address, 16)] = (first, rest)
        self.addresses = sorted(self.insns)
        frames = run(arch, "readelf", "--debug-dump=frames,no-follow-links", path)
        self.ends = {int(start, 16): int(end, 16)
                     for start, end in re.findall(r"FDE .* pc=(\w+)\.\.(\w+)", frames)}
        self.stubs = [range(int(start, 16), int(start, 16) + int(size, 16)) for start, size in
                      re.findall(r"\.plt\S* +PROGBITS +(\w+) \w+ (\w+)",
                                 run(arch, "readelf", "-SW", path))]

    def body(self, start):
        low, high = (bisect.bisect_left(self.addresses, at) for at in (start, self.ends[start]))
        return [(at, *self.insns[at]) for at in self.addresses[low:high]]

    def is_stub(self, address):
        return any(address in stubs for stubs in self.stubs)

    def live(self, start):
        """A function's instructions, less those of hand-written code that nothing leads to."""
        body = self.body(start)
        if any(name in ("call", "bl", "br") or "*" in operands for _, name, operands in body):
            return body
        index = {at: i for i, (at, _, _) in enumerate(body)}
        reached, pending = set(), [0]
        while pending:
            i = pending.pop()
            if i is not None and i < len(body) and i not in reached:
                reached.add(i)
                _, name, operands = body[i]
                pending.append(index.get(destination(name, operands)))
                pending.append(None if name in JUMPS | {"ret"} else i + 1)
        return [body[i] for i in reached]

    def missing(self, start, sites, seen):
        """The ways out of a function, and of those that it jumps to, that have no site."""
        seen.add(start)
        for at, name, operands in self.live(start):
            to = destination(name, operands)
            if at in sites or to in sites:
                continue
            if name == "ret" or (to and self.is_stub(to)):
                yield at
            elif to in self.ends and to not in seen:
                yield from self.missing(to, sites, seen)


def check(arch, path, targets):
    code = Disassembly(arch, path)
    wrong = []
    compared = 0
    for target in targets:
        if target["probe"] == "none":
            continue
        entry = code.insns.get(target["entry"]["offset"], ("no boundary",))[0]
        if entry in ("no boundary", "lock") or (arch == "x86_64" and entry[0] in "vk"):
            wrong.append((target["name"], "entry", entry))
        for site in target["sites"]:
            name = code.insns.get(site["offset"], ("no boundary",))[0]
            fits = {"ret": name == "ret", "loop": bool(BRANCH.match(name)),
                    "jump": name in JUMPS or (name != "no boundary" and (
                        code.is_stub(site["offset"]) or site["offset"] in code.ends))}
            if not fits[site["kind"]]:
                wrong.append((target["name"], site, name))
        if target["probe"] == "full" and target["offset"] in code.ends:
            compared += 1
            sites = {site["offset"] for site in target["sites"]}
            wrong += [(target["name"], "no site at", hex(at))
                      for at in code.missing(target["offset"], sites, set())]
    assert not wrong
    assert compared > 1500 and compared > 0.98 * len(targets)


def check_library(m, name, tmp_path):
    targets = json.loads(m.sh(f"bpfprof -j uprobe list '{name}:*'").out)
    path = targets[0]["binary"]
    if m.is_guest:
        (tmp_path / name).write_bytes(m.read_bytes(path))
        path = tmp_path / name
    check(m.arch, path, targets)


@pytest.mark.on("host", "arm64-6.12")
def test_exits_of_libc_agree_with_objdump(m, tmp_path):
    check_library(m, "libc", tmp_path)


@pytest.mark.parametrize("name", ["libstdc++", "libcrypto"])
def test_exits_of_other_libraries_agree_with_objdump(m, name, tmp_path):
    check_library(m, name, tmp_path)
