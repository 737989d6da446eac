"""Takes a request's messages into a session's tree: which are known, which are new, and which are left behind."""

import secrets
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC
from functools import cached_property, partial
from itertools import takewhile
from typing import Any, NamedTuple, cast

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
from everwas_graph.handles import Reader, Tenant, Transaction
from everwas_graph.records import Draft
from everwas_graph.sessions import handoffs, log
from everwas_graph.sessions.log import MessageKey, SessionState, Speaker
from everwas_pipelines import chat
from everwas_pipelines.chat.alignment import Alignment, Sent, align, is_history, same
from everwas_pipelines.chat.reading import parse
from everwas_pipelines.names import key_head, name_key
from everwas_services.records.erasure import mask_erased_messages
from everwas_services.records.redaction import RedactedMessage, Redactor
from everwas_services.records.validity import rejudge_around, update_fact_validity
from everwas_services.records.write import Write, write

LEFT_BEHIND = "The chat went on along another branch."

_RECENT_TURNS = 200
"""A sync first looks at this many more of the latest turns than it was sent, so its cost does not grow with the log."""
_OPENING_TURNS = 50
_WORDS_COUNTED = 20


@dataclass(frozen=True)
class LogMode:
    """How a request's messages relate to those in the log."""

    sends: Sends | None = None
    """None appends without a sync."""
    asking: bool = False
    """Whether a prompt is wanted for them."""
    after: str | None = None
    """The id of the turn that they answer."""

    @property
    def repeats_history(self) -> bool:
        """Whether some of them may have been logged already."""
        return self.sends not in (None, "new")


@dataclass(eq=False)
class IncomingMessage:
    """One message of a request. A sync sends the whole history each time, so it is redacted only when needed."""

    given: MessageInput
    format: Format
    reading: chat.Reading
    redactor: Redactor
    id: str | None = None
    repeats_an_id: bool = False
    """Whether it was passed over for having the `source_id` of another message."""

    @property
    def is_instruction(self) -> bool:
        return self.reading.role == "instructions"

    @cached_property
    def redacted(self) -> RedactedMessage:
        return self.redactor.message(self.given._sent, self.format, self.reading)

    @property
    def source_id(self) -> str | None:
        return self.given.source_id and cast(str, self.redacted.fields["source_id"])

    def fingerprint(self, known: Container[str] = ()) -> str:
        """The redacted message's fingerprint, as a password's hash can be guessed. A `known` one is clean."""
        return self.reading.fingerprint if self.reading.fingerprint in known else self.redacted.reading.fingerprint

    def as_sent(self, known: Container[str]) -> Sent:
        """What aligning needs to know of it."""
        words = len(self.reading.text.split(maxsplit=_WORDS_COUNTED))
        return Sent(self.fingerprint(known), self.source_id, self.reading.asks, words, self.reading.role == "assistant")

    def draft(self, state: SessionState, key_name: str, position: int, follows: str | None) -> Draft:
        """The message's record, at this place in the session. `key_name` is the author if it names none."""
        reading = self.redacted.reading
        fields = cast(dict[str, Any], self.redacted.fields)
        return Draft(
            id=cast(str, self.id),
            type="message",
            parent=state.id,
            text=reading.text,
            searchable=bool(reading.text.strip()) and not self.is_instruction,
            author=fields.get("author") or (self.given.role and fields.get("name")) or key_name,
            source_id=self.source_id,
            occurred_at=self.given.occurred_at,
            tags=fields.get("tags") or (),
            metadata=fields.get("metadata") or {},
            position=position,
            session=state.name,
            role=self.given.role if self.is_instruction else reading.role,
            format=self.format,
            payload=self.redacted.payload,
            more={
                "prints": [reading.fingerprint],
                "asks": None if self.is_instruction else reading.asks,
                "follows": follows,
                "has_context": bool(reading.context) or None,
                "redacted": self._loses_words() or None,
            },
        )

    def _loses_words(self) -> bool:
        """Whether redacting changes its content, and not just its tags or metadata."""
        if not self.redacted.found:
            return False
        return parse(self.redacted.fields, self.format).parts != parse(self.given._sent, self.format).parts


