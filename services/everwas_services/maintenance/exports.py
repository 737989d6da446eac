"""Exports and backups as streams of lines, and importing and restoring them."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile, TemporaryFile
from typing import BinaryIO, cast, get_args

from pydantic import ValidationError

from everwas.errors import InvalidInput
from everwas.models.maintenance import ExportKind, Imported
from everwas_graph import jobs
from everwas_graph.handles import Reader, Tenant, Transaction, Writer
from everwas_graph.jobs import StepName
from everwas_graph.maintenance import exports
from everwas_graph.maintenance.erasure import Erasure, erasure_key
from everwas_graph.maintenance.exports import ExportItem, Pages
from everwas_graph.maintenance.instance import Owners
from everwas_pipelines.exports import FOOTER, FORMAT, HEADER
from everwas_pipelines.exports.fields import RECORDS, Fields
from everwas_pipelines.exports.lines import (
    BACKUP_ONLY,
    PART_OF,
    Export,
    Item,
    Line,
    decoded,
    line,
    redacting,
    relinked,
    rewritten,
)
from everwas_services.limits import require_disk_space
from everwas_services.maintenance.batches import scopes_of
from everwas_services.maintenance.models import ROLES, Stored
from everwas_services.records.validity import update_validity
from everwas_services.sessions.messages import reread
from everwas_services.settings import VERSION
from everwas_services.telemetry import operation

# Exports and backups, as streams of lines.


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
    if not (scope := exports.few(reader, "scope")):
        return
    yield from _lines([*scope, *(exports.few(reader, "usage") if whole else ())])
    if "documents" in kinds:
        yield from pages("document")
    if "sessions" in kinds:
        yield from pages("session")
        yield from _lines(exports.speakers(reader))
        yield from _lines(exports.few(reader, "note"))
    # After sessions, so that none counts as distilled while its memories are missing.
    if "memories" in kinds:
        yield from _lines(exports.few(reader, "category"))
        yield from pages("memory")
    for repository in exports.few(reader, "repository") if "code" in kinds else ():
        yield line(*repository)
        yield from pages("file", repository[1]["id"])
    # Last, so that every entity which a record names is among them.
    yield from _lines(exports.entities(reader, None if whole else [_RECORDS.get(each, "") for each in kinds]))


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


def _lines(items: Iterable[ExportItem]) -> Iterator[bytes]:
    return (line(*each) for each in items)


# Takes what has been erased since an export or backup was made out of its lines.


def erased_keys_since(header: Fields, erasures: Sequence[Erasure]) -> set[str]:
    """The keys of those erasures that a file with this header came before."""
    made_at = datetime.fromisoformat(header["made_at"])
    return {each for erasure in erasures if erasure.at >= made_at for each in erasure.keys}


class Scrubber:
    """The change for one file. A memory or session that an erasure only changed is given as it now is."""

    def __init__(self, owners: Owners, keys: set[str], owner: str = "") -> None:
        """`owner` is that of an export. A backup names its own."""
        self._owners, self._keys, self._owner = owners, keys, owner
        self._owner_erased = self._scope_erased = self._thing_erased = False
        self.changed = False
        self.scopes = 0
        """How many are left."""

    def __call__(self, kind: str, fields: Fields) -> Iterable[Line] | None:
        if kind == "owner":
            self._owner = fields["name"]
            self._owner_erased, self._scope_erased = self._has(), False
        elif kind == "scope":
            self._scope_erased = self._has("scope", fields["scope"])
            self.scopes += not self._scope_erased
        if is_thing := kind not in (*PART_OF, "version"):
            self._thing_erased = kind in ("memory", "session", "document", "note") and self._has(fields["id"])
        if not ((all_gone := self._owner_erased or self._scope_erased) or self._thing_erased):
            return None
        self.changed = True
        return self._current(kind, fields) if is_thing and not all_gone else ()

    def _has(self, *thing: str) -> bool:
        return erasure_key(self._owner, *thing) in self._keys

    def _current(self, kind: str, fields: Fields) -> Iterator[Line]:
        if kind not in ("memory", "session"):
            return
        reader = self._owners.tenant(self._owner).reader(fields["scope"])
        with reader.still():
            items = list(exports.Pages(reader, kind).only(fields["id"]))
        for each, stored in items:
            yield each, relinked(each, json.loads(line(each, stored))[each])


# Imports and restores. The whole file is checked first; then its things are added, then their links.


_ITEMS, _CHARACTERS = 500, 4_000_000


@operation("import")
def load(tenant: Tenant, file: BinaryIO, scope: str | None, scratch: Path, *, dry_run: bool) -> Imported:
    """With `scope`, only that one of the file's."""
    with _cleaned(file, None, scratch) as (export, redacted):
        report = _Import(export, tenant, None, scope and tenant.access.resolved(scope)).run(dry_run)
    return report.model_copy(update={"redacted": dict(redacted)})


