"""Redacts plain text, the text inside base64 attachments, and JSON values such as metadata and chat messages."""

import base64
import binascii
import json
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence

from pydantic import JsonValue

from everwas_pipelines.redaction.contexts import contextual_secrets, is_credential, url_passwords
from everwas_pipelines.redaction.passwords import card_secrets, takes_password
from everwas_pipelines.redaction.tokens import formatted_secrets
from everwas_pipelines.redaction.values import Secret, is_secret_literal, kind_of_name, looks_like_password

_BASE64_DIGIT = "[A-Za-z0-9+/_-]"
# Mail and PEM break their lines at 76 and 64 characters.
_BASE64_RUN = re.compile(rf"(?:(?:{_BASE64_DIGIT}{{60,}}+\r?\n)++{_BASE64_DIGIT}*+|{_BASE64_DIGIT}{{16,}}+)={{0,2}}")
_HEAD_CHARACTERS = 256
_UTF_16 = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}
# A PDF may be all ASCII, but it holds the offsets of its parts.
_TEXT = re.compile(rb"(?!%PDF)(?=.*?[ -~]{8})[^\0-\x06\x0e-\x19]*+", re.DOTALL)

_MARK = re.compile(r"\[REDACTED:\w{1,40}\]")
_DATA_URL = re.compile(r";base64,[A-Za-z0-9+/=]++(?![\w-])")
# A mark can uncover a secret beside it, which a second redaction would then find. Real text needs two rounds.
_ROUNDS = 8

_JSON_START = re.compile(r"\s*[\[{]")
_JSON_PART = re.compile(r'(?P<string>"(?:[^"\\]++|\\.)*+")(?P<colon>\s*+:)?|-?\d[\d.eE+-]*+|[{}\[\]]')
_ARGUMENTS = 16
_HEADER_VALUE = re.compile(r"(?:(?P<scheme>[A-Za-z]{3,10}) +)?(?P<value>\S+)")


def mark(kind: str) -> str:
    """What stands in place of a secret."""
    return f"[REDACTED:{kind}]"


def redact(text: str) -> tuple[str, Counter[str]]:
    """The text with each secret replaced, and how many there were of each kind. Idempotent."""
    counts: Counter[str] = Counter()
    for _ in range(_ROUNDS):
        secrets = _find_secrets(text)
        if not secrets:
            break
        counts.update(secret.kind for secret in secrets)
        kept_from = [0, *(secret.end for secret in secrets)]
        parts = (text[at : secret.start] + mark(secret.kind) for at, secret in zip(kept_from, secrets, strict=False))
        text = "".join(parts) + text[kept_from[-1] :]
    text, encoded = redact_base64(text)
    return text, counts + encoded


def redact_base64(text: str) -> tuple[str, Counter[str]]:
    """Like `redact`, but only for text that is encoded in base64, which stays valid. Binary data is left alone."""
    counts: Counter[str] = Counter()

    def clean(inside: str) -> str:
        redacted, found = redact(inside)
        counts.update(found)
        return redacted

    return _rewrite_base64(text, clean), counts


def redact_json(value: JsonValue) -> tuple[JsonValue, Counter[str]]:
    """A copy with each secret replaced, in keys too, and how many there were of each kind.

    A string that holds JSON stays valid JSON, and keeps its layout.
    """
    counts: Counter[str] = Counter()
    return _redact_value(value, "", counts), counts


def holds_token(name: str) -> bool:
    """Whether a name holds what can only be a secret: a token, a private key or a URL's password."""
    return any(formatted_secrets(name)) or any(url_passwords(name))


def _rewrite_base64(text: str, change: Callable[[str], str]) -> str:
    """Apply `change` to the text inside each run of base64. Binary data, and text that it leaves alone, stay as is."""

    def rewrite(run: re.Match[str]) -> str:
        head = _decode_base64(run[0][:_HEAD_CHARACTERS])
        if not (head[:2] in _UTF_16 or _TEXT.fullmatch(head)):
            return run[0]
        # Any other encoding is close enough to ASCII for its own bytes to pass through.
        codec = (_UTF_16[head[:2]], "replace") if head[:2] in _UTF_16 else ("utf-8", "surrogateescape")
        inside = _decode_base64(run[0]).decode(*codec)
        changed = change(inside)
        if changed == inside:
            return run[0]
        encoded = base64.b64encode(changed.encode(*codec), b"-_" if re.search("[-_]", run[0]) else None).decode()
        return encoded + run[0][len(run[0].rstrip()) :]

    return _BASE64_RUN.sub(rewrite, text)


def _decode_base64(run: str) -> bytes:
    try:
        return base64.urlsafe_b64decode(f"{run}==")
    except binascii.Error:
        return base64.urlsafe_b64decode(f"{run.rstrip('=')}A==")


def _find_secrets(text: str) -> list[Secret]:
    """The secrets in order, with overlapping ones joined. A format names the kind better than a context does."""
    found = [*formatted_secrets(text), *contextual_secrets(text)]
    if not found:
        return []
    spared = sorted(match.span() for pattern in (_MARK, _DATA_URL) for match in pattern.finditer(text))
    joined: list[Secret] = []
    for secret in sorted(found, key=lambda secret: secret.start):
        before = bisect_left(spared, (secret.end, 0))
        if before and spared[before - 1][1] > secret.start:
            continue
        if joined and secret.start < joined[-1].end:
            joined[-1] = joined[-1]._replace(end=max(secret.end, joined[-1].end))
        else:
            joined.append(secret)
    return joined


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
