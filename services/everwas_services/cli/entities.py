"""`everwas entities`."""

import shlex
from typing import Annotated

import typer

from everwas import Client, Entity
from everwas_pipelines.pack import one_line
from everwas_services.cli import options
from everwas_services.cli.help import Command, Group
from everwas_services.cli.names import find_entity, note_unknown
from everwas_services.cli.output import AsJson, show, show_list
from everwas_services.cli.records import fact_line

commands = typer.Typer(
    cls=Group, help="Look at and correct people, places and other named things.", no_args_is_help=True
)

_LONGEST_NAME = 200
_LINKING = "Its records are linked again in the background."

Which = Annotated[str, typer.Argument(metavar="ENTITY", help="Its name, an alias, or its id.")]


@commands.command("list", cls=Command)
def list_entities(
    scope: options.AnyScope = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Only those with this name or alias.")
    ] = None,
    as_of: options.AsOf = None,
    known_at: options.KnownAt = None,
    include_retired: options.IncludeRetired = False,
    limit: options.Limit = 50,
    as_json: AsJson = False,
) -> None:
    """List entities by name."""
    with Client() as client:
        found = client.entities(scope=scope, name=name, as_of=as_of, known_at=known_at, include_retired=include_retired)
        if not show_list("entities", found, _describe, as_json, limit) and scope:
            note_unknown(client, [scope])


@commands.command("show", cls=Command)
def show_entity(
    entity: Which,
    scope: options.AnyScope = None,
    as_of: options.AsOf = None,
    known_at: options.KnownAt = None,
    include_retired: options.IncludeRetired = False,
    as_json: AsJson = False,
) -> None:
    """Show an entity with its aliases and facts."""
    moment = options.given(as_of=as_of, known_at=known_at, include_retired=include_retired)
    with Client() as client:
        found = client.entity(find_entity(client, entity, scope).id, **moment)
        facts = list(client.relations(found.id, **moment))
    lines = [_describe(found), *(f"   {fact_line(fact)}" for fact in facts)]
    show({**dict(found), "relations": facts}, "\n".join(lines), as_json)


@commands.command(cls=Command)
def timeline(
    entity: Which,
    scope: options.AnyScope = None,
    predicate: Annotated[str | None, typer.Option(metavar="NAME", help="Only facts such as lives_in.")] = None,
    known_at: options.KnownAt = None,
    as_json: AsJson = False,
) -> None:
    """List an entity's facts, ended or not, in the order in which they began."""
    with Client() as client:
        facts = client.timeline(find_entity(client, entity, scope).id, predicate=predicate, known_at=known_at)
        show_list("relations", facts, fact_line, as_json)


@commands.command(cls=Command)
def merge(
    entity: Which,
    into: Annotated[str, typer.Option(metavar="ENTITY", help="The one that remains, by name or id.")],
    scope: options.AnyScope = None,
    as_json: AsJson = False,
) -> None:
    """Make an entity an alias of another."""
    with Client() as client:
        gone = find_entity(client, entity, scope)
        kept = client.merge_entity(gone.id, into=find_entity(client, into, gone.scope).id)
    show(kept, f"Merged {_name(gone.name)} into {_describe(kept)}\n{_undo(kept, gone.name)}", as_json)


@commands.command(cls=Command)
def split(
    entity: Which,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The new entity's. Without --record, an alias.")],
    record: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="A record that means the new entity. Repeatable.")
    ] = None,
    scope: options.AnyScope = None,
    as_json: AsJson = False,
) -> None:
    """Make a new entity of an alias, or of what some records mean by a name."""
    with Client() as client:
        made = client.split_entity(find_entity(client, entity, scope).id, name, records=record)
    show(made, f"Split off {_describe(made)}\n   {_LINKING}", as_json)


@commands.command(cls=Command)
def alias(
    entity: Which,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The other name.")],
    scope: options.AnyScope = None,
    as_json: AsJson = False,
) -> None:
    """Have another name stand for an entity."""
    with Client() as client:
        named = client.add_alias(find_entity(client, entity, scope).id, name)
    show(named, f"{_name(name)} now stands for {_describe(named)}\n{_undo(named, name)}", as_json)


def _name(name: str) -> str:
    return one_line(name, _LONGEST_NAME)


def _undo(entity: Entity, name: str) -> str:
    return f"   {_LINKING}\n   To undo: everwas entities split {entity.id} {shlex.quote(_name(name))}"


def _describe(entity: Entity) -> str:
    notes = f"{one_line(entity.type)}, scope {one_line(entity.scope)}, mentions {entity.mentions:,}"
    aliases = f", also {', '.join(map(_name, entity.aliases))}" if entity.aliases else ""
    return f"{_name(entity.name)}  [{entity.id}]  {notes}{aliases}"
