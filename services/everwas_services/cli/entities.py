"""`everwas entities`."""

import re
import shlex
from contextlib import suppress
from typing import Annotated

import typer

from everwas import Client, Entity
from everwas.errors import NotFound
from everwas.text import one_line
from everwas_services.cli import options
from everwas_services.cli.options import open_client
from everwas_services.cli.output import AsJson, fact_line, show, show_list, warn_unknown_names

_LONGEST_NAME = 200
_LINKING = "Its records are linked again in the background."

NameOrId = Annotated[str, typer.Argument(metavar="ENTITY", help="Its name, an alias, or its id.")]

commands = typer.Typer(help="Look at and correct people, places and other named things.", no_args_is_help=True)


@commands.command("list")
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
    with open_client() as client:
        found = client.entities(scope=scope, name=name, as_of=as_of, known_at=known_at, include_retired=include_retired)
        if not show_list("entities", found, _describe, as_json, limit) and scope:
            warn_unknown_names(client, [scope])


@commands.command("show")
def show_entity(
    entity: NameOrId,
    scope: options.AnyScope = None,
    as_of: options.AsOf = None,
    known_at: options.KnownAt = None,
    include_retired: options.IncludeRetired = False,
    as_json: AsJson = False,
) -> None:
    """Show an entity with its aliases and facts."""
    moment = options.without_none(as_of=as_of, known_at=known_at, include_retired=include_retired)
    with open_client() as client:
        found = client.entity(_find_entity(client, entity, scope).id, **moment)
        facts = list(client.relations(found.id, **moment))
    lines = [_describe(found), *(f"   {fact_line(fact)}" for fact in facts)]
    show({**dict(found), "relations": facts}, "\n".join(lines), as_json)


@commands.command()
def timeline(
    entity: NameOrId,
    scope: options.AnyScope = None,
    predicate: Annotated[str | None, typer.Option(metavar="NAME", help="Only facts such as lives_in.")] = None,
    known_at: options.KnownAt = None,
    as_json: AsJson = False,
) -> None:
    """List an entity's facts, ended or not, in the order in which they began."""
    with open_client() as client:
        facts = client.timeline(_find_entity(client, entity, scope).id, predicate=predicate, known_at=known_at)
        show_list("relations", facts, fact_line, as_json)


@commands.command()
def merge(
    entity: NameOrId,
    into: Annotated[str, typer.Option(metavar="ENTITY", help="The one that remains, by name or id.")],
    scope: options.AnyScope = None,
    as_json: AsJson = False,
) -> None:
    """Make an entity an alias of another."""
    with open_client() as client:
        merged = _find_entity(client, entity, scope)
        kept = client.merge_entity(merged.id, into=_find_entity(client, into, merged.scope).id)
    show(kept, f"Merged {_short_name(merged.name)} into {_describe(kept)}\n{_undo_hint(kept, merged.name)}", as_json)


@commands.command()
def split(
    entity: NameOrId,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The new entity's. Without --record, an alias.")],
    record: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="A record that means the new entity. Repeatable.")
    ] = None,
    scope: options.AnyScope = None,
    as_json: AsJson = False,
) -> None:
    """Make a new entity of an alias, or of what some records mean by a name."""
    with open_client() as client:
        created = client.split_entity(_find_entity(client, entity, scope).id, name, records=record)
    show(created, f"Split off {_describe(created)}\n   {_LINKING}", as_json)


@commands.command()
def alias(
    entity: NameOrId,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The other name.")],
    scope: options.AnyScope = None,
    as_json: AsJson = False,
) -> None:
    """Have another name stand for an entity."""
    with open_client() as client:
        named = client.add_alias(_find_entity(client, entity, scope).id, name)
    show(named, f"{_short_name(name)} now stands for {_describe(named)}\n{_undo_hint(named, name)}", as_json)


def _find_entity(client: Client, name_or_id: str, scope: str | None) -> Entity:
    if re.fullmatch(r"[\w-]+", name_or_id):
        with suppress(NotFound):
            entity = client.entity(name_or_id)
            if scope in (None, entity.scope):
                return entity
    matches = list(client.entities(scope=scope, name=name_or_id, include_retired=True))
    return options.only_match(matches, name_or_id, "entity", "everwas entities list")


def _short_name(name: str) -> str:
    return one_line(name, _LONGEST_NAME)


def _undo_hint(entity: Entity, name: str) -> str:
    return f"   {_LINKING}\n   To undo: everwas entities split {entity.id} {shlex.quote(_short_name(name))}"


def _describe(entity: Entity) -> str:
    notes = f"{one_line(entity.type)}, scope {one_line(entity.scope)}, mentions {entity.mentions:,}"
    aliases = f", also {', '.join(map(_short_name, entity.aliases))}" if entity.aliases else ""
    return f"{_short_name(entity.name)}  [{entity.id}]  {notes}{aliases}"
