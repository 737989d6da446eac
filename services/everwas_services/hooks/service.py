"""Calling the service without the client, which takes longer to import than a hook may run."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from everwas.days import offset_header
from everwas.discovery import find_instance, find_service, saved_connection
from everwas.errors import EverwasError, InvalidInput, Unauthorized, Unavailable
from everwas.user_files import write_private
from everwas_pipelines.transcripts.messages import fingerprint
from everwas_services.hooks import files
from everwas_services.hooks.posting import post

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
    note = files.folder() / "instance.json"
    last = files.read(note).get("data")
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
