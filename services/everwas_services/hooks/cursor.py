"""How far a transcript has been sent, and reading on from there."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from everwas.user_files import write_private
from everwas_pipelines.transcripts.claude_code import Thread
from everwas_pipelines.transcripts.messages import fingerprint
from everwas_services.hooks import files

_MARKED = 1024
_LONGEST_LINE = 32 << 20


class Cursor:
    offset: int = 0
    mark: str = ""
    """A hash of the file's start and of what comes just before the offset, to tell that it was rewritten."""
    session: str | None = None
    cwd: str | None = None
    """Where the session began, so that a `cd` does not split it between scopes."""
    answered: str = ""
    """The prompt whose turn the latest Stop ended."""
    gaps: bool = False
    """Whether a part was passed over because Everwas was turned off."""

    def __init__(self, thread: Thread | None = None, **stored: object) -> None:
        vars(self).update({name: stored[name] for name in stored.keys() & Cursor.__annotations__})
        self.thread = thread or Thread()

    @classmethod
    def of(cls, transcript: Path) -> "Cursor":
        stored = files.read(_file(transcript))
        try:
            thread = Thread(**stored.pop("thread"))
            return cls(thread=thread, **stored)
        except (KeyError, TypeError):
            return cls()

    def check(self, file: BinaryIO) -> None:
        """Go back to the start of a file that is no longer what was read."""
        if self.offset and self.mark != _mark(file, self.offset):
            self.offset, self.thread = 0, Thread()

    def lines(self, file: BinaryIO, until: int) -> Iterator[bytes]:
        """Those that start before `until`. A last line with no end is given, and will be read again."""
        file.seek(self.offset)
        while self.offset < until and (line := file.readline(_LONGEST_LINE)):
            if not line.endswith(b"\n") and len(line) < _LONGEST_LINE:
                yield line
                return
            self.offset += len(line)
            yield line

    def save(self, transcript: Path, file: BinaryIO) -> None:
        self.mark = _mark(file, self.offset)
        write_private(_file(transcript), vars(self) | {"thread": vars(self.thread)})


def _file(transcript: Path) -> Path:
    return files.folder("sessions") / f"{fingerprint(str(transcript))}.json"


def _mark(file: BinaryIO, offset: int) -> str:
    size, hashed = min(offset, _MARKED), hashlib.sha256()
    for start in (0, offset - size):
        file.seek(start)
        hashed.update(file.read(size))
    return hashed.hexdigest()[:24]
