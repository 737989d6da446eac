"""The client's methods for sessions, prompts, handoffs and working memory."""

import base64
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from typing import Any, TypeVar, Unpack

from pydantic import BaseModel, JsonValue

from everwas.client.calls import (
    MODEL_SECONDS,
    Call,
    Pages,
    Steps,
    action,
    as_list,
    body,
    body_from,
    fetch_reply,
    listing,
    moment,
    segment,
)
from everwas.errors import InvalidInput
from everwas.models.handoffs import (
    CleanedUp,
    CleanUpInput,
    Distilled,
    EndInput,
    Handoff,
    HandoffInput,
    HandoffPage,
    NoteInput,
    StartContext,
    StartInput,
    WorkingMemory,
)
from everwas.models.profile import Profile
from everwas.models.sessions import (
    AppendInput,
    CompactInput,
    CompactionOptions,
    CompactReply,
    EventPage,
    Format,
    MessagePage,
    MessagesReply,
    Prompt,
    PromptInput,
    ReplyWithEvents,
    Sends,
    Session,
    SessionEvent,
    SessionPage,
    Snapshot,
    SyncInput,
)

Messages = Iterable[BaseModel | Mapping[str, object]]
Instructions = str | Sequence[Mapping[str, object]] | None
_Reply = TypeVar("_Reply", bound=ReplyWithEvents)

_BEDROCK_BLOBS = {("source", "bytes"), ("reasoningContent", "redactedContent")}


