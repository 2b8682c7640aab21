# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Strict parsing of bpfprof's JSON, and its check against the schema that is shipped."""

import functools
import json
from typing import Any, NoReturn

from . import layout


@functools.cache
def validator() -> Any:
    # Importing it takes longer than many a script runs.
    import jsonschema

    schema = json.loads((layout.SOURCE / "Documentation/bpfprof.schema.json").read_text())
    kind = jsonschema.validators.validator_for(schema)
    kind.check_schema(schema)
    return kind(schema)


def validate(document: Any) -> None:
    from jsonschema.exceptions import best_match

    error = best_match(validator().iter_errors(document))
    if error:
        raise AssertionError(f"the schema is broken at {error.json_path}: {error.message[:2000]}\n"
                             f"in {json.dumps(document)[:4000]}")


def parse(text: str) -> Any:
    """Raises ValueError for what Python's parser lets pass: NaN, and bytes that are not UTF-8."""
    def refuse(name: str) -> NoReturn:
        raise ValueError(f"{name} is not JSON")

    return json.loads(text.encode(), parse_constant=refuse)
