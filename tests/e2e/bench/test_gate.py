# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Where a cost lies and where it rose, and what makes the gate fail."""

import json
import re
import textwrap
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from assembly import ladder, object_file
from captures import pcap, udp
from guest import layout
from rows import codes

OLD, NEW = "$FIXTURES/gate_inlined_old.bpf.o", "$FIXTURES/gate_inlined.bpf.o"
COUNTS = "$FIXTURES/gate_counts.bpf.o"
FILTER = "$FIXTURES/gate_verdicts.bpf.o"
BENCH = "bpfprof -j prog bench"
SOURCE = (layout.SOURCE / "tests/fixtures/gate/gate_inlined.bpf.c").read_text().splitlines()
ADDED_LINE = SOURCE.index("\tWORK(1); /* NEW */") + 1


def gate(m, words):
    result = m.sh(f"{BENCH} {words}", check=False)
    assert result.status in (0, 3), result
    return result.status, m.validate(json.loads(result.out)), result.err


def folded(m, words):
    lines = m.sh(f"bpfprof --format folded prog bench {words}").out.splitlines()
    return {stack: tuple(map(int, values)) for stack, *values in map(str.split, lines)}


def cells(markdown):
    """The tables' rows and the paragraphs, as a renderer shows them. Only code may be marked up."""
    rows, row = [], []
    for token in MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown):
        assert re.match("inline|paragraph|table|thead|tbody|t[rhd]_", token.type), token
        if token.type == "inline":
            assert {child.type for child in token.children} <= {"text", "code_inline"}, token
            # GitHub would make links of these.
            assert not any(re.search(r"[@#/]|www\.", child.content)
                           for child in token.children if child.type == "text"), token
            row.append("".join(child.content for child in token.children))
        elif token.type in ("tr_close", "paragraph_close"):
            rows.append(row)
            row = []
    return rows


@pytest.mark.on("host", "arm64-6.12")
def test_inlined_functions_have_their_own_costs(m):
    row, = m.rows(f"{BENCH} {NEW}:inlines by_func by_line")
    funcs = {part["name"]: part["per_run"]["mean"] for part in row["by_func"]}
    assert (row["metric"], funcs["checksum"], funcs["parse"]) == ("bpf_instructions", 800, 201)
    assert 200 < funcs["count"] < 210 and 300 < funcs["inlines"] < 310
    assert sum(funcs.values()) == sum(part["value"] for part in row["by_line"]) == row["value"]
    line = row["by_line"][0]
    assert (line["function"], line["source"], line["value"]) == ("checksum", "WORK(400);", 800)
    assert line["file"].endswith("gate_inlined.bpf.c") and "WORK(400)" in SOURCE[line["line"] - 1]
    row, = m.rows(f"{BENCH} {NEW}:elsewhere by_func")
    assert {part["name"]: part["value"] for part in row["by_func"]} == \
        {"checksum": 400, "elsewhere": 2}


def test_other_builds_have_the_same_inlined_functions(m):
    source = layout.SOURCE / "tests/fixtures"
    for flags in ("-gdwarf-4", "-gdwarf-5 -mcpu=v3"):
        m.sh(f"clang -O2 -target bpf {flags} -I{source} -I/usr/include/$(uname -m)-linux-gnu"
             f" -c {source}/gate/gate_inlined.bpf.c -o plain.o;"
             " llvm-objcopy --compress-debug-sections plain.o packed.o")
        for name in ("plain.o", "packed.o"):
            row, = m.rows(f"{BENCH} {name}:inlines by_func")
            assert (row["by_func"][0]["name"], row["by_func"][0]["value"]) == ("checksum", 800)
    row, = m.rows(f"llvm-strip -g plain.o; {BENCH} plain.o:inlines by_func")
    assert codes(row) == {"no_inlines"}
    assert [part["name"] for part in row["by_func"]] == ["inlines", "count"]


