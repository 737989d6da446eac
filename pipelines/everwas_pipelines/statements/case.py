"""When a difference of upper and lower case is a difference of meaning."""

import re
from collections.abc import Iterator

_PLAIN_WORD = re.compile(r"[^\W\d_]+(?:['’-][^\W\d_]+)*")
_PUNCTUATION = ".,;:!?()…"
_LONGEST_UNIT = 4
_SHORTEST_SHOUT = 3


def case_differs(one: str, other: str) -> bool:
    """Whether both have a unit, an identifier, a path or a flag, and spell it differently: Mb and MB, -r and -R."""
    these, those = _exact_spellings(one), _exact_spellings(other)
    return any(spellings != those.get(word, spellings) for word, spellings in these.items())


def corrects_case(older: str, newer: str) -> bool:
    """For two texts with the same wording: whether the newer spells a word differently on purpose.

    A sentence's first letter does not count, nor does typing a whole text in one case.
    """
    shouted = newer.isupper() and len(newer.split()) >= _SHORTEST_SHOUT
    careless = shouted or (newer.islower() and older.lstrip()[:1].isupper())
    for (before, old), (_, new) in zip(_words(older), _words(newer), strict=False):
        if old != new and _is_exact("" if shouted else before, old):
            return True
        first = before[-1:] in ".!?"
        if not careless and old[first:] != new[first:]:
            return True
    return False


def _words(text: str) -> Iterator[tuple[str, str]]:
    """Each word without the punctuation around it, after the word before as it was written."""
    words = text.replace("’", "'").split()
    return zip(["", *words], (word.strip(_PUNCTUATION) for word in words), strict=False)


def _is_exact(before: str, word: str) -> bool:
    return not _PLAIN_WORD.fullmatch(word) or (before[-1:].isdigit() and len(word) <= _LONGEST_UNIT)


def _exact_spellings(text: str) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for before, word in _words(text):
        if _is_exact(before, word) or (word[:1].islower() and not word.islower()):
            found.setdefault(word.casefold(), set()).add(word)
    return found
