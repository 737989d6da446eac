"""Passwords and card numbers that no key names: beside a user's name, in a command, or in a sentence."""

import re
from collections.abc import Iterator, Sequence

from everwas_pipelines.redaction.values import (
    Secret,
    continues_a_sentence,
    is_password_word,
    is_placeholder,
    looks_chosen,
    looks_like_password,
)

# Passwords that stand beside a user's name, or in a sentence about signing in.


_ACCOUNT = re.compile(r"(?i)admin\w*|root|guest|sa|postgres|ubuntu|pi|ec2-user|\S+@[\w-]+\.[\w.]+|\w+\\\w+")
_LOGIN_VALUE = r"[\"'`*]{0,2}(?P<value>[^\s\"'`/\\()<>\[\]{},;]{4,64}+)(?![/\\(\[])"
_LOGIN_USER = r"(?P<user>[\w.@+\\-]{1,80}+)[\"'`*]{0,2}"
_SIGN_IN = r"log(?:s|ged)?[ -]?(?:in|on)|sign(?:s|ed)?[ -]?in|anmeld|einlogg"
_CREDENTIALS = re.compile(rf"(?i)(?:{_SIGN_IN}|creds|credentials|zugang|user\w* ?/ ?p|wi-?fi|wlan)[^\r\n]{{0,60}}$")
_USER_BEFORE = re.compile(rf"(?<![^\s\"'`(*=]){_LOGIN_USER}$")
# Without spaces a slash or a colon is far more often something else, so the value must hold a digit.
_SEPARATED = re.compile(rf"[/:](?:(?<= .) |(?=[^\s/:]{{0,63}}\d)){_LOGIN_VALUE}")
_SIGNING_IN = re.compile(
    rf"(?:{_SIGN_IN})[^\r\n]{{0,60}}?(?P<user> als? \S+| as \S+)? (?:with|using|use|mit) {_LOGIN_VALUE}"
)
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
_VALUE_BEFORE = re.compile(rf"(?<!\S){_LOGIN_VALUE}[\"'`*]{{0,2}}$")


def login_secrets(text: str, lower: str) -> Iterator[Secret]:
    """Each password in a pair such as `user / password`, or in words such as "sign in with ..."."""
    for match in _SEPARATED.finditer(text):
        start = match.start("value")
        value = _trimmed(match["value"])
        end = start + len(value)
        if _is_paired(text[max(0, match.start() - 120) : match.start()], match[0][0], value, text[end : end + 8]):
            yield Secret(start, end, "password")
    for user in _USER_WORD.finditer(lower):
        for word in _WORD.finditer(text, user.end(), user.end() + 130):
            value = _trimmed(word[1])
            if word.start() < user.end() + 60 and _STRONG.fullmatch(value) and looks_like_password(value):
                yield Secret(word.start(1), word.start(1) + len(value), "password")
    for match in _SIGNING_IN.finditer(lower):
        start = match.start("value")
        value = _trimmed(text[slice(*match.span("value"))])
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
    if not (spaced or _is_mixed(value)):
        return False
    user = _USER_BEFORE.search(before.removesuffix(" "))
    if not user or re.search(r"\b(?:scp|rsync|chown) ", before):
        return False
    account = _ACCOUNT.fullmatch(user["user"])
    announced = _CREDENTIALS.search(before[: user.start()])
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


# Passwords that a program or an SQL statement takes without naming them.


_QUOTED = r"(?P<quote>\\?[\"'])(?P<quoted>(?:(?!(?P=quote))[^\r\n]){1,300}+)(?P=quote)"
_VALUE = rf"(?:{_QUOTED}|(?P<bare>[^\s\"'`\\-][^\s\"'`\\]{{2,300}}+))"
_SPACE = r"(?:[ \t]++|\\\r?\n){1,3}+"
_ARGUMENTS = rf"(?:{_SPACE}[^\s|;&]{{1,200}}+){{0,16}}?{_SPACE}"
_USER = r"[\"']?[\w.@\\-]{1,100}"
_AFTER_USER = r"(?P<bare>[^\s\"'`<\\]{4,300})"
_BY = rf"(?i: (?:with \w+ )?by ){_QUOTED}"