class Sessions:
    _on_event: Callable[[SessionEvent], object] | None

    @action
    def add_messages(
        self,
        session: str,
        messages: Messages,
        *,
        scope: str | None = None,
        format: Format | None = None,
        system: Instructions = None,
        personal: bool = False,
        after: str | None = None,
        idempotency_key: str | None = None,
    ) -> Steps[MessagesReply]:
        """Append chat messages: dicts, `MessageInput`s, or a provider's library's objects."""
        batch = body_from(AppendInput, locals(), blobs=True)
        call = Call("POST", path(session, "messages"), body=batch, idempotency_key=idempotency_key)
        return self._fetch_with_events(MessagesReply, call)

    @action
    def sync(
        self,
        session: str,
        messages: Messages,
        *,
        scope: str | None = None,
        format: Format | None = None,
        system: Instructions = None,
        sends: Sends = "auto",
    ) -> Steps[MessagesReply]:
        """Append those of the messages that are new. An edited or regenerated turn starts a branch."""
        batch = body(SyncInput, messages=messages, scope=scope, format=format, system=system, sends=sends, blobs=True)
        return self._fetch_with_events(MessagesReply, Call("POST", path(session, "sync"), body=batch))

    @action
    def prompt(
        self,
        session: str,
        messages: Messages | None = None,
        *,
        scope: str | None = None,
        format: Format | None = None,
        system: Instructions = None,
        sends: Sends = "auto",
        compact: bool = True,
        recall: bool = False,
        recall_tokens: int | None = None,
        **options: Unpack[CompactionOptions],
    ) -> Steps[Prompt]:
        """The history, compacted if need be. Any `messages` are synced first."""
        chat = {"messages": messages, "scope": scope, "format": format, "system": system, "sends": sends}
        request = body(
            PromptInput, **chat, compact=compact, recall=recall, recall_tokens=recall_tokens, **options, blobs=True
        )
        call = Call("POST", path(session, "prompt"), body=request, held=MODEL_SECONDS)
        prompt = yield from self._fetch_with_events(Prompt, call)
        if prompt.format == "bedrock":
            prompt.messages = _with_bytes(prompt.messages)
        return prompt

    @action
    def compact(
        self,
        session: str,
        *,
        scope: str | None = None,
        if_needed: bool = False,
        recall: bool = False,
        recall_tokens: int | None = None,
        **options: Unpack[CompactionOptions],
    ) -> Steps[CompactReply]:
        """Summarise the older turns in a checkpoint: now, or only if the prompt is over the threshold."""
        request = body(
            CompactInput, scope=scope, if_needed=if_needed, recall=recall, recall_tokens=recall_tokens, **options
        )
        call = Call("POST", path(session, "compact"), body=request, held=MODEL_SECONDS)
        return self._fetch_with_events(CompactReply, call)

    @listing
    def messages(
        self,
        session: str,
        *,
        scope: str | None = None,
        as_of: str | date | None = None,
        known_at: str | date | None = None,
        include_retired: bool = False,
    ) -> Pages[dict[str, JsonValue]]:
        """A session's messages as they were sent, oldest first. `include_retired` adds the branches left behind."""
        call = Call("GET", path(session, "messages"), {"scope": scope, **moment(as_of, known_at, include_retired)})
        return Pages(call, MessagePage, _as_sent)

    @listing
    def sessions(self, scope: str | None = None) -> Pages[Session]:
        """The most recently active first."""
        return Pages(Call("GET", "/v1/sessions", {"scope": scope}), SessionPage, lambda page: page.sessions)

    @listing
    def events(self, session: str, *, scope: str | None = None) -> Pages[SessionEvent]:
        """What has happened to a session, oldest first."""
        return Pages(Call("GET", path(session, "events"), {"scope": scope}), EventPage, lambda page: page.events)

    @action
    def snapshot(self, session: str, *, scope: str | None = None, max_tokens: int | None = None) -> Steps[Snapshot]:
        """A session's messages, prompt, checkpoints and events. It changes nothing."""
        return fetch_reply(Snapshot, Call("GET", path(session, "snapshot"), {"scope": scope, "max_tokens": max_tokens}))

    @action
    def clear(self, session: str, *, scope: str | None = None) -> Steps[None]:
        """Empty a session. Its messages can still be read with `known_at`."""
        yield from self._fetch_with_events(ReplyWithEvents, Call("DELETE", path(session, "messages"), {"scope": scope}))

    def _fetch_with_events(self, model: type[_Reply], call: Call) -> Steps[_Reply]:
        reply = yield from fetch_reply(model, call)
        for event in reply.events:
            if self._on_event:
                self._on_event(event)
        return reply

    @action
    def profile(
        self,
        subject: str | None = None,
        *,
        scope: str | Sequence[str] | None = None,
        as_of: str | date | None = None,
        max_tokens: int = 4000,
        tags: Sequence[str] | None = None,
        metadata: Mapping[str, object] | None = None,
    ) -> Steps[Profile]:
        """What holds about someone, by topic and as text for a prompt. By default, about the caller."""
        scopes = as_list(scope)
        # A query string cannot hold an empty list, which would so come to mean every scope.
        if scopes == []:
            raise InvalidInput("scope: name at least one, or leave it out.")
        labels = json.dumps(dict(metadata), default=str) if metadata else None
        params = {"scope": scopes, "subject": subject, "as_of": as_of, "tag": as_list(tags), "metadata": labels}
        return fetch_reply(Profile, Call("GET", "/v1/profile", {**params, "max_tokens": max_tokens}))

    @action
    def start_context(
        self,
        scope: str | Sequence[str] | None = None,
        *,
        max_tokens: int = 2000,
        sessions: int = 5,
        subject: str | None = None,
    ) -> Steps[StartContext]:
        """What a new session should know: the user's profile, standing instructions, recent sessions and open items."""
        request = body(StartInput, scope=scope, max_tokens=max_tokens, sessions=sessions, subject=subject)
        return fetch_reply(StartContext, Call("POST", "/v1/context", body=request))

    @action
    def end_session(
        self,
        session: str,
        *,
        scope: str | None = None,
        summary: str | None = None,
        handoff: Mapping[str, object] | None = None,
        wait: bool = True,
    ) -> Steps[Distilled]:
        """Distil what is new in a session into its summary and its handoff, and list the memories that it has left."""
        request = body(EndInput, scope=scope, summary=summary, handoff=handoff, wait=wait)
        return fetch_reply(Distilled, Call("POST", path(session, "end"), body=request, held=MODEL_SECONDS))

    @action
    def create_handoff(
        self,
        what: str,
        *,
        scope: str | None = None,
        session: str | None = None,
        next: Iterable[str] = (),
        artifacts: Iterable[str] = (),
        blockers: Iterable[str] = (),
    ) -> Steps[Handoff]:
        """Say where a session's work stands. Its next steps and blockers become open items."""
        lists = {"next": as_list(next), "artifacts": as_list(artifacts), "blockers": as_list(blockers)}
        request = body(HandoffInput, what=what, scope=scope, session=session, **lists)
        return fetch_reply(Handoff, Call("POST", "/v1/handoffs", body=request))

    @action
    def latest_handoff(self, scope: str | None = None, *, session: str | None = None) -> Steps[Handoff | None]:
        """The newest handoff, or that of one session. None if there is none."""
        page = yield from fetch_reply(
            HandoffPage, Call("GET", "/v1/handoffs", {"scope": scope, "session": session, "limit": 1})
        )
        return page.handoffs[0] if page.handoffs else None

    @listing
    def handoffs(self, scope: str | None = None) -> Pages[Handoff]:
        """Each session's handoff, newest first."""
        return Pages(Call("GET", "/v1/handoffs", {"scope": scope}), HandoffPage, lambda page: page.handoffs)

    @action
    def clean_up_handoffs(self, scope: str | None = None, *, keep: int = 5) -> Steps[CleanedUp]:
        """Remove all but a scope's newest handoffs. Their open items stay."""
        request = body(CleanUpInput, scope=scope, keep=keep)
        return fetch_reply(CleanedUp, Call("POST", "/v1/handoffs/cleanup", body=request))

    @action
    def push_note(self, text: str, *, scope: str | None = None, importance: float = 0.5) -> Steps[WorkingMemory]:
        """Add to working memory. When it is full, the least important note goes, then the oldest."""
        request = body(NoteInput, text=text, scope=scope, importance=importance)
        return fetch_reply(WorkingMemory, Call("POST", "/v1/working-memory", body=request))

    @action
    def working_memory(self, scope: str | None = None, *, min_importance: float = 0) -> Steps[WorkingMemory]:
        """A scope's notes, the most important first."""
        return fetch_reply(
            WorkingMemory, Call("GET", "/v1/working-memory", {"scope": scope, "min_importance": min_importance})
        )

    @action
    def flush_working_memory(self, scope: str | None = None) -> Steps[WorkingMemory]:
        """Empty it. The reply's `evicted` has what was there."""
        return fetch_reply(WorkingMemory, Call("DELETE", "/v1/working-memory", {"scope": scope}))

    @action
    def load_handoff(self, scope: str | None = None, *, session: str | None = None) -> Steps[WorkingMemory]:
        """Push the newest handoff, or that of one session, into working memory."""
        call = Call("POST", "/v1/working-memory/load", {"scope": scope, "session": session})
        return fetch_reply(WorkingMemory, call)


def path(session: str, part: str) -> str:
    return f"/v1/sessions/{segment(session)}/{part}"


def _as_sent(page: MessagePage) -> list[dict[str, JsonValue]]:
    pairs = zip(page.messages, page.entries, strict=True)
    return [_with_bytes(message) if entry.format == "bedrock" else message for message, entry in pairs]


def _with_bytes(value: Any, place: tuple[str, str] = ("", "")) -> Any:
    """boto3 takes files as bytes, and would encode base64 text a second time."""
    if isinstance(value, list):
        return [_with_bytes(each) for each in value]
    if isinstance(value, dict) and place[1] not in ("input", "json"):
        return {name: _with_bytes(each, (place[1], name)) for name, each in value.items()}
    if isinstance(value, str) and place in _BEDROCK_BLOBS:
        try:
            return base64.b64decode(value, validate=True)
        except ValueError:
            return value
    return value
