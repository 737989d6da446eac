"""Any endpoint that speaks OpenAI's chat protocol, such as OpenRouter, Ollama or llama.cpp."""

from typing import Any

import instructor
import openai

from everwas.errors import EverwasError
from everwas_pipelines.llm import calls
from everwas_pipelines.llm.calls import Endpoint
from everwas_pipelines.llm.providers.structured import UNUSED_KEY, InstructorProvider, http_client

OWN_URL = "https://api.openai.com/v1"


class OpenAIProvider(InstructorProvider):
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__("openai", endpoint, ("json_schema", "tools", "json", "md_json"))
        sdk = openai.OpenAI(
            api_key=UNUSED_KEY,
            base_url=(endpoint.base_url or OWN_URL).rstrip("/").removesuffix("/chat/completions"),
            timeout=endpoint.timeout,
            max_retries=0,
            http_client=http_client(),
        )
        self._client = instructor.from_openai(sdk, mode=self._mode)
        # OpenAI's newer models refuse the older name, which is the only one that some other servers know.
        hosts_openai = sdk.base_url.host.endswith((".openai.com", ".azure.com"))
        self._limit = {"max_completion_tokens" if hosts_openai else "max_tokens": endpoint.max_tokens}

    def _prepare(self) -> tuple[instructor.Instructor, dict[str, Any]]:
        key = self._endpoint.key(OWN_URL, "OPENAI_API_KEY")
        headers = {"Authorization": f"Bearer {key}" if key else openai.omit}
        return self._client, {"extra_headers": headers, **self._limit}

    def _usage(self, response: Any) -> tuple[object, object]:
        usage = getattr(response, "usage", None)
        return getattr(usage, "prompt_tokens", 0), getattr(usage, "completion_tokens", 0)

    def _explain(self, error: BaseException, response: Any) -> EverwasError | None:
        if isinstance(error, openai.APIStatusError):
            return calls.refused(self.setting, error.status_code, error.response.headers.get("Retry-After"))
        if isinstance(error, openai.APIConnectionError):
            timed_out = isinstance(error, openai.APITimeoutError)
            return calls.too_slow() if timed_out else calls.unreachable(self.setting)
        # A gateway that has already sent 200 to keep the connection open reports a failure in the body.
        match getattr(response, "error", None):
            case {"code": int(status)} if 400 <= status < 600:
                return calls.refused(self.setting, status)
        return None
