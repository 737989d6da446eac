"""Takes a request's messages into a session's tree: which are known, which are new, and where they go."""

import json
import secrets
from collections import Counter
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC
from functools import cached_property, partial
from itertools import takewhile
from typing import Any, cast

from pydantic import JsonValue

from everwas.days import stored_offset
from everwas.errors import Forbidden, InvalidInput
from everwas.models.sessions import (
    AppendInput,
    Format,
    MessageInput,
    MessageOptions,
    MessagesReply,
    Sends,
    SessionEvent,
    SyncInput,
)
from everwas.selection import PERSONAL_SCOPE, digest
from everwas_graph import jobs, receipts, records
from everwas_graph.cypher import to_time
from everwas_graph.handles import Tenant, Transaction, Writer
from everwas_graph.records import Draft
from everwas_graph.sessions import handoffs, log
from everwas_graph.sessions.log import MessageKey, SessionState, Speaker
from everwas_pipelines import chat
from everwas_pipelines.chat.alignment import Alignment, Sent, align, is_history, same
from everwas_pipelines.chat.reading import parse
from everwas_pipelines.names import key_head, name_key
from everwas_services.memories.service import rejudge_around
from everwas_services.records.erasure import mask_erased_messages
from everwas_services.records.validity import update_fact_validity

# From the messages of a request to what the log needs to know of them.


_WORDS_COUNTED = 20


@dataclass(eq=False)
class IncomingMessage:
    """One message of a request. It is redacted only if it turns out to be new."""

    given: MessageInput
    format: Format
    reading: chat.Reading
    id: str | None = None
    repeats_an_id: bool = False
    """Whether it was passed over for having the `source_id` of another message."""

    @property
    def instructs(self) -> bool:
        return self.reading.role == "instructions"

    @cached_property
    def redacted(self) -> tuple[dict[str, JsonValue], Counter[str]]:
        return chat.redact_message(self.given._sent)

    @property
    def source_id(self) -> str | None:
        return self.given.source_id and cast(str, self.redacted[0]["source_id"])

    @cached_property
    def stored(self) -> chat.Reading:
        payload, found = self.redacted
        return chat.read(payload, self.format) if found else self.reading

    def fingerprint(self, known: Container[str] = ()) -> str:
        """That of its redacted form, as a hash of a password can be guessed. A `known` one needs no redacting."""
        return self.reading.fingerprint if self.reading.fingerprint in known else self.stored.fingerprint

    def sent(self, known: Container[str]) -> Sent:
        reading = self.reading
        words = len(reading.text.split(maxsplit=_WORDS_COUNTED))
        return Sent(self.fingerprint(known), self.source_id, reading.asks, words, reading.role == "assistant")

    def _loses_words(self) -> bool:
        payload, found = self.redacted
        return bool(found) and parse(payload, self.format).parts != parse(self.given._sent, self.format).parts

    def draft(self, head: SessionState, key_name: str, position: int, follows: str | None) -> Draft:
        payload = self.redacted[0]
        reading = self.stored
        fields = cast(dict[str, Any], payload)
        return Draft(
            id=cast(str, self.id),
            type="message",
            parent=head.id,
            text=reading.text,
            searchable=bool(reading.text.strip()) and not self.instructs,
            author=fields.get("author") or (self.given.role and fields.get("name")) or key_name,
            source_id=self.source_id,
            occurred_at=self.given.occurred_at,
            tags=fields.get("tags") or (),
            metadata=fields.get("metadata") or {},
            position=position,
            session=head.name,
            role=self.given.role if self.instructs else reading.role,
            format=self.format,
            payload=json.dumps(payload, ensure_ascii=False),
            more={
                "prints": [reading.fingerprint],
                "asks": None if self.instructs else reading.asks,
                "follows": follows,
                "has_context": bool(reading.context) or None,
                "redacted": self._loses_words() or None,
            },
        )


