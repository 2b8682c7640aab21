# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Why a few of SQLite's inserts are slow: each 1,000 pages of its log, one makes a checkpoint."""

import tempfile

import pytest

from rows import inside_ns, trace
from software import BUILT


@pytest.mark.parametrize("method", ["uprobe", "patch"])
def test_slow_steps_show_the_checkpoint_and_its_fsync(m, method):
    m.copy(BUILT / "wal")
    with tempfile.TemporaryDirectory(dir=BUILT) as folder:
        if m.sh(f"stat -fc %T {folder}").out.strip() == "tmpfs":
            pytest.skip("the build is in memory, where fsync does not wait")
        records = trace(m, f":sqlite3_step method {method} above time 500us inside"
                           f" -- ./wal {folder}/db")
    # Each of the 3,000 rows fills a page.
    assert sum(inside_ns(record, "blocked", "sqlite3WalCheckpoint", "fdatasync") > 0
               for record in records) >= 3
