"""Find the names in a sentence.

Spelling proposes and the models advise: runs of capitalised words miss far fewer names than the small
models do, so those only settle doubtful words and suggest types.
"""

import re
from collections.abc import Iterator, Sequence

from everwas_pipelines.extraction.models import Model
from everwas_pipelines.extraction.sentences import Mention, Sentence, Word, split_words
from everwas_pipelines.extraction.technical import LONGEST_NAME, is_code, is_technical, is_used_as_name, marked_name
from everwas_pipelines.extraction.words import (
    CAPITALISED_TOOLS,
    COMPASS,
    GENERIC,
    HEADS,
    INTERJECTIONS,
    LABELS,
    MONTHS,
    NAMESAKES,
    NEVER_NAMES,
    OFFICE_MODIFIERS,
    OFFICES,
    PEOPLES,
    TIMES,
    TITLE_LINKS,
    TOOLS,
    words,
)

_TYPES = {
    **dict.fromkeys(["PERSON", "PER"], "person"),
    **dict.fromkeys(["GPE", "LOC", "FAC"], "place"),
    "ORG": "organisation",
    "EVENT": "event",
}
_QUOTES = {'"': '"', "“": "”", "„": "“", "«": "»", "»": "«", "*": "*", "‘": "’"}
_VERSION = re.compile(r"v?\d{1,3}(?:\.(?:\d{1,3}|x)){0,3}")
_AFTER_VERSION = words("is was has uses runs supports needs requires depends and or und oder ist ein hat für als")
_SURNAMES = words("forest park lake castle street bay beach mount")
_NOUNS_OF_KIND = (HEADS["organisation"] | HEADS["place"] | words("act award battle war festival league")) - _SURNAMES
_MOST_WORDS = 12


def title_name(title: str | None) -> str:
    """A title without the bracket that tells it from its namesakes."""
    name = " ".join((title or "")[:300].split())
    return name.rpartition(" (")[0] or name if name.endswith(")") else name


def head_type(name: str) -> str:
    """The type that a name's main word shows, as in "Bank of Ghent", or an empty string."""
    head = name.lower().partition(" of ")[0].rpartition(" ")[2]
    return next((kind for kind, heads in HEADS.items() if head in heads), "")


class NameFinder:
    """What the languages share. One instance reads one passage."""

    components: tuple[str, ...]
    """The parts of the model whose advice it needs."""

    def __init__(self, model: Model, sentences: Sequence[Sentence], title: str) -> None:
        self.model = model
        self.title = [word.text for word in split_words(title)]
        self.midsentence = {
            word.text
            for sentence in sentences
            if any(word.text.islower() and len(word.text) > 3 for word in sentence.words)
            for index, word in enumerate(sentence.words)
            if word.capitalised and not opens(sentence, index)
        }

    def needs_model(self, sentence: Sentence) -> bool:
        """Whether the sentence may hold a name that spelling alone cannot settle."""
        raise NotImplementedError

    def is_ordinary(self, word: str) -> bool:
        """Whether a lower-case word belongs to the language."""
        raise NotImplementedError

    def run_end(self, sentence: Sentence, start: int) -> int:
        """Where the run of name-like words from `start` ends. `start` itself if there is none."""
        raise NotImplementedError

    def trim(self, sentence: Sentence, start: int, end: int) -> Iterator[Mention]:
        """Yield the names in a run."""
        raise NotImplementedError

    def find(self, sentence: Sentence) -> list[Mention]:
        """The sentence's names, in order and not overlapping."""
        found: list[Mention] = []
        index = 0
        while index < len(sentence.words):
            word = sentence.words[index]
            end = self.run_end(sentence, index)
            whole = max(self._title_end(sentence, index), _quoted_end(sentence, index))
            if word.kind in ("code", "link"):
                if name := marked_name(word):
                    found.append(Mention(index, index + 1, name, "tool" if word.kind == "code" else "concept"))
            elif whole > index and whole >= end:
                found.append(self.mention(sentence, index, whole))
                end = found[-1].end
            elif end > index + 1 and (code := self._labelled_code(sentence, index, end)):
                # Read on from the code, as if its label were in lower case.
                end = code
            elif end > index:
                found.extend(self.trim(sentence, index, end))
                end = max(end, found[-1].end) if found else end
            elif is_technical(word, self.is_ordinary):
                found.append(self.mention(sentence, index, index + 1))
                end = found[-1].end
            elif is_used_as_name(sentence, index):
                found.append(Mention(index, index + 1, word.text, "tool"))
            index = max(end, index + 1)
        return [item for item in found if len(item.name) <= LONGEST_NAME and item.end - item.start <= _MOST_WORDS]

    def mention(self, sentence: Sentence, start: int, end: int) -> Mention:
        """Make a typed mention, taking in a version number that follows it."""
        kind = self._type(sentence.words[start:end])
        if kind != "tool" and end - start == 1 and _is_addressed(sentence, start):
            kind = "person"
        if _is_version(sentence, end, kind):
            end += 1
        name = sentence.between(start, end).lstrip("@")
        familiar = kind == "organisation" and (name.isupper() or self.model.has_seen(name))
        return Mention(start, end, name, kind, sure=kind == "tool" or familiar or kind == head_type(name))

    def _type(self, span: Sequence[Word]) -> str:
        lowers = [word.lower for word in span]
        if len(span) == 1 and (lowers[0] in CAPITALISED_TOOLS or is_technical(span[0], self.is_ordinary)):
            return "tool"
        labels = [word.label for word in span if word.label]
        kind = head_type(" ".join(lowers))
        # "Ines Forest" is no forest.
        if kind and not (kind == "place" and labels == ["PERSON", "PERSON"] and lowers[-1] in _SURNAMES):
            return kind
        if lowers[0] in TOOLS or any(word in TOOLS and word not in NAMESAKES for word in lowers):
            return "tool"
        if is_code(span[-1]):
            # No person or place is called "Audi A4".
            return "concept"
        return _TYPES.get(max(labels, key=labels.count), "concept") if labels else "concept"

    def _labelled_code(self, sentence: Sentence, start: int, end: int) -> int | None:
        """Where the code is in a run such as "Error QX310" or "Disk Error QX310"."""
        for index in range(start + 1, end):
            before = sentence.at(index - 1)
            if before in LABELS and is_code(sentence.words[index]):
                return index
            if before not in LABELS and not self.is_ordinary(before):
                break
        return None

    def _title_end(self, sentence: Sentence, start: int) -> int:
        end = start + len(self.title)
        if not self.title or sentence.words[start].text != self.title[0]:
            return start
        span = sentence.words[start:end]
        if [word.lower for word in span] != [text.lower() for text in self.title] or any(w.kind for w in span):
            return start
        if len(span) == 1:
            return end if span[0].capitalised and not is_nameless(span) else start
        return end if any(word.capitalised for word in span[1:]) else start


