"""`everwas ingest` and `everwas documents`."""

import re
from contextlib import suppress
from typing import Annotated

import typer

from everwas import Client, DocumentSummary, InvalidInput, NotFound
from everwas.days import local_day
from everwas.text import one_line
from everwas_pipelines.readers.results import DateOrder, RowOptions
from everwas_services.cli import importing, options
from everwas_services.cli.options import OneScope, open_client, scope_or_workspace
from everwas_services.cli.output import AsJson, format_day, show, show_list

_ROWS = "Rows of CSV, JSON and workbooks"

DocumentName = Annotated[str, typer.Argument(metavar="DOCUMENT", help="Its id or its source id, such as a path.")]
Collection = Annotated[str | None, typer.Option(metavar="NAME", help="Only this collection.")]

commands = typer.Typer(help="List documents, and retire those that are outdated.", no_args_is_help=True)


def ingest(
    paths: Annotated[list[str], typer.Argument(metavar="PATH", help="Files, folders or quoted globs.")],
    scope: OneScope = None,
    collection: Annotated[str | None, typer.Option(metavar="NAME", help="By default, the name of each folder.")] = None,
    include: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Read only files that match. Repeatable.")
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Leave out files that match. Repeatable.")
    ] = None,
    tag: Annotated[
        list[str] | None, typer.Option(metavar="TAG", help="Add this tag to each document. Repeatable.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List what would change, and stop.")] = False,
    prune: Annotated[bool, typer.Option("--prune", help="Delete documents whose file or row is gone.")] = False,
    text_column: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column that holds a row's text.", rich_help_panel=_ROWS)
    ] = None,
    id_column: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column that identifies a row.", rich_help_panel=_ROWS)
    ] = None,
    date_order: Annotated[
        DateOrder | None,
        typer.Option(metavar="dmy|mdy", help="How to read a date such as 01/02/2024.", rich_help_panel=_ROWS),
    ] = None,
) -> None:
    """Store text, HTML, PDF, Office, mail, CSV and JSON files. Run again, it skips what is done."""
    with importing():
        from everwas_services.documents import ingest as documents_ingest

    chosen = documents_ingest.Options(
        paths,
        scope=scope_or_workspace(scope),
        collection=collection,
        include=include or (),
        exclude=exclude or (),
        tags=tag or (),
        rows=RowOptions(text_column, id_column, date_order),
        dry_run=dry_run,
        prune=prune,
    )
    with open_client() as client:
        report = documents_ingest.ingest(client, chosen)
    if report.failed:
        raise typer.Exit(1)


@commands.command("list")
def list_documents(
    scope: options.AnyScope = None, collection: Collection = None, limit: options.Limit = 50, as_json: AsJson = False
) -> None:
    """List documents, with their dates and statuses."""
    with open_client() as client:
        show_list("documents", client.documents(scope=scope, collection=collection), _describe, as_json, limit)


@commands.command()
def retire(
    document: DocumentName,
    by: Annotated[str | None, typer.Option(metavar="DOCUMENT", help="The document that replaces it.")] = None,
    at: Annotated[str | None, typer.Option(metavar="DATE", help="By default, its successor's date, or now.")] = None,
    reason: options.Reason = None,
    scope: options.AnyScope = None,
    collection: Collection = None,
    as_json: AsJson = False,
) -> None:
    """Mark a document as outdated. Its passages then rank lower, and say so."""
    with open_client() as client:
        found = _find(client, document, scope, collection)
        successor = _find(client, by, found.scope, None, prefer=found.collection).id if by else None
        retired = client.retire_document(found.id, by=successor, at=at, reason=reason)
    show(retired, f"Retired {_describe(retired)}", as_json)


@commands.command()
def reinstate(
    document: DocumentName, scope: options.AnyScope = None, collection: Collection = None, as_json: AsJson = False
) -> None:
    """Make a retired document current again, whatever retired it."""
    with open_client() as client:
        current = client.reinstate_document(_find(client, document, scope, collection).id)
    show(current, f"Reinstated {_describe(current)}", as_json)


def _find(client: Client, name: str, scope: str | None, collection: str | None, prefer: str = "") -> DocumentSummary:
    """The document with this id or source id. `prefer` is the collection that settles a tie."""
    if re.fullmatch("[0-9a-f]{24}", name):
        with suppress(NotFound):
            return client.document(name)
    found = [each for each in client.documents(scope=scope, collection=collection) if each.source_id == name]
    found = [each for each in found if each.collection == prefer] or found
    if not found:
        raise NotFound(f"No document has the id or source id {name!r}. `everwas documents list` shows them.")
    if len(found) > 1:
        places = ", ".join(f"{each.id} in {each.scope}/{each.collection}" for each in found[:5])
        raise InvalidInput(f"{len(found)} documents are named {name!r}: {places}. Give the id of one.")
    return found[0]


def _describe(document: DocumentSummary) -> str:
    notes = [
        document.occurred_at and str(local_day(document.occurred_at, document.utc_offset)),
        document.status,
        document.valid_to and f"outdated from {format_day(document.valid_to)}",
        document.superseded_by and f"replaced by [{document.superseded_by}]",
    ]
    name = one_line(f"{document.collection}/{document.source_id}", 300)
    return "  ".join(filter(None, [f"[{document.id}] {name}", ", ".join(note for note in notes if note)]))
