"""Building a session's prompt, and the checkpoints that keep it within its budget."""

import logging
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest
from typing import Literal, cast

from everwas.errors import EverwasError, InvalidInput
from everwas.models.records import Record
from everwas.models.search import Hit, SearchInput, SearchReply
from everwas.models.sessions import (
    DEFAULT_MAX_TOKENS,
    Checkpoint,
    CompactInput,
    CompactReply,
    Format,
    Prompt,
    PromptInput,
    PromptLimits,
    SessionEvent,
    Snapshot,
)
from everwas.protocols import Summariser, TokenCounter, Turn
from everwas_graph.handles import Reader, Tenant, Transaction
from everwas_graph.sessions import log as sessions_log
from everwas_graph.sessions.log import SessionState
from everwas_pipelines import chat, distilling
from everwas_pipelines.chat import Count
from everwas_pipelines.llm.calls import UsageCounter as Usage
from everwas_pipelines.llm.prompts import well_formed
from everwas_pipelines.llm.tasks import Llm
from everwas_pipelines.redaction import redact
from everwas_pipelines.text.tokens import estimate_tokens
from everwas_services.jobs.workers import describe_failure
from everwas_services.models.llms import LanguageModels
from everwas_services.search.pipeline import SearchPipeline
from everwas_services.sessions import messages as sessions_messages
from everwas_services.sessions import service
from everwas_services.sessions.messages import IncomingMessage
from everwas_services.telemetry import loggable

# Finds the compacted turns and the memories that bear on a chat's latest question.


_QUERY_CHARACTERS = 2000
_SHORT_REPLY = 3
_MEMORIES = 5


def recalled(tenant: Tenant, recall: SearchPipeline, head: SessionState, view: chat.View) -> list[Record]:
    """Best first. Nothing is brought back that the prompt has already."""
    if not (query := _question(view)):
        return []

    def search(**filters: object) -> list[Hit]:
        wanted = SearchInput.model_validate({"query": query, "scope": head.scope, **filters})
        return cast(SearchReply, recall.search(tenant, wanted)).hits

    shown = {each.id for each in (*view.tail, *filter(None, [view.ask]))}
    turns = search(types=["message"], session=head.name, limit=100) if view.summary is not None else []
    memories = search(types=["memory"], limit=_MEMORIES, only_relevant=True)
    pairs = zip_longest(
        (each for each in memories if each.id != head.summary), (each for each in turns if each.id not in shown)
    )
    return [each for pair in pairs for each in pair if each]


def _question(view: chat.View) -> str:
    """The latest user's turn. A short one, such as "yes", means little without the turn before it."""
    entries = [*filter(None, [view.ask]), *view.tail]
    texts = list[str]()
    for entry in reversed(entries):
        reading = chat.read(entry.message, entry.format)
        if reading.asks or (texts and reading.role == "assistant"):
            texts += [turn.text for turn in reading.turns if turn.role != "tool"]
            if len(" ".join(texts).split()) >= _SHORT_REPLY:
                break
    return " ".join(texts)[:_QUERY_CHARACTERS].strip()


# Writes checkpoints' summaries with the plug-in, else the LLM, else the rules, which also stand in for both.


log = logging.getLogger(__name__)


def token_counter(counter: TokenCounter | None) -> Count:
    if counter is None:
        return estimate_tokens

    def count(text: str) -> int:
        try:
            return max(0, int(counter.count(text)))
        except Exception as error:
            raise InvalidInput(f"EVERWAS_TOKEN_COUNTER failed. {describe_failure(error)}") from error

    return count


@dataclass
class Summarising:
    """One compaction's summariser."""

    count: Count
    plugin: Summariser | None = None
    llm: Llm | None = None
    usage: Usage = lambda sent, received: None
    by: Literal["rules", "llm", "plugin"] = "rules"
    fault: str | None = None
    """Why the rules stood in."""

    def __call__(self, previous: str | None, turns: Sequence[Turn], max_tokens: int) -> str:
        if not self.fault:
            try:
                if (summary := self._by_model(previous, turns, max_tokens)) is not None:
                    return redact(well_formed(summary))[0]
            except Exception as error:
                self.fault = f"The summariser failed, so rules wrote the summary. {describe_failure(error)}"
                log.warning("The summariser failed, so rules wrote a summary. %s", loggable(error))
        self.by = "rules"
        return distilling.summarise(previous, turns, max_tokens, self.count)

    def _by_model(self, previous: str | None, turns: Sequence[Turn], max_tokens: int) -> str | None:
        if self.plugin:
            self.by = "plugin"
            summary = self.plugin.summarise(previous, turns, max_tokens)
            if not (isinstance(summary, str) and summary.strip()):
                raise EverwasError("It returned no text.")
            return summary
        if self.llm:
            self.by = "llm"
            return self.llm.summarise(previous, turns, max_tokens, self.usage)
        return None


_CLOSE_BUDGET = 0.75
"""A checkpoint made for a budget below this share of the one asked for would hide turns that now fit."""
_RECALL_SHARE = 0.4
_MOST_RECALL_TOKENS = 4000
_SNAPSHOT_ITEMS = 1000


@dataclass(frozen=True)
class _Chat:
    """A session as a prompt for one budget sees it."""

    head: SessionState
    view: chat.View
    format: Format
    max_tokens: int
    recall_tokens: int


