"""What builds on a search: answering a question, tracing a search, and fetching its hits in full."""

from collections.abc import Sequence
from functools import partial
from typing import Literal, cast

from everwas.errors import EverwasError, NotFound
from everwas.models.search import (
    AnnotatedRecord,
    Answer,
    FetchReply,
    IndexLine,
    Query,
    SearchInput,
    SearchReply,
    Trace,
)
from everwas.selection import Moment
from everwas_graph import hits, records
from everwas_graph.handles import Tenant
from everwas_pipelines import pack
from everwas_pipelines.llm.tasks import Llm
from everwas_services.search.annotation import annotations
from everwas_services.search.parsing import Search, asked_at, asker_offset
from everwas_services.search.pipeline import SearchPipeline
from everwas_services.search.retrieval import RecordLoader
from everwas_services.search.scoring import Ranking, list_shares
from everwas_services.telemetry import timed

_TRACED_PER_LIST = 20


def ask(tenant: Tenant, pipeline: SearchPipeline, llm: Llm | None, query: Query) -> Answer:
    """Have the LLM answer from what a search finds. With no LLM, or if it fails, the best hit is the answer."""
    request = _search_input(query, "text")
    if llm:
        request.max_tokens = min(request.max_tokens, llm.pack_tokens(request.query))
    reply = cast(SearchReply, pipeline.search(tenant, request))
    if not (reply.hits and reply.text):
        return Answer(answer=None, answered_by="evidence", notice="Nothing was found.", citations=[], pack=reply)
    if llm is None:
        return _best_evidence(reply, "No LLM is configured, so this is the best evidence, not an answer.")

    count_usage = partial(tenant.by_id().count_usage, reply.hits[0].scope)
    today = asked_at(query, asker_offset(tenant, query))
    try:
        answer = llm.answer(reply.query, reply.text, len(reply.hits), today, count_usage)
    except EverwasError as error:
        return _best_evidence(reply, f"The LLM failed, so this is the best evidence, not an answer. {error}")
    citations = [reply.hits[number - 1].id for number in answer.cited]
    return Answer(answer=answer.text, answered_by="llm", citations=citations, pack=reply)


def trace(tenant: Tenant, pipeline: SearchPipeline, query: Query) -> Trace:
    """Search, and return each list, path and timing. It does not count as a use of the hits."""
    request = _search_input(query, "pack")
    request.explain = True
    with timed() as seconds:
        result = pipeline.run(tenant, request, count_use=False)
    reply = cast(SearchReply, result.reply)
    return Trace(
        pack=pack.as_text(reply, query.max_tokens, result.search.utc_offset),
        hits=reply.hits,
        shares=list_shares(result.ranking, [hit.id for hit in reply.hits], result.search.config),
        lists=_list_heads(result.search, result.ranking),
        milliseconds={name: round(1000 * taken, 1) for name, taken in seconds.items()},
    )


def fetch_records(tenant: Tenant, ids: Sequence[str], moment: Moment) -> FetchReply:
    """Read records of any type by id, in the order given. Raises `NotFound` if the key cannot see one."""
    reader = tenant.by_id().at(moment)
    found = records.by_id(reader, ids)
    for place, id in enumerate(ids):
        if id not in found:
            field = f"ids.{place}: " if len(ids) > 1 else ""
            raise NotFound(f"{field}This key can see no such record. It may have been erased.")
    known = hits.load(reader, ids)
    return FetchReply(records=[AnnotatedRecord(**annotations(found[id], known)) for id in ids])


def _search_input(query: Query, format: Literal["pack", "text"]) -> SearchInput:
    # Which fields were set is kept, since a search of code alone has its own default `limit`.
    return SearchInput.model_construct(query.model_fields_set, **dict(query), format=format)


def _best_evidence(reply: SearchReply, notice: str) -> Answer:
    best = reply.hits[0]
    answer = pack.flagged(best, pack.marked_text(best))
    return Answer(answer=answer, answered_by="evidence", notice=notice, citations=[best.id], pack=reply)


def _list_heads(search: Search, ranking: Ranking) -> dict[str, list[IndexLine]]:
    """The first records of each list, a line for each."""
    heads = {name: sorted(ranks, key=ranks.__getitem__)[:_TRACED_PER_LIST] for name, ranks in ranking.ranks.items()}
    loader = RecordLoader(search)
    loaded = loader.load(list({id for ids in heads.values() for id in ids}))
    lines = {id: pack.index_line(loader.hit(record, ranking.scores.get(id, 0))) for id, record in loaded.items()}
    return {name: [lines[id] for id in ids if id in lines] for name, ids in heads.items()}
