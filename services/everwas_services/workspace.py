"""The one way from a folder to its scope, for hooks, local MCP, the command line and learners.

What the user sets is kept in their own config folder, so nothing that comes with a clone can change it.
"""

import hashlib
import os
import re
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple, TypedDict

from everwas.errors import InvalidInput
from everwas.user_files import config_folder, damaged, read_settings, write_settings
from everwas_services.remotes import Checkout, checkout_of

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
