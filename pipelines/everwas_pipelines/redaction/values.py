"""Tells a secret from the names, placeholders and ordinary words that stand in the same places."""

import re
from typing import NamedTuple

_PASSWORD_NAME = (
    r"pass(?:word|wort|phrase|code|wd?)?|ps?w(?:or)?d|p/?w|psk|(?:wi[-_]?fi|wlan|wpa2?)[_ ](?:key|pass|code)\b"
    r"|seed[_ ]phrase|recovery[_ ]phrase|kennwort|wachtwoord"
    r"|contraseña|senha|mot[_ ]de[_ ]passe|lösenord|hasło|пароль|密码|密碼|パスワード|비밀번호"
)
SECRET_NAME = (
    rf"{_PASSWORD_NAME}|secret|token|credentials?"
    r"|(?:api|access|secret|private|account|admin|auth|app|client|encryption|signing|master|license|"
    r"subscription|everwas)[_. -]?key(?:_base)?"
)
"""How the name of a field that holds a secret ends, in lower case."""

_NAME_END = re.compile(rf"(?:{SECRET_NAME})$")
_HARMLESS_NAME = re.compile(
    r"(?:page|next|continuation|cursor|sync|resume|cancel\w*|idempotency|design|[beu]os|unk|pad|sep|cls|mask"
    r"|public|publishable|has|is|use|show|hide|forgot|reset|change|confirm|require)_(?:token|password|api_key)$"
)
_PLACEHOLDER = re.compile(
    r"""
    \[?REDACTED | ^&(?:lt|\#x3C); | ^[<\[{(].*[>\]})]$ | \$[{(] | \{\{ | \{\w*\} | ^\$[A-Z_][A-Z0-9_]*$ | ^\$[a-z_]+$
    | ^%\w+%$ | ^%(?:\(\w+\))?[sr]$ | \.\.\. | … | \*\*\* | ••• | ^(.)\1*$ | ^[A-Z]+(?:_[A-Z0-9]+)+$
    | ^(?:[a-z]+://|~/|\.\.?/|/(?:run|etc|var|home|path|usr|opt)/|env:|file:|arn:)
    | (?i: xxxx | example | placeholder | change[-_]?(?:me|it|this) | replace[-_]?(?:me|this|with)
         | (?<![a-z0-9])(?:your|dein|insert|dummy|fake|sample)(?:[-_ ]|pass|secret|token|api|key) | [-_]here$
         | ^(?:[a-z]+_)+(?:password|secret|token|key)$
         | ^(?:my|the|a|some|new|old|test|db|user)?[-_ ]?
            (?:pass(?:word|wort|wd|phrase)?|pwd?|secret|token|(?:api[-_ ]?)?key)$
         | ^(?:none|null|nil|true|false|undefined|empty|string\??|str|required|optional|hidden|unknown|default
              |todo|n/a|not[-_ ]?set|unset|yes|no|on|off|foo|bar|baz|test|value|prompt)$ )
    """,
    re.VERBOSE,
)
_WORDS = re.compile(
    r"(?:[A-Z]?[a-z]{2,}+|[A-Z]{2,}+(?![a-z])|v\d++|[a-z](?![a-zA-Z\d])|\d{1,4}+(?![a-zA-Z])|[-_./: ])++"
)
# What is said about passwords, and looks like one.
_DESCRIPTION = re.compile(
    r"""
    \d+ (?: [-.:/]\d+ )+ $
    | (?: min|max )? \d+ -? (?: [a-z]+-? )? (?: char|digit|bit|byte|stellig ) \w* $
    | (?: sha-?\d+ | md5 | base\d\d | utf-?\d+ | argon2\w{0,2} | pbkdf2 | aes-?\d+
        | 2fa | 1password | oauth2 | auth0 | fido2 | saml2 | wpa[23] | (?:office|microsoft)365 ) (?: [-_] | $ )
    """,
    re.VERBOSE | re.IGNORECASE,
)
_PASSWORD_CHARACTERS = re.compile(r"(?=.*\d)(?=.*[A-Za-z]{2})[\w!@#$%^&*+?.-]{8,64}")
# An address, a package's version, an issue's number, a product or a power, or an escape in a URL.
_REFERENCE = re.compile(r"@[\w-]+\.\w|@v?\d{1,2}$|^[a-z-]+#\d+$|^[a-z\d_.*^+-]+$|%[0-9A-F]{2}|^[@$]\w+$|\.\.")

# What people say about a password, in English and German, as against a password made of plain words.
_GRAMMAR = r"""a an the this that these those my your his her its our their mine yours his hers ours theirs not no never
    in on at to of for from with without by as under over behind inside near via within between below above about like
    and or but if so too very also still just only now then here there what which where how who when being been be is
    it one any all some more less most much already again always ever even quite rather really pretty way such both
    either neither something nothing anything whatever somewhere elsewhere enough up out down
    der die das ein eine nicht kein im am auf zu für von mit und oder aber noch nur sehr hier da schon jetzt"""
