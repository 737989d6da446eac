"""The client's methods for memories, their categories, their history and their conflicts."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from types import EllipsisType
from typing import Literal

from everwas.client.calls import (
    JUDGING_SECONDS,
    Call,
    Pages,
    Steps,
    action,
    as_list,
    body,
    body_from,
    clearable,
    fetch_reply,
    listing,
    moment,
    segment,
    send,
)
from everwas.models.base import Kind, Valence
from everwas.models.memories import (
    BATCH_SECONDS,
    Category,
    CategoryInput,
    CategoryPage,
    CategoryUpdate,
    FactInput,
    InvalidateInput,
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
    Queued,
    SortInput,
    SupersedeInput,
)
from everwas.models.records import Record
from everwas.models.timeline import (
    Change,
    ChangePage,
    CheckInput,
    CheckReply,
    Conflict,
    ConflictPage,
    History,
    ResolveInput,
    Rules,
    RulesUpdate,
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
        route_personal: bool = False,
        idempotency_key: str | None = None,
    ) -> Steps[MemoryReply]:
        """Store a memory, and retire what it replaces."""
        memory = body_from(MemoryInput, locals(), supersedes=as_list(supersedes))
        return _write_memory("POST", "/v1/memories", memory, idempotency_key)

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
        return fetch_reply(MemoriesReply, call)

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
        fact = body_from(FactInput, locals(), supersedes=as_list(supersedes))
        return _write_memory("POST", "/v1/facts", fact, idempotency_key)

    @action
    def memory(self, id: str, *, known_at: str | date | None = None) -> Steps[Memory]:
        """A memory, current or not."""
        return fetch_reply(Memory, Call("GET", f"/v1/memories/{segment(id)}", {"known_at": known_at}))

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
        fields = body_from(MemoryUpdate, locals(), category=clearable(category))
        return _write_memory("PATCH", f"/v1/memories/{segment(id)}", fields)

    @action
    def confirm(self, id: str) -> Steps[Memory]:
        """Vouch for a memory, so that every new session is told of it."""
        return fetch_reply(Memory, Call("POST", f"/v1/memories/{segment(id)}/confirm"))

    @action
    def merge(self, ids: Iterable[str], *, text: str | None = None) -> Steps[MemoryReply]:
        """Make one memory of several. They are deleted, and can be restored."""
        return _write_memory("POST", "/v1/memories/merge", body(MergeInput, ids=as_list(ids), text=text))

    @action
    def forget(self, id: str, *, erase: bool = False) -> Steps[None]:
        """Hide a memory from search. With `erase`, remove it for good."""
        yield from send(Call("DELETE", f"/v1/memories/{segment(id)}", {"erase": erase}))

    @action
    def restore(self, id: str) -> Steps[MemoryReply]:
        """Bring back a memory that was forgotten, but not erased."""
        return _write_memory("POST", f"/v1/memories/{segment(id)}/restore")

    @action
    def link(
        self, source: str, target: str, *, type: LinkType = "related_to", weight: float = 1, reason: str | None = None
    ) -> Steps[Link]:
        """Link one memory to another. `supersedes` retires the target, and `contradicts` opens a conflict."""
        link = body(LinkInput, target=target, type=type, weight=weight, reason=reason)
        return fetch_reply(Link, Call("POST", f"/v1/memories/{segment(source)}/links", body=link))

    @action
    def unlink(self, source: str, target: str, *, type: LinkType = "related_to") -> Steps[None]:
        """Remove a link that `link` made."""
        yield from send(Call("DELETE", f"/v1/memories/{segment(source)}/links", {"target": target, "type": type}))

    @action
    def links(self, id: str, *, known_at: str | date | None = None) -> Steps[list[Link]]:
        """The links from and to a memory, verdicts included."""
        reply = yield from fetch_reply(Links, Call("GET", f"/v1/memories/{segment(id)}/links", {"known_at": known_at}))
        return reply.links

    @action
    def check(
        self,
        text: str,
        *,
        scope: str | None = None,
        occurred_at: str | date | None = None,
        author: str | None = None,
        tags: Sequence[str] | None = None,
        metadata: Mapping[str, object] | None = None,
    ) -> Steps[CheckReply]:
        """What a statement would replace, repeat or contradict. Nothing is stored."""
        statement = body_from(CheckInput, locals())
        return fetch_reply(CheckReply, Call("POST", "/v1/memories/check", body=statement, held=JUDGING_SECONDS))

    @action
    def invalidate(self, id: str, *, at: str | date | None = None, reason: str | None = None) -> Steps[Memory]:
        """Retire a memory that has no successor, from `at` or from now."""
        ruling = body(InvalidateInput, at=at, reason=reason)
        return fetch_reply(Memory, Call("POST", f"/v1/memories/{segment(id)}/invalidate", body=ruling))

    @action
    def close_item(self, id: str, *, at: str | date | None = None, reason: str | None = None) -> Steps[Memory]:
        """Close an open item. `reinstate` opens it again."""
        ruling = body(InvalidateInput, at=at, reason=reason)
        return fetch_reply(Memory, Call("POST", f"/v1/memories/{segment(id)}/close", body=ruling))

    @action
    def supersede(self, id: str, *, by: str, reason: str | None = None) -> Steps[Memory]:
        """Retire a memory from when the memory `by` begins."""
        ruling = body(SupersedeInput, by=by, reason=reason)
        return fetch_reply(Memory, Call("POST", f"/v1/memories/{segment(id)}/supersede", body=ruling))

    @action
    def reinstate(self, id: str) -> Steps[Record]:
        """Undo whatever retired a memory, took it for a duplicate, or ended the facts of any record."""
        return fetch_reply(Record, Call("POST", f"/v1/records/{segment(id)}/reinstate"))

    @action
    def history(self, id: str) -> Steps[History]:
        """What a memory replaced and was replaced by, its versions and its duplicates."""
        return fetch_reply(History, Call("GET", f"/v1/memories/{segment(id)}/history"))

    @listing
    def changes(
        self,
        since: str | date,
        until: str | date | None = None,
        *,
        scope: str | None = None,
        axis: Literal["valid", "recorded"] = "valid",
        known_at: str | date | None = None,
    ) -> Pages[Change]:
        """The memories and facts that began or ended between two times, or with `recorded` that were written then."""
        call = Call(
            "GET", "/v1/changes", {"since": since, "until": until, "scope": scope, "axis": axis, "known_at": known_at}
        )
        return Pages(call, ChangePage, lambda page: page.changes)

    @listing
    def conflicts(
        self,
        *,
        scope: str | None = None,
        record: str | None = None,
        as_of: str | date | None = None,
        known_at: str | date | None = None,
        include_retired: bool = False,
    ) -> Pages[Conflict]:
        """The open conflicts, or those of one record."""
        call = Call(
            "GET", "/v1/conflicts", {"scope": scope, "record": record, **moment(as_of, known_at, include_retired)}
        )
        return Pages(call, ConflictPage, lambda page: page.conflicts)

    @action
    def resolve(
        self, id: str, *, keep: Literal["older", "newer", "both"], reason: str | None = None
    ) -> Steps[Conflict]:
        """Close a conflict. Keep one side and retire the other, or keep both."""
        ruling = body(ResolveInput, keep=keep, reason=reason)
        return fetch_reply(Conflict, Call("POST", f"/v1/conflicts/{segment(id)}/resolve", body=ruling))

    @action
    def rules(self, scope: str | None = None) -> Steps[Rules]:
        """How things retire in a scope, which is `default` unless given."""
        return fetch_reply(Rules, Call("GET", "/v1/rules", {"scope": scope}))

    @action
    def set_rules(
        self, *, scope: str | None = None, auto_retire: bool | None = None, single_valued: Sequence[str] | None = None
    ) -> Steps[Rules]:
        """Switch automatic retirement, or replace the list of predicates that have one value at a time."""
        rules = body(RulesUpdate, scope=scope, auto_retire=auto_retire, single_valued=single_valued)
        return fetch_reply(Rules, Call("PATCH", "/v1/rules", body=rules))

    @action
    def create_category(
        self, name: str, description: str, *, scope: str | None = None, icon: str | None = None
    ) -> Steps[Category]:
        """Make a category. New memories are sorted by its description; for stored ones, call `sort_memories`."""
        category = body(CategoryInput, name=name, description=description, scope=scope, icon=icon)
        return fetch_reply(Category, Call("POST", "/v1/categories", body=category))

    @listing
    def categories(self, scope: str | None = None) -> Pages[Category]:
        """The categories, each with its number of memories."""
        return Pages(Call("GET", "/v1/categories", {"scope": scope}), CategoryPage, lambda page: page.categories)

    @action
    def update_category(
        self, id: str, *, name: str | None = None, description: str | None = None, icon: str | EllipsisType | None = ...
    ) -> Steps[Category]:
        """Change a category. `icon=None` removes its icon."""
        fields = body(CategoryUpdate, name=name, description=description, icon=clearable(icon))
        return fetch_reply(Category, Call("PATCH", f"/v1/categories/{segment(id)}", body=fields))

    @action
    def delete_category(self, id: str) -> Steps[None]:
        """Delete a category. Its memories are kept, unsorted."""
        yield from send(Call("DELETE", f"/v1/categories/{segment(id)}"))

    @action
    def restore_category(self, id: str) -> Steps[Category]:
        """Undo a deletion. Its memories return to it, except those that have since been placed by hand."""
        return fetch_reply(Category, Call("POST", f"/v1/categories/{segment(id)}/restore"))

    @action
    def sort_memories(
        self, *, scope: str | None = None, which: Literal["unsorted", "automatic", "all"] = "unsorted"
    ) -> Steps[Queued]:
        """Sort a scope's memories again, in the background. `wait` returns once that is done."""
        return fetch_reply(Queued, Call("POST", "/v1/categories/sort", body=body(SortInput, scope=scope, which=which)))


def _write_memory(
    method: str, path: str, content: bytes | None = None, idempotency_key: str | None = None
) -> Steps[MemoryReply]:
    return fetch_reply(
        MemoryReply, Call(method, path, body=content, held=JUDGING_SECONDS, idempotency_key=idempotency_key)
    )
