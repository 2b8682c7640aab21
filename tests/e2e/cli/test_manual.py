# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The grammar, the help and the manual agree, and every example in the manual runs."""

import re
import subprocess

import pytest

import captures
from guest import layout

ROOT = layout.SOURCE
PAGES = sorted(ROOT.glob("Documentation/bpfprof*.rst"))
MAIN_PAGE = (ROOT / "Documentation/bpfprof.rst").read_text()
WITHOUT_PAGE = {"completion", "version", "help"}


def section(page, title):
    return re.search(rf"^{title}\n[=-]+\n((?:.*\n)*?)(?=\S.*\n[=-]{{3,}}\n)", page, re.M)[1]


def bold_words(text):
    return {word for run in re.findall(r"\*\*([^*\s][^*]*)\*\*", text) for word in run.split()}


def listed(help_text):
    """The first column of the help's tables."""
    return re.findall(r"^  +(\S.*?)  ", help_text, re.M)


def commands(m):
    return listed(m.sh("bpfprof help").out.split("Options:")[0])


def test_the_main_page_has_every_command_and_option(m):
    overview = m.sh("bpfprof help").out
    assert re.findall(r"^\*\*(.+?)\*\*", section(MAIN_PAGE, "COMMANDS"), re.M) == commands(m)
    assert (re.findall(r"--\w+", overview.split("Options:")[1].split("Examples:")[0])
            == re.findall(r"^(?:-.*, )?(--\w+)", section(MAIN_PAGE, "OPTIONS"), re.M))


def test_synopses_help_and_parser_have_the_same_keywords(m):
    groups = {name: bold_words("".join(re.findall(r"^\*\*\w.*", section(MAIN_PAGE, name), re.M)))
              for name in ("PROG", "RUN", "VIEW")}
    helped = {command: {entry.split()[0] for entry in listed(m.sh(f"bpfprof help {command}").out)}
              for command in commands(m) if command not in WITHOUT_PAGE}
    keywords = set().union(*helped.values())
    for command, expected in helped.items():
        name = "kernel" if command.startswith("kernel") else command.replace(" ", "-")
        page = (ROOT / f"Documentation/bpfprof-{name}.rst").read_text()
        synopsis = section(page, "SYNOPSIS").replace("**pid all**", "")
        if name == "kernel":
            [synopsis] = [part for part in synopsis.split("\n\n") if command in part]
        documented = (bold_words(synopsis) & keywords).union(
            *(words for name, words in groups.items() if f"*{name}*" in synopsis))
        assert documented == expected, command

        # Each line ends in an error, so nothing is measured. Which error tells the keywords apart.
        files = "a b" if command in ("diff", "prog bench") else ""
        errors = m.sh("\n".join(f"bpfprof {command} {files} {word} '' '' '' 2>&1"
                                for word in keywords), check=False)
        refused = set(re.findall(r"does not take '(\w+)'", errors.out))
        assert keywords - refused == expected, command


def test_every_page_is_in_the_readme():
    manual = "".join(page.read_text() for page in PAGES)
    readme = (ROOT / "README.rst").read_text()
    names = {page.stem for page in PAGES}
    assert set(re.findall(r"Documentation/(bpfprof[\w-]*)\.rst", readme)) == names
    assert set(re.findall(r"\*\*(bpfprof[\w-]*)\*\*\\ ?\(\d\)", manual)) <= names


def examples():
    """The lines after a prompt, with their continuations. Long runs are cut short."""
    found = []
    # The tasks are for real software, so the field tests run them.
    for page in [ROOT / "README.rst", *(page for page in PAGES if page.stem != "bpfprof-tasks")]:
        for line in re.findall(r"^ +[#$] (.*bpfprof (?:.*[|\\]\n)*.*)", page.read_text(), re.M):
            line = re.sub(r"  +# .*", "", line)
            found.append(re.sub(r"\b(duration|interval) \w+", r"\1 0.2",
                                re.sub(r"\bdur \d+", "dur 1", line)))
    return sorted(set(found))


# These read captures or saved results. The rest need fentry, a PMU, or a machine of their own.
ON_HOST = [line for line in examples() if re.search(r"prog bench|diff |uprobe list", line)]
# These show the output of programs that no guest has, so only their words can be checked.
OF_OTHERS = [line for line in examples()
             if re.search(r"REDIS|sqlite3|name (first|second) |:serve ", line)]
IN_GUEST = [line for line in examples() if line not in ON_HOST + OF_OTHERS]

FILES = "cp $FIXTURES/demo_app app; cp app server; cp $FIXTURES/demo_filter.bpf.o old.o"


@pytest.mark.parametrize("line", ON_HOST)
def test_an_example_runs_on_the_host(m, line):
    m.put("dns.pcap", captures.pcap([captures.udp(53), captures.udp(80)]))
    m.sh(f"""{FILES}; cp old.o new.o; cp /usr/lib/*/bpf/xdpfilt_alw_udp.o . || cp /usr/lib*/bpf/* .
             cp $FIXTURES/gate_globals.bpf.o agent.o; cp dns.pcap traffic.pcap; : >fill-maps.sh
             bpfprof -j uprobe profile :parse time -- ./app >old.json
             cp old.json new.json; cp old.json release.json""")
    line = line.replace("instructions", "time")  # the host may have no PMU
    # Two timings of one program may differ by more than a threshold.
    assert m.sh(line, check=False).status in ((0, 3) if "threshold" in line else (0,))


@pytest.mark.on("x86_64-newest")
@pytest.mark.parametrize("line", OF_OTHERS)
def test_an_example_lacks_only_its_target(m, line):
    result = m.sh(f"{FILES}; cp app wal; cp app sqlite3; : >q.sql; PATH=.:$PATH REDIS=$$\n{line}",
                  check=False)
    assert result.status == 1 and re.search(r"\bno \w+|cannot find", result.err), result


@pytest.mark.on("arm64-newest")
@pytest.mark.parametrize("line", IN_GUEST)
def test_an_example_runs_in_a_guest(m, line):
    line, *jq_filter = re.split(r"\|\s+(?=jq )", line)
    if not re.search(r" -- | dur|list|feature|selftest", line) or "listen" in line:
        line = f"timeout -s INT 2 {line}"
    if "pid 1234" in line:
        line = ("./app 2000000000 >/dev/null 2>&1 &\n"
                "until [ /proc/$!/exe -ef app ]; do sleep 0.01; done\n"
                + line.replace("pid 1234", "pid $!"))
    result = m.sh(f"""{FILES}
        ip link set lo up; ip link add eth0 type veth peer name peer
        bpftool prog load old.o $BPFFS/filter; ip link set eth0 xdpgeneric pinned $BPFFS/filter
        export PROG_ID=$(bpftool prog show pinned $BPFFS/filter | sed -n 's/:.*//p;q')
        while sleep 0.1; do demo_xdp send 500; ./server 2; done >/dev/null 2>&1 &
        {line}""", check=False)
    # The emulated PMU has only cycles and instructions, and the tool says so.
    if "cache_misses" in line:
        assert "no such event" in result.err
    else:
        assert result.status == 0 and "error" not in result.err, result
    for command in jq_filter:
        assert subprocess.run(command, shell=True, input=result.out, text=True).returncode == 0
