"""`everwas search`, `ask` and `feedback`."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Annotated, Literal, cast

import typer

from everwas import Client, Record, SearchReply
from everwas.days import machine_offset
from everwas.models.search import Hit, PathStep
from everwas.text import one_line
from everwas_pipelines.pack import history_notes, marked_text, source_line
from everwas_pipelines.text.sentences import Span, sentence_spans
from everwas_services.cli.options import (
    AsOf,
    DryRun,
    IncludeRetired,
    KnownAt,
    OptionGroup,
    open_client,
    with_option_group,
)
from everwas_services.cli.output import (
    AsJson,
    fetch_records,
    indented,
    notice_if_slow,
    say,
    show,
    show_json,
    warn_degraded,
    warn_unknown_names,
)
from everwas_vectors.terms import count_terms, query_terms

_RERANKING_NOTICE = "Waiting for the reranking model. The service loads it on first use, which can take a minute."
# The first use may also have to download it.
_RERANKING_SECONDS = 1800
_MEMORIES_PANEL = "Only memories"
_FACTS_SHOWN = 10

EXCERPT_CHARACTERS = 600
"""A text this short is shown whole."""

# A sentence that runs on is cut between words, or anywhere if it has none.
_PIECE = re.compile(r"\S.{0,200}(?=\s|$)|\S.{0,200}")
_CENTRES_TRIED = 20

Question = Annotated[str, typer.Argument(metavar="QUERY", help="A question, or some words.")]


@dataclass(frozen=True)
class SearchOptions(OptionGroup):
    """What `search` and `ask` both take."""

    scope: Annotated[
        list[str] | None, typer.Option(metavar="SCOPE", help="Repeatable. By default, all that the key may read.")
    ] = None
    limit: Annotated[int, typer.Option(metavar="N", help="The most hits.")] = 10
    hops: Annotated[int, typer.Option(metavar="N", help="How far to walk the graph, from 0 to 3.")] = 1
    types: Annotated[
        list[str] | None, typer.Option("--type", metavar="TYPE", help="memory, message or chunk. Repeatable.")
    ] = None
    collection: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only this collection. Repeatable."),
    ] = None
    session: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only this chat session. Repeatable."),
    ] = None
    tags: Annotated[
        list[str] | None, typer.Option("--tag", metavar="TAG", help="A tag that hits must have. Repeatable.")
    ] = None
    since: Annotated[str | None, typer.Option(metavar="DATE", help="The earliest date, as ISO 8601.")] = None
    until: Annotated[str | None, typer.Option(metavar="DATE", help="The first date to leave out.")] = None
    recent: Annotated[bool, typer.Option("--recent", help="Only the last 30 days.")] = False
    kinds: Annotated[
        list[str] | None,
        typer.Option(
            "--kind", metavar="KIND", help="Such as fact or decision. Repeatable.", rich_help_panel=_MEMORIES_PANEL
        ),
    ] = None
    category: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="In this category. Repeatable.", rich_help_panel=_MEMORIES_PANEL),
    ] = None
    min_importance: Annotated[
        int | None, typer.Option(metavar="N", help="From 1 to 5.", rich_help_panel=_MEMORIES_PANEL)
    ] = None
    min_confidence: Annotated[
        float | None, typer.Option(metavar="SHARE", help="From 0 to 1.", rich_help_panel=_MEMORIES_PANEL)
    ] = None
    as_of: AsOf = None
    known_at: KnownAt = None
    include_retired: IncludeRetired = False
    rerank: Annotated[bool, typer.Option("--rerank", help="Reorder with a cross-encoder. Slower.")] = False


@with_option_group
def search(
    query: Question,
    options: SearchOptions,
    explain: Annotated[bool, typer.Option("--explain", help="Show each hit's ranks and path.")] = False,
    full: Annotated[
        bool, typer.Option("--full", help="Show long texts whole, not only the part that matches.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Search memories, messages and documents."""
    with _open_client(options.rerank) as client:
        with notice_if_slow(_RERANKING_NOTICE) if options.rerank else nullcontext():
            reply = client.search(query, explain=explain, **options.given())
        _warn_if_mistyped(client, reply, options.scope or [], options.collection or [])
        if as_json:
            show_json(reply)
        else:
            successor_ids = [id for hit in reply.hits for id in _successor_ids(hit)]
            successors = fetch_records(client, successor_ids, options.known_at)
            show_search(reply, ranks=explain, full=full, successors=successors)


