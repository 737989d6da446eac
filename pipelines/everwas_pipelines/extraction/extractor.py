"""The default extractor. It turns a passage's mentions into entities, and its claims into facts."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from everwas import ExtractedEntity, ExtractedFact, Extraction, Passage
from everwas.text import Language, detect_language, word_set
from everwas_pipelines.extraction import facts
from everwas_pipelines.extraction.lexicon import GERMAN_FORMS, HEADS, NAMESAKES, PARTICLES, TITLE_LINKS, TOOLS
from everwas_pipelines.extraction.names import (
    EnglishNames,
    GermanNames,
    NameFinder,
    head_type,
    mark_software,
    title_name,
)
from everwas_pipelines.extraction.parsing import Mention, Model, Node, Sentence, read_sentences

# Turn a passage's mentions into entities: one name and one type for each, and its safe aliases.


_ALSO_KNOWN = (
    *(
        "aka",
        "a.k.a.",
        "a.k.a",
        "alias",
        "also known as",
        "better known as",
        "also called",
        "commonly known as",
    ),
    *("known professionally as", "professionally known as", "auch bekannt als", "auch genannt"),
)
_FILLERS = word_set(', ( ; " “ ” „ * the is was')
_PLACE_MARKERS = word_set("in near nach aus")
_BIRTH_MARKERS = word_set("( , was is war ist")
_SUFFIXES = word_set("jr. sr. jr sr ii iii iv")


def resolve(sentences: Sequence[Sentence], title: str, is_ordinary: Callable[[str], bool]) -> dict[str, list[str]]:
    """Rename each mention to its entity's name, and return the aliases by that name."""
    aliases: dict[str, list[str]] = defaultdict(list)
    renamed: dict[str, str] = {}
    for name, alias in _alias_pairs(sentences, title):
        if alias != name and alias not in renamed and alias not in aliases and name not in renamed:
            renamed[alias] = name
            # A lone "Bob" may be anyone elsewhere in the scope.
            if " " in alias or not alias.istitle() or not _is_person(sentences, name, alias):
                aliases[name].append(alias)
    mentions = [mention for sentence in sentences for mention in sentence.mentions]
    for mention in mentions:
        mention.name = renamed.get(mention.name, mention.name)
    _expand_short_names(sentences, title, is_ordinary)
    return dict(aliases)


def settle_types(mentions: Sequence[Mention]) -> dict[str, str]:
    """Give all the mentions of a name one type, and return the types by name."""
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    for mention in mentions:
        votes[mention.name][mention.type] += 0 if mention.type == "concept" else mention.end - mention.start
    tools = {mention.name for mention in mentions if mention.type == "tool"}
    for mention in mentions:
        mention.type = "tool" if mention.name in tools else votes[mention.name].most_common(1)[0][0]
    return {mention.name: mention.type for mention in mentions}


def title_entity(title: str, mentions: Sequence[Mention], is_ordinary: Callable[[str], bool]) -> Mention | None:
    """What an opening pronoun may mean: the title, if it is a name rather than, say, "Meeting Notes"."""
    if named := next((mention for mention in mentions if mention.name == title), None):
        return named
    parts = title.split()
    if not parts or not all(part[0].isupper() or part in PARTICLES or not part.isalpha() for part in parts):
        return None
    if kind := head_type(title):
        return Mention(0, 0, title, kind)
    if parts[-1][0].isdigit() or is_ordinary(parts[-1].lower()):
        return None
    if title.lower() in TOOLS:
        return Mention(0, 0, title, "tool")
    if len(parts) > 1 and any(part.lower() in TOOLS - NAMESAKES for part in parts):
        return None
    return Mention(0, 0, title, "person" if _may_be_person(title) else "concept")


def _is_person(sentences: Sequence[Sentence], *names: str) -> bool:
    return any(m.type == "person" and m.name in names for sentence in sentences for m in sentence.mentions)


