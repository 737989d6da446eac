"""Secrets that the text around them gives away: URLs, headers, assignments and sentences."""

import base64
import re
from collections.abc import Iterator

from everwas_pipelines.redaction.values import (
    SECRET_NAME,
    Secret,
    is_placeholder,
    is_secret_literal,
    kind_of_name,
    looks_chosen,
    looks_generated,
)

_URL_PASSWORD = re.compile(r"://[^\s:/?#\[\]\"'<>]{0,200}+:(?P<value>[^\s/\"<>\\]{1,300})@(?=[\w\[/${<])")
_CURL_PASSWORD = re.compile(r" (?:-u ?|--user[ =])[\"']?[\w.@-]{1,100}:(?P<value>[^\s\"'\\]{4,300})")
_PARAMETER = re.compile(r"[?&](?:amp;)?(?P<name>[\w.-]{1,60})=(?P<value>[^\s&#\"'`<>()\[\]\\]++)")
_SECRET_PARAMETERS = ("key", "sig", "signature", "x-amz-signature", "x-goog-signature", "auth", "jwt")
_CREDENTIALS = r"(?P<value>[\w.~+/:-]{6,}+=*+)(?![(\[])"
_HEADER = re.compile(
    rf"authorization[\\\"'\]]{{0,4}} ?[:=,] ?[\\\"']{{0,3}}(?:(?P<scheme>[a-z]{{3,10}}) +)?{_CREDENTIALS}"
)
_BEARER = re.compile(rf"bearer {_CREDENTIALS}")

_NAME = re.compile(SECRET_NAME)
_NAME_START = re.compile(r"[\w.-]*$")
_QUOTED = (
    r"(?:[bru]?(?P<quote>\\{0,3}[\"'`])|[“„‘])"
    r"(?P<quoted>(?(quote)(?:(?!(?P=quote))(?:\\.|[^\r\n\\]))|[^\r\n“”’]){1,4000}+)(?(quote)(?P=quote)|[“”’])"
)
_VALUE = rf"(?:{_QUOTED}|(?P<bare>[^\s\"'`\\]{{1,4000}}+))"
_ASSIGNED = re.compile(
    r"(?:\\{0,3}[\"'`]\]?|\*\*)?(?:: ?(?:str|string|String)(?= ?=))?"
    rf"(?P<sign>[ \t]{{0,40}}(?::=|=>|=(?!=)|:(?!:))(?:\*\*(?= ))?[ \t]{{0,40}}){_VALUE}"
)
_FLAG_VALUE = re.compile(rf" (?!-){_VALUE}")
_ELEMENT_VALUE = re.compile(r">(?P<quoted>[^<>\r\n]{1,4000})</")
_STATED = re.compile(
    r"(?: (?:for|to|of|on|für|fürs|von|vom|zum|zur|des|der)(?: [^\s,;!?]{1,60}){1,5}?)?"
    r" (?:is|was|ist|war|lautet|(?:(?:has been|was|is|wurde) )?(?:changed|reset|set) to|to|(?:wurde )?auf)"
    rf"(?: (?:now|still|just|currently|jetzt|nun|noch))?(?::\s{{1,3}}| )(?:\*\*)?{_VALUE}"
)
_CODE = re.compile(
    r"[-*&@!:$]{0,2}[A-Za-z_][\w.]*+(?:[(\[<]|->|::|\?\.)|[A-Za-z_]\w*+(?:\.[A-Za-z_]\w*+)++$|[(\[{<|>]"
)
_ASCII_LOWER = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}


def contextual_secrets(text: str) -> Iterator[Secret]:
    """Each secret in the text that a name or its place marks as one."""
    lower = text.lower()
    if len(lower) != len(text):
        lower = text.translate(_ASCII_LOWER)
    if "@" in text:
        yield from _passwords(_URL_PASSWORD, text)
    if "curl " in text:
        yield from _passwords(_CURL_PASSWORD, text)
    if "=" in text:
        yield from _parameters(text)
    yield from _headers(text, lower)
    if any(hint in lower for hint in ("pass", "pwd", "kennwort", "secret", "token", "key", "credential")):
        for name in _NAME.finditer(lower):
            if secret := _named(text, name):
                yield secret


def is_credential(value: str, scheme: str | None) -> bool:
    """Whether this is the secret part of an Authorization header."""
    if is_placeholder(value):
        return False
    if scheme and scheme.lower() == "basic":
        try:
            return b":" in base64.b64decode(value, validate=True) and not value.islower()
        except ValueError:
            pass
    return looks_generated(value) or (scheme in ("bearer", "token") and looks_chosen(value))


