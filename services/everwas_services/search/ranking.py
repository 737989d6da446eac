"""Stage 4, rank: read the best candidates from Neo4j, drop those not worth giving, and put the rest in order."""

import logging
import math
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import chain
from typing import NamedTuple

from everwas.models.records import Record
from everwas.models.search import Hit
from everwas.protocols import Reranker
from everwas_graph.handles import refuse_under_lock
from everwas_pipelines.code.mentions import keywords
from everwas_pipelines.pack import labelled_text
from everwas_pipelines.strength import score_factor
from everwas_services.search.parsing import ParsedQuery, Search
from everwas_services.search.rankers import reorder_passages
from everwas_services.search.retrieval import Candidates, RecordLoader, stored_cosines
from everwas_services.search.scoring import Ranking, Scores, best_first, ranks_of
from everwas_services.search.successors import with_successors
from everwas_services.telemetry import loggable, operation
from everwas_vectors.terms import count_terms

log = logging.getLogger(__name__)

# These cosines suit the default embedder. With one that gives all texts high cosines, nothing is dropped.
_ANSWERING_COSINE = 0.35
_UNRELATED_COSINE = 0.15
_RELEVANT_COSINE = 0.45
_RELEVANT_COSINE_WITH_SHARED_TERM = 0.3

_CHECKED_FOR_AN_ANSWER = 5
_HITS_WHEN_UNANSWERED = 3
_COMPARED_CHARACTERS = 1000


class RankedHits(NamedTuple):
    """A search's hits, best first."""

    hits: list[Hit]
    ranking: Ranking
    degraded: list[str]
    unanswered: bool
    """Whether they were cut to a few, because nothing seems to answer the query."""


@operation("search.rank")
def rank(search: Search, candidates: Candidates, reranker: Reranker | None) -> RankedHits:
    """Turn the candidates into at most `search.limit` hits."""
    request = search.request
    loader = RecordLoader(search)
    degraded = list(dict.fromkeys(sorted(candidates.degraded) + search.spaces.degraded(search.space)))

    records: list[Record] = []
    unanswered = False
    if search.prose:
        records = _load_prose(search, search.prose, candidates.prose, loader)
        may_cut = request.only_relevant is None and not (request.rerank or degraded or search.selection.narrowed)
        unanswered = may_cut and not _is_answered(search.prose, records, candidates.prose)
        if unanswered:
            records = _closest_few(records, candidates.prose)
    if search.code:
        is_relevant = partial(_is_relevant_code, search, search.code, candidates.code)
        records += loader.load_first(best_first(candidates.code.scores), _depth(search), is_relevant)

    ranking = candidates.prose.merged_with(candidates.code) if search.code else candidates.prose
    scores = _apply_strength(search, records, ranking)
    records.sort(key=lambda record: -scores[record.id])
    if request.rerank and records:
        if reranked := _rerank(reranker, search.text, records[: search.config.rerank_depth]):
            ranking.ranks["rerank"] = ranks_of(reranked)
            scores = _with_reranked_on_top(scores, reranked)
            records.sort(key=lambda record: -scores[record.id])
        else:
            degraded.append("rerank")

    hits = _without_repeats([loader.hit(record, scores[record.id]) for record in records], ranking)
    if request.only_relevant:
        relevant = _relevant_ids(search, hits[: search.limit])
        hits = [hit for hit in hits[: search.limit] if hit.id in relevant or ranking.is_identified(hit.id)]
    hits = with_successors(search, hits, ranking, loader)
    for hit in hits:
        hit.memories.sort(key=lambda memory: -ranking.merged_cosines.get(memory.id, -1))
    return RankedHits(hits[: search.limit], ranking, degraded, unanswered)


def predict_hits(search: Search, candidates: Candidates) -> list[str]:
    """The ids that `rank` is likely to return, in order. Empty if it is likely to change the candidates' order."""
    if search.request.rerank or search.request.only_relevant:
        return []
    ranking = candidates.prose
    ids = best_first(ranking.scores)
    # Memories are yet to be moved by their strength.
    if _count_type("memory", ids[: _depth(search)], ranking) or _has_passages_to_order(search, ids, ranking):
        return []
    return ids[: search.limit]


def _depth(search: Search) -> int:
    """How many records to read: more than the hits, since strength and the reranker can lift one from below."""
    config = search.config
    return max(search.limit + config.strength_reach, config.rerank_depth if search.request.rerank else 0)


def _count_type(record_type: str, ids: Sequence[str], ranking: Ranking) -> int:
    return sum(id in ranking.cards and ranking.cards[id].type == record_type for id in ids)


def _has_passages_to_order(search: Search, ids: Sequence[str], ranking: Ranking) -> bool:
    config = search.config
    chunks = _count_type("chunk", ids[: config.ranked_passages], ranking)
    return search.request.hops > 0 and chunks >= config.fewest_passages


def _load_prose(search: Search, query: ParsedQuery, ranking: Ranking, loader: RecordLoader) -> list[Record]:
    """The best records, with the chunks among them put in order by their texts if there are enough."""
    config = search.config
    depth = _depth(search)
    ids = best_first(ranking.scores)
    if not _has_passages_to_order(search, ids, ranking):
        return loader.load_first(ids, depth)
    records = loader.load_first(ids, max(depth, config.ranked_passages))
    best = records[: config.ranked_passages]
    chunks = [record for record in best if record.type == "chunk" and not ranking.is_identified(record.id)]
    if len(chunks) >= config.fewest_passages:
        with operation("search.rank.passages"):
            reorder_passages(ranking, query, chunks)
    return sorted(records, key=lambda record: -ranking.scores[record.id])[:depth]


