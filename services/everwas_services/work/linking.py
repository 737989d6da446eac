"""The `link` step: find a record's entities and facts, and join it to the rest of its scope."""

from collections.abc import Sequence
from functools import partial

from everwas._errors import InvalidInput
from everwas._models.records import Record
from everwas._protocols import Extraction, Extractor, Passage
from everwas_graph import links, records
from everwas_graph.handles import Transaction, Writer
from everwas_pipelines.names import NameSet, Text
from everwas_services.work.resolution import Reading, Resolver

_MAX_CHARACTERS = 50_000
"""Entities are looked for in this much of a very long message."""


class Linker:
    def __init__(self, extractor: Extractor | None) -> None:
        self._extractor = extractor

    def __call__(self, writer: Writer, ids: Sequence[str]) -> None:
        found = [each for each in records.by_id(writer.reader(), ids).values() if not each.retracted_at]
        passages = [_passage(record) for record in found]
        extractions = self._extractor.extract(passages) if self._extractor else [Extraction()] * len(found)
        if len(extractions) != len(found):
            raise InvalidInput("The extractor must return one extraction for each passage.")
        readings = [
            Reading(record, Text(passage.text), extraction)
            for record, passage, extraction in zip(found, passages, extractions, strict=True)
        ]
        if readings:
            writer.transaction(partial(_link, readings))


def _passage(record: Record) -> Passage:
    # The "I" of an assistant, a tool or a document is not the person whose key sent it.
    speaks = record.type == "memory" or record.role == "user"
    return Passage(record.text[:_MAX_CHARACTERS], record.author if speaks else None, record.title)


def _link(readings: Sequence[Reading], tx: Transaction) -> None:
    # A record that changed while it was being read has a newer job, which will put its links right.
    linked = links.linked(tx, [each.record.id for each in readings])
    current = [each for each in readings if each.record.id in linked]
    known = links.known_names(tx, {head for each in current for head in each.heads()})
    resolver = Resolver(tx.scope, known, current)
    _add_earlier_mentions(tx, resolver)
    links.put(tx, resolver.links, replacing=[id for id, before in linked.items() if before])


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