# Programs, and what follows their name.
_SYNTAX = {
    "sshpass": rf"(?: -[^p\s]\S{{0,60}})?{_SPACE}-p *{_VALUE}",
    "mysql mysqldump mysqladmin mariadb mariadb-dump 7z 7za rar unrar": rf"{_ARGUMENTS}-p{_VALUE}",
    "mongo mongosh mongodump mongorestore cqlsh cypher-shell twine": rf"{_ARGUMENTS}-p +{_VALUE}",
    "docker podman helm az oc cf skopeo": rf"(?: \w+)? login{_ARGUMENTS}-p[ =]+{_VALUE}",
    "redis-cli valkey-cli": rf"{_ARGUMENTS}(?:-a|--pass|AUTH) +{_VALUE}",
    "sqlcmd bcp zip unzip ipmitool mosquitto_pub mosquitto_sub": rf"{_ARGUMENTS}-P +{_VALUE}",
    "ldapsearch ldapadd ldapmodify ldapdelete ldapwhoami": rf"{_ARGUMENTS}-w +{_VALUE}",
    "plink pscp putty": rf"{_ARGUMENTS}-pw +{_VALUE}",
    "ssh-keygen": rf"{_ARGUMENTS}-[NP] +{_VALUE}",
    "openssl": rf"{_ARGUMENTS}-k +{_VALUE}",
    "htpasswd": rf"(?: -\w+)? -\w*b\w*(?: -\w+)?(?: [^\s|;&]{{1,200}}){{1,2}} {_VALUE}",
    "wpa_passphrase": rf" (?:\"[^\"\n]{{1,40}}\"|\S{{1,40}}) {_VALUE}",
    "curl": rf"{_ARGUMENTS}(?:-u ?|--(?:proxy-)?user[ =]){_USER}:{_AFTER_USER}",
    "http https": rf" (?:-a|--auth) {_USER}:{_AFTER_USER}",
    "lftp smbclient rpcclient": rf"{_ARGUMENTS}-[uU] ?{_USER}[,%]{_AFTER_USER}",
    "sqlplus": r"(?: -\w+)? \w{1,60}/(?P<bare>[^\s\"'@]{4,300})",
    "xfreerdp": rf"{_ARGUMENTS}/p:{_VALUE}",
    "echo": rf"(?: -n)? {_VALUE} ?\| ?(?:sudo -S|[^|\r\n]{{0,200}}--password-stdin|passwd --stdin)",
    "ConvertTo-SecureString": rf"(?: -String)? {_QUOTED}",
    "IDENTIFIED": _BY,
    "CREATE create Create ALTER alter Alter": rf"(?i: (?:user|role) [^;]{{1,200}}?\sidentified){_BY}",
    "GRANT grant Grant": rf"(?i: [^;]{{1,200}}?\sto \S{{1,200}}\s+identified){_BY}",
    "PASSWORD password": rf" (?='){_QUOTED}(?=\s?;| [A-Z]{{4}})",
    "-storepass -keypass -srcstorepass -deststorepass requirepass masterauth": rf" (?![a-z]+ [a-z]){_VALUE}",
    "-pass -passin -passout -password": rf" [\"']?pass:{_AFTER_USER}",
}
_RULES = [(name, re.compile(rest)) for names, rest in _SYNTAX.items() for name in names.split()]
_RULES += [("echo", re.compile(rf" {_USER}:{_AFTER_USER}[\"']? ?\| ?(?:sudo )?chpasswd"))]
_PROGRAM_PATTERNS = [(name, re.compile(rf"{name}(?<![\w-]{name})(?:\.exe)?{rest.pattern}")) for name, rest in _RULES]
# For any other program `-p` is as often a port or a path, so the value has to look the part.
_BESIDE_USER = re.compile(rf" (?:-[uU]|--user(?:name)?)[ =][^\s|;&]{{1,100}}+{_ARGUMENTS}-[pP] ?{_VALUE}")


def command_secrets(text: str) -> Iterator[Secret]:
    """Each password on a command line or in a statement that sets one."""
    patterns = [pattern for name, pattern in _PROGRAM_PATTERNS if name in text]
    for pattern in (*patterns, _BESIDE_USER):
        for match in pattern.finditer(text):
            part = "quoted" if match.groupdict().get("quoted") else "bare"
            value = match[part] if part == "quoted" else re.split(r";(?:\s|$)|&&|\|\||[.,)]$", match[part])[0]
            if part == "bare" and continues_a_sentence(value, text[match.end() : match.end() + 6]):
                continue
            if not is_placeholder(value) and (pattern is not _BESIDE_USER or looks_like_password(value)):
                yield Secret(match.start(part), match.start(part) + len(value), "password")


