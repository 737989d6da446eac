"""Text as sparse BM25 vectors: stems in the text's language, and identifiers exactly as written.

Term ids are stored in the index, so a change here must come with a rebuild of it.
"""

import re
import threading
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import pairwise

import Stemmer  # type: ignore[import-not-found]

from everwas._language import FUNCTION_WORDS, Language, detect_language
from everwas_vectors.irregular import FAMILIES

K1, B = 1.2, 0.75
OTHER_LANGUAGE_WEIGHT = 0.3
OTHER_FORM_WEIGHT = 0.8

_TOKEN = re.compile(r"\w+(?:[./\\-]\w+)*(?:\+\+|#(?!\w))?")
_PART = re.compile(r"[^\W_]+")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])")
_ACCENT = re.compile("[\u0300-\u036f]")
_UNSPACED = re.compile("([\u3040-\u30ff\u3400-\u9fff]+)")
_LONGEST_WORD = 200
_STEMMERS = {"en": Stemmer.Stemmer("english"), "de": Stemmer.Stemmer("german")}
_stemming = threading.Lock()


def count_terms(text: str) -> Counter[int]:
    """How often each term occurs in a text that is to be stored."""
    language = detect_language(text) or "en"
    return Counter(term for token in _tokens(text) for term in _terms(token, language))


def weigh(counts: Counter[int], typical_length: float) -> dict[int, float]:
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
