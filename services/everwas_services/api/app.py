"""The FastAPI application: it mounts each feature's routes, the page and `/mcp`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from importlib.resources import files

import anyio
from anyio.abc import TaskGroup, TaskStatus
from fastapi import Depends, FastAPI, Response
from fastapi.responses import PlainTextResponse, RedirectResponse
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.concurrency import run_in_threadpool
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from everwas.models.status import Health
from everwas_services.access import routes as access
from everwas_services.access.gate import router
from everwas_services.access.origins import STYLESHEET_PATH, OriginGuard
from everwas_services.access.replays import Replays
from everwas_services.api.request_log import RequestLog
from everwas_services.app import Services
from everwas_services.code import routes as code
from everwas_services.documents import routes as documents
from everwas_services.entities import routes as entities
from everwas_services.maintenance import routes as maintenance
from everwas_services.maintenance import status
from everwas_services.maintenance.status import render_metrics
from everwas_services.memories import routes as memories
from everwas_services.problems import DOCUMENTED, translate_errors
from everwas_services.search import routes as search
from everwas_services.sessions import routes as sessions
from everwas_services.settings import VERSION, Settings
from everwas_services.web import page

_ROUTERS = (
    memories.routes,
    memories.time_routes,
    memories.category_routes,
    documents.routes,
    code.routes,
    sessions.routes,
    sessions.handoff_routes,
    entities.routes,
    maintenance.upkeep_routes,
    maintenance.routes,
    maintenance.status_routes,
    maintenance.model_routes,
    access.routes,
    code.admin_routes,
    maintenance.admin_routes,
    access.ticket_routes,
)
_MCP_PATHS = ("/mcp", "/authorize", "/consent", "/token", "/register", "/revoke", "/.well-known/oauth-{document:path}")


def create_app(services: Services, settings: Settings, local_url: str) -> FastAPI:
    """Return the application. `local_url` is its address where EVERWAS_PUBLIC_URL gives none."""
    mcp = _LazyMcp(services, settings.public_url or local_url)
    app: FastAPI = FastAPIOffline(
        title="Everwas",
        summary="Long-term memory for AI agents.",
        version=VERSION,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
        lifespan=mcp.lifespan,
        # FastAPI's own spans and logs hold paths, queries and error messages, which users write.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.parts = {type(part): part for part in vars(services).values()}
    app.state.replays = Replays(services.system.receipts)
    app.add_middleware(OriginGuard, settings.host, settings.public_url)
    app.add_middleware(RequestLog, settings.log_requests)
    translate_errors(app)
    # A search erases nothing, so it is spared the watch for erasures.
    app.include_router(search.routes)
    for routes in _ROUTERS:
        app.include_router(routes, dependencies=[Depends(maintenance.scrub_after_erasure, scope="function")])
    app.include_router(page.routes)
    app.router.routes.extend(Route(path, mcp, include_in_schema=False) for path in _MCP_PATHS)

    @app.get("/health", tags=["status"], responses=DOCUMENTED)
    def health() -> Health:
        """200 while the service can serve, else 503. It needs no key."""
        return status.check_health(services.system, services.spaces)

    operator = router("status", admin=True, prefix="")

    @operator.get("/metrics", response_class=PlainTextResponse)
    def metrics() -> Response:
        """For Prometheus. It takes the admin key."""
        return Response(render_metrics(services.system, services.spaces), media_type=CONTENT_TYPE_LATEST)

    app.include_router(operator)

    @app.get("/", include_in_schema=False)
    def front_page() -> Response:
        return RedirectResponse("memory")

    @app.get(STYLESHEET_PATH, include_in_schema=False)
    def stylesheet() -> Response:
        style = files("everwas_services.api").joinpath("browser.grass").read_bytes()
        return Response(style, media_type="text/plain", headers={"Access-Control-Allow-Origin": "*"})

    return app


class _LazyMcp:
    """Serves `/mcp` and its OAuth endpoints. The MCP SDK takes a second to import, so that waits for a caller."""

    _api: FastAPI
    _tasks: TaskGroup

    def __init__(self, services: Services, address: str) -> None:
        self._services = services
        self._address = address
        self._loaded: ASGIApp | None = None
        self._loading = anyio.Lock()

    @asynccontextmanager
    async def lifespan(self, api: FastAPI) -> AsyncIterator[None]:
        self._api = api
        async with anyio.create_task_group() as self._tasks:
            yield
            self._tasks.cancel_scope.cancel()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._loading:
            if self._loaded is None:
                await run_in_threadpool(import_module, "everwas_services.mcp.remote")
                self._loaded = await self._tasks.start(self._run)
        await self._loaded(scope, receive, send)

    async def _run(self, *, task_status: TaskStatus[ASGIApp]) -> None:
        from everwas_services.mcp.remote import Remote

        remote = Remote(self._api, self._services, self._address)
        async with remote.running():
            task_status.started(remote)
            await anyio.sleep_forever()
