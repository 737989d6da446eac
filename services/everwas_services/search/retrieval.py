"""The first half of a search: ask the index for its lists, and rank what they hold."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from everwas.selection import Selection
from everwas.vector_index import Card, Match, Probe, VectorIndex
from everwas_services.search import scoring
from everwas_services.search.config import SearchConfig
from everwas_services.search.query import DAY, NamedPeriod, Question
from everwas_services.search.scoring import Ranking, Scores
from everwas_services.telemetry import operation
from everwas_vectors.terms import count_terms

Confirm = Callable[[Sequence[str]], Iterable[str]]
_DEEPEST = 25_600


class Pool:
    """What one search has learned from the index, so that nothing is asked twice."""

    def __init__(self, index: VectorIndex, selection: Selection, question: Question, confirm: Confirm | None) -> None:
        """`confirm` picks out the records that the selection really admits, where the index cannot tell."""
        self._index, self._selection, self._question, self._confirm = index, selection, question, confirm
        self._admitted: dict[str, bool] = {}
        self.cards: dict[str, Card] = {}
        self.cosines: Scores = {}
        self.best_keywords = 0.0

    def search(self, probes: Mapping[str, Probe]) -> dict[str, Scores]:
        lists = {}
        for (name, probe), matches in zip(probes.items(), self._matches(list(probes.values())), strict=True):
            lists[name] = {match.card.id: match.score for match in matches}
            if probe.field == "dense":
                self.cosines |= lists[name]
            elif probe.field == "terms":
                self.best_keywords = max([self.best_keywords, *lists[name].values()])
        return lists

    def nearest_in(self, period: NamedPeriod, limit: int) -> Scores:
        """A vague question about a time may match nothing well enough to be in another list."""
        start, end = period.anywhere()
        since, until = self._selection.since, self._selection.until
        narrowed = replace(self._selection, since=max(start, since or start), until=min(end, until or end))
        if self._question.vector is None or self._confirm:
            return {}
        (matches,) = self._index.search(narrowed, [Probe("dense", self._question.vector, limit)])
        self.cards |= {match.card.id: match.card for match in matches}
        self.cosines |= (found := {match.card.id: match.score for match in matches if period.covers(match.card)})
        return found

    def named(self, limit: int) -> Scores:
        """For the records that have identifiers of the query, the share of the query that those are."""
        identifiers, shares = self._question.identifiers, defaultdict[str, float](float)
        probes = [Probe("terms", each.terms, limit) for each in identifiers]
        for identifier, matches in zip(identifiers, self._matches(probes), strict=True):
            # In a longer query, what many sessions or documents have may be there by the way.
            spread = 1 if identifier.share == 1 else math.sqrt(len({match.card.parent for match in matches}))
            for match in matches:
                shares[match.card.id] += identifier.share * match.score / matches[0].score / spread
        return dict(shares)

    def naming_speakers(self, ids: Sequence[str]) -> Scores:
        """Those of the records that name a speaker whom the query asks about."""
        if not (ids and (names := count_terms(" ".join(self._question.speakers)))):
            return {}
        (matches,) = self._index.search(self._selection, [Probe("context", dict.fromkeys(names, 1.0), len(ids), ids)])
        return {match.card.id: match.score for match in matches}

    def look_up(self, ids: Iterable[str]) -> None:
        """Learn the cards and cosines of those of the records that pass the search's filters."""
        wanted = self._confirmed(list(set(ids) - self.cosines.keys()))
        if wanted and self._question.vector is not None:
            self.search({"cosines": Probe("dense", self._question.vector, len(wanted), wanted)})
        if unknown := [id for id in wanted if id not in self.cards]:
            self.cards |= {card.id: card for card in self._index.cards(self._selection, unknown)}

    def _matches(self, probes: Sequence[Probe]) -> list[list[Match]]:
        found = self._index.search(self._selection, probes)
        if self._confirm:
            found = [self._survivors(*each) for each in zip(probes, found, strict=True)]
        self.cards |= {match.card.id: match.card for matches in found for match in matches}
        return found

    def _survivors(self, probe: Probe, matches: list[Match]) -> list[Match]:
        """Go deeper until the list is full again, or the index has no more."""
        depth = probe.limit
        while True:
            admitted = set(self._confirmed([match.card.id for match in matches]))
            if len(admitted) >= probe.limit or len(matches) < depth or probe.among or depth >= _DEEPEST:
                return [match for match in matches if match.card.id in admitted][: probe.limit]
            depth *= 4
            (matches,) = self._index.search(self._selection, [replace(probe, limit=depth)])

    def _confirmed(self, ids: list[str]) -> list[str]:
        if self._confirm is None:
            return ids
        if unknown := [id for id in ids if id not in self._admitted]:
            self._admitted |= dict.fromkeys(unknown, False) | dict.fromkeys(self._confirm(unknown), True)
        return [id for id in ids if self._admitted[id]]


