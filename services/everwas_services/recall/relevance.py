"""A ranking always has a best hit. These tell whether any is worth giving, and worth putting in a prompt unasked."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from everwas.errors import EverwasError
from everwas.models.records import Record
from everwas_pipelines.pack import labelled_text
from everwas_services.recall.question import Question
from everwas_services.recall.ranking import Ranking
from everwas_services.spaces import Space
from everwas_vectors.terms import count_terms

R = TypeVar("R", bound=Record)

_READ = 1000
_ANSWERED, _UNRELATED = 0.35, 0.15
_LOOKED_AT, _FEW = 5, 3
_NAMED = 0.15
_CLOSE = 0.45
_CLOSE_WITH_A_SHARED_TERM = 0.3


def is_named(record: Record, ranking: Ranking) -> bool:
    """Whether a fair part of the query is an identifier that the record has."""
    return ranking.named.get(record.id, 0) >= _NAMED


def is_answered(question: Question, found: Sequence[Record], ranking: Ranking) -> bool:
    """Whether something is close in meaning, or has over a third of the query's words.

    "What happened yesterday?" and "What do you know about me?" have no subject to be close to.
    """
    open_ended = question.period or len(question.words) <= question.wish.own_life
    if open_ended or max(ranking.cosines.values(), default=1) >= _ANSWERED:
        return True
    if any(is_named(each, ranking) for each in found):
        return True
    terms = [count_terms(labelled_text(each)).keys() for each in found[:_LOOKED_AT]]
    return any(3 * sum(not own.isdisjoint(word) for word in question.words) > len(question.words) for own in terms)


def the_closest(found: Sequence[R], ranking: Ranking) -> list[R]:
    worded = ranking.ranks.get("keywords", {}) | ranking.ranks.get("earlier_wording", {}) | ranking.named
    return [each for each in found if each.id in worded or ranking.cosines.get(each.id, 0) >= _UNRELATED][:_FEW]


def bearing_on(query: str, found: Sequence[R], space: Space, owner: str) -> list[R]:
    """Those that are close in meaning, or fairly close and share a term. Without vectors, two shared terms do."""
    terms = set(count_terms(query[:_READ]))
    shared = [len(terms.intersection(count_terms(each.text[:_READ]))) for each in found]
    if (cosines := _cosines(query, found, space, owner)) is None:
        return [each for each, count in zip(found, shared, strict=True) if count >= max(1, min(2, len(terms)))]
    return [
        each
        for each, count, cosine in zip(found, shared, cosines, strict=True)
        if cosine >= (_CLOSE_WITH_A_SHARED_TERM if count else _CLOSE)
    ]


def _cosines(query: str, found: Sequence[Record], space: Space, owner: str) -> list[float] | None:
    """The index keeps its vectors at length 1."""
    if not (found and space.embeddings) or (asked := space.embeddings.of_query(query[:_READ])) is None:
        return None
    try:
        stored = space.index.embeddings(owner, [each.id for each in found])
    except EverwasError:
        return None
    unit = asked[0] / max(float(np.linalg.norm(asked[0])), 1e-9)
    return [float(np.max(stored[each.id].rows @ unit)) if each.id in stored else 0 for each in found]
