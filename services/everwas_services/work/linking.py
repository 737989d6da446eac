"""The `link` step: find a record's entities and facts, and join it to the rest of its scope."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from pydantic import TypeAdapter

from everwas.errors import InvalidInput
from everwas.models.records import Record
from everwas.protocols import ExtractedFact, Extraction, Extractor, Passage
from everwas.selection import digest
from everwas_graph import links, outbox, records, runs
from everwas_graph.handles import Transaction, Writer
from everwas_graph.links import Linkable
from everwas_pipelines.names import NameSet, Text
from everwas_services.models.lineup import Lineup
from everwas_services.timeline.facts import settle_facts
from everwas_services.work.resolution import Reading, Resolver

_MAX_CHARACTERS = 50_000
"""Entities are looked for in this much of a very long message."""

STORED_EXTRACTION = TypeAdapter(Extraction)


class Linker:
    def __init__(self, extractor: Extractor | None, lineup: Lineup) -> None:
        self._extractor, self._lineup = extractor, lineup

    def __call__(self, writer: Writer, ids: Sequence[str]) -> None:
        found = [each for each in records.by_id(writer.reader(), ids).values() if not each.retracted_at]
        passages = [passage(record) for record in found]
        extractions = self._extractor.extract(passages) if self._extractor else [Extraction()] * len(found)
        if len(extractions) != len(found):
            raise InvalidInput("The extractor must return one extraction for each passage.")
        readings = [
            Reading(record, Text(read.text), _asserted(record) or extraction)
            for record, read, extraction in zip(found, passages, extractions, strict=True)
        ]
        if readings:
            writer.transaction(partial(self._link, readings))

    def _link(self, readings: Sequence[Reading], tx: Transaction) -> None:
        # A record that changed while it was being read has a newer job, which will put its links right.
        stored = links.linkable(tx, [each.record.id for each in readings])
        current = [_completed(each, stored[each.record.id], tx) for each in readings if each.record.id in stored]
        known = links.known_names(tx, {head for each in current for head in each.heads()})
        resolver = Resolver(tx.scope, known, current)
        _add_earlier_mentions(tx, resolver)
        relinked = [id for id, each in stored.items() if each.linked]
        links.put(tx, resolver.links, replacing=relinked)
        if stating := {*relinked, *(fact.source for fact in resolver.links.facts.values())}:
            settle_facts(tx, sorted(stating))
        if self._lineup.enriching:
            plain = [each.record for each in current if not (each.record.fact or _states_nothing(each.record))]
            unread = [each.id for each in plain if stored[each.id].enriched_from != fingerprint(each)]
            outbox.owe(tx, unread, ["enrich"], outbox.priority_for(len(unread)))
            runs.pass_on(tx, unread, "link", "enrich")


def passage(record: Record) -> Passage:
    # The "I" of an assistant, a tool or a document is not the person whose key sent it.
    speaks = record.type == "memory" or record.role == "user"
    return Passage(record.text[:_MAX_CHARACTERS], record.author if speaks else None, record.title)


def fingerprint(record: Record) -> str:
    """Of all that the LLM is shown."""
    read = passage(record)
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
    if stored.enrichment and stored.enriched_from == fingerprint(reading.record):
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
    texts = links.earlier_texts(tx, [each.name for each in names if " " not in each.key], verbatim=True)
    texts |= links.earlier_texts(tx, [each.name for each in names if " " in each.key], verbatim=False)
    wanted = NameSet(names)
    for record, (text, headings) in texts.items():
        if record not in resolver.links.mentions:
            resolver.add_mentions(record, Text(text[:_MAX_CHARACTERS]), headings, wanted)
