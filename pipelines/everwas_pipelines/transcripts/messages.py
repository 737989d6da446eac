"""What the readers share: speech and tool calls cut down to messages."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

# What reading a transcript gives.


Message = dict[str, Any]


class Transcript(NamedTuple):
    """One session's speech and tool calls, without tool results, reasoning or injected context."""

    session: str
    """Such as `claude-code/<id>`."""
    cwd: str | None
    """The folder that the session began in."""
    messages: list[Message]
    """In OpenAI's format, each with a `source_id`, and with `occurred_at` if its record has a time."""
    skipped: Counter[str]
    """How many records were left out, by reason."""
    folders: Set[str] = frozenset()
    """Any others that it worked in."""
    undone: Set[str] = frozenset()
    """The `source_id` of each message that was taken back, and so is not among `messages`."""
    copied: int = 0
    """At most this many of its first messages were copied from the session that it is a fork of."""


INJECTED = ("everwas-context", "everwas-history", "system-reminder")
"""Elements that nobody in the conversation wrote."""

_LONGEST_SPEECH = 50_000
_LONGEST_ARGUMENT = 300
_MOST_STEPS = 50
_KEPT = ("file_path", "filePath", "path", "notebook_path", "command", "cmd", "subject", "status", "taskId")
_LISTS = ("todos", "plan")
_STEP_KEYS = ("content", "step", "status")
_PATCH_HEADING = re.compile(r"^\*\*\* (?:Add File|Update File|Move to|Delete File): .{1,300}$", re.M)
_HERE_DOCUMENT = re.compile(r"<<-? ?['\"]?\w")


def session_name(agent: str, id: str) -> str:
    return f"{agent}/{valid_text(id)}"[:256]


def of_type(kind: str | None) -> str:
    """The reason under which a record of a type that is not read is counted."""
    return f"type {valid_text(kind or 'missing')[:40]}"


def without_tags(text: str, names: Sequence[str]) -> str:
    """The text without these elements. One that starts a line and is never closed takes the rest with it."""
    opening = re.compile(rf"<({'|'.join(map(re.escape, names))})(?:\s[^<>]{{0,500}})?>")
    kept, at, unclosed = [], 0, set[str]()
    while tag := opening.search(text, at):
        closing = f"</{tag[1]}>"
        if tag[1] not in unclosed and (end := text.find(closing, tag.end())) >= 0:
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
    """From ISO 8601. A time with no offset is UTC."""
    try:
        moment = datetime.fromisoformat(value)  # type: ignore[arg-type]
        # By way of UTC, which refuses a time at the edge of the calendar.
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).astimezone(moment.tzinfo or UTC).isoformat()
    except (TypeError, ValueError, OverflowError):
        return None


def speech(role: str, text: str, source_id: str, occurred_at: str | None) -> Message:
    """Of a very long text, such as a pasted log, the start and the end are kept."""
    if len(text) > _LONGEST_SPEECH:
        half = _LONGEST_SPEECH // 2 - 2
        text = f"{_start(text, half)}\n…\n{_start(text[: -half - 2 : -1], half)[::-1]}"
    return _stamped({"role": role, "content": valid_text(text)}, source_id, occurred_at)


def tool_call(name: str, arguments: object, source_id: str, occurred_at: str | None) -> Message:
    """A call with only what distilling needs: file paths, the start of a command, and to-do lists."""
    function = {
        "name": re.sub(r"[^A-Za-z0-9_-]", "_", name[:64]) or "tool",
        "arguments": valid_text(json.dumps(_essentials(arguments), ensure_ascii=False)),
    }
    call = {"id": f"call_{fingerprint(source_id)}", "type": "function", "function": function}
    return _stamped({"role": "assistant", "content": None, "tool_calls": [call]}, source_id, occurred_at)


def valid_text(text: str) -> str:
    """JavaScript cuts strings in the middle of an emoji, and the half that is left cannot be stored."""
    return text.encode(errors="replace").decode().replace("\0", "")


def _stamped(message: Message, source_id: str, occurred_at: str | None) -> Message:
    return message | {"source_id": valid_text(source_id)[:1024]} | ({"occurred_at": occurred_at} if occurred_at else {})


def _essentials(arguments: object) -> dict[str, object]:
    fields = arguments if isinstance(arguments, dict) else {"input": arguments}
    kept: dict[str, object] = {}
    for key, value in fields.items():
        words = value if isinstance(value, list) else [value]
        text = " ".join(each for each in words if isinstance(each, str))
        if key in ("input", "patch", "patchText", "command", "cmd") and "*** Begin Patch" in text:
            kept[key] = "\n".join(["*** Begin Patch", *_PATCH_HEADING.findall(text)[:_MOST_STEPS]])
        elif key in _LISTS and isinstance(value, list):
            kept[key] = [_step(each) for each in value[:_MOST_STEPS] if isinstance(each, dict)]
        elif key in _KEPT and text:
            kept[key] = _start(_before_document(text), _LONGEST_ARGUMENT)
    return kept


def _step(item: dict[str, object]) -> dict[str, str]:
    return {key: _start(text, _LONGEST_ARGUMENT) for key in _STEP_KEYS if isinstance(text := item.get(key), str)}


def _before_document(command: str) -> str:
    found = _HERE_DOCUMENT.search(command)
    return command[: found.start()] + command[found.start() :].partition("\n")[0] if found else command


def _start(text: str, characters: int) -> str:
    """Cut between words, since half a secret would no longer be known for one."""
    if len(text) <= characters:
        return text
    whole_words = f"{text[: characters + 1]}.".rsplit(maxsplit=1)
    return whole_words[0] if len(whole_words) == 2 else text[:characters]


# JSON that another program wrote, in a format that may change: any field may be missing, or of another type.


Record = dict[str, Any]


def json_records(lines: Iterable[bytes], skipped: Counter[str]) -> Iterator[Record]:
    """The lines that are JSON objects. The rest are counted."""
    broken = False
    for line in lines:
        if not (text := line.decode(errors="replace").lstrip("\ufeff\0").strip()):
            continue
        skipped.update(["unreadable line"] * broken)
        try:
            record, broken = json.loads(text, strict=False), False
        except (ValueError, RecursionError):
            broken = True
            continue
        if isinstance(record, dict):
            yield record
        else:
            skipped["unreadable line"] += 1
    skipped.update(["half-written last line"] * broken)


def json_object(text: object) -> Record | None:
    if not isinstance(text, str | bytes):
        return None
    try:
        value = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def object_at(record: Record, key: str) -> Record:
    return value if isinstance(value := record.get(key), dict) else {}


def objects_at(record: Record, key: str) -> list[Record]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value := record.get(key), list) else []


def string_at(record: Record, key: str) -> str | None:
    return value if isinstance(value := record.get(key), str) and value.strip("\0").strip() else None


def folder_at(record: Record, key: str) -> str | None:
    """Only an absolute path: any other would be taken for part of the repository that the reader is in."""
    return value if (value := string_at(record, key)) and Path(value).is_absolute() else None
