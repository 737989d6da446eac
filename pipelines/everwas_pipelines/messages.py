"""The searchable text of a chat message."""

from collections.abc import Mapping

from pydantic import JsonValue

INSTRUCTION_ROLES = ("system", "developer")


def openai_text(message: Mapping[str, JsonValue]) -> str:
    """What an OpenAI chat message says in words. Images, audio, files and tool calls are left out."""
    content = message.get("content")
    if isinstance(content, list):
        parts = [part.get("text") or part.get("refusal") for part in content if isinstance(part, dict)]
    else:
        parts = [content or message.get("refusal")]
    return "\n".join(part for part in parts if isinstance(part, str))
