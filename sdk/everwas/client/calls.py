"""One exchange with the service, free of I/O, and the decorators that make it a method of both clients."""

import base64
import inspect
import json
import math
import secrets
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import update_wrapper
from pathlib import Path
from types import EllipsisType, MethodType
from typing import Any, Concatenate, Generic, Literal, ParamSpec, Protocol, Self, TypeVar, cast, overload
from urllib.parse import quote

import httpx
from pydantic import BaseModel, ValidationError

from everwas.days import is_bare
from everwas.errors import EverwasError, Forbidden, InvalidInput, NotFound, Unauthorized, Unavailable
from everwas.idempotency import is_write
from everwas.models.base import Page

T = TypeVar("T")
_Model = TypeVar("_Model", bound=BaseModel)

JUDGING_SECONDS = 100
"""How long the service may hold a call while the judge's model first loads."""

MODEL_SECONDS = 120
"""How long it may hold one while a language model summarises."""

LONG_SECONDS = 6 * 3600
"""How long it may hold one that goes through all of an owner's data."""

_NULL = object()
_PAGE_SIZE = 1000
_FAULTS_SHOWN = 5
_RETRIES = 3
_SECONDS_OF_RETRYING = 10.0
_ERRORS: dict[int, type[EverwasError]] = {
    **dict.fromkeys((400, 413, 414, 415, 422), InvalidInput),
    401: Unauthorized,
    403: Forbidden,
    404: NotFound,
    **dict.fromkeys((429, 502, 503, 504), Unavailable),
}


P = ParamSpec("P")
_R = TypeVar("_R")


@dataclass(frozen=True, slots=True)
class Call:
    """A request to send. Parameters that are None are left out."""

    method: str
    path: str
    params: Mapping[str, str | float | date | list[str] | None] = field(default_factory=dict)
    body: bytes | None = None
    key: Literal["user", "admin", "none"] = "user"
    held: float = 0
    """For how many seconds the service may hold the reply back."""
    idempotency_key: str | None = None
    upload: Path | None = None
    """A file to stream as the body."""
    download: Callable[[bytes], object] | None = None
    """Takes a successful reply's body piece by piece."""


Steps = Generator[Call | float, Any, T]
"""Yields calls, which are answered with their responses, and seconds to sleep."""


@dataclass(frozen=True, slots=True)
class Pages(Generic[T]):
    """A list that the service sends a page at a time."""

    call: Call
    model: type[Page]
    items: Callable[[Any], Sequence[T]]

    def page(self, cursor: str | None) -> Steps[tuple[Sequence[T], str | None]]:
        params = {"limit": _PAGE_SIZE, **self.call.params, "cursor": cursor}
        page = yield from fetch_reply(self.model, replace(self.call, params=params))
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


def moment(
    as_of: str | date | None, known_at: str | date | None, include_retired: bool
) -> dict[str, str | float | date | None]:
    """The parameters that choose a point on both time axes."""
    return {"as_of": as_of, "known_at": known_at, "include_retired": include_retired or None}


def as_list(ids: Iterable[str] | None) -> list[str] | None:
    """Return ids as a list. A lone id is a list of one, not of its letters."""
    if ids is None:
        return None
    return [ids] if isinstance(ids, str) else list(ids)


def clearable(value: str | EllipsisType | None) -> object:
    """For `body`, a field that None sets to null and `...` leaves alone."""
    if value is ...:
        return None
    return _NULL if value is None else value


def deadline_after(timeout: float | None) -> float:
    """Return the time on the monotonic clock at which a wait ends."""
    return math.inf if timeout is None else time.monotonic() + timeout


def body(model: type[BaseModel], /, *, blobs: object = False, **fields: object) -> bytes:
    """The fields that are not None as JSON, once the request's model has accepted them.

    With `blobs`, bytes travel as base64.
    """
    sent = {name: value for name, value in fields.items() if value is not None}
    try:
        encoded = json.dumps(
            sent, default=_plain_or_base64 if blobs else _plain, allow_nan=False, ensure_ascii=False
        ).encode()
        model.model_validate(json.loads(encoded))
    except ValidationError as error:
        raise InvalidInput(_describe_faults(error, json.loads(encoded))) from None
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"The request cannot be written as JSON: {error}") from None
    return encoded


def body_from(model: type[BaseModel], arguments: Mapping[str, object], /, **changed: object) -> bytes:
    """Like `body`, for a method whose arguments are named as the model's fields. It passes its `locals()`."""
    fields = {name: value for name, value in arguments.items() if name in model.model_fields}
    return body(model, **fields | changed)


def send(call: Call) -> Steps[httpx.Response]:
    """The successful response. While the service is busy, or its answer is lost, ask again for a few seconds.

    Every attempt at a write has the same idempotency key, so the service carries it out once.
    """
    if is_write(call.method, call.path) and call.idempotency_key is None:
        call = replace(call, idempotency_key=secrets.token_hex(16))
    response: httpx.Response = yield call
    left = _SECONDS_OF_RETRYING
    for attempt in range(_RETRIES):
        after = response.headers.get("retry-after", "")
        pause = float(after) if after.isdecimal() else 0.5 * 2**attempt
        # A time-out has kept the caller waiting for long enough to be tried only once more.
        hopeless = call.key == "none" or (attempt and response.status_code == 504)
        if _ERRORS.get(response.status_code) is not Unavailable or pause > left or hopeless:
            break
        left -= pause
        yield pause
        response = yield call
    if not response.is_success:
        raise _to_error(response)
    return response


