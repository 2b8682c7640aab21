# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The messages that pass between a test and agent.c."""

import enum
import select
import socket
import struct
from typing import NamedTuple

HEADER = struct.Struct("<IiII")
# How long a message that has begun may stall.
STALL_SECONDS = 60


class Op(enum.IntEnum):
    READY = 0
    BEGIN = 1
    END = 2
    RUN = 3
    CANCEL = 4
    PUT = 5
    GET = 6


class Reply(NamedTuple):
    number: int
    first: bytes
    second: bytes


class ChannelError(Exception):
    """The agent is gone, silent or out of step."""


class Channel:
    def __init__(self, sock: socket.socket) -> None:
        self.sock = sock
        sock.settimeout(STALL_SECONDS)

    def send(self, op: Op, number: int = 0, first: bytes = b"", second: bytes = b"") -> None:
        try:
            self.sock.sendall(HEADER.pack(op, number, len(first), len(second)) + first + second)
        except OSError as error:
            raise ChannelError(f"takes no more requests ({error})") from None

    def readable(self, timeout: float) -> bool:
        return bool(select.select([self.sock], [], [], timeout)[0])

    def receive(self, op: Op, timeout: float) -> Reply:
        if not self.readable(timeout):
            raise ChannelError(f"did not answer {op.name} in {timeout} s")
        got, number, first, second = HEADER.unpack(self._read(HEADER.size))
        if got != op:
            raise ChannelError(f"lost its session during {op.name}")
        return Reply(number, self._read(first), self._read(second))

    def _read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            try:
                chunk = self.sock.recv(min(size - len(data), 1 << 20))
            except OSError as error:
                raise ChannelError(f"stopped answering ({error})") from None
            if not chunk:
                raise ChannelError("stopped")
            data += chunk
        return bytes(data)
