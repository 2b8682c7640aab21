# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Packets, and capture files in the forms that tcpdump and Wireshark write."""

import struct

ETHERNET, RAW_IP, LOOPBACK, COOKED, COOKED2, WIFI = 1, 101, 0, 113, 276, 105


def udp(port: int, size: int = 60) -> bytes:
    """An Ethernet frame of SIZE bytes."""
    ip = struct.pack("!BBHIBBH4B4B", 0x45, 0, size - 14, 0, 64, 17, 0, 192, 0, 2, 1, 192, 0, 2, 2)
    frame = bytes.fromhex("020000000002 020000000001 0800") + ip
    return (frame + struct.pack("!4H", 1024, port, size - 34, 0)).ljust(size, b"\0")


def relink(frame: bytes, link: int) -> bytes:
    source, protocol = frame[6:12], frame[12:14]
    header = {
        LOOPBACK: struct.pack("<I", 2),
        RAW_IP: b"",
        COOKED: struct.pack("!3H8s", 0, 1, 6, source) + protocol,
        COOKED2: protocol + struct.pack("!HIHBB8s", 0, 2, 1, 0, 6, source),
    }.get(link, frame[:14])
    return header + frame[14:]


def pcap(frames: list[bytes], link: int = ETHERNET, order: str = "<", nano: bool = False,
         snap: int = 262144) -> bytes:
    parts = [struct.pack(f"{order}IHH4I", 0xa1b23c4d if nano else 0xa1b2c3d4, 2, 4, 0, 0, snap,
                         link)]
    for data in (relink(frame, link) for frame in frames):
        parts += [struct.pack(f"{order}4I", 1, 2, len(data[:snap]), len(data)), data[:snap]]
    return b"".join(parts)


def block(kind: int, body: bytes) -> bytes:
    body += b"\0" * (-len(body) % 4)
    return struct.pack("<II", kind, len(body) + 12) + body + struct.pack("<I", len(body) + 12)


def merged(frames: list[bytes], links: list[tuple[int, int]]) -> bytes:
    """A pcapng file with the frames once for each link type and snap length.

    It has nanosecond times, and statistics at the end.
    """
    parts = [block(0x0a0d0d0a, struct.pack("<IHHq", 0x1a2b3c4d, 1, 0, -1))]
    parts += [block(1, struct.pack("<HHIHHB3xI", link, 0, snap, 9, 1, 9, 0))
              for link, snap in links]
    for frame in frames:
        for index, (link, _) in enumerate(links):
            data = relink(frame, link)
            parts.append(block(6, struct.pack("<5I", index, 0, 1, len(data), len(data)) + data))
    return b"".join(parts) + block(5, struct.pack("<3I", 0, 0, 2))


def pcapng(frames: list[bytes], link: int = ETHERNET, snap: int = 262144) -> bytes:
    return merged(frames, [(link, snap)])
