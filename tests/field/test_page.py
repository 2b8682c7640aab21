# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The format html, in Chromium."""

import pytest

from browser import Browser

NAMES = "body > section > div > table > tbody > .first > .subject"
MARKUP = ["</script><script>alert(1)</script>", "<img src=x onerror=alert(1)>", "<!--<script>"]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("browser"))
    yield browser
    browser.close()


def show(m, browser, words, width=1200):
    m.sh(f"bpfprof --format html -o page {words}")
    browser.open(m.read_bytes("page"), width)


def build(m, calls):
    """A program whose main() calls each function so many times."""
    bodies = "".join(f'.type "{name}",%function; "{name}": nop; nop; nop; nop; nop; ret\n'
                     f'.size "{name}",.-"{name}"\n' for name in calls)
    table = "".join(f'.quad "{name}"\n' * count for name, count in calls.items())
    m.put("functions.s", f".text\n{bodies}.data\n.globl table\ntable:\n{table}.quad 0\n")
    m.put("main.c", "extern void (*table[])(void);"
                    "int main(void) { for (int i = 0; table[i]; i++) table[i](); }")
    m.sh("gcc -z noexecstack main.c functions.s -o app")


def test_the_table_sorts_filters_and_opens(m, browser):
    build(m, {"f_few": 9, "f_many": 1000, "f_some": 80})
    show(m, browser, "uprobe profile ':f_*' method uprobe time sort name -- ./app")
    assert browser.texts(NAMES) == ["f_few", "f_many", "f_some"]
    browser.click("th button", "runs")
    assert browser.texts(NAMES) == ["f_many", "f_some", "f_few"]
    browser.click("th button", "runs")
    assert browser.texts(NAMES) == ["f_few", "f_some", "f_many"]
    browser.type("Filter", "SOME")
    assert browser.texts(NAMES) == ["f_some"] and not browser.texts(".detail")
    browser.click(NAMES)
    assert browser.texts(".detail h2") == ["f_some: time per run"]
    assert sum(int(runs) for runs in browser.texts(".histogram td:nth-child(3)") if runs) == 80
    assert not browser.faults()


def test_the_flame_graph_searches_and_zooms(m, browser):
    def width(name):
        return browser.value(f"{browser.element('.frame', name)}.style.width")

    words = "prog bench $FIXTURES/gate_inlined.bpf.o:inlines by_func"
    [row] = m.rows(f"bpfprof -j {words}")
    [checksum] = [each["value"] for each in row["by_func"] if each["name"] == "checksum"]
    show(m, browser, words)
    browser.type("Search", "checksum")
    assert browser.texts(".match") == ["checksum", "checksum"]
    assert f"{checksum / row['value']:.1%} of it matches" in browser.texts(".status")[0]
    assert width("parse") != "100%"
    browser.click(".frame", "parse")
    assert width("parse") == "100%" and "count" not in browser.texts(".frame")
    browser.click(".frame", "all")
    assert "count" in browser.texts(".frame") and not browser.faults()


def test_names_stay_text(m, browser):
    build(m, dict.fromkeys(MARKUP, 1))
    m.sh("bpfprof -j -o rows uprobe profile ':<*' method uprobe time -- ./app")
    for words in ("diff rows rows", "uprobe trace ':<*' method uprobe stack time -- ./app"):
        show(m, browser, words)
        for name in MARKUP:
            browser.type("Filter", name)
            if name not in browser.value("document.body.innerText"):
                browser.click(NAMES)
            assert name in browser.value("document.body.innerText")
        assert not browser.texts("img") and len(browser.texts("script")) == 2
        assert not browser.faults()
    assert "main" in browser.texts(".frame")


def test_source_lines_fit_a_narrow_window(m, browser):
    m.sh("where_load.sh")
    show(m, browser, "prog annotate pinned $BPFFS/where_lines time"
                     " -- where_run.sh where_lines 200000", width=400)
    assert any("one quarter" in cell for cell in browser.texts("td"))
    assert browser.value("document.documentElement.scrollWidth") <= 400 and not browser.faults()


def test_a_trace_keeps_its_most_costly_records(m, browser):
    show(m, browser, "uprobe trace :work method uprobe time -- where_app slow 2500 0")
    assert "The 1000 most costly of 2500 records" in browser.texts("h2")
    costliest, = browser.texts("body > section:last-of-type .first:first-child > :nth-child(2)")
    assert costliest in browser.texts("body > section:first-of-type td") and not browser.faults()


def test_a_comparison_begins_with_what_has_changed(m, browser):
    for saved, slow in ("old", 1), ("new", 3000):
        m.put("app.c", "".join(
            f"void f{i}(void) {{ for (volatile int i = 0; i < {slow if i == 9 else 1}; i++); }}"
            for i in range(10)) + "int main(void) { for (int i = 0; i < 1000; i++) {"
            + "".join(f"f{i}();" for i in range(10)) + "} }")
        m.sh(f"gcc app.c -o app; bpfprof -j -o {saved} uprobe profile ':f?' time -- ./app")
    show(m, browser, "diff old new", width=400)
    verdicts = browser.value("[...document.querySelectorAll('td.subject')]"
                             ".map(cell => cell.dataset.verdict)")
    assert len(verdicts) == 10 and verdicts[0] == "slower" and not browser.faults()
    assert "bpfprof --format html -o page diff old new" in browser.texts("p")


def test_waiting_has_a_colour_of_its_own(m, browser):
    m.put("app.c", "#include <unistd.h>\nvoid nap(void) { usleep(50000); } int main() { nap(); }")
    m.sh("gcc app.c -o app")
    show(m, browser, "uprobe trace :nap inside -- ./app")
    assert "blocked" in browser.texts(".key") and "blocked" in browser.texts("th")
    blocked = browser.value(f"{browser.element('.frame', 'nap')}.style.getPropertyValue('--b')")
    assert float(blocked[:-1]) > 0 and browser.texts(".frame.blocked") and not browser.faults()


def test_ten_thousand_functions_take_little_cpu_time(m, browser):
    build(m, {f"f{i}": 1 for i in range(10000)})
    show(m, browser, "uprobe profile ':f[0-9]*' :main method patch -- ./app")
    browser.type("Filter", "f9999")
    assert browser.texts(NAMES) == ["f9999"] and "main" in browser.texts(".frame")
    assert browser.cpu_seconds() < 2 and not browser.faults()