def test_one_more_instruction_is_found_and_fails_the_gate(m):
    status, (row,), err = gate(m, f"{OLD}:inlines {NEW} by_func by_line threshold 0%")
    assert (status, row["new"] - row["old"], row["verdict"]) == (3, 1, "slower")
    assert "bpf_instructions of inlines rose 0.07%" in err
    (func,), (line,) = row["by_func"], row["by_line"]
    assert (func["name"], func["old"], func["new"]) == ("parse", 200, 201)
    assert (line["function"], line["line"], line["old"], line["new"], line["verdict"]) == \
        ("parse", ADDED_LINE, 0, 1, "added")
    text = m.sh(f"bpfprof prog bench {OLD}:inlines {NEW} by_line").out
    assert re.search(rf"\+1\.0  parse +gate_inlined.bpf.c:{ADDED_LINE}  WORK\(1\);", text), text

    status, (row,), _ = gate(m, f"{NEW}:inlines {OLD} by_line threshold 0%")
    assert (status, [line["verdict"] for line in row["by_line"]]) == (0, ["removed"])
    status, (row,), _ = gate(m, f"{OLD}:elsewhere {NEW} by_line threshold 0%")
    assert (status, row["change"], row["by_line"]) == (0, 0, [])


def test_stacks_are_folded_and_drawn(m):
    stacks = folded(m, f"{NEW}:inlines")
    line = f"gate_inlined.bpf.c:{SOURCE.index(chr(9) + 'WORK(400);') + 1}"
    assert stacks[f"inlines;parse;checksum;{line}"] == (400,)
    assert stacks[f"inlines;count;checksum;{line}"] == (400,)
    changed = {stack: pair for stack, pair in folded(m, f"{OLD}:inlines {NEW}").items()
               if pair[0] != pair[1]}
    assert changed == {f"inlines;parse;gate_inlined.bpf.c:{ADDED_LINE}": (0, 1)}

    result = m.sh(f"bpfprof --format svg prog bench {OLD}:inlines {NEW} threshold 0%", check=False)
    frames = ElementTree.fromstring(result.out).findall("{*}svg[@class='frame more']/{*}text")
    assert (result.status, [frame.text for frame in frames]) == \
        (3, ["all", "inlines", "parse", f"gate_inlined.bpf.c:{ADDED_LINE}: WORK(1); /* NEW */"])


def test_a_function_with_two_callers_stands_on_what_they_share(m):
    def functions(port):
        m.put("packet", udp(port))
        return {re.sub(r";gate_counts.*", "", stack): value
                for stack, (value,) in folded(m, f"{COUNTS}:subprograms data_in packet").items()}

    assert functions(10) == {"subprograms": 12, "subprograms;outer": 2, "subprograms;inner": 6}
    assert functions(1) == {"subprograms": 11, "subprograms;inner": 3}


@pytest.fixture
def traffic(m):
    """One packet in ten is dropped."""
    m.put("mix", pcap(([udp(2)] * 9 + [udp(1)]) * 3))


@pytest.mark.on("arm64-6.12")
@pytest.mark.parametrize("metric", ["bpf_instructions", "instructions duration 10ms"])
def test_slower_drops_fail_the_gate_by_verdict(m, traffic, metric):
    words = f"{FILTER}:usual {FILTER}:slow_drops data_in mix {metric} threshold 50%"
    status, (row,), _ = gate(m, words)
    assert status == 0 and "slower_verdict" in codes(row)
    assert [part["name"] for part in row["by_ret"]] == ["XDP_DROP", "XDP_PASS"]
    status, (row,), err = gate(m, f"{words} by_ret")
    assert status == 3 and "of slow_drops for XDP_DROP rose" in err
    if metric == "bpf_instructions":
        assert [(part["old"], part["new"]) for part in (row, *row["by_ret"])] == \
            [(920, 960), (200, 600), (1000, 1000)]


def test_a_build_that_drops_everything_fails_same_verdicts(m, traffic):
    words = f"{FILTER}:usual {FILTER}:drops_all data_in mix threshold 5%"
    status, (row,), _ = gate(m, f"{words} bpf_instructions by_ret")
    assert (status, [part["verdict"] for part in row["by_ret"]]) == (0, ["faster", "removed"])
    for metric in ("bpf_instructions", "code_bytes", "time duration 10ms"):
        status, _, err = gate(m, f"{words} {metric} same_verdicts")
        assert status == 3 and "different values for 27 of 30 inputs" in err
    alike = f"{FILTER}:usual {FILTER}:slow_drops data_in mix"
    assert gate(m, f"{alike} code_bytes same_verdicts")[0] == 0


