"""The one way from a folder to its scope, for hooks, local MCP, the command line and learners.

What the user sets is kept in their own config folder, so nothing that comes with a clone can change it.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from glob import glob
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple, TypedDict
from urllib.parse import unquote

from everwas.errors import InvalidInput
from everwas.user_files import config_folder, damaged, read_settings, write_settings

# Which repository a folder is in, and what its remote is called. It needs no git program.


_LONGEST_FILE = 1 << 20
_SECTION = re.compile(r'\s*\[\s*(?:remote\s+"(?P<remote>.*?)"|[^\]]*)\s*\]', re.IGNORECASE)
_URL_LINE = re.compile(r'\s*url\s*=\s*(?P<value>(?:"[^"]*"|[^"#;])*)', re.IGNORECASE)
_URL = re.compile(r"[a-z][a-z0-9+.-]*://(?P<host>\[[0-9a-f:]+\]|[\w.-]+)(?::\d*)?/(?P<path>[^?#]+)")
_SCP = re.compile(r"(?P<host>\[[0-9a-f:]+\]|[\w.-]{2,}):(?!//|:)(?P<path>[^?#]+)")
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


class Checkout(NamedTuple):
    root: Path
    main: Path
    """The root of the main worktree, which all the others share."""
    remote: str | None
    alias: str | None = None
    """The remote as it is written, if that is a short form of the user's own."""
    worktree: str | None = None
    """Git's name for a linked worktree."""


def checkout_of(folder: Path) -> Checkout | None:
    for root in (folder, *folder.parents):
        if git := _git_folder(root):
            shared = _text(git / "commondir").strip()
            common = Path(os.path.realpath(git / shared)) if shared else git
            main = root if not shared else common.parent if common.name == ".git" else common
            url = _remote_url(_text(common / "config"))
            written = normalise(url)
            remote = (written and _unaliased(url, written, root)) or written
            return Checkout(root, main, remote, None if remote == written else written, git.name if shared else None)
    return None


def ask_git(folder: Path, *arguments: str) -> str:
    """What git prints about its settings, or nothing if it fails or is not installed."""
    # Hooks seldom get here, and cannot spare the import.
    import subprocess

    try:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, stdin=subprocess.DEVNULL, timeout=5)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return os.fsdecode(done.stdout).removesuffix("\n")


def normalise(url: str) -> str | None:
    """`host/path`, the same for ssh and https, and without credentials. None for a remote that is a folder."""
    if url.strip().lower().startswith(("/", ".", "~", "file:")):
        return None
    # Up to the last @, since a password that was not escaped may hold any character.
    bare = _CREDENTIALS.sub(r"\1", url.strip().lower())
    if not (parts := _URL.match(bare) or _SCP.match(bare)):
        return None
    path = "/".join(filter(None, unquote(parts["path"]).split("/"))).removesuffix(".git").rstrip("/")
    name = f"{parts['host']}/{path}"
    for pattern, replacement in _SPELLINGS:
        name = re.sub(pattern, replacement, name)
    return name if path and name.isprintable() else None


def _git_folder(root: Path) -> Path | None:
    """In a worktree or a submodule, `.git` is a file that says where it is."""
    git = root / ".git"
    if (pointer := _text(git)).startswith("gitdir:"):
        git = root / pointer.removeprefix("gitdir:").strip()
    return git if _text(git / "HEAD") else None


def _remote_url(config: str) -> str:
    """`origin`, else the first."""
    section, urls = None, dict[str, str]()
    for line in config.splitlines():
        if heading := _SECTION.match(line):
            section, line = heading["remote"], line[heading.end() :]
        if section is not None and (setting := _URL_LINE.match(line)):
            urls.setdefault(section, setting["value"].replace('"', ""))
    return (urls.get("origin") or next(iter(urls.values()), "")).strip()


