"""What Git would ignore."""

import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

from everwas_pipelines.readers.decoding import decode_name
from everwas_services.remotes import ask_git, checkout_of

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
