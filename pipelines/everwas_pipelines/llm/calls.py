"""Calling a model: where it is, the limits on calls to it, and what to say when one fails.

Nothing that an endpoint, an SDK or a validator says is passed on, as any of them may echo the prompt or the key.
Throughout, `setting` is the variable that chose the model, such as EVERWAS_LLM. Those of its details start with it.
"""

import math
import os
import re
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from time import monotonic
from typing import Protocol, TypeVar
from urllib.parse import urlsplit

from pydantic import BaseModel, ValidationError

from everwas.errors import EverwasError, InvalidInput, Unavailable

Messages = list[dict[str, str]]
Reply = TypeVar("Reply", bound=BaseModel)
UsageCounter = Callable[[int, int], None]
"""Takes the input and output tokens of one call."""

_LONGEST_PAUSE = 3600
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Endpoint:
    """Where a model is, and how to call it."""

    model: str
    base_url: str | None = None
    """None for the provider's own."""
    credential: Callable[[], str | None] = field(default=lambda: None, repr=False)
    mode: str | None = None
    """How instructor asks for JSON. None for the provider's default."""
    max_tokens: int = 4096
    timeout: float = 60
    setting: str = "EVERWAS_LLM"

    def __post_init__(self) -> None:
        if self.base_url is not None and not _is_plain_url(self.base_url):
            raise InvalidInput(
                f"{self.setting}_BASE_URL must look like https://host/path, with no password or query. "
                f"Give the key through {self.setting}_CREDENTIAL."
            )

    def key(self, own_url: str, variable: str) -> str | None:
        """The key as it is now. Without a credential, the provider's usual variable serves for its own address only."""
        key = self.credential()
        if key is None and urlsplit(self.base_url or own_url)[:2] == urlsplit(own_url)[:2]:
            key = os.environ.get(variable, "").strip()
            if not key:
                raise Unavailable(f"The LLM needs a key. Set {variable} or {self.setting}_CREDENTIAL.")
        if key and not re.fullmatch(r"[!-~]+", key):
            raise Unavailable(f"What {self.setting}_CREDENTIAL names holds more than a key. Remove any other text.")
        return key or None


class Meter:
    """What one call has used. Its provider writes to it while its caller may be giving up."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._closed = False
        self._tokens: tuple[int, int] | None = None

    def start(self) -> None:
        """To be called just before the request is sent, which it prevents if the caller has given up."""
        with self._lock:
            if self._closed:
                raise too_slow()
            self._tokens = (0, 0)

    def used(self, input_tokens: object, output_tokens: object) -> None:
        """Note what the endpoint reported, which may be anything."""
        self._tokens = (_token_count(input_tokens), _token_count(output_tokens))

    def close(self) -> tuple[int, int] | None:
        """The tokens, or None if nothing was sent."""
        with self._lock:
            self._closed = True
            return self._tokens


class Provider(Protocol):
    """One way to reach a model."""

    name: str
    setting: str
    """The variable that chose it, for messages."""

    def complete(self, messages: Messages, response_model: type[Reply], meter: Meter) -> Reply:
        """Make one call. Raises `Unavailable` or `InvalidInput`."""


class FunctionProvider:
    """A user's own function in place of an SDK. It returns the response model, or a dict or JSON that fits it."""

    def __init__(
        self, name: str, function: Callable[[Messages, type[BaseModel]], object], setting: str = "EVERWAS_LLM"
    ) -> None:
        self.name = name
        self.setting = setting
        self._function = function

    def complete(self, messages: Messages, response_model: type[Reply], meter: Meter) -> Reply:
        meter.start()
        try:
            return _parse_reply(self._function(messages, response_model), response_model)
        except (InvalidInput, Unavailable):
            raise
        except ValidationError:
            raise InvalidInput(
                f"The reply of {self.name} is malformed. Return the response model, or a dict or JSON that fits it."
            ) from None
        except Exception as error:
            # Only the kind of error is passed on, as its text may hold the prompt or a key.
            raise Unavailable(
                f"{self.name} failed with {type(error).__name__}. Log the error inside the function to see more."
            ) from None


