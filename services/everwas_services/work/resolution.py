"""Decides which entity each extracted name stands for. Names merge only on their key, or on a stated alias."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from everwas._models.records import Record
from everwas._protocols import ExtractedEntity, ExtractedFact, Extraction
from everwas._selection import digest
from everwas_graph.links import ENTITY_TYPES, KnownName, Links, NewAlias, NewEntity, NewFact
from everwas_pipelines.names import NameSet, Text, head_of, name_key, subject_of_title


@dataclass(frozen=True)
class Reading:
    """A record, and what the extractor made of it."""

    record: Record
    text: Text
    extraction: Extraction

    @property
    def subject(self) -> str:
        return subject_of_title(self.record.title or "")

    def entities(self) -> Iterator[ExtractedEntity]:
        """Everything named, whether or not the extractor listed the ends of its facts."""
        yield ExtractedEntity(self.subject)
        yield from self.extraction.entities
        for fact in self.extraction.facts:
            yield from (ExtractedEntity(fact.subject), ExtractedEntity(fact.object))

    def heads(self) -> set[str]:
        """The heads of all the stored names that could matter to it."""
        names = [name for entity in self.entities() for name in (entity.name, *entity.aliases)]
        return self.text.heads() | {head_of(name_key(name)) for name in [*names, *self.record.headings]}


def resolve(scope: str, readings: Sequence[Reading], known: Sequence[KnownName]) -> tuple[Links, list[KnownName]]:
    """What a batch adds to the graph, and the names that it brings to the scope."""
    resolver = _Resolver(scope, known)
    ids = [resolver.add_entities(reading) for reading in readings]
    names = NameSet([*known, *resolver.new_names])
    for reading, entities in zip(readings, ids, strict=True):
        resolver.add_edges(reading, entities, names)
    return resolver.links, resolver.new_names


class _Resolver:
    def __init__(self, scope: str, known: Sequence[KnownName]) -> None:
        self._scope, self.links, self.new_names = scope, Links(), list[KnownName]()
        self._called: dict[str, set[str]] = {}
        for each in known:
            self._called.setdefault(each.key, set()).add(each.entity)

    def add_entities(self, reading: Reading) -> dict[str, str]:
        """Note a record's entities and aliases, and return their ids by key."""
        ids: dict[str, str] = {}
        for entity in reading.entities():
            if key := name_key(entity.name):
                id = ids.setdefault(key, self._identify(key))
                self._add_entity(id, key, entity)
                for alias in entity.aliases:
                    if (alias_key := name_key(alias)) and alias_key != key:
                        ids.setdefault(alias_key, id)
                        self._call(id, alias_key, alias)
                        self.links.aliases.append(NewAlias(id, alias, alias_key, head_of(alias_key), reading.record.id))
        return ids

    def add_edges(self, reading: Reading, ids: dict[str, str], names: NameSet[KnownName]) -> None:
        record = reading.record
        about = {ids[key] for key in [name_key(reading.subject)] if key}
        about |= {id for heading in record.headings for id in self._called.get(name_key(heading), ())}
        for fact in filter(None, (_fact(record, each, ids) for each in reading.extraction.facts)):
            self.links.facts[fact.id] = fact
            if record.type == "memory":
                about.add(fact.subject)
        self.links.about[record.id] = about
        self.links.mentions[record.id] = {
            *about,
            *ids.values(),
            *(e.entity for e in reading.text.mentions(names)),
        }

    def _identify(self, key: str) -> str:
        """The entity that alone goes by this name, else the one whose own name it is."""
        called = self._called.get(key, set())
        return next(iter(called)) if len(called) == 1 else digest("entity", self._scope, key)

    def _add_entity(self, id: str, key: str, entity: ExtractedEntity) -> None:
        kind = entity.type if entity.type in ENTITY_TYPES else "concept"
        noted = self.links.entities.get(id)
        if noted is None:
            self.links.entities[id] = NewEntity(id, " ".join(entity.name.split()), key, head_of(key), kind)
        elif noted.type == "concept":
            self.links.entities[id] = replace(noted, type=kind)
        self._call(id, key, entity.name)

    def _call(self, id: str, key: str, name: str) -> None:
        if id not in self._called.setdefault(key, set()):
            self._called[key].add(id)
            self.new_names.append(KnownName(key, name, id))


def _fact(record: Record, fact: ExtractedFact, ids: dict[str, str]) -> NewFact | None:
    subject, target = ids.get(name_key(fact.subject)), ids.get(name_key(fact.object))
    predicate = re.sub(r"\W+", "_", fact.predicate.lower()).strip("_")[:100]
    if not (subject and target and predicate) or subject == target:
        return None
    id = digest("fact", record.id, record.version, subject, predicate, target)
    return NewFact(id, subject, predicate, target, record.id, fact.evidence[:1000])