@with_option_group
def ask(
    query: Question,
    options: SearchOptions,
    max_tokens: Annotated[int, typer.Option(metavar="N", help="The budget for the evidence.")] = 2000,
    as_json: AsJson = False,
) -> None:
    """Have the LLM answer from what a search finds. With no LLM, show the best evidence."""
    with _open_client(options.rerank) as client:
        with notice_if_slow(_RERANKING_NOTICE) if options.rerank else nullcontext():
            reply = client.ask(query, max_tokens=max_tokens, **options.given())
        _warn_if_mistyped(client, reply.pack, options.scope or [], options.collection or [])
    if as_json:
        show_json(reply)
        return
    warn_degraded(reply.pack.degraded)
    if reply.answer is None:
        say("Nothing found.")
        return
    if reply.notice:
        say(one_line(reply.notice, 1000), error=True)
    say(indented(reply.answer))
    cited = [(number, hit) for number, hit in enumerate(reply.pack.hits, 1) if hit.id in reply.citations]
    if cited:
        say("\nSources:\n" + "\n".join(f"{number}. {_heading(hit)}" for number, hit in cited))


def feedback(
    verdict: Annotated[str, typer.Argument(metavar="VERDICT", help="good or bad.")],
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="ID...", help="By default, the hits of this key's last search.")
    ] = None,
    search: Annotated[str | None, typer.Option(metavar="ID", help="A search, by the id in its reply.")] = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Say that a search's hits, or some records, were good or bad. Later searches rank them higher or lower."""
    with open_client() as client:
        reply = client.feedback(cast(Literal["good", "bad"], verdict), ids or None, search=search, dry_run=dry_run)
    lines = [
        f"[{rating.id}] strength {rating.strength:.2f}{'' if rating.counted else ', already said today'}: {rating.text}"
        for rating in reply.ratings
    ]
    if not lines:
        lines.append("That search had no hits.")
    if dry_run:
        lines.append("Dry run: nothing changed.")
    show(reply, "\n".join(lines), as_json)


def show_search(
    reply: SearchReply, *, ranks: bool = False, full: bool = False, successors: Mapping[str, Record] | None = None
) -> None:
    """Print the hits, facts and related memories. `successors` are the records that replaced hits, by id."""

    def quoted(text: str) -> str:
        return indented(text if full else excerpt(text, reply.query))

    warn_degraded(reply.degraded)
    if not reply.hits:
        say("Nothing found.")
    for number, hit in enumerate(reply.hits, 1):
        say(f"{number}. {_heading(hit)}")
        say(quoted(marked_text(hit, machine_offset())))
        for note in _notes(hit, successors or {}, ranks):
            say(f"   {note}")
    facts = list(dict.fromkeys(f"{fact.subject} {fact.predicate} {fact.object}" for fact in reply.relations))
    if facts:
        say("\nFacts:\n" + "\n".join(f"   {one_line(fact)}" for fact in facts[:_FACTS_SHOWN]))
    if reply.memories:
        say("\nRelated memories:\n" + "\n".join(quoted(memory.text) for memory in reply.memories))


