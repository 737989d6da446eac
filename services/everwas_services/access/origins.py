"""Host and Origin checks, which keep web pages from reaching the service through a user's browser."""

import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from everwas_services.problems import problem

STYLESHEET_PATH = "/browser.grass"
_DEFAULT_PORTS = {"http": 80, "https": 443}


def is_loopback(host: str) -> bool:
    """Whether a host name or address can only mean this machine."""
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


class OriginGuard:
    """ASGI middleware that refuses a request with a foreign Host or Origin."""

    def __init__(self, app: ASGIApp, bound_to: str, public_url: str | None) -> None:
        self._app = app
        self._bound_to = bound_to.lower()
        self._public = _origin(public_url) if public_url else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        own = _origin(f"http://{headers.get('host', '')}")
        if own is None or not self._answers_to(own[1]):
            return problem(421, "Everwas does not answer to this Host. To serve it, set EVERWAS_PUBLIC_URL.")
        # Neo4j Browser fetches the stylesheet from its own origin.
        if "origin" in headers and scope["path"] != STYLESHEET_PATH:
            origin = _origin(headers["origin"])
            if origin is None or origin not in (own, self._public):
                return problem(403, "Everwas takes no requests from pages of another Origin. Call it from a server.")
        return None

    def _answers_to(self, host: str) -> bool:
        # DNS rebinding needs a name, so a service that is open to the network may be called by any address.
        by_address = _address(host) is not None and not is_loopback(self._bound_to)
        return is_loopback(host) or by_address or host in (self._bound_to, self._public and self._public[1])


def _origin(url: str) -> tuple[str, str, int | None] | None:
    try:
        parts = urlsplit(url)
        port = parts.port or _DEFAULT_PORTS.get(parts.scheme)
    except ValueError:
        return None
    return (parts.scheme, parts.hostname, port) if parts.hostname and parts.username is None else None


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
