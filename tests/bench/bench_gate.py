# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""How often `prog bench ... threshold 5%` is right, and how long it takes.

The slower build of each program is its object with instructions added. gate_clock, which shares no
code with bpfprof, says how many make 15% more time.
"""

import argparse
import base64
import json
import statistics
import struct
import time
from typing import Any

import guest
from captures import pcap, udp
from table import Table

DATAPATH = "$FIXTURES/gate_datapath.bpf.o"
# The title, the object, the program that is run, the one that is padded, and gate_clock's mode.
PROGRAMS = [("tail call", DATAPATH, "entry", "callee", "repeat"),
            ("flow table", DATAPATH, "flows", "flows", "flows"),
            ("ring buffer", DATAPATH, "ring", "ring", "repeat"),
            ("xdp-filter", "/usr/lib/*/bpf/xdpfilt_alw_all.o", *["xdpfilt_alw_all"] * 2, "repeat")]
MORE = 0.15
LOADS = 20
STATUS_THRESHOLD = 3
SECTION, SYMBOL, INSN = map(struct.Struct, ("<IIQQQQIIQQ", "<IBBHQQ", "<BBhi"))
SYMTAB, JUMP, MOVE, LOAD_64 = 2, 0x05, 0xb7, 0x18


def begin_with(image: bytes, name: str, added: bytes) -> bytes:
    """The object in which the program NAME, alone in its section, first runs these instructions.

    They go after its end, with its first instruction, so that no relocation moves.
    """
    out = bytearray(image)
    table, = struct.unpack_from("<Q", image, 40)
    count, = struct.unpack_from("<H", image, 60)
    sections = [list(SECTION.unpack_from(image, table + i * SECTION.size)) for i in range(count)]
    _, _, _, _, first, size, names, *_ = next(each for each in sections if each[1] == SYMTAB)
    place = next(at for at in range(first, first + size, SYMBOL.size) if image.startswith(
        f"{name}\0".encode(), sections[names][4] + SYMBOL.unpack_from(image, at)[0]))
    *head, index, start, size = SYMBOL.unpack_from(image, place)
    section = sections[index]
    code = image[section[4]:section[4] + section[5]]
    assert (start, size) == (0, len(code)) and code[0] != LOAD_64
    tail = added + code[:INSN.size]
    code = INSN.pack(JUMP, 0, size // INSN.size - 1, 0) + code[INSN.size:] + tail
    code += INSN.pack(JUMP, 0, -(len(code) // INSN.size), 0)
    out += bytes(-len(out) % INSN.size)
    section[4:6] = len(out), len(code)
    SECTION.pack_into(out, table + index * SECTION.size, *section)
    SYMBOL.pack_into(out, place, *head, index, 0, len(code))
    return bytes(out + code)


def rise(m: guest.Machine, name: str, mode: str) -> float:
    """How much more time new.o takes than old.o, beyond an empty program's, by gate_clock."""
    empty = "xdp_0" if name.startswith("xdp") else "tc_0"
    baseline = statistics.median(map(float, m.sh(
        f"gate_clock {mode} 3 {empty} $FIXTURES/known.bpf.o").out.split()))
    lines = m.sh(f"gate_clock {mode} {LOADS} {name} old.o new.o", timeout=300).out.splitlines()
    return statistics.median((float(new) - float(old)) / (float(old) - baseline)
                             for old, new in map(str.split, lines))


def make_slower(m: guest.Machine, image: bytes, name: str, padded: str, mode: str) -> float:
    """Writes new.o, and returns its rise, measured anew since the search may end by luck."""
    low, high, count = 0, None, 100
    for _ in range(8):
        m.put("new.o", begin_with(image, padded, INSN.pack(MOVE, 0, 0, 1) * count))
        found = rise(m, name, mode)
        if abs(found - MORE) <= MORE / 10:
            break
        low, high = (count, high) if found < MORE else (low, count)
        count = (low + high) // 2 if high else round(count * MORE / max(found, MORE / 3))
    return rise(m, name, mode)


def attempt(m: guest.Machine, words: str) -> tuple[bool, dict[str, Any], float]:
    """Whether the gate failed, its row, and the seconds taken."""
    began = time.monotonic()
    result = m.sh(f"bpfprof -j prog bench {words} time threshold 5%", check=False)
    seconds = time.monotonic() - began
    assert result.status in (0, STATUS_THRESHOLD), result
    return result.status == STATUS_THRESHOLD, json.loads(result.out)[0], seconds


def add_program(m: guest.Machine, table: Table, tries: int, program: tuple[str, ...]) -> None:
    title, path, name, padded, mode = program
    image = base64.b64decode(m.sh(f"cp {path} old.o; base64 old.o").out)
    table.add(f"{title}: more time, by gate_clock", 100 * make_slower(m, image, name, padded, mode),
              "%", at_least=80 * MORE, at_most=120 * MORE)
    words = f"{'data_in flows' if mode == 'flows' else ''} old.o:{name}"
    slower, same = ([attempt(m, f"{words} {new}") for _ in range(tries)]
                    for new in ("new.o", "old.o"))
    table.add(f"{title}: more time, by bpfprof",
              100 * statistics.median(row["change"] for _, row, _ in slower), "%")
    table.add(f"{title}: caught", sum(failed for failed, _, _ in slower), f"of {tries}",
              at_least=tries * 19 / 20)
    table.add(f"{title}: against itself, a clear verdict",
              sum(row["verdict"] != "unclear" for _, row, _ in same), f"of {tries}",
              at_most=tries / 20)
    table.add(f"{title}: longest try", max(seconds for _, _, seconds in slower + same), "s",
              at_most=5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tries", type=int, default=20)
    parser.add_argument("--only", default="", help="a part of a program's title")
    options = parser.parse_known_args()[0]
    with guest.start("host") as m, Table("A gate at threshold 5%", "host") as table:
        m.put("flows", pcap([udp(port) for port in range(1000)]))
        for program in PROGRAMS:
            if options.only in program[0]:
                add_program(m, table, options.tries, program)


if __name__ == "__main__":
    main()
