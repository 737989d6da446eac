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
from everwas.selection import PERSONAL_SCOPE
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
from everwas_services.models.reading import BoundedReader, CachedReader
from everwas_services.search.pipeline import SearchPipeline
from everwas_services.sessions import messages as sessions_messages
from everwas_services.sessions import service
from everwas_services.sessions.messages import IncomingMessage
from everwas_services.telemetry import loggable

_QUERY_CHARACTERS = 2000
_SHORT_REPLY_WORDS = 3
_MEMORIES_RECALLED = 5


log = logging.getLogger(__name__)


_CLOSE_BUDGET = 0.75
"""A checkpoint made for a budget below this share of the one asked for would hide turns that now fit."""
_RECALL_SHARE = 0.4
_MOST_RECALL_TOKENS = 4000
_SNAPSHOT_ITEMS = 1000
_READ_TOKENS = 6000
"""How much a checkpoint reads of the turns that were not read as they arrived."""


def token_counter(counter: TokenCounter | None) -> Count:
    """Return the function that counts tokens: the configured counter's, else the estimate."""
    if counter is None:
        return estimate_tokens

    def count(text: str) -> int:
        try:
            return max(0, int(counter.count(text)))
        except Exception as error:
            raise InvalidInput(f"EVERWAS_TOKEN_COUNTER failed. {describe_failure(error)}") from error

    return count


@dataclass
class _CheckpointWriter:
    """Writes one compaction's summary with the plug-in, else the LLM, else the reader, which stands in for both."""

    count: Count
    reader: BoundedReader
    plugin: Summariser | None = None
    llm: Llm | None = None
    usage: Usage = lambda sent, received: None
    by: Literal["rules", "llm", "plugin"] = "rules"
    fault: str | None = None
    """Why it is not the summary that was asked for."""

    def __call__(self, previous: str | None, turns: Sequence[Turn], max_tokens: int) -> str:
        if not self.fault:
            try:
                if (summary := self._by_model(previous, turns, max_tokens)) is not None:
                    return redact(well_formed(summary))[0]
            except Exception as error:
                self.fault = f"The summariser failed, so the summary only quotes the chat. {describe_failure(error)}"
                log.warning("The summariser failed, so a summary only quotes its chat. %s", loggable(error))
        self.by = "rules"
        summary = distilling.summarise(previous, turns, max_tokens, self.count, self.reader)
        if self.reader.fault and not self.fault:
            self.fault = f"The summary's sentences were chosen without the reader. {self.reader.fault}"
        return summary

    def _by_model(self, previous: str | None, turns: Sequence[Turn], max_tokens: int) -> str | None:
        if self.plugin:
            self.by = "plugin"
            summary = self.plugin.summarise(previous, turns, max_tokens)
            if not (isinstance(summary, str) and summary.strip()):
                raise EverwasError("It returned no text.")
            return summary
        if self.llm:
            self.by = "llm"
            return self.llm.summarise(previous, turns, max_tokens, self.usage, self.reader)
        return None


@dataclass(frozen=True)
class _SessionView:
    """A session as a prompt for one budget sees it."""

    state: SessionState
    view: chat.View
    format: Format
    max_tokens: int
    recall_tokens: int


