"""Building a session's prompt, and the checkpoints that keep it within its budget."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from everwas.errors import InvalidInput
from everwas.models.sessions import (
    DEFAULT_MAX_TOKENS,
    Budget,
    Checkpoint,
    CompactInput,
    CompactReply,
    Format,
    Prompt,
    PromptInput,
    SessionEvent,
    Snapshot,
)
from everwas.protocols import Summariser
from everwas_graph import checkpoints, messages, sessions
from everwas_graph.handles import Reader, Tenant, Transaction
from everwas_graph.sessions import Head
from everwas_pipelines import chat
from everwas_services.models.lineup import Lineup
from everwas_services.recall.engine import Recall
from everwas_services.sessions import appending, log
from everwas_services.sessions.intake import Incoming
from everwas_services.sessions.recalling import recalled
from everwas_services.sessions.summarising import Summarising

_CLOSE_BUDGET = 0.75
"""A checkpoint made for a budget below this share of the one asked for would hide turns that now fit."""
_RECALL_SHARE, _MOST_RECALL_TOKENS = 0.4, 4000
_SNAPSHOT_ITEMS = 1000


@dataclass(frozen=True)
class _Chat:
    """A session as a prompt for one budget sees it."""

    head: Head
    view: chat.View
    format: Format
    max_tokens: int
    recall_tokens: int


@dataclass(frozen=True)
class Prompter:
    recall: Recall
    count: chat.Count
    summariser: Summariser | None
    lineup: Lineup

    def prompt(self, tenant: Tenant, session: str, wanted: PromptInput) -> Prompt:
        events, redacted, own = list[SessionEvent](), dict[str, int](), list[Incoming]()
        if wanted.messages:
            manner = appending.Manner(wanted.sends, asking=True)
            taken, own = appending.take(tenant, session, wanted, wanted.messages, manner)
            events, redacted = taken.events, taken.redacted
        found = _open(tenant.one_scope(wanted.scope), session, wanted, own[0].format if own else wanted.format)
        view = found.view
        if wanted.compact and tenant.access.read_only:
            view = self._unrecorded(found, wanted)
        elif wanted.compact:
            view, reply = self._compact(tenant, found, wanted, force=False, quiet=True)
            events += reply.events
        more = recalled(tenant, self.recall, found.head, view) if found.recall_tokens else []
        view = _with_own_copies(view, {each.id: each for each in own})
        room = wanted.recall_tokens or _MOST_RECALL_TOKENS
        built = chat.build(view, found.format, found.max_tokens, self.count, more, room)
        last = view.tail[-1] if view.tail and not tenant.access.read_only else None
        if last and last.prompted != built.digest and found.format != "responses":
            tenant.writer(found.head.scope).transaction(partial(messages.note_prompt, id=last.id, digest=built.digest))
        return _prompt(built, found).model_copy(update={"events": events, "redacted": dict(redacted)})

    def compact(self, tenant: Tenant, session: str, wanted: CompactInput) -> CompactReply:
        found = _open(tenant.writer(wanted.scope).reader(), session, wanted)
        return self._compact(tenant, found, wanted, force=not wanted.if_needed, quiet=False)[1]

    def snapshot(self, tenant: Tenant, session: str, scope: str | None, max_tokens: int | None) -> Snapshot:
        reader, budget = tenant.one_scope(scope), Budget(max_tokens=max_tokens)
        found = _open(reader, session, budget)
        head, built = (
            found.head,
            chat.build(self._unrecorded(found, budget), found.format, found.max_tokens, self.count),
        )
        stored = checkpoints.latest(reader, head.id, head.start, _SNAPSHOT_ITEMS)
        return Snapshot(
            session=head.described(),
            messages=[each.message for each in messages.latest(reader, head.id, head.start, _SNAPSHOT_ITEMS)],
            prompt=_prompt(built, found),
            tokens=built.tokens,
            checkpoints=[each.checkpoint for each in reversed(stored)],
            events=sessions.events(reader, head.id, head.events - _SNAPSHOT_ITEMS, head.events),
        )

    def _unrecorded(self, found: _Chat, limits: Budget) -> chat.View:
        """Compacted by the rules alone, as no model is paid for a summary that is not kept."""
        outcome = self._attempt(found, limits, Summarising(self.count), force=False)
        return outcome.view if isinstance(outcome, chat.Compacted) else found.view

    def _attempt(
        self, found: _Chat, limits: Budget, summarising: Summarising, *, force: bool
    ) -> chat.Compacted | chat.Skipped:
        room = found.max_tokens - found.recall_tokens
        return chat.compact(found.view, found.format, limits, room, self.count, summarising, force=force)

    def _compact(
        self, tenant: Tenant, found: _Chat, limits: Budget, *, force: bool, quiet: bool
    ) -> tuple[chat.View, CompactReply]:
        """The summary is written with no lock held. If its branch is left meanwhile, it simply never counts."""
        writer = tenant.writer(found.head.scope)
        usage = partial(writer.reader().count_usage, writer.scope)
        summarising = Summarising(self.count, self.summariser, self.lineup.llm, usage)
        outcome = self._attempt(found, limits, summarising, force=force)
        if isinstance(outcome, chat.Skipped) and quiet and not outcome.needed:
            return found.view, CompactReply(checkpoint=None, tokens=0)
        view = outcome.view if isinstance(outcome, chat.Compacted) else found.view
        before, after = (chat.measure(each, found.format, self.count) for each in (found.view, view))

        def record(tx: Transaction) -> CompactReply:
            head, checkpoint = log.existing(tx, found.head.name), None
            if head.erased != found.head.erased:
                # The summary may retell words that have been erased since it was begun.
                return CompactReply(checkpoint=None, tokens=after)
            if isinstance(outcome, chat.Skipped):
                events = [head.event(tx.now, "compaction_skipped", tokens=before, cause=outcome.cause)]
            else:
                checkpoint = _keep(tx, found, outcome, summarising, forced=force)
                events = [
                    head.event(tx.now, "compaction_started", tokens=before),
                    head.event(
                        tx.now, "compaction_applied", messages=outcome.messages, tokens=after, cause=summarising.fault
                    ),
                ]
            sessions.save(tx, head, events)
            return CompactReply(checkpoint=checkpoint, tokens=after, events=events)

        return view, writer.transaction(record)


def _open(reader: Reader, session: str, budget: Budget, format: Format | None = None) -> _Chat:
    head = log.existing(reader, session)
    stored = checkpoints.latest(reader, head.id, head.start, 1, at_least=_CLOSE_BUDGET * (budget.max_tokens or 0))
    checkpoint, ask = stored[0] if stored else (None, None)
    pinned = messages.by_id(reader, [*head.leading, *head.inline, *filter(None, [ask])])
    view = chat.View(
        leading=[_entry(pinned[id]) for id in head.leading],
        inline=[_entry(pinned[id]) for id in head.inline],
        summary=checkpoint.summary if checkpoint else None,
        ask=_entry(pinned[ask]) if ask else None,
        tail=list(map(_entry, messages.turns(reader, head.id, checkpoint.through + 1 if checkpoint else head.start))),
    )
    max_tokens = budget.max_tokens or DEFAULT_MAX_TOKENS
    return _Chat(head, view, format or head.format, max_tokens, _recall_tokens(budget, max_tokens))


def _recall_tokens(budget: Budget, max_tokens: int) -> int:
    if not budget.recall:
        return 0
    if budget.recall_tokens and budget.recall_tokens >= max_tokens:
        raise InvalidInput(f"`recall_tokens` leaves no room for the history. Keep it below `max_tokens`, {max_tokens}.")
    return budget.recall_tokens or min(int(_RECALL_SHARE * max_tokens), _MOST_RECALL_TOKENS)


def _entry(said: messages.Said) -> chat.Entry:
    return chat.Entry(said.id, said.position, said.message, said.format, said.redacted, said.prompted)


def _keep(tx: Transaction, found: _Chat, made: chat.Compacted, summarising: Summarising, *, forced: bool) -> Checkpoint:
    checkpoint = Checkpoint(
        id=secrets.token_hex(12),
        summary=made.view.summary or "",
        through=made.last.position,
        max_tokens=found.max_tokens,
        by=summarising.by,
        created_at=tx.now,
    )
    stored = checkpoints.Stored(checkpoint, made.view.ask.id if made.view.ask else None)
    checkpoints.add(tx, found.head.id, stored, last=made.last.id, forced=forced)
    return checkpoint


def _with_own_copies(view: chat.View, own: Mapping[str | None, Incoming]) -> chat.View:
    """Redaction can break a link or a signature, so a client gets back the very messages that it sent."""

    def swapped(entries: Sequence[chat.Entry]) -> list[chat.Entry]:
        return [
            replace(each, message=own[each.id].given._sent, format=own[each.id].format, redacted=False, logged=each)
            if each.id in own
            else each
            for each in entries
        ]

    ask = swapped([view.ask])[0] if view.ask else None
    return replace(view, leading=swapped(view.leading), inline=swapped(view.inline), ask=ask, tail=swapped(view.tail))


def _prompt(built: chat.Built, found: _Chat) -> Prompt:
    last = found.view.tail[-1].id if found.view.tail else None
    return Prompt(
        messages=built.messages,
        system=built.system,
        tokens=built.tokens,
        recalled=built.recalled,
        format=found.format,
        last=last,
    )
