"""JSON Lines: one object a line."""

import json
import math
import re
from collections.abc import Iterator
from typing import TextIO

from everwas.errors import InvalidInput
from everwas_pipelines.readers.lines import FENCE, Row, numbered_lines
from everwas_pipelines.readers.results import BadRow

_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def _finite(number: str) -> float | None:
    """Python writes NaN for a missing number, though JSON has no such value."""
    return value if math.isfinite(value := float(number)) else None


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite, strict=False)


def jsonl_rows(file: TextIO) -> Iterator[Row | BadRow]:
    """Each line's object. Blank lines and comments are passed over."""
    started = False
    for number, raw in numbered_lines(file):
        if not (line := raw.strip()) or line.startswith(("#", "//")) or FENCE.fullmatch(line):
            continue
        if not started and re.match(r"\{$|\[\s*(\{|$)", line):
            raise InvalidInput("it is JSON, not JSON Lines; write one object a line, as `jq -c` does")
        started = True
        yield _row(number, line)


def _row(number: int, line: str) -> Row | BadRow:
    try:
        value = _DECODER.decode(line.removesuffix(","))
        if _ESCAPED_SURROGATE.search(line):
            # Half an emoji, left by cutting a text short, cannot be sent as UTF-8.
            value = _DECODER.decode(re.sub("[\ud800-\udfff]", "\ufffd", json.dumps(value, ensure_ascii=False)))
    except json.JSONDecodeError as error:
        return BadRow(number, f"not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})")
    except (ValueError, RecursionError):
        return BadRow(number, "the JSON is nested too deeply, or holds a number that is too long")
    if not isinstance(value, dict):
        return BadRow(number, 'not a JSON object; write each row as {"text": "..."}')
    return Row(number, {key.strip(): item for key, item in value.items()})
