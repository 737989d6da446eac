"""Finds the files of a folder that are worth indexing, reads them, and names the folder's index."""

import hashlib
import os
import re
import stat
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from everwas.errors import InvalidInput
from everwas.models.code import CodeOptions, CodeSettings
from everwas_pipelines.readers.decoding import detect_encoding, read_text
from everwas_services.code.gitignore import IgnoreRules, rules_at
from everwas_services.documents.sources import Globs, portable_name
from everwas_services.workspace import checkout_of

TOOL_FOLDERS = frozenset({".git", ".hg", ".svn", ".jj", "node_modules", "__pycache__"})
_KEY_FOLDERS = frozenset({".ssh", ".gnupg", ".aws", ".kube"})
_SKIPPED_NAMES = {
    "key file": re.compile(
        r".*\.(pem|key|p12|pfx|p8|ppk|jks|keystore|kdbx|gpg|tfstate|tfstate\.backup|tfvars|env)|id_(rsa|dsa|ecdsa|ed25519)"
        r"|\.env\.(?!example$|sample$|template$).*|\.(envrc|netrc|npmrc|pypirc|pgpass|htpasswd|git-credentials)"
        r"|(credentials|secrets?)(\.(json|ya?ml|toml))?"
    ),
    "lock file": re.compile(r".*(\.lockb?|\.lockfile|[.-]lock\.(json|ya?ml|hcl))|go\.sum|npm-shrinkwrap\.json"),
    "minified": re.compile(r".*([.-]min\.(m?js|css)|\.(m?js|css|ts)\.map)"),
    "binary": re.compile(r".*\.(png|jpe?g|gif|webp|ico|svg|pdf|zip|gz|jar|woff2?|ttf|mp[34]|so|o|a|dll|exe|pyc|class)"),
    "editor's copy": re.compile(r".*(~|\.sw[a-p])|\.#.*"),
}
_LONGEST_PATH = 1024
_LONG_LINE = 2000


@dataclass
class Scan:
    """What a folder holds. Paths are relative to it, with forward slashes."""

    files: dict[str, Path] = field(default_factory=dict)
    passed_over: set[str] = field(default_factory=set)
    """The files and folders that exist but are not to be indexed."""
    skipped: Counter[str] = field(default_factory=Counter)
    failures: dict[str, str] = field(default_factory=dict)


def existing_folder(path: str | Path) -> Path:
    """The folder's real, absolute path. Raises `InvalidInput` if there is no such folder."""
    with suppress(OSError, ValueError, RuntimeError):
        folder = Path(path).expanduser().resolve(strict=True)
        if folder.is_dir() and str(path):
            return folder
    raise InvalidInput(f"There is no folder at {str(path)!r} that can be read. Nothing was changed.")


def check_globs(options: CodeOptions | CodeSettings) -> None:
    """Raise `InvalidInput` if a glob is not valid."""
    for globs in (options.include, options.exclude):
        Globs(globs or ())


def scan(root: Path, options: CodeSettings, avoid: Path | None = None) -> Scan:
    """List the files to index, leaving out the folder `avoid`.

    No symbolic link is followed: what it leads to is either outside the folder, or found under its own name.
    """
    found = Scan()
    file_filter = _Filter(options, avoid)
    folders: list[tuple[Path, str, IgnoreRules | None]] = [(root, "", None)]
    while folders:
        folder, prefix, above = folders.pop()
        try:
            rules = above.inside(folder) if above else rules_at(root)
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            if not prefix:
                raise InvalidInput(f"{root} cannot be read ({error.strerror}). Its index was left as it is.") from None
            found.failures[prefix.rstrip("/")] = f"it cannot be listed ({error.strerror})"
            continue
        for entry in entries:
            path = prefix + portable_name(entry.name)
            if reason := file_filter.reason_to_skip(entry, path, rules):
                found.passed_over.add(path)
                if entry.name != ".git":
                    found.skipped[reason] += 1
            elif entry.is_dir(follow_symlinks=False):
                folders.append((Path(entry.path), path + "/", rules))
            else:
                found.files[path] = Path(entry.path)
    return found


