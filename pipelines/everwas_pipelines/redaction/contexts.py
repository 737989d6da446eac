"""Secrets that the text around them gives away: URLs, headers, assignments, tables and sentences."""

import base64
import re
import string
from collections.abc import Iterator
from typing import NamedTuple

from everwas_pipelines.redaction.passwords import card_secrets, command_secrets, login_secrets
from everwas_pipelines.redaction.values import (
    SECRET_NAME,
    Secret,
    is_password_word,
    is_placeholder,
    is_run_of_words,
    is_secret_literal,
    kind_of_name,
    looks_chosen,
    looks_generated,
    looks_like_password,
    password_words,
)

# Secrets in Markdown tables, which the cell to their left or their column's heading gives away.


_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n|\Z)")
_MARGIN = re.compile(r"[ \t>]*+\|?")
_CELL = re.compile(r"((?:[^|\\\r\n]|\\.?)*+)(?:\||(?<![|])(?=[\r\n]|\Z))")
_RULE = re.compile(r"[ \t>:|]*+-[-:|\s]*+")
_WRAPPED = re.compile(r"(`{1,3}+|\*\*|[\"'])(?P<inner>.+?)\1")
_REMARK = re.compile(r"(?<! ) ++\([^()]*\)$")
_OF_WHAT_COLUMN = re.compile(r" (?:for|of|für) .*")
# Under these headings a name is followed by its type or explanation.
_DESCRIBING = re.compile(
    r"(?i)type?|description|beschreibung|meaning|format|required|algorithm|ticket|issue|owner|port"
)
_HOLDING = re.compile(r"(?i)value|wert|default")
# What stands in a column of passwords in place of one.
_NO_VALUE = re.compile(
    r"(?i)v?\d+(?:\.[\dx]+)+\+?|\d+[-+]\d*|\d+ ?[a-z]{1,5}|(?:var)?char\(\d+\)|\w+[\[<].*[\]>]|\[.*\]\(.*\)|:\w+:"
    r"|&\#?\w+;|[\w.+-]+@[\w-]+(?:\.[a-z]{2,})+|[a-z]+(?:/[\w.-]+)+|--?[a-z][\w-]*|oauth2?|keepass\w*|(?:u?int|float)\d+"
)
_SENTENCE = re.compile(r"(?i)\b(?:the|an?|no|with|without|rotate|update|set|fix|add|remove|wrong|invalid|missing) ")
_LONGEST_NAME = 60


class _Cell(NamedTuple):
    start: int
    text: str


def tabled_secrets(text: str) -> Iterator[Secret]:
    """Each secret in a row such as `| password | ... |`, or in a column headed by such a name."""
    above: list[_Cell] = []
    headings: list[str] = []
    kinds: list[str | None] = []
    for line in _LINE.finditer(text):
        if "|" not in line[0]:
            above, headings, kinds = [], [], []
        elif _RULE.fullmatch(line[0]):
            headings = [_name(cell) for cell in above]
            kinds = [_kind(cell) for cell in above]
        else:
            above = _cells(line)
            for cell, kind in zip(above, kinds, strict=False):
                yield from _secret(cell, kind, is_value=True)
            # Without a heading or an opening bar, the line is as likely a shell's pipe or a union of types.
            if headings or line[0].lstrip(" \t>").startswith("|"):
                following = _LINE.match(text, line.end())
                is_heading = bool(following and _RULE.fullmatch(following[0]) and "|" in following[0])
                yield from _beside_names(above, headings, is_heading=is_heading)


def _cells(line: re.Match[str]) -> list[_Cell]:
    margin = _MARGIN.match(line[0])
    found = _CELL.finditer(line.string, line.start() + (margin.end() if margin else 0), line.end())
    cells = [_Cell(cell.end(1) - len(cell[1].lstrip()), cell[1].strip()) for cell in found]
    while cells and not cells[-1].text:
        cells.pop()
    return cells


def _name(cell: _Cell) -> str:
    if len(cell.text) > _LONGEST_NAME:
        return ""
    return _OF_WHAT_COLUMN.sub("", _REMARK.sub("", cell.text.replace("\\_", "_").strip("*`: "))).strip("*`_: ")


