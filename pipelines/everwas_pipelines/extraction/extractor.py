"""The default extractor."""

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

from everwas import ExtractedEntity, Extraction, Passage
from everwas._language import Language, detect_language

from .entities import resolve
from .models import Model
from .names import NameFinder, title_name
from .names_english import EnglishNames
from .names_german import GermanNames
from .sentences import split_sentences

_FINDERS: dict[Language, type[NameFinder]] = {"en": EnglishNames, "de": GermanNames}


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
        languages = [self._language(passage) for passage in passages]
        results: dict[int, Extraction] = {}
        with self._lock:
            for language in set(languages):
                indexes = [index for index, found in enumerate(languages) if found == language]
                results.update(
                    zip(indexes, self._read([passages[i] for i in indexes], language), strict=True)
                )
        return [results[index] for index in range(len(passages))]

    def _language(self, passage: Passage) -> Language:
        return "de" if "de" in self._folders and detect_language(passage.text) == "de" else "en"

    def _read(self, passages: Sequence[Passage], language: Language) -> list[Extraction]:
        if language not in self._models:
            self._models[language] = Model(self._folders[language])
        model = self._models[language]
        texts = [list(split_sentences(passage.text, ordinals=language == "de")) for passage in passages]
        titles = [title_name(passage.title) for passage in passages]
        finders = [_FINDERS[language](model, text, title) for text, title in zip(texts, titles, strict=True)]
        doubtful = [
            s for finder, text in zip(finders, texts, strict=True) for s in text if finder.needs_model(s)
        ]
        model.annotate(doubtful, *_FINDERS[language].components)
        results = []
        for finder, text, title in zip(finders, texts, titles, strict=True):
            for sentence in text:
                sentence.mentions = finder.find(sentence)
            aliases = resolve(text, title)
            types = {m.name: m.type for sentence in text for m in sentence.mentions}
            results.append(
                Extraction(tuple(ExtractedEntity(n, t, tuple(aliases.get(n, ()))) for n, t in types.items()))
            )
        return results