@dataclass(frozen=True)
class PromptService:
    """Builds prompts that fit a budget, and writes the checkpoints that let them."""

    recall: SearchPipeline
    count: chat.Count
    summariser: Summariser | None
    language_models: LanguageModels
    reader: CachedReader

    def prompt(self, tenant: Tenant, session: str, request: PromptInput) -> Prompt:
        """Log the request's new messages, compact if need be, and return the prompt."""
        events: list[SessionEvent] = []
        redacted: dict[str, int] = {}
        own: list[IncomingMessage] = []
        if request.messages:
            manner = sessions_messages.LogMode(request.sends, asking=True)
            taken, own = sessions_messages.log_messages(tenant, session, request, request.messages, manner)
            events = taken.events
            redacted = taken.redacted
        loaded = _load_view(tenant.one_scope(request.scope), session, request, own[0].format if own else request.format)
        view = loaded.view
        if request.compact and tenant.access.read_only:
            view = self._compact_unstored(loaded, request)
        elif request.compact:
            view, reply = self._compact(tenant, loaded, request, force=False, quiet=True)
            events += reply.events
        recalled = _recall(tenant, self.recall, loaded.state, view) if loaded.recall_tokens else []
        view = _with_own_copies(view, {each.id: each for each in own})
        room = request.recall_tokens or _MOST_RECALL_TOKENS
        built = chat.build(view, loaded.format, loaded.max_tokens, self.count, recalled, room)
        last = view.tail[-1] if view.tail and not tenant.access.read_only else None
        if last and last.prompted != built.digest and loaded.format != "responses":
            tenant.writer(loaded.state.scope).transaction(
                partial(sessions_log.note_prompt, id=last.id, digest=built.digest)
            )
        return _to_prompt(built, loaded).model_copy(update={"events": events, "redacted": dict(redacted)})

    def compact(self, tenant: Tenant, session: str, request: CompactInput) -> CompactReply:
        """Summarise a session's older turns in a checkpoint."""
        loaded = _load_view(tenant.writer(request.scope).reader(), session, request)
        return self._compact(tenant, loaded, request, force=not request.if_needed, quiet=False)[1]

    def snapshot(self, tenant: Tenant, session: str, scope: str | None, max_tokens: int | None) -> Snapshot:
        """Return a session's messages, prompt, checkpoints and events, and store nothing."""
        reader = tenant.one_scope(scope)
        budget = PromptLimits(max_tokens=max_tokens)
        loaded = _load_view(reader, session, budget)
        state = loaded.state
        built = chat.build(self._compact_unstored(loaded, budget), loaded.format, loaded.max_tokens, self.count)
        stored = sessions_log.latest_checkpoints(reader, state.id, state.start, _SNAPSHOT_ITEMS)
        return Snapshot(
            session=state.to_model(),
            messages=[
                each.message for each in sessions_log.latest_messages(reader, state.id, state.start, _SNAPSHOT_ITEMS)
            ],
            prompt=_to_prompt(built, loaded),
            tokens=built.tokens,
            checkpoints=[each.checkpoint for each in reversed(stored)],
            events=sessions_log.list_events(reader, state.id, state.events - _SNAPSHOT_ITEMS, state.events),
        )

    def _compact_unstored(self, loaded: _SessionView, limits: PromptLimits) -> chat.View:
        """Compacted by the reader alone, as no model is paid for a summary that is not kept."""
        summariser = _CheckpointWriter(self.count, BoundedReader(self.reader, _READ_TOKENS))
        outcome = self._try_compacting(loaded, limits, summariser, force=False)
        return outcome.view if isinstance(outcome, chat.Compacted) else loaded.view

    def _try_compacting(
        self, loaded: _SessionView, limits: PromptLimits, summariser: _CheckpointWriter, *, force: bool
    ) -> chat.Compacted | chat.Skipped:
        room = loaded.max_tokens - loaded.recall_tokens
        return chat.compact(loaded.view, loaded.format, limits, room, self.count, summariser, force=force)

    def _compact(
        self, tenant: Tenant, loaded: _SessionView, limits: PromptLimits, *, force: bool, quiet: bool
    ) -> tuple[chat.View, CompactReply]:
        """The summary is written with no lock held. If its branch is left meanwhile, it simply never counts."""
        writer = tenant.writer(loaded.state.scope)
        usage = partial(writer.reader().count_usage, writer.scope)
        reader = BoundedReader(self.reader, _READ_TOKENS)
        summariser = _CheckpointWriter(self.count, reader, self.summariser, self.language_models.llm, usage)
        outcome = self._try_compacting(loaded, limits, summariser, force=force)
        if isinstance(outcome, chat.Skipped) and quiet and not outcome.needed:
            return loaded.view, CompactReply(checkpoint=None, tokens=0)
        view = outcome.view if isinstance(outcome, chat.Compacted) else loaded.view
        before, after = (chat.measure(each, loaded.format, self.count) for each in (loaded.view, view))

        def record(tx: Transaction) -> CompactReply:
            state = service.require_session(tx, loaded.state.name)
            checkpoint = None
            if state.erased != loaded.state.erased:
                # The summary may retell words that have been erased since it was begun.
                return CompactReply(checkpoint=None, tokens=after)
            if isinstance(outcome, chat.Skipped):
                events = [state.event(tx.now, "compaction_skipped", tokens=before, cause=outcome.cause)]
            else:
                checkpoint = _store_checkpoint(tx, loaded, outcome, summariser, forced=force)
                events = [
                    state.event(tx.now, "compaction_started", tokens=before),
                    state.event(
                        tx.now, "compaction_applied", messages=outcome.messages, tokens=after, cause=summariser.fault
                    ),
                ]
            sessions_log.save(tx, state, events)
            return CompactReply(checkpoint=checkpoint, tokens=after, events=events)

        return view, writer.transaction(record)