def _kind(cell: _Cell) -> str | None:
    """The kind of secret that the cell names. A task or sentence that ends in "password" names none."""
    name = _name(cell)
    return kind_of_name(name) if name and name.count(" ") < 4 and not _SENTENCE.search(name) else None


def _beside_names(cells: list[_Cell], headings: list[str], *, is_heading: bool) -> Iterator[Secret]:
    """The cell after a name, and for a name that opens its row the others too, as under `Staging | Production`."""
    opening = _kind(cells[0]) if cells else None
    for index, cell in enumerate(cells[1:], 1):
        heading = headings[index] if index < len(headings) else ""
        if not _DESCRIBING.fullmatch(heading) and not (is_heading and _kind(cell)):
            kind = _kind(cells[index - 1]) or opening
            holds = bool(_HOLDING.fullmatch(heading)) or (len(cells) == 2 and not is_heading)
            yield from _secret(cell, kind, is_value=holds)


def _secret(cell: _Cell, kind: str | None, *, is_value: bool) -> Iterator[Secret]:
    """With `is_value`, the cell's place is sure enough that a plain word in code or quotes counts too."""
    if not kind or len(cell.text) > 4000:
        return
    start, value = cell.start, _REMARK.sub("", cell.text)
    literal = False
    for _ in range(2):
        if not (wrapped := _WRAPPED.fullmatch(value)):
            break
        start, value, literal = start + wrapped.start("inner"), wrapped["inner"], literal or wrapped[1] != "**"
    # The HTML and Word readers put a backslash before Markdown's signs.
    plain = re.sub(r"\\(?=\W|_)", "", value)
    if is_placeholder(plain) or _NO_VALUE.fullmatch(plain):
        return
    if kind != "password":
        found = looks_generated(plain)
    else:
        found = (" " not in plain and looks_chosen(plain)) or (literal and is_value and is_secret_literal(kind, plain))
    if found:
        yield Secret(start, start + len(value), kind)


_URL_PASSWORD = re.compile(
    r"://[^\s:/?#\[\]\"'<>]{0,200}+:(?!\d{1,5}[/?#,;])"
    r"(?P<value>[^\s/\"<>\\]{1,300}|(?=[a-z/]{0,99}[A-Z])[A-Za-z0-9+/=]{8,100}+)@(?=[\w\[/${<])"
)
_COOKIES = re.compile(r"cookie[\"']?: [\"']?([^\r\n\"']++)")
_COOKIE = re.compile(r"(?:sess|sid|auth|jwt)[\w.-]{0,30}=(?P<value>[\w.%+/:-]{16,}+=*+)")
_PARAMETER = re.compile(r"[?&](?:amp;)?(?P<name>[\w.-]{1,60})=(?P<value>[^\s&#\"'`<>()\[\]\\]++)")
_SECRET_PARAMETERS = ("key", "sig", "signature", "x-amz-signature", "x-goog-signature", "auth", "jwt")
_CREDENTIALS = r"(?P<value>[\w.~+/:-]{6,}+=*+)(?![(\[])"
_HEADER = re.compile(
    rf"authorization[\\\"'\]]{{0,4}} ?[:=,] ?[\\\"']{{0,3}}(?:(?P<scheme>[a-z]{{3,10}}) +)?{_CREDENTIALS}"
)
_BEARER = re.compile(rf"bearer {_CREDENTIALS}")

