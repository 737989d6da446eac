"""Stage 2, retrieve: ask the vector index for several ranked lists, and fuse them into one ranking.

`config.LIST_WEIGHTS` describes the lists. Where the index is down or incomplete, Neo4j's text index stands in.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from everwas.errors import EverwasError
from everwas.models.records import Record
from everwas.models.search import Hit
from everwas.selection import Selection
from everwas.vector_index import Card, Match, Probe, Vectors
from everwas_graph import code, hits
from everwas_graph.search import fulltext_search
from everwas_services.search import scoring
from everwas_services.search.annotation import annotations
from everwas_services.search.config import SearchConfig
from everwas_services.search.parsing import DAY_SECONDS, NamedPeriod, ParsedQuery, Search
from everwas_services.search.rankers import reorder_turns
from everwas_services.search.scoring import Ranking, Ranks, Scores, best_first, fuse, ranks_of
from everwas_services.telemetry import operation
from everwas_vectors.terms import count_terms, name_terms

_DEEPEST_PROBE = 25_600
_FULLTEXT_DEPTH = 1000


class RecordLoader:
    """Reads records from Neo4j for one search. The index may lag behind, so no hit is taken on its word."""

    def __init__(self, search: Search) -> None:
        self._search = search
        self._asked: set[str] = set()
        self._admitted: dict[str, Record] = {}
        self.known = hits.Loaded([], {}, {}, {}, {})
        """How the records that it was asked for stand, whether or not they were admitted."""

    def load(self, ids: Sequence[str]) -> dict[str, Record]:
        """By id, those of the records that held at the search's moment and pass its filters."""
        if unread := [id for id in ids if id not in self._asked]:
            loaded = hits.load(self._search.reader, unread)
            self._asked.update(unread)
            self._admitted |= {each.id: each for each in loaded.records if self._search.selection.admits(each)}
            self.known.facts.update(loaded.facts)
            self.known.claims.update(loaded.claims)
            self.known.successor_sources.update(loaded.successor_sources)
            self.known.documents.update(loaded.documents)
        return {id: self._admitted[id] for id in ids if id in self._admitted}

    def hit(self, record: Record, score: float) -> Hit:
        """A record that has been loaded, as a hit."""
        return Hit(**annotations(record, self.known), score=score)

    @operation("search.rank.load")
    def load_first(self, ids: Sequence[str], limit: int, keep: Callable[[Record], bool] = bool) -> list[Record]:
        """The first `limit` of the records that can be loaded and that `keep` accepts, in the order of `ids`."""
        found: list[Record] = []
        start = 0
        page_size = limit
        while len(found) < limit and start < len(ids):
            page = ids[start : start + page_size]
            loaded = self.load(page)
            found += [loaded[id] for id in page if id in loaded and keep(loaded[id])]
            start += page_size
            page_size *= 2
        return found[:limit]