@operation("search.rank.seed")
def seed(pool: Pool, question: Question, recipe: SearchConfig, reworded: Scores) -> Ranking:
    """`reworded` scores the records whose text at the moment is not the one in the index."""
    terms = question.terms()
    probes = {
        "keywords": Probe("terms", terms, recipe.depth),
        "keywords_context": Probe("context", terms, recipe.depth),
    }
    if question.vector is not None:
        probes["dense"] = Probe("dense", question.vector, recipe.depth)
    lists = pool.search(probes)
    ranks = {name: scoring.ranks_of(scores, recipe.depth) for name, scores in lists.items()}
    if question.period:
        nearest = pool.nearest_in(question.period, recipe.spreading)
        if not any(map(question.covers, pool.cards.values())):
            lengthened = replace(question.period, grace=recipe.told_within_days * DAY)
            question = replace(question, period=lengthened)
            nearest = pool.nearest_in(lengthened, recipe.spreading)
        ranks["dense_period"] = scoring.ranks_of(nearest, recipe.depth)
    if reworded:
        pool.look_up(reworded)
        known = {id: score for id, score in reworded.items() if id in pool.cards}
        ranks["earlier_wording"] = scoring.ranks_of(known, recipe.depth)

    first = scoring.fuse(ranks, recipe)
    leaders = [pool.cards[id] for id in scoring.best_first(first)[: recipe.spreading]]
    nearby = [id for card in leaders for id in (card.id, *card.before, *card.after)]
    pool.look_up([*nearby, *(id for entity in question.entities for id in entity.about)])
    ranks["dense_context"] = scoring.ranks_of(scoring.with_previous(pool.cosines, pool.cards, recipe), recipe.depth)
    ranks["about"] = scoring.ranks_of(scoring.about_scores(question, pool.cards, first), recipe.depth)

    scores = scoring.spread(scoring.fuse(ranks, recipe), pool.cards, recipe)
    parents = scoring.parent_scores(lists["keywords_context"], pool.cards)
    naming = pool.naming_speakers([id for id in scores if pool.cards[id].type == "chunk"])
    factors = {id: scoring.priors(pool.cards[id], question, parents, naming, recipe) for id in scores}
    seeded = Ranking(scores := scoring.scaled(scores, factors), ranks, factors, cosines=pool.cosines, cards=pool.cards)
    if said := [id for id in scoring.best_first(scores) if pool.cards[id].type == "message"][: recipe.turns]:
        signals = scoring.turn_signals(said, pool.cards, scores, lists | {"dense": pool.cosines}, question)
        if said[1:] and scores[said[0]] >= recipe.clear_lead * scores[said[1]]:
            del signals[said[0]]
        scoring.reorder(seeded, "turn", signals)
    named = pool.named(recipe.depth)
    return scoring.with_named(seeded, named, recipe) if named else seeded