# A value without quotation marks is judged by this many characters, and then followed to its end.
_JUDGED = 128
_NAME = re.compile(SECRET_NAME)
_QUOTED = (
    r"(?:[bru]?(?P<quote>\\{0,3}[\"'`])|[“„‘])"
    r"(?P<quoted>(?(quote)(?:(?!(?P=quote))(?:\\.|[^\r\n\\]))|[^\r\n“”’]){1,4000}+)(?(quote)(?P=quote)|[“”’])"
)
_VALUE = rf"(?:{_QUOTED}|(?P<bare>[^\s\"'`\\]{{1,{_JUDGED}}}+))"
_REST = re.compile(r"[^\s\"'`\\;&,)]*")
_ASSIGNED = re.compile(
    r"(?:\\{0,3}[\"'`]\]?|\*\*)?(?:: ?(?:str|string|String)(?= ?=))?"
    rf"(?P<sign>[ \t]{{0,40}}(?::=|=>|=(?!=)|:(?!:))(?:\*\*(?= ))?[ \t]{{0,40}}){_VALUE}"
)
_FLAG_VALUE = re.compile(rf" (?!-){_VALUE}")
_ATTRIBUTE_VALUE = re.compile(rf"[\"'] value={_QUOTED}")
_ELEMENT_VALUE = re.compile(r">(?P<quoted>[^<>\r\n]{1,4000})</")
_OF_WHAT = r"(?: (?:for|to|of|on|at|für|fürs|von|vom|zum|zur|des|der)(?: [^\s,;!?]{1,60}){1,5}?)?"
_STATED = re.compile(
    rf"(?i:(?<=word)['’]s|{_OF_WHAT}(?:,[ a-z]{{3,20}},)? "
    r"(?:(?:(?:has been|was|is) )?(?:changed|reset|set) to|is|was|will be|ist|war|lautet|wurde auf|es|est|é|är))"
    rf"(?: (?:now|still|just|currently|jetzt|nun|noch))?(?::\s{{1,3}}| )(?:\*\*)?{_VALUE}"
)
_STATED_IN_CJK = re.compile(r"(?:[是为為は는：]|改[成为]){1,2} ?[「“]?(?P<bare>[!-~]{4,128}+)")
# Here a password is only spoken of: it is any password, or not the subject of its sentence.
_SPOKEN_OF = re.compile(
    r"(?i)\b(?:(?:if|when|unless|whether|with|without|about|of|in|on|than|wenn|\w{3,}ing) (?:\w+ ){0,2}"
    r"|(?:an?|no|any|each|every|which|what|whose|ein|kein) (?:\w+ )?|(?:forgot|wrong|invalid|incorrect) |:param )\W?$"
)
_LINE_OF_SETTINGS = re.compile(r"(?:\A|\n)(?:[\w'-]+ )*[\w-]+ *= *[\w-]+\.?[\r\n]?\Z")
_NEARBY = re.compile(r"(?P<sign>[:=,→–—]|->| -)?\s+[\"'`*(]{0,2}(?P<value>[^\s\"'`,;()]++)(?!\()")
_USER_NEAR = re.compile(r"(?i)\b(?:user(?:name)?|login|e-?mail)\b")
_CHANGE = re.compile(r"(?i)\b(?:chang|updat|rotat|(?:re)?set|setz|habe?|änder)\w* (?:\S+ ){0,3}$")
_CHANGED_TO = re.compile(rf"{_OF_WHAT} (?:to|auf) {_VALUE}")
# With no verb between, as in "log in with password ...", only a mix of cases and digits is telling.
_BESIDE = re.compile(r" (?=\S{0,30}\d)(?=\S{0,30}[a-z])(?=\S{1,30}[A-Z])(?P<bare>[\w!@#$%^&*+]{8,64}+)(?![-/(])")
_CODE = re.compile(
    r"""
    [-*&@!:$]{0,2} [A-Za-z_][\w.]*+ (?: [(\[<] | -> | :: | \?\. | \)[\[.] )   # a call, an index or a path
    | [A-Za-z_]\w*+ (?: \.[A-Za-z_]\w*+ )++ $                                 # an attribute
    | [A-Z]\w* (?: Key | Credential | Token | Secret ) [A-Za-z]* $            # a type
    | [(\[{<|>]
    """,
    re.VERBOSE,
)
_NAME_CHARACTERS = string.ascii_letters + string.digits + "_.-"
_ASCII_LOWER = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}


def contextual_secrets(text: str) -> Iterator[Secret]:
    """Each secret in the text that a name or its place marks as one."""
    lower = text.lower()
    if len(lower) != len(text):
        lower = text.translate(_ASCII_LOWER)
    if "@" in text:
        yield from url_passwords(text)
    yield from command_secrets(text)
    yield from card_secrets(text, lower)
    if "=" in text:
        yield from _parameters(text)
    yield from _headers(text, lower)
    names, done = list(_NAME.finditer(lower)), 0
    if names and "|" in text:
        yield from tabled_secrets(text)
    for name in names:
        if name.start() >= done and (secret := _named(text, name)):
            done = secret.end
            yield secret
    yield from login_secrets(text, lower)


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


