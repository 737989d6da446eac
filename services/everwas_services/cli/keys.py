"""`everwas keys`."""

from typing import Annotated

import typer

from everwas import Client, Key
from everwas_services.cli.help import Command, Group
from everwas_services.cli.output import AsJson, say, show_json
from everwas_services.cli.records import day

commands = typer.Typer(
    cls=Group,
    help="Make, list and revoke keys. Takes EVERWAS_ADMIN_KEY, else the local instance's.",
    no_args_is_help=True,
)


@commands.command(cls=Command)
def create(
    owner: Annotated[str, typer.Argument(metavar="OWNER", help="Keys with the same owner share their data.")],
    name: Annotated[
        str | None, typer.Option(metavar="NAME", help="The author of what it writes. By default, the owner.")
    ] = None,
    scope: Annotated[
        list[str] | None, typer.Option(metavar="SCOPE", help="Limit it to this scope. Repeatable.")
    ] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="Refuse writes.")] = False,
    scope_required: Annotated[
        bool, typer.Option("--scope-required", help="Refuse requests that name no scope.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Make a key and print it. It cannot be shown again."""
    with Client() as client:
        made = client.create_key(owner, name=name, scopes=scope, read_only=read_only, scope_required=scope_required)
    if as_json:
        show_json(made)
    else:
        say(f"{_describe(made)}\nKeep the key now: it is stored only as a hash.", error=True)
        say(made.key)


@commands.command("list", cls=Command)
def list_keys(
    owner: Annotated[str | None, typer.Option(metavar="OWNER", help="Only this owner's.")] = None,
    as_json: AsJson = False,
) -> None:
    """List keys by id, with their limits."""
    with Client() as client:
        keys = sorted(client.keys(owner), key=lambda key: key.created_at)
    if as_json:
        show_json({"keys": keys})
    else:
        say("\n".join(map(_describe, keys)) or "No keys.")


@commands.command(cls=Command)
def revoke(
    key_id: Annotated[str, typer.Argument(metavar="ID", help="As `everwas keys list` shows it.")],
) -> None:
    """Refuse a key from now on. Its owner's data stays."""
    with Client() as client:
        client.revoke_key(key_id)
    say(f"Revoked {key_id}.")


def _describe(key: Key) -> str:
    notes = [
        key.scopes and f"scopes {', '.join(key.scopes)}",
        key.read_only and "read-only",
        key.scope_required and "scope required",
        key.revoked_at and f"revoked {day(key.revoked_at)}",
    ]
    return "  ".join([key.id, f"owner {key.owner}", f"name {key.name}", *(note for note in notes if note)])
