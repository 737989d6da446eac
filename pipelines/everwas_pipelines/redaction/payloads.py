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
    return _value(value, "", counts), counts


def _value(value: JsonValue, name: str, counts: Counter[str]) -> JsonValue:
    if isinstance(value, dict):
        return _object(value, counts)
    if isinstance(value, list):
        return [
            _value(item, _argument_name(value[max(0, n - _ARGUMENTS) : n]) or name, counts)
            for n, item in enumerate(value)
        ]
    if _is_number(value) and name not in ("", "content", "text") and not kind_of_name(name):
        # The field's name tells a card's number from an id.
        labelled = f"{name[-60:]}: {value}"
        kind = next((secret.kind for secret in card_secrets(labelled, labelled.lower())), None)
        counts.update([kind] if kind else [])
        return mark(kind) if kind else value
    if isinstance(value, str):
        return _string(value, name, counts)
    if isinstance(value, int) and 1000 <= value < 10**30 and kind_of_name(name) == "password":
        counts["password"] += 1
        return mark("password")
    return value


def _is_number(value: JsonValue) -> bool:
    return 100 <= value < 10**19 if isinstance(value, int) else isinstance(value, str) and value.isdecimal()


def _argument_name(before: Sequence[JsonValue]) -> str:
    """In a list of a program's arguments, an option names the item after it."""
    if not (before and isinstance(option := before[-1], str) and option.startswith("-")):
        return ""
    return "password" if takes_password([each for each in before if isinstance(each, str)]) else option


def _object(fields: dict[str, JsonValue], counts: Counter[str]) -> dict[str, JsonValue]:
    result: dict[str, JsonValue] = {}
    repeats: Counter[str] = Counter()
    # Environments and headers are often lists of {"name": ..., "value": ...}.
    label = fields.get("name", fields.get("key"))
    for name, value in fields.items():
        key = redacted = _string(name, "", counts)
        while key != name and (key in result or key in fields):
            repeats[redacted] += 1
            key = f"{redacted} ({repeats[redacted] + 1})"
        result[key] = _value(value, label if name == "value" and isinstance(label, str) else redacted, counts)
    return result


def _string(text: str, name: str, counts: Counter[str]) -> str:
    if _holds_json(text):
        return _json_text(text, counts)
    redacted, found = redact(text)
    whole = "password" if name == "pass" and looks_like_password(text) else name and kind_of_name(name)
    if whole and not (found and re.fullmatch(r"\[REDACTED:\w+\]", redacted)) and is_secret_literal(whole, text):
        counts[whole] += 1
        return mark(whole)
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


def _json_text(text: str, counts: Counter[str]) -> str:
    """Replace single literals in place, since reading and writing it all would change numbers and layout."""
    names, items = [""], list[JsonValue]()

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
            redacted = _value(value, name, counts)
            if part["colon"]:
                names[-1] = str(redacted)
            else:
                items.append(value)
            if redacted != value:
                return json.dumps(redacted, ensure_ascii=literal.isascii()) + (part["colon"] or "")
        return part[0]

    return _JSON_PART.sub(replace, text)