def url_passwords(text: str) -> Iterator[Secret]:
    """Each password in the user part of a URL."""
    for match in _URL_PASSWORD.finditer(text):
        if not is_placeholder(match["value"]):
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
    for header in _COOKIES.finditer(lower):
        for match in _COOKIE.finditer(lower, *header.span(1)):
            value = text[slice(*match.span("value"))]
            if looks_generated(value) and not is_placeholder(value):
                yield Secret(*match.span("value"), "cookie")


def _named(text: str, word: re.Match[str]) -> Secret | None:
    """The secret that follows a word such as "password", if one does."""
    before = text[max(0, word.start() - 40) : word.start()]
    lead = before.rstrip(_NAME_CHARACTERS)
    name = before[len(lead) :] + text[word.start() : word.end()]
    if lead.endswith(("[REDACTED:", "${")):
        return None
    match = _value_after(text, word.end(), lead, name)
    if name.lower().lstrip("-") == "pass":
        # Tests pass too, so it takes a user's name before it or a telling value after it.
        telling = match and (_USER_NEAR.search(before) or looks_like_password(match[match.lastgroup or 0]))
        return _value_of(match, "password", name, lead) if match and telling else None
    is_password = word[0].startswith(("passw", "kennw", "pw")) and not text[word.end() : word.end() + 1].isalnum()
    if not (kind := (match or is_password) and kind_of_name(name)):
        return None
    return (match and _value_of(match, kind, name, lead)) or (_nearby(text, word.end()) if is_password else None)


def _nearby(text: str, at: int) -> Secret | None:
    """A telling value in the rest of the sentence, or on the line after a label."""
    for match in _NEARBY.finditer(text, at, at + 160):
        if match.start() > at + 60 or ("\n" in match[0] and match["sign"] != ":"):
            break
        value = match["value"].removesuffix("**").rstrip(".:?")
        labelled = match["sign"] == ":" and re.fullmatch(r"[A-Z][a-z]{2,}\d{2,}", value) and looks_chosen(value)
        follows = match.start() == at and _is_telling_word(value)
        telling = looks_like_password(value if match["sign"] else value.rstrip("!"))
        if (telling or labelled or follows) and match.end() < at + 160:
            return Secret(match.start("value"), match.start("value") + len(value), "password")
        if match["value"].endswith((".", "]")):
            break
    return None


def _is_telling_word(value: str) -> bool:
    """Whether a value right after "password" is a word with a number, or several words run together."""
    if re.fullmatch(r"[A-Za-z]{6,}\d+!?|[A-Za-z]{4,}\d{2,}!?", value):
        return looks_chosen(value) and not is_placeholder(value)
    return value.isalpha() and value.islower() and is_run_of_words(value)


def _value_of(match: re.Match[str], kind: str, name: str, lead: str) -> Secret | None:
    """The secret in the value that follows a name, if it is one."""
    text = match.string
    if match.groupdict().get("quoted"):
        return Secret(*match.span("quoted"), kind) if _is_quoted_secret(kind, match) else None
    value = _bare_value(match["bare"], lead)
    if not _is_bare_secret(kind, name, value, match):
        end = kind == "password" and _tells_words(match, lead) and password_words(text, match.start("bare"))
        return Secret(match.start("bare"), end, kind) if end else None
    rest = _REST.match(text, match.end()) if len(match["bare"]) == _JUDGED < len(value) + 4 else None
    return Secret(match.start("bare"), rest.end() if rest else match.start("bare") + len(value), kind)


def _tells_words(match: re.Match[str], lead: str) -> bool:
    """Whether a sentence or a label goes on to give one password, which may then be plain words."""
    if match.re is _ASSIGNED:
        # In code a type or a variable stands there, and a comma or a value follows it.
        in_code = re.search(r"[,_.]\S|,$|^[A-Z][a-z]+[A-Z]", match["bare"]) or re.search(r"[({]\s*$", lead)
        sign = match["sign"].strip("* \t")
        # A line of a settings file is not indented, as nearly all code that assigns a bare name is.
        is_setting = sign == "=" and _LINE_OF_SETTINGS.search(
            match.string[max(0, match.start() - 80) : match.end() + 1]
        )
        return bool(sign == ":" or is_setting) and not in_code and not _SPOKEN_OF.search(lead)
    if match.re is _FLAG_VALUE:
        return not re.search(r"(?i)(?:\b(?:the|an?|and|or|use|with) |[\"'`])$", lead)
    return match.re is _CHANGED_TO or (match.re is _STATED and not _SPOKEN_OF.search(lead))


