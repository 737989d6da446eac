"""From the paths and globs that a user gave to the files to read, and the names that they get."""

import os
import re
import socket
import stat
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from everwas.errors import InvalidInput
from everwas.selection import digest
from everwas_pipelines.readers.decoding import decode_name
from everwas_pipelines.readers.files import source_type

# The functions of os.path answer False where those of pathlib raise, as when permission is denied.
# ruff: noqa: PTH100, PTH110, PTH111, PTH112

_WILDCARD = re.compile(r"[*?\[]")
_CLUTTER = re.compile(r"\..*|~\$.*|node_modules|__MACOSX", re.DOTALL)
# The JSON that programs keep in a folder for themselves, by the reason to skip it. It is read if named as a PATH.
_TOOL_JSON = {
    "lock file": re.compile(r"(.*[.-]lock|npm-shrinkwrap|project\.assets)\.json"),
    "key file": re.compile(
        r"(.*[._-])?(credentials?|secrets?|tokens?|key|auth|cookies|service[_-]?account(key)?|storage[_-]?state)\.json"
        r"|(client_secret|.*firebase-adminsdk).*\.json"
    ),
    "tool settings": re.compile(r"([tj]sconfig|appsettings|launchsettings|local\.settings|devcontainer)(\..*)?\.json"),
}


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
            lines = [portable_name(glob).lower().removeprefix("./") for glob in patterns]
            self._spec = GitIgnoreSpec.from_lines(lines)
        except (ValueError, re.error):
            raise InvalidInput(f"One of the globs {', '.join(patterns)} is not valid.") from None

    def match(self, origin: str) -> bool:
        return self._spec.match_file(origin.lower())


@dataclass
class Source:
    """One PATH: what was found under it, and enough to tell a file that is gone from one passed over."""

    collection: str
    place: str
    """A hash of the machine and the folder, as in `File`."""
    include: list[Globs]
    exclude: Globs
    is_folder: bool
    glob_parts: Sequence[str] = ()
    files: list[File] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    failures: list[tuple[Path, str]] = field(default_factory=list)
    seen: set[str] = field(default_factory=set)
    """The origins of all that was found, whether or not it is to be read."""

    def selects(self, origin: str) -> bool:
        """Whether the globs let this file through."""
        return all(globs.match(origin) for globs in self.include) and not self.exclude.match(origin)

    def covers(self, origin: str) -> bool:
        """Whether this PATH would have found such a file, had there been one."""
        return self.is_folder and self.selects(origin)

    def may_hold(self, origin: str) -> bool:
        """Whether the file is there, or is under something that was not looked into."""
        return origin in self.seen or any(str(parent) in self.seen for parent in PurePosixPath(origin).parents)

    def walk(self, root: Path) -> None:
        """Add the files below a folder. Links to folders are not followed."""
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
                origin = prefix + portable_name(entry.name)
                if _CLUTTER.fullmatch(entry.name):
                    self._skip(origin, "hidden")
                elif not entry.is_dir(follow_symlinks=False):
                    self.add(Path(entry.path), origin)
                elif os.path.exists(Path(entry.path, "pyvenv.cfg")):
                    self._skip(origin, "virtual environment")
                elif self._enters(origin):
                    folders.append((Path(entry.path), origin + "/"))
                else:
                    self._skip(origin, "excluded")

    def add(self, path: Path, origin: str) -> None:
        """Take a file, or note why not. What is merely skipped in a folder is a failure if it was named."""
        self.seen.add(origin)
        if not self.selects(origin):
            self._skip(origin, "excluded")
            return
        if self.is_folder and source_type(origin) is None:
            suffix = PurePosixPath(origin).suffix.lower() or "type"
            self._skip(origin, "linked folder" if os.path.isdir(path) else f"unsupported {suffix}")
            return
        for reason, names in _TOOL_JSON.items():
            if self.is_folder and names.fullmatch(path.name.lower()):
                self._skip(origin, reason)
                return
        try:
            mode = path.stat().st_mode
        except OSError as error:
            self.failures.append((path, f"it cannot be read ({error.strerror})"))
            return
        if stat.S_ISREG(mode):
            self.files.append(File(path, origin, self.place))
        elif self.is_folder:
            self._skip(origin, "not a regular file")
        else:
            self.failures.append((path, "it is not a regular file; save its content to one first"))

    def _skip(self, origin: str, reason: str) -> None:
        self.seen.add(origin)
        self.skipped[reason] += 1

    def _enters(self, origin: str) -> bool:
        """Whether the globs could select anything in this folder."""
        for name, pattern in zip(origin.lower().split("/"), self.glob_parts, strict=False):
            if "**" in pattern:
                break
            if not fnmatchcase(name, portable_name(pattern).lower()):
                return False
        return not self.exclude.match(origin + "/")


def find_sources(
    paths: Sequence[str], collection: str | None, include: Sequence[str], exclude: Sequence[str]
) -> list[Source]:
    """List the files under each path. A mistyped one raises `InvalidInput`, before anything is stored."""
    included = [Globs(include)] if include else []
    excluded = Globs(exclude)
    sources = []
    for given in paths:
        path, parts = _split_glob(given)
        is_folder = path.is_dir()
        folder = Path(os.path.abspath(path if is_folder else path.parent))
        name = collection or portable_name(folder.name)
        place = digest(socket.gethostname(), os.path.realpath(folder))[:8]
        glob = [Globs(["/" + "/".join(parts)])] if parts else []
        source = Source(name.strip() or "default", place, included + glob, excluded, is_folder, parts)
        if is_folder:
            source.walk(path)
        else:
            source.add(path, portable_name(path.name))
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


def portable_name(name: str) -> str:
    """A file's name as the same text on every system. macOS may store é as two characters."""
    return unicodedata.normalize("NFC", decode_name(os.fsencode(name)))


def is_gone(origin: str, sources: Sequence[Source]) -> bool:
    """Whether one of the paths would have found this file, and none has."""
    return any(source.covers(origin) for source in sources) and not any(source.may_hold(origin) for source in sources)


def _split_glob(given: str) -> tuple[Path, Sequence[str]]:
    """The part that exists, and the rest if that is a glob. A real `[draft].md` is no glob."""
    path = Path(os.path.expanduser(given))
    if given and os.path.exists(path):
        return path, ()
    for index, part in enumerate(path.parts):
        if _WILDCARD.search(part) and not os.path.isdir(Path(*path.parts[: index + 1])):
            root = Path(*path.parts[:index])
            if os.path.isdir(root):
                return root, path.parts[index:]
            break
    raise InvalidInput(f"There is no file or folder at {given!r} that can be read. Nothing was changed.")
