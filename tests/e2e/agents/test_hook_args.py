# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""by_arg for the programs whose hooks give them arguments."""

import json

import pytest

from programs import pinned
from rows import entries, note_text, profile

RENAMES = "for name in a b b c c c; do printf $name >/proc/$$/comm; done"


@pytest.mark.on("x86_64-5.10", "arm64-newest")
def test_a_tracepoints_argument_is_read_by_number_and_by_name(m):
    m.sh("progtool attach hooks raw on_raw")
    for arg in ("2:str", "comm"):
        [row] = profile(m, f"{pinned('raw/on_raw')} by_arg {arg} time", RENAMES)
        assert entries(row, "by_arg").items() >= {"a": 1, "b": 2, "c": 3}.items()


@pytest.mark.on("x86_64-newest")
def test_typed_tracepoints_functions_and_security_hooks_have_arguments(m):
    m.sh("""set -e; progtool attach hooks typed on_typed
        progtool attach hook_args entry at_entry; progtool attach hook_args lsm at_hook""")
    [row] = profile(m, f"{pinned('typed/on_typed')} by_arg comm runs", RENAMES)
    assert entries(row, "by_arg").items() >= {"a": 1, "b": 2, "c": 3}.items()
    for pin, arg in (("entry/at_entry", "sig"), ("lsm/at_hook", "3:s32")):
        [row] = profile(m, f"{pinned(pin)} by_arg {arg} time",
                        "kill -WINCH $$; kill -WINCH $$; kill -URG $$")
        assert entries(row, "by_arg", "arg").items() >= {28: 2, 23: 1}.items()


@pytest.mark.on("x86_64-newest")
def test_a_struct_ops_program_has_the_arguments_of_its_operation(m):
    """The program adds up the segments that are acknowledged, its third argument."""
    m.sh("bpftool struct_ops register $FIXTURES/congestion.bpf.o")
    m.put("send", """set -e; ip link set lo up
        echo least >/proc/sys/net/ipv4/tcp_congestion_control
        nc -l -p 7000 >/dev/null &
        until head -c 2000000 /dev/zero | nc 127.0.0.1 7000; do sleep 0.1; done; wait""")
    try:
        m.sh("echo reno cubic least >/proc/sys/net/ipv4/tcp_allowed_congestion_control")
        [row] = profile(m, "name least_avoid by_arg 3:u32 runs -- unshare -n sh send")
        [dump] = json.loads(m.sh("bpftool -j map dump name congesti.bss").out)
    finally:
        m.sh("bpftool struct_ops unregister name least")
    acked = sum(count * runs for count, runs in entries(row, "by_arg", "arg").items())
    assert acked == int.from_bytes(bytes(int(byte, 16) for byte in dump["value"]), "little") > 0


@pytest.mark.on("x86_64-6.12")
def test_an_argument_that_is_not_there_is_not_read(m):
    m.sh("progtool attach hooks raw on_raw && progtool load known .")
    [row] = profile(m, f"{pinned('raw/on_raw')} by_arg 3 runs", RENAMES)
    assert list(entries(row, "by_arg")) == ["(unknown)"] and note_text(row, "unreadable_arg")
    [row] = profile(m, f"{pinned('xdp_50')} by_arg 1 runs", "progtool run xdp_50 5")
    assert row["by_arg"] is None and "has arguments" in note_text(row, "no_breakdown")
