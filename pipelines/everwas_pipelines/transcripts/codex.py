"""Codex's rollouts: one JSON record a line, in two streams, of what the model saw and of what the user saw."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from everwas_pipelines.transcripts.messages import (
    INJECTED,
    JsonObject,
    Message,
    Transcript,
    fingerprint,
    folder_at,
    iso_time,
    json_object,
    json_records,
    object_at,
    objects_at,
    session_name,
    string_at,
    text_message,
    tool_call_message,
    unread_type,
    without_tags,
)

_ROLES_BY_EVENT = {
    "user_message": "user",
    "UserMessage": "user",
    "agent_message": "assistant",
    "AgentMessage": "assistant",
}
_ARGUMENT_KEYS_BY_CALL = {"function_call": "arguments", "custom_tool_call": "input", "local_shell_call": "action"}
_NOT_SPOKEN = (
    *INJECTED,
    *("environment_context", "user_instructions", "user_shell_command", "user_action", "turn_aborted"),
    *("subagent_notification", "oai-mem-citation"),
)
# Codex adds new kinds often. Each is one element, or starts with a heading of its own.
_INJECTED_FRAGMENT = re.compile(r"<([\w -]{1,60})[^<>]*>(?:.*</\1>)?\Z|</\w+>\Z|# AGENTS\.md", re.DOTALL)
_REQUEST = re.compile(r"^## My request for Codex:[ \t]*\r?\n", re.MULTILINE)
_CWD = re.compile(r"\s*<environment_context>.*?<cwd>(/[^<\n]*)</cwd>", re.DOTALL)


def read(lines: Iterable[bytes]) -> Transcript | None:
    """Read a rollout, or return None if it names no session."""
    rollout = _Rollout()
    for record in json_records(lines, rollout.skipped):
        rollout.add(record)
    meta = rollout.meta
    if not meta:
        return None
    name = session_name("codex", meta["id"])
    if meta.get("parent_thread_id") or object_at(meta, "source").keys() & {"subagent", "internal"}:
        return Transcript(name, rollout.cwd, [], Counter(["subagent"]))
    # Copies get the time of the fork, and nothing marks where they end.
    messages = rollout.messages()
    copied = len(messages) if rollout.has_copies else 0
    return Transcript(name, rollout.cwd, messages, rollout.skipped, rollout.folders, rollout.undone, copied)


class _Entry(NamedTuple):
    message: Message
    stream: str
    """`model`, `tool`, or the type of the event that showed it to the user."""


class _Rollout:
    """Collects the messages of both streams, record by record."""

    def __init__(self) -> None:
        self.skipped = Counter[str]()
        self.meta: JsonObject = {}
        self.cwd: str | None = None
        self.folders = set[str]()
        self.has_copies = False
        self.undone = set[str]()
        self._entries: list[_Entry | int] = []
        """A number stands for that many turns taken back."""
        self._seen = Counter[str]()
        self._at: str | None = None

    def add(self, record: JsonObject) -> None:
        kind = string_at(record, "type")
        item = object_at(record, "payload")
        if "payload" not in record:
            # The oldest rollouts have no envelope, and a time on their first line only.
            kind = "session_meta" if "instructions" in record else "response_item"
            item = record
        self._at = iso_time(record.get("timestamp")) or self._at
        if kind == "session_meta" and string_at(item, "id"):
            self._add_meta(item)
        elif kind == "turn_context" and folder_at(item, "cwd"):
            self.folders.add(item["cwd"])
        elif kind == "response_item":
            self._add_item(item)
        elif kind == "event_msg":
            self._add_event(object_at(item, "item") if item.get("type") == "item_completed" else item)
        else:
            self.skipped[unread_type(kind)] += 1

    def _add_meta(self, meta: JsonObject) -> None:
        """A fork copies its parent's lines, the first among them, unless `history_base` says where they are."""
        if not self.meta:
            self.meta = meta
            self.cwd = folder_at(meta, "cwd")
        if meta["id"] != self.meta["id"] or (meta.get("forked_from_id") and not meta.get("history_base")):
            self.has_copies = True

    def _add_item(self, item: JsonObject) -> None:
        kind = string_at(item, "type") or ""
        role = item.get("role")
        if kind in _ARGUMENT_KEYS_BY_CALL:
            name = string_at(item, "name") or "shell"
            arguments = item.get(_ARGUMENT_KEYS_BY_CALL[kind])
            call = tool_call_message(
                name, json_object(arguments) or arguments, self._new_id(name, ascii(item.get("call_id"))), self._at
            )
            self._entries.append(_Entry(call, "tool"))
        elif kind != "message":
            self.skipped["tool result" if kind.endswith("_output") else unread_type(kind)] += 1
        elif role == "assistant":
            self._add_text(role, _texts(item), "model")
        elif role == "user":
            texts = _texts(item)
            self.cwd = self.cwd or next((match[1] for match in map(_CWD.match, texts) if match), None)
            self._add_text(role, [text for text in texts if not _INJECTED_FRAGMENT.match(text.strip())], "model")
        else:
            self.skipped["injected context"] += 1

    def _add_event(self, event: JsonObject) -> None:
        kind = string_at(event, "type") or ""
        if kind in _ROLES_BY_EVENT:
            self._add_text(_ROLES_BY_EVENT[kind], [string_at(event, "message") or "", *_texts(event)], kind)
        elif kind == "thread_rolled_back" and isinstance(event.get("num_turns"), int):
            self._entries.append(event["num_turns"])
        else:
            self.skipped[unread_type(kind)] += 1

    def _add_text(self, role: str, texts: list[str], stream: str) -> None:
        text = "\n".join(filter(None, (without_tags(part.replace("\0", ""), _NOT_SPOKEN) for part in texts)))
        if role == "user":
            # An editor puts its open files and its selection before the request.
            text = _REQUEST.split(text, maxsplit=1)[-1].strip()
        if text:
            self._entries.append(_Entry(text_message(role, text, self._new_id(role, text), self._at), stream))
        else:
            self.skipped["injected context"] += 1

    def _new_id(self, *parts: str) -> str:
        """Make an id, which few records have. It is the same when the file has grown, moved or been compressed."""
        id = fingerprint(self._at or "", *parts)
        self._seen[id] += 1
        return f"{id}-{self._seen[id]}"

    def messages(self) -> list[Message]:
        """Return what the user saw, which has no injected context. The model's stream stands in where it is missing."""
        shown = {
            entry.message["role"]
            for entry in self._entries
            if isinstance(entry, _Entry) and entry.stream in _ROLES_BY_EVENT
        }
        kept: list[_Entry] = []
        for entry in self._entries:
            if isinstance(entry, int):
                self._roll_back(kept, entry)
            elif (entry.stream == "model" and entry.message["role"] in shown) or (kept and _repeats(entry, kept[-1])):
                self.skipped["the model's copy"] += 1
            else:
                kept.append(entry)
        return [entry.message for entry in kept]

    def _roll_back(self, kept: list[_Entry], turns: int) -> None:
        while kept and turns > 0:
            message = kept.pop().message
            if message["role"] == "user":
                turns -= 1
            self.undone.add(message["source_id"])
            self.skipped["rewound"] += 1


def _texts(item: JsonObject) -> list[str]:
    return [block["text"] for block in objects_at(item, "content") if string_at(block, "text")]


def _repeats(entry: _Entry, last: _Entry) -> bool:
    """Return whether the two are one turn, shown by an older and a newer type of event."""
    return entry.stream != last.stream and all(entry.message[key] == last.message[key] for key in ("role", "content"))
