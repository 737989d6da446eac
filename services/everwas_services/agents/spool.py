"""The spool: hooks' requests on disk, a file each, from before they are sent until they have arrived.

Sending a request twice does no harm, so a hook that is killed loses nothing. The folder also holds hooks' other state.
"""

import fcntl
import os
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from everwas.discovery import find_instance, saved_connection
from everwas.errors import EverwasError, Unavailable
from everwas.user_files import state_folder, write_private
from everwas_pipelines.transcripts.messages import fingerprint, json_object
from everwas_services.agents.hook_client import HookClient, Refused, without_credentials

Item = dict[str, Any]
"""`service`, `session`, `action` and `body`; `reason` once refused; and, first of all, `redacted` once it is."""

MAX_BYTES = 64 << 20
MAX_ITEMS = 5000
_REDACTED_PREFIX = b'{"redacted": true'
_UNKNOWN_INSTANCE = "this machine"
_FAILURES_ALLOWED = 3
_REQUEST_SECONDS = 60
_SESSION_STATE_SECONDS = 90 * 24 * 3600


def enqueue(items: Sequence[Item]) -> None:
    """Write the items to files whose names sort in order."""
    with locked("spool"):
        # The clock may be set back.
        last = queued()[-1:]
        first = max(time.time_ns(), int(last[0].name[:20]) + 1 if last else 0)
        for number, item in enumerate(items, first):
            write_private(state_path("spool") / f"{number:020}-{fingerprint(item['service'])}.json", item)


def deliver(client: HookClient, services: Collection[str] | None, seconds: float, *, wait: bool = False) -> int:
    """Send the items for these services, or all. Return how many arrived; raise if the service takes none now."""
    arrived = 0
    deadline = time.monotonic() + seconds
    with locked(f"delivery-{fingerprint(client.url)[:2]}", wait=wait) as held:
        # Other hooks may add more meanwhile.
        while held and queued(services):
            for path in queued(services):
                left = deadline - time.monotonic()
                if left <= 0:
                    return arrived
                arrived += _deliver_file(client, path, min(left, _REQUEST_SECONDS))
    return arrived


def queued(services: Collection[str] | None = None) -> list[Path]:
    """Return the files that wait for these services, or for any, oldest first."""
    return _list_items("spool", services)


def refused(services: Collection[str] | None = None) -> list[Path]:
    """Return the files that their service would not take. They stay until the user sends or clears them."""
    return _list_items("refused", services)


def requeue_refused(services: Collection[str] | None) -> None:
    """Put the refused ones back in their places."""
    for path in refused(services):
        state_path("spool").mkdir(mode=0o700, exist_ok=True)
        path.replace(state_path("spool") / path.name)


def unredacted() -> list[Path]:
    paths = []
    for path in (*queued(), *refused()):
        with suppress(FileNotFoundError), path.open("rb") as file:
            if file.read(len(_REDACTED_PREFIX)) != _REDACTED_PREFIX:
                paths.append(path)
    return paths


def redact() -> None:
    """Redact the items that have to wait. Redaction is too slow to load in a hook itself."""
    from everwas_pipelines.redaction import redact_json

    for path in unredacted():
        item = read_json(path)
        body = item.get("body")
        if isinstance(body, dict) and "messages" in body:
            body["messages"] = redact_json(body["messages"])[0]
        elif "content" in item:
            item["content"] = redact_json(item["content"])[0]
        if item and path.exists():
            write_private(path, {"redacted": True} | item)


def has_work(services: Collection[str]) -> bool:
    """Return whether anything waits to be sent to these services, or to be redacted."""
    return bool(queued(services) or unredacted())


def is_full() -> bool:
    paths = [*queued(), *refused()]
    size = 0
    for path in paths:
        with suppress(FileNotFoundError):
            size += path.stat().st_size
    return len(paths) >= MAX_ITEMS or size >= MAX_BYTES


def service_names() -> list[str]:
    """Return the spool's names for the service that hooks use now, whether or not it runs. New items get the first.

    A key is part of the name, since another key for the same address may be another owner's.
    """
    url = os.environ.get("EVERWAS_URL", "").rstrip("/")
    key = os.environ.get("EVERWAS_KEY", "").strip()
    saved = saved_connection(url)
    url = url or saved.get("url", "")
    key = key or saved.get("key", "")
    places = [without_credentials(url)] if url else _local_names()
    return [f"{place}, key {fingerprint(key)[:8]}" if key else place for place in places]


