"""What to say when a call fails.

Nothing that an endpoint, an SDK or a validator says is passed on, as any of them may echo the prompt or the key.
`setting` is the variable that chose the model, such as EVERWAS_LLM. Those of its details start with it.
"""

from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from everwas.errors import EverwasError, InvalidInput, Unavailable

_LONGEST_PAUSE = 3600


class RateLimited(Unavailable):
    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


def refused(setting: str, status: int, retry_after: str | None = None, *, key: str = "") -> EverwasError:
    """The error for an HTTP status. `key` says where the credential comes from, if not from its setting."""
    said = f"The LLM answered {status}"
    match status:
        case 429:
            remedy = "Check the account's quota, or lower EVERWAS_LLM_CONCURRENCY."
            return RateLimited(f"{said}: too many requests. {remedy}", _seconds(retry_after or ""))
        case _ if status in (408, 409, 424) or status >= 500:
            return Unavailable(f"{said}: it is overloaded or has a fault. Try again later.")
        case 401 | 403:
            return InvalidInput(f"{said}: access is denied. Check {key or f'{setting}_CREDENTIAL'} and its rights.")
        case 402:
            return InvalidInput(f"{said}: payment is required. Check the account's credit.")
        case _ if status in (404, 405) or status < 400:
            return InvalidInput(f"{said}: no such model or address. Check {setting}_MODEL and {setting}_BASE_URL.")
        case _:
            return InvalidInput(
                f"{said}: it refused the request. Check {setting}_MODEL, that the model supports {setting}_MODE, "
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


def _seconds(retry_after: str) -> float:
    try:
        seconds = float(retry_after)
    except ValueError:
        try:
            moment = parsedate_to_datetime(retry_after)
        except (ValueError, OverflowError):
            return 0
        seconds = (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
    return min(seconds, _LONGEST_PAUSE) if seconds > 0 else 0
