"""The second half of a search: walk the graph from the best hits, to what they left unanswered."""

import logging
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace

from everwas.protocols import GraphExpander
from everwas.vector_index import Probe
from everwas_graph import search
from everwas_graph.handles import Reader
from everwas_graph.search import Hop, ViaTie
from everwas_services.search.config import SearchConfig
from everwas_services.search.query import Question
from everwas_services.search.retrieval import Pool
from everwas_services.search.scoring import Ranking, Step, best_first, ranks_of
from everwas_services.telemetry import loggable, operation
from everwas_vectors.terms import count_terms

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trail:
    """How a record was reached, how strongly, and the terms of the records on the way."""

    strength: float
    steps: tuple[Step, ...]
    answered: frozenset[int] = frozenset()


@dataclass
class Walker:
    """Takes one search's hops, with the operator's expander if there is one."""

    reader: Reader
    expander: GraphExpander | None
    failed: bool = False

    def hop(self, seeds: Sequence[str], recipe: SearchConfig) -> list[Hop]:
        hops = {hop.seed: hop for hop in search.one_hop(self.reader, seeds, hub=recipe.hub, per_node=recipe.per_node)}
        try:
            for lead in self.expander.expand(list(hops), self.reader.rows) if self.expander else ():
                if not (isinstance(lead.record, str) and isinstance(lead.edge, str) and 0 <= lead.weight <= 1):
                    raise ValueError("a lead needs a record's id, an edge's name, and a weight from 0 to 1")
                hops[lead.seed].ties.append(ViaTie(lead.edge, False, lead.weight, lead.record))
        except Exception as error:
            log.warning("Searching without the graph expander. %s", loggable(error))
            self.failed = True
        return list(hops.values())


@operation("search.rank.expand")
def expand(seeded: Ranking, pool: Pool, walker: Walker, question: Question, hops: int, recipe: SearchConfig) -> Ranking:
    """Fuse the graph's list in, weighted by its best evidence: a weak walk must not displace good hits."""
    frontier = {
        id: Trail(seeded.scores[id], (Step(None, False, "record", id),))
        for id in best_first(seeded.scores)[: recipe.seeds]
    }
    reached: dict[str, Trail] = {}
    walked: set[str] = set()
    for _ in range(hops):
        walked |= frontier.keys()
        found = _hop(frontier, pool, walker, question, recipe) if frontier else {}
        reached |= {id: t for id, t in found.items() if id not in reached or t.strength > reached[id].strength}
        onward = best_first({id: trail.strength for id, trail in found.items() if id not in walked})
        frontier = {id: replace(found[id], strength=min(1, found[id].strength)) for id in onward[: recipe.seeds]}

    evidence = {id: trail.strength for id, trail in reached.items()}
    ranks, weight = ranks_of(evidence, recipe.depth), recipe.graph * max(evidence.values(), default=0)
    lifted = {id: seeded.scores.get(id, 0) + weight / (recipe.graph_k + rank) for id, rank in ranks.items()}
    paths = {id: reached[id].steps for id in ranks}
    lists = seeded.ranks | {"graph": ranks}
    return replace(seeded, scores=seeded.scores | lifted, ranks=lists, paths=paths, seeded=seeded.scores)


def _hop(
    frontier: Mapping[str, Trail], pool: Pool, walker: Walker, question: Question, recipe: SearchConfig
) -> dict[str, Trail]:
    """The records one hop from the frontier, each with its best trail. A trail's strength is its evidence."""
    hops = walker.hop(list(frontier), recipe)
    asked = {entity.id for entity in question.entities}
    links = {hop.seed: _strongest_links(hop, asked, recipe) for hop in hops}
    pool.look_up(id for each in links.values() for id in each)
    answered = {hop.seed: frontier[hop.seed].answered.union(count_terms(f"{hop.title}\n{hop.text}")) for hop in hops}
    missing = pool.search(
        {
            seed: Probe("terms", question.terms(without=answered[seed]), len(each), list(each))
            for seed, each in links.items()
            if each
        }
    )
    found: dict[str, Trail] = {}
    for seed, each in links.items():
        trail = frontier[seed]
        passed = {pool.cards[step.id].parent for step in trail.steps if step.kind == "record"}
        for id, (weight, steps) in each.items():
            if id in pool.cards and pool.cards[id].parent not in passed:
                fit = max(0, pool.cosines.get(id, 0)) + missing[seed].get(id, 0) / (pool.best_keywords or 1)
                evidence = trail.strength * weight * (recipe.evidence_floor + fit)
                if pool.cards[id].type == pool.cards[seed].type == "message":
                    evidence *= recipe.between_chats
                if id not in found or evidence > found[id].strength:
                    found[id] = Trail(evidence, trail.steps + steps, answered[seed])
    return found


def _strongest_links(hop: Hop, asked: Set[str], recipe: SearchConfig) -> dict[str, tuple[float, tuple[Step, ...]]]:
    best: dict[str, tuple[float, tuple[Step, ...]]] = {}
    for weight, way, edge, backwards, ids in sorted(_ways(hop, asked, recipe), key=lambda each: -each[0]):
        for id in ids:
            if id != hop.seed and id not in best and len(best) < recipe.candidates:
                best[id] = weight, (*way, Step(edge, backwards, "record", id))
    return best


def _ways(
    hop: Hop, asked: Set[str], recipe: SearchConfig
) -> Iterator[tuple[float, tuple[Step, ...], str, bool, Sequence[str]]]:
    """Each way out of a seed: its weight, the entities on it, its last edge, and the records at its end."""
    for entity in hop.entities:
        way = (Step("MENTIONS", False, "entity", entity.id, entity.name),)
        # What the query names was already searched for, so it leads to little that is new.
        novelty = recipe.asked_entity if entity.id in asked else 1
        yield novelty * entity.mentions**-recipe.about_decay, way, "ABOUT", True, entity.about
        weight = novelty * recipe.mention * entity.mentions**-recipe.mention_decay
        yield weight, way, "MENTIONS", True, entity.mentioning
    for fact in hop.facts:
        through = (
            Step("ABOUT", False, "entity", fact.subject_id, fact.subject),
            Step(fact.predicate, fact.backwards, "entity", fact.id, fact.name),
        )
        novelty = recipe.asked_entity if fact.id in asked else 1
        yield novelty * recipe.fact * fact.mentions**-recipe.about_decay, through, "ABOUT", True, fact.about
    for tie in hop.ties:
        yield tie.weight, (), tie.edge, tie.backwards, [tie.id]
    for link in hop.links:
        weight = (recipe.backlink if link.backwards else 1) * (1 + link.links) ** -recipe.about_decay
        yield weight, (), "LINKS_TO", link.backwards, link.chunks
