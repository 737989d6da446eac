"""Taking messages into a session's log: all of them, or those that a sync finds to be new."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC
from functools import partial

from everwas.days import stored_offset
from everwas.errors import Forbidden, InvalidInput
from everwas.models.sessions import AppendInput, Chat, MessageInput, MessagesReply, Sends, SessionEvent, SyncInput
from everwas.selection import PERSONAL_SCOPE
from everwas_graph import messages, outbox, receipts, records, sessions
from everwas_graph.handles import Tenant, Transaction
from everwas_graph.sessions import Head
from everwas_services.custody.resending import without_erased
from everwas_services.sessions.intake import Incoming, received, speakers
from everwas_services.sessions.pinning import Pins
from everwas_services.sessions.placing import LEFT_BEHIND, Placing
from everwas_services.sessions.revising import Moved, follow_branch, follow_in_personal_scope, moved_by
from everwas_services.timeline.facts import settle_facts


@dataclass(frozen=True)
class Manner:
    sends: Sends | None = None
    """None appends without a sync."""
    asking: bool = False
    after: str | None = None


@dataclass(frozen=True)
class _Taken:
    ids: list[str | None]
    stored: list[str]
    events: list[SessionEvent]
    moved: Moved | None


def append(tenant: Tenant, session: str, wanted: AppendInput) -> MessagesReply:
    return take(tenant, session, wanted, wanted.messages, Manner(after=wanted.after))[0]


def sync(tenant: Tenant, session: str, wanted: SyncInput) -> MessagesReply:
    return take(tenant, session, wanted, wanted.messages, Manner(wanted.sends))[0]


def take(
    tenant: Tenant, session: str, wanted: Chat, given: Sequence[MessageInput], manner: Manner
) -> tuple[MessagesReply, list[Incoming]]:
    """Also return each message with its record's id."""
    writer, apart = tenant.writer(wanted.scope), wanted.system is not None
    incoming = received(writer, session, wanted, given)
    # What is sure to be stored is redacted before the scope is locked.
    sure = [each.redacted for each in incoming] if manner.sends in (None, "new") else []

    def store(tx: Transaction) -> _Taken:
        placing = Placing(tx, sessions.get_or_new(tx, session), tenant.access.name)
        if placing.head.personal and not tenant.access.may_use(placing.head.personal):
            raise Forbidden("This session feeds a personal scope that this key may not use. Start another session.")
        if wanted.personal and tenant.access.may_use(PERSONAL_SCOPE):
            placing.head.personal = tenant.access.resolved(PERSONAL_SCOPE)
        events = _take(placing, incoming, manner, apart=apart)
        if events or not placing.head.events:
            sessions.save(tx, placing.head, events, [draft.id for draft in placing.drafts])
        return _Taken([each.id for each in incoming], [each.id for each in placing.drafts], events, moved_by(placing))

    taken = writer.transaction(lambda tx: receipts.once(tx, tenant.receipt, _Taken, partial(store, tx)))
    if taken.moved:
        writer.beside(taken.moved.scope).transaction(partial(follow_in_personal_scope, taken.moved))
    for each, id in zip(incoming, taken.ids, strict=True):
        each.id = id
    stored, found = set(taken.stored), Counter[str]()
    for _, counts in sure or [each.redacted for each in incoming if each.id in stored]:
        found += counts
    return MessagesReply(ids=taken.ids[apart:], appended=len(stored), redacted=found, events=taken.events), incoming


def _take(placing: Placing, incoming: Sequence[Incoming], manner: Manner, *, apart: bool) -> list[SessionEvent]:
    tx, head, events = placing.tx, placing.head, list[SessionEvent]()
    for each in incoming:
        each.id, each.repeats_an_id = None, False
    if manner.after and not _on_the_branch(tx, head, manner.after):
        return _take_aside(placing, incoming, manner.after)
    kept = [each for each in incoming if not (manner.sends and each.reading.ours)]
    pins = Pins.of(tx, head, kept, manner.sends, apart=apart)
    if manner.sends:
        placing.align([each for each in kept if not each.instructs], manner.sends, asking=manner.asking)
    fork = [head.last] if head.last else []
    run = placing.extend([each for each in kept if each.id is None], syncing=bool(manner.sends))
    if pins.apply(head):
        events.append(head.event(tx.now, "instructions_captured", messages=len(head.leading) + len(head.inline)))
    if changes := placing.changes():
        events.append(head.event(tx.now, "branch_started", messages=len(placing.left.keys() - placing.revived.keys())))
        records.amend(tx, changes)
        settle_facts(tx, list(changes))
        messages.cut_off(tx, [*fork, *(id for id in run if id in changes)])
        follow_branch(placing)
    if manner.sends not in (None, "new"):
        placing.drafts = without_erased(tx, head.erased, placing.drafts)
    events += _store(placing, incoming)
    records.chain(tx, [[*fork, *run]])
    if fork and (run or changes):
        # Their neighbours are part of what is indexed for them.
        before = [each.follows for each in messages.marks(tx, fork).values() if each.follows]
        outbox.owe(tx, [*fork, *before], ["index"], outbox.priority_for(len(run)))
    return events


def _on_the_branch(tx: Transaction, head: Head, id: str) -> bool:
    if id == head.last:
        return True
    if (mark := messages.turn_of(tx, head.id, id)) is None:
        raise InvalidInput("`after` is not the id of a turn in this session. It may have been cleared.")
    return mark.current


def _take_aside(placing: Placing, incoming: Sequence[Incoming], after: str) -> list[SessionEvent]:
    """A reply that comes after its question was edited away belongs with that question."""
    tx, head, last = placing.tx, placing.head, placing.head.last
    head.last = after
    placing.extend(incoming, syncing=False)
    ended = {"valid_from": tx.now, "valid_to": tx.now, "reason": LEFT_BEHIND}
    head.last, placing.drafts = last, [replace(each, more={**each.more, **ended}) for each in placing.drafts]
    return _store(placing, incoming)


def _store(placing: Placing, incoming: Sequence[Incoming]) -> list[SessionEvent]:
    tx, head, drafts = placing.tx, placing.head, placing.drafts
    if not drafts:
        return []
    said = max(min(draft.occurred_at or tx.now, tx.now) for draft in drafts)
    if head.created_at == tx.now or said >= head.active_at:
        head.active_at = said.astimezone(UTC)
        head.utc_offset = stored_offset(said, tx.utc_offset)
    head.held, head.written_at, head.format = head.held + len(drafts), tx.now, incoming[0].format
    sessions.add_speakers(tx, speakers(drafts, incoming))
    records.put(tx, drafts, outbox.priority_for(len(drafts)))
    return [head.event(tx.now, "messages_appended", messages=len(drafts))]
