"""When two names are the same, and where known names occur in a text.

A name's key is its words without case, accents or punctuation. Its head, the first two of them, is what
the graph indexes: a text's pairs of words then find every name that it might hold.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Generic, NamedTuple, Protocol, TypeVar

from everwas.text import ACCENTS, STOP_WORDS, strip_accents

LONGEST_NAME = 200

# "C++" and "C#" are not "C".
_WORD = re.compile(rf"(?:[^\W_]|[{ACCENTS}])+(?:\+\+|#(?!\w))?")
_QUALIFIER = re.compile(r"\s*\([^()]*\)\s*$")
_JOINERS = ("-", "_", "/", ".")


class Named(Protocol):
    """Anything with a name and that name's key, such as an entity."""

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


def name_key(name: str) -> str:
    """What all spellings of a name share. Empty if the name cannot be an entity's."""
    words = [_fold(word) for word in _WORD.findall(name)]
    if words[:1] == ["the"] and not STOP_WORDS.issuperset(words):
        words = words[1:]
    key = " ".join(words)
    # Folding can make one letter many.
    return key if len(name) <= LONGEST_NAME and len(key) <= 4 * LONGEST_NAME else ""


def key_head(key: str) -> str:
    """The first two words of a key."""
    return " ".join(key.split(" ")[:2])


def subject_of_title(title: str) -> str:
    """What a document is about. "Mercury (planet)" is called "Mercury" by the texts that mention it."""
    return _QUALIFIER.sub("", title).strip() or title


class NameSet(Generic[N]):
    """Names to look for, indexed by their first word."""

    def __init__(self, names: Iterable[N]) -> None:
        self._by_first_word: dict[str, list[tuple[list[str], N]]] = {}
        for named in names:
            words = named.key.split(" ")
            self._by_first_word.setdefault(words[0], []).append((words, named))

    def find_in(self, words: list[str]) -> Iterator[Occurrence[N]]:
        """Yield each place at which the folded words spell one of the names."""
        for first, word in enumerate(words):
            for name_words, named in self._by_first_word.get(word, ()):
                stop = first + len(name_words)
                if words[first:stop] == name_words:
                    yield Occurrence(named, first, stop)


class NameMatcher:
    """Finds known names in one text, which it splits into words once for any number of look-ups."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._matches = list(_WORD.finditer(text))
        self.words = [_fold(match[0]) for match in self._matches]

    def heads(self, *, any_case: bool = False) -> set[str]:
        """The heads of every name that `mentions`, or with `any_case` `names_in_query`, could find."""
        starts = [index for index in range(len(self.words)) if any_case or self._looks_like_name(index, index + 1)]
        return {" ".join(self.words[start : start + length]) for start in starts for length in (1, 2)}

    def mentions(self, names: NameSet[N]) -> list[N]:
        """The names that a stored text uses as names. Each is judged alone, so order of arrival cannot matter."""
        return [found.named for found in names.find_in(self.words) if self._is_mention(found.first, found.stop)]

    def names_in_query(self, names: NameSet[N]) -> list[Occurrence[N]]:
        """The names in a query, which may be typed in any case. A name inside a longer one is left out."""
        all_lower = self._text[1:] == self._text[1:].lower()
        occurrences = [found for found in names.find_in(self.words) if self._is_name_in_query(found, all_lower)]
        spans = {(found.first, found.stop) for found in occurrences}
        inner = {span for span in spans if any(_lies_within(span, other) for other in spans)}
        return [found for found in occurrences if (found.first, found.stop) not in inner]

    def without(self, occurrences: Iterable[Occurrence[N]]) -> str:
        """The text with these names, and their possessive endings, taken out."""
        text = self._text
        for first, stop in sorted({(found.first, found.stop) for found in occurrences}, reverse=True):
            before = text[: self._matches[first].start()]
            after = text[self._matches[stop - 1].end() :]
            text = before + (after[2:] if after.startswith(("'s", "’s")) else after)
        return " ".join(text.split())

    def _is_name_in_query(self, found: Occurrence[N], all_lower: bool) -> bool:
        words = self.words[found.first : found.stop]
        if STOP_WORDS.issuperset(words):
            return found.first > 0 and all(map(self._is_capitalised, range(found.first, found.stop)))
        if all_lower or len(words) > 1 or found.named.name.islower():
            return True
        return self._looks_like_name(found.first, found.stop)

    def _is_mention(self, first: int, stop: int) -> bool:
        if not self._looks_like_name(first, first + 1) or STOP_WORDS.issuperset(self.words[first:stop]):
            return False
        if not self._is_capitalised(first):
            return self._gap_before(first) not in _JOINERS and self._gap_before(stop) not in _JOINERS
        if stop - first > 1:
            return True
        # One capitalised word beside another is part of some longer name.
        follows_name = self._gap_before(first) == " " and self._is_proper_noun(first - 1)
        precedes_name = self._gap_before(stop) == " " and self._is_proper_noun(stop)
        return not (follows_name or precedes_name)

    def _looks_like_name(self, first: int, stop: int) -> bool:
        """Whether the words have a capital, a digit or a symbol, or are part of a compound."""
        written = self._text[self._matches[first].start() : self._matches[stop - 1].end()]
        return not (written.isalpha() and written.islower()) or self._gap_before(stop) in _JOINERS

    def _is_capitalised(self, index: int) -> bool:
        return self._matches[index][0][0].isupper()

    def _is_proper_noun(self, index: int) -> bool:
        return self._is_capitalised(index) and self.words[index] not in STOP_WORDS

    def _gap_before(self, index: int) -> str | None:
        """What stands between a word and the one before it. None at either end of the text."""
        if not 0 < index < len(self._matches):
            return None
        return self._text[self._matches[index - 1].end() : self._matches[index].start()]


@lru_cache(maxsize=100_000)
def _fold(word: str) -> str:
    return strip_accents(word.casefold())


def _lies_within(span: tuple[int, int], other: tuple[int, int]) -> bool:
    return span != other and other[0] <= span[0] and span[1] <= other[1]
