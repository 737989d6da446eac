"""Finding what a name means, and telling a mistyped one from one that holds no answer."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import TypeVar

from everwas import Category, Client, Entity
from everwas.errors import EverwasError, InvalidInput, NotFound
from everwas_services.cli.output import say

T = TypeVar("T", Category, Entity)

_NAMES_SHOWN = 20


def note_unknown(client: Client, scopes: Sequence[str], collections: Sequence[str] = ()) -> None:
    """Name on standard error those that do not exist. It is only advice, so a list that fails is passed over."""
    with suppress(EverwasError):
        if scopes:
            _note("scope", scopes, {scope.name for scope in client.scopes()})
        if collections:
            within: Sequence[str | None] = scopes or [None]
            _note("collection", collections, {each.name for scope in within for each in client.collections(scope)})


def find_category(client: Client, name_or_id: str, scope: str | None) -> Category:
    found = [each for each in client.categories(scope) if name_or_id.casefold() in (each.id, each.name.casefold())]
    return _only(found, name_or_id, "category", "everwas categories list")


def find_entity(client: Client, name_or_id: str, scope: str | None) -> Entity:
    if re.fullmatch(r"[\w-]+", name_or_id):
        with suppress(NotFound):
            if scope in (None, (entity := client.entity(name_or_id)).scope):
                return entity
    found = list(client.entities(scope=scope, name=name_or_id, include_retired=True))
    return _only(found, name_or_id, "entity", "everwas entities list")


def _only(found: Sequence[T], name: str, kind: str, listing: str) -> T:
    if not found:
        raise NotFound(f"No {kind} has the name or id {name!r}. `{listing}` shows them.")
    if len(found) > 1:
        choices = "; ".join(f"{each.id} ({each.name!r} in {each.scope!r})" for each in found[:_NAMES_SHOWN])
        raise InvalidInput(f"More than one {kind} is called {name!r}. Add --scope, or give an id: {choices}")
    return found[0]


def _note(kind: str, wanted: Sequence[str], existing: Collection[str]) -> None:
    if missing := [name for name in dict.fromkeys(wanted) if name not in existing]:
        listed = ", ".join(map(repr, sorted(existing)[:_NAMES_SHOWN]))
        more = f" and {len(existing) - _NAMES_SHOWN:,} more" if len(existing) > _NAMES_SHOWN else ""
        known = f"The {kind}s are {listed}{more}." if existing else "This key sees none yet."
        say(f"There is no {kind} {' or '.join(map(repr, missing))}. {known}", error=True)
