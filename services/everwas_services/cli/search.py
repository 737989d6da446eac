"""`everwas search` and `everwas ask`."""

from contextlib import nullcontext
from typing import Annotated, cast

import typer

from everwas import Client, SearchReply
from everwas.models.base import Kind, RecordType
from everwas_pipelines.pack import one_line
from everwas_services.cli.names import note_unknown
from everwas_services.cli.options import AsOf, IncludeRetired, KnownAt
from everwas_services.cli.output import (
    AsJson,
    hit_heading,
    if_slow,
    indented,
    say,
    show_json,
    show_search,
    successor_ids,
)
from everwas_services.cli.records import look_up

_RERANKING = "Waiting for the reranking model. The service loads it on first use, which can take a minute."
# The first use may also have to download it.
_RERANKING_SECONDS = 1800
_MEMORIES = "Only memories"

Question = Annotated[str, typer.Argument(metavar="QUERY", help="A question, or some words.")]
Scopes = Annotated[
    list[str] | None, typer.Option(metavar="SCOPE", help="Repeatable. By default, all that the key may read.")
]
Hits = Annotated[int, typer.Option(metavar="N", help="The most hits.")]
Hops = Annotated[int, typer.Option(metavar="N", help="How far to walk the graph, from 0 to 3.")]
Types = Annotated[
    list[str] | None, typer.Option("--type", metavar="TYPE", help="memory, message or chunk. Repeatable.")
]
Collections = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this collection. Repeatable.")]
Sessions = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this chat session. Repeatable.")]
Tags = Annotated[list[str] | None, typer.Option(metavar="TAG", help="A tag that hits must have. Repeatable.")]
Since = Annotated[str | None, typer.Option(metavar="DATE", help="The earliest date, as ISO 8601.")]
Until = Annotated[str | None, typer.Option(metavar="DATE", help="The first date to leave out.")]
Recent = Annotated[bool, typer.Option("--recent", help="Only the last 30 days.")]
Kinds = Annotated[
    list[str] | None,
    typer.Option("--kind", metavar="KIND", help="Such as fact or decision. Repeatable.", rich_help_panel=_MEMORIES),
]
Categories = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="In this category. Repeatable.", rich_help_panel=_MEMORIES)
]
MinImportance = Annotated[int | None, typer.Option(metavar="N", help="From 1 to 5.", rich_help_panel=_MEMORIES)]
MinConfidence = Annotated[float | None, typer.Option(metavar="SHARE", help="From 0 to 1.", rich_help_panel=_MEMORIES)]
Rerank = Annotated[bool, typer.Option("--rerank", help="Reorder with a cross-encoder. Slower.")]


def search(
    query: Question,
    scope: Scopes = None,
    limit: Hits = 10,
    hops: Hops = 1,
    types: Types = None,
    collection: Collections = None,
    session: Sessions = None,
    tag: Tags = None,
    since: Since = None,
    until: Until = None,
    recent: Recent = False,
    kinds: Kinds = None,
    category: Categories = None,
    min_importance: MinImportance = None,
    min_confidence: MinConfidence = None,
    as_of: AsOf = None,
    known_at: KnownAt = None,
    include_retired: IncludeRetired = False,
    rerank: Rerank = False,
    explain: Annotated[bool, typer.Option("--explain", help="Show each hit's ranks and path.")] = False,
    full: Annotated[
        bool, typer.Option("--full", help="Show long texts whole, not only the part that matches.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Search memories, messages and documents."""
    with _client(rerank) as client:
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
                recent=recent,
                kinds=cast(list[Kind] | None, kinds),
                category=category,
                min_importance=min_importance,
                min_confidence=min_confidence,
                as_of=as_of,
                known_at=known_at,
                include_retired=include_retired,
                rerank=rerank,
                explain=explain,
            )
        _note_unknown(client, reply, scope or [], collection or [])
        if as_json:
            show_json(reply)
        else:
            successors = look_up(client, [id for hit in reply.hits for id in successor_ids(hit)], known_at)
            show_search(reply, ranks=explain, full=full, successors=successors)


def ask(
    query: Question,
    scope: Scopes = None,
    limit: Hits = 10,
    hops: Hops = 1,
    types: Types = None,
    collection: Collections = None,
    session: Sessions = None,
    tag: Tags = None,
    since: Since = None,
    until: Until = None,
    recent: Recent = False,
    kinds: Kinds = None,
    category: Categories = None,
    min_importance: MinImportance = None,
    min_confidence: MinConfidence = None,
    as_of: AsOf = None,
    known_at: KnownAt = None,
    include_retired: IncludeRetired = False,
    rerank: Rerank = False,
    max_tokens: Annotated[int, typer.Option(metavar="N", help="The budget for the evidence.")] = 2000,
    as_json: AsJson = False,
) -> None:
    """Have the LLM answer from what a search finds. With no LLM, show the best evidence."""
    with _client(rerank) as client:
        with if_slow(_RERANKING) if rerank else nullcontext():
            reply = client.ask(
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
                recent=recent,
                kinds=cast(list[Kind] | None, kinds),
                category=category,
                min_importance=min_importance,
                min_confidence=min_confidence,
                as_of=as_of,
                known_at=known_at,
                include_retired=include_retired,
                rerank=rerank,
                max_tokens=max_tokens,
            )
        _note_unknown(client, reply.pack, scope or [], collection or [])
    if as_json:
        show_json(reply)
        return
    if reply.pack.degraded:
        say(f"Searched without: {', '.join(reply.pack.degraded)}.", error=True)
    if reply.answer is None:
        say("Nothing found.")
        return
    if reply.notice:
        say(one_line(reply.notice, 1000), error=True)
    say(indented(reply.answer))
    if cited := [(number, hit) for number, hit in enumerate(reply.pack.hits, 1) if hit.id in reply.citations]:
        say("\nSources:\n" + "\n".join(f"{number}. {hit_heading(hit)}" for number, hit in cited))


def _client(rerank: bool) -> Client:
    return Client(timeout=_RERANKING_SECONDS) if rerank else Client()


def _note_unknown(client: Client, reply: SearchReply, scopes: list[str], collections: list[str]) -> None:
    if set(scopes) - {hit.scope for hit in reply.hits} or set(collections) - {hit.collection for hit in reply.hits}:
        note_unknown(client, scopes, collections)
