"""Terms, the stems of the words that say what a text is about. They show when one text retells another.

Endings and empty words are known for English and German. Other languages are compared by their whole words.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterable
from functools import lru_cache

from everwas.text import STOP_WORDS, UNSPACED, word_set

# Thai, Japanese and Chinese put no spaces between words, so pairs of letters stand in for them.
_WORD = re.compile(rf"\d+(?:[.,:]\d+)+|[^\W_{UNSPACED}]+(?:'[a-z]+)?|[{UNSPACED}]{{1,2}}")
_CONTRACTIONS = {"can't": "can not", "won't": "will not", "let's": "let us", "n't": " not", "'m ": " am "}
_CONTRACTIONS |= {"'re ": " are ", "'ve ": " have ", "'ll ": " will ", "'d ": " would "}
_CONTRACTIONS |= {f"{word}'s ": f"{word} is " for word in ("it", "that", "here", "what")}
_FILLER = """
    always never please prefer prefers preferred rather instead remember decided decide decision chose agreed use uses
    used using go going went let user users assistant want wants need needs needed must still yet next todo later
    tomorrow already really actually like ok okay yes yeah thanks thank sure great good well get got make since
    forward future left remaining remains pending done finished completed complete today one thing things step steps
    hi hey hello wow oh keep mind note every longer anymore
    immer nie niemals bitte lieber bevorzuge bevorzugt statt anstatt merk merke entschieden beschlossen nutze nutzen
    nutzt verwende verwenden verwendet nutzer müssen morgen später schon bereits ja danke gut ab sofort künftig zukunft
    erledigt fertig abgeschlossen offen heute hallo mal mehr lass
"""
_EMPTY = STOP_WORDS | word_set(_FILLER)
_ENDING = re.compile(
    r"(?<=\w{3})(?:'s|(?<=t)ions?|ments?|(?<=[vw])als?|ung(?:en)?|ings?|ie[sd]|e[dnst]|(?<!s)s|[ey]|(?<=ier)t)$"
)
_PAST = "wrote:write written:write sent:send built:build ran:run paid:pay bought:buy made:make"
_PAST += " shown:show taken:take took:take gave:give given:give found:find kept:keep geschrieben:schreiben"
_PRESENT = dict(pair.split(":") for pair in _PAST.split())
_REMEMBERED = 24


def words_of(text: str) -> list[str]:
    """In lower case, with contractions spelled out."""
    text = text.lower().replace("’", "'").replace("cannot", "can not").replace("dont ", "do not ")
    if "'" in text:
        for short, long in _CONTRACTIONS.items():
            text = text.replace(short, long)
    return _WORD.findall(text)


@lru_cache(maxsize=50_000)
def term_of(word: str) -> str:
    """What the word's forms share. Empty for one that says nothing of the subject."""
    if word in _EMPTY:
        return ""
    word = _PRESENT.get(word, word)
    if word[0].isdigit():
        return word.replace(",", "").replace(".", "")
    if len(word) > 6 and word.startswith("ge") and word.endswith("t"):
        word = word[2:-1] + "en"
    # Twice, so that "documented" and "document" meet.
    stem = _ENDING.sub("", _ENDING.sub("", word))
    return stem[:-1] if len(stem) > 3 and stem[-1] == stem[-2] else stem


def terms_in(text: str) -> frozenset[str]:
    return frozenset(filter(None, map(term_of, words_of(text))))


def is_number(term: str) -> bool:
    return term[0].isdigit()


class Pool:
    """Sets of terms, searched in bounded time: each term leads only to the latest few sets that hold it."""

    def __init__(self, sets: Iterable[frozenset[str]] = ()) -> None:
        self.sets: list[frozenset[str]] = []
        self._holders: dict[str, deque[int]] = defaultdict(lambda: deque(maxlen=_REMEMBERED))
        for terms in sets:
            self.add(terms)

    def add(self, terms: frozenset[str]) -> None:
        for term in terms:
            self._holders[term].append(len(self.sets))
        self.sets.append(terms)

    def near(self, terms: frozenset[str]) -> list[int]:
        """The positions of sets that share a term, in order."""
        return sorted({at for term in terms for at in self._holders.get(term, ())})

    def closest(self, terms: frozenset[str]) -> frozenset[str]:
        """The set that holds the most of the terms."""
        return max((self.sets[at] for at in self.near(terms)), key=lambda held: len(held & terms), default=frozenset())
