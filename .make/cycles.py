# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""cycles.py OBJECT... fails if source files of cmd/ refer to each other's symbols in a circle."""

import graphlib
import re
import subprocess
import sys
from collections import defaultdict


def references(objects: list[str]) -> dict[str, dict[str, str]]:
    """For each source file, the files that it refers to, each with one of the symbols."""
    listing = subprocess.check_output(["nm", "--extern-only", "-A", "-P", *objects], text=True)
    defined = {}
    wanted = defaultdict(list)
    for path, symbol, kind in re.findall(r"(cmd/\S+)\.o: (\S+) (\w)", listing):
        if kind in "Uwv":
            wanted[path].append(symbol)
        elif not path.startswith("cmd/base/"):
            defined[symbol] = path
    return {path: {defined[name]: name for name in names if name in defined}
            for path, names in wanted.items()}


def main() -> int:
    graph = references(sys.argv[1:])
    failed = False
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
            break
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
        steps = list(zip(circle, circle[1:]))
        print("a circle:", *(f"{a}.c uses {graph[a][b]} of {b}.c" for a, b in steps), sep="\n  ")
        failed = True
        del graph[circle[0]][circle[1]]
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