_QUALITIES = """wrong right correct incorrect weak strong long short valid invalid safe unsafe secure insecure fine ok
    okay good bad poor great same different old new blank gone lost stolen set sent kept known shown given taken written
    chosen forgotten broken seen read put held left cut reset made found built got done due simple complex easy hard
    random unique public private plain plaintext cleartext clear text open present absent important sufficient mandatory
    necessary temporary compulsory obsolete stale current permanent constant ready free dead useless junk rubbish
    identical similar critical crucial essential vital numeric alphanumeric dynamic static case lowercase uppercase
    bytes unicode int bool object string protection auth authentication login input output field hash salt length policy
    rotation entropy reuse argument parameter tbd redundant irrelevant relevant sound solid tough tricky silly dumb lame
    upstairs downstairs everywhere anywhere nowhere overkill history lengthy stupid fresh awful awkward crap trash meh
    trivial cheap big small huge tiny clean live off per self bitwarden lastpass keepass dashlane vault keychain
    shorter longer stronger weaker bigger larger simpler easier harder safer newer older stable
    better best worse worst first last next nonsense garbage overdue personal internal external inline global local
    online offline remote single fake real normal standard common usual typical primary secondary perfect accurate legit
    separate symmetric automatic manual complete incomplete adequate insufficient unnecessary unclear unsure recent
    falsch richtig leer neu alt kurz lang schwach stark sicher unsicher weg geheim gleich anders gut schlecht pflicht
    egal einfach korrekt inkorrekt aktuell komplex schwer leicht"""
# The commonest remarks in the other languages whose word for a password is known.
_REMARK = re.compile(
    r"(?:in)?(?:correc?t|segur|v[aá]lid)[aeo]?|ob[lr]igat\w+|(?:olvid|cambi|caduc|expir|err|alter|guard)ada|\w{3,}é"
    r"|requerida|esquecida|faible|fu?[eo]rte?|faux|requis|court|débil|fraca|c[ou]rta|onjuist|verplicht|zwak|sterk"
    r"|starkt|svagt|wymagane|błędne|nieprawidłowe|\w{3,}(?:ый|ен|ён)"
)
_GRAMMATICAL = frozenset(_GRAMMAR.split())
_ABOUT_OPTIONS = frozenset({"option", "flag", "switch", "argument", "parameter", "setting", "first"})
_DESCRIBING = _GRAMMATICAL | frozenset(_QUALITIES.split())
_DESCRIBING_FORM = re.compile(
    r"\w*[aeiouyäöü]\w*"
    r"(?:ed|ing|[ai]ble|ive|ous|ful|less|[^f]ly|atory|tial|cient|[ae]ndent|specific|lich|ig|bar|isch|iert)"
    r"|(?:ab|an|auf|ein|un|zurück)?(?:ge|ver|be|ent|hinter)\w{3,}(?:t|en)"
)
_PLAIN_WORDS = re.compile(r"[^\W\d_]++(?:[-_.][^\W\d_]++)*+(?: [a-z]++){0,23}")
_CLAUSE_END = re.compile(
    r"[.!,;)]?[ \t]*(?:[\r\n]|$)|[.!,;] | [-–—(]| (?:and|but|so|if|until|now|btw|for|on|at|please|und)\b"
)
_LONGER_THAN_A_WORD = 18
_LONG_WORD_ENDING = re.compile(
    r"(?:ion|it(?:y|ie)|(?:ful|ive|ous|less|ed|ate|ble|thi)ness|ment|[ae]n(?:ce|cy|cie|t)|al|ic|ary|er|or|ure|ship|ism"
    r"|ist|[ia][zst]e|ing|ward)s?$"
)


class Secret(NamedTuple):
    """Where a secret stands in a text."""

    start: int
    end: int
    kind: str


def kind_of_name(name: str) -> str | None:
    """The kind of secret that a field of this name holds, if any: `password` for `dbPassword`."""
    snake = re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]", "_", name[-60:]).lower()
    match = _NAME_END.search(snake)
    if not match or _HARMLESS_NAME.search(snake):
        return None
    word = match[0]
    prefix = snake[: match.start()]
    inside_a_word = word in ("pwd", "pw", "p/w", "psk", "senha") and prefix[-1:].isalpha()
    if inside_a_word or (word == "pass" and not _is_login(prefix, name)):
        return None
    if re.fullmatch(_PASSWORD_NAME, word):
        return "password"
    if word.startswith("api"):
        return "api_key"
    return "token" if word == "token" else "secret"


def is_placeholder(value: str) -> bool:
    """Whether the value only shows where a secret would go."""
    return not value.strip() or bool(_PLACEHOLDER.search(value[:200]))