def _unaliased(url: str, name: str, root: Path) -> str | None:
    """The remote behind an `insteadOf` or an ssh alias. A real host that is only routed elsewhere keeps its name."""
    if "." not in name.partition("/")[0]:
        url = ask_git(root, "ls-remote", "--get-url", "--", url) or url
        name = normalise(url) or name
    alias, _, path = name.partition("/")
    if url.lower().startswith(("http:", "https:")) or not re.fullmatch(r"[\w.-]+\.[a-z]+", host := _ssh_host(alias)):
        return name
    return normalise(f"ssh://{host}/{path}") if "." not in alias or host.removeprefix("ssh.") in alias else name


def _ssh_host(alias: str) -> str:
    """The first `HostName` that the user's ssh settings give the alias."""
    applies = True
    for keyword, values in _ssh_settings(Path("~/.ssh/config").expanduser()):
        if keyword in ("host", "match"):
            matching = [each for each in values if fnmatchcase(alias, each.lower().removeprefix("!"))]
            applies = keyword == "host" and bool(matching) and not any(each.startswith("!") for each in matching)
        elif keyword == "hostname" and applies:
            return values[0].lower().replace("%h", alias)
    return alias


def _ssh_settings(file: Path, depth: int = 3) -> Iterator[tuple[str, list[str]]]:
    for keyword, rest in _SSH_LINE.findall(_text(file)):
        values = [each.strip('"') for each in re.findall(r'"[^"]*"|\S+', rest)]
        if keyword.lower() != "include":
            yield keyword.lower(), values
        elif depth:
            patterns = [os.path.expanduser(Path("~/.ssh", each) if each[:1] != "~" else each) for each in values]  # noqa: PTH111
            for included in (found for pattern in patterns for found in sorted(glob(pattern))):  # noqa: PTH207
                yield from _ssh_settings(Path(included), depth - 1)


def _text(path: Path) -> str:
    try:
        if not path.is_file():
            return ""
        with path.open("rb") as file:
            return os.fsdecode(file.read(_LONGEST_FILE)).removeprefix("\ufeff").replace("\0", "")
    except OSError:
        return ""


PERSONAL_SCOPE = "@me"
_LONGEST = 256
_UNEXPANDED = re.compile(r"\$\{.*\}|\{\w+:.*\}|^(?:\$[A-Za-z_]\w*|%\w+%|\{workspace\w*\}|~)$")


class _Choice(TypedDict):
    scope: str | None
    remote: str | None


class Workspace(NamedTuple):
    root: Path
    """The top of the checkout, else the folder itself."""
    scope: str | None
    """None if the user has turned Everwas off here."""
    in_repository: bool
    why: str
    overridden: bool = False
    main: Path | None = None
    """The repository's main worktree, which outlasts the others."""
    alias: str | None = None
    """The remote's name with its alias not resolved. Memories may have been stored under it."""

    @property
    def scopes(self) -> list[str]:
        """Those to read."""
        return list(dict.fromkeys([self.scope, PERSONAL_SCOPE])) if self.scope else []


def expanded(setting: str | None) -> str | None:
    """The setting, or None if it is blank or still holds a variable that a client should have filled in."""
    return setting.strip() or None if setting and not _UNEXPANDED.search(setting.strip()) else None


def find(folder: Path) -> Workspace:
    """An opt-out, else EVERWAS_SCOPE, else the user's choice, else the remote, else the path. It need not exist."""
    folder, checkout = _locate(folder)
    found, choices = _derived(folder, checkout), _choices()
    chosen_for = next(iter(_bearing_on(folder, checkout, choices)), None)
    chosen = found._replace(overridden=True, alias=None)
    if chosen_for and choices[chosen_for]["scope"] is None:
        return chosen._replace(scope=None, why=f"turned off for {chosen_for}")
    if named := expanded(os.environ.get("EVERWAS_SCOPE")):
        return chosen._replace(scope=_checked(named, "EVERWAS_SCOPE"), why="set by EVERWAS_SCOPE")
    if chosen_for:
        return chosen._replace(scope=choices[chosen_for]["scope"], why=f"set for {chosen_for}")
    return found


