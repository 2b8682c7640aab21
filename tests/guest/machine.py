# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What a test can do on a machine, the same for the host and for a guest."""

import abc
import contextlib
import os
import re
import signal
import socket
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterator

from . import schema
from .channel import Channel, ChannelError, Op, Reply

BOOT_SECONDS = 180
REQUEST_SECONDS = 60
CANCEL_SECONDS = 20
# How each format shows a figure that failed bpfprof's own check.
IMPLAUSIBLE = re.compile(r'.{0,300}(the figure cannot be right|code="implausible").{0,300}')


class MachineError(AssertionError):
    """The machine hung, crashed or logged a fault, or a test left something behind."""


@dataclass(frozen=True)
class Result:
    status: int
    out: str
    err: str

    def __str__(self) -> str:
        return f"--- stdout\n{shorten(self.out)}\n--- stderr\n{shorten(self.err)}"


def decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def shorten(text: str) -> str:
    text = text.rstrip().encode(errors="backslashreplace").decode()
    return text if len(text) <= 8000 else f"{text[:4000]}\n[...]\n{text[-4000:]}"


class Machine(abc.ABC):
    """Starts on first use, and again after a fault. Scripts run only inside a session()."""

    is_guest = False
    sanitized = False

    def __init__(self, name: str, arch: str, series: str) -> None:
        self.name = name
        self.arch = arch
        self.series = series
        # The scratch directory of the session, as the machine sees it.
        self.dir = ""
        # A test that provokes an impossible figure sets this. In any other, one is a failure.
        self.expects_implausible = False
        # A test whose fixture writes to its own code, or that pins a uprobe, sets this.
        self.expects_changed_code = False
        # The mark `methods` sets it: what every command for user functions is told to use.
        self.method = ""
        self._channel: Channel | None = None
        self._running = contextlib.ExitStack()
        self._log = Path()
        self._pid = 0

    @abc.abstractmethod
    def fetch(self) -> list[Path]:
        """Fills the cache with what the machine needs, and returns those directories."""

    @abc.abstractmethod
    def _command(self, temp: Path) -> list[str]:
        """The command whose standard input, a socket, leads to an agent."""

    @abc.abstractmethod
    def _faults(self) -> str:
        """Reports of faults that a script's status would not show."""

    def sh(self, script: str, timeout: float = 60, check: bool = True) -> Result:
        """Runs a POSIX shell script as root. With check, a status other than 0 is a failure."""
        __tracebackhide__ = True
        script = self._with_method(script)
        with self._talking() as channel:
            channel.send(Op.RUN, 0, os.fsencode(script))
            late = not channel.readable(timeout)
            if late:
                channel.send(Op.CANCEL)
            reply = channel.receive(Op.RUN, CANCEL_SECONDS)
        result = Result(reply.number, decode(reply.first), decode(reply.second))
        if late:
            raise AssertionError(f"{self.name}: not done in {timeout} s: {script}\n{result}")
        self._check_plausible(result.out + result.err)
        if check and result.status:
            raise AssertionError(f"{self.name}: status {result.status}: {script}\n{result}")
        return result

    def _with_method(self, script: str) -> str:
        if not self.method:
            return script
        return re.sub(r"\buprobe (profile|trace)\b(?!.*\bmethod )",
                      rf"\g<0> method {self.method}", script)

    def rows(self, script: str, timeout: float = 60, check: bool = True) -> Any:
        """Runs a script whose output is one JSON document that fits the schema, and parses it."""
        __tracebackhide__ = True
        result = self.sh(script, timeout, check)
        try:
            document = schema.parse(result.out)
        except ValueError as error:
            raise AssertionError(f"{self.name}: bad JSON ({error}): {script}\n{result}") from None
        return self.validate(document)

    def validate(self, document: Any) -> Any:
        __tracebackhide__ = True
        schema.validate(document)
        return document

    def put(self, name: str, content: str | bytes, mode: int = 0o644) -> None:
        self._file_request(Op.PUT, name, mode, os.fsencode(content))

    def copy(self, source: str | Path, name: str | None = None) -> None:
        """Copies a file of the host, with its mode, by default into the scratch directory."""
        path = Path(source)
        self.put(name or path.name, path.read_bytes(), path.stat().st_mode & 0o777)

    def read(self, name: str) -> str:
        return self._check_plausible(decode(self.read_bytes(name)))

    def read_bytes(self, name: str) -> bytes:
        return self._file_request(Op.GET, name).first

    @contextlib.contextmanager
    def session(self) -> Iterator["Machine"]:
        """A fresh scratch directory. What the scripts leave running is checked, then killed."""
        if not self._channel:
            self._start()
        self.expects_implausible = self.expects_changed_code = False
        self.dir = decode(self._request(Op.BEGIN).first)
        try:
            yield self
        finally:
            self._end_session()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """For long work outside the machine, during which an arm64 guest would spin."""
        yield

    def stop(self) -> None:
        self._channel = None
        self._running.close()

    def _check_plausible(self, text: str) -> str:
        __tracebackhide__ = True
        if not self.expects_implausible and ("cannot be right" in text or "implausible" in text):
            found = IMPLAUSIBLE.search(text)
            assert not found, f"{self.name}: bpfprof found a figure impossible: {found[0]}"
        return text

    def _start(self) -> None:
        temp = Path(self._running.enter_context(tempfile.TemporaryDirectory(prefix="bpfprof-")))
        self._log = temp / "log"
        ours, theirs = socket.socketpair()
        with theirs, open(self._log, "ab") as log:
            # A group of its own keeps a terminal's SIGINT from it, so it still cleans up.
            # In a session of its own it would have an autogroup, and `nice` would do nothing.
            process = subprocess.Popen(self._command(temp), stdin=theirs.fileno(),
                                       stdout=theirs.fileno(), stderr=log, preexec_fn=os.setpgrp)
        self._pid = process.pid
        self._running.callback(self._reap, process)
        self._channel = Channel(self._running.enter_context(ours))
        with self._talking() as channel:
            channel.receive(Op.READY, BOOT_SECONDS)

    def _reap(self, process: "subprocess.Popen[bytes]") -> None:
        # The host's agent sees its channel close, and needs a moment to kill what it started.
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0 if self.is_guest else CANCEL_SECONDS)
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _end_session(self) -> None:
        if not self._channel:
            return
        dirty, report, _ = self._request(Op.END)
        leftovers = [line for line in decode(report).splitlines()
                     if not (self.expects_changed_code and " differs from " in line)]
        faults = self._faults()
        if dirty or faults:
            self.stop()
        if faults:
            raise MachineError(f"{self.name} logged a fault:\n{shorten(faults)}")
        if leftovers:
            raise MachineError(f"{self.name} has leftovers:\n" + shorten("\n".join(leftovers)))

    @contextlib.contextmanager
    def _talking(self) -> Iterator[Channel]:
        if not self._channel:
            raise MachineError(f"{self.name} is not running")
        try:
            yield self._channel
        except ChannelError as error:
            log = decode(self._log.read_bytes())
            self.stop()
            raise MachineError(f"{self.name} {error}; its log:\n{shorten(log)}") from None
        except BaseException:
            # An interrupted exchange leaves the two ends out of step.
            self.stop()
            raise

    def _request(self, op: Op, number: int = 0, first: bytes = b"", second: bytes = b"") -> Reply:
        with self._talking() as channel:
            channel.send(op, number, first, second)
            return channel.receive(op, REQUEST_SECONDS)

    def _file_request(self, op: Op, name: str, mode: int = 0, data: bytes = b"") -> Reply:
        reply = self._request(op, mode, os.fsencode(name), data)
        if reply.number:
            raise OSError(reply.number, os.strerror(reply.number), name)
        return reply
