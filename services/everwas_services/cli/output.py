"""Printing for people. Stored text is never read as markup, and cannot send control codes to a terminal."""

import json
import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Annotated, TypeVar

import typer
from pydantic_core import to_jsonable_python

from everwas.days import machine_offset
from everwas.models.records import Record
from everwas.models.search import Hit, PathStep, SearchReply
from everwas_pipelines.pack import one_line, source_line
from everwas_services.cli.excerpt import excerpt

T = TypeVar("T")

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_PATIENCE_SECONDS = 2

AsJson = Annotated[bool, typer.Option("--json", help="Print the service's reply as JSON.")]


def say(text: str = "", *, error: bool = False) -> None:
    print(_CONTROL.sub("\ufffd", text), file=sys.stderr if error else sys.stdout, flush=True)


@contextmanager
def if_slow(explanation: str) -> Iterator[None]:
    """Say on standard error what is being waited for, unless the wait is short."""
    timer = threading.Timer(_PATIENCE_SECONDS, say, [explanation], {"error": True})
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def show_json(reply: object) -> None:
    say(json.dumps(to_jsonable_python(reply), indent=2))


def show(reply: object, words: str, as_json: bool) -> None:
    if as_json:
        show_json(reply)
    else:
        say(words)


def show_list(name: str, items: Iterable[T], describe: Callable[[T], str], as_json: bool, limit: int = 0) -> bool:
    """Print up to `limit` items, or all if that is 0. Return whether there were any."""
    rest = iter(items)
    shown = list(islice(rest, min(limit, sys.maxsize) or None))
    show({name: shown}, "\n".join(map(describe, shown)) or f"No {name}.", as_json)
    if next(rest, None) is not None:
        say(f"There are more than these {limit:,}. To list all, add --limit 0.", error=True)
    return bool(shown)


def indented(text: str) -> str:
    """Every line is indented, so that none can pass for a heading."""
    return "\n".join(f"   {line}".rstrip() for line in text.strip("\r\n").splitlines())


def successor_ids(hit: Hit) -> list[str]:
    """The records that replace a hit, or end one of its facts."""
    ids = [hit.superseded_by, *(fact.superseded_by for fact in hit.outdated)]
    return [id for id in dict.fromkeys(ids) if id]


def hit_heading(hit: Hit) -> str:
    """A memory always shows its own id, which is what the other commands take."""
    names = [hit.source_id, hit.id] if hit.type == "memory" else [hit.source_id or hit.id] * (hit.type != "code")
    return "  ".join(
        [source_line(hit, machine_offset(hit.valid_from)), *(f"[{one_line(name)}]" for name in names if name)]
    )


def show_search(
    reply: SearchReply, *, ranks: bool = False, full: bool = False, successors: Mapping[str, Record] | None = None
) -> None:
    def quoted(text: str) -> str:
        return indented(text if full else excerpt(text, reply.query))

    if reply.degraded:
        say(f"Searched without: {', '.join(reply.degraded)}.", error=True)
    if not reply.hits:
        say("Nothing found.")
    for number, hit in enumerate(reply.hits, 1):
        say(f"{number}. {hit_heading(hit)}")
        say(quoted(hit.text))
        for id in successor_ids(hit):
            text = f": {one_line(successors[id].text)}" if successors and id in successors else ""
            say(f"   {'replaced' if hit.valid_to else 'outdated'} by [{id}]{text}")
        if hit.explanation and hit.explanation.path:
            say(f"   path: {_path(hit.explanation.path)}")
        if hit.explanation and ranks:
            listed = ", ".join(f"{name} {rank}" for name, rank in hit.explanation.ranks.items())
            say(f"   score {hit.score:.3f}; ranks: {listed or 'none, but beside a hit'}")
    if facts := dict.fromkeys(f"{r.subject} {r.predicate} {r.object}" for r in reply.relations):
        say("\nFacts:\n" + "\n".join(f"   {one_line(fact)}" for fact in list(facts)[:10]))
    if reply.memories:
        say("\nRelated memories:\n" + "\n".join(quoted(each.text) for each in reply.memories))


def _path(steps: Sequence[PathStep]) -> str:
    parts = []
    for step in steps:
        if step.edge:
            parts.append(f"<-{step.edge}-" if step.backwards else f"-{step.edge}->")
        parts.append(f"({step.name})" if step.kind == "entity" else f'"{step.name}"')
    return " ".join(" ".join(parts).split())
