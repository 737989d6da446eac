"""What is asked of Everwas before and after one model call, free of I/O."""

import json
import logging
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar, cast

from everwas.client.calls import Call, Steps, body, fetch_reply
from everwas.client.sessions import path
from everwas.errors import Forbidden, InvalidInput, Unauthorized, Unavailable
from everwas.middleware.replies import Reply
from everwas.models.sessions import (
    AppendInput,
    CompactInput,
    CompactReply,
    MessagesReply,
    Prompt,
    PromptInput,
    ReplyWithEvents,
    Sends,
    SessionEvent,
    SyncInput,
)

CompactAfter = Literal["off", "follow-up-only", "always"]
Resolver = Callable[[Mapping[str, Any]], str | None]
_Answer = TypeVar("_Answer", bound=ReplyWithEvents)

_BYTES_PER_TOKEN = 4
_MISSED_SESSIONS = 1000
_MISSED_CALLS = 100
_TRANSIENT_ERRORS = (Unavailable, Unauthorized, Forbidden)
"""The failures that say nothing against the messages themselves."""
_log = logging.getLogger("everwas")


@dataclass(frozen=True, slots=True)
class _MissedCall:
    """A call that Everwas did not log."""

    sync: bytes
    length: int
    digest: int
    """Of the `length` messages that it was made with."""

    def is_continued_by(self, messages: list[Mapping[str, Any]]) -> bool:
        return len(messages) > self.length and _digest(messages[: self.length]) == self.digest


@dataclass(frozen=True, slots=True)
class Options:
    """How one wrapped client treats its calls."""

    session: str | Resolver | None
    scope: str | Resolver | None
    sends: Sends
    compact_before: bool
    compact_after: CompactAfter
    budget: Mapping[str, Any]
    on_event: Callable[[SessionEvent], object] | None
    on_error: Callable[[Exception], object] | None
    missed: OrderedDict[tuple[str | None, str], list[_MissedCall]] = field(default_factory=OrderedDict)
    """By scope and session, where Everwas missed a reply: the calls that no later one has made up for."""

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Whatever goes wrong inside is reported, and the model call carries on."""
        try:
            yield
        except Exception as error:
            if self.on_error is None:
                _log.warning("A model call went on without Everwas: %s", error)
                return
            try:
                self.on_error(error)
            except Exception:
                _log.exception("`on_error` failed while it was told of: %s", error)

    def exchange(self, request: Mapping[str, Any], override: object) -> "Exchange | None":
        """None if the request belongs to no session. `given` is the call's own `everwas` option."""
        if not isinstance(override, Mapping) or set(override) - {"session", "scope"}:
            raise InvalidInput(f"`everwas` in `extra_body` takes a dict of `session` and `scope`, not {override!r}.")
        session = _resolved(override.get("session", self.session), request)
        if session is None:
            return None
        scope = _resolved(override.get("scope", self.scope), request)
        return Exchange(self, session, scope, _budget_less_tools(self.budget, request))