def append(tenant: Tenant, session: str, request: AppendInput) -> MessagesReply:
    """Log all of a request's messages."""
    return log_messages(tenant, session, request, request.messages, LogMode(after=request.after))[0]


def sync(tenant: Tenant, session: str, request: SyncInput) -> MessagesReply:
    """Log those of a request's messages that are new."""
    return log_messages(tenant, session, request, request.messages, LogMode(request.sends))[0]


def log_messages(
    tenant: Tenant, session: str, options: MessageOptions, messages: Sequence[MessageInput], mode: LogMode
) -> tuple[MessagesReply, list[IncomingMessage]]:
    """Take messages into a session's log. Also return each one with its record's id."""
    writer = tenant.writer(options.scope)
    session_id = log.session_id(writer.scope, session)
    redactor = Redactor()
    has_system = options.system is not None
    incoming = _parse(writer.reader(), session_id, options, messages, redactor)
    redacted = [each.redacted for each in _likely_new(writer.reader(), session_id, incoming, mode)]

    def store(tx: Write) -> _Logged:
        state = log.get_or_new_session(tx, session)
        if state.personal and not tenant.access.may_use(state.personal):
            raise Forbidden("This session feeds a personal scope that this key may not use. Start another session.")
        if options.personal and tenant.access.may_use(PERSONAL_SCOPE):
            state.personal = tenant.access.resolved(PERSONAL_SCOPE)
        placement = _Placement(tx, state, tenant.access.name)
        events = _log(placement, incoming, mode, has_system=has_system)
        stored = [draft.id for draft in placement.drafts]
        if events or not state.events:
            log.save(tx, state, events, stored)
        return _Logged([each.id for each in incoming], stored, events, _branch_change(placement))

    logged = write(writer, lambda tx: receipts.once(tx, tenant.receipt, _Logged, partial(store, tx)), redactor)
    if logged.moved:
        writer.for_scope(logged.moved.scope).transaction(partial(_update_personal_memories, logged.moved))
    for each, id in zip(incoming, logged.ids, strict=True):
        each.id = id
    stored = set(logged.stored)
    if mode.repeats_history:
        redacted = [each.redacted for each in incoming if each.id in stored]
    found = sum((each.found for each in redacted), Counter[str]())
    ids = logged.ids[1:] if has_system else logged.ids
    return MessagesReply(ids=ids, appended=len(stored), redacted=found, events=logged.events), incoming


def reread(session: str, tx: Write) -> None:
    """Mend the messages in the Responses shape that an earlier release logged under another format.

    They had no text. They become searchable, and the session is distilled again from the first of them.
    """
    misread = [each for each in log.misread_messages(tx, session) if _is_responses_item(each)]
    state = log.get_session(tx, session) if misread else None
    if state is None:
        return
    changes = {}
    for message in misread:
        reading = chat.read(message.message, "responses")
        is_turn = reading.role != "instructions"
        changes[message.id] = {
            "format": "responses",
            "text": reading.text,
            "searchable": is_turn and bool(reading.text),
            "asks": reading.asks if is_turn else None,
            "prints": [reading.fingerprint],
        }
    tx.edit(changes)
    state.format = "responses"
    state.read_to = min(state.read_to, misread[0].position)
    state.distilled = min(state.distilled, max(misread[0].position, state.start))
    state.written_at = tx.now
    log.save(tx, state)


# Before the lock: parsing and redacting


def _parse(
    reader: Reader, session_id: str, options: MessageOptions, messages: Sequence[MessageInput], redactor: Redactor
) -> list[IncomingMessage]:
    """The request's messages, after its `system` if it has one. With no format to go by, the session's is tried."""
    by_path = {f"messages.{n}": each for n, each in enumerate(messages)}
    if options.system is not None:
        by_path = {"system": MessageInput.model_validate({"role": "system", "content": options.system})} | by_path

    def parse_as(format: Format) -> list[IncomingMessage]:
        for path, message in by_path.items():
            try:
                chat.check(message._sent, format)
            except InvalidInput as error:
                raise InvalidInput(f"{path}: {error}") from None
        return [IncomingMessage(each, format, chat.read(each._sent, format), redactor) for each in by_path.values()]

    if format := options.format or chat.detect([each._sent for each in by_path.values()]):
        return parse_as(format)
    default: Format = "openai" if options.system is None else "anthropic"
    state = log.get_session(reader, session_id)
    try:
        return parse_as(state.format if state else default)
    except InvalidInput:
        with suppress(InvalidInput):
            return parse_as("openai")
        raise


