"""Chat messages."""

from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, JsonValue, ModelWrapValidatorHandler, PrivateAttr, model_validator

from everwas._models.base import Metadata, Name, Page, Redacting, Request, SourceId, Tags, Time, example


class MessageInput(Request):
    """An OpenAI chat message. Fields not listed here, such as `tool_calls`, are kept as they come."""

    model_config = ConfigDict(extra="allow")

    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: Annotated[str, Field(max_length=1_000_000)] | list[dict[str, JsonValue]] | None = None
    name: Name | None = None
    author: Name | None = None
    source_id: SourceId | None = None
    """A message whose `source_id` is already in the session is not stored again."""
    occurred_at: Time | None = None
    tags: Tags | None = None
    metadata: Metadata | None = None

    _sent: dict[str, Any] = PrivateAttr(default_factory=dict)
    """The message before parsing, which would respell its time and reorder its fields."""

    @model_validator(mode="wrap")
    @classmethod
    def _keep_as_sent(cls, value: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        message = validate(value)
        # Other fields are kept as they come, so a misspelt `content` would otherwise go unnoticed.
        if message.content is None and message.role not in ("assistant", "function"):
            raise ValueError(f"a {message.role} message needs `content`")
        if isinstance(value, dict):
            message._sent = value
        return message


class MessagesInput(Request):
    model_config = example(scope="team", messages=[{"role": "user", "content": "We ship on Fridays."}])

    scope: Name | None = None
    messages: Annotated[list[MessageInput], Field(min_length=1, max_length=5000)]


class MessagesReply(Redacting):
    """What became of appended messages."""

    ids: list[str]
    """Each message's record id, in the order sent."""
    appended: int
    """How many of them were new."""


class MessagePage(Page):
    messages: list[dict[str, JsonValue]]
    """As they were sent, secrets aside."""
