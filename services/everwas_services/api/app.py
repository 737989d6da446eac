"""The FastAPI application."""

import logging
import re
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPMethod
from importlib import import_module
from importlib.resources import files

import anyio
from anyio.abc import TaskGroup, TaskStatus
from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse, RedirectResponse
from fastapi_offline import FastAPIOffline
from opentelemetry import propagate, trace
from prometheus_client import CONTENT_TYPE_LATEST, Histogram
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from everwas.models.status import Health
from everwas_services.access import routes as access
from everwas_services.access.gate import Replays, router
from everwas_services.access.origins import STYLESHEET_PATH, OriginGuard
from everwas_services.app import Services
from everwas_services.code import routes as code
from everwas_services.documents import routes as documents
from everwas_services.entities import routes as entities
from everwas_services.maintenance import routes as maintenance
from everwas_services.maintenance import status
from everwas_services.maintenance.status import render_metrics
from everwas_services.memories import routes as memories
from everwas_services.problems import DOCUMENTED, problem, translate_errors
from everwas_services.search import routes as search
from everwas_services.sessions import routes as sessions
from everwas_services.settings import VERSION, Settings
from everwas_services.telemetry import BUCKETS, REQUEST_ID, TRACER, loggable
from everwas_services.web import page

# Where `/mcp` and its OAuth endpoints join the app. The MCP SDK takes a second to import, so it waits for a caller.


PATHS = ("/mcp", "/authorize", "/consent", "/token", "/register", "/revoke", "/.well-known/oauth-{document:path}")


class Connector:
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


# Gives each request an id, a span, a measurement and a line in the log. They name its route, never its path.


log = logging.getLogger(__name__)

_SECONDS = Histogram(
    "everwas_request_seconds", "How long requests took.", ["method", "route", "status"], buckets=BUCKETS
)
_USABLE_ID = re.compile(r"[A-Za-z0-9._-]{1,64}")
_POLLED = ("/health", "/metrics")


class Observer:
    def __init__(self, app: ASGIApp, log_requests: bool) -> None:
        self._app = app
        self._log_requests = log_requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        began = time.perf_counter()
        status = 0
        given = headers.get("x-request-id", "")
        # A tool at /mcp calls the API from within its own request.
        id = REQUEST_ID.get() or (given if _USABLE_ID.fullmatch(given) else secrets.token_hex(8))
        before = REQUEST_ID.set(id)
        caller = propagate.extract(headers) if "traceparent" in headers else None

        async def marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message)["X-Request-Id"] = id
            await send(message)

        with TRACER.start_as_current_span("request", caller, trace.SpanKind.SERVER) as span:
            try:
                await self._app(scope, receive, marked)
            except Exception as error:
                log.exception("A request could not be answered. %s", loggable(error.__cause__ or error))
                if not status:
                    detail = f"Everwas failed with {type(error).__name__}. The service's log has more under {id}."
                    await problem(500, detail)(scope, receive, marked)
            finally:
                self._note(span, scope, status, time.perf_counter() - began)
                REQUEST_ID.reset(before)

    def _note(self, span: trace.Span, scope: Scope, status: int, seconds: float) -> None:
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "OTHER"
        route = getattr(scope.get("route"), "path_format", None) or "other"
        _SECONDS.labels(method, route, status).observe(seconds)
        span.update_name(f"{method} {route}")
        span.set_attributes({"http.request.method": method, "http.route": route, "http.response.status_code": status})
        span.set_attribute("everwas.request_id", REQUEST_ID.get() or "")
        if status >= 500:
            span.set_status(trace.StatusCode.ERROR)
        if self._log_requests and route not in _POLLED:
            fields = {"method": method, "route": route, "status": status, "ms": round(1000 * seconds, 1)}
            log.info("%s %s %s in %s ms", *fields.values(), extra={"fields": fields})


def create_app(services: Services, settings: Settings, local_url: str) -> FastAPI:
    connector = Connector(services, settings.public_url or local_url)
    app: FastAPI = FastAPIOffline(
        title="Everwas",
        summary="Long-term memory for AI agents.",
        version=VERSION,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
        lifespan=connector.lifespan,
        # FastAPI's own spans and logs hold paths, queries and error messages, which users write.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.parts = {type(each): each for each in vars(services).values()}
    app.state.replays = Replays(services.system.receipts)
    app.add_middleware(OriginGuard, settings.host, settings.public_url)
    app.add_middleware(Observer, settings.log_requests)
    translate_errors(app)
    for routes in (
        search.routes,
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
        page.routes,
        page.ticket_routes,
    ):
        app.include_router(routes)
    app.router.routes.extend(Route(path, connector, include_in_schema=False) for path in PATHS)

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
