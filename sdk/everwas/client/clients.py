"""`Client` and `AsyncClient`. They share their methods, and differ only in how they send and sleep."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Self, cast

import httpx

from everwas.client.calls import (
    Call,
    Pages,
    Steps,
    T,
    action,
    body_from,
    deadline_after,
    fetch_reply,
    listing,
    segment,
    send,
)
from everwas.client.code import Code
from everwas.client.connection import FAILURES, Connection
from everwas.client.documents import Documents
from everwas.client.entities import Entities
from everwas.client.maintenance import Maintenance, pieces
from everwas.client.memories import Memories
from everwas.client.search import Searches
from everwas.client.sessions import Sessions
from everwas.errors import Unavailable
from everwas.models.access import Key, KeyInput, KeyPage, NewKey
from everwas.models.sessions import SessionEvent
from everwas.models.status import Health, Retried, Scope, ScopePage, Status


class Methods(Memories, Searches, Documents, Code, Entities, Sessions, Maintenance):
    """The methods of both clients. A time is an ISO 8601 string, a date or a datetime; UTC unless it says."""

    @action
    def health(self) -> Steps[Health]:
        """Whether search has all its channels. Needs no key."""
        return fetch_reply(Health, Call("GET", "/health", key="none"))

    @action
    def status(self, scope: str | None = None) -> Steps[Status]:
        """Counts of records, entities and facts, and of the work still owed."""
        return fetch_reply(Status, Call("GET", "/v1/status", {"scope": scope}))

    @action
    def wait(self, scope: str | None = None, timeout: float | None = None) -> Steps[Status]:
        """Wait until no background work is pending. Raises `Unavailable` after `timeout` seconds."""
        deadline = deadline_after(timeout)
        pause = 0.05
        while True:
            status = yield from fetch_reply(Status, Call("GET", "/v1/status", {"scope": scope}))
            if not status.pending:
                return status
            if (left := deadline - time.monotonic()) <= 0:
                raise Unavailable(f"{status.pending} steps are still pending after {timeout} s. Wait longer.")
            yield min(pause, left)
            pause = min(1.5 * pause, 1)

    @action
    def retry(self, scope: str | None = None) -> Steps[Retried]:
        """Queue the failed steps again."""
        return fetch_reply(Retried, Call("POST", "/v1/retry", {"scope": scope}))

    @listing
    def scopes(self) -> Pages[Scope]:
        """The scopes that the key may read."""
        return Pages(Call("GET", "/v1/scopes"), ScopePage, lambda page: page.scopes)

    @action
    def create_key(
        self,
        owner: str,
        *,
        name: str | None = None,
        scopes: Sequence[str] | None = None,
        read_only: bool = False,
        scope_required: bool = False,
    ) -> Steps[NewKey]:
        """Make a key, which is shown only this once. Needs the admin key."""
        key = body_from(KeyInput, locals())
        return fetch_reply(NewKey, Call("POST", "/v1/keys", body=key, key="admin"))

    @listing
    def keys(self, owner: str | None = None) -> Pages[Key]:
        """The keys' descriptions. Needs the admin key."""
        return Pages(Call("GET", "/v1/keys", {"owner": owner}, key="admin"), KeyPage, lambda page: page.keys)

    @action
    def revoke_key(self, id: str) -> Steps[None]:
        """Stop a key from working. Needs the admin key."""
        yield from send(Call("DELETE", f"/v1/keys/{segment(id)}", key="admin"))


class _Base(Methods):
    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        timeout: float = 120,
        on_event: Callable[[SessionEvent], object] | None = None,
        local_days: bool = False,
    ) -> None:
        """`url` and `key` default to EVERWAS_URL and EVERWAS_KEY, else to the instance on this machine.

        `timeout` is how many seconds one request may take. Nothing is looked up or sent until the first call.
        `on_event` is told of each event that this client's calls cause in a session.
        With `local_days`, days such as "yesterday" are those of this machine's time zone. Set it if the user sits here.
        """
        self._on_event = on_event
        self._connection = Connection(url, key, timeout, local_days=local_days)
        self._lock = threading.Lock()

    @property
    def url(self) -> str:
        """The service's address."""
        return self._connection.url


class Client(_Base):
    """A client of the Everwas service. Threads may share one. Failures raise an `EverwasError`."""

    _http: httpx.Client | None = None

    def close(self) -> None:
        """Close the open connections."""
        http = self._http
        self._http = None
        if http:
            http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, steps: Steps[T]) -> T:
        response = None
        with closing(steps):
            while True:
                try:
                    step = steps.send(response)
                except StopIteration as finished:
                    return cast(T, finished.value)
                if isinstance(step, Call):
                    response = self._send(step)
                else:
                    time.sleep(step)

    def _send(self, call: Call) -> httpx.Response:
        with self._lock:
            request = self._connection.request(call)
            http = self._http = self._http or httpx.Client(**self._connection.options())
        try:
            if not (call.upload or call.download):
                return http.request(**request)
            request["content"] = call.upload and pieces(call.upload)
            with http.stream(**request) as response:
                if call.download and response.is_success:
                    for piece in response.iter_bytes():
                        call.download(piece)
                else:
                    response.read()
                return response
        except FAILURES as error:
            return self._connection.failed(call, error)


class AsyncClient(_Base):
    """`Client` for asyncio: await its methods, and read its lists with `async for`."""

    _http: httpx.AsyncClient | None = None
    _transport: httpx.AsyncBaseTransport | None = None
    """Lets the service call its own routes without a socket."""

    async def close(self) -> None:
        """Close the open connections."""
        http = self._http
        self._http = None
        if http:
            await http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _run(self, steps: Steps[T]) -> T:
        response = None
        with closing(steps):
            while True:
                try:
                    step = steps.send(response)
                except StopIteration as finished:
                    return cast(T, finished.value)
                if isinstance(step, Call):
                    response = await self._send(step)
                else:
                    await asyncio.sleep(step)

    async def _send(self, call: Call) -> httpx.Response:
        request = self._connection.request(call)
        http = self._http = self._http or httpx.AsyncClient(**self._connection.options(), transport=self._transport)
        try:
            if not (call.upload or call.download):
                return await http.request(**request)
            request["content"] = call.upload and _read_aside(call.upload)
            async with http.stream(**request) as response:
                if call.download and response.is_success:
                    async for piece in response.aiter_bytes():
                        await asyncio.to_thread(call.download, piece)
                else:
                    await response.aread()
                return response
        except FAILURES as error:
            return self._connection.failed(call, error)


async def _read_aside(path: Path) -> AsyncIterator[bytes]:
    rest = pieces(path)
    while piece := await asyncio.to_thread(next, rest, b""):
        yield piece