class IndexReader:
    """Reads the vector index for one query, and keeps the cards and cosines that it sees, so as to ask only once.

    A memory that was made of a turn is left out of every list if the search admits that turn, whose hit stands for
    both. So turns rank as if they had no memories.
    """

    def __init__(self, search: Search, query: ParsedQuery, *, verify: bool = False) -> None:
        """With `verify`, each match is checked in Neo4j. That is for `known_at`, since the index knows only today."""
        self._index = search.space.index
        self._query = query
        self._loader = RecordLoader(search) if verify else None
        self._verified: dict[str, bool] = {}
        self.cards: dict[str, Card] = {}
        self.cosines: Scores = {}
        self.best_keyword_score = 0.0
        self._merges = {"memory", "message"} <= set(query.selection.types)
        self._admitted_turns: dict[str, bool] = {}
        self._merged: set[str] = set()
        self.merged_cosines: Scores = {}
        """By id, of the nearest memories that were left out."""

    def search(self, probes: Mapping[str, Probe]) -> dict[str, Scores]:
        """Each probe's list, under the probe's name."""
        lists = {}
        for (name, probe), matches in zip(probes.items(), self._matches(list(probes.values())), strict=True):
            scores = lists[name] = {match.card.id: match.score for match in matches}
            if probe.field == "dense":
                self.cosines |= scores
            elif probe.field == "terms":
                self.best_keyword_score = max([self.best_keyword_score, *scores.values()])
        return lists

    def look_up(self, ids: Iterable[str]) -> None:
        """Learn the cards and cosines of those of the records that pass the search's filters."""
        unscored = self._only_verified(list(set(ids) - self.cosines.keys() - self._merged))
        if unscored and self._query.vector is not None:
            self.search({"cosines": Probe("dense", self._query.vector, len(unscored), unscored)})
        if unknown := [id for id in unscored if id not in self.cards and id not in self._merged]:
            cards = self._index.cards(self._query.selection, unknown)
            self._note_merged(cards)
            self.cards |= {card.id: card for card in cards if card.id not in self._merged}

    def nearest_in_period(self, period: NamedPeriod, limit: int) -> Scores:
        """The cosines of the period's nearest records. A vague question about a time may match nothing otherwise."""
        if self._query.vector is None or self._loader:
            return {}
        selection = self._query.selection
        start, end = period.widest_range()
        since = max(start, selection.since or start)
        until = min(end, selection.until or end)
        probe = Probe("dense", self._query.vector, limit)
        (matches,) = self._matches([probe], replace(selection, since=since, until=until))
        cosines = {match.card.id: match.score for match in matches if period.covers(match.card)}
        self.cosines |= cosines
        return cosines

    def identifier_shares(self, limit: int) -> Scores:
        """For the records that have identifiers of the query, the share of the query that those are."""
        identifiers = self._query.identifiers
        probes = [Probe("terms", identifier.terms, limit) for identifier in identifiers]
        shares = defaultdict[str, float](float)
        for identifier, matches in zip(identifiers, self._matches(probes), strict=True):
            # In a longer query, what many sessions or documents have may be there by the way.
            parents = {match.card.parent for match in matches}
            commonness = 1 if identifier.share == 1 else math.sqrt(len(parents))
            for match in matches:
                shares[match.card.id] += identifier.share * match.score / matches[0].score / commonness
        return dict(shares)

    def naming_a_speaker(self, ids: Sequence[str]) -> set[str]:
        """Those of the records that name a speaker whom the query asks about."""
        if not ids:
            return set()
        names = dict.fromkeys(count_terms(" ".join(self._query.speakers)), 1.0)
        if not names:
            return set()
        (matches,) = self._index.search(self._query.selection, [Probe("context", names, len(ids), ids)])
        return {match.card.id for match in matches}

    def _matches(self, probes: Sequence[Probe], selection: Selection | None = None) -> list[list[Match]]:
        deeper = [replace(each, limit=2 * each.limit) if self._merges and not each.among else each for each in probes]
        lists = self._index.search(selection or self._query.selection, deeper)
        if self._loader:
            lists = [self._verified_matches(probe, matches) for probe, matches in zip(deeper, lists, strict=True)]
        self._note_merged([match.card for matches in lists for match in matches])
        kept = []
        for probe, matches in zip(probes, lists, strict=True):
            kept.append([match for match in matches if match.card.id not in self._merged][: probe.limit])
            if probe.field == "dense":
                self.merged_cosines |= {each.card.id: each.score for each in matches if each.card.id in self._merged}
        self.cards |= {match.card.id: match.card for matches in kept for match in matches}
        return kept

    def _note_merged(self, cards: Sequence[Card]) -> None:
        """Find the memories among these whose turns the search admits."""
        origins = {card.id: card.origin for card in cards if card.origin} if self._merges else {}
        if not origins:
            return
        self._admitted_turns |= {card.id: True for card in cards}
        if unknown := list(set(origins.values()) - self._admitted_turns.keys()):
            found = self._only_verified([card.id for card in self._index.cards(self._query.selection, unknown)])
            self._admitted_turns |= dict.fromkeys(unknown, False) | dict.fromkeys(found, True)
        self._merged |= {id for id, turn in origins.items() if self._admitted_turns[turn]}

    def _verified_matches(self, probe: Probe, matches: list[Match]) -> list[Match]:
        """Drop the matches that Neo4j rejects, and read deeper until the list is full or the index has no more."""
        depth = probe.limit
        while True:
            verified = set(self._only_verified([match.card.id for match in matches]))
            is_exhausted = len(matches) < depth or probe.among or depth >= _DEEPEST_PROBE
            if len(verified) >= probe.limit or is_exhausted:
                return [match for match in matches if match.card.id in verified][: probe.limit]
            depth *= 4
            (matches,) = self._index.search(self._query.selection, [replace(probe, limit=depth)])

    def _only_verified(self, ids: list[str]) -> list[str]:
        if self._loader is None:
            return ids
        if unknown := [id for id in ids if id not in self._verified]:
            loaded = self._loader.load(unknown)
            self._verified |= {id: id in loaded for id in unknown}
        return [id for id in ids if self._verified[id]]


