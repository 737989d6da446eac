"""The client's methods for retirement, history and conflicts."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Literal

from everwas._client.binding import action, listing
from everwas._client.calls import (
    JUDGING_SECONDS,
    Call,
    Pages,
    Steps,
    ask,
    body,
    moment,
    segment,
)
from everwas._models.memories import InvalidateInput, Memory, SupersedeInput
from everwas._models.records import Record
from everwas._models.timeline import (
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


class Timeline:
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
        statement = body(
            CheckInput, text=text, scope=scope, occurred_at=occurred_at, author=author, tags=tags, metadata=metadata
        )
        return ask(CheckReply, Call("POST", "/v1/memories/check", body=statement, held=JUDGING_SECONDS))

    @action
    def invalidate(self, id: str, *, at: str | date | None = None, reason: str | None = None) -> Steps[Memory]:
        """Retire a memory that has no successor, from `at` or from now."""
        ruling = body(InvalidateInput, at=at, reason=reason)
        return ask(Memory, Call("POST", f"/v1/memories/{segment(id)}/invalidate", body=ruling))

    @action
    def close_item(self, id: str, *, at: str | date | None = None, reason: str | None = None) -> Steps[Memory]:
        """Close an open item. `reinstate` opens it again."""
        ruling = body(InvalidateInput, at=at, reason=reason)
        return ask(Memory, Call("POST", f"/v1/memories/{segment(id)}/close", body=ruling))

    @action
    def supersede(self, id: str, *, by: str, reason: str | None = None) -> Steps[Memory]:
        """Retire a memory from when the memory `by` begins."""
        ruling = body(SupersedeInput, by=by, reason=reason)
        return ask(Memory, Call("POST", f"/v1/memories/{segment(id)}/supersede", body=ruling))

    @action
    def reinstate(self, id: str) -> Steps[Record]:
        """Undo whatever retired a memory, took it for a duplicate, or ended the facts of any record."""
        return ask(Record, Call("POST", f"/v1/records/{segment(id)}/reinstate"))

    @action
    def history(self, id: str) -> Steps[History]:
        """What a memory replaced and was replaced by, its versions and its duplicates."""
        return ask(History, Call("GET", f"/v1/memories/{segment(id)}/history"))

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
        return ask(Conflict, Call("POST", f"/v1/conflicts/{segment(id)}/resolve", body=ruling))

    @action
    def rules(self, scope: str | None = None) -> Steps[Rules]:
        """How things retire in a scope, which is `default` unless given."""
        return ask(Rules, Call("GET", "/v1/rules", {"scope": scope}))

    @action
    def set_rules(
        self, *, scope: str | None = None, auto_retire: bool | None = None, single_valued: Sequence[str] | None = None
    ) -> Steps[Rules]:
        """Switch automatic retirement, or replace the list of predicates that have one value at a time."""
        rules = body(RulesUpdate, scope=scope, auto_retire=auto_retire, single_valued=single_valued)
        return ask(Rules, Call("PATCH", "/v1/rules", body=rules))
