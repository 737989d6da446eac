"""Amazon Bedrock's Converse API, with the credentials and region that boto3 finds."""

import os
from typing import Any

import boto3
import instructor
from botocore import exceptions
from botocore.config import Config
from botocore.credentials import RefreshableCredentials

from everwas.errors import EverwasError, InvalidInput, Unavailable
from everwas_pipelines.llm import calls
from everwas_pipelines.llm.calls import Endpoint, Messages, Meter, R
from everwas_pipelines.llm.providers.structured import ask, mode_of

_NO_CREDENTIALS = "boto3 finds no usable AWS credentials{}. Set AWS_PROFILE or AWS_ACCESS_KEY_ID, or sign in again."


class BedrockProvider:
    def __init__(self, endpoint: Endpoint) -> None:
        self.name, self.setting, self._endpoint = f"bedrock:{endpoint.model}", endpoint.setting, endpoint
        self._mode = mode_of(endpoint, ("json_schema", "tools", "md_json"))
        self._lasting: instructor.Instructor | None = None

    def complete(self, messages: Messages, shape: type[R], meter: Meter) -> R:
        client, limit = self._lasting or self._connect(), self._endpoint.max_tokens
        return ask(
            client, self._endpoint, messages, shape, meter, usage=_usage, explain=self._explain, max_tokens=limit
        )

    def _connect(self) -> instructor.Instructor:
        config = Config(
            connect_timeout=self._endpoint.timeout,
            read_timeout=self._endpoint.timeout,
            retries={"mode": "standard", "total_max_attempts": 1},
            ignore_configured_endpoint_urls=True,
        )
        try:
            session = boto3.Session(region_name=os.environ.get("AWS_REGION") or None)
            if credentials := session.get_credentials():
                credentials.get_frozen_credentials()
            elif not os.environ.get("AWS_BEARER_TOKEN_BEDROCK"):
                raise Unavailable(_NO_CREDENTIALS.format(""))
            sdk = session.client("bedrock-runtime", endpoint_url=self._endpoint.base_url, config=config)
        except (exceptions.NoRegionError, exceptions.InvalidRegionError):
            raise InvalidInput("Bedrock needs a region. Set AWS_REGION to one such as eu-central-1.") from None
        except (exceptions.BotoCoreError, exceptions.ClientError, OSError, RuntimeError, ValueError) as error:
            raise Unavailable(_NO_CREDENTIALS.format(f" ({type(error).__name__})")) from None
        client: instructor.Instructor = instructor.from_bedrock(sdk, mode=self._mode)
        # A role's credentials renew themselves. A client would keep fixed keys even after they were rotated.
        if isinstance(credentials, RefreshableCredentials):
            self._lasting = client
        return client

    def _explain(self, error: BaseException, _response: Any) -> EverwasError | None:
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
            self._lasting = None
            return Unavailable(_NO_CREDENTIALS.format(f" ({type(error).__name__})"))
        return None


def _usage(response: Any) -> tuple[object, object]:
    usage = response.get("usage", {})
    return usage.get("inputTokens"), usage.get("outputTokens")