@dataclass
class Exchange:
    """One model call in a session."""

    options: Options
    session: str
    scope: str | None
    budget: Mapping[str, Any]
    last: str | None = None
    sent: list[Mapping[str, Any]] = field(default_factory=list)

    def before(self, messages: list[Mapping[str, Any]]) -> Steps[list[dict[str, Any]]]:
        """Sync what was missed and the caller's messages, and give those to send in their place."""
        self.sent = messages
        missed = self.options.missed.get((self.scope, self.session))
        if missed and missed[-1].is_continued_by(messages):
            missed.pop()
        while missed:
            call = missed.pop(0)
            try:
                yield from self._post("sync", call.sync, MessagesReply)
            except _TRANSIENT_ERRORS:
                missed.insert(0, call)
                raise
        sends = "auto" if self.options.sends == "new" and _continues_tool_loop(messages) else self.options.sends
        # A missed reply may be among them, and its thinking is bound to no prompt that Everwas knows.
        synced = messages if missed is None else without_thinking(messages)
        chat = {"scope": self.scope, "format": "openai", "messages": synced, "sends": sends}
        request = body(PromptInput, **chat, **self.budget, compact=self.options.compact_before, blobs=True)
        prompt = yield from self._post("prompt", request, Prompt)
        self.options.missed.pop((self.scope, self.session), None)
        self.last = prompt.last
        return prompt.messages

    def after(self, reply: Reply) -> Steps[None]:
        """Log the reply, then compact if that is wanted."""
        # Without its question, a reply would be logged as the answer to an earlier one.
        if self.last is None:
            self._keep_missed(reply)
            return
        batch = body(
            AppendInput, scope=self.scope, format="openai", messages=[reply.message], after=self.last, blobs=True
        )
        try:
            yield from self._post("messages", batch, MessagesReply)
        except _TRANSIENT_ERRORS:
            self._keep_missed(reply)
            raise
        when = self.options.compact_after
        if when == "always" or (when == "follow-up-only" and reply.followed_up):
            request = body(CompactInput, scope=self.scope, if_needed=True, **self.budget)
            yield from self._post("compact", request, CompactReply)

    def _keep_missed(self, reply: Reply) -> None:
        """Keep the call for the session's next one to log, unless the caller always sends its whole history."""
        missed = self.options.missed.setdefault((self.scope, self.session), [])
        if len(self.options.missed) > _MISSED_SESSIONS:
            self.options.missed.popitem(last=False)
        if self.options.sends != "all" and len(missed) < _MISSED_CALLS:
            messages = without_thinking([*self.sent, reply.message])
            # What the service would refuse has been reported already.
            with suppress(InvalidInput):
                sync = body(SyncInput, scope=self.scope, format="openai", messages=messages, blobs=True)
                missed.append(_MissedCall(sync, len(self.sent), _digest(self.sent)))

    def _post(self, part: str, content: bytes, model: type[_Answer]) -> Steps[_Answer]:
        response_body = yield from _retry_once(fetch_reply(model, Call("POST", path(self.session, part), body=content)))
        for event in response_body.events:
            if self.options.on_event:
                with self.options.reporting():
                    self.options.on_event(event)
        return response_body


def without_thinking(messages: list[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """The messages without Claude's signed thinking, which is refused after any other prompt than its own."""

    def is_claudes(name: str, value: Any) -> bool:
        details = value if name == "reasoning_details" and isinstance(value, list) else []
        return name == "thinking_blocks" or any("anthropic" in str(message.get("format")) for message in details)

    return [{name: value for name, value in message.items() if not is_claudes(name, value)} for message in messages]


def _digest(messages: list[Mapping[str, Any]]) -> int:
    """Instructions do not count, as they may change with every call."""
    return hash(repr([message for message in messages if message.get("role") not in ("system", "developer")]))


def _retry_once(steps: Steps[_Answer]) -> Steps[_Answer]:
    """The model call is waiting, so only a lost connection is tried again, once. Other retries get no new call."""
    call = next(steps)
    response = yield call
    if response.status_code == 502:
        response = yield call
    while True:
        try:
            steps.send(response)
        except StopIteration as finished:
            return cast(_Answer, finished.value)


def _resolved(choice: str | Resolver | None, request: Mapping[str, Any]) -> str | None:
    return choice(request) if callable(choice) else choice


def _continues_tool_loop(messages: list[Mapping[str, Any]]) -> bool:
    """Such a call repeats the reply that asked for the tools, so not all of it is new."""
    roles = [message.get("role") for message in messages]
    return roles[-1:] == ["tool"] and "assistant" in roles


def _budget_less_tools(budget: Mapping[str, Any], request: Mapping[str, Any]) -> Mapping[str, Any]:
    """Tool definitions and the reply's schema share the model's window, and the service never sees them."""
    schemas = [request[name] for name in ("tools", "functions", "response_format") if request.get(name)]
    if not schemas or budget.get("max_tokens") is None:
        return budget
    tokens = len(json.dumps(schemas, ensure_ascii=False, separators=(",", ":")).encode()) // _BYTES_PER_TOKEN
    if tokens >= budget["max_tokens"]:
        raise InvalidInput(f"The tools and schemas alone take about {tokens} tokens. Raise `max_tokens` above that.")
    return {**budget, "max_tokens": budget["max_tokens"] - tokens}
