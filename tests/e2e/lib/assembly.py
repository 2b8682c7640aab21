# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""BPF code without a compiler: instructions, object files, and a plain walk that counts them."""

import operator
import struct
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Callable, NamedTuple

LD, LDX, ST, STX, ALU, JMP, JMP32, ALU64 = range(8)
BY_REGISTER, MEMORY = 0x08, 0x60
SIZES = {0x00: 4, 0x08: 2, 0x10: 1, 0x18: 8}
ADD, SUB, MUL, OR, AND, LSH, RSH, NEG, XOR, MOV, ARSH, END = (
    0x00, 0x10, 0x20, 0x40, 0x50, 0x60, 0x70, 0x80, 0xa0, 0xb0, 0xc0, 0xd0)
JA, JEQ, JGT, JGE, JSET, JNE, JSGT, JSGE, CALL, EXIT, JLT, JLE, JSLT, JSLE = range(0, 0xe0, 0x10)
LOAD_64 = 0x18
MAP_LOOKUP, NUMA_NODE = 1, 42

ARITHMETIC: dict[int, Callable[[int, int], int]] = {
    ADD: operator.add, SUB: operator.sub, MUL: operator.mul, OR: operator.or_, AND: operator.and_,
    LSH: operator.lshift, RSH: operator.rshift, ARSH: operator.rshift, XOR: operator.xor,
    NEG: lambda a, b: -a, MOV: lambda a, b: b}
CONDITIONS: dict[int, Callable[[int, int], object]] = {
    JA: lambda a, b: True, JEQ: operator.eq, JNE: operator.ne, JSET: operator.and_,
    JGT: operator.gt, JGE: operator.ge, JLT: operator.lt, JLE: operator.le,
    JSGT: operator.gt, JSGE: operator.ge, JSLT: operator.lt, JSLE: operator.le}


class Insn(NamedTuple):
    code: int
    dst: int = 0
    src: int = 0
    off: int = 0
    imm: int = 0
    symbol: str = ""  # the function that it calls, or the map that it loads

    def pack(self) -> bytes:
        return struct.pack("<BBhi", self.code, self.src << 4 | self.dst, self.off, self.imm)


Functions = dict[str, list[Insn]]


def call(function: str) -> Insn:
    return Insn(JMP | CALL, src=1, imm=-1, symbol=function)


def read_port(register: int) -> list[Insn]:
    """For XDP: loads the low byte of the UDP port, or returns 0. That takes 6 instructions."""
    return [Insn(LDX | MEMORY, 2, 1, 0), Insn(LDX | MEMORY, 3, 1, 4),
            Insn(ALU64 | MOV | BY_REGISTER, 4, 2), Insn(ALU64 | ADD, 4, imm=38),
            Insn(JMP | JLE | BY_REGISTER, 4, 3, 2), Insn(ALU64 | MOV, 0), Insn(JMP | EXIT),
            Insn(LDX | MEMORY | 0x10, register, 2, 37)]


def object_file(programs: Functions, subprograms: Functions | None = None) -> bytes:
    """XDP programs, without BTF."""
    code = {"xdp": programs, ".text": subprograms or {}}
    order = [*code[".text"], *programs]
    names = ["", *code, ".symtab", ".strtab", "license", *(".rel" + name for name in code)]
    strings = "\0".join(names + order) + "\0"
    contents = {"": b"", ".strtab": strings.encode(), "license": b"GPL\0"}
    symbols = {}
    for section, functions in code.items():
        text, relocations = bytearray(), b""
        for name, insns in functions.items():
            symbols[name] = struct.pack("<IBBHQQ", strings.index(f"\0{name}\0") + 1,
                                        0x12 if name in programs else 0x02, 0,
                                        names.index(section), len(text), 8 * len(insns))
            for insn in insns:
                if insn.symbol:
                    relocations += struct.pack("<QII", len(text), 10, order.index(insn.symbol) + 1)
                text += insn.pack()
        contents |= {section: bytes(text), ".rel" + section: relocations}
    contents[".symtab"] = bytes(24) + b"".join(symbols[name] for name in order)

    # The type, flags, link, info and size of an entry.
    kinds = {"xdp": (1, 6, 0, 0, 0), ".text": (1, 6, 0, 0, 0), ".strtab": (3, 0, 0, 0, 0),
             ".symtab": (2, 0, 4, len(code[".text"]) + 1, 24), "license": (1, 3, 0, 0, 0),
             ".relxdp": (9, 0, 3, 1, 16), ".rel.text": (9, 0, 3, 2, 16)}
    body, headers = b"", bytes(64)
    for name in names[1:]:
        kind, flags, link, info, entry = kinds[name]
        headers += struct.pack("<IIQQQQIIQQ", strings.index(f"\0{name}\0") + 1, kind, flags, 0,
                               64 + len(body), len(contents[name]), link, info, 8, entry)
        body += contents[name] + bytes(-len(contents[name]) % 8)
    return struct.pack("<4s4B8xHHIQQQI6H", b"\x7fELF", 2, 1, 1, 0, 1, 247, 1, 0, 0, 64 + len(body),
                       0, 64, 0, 0, 64, len(names), names.index(".strtab")) + body + headers


