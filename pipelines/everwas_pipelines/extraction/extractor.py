"""The default extractor."""

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

from everwas import ExtractedEntity, ExtractedFact, Extraction, Passage
from everwas.language import Language, detect_language
from everwas_pipelines.extraction import facts
from everwas_pipelines.extraction.entities import resolve, settle_types, title_entity
from everwas_pipelines.extraction.models import Model, Node
from everwas_pipelines.extraction.names import NameFinder, title_name
from everwas_pipelines.extraction.names_english import EnglishNames
from everwas_pipelines.extraction.names_german import GermanNames
from everwas_pipelines.extraction.predicates import GERMAN_FORMS
from everwas_pipelines.extraction.sentences import Mention, split_sentences
from everwas_pipelines.extraction.software import mark_software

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
        self.sentences = list(split_sentences(passage.text, ordinals=language == "de"))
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