def _without_repeats(hits: list[Hit], ranking: Ranking) -> list[Hit]:
    """Retrieval merges a memory into its turn by its card. This does it for those that Neo4j's text index found."""
    in_turns = {memory.id for hit in hits for memory in hit.memories}
    return [hit for hit in hits if hit.id in ranking.cards or hit.id not in in_turns]


def _is_answered(query: ParsedQuery, records: Sequence[Record], ranking: Ranking) -> bool:
    """Whether a record is close in meaning, has an identifier of the query, or has over a third of its words."""
    # "What happened yesterday?" and "What do you know about me?" have no subject to be close to.
    if query.period or len(query.words) <= (1 if query.intent.own_life else 0):
        return True
    if max((*ranking.cosines.values(), *ranking.merged_cosines.values()), default=1) >= _ANSWERING_COSINE:
        return True
    if any(ranking.is_identified(record.id) for record in records):
        return True
    for record in records[:_CHECKED_FOR_AN_ANSWER]:
        terms = count_terms(labelled_text(record)).keys()
        shared_words = sum(not terms.isdisjoint(word) for word in query.words)
        if 3 * shared_words > len(query.words):
            return True
    return False


def _closest_few(records: Sequence[Record], ranking: Ranking) -> list[Record]:
    """The first few that share a word with the query, or are not plainly unrelated to it."""
    lists = ranking.ranks
    by_word = {*lists.get("keywords", ()), *lists.get("earlier_wording", ()), *lists.get("identifier", ())}
    related = [
        record for record in records if record.id in by_word or ranking.cosines.get(record.id, 0) >= _UNRELATED_COSINE
    ]
    return related[:_HITS_WHEN_UNANSWERED]


def _is_relevant_code(search: Search, query: ParsedQuery, ranking: Ranking, record: Record) -> bool:
    """Whether code is close enough in meaning. Its id in the query will do too, or having every word, as for grep."""
    min_cosine = search.config.code_min_cosine
    if not min_cosine or ranking.cosines.get(record.id, 1) >= min_cosine or record.id in search.text:
        return True
    terms = count_terms(keywords(record.source_id or "", record.symbol, record.text))
    # A word has its stem in two languages, and an identifier all its parts too, so half of its terms will do.
    return bool(query.words) and all(2 * sum(term in terms for term in word) >= len(word) for word in query.words)


def _apply_strength(search: Search, records: Sequence[Record], ranking: Ranking) -> Scores:
    """The records' scores, nudged by their strength. That is today's, so a search of the past goes without."""
    now = datetime.now(UTC)
    scores = {}
    for record in records:
        factor = 1 if search.selection.moment.past else score_factor(record, now)
        scores[record.id] = ranking.scores[record.id] * factor
        if factor != 1:
            ranking.add_factor(record.id, "strength", factor)
    return scores


@operation("search.rank.rerank")
def _rerank(reranker: Reranker | None, query: str, records: Sequence[Record]) -> Scores | None:
    """The reranker's scores, or None if it is off or fails."""
    if reranker is None:
        return None
    refuse_under_lock()
    try:
        results = reranker.score(query, [labelled_text(record) for record in records])
        scores = {record.id: float(score) for record, score in zip(records, results, strict=True)}
    except Exception as error:
        log.warning("Searching without the reranker. %s", loggable(error))
        return None
    return scores if all(map(math.isfinite, scores.values())) else None


def _with_reranked_on_top(scores: Scores, reranked: Scores) -> Scores:
    """The reranker's scores, with the records that it did not see below them in their old order."""
    lowest = min(reranked.values())
    return {id: lowest - 1 / (1 + score) for id, score in scores.items()} | reranked


def _relevant_ids(search: Search, records: Sequence[Hit]) -> set[str]:
    """The records that are close in meaning, or fairly close and share a term. Without vectors, two terms do.

    A turn is as close as the closest of the memories that its hit stands for.
    """
    query = search.text[:_COMPARED_CHARACTERS]
    terms = set(count_terms(query))
    shared = {record.id: len(terms.intersection(count_terms(record.text[:_COMPARED_CHARACTERS]))) for record in records}
    merged = {hit.id: [each.id for each in hit.memories if "memory" in search.selection.types] for hit in records}
    cosines = _cosines_to(query, [*shared, *chain(*merged.values())], search)
    if cosines is None:
        needed = 2 if len(terms) > 1 else 1
        return {id for id, count in shared.items() if count >= needed}
    return {
        id
        for id, count in shared.items()
        if max(cosines.get(each, 0) for each in (id, *merged[id]))
        >= (_RELEVANT_COSINE_WITH_SHARED_TERM if count else _RELEVANT_COSINE)
    }


def _cosines_to(query: str, ids: Sequence[str], search: Search) -> Scores | None:
    """The records' cosines to the query as it was typed, speakers and all. None if they cannot be had."""
    vectors = search.space.embeddings.embed_query(query) if ids and search.space.embeddings else None
    return None if vectors is None else stored_cosines(search, vectors, ids)
