"""Every error as an RFC 9457 problem. This is the only place that knows their status codes."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from everwas.errors import Busy, EverwasError, Forbidden, InvalidInput, NotFound, Unauthorized, Unavailable
from everwas.selection import ScopeRequired

MEDIA_TYPE = "application/problem+json"

_STATUS: Mapping[type[EverwasError], int] = {
    ScopeRequired: 400,
    Unauthorized: 401,
    Forbidden: 403,
    NotFound: 404,
    InvalidInput: 422,
    Busy: 429,
    Unavailable: 503,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "2"}}
_ROUTING = {
    404: "There is no such route. See /docs.",
    405: "This route does not take this method. See /docs.",
}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str


DOCUMENTED: dict[int | str, dict[str, Any]] = {
    "default": {
        "description": "A problem. `detail` names the cause and the remedy.",
        "content": {MEDIA_TYPE: {"schema": Problem.model_json_schema()}},
    }
}


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    """Return the response for an error."""
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail)
    return JSONResponse(body.model_dump(), status, {**_HEADERS.get(status, {}), **(headers or {})}, MEDIA_TYPE)


def translate_errors(app: FastAPI) -> None:
    """Make the app answer Everwas's errors, FastAPI's and Starlette's as problems."""

    @app.exception_handler(EverwasError)
    async def ours(_: Request, error: EverwasError) -> JSONResponse:
        status = next((status for kind, status in _STATUS.items() if isinstance(error, kind)), 500)
        return problem(status, str(error))

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> JSONResponse:
        return problem(422, "; ".join(dict.fromkeys(map(_describe, error.errors()[:5]))) + ".")

    @app.exception_handler(HTTPException)
    async def refused(_: Request, error: HTTPException) -> JSONResponse:
        return problem(error.status_code, _ROUTING.get(error.status_code, error.detail), error.headers)


def _describe(error: Mapping[str, Any]) -> str:
    """The field and what is wrong with it. The value is left out, as it may be a secret."""
    # Pydantic adds the branch of a union to the location, as in `function-after[...]`.
    names = [str(part)[:80] for part in error["loc"][1:] if "[" not in str(part) and part != "constrained-str"]
    message = "there is no such field" if error["type"] == "extra_forbidden" else error["msg"]
    return f"{'.'.join(names) or error['loc'][0]}: {message.removeprefix('Value error, ')}"
