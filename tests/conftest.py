# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Runs the end-to-end tests on one machine. Documentation/bpfprof-testing.rst has the interface."""

import os
from typing import Iterator

import pytest

import guest

PLACES = {*guest.MACHINES, *(name.split("-")[0] for name in guest.GUESTS)}
# run.py passes these lines on at once.
FAILED_PREFIX = "has failed: "


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--machine", default="host", choices=guest.MACHINES)
    parser.addoption("--sanitized", action="store_true", help="use the ASan and UBSan build")
    parser.addoption("--update-golden", action="store_true", help="write the golden files anew")


def runs_on(item: pytest.Item, machine: str) -> bool:
    """The mark nearest to the test decides. An architecture stands for its guests from 6.1 on."""
    mark = item.get_closest_marker("on")
    places = set(mark.args) if mark else {"host"}
    if not places or places - PLACES:
        raise pytest.UsageError(f"{item.nodeid}: on() takes some of {', '.join(sorted(PLACES))}")
    arch, _, series = machine.partition("-")
    return machine in places or (arch in places and series != "5.10")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    machine = config.getoption("machine")
    config.hook.pytest_deselected(items=[item for item in items if not runs_on(item, machine)])
    items[:] = [item for item in items if runs_on(item, machine)]


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if report.failed:
        print(f"\n{FAILED_PREFIX}{report.nodeid}", flush=True)


@pytest.fixture(scope="session")
def machine(pytestconfig: pytest.Config) -> Iterator[guest.Machine]:
    chosen = guest.create(pytestconfig.getoption("machine"), pytestconfig.getoption("sanitized"))
    if not chosen.is_guest and os.geteuid() != 0:
        pytest.skip("tests on the host need root")
    yield chosen
    chosen.stop()


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    mark = metafunc.definition.get_closest_marker("methods")
    if mark and len(mark.args) > 1:
        metafunc.parametrize("m", mark.args, indirect=True)


@pytest.fixture
def m(machine: guest.Machine, request: pytest.FixtureRequest) -> Iterator[guest.Machine]:
    mark = request.node.get_closest_marker("methods")
    machine.method = getattr(request, "param", mark.args[0] if mark and mark.args else "")
    with machine.session():
        yield machine
