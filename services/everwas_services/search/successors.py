"""The last step of ranking: put each outdated hit below what replaced it, and bring that in if it was missed."""

import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from everwas.models.records import StoredClaim
from everwas.models.search import Hit, Outdated, OutdatedFact
from everwas_services.search.parsing import Search
from everwas_services.search.retrieval import RecordLoader, stored_cosines
from everwas_services.search.scoring import Ranking, Scores
from everwas_vectors.terms import count_terms

_LONGEST_CHAIN = 20
_JUST_ABOVE = 1e-6


class _Successor(NamedTuple):
    """What must rank above a hit."""

    below: str
    """The hit's id."""
    sources: Sequence[str]
    """The ids of the records that would do, the best first. The search's filters may not admit them all."""
    claim: StoredClaim | None = None
    """The claim that it ends, if it ends one."""


def with_successors(search: Search, hits: Sequence[Hit], ranking: Ranking, loader: RecordLoader) -> list[Hit]:
    """The hits, best first. Only the first `search.limit` of those given bring in successors."""
    by_id = {hit.id: hit for hit in hits}
    order: set[tuple[str, str]] = set()
    wanted = _successors_of(search, hits[: search.limit], ranking, loader)
    for _ in range(_LONGEST_CHAIN):
        if not wanted:
            break
        found = loader.load(_unsettled(wanted, by_id))
        onward = []
        for each in wanted:
            id = next((id for id in each.sources if id != each.below and (id in by_id or id in found)), None)
            if (each.below, id) in order:
                continue
            if id:
                order.add((each.below, id))
                if id not in by_id:
                    by_id[id] = loader.hit(found[id], -math.inf)
                    onward += _successors_of(search, [by_id[id]], ranking, loader)
                _point_at(by_id[each.below], id)
            onward += _next_in_chain(search, each, id or each.below, loader)
        wanted = onward
    _lift(by_id, order)
    _demote_retired_documents(search, by_id.values(), ranking)
    _lift(by_id, order)
    return sorted(by_id.values(), key=lambda hit: -hit.score)


def _unsettled(wanted: Sequence[_Successor], hits: Mapping[str, Hit]) -> list[str]:
    """The records to read. None is needed for a successor whose first choice is a hit."""
    return [id for each in wanted if not (each.sources and each.sources[0] in hits) for id in each.sources]


def _successors_of(search: Search, hits: Sequence[Hit], ranking: Ranking, loader: RecordLoader) -> list[_Successor]:
    found = []
    claims: list[tuple[Hit, StoredClaim]] = []
    for hit in hits:
        own = {claim.id: claim for claim in loader.known.claims.get(hit.id, ())}
        if search.request.include_retired and hit.valid_to and hit.superseded_by:
            found.append(_Successor(hit.id, [hit.superseded_by]))
        for each in hit.outdated:
            if not each.superseded_by or _asks_about_then(search, each.valid_to):
                continue
            if each.claim:
                claims.append((hit, own[each.claim]))
            elif each.kind == "document":
                found.append(_Successor(hit.id, _counterpart(hit, ranking, loader)))
            elif not (isinstance(each, OutdatedFact) and _words_point_elsewhere(search, hit, each)):
                found.append(_Successor(hit.id, [each.superseded_by]))
    asked = _asked_about(search, claims)
    return found + [_ending(claim, hit.id, loader) for hit, claim in asked]


def _ending(claim: StoredClaim, below: str, loader: RecordLoader) -> _Successor:
    return _Successor(below, loader.known.successor_sources[claim.id], claim)


def _next_in_chain(search: Search, step: _Successor, below: str, loader: RecordLoader) -> list[_Successor]:
    """If a claim's successor has ended too, what ended that. A memory in between is no hit, but is passed through."""
    successor = step.claim and step.claim.successor
    if not successor:
        return []
    stated = {claim.id: claim for id in reversed(step.sources) for claim in loader.known.claims.get(id, ())}
    claim = stated.get(successor.id)
    if claim and claim.ended and claim.successor and not _asks_about_then(search, claim.valid_to):
        return [_ending(claim, below, loader)]
    return []


