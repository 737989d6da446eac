"""The routes for searching."""

from typing import Annotated

from everwas.models.search import Answer, FetchInput, FetchReply, Query, SearchIndex, SearchInput, SearchReply, Trace
from everwas.selection import Moment
from everwas_services.access.gate import Caller, part, router
from everwas_services.models.llms import LanguageModels
from everwas_services.search import service
from everwas_services.search.pipeline import SearchPipeline

_LanguageModels = Annotated[LanguageModels, part(LanguageModels)]
_SearchPipeline = Annotated[SearchPipeline, part(SearchPipeline)]

routes = router("search")


@routes.post("/search")
def search(body: SearchInput, caller: Caller, pipeline: _SearchPipeline) -> SearchReply | SearchIndex:
    """Find the records that bear on a query, by meaning, by keyword and through the graph."""
    return pipeline.search(caller, body)


@routes.post("/search/trace")
def trace_search(body: Query, caller: Caller, pipeline: _SearchPipeline) -> Trace:
    """Search, and show each list, path and timing. It does not count as a use of its hits."""
    return service.trace(caller, pipeline, body)


@routes.post("/ask")
def ask(body: Query, caller: Caller, pipeline: _SearchPipeline, llms: _LanguageModels) -> Answer:
    """Have the LLM answer from what a search finds. With no LLM, get the best evidence."""
    return service.ask(caller, pipeline, llms.llm, body)


@routes.post("/records/fetch")
def fetch_records(body: FetchInput, caller: Caller) -> FetchReply:
    """Read whole records by id, such as those picked from a search with `format: index`."""
    return service.fetch_records(caller, body.ids, Moment(known_at=body.known_at))
