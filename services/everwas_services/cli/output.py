"""Printing replies and records. Stored text is never read as markup, and cannot send control codes to a terminal."""

import json
import re
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import islice
from typing import Annotated, TypeVar

import typer
from pydantic_core import to_jsonable_python

from everwas import Client, Record, Relation
from everwas.days import day_here, is_bare, local_time
from everwas.errors import EverwasError
from everwas.text import one_line

T = TypeVar("T")

AsJson = Annotated[bool, typer.Option("--json", help="Print the service's reply as JSON.")]

_CONTROL_CODES = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_PATIENCE_SECONDS = 2
_NAMES_SHOWN = 20
_MOST_FETCHED = 500


def say(text: str = "", *, error: bool = False) -> None:
    """Print a line, to standard error if `error` is set, with its control codes replaced."""
    print(_CONTROL_CODES.sub("\ufffd", text), file=sys.stderr if error else sys.stdout, flush=True)


def show_json(reply: object) -> None:
    say(json.dumps(to_jsonable_python(reply), indent=2))


def show(reply: object, text: str, as_json: bool) -> None:
    """Print the reply as JSON if that was asked for, else the text."""
    if as_json:
        show_json(reply)
    else:
        say(text)


def show_list(name: str, items: Iterable[T], describe: Callable[[T], str], as_json: bool, limit: int = 0) -> bool:
    """Print up to `limit` items, or all if that is 0. Return whether there were any."""
    rest = iter(items)
    shown = list(islice(rest, min(limit, sys.maxsize) or None))
    show({name: shown}, "\n".join(map(describe, shown)) or f"No {name}.", as_json)
    if next(rest, None) is not None:
        say(f"There are more than these {limit:,}. To list all, add --limit 0.", error=True)
    return bool(shown)


@contextmanager
def notice_if_slow(explanation: str) -> Iterator[None]:
    """Say on standard error what is being waited for, unless the wait is short."""
    timer = threading.Timer(_PATIENCE_SECONDS, say, [explanation], {"error": True})
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def warn_unknown_names(client: Client, scopes: Sequence[str], collections: Sequence[str] = ()) -> None:
    """Name the scopes and collections that do not exist, so that a typo is not taken for an empty answer."""
    # It is only advice, so a failure is passed over.
    with suppress(EverwasError):
        if scopes:
            _warn_missing("scope", scopes, {scope.name for scope in client.scopes()})
        if collections:
            within: Sequence[str | None] = scopes or [None]
            existing = {collection.name for scope in within for collection in client.collections(scope)}
            _warn_missing("collection", collections, existing)


def warn_degraded(channels: Sequence[str]) -> None:
    if channels:
        say(f"Searched without: {', '.join(channels)}.", error=True)


def fetch_records(client: Client, ids: Iterable[str], known_at: str | None = None) -> dict[str, Record]:
    """Fetch the records that a reply names, by id. They only add detail, so a failure gives none."""
    with suppress(EverwasError):
        distinct = list(dict.fromkeys(ids))[:_MOST_FETCHED]
        return {record.id: record for record in client.fetch(distinct, known_at=known_at)}
    return {}


def indented(text: str) -> str:
    """Indent every line, so that none can pass for a heading."""
    return "\n".join(f"   {line}".rstrip() for line in text.strip("\r\n").splitlines())


def format_day(time: datetime, owner: Record | Relation | None = None) -> str:
    """Return the day on the clock of the record's writer if that is known, else on this machine's."""
    offset = owner.utc_offset if isinstance(owner, Record) else None
    # Its end may be a successor's bare date.
    if owner and time == owner.valid_to and is_bare(local_time(time, None)):
        offset = None
    return str(day_here(time, offset or None))


def format_time(time: datetime) -> str:
    return time.isoformat(timespec="seconds").replace("+00:00", "Z")


def format_period(held: Record | Relation) -> str:
    """Say from when to when a record or a fact was true."""
    start = format_day(held.valid_from, held)
    if held.valid_to is None:
        return f"since {start}"
    if held.valid_to <= held.valid_from:
        return "never held"
    return f"{start} to {format_day(held.valid_to, held)}"


def record_line(record: Record) -> str:
    return f"[{record.id}] {one_line(record.text)}"


def fact_line(fact: Relation) -> str:
    triple = one_line(f"{fact.subject} {fact.predicate} {fact.object}", 500)
    return f"{triple}  {format_period(fact)}  [{fact.source}]"


def _warn_missing(kind: str, names: Sequence[str], existing: Collection[str]) -> None:
    missing = [name for name in dict.fromkeys(names) if name not in existing]
    if not missing:
        return
    shown = ", ".join(map(repr, sorted(existing)[:_NAMES_SHOWN]))
    if len(existing) > _NAMES_SHOWN:
        shown += f" and {len(existing) - _NAMES_SHOWN:,} more"
    known = f"The {kind}s are {shown}." if existing else "This key sees none yet."
    say(f"There is no {kind} {' or '.join(map(repr, missing))}. {known}", error=True)
