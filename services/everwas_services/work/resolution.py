"""Decides which entity each extracted name stands for. Names merge only on their key, or on a stated alias."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from everwas.models.records import Record
from everwas.protocols import ExtractedEntity, Extraction
from everwas.selection import digest
from everwas_graph.aliases import NewAlias
from everwas_graph.links import ENTITY_TYPES, KnownName, Links, Mention, NewEntity
from everwas_pipelines.names import NameSet, Text, head_of, name_key, subject_of_title
from everwas_services.work.stating import new_fact


@dataclass(frozen=True)
class Reading:
    """A record, and what the extractor made of it."""

    record: Record
    text: Text
    extraction: Extraction
    means: Mapping[str, str] = field(default_factory=dict)
    """The entities that someone has said it means, by the id of those that it names."""
    may_retire: bool = True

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
        return self.text.heads() | {head_of(name_key(name)) for name in names}


def entity_id(scope: str, key: str) -> str:
    return digest("entity", scope, key)


class Resolver:
    """Works out what a batch adds to the graph. The result does not depend on the order of its records."""

    def __init__(self, scope: str, known: Sequence[KnownName], readings: Sequence[Reading]) -> None:
        self._scope, self.links = scope, Links()
        self.new_names: list[KnownName] = []
        """The names that the batch brings to the scope."""
        self._entities = {each.entity for each in known}
        self._with_aliases = {each.key for each in known if each.has_aliases}
        self._ruled = {each.key: each.entity for each in known if each.by_hand}
        self._targets: dict[str, set[str]] = {}
        for each in known:
            if each.is_alias:
                self._targets.setdefault(each.key, set()).add(each.entity)
        stated = [self._add_aliases(reading) for reading in readings]
        ids = [self._add_entities(reading, own) for reading, own in zip(readings, stated, strict=True)]
        names = NameSet([*known, *self.new_names])
        for reading, entities in zip(readings, ids, strict=True):
            self._add_edges(reading, entities, names)

    def add_mentions(self, record: str, text: Text, headings: Sequence[str], names: NameSet[KnownName]) -> None:
        """Note where a record that is not in the batch uses these names."""
        if ids := self._used(text, names):
            self.links.mentions[record] = self._mentions(ids, headings, ())

    def _add_aliases(self, reading: Reading) -> dict[str, str]:
        """Note the aliases that a record states, and return the ids that they stand for there, by key."""
        ids: dict[str, str] = {}
        for entity in reading.extraction.entities:
            key = name_key(entity.name)
            for alias in entity.aliases if key else ():
                if (alias_key := name_key(alias)) and alias_key != key and alias_key not in self._ruled:
                    id = ids[key] = self._ruled.get(key) or self._own_id(key)
                    ids.setdefault(alias_key, id)
                    self._with_aliases.add(key)
                    self.links.aliases.append(NewAlias(id, alias, alias_key, head_of(alias_key), reading.record.id))
                    if id not in self._targets.setdefault(alias_key, set()):
                        self._targets[alias_key].add(id)
                        self.new_names.append(KnownName(alias_key, alias, id, is_alias=True))
        return ids

    def _add_entities(self, reading: Reading, stated: dict[str, str]) -> dict[str, str]:
        """Note a record's entities, and return their ids by key."""
        ids = dict(stated)
        for entity in reading.entities():
            if (key := name_key(entity.name)) and (id := ids.setdefault(key, self._identify(key))) == self._own_id(key):
                self._add_entity(id, key, entity)
        return ids

    def _add_entity(self, id: str, key: str, entity: ExtractedEntity) -> None:
        kind = entity.type if entity.type in ENTITY_TYPES else "concept"
        noted = self.links.entities.get(id)
        if noted is None:
            self.links.entities[id] = NewEntity(id, " ".join(entity.name.split()), key, head_of(key), kind)
        elif noted.type == "concept":
            self.links.entities[id] = replace(noted, type=kind)
        if id not in self._entities:
            self._entities.add(id)
            self.new_names.append(KnownName(key, entity.name, id))

    def _add_edges(self, reading: Reading, ids: dict[str, str], names: NameSet[KnownName]) -> None:
        record = reading.record
        ids = {key: reading.means.get(id, id) for key, id in (self._used(reading.text, names) | ids).items()}
        stated = (new_fact(record, each, ids, may_retire=reading.may_retire) for each in reading.extraction.facts)
        facts = list(filter(None, stated))
        self.links.facts |= {fact.id: fact for fact in facts}
        subjects = [fact.subject for fact in facts] if record.type == "memory" else []
        mentions = self._mentions(ids, [reading.subject, *record.headings], subjects)
        meant = {id: each._replace(by_alias=False) for id, each in mentions.items() if id in reading.means.values()}
        self.links.mentions[record.id] = mentions | meant

    def _used(self, text: Text, names: NameSet[KnownName]) -> dict[str, str]:
        ids = {each.key: self._identify(each.key) for each in text.mentions(names)}
        return {key: id for key, id in ids.items() if id in self._entities}

    def _mentions(self, ids: dict[str, str], headings: Sequence[str], subjects: Sequence[str]) -> dict[str, Mention]:
        about = {*subjects, *(ids.get(name_key(heading)) for heading in headings)}
        by_own_name = set(map(self._own_id, ids))
        return {id: Mention(id in about, id not in by_own_name) for id in ids.values()}

    def _identify(self, key: str) -> str:
        """The one entity that has this name as an alias, unless the name has aliases of its own."""
        if key in self._ruled:
            return self._ruled[key]
        targets = self._targets.get(key, ())
        return next(iter(targets)) if len(targets) == 1 and key not in self._with_aliases else self._own_id(key)

    def _own_id(self, key: str) -> str:
        return entity_id(self._scope, key)