def excerpt(text: str, query: str) -> str:
    """Return the run of sentences that best matches the query, or with no match the text's beginning."""
    if len(text) <= EXCERPT_CHARACTERS or text.isspace():
        return text
    pieces = [piece.span() for span in sentence_spans(text, lines=True) for piece in _PIECE.finditer(text, *span)]
    piece_terms = [count_terms(text[start:end]) for start, end in pieces]
    pieces_by_word = [
        {index for index, terms in enumerate(piece_terms) if not word.keys().isdisjoint(terms)}
        for word in query_terms(query)
    ]

    def score(run: range) -> float:
        """A word counts by its share of the pieces that hold it, so a rare one outweighs a common one."""
        return sum(math.sqrt(len(holders.intersection(run)) / len(holders)) for holders in pieces_by_word if holders)

    centres = sorted(range(len(pieces)), key=lambda index: -score(range(index, index + 1)))[:_CENTRES_TRIED]
    best = max((_run_around(centre, pieces) for centre in centres), key=score)
    start = pieces[best[0]][0]
    end = pieces[best[-1]][1]
    before = "… " if best.start else ""
    after = " …" if best.stop < len(pieces) else ""
    return before + text[start:end] + after


def _open_client(rerank: bool) -> Client:
    return open_client(timeout=_RERANKING_SECONDS) if rerank else open_client()


def _warn_if_mistyped(client: Client, reply: SearchReply, scopes: list[str], collections: list[str]) -> None:
    if set(scopes) - {hit.scope for hit in reply.hits} or set(collections) - {hit.collection for hit in reply.hits}:
        warn_unknown_names(client, scopes, collections)


def _heading(hit: Hit) -> str:
    """Say where a hit is from. A memory always shows its own id, which is what the other commands take."""
    if hit.type == "memory":
        names = [hit.source_id, hit.id]
    elif hit.type == "code":
        names = []
    else:
        names = [hit.source_id or hit.id]
    source = source_line(hit, machine_offset(hit.valid_from))
    return "  ".join([source, *(f"[{one_line(name)}]" for name in names if name)])


def _notes(hit: Hit, successors: Mapping[str, Record], ranks: bool) -> Iterator[str]:
    """Yield what replaced a hit, what it replaced, and how it was found."""
    yield from history_notes(hit, machine_offset())
    for id in _successor_ids(hit):
        text = f": {one_line(successors[id].text)}" if id in successors else ""
        yield f"{'replaced' if hit.valid_to else 'outdated'} by [{id}]{text}"
    if hit.explanation and hit.explanation.path:
        yield f"path: {_describe_path(hit.explanation.path)}"
    if hit.explanation and ranks:
        places = ", ".join(f"{channel} {rank}" for channel, rank in hit.explanation.ranks.items())
        yield f"score {hit.score:.3f}; ranks: {places or 'none, but beside a hit'}"


def _successor_ids(hit: Hit) -> list[str]:
    """Return the ids of the records that replace a hit, or end one of its facts. The hit lacks their words."""
    ids = [hit.superseded_by] if hit.valid_to else []
    ids += [each.superseded_by for each in hit.outdated if each.kind == "fact"]
    return [id for id in dict.fromkeys(ids) if id]


def _describe_path(steps: Sequence[PathStep]) -> str:
    parts = []
    for step in steps:
        if step.edge:
            parts.append(f"<-{step.edge}-" if step.backwards else f"-{step.edge}->")
        parts.append(f"({step.name})" if step.kind == "entity" else f'"{step.name}"')
    return " ".join(" ".join(parts).split())


def _run_around(centre: int, pieces: Sequence[Span]) -> range:
    """As many pieces as fit. An answer more often follows the words asked for, so it grows faster that way."""

    def fits(first: int, last: int) -> bool:
        return first >= 0 and last < len(pieces) and pieces[last][1] - pieces[first][0] <= EXCERPT_CHARACTERS

    first = last = centre
    while fits(first, last + 1) or fits(first - 1, last):
        if fits(first, last + 1):
            last += 1
        if fits(first - 1, last):
            first -= 1
        if fits(first, last + 1):
            last += 1
    return range(first, last + 1)
