"""One module for each provider's message format."""

import re
from typing import Protocol

from everwas.models.sessions import Format
from everwas_pipelines.chat.formats import ai_sdk, anthropic, bedrock, openai, responses
from everwas_pipelines.chat.parts import JSON, File, Message, Part


class Dialect(Protocol):
    CALL_ID: re.Pattern[str]
    """The tool call ids that the provider accepts."""
    TOOL_NAME: re.Pattern[str]

    def parts(self, message: JSON) -> list[Part]:
        """Never fails, whatever the message holds."""

    def file_block(self, file: File, *, in_result: bool) -> JSON | None:
        """The block for a file that came in another format, or None if this one cannot hold it."""

    def write(self, message: Message) -> list[JSON]:
        """The message with only the fields that the provider accepts."""


DIALECTS: dict[Format, Dialect] = {
    "openai": openai,
    "responses": responses,
    "ai-sdk": ai_sdk,
    "anthropic": anthropic,
    "bedrock": bedrock,
}

TWO_ROLES = ("anthropic", "bedrock")
"""The formats that keep instructions apart, and put tool results in the user's messages."""
