"""Redacts the parts of one request, and keeps count for its reply."""

from collections import Counter
from collections.abc import Mapping
from typing import TypeVar, cast

from pydantic import JsonValue

from everwas.errors import InvalidInput
from everwas_pipelines.redaction import holds_token, redact_json

T = TypeVar("T")

_NAMES = frozenset({"scope", "scopes", "collection", "repository", "session", "id"})


def refuse_secret_names(fields: Mapping[str, object]) -> None:
    """Raise if a name that is stored and looked up as given, and so cannot be redacted, holds a secret."""
    for field in _NAMES & fields.keys():
        names = value if isinstance(value := fields[field], list) else [value]
        if any(isinstance(name, str) and holds_token(name) for name in names):
            raise InvalidInput(
                f"`{field}` holds a token or a password, and names are stored as given. Nothing was stored. "
                "Use another name, such as a hash of this one."
            )


class Redactor:
    def __init__(self) -> None:
        self.found = Counter[str]()

    def __call__(self, value: T) -> T:
        """The value, which must be JSON, with its secrets replaced."""
        clean, found = redact_json(cast(JsonValue, value))
        self.found += found
        return cast(T, clean)