def received(
    writer: Writer, session: str, wanted: MessageOptions, messages: Sequence[MessageInput]
) -> list[IncomingMessage]:
    """The request's messages, after its `system` if it has one."""
    labelled = {f"messages.{n}": each for n, each in enumerate(messages)}
    if wanted.system is not None:
        labelled = {"system": MessageInput.model_validate({"role": "system", "content": wanted.system})} | labelled
    if format := wanted.format or chat.detect([each._sent for each in labelled.values()]):
        return _read(labelled, format)
    head = log.get_session(writer.reader(), log.session_id(writer.scope, session))
    try:
        return _read(labelled, head.format if head else "openai" if wanted.system is None else "anthropic")
    except InvalidInput:
        with suppress(InvalidInput):
            return _read(labelled, "openai")
        raise


def speakers(drafts: Sequence[Draft], messages: Sequence[IncomingMessage]) -> list[Speaker]:
    """People are asked about by their whole name or their first."""
    named = {each.id for each in messages if each.given.author or (each.given.role and each.given.name)}
    found = []
    for name in sorted({draft.author for draft in drafts if draft.id in named and draft.role in ("user", "assistant")}):
        key = name_key(name)
        first = key.split(" ")[0]
        keys = {key, first} if len(first) > 2 and first.isalpha() else {key}
        found += [Speaker(key_head(each), each, name) for each in sorted(keys) if each]
    return found


def _read(labelled: dict[str, MessageInput], format: Format) -> list[IncomingMessage]:
    for label, message in labelled.items():
        try:
            chat.check(message._sent, format)
        except InvalidInput as error:
            raise InvalidInput(f"{label}: {error}") from None
    return [IncomingMessage(each, format, chat.read(each._sent, format)) for each in labelled.values()]


# Where a request's messages go in a session's tree: which are known, which are new, and which are left behind.


_NEAR = 200
"""A sync first looks at this many more of the latest turns than it was sent, so its cost does not grow with the log."""
_OPENING = 50

LEFT_BEHIND = "The chat went on along another branch."