def _likely_new(
    reader: Reader, session_id: str, incoming: Sequence[IncomingMessage], mode: LogMode
) -> Sequence[IncomingMessage]:
    """The messages to redact before the scope is locked. The rest are in the log as they are, so need no redacting."""
    if not mode.repeats_history:
        return incoming
    known = records.latest_fingerprints(reader, session_id, 2 * len(incoming) + _RECENT_TURNS)
    return [each for each in incoming if each.given.source_id or each.reading.fingerprint not in known]


def _is_responses_item(message: log.LoggedMessage) -> bool:
    try:
        chat.check(message.message, "responses")
    except InvalidInput:
        return False
    return True


# Where the messages go in the session's tree


class _Placed(NamedTuple):
    message: IncomingMessage
    follows: str | None


@dataclass
class _Placement:
    """Works out where messages go. It reads the log and changes `state`, and leaves the writing to its caller."""

    tx: Write
    state: SessionState
    key_name: str
    drafts: list[Draft] = field(default_factory=list)
    left: dict[str, MessageKey] = field(default_factory=dict)
    """The turns that leave the current branch."""
    revived: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The changes to the messages that come back to it."""

    def changes(self) -> dict[str, dict[str, Any]]:
        """The changes to stored messages, by id."""
        # An edit is a correction: the old turn never held, so its facts end no others.
        ended = {id: {"valid_to": to_time(each.valid_from), "reason": LEFT_BEHIND} for id, each in self.left.items()}
        return ended | self.revived

    def align(self, turns: Sequence[IncomingMessage], sends: Sends, *, asking: bool) -> None:
        """Give the turns that are already on the branch their ids, and leave behind what they do not lead to."""
        state = self.state
        if (sends == "new" and not asking) or not (turns and state.last):
            return
        branch, alignment = self._compare(turns, sends, asking)
        for turn, place in zip(turns, alignment.matched, strict=False):
            turn.id = branch[place].id
        if any(each.reading.asks for each in turns[len(alignment.matched) :]):
            state.sent_history = (is_history(alignment, branch) and not branch[0].follows) or None
        if left := branch[alignment.kept :]:
            self.left = {each.id: each for each in left}
            state.last = left[0].follows
            state.branched = True

    def extend(self, new: Sequence[IncomingMessage], *, syncing: bool) -> list[str]:
        """Draft the messages that are not stored yet. Return the ids of the turns that extend the branch."""
        known = log.message_keys(self.tx, [id for each in new if each.source_id for id in self._named_ids(each)])
        placed: dict[str, _Placed] = {}
        follows = self.state.last
        for each in new:
            if each.source_id:
                each.id = self._id_by_source(each, known, placed, syncing=syncing)
            elif each.is_instruction:
                each.id = secrets.token_hex(12)
            else:
                # An id that follows from the turn before lets a branch that was left behind be known again.
                each.id = self._id(follows, each.fingerprint())
            old = known.get(each.id)
            stays_put = old and (self._is_current(old) or not (syncing or old.follows == follows))
            if stays_put or each.id in placed:
                continue
            if each.is_instruction:
                placed[each.id] = _Placed(each, None)
            else:
                placed[each.id] = _Placed(each, follows)
                follows = each.id
        if self.state.branched:
            known |= log.message_keys(self.tx, [*placed, self.state.last or ""])
        self._draft_or_revive(placed, known)
        self.state.last = follows
        return [id for id, each in placed.items() if not each.message.is_instruction]

    def _compare(
        self, turns: Sequence[IncomingMessage], sends: Sends, asking: bool
    ) -> tuple[list[MessageKey], Alignment]:
        """Align the turns with as little of the branch as will do, and return that part with the result."""
        state = self.state

        def aligned(branch: list[MessageKey], *, whole: bool = True) -> Alignment:
            known = {fingerprint for each in branch for fingerprint in each.prints}
            sent = [each.as_sent(known) for each in turns]
            return align(branch, sent, sends, whole=whole, asking=asking, sent_history=bool(state.sent_history))

        recent, opening = log.branch(self.tx, state.id, state.start, 2 * len(turns) + _RECENT_TURNS, _OPENING_TURNS)
        alignment = aligned(recent, whole=not opening)
        if not opening or sends == "new":
            return recent, alignment
        starts_alike = same(turns[0].as_sent(opening[0].prints), opening[0])
        if sends == "auto" and (len(turns) < 3 or (alignment.matched and not starts_alike)):
            return recent, alignment
        if sends == "auto" and starts_alike:
            # Fixed examples and the latest turns need nothing of what lies between them.
            both_ends = opening + recent
            alignment = aligned(both_ends)
            if alignment.kept == len(both_ends):
                return both_ends, alignment
        whole_branch, _ = log.branch(self.tx, state.id, state.start, state.length)
        return whole_branch, aligned(whole_branch)

    def _named_ids(self, message: IncomingMessage) -> tuple[str, str]:
        """The id of the first message with its `source_id`, and its own if it is a later wording."""
        return self._id("named", message.source_id), self._id("named", message.source_id, message.fingerprint())

    def _id_by_source(
        self, message: IncomingMessage, known: Mapping[str, MessageKey], placed: Mapping[str, _Placed], *, syncing: bool
    ) -> str:
        first, reworded = self._named_ids(message)
        old = known.get(first)
        if first in placed:
            fingerprints = [placed[first].message.fingerprint()]
        elif old:
            fingerprints = old.prints
        else:
            return first
        if message.fingerprint(fingerprints) in fingerprints:
            return first
        if syncing or (old and not self._is_current(old)):
            return reworded
        message.repeats_an_id = True
        return first

    def _is_current(self, key: MessageKey) -> bool:
        return key.current and key.id not in self.left

    def _draft_or_revive(self, placed: Mapping[str, _Placed], known: Mapping[str, MessageKey]) -> None:
        """Positions must rise along the branch, so a revived message may need a new one."""
        state = self.state
        reached = known[state.last].position if state.last and state.last in known else -1
        for id, (message, follows) in placed.items():
            old = known.get(id)
            position = old.position if old and old.position > reached else state.length
            if old:
                self.revived[id] = {"valid_to": None, "reason": None, "position": position, "follows": follows}
            else:
                self.drafts.append(message.draft(state, self.key_name, position, follows))
            state.length = max(state.length, position + 1)
            if not message.is_instruction:
                reached = position

    def _id(self, *parts: str | None) -> str:
        return digest("message", self.state.id, self.state.clears, *parts)


@dataclass(frozen=True)
class _Instructions:
    """A request's instructions. Those of a sync take the place of those in force, and appended ones add to them."""

    given: list[IncomingMessage]
    leading: list[IncomingMessage]
    in_force: dict[str, list[str]]
    """The fingerprints of the instructions in force, by id."""
    sends: Sends | None
    replacing: bool

    @classmethod
    def of(
        cls, placement: _Placement, incoming: Sequence[IncomingMessage], sends: Sends | None, *, has_system: bool
    ) -> "_Instructions":
        """Find the request's instructions, and give those that are already in force their ids."""
        state = placement.state
        given = [each for each in incoming if each.is_instruction]
        replacing = has_system or sends is not None
        leading = list(takewhile(lambda each: each.is_instruction, incoming)) if replacing or not state.last else []
        keys = log.message_keys(placement.tx, [*state.leading, *state.inline]) if given else {}
        ids = {fingerprint: id for id, key in keys.items() for fingerprint in key.prints}
        # An append repeats none, except for its `system`, which comes first.
        for each in given if sends else given[: int(has_system)]:
            each.id = ids.get(each.fingerprint(ids))
        return cls(given, leading, {id: key.prints for id, key in keys.items()}, sends, replacing)

    def apply(self, state: SessionState) -> bool:
        """Put them in force, once all have ids. Return whether anything changed."""
        leading = [] if self.sends == "all" or (self.replacing and self.leading) else list(state.leading)
        inline = [] if self.sends == "all" or (self.sends and self.given) else list(state.inline)
        kept = {fingerprint for id in (*leading, *inline) for fingerprint in self.in_force.get(id, ())}
        known = {fingerprint for fingerprints in self.in_force.values() for fingerprint in fingerprints}
        for each in self.given:
            fingerprint = each.fingerprint(known)
            if fingerprint not in kept and not each.repeats_an_id:
                kept.add(fingerprint)
                (leading if each in self.leading else inline).append(cast(str, each.id))
        changed = leading != state.leading or inline != state.inline
        state.leading = leading
        state.inline = inline
        return changed


