"""Text as sparse BM25 vectors: stems in the text's language, and identifiers exactly as written.

A term is the CRC-32 of a stem or a key. Versions, hashes and a record's own names also get terms of their own, which
are looked up apart. Terms are stored in the index, so a change in them must raise `INDEXING_VERSION`.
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

from everwas.text import CJK, FUNCTION_WORDS, Language, detect_language, fold_case, split_words, strip_accents

K1 = 1.2
B = 0.75
OTHER_LANGUAGE_WEIGHT = 0.3
OTHER_FORM_WEIGHT = 0.8

# English words whose forms no stemmer brings together, so that "Where did she buy it?" finds "I bought it".
_IRREGULAR_FORMS = """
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

_STEMMERS = {"en": Stemmer.Stemmer("english"), "de": Stemmer.Stemmer("german")}
# A stemmer cannot be used by two threads at once.
_STEMMER_LOCK = threading.Lock()

# A word, or a compound such as a path, a dotted name or "C++".
_TOKEN = re.compile(r"\w+(?:[./\\-]\w+)*(?:\+\+|#(?!\w))?")
_LONGEST_TOKEN = 200
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])")
_CJK_RUN = re.compile(f"[{CJK}]+")
# JSON inside JSON doubles its backslashes.
_UNICODE_ESCAPES = re.compile(r"(?:(?<!\\)\\++u[0-9a-fA-F]{4})++")
_ESCAPE = re.compile(r"(?<!\\)\\++(?:(/)|[nrtbf])")

_VERSION = re.compile(r"(?<![^\W_])(?<!\d\.)(v?)(\d+(?:\.\d+)+)([-+]?(?:alpha|beta|rc|dev|post|[ab](?=\d))\.?\d*)?")
_HASH = re.compile(r"(?<![^\W_])(?:0x|g)?([0-9a-f]{7,128}|(?=[a-f]*\d)[0-9a-f]{6})(?![^\W_])")
_LOOKS_LIKE_ID = re.compile(r"^#|\w[-_./\\:@#]+\w|\d[^\W\d]|[^\W\d]\d|^\d{4,}$")
_YEAR = re.compile(r"(?:1\d|20)\d\d")
_PUNCTUATION = "\"'`“”‘’()[]{}<>,.;:!?"
_SHORTEST_HASH = 6
_USUAL_HASH = 7
_LONGEST_HASH_PREFIX = 12
_BEFORE_EXPONENT = re.compile("(?<=[0-9])(?=[⁰¹²³⁴-⁹₀-₉¼-¾⅐-⅞])")
"""Normalising would join these to the number before them, and make 103 of 10³."""
_MOST_IDENTIFIERS = 8
_NUMBER_SHARE = 0.25
"""What 1.5 or 8080 counts for, which is more often an amount than a version or an id."""


class Identifier(NamedTuple):
    """A version, a hash or a name that a query gives."""

    terms: dict[int, float]
    share: float
    """How much of the query it is, from 0 to 1."""


def count_terms(text: str) -> Counter[int]:
    """How often each term occurs in a text that is to be stored."""
    if "\\" not in text:
        return _count(text)
    text = _UNICODE_ESCAPES.sub(_unescape, text)
    # In `a\new`, the backslash may start an escape of JSON's or be part of a path, so both readings count.
    return _count(text) | _count(_ESCAPE.sub(lambda escape: escape[1] or " ", text))


def bm25_weights(counts: Counter[int], typical_length: float) -> dict[int, float]:
    """BM25's term-frequency part. The typical length is fixed, so stored weights never go stale."""
    norm = K1 * (1 - B + B * counts.total() / typical_length)
    return {term: count * (K1 + 1) / (count + norm) for term, count in counts.items()}


def query_terms(query: str) -> list[dict[int, float]]:
    """The weighted terms of each word. A query may be in another language than its answer, so it gets both stems."""
    detected = detect_language(query)
    language: Language = detected or "en"
    other_language: Language = "de" if language == "en" else "en"
    other_weight = OTHER_LANGUAGE_WEIGHT if detected else 1.0
    words = []
    for token in dict.fromkeys(_tokens(query)):
        terms = _terms(token, language)
        if not terms:
            continue
        weights = dict.fromkeys(_terms(token, other_language), other_weight)
        if language == "en":
            weights |= dict.fromkeys(_irregular_forms().get(terms[0], ()), OTHER_FORM_WEIGHT)
        words.append(weights | dict.fromkeys(terms, 1.0))
    return words


def name_terms(names: Iterable[str]) -> dict[int, float]:
    """A term for each name as a whole, such as a function's."""
    return _key_terms(name.replace("::", ".").casefold() for name in names)


def stored_identifiers(text: str, names: Sequence[str]) -> dict[int, float]:
    """The terms for the versions and hashes in a text, and for names. A path is also known by its last part."""
    if "\\" in text:
        text = f"{_ESCAPE.sub(' ', text)} {text}"
    text = fold_case(text)
    # Each key has a space, so that none is also a word.
    keys = []
    for name in map(fold_case, names):
        keys += [f"name {name}", f"name {name.rpartition('/')[2]}"]
    for prefix, number, stage in _VERSION.findall(text):
        keys += _version_keys(number, stage)
        if prefix:
            keys.append(f"v {number}")
    for digits in set(_HASH.findall(text)):
        keys.append(f"hash {digits}")
        # Long numbers, such as times, share their starts by more than chance.
        if not digits.isdecimal():
            lengths = range(_SHORTEST_HASH, min(len(digits), _LONGEST_HASH_PREFIX + 1))
            keys += [f"start {digits[:length]}" for length in lengths]
    return _key_terms(keys)


