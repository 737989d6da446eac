"""Shows how a search came to its reply."""

from typing import cast

from everwas._models.search import Hit, Query, SearchInput, SearchReply, Trace
from everwas_graph.handles import Tenant
from everwas_pipelines import pack
from everwas_services.recall.engine import Recall
from everwas_services.telemetry.operations import timed

_SHOWN = 20


def trace(tenant: Tenant, recall: Recall, wanted: Query) -> Trace:
    search = SearchInput.model_construct(wanted.model_fields_set, **dict(wanted), format="text")
    search.explain = True
    with timed() as seconds:
        reply, ranking, admitted = recall.searched(tenant, search, is_use=False)
    lists = {name: sorted(ranks, key=ranks.__getitem__)[:_SHOWN] for name, ranks in ranking.ranks.items()}
    lines = {
        id: pack.index_line(Hit(**vars(record), score=ranking.scores.get(id, 0)))
        for id, record in admitted(list({id for ids in lists.values() for id in ids})).items()
    }
    return Trace(
        pack=cast(SearchReply, reply),
        lists={name: [lines[id] for id in ids if id in lines] for name, ids in lists.items()},
        milliseconds={name: round(1000 * each, 1) for name, each in seconds.items()},
    )