class Caller:
    """Calls a provider within limits: so many at once, so long each, and none while it has asked for a pause."""

    def __init__(self, provider: Provider, timeout: float, concurrency: int) -> None:
        self._provider = provider
        self._timeout = timeout
        self._slots = threading.BoundedSemaphore(concurrency)
        self._lock = threading.Lock()
        self._paused_until = -math.inf

    def __call__(self, messages: Messages, response_model: type[Reply], count: UsageCounter) -> Reply:
        deadline = monotonic() + self._timeout
        self._check_pause()
        if not self._slots.acquire(timeout=self._timeout):
            raise Unavailable("The LLM is busy with other calls. Try again later, or raise EVERWAS_LLM_CONCURRENCY.")
        meter = Meter()
        outcome = Future[Reply]()
        # An SDK's time-out applies to each read, and a user's function has none. Only a thread bounds the total.
        arguments = (messages, response_model, meter, outcome)
        threading.Thread(target=self._run, args=arguments, name="llm", daemon=True).start()
        finished = wait([outcome], deadline - monotonic()).done
        if tokens := meter.close():
            count(*tokens)
        if not finished:
            raise too_slow()
        return outcome.result()

    def _run(self, messages: Messages, response_model: type[Reply], meter: Meter, outcome: Future[Reply]) -> None:
        try:
            self._check_pause()
            outcome.set_result(self._provider.complete(messages, response_model, meter))
        except RateLimited as error:
            with self._lock:
                self._paused_until = max(self._paused_until, monotonic() + error.seconds)
            outcome.set_exception(error)
        except Exception as error:
            outcome.set_exception(error)
        finally:
            self._slots.release()

    def _check_pause(self) -> None:
        left = self._paused_until - monotonic()
        if left > 0:
            raise Unavailable(f"The LLM answered 429 and asked for a pause. Try again in {math.ceil(left)} s.")


class RateLimited(Unavailable):
    """The endpoint asked for a pause of so many `seconds`."""

    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


def refused(setting: str, status: int, retry_after: str | None = None, *, key: str = "") -> EverwasError:
    """The error for an HTTP status. `key` says where the credential comes from, if not from its setting."""
    answered = f"The LLM answered {status}"
    match status:
        case 429:
            remedy = "Check the account's quota, or lower EVERWAS_LLM_CONCURRENCY."
            return RateLimited(f"{answered}: too many requests. {remedy}", _pause_seconds(retry_after or ""))
        case _ if status in (408, 409, 424) or status >= 500:
            return Unavailable(f"{answered}: it is overloaded or has a fault. Try again later.")
        case 401 | 403:
            credential = key or f"{setting}_CREDENTIAL"
            return InvalidInput(f"{answered}: access is denied. Check {credential} and its rights.")
        case 402:
            return InvalidInput(f"{answered}: payment is required. Check the account's credit.")
        case _ if status in (404, 405) or status < 400:
            return InvalidInput(f"{answered}: no such model or address. Check {setting}_MODEL and {setting}_BASE_URL.")
        case _:
            return InvalidInput(
                f"{answered}: it refused the request. Check {setting}_MODEL, that the model supports {setting}_MODE, "
                "and that its context holds the text and EVERWAS_LLM_MAX_TOKENS."
            )


def unreachable(setting: str) -> Unavailable:
    return Unavailable(f"The LLM cannot be reached. Check the network and {setting}_BASE_URL.")


def too_slow() -> Unavailable:
    return Unavailable("The LLM did not answer in time. Raise EVERWAS_LLM_TIMEOUT, or use a faster model.")


def truncated() -> InvalidInput:
    return InvalidInput("The LLM's reply was cut off. Raise EVERWAS_LLM_MAX_TOKENS, or the model's context size.")


def too_long(tokens: int, context: int) -> InvalidInput:
    return InvalidInput(
        f"The call takes about {tokens} tokens, which leaves no room for a reply in the LLM's context of {context}. "
        "If the model is served with a larger one, set EVERWAS_LLM_CONTEXT."
    )


def malformed(setting: str) -> InvalidInput:
    return InvalidInput(
        "The LLM's reply is malformed: it is not the JSON that was asked for. "
        f"Check {setting}_BASE_URL, or try another {setting}_MODE or {setting}_MODEL."
    )


def nonsense(setting: str, why: str) -> InvalidInput:
    return InvalidInput(f"The LLM's reply is nonsense: {why}. Use a stronger model for {setting}.")


def _pause_seconds(retry_after: str) -> float:
    """The pause that a Retry-After header asks for, in seconds or up to a date."""
    try:
        seconds = float(retry_after)
    except ValueError:
        try:
            moment = parsedate_to_datetime(retry_after)
        except (ValueError, OverflowError):
            return 0
        seconds = (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
    return min(seconds, _LONGEST_PAUSE) if seconds > 0 else 0


def _token_count(tokens: object) -> int:
    return tokens if isinstance(tokens, int) and 0 < tokens < 2**31 else 0


def _is_plain_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        return False
    # URLs are logged, so they may not carry a credential.
    return bool(usable) and "@" not in url.netloc and not re.search(r"[?#\s]", text)


def _parse_reply(reply: object, response_model: type[Reply]) -> Reply:
    if not isinstance(reply, str):
        return response_model.model_validate(reply.model_dump() if isinstance(reply, BaseModel) else reply)
    fenced = None if reply.lstrip().startswith("{") else _FENCED.search(reply)
    return response_model.model_validate_json(fenced[1] if fenced else reply)