def read_section(image: bytes, wanted: str) -> list[Insn]:
    """The code in one section of an object file, with the names of the maps that it loads."""
    start, count, names_at = struct.unpack_from("<Q12xHH", image, 40)
    headers = [struct.unpack_from("<I20xQQ", image, start + 64 * i) for i in range(count)]

    def text(at: int) -> str:
        return image[headers[names_at][1] + at:].partition(b"\0")[0].decode()

    sections = {text(name): image[at:at + size] for name, at, size in headers}
    symbols = [text(name) for name, in struct.iter_unpack("<I20x", sections[".symtab"])]
    loads = {at // 8: symbols[symbol]
             for at, symbol in struct.iter_unpack("<Q4xI", sections.get(".rel" + wanted, b""))}
    return [Insn(code, registers & 15, registers >> 4, off, imm, loads.get(i, ""))
            for i, (code, registers, off, imm)
            in enumerate(struct.iter_unpack("<BBhi", sections[wanted]))]


def signed(value: int, bits: int) -> int:
    return value - (value >> bits - 1 << bits)


@dataclass
class Walk:
    """One run of an XDP program. `lookup` gets a map and the 4 bytes at the key, for its value."""

    functions: Functions
    lookup: Callable[[str, int], bytes | None] = lambda name, key: None
    instructions: int = 0
    helper_calls: int = 0
    by_function: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    slots: list[int] = field(default_factory=list)
    memory: dict[int, int] = field(default_factory=dict)
    maps: list[str] = field(default_factory=list)
    top: int = 0x10000

    def allocate(self, data: bytes) -> int:
        self.top += 0x10000
        self.memory.update(enumerate(data, self.top))
        return self.top

    def load(self, address: int, size: int) -> int:
        return int.from_bytes(bytes(self.memory.get(address + i, 0) for i in range(size)), "little")

    def run(self, name: str, packet: bytes) -> int:
        data = self.allocate(packet)
        context = self.allocate(struct.pack("<II16x", data, data + len(packet)))
        return signed(self.enter(name, [context, 0, 0, 0, 0]) % 2**32, 32)

    def helper(self, number: int, r: list[int]) -> int:
        self.helper_calls += 1
        assert number in (MAP_LOOKUP, NUMA_NODE)
        value = self.lookup(self.maps[r[1]], self.load(r[2], 4)) if number == MAP_LOOKUP else None
        return 0 if value is None else self.allocate(value)

    def enter(self, name: str, arguments: list[int]) -> int:
        r = [0, *arguments, 0, 0, 0, 0, self.allocate(b"") + 512]
        insns, at = self.functions[name], 0
        while True:
            code, dst, src, off, imm, symbol = insns[at]
            self.slots.append(at)
            at += 1
            self.instructions += 1
            self.by_function[name] += 1
            kind, op = code & 7, code & 0xf0
            bits = 32 if kind in (ALU, JMP32) else 64
            a, b = r[dst] % 2**bits, (r[src] if code & BY_REGISTER else imm) % 2**bits
            if code == JMP | EXIT:
                return r[0]
            if code == JMP | CALL:
                r[0] = self.enter(symbol, r[1:6]) if symbol else self.helper(imm, r)
            elif code == LOAD_64:
                r[dst] = len(self.maps) if symbol else insns[at].imm % 2**32 << 32 | imm % 2**32
                self.maps.append(symbol)
                at += 1
            elif kind == LDX:
                r[dst] = self.load(r[src] + off, SIZES[code & 0x18])
            elif kind in (ST, STX):
                assert code & 0xe0 == MEMORY
                value = (r[src] if kind == STX else imm % 2**64).to_bytes(8, "little")
                self.memory.update(enumerate(value[:SIZES[code & 0x18]], r[dst] + off))
            elif kind in (JMP, JMP32):
                if op in (JSGT, JSGE, JSLT, JSLE):
                    a, b = signed(a, bits), signed(b, bits)
                at += off if CONDITIONS[op](a, b) else 0
            elif op == END:
                r[dst] = int.from_bytes((r[dst] % 2**imm).to_bytes(imm // 8, "little"),
                                        "big" if code & BY_REGISTER else "little")
            else:
                r[dst] = ARITHMETIC[op](signed(a, bits) if op == ARSH else a, b) % 2**bits


def ladder(length: int, every: int = 10, far: bool = False) -> list[Insn]:
    """About LENGTH instructions in short blocks. With `far`, port 0 jumps over all of them."""
    rung = [Insn(ALU64 | ADD, 0, imm=1)] * (every - 1) + [Insn(JMP | JA)]
    body = rung * (length // every)
    skip = [Insn(JMP | JEQ, 6, off=len(body) if far else len(rung))]
    return [*read_port(6), Insn(ALU64 | MOV, 0), *skip, *body, Insn(ALU64 | MOV, 0, imm=2),
            Insn(JMP | EXIT)]
