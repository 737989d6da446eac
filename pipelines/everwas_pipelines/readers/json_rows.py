"""Rows in JSON: an object on each line, or an array of objects."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any, TextIO

from pydantic import JsonValue

from everwas.errors import InvalidInput
from everwas_pipelines.readers.results import BadRow
from everwas_pipelines.readers.tables import Row, is_fence, numbered_lines

_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_NOT_BLANK = re.compile(r"\S")
_ARRAY_OR_INDENTED_OBJECT = re.compile(r"\{$|\[\s*(?:\{|$)")
_TOO_DEEP = "JSON that is nested too deeply, or holds a number that is too long"


def json_lines(file: TextIO) -> Iterator[tuple[int, JsonValue] | BadRow]:
    """Stream the value on each line, with the line's number. Blank lines and comments are passed over."""
    is_first = True
    for number, raw in numbered_lines(file):
        line = raw.strip()
        if not line or line.startswith(("#", "//")) or is_fence(line):
            continue
        if is_first and _ARRAY_OR_INDENTED_OBJECT.match(line):
            raise InvalidInput("it is JSON, not JSON Lines; name it .json, or write one object a line, as `jq -c` does")
        is_first = False
        try:
            yield number, _without_half_characters(_DECODER.decode(line.removesuffix(",")), line)
        except json.JSONDecodeError as error:
            yield BadRow(number, f"not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})")
        except (ValueError, RecursionError):
            yield BadRow(number, _TOO_DEEP)


def parse_json(text: str) -> JsonValue:
    """The value in a `.json` file. Several in a row, as in JSON Lines, make an array, and so does none."""
    values: list[JsonValue] = []
    end = 0
    try:
        while start := _NOT_BLANK.search(text, end):
            value, end = _DECODER.raw_decode(text, start.start())
            values.append(value)
        return _without_half_characters(values[0] if len(values) == 1 else values, text)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise InvalidInput(f"it is not valid JSON ({error.msg.removesuffix(' at')} at {place})") from None
    except (ValueError, RecursionError):
        raise InvalidInput(f"it is {_TOO_DEEP}") from None


def take_rows(value: JsonValue) -> tuple[list[JsonValue], JsonValue] | None:
    """The array of objects that the value is or wraps, and what is left without it. None if it is no such value.

    An object wraps an array if it holds no other array of objects, and that one is most of it. The value is changed.
    """
    if isinstance(value, list):
        return (value, None) if not value or _holds_rows(value) else None
    arrays = list(_arrays_of_objects(value))
    if len(arrays) != 1:
        return None
    wrapper, key = arrays[0]
    rows = wrapper.pop(key)
    if len(json.dumps(value)) > len(json.dumps(rows)):
        wrapper[key] = rows
        return None
    return rows, value


def as_row(number: int, value: JsonValue) -> Row | BadRow:
    """A line's or an array's value as a row."""
    if not isinstance(value, dict):
        return BadRow(number, 'not a JSON object; write each row as {"text": "..."}')
    return Row(number, {key.strip(): item for key, item in value.items()})


def _holds_rows(items: list[JsonValue]) -> bool:
    return 2 * sum(isinstance(item, dict) for item in items) > len(items)


def _arrays_of_objects(value: JsonValue) -> Iterator[tuple[dict[str, Any], str]]:
    """Each as the object that holds it, and its key. Arrays are not looked into."""
    if isinstance(value, dict):
        for key, item in value.items():
            if isinstance(item, list) and _holds_rows(item):
                yield value, key
            yield from _arrays_of_objects(item)


def _without_half_characters(value: JsonValue, source: str) -> JsonValue:
    """Half an emoji, left by cutting a text short, cannot be sent as UTF-8."""
    if _ESCAPED_SURROGATE.search(source):
        value = _DECODER.decode(re.sub("[\ud800-\udfff]", "\ufffd", json.dumps(value, ensure_ascii=False)))
    return value


def _finite(text: str) -> float | None:
    """Python writes NaN for a missing number, though JSON has no such value."""
    number = float(text)
    return number if math.isfinite(number) else None


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite, strict=False)
