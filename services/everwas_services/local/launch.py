"""How another program starts this Everwas, and reading and replacing the user's files that tell it so."""

import os
import shutil
import stat
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from everwas.errors import InvalidInput
from everwas.user_files import atomic_write

PROGRAM = "everwas"
LOCATIONS = ("EVERWAS_DATA", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "SSL_CERT_FILE")
"""Paths, so no secrets. A client that filters its environment, or starts from the desktop, would lose them."""


@dataclass(frozen=True)
class Launch:
    """The absolute path of `everwas`, and the variables that lead it to the service."""

    program: str
    environment: dict[str, str]


def this_launch(*, remote: bool = False) -> Launch:
    """Return how to start this Everwas. For a remote service EVERWAS_DATA is left out, as it would be preferred."""
    environment = locations()
    if remote:
        environment.pop("EVERWAS_DATA", None)
    return Launch(own_program(), environment)


def own_program() -> str:
    """Return the path of `everwas`. Links are kept, as the one that pipx or uv puts on PATH outlives an upgrade."""
    for path in (Path(sys.argv[0]), Path(sysconfig.get_path("scripts")) / PROGRAM, Path(shutil.which(PROGRAM) or "")):
        if path.name == PROGRAM and path.is_file():
            return absolute(str(path))
    raise InvalidInput("The `everwas` program was not found. Install the package, and run its `everwas`.")


def locations() -> dict[str, str]:
    """Return those of `LOCATIONS` that are set, as absolute paths."""
    return {name: absolute(value) for name in LOCATIONS if (value := os.environ.get(name))}


def absolute(path: str) -> str:
    return os.path.normpath(Path(path).expanduser().absolute())


def folder(variable: str, default: str) -> Path:
    """The folder that a variable names, else one in the home folder."""
    return Path(absolute(os.environ.get(variable) or str(Path.home() / default)))


@contextmanager
def explained(path: Path, verb: str) -> Iterator[None]:
    """Turn an `OSError` into an error that names the file and what could not be done to it."""
    try:
        yield
    except OSError as error:
        raise InvalidInput(f"{path} cannot be {verb} ({error.strerror}). Check it and its folder.") from None


def read(path: Path) -> str | None:
    """The text with its byte-order mark and line ends, or None if there is no file."""
    with explained(path, "read"):
        try:
            content = path.read_bytes()
        except FileNotFoundError:
            return None
    with suppress(UnicodeDecodeError):
        if b"\0" not in content:
            return content.decode()
    raise InvalidInput(f"{path} is not UTF-8 text. Save it as UTF-8.")


def require_writable(path: Path) -> None:
    """Raise for a read-only file. Replacing it would succeed, but its owner does not want it changed."""
    if path.exists() and not (path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):
        raise InvalidInput(f"{path} is read-only. Make it writable, or do by hand what --dry-run shows.")


def write(path: Path, text: str, *, mode: int = 0o600, keep_mode: bool = True) -> None:
    """Replace a file all at once. A symbolic link stays, and its target is replaced."""
    target = real(path)
    with explained(path, "written"):
        target.parent.mkdir(parents=True, exist_ok=True)
        old = target.stat() if keep_mode and target.exists() else None
        with atomic_write(target) as file:
            file.write(text.encode(errors="surrogateescape"))
            if old:
                with suppress(PermissionError):
                    os.fchown(file.fileno(), old.st_uid, old.st_gid)
            os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode) if old else mode)


def remove(path: Path) -> None:
    with explained(path, "removed"):
        path.unlink(missing_ok=True)


def real(path: Path) -> Path:
    """Follow symbolic links. Unlike `Path.resolve`, this leaves a loop to be reported when the file is read."""
    return Path(os.path.realpath(path))
