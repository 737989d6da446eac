"""Secrets that the text around them gives away: URLs, headers, assignments and sentences."""

import base64
import re
import string
from collections.abc import Iterator

from everwas_pipelines.redaction.passwords import card_secrets, command_secrets, login_secrets
from everwas_pipelines.redaction.tables import tabled_secrets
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
_JUDGED_CHARACTERS = 128
_NAME = re.compile(SECRET_NAME)
_QUOTED = (
    r"(?:[bru]?(?P<quote>\\{0,3}[\"'`])|[“„‘])"
    r"(?P<quoted>(?(quote)(?:(?!(?P=quote))(?:\\.|[^\r\n\\]))|[^\r\n“”’]){1,4000}+)(?(quote)(?P=quote)|[“”’])"
)
_VALUE = rf"(?:{_QUOTED}|(?P<bare>[^\s\"'`\\]{{1,{_JUDGED_CHARACTERS}}}+))"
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
        yield from _url_parameter_secrets(text)
    yield from _header_secrets(text, lower)
    names = list(_NAME.finditer(lower))
    if names and "|" in text:
        yield from tabled_secrets(text)
    covered_until = 0
    for name in names:
        secret = _secret_after_name(text, name) if name.start() >= covered_until else None
        if secret:
            covered_until = secret.end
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


def _url_parameter_secrets(text: str) -> Iterator[Secret]:
    for match in _PARAMETER.finditer(text):
        kind = "secret" if match["name"].lower() in _SECRET_PARAMETERS else kind_of_name(match["name"])
        value = match["value"].rstrip(".,;")
        if kind and is_secret_literal(kind, value) and (match["name"] != "key" or _is_key(value)):
            yield Secret(match.start("value"), match.start("value") + len(value), kind)


def _is_key(value: str) -> bool:
    """`?key=` as often picks a ticket or a file."""
    return bool(re.fullmatch(r"[\w-]{16,}", value))


def _header_secrets(text: str, lower: str) -> Iterator[Secret]:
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


def _secret_after_name(text: str, word: re.Match[str]) -> Secret | None:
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
        return _secret_in_value(match, "password", name, lead) if match and telling else None
    is_password = word[0].startswith(("passw", "kennw", "pw")) and not text[word.end() : word.end() + 1].isalnum()
    kind = kind_of_name(name) if match or is_password else None
    if not kind:
        return None
    secret = _secret_in_value(match, kind, name, lead) if match else None
    if secret is None and is_password:
        return _password_nearby(text, word.end())
    return secret


def _password_nearby(text: str, at: int) -> Secret | None:
    """A telling value in the rest of the sentence, or on the line after a label."""
    for match in _NEARBY.finditer(text, at, at + 160):
        if match.start() > at + 60 or ("\n" in match[0] and match["sign"] != ":"):
            break
        value = match["value"].removesuffix("**").rstrip(".:?")
        labelled = match["sign"] == ":" and re.fullmatch(r"[A-Z][a-z]{2,}\d{2,}", value) and looks_chosen(value)
        follows = match.start() == at and _is_password_like_word(value)
        telling = looks_like_password(value if match["sign"] else value.rstrip("!"))
        if (telling or labelled or follows) and match.end() < at + 160:
            return Secret(match.start("value"), match.start("value") + len(value), "password")
        if match["value"].endswith((".", "]")):
            break
    return None


def _is_password_like_word(value: str) -> bool:
    """Whether a value right after "password" is a word with a number, or several words run together."""
    if re.fullmatch(r"[A-Za-z]{6,}\d+!?|[A-Za-z]{4,}\d{2,}!?", value):
        return looks_chosen(value) and not is_placeholder(value)
    return value.isalpha() and value.islower() and is_run_of_words(value)


def _secret_in_value(match: re.Match[str], kind: str, name: str, lead: str) -> Secret | None:
    """The secret in the value that follows a name, if it is one."""
    text = match.string
    if match.groupdict().get("quoted"):
        return Secret(*match.span("quoted"), kind) if _is_quoted_secret(kind, match) else None
    value = _bare_value(match["bare"], lead)
    if not _is_bare_secret(kind, name, value, match):
        end = kind == "password" and _may_give_plain_words(match, lead) and password_words(text, match.start("bare"))
        return Secret(match.start("bare"), end, kind) if end else None
    rest = _REST.match(text, match.end()) if len(match["bare"]) == _JUDGED_CHARACTERS < len(value) + 4 else None
    return Secret(match.start("bare"), rest.end() if rest else match.start("bare") + len(value), kind)


def _may_give_plain_words(match: re.Match[str], lead: str) -> bool:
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
    """The value that follows a name: assigned, stated in a sentence, or given to an option, attribute or element."""
    if match := _ASSIGNED.match(text, at) or _STATED.match(text, at) or _STATED_IN_CJK.match(text, at):
        return match
    if lead.endswith(('="', "='")):
        return _ATTRIBUTE_VALUE.match(text, at)
    if name.startswith("--"):
        return _FLAG_VALUE.match(text, at)
    if lead.endswith("<"):
        return _ELEMENT_VALUE.match(text, at)
    match = _CHANGED_TO.match(text, at)
    if match and _CHANGE.search(lead):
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
    """Whether a value without quotation marks is a variable, a call or a type."""
    if _CODE.match(value):
        # Random characters hold brackets and dots too, but also signs and runs that no name has.
        odd = re.search(r"\w[!@#^~%&$]|[!@#^~]\W|^[A-Za-z]{0,2}\d\w*[A-Z]|^[a-z][A-Z]\w*\d", value)
        return not odd or bool(re.search("(?i)pass|key|token|secret|credential", value))
    as_in_code = sign is not None and "=" in sign and (sign != "=" or follows[:1] in (",", ")"))
    named = re.search("(?i)pass|pw|token|secret|key", value) and re.fullmatch(r"[A-Za-z_]\w*", value)
    return as_in_code and bool(named or (re.fullmatch(r"[a-z_]+\d?", value)))


def _is_bare_secret(kind: str, name: str, value: str, match: re.Match[str]) -> bool:
    """Whether a value without quotation marks is a secret."""
    sign = match.groupdict().get("sign")
    follows = match["bare"][len(value) :]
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