def check_key(tenant: Tenant, scope: str | None) -> None:
    tenant.access.require_write()
    tenant.reader(scope)
    # Ids are the owner's and not a scope's, so a file could claim those that another scope is about to use.
    tenant.access.require_every_scope("An import keeps the ids in its file")


@operation("restore")
def restore(owners: Owners, file: BinaryIO, scratch: Path, *, dry_run: bool) -> Imported:
    with _cleaned(file, owners, scratch) as (export, redacted):
        report = _Import(export, None, owners, None).run(dry_run)
    return report.model_copy(update={"redacted": dict(redacted)})


@contextmanager
def _cleaned(file: BinaryIO, owners: Owners | None, scratch: Path) -> Iterator[tuple[Export, Counter[str]]]:
    """Check the file, and give a copy without secrets. The service's own backup also loses what has been erased."""
    original, redacted = Export(file, backup=owners is not None), Counter[str]()
    for item in original:
        if item.kind == "model":
            _check_choice(item.fields)
    file.seek(0)
    lines: Iterable[bytes] = file
    if owners and original.header.get("managed"):
        erasures = owners.erasures.since(datetime.fromisoformat(original.header["made_at"]))
        lines = rewritten(decoded(lines), Scrubber(owners, erased_keys_since(original.header, erasures)))
    with TemporaryFile(dir=scratch) as copy:
        for number, each in enumerate(rewritten(decoded(lines), redacting(redacted))):
            if number % _ITEMS == 0:
                require_disk_space(scratch)
            copy.write(each)
        yield Export(copy, backup=owners is not None), redacted


def _check_choice(fields: Fields) -> None:
    try:
        provider = Stored.model_validate_json(fields["choice"]).choice.provider
    except ValidationError:
        provider = None
    if fields["role"] not in ROLES or provider not in ROLES[fields["role"]].providers:
        raise InvalidInput("A `model` line is not a choice of model that the admin could make. Nothing was changed.")


