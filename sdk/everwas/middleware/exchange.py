"""What is asked of Everwas before and after one model call, free of I/O."""

import json
import logging
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeVar, cast

from everwas.client.calls import Call, Steps, body, fetch_reply
from everwas.client.sessions import path
from everwas.errors import Forbidden, InvalidInput, Unauthorized, Unavailable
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

# The model's reply, read from a chat completion or put together from a stream.


# Other fields, such as a call's id, come whole, and some providers repeat them in every chunk.
_SENT_IN_PIECES = {"content", "refusal", "arguments", "input", "reasoning", "reasoning_content", "text", "summary"}
_SUBSTANCE = ("content", "refusal", "tool_calls", "function_call", "audio")
_FOLLOWED_UP = ("tool_calls", "function_call", "length")


@dataclass(frozen=True, slots=True)
class Reply:
    """An assistant message, in the form in which a provider takes it back."""

    message: dict[str, Any]
    finish_reason: str | None

    @property
    def followed_up(self) -> bool:
        # A call forced with `tool_choice` ends for `stop`.
        return self.finish_reason in _FOLLOWED_UP or "tool_calls" in self.message


def of_completion(completion: Mapping[str, Any]) -> Reply | None:
    """The first choice, unless it failed or is empty."""
    choice: Mapping[str, Any] = next(iter(completion.get("choices") or ()), {})
    return _reply(choice.get("message") or {}, choice.get("finish_reason"))


def _reply(given: Mapping[str, Any], finish_reason: str | None) -> Reply | None:
    if finish_reason == "error" or not any(given.get(name) for name in _SUBSTANCE):
        return None
    message: dict[str, Any] = {"role": "assistant", "content": None} | _without(given, "parsed")
    if calls := message.get("tool_calls"):
        message["tool_calls"] = [_call(call) for call in calls]
    if audio := message.get("audio"):
        message["audio"] = {"id": audio["id"]}
    return Reply(message, finish_reason)


def _call(given: Mapping[str, Any]) -> dict[str, Any]:
    call: dict[str, Any] = {"type": "function"} | _without(given, "index")
    if function := call.get("function"):
        call["function"] = {"arguments": ""} | _without(function, "parsed_arguments")
    return call


def _without(fields: Mapping[str, Any], unwanted: str) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name != unwanted and value not in (None, "", [])}


class Reader(Protocol):
    def feed(self, piece: bytes) -> Reply | None:
        """Take a line or part of one, or no bytes at the end. Gives the reply once, when it is whole."""


class BodyReader:
    """Reads a completion that comes as one JSON value."""

    def __init__(self) -> None:
        self._body = bytearray()
        self._over = False

    def feed(self, piece: bytes) -> Reply | None:
        if self._over:
            return None
        self._body += piece
        self._over = not piece
        return of_completion(json.loads(self._body)) if self._over else None


