"""Amazon Bedrock's Converse API, with the credentials and region that boto3 finds."""

import os
from typing import Any

import botocore.loaders
import botocore.session
import instructor
from botocore import exceptions
from botocore.config import Config
from botocore.credentials import RefreshableCredentials

from everwas.errors import EverwasError, InvalidInput, Unavailable
from everwas_pipelines.llm import calls
from everwas_pipelines.llm.calls import Endpoint
from everwas_pipelines.llm.providers.structured import InstructorProvider

_NO_CREDENTIALS = "boto3 finds no usable AWS credentials{}. Set AWS_PROFILE or AWS_ACCESS_KEY_ID, or sign in again."
# Reading AWS's service descriptions takes most of the time of connecting, so all sessions share one loader.
_LOADER = botocore.loaders.create_loader()


class BedrockProvider(InstructorProvider):
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__("bedrock", endpoint, ("json_schema", "tools", "md_json"))
        self._reusable_client: instructor.Instructor | None = None

    def _prepare(self) -> tuple[instructor.Instructor, dict[str, Any]]:
        return self._reusable_client or self._connect(), {"max_tokens": self._endpoint.max_tokens}

    def _connect(self) -> instructor.Instructor:
        config = Config(
            connect_timeout=self._endpoint.timeout,
            read_timeout=self._endpoint.timeout,
            retries={"mode": "standard", "total_max_attempts": 1},
            ignore_configured_endpoint_urls=True,
        )
        try:
            session = _new_session()
            if credentials := session.get_credentials():
                credentials.get_frozen_credentials()
            elif not os.environ.get("AWS_BEARER_TOKEN_BEDROCK"):
                raise Unavailable(_NO_CREDENTIALS.format(""))
            sdk = session.create_client("bedrock-runtime", endpoint_url=self._endpoint.base_url, config=config)
        except (exceptions.NoRegionError, exceptions.InvalidRegionError):
            raise InvalidInput("Bedrock needs a region. Set AWS_REGION to one such as eu-central-1.") from None
        except (exceptions.BotoCoreError, exceptions.ClientError, OSError, RuntimeError, ValueError) as error:
            raise Unavailable(_NO_CREDENTIALS.format(f" ({type(error).__name__})")) from None
        client: instructor.Instructor = instructor.from_bedrock(sdk, mode=self._mode)
        # A role's credentials renew themselves. A client would keep fixed keys even after they were rotated.
        if isinstance(credentials, RefreshableCredentials):
            self._reusable_client = client
        return client

    def _usage(self, response: Any) -> tuple[object, object]:
        usage = response.get("usage", {})
        return usage.get("inputTokens"), usage.get("outputTokens")

    def _explain(self, error: BaseException, response: Any) -> EverwasError | None:
        if isinstance(error, exceptions.ClientError) and error.operation_name == "Converse":
            http = error.response["ResponseMetadata"]
            retry_after = http["HTTPHeaders"].get("retry-after")
            return calls.refused(self.setting, http["HTTPStatusCode"], retry_after, key="the AWS identity")
        if isinstance(error, exceptions.ReadTimeoutError | exceptions.ConnectTimeoutError):
            return calls.too_slow()
        if isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError | exceptions.IncompleteReadError):
            return calls.unreachable(self.setting)
        if isinstance(error, exceptions.ParamValidationError):
            return InvalidInput(f"boto3 refused the request. Check {self.setting}_MODEL and {self.setting}_MODE.")
        if isinstance(error, exceptions.InvalidEndpointConfigurationError):
            return InvalidInput(f"boto3 refused {self.setting}_BASE_URL. With a Bedrock API key, it must be https.")
        if isinstance(error, exceptions.BotoCoreError | exceptions.ClientError):
            self._reusable_client = None
            return Unavailable(_NO_CREDENTIALS.format(f" ({type(error).__name__})"))
        return None


def _new_session() -> botocore.session.Session:
    """A session that reads the credentials and the region afresh."""
    session = botocore.session.Session()
    session.register_component("data_loader", _LOADER)
    if region := os.environ.get("AWS_REGION"):
        session.set_config_variable("region", region)
    return session