def test_saved_counts_compare_exactly(m, traffic):
    for name, file in (("usual", "old"), ("slow_drops", "new")):
        m.sh(f"{BENCH} {FILTER}:{name} data_in mix bpf_instructions code_bytes |"
             f" jq 'map(.target.name = \"filter\")' >{file}")
    counted, size = m.rows("bpfprof -j diff old new by_ret")
    assert (counted["ci95"], size["new"] - size["old"]) == ([pytest.approx(40 / 920)] * 2, 8 * 400)
    assert [part["change"] for part in counted["by_ret"]] == [2, 0]
    assert m.sh("bpfprof diff old new by_ret threshold 50%", check=False).status == 3
    assert "slower_verdict" in m.sh("bpfprof diff old new threshold 50%").out
    assert m.rows("bpfprof -j diff old new stat p50")[0]["change"] == 0
    m.sh("bpfprof diff old old threshold 0%")


def test_programs_pair_up_by_name(m):
    m.put("old.o", object_file({"gone": ladder(10), "kept": ladder(20), "grown": ladder(30)}))
    m.put("new.o", object_file({"grown": ladder(40), "kept": ladder(20), "fresh": ladder(50)}))
    status, rows, _ = gate(m, "'old.o:*' new.o bpf_instructions threshold 0%")
    assert status == 3
    assert [(row["target"]["name"], row["old"], row["new"], row["verdict"]) for row in rows] == [
        ("gone", 20, None, "removed"), ("kept", 30, 30, "unclear"), ("grown", 40, 50, "slower"),
        ("fresh", None, 60, "added")]
    result = m.sh(f"{BENCH} 'old.o:x*'", check=False)
    assert result.status == 1 and "has no program 'x*'; it has gone, kept, grown" in result.err


def test_markdown_has_the_change_and_why_the_gate_failed(m):
    result = m.sh(f"bpfprof --format markdown prog bench {OLD}:inlines {NEW} by_line threshold 0%",
                  check=False)
    rows = cells(result.out)
    assert result.status == 3 and rows[0][0].startswith("Failed: bpf_instructions of inlines rose")
    assert rows[-1] == ["0.0", "1.0", "+1.0", "parse", f"gate_inlined.bpf.c:{ADDED_LINE}",
                        "WORK(1); /* NEW */"]


@pytest.mark.parametrize("name", ["a|b", "`x``", "<b>*i*_j_", "[x](y)@me#1", "1.", "~~s~~",
                                  " www.example.com", "a&amp;b\\"])
def test_names_stay_text_in_markdown(m, name):
    # The kernel takes only plain characters, but looks only at the first 15.
    name = name if name == "1." else f"fifteen15chars5{name}"
    m.put("odd.o", object_file({name: ladder(10)}))
    rows = cells(m.sh("bpfprof --format markdown prog bench odd.o odd.o by_ret code_bytes runs"
                      " bpf_instructions").out)
    assert rows[1][-1] == name and [f"{name}: bpf_instructions by return value"] in rows
    rows = cells(m.sh("bpfprof --format markdown prog bench odd.o by_func").out)
    assert rows[0][0].startswith(f"{name} odd.o xdp") and ["20.0", "100.0%", name] in rows


def test_a_profile_in_markdown(m):
    rows = cells(m.sh("bpfprof --format markdown uprobe profile $FIXTURES/stopwatch:framed time"
                      " hist -o table -- stopwatch framed 50 >/dev/null; cat table").out)
    assert ["50", "run_cnt"] in [row[:2] for row in rows]


@pytest.mark.parametrize("more, failure", [
    ("", None), ("_flows", "of flows"), ("_events", "of (ring|perf)"), ("_callee", "of entry"),
    ("_hash", "time of lookups")])
def test_the_gate_in_the_manual(m, more, failure):
    page = (layout.SOURCE / "Documentation/bpfprof-prog-bench.rst").read_text()
    script = textwrap.dedent(re.findall(r"    #!/bin/sh\n.*?%\n", page, re.S)[0])
    m.put("bpf-gate.sh", script)
    m.put("traffic.pcap", pcap([udp(port) for port in range(600)]))
    m.put("Makefile", "filter.bpf.o:\n\tcp $(FIXTURES)/gate_datapath.bpf.o $@\n")
    m.put("sudo", '#!/bin/sh\nexec "$@"\n', 0o755)
    m.sh(f"""set -e
        mkdir tests; mv traffic.pcap tests; echo 'test -d $BPFPROF_MAPS' >tests/fill-maps.sh
        git init -q .; git add Makefile; git -c user.name=a -c user.email=a commit -qm base
        sed -i s/datapath/datapath{more}/ Makefile""")
    result = m.sh("PATH=$PWD:$PATH sh bpf-gate.sh HEAD", check=False)
    assert result.status == (3 if failure else 0), result
    assert not failure or re.match(f"Failed: .*{failure}", cells(result.out)[0][0]), result
