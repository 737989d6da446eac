"""The server at `/mcp`. Its tools reach the API within this process, as the caller's key."""

from contextlib import AbstractAsyncContextManager
from typing import Any

import httpx
from mcp.server.mcpserver import Context
from mcp.server.transport_security import TransportSecuritySettings
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from everwas import AsyncClient
from everwas.selection import PERSONAL_SCOPE, Access
from everwas_graph.handles import Tenant
from everwas_services.access.consent import RESOURCE_METADATA_PATH, can_issue, endpoints
from everwas_services.access.gate import ADMITTED
from everwas_services.access.oauth import Provider
from everwas_services.access.service import hash_token
from everwas_services.app import Services
from everwas_services.mcp.server import Server
from everwas_services.mcp.tools import Caller
from everwas_services.problems import problem

PATH = "/mcp"

_NO_OAUTH = (
    "OAuth is off, because it needs an HTTPS address with no path. "
    "Set EVERWAS_PUBLIC_URL to one, or send `Authorization: Bearer KEY`."
)


class Remote:
    """`/mcp` and the OAuth endpoints, for a service that its users reach at `address`."""

    def __init__(self, api: ASGIApp, services: Services, address: str) -> None:
        self._api = api
        self._services = services
        self._server = Server(self._identify)
        self._provider = Provider(services.system.grants, address, address + PATH)
        self._oauth = endpoints(self._provider, services.keys) if can_issue(address) else None
        # Host and Origin have been checked by then, as for every route.
        unchecked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
        self._server.streamable_http_app(stateless_http=True, json_response=True, transport_security=unchecked)

    def running(self) -> AbstractAsyncContextManager[None]:
        return self._server.session_manager.run()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] != PATH:
            return await (self._oauth or problem(404, _NO_OAUTH))(scope, receive, send)
        token = _bearer(scope)
        tenant = await self._tenant(token) if token else None
        if not (tenant or (token and self._services.keys.is_admin(token))):
            return await self._challenge(sent=bool(token))(scope, receive, send)
        return await self._server.session_manager.handle_request({**scope, ADMITTED: tenant}, receive, send)

    async def _tenant(self, token: str) -> Tenant | None:
        """Find whose key or OAuth token this is."""
        tenant = await run_in_threadpool(self._services.system.tenant, hash_token(token))
        if tenant:
            return tenant
        access = await self._provider.load_access_token(token)
        return await run_in_threadpool(self._services.system.tenant, access.stored.key) if access else None

    def _challenge(self, *, sent: bool) -> Response:
        fields = ['error="invalid_token"' if sent else 'realm="everwas"']
        if self._oauth:
            fields.append(f'resource_metadata="{self._provider.issuer}{RESOURCE_METADATA_PATH}{PATH}"')
        cause = "This key or token is unknown, expired or revoked." if sent else "No key was sent."
        remedy = f"Send `Authorization: Bearer KEY`{', or sign in with OAuth' if self._oauth else ''}."
        return problem(401, f"{cause} {remedy}", {"WWW-Authenticate": f"Bearer {', '.join(fields)}"})

    async def _identify(self, context: Context[Any, Any]) -> Caller:
        outer: Any = context.request_context.request
        tenant: Tenant | None = outer.scope[ADMITTED]

        async def api(scope: Scope, receive: Receive, send: Send) -> None:
            await self._api({**scope, ADMITTED: tenant}, receive, send)

        client = AsyncClient("http://localhost", _bearer(outer.scope))
        client._transport = httpx.ASGITransport(api)
        return Caller(client, fallback=_default_scope(tenant.access) if tenant else PERSONAL_SCOPE)


def _bearer(scope: Scope) -> str:
    scheme, _, token = Headers(scope=scope).get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _default_scope(access: Access) -> str | None:
    """Return where a write that names no scope goes, or None if it has to name one."""
    if access.scope_required:
        return None
    if access.may_use(PERSONAL_SCOPE):
        return PERSONAL_SCOPE
    return access.scopes[0] if access.scopes and len(access.scopes) == 1 else None