# Under the lock: storing


@dataclass(frozen=True)
class _BranchChange:
    """The turns that left or rejoined the branch of a session which feeds a personal scope."""

    scope: str
    session: str
    left: list[str]
    revived: list[str]


@dataclass(frozen=True)
class _Logged:
    """What a request did. Its receipt keeps this, so the fields' names are stored data."""

    ids: list[str | None]
    stored: list[str]
    events: list[SessionEvent]
    moved: _BranchChange | None


def _log(
    placement: _Placement, incoming: Sequence[IncomingMessage], mode: LogMode, *, has_system: bool
) -> list[SessionEvent]:
    tx = placement.tx
    state = placement.state
    for each in incoming:
        # The transaction may be a retry.
        each.id = None
        each.repeats_an_id = False
    if mode.after and not _is_on_branch(tx, state, mode.after):
        return _log_off_branch(placement, incoming, mode.after)

    kept = [each for each in incoming if not (mode.sends and each.reading.ours)]
    instructions = _Instructions.of(placement, kept, mode.sends, has_system=has_system)
    if mode.sends:
        placement.align([each for each in kept if not each.is_instruction], mode.sends, asking=mode.asking)
    fork = [state.last] if state.last else []
    turns = placement.extend([each for each in kept if each.id is None], syncing=bool(mode.sends))

    events = []
    if instructions.apply(state):
        events.append(state.event(tx.now, "instructions_captured", messages=len(state.leading) + len(state.inline)))
    changes = placement.changes()
    if changes:
        left_behind = placement.left.keys() - placement.revived.keys()
        events.append(state.event(tx.now, "branch_started", messages=len(left_behind)))
        records.amend(tx, changes)
        update_fact_validity(tx, list(changes))
        log.unlink_turns(tx, [*fork, *(id for id in turns if id in changes)])
        _follow_branch(placement)
    if mode.repeats_history:
        placement.drafts = mask_erased_messages(tx, state.erased, placement.drafts)
    events += _store_drafts(placement, incoming)
    records.chain(tx, [[*fork, *turns]])
    speaks = any(each.more["asks"] or (each.role == "assistant" and each.text) for each in placement.drafts)
    if speaks or placement.revived:
        jobs.enqueue(tx, [state.id], ["learn"], jobs.priority_for(len(turns)))
    if fork and (turns or changes):
        # Their neighbours are part of what is indexed for them.
        before = [each.follows for each in log.message_keys(tx, fork).values() if each.follows]
        jobs.enqueue(tx, [*fork, *before], ["index"], jobs.priority_for(len(turns)))
    return events


