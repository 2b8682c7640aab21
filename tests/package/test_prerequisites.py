# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What the build says and chooses on machines with other tools and libraries."""

import pytest

from guest import layout

MAKE = f"make -C {layout.SOURCE} BUILD=$PWD/build"


def script(m, name, text):
    m.sh(f"mkdir -p $(dirname {name})")
    m.put(name, f"#!/bin/sh\n{text}\n", 0o755)


def other_libbpf(m, version):
    m.put("libbpf.pc", f"Name: libbpf\nDescription: another\nVersion: {version}\n"
                       f"Cflags: -I{m.dir}/include\nLibs: -L{m.dir}/lib -lbpf\n")
    return f"PKG_CONFIG_PATH=$PWD {MAKE}"


def break_bpftool(m):
    """As Ubuntu's wrapper is without the running kernel's package. Keeps a copy that works."""
    script(m, "wrapper", "echo 'WARNING: bpftool not found for kernel' >&2; exit 2")
    m.sh(f"""set -e; cp "$({layout.SOURCE}/.make/bpftool.sh)" real; mkdir tools
             for tool in $(which -a bpftool); do mount --bind wrapper $tool; done""")
    return "LINUX_TOOLS=$PWD/tools"


def test_an_old_libbpf_is_refused_with_the_version_needed(m):
    result = m.sh(f"{other_libbpf(m, '0.5.0')} prerequisites", check=False)
    assert result.status and "libbpf 0.5.0 is too old: install 1.1 or later" in result.err
    m.sh(f"{other_libbpf(m, '1.10.0')} prerequisites")


@pytest.mark.parametrize("goal", ["skeletons", "$PWD/build/fixtures/{arch}/demo_filter.bpf.o",
                                  "$PWD/build/fixtures/{arch}/demo_xdp"])
def test_the_headers_are_those_of_the_libbpf_that_pkg_config_names(m, goal):
    m.sh("mkdir -p include/bpf")
    for header in ("bpf_helpers.h", "libbpf.h"):
        m.put(f"include/bpf/{header}", '#include "the other libbpf"\n')
    result = m.sh(f"{other_libbpf(m, '1.10.0')} {goal.format(arch=m.arch)}", check=False)
    assert result.status and "the other libbpf" in result.err


@pytest.mark.parametrize("tool, message", [("CLANG", "cannot compile the BPF programs"),
                                           ("BPFTOOL", "cannot write skeletons")])
def test_a_tool_that_does_not_work_is_named(m, tool, message):
    script(m, "broken", "exit 1")
    result = m.sh(f"{MAKE} prerequisites {tool}=$PWD/broken", check=False)
    assert result.status and f"/broken {message}" in result.err


def test_the_bpftool_of_another_kernel_stands_in_for_a_failing_wrapper(m):
    make = f"{break_bpftool(m)} {MAKE} prerequisites"
    assert "cannot write skeletons" in m.sh(make, check=False).err
    m.sh(f"mkdir tools/6.8.0-31-generic && cp real tools/6.8.0-31-generic/bpftool && {make}")


@pytest.mark.parametrize("candidate, package", [("7.6.0", "bpftool"),
                                                ("(none)", "linux-tools-generic")])
def test_deps_chooses_a_package_of_bpftool_that_apt_has(m, candidate, package):
    script(m, "bin/apt-cache", f"echo '  Candidate: {candidate}'")
    script(m, "bin/apt-get", 'echo "apt-get $*"')
    script(m, "bin/dpkg-query", 'case "$*" in *bpftool) ;; *) echo installed ;; esac')
    out = m.sh(f"{break_bpftool(m)} PATH=$PWD/bin:$PATH {layout.SOURCE}/.make/deps.sh demo").out
    assert out.endswith(f" install --no-install-recommends {package}\n")