def _recall(tenant: Tenant, recall: SearchPipeline, state: SessionState, view: chat.View) -> list[Record]:
    """Return the compacted turns and the memories that bear on the latest question, best first.

    Nothing is brought back that the prompt has already.
    """
    if not (query := _latest_question(view)):
        return []

    scopes = [state.scope, PERSONAL_SCOPE] if state.personal == tenant.access.resolved(PERSONAL_SCOPE) else state.scope

    def search(**filters: object) -> list[Hit]:
        request = SearchInput.model_validate({"query": query, "scope": scopes, **filters})
        return cast(SearchReply, recall.search(tenant, request)).hits

    shown = {each.id: chat.read(each.message, each.format).text for each in (*view.tail, *filter(None, [view.ask]))}

    def is_shown(memory: Hit) -> bool:
        if memory.id == state.summary:
            return True
        return memory.session == state.name and any(memory.text in text for text in shown.values())

    turns = search(types=["message"], session=state.name, limit=100) if view.summary is not None else []
    memories = search(types=["memory"], limit=_MEMORIES_RECALLED, only_relevant=True)
    pairs = zip_longest(
        (each for each in memories if not is_shown(each)), (each for each in turns if each.id not in shown)
    )
    return [each for pair in pairs for each in pair if each]


def _latest_question(view: chat.View) -> str:
    """The latest user's turn. A short one, such as "yes", means little without the turn before it."""
    entries = [*filter(None, [view.ask]), *view.tail]
    texts: list[str] = []
    for entry in reversed(entries):
        reading = chat.read(entry.message, entry.format)
        if reading.asks or (texts and reading.role == "assistant"):
            texts += [turn.text for turn in reading.turns if turn.role != "tool"]
            if len(" ".join(texts).split()) >= _SHORT_REPLY_WORDS:
                break
    return " ".join(texts)[:_QUERY_CHARACTERS].strip()


def _load_view(reader: Reader, session: str, budget: PromptLimits, format: Format | None = None) -> _SessionView:
    state = service.require_session(reader, session)
    stored = sessions_log.latest_checkpoints(
        reader, state.id, state.start, 1, at_least=_CLOSE_BUDGET * (budget.max_tokens or 0)
    )
    checkpoint, ask = stored[0] if stored else (None, None)
    pinned = sessions_log.messages_by_id(reader, [*state.leading, *state.inline, *filter(None, [ask])])
    tail = sessions_log.turns_from(reader, state.id, checkpoint.through + 1 if checkpoint else state.start)
    view = chat.View(
        leading=[_to_entry(pinned[id]) for id in state.leading],
        inline=[_to_entry(pinned[id]) for id in state.inline],
        summary=checkpoint.summary if checkpoint else None,
        ask=_to_entry(pinned[ask]) if ask else None,
        tail=[_to_entry(logged) for logged in tail],
    )
    max_tokens = budget.max_tokens or DEFAULT_MAX_TOKENS
    return _SessionView(state, view, format or state.format, max_tokens, _recall_tokens(budget, max_tokens))


def _recall_tokens(budget: PromptLimits, max_tokens: int) -> int:
    if not budget.recall:
        return 0
    if budget.recall_tokens and budget.recall_tokens >= max_tokens:
        raise InvalidInput(f"`recall_tokens` leaves no room for the history. Keep it below `max_tokens`, {max_tokens}.")
    return budget.recall_tokens or min(int(_RECALL_SHARE * max_tokens), _MOST_RECALL_TOKENS)


def _to_entry(logged: sessions_log.LoggedMessage) -> chat.Entry:
    return chat.Entry(logged.id, logged.position, logged.message, logged.format, logged.redacted, logged.prompted)


def _store_checkpoint(
    tx: Transaction, loaded: _SessionView, compacted: chat.Compacted, summariser: _CheckpointWriter, *, forced: bool
) -> Checkpoint:
    checkpoint = Checkpoint(
        id=secrets.token_hex(12),
        summary=compacted.view.summary or "",
        through=compacted.last.position,
        max_tokens=loaded.max_tokens,
        by=summariser.by,
        created_at=tx.now,
    )
    stored = sessions_log.StoredCheckpoint(checkpoint, compacted.view.ask.id if compacted.view.ask else None)
    sessions_log.add_checkpoint(tx, loaded.state.id, stored, last=compacted.last.id, forced=forced)
    return checkpoint


def _with_own_copies(view: chat.View, own: Mapping[str | None, IncomingMessage]) -> chat.View:
    """Redaction can break a link or a signature, so a client gets back the very messages that it sent."""

    def with_sent(entries: Sequence[chat.Entry]) -> list[chat.Entry]:
        return [
            replace(each, message=own[each.id].given._sent, format=own[each.id].format, redacted=False, logged=each)
            if each.id in own
            else each
            for each in entries
        ]

    ask = with_sent([view.ask])[0] if view.ask else None
    return replace(
        view, leading=with_sent(view.leading), inline=with_sent(view.inline), ask=ask, tail=with_sent(view.tail)
    )


def _to_prompt(built: chat.BuiltPrompt, loaded: _SessionView) -> Prompt:
    last = loaded.view.tail[-1].id if loaded.view.tail else None
    return Prompt(
        messages=built.messages,
        system=built.system,
        tokens=built.tokens,
        recalled=built.recalled,
        format=loaded.format,
        last=last,
    )
