"""Where calls go, with which key, and how they travel."""

import ipaddress
import os
import re
import ssl
from datetime import date
from typing import Any
from urllib.parse import quote

import httpx

from everwas.client.calls import Call
from everwas.days import offset_header
from everwas.discovery import find_instance, find_service, refuse_if_starting
from everwas.errors import InvalidInput, Unavailable
from everwas.idempotency import HEADER
from everwas.models.maintenance import JSON_LINES

FAILURES = (httpx.RequestError, httpx.InvalidURL, UnicodeError)

_LOST = (httpx.ReadError, httpx.WriteError, httpx.RemoteProtocolError)
_ROUTE = re.compile(r"(?<!/)/(v1|docs|openapi\.json|health)/*(#.*)?$")


class Connection:
    """Finds the service on first use, so that a client can be made before the service runs."""

    def __init__(self, url: str | None, key: str | None, timeout: float, *, local_days: bool = False) -> None:
        self._url = url
        self._key = key
        self._timeout = timeout
        self._local_days = local_days
        self._found: dict[bool, tuple[str, str]] = {}

    @property
    def url(self) -> str:
        if self._found:
            return next(iter(self._found.values()))[0]
        return (self._given_url() or find_instance().url).rstrip("/")

    def options(self) -> dict[str, Any]:
        """The arguments for an httpx client."""
        url = httpx.URL(self.url)
        direct = _is_loopback(url.host)
        # Loading the certificates takes longer than a search, and plain HTTP on loopback needs none.
        plain = direct and url.scheme == "http"
        return {
            "trust_env": not direct,
            "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if plain else httpx.create_ssl_context(),
            # The service closes an idle connection after five seconds. Let go of it well before.
            "limits": httpx.Limits(max_connections=100, keepalive_expiry=2),
        }

    def request(self, call: Call) -> dict[str, Any]:
        """The arguments for an httpx request."""
        headers = (
            {"Content-Type": JSON_LINES if call.upload else "application/json"} if call.body or call.upload else {}
        )
        if call.idempotency_key is not None:
            headers[HEADER] = quote(call.idempotency_key)
        if self._local_days:
            headers |= offset_header()
        if call.key != "none":
            headers["Authorization"] = f"Bearer {self._find_key(admin=call.key == 'admin')}"
        return {
            "method": call.method,
            "url": self.url + call.path,
            "params": {
                name: value.isoformat() if isinstance(value, date) else value
                for name, value in call.params.items()
                if value is not None
            },
            "content": call.body,
            "headers": headers,
            "timeout": httpx.Timeout(self._timeout + call.held, connect=min(self._timeout, 10)),
        }

    def failed(self, call: Call, error: Exception) -> httpx.Response:
        """Raise for one of `FAILURES`. If another attempt may get the answer, give the reply that a gateway would."""
        if not isinstance(error, httpx.RequestError):
            raise InvalidInput(f"An id, name or scope cannot be put in a URL: {error}") from None
        url = httpx.URL(self.url).copy_with(userinfo=b"")
        refuse_if_starting(self.url)
        if isinstance(error, httpx.ReadTimeout):
            status = 504
            again = call.idempotency_key is not None
            detail = (
                f"Everwas at {url} did not answer within {self._timeout + call.held:g} s. "
                "A write may still go through. Give the client a longer timeout."
            )
        else:
            status = 502
            again = isinstance(error, _LOST) and not call.download
            detail = (
                f"Cannot reach Everwas at {url} ({str(error) or type(error).__name__}). "
                "Check the address, and that `everwas serve` is running."
            )
        if not again:
            raise Unavailable(detail) from error
        return httpx.Response(status, json={"detail": detail})

    def _given_url(self) -> str | None:
        address = self._url or os.environ.get("EVERWAS_URL")
        remedy = address and _remedy(address)
        if remedy:
            named = repr(address) if self._url else f"EVERWAS_URL, {address!r},"
            raise InvalidInput(f"{named} is not a service's address. {remedy}")
        return address

    def _find_key(self, *, admin: bool) -> str:
        if admin not in self._found:
            self._found[admin] = find_service(self._given_url(), self._key, admin=admin)
        key = self._found[admin][1].strip()
        if not (key and key.isascii() and key.isprintable()):
            raise InvalidInput("The key is blank, or holds characters that no key has. Copy it again.")
        return key


def _remedy(address: str) -> str | None:
    """What to do about an address that cannot be a service's."""
    base = _ROUTE.sub("", address)
    try:
        url = httpx.URL(base if "://" in base else f"http://{base}")
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or url.query or url.fragment or (url.port or 0) > 65535:
        return "Give one like https://memory.example.org."
    if "://" not in base:
        return f"Start it with http:// or https://, as in {'http' if _is_loopback(url.host) else 'https'}://{base}"
    return None if base == address else f"Leave out {address.removeprefix(base)}, as in {base}"


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