class EventReader:
    """Reads a completion that comes as server-sent events."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._data: list[bytes] = []
        self._message: dict[str, Any] = {}
        self._over = False

    def feed(self, piece: bytes) -> Reply | None:
        if self._over:
            return None
        self._line += piece
        if not piece.endswith(b"\n"):
            return None
        line = bytes(self._line).rstrip(b"\r\n")
        self._line.clear()
        if line.startswith(b"data:"):
            self._data.append(line.removeprefix(b"data:").strip())
        if line or not self._data:
            return None
        data = b"\n".join(self._data)
        self._data = []
        return self._take(data)

    def _take(self, data: bytes) -> Reply | None:
        self._over = True
        if data.startswith(b"[DONE]"):
            return _reply(self._message, None)
        chunk = json.loads(data)
        if chunk.get("error"):
            return None
        for choice in chunk.get("choices") or ():
            if not choice.get("index"):
                _merge(self._message, choice.get("delta") or {})
                # Many callers stop reading here, so waiting for `[DONE]` would lose whole replies.
                if reason := choice.get("finish_reason"):
                    return _reply(self._message, reason)
        self._over = False
        return None


def _merge(whole: dict[str, Any], delta: Mapping[str, Any]) -> None:
    for name, value in delta.items():
        held = whole.get(name)
        if isinstance(value, dict) and isinstance(held, dict):
            _merge(held, value)
        elif isinstance(value, list) and isinstance(held, list):
            for item in value:
                _merge_item(held, item)
        elif isinstance(value, str) and isinstance(held, str) and name in _SENT_IN_PIECES:
            whole[name] = held + value
        elif value or held is None:
            whole[name] = value


def _merge_item(items: list[Any], item: Any) -> None:
    """Some providers give every call the same index, or none, so a new id also starts a new item."""
    if isinstance(item, dict) and ("index" in item or "function" in item):
        for held in reversed(items):
            if held.get("index") == item.get("index") and (item.get("id") or held.get("id")) == held.get("id"):
                _merge(held, item)
                return
    items.append(item)


CompactAfter = Literal["off", "follow-up-only", "always"]
Resolver = Callable[[Mapping[str, Any]], str | None]
_Answer = TypeVar("_Answer", bound=ReplyWithEvents)

_BYTES_PER_TOKEN = 4
_MISSED_SESSIONS = 1000
_MISSED_CALLS = 100
_MAY_PASS = (Unavailable, Unauthorized, Forbidden)
"""The failures that say nothing against the messages themselves."""
_log = logging.getLogger("everwas")


@dataclass(frozen=True, slots=True)
class _Missed:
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
    missed: OrderedDict[tuple[str | None, str], list[_Missed]] = field(default_factory=OrderedDict)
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

    def exchange(self, request: Mapping[str, Any], given: object) -> "Exchange | None":
        """None if the request belongs to no session. `given` is the call's own `everwas` option."""
        if not isinstance(given, Mapping) or set(given) - {"session", "scope"}:
            raise InvalidInput(f"`everwas` in `extra_body` takes a dict of `session` and `scope`, not {given!r}.")
        session = _resolved(given.get("session", self.session), request)
        if session is None:
            return None
        scope = _resolved(given.get("scope", self.scope), request)
        return Exchange(self, session, scope, _less_tools(self.budget, request))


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
            except _MAY_PASS:
                missed.insert(0, call)
                raise
        sends = "auto" if self.options.sends == "new" and _continues_tool_loop(messages) else self.options.sends
        # A missed reply may be among them, and its thinking is bound to no prompt that Everwas knows.
        synced = messages if missed is None else without_thinking(messages)
        chat = {"scope": self.scope, "format": "openai", "messages": synced, "sends": sends}
        wanted = body(PromptInput, **chat, **self.budget, compact=self.options.compact_before, blobs=True)
        prompt = yield from self._post("prompt", wanted, Prompt)
        self.options.missed.pop((self.scope, self.session), None)
        self.last = prompt.last
        return prompt.messages

    def after(self, reply: Reply) -> Steps[None]:
        """Log the reply, then compact if that is wanted."""
        # Without its question, a reply would be logged as the answer to an earlier one.
        if self.last is None:
            self._miss(reply)
            return
        batch = body(
            AppendInput, scope=self.scope, format="openai", messages=[reply.message], after=self.last, blobs=True
        )
        try:
            yield from self._post("messages", batch, MessagesReply)
        except _MAY_PASS:
            self._miss(reply)
            raise
        when = self.options.compact_after
        if when == "always" or (when == "follow-up-only" and reply.followed_up):
            wanted = body(CompactInput, scope=self.scope, if_needed=True, **self.budget)
            yield from self._post("compact", wanted, CompactReply)

    def _miss(self, reply: Reply) -> None:
        """Keep the call for the session's next one to log, unless the caller always sends its whole history."""
        missed = self.options.missed.setdefault((self.scope, self.session), [])
        if len(self.options.missed) > _MISSED_SESSIONS:
            self.options.missed.popitem(last=False)
        if self.options.sends != "all" and len(missed) < _MISSED_CALLS:
            messages = without_thinking([*self.sent, reply.message])
            # What the service would refuse has been reported already.
            with suppress(InvalidInput):
                sync = body(SyncInput, scope=self.scope, format="openai", messages=messages, blobs=True)
                missed.append(_Missed(sync, len(self.sent), _digest(self.sent)))

    def _post(self, part: str, content: bytes, model: type[_Answer]) -> Steps[_Answer]:
        answer = yield from _once(fetch_reply(model, Call("POST", path(self.session, part), body=content)))
        for event in answer.events:
            if self.options.on_event:
                with self.options.reporting():
                    self.options.on_event(event)
        return answer


def without_thinking(messages: list[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """The messages without Claude's signed thinking, which is refused after any other prompt than its own."""

    def is_claudes(name: str, value: Any) -> bool:
        details = value if name == "reasoning_details" and isinstance(value, list) else []
        return name == "thinking_blocks" or any("anthropic" in str(each.get("format")) for each in details)

    return [{name: value for name, value in each.items() if not is_claudes(name, value)} for each in messages]


def _digest(messages: list[Mapping[str, Any]]) -> int:
    """Instructions do not count, as they may change with every call."""
    return hash(repr([each for each in messages if each.get("role") not in ("system", "developer")]))


def _once(steps: Steps[_Answer]) -> Steps[_Answer]:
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


def _less_tools(budget: Mapping[str, Any], request: Mapping[str, Any]) -> Mapping[str, Any]:
    """Tool definitions and the reply's schema share the model's window, and the service never sees them."""
    schemas = [request[name] for name in ("tools", "functions", "response_format") if request.get(name)]
    if not schemas or budget.get("max_tokens") is None:
        return budget
    tokens = len(json.dumps(schemas, ensure_ascii=False, separators=(",", ":")).encode()) // _BYTES_PER_TOKEN
    if tokens >= budget["max_tokens"]:
        raise InvalidInput(f"The tools and schemas alone take about {tokens} tokens. Raise `max_tokens` above that.")
    return {**budget, "max_tokens": budget["max_tokens"] - tokens}
