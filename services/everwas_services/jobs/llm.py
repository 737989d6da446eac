"""The steps that ask the LLM: `enrich` for a record's entities and facts, `settle` for the judge's doubts."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from everwas.days import local_time
from everwas.models.records import Record
from everwas.models.timeline import Conflict
from everwas_graph import documents, jobs, records, verdicts
from everwas_graph.entities import mentions
from everwas_graph.handles import Reader, Transaction, Writer
from everwas_services.jobs.link import STORED_EXTRACTION, passage_fingerprint, passage_of
from everwas_services.models.llms import LanguageModels
from everwas_services.records import rulings

_CONFLICTS_PER_RECORD = 20


@dataclass(frozen=True)
class LlmSteps:
    """Steps that ask first, and then commit what still applies. With no LLM, leftover jobs are dropped."""

    language_models: LanguageModels

    def enrich(self, writer: Writer, ids: Sequence[str]) -> None:
        """Store what the LLM extracts from each record, and have the record linked again."""
        llm = self.language_models.llm
        if llm is None:
            return
        reader = writer.reader()
        count_usage = partial(reader.count_usage, writer.scope)
        for record in records.by_id(reader, ids).values():
            if not record.retracted_at and mentions.enriched_from(reader, record.id) != passage_fingerprint(record):
                extraction = llm.extract(passage_of(record), _said_at(reader, record), count_usage)
                writer.transaction(partial(_store_extraction, record, STORED_EXTRACTION.dump_json(extraction).decode()))

    def settle(self, writer: Writer, ids: Sequence[str]) -> None:
        """Resolve the conflicts that the judge reported for these memories, where the LLM is sure."""
        llm = self.language_models.llm
        if llm is None:
            return
        reader = writer.reader()
        count_usage = partial(reader.count_usage, writer.scope)
        doubts = {edge.id for edge in verdicts.edges_of(reader, ids) if edge.source in ids and edge.by == "judge"}
        for conflict in verdicts.conflicts(reader, ids, None, _CONFLICTS_PER_RECORD):
            if conflict.id in doubts:
                verdict = llm.settle(*_sides(conflict), count_usage)
                if verdict != "unsure":
                    writer.transaction(partial(_resolve, conflict, "newer" if verdict == "replaces" else "both"))


def _said_at(reader: Reader, record: Record) -> datetime:
    """The time from which "yesterday" in its text counts."""
    if record.type == "memory":
        return verdicts.graph_around(reader, [record.id]).statements[record.id].said
    return local_time(record.valid_from, record.utc_offset)


def _sides(conflict: Conflict) -> tuple[str, str]:
    """The older claim and the newer, each with its author if it is about them."""
    claims = (conflict.older_claim or conflict.older, conflict.newer_claim or conflict.newer)
    older, newer = (f"{each.author}: {each.text}" if each.subject == "me" else each.text for each in claims)
    return older, newer


def _store_extraction(record: Record, extraction: str, tx: Transaction) -> None:
    if mentions.link_states(tx, [record.id]):
        mentions.save_enrichment(tx, record.id, passage_fingerprint(record), extraction)
        jobs.enqueue(tx, [record.id], ["link"], "bulk")
        documents.pass_on(tx, [record.id], "enrich", "link")


def _resolve(asked: Conflict, keep: str, tx: Transaction) -> None:
    """Resolve the conflict, if it is still open and both sides still say what the LLM read."""
    conflict = verdicts.conflict(tx, asked.id)
    if conflict and _sides(conflict) == _sides(asked):
        reason = "The LLM found that a later memory replaces it." if keep == "newer" else None
        rulings.resolve(tx, conflict, keep, "llm", reason)
