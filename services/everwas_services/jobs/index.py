"""The `index` step: make the vector index say about some records what the graph says."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC
from functools import cache

from everwas.days import local_time
from everwas.errors import EverwasError
from everwas.models.records import Record
from everwas.selection import JUDGED, digest, stored_facets, traits
from everwas.vector_index import Card, Dense, Entry, Terms
from everwas_graph import records
from everwas_graph.handles import Writer
from everwas_graph.records import InContext
from everwas_pipelines.chunking import split_text
from everwas_pipelines.code import mentions
from everwas_pipelines.dates import named_period
from everwas_pipelines.tone import tone_of
from everwas_services.models.embeddings import EmbeddingSpace, EmbeddingSpaces
from everwas_vectors.terms import bm25_weights, count_terms, name_terms, stored_identifiers

# BM25's typical length in terms. Each type has its own, or short messages would outscore every chunk.
_TYPICAL_TERMS = {"memory": 20, "message": 25, "chunk": 60, "code": 120}
_MAX_WINDOWS = 64
"""Beyond these, a very long message is found by its keywords only."""


@dataclass(frozen=True)
class Indexer:
    spaces: EmbeddingSpaces
    require_current: Callable[[EmbeddingSpace], None]
    reembed: bool = False
    """Whether to embed even what the index says it has."""

    def __call__(self, writer: Writer, ids: Sequence[str]) -> None:
        new, old, found = self.spaces.new, self.spaces.old, records.in_context(writer.reader(), ids)
        self.require_current(new)
        new.index.delete(writer.owner, list(set(ids) - {each.record.id for each in found}))
        wanted = {each.record.id: _windows(each.record) for each in found}
        live = {each.record.id: wanted[each.record.id] for each in found if _is_live(each.record)}
        dense, outgoing = _stored(new, writer.owner, wanted), {}
        if old and old.embeddings:
            kept = _stored(old, writer.owner, wanted)
            with suppress(EverwasError):
                kept |= _embed(old, {id: texts for id, texts in live.items() if id not in kept})
            outgoing = {id: (old.embeddings.name, each) for id, each in kept.items()}
        reembed = self.reembed and not self.spaces.keeping
        try:
            dense |= _embed(new, {id: texts for id, texts in live.items() if reembed or id not in dense})
        finally:
            # If the embedder failed, the keywords still go in, and the job stays owed.
            count = cache(count_terms)
            entries = (_entry(writer.owner, each, dense.get(each.record.id), count) for each in found)
            new.index.upsert([replace(each, outgoing=outgoing.get(each.card.id)) for each in entries])


def _stored(space: EmbeddingSpace, owner: str, wanted: Mapping[str, list[str]]) -> dict[str, Dense]:
    found = space.index.embeddings(owner, list(wanted))
    return {id: each for id, each in found.items() if each.fingerprint == digest(wanted[id])}


def _embed(space: EmbeddingSpace, wanted: Mapping[str, list[str]]) -> dict[str, Dense]:
    if not (space.embeddings and wanted):
        return {}
    rows, dense = space.embeddings.embed_texts([text for texts in wanted.values() for text in texts]), {}
    for id, texts in wanted.items():
        dense[id], rows = Dense(digest(texts), rows[: len(texts)]), rows[len(texts) :]
    return dense


def _is_live(record: Record) -> bool:
    return not (record.retracted_at or record.duplicate_of)


def _heading(record: Record) -> str:
    return " > ".join(dict.fromkeys(part for part in (record.title, *record.headings) if part))


def _windows(record: Record) -> list[str]:
    if record.type == "code":
        label = mentions.chunk_label(record.source_id or "", record.symbol)[:200]
        return [f"{label}: {text}" for text in split_text(mentions.code_to_words(record.text))[:_MAX_WINDOWS]]
    heading = _heading(record)[:200]
    return [f"{heading}\n{text}" if heading else text for text in split_text(record.text)[:_MAX_WINDOWS]]


def _terms(found: InContext, count: Callable[[str], Counter[int]]) -> tuple[Terms, Terms]:
    """The record's own, and those of its context."""
    record, typical = found.record, _TYPICAL_TERMS[found.record.type]
    if record.type == "code":
        own = count_terms(mentions.keywords(record.source_id or "", record.symbol, record.text))
        return bm25_weights(own, typical), name_terms([record.id, *mentions.symbol_names(record.symbol)])
    label = record.author if record.type == "message" else _heading(record)
    text = "\n".join([label, record.text, *record.tags])
    own = count_terms(text)
    names = [name for name in (record.id, record.document_id, record.source_id, *record.tags) if name]
    # A missing neighbour counts as the record itself, so a lone memory is at no disadvantage.
    beside = [count(side[0][1]) if side and side[0][1] else own for side in (found.before, found.after)]
    exact = stored_identifiers(f"{text}\n{record.source_id or ''}", names)
    return bm25_weights(own, typical) | exact, bm25_weights(own + own + beside[0] + beside[1], 4 * typical)


def _tells_of(found: InContext) -> tuple[float, ...]:
    """The earlier days that its text names."""
    if found.said_at is None:
        return ()
    said = local_time(found.said_at, found.record.utc_offset)
    period = named_period(found.record.text, said)
    return tuple(each.timestamp() for each in period) if period and period[0] <= said.replace(tzinfo=UTC) else ()


def _entry(owner: str, found: InContext, dense: Dense | None, count: Callable[[str], Counter[int]]) -> Entry:
    record, (terms, context) = found.record, _terms(found, count)
    card = Card(
        id=record.id,
        type=record.type,
        parent=found.parent,
        speaker=record.author if record.type == "message" else None,
        role=record.role,
        words=len(record.text.split()),
        when=(record.occurred_at or record.valid_from).timestamp(),
        dated=record.occurred_at is not None,
        before=[id for id, _ in found.before],
        after=[id for id, _ in found.after],
        cues=(*tone_of(record.text), record.position or 0) if record.type == "message" else (),
        utc_offset=record.utc_offset,
        tells_of=_tells_of(found),
    )
    return Entry(
        owner=owner,
        scope=record.scope,
        card=card,
        current=_is_live(record),
        collection=record.collection,
        session=record.session,
        tags=record.tags,
        facets=sorted(stored_facets(record.metadata)),
        terms=terms,
        context=context,
        dense=dense,
        traits=sorted(traits(record)) + [JUDGED] * found.judged,
        ended=found.ended or bool(record.archived_at),
        valid_from=record.valid_from.timestamp(),
        valid_to=record.valid_to.timestamp() if record.valid_to else None,
        first_recorded=found.first_recorded_at.timestamp(),
    )
