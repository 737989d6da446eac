"""Imports and restores. The whole file is checked first; then its things are added, then their links."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, cast

from pydantic import ValidationError

from everwas.errors import InvalidInput
from everwas.models.maintenance import Imported
from everwas_graph import importing, outbox
from everwas_graph.handles import Tenant, Transaction, Writer
from everwas_graph.instance import Owners
from everwas_graph.outbox import StepName
from everwas_pipelines.exports.fields import RECORDS, Fields
from everwas_pipelines.exports.reading import BACKUP_ONLY, Export, Item
from everwas_pipelines.exports.rewriting import decoded, redacting, rewritten
from everwas_services.custody.scrubbing import Scrubber, erased_since
from everwas_services.limits import need_room
from everwas_services.models.choices import ROLES, Stored
from everwas_services.sessions.rereading import reread
from everwas_services.telemetry.operations import operation
from everwas_services.timeline.settling import settle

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
        lines = rewritten(decoded(lines), Scrubber(owners, erased_since(original.header, erasures)))
    with TemporaryFile(dir=scratch) as copy:
        for number, each in enumerate(rewritten(decoded(lines), redacting(redacted))):
            if number % _ITEMS == 0:
                need_room(scratch)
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

    def _add(self, batch: Sequence[Item], tx: Transaction) -> list[tuple[Item, importing.Outcome]]:
        """The parts of a thing that is here in another state are left out with it."""
        by_kind, outcomes = defaultdict[str, dict[object, Item]](dict), list[tuple[Item, importing.Outcome]]()
        for item in batch:
            kind = (
                "document version" if item.kind == "version" and item.of and item.of.kind == "document" else item.kind
            )
            by_kind[kind].setdefault(_identity(item), item)
        for item in by_kind["scope"].values():
            importing.add_scope(tx, item.fields)
        for kind in (*importing.THINGS, *importing.PARTS):
            differing = {_place(tx.owner, each) for each, outcome in outcomes if outcome == "differing"}
            items = [e for e in by_kind[kind].values() if not (e.of and self._differs(tx, e, differing))]
            if items:
                found = importing.add(tx, kind, [(each.of and _key(each.of), each.fields) for each in items])
                outcomes += zip(items, found, strict=False)
        return outcomes

    def _note(self, writer: Writer, outcomes: Iterable[tuple[Item, importing.Outcome]]) -> None:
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
                    {"id": item.fields["id"], "links": [*filter(importing.is_tie, item.fields.get("links", ()))]}
                )
        importing.link(tx, found)

    def _finish(self, batch: Sequence[Item], tx: Transaction) -> None:
        """Bring timelines into line with what was here before, and owe the work that the file could not carry."""
        stated = [each.fields["id"] for each in batch if each.kind in RECORDS and _has_a_timeline(each)]
        settle(tx, sorted(importing.present(tx, stated)))
        taken, owed = (
            [e for e in batch if e.kind != "scope" and not self._differs(tx, e)],
            defaultdict[StepName, list[str]](list),
        )
        for item in taken:
            for step in (*item.fields.get("owed", ()), *["index"] * bool(item.fields.get("searchable"))):
                owed[cast(StepName, step)].append(item.fields["id"])
        for step, ids in owed.items():
            outbox.owe(tx, ids, [step], "bulk")
        importing.awaken(tx, [each.fields for each in taken if each.kind == "session"])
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