def _value_after(text: str, at: int, lead: str, name: str) -> re.Match[str] | None:
    if match := _ASSIGNED.match(text, at) or _STATED.match(text, at) or _STATED_IN_CJK.match(text, at):
        return match
    if lead.endswith(('="', "='")):
        return _ATTRIBUTE_VALUE.match(text, at)
    if name.startswith("--"):
        return _FLAG_VALUE.match(text, at)
    if lead.endswith("<"):
        return _ELEMENT_VALUE.match(text, at)
    if (match := _CHANGED_TO.match(text, at)) and _CHANGE.search(lead):
        return match
    return _BESIDE.match(text, at) if name.lower() in ("password", "passwort", "kennwort") else None


def _is_quoted_secret(kind: str, match: re.Match[str]) -> bool:
    value = match["quoted"]
    # In `input("Password: ") + f("x")` the quotation mark ends a string, and does not start one.
    if re.match(r"[\s,]|[)\]};+%.]+(?:\s|$|\w+\()", value):
        return False
    if match.re in (_STATED, _CHANGED_TO) and match["quote"] == "`" and not looks_chosen(value):
        return kind == "password" and is_password_word(value)
    if match.re in (_STATED, _CHANGED_TO) and kind == "password" and all(map(is_password_word, value.split(" "))):
        return True
    return is_secret_literal(kind, value)


def _bare_value(value: str, lead: str) -> str:
    """Cut off what belongs to the sentence, the connection string or the query around a value."""
    value = re.split(r";(?=[\w ]*=|[A-Z][a-z]+$|$)|[&,](?=[\w.-]+=)|</", value, maxsplit=1)[0]
    if lead.endswith(("?", "&")):
        value = re.split("[&#]", value, maxsplit=1)[0]
    return value.removesuffix("**").rstrip(".,;:?)]}”’")


def _is_code(value: str, sign: str | None, follows: str) -> bool:
    if _CODE.match(value):
        # Random characters hold brackets and dots too, but also signs and runs that no name has.
        odd = re.search(r"\w[!@#^~%&$]|[!@#^~]\W|^[A-Za-z]{0,2}\d\w*[A-Z]|^[a-z][A-Z]\w*\d", value)
        return not odd or bool(re.search("(?i)pass|key|token|secret|credential", value))
    as_in_code = sign is not None and "=" in sign and (sign != "=" or follows[:1] in (",", ")"))
    named = re.search("(?i)pass|pw|token|secret|key", value) and re.fullmatch(r"[A-Za-z_]\w*", value)
    return as_in_code and bool(named or (re.fullmatch(r"[a-z_]+\d?", value)))


def _is_bare_secret(kind: str, name: str, value: str, match: re.Match[str]) -> bool:
    sign, follows = match.groupdict().get("sign"), match["bare"][len(value) :]
    if is_placeholder(match["bare"]) or is_placeholder(value) or _is_code(value, sign, follows):
        return False
    if kind != "password":
        return looks_generated(value)
    if len(name) < 4 and value.isdecimal():
        # `pw` is also a width.
        return len(value) > 5
    if looks_chosen(value if sign else value.rstrip("!")):
        return True
    # A plain word counts only where no code or prose would stand: `DB_PASSWORD=word`, `;Password=word;`.
    setting = sign == "=" or (sign == ": " and name.isupper() and "_" in name)
    ends = match.string[match.end() : match.end() + 1] in ("", "\r", "\n") or sign == "="
    plain = bool(re.fullmatch(r"[^\W_][^\W_-]*(?:-\w+)*", value)) and not re.search("(?i)pass|pw", value)
    return setting and ends and plain and len(value) >= 4 and follows[:1] in ("", ";", "&")
