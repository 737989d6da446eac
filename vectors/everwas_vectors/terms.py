"""Text as sparse BM25 vectors: stems in the text's language, and identifiers exactly as written.

Versions, hashes and a record's own names also get terms of their own, which are looked up apart.
Term ids are stored in the index, so a change here must come with a rebuild of it.
"""

import re
import threading
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from typing import NamedTuple

import Stemmer  # type: ignore[import-not-found]

from everwas.text import FUNCTION_WORDS, Language, detect_language

# English words whose forms no stemmer brings together, so that "Where did she buy it?" finds "I bought it".


_FAMILIES = """
become became, begin began begun, bite bitten, blow blew blown, break broke broken, bring brought, build built,
buy bought, catch caught, choose chose chosen, come came, deal dealt, dig dug, draw drew drawn, drink drank drunk,
drive drove driven, eat ate eaten, fall fell fallen, feed fed, feel felt, fight fought, find found, fly flew flown,
forget forgot forgotten, freeze froze frozen, get got gotten, give gave given, go went gone, grow grew grown,
hang hung, hear heard, hide hid hidden, hold held, keep kept, know knew known, lead led, leave left, lend lent,
lose lost, make made, mean meant, meet met, pay paid, ride rode ridden, run ran, say said, see saw seen, seek sought,
sell sold, send sent, shoot shot, sing sang sung, sink sank sunk, sit sat, sleep slept, speak spoke spoken,
spend spent, stand stood, steal stole stolen, swim swam swum, take took taken, teach taught, tell told,
think thought, throw threw thrown, understand understood, wake woke woken, wear wore worn, win won,
write wrote written, child children, foot feet, man men, mouse mice, person people, tooth teeth, woman women
"""

FAMILIES = [family.split() for family in _FAMILIES.split(",")]


K1, B = 1.2, 0.75
OTHER_LANGUAGE_WEIGHT = 0.3
OTHER_FORM_WEIGHT = 0.8

_TOKEN = re.compile(r"\w+(?:[./\\-]\w+)*(?:\+\+|#(?!\w))?")
_PART = re.compile(r"[^\W_]+")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])")
_ACCENT = re.compile("[\u0300-\u036f]")
_UNSPACED = re.compile("([\u3040-\u30ff\u3400-\u9fff]+)")
# JSON inside JSON doubles its backslashes.
_CODE_UNITS = re.compile(r"(?:(?<!\\)\\++u[0-9a-fA-F]{4})++")
_ESCAPE = re.compile(r"(?<!\\)\\++(?:(/)|[nrtbf])")
_LONGEST_WORD = 200
_STEMMERS = {"en": Stemmer.Stemmer("english"), "de": Stemmer.Stemmer("german")}
_stemming = threading.Lock()

_VERSION = re.compile(r"(?<![^\W_])(?<!\d\.)(v?)(\d+(?:\.\d+)+)([-+]?(?:alpha|beta|rc|dev|post|[ab](?=\d))\.?\d*)?")
_HASH = re.compile(r"(?<![^\W_])(?:0x|g)?([0-9a-f]{7,128}|(?=[a-f]*\d)[0-9a-f]{6})(?![^\W_])")
_NO_PLAIN_WORD = re.compile(r"^#|\w[-_./\\:@#]+\w|\d[^\W\d]|[^\W\d]\d|^\d{4,}$")
_YEAR = re.compile(r"(?:1\d|20)\d\d")
_AROUND = "\"'`“”‘’()[]{}<>,.;:!?"
_SHORTEST_HASH, _USUAL_HASH, _LONGEST_PREFIX = 6, 7, 12
_MOST_ASKED = 8
_NUMBER = 0.25
"""What 1.5 or 8080 counts for, which is more often an amount than a version or an id."""


class Identifier(NamedTuple):
    """One that a query gives."""

    terms: dict[int, float]
    share: float
    """How much of the query it is, from 0 to 1."""


def count_terms(text: str) -> Counter[int]:
    """How often each term occurs in a text that is to be stored."""
    if "\\" not in text:
        return _count(text)
    text = _CODE_UNITS.sub(_characters, text)
    # In `a\new`, the backslash may start an escape of JSON's or be part of a path, so both readings count.
    return _count(text) | _count(_ESCAPE.sub(lambda escape: escape[1] or " ", text))


def _count(text: str) -> Counter[int]:
    language = detect_language(text) or "en"
    return Counter(term for token in _tokens(text) for term in _terms(token, language))


def _characters(escapes: re.Match[str]) -> str:
    return bytes.fromhex(escapes[0].replace("\\", "").replace("u", "")).decode("utf-16-be", errors="replace")


def bm25_weights(counts: Counter[int], typical_length: float) -> dict[int, float]:
    """BM25's term-frequency part. The typical length is fixed, so stored weights never go stale."""
    norm = K1 * (1 - B + B * counts.total() / typical_length)
    return {term: count * (K1 + 1) / (count + norm) for term, count in counts.items()}


def query_terms(query: str) -> list[dict[int, float]]:
    """The weighted terms of each word. A query may be in another language than its answer, so it gets both stems."""
    detected = detect_language(query)
    first: Language = detected or "en"
    second: Language = "de" if first == "en" else "en"
    words = []
    for token in dict.fromkeys(_tokens(query)):
        if terms := _terms(token, first):
            other = dict.fromkeys(_terms(token, second), OTHER_LANGUAGE_WEIGHT if detected else 1.0)
            forms = dict.fromkeys(_forms().get(terms[0], ()) if first == "en" else (), OTHER_FORM_WEIGHT)
            words.append(other | forms | dict.fromkeys(terms, 1.0))
    return words


