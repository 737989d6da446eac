"""The `link` step: find a record's entities and facts, and join it to the rest of its scope."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import partial

from pydantic import TypeAdapter

from everwas.days import local_time
from everwas.errors import InvalidInput
from everwas.models.records import Record
from everwas.protocols import ExtractedEntity, ExtractedFact, Extraction, Extractor, Passage
from everwas.selection import digest
from everwas_graph import documents, jobs, records
from everwas_graph.entities import mentions
from everwas_graph.entities.aliases import NewAlias
from everwas_graph.entities.mentions import ENTITY_TYPES, KnownName, Linkable, Links, Mention, NewEntity, NewFact
from everwas_graph.handles import Transaction, Writer
from everwas_pipelines.dates import event_time
from everwas_pipelines.names import NameMatcher, NameSet, key_head, name_key, subject_of_title
from everwas_services.models.llms import LanguageModels
from everwas_services.records.validity import beginning, last_moment, update_fact_validity

# From a fact as an extractor gives it to the edge that is stored, with its dates.


def new_fact(record: Record, fact: ExtractedFact, ids: Mapping[str, str], *, may_retire: bool) -> NewFact | None:
    subject, target = ids.get(name_key(fact.subject)), ids.get(name_key(fact.object))
    predicate = re.sub(r"\W+", "_", fact.predicate.lower()).strip("_")[:100]
    if not (subject and target and predicate) or subject == target:
        return None
    id, (since, vouched_at) = digest("fact", record.id, subject, predicate, target), _beginning(record, fact)
    until = fact.until and fact.until.astimezone(UTC)
    # When a document was stored says nothing of when it was true.
    dated = record.type != "chunk" or bool(record.occurred_at or since)
    retires = may_retire and dated and record.role in (None, "user")
    state = digest(id, record.author, since, until, vouched_at, dated, fact.evidence[:1000])
    return NewFact(
        id, subject, predicate, target, record.id, fact.evidence[:1000], retires, since, until, vouched_at, state
    )


def _beginning(record: Record, fact: ExtractedFact) -> tuple[datetime | None, datetime | None]:
    """When the text says that the fact began, and the latest time for which it vouches. None follows the record."""
    said = record.valid_from.astimezone(UTC)
    if record.type == "memory":
        return (fact.since.astimezone(UTC) if fact.since and fact.since < said else None), None
    undated = record.type == "chunk" and not record.occurred_at
    local = local_time(said, record.utc_offset)
    event = event_time(fact.evidence, local)
    # "Last year" means nothing in a document with no date.
    if event and undated and event != event_time(fact.evidence, local + timedelta(days=400)):
        event = None
    if event and (span := beginning(event, said)):
        return span[0], min(last_moment(event), said) if undated else span[1]
    if fact.since and fact.since <= said:
        return fact.since.astimezone(UTC), fact.since.astimezone(UTC) if undated or fact.until else said
    return None, None


# Decides which entity each extracted name stands for. Names merge only on their key, or on a stated alias.


@dataclass(frozen=True)
class Reading:
    """A record, and what the extractor made of it."""

    record: Record
    text: NameMatcher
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
        return self.text.heads() | {key_head(name_key(name)) for name in names}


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

    def add_mentions(self, record: str, text: NameMatcher, headings: Sequence[str], names: NameSet[KnownName]) -> None:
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
                    self.links.aliases.append(NewAlias(id, alias, alias_key, key_head(alias_key), reading.record.id))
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
            self.links.entities[id] = NewEntity(id, " ".join(entity.name.split()), key, key_head(key), kind)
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

    def _used(self, text: NameMatcher, names: NameSet[KnownName]) -> dict[str, str]:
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


_MAX_CHARACTERS = 50_000
"""Entities are looked for in this much of a very long message."""

STORED_EXTRACTION = TypeAdapter(Extraction)


class Linker:
    def __init__(self, extractor: Extractor | None, language_models: LanguageModels) -> None:
        self._extractor, self._lineup = extractor, language_models

    def __call__(self, writer: Writer, ids: Sequence[str]) -> None:
        found = [each for each in records.by_id(writer.reader(), ids).values() if not each.retracted_at]
        passages = [passage_of(record) for record in found]
        extractions = self._extractor.extract(passages) if self._extractor else [Extraction()] * len(found)
        if len(extractions) != len(found):
            raise InvalidInput("The extractor must return one extraction for each passage.")
        readings = [
            Reading(record, NameMatcher(read.text), _asserted(record) or extraction)
            for record, read, extraction in zip(found, passages, extractions, strict=True)
        ]
        if readings:
            writer.transaction(partial(self._link, readings))

    def _link(self, readings: Sequence[Reading], tx: Transaction) -> None:
        # A record that changed while it was being read has a newer job, which will put its links right.
        stored = mentions.link_states(tx, [each.record.id for each in readings])
        current = [_completed(each, stored[each.record.id], tx) for each in readings if each.record.id in stored]
        known = mentions.known_names(tx, {head for each in current for head in each.heads()})
        resolver = Resolver(tx.scope, known, current)
        _add_earlier_mentions(tx, resolver)
        relinked = [id for id, each in stored.items() if each.linked]
        mentions.put(tx, resolver.links, replacing=relinked)
        if stating := {*relinked, *(fact.source for fact in resolver.links.facts.values())}:
            update_fact_validity(tx, sorted(stating))
        if self._lineup.enriching:
            plain = [each.record for each in current if not (each.record.fact or _states_nothing(each.record))]
            unread = [each.id for each in plain if stored[each.id].enriched_from != passage_fingerprint(each)]
            jobs.enqueue(tx, unread, ["enrich"], jobs.priority_for(len(unread)))
            documents.pass_on(tx, unread, "link", "enrich")


def passage_of(record: Record) -> Passage:
    # The "I" of an assistant, a tool or a document is not the person whose key sent it.
    speaks = record.type == "memory" or record.role == "user"
    return Passage(record.text[:_MAX_CHARACTERS], record.author if speaks else None, record.title)


def passage_fingerprint(record: Record) -> str:
    """Of all that the LLM is shown."""
    read = passage_of(record)
    return digest(read.text, read.author, read.title, record.occurred_at and record.occurred_at.timestamp())


def _states_nothing(record: Record) -> bool:
    """An open item has yet to come true, and a session's summary only retells its messages."""
    return bool(record.open_item or (record.kind == "session_summary" and record.session))


