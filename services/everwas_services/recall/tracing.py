"""Shows how a search came to its reply."""

from typing import cast

from everwas.models.search import Hit, Query, SearchInput, SearchReply, Trace
from everwas_graph.handles import Tenant
from everwas_pipelines import pack
from everwas_services.recall.engine import Recall
from everwas_services.recall.filters import asker_offset
from everwas_services.recall.ranking import Ranking, fuse, spread
from everwas_services.recall.recipe import Recipe
from everwas_services.telemetry.operations import timed

_SHOWN = 20
_AFTER_FUSION = ("identifier", "graph", "fulltext", "rerank")


def trace(tenant: Tenant, recall: Recall, wanted: Query) -> Trace:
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


def _shares(ranking: Ranking, ids: list[str], recipe: Recipe) -> dict[str, dict[str, float]]:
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
