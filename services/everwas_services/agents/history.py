"""Finding a coding client's past sessions on this machine. A session is read only when it is asked for."""

import io
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import zstandard

from everwas.errors import InvalidInput
from everwas_pipelines.transcripts.messages import Transcript

ReadLines = Callable[[Iterable[bytes]], Transcript | None]

_SKIPPED_FOLDERS = frozenset({".git", ".venv", "node_modules", "__pycache__", "__MACOSX"})


@dataclass(frozen=True)
class SavedSession:
    place: str
    """Its file, followed by its id if the file holds several."""
    stamp: str
    """Changes whenever the content does."""
    changed_at: datetime
    read: Callable[[], Transcript | None]


@dataclass(frozen=True)
class HistorySearch:
    """What a client's `find_sessions` is given: where to look, and ways to look that report what cannot be read."""

    path: Path | None
    """The file or folder that the user named. With None, the client's usual place is meant."""
    now: datetime
    attempt: Callable[[Path | str], AbstractContextManager[None]]
    """Reports an error that is raised within it as a failure at that place, and goes on."""
    skipped: Counter[str]
    """How many things were left out, by reason."""

    def files_under(self, root: Path, should_enter: Callable[[Path], bool] = lambda _: True) -> Iterator[Path]:
        """Yield a file itself, or a folder's files in order. Links to folders are not followed."""
        if root.is_file():
            yield root
        elif root.is_dir() and should_enter(root):
            for parent, folders, names in os.walk(root, onerror=self._report_unlisted):
                folders[:] = sorted(
                    name for name in folders if name not in _SKIPPED_FOLDERS and should_enter(Path(parent, name))
                )
                yield from (Path(parent, name) for name in sorted(names) if not name.startswith("._"))

    def file_session(self, file: Path, read: Callable[[Path], Transcript | None]) -> Iterator[SavedSession]:
        """Yield the session that fills a file, or report why the file cannot be used."""
        with self.attempt(file):
            status = file.stat()
            if not file.is_file():
                raise InvalidInput("it is not an ordinary file")
            changed_at = datetime.fromtimestamp(status.st_mtime, UTC)
            yield SavedSession(str(file), f"{status.st_size}:{status.st_mtime_ns}", changed_at, partial(read, file))

    def json_lines_session(self, file: Path, read: ReadLines) -> Iterator[SavedSession]:
        """Like `file_session`, for a file of lines that may be compressed with Zstandard."""
        return self.file_session(file, partial(_read_lines, read))

    def _report_unlisted(self, error: OSError) -> None:
        with self.attempt(error.filename):
            raise InvalidInput(f"it cannot be listed ({error.strerror})")


def _read_lines(read: ReadLines, path: Path) -> Transcript | None:
    with path.open("rb") as file:
        if not file.peek(4).startswith(zstandard.FRAME_HEADER):
            return read(file)
        try:
            with zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True) as plain:
                return read(io.BufferedReader(plain))
        except zstandard.ZstdError as error:
            raise InvalidInput(f"it is damaged ({error})") from None