def state_path(name: str = "") -> Path:
    """Return the folder that hooks keep their state in, or a path within it."""
    return state_folder() / "hooks" / name


def read_json(path: Path) -> dict[str, Any]:
    """Return the JSON object in a file, or an empty one if it is missing or damaged."""
    try:
        return json_object(path.read_bytes()) or {}
    except FileNotFoundError:
        return {}


@contextmanager
def locked(name: str, *, wait: bool = True) -> Iterator[bool]:
    """Take turns with parallel hooks, and yield whether the lock is held. It is freed however the process ends."""
    state_path().mkdir(mode=0o700, parents=True, exist_ok=True)
    state_path("locks").mkdir(mode=0o700, exist_ok=True)
    descriptor = os.open(state_path("locks") / name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            held = True
        except BlockingIOError:
            held = False
        yield held
    finally:
        os.close(descriptor)


def forget_old_sessions() -> None:
    for path in state_path("sessions").glob("*"):
        if path.stat().st_mtime < time.time() - _SESSION_STATE_SECONDS:
            path.unlink(missing_ok=True)


def _list_items(name: str, services: Collection[str] | None) -> list[Path]:
    endings = ".json" if services is None else tuple(f"-{fingerprint(service)}.json" for service in services)
    paths = state_path(name).glob("*.json")
    return sorted((path for path in paths if path.name[:20].isdecimal() and path.name.endswith(endings)), key=str)


def _local_names() -> list[str]:
    """Name the local instance by its data folder. One that is down is taken to be the one that ran last."""
    chosen = os.environ.get("EVERWAS_DATA")
    if chosen:
        return [str(Path(chosen).expanduser().resolve())]
    note = state_path("instance.json")
    last = read_json(note).get("data")
    with suppress(EverwasError):
        running = str(find_instance().data)
        if running != last:
            write_private(note, {"data": running})
            last = running
    return [last, _UNKNOWN_INSTANCE] if last else [_UNKNOWN_INSTANCE]


def _deliver_file(client: HookClient, path: Path, seconds: float) -> bool:
    """Send one item and delete its file, having set aside what was refused. Return whether all of it arrived."""
    item = read_json(path)
    if not (item.keys() >= {"session", "action", "body"} and isinstance(item["body"], dict)):
        if path.exists():
            _set_aside(path, {"content": path.read_text(errors="replace")}, "Its file was damaged.")
        path.unlink(missing_ok=True)
        return False
    try:
        refusals = _send(client, item, seconds)
    except Refused as error:
        # It may be the item that makes the service fail, or a fault that passes.
        failures = item.get("failures", 0) + 1
        if failures < _FAILURES_ALLOWED:
            write_private(path, item | {"failures": failures})
            raise Unavailable(str(error)) from None
        refusals = [(item, str(error))]
    if refusals:
        messages = [message for part, _ in refusals for message in part["body"].get("messages", ())]
        first, reason = refusals[0]
        _set_aside(path, _with_messages(first, messages) if len(refusals) > 1 else first, reason)
    path.unlink(missing_ok=True)
    return not refusals


def _send(client: HookClient, item: Item, seconds: float) -> list[tuple[Item, str]]:
    """Return the parts that were refused, and why. A batch is halved until only its bad messages are left."""
    try:
        client.post(f"/v1/sessions/{quote(item['session'], safe='')}/{item['action']}", item["body"], seconds)
    except Refused as error:
        messages = item["body"].get("messages", ())
        if error.status == 500:
            raise
        if error.status == 404 and item["action"] == "end":
            return []
        if error.status not in (413, 422) or len(messages) < 2:
            return [(item, str(error))]
        halves = messages[: len(messages) // 2], messages[len(messages) // 2 :]
        return [refusal for half in halves for refusal in _send(client, _with_messages(item, half), seconds)]
    return []


def _with_messages(item: Item, messages: list[object]) -> Item:
    """Return an item that appends these messages. A sync would take part of a history for the whole."""
    body = {name: value for name, value in item["body"].items() if name != "sends"}
    return item | {"action": "messages", "body": body | {"messages": messages}}


def _set_aside(path: Path, item: Item, reason: str) -> None:
    write_private(state_path("refused") / path.name, item | {"reason": reason, "failures": 0})