def name_terms(names: Iterable[str]) -> dict[int, float]:
    """A term for each name as a whole, such as a function's."""
    return {zlib.crc32(name.replace("::", ".").casefold().encode(errors="replace")): 1.0 for name in names}


def stored_identifiers(text: str, names: Sequence[str]) -> dict[int, float]:
    """The terms for the versions and hashes in a text, and for names. A path is also known by its last part."""
    text = _folded(_ESCAPE.sub(" ", text) + " " + text if "\\" in text else text)
    keys = [f"name {each}" for name in map(_folded, names) for each in (name, name.rpartition("/")[2])]
    for prefix, number, stage in _VERSION.findall(text):
        keys += _version_keys(number, stage) + [f"v {number}"] * bool(prefix)
    for each in set(_HASH.findall(text)):
        keys.append(f"hash {each}")
        # Long numbers, such as times, share their starts by more than chance.
        if not each.isdecimal():
            keys += [f"start {each[:n]}" for n in range(_SHORTEST_HASH, min(len(each), _LONGEST_PREFIX + 1))]
    return _hashed(keys)


def query_identifiers(query: str) -> list[Identifier]:
    """The whole query may be a name. Within a longer one, only what is no plain word is taken for an identifier."""
    words = _folded(query).split()
    found = [Identifier(_name_terms(" ".join(words)), 1)]
    share = 1 / (1 + len(words) // 2)
    for word in dict.fromkeys(each.removesuffix("'s").strip(_AROUND) for each in words):
        for prefix, number, stage in _VERSION.findall(word):
            if prefix or stage or number.count(".") > 1:
                found.append(Identifier(_hashed(_version_keys(number, stage)), share))
            else:
                found.append(Identifier(_hashed([f"v {number}"]), share * _NUMBER))
        found += [Identifier(_hashed(_hash_keys(each)), share) for each in _HASH.findall(word)]
        if words[1:] and _NO_PLAIN_WORD.search(word) and not _YEAR.fullmatch(word):
            found.append(Identifier(_name_terms(word), share * (_NUMBER if word.isdecimal() else 1)))
    return found[:_MOST_ASKED]


@cache
def _forms() -> dict[int, list[int]]:
    families = ([term for word in family for term in _terms(word, "en")] for family in FAMILIES)
    return {term: family for family in families for term in family}


def _tokens(text: str) -> Iterator[str]:
    if not text.isascii():
        text = _UNSPACED.sub(_character_pairs, unicodedata.normalize("NFKC", text))
    return (token[:_LONGEST_WORD] for token in _TOKEN.findall(text))


def _character_pairs(run: re.Match[str]) -> str:
    """Chinese and Japanese have no spaces, so overlapping pairs of characters stand in for words."""
    return f" {' '.join(map(''.join, pairwise(run[0]))) or run[0]} "


@lru_cache(maxsize=100_000)
def _terms(token: str, language: Language) -> tuple[int, ...]:
    words = _PART.findall(token)
    humps = [part for word in words if _CAMEL_HUMP.search(word) for part in _CAMEL_HUMP.split(word)]
    found = [stem for word in words + humps if (stem := _stem(word, language))]
    if words != [token]:
        found += _identifiers(token.lower().replace("\\", "/"))
    found += [form for form in _short_forms(token) if form not in found]
    if token.endswith(("++", "#")) and len(words) == 1:
        found = [token.lower()]
    return tuple(zlib.crc32(term.encode(errors="replace")) for term in found)


def _identifiers(token: str) -> list[str]:
    """A compound, and the pieces of it that people type: `src/auth`, `token_store.py`, `token_store`."""
    segments = token.split("/")
    pieces = [token, *map("/".join, pairwise(segments)), *segments]
    pieces += [piece for segment in segments for piece in segment.split(".")]
    return [piece for piece in dict.fromkeys(pieces) if not piece.isalnum()]


def _stem(word: str, language: Language) -> str | None:
    lower = word.lower()
    # In capitals, "IT" and "US" are names.
    if lower in FUNCTION_WORDS[language] and not (len(word) > 1 and word.isupper()):
        return None
    if lower.isalpha():
        with _stemming:
            lower = _STEMMERS[language].stemWord(lower)
    return lower if lower.isascii() else _ACCENT.sub("", unicodedata.normalize("NFD", lower))


def _short_forms(token: str) -> list[str]:
    """What people type for a version or a hash in a token: `3.4.12` for `app-v3.4.12`, and a hash's start."""
    token = token.lower()
    hashes = [each[:_USUAL_HASH] for each in _HASH.findall(token) if not each.isdecimal()]
    return [number for _, number, _ in _VERSION.findall(token)] + hashes


def _version_keys(number: str, stage: str) -> list[str]:
    """A release candidate is also known by its release's number."""
    return [f"version {number}", f"version {number} {re.sub(r'[-+.]', '', stage)}"]


def _hash_keys(digits: str) -> list[str]:
    """Those of a longer hash that starts so, of this one, and of a shorter one that it starts with."""
    shortest = len(digits) if digits.isdecimal() else _SHORTEST_HASH
    return [f"start {digits[:_LONGEST_PREFIX]}", *(f"hash {digits[:n]}" for n in range(shortest, len(digits) + 1))]


def _name_terms(name: str) -> dict[int, float]:
    return _hashed(f"name {each}" for each in (name, name.strip(_AROUND).removeprefix("#")))


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _hashed(keys: Iterable[str]) -> dict[int, float]:
    """Each key has a space, so that none is also a word."""
    return {zlib.crc32(key.encode(errors="replace")): 1.0 for key in keys}
