"""The `index` step: make the vector index say about some records what Neo4j says."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC
from functools import cache

from everwas.days import local_time
from everwas.errors import EverwasError
from everwas.models.records import Record
from everwas.selection import JUDGED, claim_traits, digest, stored_facets, traits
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

_TYPICAL_TERMS = {"memory": 20, "claim": 20, "message": 25, "chunk": 60, "code": 120}
"""BM25's typical length in terms. Each type has its own, or short messages would outscore every chunk."""
_MOST_WINDOWS = 64
"""Beyond these, a very long message is found by its keywords only."""
_HEADING_CHARACTERS = 200

_TermCounter = Callable[[str], Counter[int]]


@dataclass(frozen=True)
class Indexer:
    """Writes records' keywords, vectors and cards to the index, and deletes those of records that are gone."""

    spaces: EmbeddingSpaces
    require_current: Callable[[EmbeddingSpace], None]
    """Raises if the index is no longer meant for this space's embedder."""
    reembed: bool = False
    """Whether to embed even the texts that the index has vectors for."""

    def __call__(self, writer: Writer, ids: Sequence[str]) -> None:
        space = self.spaces.new
        old_space = self.spaces.old
        found = {item.record.id: item for item in records.in_context(writer.reader(), ids)}
        self.require_current(space)
        space.index.delete(writer.owner, list(set(ids) - found.keys()))

        texts = {id: _texts_to_embed(item.record) for id, item in found.items()}
        live_texts = {id: texts[id] for id, item in found.items() if _is_live(item.record)}
        vectors = _stored_vectors(space, writer.owner, texts)
        outgoing = _outgoing_vectors(old_space, writer.owner, texts, live_texts) if old_space else {}
        reembed = self.reembed and not self.spaces.keeps_embeddings
        try:
            vectors |= _embed(space, {id: live_texts[id] for id in live_texts if reembed or id not in vectors})
        finally:
            # If the embedder failed, the keywords still go in, and the job is tried again.
            count = cache(count_terms)
            space.index.upsert(
                [_entry(writer.owner, item, vectors.get(id), outgoing.get(id), count) for id, item in found.items()]
            )


def _is_live(record: Record) -> bool:
    return not (record.retracted_at or record.duplicate_of)


def _heading(record: Record) -> str:
    return " > ".join(dict.fromkeys(part for part in (record.title, *record.headings) if part))


def _texts_to_embed(record: Record) -> list[str]:
    """The windows of a record's text, each after the heading or file that it belongs to."""
    if record.type == "code":
        label = mentions.chunk_label(record.source_id or "", record.symbol)[:_HEADING_CHARACTERS]
        return [f"{label}: {text}" for text in split_text(mentions.code_to_words(record.text))[:_MOST_WINDOWS]]
    heading = _heading(record)[:_HEADING_CHARACTERS]
    return [f"{heading}\n{text}" if heading else text for text in split_text(record.text)[:_MOST_WINDOWS]]


def _stored_vectors(space: EmbeddingSpace, owner: str, texts: Mapping[str, list[str]]) -> dict[str, Dense]:
    """The vectors that the index has of these very texts, by record id."""
    stored = space.index.embeddings(owner, list(texts))
    return {id: dense for id, dense in stored.items() if dense.fingerprint == digest(texts[id])}


def _outgoing_vectors(
    space: EmbeddingSpace, owner: str, texts: Mapping[str, list[str]], live_texts: Mapping[str, list[str]]
) -> dict[str, tuple[str, Dense]]:
    """The records' vectors from the embedder that is being replaced, which answers searches until that is done."""
    if space.embeddings is None:
        return {}
    vectors = _stored_vectors(space, owner, texts)
    with suppress(EverwasError):
        vectors |= _embed(space, {id: live_texts[id] for id in live_texts if id not in vectors})
    return {id: (space.embeddings.name, dense) for id, dense in vectors.items()}


def _embed(space: EmbeddingSpace, texts: Mapping[str, list[str]]) -> dict[str, Dense]:
    if not (space.embeddings and texts):
        return {}
    rows = space.embeddings.embed_texts([text for record_texts in texts.values() for text in record_texts])
    vectors = {}
    for id, record_texts in texts.items():
        vectors[id] = Dense(digest(record_texts), rows[: len(record_texts)])
        rows = rows[len(record_texts) :]
    return vectors


def _entry(
    owner: str, item: InContext, dense: Dense | None, outgoing: tuple[str, Dense] | None, count: _TermCounter
) -> Entry:
    record = item.record
    terms, context = _code_terms(record) if record.type == "code" else _prose_terms(item, count)
    return Entry(
        owner=owner,
        scope=record.scope,
        card=_card(item),
        current=_is_live(record),
        collection=record.collection,
        session=record.session,
        tags=record.tags,
        facets=sorted(stored_facets(record.metadata)),
        terms=terms,
        context=context,
        dense=dense,
        traits=sorted(traits(record) | claim_traits(record)) + ([JUDGED] if item.judged else []),
        ended=item.ended or bool(record.archived_at),
        valid_from=record.valid_from.timestamp(),
        valid_to=record.valid_to.timestamp() if record.valid_to else None,
        first_recorded=item.first_recorded_at.timestamp(),
        outgoing=outgoing,
    )


def _code_terms(record: Record) -> tuple[Terms, Terms]:
    """Its keywords, and the names that it defines."""
    keywords = count_terms(mentions.keywords(record.source_id or "", record.symbol, record.text))
    return bm25_weights(keywords, _TYPICAL_TERMS["code"]), name_terms(
        [record.id, *mentions.symbol_names(record.symbol)]
    )


def _prose_terms(item: InContext, count: _TermCounter) -> tuple[Terms, Terms]:
    """Its own keywords and identifiers, and its keywords together with those of its two neighbours."""
    record = item.record
    label = record.author if record.type == "message" else _heading(record)
    text = "\n".join([label, record.text, *record.tags])
    own = count_terms(text)
    names = [name for name in (record.id, record.document_id, record.source_id, *record.tags) if name]
    identifiers = stored_identifiers(f"{text}\n{record.source_id or ''}", names)

    context = own + own
    for neighbours in (item.before, item.after):
        _, nearest_text = neighbours[0] if neighbours else (None, None)
        # A missing neighbour counts as the record itself, so a lone memory is at no disadvantage.
        context += count(nearest_text) if nearest_text else own
    typical = _TYPICAL_TERMS[record.type]
    return bm25_weights(own, typical) | identifiers, bm25_weights(context, 4 * typical)


def _card(item: InContext) -> Card:
    record = item.record
    is_message = record.type == "message"
    return Card(
        id=record.id,
        type=record.type,
        parent=item.parent,
        speaker=record.author if is_message else None,
        role=record.role,
        words=len(record.text.split()),
        when=(record.occurred_at or record.valid_from).timestamp(),
        dated=record.occurred_at is not None,
        before=[id for id, _ in item.before],
        after=[id for id, _ in item.after],
        cues=(*tone_of(record.text), record.position or 0) if is_message else (),
        utc_offset=record.utc_offset,
        tells_of=_earlier_days_named(item),
        origin=item.origin,
    )


def _earlier_days_named(item: InContext) -> tuple[float, ...]:
    """The start and end of the days that its text looks back on, if it names any."""
    if item.said_at is None:
        return ()
    said_at = local_time(item.said_at, item.record.utc_offset)
    period = named_period(item.record.text, said_at)
    if period is None or period[0] > said_at.replace(tzinfo=UTC):
        return ()
    return period[0].timestamp(), period[1].timestamp()