class _Import:
    def __init__(self, export: Export, tenant: Tenant | None, owners: Owners | None, only: str | None) -> None:
        self._export, self._tenant, self._owners, self._only = export, tenant, owners, only
        self._counts = defaultdict[str, Counter[str]](Counter)
        self._differing: set[tuple[str, str, object]] = set()

    def run(self, dry_run: bool) -> Imported:
        held = Counter(item.kind for item in self._items())
        if self._only and not held["scope"]:
            raise InvalidInput(f"The file has no scope {self._only!r}. An import cannot rename one.")
        scopes = held.pop("scope", 0)
        if dry_run:
            self._counts["added"] = held
        else:
            for writer, batch in self._batches(self._belongings_added()):
                self._note(writer, writer.transaction(partial(self._add, batch)))
            self._each_batch(self._link)
            self._each_batch(self._finish)
        return Imported.model_validate(
            {"dry_run": dry_run, "format": self._export.format, "scopes": scopes, **self._counts}
        )

    def _items(self) -> Iterable[Item]:
        return (each for each in self._export if self._only in (None, each.fields.get("scope")))

    def _belongings_added(self) -> Iterator[Item]:
        owner = ""
        for item in self._items():
            owner = item.fields["name"] if item.kind == "owner" else owner
            if self._owners and item.kind in BACKUP_ONLY:
                self._counts["added" if self._owners.add(owner, item.kind, item.fields) else "unchanged"][
                    item.kind
                ] += 1
            yield item

    def _batches(self, items: Iterable[Item]) -> Iterator[tuple[Writer, list[Item]]]:
        tenant, writer, batch, size = self._tenant, None, list[Item](), 0
        for item in items:
            if writer and batch and (item.kind in ("owner", "scope") or len(batch) == _ITEMS or size > _CHARACTERS):
                yield writer, batch
                batch, size = [], 0
            if item.kind == "owner" and self._owners:
                tenant = self._owners.tenant(item.fields["name"])
            elif item.kind not in BACKUP_ONLY:
                if item.kind == "scope":
                    writer = cast(Tenant, tenant).writer(item.fields["scope"], exact=True)
                batch.append(item)
                size += sum(
                    len(each) * (1 if isinstance(each, str) else 200)
                    for each in item.fields.values()
                    if isinstance(each, str | list)
                )
        if writer and batch:
            yield writer, batch

    def _each_batch(self, work: Callable[[Sequence[Item], Transaction], None]) -> None:
        wanted = (each for each in self._items() if each.kind in ("owner", "scope", "session", *RECORDS))
        for writer, batch in self._batches(wanted):
            writer.transaction(partial(work, batch))

    def _add(self, batch: Sequence[Item], tx: Transaction) -> list[tuple[Item, exports.Outcome]]:
        """The parts of a thing that is here in another state are left out with it."""
        by_kind, outcomes = defaultdict[str, dict[object, Item]](dict), list[tuple[Item, exports.Outcome]]()
        for item in batch:
            kind = (
                "document version" if item.kind == "version" and item.of and item.of.kind == "document" else item.kind
            )
            by_kind[kind].setdefault(_identity(item), item)
        for item in by_kind["scope"].values():
            exports.add_scope(tx, item.fields)
        for kind in (*exports.ADD_THINGS, *exports.PARTS):
            differing = {_place(tx.owner, each) for each, outcome in outcomes if outcome == "differing"}
            items = [e for e in by_kind[kind].values() if not (e.of and self._differs(tx, e, differing))]
            if items:
                found = exports.add(tx, kind, [(each.of and _key(each.of), each.fields) for each in items])
                outcomes += zip(items, found, strict=False)
        return outcomes

    def _note(self, writer: Writer, outcomes: Iterable[tuple[Item, exports.Outcome]]) -> None:
        for item, outcome in outcomes:
            self._counts[outcome][item.kind] += 1
            if outcome == "differing" and not item.of:
                self._differing.add(_place(writer.owner, item))

    def _differs(self, tx: Transaction, item: Item, also: Iterable[object] = ()) -> bool:
        return (place := _place(tx.owner, item.whole)) in self._differing or place in also

    def _link(self, batch: Sequence[Item], tx: Transaction) -> None:
        """A memory that has changed since still gets its verdicts, or what it had retired would hold again."""
        found = []
        for item in (each for each in batch if each.kind in RECORDS):
            if not self._differs(tx, item):
                found.append(item.fields)
            elif item.kind == "memory":
                found.append(
                    {"id": item.fields["id"], "links": [*filter(exports.is_tie, item.fields.get("links", ()))]}
                )
        exports.link(tx, found)

    def _finish(self, batch: Sequence[Item], tx: Transaction) -> None:
        """Bring timelines into line with what was here before, and owe the work that the file could not carry."""
        stated = [each.fields["id"] for each in batch if each.kind in RECORDS and _has_a_timeline(each)]
        update_validity(tx, sorted(exports.present(tx, stated)))
        taken, owed = (
            [e for e in batch if e.kind != "scope" and not self._differs(tx, e)],
            defaultdict[StepName, list[str]](list),
        )
        for item in taken:
            for step in (*item.fields.get("owed", ()), *["index"] * bool(item.fields.get("searchable"))):
                owed[cast(StepName, step)].append(item.fields["id"])
        for step, ids in owed.items():
            jobs.enqueue(tx, ids, [step], "bulk")
        exports.awaken(tx, [each.fields for each in taken if each.kind == "session"])
        for session in (each for each in taken if each.kind == "session"):
            reread(session.fields["id"], tx)


def _has_a_timeline(item: Item) -> bool:
    return "facts" in item.fields or any(
        each["type"] in ("SUPERSEDES", "REPEATS") for each in item.fields.get("links", ())
    )


def _key(item: Item) -> object:
    return (item.fields["repository"], item.fields["path"]) if item.kind == "file" else item.fields.get("id")


def _place(owner: str, item: Item) -> tuple[str, str, object]:
    return owner, item.kind, (item.fields.get("scope"), _key(item))


def _identity(item: Item) -> object:
    """A line that is there twice counts once."""
    names = ("version",) if item.kind == "version" else ("number", "key", "name")
    return _key(item), item.of and _key(item.of), *(str(item.fields.get(name)) for name in names)