@dataclass
class Placing:
    """It reads the log and moves `head`, and leaves the writing to its caller."""

    tx: Transaction
    head: SessionState
    key_name: str
    drafts: list[Draft] = field(default_factory=list)
    left: dict[str, MessageKey] = field(default_factory=dict)
    revived: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The changes to the messages that come back to the current branch."""

    def changes(self) -> dict[str, dict[str, Any]]:
        # An edit is a correction: the old turn never held, so its facts end no others.
        ended = {id: {"valid_to": to_time(each.valid_from), "reason": LEFT_BEHIND} for id, each in self.left.items()}
        return ended | self.revived

    def align(self, turns: Sequence[IncomingMessage], sends: Sends, *, asking: bool) -> None:
        """Give the turns that are already on the branch their ids, and leave behind what they do not lead to."""
        if (sends == "new" and not asking) or not (turns and self.head.last):
            return
        branch, alignment = self._compare(turns, sends, asking)
        for turn, place in zip(turns, alignment.matched, strict=False):
            turn.id = branch[place].id
        if any(each.reading.asks for each in turns[len(alignment.matched) :]):
            self.head.sent_history = (is_history(alignment, branch) and not branch[0].follows) or None
        if left := branch[alignment.kept :]:
            self.head.last, self.head.branched, self.left = left[0].follows, True, {each.id: each for each in left}

    def extend(self, new: Sequence[IncomingMessage], *, syncing: bool) -> list[str]:
        """Draft the messages that are not stored yet. Return the ids of the turns that extend the branch."""
        head, names = self.head, [id for each in new if each.source_id for id in self._names(each)]
        known, placed, follows = (
            log.message_keys(self.tx, names),
            dict[str, tuple[IncomingMessage, str | None]](),
            head.last,
        )
        for each in new:
            if each.source_id:
                each.id = self._named(each, known, placed, syncing=syncing)
            else:
                # An id that follows from the turn before lets a branch that was left behind be known again.
                each.id = secrets.token_hex(12) if each.instructs else self._id(follows, each.fingerprint())
            old = known.get(each.id)
            stays = old and (self._is_current(old) or not (syncing or old.follows == follows))
            if not (stays or each.id in placed):
                placed[each.id] = each, None if each.instructs else follows
                follows = follows if each.instructs else each.id
        if head.branched:
            known |= log.message_keys(self.tx, [*placed, head.last or ""])
        self._draft(list(placed.values()), known)
        head.last = follows
        return [id for id, (each, _) in placed.items() if not each.instructs]

    def _compare(
        self, turns: Sequence[IncomingMessage], sends: Sends, asking: bool
    ) -> tuple[list[MessageKey], Alignment]:
        head = self.head

        def compared(branch: list[MessageKey], *, whole: bool = True) -> tuple[list[MessageKey], Alignment]:
            known = {print for each in branch for print in each.prints}
            sent = [each.sent(known) for each in turns]
            return branch, align(branch, sent, sends, whole=whole, asking=asking, sent_history=bool(head.sent_history))

        end, opening = log.branch(self.tx, head.id, head.start, 2 * len(turns) + _NEAR, _OPENING)
        _, near = compared(end, whole=not opening)
        if not opening or sends == "new":
            return end, near
        is_rooted = same(turns[0].sent(opening[0].prints), opening[0])
        if sends == "auto" and (len(turns) < 3 or (near.matched and not is_rooted)):
            return end, near
        if sends == "auto" and is_rooted:
            # Fixed examples and the latest turns need nothing of what lies between them.
            both, found = compared(opening + end)
            if found.kept == len(both):
                return both, found
        return compared(log.branch(self.tx, head.id, head.start, head.length)[0])

    def _names(self, message: IncomingMessage) -> tuple[str, str]:
        """The id of the first message with its `source_id`, and its own if it is a later wording."""
        return self._id("named", message.source_id), self._id("named", message.source_id, message.fingerprint())

    def _named(
        self,
        message: IncomingMessage,
        known: dict[str, MessageKey],
        placed: dict[str, tuple[IncomingMessage, str | None]],
        *,
        syncing: bool,
    ) -> str:
        first, reworded = self._names(message)
        old = known.get(first)
        prints = [placed[first][0].fingerprint()] if first in placed else old.prints if old else None
        if prints is None or message.fingerprint(prints) in prints:
            return first
        if syncing or (old and not self._is_current(old)):
            return reworded
        message.repeats_an_id = True
        return first

    def _is_current(self, mark: MessageKey) -> bool:
        return mark.current and mark.id not in self.left

    def _draft(self, placed: Sequence[tuple[IncomingMessage, str | None]], known: dict[str, MessageKey]) -> None:
        head = self.head
        reached = known[head.last].position if head.last in known else -1
        for each, follows in placed:
            if (old := known.get(cast(str, each.id))) is None:
                self.drafts.append(each.draft(head, self.key_name, head.length, follows))
                position = head.length
            else:
                position = old.position if old.position > reached else head.length
                self.revived[old.id] = {"valid_to": None, "reason": None, "position": position, "follows": follows}
            head.length = max(head.length, position + 1)
            reached = reached if each.instructs else position

    def _id(self, *parts: str | None) -> str:
        return digest("message", self.head.id, self.head.clears, *parts)


# Which of a session's instructions are in force.


@dataclass(frozen=True)
class Pins:
    """A request's instructions. Those of a sync take the place of those in force, and appended ones add to them."""

    given: list[IncomingMessage]
    leading: list[IncomingMessage]
    in_force: dict[str, list[str]]
    """Their fingerprints, by id."""
    sends: Sends | None
    replacing: bool

    @classmethod
    def of(
        cls,
        tx: Transaction,
        head: SessionState,
        incoming: Sequence[IncomingMessage],
        sends: Sends | None,
        *,
        apart: bool,
    ) -> "Pins":
        """`apart` says that the first came as the request's `system`. Those already in force are given their ids."""
        given, replacing = [each for each in incoming if each.instructs], apart or sends is not None
        leading = list(takewhile(lambda each: each.instructs, incoming)) if replacing or not head.last else []
        marks = log.message_keys(tx, [*head.leading, *head.inline]) if given else {}
        by_print = {each: id for id, mark in marks.items() for each in mark.prints}
        for each in given if sends else given[:apart]:
            each.id = by_print.get(each.fingerprint(by_print))
        return cls(given, leading, {id: mark.prints for id, mark in marks.items()}, sends, replacing)

    def apply(self, head: SessionState) -> bool:
        """Call it once all have ids. Return whether anything changed."""
        before = head.leading, head.inline
        leading = [] if self.sends == "all" or (self.replacing and self.leading) else [*head.leading]
        inline = [] if self.sends == "all" or (self.sends and self.given) else [*head.inline]
        prints = {each for id in (*leading, *inline) for each in self.in_force.get(id, ())}
        known = {each for prints in self.in_force.values() for each in prints}
        for each in self.given:
            if (print := each.fingerprint(known)) not in prints and not each.repeats_an_id:
                prints.add(print)
                (leading if each in self.leading else inline).append(cast(str, each.id))
        head.leading, head.inline = leading, inline
        return before != (leading, inline)


