"""`everwas ingest`."""

from typing import Annotated

import typer

from everwas_pipelines.readers.results import DateOrder, RowOptions
from everwas_services.cli import importing
from everwas_services.cli.options import OneScope, open_client, scope_or_workspace

_ROWS = "Rows of CSV, JSON and workbooks"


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

    options = documents_ingest.Options(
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
        report = documents_ingest.ingest(client, options)
    if report.failed:
        raise typer.Exit(1)