def opens(sentence: Sentence, index: int) -> bool:
    """Whether the word would be capitalised even if it were no name."""
    before = sentence.at(index - 1)
    if before in ("*", "(", "["):
        return index < 2 or not sentence.at(index - 2)[0].isalnum()
    return not before or not (before[-1].isalnum() or before[-1] in ",&`]'" or len(before) > 1)


def is_nameless(span: Sequence[Word]) -> bool:
    """Whether capitalised words are only a date, a nationality, an office or the like."""
    lowers = [word.lower for word in span]
    if all(
        word in TIMES or word.removesuffix("s") in GENERIC or word in GENERIC or word in NEVER_NAMES or len(word) < 2
        for word in lowers
    ):
        return not (len(span) == 1 and span[0].text in ("US", "WHO"))
    if lowers[-1] in OFFICES and all(w in OFFICES or w in OFFICE_MODIFIERS or w in PEOPLES for w in lowers):
        return True
    if len(span) == 1 and lowers[0] in _NOUNS_OF_KIND:
        return True
    parts = [part for word in lowers for part in word.split("-") if part not in COMPASS]
    if all(part in PEOPLES or part.removesuffix("s") in PEOPLES for part in parts):
        return span[0].label != "PERSON" and lowers != ["philippines"]
    adjective = lowers[-1].endswith(("ian", "ians", "can", "ese", "ish", "ic", "ist", "ists"))
    return adjective and len(span) == 1 and span[0].label in ("NORP", "LANGUAGE")


def _is_addressed(sentence: Sentence, index: int) -> bool:
    """Whether a name is greeted, as in "Hey Ana" and "Thanks, Ana!"."""
    before = sentence.at(index - 1 - (sentence.at(index - 1) == ","))
    return before in INTERJECTIONS and sentence.at(index + 1) in (",", "!", ".", "")


def _quoted_end(sentence: Sentence, start: int) -> int:
    """The end of a work's title that is set off by quotes or emphasis."""
    closer = _QUOTES.get(sentence.at(start - 1))
    if not closer or not sentence.words[start].capitalised:
        return start
    for end in range(start + 1, min(start + _MOST_WORDS, len(sentence.words))):
        word = sentence.words[end]
        if word.text == closer:
            end -= sentence.at(end - 1) in (",", ".", ":", "!")
            return end if end - start > 1 and sentence.words[end - 1].capitalised else start
        if not (word.capitalised or word.lower in TITLE_LINKS or word.text.isdigit() or word.text == "."):
            break
    return start


def _is_version(sentence: Sentence, index: int, kind: str) -> bool:
    """Tell "Postgres 16" from "gave Oren 16 books"."""
    number, after = sentence.at(index), sentence.at(index + 1)
    if not _VERSION.fullmatch(number) or after in MONTHS or after in TIMES or after in ("%", ":", "-", "–"):
        return False
    if "." in number or not after[:1].isalpha() or after in _AFTER_VERSION or after in NEVER_NAMES:
        return True
    return kind == "tool" and not after.endswith("s")
