"""The HTTP client of hooks, which have no time to import the SDK's."""

import json
import socket
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import SplitResult, urlsplit

from everwas.days import offset_header
from everwas.discovery import find_service
from everwas.errors import EverwasError, InvalidInput, Unauthorized, Unavailable
from everwas_pipelines.transcripts.messages import json_object

_LONGEST_REPLY = 16 << 20
_REFUSALS = (400, 403, 404, 413, 422, 500)

_Response = tuple[int, str, bytes]
"""Its status, its content type and its content."""


class Refused(EverwasError):
    """Everwas itself answered, and would not do this one thing."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class HookClient(NamedTuple):
    url: str
    key: str

    @classmethod
    def find(cls) -> "HookClient":
        """Find the service and the key in the same places as the SDK's client."""
        url, key = find_service(None, None)
        key = key.strip()
        if not url.startswith(("http://", "https://")):
            raise InvalidInput("The service's address must start with http:// or https://.")
        if not (key and key.isascii() and key.isprintable()):
            raise InvalidInput("The key is blank, or holds characters that no key has. Copy it again.")
        return cls(without_credentials(url), key)

    def post(self, path: str, body: object, seconds: float) -> dict[str, Any]:
        """Post JSON, and return the reply. `seconds` bounds each wait, but not their sum."""
        headers = {"Authorization": f"Bearer {self.key}", "Content-Type": "application/json"} | offset_header()
        try:
            status, content_type, content = _post(self.url + path, headers, json.dumps(body).encode(), seconds)
        except (OSError, ValueError) as error:
            cause = getattr(error, "reason", error)
            raise Unavailable(f"Cannot reach Everwas at {self.url} ({cause}).") from None
        reply = json_object(content) or {}
        if 200 <= status < 300 and reply:
            return reply
        from_everwas = content_type == "application/problem+json"
        detail = str(reply.get("detail")) if from_everwas else f"{self.url} answered {status}, and not as Everwas does."
        if from_everwas and status in _REFUSALS:
            raise Refused(status, detail)
        raise Unauthorized(detail) if status == 401 else Unavailable(detail)


def without_credentials(url: str) -> str:
    scheme, separator, rest = url.rpartition("://")
    return scheme + separator + rest.rpartition("@")[2]


def _post(url: str, headers: Mapping[str, str], body: bytes, seconds: float) -> _Response:
    """Follow no redirect, which would take the key elsewhere. Raises `OSError` or `ValueError`."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    is_loopback = host in ("localhost", "::1") or host.startswith("127.") or host.endswith(".localhost")
    if is_loopback and parts.scheme == "http":
        return _post_by_socket(parts, headers, body, seconds)
    return _post_by_urllib(url, headers, body, seconds, use_proxy=not is_loopback)


def _post_by_socket(url: SplitResult, headers: Mapping[str, str], body: bytes, seconds: float) -> _Response:
    """The usual case does without `http.client`, whose import makes a hook about a sixth slower."""
    # In HTTP/1.0 a reply is simply all that comes until the connection closes.
    fields = {**headers, "Host": url.netloc, "Content-Length": len(body), "Connection": "close"}
    lines = [f"POST {url.path} HTTP/1.0", *(f"{name}: {value}" for name, value in fields.items()), "", ""]
    with socket.create_connection((url.hostname, url.port or 80), seconds) as connection:
        connection.sendall("\r\n".join(lines).encode("ascii") + body)
        with connection.makefile("rb") as file:
            head, _, content = file.read(_LONGEST_REPLY).partition(b"\r\n\r\n")
    status_line, *header_lines = head.decode("latin-1").lower().split("\r\n")
    if not status_line.startswith("http/"):
        raise ValueError("it gave no HTTP reply")
    received = dict(line.partition(":")[::2] for line in header_lines)
    return int(status_line[9:12]), received.get("content-type", "").partition(";")[0].strip(), content


def _post_by_urllib(url: str, headers: Mapping[str, str], body: bytes, seconds: float, *, use_proxy: bool) -> _Response:
    from http.client import HTTPException
    from urllib import request

    opener = request.OpenerDirector()
    for handler in (request.HTTPSHandler, request.HTTPHandler, request.UnknownHandler):
        opener.add_handler(handler())
    if use_proxy:
        opener.add_handler(request.ProxyHandler())
    try:
        with opener.open(request.Request(url, body, dict(headers)), timeout=seconds) as response:
            return response.status, response.headers.get_content_type(), response.read(_LONGEST_REPLY)
    except HTTPException as error:
        raise ValueError(repr(error)) from None