def fetch_reply(model: type[_Model], call: Call) -> Steps[_Model]:
    """Send a call, and return its reply as a model."""
    response = yield from send(call)
    try:
        return model.model_validate(response.json())
    except ValueError as error:
        raise EverwasError(
            f"The reply from {_origin(response)} is not a valid {model.__name__}. "
            "Check that the URL is that of an Everwas service."
        ) from error


class Blocking(Protocol):
    def _run(self, steps: Steps[_R]) -> _R: ...


class Awaiting(Protocol):
    async def _run(self, steps: Steps[_R]) -> _R: ...
    async def close(self) -> None: ...


class _SyncAndAsync:
    """Holds both forms of a method, and hands each client its own."""

    def __init__(self, steps_of: Callable[..., Any], plain: Callable[..., Any], awaited: Callable[..., Any]):
        signature = inspect.signature(steps_of).replace(return_annotation=inspect.Signature.empty)
        self._forms = [update_wrapper(form, steps_of) for form in (plain, awaited)]
        for form in self._forms:
            form.__dict__["__signature__"] = signature

    def _bind(self, client: object, owner: type | None) -> Any:
        form = self._forms[inspect.iscoroutinefunction(getattr(owner or type(client), "_run", None))]
        return form if client is None else MethodType(form, client)


class action(_SyncAndAsync, Generic[P, T]):
    """Makes a generator of steps a plain method on `Client` and a coroutine on `AsyncClient`."""

    def __init__(self, steps_of: Callable[Concatenate[Any, P], Steps[T]]) -> None:
        def plain(client: Blocking, /, *args: P.args, **kwargs: P.kwargs) -> T:
            return client._run(steps_of(client, *args, **kwargs))

        async def awaited(client: Awaiting, /, *args: P.args, **kwargs: P.kwargs) -> T:
            return await client._run(steps_of(client, *args, **kwargs))

        super().__init__(steps_of, plain, awaited)

    @overload
    def __get__(self, client: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, client: Awaiting, owner: type | None = None) -> Callable[P, Coroutine[Any, Any, T]]: ...
    @overload
    def __get__(self, client: Blocking, owner: type | None = None) -> Callable[P, T]: ...
    def __get__(self, client: object, owner: type | None = None) -> Any:
        return self._bind(client, owner)


class listing(_SyncAndAsync, Generic[P, T]):
    """Like `action`, for a method that gives an iterator, which fetches each page when it is reached."""

    def __init__(self, steps_of: Callable[Concatenate[Any, P], Pages[T]]) -> None:
        def plain(client: Blocking, /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
            pages = steps_of(client, *args, **kwargs)
            cursor = None
            while True:
                items, cursor = client._run(pages.page(cursor))
                yield from items
                if cursor is None:
                    return

        async def awaited(client: Awaiting, /, *args: P.args, **kwargs: P.kwargs) -> AsyncIterator[T]:
            pages = steps_of(client, *args, **kwargs)
            cursor = None
            while True:
                items, cursor = await client._run(pages.page(cursor))
                for item in items:
                    yield item
                if cursor is None:
                    return

        super().__init__(steps_of, plain, awaited)

    @overload
    def __get__(self, client: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, client: Awaiting, owner: type | None = None) -> Callable[P, AsyncIterator[T]]: ...
    @overload
    def __get__(self, client: Blocking, owner: type | None = None) -> Callable[P, Iterator[T]]: ...
    def __get__(self, client: object, owner: type | None = None) -> Any:
        return self._bind(client, owner)


def _describe_faults(error: ValidationError, sent: object) -> str:
    """Each field at fault, once. Where several types would do, only those that the value resembles are heard."""
    faults = [(_field_path(fault["loc"], sent, fault["type"]), fault) for fault in error.errors()]
    resembled = {
        path[:depth] for path, fault in faults for depth in range(len(path) + (not fault["type"].endswith("_type")))
    }
    messages: dict[str, list[str]] = {}
    for path, fault in faults:
        if not (fault["type"].endswith("_type") and path in resembled):
            text = "there is no such field" if fault["type"] == "extra_forbidden" else fault["msg"]
            messages.setdefault(".".join(path) or "request", []).append(text.removeprefix("Value error, "))
    lines = [f"{name}: {' or '.join(dict.fromkeys(texts))}" for name, texts in messages.items()]
    return "; ".join(lines[:_FAULTS_SHOWN]).replace(" or Input should be ", " or ")


def _field_path(location: Sequence[str | int], value: Any, kind: str) -> tuple[str, ...]:
    """The parts of a location that lead through the caller's data. The others name a union's branches."""
    path = []
    for part in location:
        if (isinstance(value, dict) and part in value) or (isinstance(value, list) and isinstance(part, int)):
            value = cast(Any, value)[part]
            path.append(str(part))
    return (*path, str(location[-1])) if kind == "missing" else tuple(path)


def _plain_or_base64(value: object) -> object:
    return base64.b64encode(value).decode() if isinstance(value, bytes | bytearray) else _plain(value)


def _plain(value: object) -> object:
    if value is _NULL:
        return None
    if isinstance(value, BaseModel):
        return value.model_dump(exclude_unset=True)
    if isinstance(value, datetime) and is_bare(value):
        return value.date().isoformat()
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "__iter__") and not isinstance(value, bytes | bytearray):
        return list(value.__iter__())
    raise TypeError(f"it holds a {type(value).__name__}. Use strings, numbers, dates, lists and dicts.")


def _to_error(response: httpx.Response) -> EverwasError:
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
