"""Capturing a running session: the new part of its transcript is turned into requests, and put in the spool."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from everwas.user_files import write_private
from everwas_pipelines.transcripts.messages import Message, Thread, fingerprint, in_batches
from everwas_services import workspace
from everwas_services.agents import spool
from everwas_services.agents.clients import Event, hook_adapter

_HASHED_BYTES = 1024
_LONGEST_LINE = 32 << 20
_BATCH_MESSAGES = 100
_BATCH_BYTES = 500_000
_MOST_SYNCED = 20_000
"""The longest history that the service takes."""


class ReadPosition:
    """How far hooks have read a transcript. Its attributes are saved under their own names."""

    offset: int = 0
    mark: str = ""
    """A hash of the file's start and of what comes just before the offset, to tell that it was rewritten."""
    session: str | None = None
    cwd: str | None = None
    """Where the session began, so that a `cd` does not split it between scopes."""
    answered: str = ""
    """The prompt whose turn ended last."""
    gaps: bool = False
    """Whether a part was passed over because Everwas was turned off."""

    def __init__(self) -> None:
        self.thread = Thread()

    @classmethod
    def load(cls, transcript: Path) -> "ReadPosition":
        """Return the saved position, or the transcript's start if there is none or it is damaged."""
        position = cls()
        saved = spool.read_json(_position_file(transcript))
        with suppress(KeyError, TypeError):
            position.thread = Thread(**saved["thread"])
            for name in saved.keys() & cls.__annotations__:
                setattr(position, name, saved[name])
        return position

    def save(self, transcript: Path, file: BinaryIO) -> None:
        self.mark = _mark(file, self.offset)
        write_private(_position_file(transcript), vars(self) | {"thread": vars(self.thread)})

    def restart_if_rewritten(self, file: BinaryIO) -> None:
        if self.offset and self.mark != _mark(file, self.offset):
            self.offset = 0
            self.thread = Thread()

    def read_lines(self, file: BinaryIO, end: int) -> Iterator[bytes]:
        """Yield the lines from here that start before `end`. An unfinished last line will be read again."""
        file.seek(self.offset)
        while self.offset < end:
            line = file.readline(_LONGEST_LINE)
            if not line.endswith(b"\n") and len(line) < _LONGEST_LINE:
                yield line
                return
            self.offset += len(line)
            yield line


def capture(event: Event, service: str, max_bytes: int | None = None) -> bool:
    """Spool what is new in the event's transcript, for the service of this name.

    Returns False, having done nothing, if the spool is full or more than `max_bytes` would have to be read.
    """
    path = event.transcript
    if not path.is_file():
        return True
    with spool.locked(f"transcript-{fingerprint(str(path))[:2]}"), path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        position = ReadPosition.load(path)
        position.restart_if_rewritten(file)
        if _is_turned_off(event, position):
            position.cwd = position.cwd or _lasting_folder(event.cwd)
            position.offset = size
            position.gaps = True
            position.thread = Thread()
        else:
            items = None if spool.is_full() else _read_items(event, position, file, size, max_bytes or size)
            if items is None:
                return False
            spool.enqueue([item | {"service": service} for item in items])
        position.save(path, file)
    return True


def session_workspace(event: Event) -> workspace.Workspace | None:
    """Return the workspace in which the event's session began, or None if Everwas is off for the session."""
    position = ReadPosition()
    with suppress(OSError):
        position = ReadPosition.load(event.transcript)
    return None if _is_turned_off(event, position) else workspace.find(Path(position.cwd or event.cwd))


def _read_items(
    event: Event, position: ReadPosition, file: BinaryIO, size: int, max_bytes: int
) -> list[spool.Item] | None:
    """Read on from the position, and return the requests to spool, or None if that is too much to read."""
    if size - position.offset > max_bytes:
        return None
    continued = position.offset > 0 and not position.gaps
    part = hook_adapter(event.client).read_transcript(position.read_lines(file, size), position.thread)
    messages = part.messages if part else []
    if part and messages:
        position.session = part.session
        position.cwd = position.cwd or _lasting_folder(part.cwd or event.cwd)
    history = None
    if messages and continued and position.thread.rewound:
        if size > max_bytes:
            return None
        history = _read_history(event, position.session, file, size)
    scope = position.session and workspace.find(Path(position.cwd or "")).scope
    if not scope:
        return []

    options = {"scope": scope, "format": "openai", "personal": True}
    new = _unwritten_answer(event, position, messages)
    requests = []
    if history:
        requests.append(("sync", options | {"messages": history, "sends": "all"}))
    else:
        new = messages + new
    requests += [
        ("messages", options | {"messages": batch}) for batch in in_batches(new, _BATCH_MESSAGES, _BATCH_BYTES)
    ]
    if event.kind == "session_end":
        requests.append(("end", {"scope": scope, "wait": False}))
    return [{"session": position.session, "action": action, "body": body} for action, body in requests]


def _read_history(event: Event, session: str | None, file: BinaryIO, size: int) -> list[Message] | None:
    """Read the whole session after a rewind. From it the service can tell which turns were taken back."""
    whole = hook_adapter(event.client).read_transcript(ReadPosition().read_lines(file, size), Thread())
    return whole.messages if whole and whole.session == session and len(whole.messages) <= _MOST_SYNCED else None


def _unwritten_answer(event: Event, position: ReadPosition, written: Sequence[Message]) -> list[Message]:
    """Return the answer that ended the turn, if the transcript does not have it yet."""
    # With no new prompt in the transcript the answer's id is in doubt, so it is left for the next hook to read.
    if event.kind != "turn_end" or position.thread.prompt in ("", position.answered):
        return []
    position.answered = position.thread.prompt
    now = datetime.now(UTC).isoformat()
    answer = hook_adapter(event.client).answer_message(event.last_answer, position.thread, now)
    return [answer] if answer and all(answer["source_id"] != message["source_id"] for message in written) else []


def _is_turned_off(event: Event, position: ReadPosition) -> bool:
    """Return whether Everwas is off where the session began, or where it is now."""
    return any(workspace.find(Path(folder)).scope is None for folder in {position.cwd or event.cwd, event.cwd})


def _lasting_folder(folder: str) -> str:
    """Return a folder with the same scope that is still there when a worktree has been removed."""
    found = workspace.find(Path(folder))
    same = found.main and found.main != found.root and workspace.find(found.main).scope == found.scope
    return str(found.main) if same else folder


def _position_file(transcript: Path) -> Path:
    return spool.state_path("sessions") / f"{fingerprint(str(transcript))}.json"


def _mark(file: BinaryIO, offset: int) -> str:
    size = min(offset, _HASHED_BYTES)
    hashed = hashlib.sha256()
    for start in (0, offset - size):
        file.seek(start)
        hashed.update(file.read(size))
    return hashed.hexdigest()[:24]
