"""The client's methods for searching, and for inspecting a search or the graph."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Literal

from everwas.client.calls import LONG_SECONDS, Call, Steps, action, as_list, body, body_from, fetch_reply, segment
from everwas.errors import InvalidInput
from everwas.models.access import Ticket
from everwas.models.base import Kind, RecordType
from everwas.models.entities import Map, MapInput
from everwas.models.search import (
    AnnotatedRecord,
    Answer,
    FetchInput,
    FetchReply,
    Query,
    SearchIndex,
    SearchInput,
    SearchReply,
    Trace,
)
from everwas.models.status import ModelChoice, Models, ModelState, Role

_ANSWERING_SECONDS = 240


class Searches:
    @action
    def search(
        self,
        query: str,
        *,
        scope: str | Sequence[str] | None = None,
        types: Sequence[RecordType] | None = None,
        limit: int | None = None,
        hops: int = 1,
        asked_at: str | date | None = None,
        as_of: str | date | None = None,
        known_at: str | date | None = None,
        include_retired: bool = False,
        collection: str | Sequence[str] | None = None,
        session: str | Sequence[str] | None = None,
        tags: Sequence[str] | None = None,
        metadata: Mapping[str, object] | None = None,
        since: str | date | None = None,
        until: str | date | None = None,
        kinds: Sequence[Kind] | None = None,
        category: str | Sequence[str] | None = None,
        min_importance: int | None = None,
        min_confidence: float | None = None,
        recent: bool = False,
        format: Literal["pack", "text"] = "pack",
        max_tokens: int = 2000,
        explain: bool = False,
        rerank: bool = False,
        only_relevant: bool | None = None,
    ) -> Steps[SearchReply]:
        """The records that best answer a query, with the entities and facts in them."""
        if format not in ("pack", "text"):
            raise InvalidInput("format: use 'pack' or 'text'. For one line a hit, call search_index.")
        search = body_from(SearchInput, locals())
        return fetch_reply(SearchReply, Call("POST", "/v1/search", body=search))

    @action
    def search_index(
        self,
        query: str,
        *,
        scope: str | Sequence[str] | None = None,
        types: Sequence[RecordType] | None = None,
        limit: int | None = None,
        hops: int = 1,
        asked_at: str | date | None = None,
        as_of: str | date | None = None,
        known_at: str | date | None = None,
        include_retired: bool = False,
        collection: str | Sequence[str] | None = None,
        session: str | Sequence[str] | None = None,
        tags: Sequence[str] | None = None,
        metadata: Mapping[str, object] | None = None,
        since: str | date | None = None,
        until: str | date | None = None,
        kinds: Sequence[Kind] | None = None,
        category: str | Sequence[str] | None = None,
        min_importance: int | None = None,
        min_confidence: float | None = None,
        recent: bool = False,
        rerank: bool = False,
        only_relevant: bool | None = None,
    ) -> Steps[SearchIndex]:
        """Like `search`, but each hit is an id and one line. `fetch` gives the whole records."""
        search = body_from(SearchInput, locals(), format="index")
        return fetch_reply(SearchIndex, Call("POST", "/v1/search", body=search))

    @action
    def ask(
        self,
        query: str,
        *,
        scope: str | Sequence[str] | None = None,
        types: Sequence[RecordType] | None = None,
        limit: int | None = None,
        hops: int = 1,
        asked_at: str | date | None = None,
        as_of: str | date | None = None,
        known_at: str | date | None = None,
        include_retired: bool = False,
        collection: str | Sequence[str] | None = None,
        session: str | Sequence[str] | None = None,
        tags: Sequence[str] | None = None,
        metadata: Mapping[str, object] | None = None,
        since: str | date | None = None,
        until: str | date | None = None,
        kinds: Sequence[Kind] | None = None,
        category: str | Sequence[str] | None = None,
        min_importance: int | None = None,
        min_confidence: float | None = None,
        recent: bool = False,
        max_tokens: int = 2000,
        explain: bool = False,
        rerank: bool = False,
        only_relevant: bool | None = None,
    ) -> Steps[Answer]:
        """The LLM's answer from what a search finds. With no LLM, the best evidence."""
        question = body_from(Query, locals())
        return fetch_reply(Answer, Call("POST", "/v1/ask", body=question, held=_ANSWERING_SECONDS))

    @action
    def fetch(self, ids: Iterable[str], *, known_at: str | date | None = None) -> Steps[list[AnnotatedRecord]]:
        """Up to 500 records in full, such as the hits of `search_index`."""
        if not (request := as_list(ids)):
            return []
        call = Call("POST", "/v1/records/fetch", body=body(FetchInput, ids=request, known_at=known_at))
        reply = yield from fetch_reply(FetchReply, call)
        return reply.records

    @action
    def map(
        self,
        *,
        scope: str | None = None,
        around: str | None = None,
        shown: Iterable[str] = (),
        as_of: str | date | None = None,
        limit: int = 100,
    ) -> Steps[Map]:
        """An overview of the graph, or the neighbours of one record or entity."""
        request = body(MapInput, scope=scope, around=around, shown=as_list(shown), as_of=as_of, limit=limit)
        return fetch_reply(Map, Call("POST", "/v1/map", body=request))

    @action
    def trace(self, /, query: str, **options: object) -> Steps[Trace]:
        """A search's lists, paths and timings. It takes the options of `ask`."""
        request = body(Query, query=query, **options)
        return fetch_reply(Trace, Call("POST", "/v1/search/trace", body=request))

    @action
    def models(self) -> Steps[list[ModelState]]:
        """The models in use, and whether each answers."""
        reply = yield from fetch_reply(Models, Call("GET", "/v1/models", held=LONG_SECONDS))
        return reply.models

    @action
    def choose_model(
        self,
        role: Role,
        provider: str | None,
        model: str | None = None,
        *,
        base_url: str | None = None,
        dimensions: int | None = None,
    ) -> Steps[ModelState]:
        """Use another model, if it answers. With no provider, go back to the environment's. Needs the admin key."""
        path = f"/v1/models/{segment(role)}"
        if provider is None:
            return fetch_reply(ModelState, Call("DELETE", path, key="admin", held=LONG_SECONDS))
        request = body(ModelChoice, provider=provider, model=model, base_url=base_url, dimensions=dimensions)
        return fetch_reply(ModelState, Call("PUT", path, body=request, key="admin", held=LONG_SECONDS))

    @action
    def ticket(self) -> Steps[str]:
        """For a minute, `/memory#ticket=TICKET` opens the memory page signed in with this client's key, once."""
        reply = yield from fetch_reply(Ticket, Call("POST", "/v1/tickets"))
        return reply.ticket
