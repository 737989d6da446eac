"""One exchange with the service, free of I/O: the request, retries, and the reply or error."""

import json
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, Generic, Literal, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel, ValidationError

from everwas._errors import EverwasError, Forbidden, InvalidInput, NotFound, Unauthorized, Unavailable
from everwas._models.base import Page

T = TypeVar("T")
_Model = TypeVar("_Model", bound=BaseModel)

_RETRIES = 3
_SECONDS_OF_RETRYING = 10.0
_ERRORS: dict[int, type[EverwasError]] = {
    **dict.fromkeys((400, 413, 414, 415, 422), InvalidInput),
    401: Unauthorized,
    403: Forbidden,
    404: NotFound,
    **dict.fromkeys((429, 502, 503, 504), Unavailable),
}


@dataclass(frozen=True, slots=True)
class Call:
    """A request to send. Parameters that are None are left out."""

    method: str
    path: str
    params: Mapping[str, str | float | None] = field(default_factory=dict)
    body: bytes | None = None
    key: Literal["user", "admin", "none"] = "user"
    held: float = 0
    """For how many seconds the service was asked to hold the reply back."""


Steps = Generator[Call | float, Any, T]
"""Yields calls, which are answered with their responses, and seconds to sleep."""


@dataclass(frozen=True, slots=True)
class Pages(Generic[T]):
    """A list that the service sends a page at a time."""

    call: Call
    model: type[Page]
    items: Callable[[Any], Sequence[T]]

    def page(self, cursor: str | None) -> Steps[tuple[Sequence[T], str | None]]:
        page = yield from ask(self.model, replace(self.call, params={**self.call.params, "cursor": cursor}))
        return self.items(page), page.next_cursor


def segment(name: str) -> str:
    """An id or a name as one segment of a path."""
    if not isinstance(name, str) or not name.strip():
        raise InvalidInput(f"{name!r} cannot be an id or a session's name. Give a string that is not blank.")
    try:
        encoded = quote(name, safe="")
    except UnicodeError:
        raise InvalidInput(f"{name!r} is not valid Unicode. Remove its lone surrogates.") from None
    # `.` and `..` would be resolved away.
    return encoded if name.strip(".") else encoded.replace(".", "%2E")


def body(model: type[BaseModel], **fields: object) -> bytes:
    """The fields that are not None as JSON, once the request's model has accepted them."""
    given = {name: value for name, value in fields.items() if value is not None}
    try:
        encoded = json.dumps(given, default=_plain, allow_nan=False, ensure_ascii=False).encode()
        model.model_validate(json.loads(encoded))
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:5])
        raise InvalidInput("; ".join(faults).replace("Value error, ", "")) from None
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"The request cannot be written as JSON: {error}") from None
    return encoded


def _plain(value: object) -> object:
    if isinstance(value, BaseModel):
        return value.model_dump(exclude_unset=True)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "__iter__") and not isinstance(value, bytes | bytearray):
        return list(value.__iter__())
    raise TypeError(f"it holds a {type(value).__name__}. Use strings, numbers, dates, lists and dicts.")


def send(call: Call) -> Steps[httpx.Response]:
    """The successful response. While the service says that it is busy, ask again for a few seconds."""
    response: httpx.Response = yield call
    left = _SECONDS_OF_RETRYING
    for attempt in range(_RETRIES):
        after = response.headers.get("retry-after", "")
        pause = float(after) if after.isdecimal() else 0.5 * 2**attempt
        if response.status_code not in (429, 503) or pause > left or call.key == "none":
            break
        left -= pause
        yield pause
        response = yield call
    if not response.is_success:
        raise _error(response)
    return response


def ask(model: type[_Model], call: Call) -> Steps[_Model]:
    """The reply to a call."""
    response = yield from send(call)
    try:
        return model.model_validate(response.json())
    except ValueError as error:
        raise EverwasError(
            f"The reply from {_origin(response)} is not a valid {model.__name__}. "
            "Check that the URL is that of an Everwas service."
        ) from error


def _error(response: httpx.Response) -> EverwasError:
    try:
        detail = response.json()["detail"]
    except (ValueError, LookupError, TypeError):
        detail = None
    if not isinstance(detail, str):
        status = f"{response.status_code} {response.reason_phrase}".strip()
        moved = f" and points to {response.headers['location']}" if "location" in response.headers else ""
        detail = f"{_origin(response)} answered {status}{moved}. Check the URL, and any proxy in between."
    return _ERRORS.get(response.status_code, EverwasError)(detail)


def _origin(response: httpx.Response) -> str:
    return f"{response.url.scheme}://{response.url.netloc.decode()}"
