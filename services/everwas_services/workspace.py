"""The one way from a folder to its scope, for hooks, local MCP, the command line and learners.

What the user sets is kept in their own config folder, so nothing that comes with a clone can change it. Git's and
ssh's files are read directly: every hook comes here, and has no time to start other programs.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple, TypedDict
from urllib.parse import unquote

from everwas.errors import InvalidInput
from everwas.user_files import config_folder, damaged, read_settings, write_settings

PERSONAL_SCOPE = "@me"
"""As in `everwas.selection`, which is too slow for hooks to import."""

_LONGEST_SCOPE = 256
_LONGEST_FILE = 1 << 20
_PLACEHOLDER = re.compile(r"\$\{.*\}|\{\w+:.*\}|^(?:\$[A-Za-z_]\w*|%\w+%|\{workspace\w*\}|~)$")
_GIT_SECTION = re.compile(r'\s*\[\s*(?:remote\s+"(?P<remote>.*?)"|[^\]]*)\s*\]', re.IGNORECASE)
_GIT_URL_LINE = re.compile(r'\s*url\s*=\s*(?P<value>(?:"[^"]*"|[^"#;])*)', re.IGNORECASE)
_URL = re.compile(r"[a-z][a-z0-9+.-]*://(?P<host>\[[0-9a-f:]+\]|[\w.-]+)(?::\d*)?/(?P<path>[^?#]+)")
_SCP_ADDRESS = re.compile(r"(?P<host>\[[0-9a-f:]+\]|[\w.-]{2,}):(?!//|:)(?P<path>[^?#]+)")
_CREDENTIALS = re.compile(r"^([a-z][a-z0-9+.-]*://)?.*@")
_SSH_LINE = re.compile(r"^[ \t]*(\w+)[ \t=]+([^#\s][^#\r\n]*)", re.MULTILINE)
# Where a host spells its ssh and https addresses differently.
_SPELLINGS = (
    (r"^(?:www|ssh|altssh)\.(?=(?:github\.com|gitlab\.com|bitbucket\.org)/)", ""),
    (r"^(?:ssh\.dev\.azure\.com|vs-ssh\.visualstudio\.com)/v3/", "dev.azure.com/"),
    (r"^([\w-]+)\.visualstudio\.com/(?:defaultcollection/)?", r"dev.azure.com/\1/"),
    (r"/_git/", "/"),
    (r"^([^/]+)/scm/(?=[^/]+/[^/]+$)", r"\1/"),
)


class Workspace(NamedTuple):
    """A folder's scope, and how it came by it."""

    root: Path
    """The top of the checkout, else the folder itself."""
    scope: str | None
    """None if the user has turned Everwas off here."""
    in_repository: bool
    why: str
    """The reason for the scope, in words."""
    overridden: bool = False
    """Whether the user has set the scope, or turned Everwas off."""
    main: Path | None = None
    """The repository's main worktree, which outlasts the others."""
    alias: str | None = None
    """The remote's name with its alias not resolved. Memories may have been stored under it."""

    @property
    def scopes(self) -> list[str]:
        """The scopes to read here."""
        return list(dict.fromkeys([self.scope, PERSONAL_SCOPE])) if self.scope else []


class Checkout(NamedTuple):
    """A working tree of a git repository."""

    root: Path
    main: Path
    """The root of the main worktree, which all the others share."""
    remote: str | None
    alias: str | None = None
    """The remote as it is written, if that is a short form of the user's own."""
    worktree: str | None = None
    """Git's name for a linked worktree."""


class _Choice(TypedDict):
    """What the user has set for a place. With no scope, Everwas is off there."""

    scope: str | None
    remote: str | None


def find(folder: Path) -> Workspace:
    """Find a folder's scope: an opt-out, else EVERWAS_SCOPE, else the user's choice, else the remote, else the path."""
    # The folder need not exist: a past session may name one that is gone.
    folder, checkout = _locate(folder)
    found = _default_workspace(folder, checkout)
    choices = _load_choices()
    chosen_for = next(iter(_places_that_apply(folder, checkout, choices)), None)
    chosen = found._replace(overridden=True, alias=None)
    if chosen_for and choices[chosen_for]["scope"] is None:
        return chosen._replace(scope=None, why=f"turned off for {chosen_for}")
    if named := unless_placeholder(os.environ.get("EVERWAS_SCOPE")):
        return chosen._replace(scope=_check_scope(named, "EVERWAS_SCOPE"), why="set by EVERWAS_SCOPE")
    if chosen_for:
        return chosen._replace(scope=choices[chosen_for]["scope"], why=f"set for {chosen_for}")
    return found


