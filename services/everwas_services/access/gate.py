"""What every `/v1` request passes first: its key is checked, and only then is its body read."""

import asyncio
import json
import math
import re
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any
from weakref import WeakValueDictionary

import pydantic_core
from fastapi import APIRouter, Depends, Header, HTTPException, Query, Request, Response, Security
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.types import Message

from everwas.days import OFFSET_HEADER, as_of_time, read_offset
from everwas.errors import Forbidden, InvalidInput, Unauthorized, Unavailable
from everwas.idempotency import HEADER, LONGEST_KEY, is_write
from everwas.models.base import LocalTime, Name, Time
from everwas.models.documents import MAX_BODY_BYTES
from everwas.selection import Moment
from everwas_graph.handles import Tenant
from everwas_graph.receipts import Receipt, Receipts
from everwas_services.access.service import ADMIN_ONLY, KeyService
from everwas_services.limits import Limits
from everwas_services.paging import Paging
from everwas_services.problems import DOCUMENTED
from everwas_services.records.redaction import refuse_secret_names

# Answers a write that is sent again with its `Idempotency-Key` as it was answered the first time.


_SWEEP_SECONDS = 600


class Replays:
    def __init__(self, receipts: Receipts) -> None:
        self._receipts = receipts
        self._under_way = WeakValueDictionary[str, asyncio.Lock]()
        self._next_sweep = 0.0

    async def answer(
        self, request: Request, api_key: str, handle: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        """Handle the request, unless its reply is known. A copy that comes meanwhile waits for that reply."""
        tenant: Tenant | None = request.state.tenant
        receipt = await _receipt(request, tenant.access.owner if tenant else "", api_key)
        request.state.tenant = tenant and replace(tenant, receipt=receipt)
        async with self._under_way.setdefault(receipt.id, asyncio.Lock()):
            if known := await run_in_threadpool(self._receipts.reply, receipt):
                status, body = known
                return Response(body, status, {"Idempotent-Replayed": "true"}, "application/json" if body else None)
            response = await handle(request)
            # A prompt is as long as its chat. Its messages are stored once all the same, and it is built again.
            if not request.scope["path"].endswith("/prompt"):
                await run_in_threadpool(self._keep, receipt, response, tenant.written if tenant else set())
        if time.monotonic() > self._next_sweep:
            self._next_sweep = time.monotonic() + _SWEEP_SECONDS
            response.background = BackgroundTask(self._sweep)
        return response

    def _keep(self, receipt: Receipt, response: Response, scopes: set[str]) -> None:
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
    asked = [request.method, request.scope["path"], sorted(request.query_params.multi_items()), await request.json()]
    return Receipt.of(owner, api_key, key, json.dumps(asked, sort_keys=True).encode())


MAX_NESTING = 64
ADMITTED = "everwas.admitted"
"""Where in an ASGI scope `/mcp` puts the tenant that it calls as. No request from outside can set it."""

_ADDS = re.compile(r"/(memories|batch|facts|documents|code|messages|sync|end|handoffs|import)$")
_BEARER = HTTPBearer(auto_error=False, description="An Everwas key. Managing keys takes the admin key.")


class _TenantRoute(APIRoute):
    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        self.writes = any(is_write(method, path) for method in options["methods"])
        if self.writes:
            options["dependencies"] = [*options["dependencies"], Depends(_documented_key)]
        super().__init__(path, endpoint, **options)

    def admit(self, keys: KeyService, limits: Limits, token: str, admitted: Tenant | None) -> Tenant | None:
        tenant = admitted or keys.tenant(token)
        limits.admit(tenant)
        if "POST" in (self.methods or ()) and _ADDS.search(self.path):
            limits.admit_write(tenant)
        return tenant

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        known = _query_names(self.dependant)

        async def gated(request: Request) -> Response:
            if (bearer := await _BEARER(request)) is None:
                raise Unauthorized("No key was sent. Add the header `Authorization: Bearer KEY`.")
            parts = request.app.state.parts
            request.state.tenant = await run_in_threadpool(
                self.admit, parts[KeyService], parts[Limits], bearer.credentials, request.scope.get(ADMITTED)
            )
            # Ignoring a misplaced `scope` would widen a search, or send a write to the wrong place.
            if unknown := sorted(request.query_params.keys() - known):
                takes = f"It takes {', '.join(sorted(known))}." if known else "Put it in the body, if it is a field."
                raise InvalidInput(f"This route has no query parameter {unknown[0][:80]!r}. {takes}")
            if self.openapi_extra and not self.body_field:
                # It streams a file, which it checks itself, and of which it adds only what is missing.
                return await handle(request)
            body = await _body(request)
            if not self.body_field and body.strip() not in (b"", b"{}"):
                raise InvalidInput("This route takes no body. Give its parameters in the query string.")
            # What was once stored under such a name can still be read, deleted and erased.
            stores = self.writes and request.method != "DELETE" and not self.path.endswith(("/erase", "/export"))
            request = _as_json(request, body if self.body_field else b"{}", stores=stores)
            if self.writes and HEADER in request.headers:
                replays: Replays = request.app.state.replays
                return await replays.answer(request, bearer.credentials, handle)
            return await handle(request)

        return gated


class _AdminRoute(_TenantRoute):
    def admit(self, keys: KeyService, limits: Limits, token: str, admitted: Tenant | None) -> None:
        if admitted:
            raise Forbidden(ADMIN_ONLY)
        keys.require_admin(token)


class _AnyKeyRoute(_TenantRoute):
    def admit(self, keys: KeyService, limits: Limits, token: str, admitted: Tenant | None) -> Tenant | None:
        return None if not admitted and keys.is_admin(token) else super().admit(keys, limits, token, admitted)


def router(tag: str, *, admin: bool | None = False, prefix: str = "/v1") -> APIRouter:
    """With `admin=None`, its routes take any key."""
    return APIRouter(
        prefix=prefix,
        tags=[tag],
        route_class={True: _AdminRoute, False: _TenantRoute, None: _AnyKeyRoute}[admin],
        dependencies=[Security(_BEARER)],
        responses=DOCUMENTED,
    )


def _query_names(dependant: Dependant) -> set[str]:
    return {field.alias for field in dependant.query_params}.union(*map(_query_names, dependant.dependencies))


async def _body(request: Request) -> bytes:
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > MAX_BODY_BYTES:
            raise HTTPException(413, f"The body is over {MAX_BODY_BYTES >> 20} MiB. Send it in smaller batches.")
    return bytes(body)


def _as_json(request: Request, body: bytes, *, stores: bool) -> Request:
    """The request with its body checked. It counts as JSON whatever its Content-Type, so `curl -d` works."""
    checked = body.removeprefix(b"\xef\xbb\xbf")
    try:
        # Unlike the standard library's parser, this one refuses half a surrogate pair, which cannot be stored.
        _check_values(fields := pydantic_core.from_json(checked, allow_inf_nan=False), MAX_NESTING)
    except ValueError as error:
        raise HTTPException(400, f"The body is not usable JSON in UTF-8: {error}.") from None
    if stores and isinstance(fields, dict):
        refuse_secret_names({**fields, **request.query_params, **request.path_params})

    async def receive() -> Message:
        return {"type": "http.request", "body": checked}

    headers = [header for header in request.scope["headers"] if header[0] != b"content-type"]
    return Request({**request.scope, "headers": [*headers, (b"content-type", b"application/json")]}, receive)


def _check_values(value: object, levels_left: int) -> None:
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("a number is too large")
    if isinstance(value, dict | list):
        if not levels_left:
            raise ValueError(f"it nests deeper than {MAX_NESTING} levels")
        for item in value.values() if isinstance(value, dict) else value:
            _check_values(item, levels_left - 1)


async def _documented_key(
    _: Annotated[
        str | None, Header(alias=HEADER, description="Your name for this write, by which a retry is known.")
    ] = None,
) -> None:
    """Only puts the header in the OpenAPI document."""


def part(kind: type) -> Any:
    """Return a dependency that gives a route the service's one part of this type."""

    async def find(request: Request) -> object:
        return request.app.state.parts[kind]

    return Depends(find)


async def _tenant(request: Request) -> Tenant:
    tenant: Tenant = request.state.tenant
    return tenant and replace(tenant, utc_offset=read_offset(request.headers.get(OFFSET_HEADER)))


async def _is_admin(request: Request) -> bool:
    return request.state.tenant is None


async def _token(bearer: Annotated[HTTPAuthorizationCredentials, Security(_BEARER)]) -> str:
    return bearer.credentials


async def _paging(cursor: str | None = None, limit: Annotated[int, Query(ge=1, le=1000)] = 100) -> Paging:
    return Paging(cursor, limit)


async def _belief(
    known_at: Annotated[Time | None, Query(description="Read what Everwas believed then.")] = None,
) -> Moment:
    return Moment(known_at=known_at)


async def _moment(
    belief: Annotated[Moment, Depends(_belief)],
    tenant: Annotated[Tenant, Depends(_tenant)],
    as_of: Annotated[LocalTime | None, Query(description="Read what was true then.")] = None,
    include_retired: bool = False,
) -> Moment:
    return Moment(as_of_time(as_of, tenant.utc_offset), belief.known_at, include_retired)


KnownAt = Annotated[Moment, Depends(_belief)]
AtMoment = Annotated[Moment, Depends(_moment)]
Caller = Annotated[Tenant, Depends(_tenant)]
IsAdmin = Annotated[bool, Depends(_is_admin)]
Token = Annotated[str, Depends(_token)]
Paged = Annotated[Paging, Depends(_paging)]
NameFilter = Annotated[Name | None, Query()]