def _is_on_branch(tx: Transaction, state: SessionState, id: str) -> bool:
    if id == state.last:
        return True
    key = log.turn_key(tx, state.id, id)
    if key is None:
        raise InvalidInput("`after` is not the id of a turn in this session. It may have been cleared.")
    return key.current


def _log_off_branch(placement: _Placement, incoming: Sequence[IncomingMessage], after: str) -> list[SessionEvent]:
    """A reply that comes after its question was edited away belongs with that question."""
    state = placement.state
    last = state.last
    state.last = after
    placement.extend(incoming, syncing=False)
    state.last = last
    ended = {"valid_from": placement.tx.now, "valid_to": placement.tx.now, "reason": LEFT_BEHIND}
    placement.drafts = [replace(each, more={**each.more, **ended}) for each in placement.drafts]
    return _store_drafts(placement, incoming)


def _store_drafts(placement: _Placement, incoming: Sequence[IncomingMessage]) -> list[SessionEvent]:
    tx = placement.tx
    state = placement.state
    drafts = placement.drafts
    if not drafts:
        return []
    latest = max(min(draft.occurred_at or tx.now, tx.now) for draft in drafts)
    if state.created_at == tx.now or latest >= state.active_at:
        state.active_at = latest.astimezone(UTC)
        state.utc_offset = stored_offset(latest, tx.utc_offset)
    state.held += len(drafts)
    state.written_at = tx.now
    state.format = incoming[0].format
    log.add_speakers(tx, _speakers(drafts, incoming))
    tx.put(drafts)
    return [state.event(tx.now, "messages_appended", messages=len(drafts))]


