"""What memories, messages, chunks and code have in common."""

from datetime import datetime
from typing import Literal

from pydantic import Field, JsonValue

from everwas.models.base import Kind, RecordType, Reply, UtcOffset, Valence
from everwas.models.claims import Standing, Subject, Topic


class Record(Reply):
    """A memory, a chat message, or a chunk of a document or of code."""

    id: str
    type: RecordType | Literal["claim"]
    """A `claim` is one of several in a memory or chunk. It is never a hit, and is in no list."""
    scope: str
    text: str
    source_id: str | None = None
    """The caller's own id. A chunk carries its document's, and code its file's path."""
    author: str
    tags: list[str] = Field(default_factory=list)
    metadata: dict[str, JsonValue] = Field(default_factory=dict)
    occurred_at: datetime | None = None
    """When it happened or was said, if that is known."""
    utc_offset: UtcOffset | None = None
    """How many minutes its writer's clock was ahead of UTC. Null for a bare date, or if nothing says."""
    valid_from: datetime
    """When it began to hold: the date that a memory's text gives, else `occurred_at`, else when it was stored."""
    valid_to: datetime | None = None
    """When it stopped holding. Only a successor or an invalidation sets this."""
    superseded_by: str | None = None
    """The id of its successor. On a hit that still holds, that of the record which outdates a part of it."""
    reason: str | None = None
    """Why it was retired."""
    recorded_at: datetime
    """When Everwas began to believe this version."""
    retracted_at: datetime | None = None
    """When it was deleted, or edited out of its document."""
    version: int = 1
    feedback: int | None = None
    """Good votes less bad ones, if it has had any."""
    session: str | None = None
    role: str | None = None
    position: int | None = None
    """Its place in its session or document, from 0."""
    document_id: str | None = None
    collection: str | None = None
    """For code, its repository."""
    title: str | None = None
    url: str | None = None
    source_type: str | None = None
    headings: list[str] = Field(default_factory=list)
    """The headings above a chunk, outermost first."""
    start: int | None = None
    """Where a chunk starts in its document's text, or a claim in its record's, in characters."""
    end: int | None = None
    start_line: int | None = None
    """The first line of a piece of code, from 1."""
    end_line: int | None = None
    """The last line of a piece of code."""
    symbol: str | None = None
    """The definition that it is, or is part of, such as `Cart.total`."""
    kind: Kind | None = None
    """What sort of memory it is. Only memories have this field and those below."""
    importance: int | None = None
    confidence: float | None = None
    valence: Valence | None = None
    pinned: bool | None = None
    confirmed: bool | None = None
    """Whether it was confirmed: by hand, by good feedback, or by a repeat in another session or on another day."""
    open_item: bool | None = None
    """Whether it is something to be done. Closing it sets `valid_to`."""
    category: str | None = None
    ongoing: bool | None = None
    """Whether what began at `occurred_at` still goes on."""
    access_count: int | None = None
    """How many searches have returned it. It lags by a few seconds."""
    used_at: datetime | None = None
    """When a search last returned it."""
    half_life: float | None = None
    """The unused days in which its strength halves. Null until use or feedback has changed it from 7."""
    archived_at: datetime | None = None
    """When it decayed. Only `as_of` and `include_retired` then find it, until it is restored."""
    weakened: str | None = None
    """If set, why it ranks lower: something that it names is no longer used."""
    duplicate_of: str | None = None
    """The id of the memory that it repeats. A duplicate is hidden, and only its date counts."""
    fact: list[str] | None = None
    """The subject, predicate and object, if it was asserted as a fact."""
    standing: Standing | None = None
    """How it is meant. A claim has this and the next three fields, and so has a memory that makes only one."""
    topic: Topic | None = None
    subject: Subject | None = None
    """Whom it is about: `me` is its author, and `work` the project that all authors share."""
    subject_name: str | None = None
    """The person or system that it is about, as its text names them."""
    claim_of: str | None = None
    """For a claim, the id of its memory or chunk."""


class DatedClaim(Reply):
    """One thing that a record asserts, and when that held."""

    id: str
    """It can be invalidated, superseded and reinstated by this id. A memory's only claim has the memory's."""
    record: str
    """The id of its memory or chunk."""
    text: str
    """Its words, after any that it borrows to stand alone."""
    valid_from: datetime
    valid_to: datetime | None = None


class StoredClaim(DatedClaim):
    """A claim with its place in a text, what it is about, and its neighbours in time."""

    start: int | None = None
    """Where its own words start in the text, in characters."""
    end: int | None = None
    author: str
    kind: Kind | None = None
    standing: Standing | None = None
    """Null until the memory has been read."""
    topic: Topic | None = None
    subject: Subject | None = None
    subject_name: str | None = None
    ended: bool = False
    """Whether `valid_to` had passed at the time asked about."""
    reason: str | None = None
    """Why it ended."""
    successor: DatedClaim | None = None
    """What ended it."""
    replaced: list[DatedClaim] = Field(default_factory=list)
    """What it ended, latest first."""
