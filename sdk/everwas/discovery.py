"""How a client finds the service: from its arguments, the environment, a saved connection, or this machine.

Hooks import this, so it must stay light.
"""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

import platformdirs

from everwas.errors import InvalidInput, Unauthorized, Unavailable
from everwas.user_files import config_folder, damaged, read_settings, state_folder, write_settings

ADMIN_KEY_FILE = "admin.key"
LOCAL_KEY_FILE = "local.key"


def connection_path() -> Path:
    """The file with a remote service's address and key. It is kept once, so that no client's settings need the key."""
    return config_folder() / "connection.json"


def load_connection() -> dict[str, str]:
    """Return the saved `url` and `key`, or nothing if none are saved."""
    if not (saved := read_settings(connection_path())):
        return {}
    if not all(isinstance(saved.get(name), str) and saved[name].strip() for name in ("url", "key")):
        raise damaged(connection_path(), "it needs a `url` and a `key`")
    return {"url": saved["url"].strip().rstrip("/"), "key": saved["key"].strip()}


def save_connection(url: str, key: str) -> None:
    write_settings(connection_path(), {"url": url.rstrip("/"), "key": key})


def forget_connection() -> None:
    connection_path().unlink(missing_ok=True)


class Instance(NamedTuple):
    """What a running `everwas serve` announces to the same user's other programs. It holds no secret."""

    pid: int
    data: Path
    url: str
    browser_url: str
    bolt_url: str
    neo4j_user: str
    neo4j_password_file: Path | None

    @property
    def announcement(self) -> Path:
        from everwas.selection import digest

        return _announcements() / f"{digest(str(self.data))}.json"


class Starting(NamedTuple):
    """What an `everwas serve` announces until it is an `Instance`."""

    pid: int
    data: Path
    port: int

    @property
    def announcement(self) -> Path:
        return _announcements() / f"{self.pid}.starting"


_Announced = TypeVar("_Announced", Instance, Starting)


def as_json(announced: Instance | Starting) -> str:
    """Return the text of an announcement."""
    return json.dumps(announced._asdict(), default=str)


def default_data_folder() -> Path:
    return platformdirs.user_data_path("everwas")


def refuse_if_starting(url: str) -> None:
    """Raise if this is the address of an instance on this machine that does not serve yet."""
    for starting in _alive(Starting, "*.starting"):
        if url in (f"http://{host}:{starting.port}" for host in ("127.0.0.1", "localhost", "[::1]")):
            raise _still_starting(starting)


def find_instance() -> Instance:
    """The instance on EVERWAS_DATA, else the one on the default folder, else the only one running."""
    running = _running()
    chosen = os.environ.get("EVERWAS_DATA")
    folder = Path(chosen or default_data_folder()).expanduser().resolve()
    for instance in running:
        if instance.data == folder:
            return instance
    for starting in _alive(Starting, "*.starting"):
        if starting.data == folder or not (chosen or running):
            raise _still_starting(starting)
    if chosen or not running:
        where = f"on {folder}" if chosen else "on this machine"
        raise Unavailable(
            f"Everwas is not running {where}. Start it with `everwas serve`, or set EVERWAS_URL and EVERWAS_KEY."
        )
    if len(running) > 1:
        folders = ", ".join(str(instance.data) for instance in running)
        raise InvalidInput(f"Several instances are running. Set EVERWAS_DATA to one of: {folders}")
    return running[0]


def saved_connection(url: str = "") -> dict[str, str]:
    """The saved `url` and `key`, unless another service is asked for: by this address, or by EVERWAS_DATA."""
    if not url and os.environ.get("EVERWAS_DATA"):
        return {}
    saved = load_connection()
    return saved if url in ("", saved.get("url")) else {}


def find_url() -> str:
    """The address to use when none is given."""
    return saved_connection().get("url") or find_instance().url


def find_service(url: str | None, key: str | None, *, admin: bool = False) -> tuple[str, str]:
    """The address and key to use. A key that was saved, or is from a data folder, goes only to its own service."""
    url = (url or os.environ.get("EVERWAS_URL") or "").rstrip("/")
    key = key or (admin and os.environ.get("EVERWAS_ADMIN_KEY")) or os.environ.get("EVERWAS_KEY")
    if key:
        return url or find_url(), key
    saved = saved_connection(url)
    if saved and not admin:
        return saved["url"], saved["key"]
    return _local_service(url or saved.get("url", ""), admin=admin)


def _announcements() -> Path:
    return state_folder() / "instances"


def _alive(kind: type[_Announced], pattern: str) -> Iterator[_Announced]:
    for path in sorted(_announcements().glob(pattern)):
        try:
            stored = json.loads(path.read_bytes())
            values = {name: stored[name] for name in kind._fields}
            values |= {name: Path(values[name]) for name in ("data", "neo4j_password_file") if values.get(name)}
            announced = kind(**values)
            os.kill(announced.pid, 0)
        except (OSError, ValueError, LookupError, TypeError, OverflowError):
            continue
        yield announced


def _running() -> list[Instance]:
    return [instance for instance in _alive(Instance, "*.json") if instance.data.is_dir()]


def _still_starting(starting: Starting) -> Unavailable:
    return Unavailable(
        f"Everwas is still starting on {starting.data}. Try again when `everwas serve` says that it is serving."
    )


def _local_service(url: str, *, admin: bool) -> tuple[str, str]:
    own = url.replace("//localhost:", "//127.0.0.1:")
    instance = next((each for each in _running() if each.url == own), None) if url else find_instance()
    path = instance and instance.data / (ADMIN_KEY_FILE if admin else LOCAL_KEY_FILE)
    if not instance or not path or not path.is_file():
        if not instance:
            refuse_if_starting(url)
        variable = "EVERWAS_ADMIN_KEY" if admin else "EVERWAS_KEY"
        raise Unauthorized(f"No key was found for {instance.url if instance else url}. Set {variable}.")
    return instance.url, path.read_text().strip()
