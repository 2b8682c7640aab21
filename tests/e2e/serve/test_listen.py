# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Which address families `serve` answers. Each test has a network of its own."""

import pytest

from fleet import unique_prefix
from guest.qemu import Guest
from jobs import Job, await_success


def serve(m, address, inside=""):
    job = Job(m, f"{inside} bpfprof serve listen '{address}:9789' name '{unique_prefix()}*'")
    await_success(m, f"grep 'serving on' {job.name}.err || [ -s {job.name}.status ]", job.err)
    return job


def answers(m, host, inside=""):
    result = m.sh(f"{inside} wget -q -O - 'http://{host}:9789/metrics'", check=False)
    return "bpfprof_build_info" in result.out


@pytest.mark.parametrize("v6only", [0, 1])
@pytest.mark.parametrize("address, reached", [
    ("[::]", ["127.0.0.1", "[::1]"]), ("", ["127.0.0.1"]), ("[::1]", ["[::1]"])])
def test_the_address_alone_decides_the_families(m, address, reached, v6only):
    inside = "nsenter --net=/run/netns/own"
    m.sh(f"""set -e; ip netns add own; {inside} ip link set lo up
             {inside} sysctl -w net.ipv6.bindv6only={v6only}""")
    job = serve(m, address, inside)
    assert [host for host in ("127.0.0.1", "[::1]") if answers(m, host, inside)] == reached
    assert job.stop() == 0


@pytest.mark.on("x86_64-6.1")
def test_a_kernel_without_ipv6_serves_ipv4_for_any_address_only(machine):
    guest = Guest(machine.arch, machine.series, "ipv6.disable=1")
    try:
        with guest.session() as m:
            refused = serve(m, "[::1]")
            assert refused.wait() == 1 and "cannot listen on [::1]:9789" in refused.err()
            assert "http://0.0.0.0:9789/" in serve(m, "[::]").err()
            assert answers(m, "127.0.0.1")
    finally:
        guest.stop()