def _alias_pairs(sentences: Sequence[Sentence], title: str) -> Iterator[tuple[str, str]]:
    if sentences and (long_name := _birth_name(sentences[0], title)):
        yield title, long_name
    for sentence in sentences:
        for before, first, second in zip(
            [None, *sentence.mentions], sentence.mentions, sentence.mentions[1:], strict=False
        ):
            gap = [word.lower for word in sentence.words[first.end : second.start]]
            if gap == ["("] and sentence.at(second.end) in (")", ",", ";"):
                if _abbreviates(second.name, first.name):
                    yield (second.name, first.name) if second.name == title else (first.name, second.name)
                elif _abbreviates(first.name, second.name):
                    yield (first.name, second.name) if first.name == title else (second.name, first.name)
            elif " ".join(word for word in gap if word not in _FILLERS) in _ALSO_KNOWN:
                # In "the capital of X, also known as Y", Y may be either.
                owned = sentence.at(first.start - 1) in ("of", "von", "by", "in", ",") and (before or first.start > 2)
                if not owned and sentence.at(second.end) != "'s":
                    yield (second.name, first.name) if second.name == title else (first.name, second.name)


def _birth_name(sentence: Sentence, title: str) -> str | None:
    """The long form of the title that opens an article about a person."""
    if not sentence.mentions or " " not in title:
        return None
    first = sentence.mentions[0]
    short = title.split()
    long = first.name.split()
    if first.start > 1 or sentence.at(first.end) not in _BIRTH_MARKERS or len(long) <= len(short):
        return None
    if any(char.isdigit() for char in first.name) or (first.type != "person" and sentence.at(first.end) != "("):
        return None
    rest = iter(long)
    within = all(word in rest for word in short)
    dated = sentence.at(first.end) == "(" and any(
        word.text.isdigit() for word in sentence.words[first.end : first.end + 12]
    )
    if (within and (dated or long[-1] == short[-1])) or (dated and long[-1] == short[-1] and long[0][0] == title[0]):
        first.type = "person" if first.type == "concept" or dated else first.type
        return first.name
    return None


def _abbreviates(short: str, long: str) -> bool:
    letters = short.replace(".", "")
    parts = long.replace("-", " ").split()
    if not letters.isupper() or len(letters) < 2 or len(parts) < 2:
        return False
    initials = ("".join(part[0] for part in parts if part not in skip).upper() for skip in (TITLE_LINKS, ()))
    return letters in initials


def _expand_short_names(sentences: Sequence[Sentence], title: str, is_ordinary: Callable[[str], bool]) -> None:
    """Give a bare first name or surname the one full name in the passage that has it."""
    mentions = [mention for sentence in sentences for mention in sentence.mentions]
    people = {mention.name for mention in mentions if mention.type == "person"}
    tools = {mention.name for mention in mentions if mention.type == "tool"}
    # "Kafka Runbook" is nobody's name, unlike "Franz Kafka".
    first, *rest = title.split() or [""]
    about_tool = (first in tools and first.lower() in TOOLS) or (
        bool(tools.intersection(rest)) and is_ordinary(first.lower())
    )
    named_otherwise = any(m.name == title and m.type in ("place", "tool") for m in mentions)
    if _may_be_person(title) and not about_tool and not named_otherwise:
        people.add(title)
    owners: dict[str, set[str]] = defaultdict(set)
    for name in people:
        parts = [part for part in name.split() if part.lower() not in _SUFFIXES]
        if len(parts) > 1 and not any(char.isdigit() for char in name):
            for part in (parts[0], *([] if "of" in parts else parts[-1:])):
                owners[part].add(name)
    for sentence in sentences:
        for mention in sentence.mentions:
            found = owners.get(mention.name, set())
            if title in found and mention.start == 0:
                found = {title}
            if len(found) == 1 and mention.name != title and not _is_place(sentence, mention):
                (mention.name,) = found
                mention.type = "person" if mention.type == "person" else "concept"


def _may_be_person(title: str) -> bool:
    parts = title.split()
    return (
        1 < len(parts) < 5
        and all((part[0].isupper() and part.lower() not in TITLE_LINKS) or part in PARTICLES for part in parts)
        and not any(part.lower() in heads for heads in HEADS.values() for part in parts)
    )


