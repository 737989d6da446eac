"""From the paths and globs that a user gave to the files to read, and the names they get."""

import hashlib
import json
import os
import re
import socket
import stat
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import islice, pairwise
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from everwas import Client
from everwas.errors import InvalidInput
from everwas.models.documents import DocumentInput
from everwas.selection import digest
from everwas_pipelines.readers.decoding import decode_name
from everwas_pipelines.readers.files import READERS_VERSION, has_rows, read_file, source_type
from everwas_pipelines.readers.results import RowOptions

# The functions of os.path answer False where those of pathlib raise, as when permission is denied.
# ruff: noqa: PTH100, PTH110, PTH111, PTH112


_WILDCARD = re.compile(r"[*?\[]")
_CLUTTER = re.compile(r"\..*|~\$.*|node_modules|__MACOSX", re.DOTALL)


@dataclass(frozen=True, slots=True)
class File:
    """A file to read. `origin` is its path within the folder given, and `place` stands for that folder."""

    path: Path
    origin: str
    place: str


class Globs:
    """Patterns as in .gitignore, except that case is ignored: `*.pdf` also means `SCAN.PDF`."""

    def __init__(self, patterns: Sequence[str]) -> None:
        try:
            self._spec = GitIgnoreSpec.from_lines(_text(glob).lower().removeprefix("./") for glob in patterns)
        except (ValueError, re.error):
            raise InvalidInput(f"One of the globs {', '.join(patterns)} is not valid.") from None

    def match(self, origin: str) -> bool:
        return self._spec.match_file(origin.lower())


@dataclass
class Source:
    """One PATH: what was found under it, and enough to tell a file that is gone from one passed over."""

    collection: str
    place: str
    include: list[Globs]
    exclude: Globs
    is_folder: bool
    glob_parts: Sequence[str] = ()
    files: list[File] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    failures: list[tuple[Path, str]] = field(default_factory=list)
    seen: set[str] = field(default_factory=set)

    def selects(self, origin: str) -> bool:
        return all(globs.match(origin) for globs in self.include) and not self.exclude.match(origin)

    def covers(self, origin: str) -> bool:
        """Whether this PATH would have found such a file, had there been one."""
        return self.is_folder and self.selects(origin)

    def may_hold(self, origin: str) -> bool:
        """Whether the file is there, or is under something that was not looked into."""
        return origin in self.seen or any(str(parent) in self.seen for parent in PurePosixPath(origin).parents)

    def walk(self, root: Path) -> None:
        folders = [(root, "")]
        while folders:
            folder, prefix = folders.pop()
            try:
                with os.scandir(folder) as found:
                    entries = sorted(found, key=lambda entry: entry.name)
            except OSError as error:
                self.seen.add(prefix.rstrip("/") or ".")
                self.failures.append((folder, f"it cannot be listed ({error.strerror})"))
                continue
            for entry in entries:
                origin = prefix + _text(entry.name)
                if _CLUTTER.fullmatch(entry.name):
                    self._skip(origin, "hidden")
                elif not entry.is_dir(follow_symlinks=False):
                    self.add(Path(entry.path), origin)
                elif self._enters(origin):
                    folders.append((Path(entry.path), origin + "/"))
                else:
                    self._skip(origin, "excluded")

    def add(self, path: Path, origin: str) -> None:
        """Take a file, or note why not. What is merely skipped in a folder is a failure if it was named."""
        self.seen.add(origin)
        if not self.selects(origin):
            return self._skip(origin, "excluded")
        if self.is_folder and source_type(origin) is None:
            linked = os.path.isdir(path)
            suffix = PurePosixPath(origin).suffix.lower()
            return self._skip(origin, "linked folder" if linked else f"unsupported {suffix or 'type'}")
        try:
            mode = path.stat().st_mode
        except OSError as error:
            return self.failures.append((path, f"it cannot be read ({error.strerror})"))
        if stat.S_ISREG(mode):
            return self.files.append(File(path, origin, self.place))
        if self.is_folder:
            return self._skip(origin, "not a regular file")
        return self.failures.append((path, "it is not a regular file; save its content to one first"))

    def _skip(self, origin: str, reason: str) -> None:
        self.seen.add(origin)
        self.skipped[reason] += 1

    def _enters(self, origin: str) -> bool:
        for name, pattern in zip(origin.lower().split("/"), self.glob_parts, strict=False):
            if "**" in pattern:
                break
            if not fnmatchcase(name, _text(pattern).lower()):
                return False
        return not self.exclude.match(origin + "/")


def find_sources(
    paths: Sequence[str], collection: str | None, include: Sequence[str], exclude: Sequence[str]
) -> list[Source]:
    """Look at every path before anything is stored, so that a mistyped one changes nothing."""
    included, excluded = [Globs(include)] if include else [], Globs(exclude)
    sources = []
    for given in paths:
        path, parts = _split_glob(given)
        is_folder = path.is_dir()
        folder = Path(os.path.abspath(path if is_folder else path.parent))
        name = collection or _text(folder.name)
        place = digest(socket.gethostname(), os.path.realpath(folder))[:8]
        glob = [Globs(["/" + "/".join(parts)])] if parts else []
        source = Source(name.strip() or "default", place, included + glob, excluded, is_folder, parts)
        if is_folder:
            source.walk(path)
        else:
            source.add(path, _text(path.name))
        if parts and not source.files and not source.failures:
            raise InvalidInput(f"No supported file matches {given}.")
        sources.append(source)
    return sources


