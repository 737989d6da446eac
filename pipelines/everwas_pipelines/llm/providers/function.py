"""A user's own function in place of an SDK."""

import re
from collections.abc import Callable

from pydantic import BaseModel, ValidationError

from everwas.errors import InvalidInput, Unavailable
from everwas_pipelines.llm.calls import Messages, Meter, R

Complete = Callable[[Messages, type[BaseModel]], object]

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)


class FunctionProvider:
    def __init__(self, name: str, function: Complete, setting: str = "EVERWAS_LLM") -> None:
        self.name, self.setting, self._function = name, setting, function

    def complete(self, messages: Messages, shape: type[R], meter: Meter) -> R:
        meter.start()
        try:
            return _parsed(self._function(messages, shape), shape)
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


def _parsed(reply: object, shape: type[R]) -> R:
    if not isinstance(reply, str):
        return shape.model_validate(reply.model_dump() if isinstance(reply, BaseModel) else reply)
    fenced = None if reply.lstrip().startswith("{") else _FENCED.search(reply)
    return shape.model_validate_json(fenced[1] if fenced else reply)
