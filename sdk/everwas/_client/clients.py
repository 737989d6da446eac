"""The two clients. They differ only in how they send and sleep."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import closing
from pathlib import Path
from typing import Self, cast

import httpx

from everwas._client.calls import Call, Steps, T
from everwas._client.connection import FAILURES, Connection
from everwas._client.files import pieces
from everwas._client.methods import Methods
from everwas._models.sessions import SessionEvent


class _Base(Methods):
    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        timeout: float = 120,
        on_event: Callable[[SessionEvent], object] | None = None,
    ) -> None:
        """`url` and `key` default to EVERWAS_URL and EVERWAS_KEY, else to the instance on this machine.

        `timeout` is how many seconds one request may take. Nothing is looked up or sent until the first call.
        `on_event` is told of each event that this client's calls cause in a session.
        """
        self._on_event = on_event
        self._connection = Connection(url, key, timeout)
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
        http, self._http = self._http, None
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
        http, self._http = self._http, None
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