def _asserted(record: Record) -> Extraction | None:
    if not record.fact:
        return None
    subject, predicate, target = record.fact
    return Extraction(facts=(ExtractedFact(subject, predicate, target, record.text),))


def _completed(reading: Reading, stored: Linkable, tx: Transaction) -> Reading:
    """The reading with what the graph holds about its record. The LLM's findings are added to the extractor's."""
    found = reading.extraction
    if stored.enrichment and stored.enriched_from == passage_fingerprint(reading.record):
        more = STORED_EXTRACTION.validate_json(stored.enrichment)
        found = Extraction((*more.entities, *found.entities), (*found.facts, *more.facts))
    if _states_nothing(reading.record):
        found = replace(found, facts=())
    return replace(
        reading, extraction=found, means=dict(stored.means), may_retire=stored.auto_retire and tx.auto_retire
    )


def _add_earlier_mentions(tx: Transaction, resolver: Resolver) -> None:
    """Find where names that are new to the scope were used before anything showed them to be names."""
    names = resolver.new_names
    # One word is often an ordinary word too, so there the store sends back only texts with its capitals.
    texts = mentions.earlier_texts(tx, [each.name for each in names if " " not in each.key], verbatim=True)
    texts |= mentions.earlier_texts(tx, [each.name for each in names if " " in each.key], verbatim=False)
    wanted = NameSet(names)
    for record, (text, headings) in texts.items():
        if record not in resolver.links.mentions:
            resolver.add_mentions(record, NameMatcher(text[:_MAX_CHARACTERS]), headings, wanted)
