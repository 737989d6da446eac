"""From the new part of a transcript to the spool."""

import os
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from everwas_pipelines.transcripts import claude_code
from everwas_pipelines.transcripts.messages import fingerprint
from everwas_pipelines.transcripts.results import Message
from everwas_services import workspace
from everwas_services.hooks import files, spool
from everwas_services.hooks.cursor import Cursor
from everwas_services.hooks.events import Event

_BATCH = 100
_BATCH_CHARACTERS = 500_000
_MOST_SYNCED = 20_000
"""The longest history that the service takes."""


def capture(event: Event, service: str, most_bytes: int | None = None) -> bool:
    """Return False, having done nothing, if the spool is full or more than `most_bytes` would have to be read."""
    path = event.transcript
    if not path.is_file():
        return True
    with files.locked(f"transcript-{fingerprint(str(path))[:2]}"), path.open("rb") as file:
        cursor, size = Cursor.of(path), os.fstat(file.fileno()).st_size
        cursor.check(file)
        if turned_off(event, cursor):
            cursor.cwd = cursor.cwd or lasting(event.cwd)
            cursor.offset, cursor.gaps, cursor.thread = size, True, claude_code.Thread()
        else:
            items = None if spool.full() else _items(event, cursor, file, size, most_bytes or size)
            if items is None:
                return False
            spool.add([item | {"service": service} for item in items])
        cursor.save(path, file)
    return True


def lasting(folder: str) -> str:
    """One with the same scope that is still there when a worktree has been removed."""
    found = workspace.find(Path(folder))
    same = found.main and found.main != found.root and workspace.find(found.main).scope == found.scope
    return str(found.main) if same else folder


def turned_off(event: Event, cursor: Cursor) -> bool:
    """Where the session began, or where it is now."""
    return any(workspace.find(Path(folder)).scope is None for folder in {cursor.cwd or event.cwd, event.cwd})


def _items(event: Event, cursor: Cursor, file: BinaryIO, size: int, most_bytes: int) -> list[spool.Item] | None:
    if size - cursor.offset > most_bytes:
        return None
    continued = cursor.offset > 0 and not cursor.gaps
    part = claude_code.read(cursor.lines(file, size), cursor.thread)
    messages, history = part.messages if part else [], None
    if part and messages:
        cursor.session, cursor.cwd = part.session, cursor.cwd or lasting(part.cwd or event.cwd)
    if messages and continued and cursor.thread.rewound:
        if size > most_bytes:
            return None
        history = _history(cursor, file, size)
    if not cursor.session or not (scope := workspace.find(Path(cursor.cwd or "")).scope):
        return []
    chat = {"scope": scope, "format": "openai", "personal": True}
    requests = [("sync", chat | {"messages": history, "sends": "all"})] if history else []
    new = [*([] if history else messages), *_last_answer(event, cursor, messages)]
    requests += [("messages", chat | {"messages": batch}) for batch in _batches(new)]
    requests += [("end", {"scope": scope, "wait": False})] if event.hook_event_name == "SessionEnd" else []
    return [{"session": cursor.session, "action": action, "body": body} for action, body in requests]


def _history(cursor: Cursor, file: BinaryIO, size: int) -> list[Message] | None:
    """The whole session after a rewind, from which the service can tell which of its turns were taken back."""
    whole = claude_code.read(Cursor().lines(file, size))
    return whole.messages if whole and whole.session == cursor.session and len(whole.messages) <= _MOST_SYNCED else None


def _last_answer(event: Event, cursor: Cursor, read: Sequence[Message]) -> list[Message]:
    """With no new prompt in the transcript its id is in doubt, so it is left for the next hook to read."""
    if event.hook_event_name != "Stop" or cursor.thread.prompt in ("", cursor.answered):
        return []
    cursor.answered = cursor.thread.prompt
    answer = claude_code.answer(event.last_assistant_message, cursor.thread, datetime.now(UTC).isoformat())
    return [answer] if answer and all(answer["source_id"] != each["source_id"] for each in read) else []


def _batches(messages: Sequence[Message]) -> Iterator[list[Message]]:
    batch, characters = list[Message](), 0
    for message in messages:
        if len(batch) == _BATCH or characters > _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
        batch.append(message)
        characters += len(message["content"] or "")
    if batch:
        yield batch
