"""How hooks reach the service: a light HTTP call, and a spool on disk for what could not be sent yet."""

import fcntl
import json
import os
import socket
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from everwas.days import offset_header
from everwas.discovery import find_instance, find_service, saved_connection
from everwas.errors import EverwasError, InvalidInput, Unauthorized, Unavailable
from everwas.user_files import state_folder, write_private
from everwas_pipelines.transcripts.messages import fingerprint

# Where hooks keep their state, and how parallel ones take turns.


_KEPT_SECONDS = 90 * 24 * 3600


def folder(name: str = "") -> Path:
    return state_folder() / "hooks" / name


def read(path: Path) -> dict[str, Any]:
    """Empty if it is missing or damaged."""
    try:
        value = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def forget_old_sessions() -> None:
    for path in folder("sessions").glob("*"):
        if path.stat().st_mtime < time.time() - _KEPT_SECONDS:
            path.unlink(missing_ok=True)


@contextmanager
def locked(name: str, *, wait: bool = True) -> Iterator[bool]:
    """Yield whether the lock is held. The system frees it however the process ends."""
    folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    folder("locks").mkdir(mode=0o700, exist_ok=True)
    descriptor = os.open(folder("locks") / name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            held = True
        except BlockingIOError:
            held = False
        yield held
    finally:
        os.close(descriptor)


# Requests that have yet to reach their service: one file each, named so that they sort in order.


MOST_BYTES = 64 << 20
MOST_ITEMS = 5000
_REDACTED = b'{"redacted": true'

Item = dict[str, Any]
"""`service`, `session`, `action` and `body`; `reason` once refused; and, first of all, `redacted` once it is."""


def waiting() -> int:
    """The number of items, for whichever service."""
    return len(queued())


def queued(services: Collection[str] | None = None) -> list[Path]:
    """Oldest first."""
    return _listed("spool", services)


def refused(services: Collection[str] | None = None) -> list[Path]:
    """Those that their service would not take. They stay until the user sends them again or clears them."""
    return _listed("refused", services)


def unredacted() -> list[Path]:
    found = []
    for path in (*queued(), *refused()):
        with suppress(FileNotFoundError), path.open("rb") as file:
            found += [path] if file.read(len(_REDACTED)) != _REDACTED else []
    return found


def full() -> bool:
    paths, size = [*queued(), *refused()], 0
    for path in paths:
        with suppress(FileNotFoundError):
            size += path.stat().st_size
    return len(paths) >= MOST_ITEMS or size >= MOST_BYTES


def add(items: Sequence[Item]) -> None:
    with locked("spool"):
        # The clock may be set back.
        first = max([time.time_ns(), *(int(path.name[:20]) + 1 for path in queued()[-1:])])
        for number, item in enumerate(items, first):
            write_private(folder("spool") / f"{number:020}-{fingerprint(item['service'])}.json", item)


def set_aside(path: Path, item: Item, reason: str) -> None:
    write_private(folder("refused") / path.name, item | {"reason": reason, "failures": 0})


def restore(services: Collection[str] | None) -> None:
    """Put the refused ones back in their places."""
    for path in refused(services):
        folder("spool").mkdir(mode=0o700, exist_ok=True)
        path.replace(folder("spool") / path.name)


def _listed(name: str, services: Collection[str] | None) -> list[Path]:
    endings = ".json" if services is None else tuple(f"-{fingerprint(each)}.json" for each in services)
    paths = folder(name).glob("*.json")
    return sorted((path for path in paths if path.name[:20].isdecimal() and path.name.endswith(endings)), key=str)


# One POST. Importing `urllib` takes a third of a hook's time, so the usual case, on loopback, does without it.


_LONGEST_REPLY = 16 << 20


class Reply(NamedTuple):
    status: int
    content_type: str
    content: bytes


def post(url: str, headers: Mapping[str, str], body: bytes, seconds: float) -> Reply:
    """It follows no redirect, which would take the key elsewhere. Raises `OSError` or `ValueError`."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    local = host in ("localhost", "::1") or host.startswith("127.") or host.endswith(".localhost")
    if not (local and parts.scheme == "http"):
        return _by_urllib(url, headers, body, seconds, direct=local)
    # In HTTP/1.0 a reply is simply all that comes until the connection closes.
    fields = {**headers, "Host": parts.netloc, "Content-Length": len(body), "Connection": "close"}
    lines = [f"POST {parts.path} HTTP/1.0", *(f"{name}: {value}" for name, value in fields.items()), "", ""]
    with socket.create_connection((host, parts.port or 80), seconds) as connection, connection.makefile("rb") as file:
        connection.sendall("\r\n".join(lines).encode("ascii") + body)
        head, _, content = file.read(_LONGEST_REPLY).partition(b"\r\n\r\n")
    first, *rest = head.decode("latin-1").lower().split("\r\n")
    if not first.startswith("http/"):
        raise ValueError("it gave no HTTP reply")
    kinds = (line.removeprefix("content-type:").partition(";")[0] for line in rest if line.startswith("content-type:"))
    return Reply(int(first[9:12]), next(kinds, "").strip(), content)


def _by_urllib(url: str, headers: Mapping[str, str], body: bytes, seconds: float, *, direct: bool) -> Reply:
    from http.client import HTTPException
    from urllib import request

    opener = request.OpenerDirector()
    for handler in (request.HTTPSHandler, request.HTTPHandler, request.UnknownHandler):
        opener.add_handler(handler())
    if not direct:
        opener.add_handler(request.ProxyHandler())
    try:
        with opener.open(request.Request(url, body, dict(headers)), timeout=seconds) as response:
            return Reply(response.status, response.headers.get_content_type(), response.read(_LONGEST_REPLY))
    except HTTPException as error:
        raise ValueError(repr(error)) from None


# Calling the service without the client, which takes longer to import than a hook may run.


_FIRST_LOCAL = "this machine"
_REFUSALS = (400, 403, 404, 413, 422, 500)


class Refused(EverwasError):
    """Everwas itself answered, and would not do this one thing."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class Service(NamedTuple):
    url: str
    key: str

    @classmethod
    def find(cls) -> "Service":
        url, key = find_service(None, None)
        if not url.startswith(("http://", "https://")):
            raise InvalidInput("The service's address must start with http:// or https://.")
        if not (key.strip() and key.strip().isascii() and key.strip().isprintable()):
            raise InvalidInput("The key is blank, or holds characters that no key has. Copy it again.")
        return cls(_without_password(url), key.strip())

    def post(self, path: str, body: object, seconds: float) -> dict[str, Any]:
        """`seconds` bounds each wait, but not their sum: a caller with a deadline must keep it itself."""
        headers = {"Authorization": f"Bearer {self.key}", "Content-Type": "application/json"} | offset_header()
        try:
            status, kind, content = post(self.url + path, headers, json.dumps(body).encode(), seconds)
        except (OSError, ValueError) as error:
            cause = getattr(error, "reason", error)
            raise Unavailable(f"Cannot reach Everwas at {self.url} ({cause}).") from None
        reply, ours = _object(content), kind == "application/problem+json"
        if 200 <= status < 300 and reply:
            return reply
        detail = str(reply.get("detail") if ours else f"{self.url} answered {status}, and not as Everwas does.")
        if ours and status in _REFUSALS:
            raise Refused(status, detail)
        raise Unauthorized(detail) if status == 401 else Unavailable(detail)


def names() -> list[str]:
    """What the spool calls the service that hooks use now, whether or not it runs. New items get the first.

    A key is part of the name, since another key for the same address may be another owner's.
    """
    url, key = os.environ.get("EVERWAS_URL", "").rstrip("/"), os.environ.get("EVERWAS_KEY", "").strip()
    saved = saved_connection(url)
    url, key = url or saved.get("url", ""), key or saved.get("key", "")
    places = [_without_password(url)] if url else _local_names()
    return [f"{place}, key {fingerprint(key)[:8]}" if key else place for place in places]


def _local_names() -> list[str]:
    """An instance is known by its data folder. One that is down is taken to be the one that ran last."""
    if chosen := os.environ.get("EVERWAS_DATA"):
        return [str(Path(chosen).expanduser().resolve())]
    note = folder() / "instance.json"
    last = read(note).get("data")
    with suppress(EverwasError):
        if last != (running := str(find_instance().data)):
            write_private(note, {"data": (last := running)})
    return [last, _FIRST_LOCAL] if last else [_FIRST_LOCAL]


def _without_password(url: str) -> str:
    scheme, separator, rest = url.rpartition("://")
    return scheme + separator + rest.rpartition("@")[2]


def _object(content: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(content), dict):
            return value
    return {}


# Sending the spool, in order. Sending an item twice does no harm, so one is removed only once it has arrived.


_FAILURES_ALLOWED = 3
_REQUEST_SECONDS = 60


def deliver(service: Service, names: Collection[str] | None, seconds: float, *, wait: bool = False) -> int:
    """Send the items for these services, or all. Return how many arrived; raise if the service takes none now."""
    arrived, until = 0, time.monotonic() + seconds
    with locked(f"delivery-{fingerprint(service.url)[:2]}", wait=wait) as held:
        while held and (paths := queued(names)):
            for path in paths:
                if (left := until - time.monotonic()) <= 0:
                    return arrived
                arrived += _deliver(service, path, min(left, _REQUEST_SECONDS))
    return arrived


def _deliver(service: Service, path: Path, seconds: float) -> bool:
    item = read(path)
    if not (item.keys() >= {"session", "action", "body"} and isinstance(item["body"], dict)):
        if path.exists():
            set_aside(path, {"content": path.read_text(errors="replace")}, "Its file was damaged.")
        path.unlink(missing_ok=True)
        return False
    try:
        refusals = _send(service, item, seconds)
    except Refused as error:
        # It may be the item that makes the service fail, or a fault that passes.
        if (failures := item.get("failures", 0) + 1) < _FAILURES_ALLOWED:
            write_private(path, item | {"failures": failures})
            raise Unavailable(str(error)) from None
        refusals = [(item, str(error))]
    if refusals:
        messages = [message for part, _ in refusals for message in part["body"].get("messages", ())]
        first, reason = refusals[0]
        set_aside(path, _with(first, messages) if len(refusals) > 1 else first, reason)
    path.unlink(missing_ok=True)
    return not refusals


def _send(service: Service, item: Item, seconds: float) -> list[tuple[Item, str]]:
    """Return the parts that were refused, and why. A batch is halved until only its bad messages are left."""
    try:
        service.post(f"/v1/sessions/{quote(item['session'], safe='')}/{item['action']}", item["body"], seconds)
    except Refused as error:
        messages = item["body"].get("messages", ())
        if error.status == 500:
            raise
        if error.status == 404 and item["action"] == "end":
            return []
        if error.status not in (413, 422) or len(messages) < 2:
            return [(item, str(error))]
        halves = messages[: len(messages) // 2], messages[len(messages) // 2 :]
        return [refusal for half in halves for refusal in _send(service, _with(item, half), seconds)]
    return []


def _with(item: Item, messages: list[object]) -> Item:
    """Part of a history is appended, as a sync would take it for the whole."""
    body = {name: value for name, value in item["body"].items() if name != "sends"}
    return item | {"action": "messages", "body": body | {"messages": messages}}
