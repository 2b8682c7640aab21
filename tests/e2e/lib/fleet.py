# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What the tests of `serve`, `top` and the Prometheus format share."""

import contextlib
import http.client
import json
import re
import secrets
from dataclasses import dataclass

from guest import Machine
from jobs import PATIENCE_SECONDS, Job, await_success, until
from rows import every_run


def unique_prefix() -> str:
    """For names that no other program on the machine has."""
    return f"f{secrets.token_hex(2)}_"


class Held:
    """Programs that a process of their own holds: see fleet_hold.c."""

    def __init__(self, m: Machine, name: str, *, count: int = 1, work: int = 0, runs: int = 0,
                 mode: str = "") -> None:
        self.m = m
        words = m.sh(f"fleet_hold '{name}' {count} {work} {runs} {mode}").out.split()
        self.pid, *self.ids = map(int, words)
        self.id = self.ids[0]

    def drop(self) -> None:
        self.m.sh(f"kill {self.pid}")


def run_program(m: Machine, selector: str, runs: int) -> None:
    m.put("packet", bytes(64))
    m.sh(f"bpftool prog run {selector} data_in packet repeat {runs}")


def is_loaded(m: Machine, prog_id: int) -> bool:
    return m.sh(f"bpftool prog show id {prog_id}", check=False).status == 0


@dataclass
class Sample:
    name: str
    labels: dict[str, str]
    value: float


class Metrics:
    """Prometheus's text format."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.samples = [
            Sample(name, dict(re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', labels)), float(value))
            for name, labels, value in re.findall(r"^(\w+)(\{.*\}|) (\S+)$", text, re.MULTILINE)]

    def find(self, family: str, **labels: str) -> list[Sample]:
        return [sample for sample in self.samples
                if sample.name == family and labels.items() <= sample.labels.items()]

    def value(self, family: str, **labels: str) -> float | None:
        """Of the one sample that fits, or None."""
        found = self.find(family, **labels)
        assert len(found) <= 1, self.text
        return found[0].value if found else None

    def counters(self) -> dict[str, float]:
        return {f"{sample.name}{sample.labels}": sample.value for sample in self.samples
                if sample.name.endswith(("_total", "_bucket", "_sum", "_count"))}


class Exporter(Job):
    """`bpfprof serve` on a free port of the loopback interface."""

    def __init__(self, m: Machine, words: str, launcher: str = "bpfprof") -> None:
        words = every_run(words) if "method fentry" in words else words
        super().__init__(m, f"{launcher} serve listen 127.0.0.1:0 {words}")
        until(lambda: "/metrics\n" in self.err() or self.ended(), self.err)
        match = re.search(r"serving on http://127\.0\.0\.1:(\d+)/", self.err())
        assert match, self.err()
        self.port = int(match[1])
        self.latest: Metrics | None = None
        self.has_budget = "budget" in words.split()

    def get(self, path: str) -> str:
        return fetch(self.m, self.port, path)

    def scrape(self) -> Metrics:
        """Also checks that no counter has fallen or gone since the last scrape."""
        metrics = Metrics(self.get("/metrics"))
        now = metrics.counters()
        for series, value in self.latest.counters().items() if self.latest else ():
            # A count of 0 gives way to none once only bursts see the target.
            assert now.get(series, 0 if self.has_budget else -1) >= value, series
        self.latest = metrics
        return metrics

    def await_value(self, family: str, value: float | None, **labels: str) -> Metrics:
        __tracebackhide__ = True
        until(lambda: self.scrape().value(family, **labels) == value,
              lambda: f"{self.scrape().text}\n{self.err()}")
        assert self.latest
        return self.latest


def fetch(m: Machine, port: int, path: str) -> str:
    if m.is_guest:
        return m.sh(f"wget -q -O - http://127.0.0.1:{port}{path}").out
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)
    with contextlib.closing(connection):
        connection.request("GET", path)
        reply = connection.getresponse()
        body = reply.read().decode()
    assert reply.status == 200, body
    return body


def probe_memory(m: Machine, count: int, one_at_a_time: bool) -> int:
    """The bytes of maps and programs that `serve method fentry` holds for `count` programs."""
    if not one_at_a_time:
        m.sh(f"progtool copies known many tc_50 {count} many_")
    exporter = Exporter(m, "name 'many_*' method fentry time")
    for number in range(1, count + 1) if one_at_a_time else [count]:
        if one_at_a_time:
            m.sh(f"progtool copies known many tc_50 1 many_{number}_")
        await_success(m, f"sleep 0.3; wget -q -O - http://127.0.0.1:{exporter.port}/metrics |"
                         f" grep -c '^bpfprof_target_info.*\"fentry' | grep -x {number}",
                      exporter.err)
    # By its descriptors, since the kernel frees what calibration used only a moment later.
    held = set(re.findall(r"^(map|prog)_id:\s*(\d+)", m.sh(
        f"cat /proc/{exporter.pid}/fdinfo/*", check=False).out, re.MULTILINE))
    programs = [each for each in json.loads(m.sh("bpftool -j prog show").out)
                if ("prog", str(each["id"])) in held and not each["name"].startswith("many_")]
    assert len(programs) >= 2 * count
    held |= {("map", str(used)) for each in programs for used in each.get("map_ids", [])}
    maps = [each for each in json.loads(m.sh("bpftool -j map show").out)
            if ("map", str(each["id"])) in held]
    assert exporter.stop() == 0
    m.sh("rm -r /sys/fs/bpf/many")
    return sum(each["bytes_memlock"] for each in programs + maps)


def check_with_promtool(m: Machine, text: str) -> None:
    m.put("checked.prom", text)
    assert "bpfprof_runs_total" in text
    m.sh("promtool check metrics <checked.prom")
