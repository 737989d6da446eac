"""Gives each request an id, a span, a measurement and a line in the log. They name its route, never its path."""

import logging
import re
import secrets
import time
from http import HTTPMethod

from opentelemetry import propagate, trace
from prometheus_client import Histogram
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from everwas_services.problems import problem
from everwas_services.telemetry import BUCKETS, REQUEST_ID, TRACER, loggable

log = logging.getLogger(__name__)

_SECONDS = Histogram(
    "everwas_request_seconds", "How long requests took.", ["method", "route", "status"], buckets=BUCKETS
)
_USABLE_ID = re.compile(r"[A-Za-z0-9._-]{1,64}")
_POLLED = ("/health", "/metrics")


class RequestLog:
    """ASGI middleware that records each request, and answers an unexpected error with a 500 that has its id."""

    def __init__(self, app: ASGIApp, log_requests: bool) -> None:
        self._app = app
        self._log_requests = log_requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began = time.perf_counter()
        headers = Headers(scope=scope)
        # A tool at /mcp calls the API from within its own request.
        id = REQUEST_ID.get() or _request_id(headers)
        outer_id = REQUEST_ID.set(id)
        parent = propagate.extract(headers) if "traceparent" in headers else None
        status = 0

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message)["X-Request-Id"] = id
            await send(message)

        with TRACER.start_as_current_span("request", parent, trace.SpanKind.SERVER) as span:
            try:
                await self._app(scope, receive, send_with_id)
            except Exception as error:
                log.exception("A request could not be answered. %s", loggable(error.__cause__ or error))
                if not status:
                    detail = f"Everwas failed with {type(error).__name__}. The service's log has more under {id}."
                    await problem(500, detail)(scope, receive, send_with_id)
            finally:
                self._record(span, scope, status, time.perf_counter() - began)
                REQUEST_ID.reset(outer_id)

    def _record(self, span: trace.Span, scope: Scope, status: int, seconds: float) -> None:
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


def _request_id(headers: Headers) -> str:
    """The id that the caller sent, if it is safe in a log, else a new one."""
    sent = headers.get("x-request-id", "")
    return sent if _USABLE_ID.fullmatch(sent) else secrets.token_hex(8)
