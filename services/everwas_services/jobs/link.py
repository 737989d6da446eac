"""The `link` step: find a record's entities and facts, and join it to the rest of its scope."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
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
from everwas_graph.aliases import NewAlias
from everwas_graph.entities import mentions
from everwas_graph.entities.mentions import KnownName, Links, LinkState, Mention, NewEntity, NewFact
from everwas_graph.handles import Transaction, Writer, refuse_under_lock
from everwas_graph.nodes import ENTITY_TYPES
from everwas_pipelines.dates import event_time
from everwas_pipelines.names import NameMatcher, NameSet, key_head, name_key, subject_of_title
from everwas_services.models.llms import LanguageModels
from everwas_services.records.validity import beginning, last_moment, update_fact_validity

STORED_EXTRACTION = TypeAdapter(Extraction)
"""Reads and writes what an LLM found in a record, which is kept on the record as JSON."""

_MOST_CHARACTERS = 50_000
"""Entities are looked for in this much of a very long message."""
_EVIDENCE_CHARACTERS = 1000
_PREDICATE_CHARACTERS = 100


@dataclass(frozen=True)
class _ExtractedRecord:
    """A record, and what the extractor made of it."""

    record: Record
    text: NameMatcher
    extraction: Extraction
    meant_entities: Mapping[str, str] = field(default_factory=dict)
    """The entities that someone has said it means, by the id of those that it names."""
    may_retire: bool = True
    """Whether its facts may end earlier ones."""

    @property
    def title_subject(self) -> str:
        return subject_of_title(self.record.title or "")

    def entities(self) -> Iterator[ExtractedEntity]:
        """Everything named, whether or not the extractor listed the ends of its facts."""
        yield ExtractedEntity(self.title_subject)
        yield from self.extraction.entities
        for fact in self.extraction.facts:
            yield ExtractedEntity(fact.subject)
            yield ExtractedEntity(fact.object)

    def name_heads(self) -> set[str]:
        """The heads of all the stored names that could matter to it."""
        names = [name for entity in self.entities() for name in (entity.name, *entity.aliases)]
        return self.text.heads() | {key_head(name_key(name)) for name in names}


class Linker:
    """Runs the extractor with no lock held, and then stores what it found in one transaction."""

    def __init__(self, extractor: Extractor | None, language_models: LanguageModels) -> None:
        self._extractor = extractor
        self._language_models = language_models

    def __call__(self, writer: Writer, ids: Sequence[str]) -> None:
        live = [record for record in records.by_id(writer.reader(), ids).values() if not record.retracted_at]
        if not live:
            return
        refuse_under_lock()
        passages = [passage_of(record) for record in live]
        extractions = self._extractor.extract(passages) if self._extractor else [Extraction()] * len(live)
        if len(extractions) != len(live):
            raise InvalidInput("The extractor must return one extraction for each passage.")
        batch = [
            _ExtractedRecord(record, NameMatcher(passage.text), _asserted_fact(record) or extraction)
            for record, passage, extraction in zip(live, passages, extractions, strict=True)
        ]
        writer.transaction(partial(self._store, batch))

    def _store(self, batch: Sequence[_ExtractedRecord], tx: Transaction) -> None:
        # A record that changed while it was being read has a newer job, which will put its links right.
        states = mentions.link_states(tx, [item.record.id for item in batch])
        batch = [_with_stored_state(item, states[item.record.id], tx) for item in batch if item.record.id in states]
        known_names = mentions.known_names(tx, {head for item in batch for head in item.name_heads()})
        resolver = _EntityResolver(tx.scope, known_names)
        resolver.add_batch(batch)
        _add_earlier_mentions(tx, resolver)

        relinked = [id for id, state in states.items() if state.linked]
        mentions.put_links(tx, resolver.links, replacing=relinked)
        if with_changed_facts := {*relinked, *(fact.source for fact in resolver.links.facts.values())}:
            update_fact_validity(tx, sorted(with_changed_facts))
        if self._language_models.enriching:
            _enqueue_enrichment(tx, [item.record for item in batch], states)


def entity_id(scope: str, key: str) -> str:
    """The id of the entity whose own name has this key."""
    return digest("entity", scope, key)


def passage_of(record: Record) -> Passage:
    """What an extractor or an LLM is shown of a record."""
    # The "I" of an assistant, a tool or a document is not the person whose key sent it.
    author_speaks = record.type == "memory" or record.role == "user"
    return Passage(record.text[:_MOST_CHARACTERS], record.author if author_speaks else None, record.title)


def passage_fingerprint(record: Record) -> str:
    """A digest of all that the LLM is shown of a record, which tells whether it must read it again."""
    passage = passage_of(record)
    return digest(passage.text, passage.author, passage.title, record.occurred_at and record.occurred_at.timestamp())


class _EntityResolver:
    """Decides which entity each extracted name stands for, and collects what a batch adds to the graph.

    Names merge only on their key, or on a stated alias. The result does not depend on the order of the records.
    """

    def __init__(self, scope: str, known_names: Sequence[KnownName]) -> None:
        self.links = Links()
        self.new_names: list[KnownName] = []
        """The names that the batch brings to the scope."""
        self._scope = scope
        self._known_names = known_names
        self._existing_ids = {name.entity for name in known_names}
        self._keys_with_aliases = {name.key for name in known_names if name.has_aliases}
        self._set_by_hand = {name.key: name.entity for name in known_names if name.by_hand}
        self._alias_targets: dict[str, set[str]] = {}
        for name in known_names:
            if name.is_alias:
                self._alias_targets.setdefault(name.key, set()).add(name.entity)

    def add_batch(self, batch: Sequence[_ExtractedRecord]) -> None:
        """Collect all aliases, then all entities, and only then the edges, since each decides about the next."""
        aliased_ids = [self._add_aliases(item) for item in batch]
        entity_ids = [self._add_entities(item, ids) for item, ids in zip(batch, aliased_ids, strict=True)]
        names = NameSet([*self._known_names, *self.new_names])
        for item, ids in zip(batch, entity_ids, strict=True):
            self._add_edges(item, ids, names)

    def add_mentions(
        self, record_id: str, text: NameMatcher, headings: Sequence[str], names: NameSet[KnownName]
    ) -> None:
        """Collect where a record that is not in the batch uses these names."""
        if ids := self._entities_in(text, names):
            self.links.mentions[record_id] = self._mentions(ids, headings, subjects=())

    def _add_aliases(self, item: _ExtractedRecord) -> dict[str, str]:
        """Collect the aliases that a record states, and return the ids that they stand for there, by key."""
        ids: dict[str, str] = {}
        for entity in item.extraction.entities:
            key = name_key(entity.name)
            for alias in entity.aliases:
                alias_key = name_key(alias)
                if not (key and alias_key) or alias_key == key or alias_key in self._set_by_hand:
                    continue
                id = self._set_by_hand.get(key) or self._own_id(key)
                ids[key] = id
                ids.setdefault(alias_key, id)
                self._keys_with_aliases.add(key)
                self.links.aliases.append(NewAlias(id, alias, alias_key, key_head(alias_key), item.record.id))
                targets = self._alias_targets.setdefault(alias_key, set())
                if id not in targets:
                    targets.add(id)
                    self.new_names.append(KnownName(alias_key, alias, id, is_alias=True))
        return ids

    def _add_entities(self, item: _ExtractedRecord, aliased_ids: dict[str, str]) -> dict[str, str]:
        """Collect a record's entities, and return their ids by key."""
        ids = dict(aliased_ids)
        for entity in item.entities():
            key = name_key(entity.name)
            if not key:
                continue
            id = ids.setdefault(key, self._resolve(key))
            if id == self._own_id(key):
                self._add_entity(id, key, entity)
        return ids

    def _add_entity(self, id: str, key: str, entity: ExtractedEntity) -> None:
        entity_type = entity.type if entity.type in ENTITY_TYPES else "concept"
        earlier = self.links.entities.get(id)
        if earlier is None:
            self.links.entities[id] = NewEntity(id, " ".join(entity.name.split()), key, key_head(key), entity_type)
        elif earlier.type == "concept":
            self.links.entities[id] = replace(earlier, type=entity_type)
        if id not in self._existing_ids:
            self._existing_ids.add(id)
            self.new_names.append(KnownName(key, entity.name, id))

    def _add_edges(self, item: _ExtractedRecord, extracted_ids: dict[str, str], names: NameSet[KnownName]) -> None:
        record = item.record
        named_ids = self._entities_in(item.text, names) | extracted_ids
        ids = {key: item.meant_entities.get(id, id) for key, id in named_ids.items()}
        facts = list(filter(None, (_new_fact(item, fact, ids) for fact in item.extraction.facts)))
        self.links.facts |= {fact.id: fact for fact in facts}

        subjects = [fact.subject for fact in facts] if record.type == "memory" else []
        record_mentions = self._mentions(ids, [item.title_subject, *record.headings], subjects)
        for id in record_mentions.keys() & item.meant_entities.values():
            record_mentions[id] = record_mentions[id]._replace(by_alias=False)
        self.links.mentions[record.id] = record_mentions

    def _entities_in(self, text: NameMatcher, names: NameSet[KnownName]) -> dict[str, str]:
        """The ids, by key, of the entities whose names a text uses."""
        ids = {name.key: self._resolve(name.key) for name in text.mentions(names)}
        return {key: id for key, id in ids.items() if id in self._existing_ids}

    def _mentions(self, ids: dict[str, str], headings: Sequence[str], subjects: Iterable[str]) -> dict[str, Mention]:
        """A record is about the entities that head it, and those that are its `subjects`."""
        about = {*subjects, *(ids.get(name_key(heading)) for heading in headings)}
        by_own_name = {self._own_id(key) for key in ids}
        return {id: Mention(about=id in about, by_alias=id not in by_own_name) for id in ids.values()}

    def _resolve(self, key: str) -> str:
        """The one entity that has this name as an alias, unless the name has aliases of its own."""
        if key in self._set_by_hand:
            return self._set_by_hand[key]
        targets = self._alias_targets.get(key, ())
        if len(targets) == 1 and key not in self._keys_with_aliases:
            return next(iter(targets))
        return self._own_id(key)

    def _own_id(self, key: str) -> str:
        return entity_id(self._scope, key)


