"""`everwas keys`."""

from typing import Annotated

import typer

from everwas import Key
from everwas_services.cli.options import open_client
from everwas_services.cli.output import AsJson, format_day, say, show, show_json

commands = typer.Typer(
    help="Make, list and revoke keys. Takes EVERWAS_ADMIN_KEY, else the local instance's.", no_args_is_help=True
)


@commands.command()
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
    with open_client() as client:
        key = client.create_key(owner, name=name, scopes=scope, read_only=read_only, scope_required=scope_required)
    if as_json:
        show_json(key)
    else:
        say(f"{_describe(key)}\nKeep the key now: it is stored only as a hash.", error=True)
        say(key.key)


@commands.command("list")
def list_keys(
    owner: Annotated[str | None, typer.Option(metavar="OWNER", help="Only this owner's.")] = None,
    as_json: AsJson = False,
) -> None:
    """List keys by id, with their limits."""
    with open_client() as client:
        keys = sorted(client.keys(owner), key=lambda key: key.created_at)
    show({"keys": keys}, "\n".join(map(_describe, keys)) or "No keys.", as_json)


@commands.command()
def revoke(
    key_id: Annotated[str, typer.Argument(metavar="ID", help="As `everwas keys list` shows it.")],
) -> None:
    """Refuse a key from now on. Its owner's data stays."""
    with open_client() as client:
        client.revoke_key(key_id)
    say(f"Revoked {key_id}.")


def _describe(key: Key) -> str:
    notes = [
        key.scopes and f"scopes {', '.join(key.scopes)}",
        key.read_only and "read-only",
        key.scope_required and "scope required",
        key.revoked_at and f"revoked {format_day(key.revoked_at)}",
    ]
    return "  ".join([key.id, f"owner {key.owner}", f"name {key.name}", *(note for note in notes if note)])
