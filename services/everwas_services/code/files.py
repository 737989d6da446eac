"""Finds the files of a folder that are worth indexing, and reads them."""

import hashlib
import os
import re
import stat
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from pathspec import GitIgnoreSpec

from everwas.errors import InvalidInput
from everwas.models.code import CodeOptions, CodeSettings
from everwas_pipelines.readers.decoding import decode_name, detect_encoding, read_text
from everwas_services.documents.sources import Globs
from everwas_services.workspace import ask_git, checkout_of

# What Git would ignore.


# pathspec lets a pattern reach all that is below its match, so that `!docs/` would bring back `docs/a.log`, which
# Git does not. Patterns and paths therefore both get a last part that no file can have.
_FILE, _FOLDER, _EITHER = "\0f", "\0d", "\0?"


def as_text(name: str) -> str:
    """The same name on every system: macOS may store é as two characters."""
    return unicodedata.normalize("NFC", decode_name(os.fsencode(name)))


@dataclass(frozen=True)
class Ignores:
    """The rules in force in one folder, outermost first, each with the way from its own folder to this one."""

    layers: tuple[tuple[GitIgnoreSpec, str], ...] = ()

    def hide(self, name: str) -> bool:
        """The name of a folder ends in a slash. The nearest rule that matches decides."""
        name += _FOLDER if name.endswith("/") else f"/{_FILE}"
        for spec, way in reversed(self.layers):
            if (ignored := spec.check_file(way + name).include) is not None:
                return ignored
        return False

    def inside(self, folder: Path) -> "Ignores":
        """Those in force in a folder within this one."""
        way = as_text(folder.name) + "/"
        return Ignores((*((spec, before + way) for spec, before in self.layers), *_own(folder)))


def ignores_at(folder: Path) -> Ignores:
    """If the repository around a folder ignores it as a whole, only its own rules count: it was asked for by name."""
    users = _layer(_global_excludes(folder))
    if (checkout := checkout_of(folder)) and folder.is_relative_to(checkout.root):
        # A linked worktree shares the main one's exclusions.
        ignores = Ignores((*users, *_layer(checkout.main / ".git/info/exclude"), *_own(checkout.root)))
        for step in reversed((folder, *folder.parents)[: len(folder.relative_to(checkout.root).parts)]):
            if ignores.hide(as_text(step.name) + "/"):
                break
            ignores = ignores.inside(step)
        else:
            return ignores
    return Ignores(users + _own(folder))


def _global_excludes(folder: Path) -> Path:
    """Unlike a `.gitignore`, this file may be a symbolic link."""
    default = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
    return Path(os.path.realpath(folder / (ask_git(folder, "config", "--path", "core.excludesFile") or default)))


def _own(folder: Path) -> tuple[tuple[GitIgnoreSpec, str], ...]:
    return _layer(folder / ".git/info/exclude") + _layer(folder / ".gitignore")


def _layer(path: Path) -> tuple[tuple[GitIgnoreSpec, str], ...]:
    with suppress(FileNotFoundError, NotADirectoryError):
        if path.is_file() and not path.is_symlink():
            text = unicodedata.normalize("NFC", decode_name(path.read_bytes())).removeprefix("\ufeff")
            return ((GitIgnoreSpec.from_lines(_patterns(text)), ""),)
    return ()


def _patterns(text: str) -> Iterator[str]:
    for line in text.splitlines():
        line = re.sub(r"(?<![\\ ]) +$", "", line)
        negation, glob = "!" * line.startswith("!"), line.removeprefix("!").removesuffix("/")
        if line.startswith("#") or not glob.strip() or glob.endswith("\\"):
            continue
        glob = f"{glob}/*" if glob.endswith("/**") else glob if "/" in glob else f"**/{glob}"
        pattern = f"{negation}{glob}/{_FOLDER if line.endswith('/') else _EITHER}"
        # Git passes over a pattern that it cannot read.
        with suppress(ValueError, re.error):
            GitIgnoreSpec.from_lines([pattern])
            yield pattern


