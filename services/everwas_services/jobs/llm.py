"""The steps that ask the LLM: `enrich` for a record's entities and facts, `settle` for the judge's doubts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from everwas.days import local_time
from everwas.models.records import Record
from everwas.models.timeline import Conflict
from everwas_graph import documents, jobs, records, verdicts
from everwas_graph.entities import mentions
from everwas_graph.handles import Transaction, Writer
from everwas_pipelines.statements import is_first_person, name_author, several_sentences
from everwas_services.jobs.link import STORED_EXTRACTION, passage_fingerprint, passage_of
from everwas_services.memories.conflicts import close
from everwas_services.models.llms import LanguageModels

_CONFLICTS_A_RECORD = 20


@dataclass(frozen=True)
class LlmSteps:
    """With no LLM, work that an earlier configuration left is dropped."""

    language_models: LanguageModels

    def enrich(self, writer: Writer, ids: Sequence[str]) -> None:
        reader, llm = writer.reader(), self.language_models.llm
        for record in records.by_id(reader, ids).values():
            if (
                llm
                and not record.retracted_at
                and mentions.enriched_from(reader, record.id) != passage_fingerprint(record)
            ):
                statement = verdicts.graph_around(reader, [record.id]).statements[record.id]
                found = llm.extract(
                    passage_of(record),
                    statement.said if record.type == "memory" else local_time(record.valid_from, record.utc_offset),
                    partial(reader.count_usage, writer.scope),
                )
                writer.transaction(partial(_keep, record, STORED_EXTRACTION.dump_json(found).decode()))

    def settle(self, writer: Writer, ids: Sequence[str]) -> None:
        reader, llm = writer.reader(), self.language_models.llm
        doubts = {tie.id for tie in verdicts.edges_of(reader, ids) if tie.source in ids and tie.by == "judge"}
        for conflict in verdicts.conflicts(reader, ids, None, _CONFLICTS_A_RECORD):
            # Retiring a text of several sentences over one of them would lose the rest.
            if llm and conflict.id in doubts and not several_sentences(conflict.older.text):
                older, newer = _worded(conflict.older), _worded(conflict.newer)
                verdict = llm.settle(older, newer, partial(reader.count_usage, writer.scope))
                if verdict != "unsure":
                    writer.transaction(partial(_close, conflict, "newer" if verdict == "replaces" else "both"))


def _worded(record: Record) -> str:
    return name_author(record.text, record.author) if is_first_person(record.text) else record.text


def _keep(record: Record, extraction: str, tx: Transaction) -> None:
    if mentions.link_states(tx, [record.id]):
        mentions.save_enrichment(tx, record.id, passage_fingerprint(record), extraction)
        jobs.enqueue(tx, [record.id], ["link"], "bulk")
        documents.pass_on(tx, [record.id], "enrich", "link")


def _close(asked: Conflict, keep: str, tx: Transaction) -> None:
    still = verdicts.conflict(tx, asked.id)
    if still and (still.older.text, still.newer.text) == (asked.older.text, asked.newer.text):
        close(tx, still, keep, "llm", "The LLM found that a later memory replaces it." if keep == "newer" else None)