# Keeps what was distilled from a session true to its current branch.


@dataclass(frozen=True)
class Moved:
    """The turns that left or rejoined the branch of a session which feeds a personal scope."""

    scope: str
    session: str
    left: list[str]
    revived: list[str]


def follow_branch(placing: Placing) -> None:
    """Withdraw what came from the turns left behind, and have the session distilled again where it has changed."""
    tx, head = placing.tx, placing.head
    left = [each for id, each in placing.left.items() if each.position < head.harvested and id not in placing.revived]
    back = [each["position"] for id, each in placing.revived.items() if id not in placing.left]
    if withdrawn := handoffs.withdraw_distilled(tx, head.id, [each.id for each in left]):
        records.retract(tx, withdrawn, "live")
        rejudge_around(tx, withdrawn)
    # Regenerating an answer that yielded nothing is not worth the work.
    changed = [each.position for each in left if withdrawn or each.asks] + [n for n in back if n < head.harvested]
    if changed:
        head.harvested, head.distilled, head.outdated, head.written_at = min(changed), head.start, True, tx.now


def moved_by(placing: Placing) -> Moved | None:
    head = placing.head
    if not head.personal or head.personal == head.scope or not (placing.left or placing.revived):
        return None
    left = [id for id in placing.left if id not in placing.revived]
    return Moved(head.personal, head.name, left, list(placing.revived))


def follow_in_personal_scope(moved: Moved, tx: Transaction) -> None:
    """Withdraw the preferences that came from the turns left behind, and bring back those of the revived ones."""
    withdrawn, back = handoffs.personal_memories(tx, moved.session, moved.left, moved.revived, LEFT_BEHIND)
    records.amend(tx, {id: {"reason": LEFT_BEHIND} for id in withdrawn})
    records.retract(tx, withdrawn, "live")
    records.amend(tx, {id: {"retracted_at": None, "reason": None} for id in back})
    if withdrawn or back:
        rejudge_around(tx, withdrawn + back)


# Taking messages into a session's log: all of them, or those that a sync finds to be new.


@dataclass(frozen=True)
class LogMode:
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
    return log_messages(tenant, session, wanted, wanted.messages, LogMode(after=wanted.after))[0]


def sync(tenant: Tenant, session: str, wanted: SyncInput) -> MessagesReply:
    return log_messages(tenant, session, wanted, wanted.messages, LogMode(wanted.sends))[0]


def log_messages(
    tenant: Tenant, session: str, wanted: MessageOptions, given: Sequence[MessageInput], manner: LogMode
) -> tuple[MessagesReply, list[IncomingMessage]]:
    """Also return each message with its record's id."""
    writer, apart = tenant.writer(wanted.scope), wanted.system is not None
    incoming = received(writer, session, wanted, given)
    # What is sure to be stored is redacted before the scope is locked.
    sure = [each.redacted for each in incoming] if manner.sends in (None, "new") else []

    def store(tx: Transaction) -> _Taken:
        placing = Placing(tx, log.get_or_new_session(tx, session), tenant.access.name)
        if placing.head.personal and not tenant.access.may_use(placing.head.personal):
            raise Forbidden("This session feeds a personal scope that this key may not use. Start another session.")
        if wanted.personal and tenant.access.may_use(PERSONAL_SCOPE):
            placing.head.personal = tenant.access.resolved(PERSONAL_SCOPE)
        events = _take(placing, incoming, manner, apart=apart)
        if events or not placing.head.events:
            log.save(tx, placing.head, events, [draft.id for draft in placing.drafts])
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


