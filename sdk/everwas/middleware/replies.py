"""The model's reply, read from a chat completion or put together from a stream."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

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
        """Whether the caller will go on at once, with tool results or to finish a reply that was cut off."""
        # A call forced with `tool_choice` ends for `stop`.
        return self.finish_reason in _FOLLOWED_UP or "tool_calls" in self.message


def read_completion(completion: Mapping[str, Any]) -> Reply | None:
    """Return a completion's first choice, unless it failed or is empty."""
    choice: Mapping[str, Any] = next(iter(completion.get("choices") or ()), {})
    return _to_reply(choice.get("message") or {}, choice.get("finish_reason"))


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
        return read_completion(json.loads(self._body)) if self._over else None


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
        return self._read_event(data)

    def _read_event(self, data: bytes) -> Reply | None:
        self._over = True
        if data.startswith(b"[DONE]"):
            return _to_reply(self._message, None)
        chunk = json.loads(data)
        if chunk.get("error"):
            return None
        for choice in chunk.get("choices") or ():
            if not choice.get("index"):
                _merge(self._message, choice.get("delta") or {})
                # Many callers stop reading here, so waiting for `[DONE]` would lose whole replies.
                if reason := choice.get("finish_reason"):
                    return _to_reply(self._message, reason)
        self._over = False
        return None


def _to_reply(fields: Mapping[str, Any], finish_reason: str | None) -> Reply | None:
    if finish_reason == "error" or not any(fields.get(name) for name in _SUBSTANCE):
        return None
    message: dict[str, Any] = {"role": "assistant", "content": None} | _without(fields, "parsed")
    if calls := message.get("tool_calls"):
        message["tool_calls"] = [_to_call(call) for call in calls]
    if audio := message.get("audio"):
        message["audio"] = {"id": audio["id"]}
    return Reply(message, finish_reason)


def _to_call(fields: Mapping[str, Any]) -> dict[str, Any]:
    call: dict[str, Any] = {"type": "function"} | _without(fields, "index")
    if function := call.get("function"):
        call["function"] = {"arguments": ""} | _without(function, "parsed_arguments")
    return call


def _without(fields: Mapping[str, Any], unwanted: str) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name != unwanted and value not in (None, "", [])}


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