def _passwords(pattern: re.Pattern[str], text: str) -> Iterator[Secret]:
    for match in pattern.finditer(text):
        if not is_placeholder(match["value"]) and not re.match(r"\d{1,5}[?#,;]", match["value"]):
            yield Secret(*match.span("value"), "password")


def _parameters(text: str) -> Iterator[Secret]:
    for match in _PARAMETER.finditer(text):
        kind = "secret" if match["name"].lower() in _SECRET_PARAMETERS else kind_of_name(match["name"])
        value = match["value"].rstrip(".,;")
        if kind and is_secret_literal(kind, value) and (match["name"] != "key" or _is_key(value)):
            yield Secret(match.start("value"), match.start("value") + len(value), kind)


def _is_key(value: str) -> bool:
    """`?key=` as often picks a ticket or a file."""
    return bool(re.fullmatch(r"[\w-]{16,}", value))


def _headers(text: str, lower: str) -> Iterator[Secret]:
    for pattern in (_HEADER, _BEARER):
        for match in pattern.finditer(lower):
            start = match.start("value")
            value = text[start : match.end("value")].rstrip(".:")
            if is_credential(value, match.groupdict().get("scheme")):
                yield Secret(start, start + len(value), "authorization")


def _named(text: str, word: re.Match[str]) -> Secret | None:
    """The secret that follows a word such as "password", if one does."""
    match = _ASSIGNED.match(text, word.end()) or _STATED.match(text, word.end())
    if not match and text[word.end() : word.end() + 1] not in (" ", ">"):
        return None
    before = text[max(0, word.start() - 40) : word.start()]
    lead = before.rstrip("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-")
    name = before[len(lead) :] + text[word.start() : word.end()]
    if not match and name.startswith("--"):
        match = _FLAG_VALUE.match(text, word.end())
    elif not match and lead.endswith("<"):
        match = _ELEMENT_VALUE.match(text, word.end())
    kind = kind_of_name(name) if match else None
    if not match or not kind or lead.endswith(("[REDACTED:", "${")):
        return None
    if match["quoted"]:
        return Secret(*match.span("quoted"), kind) if _is_quoted_secret(kind, match) else None
    value = _bare_value(match["bare"], lead)
    if _is_bare_secret(kind, name, value, match):
        return Secret(match.start("bare"), match.start("bare") + len(value), kind)
    return None


def _is_quoted_secret(kind: str, match: re.Match[str]) -> bool:
    value = match["quoted"]
    # In `input("Password: ") + f("x")` the quotation mark ends a string, and does not start one.
    if re.match(r"[\s,]|[)\]};+%.]+(?:\s|$|\w+\()", value):
        return False
    if match.re is _STATED and (match["quote"] == "`" or " to " in match[0]) and not looks_chosen(value):
        return False
    return is_secret_literal(kind, value)


def _bare_value(value: str, lead: str) -> str:
    """Cut off what belongs to the sentence, the connection string or the query around a value."""
    value = re.split(r";(?=[\w ]*=|[A-Z][a-z]+$|$)|[&,](?=[\w.-]+=)|</", value, maxsplit=1)[0]
    if lead.endswith(("?", "&")):
        value = re.split("[&#]", value, maxsplit=1)[0]
    return value.removesuffix("**").rstrip(".,;:?)]}”’")


def _is_bare_secret(kind: str, name: str, value: str, match: re.Match[str]) -> bool:
    if is_placeholder(match["bare"]) or is_placeholder(value) or _CODE.match(value):
        return False
    sign, follows = match.groupdict().get("sign"), match["bare"][len(value) :]
    if sign and "=" in sign and value.isidentifier() and (sign != "=" or follows[:1] in (",", ")")):
        # As code, this is a variable: `password=password2)`, `token = sha256_token`.
        if re.search("(?i)pass|pw|token|secret|key", value) or re.fullmatch(r"[a-z]{1,4}\d|\w*_\w*", value):
            return False
    if kind != "password":
        return looks_generated(value)
    if looks_chosen(value if sign else value.rstrip("!")):
        return True
    # A plain word counts only where no code or prose would stand: `DB_PASSWORD=word`, `;Password=word;`.
    setting = sign == "=" or (sign == ": " and name.isupper() and "_" in name)
    ends = match.string[match.end() : match.end() + 1] in ("", "\r", "\n") or sign == "="
    plain = bool(re.fullmatch(r"[^\W_][^\W_-]*(?:-\w+)*", value)) and not re.search("(?i)pass|pw", value)
    return setting and ends and plain and len(value) >= 4 and follows[:1] in ("", ";", "&")