def distinct_files(sources: Sequence[Source]) -> list[File]:
    """The files of one collection, each once. Two that would overwrite each other are an error."""
    files: dict[str, File] = {}
    for source in sources:
        for file in source.files:
            first = files.setdefault(file.origin, file)
            if first is not file and first.path.resolve() != file.path.resolve():
                raise InvalidInput(
                    f"{first.path} and {file.path} would both be {file.origin!r} in the collection "
                    f"{source.collection!r}. Give a folder that holds both, or use a --collection for each."
                )
    return list(files.values())


def _split_glob(given: str) -> tuple[Path, Sequence[str]]:
    """The part that exists, and the rest if that is a glob. A real `[draft].md` is no glob."""
    path = Path(os.path.expanduser(given))
    if given and os.path.exists(path):
        return path, ()
    for index, part in enumerate(path.parts):
        if _WILDCARD.search(part) and not os.path.isdir(Path(*path.parts[: index + 1])):
            if os.path.isdir(root := Path(*path.parts[:index])):
                return root, path.parts[index:]
            break
    raise InvalidInput(f"There is no file or folder at {given!r} that can be read. Nothing was changed.")


def _text(name: str) -> str:
    """The same name on every system: macOS may store é as two characters."""
    return unicodedata.normalize("NFC", decode_name(os.fsencode(name)))


# What a collection holds, and the checksums by which its files are known again.
#
# A checksum is `content@place`. Only the content decides whether a file has changed. The place stands for the
# folder that it was read from, and only helps to tell two folders of one name apart.


REDACTED = "[REDACTED:"


class Stored(NamedTuple):
    id: str
    origin: str | None
    content: str
    place: str
    scope: str


def list_stored(client: Client, scope: str, collection: str) -> dict[str, Stored]:
    """The collection's documents by `source_id`. One with a secret taken out may fit several, so the id is added."""
    stored = {}
    for document in client.documents(scope=scope, collection=collection):
        content, _, place = (document.checksum or "").partition("@")
        name = f"{document.source_id} ({document.id})" if REDACTED in document.source_id else document.source_id
        stored[name] = Stored(document.id, document.origin, content, place, document.scope)
    return stored


def checksum(content: str, file: File) -> str:
    return f"{content}@{file.place}"


def file_content(file: File, tags: Sequence[str]) -> str:
    with file.path.open("rb") as content:
        digest = hashlib.file_digest(content, "sha256")
    digest.update(json.dumps([READERS_VERSION, sorted(set(tags))]).encode())
    return digest.hexdigest()[:32]


def row_content(row: DocumentInput) -> str:
    return hashlib.sha256(row.model_dump_json().encode()).hexdigest()[:32]


# Tells a collection's own folder, wherever it has moved, from another that only has the same name.


_ROWS_READ, _ROWS_COMPARED = 1000, 3
_WORD = re.compile(r"[\u3040-\u9fff]|\w+")


@dataclass(frozen=True)
class Comparison:
    """Holds what a collection has stored against the files that are about to go into it."""

    client: Client
    stored: Mapping[str, Stored]
    tags: Sequence[str]
    rows: RowOptions

    def refuse_namesake(self, sources: Sequence[Source], files: Sequence[File]) -> None:
        """Raise if more of the collection's files would be replaced or taken for gone than these files share."""
        places, given = {source.place for source in sources}, {file.origin: file for file in files}
        held = {each.origin or name: each for name, each in self.stored.items()}
        own = {each.origin for each in self.stored.values() if each.place in places}
        others = {origin: each for origin, each in held.items() if origin not in own}
        doubtful = [given[origin] for origin in others if origin in given]
        missing = sum(
            1
            for origin, each in others.items()
            if each.origin
            and any(source.covers(origin) for source in sources)
            and not any(source.may_hold(origin) for source in sources)
        )
        shared, replaced = len(own), list[str]()
        for number, file in enumerate(doubtful):
            if shared >= missing + len(replaced) + len(doubtful) - number:
                return
            if self._is_version_of(file, held[file.origin]):
                shared += 1
            else:
                replaced.append(file.origin)
        if shared < missing + len(replaced):
            raise InvalidInput(_refusal(sources[0].collection, replaced, missing))

    def _is_version_of(self, file: File, stored: Stored) -> bool:
        with suppress(OSError):
            if not has_rows(file.origin) and file_content(file, self.tags) == stored.content:
                return True
        known = (each for each in islice(self._documents(file), _ROWS_READ) if each.source_id in self.stored)
        return any(
            _alike(each.text, self.client.document(self.stored[each.source_id].id).text)
            for each in islice(known, _ROWS_COMPARED)
        )

    def _documents(self, file: File) -> Iterator[DocumentInput]:
        # What is wrong with a file is reported when it is read to be stored.
        with suppress(Exception):
            yield from (
                each for each in read_file(file.path, file.origin, self.rows) if isinstance(each, DocumentInput)
            )


def _alike(one: str, other: str) -> bool:
    """Whether most pairs of words in the shorter text are in the longer one."""
    shorter, longer = sorted((set(pairwise(["", *_WORD.findall(text.lower())])) for text in (one, other)), key=len)
    return one == other or 2 * len(shorter & longer) > len(shorter)


def _refusal(collection: str, replaced: Sequence[str], missing: int) -> str:
    harms = [f"overwrite {len(replaced):,} (such as {replaced[0]!r})"] if replaced else []
    harms += [f"take {missing:,} for gone"] if missing else []
    return (
        f"The collection {collection!r} seems to hold another folder's files: this would {' and '.join(harms)}. "
        f"Nothing was changed. Pass --collection with a new name to keep the two apart, or with {collection!r} "
        "if you do mean that one."
    )
