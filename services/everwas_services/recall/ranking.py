"""From the channels' scores to one ranking. Plain functions: no store and no clock."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from everwas.vector_index import Card
from everwas_services.recall.question import Question
from everwas_services.recall.recipe import Recipe

Scores = dict[str, float]


class Step(NamedTuple):
    """A `PathStep` that is cheap enough to make for every candidate."""

    edge: str | None
    backwards: bool
    kind: Literal["record", "entity"]
    id: str
    name: str = ""


@dataclass
class Ranking:
    """Scores by record id, with all that is needed to explain them."""

    scores: Scores
    ranks: dict[str, dict[str, int]]
    """For each list, the ranks in it, from 0."""
    factors: dict[str, dict[str, float]] = field(default_factory=dict)
    paths: dict[str, tuple[Step, ...]] = field(default_factory=dict)
    seeded: Scores = field(default_factory=dict)
    """The scores before the graph had its say."""
    cosines: Scores = field(default_factory=dict)
    cards: Mapping[str, Card] = field(default_factory=dict)
    signals: dict[str, Mapping[str, Mapping[str, float]]] = field(default_factory=dict)
    """By fitted model and record, what it was put in order by."""
    named: Scores = field(default_factory=dict)
    """For the records that have identifiers of the query, the share of the query that those are."""
    unanswered: bool = False

    def beside(self, other: "Ranking") -> "Ranking":
        """Together with a ranking of other records."""
        ranks = {name: self.ranks.get(name, {}) | other.ranks.get(name, {}) for name in self.ranks | other.ranks}
        scores, factors = self.scores | other.scores, self.factors | other.factors
        return replace(self, scores=scores, ranks=ranks, factors=factors, paths=self.paths | other.paths)


def best_first(scores: Mapping[str, float]) -> list[str]:
    """Equal scores are in the order of their ids."""
    return sorted(sorted(scores), key=scores.__getitem__, reverse=True)


def ranks_of(scores: Mapping[str, float], depth: int) -> dict[str, int]:
    """Equal scores share a rank, so that an arbitrary order among them cannot decide anything."""
    first_at: dict[float, int] = {}
    return {id: first_at.setdefault(scores[id], rank) for rank, id in enumerate(best_first(scores)[:depth])}


def fuse(ranks: Mapping[str, Mapping[str, int]], recipe: Recipe) -> Scores:
    """Weighted reciprocal rank fusion. Each list's weight is the recipe's field of the same name."""
    fused = defaultdict[str, float](float)
    for name, listed in ranks.items():
        weight = getattr(recipe, name)
        for id, rank in listed.items():
            fused[id] += weight / (recipe.k + rank)
    return dict(fused)


def with_fulltext(ranking: Ranking, matches: Scores, recipe: Recipe) -> Ranking:
    """While the index has gaps, what only Neo4j's text index finds may be the best of all."""
    ranks = ranks_of(matches, recipe.depth)
    scores = {id: max(ranking.scores.get(id, 0), recipe.k / (recipe.k + rank)) for id, rank in ranks.items()}
    return ranking.beside(Ranking(scores, {"fulltext": ranks}))


def with_named(ranking: Ranking, named: Scores, recipe: Recipe) -> Ranking:
    """Ranks blur an exact match, and an embedding cannot tell 3.4.12 from 3.12.4, so identifiers add to the score."""
    scores, factors = dict(ranking.scores), dict(ranking.factors)
    for id, share in named.items():
        scores[id] = scores.get(id, 0) + recipe.identifier * share
        if before := ranking.scores.get(id):
            factors[id] = factors[id] | {"identifier": scores[id] / before}
    best = max(scores.values())
    scores = {id: score / best for id, score in scores.items()}
    ranks = ranking.ranks | {"identifier": ranks_of(named, len(named))}
    return replace(ranking, scores=scores, factors=factors, ranks=ranks, named=named)


def with_previous(cosines: Scores, cards: Mapping[str, Card], recipe: Recipe) -> Scores:
    """Each cosine plus part of that of the record before it, which is often the question that it answers."""
    return {
        id: cosine + recipe.previous_cosine * (cosines.get(before[0], 0) if (before := cards[id].before) else cosine)
        for id, cosine in cosines.items()
    }


def about_scores(question: Question, cards: Mapping[str, Card], others: Scores) -> Scores:
    """The records about the entities that the query names: rarest entity first, then as the other lists have it."""
    scores: Scores = {}
    for entity in sorted(question.entities, key=lambda each: -each.mentions):
        scores |= {id: others.get(id, 0) / 10 - entity.mentions for id in entity.about if id in cards}
    return scores


def spread(scores: Scores, cards: Mapping[str, Card], recipe: Recipe) -> Scores:
    """Each record takes a share from its neighbours. A missing neighbour counts as the record itself."""
    spread_out = {}
    for id, card in cards.items():
        before, after = [*card.before, id, id], [*card.after, id, id]
        spread_out[id] = (
            scores.get(id, 0)
            + recipe.from_previous * scores.get(before[0], 0)
            + recipe.from_next * scores.get(after[0], 0)
            + recipe.from_second * (scores.get(before[1], 0) + scores.get(after[1], 0))
        )
    return {id: score for id, score in spread_out.items() if score > 0}


def parent_scores(context: Scores, cards: Mapping[str, Card]) -> Scores:
    """How well each session or document matches the keywords, from 0 to 1, judged by its best passage."""
    best = max(context.values(), default=0)
    parents = defaultdict[str, float](float)
    for id, score in context.items():
        parents[cards[id].parent] = max(parents[cards[id].parent], score / best)
    return dict(parents)


def priors(card: Card, question: Question, parents: Scores, naming: Scores, recipe: Recipe) -> dict[str, float]:
    """The factors that scale a record's score, none of them to nothing. `naming` has the chunks that name a speaker."""
    factors = {}
    if card.parent in parents:
        factors["parent"] = 1 + recipe.parent * parents[card.parent]
    if question.period and question.covers(card):
        factors["period"] = recipe.only_period if question.period.alone else recipe.in_period
    if card.type == "message":
        if question.speakers and card.speaker not in question.speakers:
            factors["speaker"] = recipe.other_speaker
        if question.wish.own_life and card.role != "user":
            factors["role"] = recipe.other_role
        if card.words < recipe.full_words:
            factors["brevity"] = (card.words / recipe.full_words) ** recipe.brevity
    elif question.speakers:
        factors["speaker"] = (
            recipe.unrelated_chunk if card.type == "chunk" and card.id not in naming else recipe.not_a_message
        )
    return factors


def scaled(scores: Scores, factors: Mapping[str, Mapping[str, float]]) -> Scores:
    """The scores times their factors, with the best at 1."""
    products = {id: score * math.prod(factors[id].values()) for id, score in scores.items()}
    best = max(products.values(), default=0) or 1
    return {id: product / best for id, product in products.items()}
