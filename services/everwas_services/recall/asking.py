"""Answers a question from a context pack."""

from functools import partial
from typing import cast

from everwas.errors import EverwasError
from everwas.models.search import Answer, Query, SearchInput, SearchReply
from everwas_graph.handles import Tenant
from everwas_pipelines.llm.tasks import Llm
from everwas_services.recall.engine import Recall
from everwas_services.recall.filters import asked_at, asker_offset


def ask(tenant: Tenant, recall: Recall, llm: Llm | None, wanted: Query) -> Answer:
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
