"""Sessions, their messages, and the prompts that are built from them."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self, TypedDict

from pydantic import ConfigDict, Field, JsonValue, ModelWrapValidatorHandler, PrivateAttr, model_validator

from everwas.models.base import LocalTime, Metadata, Name, Page, Redacting, Reply, Request, SourceId, Tags, example

Format = Literal["openai", "responses", "ai-sdk", "anthropic", "bedrock"]
Sends = Literal["auto", "all", "new"]
EventType = Literal[
    "messages_appended",
    "instructions_captured",
    "branch_started",
    "compaction_started",
    "compaction_applied",
    "compaction_skipped",
    "session_cleared",
    "session_distilled",
    "reading_failed",
]
Content = Annotated[str, Field(max_length=1_000_000)] | list[dict[str, JsonValue]]


class MessageInput(Request):
    """A chat message in any of the formats. Fields not listed here, such as `tool_calls`, are kept as they come."""

    model_config = ConfigDict(extra="allow")

    role: Literal["system", "developer", "user", "assistant", "tool", "function"] | None = None
    """Only the items of OpenAI's Responses API, such as `function_call`, have none."""
    content: Content | None = None
    """About the first 50,000 characters get vectors and entities, and all of it keywords."""
    name: Name | None = None
    author: Name | None = None
    """Who said it. By default its `name`, else the key's name."""
    source_id: SourceId | None = None
    """A message whose `source_id` is already in the session is not stored again. In a sync, other words under it are an
    edit."""
    occurred_at: LocalTime | None = None
    tags: Tags | None = None
    metadata: Metadata | None = None

    _sent: dict[str, Any] = PrivateAttr(default_factory=dict)
    """The message before parsing, which would respell its time and reorder its fields."""

    @model_validator(mode="wrap")
    @classmethod
    def _keep_as_sent(cls, value: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        message = validate(value)
        # Other fields are kept as they come, so a misspelt `content` would otherwise go unnoticed.
        extra = message.model_extra or {}
        if message.role is None and not (extra.get("type") or extra.get("id")):
            raise ValueError("a message needs `role`")
        is_item = message.role is None or extra.get("type") == "additional_tools"
        if message.content is None and not is_item and message.role not in ("assistant", "function"):
            raise ValueError(f"a {message.role} message needs `content`")
        if isinstance(value, dict):
            message._sent = value
        return message


MessageList = Annotated[list[MessageInput], Field(min_length=1, max_length=20_000)]


class MessageOptions(Request):
    """The fields that go with a list of messages."""

    scope: Name | None = None
    format: Format | None = None
    """By default it is told from the messages, else it is the session's, else `openai`."""
    system: Content | None = None
    """Instructions, for the formats that keep them apart. They are logged as a `system` message."""
    personal: bool = False
    """From now on, what the user says of their life or own way of working goes to the key's personal scope, and
    only keys that may use that scope can add to the session."""


class MessagesInput(MessageOptions):
    """Messages for a session."""

    model_config = example(scope="team", messages=[{"role": "user", "content": "We ship on Fridays."}])

    messages: MessageList


class AppendInput(MessagesInput):
    """Messages to append to a session."""

    after: Name | None = None
    """The id of the turn that they answer. If its branch has been left meanwhile, they are kept on that one."""


class SyncInput(MessagesInput):
    """A client's copy of a chat, of which the new messages are appended."""

    sends: Sends = "auto"
    """Say `all` if you always send the whole history, or `new` if only what is new. That settles whether a turn is an
    edit."""


class SessionEvent(Reply):
    """Something that happened to a session. It holds none of its text."""

    number: int
    """Its place among the session's events, from 0."""
    session: str
    type: EventType | str
    at: datetime
    messages: int | None = None
    """How many were appended, left behind, summarised, cleared, distilled or read."""
    tokens: int | None = None
    """The prompt's size: before a compaction that started or was skipped, after one that was applied."""
    cause: str | None = None
    """Why a compaction was skipped, or why the built-in models stood in for an LLM or a plug-in."""


class ReplyWithEvents(Reply):
    """A reply that lists the session's events."""

    events: list[SessionEvent] = Field(default_factory=list)
    """The events that this call caused."""


class MessagesReply(Redacting, ReplyWithEvents):
    """What appending or syncing messages did."""

    ids: list[str | None]
    """Each message's record id, in the order sent. Null for one that Everwas itself had put in a prompt."""
    appended: int
    """How many of them were new."""


class LogEntry(Reply):
    """Where a message stands in its session."""

    id: str
    position: int
    """Its place in the order of arrival, from 0."""
    format: Format
    follows: str | None = None
    """The id of the turn before it on its branch. Instructions follow nothing."""
    current: bool
    """False if its branch has been left behind."""


class MessagePage(Page):
    messages: list[dict[str, JsonValue]]
    """As they were sent, secrets aside."""
    entries: list[LogEntry] = Field(default_factory=list)
    """One for each message."""


class EventPage(Page):
    events: list[SessionEvent]


class Session(Reply):
    """A chat."""

    id: str
    scope: str
    format: Format
    messages: int
    """How many it holds, on all its branches."""
    created_at: datetime
    active_at: datetime
    """When its latest message was said."""
    undistilled: bool
    """Whether it has messages that have yet to be distilled."""


class SessionPage(Page):
    sessions: list[Session]


DEFAULT_MAX_TOKENS = 100_000

Tokens = Annotated[int, Field(ge=1, le=10_000_000)]


class CompactionLimits(Request):
    """When a history is compacted, and how far."""

    max_tokens: Tokens | None = None
    """The prompt never exceeds it. The default is 100,000. Leave room for tool definitions and the reply."""
    threshold: Annotated[float, Field(gt=0, le=1)] = 0.9
    """Compaction starts when the prompt is over this share of `max_tokens`."""
    target: Annotated[float, Field(gt=0, le=1)] = 0.65
    """The share of `max_tokens` that compaction aims for."""
    keep_turns: Annotated[int, Field(ge=1, le=10_000)] = 4
    """This many of the latest user turns stay word for word, unless the prompt would then exceed `max_tokens`."""
    keep_messages: Annotated[int, Field(ge=1, le=10_000)] = 8
    """At least this many of the latest messages stay too, if they fit."""
    max_passes: Annotated[int, Field(ge=1, le=10)] = 3
    """How often the summariser is asked, while its summary is too long."""
    min_messages: Annotated[int, Field(ge=1, le=10_000)] = 6
    """Fewer uncompacted messages than this are left alone, unless the prompt would then exceed `max_tokens`."""

    @model_validator(mode="after")
    def _check_target(self) -> Self:
        if self.target > self.threshold:
            if "target" in self.model_fields_set:
                raise ValueError("`target` must not be above `threshold`")
            # The same proportion as between the defaults.
            self.target = 0.72 * self.threshold
        return self


class CompactionOptions(TypedDict, total=False):
    """The keyword arguments that say when a history is compacted, and how far."""

    max_tokens: int
    threshold: float
    target: float
    keep_turns: int
    keep_messages: int
    max_passes: int
    min_messages: int


class PromptLimits(CompactionLimits):
    """The limits of a prompt, and the room in it for recall."""

    recall: bool = False
    """Keep room in the prompt for compacted turns and memories that bear on the latest question."""
    recall_tokens: Tokens | None = None
    """The room for recall. By default 40% of `max_tokens` and whatever the history leaves, up to 4,000."""


class CompactInput(PromptLimits):
    """How to compact a session now."""

    model_config = example(scope="team", max_tokens=8000)

    scope: Name | None = None
    if_needed: bool = False
    """Compact only if the prompt is over the threshold."""


class PromptInput(MessageOptions, PromptLimits):
    """How to build a session's prompt."""

    model_config = example(scope="team", max_tokens=8000)

    messages: MessageList | None = None
    """Synced first. The prompt then has these copies of them, with nothing redacted."""
    sends: Sends = "auto"
    """As for a sync: whether `messages` is always `all` of the history, or only what is `new`."""
    compact: bool = True
    """If false, no checkpoint is made, and the oldest turns that do not fit are left out."""

    @model_validator(mode="after")
    def _check_system(self) -> Self:
        if self.system is not None and self.messages is None:
            raise ValueError("`system` is synced with `messages`, so give those too")
        return self


class Prompt(Redacting, ReplyWithEvents):
    """What to send to a model."""

    messages: list[dict[str, JsonValue]]
    system: Content | None = None
    """The instructions, in the formats that keep them apart: `anthropic` and `bedrock`."""
    tokens: int
    format: Format
    last: str | None = None
    """The id of its last turn. Give it as `after` when appending the reply."""
    recalled: list[str] = Field(default_factory=list)
    """The ids of the turns and memories that were brought back."""


class Checkpoint(Reply):
    """A summary that stands in a prompt for the messages up to a point. They stay in the log."""

    id: str
    summary: str
    through: int
    """The position of the last message that it covers."""
    max_tokens: int
    """The budget that it was made for."""
    by: Literal["rules", "llm", "plugin"]
    created_at: datetime


class CompactReply(ReplyWithEvents):
    """What compacting a session did."""

    checkpoint: Checkpoint | None
    """Null if compaction was skipped. The last event then has the cause."""
    tokens: int
    """The prompt's size afterwards."""


class Snapshot(Reply):
    """A session in one reply. Each list has at most its latest 1,000 items, oldest first."""

    session: Session
    messages: list[dict[str, JsonValue]]
    prompt: Prompt
    tokens: int
    """The prompt's size."""
    checkpoints: list[Checkpoint]
    events: list[SessionEvent]
