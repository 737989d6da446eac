"""Tell a password made of plain words from what people say about a password, in English and German."""

import re

from everwas_pipelines.redaction.values import is_placeholder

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
_WORDS = re.compile(r"[^\W\d_]++(?:[-_.][^\W\d_]++)*+(?: [a-z]++){0,23}")
_CLAUSE_END = re.compile(
    r"[.!,;)]?[ \t]*(?:[\r\n]|$)|[.!,;] | [-–—(]| (?:and|but|so|if|until|now|btw|for|on|at|please|und)\b"
)
_LONGER_THAN_A_WORD = 18
_LONG_WORD_ENDING = re.compile(
    r"(?:ion|it(?:y|ie)|(?:ful|ive|ous|less|ed|ate|ble|thi)ness|ment|[ae]n(?:ce|cy|cie|t)|al|ic|ary|er|or|ure|ship|ism"
    r"|ist|[ia][zst]e|ing|ward)s?$"
)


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
    if not (match := _WORDS.match(text, start, start + 400)):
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


def _describes(word: str) -> bool:
    longest = 14 if word.endswith("ing") else _LONGER_THAN_A_WORD
    is_known = word in _DESCRIBING or _REMARK.fullmatch(word)
    return bool(is_known or (len(word) < longest and _DESCRIBING_FORM.fullmatch(word)))