def is_storable(path: str) -> bool:
    """Whether the service accepts this as a file's path."""
    return len(path) <= _LONGEST_PATH and bool(path.strip())


def checksum(path: Path) -> str:
    """A hash of the file's bytes. Raises `FileNotFoundError` unless it is a regular file."""
    found = path.lstat()
    if not stat.S_ISREG(found.st_mode):
        raise FileNotFoundError
    return _cached_checksum(path, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)


def read_source(path: Path, limit: int) -> str | None:
    """The file's text, or None if it is binary or minified."""
    try:
        if path.is_symlink():
            return None
        text = read_text(path, detect_encoding(path), limit)
    except InvalidInput:
        return None
    in_long_lines = sum(len(line) for line in text.split("\n") if len(line) > _LONG_LINE)
    return None if in_long_lines > 0.8 * len(text) else text


def repository_name(folder: Path) -> str:
    """The folder's name. A part is named from the top, as in `shop/src`, and a linked worktree as in `shop@fix`."""
    checkout = checkout_of(folder)
    if not (checkout and folder.is_relative_to(checkout.root)):
        return _as_index_name(folder.name)
    top = f"{checkout.main.name}@{checkout.worktree}" if checkout.worktree else checkout.main.name
    return _as_index_name(Path(top, folder.relative_to(checkout.root)).as_posix())


def without_other_worktrees(names: Collection[str], folder: Path) -> list[str] | None:
    """The indexes to search from a folder, or None for all. A worktree with none of its own uses the main one's."""
    checkout = checkout_of(folder)
    if not checkout:
        return None
    main = _as_index_name(checkout.main.name)
    own = repository_name(checkout.root)
    tops = {name.partition("/")[0] for name in names}
    if tops.isdisjoint({own, main}):
        return None
    worktrees = {top for top in tops if top == main or top.startswith(f"{main}@")}
    others = worktrees - {own if own in tops else main}
    return [name for name in names if name.partition("/")[0] not in others] if others else None


class _Filter:
    """Decides which files and folders a scan passes over."""

    def __init__(self, options: CodeSettings, avoid: Path | None) -> None:
        self._include = Globs(options.include) if options.include else None
        self._exclude = Globs(options.exclude)
        self._max_bytes = options.max_file_bytes
        self._avoid = avoid

    def reason_to_skip(self, entry: os.DirEntry[str], path: str, rules: IgnoreRules) -> str | None:
        is_folder = entry.is_dir(follow_symlinks=False)
        name = path.rpartition("/")[2]
        slash = "/" if is_folder else ""
        if name in TOOL_FOLDERS or rules.ignores(name + slash):
            return "ignored"
        is_included = is_folder or self._include is None or self._include.match(path)
        if self._exclude.match(path + slash) or not is_included:
            return "excluded"
        if not is_storable(path):
            return "unusable name"
        if not is_folder:
            return self._reason_to_skip_file(entry, name)
        is_environment = os.path.lexists(Path(entry.path, "pyvenv.cfg"))
        return "ignored" if is_environment or name in _KEY_FOLDERS or Path(entry.path) == self._avoid else None

    def _reason_to_skip_file(self, entry: os.DirEntry[str], name: str) -> str | None:
        if not entry.is_file(follow_symlinks=False):
            return "link" if entry.is_symlink() else "not a regular file"
        for reason, pattern in _SKIPPED_NAMES.items():
            if pattern.fullmatch(name.lower()):
                return reason
        try:
            return "too large" if entry.stat(follow_symlinks=False).st_size > self._max_bytes else None
        except OSError:
            return None


@lru_cache(maxsize=100_000)
def _cached_checksum(path: Path, *_state: int) -> str:
    """Cached, so that a watcher reads only the files that were touched."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _as_index_name(name: str) -> str:
    return portable_name(name)[-256:].strip() or "code"
