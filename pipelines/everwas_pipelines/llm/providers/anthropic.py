"""Anthropic's Messages API."""

from typing import Any

import anthropic
import instructor

from everwas.errors import EverwasError
from everwas_pipelines.llm import calls
from everwas_pipelines.llm.calls import Endpoint
from everwas_pipelines.llm.providers.structured import UNUSED_KEY, InstructorProvider, http_client

OWN_URL = "https://api.anthropic.com"


class AnthropicProvider(InstructorProvider):
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__("anthropic", endpoint, ("json_schema", "tools", "json"))
        sdk = anthropic.Anthropic(
            api_key=UNUSED_KEY,
            base_url=(endpoint.base_url or OWN_URL).rstrip("/").removesuffix("/messages").removesuffix("/v1"),
            timeout=endpoint.timeout,
            max_retries=0,
            open_telemetry=False,
            http_client=http_client(),
        )
        self._client = instructor.from_anthropic(sdk, mode=self._mode)

    def _prepare(self) -> tuple[instructor.Instructor, dict[str, Any]]:
        key = self._endpoint.key(OWN_URL, "ANTHROPIC_API_KEY")
        headers = {"Authorization": f"Bearer {key}" if key else anthropic.omit}
        return self._client, {"extra_headers": headers, "max_tokens": self._endpoint.max_tokens}

    def _usage(self, response: Any) -> tuple[object, object]:
        usage = getattr(response, "usage", None)
        return getattr(usage, "input_tokens", 0), getattr(usage, "output_tokens", 0)

    def _explain(self, error: BaseException, response: Any) -> EverwasError | None:
        if isinstance(error, anthropic.APIStatusError):
            return calls.refused(self.setting, error.status_code, error.response.headers.get("Retry-After"))
        if isinstance(error, anthropic.APIConnectionError):
            timed_out = isinstance(error, anthropic.APITimeoutError)
            return calls.too_slow() if timed_out else calls.unreachable(self.setting)
        return None
