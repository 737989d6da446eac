"""The arithmetic of ranking: fusing lists, and scaling scores. Plain functions, with no store and no clock."""

import math
from collections import defaultdict
from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from everwas.vector_index import Card
from everwas_services.search.config import SearchConfig
from everwas_services.search.parsing import ParsedQuery

Scores = dict[str, float]
"""By record id."""
Ranks = dict[str, int]
"""By record id, from 0."""
Factors = dict[str, float]
"""What one record's score was multiplied by, under the names that `explain` gives."""

_CLEARLY_IDENTIFIED = 0.15
_LISTS_ADDED_AFTER_FUSION = ("identifier", "graph", "fulltext", "rerank")


class PathNode(NamedTuple):
    """A `PathStep` that is cheap enough to make for every candidate."""

    edge: str | None
    backwards: bool
    kind: Literal["record", "entity"]
    id: str
    name: str = ""


@dataclass
class Ranking:
    """The candidates' scores, with all that is needed to explain them. Each field but `ranks` is by record id."""

    scores: Scores = field(default_factory=dict)
    ranks: dict[str, Ranks] = field(default_factory=dict)
    """By the name of each list that had a part in the scores."""
    factors: dict[str, Factors] = field(default_factory=dict)
    paths: dict[str, tuple[PathNode, ...]] = field(default_factory=dict)
    """How expansion reached a record."""
    retrieved_scores: Scores = field(default_factory=dict)
    """The scores before expansion."""
    cosines: Scores = field(default_factory=dict)
    merged_cosines: Scores = field(default_factory=dict)
    """Those of memories that are no candidates, since their turns' hits stand for them."""
    cards: Mapping[str, Card] = field(default_factory=dict)
    identifier_shares: Scores = field(default_factory=dict)
    """For a record that has identifiers of the query, the share of the query that those are."""
    features: dict[str, Mapping[str, Mapping[str, float]]] = field(default_factory=dict)
    """By fitted ranker, and then by record, what it was put in order by. Training reads these."""

    def is_identified(self, id: str) -> bool:
        """Whether a fair part of the query is an identifier that the record has."""
        return self.identifier_shares.get(id, 0) >= _CLEARLY_IDENTIFIED

    def add_factor(self, id: str, name: str, factor: float) -> None:
        """Note, for `explain`, that a record's score was multiplied by this."""
        self.factors[id] = self.factors.get(id, {}) | {name: factor}

    def merged_with(self, other: "Ranking") -> "Ranking":
        """This ranking with another's scores, lists, factors and paths added."""
        return replace(
            self,
            scores=self.scores | other.scores,
            ranks={name: self.ranks.get(name, {}) | other.ranks.get(name, {}) for name in self.ranks | other.ranks},
            factors=self.factors | other.factors,
            paths=self.paths | other.paths,
        )


def best_first(scores: Mapping[str, float]) -> list[str]:
    """The ids by falling score. Equal scores are in the order of their ids."""
    return sorted(sorted(scores), key=scores.__getitem__, reverse=True)


def ranks_of(scores: Mapping[str, float], depth: int | None = None) -> Ranks:
    """The ranks of the best `depth`, or of all. Equal scores share one, so that their order decides nothing."""
    rank_of_score: dict[float, int] = {}
    return {id: rank_of_score.setdefault(scores[id], rank) for rank, id in enumerate(best_first(scores)[:depth])}


def fuse(lists: Mapping[str, Mapping[str, int]], config: SearchConfig) -> Scores:
    """Weighted reciprocal rank fusion of lists that are named as in `config.list_weights`."""
    fused = defaultdict[str, float](float)
    for name, ranks in lists.items():
        weight = config.list_weights[name]
        for id, rank in ranks.items():
            fused[id] += weight / (config.fusion_k + rank)
    return dict(fused)


def context_cosines(cosines: Scores, cards: Mapping[str, Card], config: SearchConfig) -> Scores:
    """The `dense_context` list: each cosine plus part of that of the record before, or of its own if there is none."""
    scores = {}
    for id, cosine in cosines.items():
        before = cards[id].before
        previous = cosines.get(before[0], 0) if before else cosine
        scores[id] = cosine + config.previous_cosine * previous
    return scores


def about_scores(query: ParsedQuery, cards: Mapping[str, Card], fused: Scores) -> Scores:
    """The `about` list: the records about the query's entities, rarest entity first, and then as `fused` has them."""
    scores: Scores = {}
    for entity in sorted(query.entities, key=lambda entity: -entity.mentions):
        scores |= {id: fused.get(id, 0) / 10 - entity.mentions for id in entity.about if id in cards}
    return scores


def spread_to_neighbours(scores: Scores, cards: Mapping[str, Card], config: SearchConfig) -> Scores:
    """Give each record shares of the scores of the two before it and the two after it.

    A missing neighbour counts as the record itself, so that a lone memory is at no disadvantage.
    """
    spread = {}
    for id, card in cards.items():
        before = [*card.before, id, id]
        after = [*card.after, id, id]
        spread[id] = (
            scores.get(id, 0)
            + config.from_previous * scores.get(before[0], 0)
            + config.from_next * scores.get(after[0], 0)
            + config.from_second * (scores.get(before[1], 0) + scores.get(after[1], 0))
        )
    return {id: score for id, score in spread.items() if score > 0}


