"""Small files that are the user's alone. Hooks import this, so it must stay light."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedWriter
from pathlib import Path
from typing import Any

import platformdirs

from everwas.errors import InvalidInput


def config_folder() -> Path:
    return platformdirs.user_config_path("everwas")


def state_folder() -> Path:
    return platformdirs.user_state_path("everwas")


@contextmanager
def atomic_write(path: Path) -> Iterator[BufferedWriter]:
    """Give a file that only the user may read, which replaces `path` whole if the block ends well."""
    # Not `tempfile`, which would slow each hook by being imported.
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.part")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def write_private_text(path: Path, text: str) -> None:
    """Replace a file, and make its folder if need be."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with atomic_write(path) as file:
        file.write(text.encode())


def write_private(path: Path, value: object) -> None:
    """Like `write_private_text`, for a JSON value."""
    write_private_text(path, json.dumps(value) + "\n")


def read_settings(path: Path) -> dict[str, Any]:
    """A JSON object, or an empty one if there is no such file. A damaged file is an error, never a default."""
    try:
        content = path.read_bytes()
        value = json.loads(content) if content.strip() else {}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        # A container's user often has a home that it may not enter.
        if not os.path.lexists(path):
            return {}
        raise damaged(path, str(error.strerror)) from None
    except (ValueError, RecursionError):
        raise damaged(path, "it is not JSON") from None
    if not isinstance(value, dict):
        raise damaged(path, "it is not a JSON object")
    return value


def write_settings(path: Path, value: object) -> None:
    """Write a JSON file of settings, or raise an error that names it."""
    try:
        write_private(path, value)
    except OSError as error:
        raise InvalidInput(f"{path} cannot be written ({error.strerror}). Check its folder's permissions.") from None


def damaged(path: Path, cause: str) -> InvalidInput:
    """Return the error for a file of settings that cannot be used."""
    return InvalidInput(f"{path} cannot be used: {cause}. Mend it or delete it.")