TOOL_FOLDERS = frozenset({".git", ".hg", ".svn", ".jj", "node_modules", "__pycache__"})
_KEY_FOLDERS = frozenset({".ssh", ".gnupg", ".aws", ".kube"})
_BY_NAME = {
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
_LONGEST_PATH, _LONG_LINE = 1024, 2000


@dataclass
class Scan:
    """Paths are relative to the folder, with forward slashes."""

    files: dict[str, Path] = field(default_factory=dict)
    passed_over: set[str] = field(default_factory=set)
    """The files and folders that exist but are not to be indexed."""
    skipped: Counter[str] = field(default_factory=Counter)
    failures: dict[str, str] = field(default_factory=dict)


def existing_folder(given: str | Path) -> Path:
    try:
        if (folder := Path(given).expanduser().resolve(strict=True)).is_dir() and str(given):
            return folder
    except (OSError, ValueError, RuntimeError):
        pass
    raise InvalidInput(f"There is no folder at {str(given)!r} that can be read. Nothing was changed.")


def check_globs(options: CodeOptions | CodeSettings) -> None:
    for globs in (options.include, options.exclude):
        Globs(globs or ())


def scan(root: Path, options: CodeSettings, avoid: Path | None = None) -> Scan:
    """No symbolic link is followed: what it leads to is either outside the folder, or found under its own name."""
    found, choice = Scan(), _Choice(options, avoid)
    folders: list[tuple[Path, str, Ignores | None]] = [(root, "", None)]
    while folders:
        folder, prefix, above = folders.pop()
        try:
            ignores = above.inside(folder) if above else ignores_at(root)
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            if not prefix:
                raise InvalidInput(f"{root} cannot be read ({error.strerror}). Its index was left as it is.") from None
            found.failures[prefix.rstrip("/")] = f"it cannot be listed ({error.strerror})"
            continue
        for entry in entries:
            path = prefix + as_text(entry.name)
            if reason := choice.against(entry, path, ignores):
                found.passed_over.add(path)
                found.skipped.update([reason] if entry.name != ".git" else [])
            elif entry.is_dir(follow_symlinks=False):
                folders.append((Path(entry.path), path + "/", ignores))
            else:
                found.files[path] = Path(entry.path)
    return found


class _Choice:
    def __init__(self, options: CodeSettings, avoid: Path | None) -> None:
        self._include = Globs(options.include) if options.include else None
        self._exclude, self._largest, self._avoid = Globs(options.exclude), options.max_file_bytes, avoid

    def against(self, entry: os.DirEntry[str], path: str, ignores: Ignores) -> str | None:
        """The reason to pass over a file or folder, if there is one."""
        name, slash = path.rpartition("/")[2], "/" if entry.is_dir(follow_symlinks=False) else ""
        if name in TOOL_FOLDERS or ignores.hide(name + slash):
            return "ignored"
        if self._exclude.match(path + slash) or (not slash and self._include and not self._include.match(path)):
            return "excluded"
        if not is_storable(path):
            return "unusable name"
        if not slash:
            return self._against_file(entry, name)
        is_environment = os.path.lexists(Path(entry.path, "pyvenv.cfg"))
        return "ignored" if is_environment or name in _KEY_FOLDERS or Path(entry.path) == self._avoid else None

    def _against_file(self, entry: os.DirEntry[str], name: str) -> str | None:
        if not entry.is_file(follow_symlinks=False):
            return "link" if entry.is_symlink() else "not a regular file"
        if reason := next((reason for reason, names in _BY_NAME.items() if names.fullmatch(name.lower())), None):
            return reason
        try:
            return "too large" if entry.stat(follow_symlinks=False).st_size > self._largest else None
        except OSError:
            return None


def is_storable(path: str) -> bool:
    return len(path) <= _LONGEST_PATH and bool(path.strip())


def checksum(path: Path) -> str:
    found = path.lstat()
    if not stat.S_ISREG(found.st_mode):
        raise FileNotFoundError
    return _checksum(path, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)


@lru_cache(maxsize=100_000)
def _checksum(path: Path, *_state: int) -> str:
    """Cached, so that a watcher reads only the files that were touched."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def read_source(path: Path, limit: int) -> str | None:
    """The file's text, or None if it is binary or minified."""
    try:
        if path.is_symlink():
            return None
        text = read_text(path, detect_encoding(path), limit)
    except InvalidInput:
        return None
    in_long_lines = sum(length for line in text.split("\n") if (length := len(line)) > _LONG_LINE)
    return None if in_long_lines > 0.8 * len(text) else text


# What a folder's index is called, and which indexes a search from a folder covers.


def repository_name(folder: Path) -> str:
    """The folder's name. A part is named from the top, as in `shop/src`, and a linked worktree as in `shop@fix`."""
    checkout = checkout_of(folder)
    if not (checkout and folder.is_relative_to(checkout.root)):
        return _fitted(folder.name)
    top = f"{checkout.main.name}@{checkout.worktree}" if checkout.worktree else checkout.main.name
    return _fitted(Path(top, folder.relative_to(checkout.root)).as_posix())


def without_other_worktrees(names: Collection[str], folder: Path) -> list[str] | None:
    """The indexes to search from a folder, or None for all. A worktree with none of its own uses the main one's."""
    if not (checkout := checkout_of(folder)):
        return None
    main, own = _fitted(checkout.main.name), repository_name(checkout.root)
    tops = {name.partition("/")[0] for name in names}
    family = {top for top in tops if top == main or top.startswith(f"{main}@")}
    others = family - {own if own in tops else main} if tops & {own, main} else set()
    return [name for name in names if name.partition("/")[0] not in others] if others else None


def _fitted(name: str) -> str:
    return as_text(name)[-256:].strip() or "code"
