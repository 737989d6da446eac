from everwas._models.records import FetchInput, FetchReply
from everwas._models.search import SearchIndex, SearchInput, SearchReply
from everwas_services import memories
from everwas_services.api.gate import Caller, Wired, router

routes = router("search")


@routes.post("/search")
def search(body: SearchInput, caller: Caller, services: Wired) -> SearchReply | SearchIndex:
    """Find the records that bear on a query, by meaning, by keyword and through the graph."""
    return services.recall.search(caller, body)


@routes.post("/records/fetch")
def fetch_records(body: FetchInput, caller: Caller) -> FetchReply:
    """Read whole records by id, such as those picked from a search with `format: index`."""
    return memories.fetch(caller, body.ids)
