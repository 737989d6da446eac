"""Telling a mistyped scope or collection from one that holds no answer."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from everwas import Client, EverwasError
from everwas_services.cli.output import say

_NAMES_SHOWN = 20


def note_unknown(client: Client, scopes: Sequence[str], collections: Sequence[str] = ()) -> None:
    """Name on standard error those that do not exist. It is only advice, so a list that fails is passed over."""
    with suppress(EverwasError):
        if scopes:
            _note("scope", scopes, {scope.name for scope in client.scopes()})
        if collections:
            within: Sequence[str | None] = scopes or [None]
            _note("collection", collections, {each.name for scope in within for each in client.collections(scope)})


def _note(kind: str, wanted: Sequence[str], existing: Collection[str]) -> None:
    if missing := [name for name in dict.fromkeys(wanted) if name not in existing]:
        listed = ", ".join(map(repr, sorted(existing)[:_NAMES_SHOWN]))
        more = f" and {len(existing) - _NAMES_SHOWN:,} more" if len(existing) > _NAMES_SHOWN else ""
        known = f"The {kind}s are {listed}{more}." if existing else "This key sees none yet."
        say(f"There is no {kind} {' or '.join(map(repr, missing))}. {known}", error=True)
