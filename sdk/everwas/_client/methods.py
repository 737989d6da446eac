"""What a client can do: a method for each route."""

import json
import math
import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import date

from pydantic import BaseModel, JsonValue

from everwas._client.binding import action, listing
from everwas._client.calls import Call, Pages, Steps, ask, body, segment, send
from everwas._client.searches import Searches
from everwas._errors import Unavailable
from everwas._models.documents import (
    Collection,
    CollectionPage,
    Document,
    DocumentInput,
    DocumentPage,
    DocumentsInput,
    DocumentsReply,
    DocumentSummary,
    Run,
    RunPage,
)
from everwas._models.entities import Entity, EntityPage, Neighbourhood, Relation, RelationPage
from everwas._models.keys import Key, KeyInput, KeyPage, NewKey
from everwas._models.records import FetchInput, FetchReply, Memory, MemoryInput, MemoryReply, Record
from everwas._models.sessions import MessagePage, MessagesInput, MessagesReply
from everwas._models.status import Health, Retried, Scope, ScopePage, Status


class Methods(Searches):
    """The methods of both clients. A time is an ISO 8601 string, a date or a datetime; UTC unless it says."""

    @action
    def health(self) -> Steps[Health]:
        """Whether search has all its channels. Needs no key."""
        return ask(Health, Call("GET", "/health", key="none"))

    @action
    def status(self, scope: str | None = None) -> Steps[Status]:
        """Counts of records, entities and facts, and of the work still owed."""
        return ask(Status, Call("GET", "/v1/status", {"scope": scope}))

    @action
    def wait(self, scope: str | None = None, timeout: float | None = None) -> Steps[Status]:
        """Wait until no indexing or linking is pending. Raises `Unavailable` after `timeout` seconds."""
        deadline, pause = _deadline(timeout), 0.05
        while (status := (yield from ask(Status, Call("GET", "/v1/status", {"scope": scope})))).pending:
            if (left := deadline - time.monotonic()) <= 0:
                raise Unavailable(f"{status.pending} steps are still pending after {timeout} s. Wait longer.")
            yield min(pause, left)
            pause = min(1.5 * pause, 1)
        return status

    @action
    def retry(self, scope: str | None = None) -> Steps[Retried]:
        """Queue the failed steps again."""
        return ask(Retried, Call("POST", "/v1/retry", {"scope": scope}))

    @listing
    def scopes(self) -> Pages[Scope]:
        """The scopes that the key may read."""
        return Pages(Call("GET", "/v1/scopes"), ScopePage, lambda page: page.scopes)

    @action
    def remember(
        self,
        text: str,
        *,
        scope: str | None = None,
        occurred_at: str | date | None = None,
        author: str | None = None,
        source_id: str | None = None,
        tags: Sequence[str] | None = None,
        metadata: Mapping[str, object] | None = None,
    ) -> Steps[MemoryReply]:
        """Store a memory."""
        memory = body(
            MemoryInput,
            text=text,
            scope=scope,
            occurred_at=occurred_at,
            author=author,
            source_id=source_id,
            tags=tags,
            metadata=metadata,
        )
        return ask(MemoryReply, Call("POST", "/v1/memories", body=memory))

    @action
    def memory(self, id: str) -> Steps[Memory]:
        """A memory, current or not."""
        return ask(Memory, Call("GET", f"/v1/memories/{segment(id)}"))

    @action
    def forget(self, id: str, *, erase: bool = False) -> Steps[None]:
        """Hide a memory from search. With `erase`, remove it for good."""
        yield from send(Call("DELETE", f"/v1/memories/{segment(id)}", {"erase": erase}))

    @action
    def fetch(self, ids: Iterable[str]) -> Steps[list[Record]]:
        """Up to 500 records in full, such as the hits of `search_index`."""
        if not (wanted := [ids] if isinstance(ids, str) else list(ids)):
            return []
        reply = yield from ask(FetchReply, Call("POST", "/v1/records/fetch", body=body(FetchInput, ids=wanted)))
        return reply.records

    @action
    def add_documents(
        self,
        documents: Iterable[DocumentInput | Mapping[str, object]],
        *,
        scope: str | None = None,
        collection: str = "default",
    ) -> Steps[DocumentsReply]:
        """Store or update up to 1,000 documents. They are searchable once the reply's run is done."""
        batch = body(DocumentsInput, documents=documents, scope=scope, collection=collection)
        return ask(DocumentsReply, Call("POST", "/v1/documents", body=batch))

    @listing
    def documents(self, *, scope: str | None = None, collection: str | None = None) -> Pages[DocumentSummary]:
        """The current documents, without their texts."""
        call = Call("GET", "/v1/documents", {"scope": scope, "collection": collection})
        return Pages(call, DocumentPage, lambda page: page.documents)

    @action
    def document(self, id: str) -> Steps[Document]:
        """A document with its text, chunks and links."""
        return ask(Document, Call("GET", f"/v1/documents/{segment(id)}"))

    @action
    def delete_document(self, id: str) -> Steps[None]:
        """Retract a document and its chunks."""
        yield from send(Call("DELETE", f"/v1/documents/{segment(id)}"))

    @listing
    def collections(self, scope: str | None = None) -> Pages[Collection]:
        """The collections, each with its number of documents."""
        call = Call("GET", "/v1/collections", {"scope": scope})
        return Pages(call, CollectionPage, lambda page: page.collections)

    @listing
    def runs(self, scope: str | None = None) -> Pages[Run]:
        """The ingestions of documents."""
        return Pages(Call("GET", "/v1/runs", {"scope": scope}), RunPage, lambda page: page.runs)

    @action
    def run(self, id: str, *, wait: float = 0) -> Steps[Run]:
        """A run, after waiting up to `wait` seconds (at most 60) for it to finish."""
        return _run(id, wait)

    @action
    def wait_for_run(self, id: str, timeout: float | None = None) -> Steps[Run]:
        """Wait until a run is done or has failed. Raises `Unavailable` after `timeout` seconds."""
        deadline = _deadline(timeout)
        while (run := (yield from _run(id, min(max(deadline - time.monotonic(), 0), 25)))).status == "running":
            if time.monotonic() >= deadline:
                raise Unavailable(f"The run {id} is still going after {timeout} s. Wait longer.")
        return run

    @action
    def retry_run(self, id: str) -> Steps[Run]:
        """Queue a run's failed steps again."""
        return ask(Run, Call("POST", f"/v1/runs/{segment(id)}/retry"))

    @action
    def add_messages(
        self, session: str, messages: Iterable[BaseModel | Mapping[str, object]], *, scope: str | None = None
    ) -> Steps[MessagesReply]:
        """Append OpenAI chat messages: dicts, `MessageInput`s, or the OpenAI library's objects."""
        batch = body(MessagesInput, messages=messages, scope=scope)
        named = all(message.get("source_id") for message in json.loads(batch)["messages"])
        call = Call("POST", f"/v1/sessions/{segment(session)}/messages", body=batch, deduplicated=named)
        return ask(MessagesReply, call)

    @listing
    def messages(self, session: str, *, scope: str | None = None) -> Pages[dict[str, JsonValue]]:
        """A session's messages as they were sent, oldest first."""
        call = Call("GET", f"/v1/sessions/{segment(session)}/messages", {"scope": scope})
        return Pages(call, MessagePage, lambda page: page.messages)

    @listing
    def entities(self, *, scope: str | None = None, name: str | None = None) -> Pages[Entity]:
        """The entities, or those with a name."""
        call = Call("GET", "/v1/entities", {"scope": scope, "name": name})
        return Pages(call, EntityPage, lambda page: page.entities)

    @action
    def entity(self, id: str) -> Steps[Entity]:
        """An entity with its aliases."""
        return ask(Entity, Call("GET", f"/v1/entities/{segment(id)}"))

    @listing
    def relations(self, id: str) -> Pages[Relation]:
        """The facts that have an entity as their subject or object."""
        call = Call("GET", f"/v1/entities/{segment(id)}/relations")
        return Pages(call, RelationPage, lambda page: page.relations)

    @action
    def neighbours(self, id: str, *, hops: int = 1, limit: int = 100) -> Steps[Neighbourhood]:
        """The entities within `hops` facts of an entity, nearest first."""
        call = Call("GET", f"/v1/entities/{segment(id)}/neighbours", {"hops": hops, "limit": limit})
        return ask(Neighbourhood, call)

    @action
    def create_key(
        self,
        owner: str,
        *,
        name: str | None = None,
        scopes: Sequence[str] | None = None,
        read_only: bool = False,
        scope_required: bool = False,
    ) -> Steps[NewKey]:
        """Make a key, which is shown only this once. Needs the admin key."""
        key = body(
            KeyInput,
            owner=owner,
            name=name,
            scopes=scopes,
            read_only=read_only,
            scope_required=scope_required,
        )
        return ask(NewKey, Call("POST", "/v1/keys", body=key, key="admin"))

    @listing
    def keys(self, owner: str | None = None) -> Pages[Key]:
        """The keys' descriptions. Needs the admin key."""
        return Pages(Call("GET", "/v1/keys", {"owner": owner}, key="admin"), KeyPage, lambda page: page.keys)

    @action
    def revoke_key(self, id: str) -> Steps[None]:
        """Stop a key from working. Needs the admin key."""
        yield from send(Call("DELETE", f"/v1/keys/{segment(id)}", key="admin"))


def _run(id: str, wait: float) -> Steps[Run]:
    return ask(Run, Call("GET", f"/v1/runs/{segment(id)}", {"wait": round(wait, 3)}, held=max(wait, 0)))


def _deadline(timeout: float | None) -> float:
    return math.inf if timeout is None else time.monotonic() + timeout
