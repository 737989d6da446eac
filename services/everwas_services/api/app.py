"""The FastAPI application."""

from importlib.resources import files

from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse, RedirectResponse
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.routing import Route

from everwas.models.status import Health
from everwas_services import status
from everwas_services.api.connector import PATHS, Connector
from everwas_services.api.gate import router
from everwas_services.api.observing import Observer
from everwas_services.api.origins import STYLESHEET_PATH, OriginGuard
from everwas_services.api.problems import DOCUMENTED, translate_errors
from everwas_services.api.replays import Replays
from everwas_services.api.routes import (
    categories,
    code,
    continuity,
    custody,
    documents,
    entities,
    keys,
    memories,
    models,
    overview,
    search,
    sessions,
    timeline,
    upkeep,
)
from everwas_services.settings import Settings
from everwas_services.telemetry.metrics import exposition
from everwas_services.web import page
from everwas_services.wiring import Services


def create_app(services: Services, settings: Settings, local_url: str) -> FastAPI:
    connector = Connector(services, settings.public_url or local_url)
    app: FastAPI = FastAPIOffline(
        title="Everwas",
        summary="Long-term memory for AI agents.",
        version=status.VERSION,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
        lifespan=connector.lifespan,
        # FastAPI's own spans and logs hold paths, queries and error messages, which users write.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.services = services
    app.state.replays = Replays(services.system.receipts)
    app.add_middleware(OriginGuard, settings.host, settings.public_url)
    app.add_middleware(Observer, settings.log_requests)
    translate_errors(app)
    for feature in (
        search,
        memories,
        timeline,
        categories,
        documents,
        code,
        sessions,
        continuity,
        entities,
        upkeep,
        custody,
        overview,
        models,
        keys,
    ):
        app.include_router(feature.routes)
    app.include_router(code.admin_routes)
    app.include_router(custody.admin_routes)
    app.include_router(models.admin_routes)
    app.include_router(page.routes)
    app.include_router(page.ticket_routes)
    app.router.routes.extend(Route(path, connector, include_in_schema=False) for path in PATHS)

    @app.get("/health", tags=["status"], responses=DOCUMENTED)
    def health() -> Health:
        """200 while the service can serve, else 503. It needs no key."""
        return status.health(services.system, services.spaces)

    operator = router("status", admin=True, prefix="")

    @operator.get("/metrics", response_class=PlainTextResponse)
    def metrics() -> Response:
        """For Prometheus. It takes the admin key."""
        return Response(exposition(services.system, services.spaces), media_type=CONTENT_TYPE_LATEST)

    app.include_router(operator)

    @app.get("/", include_in_schema=False)
    def front_page() -> Response:
        return RedirectResponse("memory")

    @app.get(STYLESHEET_PATH, include_in_schema=False)
    def stylesheet() -> Response:
        style = files("everwas_services.api").joinpath("browser.grass").read_bytes()
        return Response(style, media_type="text/plain", headers={"Access-Control-Allow-Origin": "*"})

    return app
