"""Chats: their log, their prompts, and their compaction."""

import base64
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from typing import Any, TypeVar, Unpack

from pydantic import BaseModel, JsonValue

from everwas._client.binding import action, listing
from everwas._client.calls import MODEL_SECONDS, Call, Pages, Steps, ask, body, moment, segment
from everwas._models.prompts import CompactInput, CompactionOptions, CompactReply, Prompt, PromptInput, Snapshot
from everwas._models.sessions import (
    AppendInput,
    Eventful,
    EventPage,
    Format,
    MessagePage,
    MessagesReply,
    Sends,
    Session,
    SessionEvent,
    SessionPage,
    SyncInput,
)

Messages = Iterable[BaseModel | Mapping[str, object]]
Instructions = str | Sequence[Mapping[str, object]] | None
_Reply = TypeVar("_Reply", bound=Eventful)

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
        batch = body(
            AppendInput,
            messages=messages,
            scope=scope,
            format=format,
            system=system,
            personal=personal,
            after=after,
            blobs=True,
        )
        call = Call("POST", path(session, "messages"), body=batch, idempotency_key=idempotency_key)
        return self._told(MessagesReply, call)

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
        return self._told(MessagesReply, Call("POST", path(session, "sync"), body=batch))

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
        wanted = body(
            PromptInput, **chat, compact=compact, recall=recall, recall_tokens=recall_tokens, **options, blobs=True
        )
        call = Call("POST", path(session, "prompt"), body=wanted, held=MODEL_SECONDS)
        prompt = yield from self._told(Prompt, call)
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
        wanted = body(
            CompactInput, scope=scope, if_needed=if_needed, recall=recall, recall_tokens=recall_tokens, **options
        )
        call = Call("POST", path(session, "compact"), body=wanted, held=MODEL_SECONDS)
        return self._told(CompactReply, call)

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
        return ask(Snapshot, Call("GET", path(session, "snapshot"), {"scope": scope, "max_tokens": max_tokens}))

    @action
    def clear(self, session: str, *, scope: str | None = None) -> Steps[None]:
        """Empty a session. Its messages can still be read with `known_at`."""
        yield from self._told(Eventful, Call("DELETE", path(session, "messages"), {"scope": scope}))

    def _told(self, model: type[_Reply], call: Call) -> Steps[_Reply]:
        reply = yield from ask(model, call)
        for event in reply.events:
            if self._on_event:
                self._on_event(event)
        return reply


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
