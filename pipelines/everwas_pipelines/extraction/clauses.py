"""Prepare a sentence for the parser, and what the two languages' readers of its tree share.

Each name is replaced by one familiar word and brackets are dropped. The small parsers misread unusual names
far more often than they misread grammar.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from everwas.language import Language
from everwas_pipelines.extraction.models import Node
from everwas_pipelines.extraction.predicates import Relation
from everwas_pipelines.extraction.sentences import Mention, Sentence
from everwas_pipelines.extraction.words import OFFICES, words

_STAND_INS = {
    "en": {"person": "John", "place": "London", "": "Microsoft"},
    "de": {"person": "Peter", "place": "Berlin", "": "Siemens"},
}
_QUOTES = words('" “ ” „ « »')
_AND, _OR = words("and und sowie &"), words("or oder nor /")
_HEDGES = words("""
    ? if unless whether suppose supposing assume assuming imagine pretend hypothetically maybe perhaps
    probably possibly presumably allegedly reportedly supposedly apparently purportedly according rumor rumour
    rumored rumoured think thinks thought believe believes believed guess doubt say says said claim claims
    claimed heard hope hopes wish wishes falsely wrongly mistakenly erroneously false untrue wrong myth
    tomorrow soon someday kidding dream dreamt neither nor e.g. example todo plan proposal idea option goal
    wenn falls ob angenommen vielleicht wahrscheinlich vermutlich angeblich laut zufolge glaube glaubt denke
    denkt sagt sagte behauptet morgen bald demnächst künftig nächste nächsten nächstes weder
""")
_FUTURE = words("week month year spring summer autumn fall winter quarter sprint monday friday")


@dataclass(frozen=True, slots=True)
class Claim:
    """A relation as worded: `first` is the grammatical subject, or the holder of a role."""

    first: Mention
    relation: Relation
    second: Mention
    past: bool


@dataclass(slots=True)
class Masked:
    """A sentence as the parser sees it."""

    words: list[str]
    mentions: dict[int, Mention]


def is_hedged(sentence: Sentence) -> bool:
    """Whether the sentence asks, supposes, plans or reports, going by the words outside its names."""
    named = {index for mention in sentence.mentions for index in range(mention.start, mention.end)}
    return any(
        word.lower in _HEDGES or (word.lower == "next" and sentence.at(index + 1) in _FUTURE)
        for index, word in enumerate(sentence.words)
        if index not in named
    )


def mask(sentence: Sentence, language: Language) -> Masked:
    """Replace names, and leave out what is in brackets or after a mark that opens a quotation."""
    starts = {mention.start: mention for mention in sentence.mentions}
    edges = {edge for mention in sentence.mentions for edge in (mention.start - 1, mention.end)}
    masked = Masked([], {})
    depth = index = 0
    while index < len(sentence.words):
        word, mention = sentence.words[index], starts.get(index)
        depth += word.text in ("(", "[")
        if depth:
            depth -= word.text in (")", "]")
        elif word.text == ")" and index > 1:
            return Masked([], {})
        elif mention:
            masked.mentions[len(masked.words)] = mention
            masked.words.append(_STAND_INS[language][_guise(sentence, mention)])
        elif word.text in _QUOTES:
            if index not in edges and not (index - 1 in edges and sentence.at(index - 1) in (",", ".")):
                return masked
            if sentence.at(index + 1) and index + 1 in starts and not _is_quoted(sentence, starts[index + 1]):
                return masked
        elif word.text != "*":
            masked.words.append("something" if word.kind else word.text)
        index = mention.end if mention else index + 1
    return masked


def _guise(sentence: Sentence, mention: Mention) -> str:
    """Which stand-in reads most naturally here."""
    before = sentence.at(mention.start - 1)
    if before in ("in", "nach", "aus"):
        return "place"
    if mention.start == 0 and not mention.sure:
        return "person"
    return mention.type if mention.type in ("person", "place") else ""


def _is_quoted(sentence: Sentence, mention: Mention) -> bool:
    return sentence.at(mention.end) in _QUOTES or sentence.at(mention.end + 1) in _QUOTES


def _is_style(name: str) -> bool:
    """Whether a list's item is only another title of the person before it, such as "Duke of Ghent"."""
    first, _, rest = name.partition(" ")
    return (first.lower().rpartition("-")[2] in OFFICES | {"chief"} or not first.strip("IVX")) and rest.startswith(
        "of "
    )


class Reader:
    """Reads the claims out of one parsed sentence."""

    def __init__(self, nodes: list[Node], masked: Masked, refer: Callable[[str], Mention | None]) -> None:
        """`refer` resolves a pronoun, or the noun of a phrase such as "the film"."""
        self.nodes = nodes
        self.mentions = masked.mentions
        self.refer = refer

    def claims(self) -> Iterator[Claim]:
        raise NotImplementedError

    def at(self, index: int) -> str:
        """The word at `index` in lower case, or an empty string beyond either end."""
        return self.nodes[index].lower if 0 <= index < len(self.nodes) else ""

    def is_whole(self, index: int) -> bool:
        """Whether the name at `index` is a whole phrase, unlike those in "Ana's flat" or "the Redis docs"."""
        raise NotImplementedError

    def item_at(self, index: int) -> int | None:
        """The index of the name that a list's item beginning at `index` stands for."""
        return index if index in self.mentions else None

    def listed(self, first: int) -> list[Mention]:
        """The name at `first` and those joined to it by "and". A comma alone makes no list."""
        if not self.is_whole(first):
            return []
        found, index = [first], first + 1
        while True:
            index += (comma := self.at(index) == ",")
            link = self.at(index)
            if link in _OR:
                return []
            item = self.item_at(index + (link in _AND)) if comma or link in _AND else None
            if item is None or self.nodes[item].dep in ("nsubj", "nsubjpass", "sb"):
                return [self.mentions[first]]
            if not self.is_whole(item):
                # The noun after "the Linux and Windows versions" belongs to every item.
                return [] if self.at(first - 1) == "the" or comma else [self.mentions[first]]
            if not _is_style(self.mentions[item].name):
                found.append(item)
            if link in _AND:
                return [self.mentions[at] for at in found]
            index = item + 1
