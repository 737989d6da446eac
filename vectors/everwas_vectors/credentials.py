"""Credentials, named by reference and looked up afresh at every call, so that they can be rotated."""

import os
import pkgutil
import re
from collections.abc import Callable
from pathlib import Path

from everwas.errors import InvalidInput, Unavailable

_REFERENCE = re.compile(r"env:[A-Za-z_]\w*|file:.+|call:[^\W\d][\w.]*:[^\W\d][\w.]*")


def resolver(reference: str | None) -> Callable[[], str | None]:
    """A function that gives the credential behind `env:NAME`, `file:PATH` or `call:package.module:function`.

    The function raises `Unavailable` while there is none to be had. With no reference, it gives None.
    """
    if reference is None:
        return lambda: None
    if not _REFERENCE.fullmatch(reference):
        raise InvalidInput(
            "A credential setting says where the key is, and is never the key itself. "
            "Use env:NAME, file:PATH or call:package.module:function."
        )
    kind, _, target = reference.partition(":")
    read = {"env": _from_environment, "file": _from_file, "call": _from_function}[kind]
    return lambda: read(target)


# Errors do not name a missing variable or file: its "name" may be a key, pasted after the colon.


def _from_environment(name: str) -> str:
    if value := os.environ.get(name, "").strip():
        return value
    raise Unavailable("The variable that the env: credential names is unset or empty. Set it and restart.")


def _from_file(path: str) -> str:
    try:
        raw = Path(path).expanduser().read_bytes()
    except (OSError, RuntimeError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "not a usable path"
        raise Unavailable(f"The file that the file: credential names cannot be read ({cause}).") from None
    encoding = "utf-16" if raw.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    if value := raw.decode(encoding, errors="replace").strip():
        return value
    raise Unavailable(f"The credential file {path} is empty. Put the key in it.")


def _from_function(name: str) -> str | None:
    try:
        value = pkgutil.resolve_name(name)()
    except Exception as error:
        # Only the kind of error is passed on, as its text may hold the credential.
        raise Unavailable(f"The credential function {name} failed with {type(error).__name__}.") from None
    if value is None or isinstance(value, str):
        return value and value.strip()
    raise Unavailable(f"The credential function {name} must return a str or None, not {type(value).__name__}.")
