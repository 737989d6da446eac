"""Which repository a folder is in, and what its remote is called. It needs no git program."""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from glob import glob
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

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