def _asserted_fact(record: Record) -> Extraction | None:
    """The fact that a memory was stored as, which takes the place of anything extracted."""
    if not record.fact:
        return None
    subject, predicate, target = record.fact
    return Extraction(facts=(ExtractedFact(subject, predicate, target, record.text),))


def _states_nothing(record: Record) -> bool:
    """An open item has yet to come true, and a session's summary only retells its messages."""
    return bool(record.open_item or (record.kind == "session_summary" and record.session))


def _with_stored_state(item: _ExtractedRecord, state: LinkState, tx: Transaction) -> _ExtractedRecord:
    """Add what the graph holds about the record. An LLM's findings join the extractor's."""
    extraction = item.extraction
    if state.enrichment and state.enriched_from == passage_fingerprint(item.record):
        from_llm = STORED_EXTRACTION.validate_json(state.enrichment)
        extraction = Extraction((*from_llm.entities, *extraction.entities), (*extraction.facts, *from_llm.facts))
    if _states_nothing(item.record) or state.retells:
        extraction = replace(extraction, facts=())
    may_retire = state.auto_retire and tx.auto_retire
    return replace(item, extraction=extraction, meant_entities=dict(state.means), may_retire=may_retire)


def _add_earlier_mentions(tx: Transaction, resolver: _EntityResolver) -> None:
    """Find where names that are new to the scope were used before anything showed them to be names."""
    new_names = resolver.new_names
    # One word is often an ordinary word too, so there the store sends back only texts with its capitals.
    texts = mentions.texts_naming(tx, [new.name for new in new_names if " " not in new.key], verbatim=True)
    texts |= mentions.texts_naming(tx, [new.name for new in new_names if " " in new.key], verbatim=False)
    names = NameSet(new_names)
    for record_id, (text, headings) in texts.items():
        if record_id not in resolver.links.mentions:
            resolver.add_mentions(record_id, NameMatcher(text[:_MOST_CHARACTERS]), headings, names)


