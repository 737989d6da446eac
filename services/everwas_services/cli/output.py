"""Printing for people. Stored text is never read as markup, and cannot send control codes to a terminal."""

import json
import re
import sys
from collections.abc import Sequence
from typing import Annotated

import typer
from pydantic_core import to_jsonable_python

from everwas._models.search import PathStep, SearchReply
from everwas_pipelines.pack import one_line, source_line

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_EXCERPT_CHARACTERS = 400

AsJson = Annotated[bool, typer.Option("--json", help="Print the service's reply as JSON.")]


def say(text: str = "", *, error: bool = False) -> None:
    print(_CONTROL.sub("\ufffd", text), file=sys.stderr if error else sys.stdout, flush=True)


def show_json(reply: object) -> None:
    say(json.dumps(to_jsonable_python(reply), indent=2))


def show_search(reply: SearchReply, *, ranks: bool = False) -> None:
    if reply.degraded:
        say(f"Searched without: {', '.join(reply.degraded)}.", error=True)
    if not reply.hits:
        say("Nothing found.")
    for number, hit in enumerate(reply.hits, 1):
        say(f"{number}. {source_line(hit)}  [{one_line(hit.source_id or hit.id)}]")
        say(f"   {one_line(hit.text, _EXCERPT_CHARACTERS)}")
        if hit.explanation and hit.explanation.path:
            say(f"   path: {_path(hit.explanation.path)}")
        if hit.explanation and ranks:
            listed = ", ".join(f"{name} {rank}" for name, rank in hit.explanation.ranks.items())
            say(f"   score {hit.score:.3f}; ranks: {listed or 'none, but beside a hit'}")
    if facts := dict.fromkeys(f"{r.subject} {r.predicate} {r.object}" for r in reply.relations):
        say("\nFacts:\n" + "\n".join(f"   {one_line(fact)}" for fact in list(facts)[:10]))
    if reply.memories:
        say("\nRelated memories:\n" + "\n".join(f"   {one_line(each.text)}" for each in reply.memories))


def _path(steps: Sequence[PathStep]) -> str:
    parts = []
    for step in steps:
        if step.edge:
            parts.append(f"<-{step.edge}-" if step.backwards else f"-{step.edge}->")
        parts.append(f"({step.name})" if step.kind == "entity" else f'"{step.name}"')
    return " ".join(parts)