def query_identifiers(query: str) -> list[Identifier]:
    """What a query may be looking up: the whole of it as a name, and each word that is no plain word."""
    words = fold_case(query).split()
    identifiers = [Identifier(_key_terms(_name_keys(" ".join(words))), 1)]
    share = 1 / (1 + len(words) // 2)
    for word in dict.fromkeys(word.removesuffix("'s").strip(_PUNCTUATION) for word in words):
        for prefix, number, stage in _VERSION.findall(word):
            if prefix or stage or number.count(".") > 1:
                identifiers.append(Identifier(_key_terms(_version_keys(number, stage)), share))
            else:
                identifiers.append(Identifier(_key_terms([f"v {number}"]), share * _NUMBER_SHARE))
        identifiers += [Identifier(_key_terms(_hash_keys(digits)), share) for digits in _HASH.findall(word)]
        if len(words) > 1 and _LOOKS_LIKE_ID.search(word) and not _YEAR.fullmatch(word):
            name_share = share * _NUMBER_SHARE if word.isdecimal() else share
            identifiers.append(Identifier(_key_terms(_name_keys(word)), name_share))
    return identifiers[:_MOST_IDENTIFIERS]


def _count(text: str) -> Counter[int]:
    language = detect_language(text) or "en"
    return Counter(term for token in _tokens(text) for term in _terms(token, language))


def _unescape(escapes: re.Match[str]) -> str:
    return bytes.fromhex(escapes[0].replace("\\", "").replace("u", "")).decode("utf-16-be", errors="replace")


def _tokens(text: str) -> Iterator[str]:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _BEFORE_EXPONENT.sub(" ", text))
        text = _CJK_RUN.sub(_character_pairs, text)
    return (token[:_LONGEST_TOKEN] for token in _TOKEN.findall(text))


def _character_pairs(run: re.Match[str]) -> str:
    """Chinese and Japanese have no spaces, so overlapping pairs of characters stand in for words."""
    pairs = " ".join(first + second for first, second in pairwise(run[0]))
    return f" {pairs or run[0]} "


@lru_cache(maxsize=100_000)
def _terms(token: str, language: Language) -> tuple[int, ...]:
    """A token's terms: the stems of its words, and for a compound the whole and its larger pieces."""
    words = split_words(token)
    if token.endswith(("++", "#")) and len(words) == 1:
        return (_term(token.lower()),)
    humps = [part for word in words if _CAMEL_HUMP.search(word) for part in _CAMEL_HUMP.split(word)]
    stems = (_stem(word, language) for word in words + humps)
    forms = [stem for stem in stems if stem]
    if words != [token]:
        forms += _compound_pieces(token.lower().replace("\\", "/"))
    forms += [form for form in _short_forms(token.lower()) if form not in forms]
    return tuple(map(_term, forms))


def _stem(word: str, language: Language) -> str | None:
    """None for a function word, unless it is in capitals, as the names "IT" and "US" are."""
    lower = word.lower()
    if lower in FUNCTION_WORDS[language] and not (len(word) > 1 and word.isupper()):
        return None
    if lower.isalpha():
        with _STEMMER_LOCK:
            lower = _STEMMERS[language].stemWord(lower)
    return strip_accents(lower)


def _compound_pieces(token: str) -> list[str]:
    """A compound, and the pieces of it that people type: `src/auth`, `token_store.py`, `token_store`."""
    segments = token.split("/")
    pieces = [token, *map("/".join, pairwise(segments)), *segments]
    pieces += [piece for segment in segments for piece in segment.split(".")]
    return [piece for piece in dict.fromkeys(pieces) if not piece.isalnum()]


def _short_forms(token: str) -> list[str]:
    """What people type for a version or a hash in a token: `3.4.12` for `app-v3.4.12`, and a hash's start."""
    hashes = [digits[:_USUAL_HASH] for digits in _HASH.findall(token) if not digits.isdecimal()]
    return [number for _, number, _ in _VERSION.findall(token)] + hashes


@cache
def _irregular_forms() -> dict[int, list[int]]:
    """For the term of each irregular form, those of all forms of its word."""
    forms: dict[int, list[int]] = {}
    for family in _IRREGULAR_FORMS.split(","):
        terms = [term for word in family.split() for term in _terms(word, "en")]
        forms |= dict.fromkeys(terms, terms)
    return forms


def _version_keys(number: str, stage: str) -> list[str]:
    """A release candidate is also known by its release's number."""
    return [f"version {number}", f"version {number} {re.sub(r'[-+.]', '', stage)}"]


def _hash_keys(digits: str) -> list[str]:
    """The keys of a longer hash that starts so, of this one, and of a shorter one that it starts with."""
    shortest = len(digits) if digits.isdecimal() else _SHORTEST_HASH
    own_and_shorter = (f"hash {digits[:length]}" for length in range(shortest, len(digits) + 1))
    return [f"start {digits[:_LONGEST_HASH_PREFIX]}", *own_and_shorter]


def _name_keys(name: str) -> list[str]:
    return [f"name {name}", f"name {name.strip(_PUNCTUATION).removeprefix('#')}"]


def _key_terms(keys: Iterable[str]) -> dict[int, float]:
    return {_term(key): 1.0 for key in keys}


def _term(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))