def _enqueue_enrichment(tx: Transaction, linked: Sequence[Record], states: Mapping[str, LinkState]) -> None:
    """Have the LLM read those of the records that may state something, and that it has not read as they now are."""
    ids = [
        record.id
        for record in linked
        if not (record.fact or _states_nothing(record) or states[record.id].retells)
        and states[record.id].enriched_from != passage_fingerprint(record)
    ]
    jobs.enqueue(tx, ids, ["enrich"], jobs.priority_for(len(ids)))
    documents.pass_on(tx, ids, "link", "enrich")


def _new_fact(item: _ExtractedRecord, fact: ExtractedFact, ids: Mapping[str, str]) -> NewFact | None:
    """The edge to store for an extracted fact. None if it does not join two entities."""
    record = item.record
    subject = ids.get(name_key(fact.subject))
    target = ids.get(name_key(fact.object))
    predicate = re.sub(r"\W+", "_", fact.predicate.lower()).strip("_")[:_PREDICATE_CHARACTERS]
    if not (subject and target and predicate) or subject == target:
        return None
    id = digest("fact", record.id, subject, predicate, target)
    evidence = fact.evidence[:_EVIDENCE_CHARACTERS]
    since, vouched_at = _fact_dates(record, fact)
    until = fact.until and fact.until.astimezone(UTC)
    # When a document was stored says nothing of when it was true.
    is_dated = record.type != "chunk" or bool(record.occurred_at or since)
    return NewFact(
        id=id,
        subject=subject,
        predicate=predicate,
        object=target,
        source=record.id,
        evidence=evidence,
        retires=item.may_retire and is_dated and record.role in (None, "user"),
        since=since,
        until=until,
        vouched_at=vouched_at,
        state=digest(id, record.author, since, until, vouched_at, is_dated, evidence),
    )


def _fact_dates(record: Record, fact: ExtractedFact) -> tuple[datetime | None, datetime | None]:
    """When the text says that the fact began, and the latest time for which it vouches. None follows the record."""
    said_at = record.valid_from.astimezone(UTC)
    if record.type == "memory":
        return (fact.since.astimezone(UTC) if fact.since and fact.since < said_at else None), None

    is_undated = record.type == "chunk" and not record.occurred_at
    local = local_time(said_at, record.utc_offset)
    event = event_time(fact.evidence, local)
    # "Last year" means nothing in a document with no date. It gives itself away by moving with the day it is read on.
    if event and is_undated and event != event_time(fact.evidence, local + timedelta(days=400)):
        event = None
    span = beginning(event, said_at) if event else None
    if event and span:
        return span[0], min(last_moment(event), said_at) if is_undated else span[1]
    if fact.since and fact.since <= said_at:
        since = fact.since.astimezone(UTC)
        return since, since if is_undated or fact.until else said_at
    return None, None
