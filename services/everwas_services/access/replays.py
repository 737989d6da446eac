"""Answers a write that is sent again with its `Idempotency-Key` as it was answered the first time."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from weakref import WeakValueDictionary

from fastapi import Request, Response
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool

from everwas.errors import InvalidInput, Unavailable
from everwas.idempotency import HEADER, LONGEST_KEY
from everwas_graph.handles import Tenant
from everwas_graph.receipts import Receipt, Receipts

_SWEEP_SECONDS = 600


class Replays:
    """Keeps the replies to writes in their receipts, and gives them again."""

    def __init__(self, receipts: Receipts) -> None:
        self._receipts = receipts
        self._in_flight = WeakValueDictionary[str, asyncio.Lock]()
        self._next_sweep = 0.0

    async def answer(
        self, request: Request, api_key: str, handle: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        """Handle the request, unless its reply is known. A copy that comes meanwhile waits for that reply."""
        tenant: Tenant | None = request.state.tenant
        receipt = await _receipt(request, tenant.access.owner if tenant else "", api_key)
        request.state.tenant = tenant and replace(tenant, receipt=receipt)
        async with self._in_flight.setdefault(receipt.id, asyncio.Lock()):
            if known := await run_in_threadpool(self._receipts.reply, receipt):
                status, body = known
                return Response(body, status, {"Idempotent-Replayed": "true"}, "application/json" if body else None)
            response = await handle(request)
            # A prompt is as long as its chat. Its messages are stored once all the same, and it is built again.
            if not request.scope["path"].endswith("/prompt"):
                await run_in_threadpool(self._store_reply, receipt, response, tenant.written if tenant else set())
        if time.monotonic() > self._next_sweep:
            self._next_sweep = time.monotonic() + _SWEEP_SECONDS
            response.background = BackgroundTask(self._sweep)
        return response

    def _store_reply(self, receipt: Receipt, response: Response, scopes: set[str]) -> None:
        # The write has been committed, so the caller is told so whatever becomes of this.
        with suppress(Unavailable):
            self._receipts.keep_reply(receipt, response.status_code, bytes(response.body), scopes)

    def _sweep(self) -> None:
        with suppress(Unavailable):
            self._receipts.sweep()


async def _receipt(request: Request, owner: str, api_key: str) -> Receipt:
    key = request.headers[HEADER].strip()
    if not 0 < len(key) <= LONGEST_KEY:
        raise InvalidInput(f"{HEADER} must have 1 to {LONGEST_KEY} characters. A new UUID for each write will do.")
    identity = [request.method, request.scope["path"], sorted(request.query_params.multi_items()), await request.json()]
    return Receipt.of(owner, api_key, key, json.dumps(identity, sort_keys=True).encode())
