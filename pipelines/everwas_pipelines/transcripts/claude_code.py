"""Claude Code's transcripts: one JSON record a line, each pointing at the one before it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from everwas_pipelines.transcripts.messages import (
    INJECTED,
    Message,
    Record,
    Transcript,
    fingerprint,
    folder_at,
    iso_time,
    json_records,
    object_at,
    of_type,
    session_name,
    speech,
    string_at,
    tool_call,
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
_FLAGS = {
    "isSidechain": "subagent",
    "isCompactSummary": "compact summary",
    "isMeta": "injected context",
    "isVisibleInTranscriptOnly": "injected context",
    "isApiErrorMessage": "error notice",
}
_FORKS_KEPT = 200


class Thread:
    """What reading one part of a file passes on to the next, so that the parts give the ids that the whole would."""

    def __init__(self, prompt: str = "", forks: dict[str, str] | None = None, rewound: bool = False) -> None:
        self.prompt = prompt
        """The id of the latest prompt."""
        self.forks = forks or {}
        """The latest prompts' ids, by the record that each follows."""
        self.rewound = rewound
        """Whether a prompt in this part took the place of an earlier one."""

    def note(self, prompt: str, parent: str | None) -> None:
        self.prompt = prompt
        if parent:
            self.rewound |= self.forks.pop(parent, prompt) != prompt
            self.forks[parent] = prompt
        if len(self.forks) > _FORKS_KEPT:
            del self.forks[next(iter(self.forks))]


class _Entry(NamedTuple):
    id: str
    parent: str | None
    session: str | None
    cwd: str | None
    messages: list[Message]
    prompts: bool


def read(lines: Iterable[bytes], thread: Thread | None = None) -> Transcript | None:
    """The session that the lines end in, or None if they name none. Lines from mid-file need the `thread` so far."""
    thread, skipped, entries = thread or Thread(), Counter[str](), dict[str, _Entry]()
    thread.rewound = False
    for record in json_records(lines, skipped):
        entry = _entry(record, thread, skipped)
        if entry.id not in entries or not entries[entry.id].messages:
            entries[entry.id] = entry
        elif entry.messages:
            skipped["repeated record"] += 1
    named = [each for each in entries.values() if each.session]
    if not named:
        return None
    session = ([each for each in named if each.messages] or named)[-1].session
    cwd = next((each.cwd for each in sorted(named, key=lambda each: each.session != session) if each.cwd), None)
    folders = {each.cwd for each in named if each.cwd and each.messages}
    messages = _current(entries, session, skipped)
    undone = {message["source_id"] for each in entries.values() for message in each.messages}
    undone -= {message["source_id"] for message in messages}
    return Transcript(session_name("claude-code", str(session)), cwd, messages, skipped, folders, undone)


def answer(text: str, thread: Thread, occurred_at: str | None) -> Message | None:
    """Its id comes from its words and its prompt, so it is known before its record has been written."""
    if not (text := without_tags(text, INJECTED)).replace("\0", "").strip():
        return None
    return speech("assistant", text, f"answer-{fingerprint(thread.prompt, *text.split())}", occurred_at)


def typed(text: str) -> str:
    """What the user wrote themselves."""
    text = without_tags(text.replace("\0", ""), _NOT_TYPED)
    return "" if _NOTICE.match(text) else text


def _entry(record: Record, thread: Thread, skipped: Counter[str]) -> _Entry:
    id = string_at(record, "uuid") or fingerprint(ascii(record.get("timestamp")), ascii(record.get("message")))
    parent = string_at(record, "parentUuid") or string_at(record, "logicalParentUuid")
    reason = _reason_to_skip(record)
    messages = [] if reason else list(_messages(record, id, thread))
    if not messages:
        skipped[reason or _reason_for_silence(record)] += 1
    if prompts := bool(messages) and record["type"] == "user":
        thread.note(id, parent)
    return _Entry(id, parent, string_at(record, "sessionId"), folder_at(record, "cwd"), messages, prompts)


def _reason_to_skip(record: Record) -> str | None:
    kind, queued = string_at(record, "type"), _queued(record)
    if kind not in ("user", "assistant") and not queued:
        return of_type(kind)
    if reason := next((why for flag, why in _FLAGS.items() if record.get(flag) or queued.get(flag)), None):
        return reason
    if object_at(queued or record, "origin").get("kind") not in (None, "human", "user", "cli"):
        return "injected context"
    return "error notice" if object_at(record, "message").get("model") == "<synthetic>" else None


def _reason_for_silence(record: Record) -> str:
    kinds = [block.get("type") for block in _blocks(record)]
    if "tool_result" in kinds:
        return "tool result"
    if "thinking" in kinds or "redacted_thinking" in kinds:
        return "reasoning"
    return "injected context" if "text" in kinds else "no text"


def _messages(record: Record, id: str, thread: Thread) -> Iterator[Message]:
    blocks, at = _blocks(record), iso_time(record.get("timestamp"))
    texts = [text for block in blocks if block.get("type") == "text" and (text := string_at(block, "text"))]
    if record["type"] != "assistant":
        # Text beside a result is the tool's or a hook's.
        results = any(block.get("type") == "tool_result" for block in blocks)
        if not results and (text := "\n".join(filter(None, map(typed, texts)))):
            yield speech("user", text, id, at)
        return
    if said := answer("\n".join(texts), thread, at):
        yield said
    for number, block in enumerate(blocks):
        if block.get("type") == "tool_use":
            yield tool_call(string_at(block, "name") or "", block.get("input"), f"{id}/{number}", at)


def _current(entries: dict[str, _Entry], session: str | None, skipped: Counter[str]) -> list[Message]:
    """Without what a resumed file copied from the session before, and what a rewind took back."""
    rewound, messages = _rewound(entries), dict[str, Message]()
    for entry in entries.values():
        if entry.messages and entry.session not in (None, session):
            skipped["earlier session"] += 1
        elif entry.messages and entry.id in rewound:
            skipped["rewound"] += 1
        else:
            for message in entry.messages:
                messages.setdefault(message["source_id"], message)
    return list(messages.values())


def _rewound(entries: dict[str, _Entry]) -> set[str]:
    """Parallel tool calls fork too, so only a prompt that stands in another's place counts as a rewind."""
    path: dict[str, _Entry] = {}
    entry = next((each for each in reversed(entries.values()) if each.messages), None)
    while entry and entry.id not in path:
        path[entry.id] = entry
        entry = entries.get(entry.parent or "")
    forks, gone = {each.parent for each in path.values() if each.prompts and each.parent}, set[str]()
    for entry in entries.values():
        if entry.id not in path and (entry.parent in gone or (entry.prompts and entry.parent in forks)):
            gone.add(entry.id)
    return gone


def _queued(record: Record) -> Record:
    """What the user typed while the model was working is kept as an attachment."""
    attachment = object_at(record, "attachment") if record.get("type") == "attachment" else {}
    is_prompt = attachment.get("type") == "queued_command" and attachment.get("commandMode") == "prompt"
    return attachment if is_prompt else {}


def _blocks(record: Record) -> list[Record]:
    content = _queued(record).get("prompt") or object_at(record, "message").get("content")
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []
