"""Passwords that stand beside a user's name, or in a sentence about signing in."""

import re
from collections.abc import Iterator

from everwas_pipelines.redaction.values import Secret, is_placeholder, looks_chosen, looks_like_password
from everwas_pipelines.redaction.words import is_password_word

_ACCOUNT = re.compile(r"(?i)admin\w*|root|guest|sa|postgres|ubuntu|pi|ec2-user|\S+@[\w-]+\.[\w.]+|\w+\\\w+")
_VALUE = r"[\"'`*]{0,2}(?P<value>[^\s\"'`/\\()<>\[\]{},;]{4,64}+)(?![/\\(\[])"
_USER = r"(?P<user>[\w.@+\\-]{1,80}+)[\"'`*]{0,2}"
_SIGN_IN = r"log(?:s|ged)?[ -]?(?:in|on)|sign(?:s|ed)?[ -]?in|anmeld|einlogg"
_CREDENTIALS = re.compile(rf"(?i)(?:{_SIGN_IN}|creds|credentials|zugang|user\w* ?/ ?p|wi-?fi|wlan)[^\r\n]{{0,60}}$")
_USER_BEFORE = re.compile(rf"(?<![^\s\"'`(*=]){_USER}$")
# Without spaces a slash or a colon is far more often something else, so the value must hold a digit.
_SEPARATED = re.compile(rf"[/:](?:(?<= .) |(?=[^\s/:]{{0,63}}\d)){_VALUE}")
_SIGNING_IN = re.compile(rf"(?:{_SIGN_IN})[^\r\n]{{0,60}}?(?P<user> als? \S+| as \S+)? (?:with|using|use|mit) {_VALUE}")
_NAMED_AFTER = re.compile(
    r" (?:(?:is|was|as|ist) (?:the|my|our|your|das|mein) (?:[\w'-]+ ){0,2}passw|to (?:log|sign) )"
)
_STRONG = re.compile(r"(?=.*[A-Z])(?=.*[a-z])(?=.*\d)(?=.*[!#$%^&*@].)[^\s.]{8,64}")
_USER_WORD = re.compile(r"(?:user(?:name)?|ssh|admin)[: ]")
_WORD = re.compile(r"(?<=[ (`'\"])([^\s()`'\",;]++)(?=[\s)`'\",;]|\Z)")
_ENDS = re.compile(r"[^\w ]|$| (?:for|on|at|to|and|[^\w])")
_PRODUCT = re.compile(
    r"(?i)(?:firefox|chrom(?:e|ium)|safari|edge|opera|brave|win(?:dows)?|macos|ios|android|ubuntu|debian|fedora|rhel"
    r"|iphone|ipad|pixel|galaxy|python|java|node|openssh|putty|yubikey|wifi)\d{1,3}(?:[a-z]|pro|max|mini|plus|esr)*"
)
_VALUE_BEFORE = re.compile(rf"(?<!\S){_VALUE}[\"'`*]{{0,2}}$")


def login_secrets(text: str, lower: str) -> Iterator[Secret]:
    """Each password in a pair such as `user / password`, or in words such as "sign in with ..."."""
    for match in _SEPARATED.finditer(text):
        start, value = match.start("value"), _trimmed(match["value"])
        end = start + len(value)
        if _is_paired(text[max(0, match.start() - 120) : match.start()], match[0][0], value, text[end : end + 8]):
            yield Secret(start, end, "password")
    for user in _USER_WORD.finditer(lower):
        for word in _WORD.finditer(text, user.end(), user.end() + 130):
            value = _trimmed(word[1])
            if word.start() < user.end() + 60 and _STRONG.fullmatch(value) and looks_like_password(value):
                yield Secret(word.start(1), word.start(1) + len(value), "password")
    for match in _SIGNING_IN.finditer(lower):
        start, value = match.start("value"), _trimmed(text[slice(*match.span("value"))])
        if looks_like_password(value) or (match["user"] and _is_mixed(value)):
            yield Secret(start, start + len(value), "password")
    for words in _NAMED_AFTER.finditer(lower):
        if found := _VALUE_BEFORE.search(text, max(0, words.start() - 70), words.start()):
            value = _trimmed(found["value"])
            if looks_like_password(value) or ("passw" in words[0] and _is_mixed(value)):
                yield Secret(found.start("value"), found.start("value") + len(value), "password")


def _trimmed(value: str) -> str:
    return value.removesuffix("**").rstrip(".:?”’")


def _is_mixed(value: str) -> bool:
    """Letters with digits or symbols, unlike a file, a host, a version, an address or a product."""
    plain = len(value) >= 6 and re.fullmatch(r"[\w!@#$%^&*+]*[A-Za-z]{3}[\w!@#$%^&*+]*", value)
    return bool(plain) and looks_chosen(value) and not (is_placeholder(value) or _PRODUCT.fullmatch(value))


def _is_paired(before: str, separator: str, value: str, after: str) -> bool:
    """Whether `before` ends in a user's name, and the value is that user's password."""
    spaced = before.endswith(" ")
    if not (spaced or _is_mixed(value)) or not (user := _USER_BEFORE.search(before.removesuffix(" "))):
        return False
    if re.search(r"\b(?:scp|rsync|chown) ", before):
        return False
    account, announced = _ACCOUNT.fullmatch(user["user"]), _CREDENTIALS.search(before[: user.start()])
    if looks_like_password(value) and spaced:
        return bool(account or announced or user["user"].islower() or not value.isalnum())
    if looks_like_password(value) and _STRONG.fullmatch(value):
        return bool(separator == ":" or account or announced)
    if spaced and _is_mixed(value):
        return bool(announced or (account and _ENDS.match(after)))
    if spaced:
        return bool(account and announced) and is_password_word(value) and not _ACCOUNT.fullmatch(value)
    # Without spaces it may as well be a path, or an id made of two parts.
    if announced:
        return bool(account) or not value.islower()
    return separator == ":" and user["user"] in ("admin", "root") and bool(_ENDS.match(after) or not value.islower())
