"""Printing for people. Stored text is never read as markup, and cannot send control codes to a terminal."""

import json
import re
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

import typer
from pydantic_core import to_jsonable_python

from everwas._models.search import PathStep, SearchReply
from everwas_pipelines.pack import one_line, source_line
from everwas_services.cli.excerpt import excerpt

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


def show_search(reply: SearchReply, *, ranks: bool = False, full: bool = False) -> None:
    def quoted(text: str) -> str:
        """Every line is indented, so that none can pass for a hit's heading."""
        lines = (text if full else excerpt(text, reply.query)).strip("\r\n").splitlines()
        return "\n".join(f"   {line}".rstrip() for line in lines)

    if reply.degraded:
        say(f"Searched without: {', '.join(reply.degraded)}.", error=True)
    if not reply.hits:
        say("Nothing found.")
    for number, hit in enumerate(reply.hits, 1):
        say(f"{number}. {source_line(hit)}  [{one_line(hit.source_id or hit.id)}]")
        say(quoted(hit.text))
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
    return " ".join(parts)
