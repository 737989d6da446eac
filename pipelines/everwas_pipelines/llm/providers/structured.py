"""One call through instructor, with its retries off and its errors replaced."""

import logging
from collections.abc import Callable, Sequence
from typing import Any, cast

import httpx2
from instructor import Instructor, Mode
from instructor.core import IncompleteOutputException, InstructorRetryException
from instructor.core.hooks import Hooks

from everwas.errors import EverwasError, InvalidInput
from everwas_pipelines.llm import calls
from everwas_pipelines.llm.calls import Endpoint, Messages, Meter, R

# It logs "Max retries exceeded" for every failure, though it made none and the caller reports the cause.
logging.getLogger("instructor").setLevel(logging.CRITICAL)


def mode_of(endpoint: Endpoint, supported: Sequence[str]) -> Mode:
    """The first of the supported modes is the default."""
    mode = endpoint.mode or supported[0]
    if mode not in supported:
        raise InvalidInput(f"{endpoint.setting}_MODE is {mode!r}, but this provider has {', '.join(supported)}.")
    return Mode[mode.upper()]


def ask(
    client: Instructor,
    endpoint: Endpoint,
    messages: Messages,
    shape: type[R],
    meter: Meter,
    *,
    usage: Callable[[Any], tuple[object, object]],
    explain: Callable[[BaseException, Any], EverwasError | None],
    **options: Any,
) -> R:
    """`usage` reads a response's tokens. `explain` is given an error and the response, if there was one."""
    responses: list[Any] = []

    def received(response: Any) -> None:
        responses.append(response)
        meter.used(*usage(response))

    hooks = Hooks()
    hooks.on("completion:response", received)
    meter.start()
    try:
        reply = client.create(
            model=endpoint.model,
            messages=cast(Any, messages),
            response_model=shape,
            max_retries=0,
            hooks=hooks,
            **options,
        )
    except IncompleteOutputException:
        failure: EverwasError = calls.truncated()
    except Exception as error:
        cause = error.__cause__ if isinstance(error, InstructorRetryException) else None
        failure = explain(cause or error, next(iter(responses), None)) or calls.malformed(endpoint.setting)
    else:
        return reply
    # Raised out here, it has no link to the original, which holds the prompt and the key.
    raise failure


# The HTTP client of the OpenAI and Anthropic SDKs.


_HEADERS = frozenset(
    {"host", "accept", "accept-encoding", "connection", "content-length", "content-type", "user-agent"}
    | {"authorization", "anthropic-version"}
)

UNUSED_KEY = "unused"
"""Keeps an SDK from looking for a key of its own. Each request sets or omits the real one."""


def http_client() -> httpx2.Client:
    """It follows no redirect, and drops the headers that the SDKs take from the environment, which may hold keys."""
    return httpx2.Client(follow_redirects=False, event_hooks={"request": [_drop_other_headers]})


def _drop_other_headers(request: httpx2.Request) -> None:
    for name in set(request.headers) - _HEADERS:
        del request.headers[name]
