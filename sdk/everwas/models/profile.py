"""A profile: the claims that hold about someone, by topic."""

from datetime import datetime

from pydantic import Field

from everwas.models.base import Reply, UtcOffset
from everwas.models.claims import Standing, Subject, Topic


class ProfileClaim(Reply):
    """One line of a profile, and where it comes from."""

    id: str
    """It can be invalidated by this id. A memory's only claim has the memory's."""
    text: str
    source: str
    """The id of its memory, by which it can be corrected or deleted."""
    valid_from: datetime
    utc_offset: UtcOffset | None = None
    standing: Standing
    topic: Topic
    subject: Subject
    author: str
    scope: str
    parties: list[str] = Field(default_factory=list)
    """Its memory's labels that name a user or customer, such as `user_id: 7`."""
    turn: str | None = None
    """The id of the message in which it was said, unless it has been corrected since."""
    session: str | None = None
    session_scope: str | None = None
    """The session's scope. It differs from `scope` for a preference that went to `@me`."""


class ProfileTopic(Reply):
    """A profile's claims on one topic, the weightiest first."""

    topic: Topic
    claims: list[ProfileClaim]


class Profile(Reply):
    """What holds about someone. `topics` has what is in the text."""

    subject: str
    topics: list[ProfileTopic]
    text: str
    """For a prompt. Empty if nothing is known."""
    tokens: int
    truncated: bool
    """Whether more is known than fits `max_tokens`."""
