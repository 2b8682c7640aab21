# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Lines of the fixtures in tests/fixtures/explain, found by their comments."""

from guest import layout


def line(file: str, comment: str) -> str:
    """FILE:LINE for the one line whose comment says that."""
    lines = (layout.SOURCE / "tests/fixtures/explain" / file).read_text().splitlines()
    [number] = [i for i, text in enumerate(lines, 1)
                if text.endswith((f"/* {comment} */", f"// {comment}"))]
    return f"{file}:{number}"
