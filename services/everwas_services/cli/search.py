"""`everwas search` and `everwas status`."""

from contextlib import nullcontext
from typing import Annotated, cast

import typer

from everwas import Client
from everwas._models.base import RecordType
from everwas_services.cli.names import note_unknown
from everwas_services.cli.output import AsJson, if_slow, say, show_json, show_search

_RERANKING = "Waiting for the reranking model. The service loads it on first use, which can take a minute."
# The first use may also have to download it.
_RERANKING_SECONDS = 1800


def search(
    query: Annotated[str, typer.Argument(metavar="QUERY", help="A question, or some words.")],
    scope: Annotated[
        list[str] | None, typer.Option(metavar="SCOPE", help="Repeatable. By default, all that the key may read.")
    ] = None,
    limit: Annotated[int, typer.Option(metavar="N", help="The most hits to show.")] = 10,
    hops: Annotated[int, typer.Option(metavar="N", help="How far to walk the graph, from 0 to 3.")] = 1,
    types: Annotated[
        list[str] | None, typer.Option("--type", metavar="TYPE", help="memory, message or chunk. Repeatable.")
    ] = None,
    collection: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this collection. Repeatable.")
    ] = None,
    session: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this chat session. Repeatable.")
    ] = None,
    tag: Annotated[list[str] | None, typer.Option(metavar="TAG", help="A tag that hits must have. Repeatable.")] = None,
    since: Annotated[str | None, typer.Option(metavar="DATE", help="The earliest date, as ISO 8601.")] = None,
    until: Annotated[str | None, typer.Option(metavar="DATE", help="The first date to leave out.")] = None,
    rerank: Annotated[bool, typer.Option("--rerank", help="Reorder with a cross-encoder. Slower.")] = False,
    explain: Annotated[bool, typer.Option("--explain", help="Show each hit's ranks and path.")] = False,
    full: Annotated[
        bool, typer.Option("--full", help="Show long texts whole, not only the part that matches.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Search memories, messages and documents."""
    with Client(timeout=_RERANKING_SECONDS) if rerank else Client() as client:
        with if_slow(_RERANKING) if rerank else nullcontext():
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
        scopes, collections = scope or [], collection or []
        if set(scopes) - {hit.scope for hit in reply.hits} or set(collections) - {hit.collection for hit in reply.hits}:
            note_unknown(client, scopes, collections)
    if as_json:
        show_json(reply)
    else:
        show_search(reply, ranks=explain, full=full)


def status(
    scope: Annotated[str | None, typer.Option(metavar="SCOPE", help="By default, all that the key may read.")] = None,
    retry: Annotated[bool, typer.Option("--retry", help="First try failed work again.")] = False,
    as_json: AsJson = False,
) -> None:
    """Count what is stored, and the work that is pending or has failed."""
    with Client() as client:
        if retry:
            client.retry(scope)
        state = client.status(scope)
        if scope and not state.records:
            note_unknown(client, [scope])
    if as_json:
        show_json(state)
        return
    for name, count in state.model_dump(exclude={"errors"}).items():
        say(f"{name:9}{'unknown' if count is None else count}")
    for error in state.errors:
        say(f"error    {error}")
