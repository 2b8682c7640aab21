# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Reduces bpfprof's output to its layout, by masking what differs between runs and machines.

A figure becomes N. In text it keeps its decimals, as in N.nn, and columns are two spaces apart.
"""

import re
from typing import Collection

NUMBER = re.compile(r"""(?<![\w.#])(?<!le=")(?<!"schema":)(?<!"schema":\ )(?!95%\ interval)
                        [-+]?\d+(?:\.(\d+))?(?:e[-+]?\d+)?(?=ns\b|\W|$)""", re.VERBOSE)
CSV_CELL = re.compile(r'(?:^|,)("(?:[^"]|"")*"|[^,]*)')
JSON_STRING = r'"(?:[^"\\]|\\.)*"'

EVERYWHERE = [
    (r"\d{4}-\d\d-\d\dT[\d:]+\.\d{3}Z", "DATE_TIME_MS"),
    (r"\d{4}-\d\d-\d\dT[\d:]+Z", "DATE_TIME"),
    (r"\b[0-9a-f]{40}\b", "BUILD_ID"),
    (r"\b[0-9a-f]{16}\b", "TAG"),
    (r"\b0x[0-9a-f]+\b", "0xN"),
    (r"(?<= )\d+(\.\d)?[KM](?=  )", "SIZE"),
    (r'(cgroup"+: ?"+)/[^"]*', r"\1PATH"),
    (r"\b(about|in) [\d.]+ (ns|us|ms|s)\b", r"\1 TIME"),
    (r'\b(kernel|arch)="[^"]*"', r'\1="HOST"'),
    (r"(?<![\d.])\d+\.\d+\.\d+(?![\d.])", "VERSION"),
    (r"(?<=samples in TIME on ).*, Linux [^<]*", "HOST, Linux KERNEL"),
]


def without_notes(text: str, codes: Collection[str]) -> str:
    """For text, JSON and Prometheus's format."""
    for code in codes:
        note = rf'\{{\s*"code": ?"{code}",\s*"text": ?{JSON_STRING}\s*\}}'
        text = re.sub(rf",\s*{note}|{note},\s*|\s*{note}\s*", "", text)
        text = re.sub(rf'^(note: .* \({code}\)|bpfprof_target_notes.*code="{code}".*)\n', "", text,
                      flags=re.MULTILINE)
    return re.sub(r"(# (HELP|TYPE) bpfprof_target_notes .*\n){2}(?!bpfprof_target_notes)", "", text)


def mask_json(text: str) -> str:
    def host(found: re.Match[str]) -> str:
        return found[1] + re.sub(rf"(: ?)({JSON_STRING}|null)", r"\1HOST", found[2])

    text = re.sub(rf'("host": ?)(\{{(?:{JSON_STRING}|[^"}}])*\}})', host, text)
    return re.sub(r"(\[N,N\],)+\[N,N\]", "[N,N]", NUMBER.sub("N", text))


def mask_csv(text: str, codes: Collection[str]) -> str:
    def mask_cell(column: str, cell: str) -> str:
        if column.startswith("host."):
            return "HOST"
        if column.endswith("owner.cgroup"):
            return cell and "PATH"
        if column == "notes":
            notes = without_notes(cell.replace('""', '"'), codes)
            cell = "[]" if notes == '"[]"' else re.sub(r'(?<=.)"(?=.)', '""', notes)
        return cell if column == "schema" else mask_json(cell)

    heading, *rows = text.splitlines()
    masked = [",".join(mask_cell(column, cell) for column, cell
                       in zip(heading.split(","), CSV_CELL.findall(row), strict=True))
              for row in rows]
    return "".join(f"{line}\n" for line in (heading, *masked))


def mask_text(text: str) -> str:
    # An interrupt decides whether a short function's maximum is a figure or an upper bound.
    text = re.sub(r"(?<!\S)<(?=\d)", " ", text)
    text = re.sub(r"(?<![\w.])([\d.]+ [num]s|\d\.\d\d s)\b", "TIME", text)
    text = re.sub(r"(?<==)[\d.]+[num]?s\b", "TIME", text)
    text = NUMBER.sub(lambda found: f"N.{'n' * len(found[1])}" if found[1] else "N", text)
    text = re.sub(r" {2,}", "  ", re.sub(r"^ +", "", text, flags=re.MULTILINE))
    text = re.sub(r" +N/N +\[N\] +", "  N/N  [N]  ", text)
    histogram_rows = r"^((N  N|TIME  TIME)  N(  #*)?\n|\.\.\.\n)+"
    return re.sub(rf"(?<=from  to  runs\n){histogram_rows}", "N  N  N  ###\n", text,
                  flags=re.MULTILINE)


def mask(text: str, form: str, by_chance: Collection[str] = ()) -> str:
    """The layout of output in the format `form`, less the notes whose codes are `by_chance`."""
    for pattern, replacement in EVERYWHERE:
        text = re.sub(pattern, replacement, text)
    if form == "csv":
        return mask_csv(text, by_chance)
    text = without_notes(text, by_chance)
    # A blank line sets the notes off, and may be all that is left of them.
    return mask_text(re.sub(r"\n\n\Z", "\n", text)) if form == "text" else mask_json(text)
