"""What the transcript readers share: the result of a reading, messages cut down to size, and tolerant access to JSON.

Another program wrote that JSON, in a format that may change, so any field may be missing or of another type.
"""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

Message = dict[str, Any]
"""A chat message in OpenAI's format."""
JsonObject = dict[str, Any]
"""A JSON object as a coding client wrote it."""

INJECTED = ("everwas-context", "everwas-history", "system-reminder")
"""Elements that nobody in the conversation wrote."""

_LONGEST_TEXT = 50_000
_LONGEST_ARGUMENT = 300
_MOST_STEPS = 50
_KEPT_ARGUMENTS = ("file_path", "filePath", "path", "notebook_path", "command", "cmd", "subject", "status", "taskId")
_TODO_ARGUMENTS = ("todos", "plan")
_STEP_KEYS = ("content", "step", "status")
_PATCH_HEADING = re.compile(r"^\*\*\* (?:Add File|Update File|Move to|Delete File): .{1,300}$", re.M)
_HERE_DOCUMENT = re.compile(r"<<-? ?['\"]?\w")
_FORKS_KEPT = 200


class Transcript(NamedTuple):
    """One session's speech and tool calls, without tool results, reasoning or injected context."""

    session: str
    """Such as `claude-code/<id>`."""
    cwd: str | None
    """The folder that the session began in."""
    messages: list[Message]
    """Each has a `source_id`, and an `occurred_at` if its record has a time."""
    skipped: Counter[str]
    """How many records were left out, by reason."""
    folders: Set[str] = frozenset()
    """Any others that it worked in."""
    undone: Set[str] = frozenset()
    """The `source_id` of each message that was taken back, and so is not among `messages`."""
    copied: int = 0
    """At most this many of its first messages were copied from the session that it is a fork of."""


class Thread:
    """What reading one part of a file passes on to the next, so that the parts give the ids that the whole would."""

    def __init__(self, prompt: str = "", forks: dict[str, str] | None = None, rewound: bool = False) -> None:
        self.prompt = prompt
        """The id of the latest prompt."""
        self.forks = forks or {}
        """The latest prompts' ids, by the record that each follows."""
        self.rewound = rewound
        """Whether a prompt in this part took the place of an earlier one."""

    def add_prompt(self, prompt: str, parent: str | None) -> None:
        self.prompt = prompt
        if parent:
            self.rewound |= self.forks.pop(parent, prompt) != prompt
            self.forks[parent] = prompt
        if len(self.forks) > _FORKS_KEPT:
            del self.forks[next(iter(self.forks))]


def text_message(role: str, text: str, source_id: str, occurred_at: str | None) -> Message:
    """Make a message of what was said. Of a very long text, such as a pasted log, the start and the end are kept."""
    if len(text) > _LONGEST_TEXT:
        half = _LONGEST_TEXT // 2 - 2
        end_reversed = _truncate(text[: -half - 2 : -1], half)
        text = f"{_truncate(text, half)}\n…\n{end_reversed[::-1]}"
    return _with_source({"role": role, "content": valid_text(text)}, source_id, occurred_at)


def tool_call_message(name: str, arguments: object, source_id: str, occurred_at: str | None) -> Message:
    """Make a message of a call, with only what distilling needs: paths, the start of a command, and to-do lists."""
    function = {
        "name": re.sub(r"[^A-Za-z0-9_-]", "_", name[:64]) or "tool",
        "arguments": valid_text(json.dumps(_essential_arguments(arguments), ensure_ascii=False)),
    }
    call = {"id": f"call_{fingerprint(source_id)}", "type": "function", "function": function}
    return _with_source({"role": "assistant", "content": None, "tool_calls": [call]}, source_id, occurred_at)


def in_batches(messages: Iterable[Message], max_messages: int, max_bytes: int) -> Iterator[list[Message]]:
    """Group messages for sending. One that is over `max_bytes` as JSON goes alone."""
    batch: list[Message] = []
    size = 0
    for message in messages:
        length = len(json.dumps(message))
        if batch and (len(batch) == max_messages or size + length > max_bytes):
            yield batch
            batch = []
            size = 0
        batch.append(message)
        size += length
    if batch:
        yield batch


def session_name(agent: str, id: str) -> str:
    return f"{agent}/{valid_text(id)}"[:256]


def unread_type(kind: str | None) -> str:
    """Return the reason under which a record of a type that is not read is counted."""
    return f"type {valid_text(kind or 'missing')[:40]}"


