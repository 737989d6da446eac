"""Claude Code's transcripts: one JSON record a line, each pointing at the one before it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from everwas_pipelines.transcripts.messages import (
    INJECTED,
    JsonObject,
    Message,
    Thread,
    Transcript,
    fingerprint,
    folder_at,
    iso_time,
    json_records,
    object_at,
    session_name,
    string_at,
    text_message,
    tool_call_message,
    unread_type,
    without_tags,
)

_NOT_TYPED = (
    *INJECTED,
    *("command-name", "command-message", "command-args", "command-contents"),
    *("local-command-stdout", "local-command-stderr", "local-command-caveat"),
    *("bash-input", "bash-stdout", "bash-stderr", "ide_opened_file", "ide_selection", "ide_diagnostics"),
    *("user-prompt-submit-hook", "session-start-hook", "task-notification", "teammate-message", "persisted-output"),
)
_NOTICE = re.compile(
    r"\[Request interrupted by user|Caveat: The messages below were generated|Stop hook feedback:"
    r"|This session is being continued from a previous conversation"
)
_SKIP_REASONS_BY_FLAG = {
    "isSidechain": "subagent",
    "isCompactSummary": "compact summary",
    "isMeta": "injected context",
    "isVisibleInTranscriptOnly": "injected context",
    "isApiErrorMessage": "error notice",
}


class _Entry(NamedTuple):
    """A record's place in the conversation, and the messages that it gives."""

    id: str
    parent: str | None
    session: str | None
    cwd: str | None
    messages: list[Message]
    is_prompt: bool


def read(lines: Iterable[bytes], thread: Thread | None = None) -> Transcript | None:
    """Read the session that the lines end in, or None if they name none. Lines from mid-file need their `thread`."""
    thread = thread or Thread()
    skipped = Counter[str]()
    entries = dict[str, _Entry]()
    thread.rewound = False
    for record in json_records(lines, skipped):
        entry = _read_entry(record, thread, skipped)
        if entry.id not in entries or not entries[entry.id].messages:
            entries[entry.id] = entry
        elif entry.messages:
            skipped["repeated record"] += 1
    named = [entry for entry in entries.values() if entry.session]
    if not named:
        return None
    session = ([entry for entry in named if entry.messages] or named)[-1].session
    cwd = next((entry.cwd for entry in sorted(named, key=lambda entry: entry.session != session) if entry.cwd), None)
    folders = {entry.cwd for entry in named if entry.cwd and entry.messages}
    messages = _current_messages(entries, session, skipped)
    undone = {message["source_id"] for entry in entries.values() for message in entry.messages}
    undone -= {message["source_id"] for message in messages}
    return Transcript(session_name("claude-code", str(session)), cwd, messages, skipped, folders, undone)


def answer_message(text: str, thread: Thread, occurred_at: str | None) -> Message | None:
    """Make a message of an answer. Its id comes from its words and its prompt, so it is known before its record is."""
    text = without_tags(text, INJECTED)
    if not text.replace("\0", "").strip():
        return None
    return text_message("assistant", text, f"answer-{fingerprint(thread.prompt, *text.split())}", occurred_at)


def typed_text(text: str) -> str:
    """Return the part of a prompt that the user wrote themselves."""
    text = without_tags(text.replace("\0", ""), _NOT_TYPED)
    return "" if _NOTICE.match(text) else text


def _read_entry(record: JsonObject, thread: Thread, skipped: Counter[str]) -> _Entry:
    id = string_at(record, "uuid") or fingerprint(ascii(record.get("timestamp")), ascii(record.get("message")))
    parent = string_at(record, "parentUuid") or string_at(record, "logicalParentUuid")
    reason = _reason_to_skip(record)
    messages = [] if reason else list(_messages(record, id, thread))
    if not messages:
        skipped[reason or _reason_for_no_message(record)] += 1
    is_prompt = bool(messages) and record["type"] == "user"
    if is_prompt:
        thread.add_prompt(id, parent)
    return _Entry(id, parent, string_at(record, "sessionId"), folder_at(record, "cwd"), messages, is_prompt)


def _reason_to_skip(record: JsonObject) -> str | None:
    kind = string_at(record, "type")
    queued = _queued_prompt(record)
    if kind not in ("user", "assistant") and not queued:
        return unread_type(kind)
    for flag, reason in _SKIP_REASONS_BY_FLAG.items():
        if record.get(flag) or queued.get(flag):
            return reason
    if object_at(queued or record, "origin").get("kind") not in (None, "human", "user", "cli"):
        return "injected context"
    return "error notice" if object_at(record, "message").get("model") == "<synthetic>" else None


def _reason_for_no_message(record: JsonObject) -> str:
    kinds = [block.get("type") for block in _blocks(record)]
    if "tool_result" in kinds:
        return "tool result"
    if "thinking" in kinds or "redacted_thinking" in kinds:
        return "reasoning"
    return "injected context" if "text" in kinds else "no text"


def _messages(record: JsonObject, id: str, thread: Thread) -> Iterator[Message]:
    blocks = _blocks(record)
    at = iso_time(record.get("timestamp"))
    texts = [block["text"] for block in blocks if block.get("type") == "text" and string_at(block, "text")]
    if record["type"] != "assistant":
        # Text beside a result is the tool's or a hook's.
        if any(block.get("type") == "tool_result" for block in blocks):
            return
        text = "\n".join(filter(None, map(typed_text, texts)))
        if text:
            yield text_message("user", text, id, at)
        return
    if answer := answer_message("\n".join(texts), thread, at):
        yield answer
    for number, block in enumerate(blocks):
        if block.get("type") == "tool_use":
            yield tool_call_message(string_at(block, "name") or "", block.get("input"), f"{id}/{number}", at)


def _current_messages(entries: dict[str, _Entry], session: str | None, skipped: Counter[str]) -> list[Message]:
    """Return the messages, without what a resumed file copied from the session before or a rewind took back."""
    rewound = _rewound_ids(entries)
    messages = dict[str, Message]()
    for entry in entries.values():
        if entry.messages and entry.session not in (None, session):
            skipped["earlier session"] += 1
        elif entry.messages and entry.id in rewound:
            skipped["rewound"] += 1
        else:
            for message in entry.messages:
                messages.setdefault(message["source_id"], message)
    return list(messages.values())


def _rewound_ids(entries: dict[str, _Entry]) -> set[str]:
    """Find what rewinds took back. Parallel tool calls fork too, so only a prompt in another's place counts."""
    current_branch: dict[str, _Entry] = {}
    link = next((entry for entry in reversed(entries.values()) if entry.messages), None)
    while link and link.id not in current_branch:
        current_branch[link.id] = link
        link = entries.get(link.parent or "")
    forks = {entry.parent for entry in current_branch.values() if entry.is_prompt and entry.parent}
    rewound = set[str]()
    for entry in entries.values():
        was_replaced = entry.is_prompt and entry.parent in forks
        if entry.id not in current_branch and (was_replaced or entry.parent in rewound):
            rewound.add(entry.id)
    return rewound


def _queued_prompt(record: JsonObject) -> JsonObject:
    """Return what the user typed while the model was working, which is kept as an attachment."""
    attachment = object_at(record, "attachment") if record.get("type") == "attachment" else {}
    is_prompt = attachment.get("type") == "queued_command" and attachment.get("commandMode") == "prompt"
    return attachment if is_prompt else {}


def _blocks(record: JsonObject) -> list[JsonObject]:
    content = _queued_prompt(record).get("prompt") or object_at(record, "message").get("content")
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []
