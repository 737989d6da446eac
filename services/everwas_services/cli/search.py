"""`everwas search` and `everwas status`."""

from typing import Annotated, cast

import typer

from everwas import Client
from everwas._models.base import RecordType
from everwas_services.cli.output import AsJson, say, show_json, show_search


def search(
    query: str,
    scope: Annotated[list[str] | None, typer.Option(help="Repeatable. By default, all that the key may read.")] = None,
    limit: Annotated[int, typer.Option(help="The most hits to show.")] = 10,
    hops: Annotated[int, typer.Option(help="How far to walk the graph, from 0 to 3.")] = 1,
    types: Annotated[list[str] | None, typer.Option("--type", help="memory, message or chunk. Repeatable.")] = None,
    collection: Annotated[list[str] | None, typer.Option(help="Repeatable.")] = None,
    session: Annotated[list[str] | None, typer.Option(help="Repeatable.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="A tag that hits must have. Repeatable.")] = None,
    since: Annotated[str | None, typer.Option(help="The earliest date, as ISO 8601.")] = None,
    until: Annotated[str | None, typer.Option(help="The first date to leave out.")] = None,
    rerank: Annotated[bool, typer.Option("--rerank", help="Reorder with a cross-encoder. Slower.")] = False,
    explain: Annotated[bool, typer.Option("--explain", help="Show each hit's ranks and path.")] = False,
    as_json: AsJson = False,
) -> None:
    """Search memories, messages and documents."""
    with Client() as client:
        reply = client.search(
            query,
            scope=scope,
            limit=limit,
            hops=hops,
            types=cast(list[RecordType] | None, types),
            collection=collection,
            session=session,
            tags=tag,
            since=since,
            until=until,
            rerank=rerank,
            explain=explain,
        )
    if as_json:
        show_json(reply)
    else:
        show_search(reply, ranks=explain)


def status(
    scope: Annotated[str | None, typer.Option(help="By default, all that the key may read.")] = None,
    retry: Annotated[bool, typer.Option("--retry", help="First try failed work again.")] = False,
    as_json: AsJson = False,
) -> None:
    """Count what is stored, and the work that is pending or has failed."""
    with Client() as client:
        if retry:
            client.retry(scope)
        state = client.status(scope)
    if as_json:
        show_json(state)
        return
    for name, count in state.model_dump(exclude={"errors"}).items():
        say(f"{name:9}{'unknown' if count is None else count}")
    for error in state.errors:
        say(f"error    {error}")
