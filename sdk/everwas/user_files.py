"""Small files that are the user's alone. Hooks import this, so it must stay light."""

import json
import os
from pathlib import Path
from typing import Any

import platformdirs

from everwas.errors import InvalidInput


def config_folder() -> Path:
    return platformdirs.user_config_path("everwas")


def state_folder() -> Path:
    return platformdirs.user_state_path("everwas")


def write_private(path: Path, value: object) -> None:
    """Write JSON that only the user may read. A reader sees all of it or none."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="utf-8") as file:
            file.write(json.dumps(value) + "\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read_settings(path: Path) -> dict[str, Any]:
    """A JSON object, or an empty one if there is no such file. A damaged file is an error, never a default."""
    try:
        value = json.loads(content) if (content := path.read_bytes()).strip() else {}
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
    try:
        write_private(path, value)
    except OSError as error:
        raise InvalidInput(f"{path} cannot be written ({error.strerror}). Check its folder's permissions.") from None


def damaged(path: Path, cause: str) -> InvalidInput:
    return InvalidInput(f"{path} cannot be used: {cause}. Mend it or delete it.")
