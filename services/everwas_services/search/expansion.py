"""Stage 3, expand: walk the graph from the best candidates to records of other sessions and documents.

A hop goes through shared entities, facts, and links between documents or memories. The walk takes one hop at a time,
since a variable-length match would drown in hubs. Each record reached is scored by what its seed left unanswered:
the query's words that the seed lacks, and its cosine. Those scores make the `graph` list.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from everwas.protocols import GraphExpander
from everwas.vector_index import Probe
from everwas_graph.search import Hop, ViaEdge, one_hop
from everwas_services.search.parsing import ParsedQuery, Search
from everwas_services.search.retrieval import Candidates, IndexReader
from everwas_services.search.scoring import PathNode, Scores, best_first, ranks_of
from everwas_services.telemetry import loggable, operation
from everwas_vectors.terms import count_terms

log = logging.getLogger(__name__)


@operation("search.expand")
def expand(search: Search, candidates: Candidates, expander: GraphExpander | None) -> Candidates:
    """Add the `graph` list to the prose. Its weight follows its best evidence, so a weak walk displaces nothing."""
    if not (search.prose and candidates.index):
        return candidates
    config = search.config
    retrieved = candidates.prose
    walk = _Walk(search, search.prose, candidates.index, expander)
    paths = walk.run(retrieved.scores)

    evidence = {id: path.evidence for id, path in paths.items()}
    ranks = ranks_of(evidence, config.list_depth)
    weight = config.graph_weight * max(evidence.values(), default=0)
    lifted = {id: retrieved.scores.get(id, 0) + weight / (config.graph_k + rank) for id, rank in ranks.items()}
    if walk.is_answered:
        for id in lifted:
            if paths[id].nodes[-1].edge == "LINKS_TO" and retrieved.scores.get(id, 0) < config.link_ceiling:
                lifted[id] = min(lifted[id], config.link_ceiling)
    expanded = replace(
        retrieved,
        scores=retrieved.scores | lifted,
        ranks=retrieved.ranks | {"graph": ranks},
        paths={id: paths[id].nodes for id in ranks},
        retrieved_scores=retrieved.scores,
    )
    degraded = candidates.degraded | {"graph"} if walk.expander_failed else candidates.degraded
    return replace(candidates, prose=expanded, degraded=degraded)


@dataclass(frozen=True)
class _Path:
    """How the walk reached a record."""

    evidence: float
    nodes: tuple[PathNode, ...]
    terms_passed: frozenset[int] = frozenset()
    """The terms of the records before it."""


class _Route(NamedTuple):
    """One way out of a seed, to some records."""

    weight: float
    entities: tuple[PathNode, ...]
    """Those that it passes through."""
    last_edge: str
    backwards: bool
    records: Sequence[str]


class _Link(NamedTuple):
    """The strongest route from a seed to one record."""

    weight: float
    nodes: tuple[PathNode, ...]


class _Walk:
    """One search's walk through the graph."""

    def __init__(self, search: Search, query: ParsedQuery, index: IndexReader, expander: GraphExpander | None) -> None:
        self._search = search
        self._config = search.config
        self._query = query
        self._asked_entities = {entity.id for entity in query.entities}
        self._index = index
        self._expander = expander
        self.expander_failed = False
        self.is_answered = False
        """Whether some seed has all the query's words."""

    def run(self, scores: Scores) -> dict[str, _Path]:
        """The records within the request's hops of the best-scored ones, each with its strongest path."""
        seeds = self._config.seeds
        frontier = {id: _Path(scores[id], (PathNode(None, False, "record", id),)) for id in best_first(scores)[:seeds]}
        reached: dict[str, _Path] = {}
        visited: set[str] = set()
        for _ in range(self._search.request.hops):
            if not frontier:
                break
            visited |= frontier.keys()
            found = self._hop(frontier)
            for id, path in found.items():
                _keep_strongest(reached, id, path)
            onward = best_first({id: path.evidence for id, path in found.items() if id not in visited})
            frontier = {id: replace(found[id], evidence=min(1, found[id].evidence)) for id in onward[:seeds]}
        return reached

    def _hop(self, frontier: Mapping[str, _Path]) -> dict[str, _Path]:
        """The records one hop from the frontier, each with its strongest path."""
        hops = self._read_hops(list(frontier))
        terms_passed = {
            hop.seed: frontier[hop.seed].terms_passed.union(count_terms(f"{hop.title}\n{hop.text}")) for hop in hops
        }
        self.is_answered |= any(not self._query.terms(without=terms) for terms in terms_passed.values())
        links = {hop.seed: self._strongest_links(hop) for hop in hops}
        self._index.look_up(id for seed_links in links.values() for id in seed_links)

        probes = {}
        for hop in hops:
            if ids := list(links[hop.seed]):
                probes[hop.seed] = Probe("terms", self._query.terms(without=terms_passed[hop.seed]), len(ids), ids)
        scores_of_missing_words = self._index.search(probes)

        cards = self._index.cards
        found: dict[str, _Path] = {}
        for seed, seed_links in links.items():
            path = frontier[seed]
            parents_passed = {cards[node.id].parent for node in path.nodes if node.kind == "record"}
            for id, link in seed_links.items():
                if id not in cards or cards[id].parent in parents_passed:
                    continue
                evidence = path.evidence * link.weight * self._fit(id, scores_of_missing_words[seed])
                if cards[id].type == cards[seed].type == "message":
                    evidence *= self._config.between_chats
                _keep_strongest(found, id, _Path(evidence, path.nodes + link.nodes, terms_passed[seed]))
        return found

    def _fit(self, id: str, scores_of_missing_words: Scores) -> float:
        """How well a record answers what its seed does not."""
        cosine = max(0, self._index.cosines.get(id, 0))
        keywords = scores_of_missing_words.get(id, 0) / (self._index.best_keyword_score or 1)
        return self._config.evidence_floor + (cosine + keywords)

    def _read_hops(self, seeds: Sequence[str]) -> list[Hop]:
        """What lies one hop from each seed, with the leads of the operator's expander if there is one."""
        reader = self._search.reader
        hops = one_hop(reader, seeds, hub=self._config.hub_mentions, per_node=self._config.edges_per_node)
        if self._expander is None:
            return hops
        by_seed = {hop.seed: hop for hop in hops}
        try:
            for lead in self._expander.expand(list(by_seed), reader.rows):
                if not (isinstance(lead.record, str) and isinstance(lead.edge, str) and 0 <= lead.weight <= 1):
                    raise ValueError("a lead needs a record's id, an edge's name, and a weight from 0 to 1")
                by_seed[lead.seed].edges.append(ViaEdge(lead.edge, False, lead.weight, lead.record))
        except Exception as error:
            log.warning("Searching without the graph expander. %s", loggable(error))
            self.expander_failed = True
        return hops

    def _strongest_links(self, hop: Hop) -> dict[str, _Link]:
        links: dict[str, _Link] = {}
        for route in sorted(self._routes(hop), key=lambda route: -route.weight):
            for id in route.records:
                if id != hop.seed and id not in links and len(links) < self._config.links_per_seed:
                    last_node = PathNode(route.last_edge, route.backwards, "record", id)
                    links[id] = _Link(route.weight, (*route.entities, last_node))
        return links

    def _routes(self, hop: Hop) -> Iterator[_Route]:
        config = self._config
        for entity in hop.entities:
            through = (PathNode("MENTIONS", False, "entity", entity.id, entity.name),)
            novelty = self._novelty(entity.id)
            yield _Route(novelty * entity.mentions**-config.about_decay, through, "ABOUT", True, entity.about)
            weight = novelty * config.mention_weight * entity.mentions**-config.mention_decay
            yield _Route(weight, through, "MENTIONS", True, entity.mentioning)
        for fact in hop.facts:
            subject = PathNode("ABOUT", False, "entity", fact.subject_id, fact.subject)
            other_end = PathNode(fact.predicate, fact.backwards, "entity", fact.id, fact.name)
            weight = self._novelty(fact.id) * config.fact_weight * fact.mentions**-config.about_decay
            yield _Route(weight, (subject, other_end), "ABOUT", True, fact.about)
        for edge in hop.edges:
            yield _Route(edge.weight, (), edge.type, edge.backwards, [edge.id])
        for link in hop.links:
            weight = (config.backlink_weight if link.backwards else 1) * (1 + link.links) ** -config.about_decay
            yield _Route(weight, (), "LINKS_TO", link.backwards, link.chunks)

    def _novelty(self, entity_id: str) -> float:
        return self._config.asked_entity if entity_id in self._asked_entities else 1


def _keep_strongest(paths: dict[str, _Path], id: str, path: _Path) -> None:
    if id not in paths or path.evidence > paths[id].evidence:
        paths[id] = path
