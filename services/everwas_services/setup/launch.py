"""How another program starts this Everwas: its absolute path, and the variables that lead it to the service."""

import os
import shutil
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from everwas.errors import InvalidInput

PROGRAM = "everwas"
LOCATIONS = ("EVERWAS_DATA", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "SSL_CERT_FILE")
"""Paths, so no secrets. A client that filters its environment, or starts from the desktop, would lose them."""


@dataclass(frozen=True)
class Launch:
    program: str
    environment: dict[str, str]


def this_launch(*, remote: bool = False) -> Launch:
    """EVERWAS_DATA would be preferred to a remote service's saved address."""
    environment = locations()
    if remote:
        environment.pop("EVERWAS_DATA", None)
    return Launch(own_program(), environment)


def own_program() -> str:
    """Links are not followed: the one that pipx or uv puts on PATH outlives an upgrade."""
    for path in (Path(sys.argv[0]), Path(sysconfig.get_path("scripts")) / PROGRAM, Path(shutil.which(PROGRAM) or "")):
        if path.name == PROGRAM and path.is_file():
            return absolute(str(path))
    raise InvalidInput("The `everwas` program was not found. Install the package, and run its `everwas`.")


def locations() -> dict[str, str]:
    return {name: absolute(value) for name in LOCATIONS if (value := os.environ.get(name))}


def absolute(path: str) -> str:
    return os.path.normpath(Path(path).expanduser().absolute())


def folder(variable: str, default: str) -> Path:
    """The folder that a variable names, else one in the home folder."""
    return Path(absolute(os.environ.get(variable) or str(Path.home() / default)))
