# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""How many of the functions of Debian's files `method patch` can time, from entry to exit."""

import json

import pytest

from guest import layout
from rows import codes
from software import mount_servers


@pytest.mark.parametrize("file", ["libsqlite3.so.0", "libc.so.6", "libstdc++.so.6", "redis-server"])
def test_nearly_all_functions_have_their_entry_and_exits_patched(m, file):
    mount_servers(m)
    folder = f"/usr/lib/{layout.triplet(m.arch)}" if ".so" in file else "debian/usr/bin"
    m.sh(f"cp -L {folder}/{file} .; "
         f"bpfprof -j -o rows uprobe profile './{file}:*' time zeros method patch -- true")
    rows = json.loads(m.read("rows"))  # the schema's check of so many would take a minute
    refused = [row["target"]["name"] for row in rows
               if row["run_cnt"] is None or "count_only" in codes(row)]
    assert len(rows) > 1000
    assert len(refused) <= 0.005 * len(rows), refused
