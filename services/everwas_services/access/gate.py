"""What every `/v1` request passes first: its key is checked, and only then is its body read."""

import codecs
import math
import re
from collections.abc import Callable, Coroutine
from dataclasses import replace
from typing import Annotated, Any

import pydantic_core
from fastapi import APIRouter, Depends, Header, HTTPException, Query, Request, Response, Security
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.concurrency import run_in_threadpool
from starlette.types import Message

from everwas.days import OFFSET_HEADER, as_of_time, read_offset
from everwas.errors import Forbidden, InvalidInput, Unauthorized
from everwas.idempotency import HEADER, is_write
from everwas.models.base import LocalTime, Name, Time
from everwas.models.documents import MAX_BODY_BYTES
from everwas.selection import Moment
from everwas_graph.handles import Tenant
from everwas_services.access.replays import Replays
from everwas_services.access.service import ADMIN_ONLY, KeyService
from everwas_services.limits import Limits
from everwas_services.paging import Paging
from everwas_services.problems import DOCUMENTED
from everwas_services.records.redaction import refuse_secret_names

MAX_NESTING = 64
ADMITTED = "everwas.admitted"
"""Where in an ASGI scope `/mcp` puts the tenant that it calls as. No request from outside can set it."""

_ADDS = re.compile(r"/(memories|batch|facts|documents|code|messages|sync|end|handoffs|import)$")
_BEARER = HTTPBearer(auto_error=False, description="An Everwas key. Managing keys takes the admin key.")


def router(tag: str, *, admin: bool | None = False, prefix: str = "/v1") -> APIRouter:
    """Return a router whose routes take an owner's key, the admin key, or with `admin=None` either."""
    return APIRouter(
        prefix=prefix,
        tags=[tag],
        route_class={True: _AdminRoute, False: _TenantRoute, None: _AnyKeyRoute}[admin],
        dependencies=[Security(_BEARER)],
        responses=DOCUMENTED,
    )


def part(kind: type) -> Any:
    """Return a dependency that gives a route the field of `app.Services` that has this type."""

    async def find(request: Request) -> object:
        return request.app.state.parts[kind]

    return Depends(find)


class _TenantRoute(APIRoute):
    """A route that takes an owner's key."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        self.writes = any(is_write(method, path) for method in options["methods"])
        if self.writes:
            options["dependencies"] = [*options["dependencies"], Depends(_documented_key)]
        super().__init__(path, endpoint, **options)

    def admit(self, keys: KeyService, limits: Limits, token: str, admitted: Tenant | None) -> Tenant | None:
        """Return the caller, or None for the admin. Raise if the key may not use this route now."""
        tenant = admitted or keys.tenant(token)
        limits.admit(tenant)
        if "POST" in (self.methods or ()) and _ADDS.search(self.path):
            limits.admit_write(tenant)
        return tenant

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        query_names = _query_names(self.dependant)

        async def gated(request: Request) -> Response:
            bearer = await _BEARER(request)
            if bearer is None:
                raise Unauthorized("No key was sent. Add the header `Authorization: Bearer KEY`.")
            parts = request.app.state.parts
            request.state.tenant = await run_in_threadpool(
                self.admit, parts[KeyService], parts[Limits], bearer.credentials, request.scope.get(ADMITTED)
            )
            _refuse_unknown_parameters(request, query_names)
            if self.openapi_extra and not self.body_field:
                # It streams a file, which it checks itself, and of which it adds only what is missing.
                return await handle(request)
            request = await self._with_checked_body(request)
            if self.writes and HEADER in request.headers:
                replays: Replays = request.app.state.replays
                return await replays.answer(request, bearer.credentials, handle)
            return await handle(request)

        return gated

    async def _with_checked_body(self, request: Request) -> Request:
        body = await _read_body(request)
        if not self.body_field and body.strip() not in (b"", b"{}"):
            raise InvalidInput("This route takes no body. Give its parameters in the query string.")
        # What was once stored under a name that holds a secret can still be read, deleted and erased.
        stores = self.writes and request.method != "DELETE" and not self.path.endswith(("/erase", "/export"))
        return _as_json(request, body if self.body_field else b"{}", stores=stores)


class _AdminRoute(_TenantRoute):
    def admit(self, keys: KeyService, limits: Limits, token: str, admitted: Tenant | None) -> None:
        if admitted:
            raise Forbidden(ADMIN_ONLY)
        keys.require_admin(token)


class _AnyKeyRoute(_TenantRoute):
    def admit(self, keys: KeyService, limits: Limits, token: str, admitted: Tenant | None) -> Tenant | None:
        if not admitted and keys.is_admin(token):
            return None
        return super().admit(keys, limits, token, admitted)


def _refuse_unknown_parameters(request: Request, known: set[str]) -> None:
    """Ignoring a misplaced `scope` would widen a search, or send a write to the wrong place."""
    if unknown := sorted(request.query_params.keys() - known):
        remedy = f"It takes {', '.join(sorted(known))}." if known else "Put it in the body, if it is a field."
        raise InvalidInput(f"This route has no query parameter {unknown[0][:80]!r}. {remedy}")


def _query_names(dependant: Dependant) -> set[str]:
    return {field.alias for field in dependant.query_params}.union(*map(_query_names, dependant.dependencies))


async def _read_body(request: Request) -> bytes:
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > MAX_BODY_BYTES:
            raise HTTPException(413, f"The body is over {MAX_BODY_BYTES >> 20} MiB. Send it in smaller batches.")
    return bytes(body)


def _as_json(request: Request, body: bytes, *, stores: bool) -> Request:
    """The request with its body checked. It counts as JSON whatever its Content-Type, so `curl -d` works."""
    checked = body.removeprefix(codecs.BOM_UTF8)
    try:
        # Unlike the standard library's parser, this one refuses half a surrogate pair, which cannot be stored.
        fields = pydantic_core.from_json(checked, allow_inf_nan=False)
        _check_values(fields, MAX_NESTING)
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


async def _tenant(request: Request) -> Tenant:
    tenant: Tenant = request.state.tenant
    return tenant and replace(tenant, utc_offset=read_offset(request.headers.get(OFFSET_HEADER)))


async def _is_admin(request: Request) -> bool:
    return request.state.tenant is None


async def _token(bearer: Annotated[HTTPAuthorizationCredentials, Security(_BEARER)]) -> str:
    return bearer.credentials


async def _paging(cursor: str | None = None, limit: Annotated[int, Query(ge=1, le=1000)] = 100) -> Paging:
    return Paging(cursor, limit)


async def _known_at(
    known_at: Annotated[Time | None, Query(description="Read what Everwas believed then.")] = None,
) -> Moment:
    return Moment(known_at=known_at)


async def _moment(
    past: Annotated[Moment, Depends(_known_at)],
    tenant: Annotated[Tenant, Depends(_tenant)],
    as_of: Annotated[LocalTime | None, Query(description="Read what was true then.")] = None,
    include_retired: bool = False,
) -> Moment:
    return Moment(as_of_time(as_of, tenant.utc_offset), past.known_at, include_retired)


# The parameters that routes share.
KnownAt = Annotated[Moment, Depends(_known_at)]
AtMoment = Annotated[Moment, Depends(_moment)]
Caller = Annotated[Tenant, Depends(_tenant)]
IsAdmin = Annotated[bool, Depends(_is_admin)]
Token = Annotated[str, Depends(_token)]
Paged = Annotated[Paging, Depends(_paging)]
NameFilter = Annotated[Name | None, Query()]