def _take(placing: Placing, incoming: Sequence[IncomingMessage], manner: LogMode, *, apart: bool) -> list[SessionEvent]:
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
        update_fact_validity(tx, list(changes))
        log.unlink_turns(tx, [*fork, *(id for id in run if id in changes)])
        follow_branch(placing)
    if manner.sends not in (None, "new"):
        placing.drafts = mask_erased_messages(tx, head.erased, placing.drafts)
    events += _store(placing, incoming)
    records.chain(tx, [[*fork, *run]])
    if fork and (run or changes):
        # Their neighbours are part of what is indexed for them.
        before = [each.follows for each in log.message_keys(tx, fork).values() if each.follows]
        jobs.enqueue(tx, [*fork, *before], ["index"], jobs.priority_for(len(run)))
    return events


def _on_the_branch(tx: Transaction, head: SessionState, id: str) -> bool:
    if id == head.last:
        return True
    if (mark := log.turn_key(tx, head.id, id)) is None:
        raise InvalidInput("`after` is not the id of a turn in this session. It may have been cleared.")
    return mark.current


def _take_aside(placing: Placing, incoming: Sequence[IncomingMessage], after: str) -> list[SessionEvent]:
    """A reply that comes after its question was edited away belongs with that question."""
    tx, head, last = placing.tx, placing.head, placing.head.last
    head.last = after
    placing.extend(incoming, syncing=False)
    ended = {"valid_from": tx.now, "valid_to": tx.now, "reason": LEFT_BEHIND}
    head.last, placing.drafts = last, [replace(each, more={**each.more, **ended}) for each in placing.drafts]
    return _store(placing, incoming)


def _store(placing: Placing, incoming: Sequence[IncomingMessage]) -> list[SessionEvent]:
    tx, head, drafts = placing.tx, placing.head, placing.drafts
    if not drafts:
        return []
    said = max(min(draft.occurred_at or tx.now, tx.now) for draft in drafts)
    if head.created_at == tx.now or said >= head.active_at:
        head.active_at = said.astimezone(UTC)
        head.utc_offset = stored_offset(said, tx.utc_offset)
    head.held, head.written_at, head.format = head.held + len(drafts), tx.now, incoming[0].format
    log.add_speakers(tx, speakers(drafts, incoming))
    records.put(tx, drafts, jobs.priority_for(len(drafts)))
    return [head.event(tx.now, "messages_appended", messages=len(drafts))]


# Reads again the messages in the Responses shape that were logged under another format, and so with no text.


def reread(session: str, tx: Transaction) -> None:
    """Make them searchable, and have the session distilled again from the first of them."""
    found = list(filter(_is_valid, log.misread_messages(tx, session)))
    if not (found and (head := log.get_session(tx, session))):
        return
    changes = {}
    for said in found:
        reading = chat.read(said.message, "responses")
        is_turn = reading.role != "instructions"
        changes[said.id] = {
            "format": "responses",
            "text": reading.text,
            "searchable": is_turn and bool(reading.text),
            "asks": reading.asks if is_turn else None,
            "prints": [reading.fingerprint],
        }
    records.amend(tx, changes)
    head.format = "responses"
    head.harvested = min(head.harvested, max(found[0].position, head.start))
    head.distilled = min(head.distilled, head.harvested)
    head.written_at = tx.now
    log.save(tx, head)


def _is_valid(said: log.LoggedMessage) -> bool:
    try:
        chat.check(said.message, "responses")
    except InvalidInput:
        return False
    return True
