# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The calls that valgrind's callgrind counts."""

from collections import Counter

from functions import listed
from guest import Machine

# These run once, and callgrind counts no call of them: two lie outside .text, and the last is only
# jumped to, from a function that has no size.
UNSEEN = ["_init", "_fini", "register_tm_clones"]

Edges = Counter[tuple[str | None, str]]


def callgrind_edges(m: Machine, command: str) -> Edges:
    """The calls into the program's own file, by caller and callee. `expected` gets its output.

    A caller in another file is None.
    """
    m.sh("valgrind -q --tool=callgrind --compress-strings=no --separate-recs=1"
         f" --show-below-main=yes --callgrind-out-file=calls {command} >expected")
    program = command.split()[0].removeprefix(".")
    # It names a function that has no size by its offset.
    names = {f"0x{each['offset']:016x}": each["name"] for each in listed(m, f"'.{program}:*'")}
    edges: Edges = Counter()
    fields = {}
    for line in m.read("calls").splitlines():
        key, _, value = line.partition("=")
        fields[key] = names.get(value, value)
        if key == "calls" and fields.pop("cob", fields["ob"]).endswith(program):
            caller = fields["fn"] if fields["ob"].endswith(program) else None
            edges[caller, fields["cfn"]] += int(value.split()[0])
    return edges


def calls_of(edges: Edges) -> Counter[str]:
    calls: Counter[str] = Counter()
    for (_, callee), count in edges.items():
        calls[callee] += count
    return calls
