"""Stored values as lines."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any


def line(kind: str, fields: Mapping[str, Any]) -> bytes:
    if "metadata" in fields:
        fields = {**fields, "metadata": json.loads(fields["metadata"])}
    return encoded(kind, fields)


def encoded(kind: str, fields: Mapping[str, Any]) -> bytes:
    return (
        json.dumps({kind: fields}, ensure_ascii=False, separators=(",", ":"), default=datetime.isoformat).encode()
        + b"\n"
    )