def set_scope(folder: Path, scope: str | None) -> None:
    """Set the scope of the folder's repository, or of the folder if it is in none. None turns Everwas off there."""
    choice = None if scope is None else _check_scope(scope.strip(), "A scope's name")
    folder, checkout = _locate(folder)
    own = _Choice(scope=choice, remote=checkout.remote if checkout else None)
    place = str(checkout.main if checkout else folder)
    write_settings(_choices_file(), _other_choices(folder, checkout) | {place: own})


def reset_scope(folder: Path) -> None:
    write_settings(_choices_file(), _other_choices(*_locate(folder)))


def unless_placeholder(setting: str | None) -> str | None:
    """Return the setting, or None if it is blank or still holds a variable that a client should have filled in."""
    text = (setting or "").strip()
    return text if text and not _PLACEHOLDER.search(text) else None


def checkout_of(folder: Path) -> Checkout | None:
    """Return the working tree that a folder is in."""
    for root in (folder, *folder.parents):
        if git := _git_folder(root):
            return _read_checkout(root, git)
    return None


def ask_git(folder: Path, *arguments: str) -> str:
    """Return what git prints about its settings, or nothing if it fails or is not installed."""
    # Hooks seldom get here, and cannot spare the import.
    import subprocess

    try:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, stdin=subprocess.DEVNULL, timeout=5)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return os.fsdecode(done.stdout).removesuffix("\n")


def normalise_remote(url: str) -> str | None:
    """Return `host/path`, the same for ssh and https and without credentials, or None if the remote is a folder."""
    if url.strip().lower().startswith(("/", ".", "~", "file:")):
        return None
    # Up to the last @, since a password that was not escaped may hold any character.
    bare = _CREDENTIALS.sub(r"\1", url.strip().lower())
    parts = _URL.match(bare) or _SCP_ADDRESS.match(bare)
    if not parts:
        return None
    path = "/".join(filter(None, unquote(parts["path"]).split("/"))).removesuffix(".git").rstrip("/")
    name = f"{parts['host']}/{path}"
    for pattern, replacement in _SPELLINGS:
        name = re.sub(pattern, replacement, name)
    return name if path and name.isprintable() else None


def _locate(folder: Path) -> tuple[Path, Checkout | None]:
    """Return a folder's real path, and its working tree."""
    try:
        folder = Path(os.path.expanduser(str(folder).replace("\0", "")))  # noqa: PTH111
        if not os.path.lexists(folder):
            # What follows a variable that was not filled in means nothing, nor does a missing folder with no root.
            folder = Path(*takewhile(unless_placeholder, folder.parts)) if folder.is_absolute() else Path()
        folder = Path(os.path.realpath(folder))
    except OSError:
        raise InvalidInput("The current folder no longer exists. Change to one that does.") from None
    except UnicodeError:
        raise InvalidInput(f"{str(folder)!a} cannot be a folder's name.") from None
    return folder, checkout_of(folder)


def _default_workspace(folder: Path, checkout: Checkout | None) -> Workspace:
    if not checkout:
        return Workspace(folder, _fit_scope(str(folder)), False, "the folder's path, as it is in no repository")
    scope = _remote_as_scope(checkout.remote)
    if not scope:
        why = "the repository's path, as it has no remote"
        return Workspace(checkout.root, _fit_scope(str(checkout.main)), True, why, main=checkout.main)
    alias = _remote_as_scope(checkout.alias)
    return Workspace(checkout.root, scope, True, "the repository's remote", main=checkout.main, alias=alias)


def _remote_as_scope(remote: str | None) -> str | None:
    # An ssh alias called `personal` would lead into somebody's personal scope.
    return _fit_scope(remote) if remote and not remote.startswith("personal/") else None


def _places_that_apply(folder: Path, checkout: Checkout | None, choices: dict[str, _Choice]) -> list[str]:
    """Return the places whose choice counts here, nearest first. Only an opt-out reaches the repositories below it."""
    if not checkout:
        return [str(place) for place in (folder, *folder.parents) if str(place) in choices]
    above = map(str, (*checkout.root.parents, *checkout.main.parents))
    return _own_places(folder, checkout, choices) + [
        place for place in above if place in choices and not choices[place]["scope"]
    ]


def _own_places(folder: Path, checkout: Checkout | None, choices: dict[str, _Choice]) -> list[str]:
    """Return the places of this repository's choices, which follow it to other clones and outlast a new remote."""
    places = (checkout.main, checkout.root) if checkout else (folder,)
    remotes = list(filter(None, (checkout.remote, checkout.alias))) if checkout else []
    here = [str(place) for place in places if str(place) in choices]
    return here + [place for place, choice in choices.items() if choice.get("remote") in remotes]


def _other_choices(folder: Path, checkout: Checkout | None) -> dict[str, _Choice]:
    choices = _load_choices()
    own = _own_places(folder, checkout, choices)
    return {place: choice for place, choice in choices.items() if place not in own}


