"""Keeps only as much of a model's extraction as the passage bears out."""

import re
from datetime import datetime

from everwas.protocols import ExtractedEntity, ExtractedFact, Extraction, Passage
from everwas_pipelines.llm.dating import supported_date
from everwas_pipelines.llm.quoting import has_name, quotation, sentence_around
from everwas_pipelines.llm.replies import ENTITY_TYPES, Date, Fact, Findings
from everwas_pipelines.names import Text, name_key

_FIRST_PERSON = frozenset(
    {"i", "me", "my", "mine", "myself", "ich", "mich", "mir", "mein", "meine", "meinem", "meinen", "meiner", "meines"}
)
_PRONOUNS = _FIRST_PERSON | {"you", "he", "him", "she", "her", "it", "we", "us", "they", "them", "this", "that"}
_PRONOUNS |= {"du", "er", "sie", "es", "wir", "ihr"}
_PREDICATE = re.compile(r"[a-z]+(?:_[a-z]+){0,4}")


def grounded(findings: Findings, passage: Passage, said_at: datetime) -> Extraction:
    """The ends of each fact that is kept are among the entities."""
    source = _Source(passage, said_at)
    entities: dict[str, ExtractedEntity] = {}
    facts: dict[tuple[object, ...], ExtractedFact] = {}

    def note(name: str, kind: str) -> None:
        kind = "person" if name == passage.author else kind if kind in ENTITY_TYPES else "concept"
        entities.setdefault(name_key(name), ExtractedEntity(name, kind))

    for entity in findings.entities:
        if name := source.name(entity.name):
            note(name, entity.type.strip().lower().replace("organization", "organisation"))
    for fact in filter(None, map(source.fact, findings.facts)):
        facts.setdefault((name_key(fact.subject), fact.predicate, name_key(fact.object), fact.since, fact.until), fact)
        note(fact.subject, "concept")
        note(fact.object, "concept")
    return Extraction(tuple(entities.values()), tuple(facts.values()))


class _Source:
    def __init__(self, passage: Passage, said_at: datetime) -> None:
        self._text, self._author, self._said_at = passage.text, passage.author, said_at
        self._words, self._title = Text(passage.text), Text(passage.title or "")

    def name(self, claimed: str) -> str | None:
        claimed = " ".join(claimed.split())
        key = name_key(claimed)
        if self._author and (key in _FIRST_PERSON or key == name_key(self._author)) and _speaks(self._words):
            return self._author
        # "US" and "IT" are names.
        if key in _PRONOUNS and not (len(claimed) > 1 and claimed.isupper()):
            return None
        return claimed if self._is_written(claimed) else None

    def fact(self, claimed: Fact) -> ExtractedFact | None:
        subject, target = self.name(claimed.subject), self.name(claimed.object)
        predicate = "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", claimed.predicate).lower()))
        quoted = quotation(claimed.evidence, self._text)
        if not (subject and target and quoted and _PREDICATE.fullmatch(predicate)):
            return None
        sentence, words = sentence_around(quoted), Text(quoted[0])
        # Small models repeat a name in place of the other end, or of the predicate.
        if len({name_key(subject), name_key(predicate), name_key(target)}) < 3:
            return None
        # One end may be a pronoun there, but a quotation that names neither is evidence of something else.
        if not (has_name(subject, words) or has_name(target, words)):
            return None
        if not _speaks(Text(sentence)) and not (self._is_written(subject) and self._is_written(target)):
            return None
        since, until = self._date(claimed.since, sentence), self._date(claimed.until, sentence)
        if since and until and until < since:
            since = until = None
        return ExtractedFact(subject, predicate, target, sentence, since, until)

    def _is_written(self, name: str) -> bool:
        return has_name(name, self._words) or has_name(name, self._title)

    def _date(self, claimed: Date | None, sentence: str) -> datetime | None:
        if claimed is None or not quotation(claimed.words, sentence):
            return None
        return supported_date(claimed.date, claimed.words, self._said_at)


def _speaks(text: Text) -> bool:
    return not _FIRST_PERSON.isdisjoint(text.words)
