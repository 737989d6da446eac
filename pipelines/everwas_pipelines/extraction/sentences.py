"""Cut prose into sentences and words.

spaCy's tokenizer splits `billing-api` and `src/auth`, and slows down badly on long runs of punctuation.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field

from everwas_pipelines.extraction.prose import paragraphs

_ABBREVIATIONS = (
    "Mr|Mrs|Ms|Dr|Prof|St|Mt|Ft|Jr|Sr|Gen|Col|Lt|Capt|Sgt|Rev|Hon|Sen|Gov|Inc|Ltd|Co|Corp|Bros|Vol|Nr|Hr|Fr"
    "|vs|ca|bzw|geb|gest|vgl|ggf|approx|Jan(?=. \\d)|Feb|Aug|Sept|Oct|Nov|Dec|No(?=. \\d)"
)
# Combining marks, which Indic scripts write their vowels with, are not word characters to `re`.
_PART = r"[\w\u0300-\u036f\u0900-\u0963\u0980-\u0dff]"
_CLITIC = r"['’](?i:s|m|d|re|ve|ll)\b"
_WORD = re.compile(
    rf"""
    (?P<opaque>\[REDACTED:[^\]\s]{{0,60}}\]
    | (?:https?://|www\.)\S{{0,2000}}[\w/]
    | \w[\w.+-]{{0,63}}@\w[\w.-]*\w)
    | (?P<code>`[^`]{{1,300}}`)
    | (?P<link>\[\[[^\[\]]{{1,200}}\]\])
    | (?:{_ABBREVIATIONS})\. | [zd]\.\s[Bh]\. | (?:[^\W\d_]\.){{2,6}}(?!\w)
    | (?:[A-HJ-ZÉÖ]|[bcdvz])\.(?=\s)
    | [A-Za-z]{{2,6}}(?=(?i:n['’]t)\b) | (?i:n['’]t)\b | (?<=[\w`\].]){_CLITIC}
    | \d{{1,3}}(?:,\d{{3}})+\b
    | (?:(?<![\w.])[.@/](?=[A-Za-z]))?{_PART}+(?:(?:[-./&]|::|(?!{_CLITIC})['’]){_PART}+)*
      (?:\+\+\d*|\#(?!\w))?
    | \S
    """,
    re.VERBOSE,
)
_ENDS = frozenset(".!?…")
_CLOSERS = frozenset("\"”“»«'’)*")
_FIRM = frozenset(["Inc.", "Ltd.", "Corp.", "Co.", "Jr.", "Sr."])
_OPENER = re.compile("The|He|She|Its?|His|Her|They|Their|We|I|In|This|Er|Sie|Es|Der|Die|Das|Ich|Wir")
_LONGEST = 150


@dataclass(slots=True)
class Word:
    """A word or a punctuation mark, with what the models made of it."""

    text: str
    start: int
    kind: str = ""
    """`code`, `link` (a wiki link), `opaque` (an address or a redacted secret), or empty."""
    tag: str = ""
    label: str = ""
    """The named-entity label."""
    begins: bool = False
    """Whether a named entity starts here."""
    lower: str = field(init=False)

    def __post_init__(self) -> None:
        self.lower = self.text.lower().replace("’", "'")

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def capitalised(self) -> bool:
        return not self.kind and self.text[0].isupper()


@dataclass(slots=True)
class Mention:
    """The words from `start` up to `end` name an entity."""

    start: int
    end: int
    name: str
    type: str = "concept"
    sure: bool = False
    """Whether the type rests on more than the model's guess about a word that it never saw."""
    genitive: bool = False
    """Whether a German "s" was taken off the name, as in "Orens Chefin"."""


@dataclass(slots=True)
class Sentence:
    """Words, whose offsets point into their paragraph."""

    paragraph: str
    words: list[Word]
    mentions: list[Mention] = field(default_factory=list)

    @property
    def text(self) -> str:
        return self.between(0, len(self.words))

    def between(self, start: int, end: int) -> str:
        return " ".join(self.paragraph[self.words[start].start : self.words[end - 1].end].split())

    def at(self, index: int) -> str:
        """The word at `index` in lower case, or an empty string beyond either end."""
        return self.words[index].lower if 0 <= index < len(self.words) else ""


def split_words(text: str) -> list[Word]:
    """The words and punctuation marks of plain text."""
    return [Word(match[0], match.start(), match.lastgroup or "") for match in _WORD.finditer(text)]


def split_sentences(text: str, *, ordinals: bool = False) -> Iterator[Sentence]:
    """Yield the sentences of Markdown. With `ordinals`, as in German, "3." ends none."""
    for paragraph in paragraphs(unicodedata.normalize("NFC", text)):
        words = split_words(paragraph)
        start = 0
        for index in range(1, len(words)):
            if index - start >= _LONGEST or _starts_sentence(words, index, ordinals):
                yield Sentence(paragraph, words[start:index])
                start = index
        if words:
            yield Sentence(paragraph, words[start:])


def _starts_sentence(words: list[Word], index: int, ordinals: bool) -> bool:
    word, last = words[index], words[index - 1]
    if word.start == last.end or word.text in _ENDS or word.text in "(),;":
        return False
    if last.text in _CLOSERS and index > 1:
        return words[index - 2].text in _ENDS and word.capitalised
    if last.text == "." and index > 1 and ordinals and words[index - 2].text.isdigit():
        return len(words[index - 2].text) > 2 or bool(_OPENER.fullmatch(word.text))
    if last.text.endswith(".") and len(last.text) > 1:
        return bool(_OPENER.fullmatch(word.text)) and (last.text in _FIRM or last.text[-2].isupper())
    return last.text in _ENDS