def relative_to_best(scores: Scores) -> Scores:
    """The scores, scaled so that the best is 1."""
    best = max(scores.values(), default=0) or 1
    return {id: score / best for id, score in scores.items()}


def best_by_parent(scores: Scores, cards: Mapping[str, Card]) -> Scores:
    """By session or document, the best score among its records."""
    best: Scores = {}
    for id, score in scores.items():
        parent = cards[id].parent
        best[parent] = max(best.get(parent, score), score)
    return best


def prior_factors(
    card: Card, query: ParsedQuery, parent_scores: Scores, naming_speaker: Set[str], config: SearchConfig
) -> Factors:
    """The factors that scale a record of prose, none of them to nothing.

    `parent_scores` says, from 0 to 1, how well each session or document matches the keywords.
    `naming_speaker` has the ids of the chunks that name a speaker whom the query asks about.
    """
    factors = {}
    if card.parent in parent_scores:
        factors["parent"] = 1 + config.parent_boost * parent_scores[card.parent]
    if query.period and query.period.covers(card):
        factors["period"] = config.only_period if query.period.is_whole_query else config.in_period
    if card.type == "message":
        if query.speakers and card.speaker not in query.speakers:
            factors["speaker"] = config.other_speaker
        if query.intent.own_life and card.role != "user":
            factors["role"] = config.other_role
        if card.words < config.full_words:
            factors["brevity"] = (card.words / config.full_words) ** config.brevity_exponent
    elif query.speakers:
        is_unrelated = card.type == "chunk" and card.id not in naming_speaker
        factors["speaker"] = config.unrelated_chunk if is_unrelated else config.not_a_message
    return factors


def file_factors(scores: Scores, cards: Mapping[str, Card], config: SearchConfig) -> dict[str, Factors]:
    """The factors that scale code: a file that matches in several places rises, but its further chunks fall."""
    chunks_by_file = defaultdict[str, list[str]](list)
    for id in best_first(scores):
        chunks_by_file[cards[id].parent].append(id)
    factors = {}
    for ids in chunks_by_file.values():
        support = config.same_file * sum(scores[id] for id in ids[1:4])
        for place, id in enumerate(ids):
            factors[id] = {"file": 1 + support / scores[id], "repeat": config.repeated_file**place}
    return factors


def apply_factors(scores: Scores, factors: Mapping[str, Factors]) -> Scores:
    """The scores times their factors, with the best at 1."""
    return relative_to_best({id: score * math.prod(factors[id].values()) for id, score in scores.items()})


def boost_identifiers(ranking: Ranking, shares: Scores, config: SearchConfig) -> Ranking:
    """Lift the records that have identifiers of the query, by the share of the query that those are.

    This adds to their scores, because ranks blur an exact match and an embedding cannot tell 3.4.12 from 3.12.4.
    """
    scores = dict(ranking.scores)
    factors = dict(ranking.factors)
    for id, share in shares.items():
        before = ranking.scores.get(id, 0)
        scores[id] = before + config.identifier_boost * share
        if before:
            factors[id] = factors[id] | {"identifier": scores[id] / before}
    ranks = ranking.ranks | {"identifier": ranks_of(shares)}
    return replace(ranking, scores=relative_to_best(scores), factors=factors, ranks=ranks, identifier_shares=shares)


def list_shares(ranking: Ranking, ids: list[str], config: SearchConfig) -> dict[str, dict[str, float]]:
    """For each of these records, the part of its score that is due to each list. The parts add up to 1."""
    # Fusing and spreading are sums, so each list can go through them alone.
    scores_by_list = {}
    for name, ranks in ranking.ranks.items():
        if name not in _LISTS_ADDED_AFTER_FUSION:
            fused = fuse({name: ranks}, config)
            scores_by_list[name] = fused | spread_to_neighbours(fused, ranking.cards, config)
    return {id: _shares_of(id, ranking, scores_by_list) for id in ids}


def _shares_of(id: str, ranking: Ranking, scores_by_list: Mapping[str, Scores]) -> dict[str, float]:
    factors = ranking.factors.get(id, {})
    score = ranking.scores.get(id, 0) / factors.get("passage", 1)
    later_list = next((name for name in ("graph", "fulltext") if id in ranking.ranks.get(name, ())), "")
    later_share = 1 - ranking.retrieved_scores.get(id, 0) / score if later_list and score else 0

    parts = {name: scores[id] for name, scores in scores_by_list.items() if id in scores}
    fused_share = (1 - later_share) / factors.get("identifier", 1) if parts else 0
    shares = {name: fused_share * part / sum(parts.values()) for name, part in parts.items()}
    shares[later_list] = later_share
    shares["identifier"] = 1 - later_share - fused_share if id in ranking.identifier_shares else 0
    return {name: round(share, 3) for name, share in shares.items() if share >= 0.0005}
