# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What `make image` wrote, read by skopeo and umoci and run as the DaemonSet runs it."""

import json
import shlex

import pytest
import yaml

from fleet import Held, Metrics, run_program, unique_prefix
from guest import layout
from guest.packages import DEBIAN_ARCH
from jobs import Job, await_success

DAEMONSET = yaml.safe_load((layout.SOURCE / "Documentation/examples/daemonset.yaml").read_text())
POD = DAEMONSET["spec"]["template"]["spec"]
[CONTAINER] = POD["containers"]
IMAGE = f"oci:{layout.BUILD}/image:{CONTAINER['image'].rpartition(':')[2]}"
ELF_MACHINES = {"x86_64": "X86-64", "arm64": "AArch64"}


def unpack(m, arch):
    """Takes one architecture's image from the index, as a node does, into bundle/."""
    m.sh(f"""set -e; skopeo --override-arch {DEBIAN_ARCH[arch]} copy {IMAGE} oci:pulled:one
             umoci unpack --image pulled:one bundle""")


def bounding_set(m, pid):
    names = m.sh(f"capsh --decode=$(sed -n 's/^CapBnd:.//p' /proc/{pid}/status)").out
    return set(names.strip().partition("=")[2].split(","))


def test_the_index_has_the_architectures_that_the_daemonset_selects(m):
    index = json.loads(m.sh(f"skopeo inspect --raw {IMAGE}").out)
    assert [each["platform"] for each in index["manifests"]] == [
        {"os": "linux", "architecture": arch} for arch in ("amd64", "arm64")]
    required = POD["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    assert required["nodeSelectorTerms"] == [{"matchExpressions": [
        {"key": "kubernetes.io/arch", "operator": "In", "values": ["amd64", "arm64"]}]}]


@pytest.mark.parametrize("arch", ELF_MACHINES)
def test_each_image_holds_the_static_program_of_its_architecture(m, arch):
    unpack(m, arch)
    config = json.loads(m.sh("skopeo inspect --config oci:pulled:one").out)
    assert config["architecture"] == DEBIAN_ARCH[arch]
    assert config["config"]["Entrypoint"] == CONTAINER["command"]
    assert m.sh("cd bundle/rootfs; stat -c '%n %u:%g %a' *").out == "bpfprof 0:0 755\n"
    headers = m.sh("readelf -hlW bundle/rootfs/bpfprof").out
    assert ELF_MACHINES[arch] in headers and "INTERP" not in headers
    m.sh(f"cmp bundle/rootfs/bpfprof {layout.static_program(arch)}")


@pytest.mark.parametrize("setting, hosts", [
    ("bindv6only=0", ["127.0.0.1", "[::1]"]),
    ("bindv6only=1", ["127.0.0.1", "[::1]"]),
    ("conf.all.disable_ipv6=1", ["127.0.0.1"]),
])
def test_the_image_serves_as_the_daemonset_starts_it(m, setting, hosts):
    unpack(m, m.arch)
    inside = "nsenter --net=/run/netns/pod"
    m.sh(f"""set -e; ip netns add pod; {inside} ip link set lo up
             {inside} sysctl -w net.ipv6.{setting}
             mkdir root bundle/rootfs/proc bundle/rootfs/sys; mount -o bind,ro bundle/rootfs root
             mount -t proc proc root/proc; {inside} mount -t sysfs -o ro sysfs root/sys""")
    name = f"{unique_prefix()}a"
    program = Held(m, name)

    # capsh changes the root before it drops CAP_SYS_CHROOT, and --shell names what it then runs.
    added = CONTAINER["securityContext"]["capabilities"]["add"]
    granted = {f"cap_{each.lower()}" for each in added}
    dropped = ",".join(bounding_set(m, "self") - granted)
    command, *words = CONTAINER["command"] + CONTAINER["args"]
    pod = Job(m, f"{inside} capsh --chroot=root --drop={dropped} "
                 f"--shell={command} -- {shlex.join(words)}")

    [port] = [each["containerPort"] for each in CONTAINER["ports"]]
    get = f"{inside} wget --no-proxy -q -O -"
    await_success(m, f"{get} http://127.0.0.1:{port}/metrics | grep {name}", pod.err)
    assert bounding_set(m, pod.pid) == granted
    run_program(m, f"id {program.id}", 64)
    for host in hosts:
        m.sh(f"{get} 'http://{host}:{port}{CONTAINER['readinessProbe']['httpGet']['path']}'")
        metrics = Metrics(m.sh(f"{get} 'http://{host}:{port}/metrics'").out)
        assert metrics.value("bpfprof_runs_total", name=name, owner="fleet_hold") == 64
    assert pod.stop() == 0, pod.err()
