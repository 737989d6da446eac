"""The client's methods for storing, reading, correcting and linking memories."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from types import EllipsisType

from everwas._client.binding import action, listing
from everwas._client.calls import (
    JUDGING_SECONDS,
    Call,
    Pages,
    Steps,
    ask,
    body,
    clearable,
    listed,
    moment,
    segment,
    send,
)
from everwas._models.base import Kind, Valence
from everwas._models.memories import (
    BATCH_SECONDS,
    FactInput,
    Link,
    LinkInput,
    Links,
    LinkType,
    MemoriesInput,
    MemoriesReply,
    Memory,
    MemoryInput,
    MemoryPage,
    MemoryReply,
    MemoryUpdate,
    MergeInput,
    NewMemory,
)


class Memories:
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
        kind: Kind | None = None,
        importance: int = 3,
        confidence: float = 1,
        valence: Valence = "neutral",
        pinned: bool = False,
        open_item: bool = False,
        category: str | None = None,
        ongoing: bool | None = None,
        supersedes: str | Sequence[str] | None = None,
        auto_retire: bool = True,
        idempotency_key: str | None = None,
    ) -> Steps[MemoryReply]:
        """Store a memory, and retire what it replaces."""
        memory = body(
            MemoryInput,
            text=text,
            scope=scope,
            occurred_at=occurred_at,
            author=author,
            source_id=source_id,
            tags=tags,
            metadata=metadata,
            kind=kind,
            importance=importance,
            confidence=confidence,
            valence=valence,
            pinned=pinned,
            open_item=open_item,
            category=category,
            ongoing=ongoing,
            supersedes=listed(supersedes),
            auto_retire=auto_retire,
        )
        return _judged("POST", "/v1/memories", memory, idempotency_key)

    @action
    def remember_many(
        self,
        memories: Iterable[str | NewMemory | Mapping[str, object]],
        *,
        scope: str | None = None,
        once: bool = False,
        idempotency_key: str | None = None,
    ) -> Steps[MemoriesReply]:
        """Store up to 1,000 memories, all or none. Those not yet `judged` are judged in the background."""
        given = [memories] if isinstance(memories, str | Mapping | NewMemory) else memories
        batch = body(
            MemoriesInput,
            memories=({"text": each} if isinstance(each, str) else each for each in given),
            scope=scope,
            once=once,
        )
        call = Call("POST", "/v1/memories/batch", body=batch, held=BATCH_SECONDS, idempotency_key=idempotency_key)
        return ask(MemoriesReply, call)

    @action
    def assert_fact(
        self,
        subject: str,
        predicate: str,
        object: str,
        *,
        scope: str | None = None,
        occurred_at: str | date | None = None,
        author: str | None = None,
        source_id: str | None = None,
        tags: Sequence[str] | None = None,
        metadata: Mapping[str, object] | None = None,
        kind: Kind | None = None,
        importance: int = 3,
        confidence: float = 1,
        valence: Valence = "neutral",
        pinned: bool = False,
        open_item: bool = False,
        category: str | None = None,
        ongoing: bool | None = None,
        supersedes: str | Sequence[str] | None = None,
        auto_retire: bool = True,
        idempotency_key: str | None = None,
    ) -> Steps[MemoryReply]:
        """Store a memory that states exactly this fact. The predicate is in lower snake case, as in `works_at`."""
        fact = body(
            FactInput,
            subject=subject,
            predicate=predicate,
            object=object,
            scope=scope,
            occurred_at=occurred_at,
            author=author,
            source_id=source_id,
            tags=tags,
            metadata=metadata,
            kind=kind,
            importance=importance,
            confidence=confidence,
            valence=valence,
            pinned=pinned,
            open_item=open_item,
            category=category,
            ongoing=ongoing,
            supersedes=listed(supersedes),
            auto_retire=auto_retire,
        )
        return _judged("POST", "/v1/facts", fact, idempotency_key)

    @action
    def memory(self, id: str, *, known_at: str | date | None = None) -> Steps[Memory]:
        """A memory, current or not."""
        return ask(Memory, Call("GET", f"/v1/memories/{segment(id)}", {"known_at": known_at}))

    @listing
    def memories(
        self,
        *,
        scope: str | None = None,
        kind: Kind | None = None,
        category: str | None = None,
        unsorted: bool = False,
        deleted: bool = False,
        open_items: bool = False,
        archived: bool = False,
        as_of: str | date | None = None,
        known_at: str | date | None = None,
        include_retired: bool = False,
    ) -> Pages[Memory]:
        """The current memories, the most recently stored first. `deleted` and `archived` list those instead."""
        filters = {"scope": scope, "kind": kind, "category": category, "unsorted": unsorted, "deleted": deleted}
        filters |= {"open_items": open_items, "archived": archived or None}
        call = Call("GET", "/v1/memories", {**filters, **moment(as_of, known_at, include_retired)})
        return Pages(call, MemoryPage, lambda page: page.memories)

    @action
    def update(
        self,
        id: str,
        *,
        text: str | None = None,
        kind: Kind | None = None,
        importance: int | None = None,
        confidence: float | None = None,
        valence: Valence | None = None,
        pinned: bool | None = None,
        confirmed: bool | None = None,
        open_item: bool | None = None,
        ongoing: bool | None = None,
        occurred_at: str | date | None = None,
        category: str | EllipsisType | None = ...,
        tags: Sequence[str] | None = None,
        metadata: Mapping[str, object] | None = None,
    ) -> Steps[MemoryReply]:
        """Correct a memory, keeping its old version. `category=None` takes it out of its category."""
        fields = body(
            MemoryUpdate,
            text=text,
            kind=kind,
            importance=importance,
            confidence=confidence,
            valence=valence,
            pinned=pinned,
            confirmed=confirmed,
            open_item=open_item,
            ongoing=ongoing,
            occurred_at=occurred_at,
            category=clearable(category),
            tags=tags,
            metadata=metadata,
        )
        return _judged("PATCH", f"/v1/memories/{segment(id)}", fields)

    @action
    def confirm(self, id: str) -> Steps[Memory]:
        """Vouch for a memory, so that every new session is told of it."""
        return ask(Memory, Call("POST", f"/v1/memories/{segment(id)}/confirm"))

    @action
    def merge(self, ids: Iterable[str], *, text: str | None = None) -> Steps[MemoryReply]:
        """Make one memory of several. They are deleted, and can be restored."""
        return _judged("POST", "/v1/memories/merge", body(MergeInput, ids=listed(ids), text=text))

    @action
    def forget(self, id: str, *, erase: bool = False) -> Steps[None]:
        """Hide a memory from search. With `erase`, remove it for good."""
        yield from send(Call("DELETE", f"/v1/memories/{segment(id)}", {"erase": erase}))

    @action
    def restore(self, id: str) -> Steps[MemoryReply]:
        """Bring back a memory that was forgotten, but not erased."""
        return _judged("POST", f"/v1/memories/{segment(id)}/restore")

    @action
    def link(
        self, source: str, target: str, *, type: LinkType = "related_to", weight: float = 1, reason: str | None = None
    ) -> Steps[Link]:
        """Link one memory to another. `supersedes` retires the target, and `contradicts` opens a conflict."""
        link = body(LinkInput, target=target, type=type, weight=weight, reason=reason)
        return ask(Link, Call("POST", f"/v1/memories/{segment(source)}/links", body=link))

    @action
    def unlink(self, source: str, target: str, *, type: LinkType = "related_to") -> Steps[None]:
        """Remove a link that `link` made."""
        yield from send(Call("DELETE", f"/v1/memories/{segment(source)}/links", {"target": target, "type": type}))

    @action
    def links(self, id: str, *, known_at: str | date | None = None) -> Steps[list[Link]]:
        """The links from and to a memory, verdicts included."""
        reply = yield from ask(Links, Call("GET", f"/v1/memories/{segment(id)}/links", {"known_at": known_at}))
        return reply.links


def _judged(
    method: str, path: str, content: bytes | None = None, idempotency_key: str | None = None
) -> Steps[MemoryReply]:
    return ask(MemoryReply, Call(method, path, body=content, held=JUDGING_SECONDS, idempotency_key=idempotency_key))