@dataclass(frozen=True)
class PromptService:
    recall: SearchPipeline
    count: chat.Count
    summariser: Summariser | None
    language_models: LanguageModels

    def prompt(self, tenant: Tenant, session: str, wanted: PromptInput) -> Prompt:
        events = list[SessionEvent]()
        redacted = dict[str, int]()
        own = list[IncomingMessage]()
        if wanted.messages:
            manner = sessions_messages.LogMode(wanted.sends, asking=True)
            taken, own = sessions_messages.log_messages(tenant, session, wanted, wanted.messages, manner)
            events = taken.events
            redacted = taken.redacted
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
            tenant.writer(found.head.scope).transaction(
                partial(sessions_log.note_prompt, id=last.id, digest=built.digest)
            )
        return _prompt(built, found).model_copy(update={"events": events, "redacted": dict(redacted)})

    def compact(self, tenant: Tenant, session: str, wanted: CompactInput) -> CompactReply:
        found = _open(tenant.writer(wanted.scope).reader(), session, wanted)
        return self._compact(tenant, found, wanted, force=not wanted.if_needed, quiet=False)[1]

    def snapshot(self, tenant: Tenant, session: str, scope: str | None, max_tokens: int | None) -> Snapshot:
        reader = tenant.one_scope(scope)
        budget = PromptLimits(max_tokens=max_tokens)
        found = _open(reader, session, budget)
        head = found.head
        built = chat.build(self._unrecorded(found, budget), found.format, found.max_tokens, self.count)
        stored = sessions_log.latest_checkpoints(reader, head.id, head.start, _SNAPSHOT_ITEMS)
        return Snapshot(
            session=head.to_model(),
            messages=[
                each.message for each in sessions_log.latest_messages(reader, head.id, head.start, _SNAPSHOT_ITEMS)
            ],
            prompt=_prompt(built, found),
            tokens=built.tokens,
            checkpoints=[each.checkpoint for each in reversed(stored)],
            events=sessions_log.list_events(reader, head.id, head.events - _SNAPSHOT_ITEMS, head.events),
        )

    def _unrecorded(self, found: _Chat, limits: PromptLimits) -> chat.View:
        """Compacted by the rules alone, as no model is paid for a summary that is not kept."""
        outcome = self._attempt(found, limits, Summarising(self.count), force=False)
        return outcome.view if isinstance(outcome, chat.Compacted) else found.view

    def _attempt(
        self, found: _Chat, limits: PromptLimits, summarising: Summarising, *, force: bool
    ) -> chat.Compacted | chat.Skipped:
        room = found.max_tokens - found.recall_tokens
        return chat.compact(found.view, found.format, limits, room, self.count, summarising, force=force)

    def _compact(
        self, tenant: Tenant, found: _Chat, limits: PromptLimits, *, force: bool, quiet: bool
    ) -> tuple[chat.View, CompactReply]:
        """The summary is written with no lock held. If its branch is left meanwhile, it simply never counts."""
        writer = tenant.writer(found.head.scope)
        usage = partial(writer.reader().count_usage, writer.scope)
        summarising = Summarising(self.count, self.summariser, self.language_models.llm, usage)
        outcome = self._attempt(found, limits, summarising, force=force)
        if isinstance(outcome, chat.Skipped) and quiet and not outcome.needed:
            return found.view, CompactReply(checkpoint=None, tokens=0)
        view = outcome.view if isinstance(outcome, chat.Compacted) else found.view
        before, after = (chat.measure(each, found.format, self.count) for each in (found.view, view))

        def record(tx: Transaction) -> CompactReply:
            head = service.require_session(tx, found.head.name)
            checkpoint = None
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
            sessions_log.save(tx, head, events)
            return CompactReply(checkpoint=checkpoint, tokens=after, events=events)

        return view, writer.transaction(record)


def _open(reader: Reader, session: str, budget: PromptLimits, format: Format | None = None) -> _Chat:
    head = service.require_session(reader, session)
    stored = sessions_log.latest_checkpoints(
        reader, head.id, head.start, 1, at_least=_CLOSE_BUDGET * (budget.max_tokens or 0)
    )
    checkpoint, ask = stored[0] if stored else (None, None)
    pinned = sessions_log.messages_by_id(reader, [*head.leading, *head.inline, *filter(None, [ask])])
    view = chat.View(
        leading=[_entry(pinned[id]) for id in head.leading],
        inline=[_entry(pinned[id]) for id in head.inline],
        summary=checkpoint.summary if checkpoint else None,
        ask=_entry(pinned[ask]) if ask else None,
        tail=list(
            map(_entry, sessions_log.turns_from(reader, head.id, checkpoint.through + 1 if checkpoint else head.start))
        ),
    )
    max_tokens = budget.max_tokens or DEFAULT_MAX_TOKENS
    return _Chat(head, view, format or head.format, max_tokens, _recall_tokens(budget, max_tokens))


def _recall_tokens(budget: PromptLimits, max_tokens: int) -> int:
    if not budget.recall:
        return 0
    if budget.recall_tokens and budget.recall_tokens >= max_tokens:
        raise InvalidInput(f"`recall_tokens` leaves no room for the history. Keep it below `max_tokens`, {max_tokens}.")
    return budget.recall_tokens or min(int(_RECALL_SHARE * max_tokens), _MOST_RECALL_TOKENS)


def _entry(said: sessions_log.LoggedMessage) -> chat.Entry:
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
    stored = sessions_log.StoredCheckpoint(checkpoint, made.view.ask.id if made.view.ask else None)
    sessions_log.add_checkpoint(tx, found.head.id, stored, last=made.last.id, forced=forced)
    return checkpoint


def _with_own_copies(view: chat.View, own: Mapping[str | None, IncomingMessage]) -> chat.View:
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


def _prompt(built: chat.BuiltPrompt, found: _Chat) -> Prompt:
    last = found.view.tail[-1].id if found.view.tail else None
    return Prompt(
        messages=built.messages,
        system=built.system,
        tokens=built.tokens,
        recalled=built.recalled,
        format=found.format,
        last=last,
    )