def looks_generated(value: str) -> bool:
    """Whether the value looks like a machine's key rather than like words or a number."""
    if len(value) < 8 or not re.fullmatch(r"[!-~]+", value) or not re.search("[A-Za-z]", value):
        return False
    if value.startswith(("^[", "(?")) or re.search(r"a-z.{0,20}\]|0-9\]|\($", value):
        # A regular expression, or the start of a call.
        return False
    if _WORDS.fullmatch(value):
        return len(value) >= 10 and value.isalnum() and len(re.findall(r"\d", value)) >= 3
    return bool(re.search(r"\d", value)) or len(re.findall("[a-z][A-Z]", value)) >= 3


def looks_chosen(value: str) -> bool:
    """Whether the value is no ordinary word: it mixes letters with digits or symbols, or is a PIN."""
    if len(value) < (4 if value.isdecimal() else 5) or _DESCRIPTION.match(value):
        return False
    return bool(re.search(r"\d|\w[!@#$%^&*+]|[@#$%^&]\w", value)) or looks_generated(value)


def looks_like_password(value: str) -> bool:
    """Whether the value could hardly be anything else: letters and digits that are jumbled, or have symbols too."""
    if not (_PASSWORD_CHARACTERS.fullmatch(value) and looks_chosen(value)) or is_placeholder(value):
        return False
    if re.search(r"[!#$%^&*@]", value):
        return not _REFERENCE.search(value)
    jumbled = 2.2 * len(re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", value)) >= len(value)
    return jumbled and value.isalnum() and not (value.islower() or value.isupper())


def is_secret_literal(kind: str, value: str) -> bool:
    """Whether a string that is the whole value of a field of this kind is a secret."""
    if is_placeholder(value):
        return False
    if kind != "password":
        return looks_generated(value)
    if re.search(r"\s", value):
        # A label or message, unless it reads like a pass phrase.
        return bool(re.fullmatch(r"[a-z0-9]+(?: [a-z0-9]+){2,11}", value)) and not re.search(
            r"\b(?:pass\w*|the|is|be|to|of|for|not|an?)\b", value
        )
    return len(value) >= 4 and (looks_chosen(value) or not re.search("(?i)passw|kennwort", value))


def is_password_word(value: str) -> bool:
    """Whether letters alone, perhaps joined by hyphens, say nothing that is said of passwords."""
    parts = re.split(r"[-_]", value.lower())
    if is_placeholder(value) or len(value) < 4 or not "".join(parts).isalpha() or re.search("(?i)passw|kennw", value):
        return False
    if len(parts) > 2:
        return 2 * sum(map(_describes, parts)) < len(parts)
    return not any(map(_describes, parts))


def is_run_of_words(value: str) -> bool:
    """Whether the value is too long for one word, or is long and does not end as long words do."""
    is_long = len(value) >= _LONGER_THAN_A_WORD or (len(value) >= 14 and not _LONG_WORD_ENDING.search(value))
    return is_long and is_password_word(value)


def continues_a_sentence(word: str, after: str) -> bool:
    """Whether the word after a program's option is prose about that option, as in "-p takes the password"."""
    follower = re.match(r" (?:the|an?|your|it)\b", after)
    return word in _GRAMMATICAL or word in _ABOUT_OPTIONS or bool(follower and word.isalpha() and word.islower())


def password_words(text: str, start: int) -> int | None:
    """Where a password of one or more plain words that begins at `start` ends, if it is all that its clause says."""
    match = _PLAIN_WORDS.match(text, start, start + 400)
    if not match:
        return None
    first, *rest = match[0].split(" ")
    end = start + len(first)
    is_call = text[end : end + 1] in ("(", "[")
    if (is_run_of_words(first) and not is_call) or (is_password_word(first) and _CLAUSE_END.match(text, end)):
        return end
    words = [first.lower(), *rest]
    words = words[: next((n for n, word in enumerate(words) if word in _GRAMMATICAL), len(words))]
    end = start + len(" ".join(words))
    is_phrase = (
        len(words) >= 4 and 4 * sum(map(_describes, words)) <= len(words) and not _DESCRIBING_FORM.fullmatch(first)
    )
    return end if is_phrase and _CLAUSE_END.match(text, end) else None


def _is_login(prefix: str, name: str) -> bool:
    """Whether a name that ends in `pass` means a password, as `DB_PASS` does and `compass` does not."""
    is_variable = name.isupper() and prefix.endswith(("_", "ssh"))
    return is_variable or prefix.removesuffix("_").endswith(("db", "smtp", "user", "admin", "auth", "root", "wifi"))


def _describes(word: str) -> bool:
    """Whether the word is one that is said about passwords."""
    longest = 14 if word.endswith("ing") else _LONGER_THAN_A_WORD
    is_known = word in _DESCRIBING or _REMARK.fullmatch(word)
    return bool(is_known or (len(word) < longest and _DESCRIBING_FORM.fullmatch(word)))
