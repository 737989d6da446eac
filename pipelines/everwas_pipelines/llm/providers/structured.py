"""What the providers share: one call through instructor, with its retries off and its errors replaced."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, cast

import httpx2
from instructor import Instructor, Mode
from instructor.core import IncompleteOutputException, InstructorRetryException
from instructor.core.hooks import Hooks

from everwas.errors import EverwasError, InvalidInput
from everwas_pipelines.llm import calls
from everwas_pipelines.llm.calls import Endpoint, Messages, Meter, Reply

# It logs "Max retries exceeded" for every failure, though it made none and the caller reports the cause.
logging.getLogger("instructor").setLevel(logging.CRITICAL)


UNUSED_KEY = "unused"
"""Keeps an SDK from looking for a key of its own. Each request sets or omits the real one."""

_SENT_HEADERS = frozenset(
    {"host", "accept", "accept-encoding", "connection", "content-length", "content-type", "user-agent"}
    | {"authorization", "anthropic-version"}
)


class InstructorProvider(ABC):
    """A provider with an SDK that instructor wraps."""

    def __init__(self, kind: str, endpoint: Endpoint, modes: Sequence[str]) -> None:
        """`modes` are the ways of asking for JSON that the provider has. The first is its default."""
        mode = endpoint.mode or modes[0]
        if mode not in modes:
            raise InvalidInput(f"{endpoint.setting}_MODE is {mode!r}, but this provider has {', '.join(modes)}.")
        self.name = f"{kind}:{endpoint.model}"
        self.setting = endpoint.setting
        self._endpoint = endpoint
        self._mode = Mode[mode.upper()]

    def complete(self, messages: Messages, response_model: type[Reply], meter: Meter) -> Reply:
        """Make one call. Raises `Unavailable` or `InvalidInput`."""
        client, options = self._prepare()
        response = None

        def on_response(received: Any) -> None:
            nonlocal response
            response = received
            meter.used(*self._usage(received))

        hooks = Hooks()
        hooks.on("completion:response", on_response)
        meter.start()
        try:
            reply = client.create(
                model=self._endpoint.model,
                messages=cast(Any, messages),
                response_model=response_model,
                max_retries=0,
                hooks=hooks,
                **options,
            )
        except IncompleteOutputException:
            failure: EverwasError = calls.truncated()
        except Exception as error:
            cause = error.__cause__ if isinstance(error, InstructorRetryException) else None
            failure = self._explain(cause or error, response) or calls.malformed(self.setting)
        else:
            return reply
        # Raised out here, it has no link to the original, which holds the prompt and the key.
        raise failure

    @abstractmethod
    def _prepare(self) -> tuple[Instructor, dict[str, Any]]:
        """The client and the options for one call, with the credential as it is now."""

    @abstractmethod
    def _usage(self, response: Any) -> tuple[object, object]:
        """The input and output tokens that a response reports."""

    @abstractmethod
    def _explain(self, error: BaseException, response: Any) -> EverwasError | None:
        """The error to raise for one of the SDK's, if it is known. `response` is None if there was none."""


def http_client() -> httpx2.Client:
    """A client that follows no redirect, and drops what headers an SDK takes from the environment, such as keys."""
    return httpx2.Client(follow_redirects=False, event_hooks={"request": [_drop_other_headers]})


def _drop_other_headers(request: httpx2.Request) -> None:
    for name in set(request.headers) - _SENT_HEADERS:
        del request.headers[name]
