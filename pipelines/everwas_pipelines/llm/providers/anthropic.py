"""Anthropic's Messages API."""

from typing import Any

import anthropic
import instructor

from everwas.errors import EverwasError
from everwas_pipelines.llm import calls
from everwas_pipelines.llm.calls import Endpoint, Messages, Meter, R
from everwas_pipelines.llm.providers.structured import UNUSED_KEY, ask, http_client, mode_of

OWN_URL = "https://api.anthropic.com"


class AnthropicProvider:
    def __init__(self, endpoint: Endpoint) -> None:
        self.name, self.setting, self._endpoint = f"anthropic:{endpoint.model}", endpoint.setting, endpoint
        mode = mode_of(endpoint, ("json_schema", "tools", "json"))
        sdk = anthropic.Anthropic(
            api_key=UNUSED_KEY,
            base_url=(endpoint.base_url or OWN_URL).rstrip("/").removesuffix("/messages").removesuffix("/v1"),
            timeout=endpoint.timeout,
            max_retries=0,
            open_telemetry=False,
            http_client=http_client(),
        )
        self._client = instructor.from_anthropic(sdk, mode=mode)

    def complete(self, messages: Messages, shape: type[R], meter: Meter) -> R:
        key = self._endpoint.key(OWN_URL, "ANTHROPIC_API_KEY")
        options = {
            "extra_headers": {"Authorization": f"Bearer {key}" if key else anthropic.omit},
            "max_tokens": self._endpoint.max_tokens,
        }
        return ask(self._client, self._endpoint, messages, shape, meter, usage=_usage, explain=self._explain, **options)

    def _explain(self, error: BaseException, _response: Any) -> EverwasError | None:
        if isinstance(error, anthropic.APIStatusError):
            return calls.refused(self.setting, error.status_code, error.response.headers.get("Retry-After"))
        if isinstance(error, anthropic.APIConnectionError):
            timed_out = isinstance(error, anthropic.APITimeoutError)
            return calls.too_slow() if timed_out else calls.unreachable(self.setting)
        return None


def _usage(response: Any) -> tuple[object, object]:
    usage = getattr(response, "usage", None)
    return getattr(usage, "input_tokens", 0), getattr(usage, "output_tokens", 0)