def choose(folder: Path, scope: str | None) -> None:
    """Set the scope of the folder's repository, or of the folder if it is in none. None turns Everwas off there."""
    choice = None if scope is None else _checked(scope.strip(), "A scope's name")
    folder, checkout = _locate(folder)
    own = _Choice(scope=choice, remote=checkout.remote if checkout else None)
    write_settings(_file(), _others(folder, checkout) | {str(checkout.main if checkout else folder): own})


def reset(folder: Path) -> None:
    write_settings(_file(), _others(*_locate(folder)))


def _locate(folder: Path) -> tuple[Path, Checkout | None]:
    try:
        folder = Path(os.path.expanduser(str(folder).replace("\0", "")))  # noqa: PTH111
        if not os.path.lexists(folder):
            # What follows a variable that was not filled in means nothing, nor does a missing folder with no root.
            folder = Path(*takewhile(expanded, folder.parts)) if folder.is_absolute() else Path()
        folder = Path(os.path.realpath(folder))
    except OSError:
        raise InvalidInput("The current folder no longer exists. Change to one that does.") from None
    except UnicodeError:
        raise InvalidInput(f"{str(folder)!a} cannot be a folder's name.") from None
    return folder, checkout_of(folder)


def _derived(folder: Path, checkout: Checkout | None) -> Workspace:
    if not checkout:
        return Workspace(folder, _fitted(str(folder)), False, "the folder's path, as it is in no repository")
    # An ssh alias of that name would lead into somebody's personal scope.
    if checkout.remote and not checkout.remote.startswith("personal/"):
        alias = _fitted(checkout.alias) if checkout.alias and not checkout.alias.startswith("personal/") else None
        why = "the repository's remote"
        return Workspace(checkout.root, _fitted(checkout.remote), True, why, main=checkout.main, alias=alias)
    return Workspace(
        checkout.root,
        _fitted(str(checkout.main)),
        True,
        "the repository's path, as it has no remote",
        main=checkout.main,
    )


def _bearing_on(folder: Path, checkout: Checkout | None, choices: dict[str, _Choice]) -> list[str]:
    """The nearest first. An opt-out reaches into the repositories below its folder, and a name does not."""
    if not checkout:
        return [str(each) for each in (folder, *folder.parents) if str(each) in choices]
    above = map(str, (*checkout.root.parents, *checkout.main.parents))
    return _own(folder, checkout, choices) + [each for each in above if each in choices and not choices[each]["scope"]]


def _own(folder: Path, checkout: Checkout | None, choices: dict[str, _Choice]) -> list[str]:
    """A choice follows its repository to other clones, and outlasts a change of remote."""
    places = (checkout.main, checkout.root) if checkout else (folder,)
    remotes = list(filter(None, (checkout.remote, checkout.alias))) if checkout else []
    here = [str(each) for each in places if str(each) in choices]
    return here + [place for place, choice in choices.items() if choice.get("remote") in remotes]


def _others(folder: Path, checkout: Checkout | None) -> dict[str, _Choice]:
    choices = _choices()
    own = _own(folder, checkout, choices)
    return {place: choice for place, choice in choices.items() if place not in own}


def _choices() -> dict[str, _Choice]:
    choices = read_settings(_file())
    for place, choice in choices.items():
        scope = choice.get("scope", "") if isinstance(choice, dict) else ""
        if scope is not None and not (isinstance(scope, str) and scope.strip()):
            raise damaged(_file(), f"{place} needs a `scope`, which is a name or null")
    return choices


def _file() -> Path:
    return config_folder() / "scopes.json"


def _checked(scope: str, what: str) -> str:
    if not (0 < len(scope) <= _LONGEST and scope.isprintable()):
        raise InvalidInput(f"{what} must be one line of 1 to {_LONGEST} characters.")
    return scope


def _fitted(name: str) -> str:
    """A name that is too long, or not text, ends in a fingerprint that keeps it apart from others."""
    if len(name) <= _LONGEST and name.isprintable():
        return name
    fingerprint = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:16]
    return "".join(filter(str.isprintable, name))[: _LONGEST - 17] + f"~{fingerprint}"
