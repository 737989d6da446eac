"""The client's search methods."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Literal

from everwas._client.binding import action
from everwas._client.calls import Call, Steps, ask, body
from everwas._errors import InvalidInput
from everwas._models.base import RecordType
from everwas._models.search import SearchIndex, SearchInput, SearchReply


class Searches:
    @action
    def search(
        self,
        query: str,
        *,
        scope: str | Sequence[str] | None = None,
        types: Sequence[RecordType] | None = None,
        limit: int = 10,
        hops: int = 1,
        asked_at: str | date | None = None,
        collection: str | Sequence[str] | None = None,
        session: str | Sequence[str] | None = None,
        tags: Sequence[str] | None = None,
        metadata: Mapping[str, object] | None = None,
        since: str | date | None = None,
        until: str | date | None = None,
        format: Literal["pack", "text"] = "pack",
        max_tokens: int = 2000,
        explain: bool = False,
        rerank: bool = False,
    ) -> Steps[SearchReply]:
        """The records that best answer a query, with the entities and facts in them."""
        if format not in ("pack", "text"):
            raise InvalidInput("format: use 'pack' or 'text'. For one line a hit, call search_index.")
        search = body(
            SearchInput,
            query=query,
            scope=scope,
            types=types,
            limit=limit,
            hops=hops,
            asked_at=asked_at,
            collection=collection,
            session=session,
            tags=tags,
            metadata=metadata,
            since=since,
            until=until,
            format=format,
            max_tokens=max_tokens,
            explain=explain,
            rerank=rerank,
        )
        return ask(SearchReply, Call("POST", "/v1/search", body=search))

    @action
    def search_index(
        self,
        query: str,
        *,
        scope: str | Sequence[str] | None = None,
        types: Sequence[RecordType] | None = None,
        limit: int = 10,
        hops: int = 1,
        asked_at: str | date | None = None,
        collection: str | Sequence[str] | None = None,
        session: str | Sequence[str] | None = None,
        tags: Sequence[str] | None = None,
        metadata: Mapping[str, object] | None = None,
        since: str | date | None = None,
        until: str | date | None = None,
        rerank: bool = False,
    ) -> Steps[SearchIndex]:
        """Like `search`, but each hit is an id and one line. `fetch` gives the whole records."""
        search = body(
            SearchInput,
            query=query,
            scope=scope,
            types=types,
            limit=limit,
            hops=hops,
            asked_at=asked_at,
            collection=collection,
            session=session,
            tags=tags,
            metadata=metadata,
            since=since,
            until=until,
            format="index",
            rerank=rerank,
        )
        return ask(SearchIndex, Call("POST", "/v1/search", body=search))