def takes_password(arguments: Sequence[str]) -> bool:
    """Whether the next item of this list of a program's arguments is a password."""
    if not (arguments and arguments[-1].startswith("-")):
        return False
    line = " ".join(each[:200] for each in arguments)
    return any(secret.start > len(line) for secret in command_secrets(f"{line} probe"))


# Payment cards' numbers and security codes, and PINs.


_GAP = "[ \u00a0\u202f.–-]"
_NUMBER = re.compile(
    rf"[2-6](?<![\w.+-].)(?<!\w\w\d\d{_GAP}.)\d{{3}}"
    rf"(?:\d{{9,15}}|(?P<gap>{_GAP} ?)(?:(?:\d{{4}}(?P=gap)){{2}}\d{{4}}|\d{{6}}(?P=gap)\d{{4,5}}))"
    rf"(?!\w|[.-]\w|(?(gap)(?P=gap)\d{{4}}\b|(?!)))",
    re.ASCII,
)
_THREE_MORE = re.compile(rf"{_GAP}\d{{3}}(?![\w/]|[.,]\d)")
# Visa, Mastercard and Mir, American Express, Diners, JCB, then Discover, UnionPay and the like.
_ISSUED = re.compile(
    r"4\d{12}(?:\d{3}){0,2}|(?:5\d|2[2-7])\d{14}|3[47]\d{13}|3[0689]\d{12}(?:\d\d)?|35\d{14}|6\d{15,18}"
)
_CARD = re.compile(
    r"(?i)card|karte|carte|tarjeta|cartão|карт|卡|カード|카드|visa|amex|discover|diners|jcb|credit|debit"
    r"|(?<![a-z])(?:cc|pan|cv[vc]|exp|expir\w*|charge\w*|pa(?:y|id)\w*)(?![a-z])"
)
_OTHER_NUMBER = re.compile(
    r"(?:Id|(?i:(?<![a-z])(?:[gu]?ids?|order|invoice|tracking|parcel|ref(?:erence)?|serial|ticket|imei|seed|ports?)))"
    r"(?i:[ _]?(?:number|no|nr|code))?(?: is)?\W{0,4}$"
)
_CODE = re.compile(
    r"(?i)(?<![a-z])(?:(?P<card>cv[vc]2?|security code)|pin(?:[ _]?(?:code|number))?(?: (?:for|of|to)(?: \w+){1,3}?)?)"
    r"(?:\W{0,2}(?P<sign>[:=])\W{0,3}| (?:is|was|ist|lautet)(?: now)? |(?(card) |(?!)))"
    r"(?P<value>(?(card)\d{3,4}|(?(sign)\d{4,5}|\d{4,8})))(?![\w-]|[.,]\d)"
)


def card_secrets(text: str, lower: str) -> Iterator[Secret]:
    """Each card number, security code and PIN in the text."""
    for match in _NUMBER.finditer(text):
        # Three more digits may be the end of a long number, or its security code.
        longer = match["gap"] and _THREE_MORE.match(text, match.end())
        for end in (longer.end(), match.end()) if longer else (match.end(),):
            digits = re.sub(r"\D", "", text[match.start() : end])
            if _ISSUED.fullmatch(digits) and _passes_luhn(digits) and _is_written_as_card(match):
                yield Secret(match.start(), longer.end() if longer else end, "card")
    for word in re.finditer("pin|cv[vc]|security code", lower):
        if code := _CODE.match(text, word.start()):
            yield Secret(*code.span("value"), "card" if code["card"] else "password")


def _passes_luhn(digits: str) -> bool:
    return sum(sum(divmod(int(digit) * (1 + n % 2), 10)) for n, digit in enumerate(reversed(digits))) % 10 == 0


def _is_written_as_card(match: re.Match[str]) -> bool:
    """One number in ten passes the check by chance, so its grouping or the words around it must agree."""
    before = match.string[max(0, match.start() - 60) : match.start()]
    after = match.string[match.end() : match.end() + 30]
    if _OTHER_NUMBER.search(before):
        return bool(match["gap"] and re.search("(?i)card", before))
    in_a_sentence = len(match[0]) in (15, 16) and re.search(r"(?:^|[^\W\d] )$", before)
    return bool(match["gap"] or in_a_sentence or _CARD.search(f"{before} {after}"))
