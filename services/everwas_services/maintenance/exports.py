"""Exports and backups as streams of lines, and taking out of them what has been erased since."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile

from everwas.models.maintenance import ExportKind
from everwas_graph import nodes, scopes
from everwas_graph.handles import Reader, Tenant
from everwas_graph.maintenance.erasure_log import Erasure, erasure_key
from everwas_graph.maintenance.exports import Line, Pages, kinds_in, read_one
from everwas_graph.maintenance.instance import Owners
from everwas_graph.nodes import NodeKind
from everwas_services.maintenance.export_format import FOOTER, FORMAT, HEADER, OWNER, encode, with_link_step
from everwas_services.settings import VERSION
from everwas_services.telemetry import operation

_PIECE_BYTES = 2**18
_PAGE_BYTES_IN_MEMORY = 2**24

_EDITED_BY_ERASURES = ("memory", "session")
"""The kinds that an erasure may only change. Any other that it notes is gone."""


def export(tenant: Tenant, scope: str | None, section: ExportKind | None, scratch: Path) -> Iterator[bytes]:
    """Return the pieces of an export. A key that may not do this is refused before the first is asked for."""
    pieces = _scopes(tenant, tenant.reader(scope), section, scratch)
    return _with_header_and_footer({"kind": section} if section else {}, pieces)


def backup(owners: Owners, scratch: Path, *, managed: bool = False) -> Iterator[bytes]:
    """Return the pieces of a backup. From a `managed` one, the service's own, nothing erased later is restored."""

    def pieces() -> Iterator[bytes]:
        yield from map(encode, owners.instance_lines())
        for name in owners.names():
            yield from map(encode, [Line(OWNER.name, {"name": name}), *owners.belongings(name)])
            tenant = owners.tenant(name)
            yield from _scopes(tenant, tenant.by_id(), None, scratch)

    return _with_header_and_footer({"backup": True} | ({"managed": True} if managed else {}), pieces())


class Scrubber:
    """The change that takes erasures out of one file. What an erasure only changed is given as it now is."""

    def __init__(self, owners: Owners, erasures: Sequence[Erasure], made_at: datetime, owner: str = "") -> None:
        """Only the erasures since the file was made count. `owner` is that of an export: a backup names its own."""
        self.erased_keys = {key for erasure in erasures if erasure.at >= made_at for key in erasure.keys}
        self.changed = False
        self.scopes_left = 0
        self._owners = owners
        self._owner = owner
        self._top_level = {kind.name: kind for kind in nodes.top_level()}
        self._parts = {path[-1].name for path in nodes.paths() if len(path) > 1}
        self._owner_erased = False
        self._scope_erased = False
        self._node_erased = False

    def __call__(self, line: Line) -> Iterable[Line] | None:
        if line.kind == OWNER.name:
            self._owner = line.fields["name"]
            self._owner_erased = self._is_erased()
            self._scope_erased = False
        elif line.kind == "scope":
            self._scope_erased = self._is_erased("scope", line.fields["scope"])
            self.scopes_left += not self._scope_erased
        if line.kind not in self._parts:
            has_id = line.kind in self._top_level and "id" in line.fields
            self._node_erased = has_id and self._is_erased(line.fields["id"])
        all_erased = self._owner_erased or self._scope_erased
        if not (all_erased or self._node_erased):
            return None
        self.changed = True
        return self._current_lines(line) if line.kind in _EDITED_BY_ERASURES and not all_erased else []

    def _is_erased(self, *thing: str) -> bool:
        return erasure_key(self._owner, *thing) in self.erased_keys

    def _current_lines(self, line: Line) -> list[Line]:
        reader = self._owners.tenant(self._owner).reader(line.fields["scope"])
        with reader.block_writes():
            lines = read_one(reader, self._top_level[line.kind], line.fields["id"])
        # The file may lack the entities that they name now.
        return [with_link_step(each) for each in lines]


def _with_header_and_footer(header: Mapping[str, object], pieces: Iterable[bytes]) -> Iterator[bytes]:
    yield encode(Line(HEADER, {"format": FORMAT, "version": VERSION, "made_at": datetime.now(UTC), **header}))
    line_count = 2
    buffer = bytearray()
    for piece in pieces:
        line_count += piece.count(b"\n")
        buffer += piece
        if len(buffer) >= _PIECE_BYTES:
            yield bytes(buffer)
            buffer.clear()
    yield bytes(buffer) + encode(Line(FOOTER, {"lines": line_count}))


def _scopes(tenant: Tenant, within: Reader, section: ExportKind | None, scratch: Path) -> Iterator[bytes]:
    for scope in scopes.scope_names(within):
        reader = tenant.reader(scope)
        # The scope may have been erased meanwhile.
        if heading := list(Pages(reader, nodes.SCOPE).next()):
            yield from map(encode, heading)
            for kind in kinds_in(section):
                yield from _pages(reader, kind, section, scratch)


def _pages(reader: Reader, kind: NodeKind, section: ExportKind | None, scratch: Path) -> Iterator[bytes]:
    """Writers wait while a page of nodes with parts is read, and not while it is sent."""
    pages = Pages(reader, kind, section)
    while not pages.done:
        with SpooledTemporaryFile(_PAGE_BYTES_IN_MEMORY, dir=str(scratch)) as page:
            with operation("export.page"), reader.block_writes() if nodes.parts_of(kind) else nullcontext():
                for line in pages.next():
                    page.write(encode(line))
            page.seek(0)
            yield from iter(partial(page.read, _PIECE_BYTES), b"")
