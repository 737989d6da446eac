"""What builds on a search: answers, traces and maps."""

from functools import partial
from itertools import zip_longest
from typing import cast

from everwas.errors import EverwasError, NotFound
from everwas.models.entities import Map, MapInput
from everwas.models.search import Answer, Hit, Query, SearchInput, SearchReply, Trace
from everwas_graph.cypher import END_OF_TIME
from everwas_graph.entities import queries
from everwas_graph.handles import Tenant
from everwas_pipelines import pack
from everwas_pipelines.llm.tasks import Llm
from everwas_services.search.config import SearchConfig
from everwas_services.search.pipeline import SearchPipeline
from everwas_services.search.query import asked_at, asker_offset
from everwas_services.search.scoring import Ranking, fuse, spread
from everwas_services.telemetry import timed

# Answers a question from a context pack.


def ask(tenant: Tenant, recall: SearchPipeline, llm: Llm | None, wanted: Query) -> Answer:
    search = SearchInput.model_construct(wanted.model_fields_set, **dict(wanted), format="text")
    if llm:
        search.max_tokens = min(search.max_tokens, llm.pack_tokens(search.query))
    pack = cast(SearchReply, recall.search(tenant, search))
    if not (pack.hits and pack.text):
        return Answer(answer=None, answered_by="evidence", notice="Nothing was found.", citations=[], pack=pack)
    notice = "No LLM is configured, so this is the best evidence, not an answer."
    if llm:
        count = partial(tenant.by_id().count_usage, pack.hits[0].scope)
        today = asked_at(wanted, asker_offset(tenant, wanted))
        try:
            said = llm.answer(pack.query, pack.text, len(pack.hits), today, count)
        except EverwasError as error:
            notice = f"The LLM failed, so this is the best evidence, not an answer. {error}"
        else:
            citations = [pack.hits[number - 1].id for number in said.cited]
            return Answer(answer=said.text, answered_by="llm", citations=citations, pack=pack)
    best = pack.hits[0]
    return Answer(answer=best.text, answered_by="evidence", notice=notice, citations=[best.id], pack=pack)


# Shows how a search came to its reply.


_SHOWN = 20
_AFTER_FUSION = ("identifier", "graph", "fulltext", "rerank")


def trace(tenant: Tenant, recall: SearchPipeline, wanted: Query) -> Trace:
    search = SearchInput.model_construct(wanted.model_fields_set, **dict(wanted), format="pack")
    search.explain = True
    with timed() as seconds:
        reply, ranking, admitted = recall.searched(tenant, search, is_use=False)
    lists = {name: sorted(ranks, key=ranks.__getitem__)[:_SHOWN] for name, ranks in ranking.ranks.items()}
    lines = {
        id: pack.index_line(Hit(**vars(record), score=ranking.scores.get(id, 0)))
        for id, record in admitted(list({id for ids in lists.values() for id in ids})).items()
    }
    found = cast(SearchReply, reply)
    return Trace(
        pack=pack.as_text(found, wanted.max_tokens, asker_offset(tenant, wanted)),
        hits=found.hits,
        shares=_shares(ranking, [hit.id for hit in found.hits], recall.recipe),
        lists={name: [lines[id] for id in ids if id in lines] for name, ids in lists.items()},
        milliseconds={name: round(1000 * each, 1) for name, each in seconds.items()},
    )


def _shares(ranking: Ranking, ids: list[str], recipe: SearchConfig) -> dict[str, dict[str, float]]:
    """Split each score among the lists. Fusing and spreading are sums, so each list can go through them alone."""
    fused = {name: fuse({name: ranks}, recipe) for name, ranks in ranking.ranks.items() if name not in _AFTER_FUSION}
    parts = {name: scores | spread(scores, ranking.cards, recipe) for name, scores in fused.items()}
    shares = {}
    for id in ids:
        own = {name: scores[id] for name, scores in parts.items() if id in scores}
        score = ranking.scores.get(id, 0) / ranking.factors.get(id, {}).get("passage", 1)
        later = next((name for name in ("graph", "fulltext") if id in ranking.ranks.get(name, ())), "")
        added = 1 - ranking.seeded.get(id, 0) / score if later and score else 0
        fused_part = (1 - added) / ranking.factors.get(id, {}).get("identifier", 1) if own else 0
        split = {name: fused_part * part / sum(own.values()) for name, part in own.items()} | {later: added}
        split["identifier"] = 1 - added - fused_part if id in ranking.named else 0
        shares[id] = {name: round(share, 3) for name, share in split.items() if share >= 0.0005}
    return shares


# Chooses what a map of the graph shows.


def draw(tenant: Tenant, wanted: MapInput) -> Map:
    reader = tenant.by_id() if wanted.around and not wanted.scope else tenant.reader(wanted.scope)
    if wanted.ids is not None:
        nodes, edges = queries.draw_map(reader, wanted.ids, wanted.shown)
        return Map(nodes=[each for each in nodes if each.degree or each.kind != "entity"], edges=edges, truncated=False)
    until, shown = wanted.as_of or END_OF_TIME, set(wanted.shown)
    if wanted.around is None:
        turns = zip_longest(*queries.map_starts(reader, until, wanted.limit + 1), fillvalue=list[str]())
        ids = [id for turn in turns for group in turn for id in group]
    elif (near := queries.map_around(reader, wanted.around, wanted.shown, until, wanted.limit + 1)) is not None:
        ids = [wanted.around, *near]
    else:
        raise NotFound("There is no such entity or record. It may have been deleted.")
    new = [id for id in dict.fromkeys(ids) if id not in shown]
    nodes, edges = queries.draw_map(reader, new[: wanted.limit], wanted.shown)
    return Map(nodes=nodes, edges=edges, truncated=len(new) > wanted.limit)