@dataclass
class Candidates:
    """The records that may become hits, as ids with scores. None has been read from Neo4j yet."""

    prose: Ranking = field(default_factory=Ranking)
    code: Ranking = field(default_factory=Ranking)
    index: IndexReader | None = None
    """The reader that found the prose, with which expansion goes on."""
    degraded: set[str] = field(default_factory=set)
    """What they were found without, as in `SearchReply.degraded`."""


@operation("search.retrieve")
def retrieve(search: Search) -> Candidates:
    """Find the candidates in the vector index. Raises `Unavailable` if that cannot be reached."""
    candidates = Candidates()
    if search.prose:
        candidates.index = IndexReader(search, search.prose, verify=bool(search.request.known_at))
        candidates.prose = _retrieve_prose(candidates.index, search.prose, _earlier_wordings(search), search.config)
    if search.code:
        candidates.code = _retrieve_code(IndexReader(search, search.code), search.code, search.config)
    if any(query and query.vector is None for query in (search.prose, search.code)):
        candidates.degraded.add("dense")
    return candidates


@operation("search.retrieve")
def retrieve_without_index(search: Search) -> Candidates:
    """Find the candidates in Neo4j's text index, which has no stemming."""
    words = search.text.split()
    candidates = Candidates(degraded={"dense", "sparse"})
    if search.prose:
        scores = _earlier_wordings(search) | fulltext_search(search.reader, words, _FULLTEXT_DEPTH)
        candidates.prose = Ranking(scores, {"fulltext": ranks_of(scores)})
    if search.code:
        scores = code.search_text(search.reader, words, _FULLTEXT_DEPTH)
        candidates.code = Ranking(scores, {"fulltext": ranks_of(scores)})
    return candidates


def add_unindexed(search: Search, candidates: Candidates) -> Candidates:
    """While the vector index is being refilled, add what Neo4j's text index finds, which may be the best of all."""
    if not (search.prose and search.spaces.gaps):
        return candidates
    config = search.config
    ranks = ranks_of(fulltext_search(search.reader, search.text.split(), config.list_depth))
    scores = {
        id: max(candidates.prose.scores.get(id, 0), config.fusion_k / (config.fusion_k + rank))
        for id, rank in ranks.items()
    }
    return replace(candidates, prose=candidates.prose.merged_with(Ranking(scores, {"fulltext": ranks})))


def stored_cosines(search: Search, vector: Vectors, ids: Sequence[str]) -> Scores | None:
    """The cosines of any records to a query's vector, current or not. None if the index cannot be reached."""
    try:
        stored = search.space.index.embeddings(search.selection.owner, ids)
    except EverwasError:
        return None
    # The index keeps its own vectors at length 1.
    unit = vector[0] / max(float(np.linalg.norm(vector[0])), 1e-9)
    return {id: float(np.max(dense.rows @ unit)) for id, dense in stored.items()}


