"""Reading JSON that may hold any type anywhere."""

import json
import re
from collections.abc import Iterator

from pydantic import JsonValue

JSON = dict[str, JsonValue]

_DEEPEST = 100
_ENCODED = re.compile(r'"(?:data:[^,"]{0,200},)?[A-Za-z0-9+/=_-]{200,}+"')
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_PROSE = {"text", "title", "snippet", "content", "data", "output", "result", "stdout", "stderr", "logs", "lines"}


def string(value: JsonValue) -> str:
    return value if isinstance(value, str) else ""


def fields(value: JsonValue) -> JSON:
    return value if isinstance(value, dict) else {}


def objects(value: JsonValue) -> list[JSON]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def dump(value: JsonValue) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def canonical(value: JsonValue) -> str:
    return json.dumps(value, sort_keys=True)


def legible(text: str) -> str:
    """JSON with its `\\u` escapes written as the characters that they stand for. Any other text stays as it is."""
    if "\\u" not in text or parsed(text) is text:
        return text
    return _STRING.sub(lambda literal: dump(json.loads(literal[0])), text)


def words_in(value: JsonValue, key: str = "") -> Iterator[str]:
    """The prose in a provider's own block, such as a search result's snippet or a program's output."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from words_in(inner, name)
    elif isinstance(value, list):
        for inner in value:
            yield from words_in(inner, key)
    elif isinstance(value, str) and key in _PROSE and not _ENCODED.fullmatch(f'"{value}"'):
        yield value


def readable(value: JsonValue) -> tuple[str, int]:
    """The value as text without its long runs of base64, and how many characters those had."""
    whole = dump(value)
    text = _ENCODED.sub('""', whole)
    return text, len(whole) - len(text)


def is_portable(value: JsonValue) -> bool:
    """Whether it can be written as UTF-8 JSON, and walked without exhausting the stack."""
    level = [value]
    for _ in range(_DEEPEST):
        nested = (item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list))
        if not (level := [inner for items in nested for inner in items]):
            break
    try:
        return not level and bool(json.dumps(value, ensure_ascii=False, allow_nan=False).encode())
    except ValueError:
        return False


def parsed(text: str) -> JsonValue:
    """The value that the text spells, or the text itself if it is not JSON."""
    try:
        value: JsonValue = json.loads(text, parse_float=_number)
    except (ValueError, RecursionError):
        return text
    return value if is_portable(value) else text


def _number(literal: str) -> float:
    """JavaScript writes 1.0 as 1."""
    number = float(literal)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number