def without_tags(text: str, names: Sequence[str]) -> str:
    """Remove these elements. One that starts a line and is never closed takes the rest of the text with it."""
    opening = re.compile(rf"<({'|'.join(map(re.escape, names))})(?:\s[^<>]{{0,500}})?>")
    kept = []
    at = 0
    unclosed = set[str]()
    while tag := opening.search(text, at):
        closing = f"</{tag[1]}>"
        end = -1 if tag[1] in unclosed else text.find(closing, tag.end())
        if end >= 0:
            kept.append(text[at : tag.start()])
            at = end + len(closing)
        elif tag.start() == 0 or text[tag.start() - 1] == "\n":
            text = text[: tag.start()]
        else:
            unclosed.add(tag[1])
            kept.append(text[at : tag.end()])
            at = tag.end()
    return "".join([*kept, text[at:]]).strip()


def fingerprint(*parts: str) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]


def iso_time(value: object) -> str | None:
    """Return an ISO 8601 time with its offset, UTC's if it has none, or None for anything else."""
    try:
        moment = datetime.fromisoformat(value)  # type: ignore[arg-type]
        # By way of UTC, which refuses a time at the edge of the calendar.
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).astimezone(moment.tzinfo or UTC).isoformat()
    except (TypeError, ValueError, OverflowError):
        return None


def valid_text(text: str) -> str:
    """Remove NULs, and replace the half of an emoji that JavaScript may have cut, as neither can be stored."""
    return text.encode(errors="replace").decode().replace("\0", "")


def json_records(lines: Iterable[bytes], skipped: Counter[str]) -> Iterator[JsonObject]:
    """Yield the lines that are JSON objects, and count the rest."""
    last_was_broken = False
    for line in lines:
        text = line.decode(errors="replace").lstrip("\ufeff\0").strip()
        if not text:
            continue
        if last_was_broken:
            skipped["unreadable line"] += 1
        try:
            record = json.loads(text, strict=False)
        except (ValueError, RecursionError):
            last_was_broken = True
            continue
        last_was_broken = False
        if isinstance(record, dict):
            yield record
        else:
            skipped["unreadable line"] += 1
    if last_was_broken:
        skipped["half-written last line"] += 1


def json_object(text: object) -> JsonObject | None:
    """Parse a JSON object, or return None for anything else."""
    if not isinstance(text, str | bytes):
        return None
    try:
        value = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def object_at(record: JsonObject, key: str) -> JsonObject:
    value = record.get(key)
    return value if isinstance(value, dict) else {}


def objects_at(record: JsonObject, key: str) -> list[JsonObject]:
    value = record.get(key)
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def string_at(record: JsonObject, key: str) -> str | None:
    """Return a field that is text and not blank."""
    value = record.get(key)
    return value if isinstance(value, str) and value.strip("\0").strip() else None


def folder_at(record: JsonObject, key: str) -> str | None:
    """Return a field that is an absolute path. Any other would be taken for part of the reader's own repository."""
    value = string_at(record, key)
    return value if value and Path(value).is_absolute() else None


def _with_source(message: Message, source_id: str, occurred_at: str | None) -> Message:
    message["source_id"] = valid_text(source_id)[:1024]
    if occurred_at:
        message["occurred_at"] = occurred_at
    return message


def _essential_arguments(arguments: object) -> dict[str, object]:
    fields = arguments if isinstance(arguments, dict) else {"input": arguments}
    kept: dict[str, object] = {}
    for key, value in fields.items():
        words = value if isinstance(value, list) else [value]
        text = " ".join(word for word in words if isinstance(word, str))
        if key in ("input", "patch", "patchText", "command", "cmd") and "*** Begin Patch" in text:
            kept[key] = "\n".join(["*** Begin Patch", *_PATCH_HEADING.findall(text)[:_MOST_STEPS]])
        elif key in _TODO_ARGUMENTS and isinstance(value, list):
            kept[key] = [_essential_step(word) for word in value[:_MOST_STEPS] if isinstance(word, dict)]
        elif key in _KEPT_ARGUMENTS and text:
            kept[key] = _truncate(_without_here_document(text), _LONGEST_ARGUMENT)
    return kept


def _essential_step(step: JsonObject) -> dict[str, str]:
    return {key: _truncate(step[key], _LONGEST_ARGUMENT) for key in _STEP_KEYS if isinstance(step.get(key), str)}


def _without_here_document(command: str) -> str:
    found = _HERE_DOCUMENT.search(command)
    return command[: found.start()] + command[found.start() :].partition("\n")[0] if found else command


def _truncate(text: str, characters: int) -> str:
    """Cut between words, since half a secret would no longer be known for one."""
    if len(text) <= characters:
        return text
    whole_words = f"{text[: characters + 1]}.".rsplit(maxsplit=1)
    return whole_words[0] if len(whole_words) == 2 else text[:characters]