def _retrieve_prose(index: IndexReader, query: ParsedQuery, earlier_wordings: Scores, config: SearchConfig) -> Ranking:
    depth = config.list_depth
    terms = query.terms()
    probes = {"keywords": Probe("terms", terms, depth), "keywords_context": Probe("context", terms, depth)}
    if query.vector is not None:
        probes["dense"] = Probe("dense", query.vector, depth)
    lists = index.search(probes)
    ranks = {name: ranks_of(scores, depth) for name, scores in lists.items()}

    if query.period:
        period, cosines = _search_period(index, query.period, config)
        query = replace(query, period=period)
        ranks["dense_period"] = ranks_of(cosines, depth)
    if earlier_wordings:
        index.look_up(earlier_wordings)
        admitted = {id: score for id, score in earlier_wordings.items() if id in index.cards}
        ranks["earlier_wording"] = ranks_of(admitted, depth)
    ranks |= _context_lists(index, query, fuse(ranks, config), config)

    scores = scoring.spread_to_neighbours(fuse(ranks, config), index.cards, config)
    parent_scores = scoring.best_by_parent(scoring.relative_to_best(lists["keywords_context"]), index.cards)
    naming_speaker = index.naming_a_speaker([id for id in scores if index.cards[id].type == "chunk"])
    factors = {
        id: scoring.prior_factors(index.cards[id], query, parent_scores, naming_speaker, config) for id in scores
    }
    ranking = Ranking(
        scoring.apply_factors(scores, factors),
        ranks,
        factors,
        cosines=index.cosines,
        cards=index.cards,
        merged_cosines=index.merged_cosines,
    )

    reorder_turns(ranking, query, lists["keywords"], lists["keywords_context"], config)
    shares = index.identifier_shares(depth)
    return scoring.boost_identifiers(ranking, shares, config) if shares else ranking


def _search_period(index: IndexReader, period: NamedPeriod, config: SearchConfig) -> tuple[NamedPeriod, Scores]:
    """The period, lengthened if it holds no record, and the cosines of its nearest records."""
    cosines = index.nearest_in_period(period, config.neighbours_of)
    if any(map(period.covers, index.cards.values())):
        return period, cosines
    lengthened = replace(period, grace_seconds=config.told_within_days * DAY_SECONDS)
    return lengthened, index.nearest_in_period(lengthened, config.neighbours_of)


def _context_lists(index: IndexReader, query: ParsedQuery, fused: Scores, config: SearchConfig) -> dict[str, Ranks]:
    """The two lists that build on the others: on the neighbours of their best records, and on the query's entities."""
    best_cards = [index.cards[id] for id in best_first(fused)[: config.neighbours_of]]
    with_neighbours = [id for card in best_cards for id in (card.id, *card.before, *card.after)]
    about_entities = [id for entity in query.entities for id in entity.about]
    index.look_up(with_neighbours + about_entities)
    return {
        "dense_context": ranks_of(scoring.context_cosines(index.cosines, index.cards, config), config.list_depth),
        "about": ranks_of(scoring.about_scores(query, index.cards, fused), config.list_depth),
    }


def _earlier_wordings(search: Search) -> Scores:
    """The matches among the texts that records had at `known_at`, where the index has a later text."""
    if not search.request.known_at:
        return {}
    return fulltext_search(search.reader, search.text.split(), search.config.list_depth, earlier=True)


def _retrieve_code(index: IndexReader, query: ParsedQuery, config: SearchConfig) -> Ranking:
    depth = config.list_depth
    probes = {
        "keywords": Probe("terms", query.terms(), depth),
        "symbol": Probe("context", name_terms(query.symbols), depth),
    }
    if query.vector is not None:
        probes["dense"] = Probe("dense", query.vector, depth)
    ranks = {name: ranks_of(scores, depth) for name, scores in index.search(probes).items()}
    scores = fuse(ranks, config)
    index.look_up(scores)
    factors = scoring.file_factors(scores, index.cards, config)
    return Ranking(scoring.apply_factors(scores, factors), ranks, factors, cosines=index.cosines)
