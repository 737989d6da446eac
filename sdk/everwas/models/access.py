"""API keys."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from everwas.models.base import Name, Page, Reply, Request, example


class KeyInput(Request):
    """A key to make."""

    model_config = example(owner="team")

    owner: Name
    """Whose data the key reaches. Keys with the same owner share a workspace."""
    name: Name | None = None
    """The default author of what the key writes. Defaults to the owner."""
    scopes: Annotated[list[Name], Field(min_length=1, max_length=1000)] | None = None
    """The only scopes that it may use; by default, all of the owner's. Naming another gives 403, and an id in another
    404."""
    read_only: bool = False
    """Refuse every write, with 403."""
    scope_required: bool = False
    """Refuse, with 400, any search, list or write that names no scope. Reading by id and listing scopes still work."""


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
