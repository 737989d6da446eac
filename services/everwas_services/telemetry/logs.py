"""The service's log, as text or as JSON Lines."""

import json
import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

from everwas.errors import Unavailable

REQUEST_ID = ContextVar[str | None]("request_id", default=None)


def configure(format: str, level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if format == "json" else _Text("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S"))
    logging.basicConfig(handlers=[handler], level=max(logging.WARNING, logging.getLevelNamesMapping()[level.upper()]))
    logging.getLogger("everwas_services").setLevel(level.upper())
    # The driver logs each retry and lost connection. What matters reaches the caller as an error.
    logging.getLogger("neo4j").setLevel(logging.CRITICAL)


def loggable(error: BaseException) -> str:
    """An outage is told in full. Any other error may quote the text that caused it."""
    return str(error) if isinstance(error, Unavailable) else f"It failed with {type(error).__name__}."


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        line, id = super().formatMessage(record), REQUEST_ID.get()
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
