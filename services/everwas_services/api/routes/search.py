from everwas.models.entities import Map, MapInput
from everwas.models.records import FetchInput, FetchReply
from everwas.models.search import Answer, Query, SearchIndex, SearchInput, SearchReply, Trace
from everwas.selection import Moment
from everwas_services import mapping
from everwas_services.api.gate import Caller, Wired, router
from everwas_services.memories import reading
from everwas_services.recall import asking, tracing

routes = router("search")


@routes.post("/search")
def search(body: SearchInput, caller: Caller, services: Wired) -> SearchReply | SearchIndex:
    """Find the records that bear on a query, by meaning, by keyword and through the graph."""
    return services.recall.search(caller, body)


@routes.post("/search/trace")
def trace_search(body: Query, caller: Caller, services: Wired) -> Trace:
    """Search, and show each list, path and timing. It does not count as a use of its hits."""
    return tracing.trace(caller, services.recall, body)


@routes.post("/map")
def get_map(body: MapInput, caller: Caller) -> Map:
    """An overview of the graph, or one node's neighbours."""
    return mapping.draw(caller, body)


@routes.post("/ask")
def ask(body: Query, caller: Caller, services: Wired) -> Answer:
    """Have the LLM answer from what a search finds. With no LLM, get the best evidence."""
    return asking.ask(caller, services.recall, services.lineup.llm, body)


@routes.post("/records/fetch")
def fetch_records(body: FetchInput, caller: Caller) -> FetchReply:
    """Read whole records by id, such as those picked from a search with `format: index`."""
    return reading.fetch(caller, body.ids, Moment(known_at=body.known_at))
