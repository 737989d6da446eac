"""Which files Git would ignore, in a repository or outside one. pathspec matches the patterns."""

import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

from everwas_pipelines.readers.decoding import decode_name
from everwas_services.documents.sources import portable_name
from everwas_services.workspace import ask_git, checkout_of

# pathspec lets a pattern reach all that is below its match, so that `!docs/` would bring back `docs/a.log`, which
# Git does not. Patterns and paths therefore both get a last part that no file can have.
_FILE = "\0f"
_FOLDER = "\0d"
_EITHER = "\0?"

_Layers = tuple[tuple[GitIgnoreSpec, str], ...]


@dataclass(frozen=True)
class IgnoreRules:
    """The rules in force in one folder."""

    layers: _Layers = ()
    """Each file of patterns, outermost first, with the path from its own folder to this one."""

    def ignores(self, name: str) -> bool:
        """Whether Git ignores this entry of the folder. A folder's name ends in a slash. The nearest rule decides."""
        name += _FOLDER if name.endswith("/") else f"/{_FILE}"
        for spec, prefix in reversed(self.layers):
            is_ignored = spec.check_file(prefix + name).include
            if is_ignored is not None:
                return is_ignored
        return False

    def inside(self, folder: Path) -> "IgnoreRules":
        """The rules in force in a folder within this one."""
        name = portable_name(folder.name)
        inherited = tuple((spec, f"{prefix}{name}/") for spec, prefix in self.layers)
        return IgnoreRules(inherited + _own_layers(folder))


def rules_at(folder: Path) -> IgnoreRules:
    """The rules in force in a folder.

    If the repository around it ignores it as a whole, only its own rules count, since it was asked for by name.
    """
    user_layers = _read_layer(_global_excludes(folder))
    checkout = checkout_of(folder)
    if checkout and folder.is_relative_to(checkout.root):
        # A linked worktree shares the main one's exclusions.
        shared = _read_layer(checkout.main / ".git/info/exclude")
        rules = IgnoreRules(user_layers + shared + _own_layers(checkout.root))
        current = checkout.root
        for name in folder.relative_to(checkout.root).parts:
            if rules.ignores(portable_name(name) + "/"):
                break
            current /= name
            rules = rules.inside(current)
        else:
            return rules
    return IgnoreRules(user_layers + _own_layers(folder))


def _global_excludes(folder: Path) -> Path:
    """Unlike a `.gitignore`, this file may be a symbolic link."""
    default = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
    configured = ask_git(folder, "config", "--path", "core.excludesFile")
    return Path(os.path.realpath(folder / (configured or default)))


def _own_layers(folder: Path) -> _Layers:
    return _read_layer(folder / ".git/info/exclude") + _read_layer(folder / ".gitignore")


def _read_layer(path: Path) -> _Layers:
    """One layer, or none if there is no such file."""
    with suppress(FileNotFoundError, NotADirectoryError):
        if path.is_file() and not path.is_symlink():
            text = unicodedata.normalize("NFC", decode_name(path.read_bytes())).removeprefix("\ufeff")
            return ((GitIgnoreSpec.from_lines(_patterns(text)), ""),)
    return ()


def _patterns(text: str) -> Iterator[str]:
    """The lines of an ignore file, each with the last part that keeps it from reaching below its match."""
    for line in text.splitlines():
        line = re.sub(r"(?<![\\ ]) +$", "", line)
        glob = line.removeprefix("!").removesuffix("/")
        if line.startswith("#") or not glob.strip() or glob.endswith("\\"):
            continue
        if glob.endswith("/**"):
            glob = f"{glob}/*"
        elif "/" not in glob:
            glob = f"**/{glob}"
        negation = "!" if line.startswith("!") else ""
        pattern = f"{negation}{glob}/{_FOLDER if line.endswith('/') else _EITHER}"
        # Git passes over a pattern that it cannot read.
        with suppress(ValueError, re.error):
            GitIgnoreSpec.from_lines([pattern])
            yield pattern
