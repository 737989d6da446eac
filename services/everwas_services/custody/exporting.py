"""Exports and backups, as streams of lines."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import get_args

from everwas.models.maintenance import ExportKind
from everwas_graph import exporting
from everwas_graph.exporting import Item, Pages
from everwas_graph.handles import Reader, Tenant
from everwas_graph.instance import Owners
from everwas_pipelines.exports import FOOTER, FORMAT, HEADER
from everwas_pipelines.exports.writing import line
from everwas_services.status import VERSION
from everwas_services.telemetry.operations import operation
from everwas_services.upkeep.rounds import scopes_of

_EVERYTHING: tuple[ExportKind, ...] = get_args(ExportKind)
_RECORDS = {"memories": "memory", "documents": "chunk", "sessions": "message"}
_PIECE, _HELD_IN_MEMORY = 2**18, 2**24


def export(tenant: Tenant, scope: str | None, kind: ExportKind | None, scratch: Path) -> Iterator[bytes]:
    """A key that may not do this is refused before the first piece is asked for."""
    return _file({"kind": kind} if kind else {}, _owned(tenant, tenant.reader(scope), kind, scratch))


def backup(owners: Owners, scratch: Path, *, managed: bool = False) -> Iterator[bytes]:
    """A `managed` one is the service's own, from which nothing that is erased later can be restored."""

    def pieces() -> Iterator[bytes]:
        yield from _lines(owners.shared())
        for name in owners.names():
            yield from _lines([("owner", {"name": name}), *owners.belongings(name)])
            yield from _owned(tenant := owners.tenant(name), tenant.by_id(), None, scratch)

    return _file({"backup": True} | ({"managed": True} if managed else {}), pieces())


def _file(header: Mapping[str, object], pieces: Iterable[bytes]) -> Iterator[bytes]:
    yield line(HEADER, {"format": FORMAT, "version": VERSION, "made_at": datetime.now(UTC), **header})
    lines, held = 2, bytearray()
    for piece in pieces:
        lines += piece.count(b"\n")
        held += piece
        if len(held) >= _PIECE:
            yield bytes(held)
            held.clear()
    yield bytes(held) + line(FOOTER, {"lines": lines})


def _owned(tenant: Tenant, within: Reader, kind: ExportKind | None, scratch: Path) -> Iterator[bytes]:
    for scope in scopes_of(within):
        yield from _scope(tenant.reader(scope), [kind] if kind else _EVERYTHING, scratch)


def _scope(reader: Reader, kinds: Sequence[ExportKind], scratch: Path) -> Iterator[bytes]:
    whole, pages = len(kinds) > 1, partial(_pages, reader, scratch)
    if not (scope := exporting.few(reader, "scope")):
        return
    yield from _lines([*scope, *(exporting.few(reader, "usage") if whole else ())])
    if "documents" in kinds:
        yield from pages("document")
    if "sessions" in kinds:
        yield from pages("session")
        yield from _lines(exporting.speakers(reader))
        yield from _lines(exporting.few(reader, "note"))
    # After sessions, so that none counts as distilled while its memories are missing.
    if "memories" in kinds:
        yield from _lines(exporting.few(reader, "category"))
        yield from pages("memory")
    for repository in exporting.few(reader, "repository") if "code" in kinds else ():
        yield line(*repository)
        yield from pages("file", repository[1]["id"])
    # Last, so that every entity which a record names is among them.
    yield from _lines(exporting.entities(reader, None if whole else [_RECORDS.get(each, "") for each in kinds]))


def _pages(reader: Reader, scratch: Path, kind: str, repository: str | None = None) -> Iterator[bytes]:
    """Writers wait while a page is read, and not while it is sent."""
    pages = Pages(reader, kind, repository)
    while not pages.done:
        with SpooledTemporaryFile(_HELD_IN_MEMORY, dir=str(scratch)) as page:
            with operation("export.page"), reader.still():
                for each in _lines(pages.next()):
                    page.write(each)
            page.seek(0)
            yield from iter(partial(page.read, _PIECE), b"")


def _lines(items: Iterable[Item]) -> Iterator[bytes]:
    return (line(*each) for each in items)
