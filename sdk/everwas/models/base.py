"""Field types and base classes that every body uses."""

import json
import re
import unicodedata
from datetime import UTC, date, datetime
from typing import Annotated, Literal, cast

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from everwas.days import BARE, is_bare

MAX_TEXT_CHARACTERS = 50_000
_MAX_METADATA_BYTES = 64 * 1024
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_DATE_ALONE = re.compile(r"\d{4}-?[W\d]\d\d?-?\d\d?")

DocumentStatus = Literal["proposed", "accepted", "superseded", "deprecated", "rejected", "withdrawn"]
RecordType = Literal["memory", "message", "chunk", "code"]
Kind = Literal[
    "fact",
    "preference",
    "decision",
    "outcome",
    "event",
    "observation",
    "hypothesis",
    "note",
    "session_summary",
    "conversation_turn",
    "milestone",
    "problem",
    "emotional",
]
Valence = Literal["neutral", "positive", "negative", "critical"]


def parse_time(value: object) -> datetime:
    """Read an ISO 8601 time, and keep its offset. A bare date, or a time with no offset, is UTC."""
    if isinstance(value, str):
        # In a query string, the + of an offset that was not escaped arrives as a space.
        value = re.sub(r"(?<=T)([\d:.]+) (\d\d:?\d\d)$", r"\1+\2", value)
    try:
        if isinstance(value, datetime) and is_bare(value):
            return value
        text = cast(str, value.isoformat() if isinstance(value, date) else value)
        moment = datetime.fromisoformat(text)
        zone = moment.tzinfo or (BARE if _DATE_ALONE.fullmatch(text) else UTC)
        # At either end of the calendar, an offset can lead out of it.
        return moment.replace(tzinfo=zone).astimezone(UTC).astimezone(zone)
    except (TypeError, ValueError, OverflowError):
        raise ValueError("use an ISO 8601 date or time, such as 2025-03-01 or 2025-03-01T09:30:00Z") from None


def parse_utc_time(value: object) -> datetime:
    """Read an ISO 8601 time, and convert it to UTC."""
    return parse_time(value).astimezone(UTC)


def normalised(name: str) -> str:
    """Return the one spelling of names that look the same: in NFC, with no invisible marks or surplus white space."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", name)).split()) or name


def pattern_message(rule: str) -> WrapValidator:
    """Return a validator that reports this rule, not the regular expression, when a field misses its pattern."""

    def validate(value: object, handler: ValidatorFunctionWrapHandler) -> object:
        try:
            return handler(value)
        except ValidationError as error:
            if error.errors()[0]["type"] == "string_pattern_mismatch":
                raise ValueError(rule) from None
            raise

    return WrapValidator(validate)


def _check_not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


def _check_metadata_size(metadata: dict[str, JsonValue]) -> dict[str, JsonValue]:
    if len(json.dumps(metadata, ensure_ascii=False).encode(errors="replace")) > _MAX_METADATA_BYTES:
        raise ValueError("must be at most 64 KiB as JSON")
    return metadata


NotBlank = AfterValidator(_check_not_blank)
Time = Annotated[datetime, BeforeValidator(parse_utc_time)]
LocalTime = Annotated[datetime, BeforeValidator(parse_time)]
"""For a time whose day matters. Neo4j tells equal instants apart by their offsets, so it must get them in UTC."""
UtcOffset = Annotated[int, Field(gt=-1440, lt=1440)]
Name = Annotated[str, Field(min_length=1, max_length=256), NotBlank]
SourceId = Annotated[str, Field(min_length=1, max_length=1024), NotBlank]
Text = Annotated[str, Field(min_length=1, max_length=MAX_TEXT_CHARACTERS), NotBlank]
Importance = Annotated[int, Field(ge=1, le=5)]
Share = Annotated[float, Field(ge=0, le=1)]
Reason = Annotated[str, Field(min_length=1, max_length=1000), NotBlank]
Tags = Annotated[list[Name], Field(max_length=200)]
Metadata = Annotated[dict[str, JsonValue], Field(max_length=500), AfterValidator(_check_metadata_size)]


def example(**fields: JsonValue) -> ConfigDict:
    """Return a model config with the example body that the API docs offer to send."""
    return ConfigDict(json_schema_extra={"examples": [fields]})


class Request(BaseModel):
    """The base of request bodies. A misspelt field is refused, since ignoring it could widen a search or drop data."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Reply(BaseModel):
    """The base of replies. Unknown fields are ignored, so that an older client works with a newer service."""

    model_config = ConfigDict(use_attribute_docstrings=True)


class Page(Reply):
    """One page of a list."""

    next_cursor: str | None = None
    """Pass it as `cursor` to get the next page. Null on the last page."""


class Redacting(Reply):
    """A reply that counts the secrets which were removed from its request."""

    redacted: dict[str, int] = Field(default_factory=dict)
    """How many secrets of each kind were replaced before anything was stored or sent to a model."""
