"""Spans, metrics and logs. None holds text that a user stored or asked, and none leaves unless configured."""

import json
import logging
import os
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

from opentelemetry import trace
from prometheus_client import Histogram

from everwas.errors import Unavailable

REQUEST_ID = ContextVar[str | None]("request_id", default=None)
BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 1800)
TRACER = trace.get_tracer("everwas")

_SECONDS = Histogram("everwas_operation_seconds", "How long operations took.", ["name", "outcome"], buckets=BUCKETS)
_TIMINGS = ContextVar[dict[str, float] | None]("timings", default=None)


def configure_logging(format: str, level: str) -> None:
    """Send the log to standard error, as text or as JSON Lines."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if format == "json" else _Text("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S"))
    logging.basicConfig(handlers=[handler], level=max(logging.WARNING, logging.getLevelNamesMapping()[level.upper()]))
    logging.getLogger("everwas_services").setLevel(level.upper())
    # The driver logs each retry and lost connection. What matters reaches the caller as an error.
    logging.getLogger("neo4j").setLevel(logging.CRITICAL)


def loggable(error: BaseException) -> str:
    """Return what the log may say of an error: an outage in full, else only its type, as it may quote a user."""
    return str(error) if isinstance(error, Unavailable) else f"It failed with {type(error).__name__}."


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        line = super().formatMessage(record)
        id = REQUEST_ID.get()
        return f"{line} [{id}]" if id else line

    def formatException(self, info: Any) -> str:
        frames = "".join(traceback.format_tb(info[2]))
        return f"Traceback (most recent call last):\n{frames}{type(info[1]).__name__}"


class _Json(_Text):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            "request_id": REQUEST_ID.get(),
            "traceback": record.exc_info and self.formatException(record.exc_info),
            **getattr(record, "fields", {}),
        }
        return json.dumps({name: value for name, value in fields.items() if value is not None})


@contextmanager
def operation(name: str, **counts: int) -> Iterator[None]:
    """Record a block or a function as one span and one timing. Of an error only the type is kept."""
    began = time.perf_counter()
    outcome = "ok"
    if (timings := _TIMINGS.get()) is not None:
        timings.setdefault(name, 0)
    with TRACER.start_as_current_span(
        name, attributes=counts, record_exception=False, set_status_on_exception=False
    ) as span:
        try:
            yield
        except Exception as error:
            outcome = "error"
            span.set_status(trace.StatusCode.ERROR)
            span.set_attribute("error.type", type(error).__name__)
            raise
        finally:
            seconds = time.perf_counter() - began
            _SECONDS.labels(name, outcome).observe(seconds)
            if timings is not None:
                timings[name] += seconds


@contextmanager
def timed() -> Iterator[dict[str, float]]:
    """The seconds that this thread spends in each operation meanwhile, in the order in which they began."""
    timings: dict[str, float] = {}
    before = _TIMINGS.set(timings)
    try:
        yield timings
    finally:
        _TIMINGS.reset(before)


def export_spans(stack: ExitStack, version: str) -> None:
    """Send spans to a collector until `stack` closes, if OpenTelemetry's own variables name one."""
    if not (os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")):
        return
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    names = {"service.name": os.environ.get("OTEL_SERVICE_NAME") or "everwas", "service.version": version}

    class OwnSpans(BatchSpanProcessor):
        """Exports only Everwas's spans, as those of libraries may hold users' text."""

        def on_end(self, span: ReadableSpan) -> None:
            if span.instrumentation_scope and span.instrumentation_scope.name == "everwas":
                super().on_end(span)

    provider = TracerProvider(resource=Resource.create(names), shutdown_on_exit=False)
    provider.add_span_processor(OwnSpans(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    stack.callback(provider.shutdown)
