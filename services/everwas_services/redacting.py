"""Redacts the parts of one request, and keeps count for its reply."""

from collections import Counter
from typing import TypeVar, cast

from pydantic import JsonValue

from everwas_pipelines.redaction import redact_json

T = TypeVar("T")


class Redactor:
    def __init__(self) -> None:
        self.found = Counter[str]()

    def __call__(self, value: T) -> T:
        """The value, which must be JSON, with its secrets replaced."""
        clean, found = redact_json(cast(JsonValue, value))
        self.found += found
        return cast(T, clean)
