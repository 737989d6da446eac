"""Codex's rollouts: one JSON record a line, in two streams, of what the model saw and of what the user saw."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from everwas_pipelines.transcripts.messages import (
    INJECTED,
    Message,
    Record,
    Transcript,
    fingerprint,
    folder_at,
    iso_time,
    json_object,
    json_records,
    object_at,
    objects_at,
    of_type,
    session_name,
    speech,
    string_at,
    tool_call,
    without_tags,
)

_SHOWN = {"user_message": "user", "UserMessage": "user", "agent_message": "assistant", "AgentMessage": "assistant"}
_CALLS = {"function_call": "arguments", "custom_tool_call": "input", "local_shell_call": "action"}
_NOT_SPOKEN = (
    *INJECTED,
    *("environment_context", "user_instructions", "user_shell_command", "user_action", "turn_aborted"),
    *("subagent_notification", "oai-mem-citation"),
)
# Codex adds new kinds often. Each is one element, or starts with a heading of its own.
_FRAGMENT = re.compile(r"<([\w -]{1,60})[^<>]*>(?:.*</\1>)?\Z|</\w+>\Z|# AGENTS\.md", re.DOTALL)
_REQUEST = re.compile(r"^## My request for Codex:[ \t]*\r?\n", re.MULTILINE)
_CWD = re.compile(r"\s*<environment_context>.*?<cwd>(/[^<\n]*)</cwd>", re.DOTALL)


class _Said(NamedTuple):
    message: Message
    stream: str
    """`model`, `tool`, or the type of the event that showed it to the user."""


class _Rollout:
    def __init__(self) -> None:
        self.skipped = Counter[str]()
        self.meta: Record = {}
        self.cwd: str | None = None
        self.folders = set[str]()
        self.copies = False
        self.undone = set[str]()
        self._said: list[_Said | int] = []
        """A number stands for that many turns taken back."""
        self._seen = Counter[str]()
        self._at: str | None = None

    def take(self, record: Record) -> None:
        kind, item = string_at(record, "type"), object_at(record, "payload")
        if "payload" not in record:
            # The oldest rollouts have no envelope, and a time on their first line only.
            kind, item = "session_meta" if "instructions" in record else "response_item", record
        self._at = iso_time(record.get("timestamp")) or self._at
        if kind == "session_meta" and string_at(item, "id"):
            self._take_meta(item)
        elif kind == "turn_context" and (folder := folder_at(item, "cwd")):
            self.folders.add(folder)
        elif kind == "response_item":
            self._take_item(item)
        elif kind == "event_msg":
            self._take_event(object_at(item, "item") if item.get("type") == "item_completed" else item)
        else:
            self.skipped[of_type(kind)] += 1

    def _take_meta(self, meta: Record) -> None:
        """A fork copies its parent's lines, the first among them, unless `history_base` says where they are."""
        if not self.meta:
            self.meta, self.cwd = meta, folder_at(meta, "cwd")
        if meta["id"] != self.meta["id"] or (meta.get("forked_from_id") and not meta.get("history_base")):
            self.copies = True

    def _take_item(self, item: Record) -> None:
        kind, role = string_at(item, "type") or "", item.get("role")
        if kind in _CALLS:
            name, given = string_at(item, "name") or "shell", item.get(_CALLS[kind])
            call = tool_call(name, json_object(given) or given, self._id(name, ascii(item.get("call_id"))), self._at)
            self._said.append(_Said(call, "tool"))
        elif kind != "message":
            self.skipped["tool result" if kind.endswith("_output") else of_type(kind)] += 1
        elif role == "assistant":
            self._speak(role, _texts(item), "model")
        elif role == "user":
            self.cwd = self.cwd or next((found[1] for each in _texts(item) if (found := _CWD.match(each))), None)
            self._speak(role, [each for each in _texts(item) if not _FRAGMENT.match(each.strip())], "model")
        else:
            self.skipped["injected context"] += 1

    def _take_event(self, event: Record) -> None:
        kind = string_at(event, "type") or ""
        if kind in _SHOWN:
            self._speak(_SHOWN[kind], [string_at(event, "message") or "", *_texts(event)], kind)
        elif kind == "thread_rolled_back" and isinstance(turns := event.get("num_turns"), int):
            self._said.append(turns)
        else:
            self.skipped[of_type(kind)] += 1

    def _speak(self, role: str, texts: list[str], stream: str) -> None:
        text = "\n".join(filter(None, (without_tags(each.replace("\0", ""), _NOT_SPOKEN) for each in texts)))
        # An editor puts its open files and its selection before the request.
        if text := _REQUEST.split(text, maxsplit=1)[-1].strip() if role == "user" else text:
            self._said.append(_Said(speech(role, text, self._id(role, text), self._at), stream))
        else:
            self.skipped["injected context"] += 1

    def _id(self, *parts: str) -> str:
        """Few records have an id. This one is the same when the file has grown, moved or been compressed."""
        self._seen[id := fingerprint(self._at or "", *parts)] += 1
        return f"{id}-{self._seen[id]}"

    def messages(self) -> list[Message]:
        """What the user saw has no injected context, so the model's stream only stands in where that is missing."""
        shown = {each.message["role"] for each in self._said if isinstance(each, _Said) and each.stream in _SHOWN}
        kept: list[_Said] = []
        for each in self._said:
            if isinstance(each, int):
                self._roll_back(kept, each)
            elif (each.stream == "model" and each.message["role"] in shown) or (kept and _repeats(each, kept[-1])):
                self.skipped["the model's copy"] += 1
            else:
                kept.append(each)
        return [each.message for each in kept]

    def _roll_back(self, kept: list[_Said], turns: int) -> None:
        while kept and turns > 0:
            message = kept.pop().message
            turns -= message["role"] == "user"
            self.undone.add(message["source_id"])
            self.skipped["rewound"] += 1


def read(lines: Iterable[bytes]) -> Transcript | None:
    """None if the lines name no session."""
    rollout = _Rollout()
    for record in json_records(lines, rollout.skipped):
        rollout.take(record)
    if not (meta := rollout.meta):
        return None
    name = session_name("codex", meta["id"])
    if meta.get("parent_thread_id") or object_at(meta, "source").keys() & {"subagent", "internal"}:
        return Transcript(name, rollout.cwd, [], Counter(["subagent"]))
    # Copies get the time of the fork, and nothing marks where they end.
    messages = rollout.messages()
    copied = len(messages) if rollout.copies else 0
    return Transcript(name, rollout.cwd, messages, rollout.skipped, rollout.folders, rollout.undone, copied)


def _texts(item: Record) -> list[str]:
    return [text for each in objects_at(item, "content") if (text := string_at(each, "text"))]


def _repeats(said: _Said, last: _Said) -> bool:
    """One turn, shown by an older and a newer type of event."""
    return said.stream != last.stream and all(said.message[key] == last.message[key] for key in ("role", "content"))
