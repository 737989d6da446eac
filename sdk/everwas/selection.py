"""Who may see what. The stores accept nothing but these two types, so no call can omit the owner."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from pydantic import JsonValue

from everwas.days import is_bare, local_time
from everwas.errors import Forbidden, InvalidInput
from everwas.models.records import Record

DEFAULT_SCOPE = "default"
PERSONAL_PREFIX = "personal/"
PERSONAL_SCOPE = "@me"
"""Stands for `personal/NAME`, after the key's name, so that teammates who share an owner each have their own."""
JUDGED = "judged"
"""The trait of a memory or claim that has been compared with those before it."""


class ScopeRequired(InvalidInput):
    """The key insists on a scope and the request named none."""


def digest(*parts: object) -> str:
    """A 96-bit fingerprint of JSON values, used for ids that can be worked out from a name."""
    encoded = json.dumps(parts, sort_keys=True, default=str).encode()
    return hashlib.sha256(encoded).hexdigest()[:24]


def _facet(key: str, value: JsonValue) -> str:
    return digest(key, int(value) if isinstance(value, float) and value.is_integer() else value)


def stored_facets(metadata: Mapping[str, JsonValue]) -> set[str]:
    """The keywords under which a record's metadata can be found: each value, and each item of a list."""
    return {
        _facet(key, item)
        for key, value in metadata.items()
        for item in ([value, *value] if isinstance(value, list) else [value])
    }


def wanted_facets(metadata: Mapping[str, JsonValue]) -> tuple[str, ...]:
    """The keywords that a metadata filter asks for."""
    return tuple(_facet(key, value) for key, value in metadata.items())


def traits(record: Record) -> set[str]:
    """The keywords by which a memory's own fields are filtered."""
    if record.type != "memory":
        return set()
    values = {"kind": record.kind, "category": record.category, "importance": record.importance}
    values |= {"confidence": int(10 * (record.confidence or 0)), "author": record.author}
    return {trait(name, value) for name, value in values.items() if value is not None}


def claim_traits(record: Record) -> set[str]:
    """The keywords by which the judge looks for a claim. A record that is not one claim has none."""
    if record.standing is None:
        return set()
    values = {"claim": "chunk" if record.collection else "memory", "standing": record.standing, "topic": record.topic}
    values["subject"] = f"me:{record.author}" if record.subject == "me" else record.subject
    return {trait(name, value) for name, value in values.items()}


def trait(name: str, value: object) -> str:
    """The keyword for one value of a memory's field."""
    return f"{name}={str(value).casefold()}"


@dataclass(frozen=True, slots=True)
class Moment:
    """A point on each time axis. None is now."""

    as_of: datetime | None = None
    known_at: datetime | None = None
    retired: bool = False
    """Whether what had ended by then is wanted too."""

    @property
    def past(self) -> bool:
        return bool(self.as_of or self.known_at)


NOW = Moment()
EVER = Moment(retired=True)


@dataclass(frozen=True, slots=True)
class Selection:
    """The records of one owner that a read covers. An empty filter admits everything."""

    owner: str
    scopes: tuple[str, ...] | None
    """None is all of the owner's."""
    types: tuple[str, ...] = ()
    collections: tuple[str, ...] = ()
    sessions: tuple[str, ...] = ()
    """With `collections` too, a record may be in either."""
    tags: tuple[str, ...] = ()
    facets: tuple[str, ...] = ()
    since: datetime | None = None
    until: datetime | None = None
    traits: tuple[tuple[str, ...], ...] = ()
    """A record must have one of each group."""
    min_confidence: float = 0
    moment: Moment = NOW
    utc_offset: int = 0
    """The asker's, in minutes. For `since` and `until`, a bare date is that day there."""

    @property
    def narrowed(self) -> bool:
        """Whether it has a filter other than scopes, types and the moment."""
        return any((self.collections, self.sessions, self.tags, self.facets, self.since, self.until, self.traits))

    def admits(self, record: Record) -> bool:
        """Whether a record of this owner, as it was at the moment, passes every filter."""
        when = local_time(record.occurred_at or record.valid_from, record.utc_offset)
        placed = record.collection in self.collections or record.session in self.sessions
        return (
            (self.scopes is None or record.scope in self.scopes)
            and (not self.types or record.type in self.types)
            and (placed or not (self.collections or self.sessions))
            and set(self.tags) <= set(record.tags)
            and (not self.facets or set(self.facets) <= stored_facets(record.metadata))
            and self.spans(when)
            and all(traits(record).intersection(group) for group in self.traits)
            and (record.confidence or 0) >= self.min_confidence
        )

    def spans(self, when: datetime) -> bool:
        """Whether a time, or any part of a bare date's day, is between `since` and `until`."""
        early = timedelta(minutes=self.utc_offset if is_bare(when) else 0)
        length = timedelta(days=1) if is_bare(when) else timedelta.resolution
        ends_after = self.since is None or self.since - when < length - early
        return ends_after and (self.until is None or when - self.until < early)


@dataclass(frozen=True, slots=True)
class Access:
    """What one key may do."""

    owner: str
    name: str
    scopes: tuple[str, ...] | None = None
    read_only: bool = False
    scope_required: bool = False
    key: str = ""
    """Its id. Blank when the service acts by itself."""

    def reading(self, scope: str | Sequence[str] | None) -> Selection:
        """The selection for a read that names these scopes, or none."""
        if scope is None:
            self._allow_no_scope()
            return self.everything()
        named = [scope] if isinstance(scope, str) else list(scope)
        # Clients add it to every search, whatever their key may read.
        named = [each for each in named if each != PERSONAL_SCOPE or self.may_use(each)] or named
        scopes = tuple(dict.fromkeys(map(self.resolved, named)))
        self._allow(scopes)
        return Selection(self.owner, scopes)

    def everything(self) -> Selection:
        """The selection of all that the key may read."""
        return Selection(self.owner, self.scopes and tuple(map(self.resolved, self.scopes)))

    def writing(self, scope: str | None) -> str:
        """The scope that a write goes to."""
        self.require_write()
        if scope is None:
            self._allow_no_scope()
            scope = DEFAULT_SCOPE
        scope = self.resolved(scope)
        self._allow([scope])
        return scope

    def resolved(self, scope: str) -> str:
        """The scope's stored name, which differs only for `@me`."""
        return f"{PERSONAL_PREFIX}{self.name}"[:256] if scope == PERSONAL_SCOPE else scope

    def may_use(self, scope: str) -> bool:
        return self.scopes is None or self.resolved(scope) in map(self.resolved, self.scopes)

    def require_write(self) -> None:
        if self.read_only:
            raise Forbidden("This key is read-only. Use a key that may write.")

    def require_every_scope(self, why: str) -> None:
        """Raise if the key is limited to some scopes. `why` begins the message."""
        if self.scopes is not None:
            raise Forbidden(f"{why}, so it takes a key that is not limited to some scopes.")

    def _allow_no_scope(self) -> None:
        if self.scope_required:
            raise ScopeRequired("This key was made with scope_required. Name a scope in the request.")

    def _allow(self, scopes: Iterable[str]) -> None:
        for scope in scopes:
            if not self.may_use(scope):
                allowed = ", ".join(map(repr, self.scopes or ()))
                raise Forbidden(f"This key may not use the scope {scope!r}. It may use {allowed}.")
