"""API keys."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from everwas.models.base import Name, Page, Reply, Request, example


class KeyInput(Request):
    model_config = example(owner="team")

    owner: Name
    """Whose data the key reaches. Keys with the same owner share a workspace."""
    name: Name | None = None
    """The default author of what the key writes. Defaults to the owner."""
    scopes: Annotated[list[Name], Field(min_length=1, max_length=1000)] | None = None
    """The only scopes that it may use. Null allows all of the owner's."""
    read_only: bool = False
    scope_required: bool = False
    """Refuse any search, list or write that names no scope."""


class Key(Reply):
    """A key's description. The key itself is stored only as a hash."""

    id: str
    owner: str
    name: str
    scopes: list[str] | None = None
    read_only: bool
    scope_required: bool
    created_at: datetime
    revoked_at: datetime | None = None


class NewKey(Key):
    """A key that was just made."""

    key: str
    """The bearer token. It is shown only this once."""


class KeyLimits(Reply):
    """What the calling key may do."""

    owner: str
    name: str
    scopes: list[str] | None = None
    """The only scopes that it may use, written to or not. Null is all of the owner's."""
    read_only: bool
    scope_required: bool


class KeyPage(Page):
    keys: list[Key]


class Ticket(Reply):
    """Signs the memory page in as the key that asked, so that no key has to be put in an address."""

    ticket: str
    """It works once, within a minute."""