def _counterpart(hit: Hit, ranking: Ranking, loader: RecordLoader) -> list[str]:
    """The passage of the succeeding document that has the same heading, else the one that matches best."""
    state = loader.known.documents[hit.document_id or ""]
    headings = dict(state.successor_chunks)
    matching = [id for id, card in ranking.cards.items() if state.successor and card.parent == state.successor.id]

    def fit(id: str) -> tuple[bool, float]:
        return [headings.get(id)] == hit.headings[-1:], ranking.scores.get(id, 0)

    return sorted([*headings, *matching], key=fit, reverse=True)[:1]


def _asks_about_then(search: Search, ended_at: datetime | None) -> bool:
    """Whether the days that the query names were over by the time that something ended."""
    period = search.prose and search.prose.period
    return bool(period and ended_at and period.wall_clock_range(search.utc_offset)[1] <= ended_at.timestamp())


def _asked_about(search: Search, claims: Sequence[tuple[Hit, StoredClaim]]) -> list[tuple[Hit, StoredClaim]]:
    """Those of the ended claims that the query is about, rather than about the rest of their records.

    Where its words do not tell, a claim or its successor must be about as close in meaning as the whole record.
    """
    query = search.prose
    if query is None or query.vector is None:
        return list(claims)
    plain = [_words_point_to(search, hit, claim) for hit, claim in claims]
    unclear = [pair for pair, is_plain in zip(claims, plain, strict=True) if not is_plain]
    ids = {id for hit, claim in unclear for id in (hit.id, *_with_successor(claim))}
    cosines: Scores = (stored_cosines(search, query.vector, list(ids)) if ids else None) or {}

    def is_close(hit: Hit, claim: StoredClaim) -> bool:
        closest = max(cosines.get(id, 1) for id in _with_successor(claim))
        return closest >= cosines.get(hit.id, 0) - search.config.claim_margin

    return [pair for pair, is_plain in zip(claims, plain, strict=True) if is_plain or is_close(*pair)]


def _with_successor(claim: StoredClaim) -> list[str]:
    return [claim.id, claim.successor.id] if claim.successor else [claim.id]


def _words_point_to(search: Search, hit: Hit, claim: StoredClaim) -> bool:
    """Whether only the claim has words of the query, or the query has the old value or the new one."""
    if claim.start is None:
        return True
    old = _shared_words(search, claim.text)
    new = _shared_words(search, claim.successor.text if claim.successor else "")
    rest = _shared_words(search, f"{hit.text[: claim.start]} {hit.text[claim.end :]}")
    return bool((old ^ new) - rest if rest else old | new)


def _words_point_elsewhere(search: Search, hit: Hit, fact: OutdatedFact) -> bool:
    """Whether the hit has words of the query, and the sentence that states the fact has none."""
    return bool(_shared_words(search, hit.text)) and not _shared_words(search, f"{fact.evidence} {fact.text}")


def _shared_words(search: Search, text: str) -> set[int]:
    """The places in the query of the words that the text has."""
    terms = count_terms(text).keys()
    return {
        place for place, word in enumerate(search.prose.words if search.prose else ()) if not terms.isdisjoint(word)
    }


def _point_at(hit: Hit, successor: str) -> None:
    """Have a hit that still holds name its successor by the id that the reply has, which may be a turn's."""
    if not hit.valid_to:
        hit.superseded_by = successor


def _demote_retired_documents(search: Search, hits: Iterable[Hit], ranking: Ranking) -> None:
    """A passage of a retired document falls below current ones that match nearly as well, successor or not."""

    def is_retired(each: Outdated) -> bool:
        return each.kind == "document" and not _asks_about_then(search, each.valid_to)

    factor = search.config.retired_document
    for hit in hits:
        if any(map(is_retired, hit.outdated)) and not ranking.is_identified(hit.id):
            # A reranker's score may be negative.
            hit.score -= abs(hit.score) * (1 - factor)
            ranking.add_factor(hit.id, "outdated", factor)


def _lift(hits: Mapping[str, Hit], order: Iterable[tuple[str, str]]) -> None:
    """Raise each successor's score to just above that of the hit it replaces. A chain takes a round for each link."""
    pairs = [(hits[below], hits[above]) for below, above in sorted(order)]
    for _ in range(len(hits)):
        misordered = [(hit, successor) for hit, successor in pairs if successor.score <= hit.score]
        if not misordered:
            return
        for hit, successor in misordered:
            successor.score = max(successor.score, hit.score + _JUST_ABOVE)