def _load_choices() -> dict[str, _Choice]:
    choices = read_settings(_choices_file())
    for place, choice in choices.items():
        scope = choice.get("scope", "") if isinstance(choice, dict) else ""
        if scope is not None and not (isinstance(scope, str) and scope.strip()):
            raise damaged(_choices_file(), f"{place} needs a `scope`, which is a name or null")
    return choices


def _choices_file() -> Path:
    return config_folder() / "scopes.json"


def _check_scope(scope: str, what: str) -> str:
    if not (0 < len(scope) <= _LONGEST_SCOPE and scope.isprintable()):
        raise InvalidInput(f"{what} must be one line of 1 to {_LONGEST_SCOPE} characters.")
    return scope


def _fit_scope(name: str) -> str:
    """Make a scope of any name. One that is too long, or not text, ends in a fingerprint that keeps it apart."""
    if len(name) <= _LONGEST_SCOPE and name.isprintable():
        return name
    fingerprint = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:16]
    return "".join(filter(str.isprintable, name))[: _LONGEST_SCOPE - 17] + f"~{fingerprint}"


def _read_checkout(root: Path, git: Path) -> Checkout:
    main = root
    worktree = None
    if common := _read_text(git / "commondir").strip():
        worktree = git.name
        git = Path(os.path.realpath(git / common))
        main = git.parent if git.name == ".git" else git
    url = _remote_url(_read_text(git / "config"))
    written = normalise_remote(url)
    remote = (written and _resolve_alias(url, written, root)) or written
    return Checkout(root, main, remote, None if remote == written else written, worktree)


def _git_folder(root: Path) -> Path | None:
    """Return a root's git folder. In a worktree or a submodule, `.git` is a file that says where it is."""
    git = root / ".git"
    pointer = _read_text(git)
    if pointer.startswith("gitdir:"):
        git = root / pointer.removeprefix("gitdir:").strip()
    return git if _read_text(git / "HEAD") else None


def _remote_url(config: str) -> str:
    """Return the address of `origin`, else of the first remote."""
    section = None
    urls = dict[str, str]()
    for line in config.splitlines():
        if heading := _GIT_SECTION.match(line):
            section = heading["remote"]
            line = line[heading.end() :]
        setting = _GIT_URL_LINE.match(line)
        if section is not None and setting:
            urls.setdefault(section, setting["value"].replace('"', ""))
    return (urls.get("origin") or next(iter(urls.values()), "")).strip()


def _resolve_alias(url: str, name: str, root: Path) -> str | None:
    """Return the remote behind an `insteadOf` or an ssh alias. A real host that is routed elsewhere keeps its name."""
    if "." not in name.partition("/")[0]:
        url = ask_git(root, "ls-remote", "--get-url", "--", url) or url
        name = normalise_remote(url) or name
    alias, _, path = name.partition("/")
    if url.lower().startswith(("http:", "https:")):
        return name
    host = _ssh_host(alias)
    if not re.fullmatch(r"[\w.-]+\.[a-z]+", host):
        return name
    return normalise_remote(f"ssh://{host}/{path}") if "." not in alias or host.removeprefix("ssh.") in alias else name


def _ssh_host(alias: str) -> str:
    """Return the first `HostName` that the user's ssh settings give the alias."""
    applies = True
    for keyword, values in _ssh_settings(Path("~/.ssh/config").expanduser()):
        if keyword in ("host", "match"):
            matching = [pattern for pattern in values if fnmatchcase(alias, pattern.lower().removeprefix("!"))]
            applies = keyword == "host" and bool(matching) and not any(pattern.startswith("!") for pattern in matching)
        elif keyword == "hostname" and applies:
            return values[0].lower().replace("%h", alias)
    return alias


def _ssh_settings(file: Path, depth: int = 3) -> Iterator[tuple[str, list[str]]]:
    """Yield each keyword with its values, following `Include`."""
    for keyword, rest in _SSH_LINE.findall(_read_text(file)):
        values = [value.strip('"') for value in re.findall(r'"[^"]*"|\S+', rest)]
        if keyword.lower() != "include":
            yield keyword.lower(), values
        elif depth:
            for pattern in values:
                for included in _ssh_includes(pattern):
                    yield from _ssh_settings(included, depth - 1)


def _ssh_includes(pattern: str) -> list[Path]:
    from glob import glob

    # Path.expanduser would raise for an unknown user, and Path.glob takes no absolute pattern.
    full = os.path.expanduser(pattern if pattern.startswith("~") else Path("~/.ssh", pattern))  # noqa: PTH111
    return [Path(name) for name in sorted(glob(full))]  # noqa: PTH207


def _read_text(path: Path) -> str:
    try:
        if not path.is_file():
            return ""
        with path.open("rb") as file:
            return os.fsdecode(file.read(_LONGEST_FILE)).removeprefix("\ufeff").replace("\0", "")
    except OSError:
        return ""
