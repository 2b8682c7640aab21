# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""budget_client.py KIND SOCKET FILE: the same batch of requests, again and again, for two minutes.

FILE holds the number of batches so far. Each that took over 5 ms is printed: when, and how long.
"""

import mmap
import socket
import ssl
import struct
import sys
import time

BATCH = 32
SECONDS = 120
STATEMENT = b"SELECT sum(n) FROM generate_series(1, 500) n;\0"
# What is sent, and what the replies have so many times.
BATCHES = {
    "redis": (b"SET key value\r\nLRANGE list 0 99\r\n" * BATCH, b"+OK", BATCH),
    "memcached": (b"set key 0 0 5\r\nvalue\r\nget key\r\n" * BATCH, b"END", BATCH),
    "nginx": (b"GET / HTTP/1.1\r\nHost: bench\r\n\r\n" * BATCH, b"200 OK", BATCH),
    "node": (b"work\n", b"done", 1),
    "postgres": ((b"Q" + struct.pack("!I", 4 + len(STATEMENT)) + STATEMENT) * 4, b"Z\0\0\0\5", 4),
}
LOGIN = b"\0\3\0\0user\0postgres\0\0"
OPENINGS = {
    "redis": (b"RPUSH list" + b" item" * 100 + b"\r\n", b":", 1),
    "postgres": (struct.pack("!I", 4 + len(LOGIN)) + LOGIN, b"Z\0\0\0\5", 1),
}


def exchange(peer: socket.socket, request: bytes, mark: bytes, times: int) -> None:
    peer.sendall(request)
    replies = b""
    while replies.count(mark) < times:
        more = peer.recv(1 << 16)
        if not more:
            sys.exit("the server has closed the connection")
        replies += more


def main(kind: str, path: str, counter: str) -> None:
    peer = socket.socket(socket.AF_UNIX)
    peer.connect(path)
    if kind == "nginx":
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations("cert.pem")
        peer = context.wrap_socket(peer, server_hostname="bench")
    if kind in OPENINGS:
        exchange(peer, *OPENINGS[kind])
    with open(counter, "w+b", buffering=0) as file:
        file.write(b"%19d\n" % 0)
        shown = mmap.mmap(file.fileno(), 0)
    batches, last = 0, time.time()
    end = last + SECONDS
    while last < end:
        exchange(peer, *BATCHES[kind])
        batches += 1
        shown[:19] = b"%19d" % batches
        now = time.time()
        if now - last > 0.005:
            print(now, now - last, flush=True)
        last = now


if __name__ == "__main__":
    main(*sys.argv[1:])
