# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""COMMAND is held by ptrace where others run the file too, and runs as it does alone."""

import re

import pytest

from rows import counts, profile
from uprobes import Puppet

pytestmark = pytest.mark.methods("uprobe")

SPAN = "span {0}:%marked:begin {0}:%marked:end time"


@pytest.fixture
def shared(m):
    Puppet(m, "stranger").launch()


@pytest.mark.on("host", "arm64")
def test_signals_that_are_ignored_neither_end_a_wait_nor_put_off_its_timeout(m, shared):
    profile(m, "./app:work runs", """grep -c 'TracerPid:.0$' /proc/$$/status || :
        for call in epoll_wait epoll_pwait2 sigtimedwait handled; do waits $call; done""")
    assert m.read("out").split() == ["0", "0", "0", "EAGAIN", "EINTR"]


def test_leak_sanitizer_finds_a_leak(m, shared):
    result = m.sh("env -u ASAN_OPTIONS -u LSAN_OPTIONS leaks 2>alone; "
                  "bpfprof -j -o rows uprobe profile leaks:work libc:write runs -- "
                  "env -u ASAN_OPTIONS -u LSAN_OPTIONS leaks", check=False)
    assert "7 byte(s) leaked" in m.read("alone") and "7 byte(s) leaked" in result.err
    assert "missed_process" not in m.read("rows")


def test_strace_traces_its_child(m, shared):
    profile(m, "./app:work runs", "./app work 5; strace -o calls -e trace=exit_group true")
    assert "exit_group(0)" in m.read("calls") and m.rows("cat rows")[0]["run_cnt"] == 5


@pytest.mark.parametrize(("file", "program"), [("marked_lld", "marked_lld"),
                                               ("$FIXTURES/libmarked_lld.so", "marked_lld_user")])
def test_semaphores_in_the_last_page_of_relro_are_raised(m, file, program):
    [row] = profile(m, SPAN.format(file), f"{program} threads 5; {program} threads 10")
    assert counts(row) == (60, 60, {})


def test_such_a_semaphore_gives_no_zero_where_nothing_holds_the_process(m):
    m.sh("cp $FIXTURES/marked_lld app")
    result = m.sh(f"bpfprof -j uprobe profile {SPAN.format('./app')} pid all -- ./app threads 1",
                  check=False)
    # The periodic check may by chance raise it in time.
    assert re.search(r'semaphore|"run_cnt": ?4,', result.out + result.err), result
