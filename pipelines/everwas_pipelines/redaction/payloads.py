"""Redact JSON values, such as metadata and chat messages."""

import json
import re
from collections import Counter
from collections.abc import Sequence

from pydantic import JsonValue

from everwas_pipelines.redaction.contexts import is_credential
from everwas_pipelines.redaction.passwords import card_secrets, takes_password
from everwas_pipelines.redaction.text import mark, redact
from everwas_pipelines.redaction.values import is_secret_literal, kind_of_name, looks_like_password

_JSON_START = re.compile(r"\s*[\[{]")
_JSON_PART = re.compile(r'(?P<string>"(?:[^"\\]++|\\.)*+")(?P<colon>\s*+:)?|-?\d[\d.eE+-]*+|[{}\[\]]')
_ARGUMENTS = 16
_HEADER_VALUE = re.compile(r"(?:(?P<scheme>[A-Za-z]{3,10}) +)?(?P<value>\S+)")


def redact_json(value: JsonValue) -> tuple[JsonValue, Counter[str]]:
    """A copy with each secret replaced, in keys too, and how many there were of each kind.

    A string that holds JSON stays valid JSON, and keeps its layout.
    """
    counts: Counter[str] = Counter()
    return _redact_value(value, "", counts), counts


def _redact_value(value: JsonValue, name: str, counts: Counter[str]) -> JsonValue:
    """`name` is that of the field or option that holds the value. `counts` gains what is found."""
    if isinstance(value, dict):
        return _redact_object(value, counts)
    if isinstance(value, list):
        return [
            _redact_value(item, _argument_name(value[max(0, n - _ARGUMENTS) : n]) or name, counts)
            for n, item in enumerate(value)
        ]
    if _may_be_card_number(value) and name not in ("", "content", "text") and not kind_of_name(name):
        # The field's name tells a card's number from an id.
        labelled = f"{name[-60:]}: {value}"
        kind = next((secret.kind for secret in card_secrets(labelled, labelled.lower())), None)
        if kind is None:
            return value
        counts[kind] += 1
        return mark(kind)
    if isinstance(value, str):
        return _redact_string(value, name, counts)
    if isinstance(value, int) and 1000 <= value < 10**30 and kind_of_name(name) == "password":
        counts["password"] += 1
        return mark("password")
    return value


def _may_be_card_number(value: JsonValue) -> bool:
    return 100 <= value < 10**19 if isinstance(value, int) else isinstance(value, str) and value.isdecimal()


def _argument_name(before: Sequence[JsonValue]) -> str:
    """In a list of a program's arguments, an option names the item after it."""
    option = before[-1] if before else None
    if not (isinstance(option, str) and option.startswith("-")):
        return ""
    return "password" if takes_password([each for each in before if isinstance(each, str)]) else option


def _redact_object(fields: dict[str, JsonValue], counts: Counter[str]) -> dict[str, JsonValue]:
    result: dict[str, JsonValue] = {}
    repeats: Counter[str] = Counter()
    # Environments and headers are often lists of {"name": ..., "value": ...}.
    label = fields.get("name", fields.get("key"))
    for name, value in fields.items():
        redacted = _redact_string(name, "", counts)
        # Two keys may be redacted to the same text.
        key = redacted
        while key != name and (key in result or key in fields):
            repeats[redacted] += 1
            key = f"{redacted} ({repeats[redacted] + 1})"
        result[key] = _redact_value(value, label if name == "value" and isinstance(label, str) else redacted, counts)
    return result


def _redact_string(text: str, name: str, counts: Counter[str]) -> str:
    if _holds_json(text):
        return _redact_json_text(text, counts)
    redacted, found = redact(text)
    kind = kind_of_name(name) if name else None
    if name == "pass" and looks_like_password(text):
        kind = "password"
    is_marked = found and re.fullmatch(r"\[REDACTED:\w+\]", redacted)
    if kind and not is_marked and is_secret_literal(kind, text):
        counts[kind] += 1
        return mark(kind)
    counts.update(found)
    header = _HEADER_VALUE.fullmatch(redacted) if name.lower().endswith("authorization") else None
    if header and is_credential(header["value"], (header["scheme"] or "").lower()):
        counts["authorization"] += 1
        return redacted[: header.start("value")] + mark("authorization")
    return redacted


def _holds_json(text: str) -> bool:
    if not _JSON_START.match(text):
        return False
    try:
        json.loads(text, parse_int=str)
    except (ValueError, RecursionError):
        return False
    return True


def _redact_json_text(text: str, counts: Counter[str]) -> str:
    """Replace single literals in place, since reading and writing it all would change numbers and layout."""
    # The field's name at each level of nesting, and the items so far of the innermost list.
    names = [""]
    items: list[JsonValue] = []

    def replace(part: re.Match[str]) -> str:
        literal = part["string"] or part[0]
        if literal in ("{", "[", "}", "]") or part["colon"]:
            items.clear()
        if literal in ("{", "["):
            names.append(names[-1] if literal == "[" else "")
        elif literal in ("}", "]"):
            names.pop()
        elif part["string"] or len(literal) < 30:
            value = json.loads(literal)
            name = "" if part["colon"] else _argument_name(items[-_ARGUMENTS:]) or names[-1]
            redacted = _redact_value(value, name, counts)
            if part["colon"]:
                names[-1] = str(redacted)
            else:
                items.append(value)
            if redacted != value:
                return json.dumps(redacted, ensure_ascii=literal.isascii()) + (part["colon"] or "")
        return part[0]

    return _JSON_PART.sub(replace, text)
