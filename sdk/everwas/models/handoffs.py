"""What carries over from one session to the next: working memory, handoffs, and the context to start with."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from everwas.models.base import Name, NotBlank, Page, Redacting, Reply, Request, Share, Text, example
from everwas.models.memories import Memory
from everwas.models.profile import ProfileClaim
from everwas.models.search import NameOrNames
from everwas.models.sessions import Session

Line = Annotated[str, Field(min_length=1, max_length=4000), NotBlank]
Lines = Annotated[list[Line], Field(max_length=100)]


class NoteInput(Request):
    """A note to push into a scope's working memory."""

    model_config = example(scope="team", text="The staging deploy is still running.", importance=0.7)

    scope: Name | None = None
    text: Line
    importance: Share = 0.5
    """When working memory is full, the least important note goes first."""


class Note(Reply):
    """An item of working memory. It is never embedded or searched."""

    id: str
    scope: str
    text: str
    importance: float
    author: str
    created_at: datetime


class WorkingMemory(Redacting):
    """A scope's notes, the most important first, then the newest."""

    notes: list[Note]
    evicted: list[Note] = Field(default_factory=list)
    """Those that this call removed."""


class HandoffText(Request):
    """Where a session's work stands."""

    what: Line
    """The task, and where it stands."""
    next: Lines = Field(default_factory=list)
    """Each step becomes an open item."""
    artifacts: Lines = Field(default_factory=list)
    """Files, branches and addresses that the work touches."""
    blockers: Lines = Field(default_factory=list)
    """Each becomes an open item."""


class HandoffInput(HandoffText):
    """A handoff to store."""

    model_config = example(
        scope="team", session="monday", what="Moving invoices to ledger-db.", next=["Run the import."]
    )

    scope: Name | None = None
    session: Name | None = None
    """It replaces this session's earlier handoff, whose open items stay. Left out, it replaces none."""


class Handoff(Redacting):
    """Where a session's work stands, for whoever goes on with it."""

    id: str
    scope: str
    session: str
    what: str
    next: list[str]
    artifacts: list[str]
    blockers: list[str]
    by: Literal["user", "rules", "llm"]
    author: str
    created_at: datetime
    """When it was written, or for a distilled one, when the session's last message was said."""


class HandoffPage(Page):
    handoffs: list[Handoff]


class CleanUpInput(Request):
    """Which handoffs to remove."""

    model_config = example(scope="team", keep=5)

    scope: Name | None = None
    keep: Annotated[int, Field(ge=0, le=10_000)] = 5
    """How many of the newest stay."""


class CleanedUp(Reply):
    """What a clean-up did."""

    removed: int


class EndInput(Request):
    """How to end a session."""

    model_config = example(scope="team", summary="Moved invoices to ledger-db.")

    scope: Name | None = None
    summary: Text | None = None
    """Used in place of a distilled one, until a user speaks in the session again. With this or `handoff`, the session
    need have no messages."""
    handoff: HandoffText | None = None
    """Used in place of a distilled one, like `summary`."""
    wait: bool = True
    """If false, the reply comes at once, and the session is distilled in the background."""


class Distilled(Redacting):
    """All that has been distilled from a session."""

    session: Session
    summary: Memory | None
    handoff: Handoff | None
    memories: list[Memory]
    """Its durable memories and open items that still hold. For a repeat, the memory that it repeats."""


class StartInput(Request):
    """What to put in the start context."""

    model_config = example(scope="team")

    scope: NameOrNames | None = None
    """Left out, every scope that the key may read."""
    max_tokens: Annotated[int, Field(ge=50, le=100_000)] = 2000
    """The profile and standing instructions get 20% of it each, recent sessions 25%, open items and confirmed
    knowledge 15% each, and other facts about the work 5%. What one part leaves goes to the others."""
    subject: Name | None = None
    """The user's name, if it is not the key's."""
    sessions: Annotated[int, Field(ge=0, le=20)] = 5
    """How many of the latest sessions to tell of."""


class Recap(Reply):
    """A recent session."""

    session: str
    scope: str
    active_at: datetime
    utc_offset: int | None = None
    """The offset from UTC of its latest message, in minutes."""
    summary: str
    provisional: bool
    """Whether it was worked out just now, from messages that have yet to be distilled."""


class StartContext(Reply):
    """What a new session should know. The lists hold what is in the text."""

    text: str
    """Empty if there is nothing to tell."""
    tokens: int
    profile: list[ProfileClaim]
    """What holds about the user."""
    instructions: list[ProfileClaim]
    """The user's standing instructions, and anyone's for the work."""
    sessions: list[Recap]
    knowledge: list[Memory]
    open_items: list[Memory]
    work: list[ProfileClaim]
    """What else holds about the work."""
