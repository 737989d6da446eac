"""The client's search methods."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Literal

from everwas._client.binding import action
from everwas._client.calls import (
    Call,
    Steps,
    ask,
    body,
    listed,
)
from everwas._errors import InvalidInput
from everwas._models.base import Kind, RecordType
from everwas._models.records import FetchInput, FetchReply, Record
from everwas._models.search import Answer, Query, SearchIndex, SearchInput, SearchReply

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
        search = body(
            SearchInput,
            query=query,
            scope=scope,
            types=types,
            limit=limit,
            hops=hops,
            asked_at=asked_at,
            as_of=as_of,
            known_at=known_at,
            include_retired=include_retired,
            collection=collection,
            session=session,
            tags=tags,
            metadata=metadata,
            since=since,
            until=until,
            kinds=kinds,
            category=category,
            min_importance=min_importance,
            min_confidence=min_confidence,
            recent=recent,
            format=format,
            max_tokens=max_tokens,
            explain=explain,
            rerank=rerank,
            only_relevant=only_relevant,
        )
        return ask(SearchReply, Call("POST", "/v1/search", body=search))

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
        search = body(
            SearchInput,
            query=query,
            scope=scope,
            types=types,
            limit=limit,
            hops=hops,
            asked_at=asked_at,
            as_of=as_of,
            known_at=known_at,
            include_retired=include_retired,
            collection=collection,
            session=session,
            tags=tags,
            metadata=metadata,
            since=since,
            until=until,
            kinds=kinds,
            category=category,
            min_importance=min_importance,
            min_confidence=min_confidence,
            recent=recent,
            format="index",
            rerank=rerank,
            only_relevant=only_relevant,
        )
        return ask(SearchIndex, Call("POST", "/v1/search", body=search))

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
        question = body(
            Query,
            query=query,
            scope=scope,
            types=types,
            limit=limit,
            hops=hops,
            asked_at=asked_at,
            as_of=as_of,
            known_at=known_at,
            include_retired=include_retired,
            collection=collection,
            session=session,
            tags=tags,
            metadata=metadata,
            since=since,
            until=until,
            kinds=kinds,
            category=category,
            min_importance=min_importance,
            min_confidence=min_confidence,
            recent=recent,
            max_tokens=max_tokens,
            explain=explain,
            rerank=rerank,
            only_relevant=only_relevant,
        )
        return ask(Answer, Call("POST", "/v1/ask", body=question, held=_ANSWERING_SECONDS))

    @action
    def fetch(self, ids: Iterable[str], *, known_at: str | date | None = None) -> Steps[list[Record]]:
        """Up to 500 records in full, such as the hits of `search_index`."""
        if not (wanted := listed(ids)):
            return []
        call = Call("POST", "/v1/records/fetch", body=body(FetchInput, ids=wanted, known_at=known_at))
        reply = yield from ask(FetchReply, call)
        return reply.records
