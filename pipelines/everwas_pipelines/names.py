"""When two names are the same, and where known names occur in a text.

A name's key is its words without case, accents or punctuation. Its head, the first two of them, is what
the graph indexes: a text's pairs of words then find every name that it might hold.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Generic, NamedTuple, Protocol, TypeVar

from everwas.text import FUNCTION_WORDS

LONGEST_NAME = 200

_WORD = re.compile(r"(?:[^\W_]|[\u0300-\u036f])+(?:\+\+|#(?!\w))?")
_ACCENT = re.compile("[\u0300-\u036f]")
_QUALIFIER = re.compile(r"\s*\([^()]*\)\s*$")
_JOINERS = ("-", "_", "/", ".")
_FILLERS = FUNCTION_WORDS["en"] | FUNCTION_WORDS["de"]


class Named(Protocol):
    @property
    def key(self) -> str: ...
    @property
    def name(self) -> str: ...


N = TypeVar("N", bound=Named)


class Occurrence(NamedTuple, Generic[N]):
    """A name in a text, from word `first` up to word `stop`."""

    named: N
    first: int
    stop: int


@lru_cache(maxsize=100_000)
def _folded(word: str) -> str:
    return word.lower() if word.isascii() else _ACCENT.sub("", unicodedata.normalize("NFKD", word.casefold()))


def name_key(name: str) -> str:
    """Empty if the name cannot be an entity's."""
    words = [_folded(word) for word in _WORD.findall(name)]
    if words[:1] == ["the"] and not _FILLERS.issuperset(words):
        words = words[1:]
    # Folding can make one letter many.
    key = " ".join(words)
    return key if len(name) <= LONGEST_NAME and len(key) <= 4 * LONGEST_NAME else ""


def key_head(key: str) -> str:
    return " ".join(key.split(" ")[:2])


def subject_of_title(title: str) -> str:
    """What a document is about. "Mercury (planet)" is called "Mercury" by the texts that mention it."""
    return _QUALIFIER.sub("", title).strip() or title


class NameMatcher:
    """A text, split into words once for any number of look-ups."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._spans = list(_WORD.finditer(text))
        self.words = [_folded(span[0]) for span in self._spans]

    def heads(self, *, any_case: bool = False) -> set[str]:
        """The heads of every name that `mentions`, or with `any_case` `asks_about`, could find."""
        starts = [n for n in range(len(self.words)) if any_case or self._stands_out(n, n + 1)]
        return {" ".join(self.words[n : n + length]) for n in starts for length in (1, 2)}

    def mentions(self, names: "NameSet[N]") -> list[N]:
        """The names that a stored text uses as names. Each is judged alone, so order of arrival cannot matter."""
        return [found.named for found in self._occurrences(names) if self._is_mention(found)]

    def names_in_query(self, names: "NameSet[N]") -> list[Occurrence[N]]:
        """The names in a query, which may be typed in any case. A name inside a longer one is left out."""
        careless = self._text[1:] == self._text[1:].lower()
        found = [
            each
            for each in self._occurrences(names)
            if (careless and not _FILLERS.issuperset(self.words[each.first : each.stop])) or self._is_asked(each)
        ]
        spans = {(each.first, each.stop) for each in found}
        inner = {(a, b) for a, b in spans if any(c <= a and b <= d and d - c > b - a for c, d in spans)}
        return [each for each in found if (each.first, each.stop) not in inner]

    def without(self, occurrences: Iterable[Occurrence[N]]) -> str:
        """The text with these names, and their possessive endings, taken out."""
        text = self._text
        for first, stop in sorted({(each.first, each.stop) for each in occurrences}, reverse=True):
            rest = text[self._spans[stop - 1].end() :]
            text = text[: self._spans[first].start()] + (rest[2:] if rest[:2] in ("'s", "’s") else rest)
        return " ".join(text.split())

    def _occurrences(self, names: "NameSet[N]") -> Iterator[Occurrence[N]]:
        for first, word in enumerate(self.words):
            for words, named in names.starting_with(word):
                if self.words[first : first + len(words)] == words:
                    yield Occurrence(named, first, first + len(words))

    def _is_asked(self, found: Occurrence[N]) -> bool:
        words = self.words[found.first : found.stop]
        if _FILLERS.issuperset(words):
            return found.first > 0 and all(self._capitalised(n) for n in range(found.first, found.stop))
        return len(words) > 1 or found.named.name.islower() or self._stands_out(found.first, found.stop)

    def _is_mention(self, found: Occurrence[N]) -> bool:
        first, stop = found.first, found.stop
        if not self._stands_out(first, first + 1) or _FILLERS.issuperset(self.words[first:stop]):
            return False
        if not self._capitalised(first):
            return self._gap(first) not in _JOINERS and self._gap(stop) not in _JOINERS
        # One capitalised word beside another is part of some longer name.
        return stop - first > 1 or not (
            (self._gap(stop) == " " and self._capitalised(stop) and self.words[stop] not in _FILLERS)
            or (self._gap(first) == " " and self._capitalised(first - 1) and self.words[first - 1] not in _FILLERS)
        )

    def _stands_out(self, first: int, stop: int) -> bool:
        """Whether it is written like a name: with a capital, a digit or a symbol, or as part of a compound."""
        written = self._text[self._spans[first].start() : self._spans[stop - 1].end()]
        return not (written.isalpha() and written.islower()) or self._gap(stop) in _JOINERS

    def _capitalised(self, n: int) -> bool:
        return self._spans[n][0][0].isupper()

    def _gap(self, n: int) -> str | None:
        """What stands between word n and the one before it."""
        if not 0 < n < len(self._spans):
            return None
        return self._text[self._spans[n - 1].end() : self._spans[n].start()]


class NameSet(Generic[N]):
    def __init__(self, names: Iterable[N]) -> None:
        self._by_first_word: dict[str, list[tuple[list[str], N]]] = {}
        for named in names:
            words = named.key.split(" ")
            self._by_first_word.setdefault(words[0], []).append((words, named))

    def starting_with(self, word: str) -> list[tuple[list[str], N]]:
        return self._by_first_word.get(word, [])