def _is_place(sentence: Sentence, mention: Mention) -> bool:
    before = sentence.at(mention.start - 1)
    if sentence.at(mention.end) == "'s":
        return False
    return (
        before in _PLACE_MARKERS or before == "the" or (mention.type == "place" and before in ("to", "from", ",", "of"))
    )


# The default extractor.


_FINDERS: dict[Language, type[NameFinder]] = {"en": EnglishNames, "de": GermanNames}
_BATCH = 64


class SpacyExtractor:
    """Finds entities and facts in English and German with spaCy's small models."""

    def __init__(self, models: Mapping[str, Path]) -> None:
        """`models` maps "en" and "de" to model folders. German is loaded on first use."""
        self._folders = dict(models)
        self._models = {"en": Model(self._folders["en"])}
        # A vocabulary's memory zone cannot be shared between threads.
        self._lock = threading.Lock()

    def extract(self, passages: Sequence[Passage]) -> Sequence[Extraction]:
        """Return one extraction for each passage, in order."""
        languages = [self._language(passage.text) for passage in passages]
        results: dict[int, Extraction] = {}
        with self._lock:
            for language in set(languages):
                indexes = [index for index, found in enumerate(languages) if found == language]
                for start in range(0, len(indexes), _BATCH):
                    batch = indexes[start : start + _BATCH]
                    results.update(zip(batch, self._read([passages[i] for i in batch], language), strict=True))
        return [results[index] for index in range(len(passages))]

    def _language(self, text: str) -> Language:
        if "de" not in self._folders:
            return "en"
        # "Oren wohnt in Porto" has no function word that tells.
        return detect_language(text) or ("de" if any(w in GERMAN_FORMS for w in text[:400].split()) else "en")

    def _read(self, passages: Sequence[Passage], language: Language) -> list[Extraction]:
        if language not in self._models:
            self._models[language] = Model(self._folders[language])
        model = self._models[language]
        readings = [_Reading(passage, language, model) for passage in passages]
        doubtful = [s for reading in readings for s in reading.sentences if reading.finder.needs_model(s)]
        model.annotate(doubtful, *_FINDERS[language].components)
        found = [(reading, candidate) for reading in readings for candidate in reading.find_entities()]
        trees = model.parse([candidate.masked.words for _, candidate in found])
        for (reading, candidate), tree in zip(found, trees, strict=True):
            reading.add_facts(candidate, tree)
        return [reading.result() for reading in readings]


class _Reading:
    """One passage on its way through the steps, between which the models run on the whole batch."""

    def __init__(self, passage: Passage, language: Language, model: Model) -> None:
        self._language = language
        self._author = " ".join((passage.author or "").split()) or None
        self._title = title_name(passage.title)
        self.sentences = list(read_sentences(passage.text))
        self.finder = _FINDERS[language](model, self.sentences, self._title)
        self._aliases: dict[str, list[str]] = {}
        self._types: dict[str, str] = {}
        self._facts: dict[tuple[str, str, str], ExtractedFact] = {}

    def find_entities(self) -> list[facts.Candidate]:
        """Find the entities, and return the sentences that need parsing."""
        for sentence in self.sentences:
            sentence.mentions = self.finder.find(sentence)
        self._aliases = resolve(self.sentences, self._title, self.finder.is_ordinary)
        mark_software(self.sentences, self.finder.model.has_seen)
        mentions: list[Mention] = [mention for sentence in self.sentences for mention in sentence.mentions]
        self._types = settle_types(mentions)
        title = title_entity(self._title, mentions, self.finder.is_ordinary)
        return list(facts.candidates(self.sentences, self._language, self._author, title))

    def add_facts(self, candidate: facts.Candidate, tree: list[Node]) -> None:
        for fact, *types in facts.read(candidate, tree, self._language, news=not self._title):
            self._facts.setdefault((fact.subject, fact.predicate, fact.object), fact)
            for name, kind in zip((fact.subject, fact.object), types, strict=True):
                self._types[name] = kind or self._types.get(name, "concept")

    def result(self) -> Extraction:
        entities = (
            ExtractedEntity(name, kind, tuple(self._aliases.get(name, ()))) for name, kind in self._types.items()
        )
        return Extraction(tuple(entities), tuple(self._facts.values()))