def _speakers(drafts: Sequence[Draft], incoming: Sequence[IncomingMessage]) -> list[Speaker]:
    """People are asked about by their whole name or their first."""
    signed = {each.id for each in incoming if each.given.author or (each.given.role and each.given.name)}
    names = {draft.author for draft in drafts if draft.id in signed and draft.role in ("user", "assistant")}
    speakers = []
    for name in sorted(names):
        key = name_key(name)
        first_name = key.split(" ")[0]
        keys = {key, first_name} if len(first_name) > 2 and first_name.isalpha() else {key}
        speakers += [Speaker(key_head(each), each, name) for each in sorted(keys) if each]
    return speakers


# Keeping memories and summaries true to the current branch


def _follow_branch(placement: _Placement) -> None:
    """Have memories leave and return with their turns, and the session distilled again where it has changed."""
    tx = placement.tx
    state = placement.state
    reached = max(state.harvested, state.distilled)
    left = [key for id, key in placement.left.items() if key.position < reached and id not in placement.revived]
    revived = {id: change["position"] for id, change in placement.revived.items() if id not in placement.left}
    withdrawn = handoffs.withdraw_distilled(tx, state.id, [key.id for key in left])
    restored = handoffs.withdrawn_memories(tx, list(revived), LEFT_BEHIND)
    withdraw_and_restore(tx, withdrawn, restored)
    handoffs.add_distilled(tx, state.id, restored)
    if revived:
        # One may have been left before it was read, and one that was read may have a new position.
        state.read_to = min(state.read_to, *revived.values())
        state.harvested = max(state.harvested, max(revived.values()) + 1)
    # Regenerating an answer that yielded nothing is not worth the work.
    changed = [*(key.position for key in left if withdrawn or key.asks), *revived.values()]
    if changed and min(changed) < state.distilled:
        state.distilled = state.start
        state.outdated = True
    if changed:
        state.written_at = tx.now


def _branch_change(placement: _Placement) -> _BranchChange | None:
    state = placement.state
    if not state.personal or state.personal == state.scope or not (placement.left or placement.revived):
        return None
    left = [id for id in placement.left if id not in placement.revived]
    return _BranchChange(state.personal, state.name, left, list(placement.revived))


def _update_personal_memories(change: _BranchChange, tx: Transaction) -> None:
    """Withdraw the preferences that came from the turns left behind, and bring back those of the revived ones."""
    withdraw_and_restore(tx, *handoffs.personal_memories(tx, change.session, change.left, change.revived, LEFT_BEHIND))


def withdraw_and_restore(tx: Transaction, withdrawn: Sequence[str], restored: Sequence[str]) -> None:
    """Take back the memories of turns that left the branch, and bring back those of turns that returned."""
    records.amend(tx, {id: {"reason": LEFT_BEHIND} for id in withdrawn})
    records.retract(tx, withdrawn, "live")
    records.amend(tx, {id: {"retracted_at": None, "reason": None} for id in restored})
    if withdrawn or restored:
        rejudge_around(tx, [*withdrawn, *restored])
