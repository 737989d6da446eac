"""Erasing for good: a memory, a message, a document, a session, a scope or an owner. Each can be repeated."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import partial

from everwas.errors import InvalidInput, NotFound
from everwas.models.maintenance import Erased, EraseInput, ExpireInput, UpkeepReport
from everwas.models.records import Record
from everwas_graph import jobs, records
from everwas_graph.handles import Tenant, Transaction, Writer
from everwas_graph.maintenance import erasure
from everwas_graph.maintenance.instance import Owners
from everwas_graph.sessions import handoffs, log
from everwas_graph.sessions.log import SessionState
from everwas_services.code.folders import Folders
from everwas_services.maintenance.backups import Backups
from everwas_services.maintenance.batches import PAGE, Round, scopes_of
from everwas_services.memories import deletion
from everwas_services.memories.queries import get_memory
from everwas_services.memories.service import MemoryService
from everwas_services.records.erasure import (
    Words,
    drop_loaded_notes,
    erase_document,
    erase_from_contexts,
    erase_from_session,
    erase_with_derived,
    with_derived,
)
from everwas_services.records.validity import update_validity
from everwas_services.records.write import Write, write
from everwas_services.telemetry import operation

_AT_ONCE, _ALL = 500, 2**31


@operation("erase")
def erase(tenant: Tenant, memory_service: MemoryService, wanted: EraseInput) -> Erased:
    if wanted.scope and wanted.type != "session":
        raise InvalidInput("`scope` is only for a session. To erase a scope, give its name as `id`.")
    match wanted.type:
        case "memory":
            writer = tenant.writer(get_memory(tenant, wanted.id).scope)
            counts = Counter(memory=len(deletion.erased_with(writer.reader(), wanted.id)))
            if not wanted.dry_run:
                deletion.erase_memory(tenant, memory_service.workers, wanted.id)
        case "message":
            counts = _message(tenant, memory_service, wanted.id, dry_run=wanted.dry_run)
        case "document":
            counts = document(tenant, wanted.id, dry_run=wanted.dry_run)
        case "session":
            counts = _session(
                tenant, tenant.writer(wanted.scope), wanted.id, dry_run=wanted.dry_run, keep_memories=False
            )
        case "scope":
            writer = tenant.writer(wanted.id)
            # Repeating the erasure of "a " must not go on to erase "a".
            if (meant := tenant.scope_named(wanted.id)) != wanted.id:
                raise InvalidInput(f"No scope is spelt {wanted.id!a}. To erase {meant!r}, give exactly that name.")
            personal = _personal(tenant, writer, None, dry_run=wanted.dry_run)
            counts = _scope(writer, dry_run=wanted.dry_run) + Counter(memory=personal)
    return Erased(dry_run=wanted.dry_run, counts=+counts)


def _message(tenant: Tenant, memory_service: MemoryService, id: str, *, dry_run: bool) -> Counter[str]:
    """It keeps its place in the log, emptied. The memories that it yielded go."""
    message = records.by_id(tenant.by_id(), [id]).get(id)
    if message is None or message.type != "message" or (name := message.session) is None:
        raise NotFound("This key can see no message with this id. A session's `entries` list its messages' ids.")
    writer = tenant.writer(message.scope)

    def personal() -> dict[str, list[Record]]:
        given = erasure.personal_yield(tenant.by_id(), writer.scope, name)
        found = {scope: records.by_id(tenant.by_id(), ids).values() for scope, ids in given.items()}
        return {scope: [each for each in some if each.source_id == id] for scope, some in found.items()}

    def erase_here(tx: Write) -> list[str]:
        own = erasure.distilled_from(tx, id)
        words = Words([*records.texts_ever(tx, own), *(each.text for each in elsewhere)], whole=[id])
        return erase_with_derived(tx, own) + erase_from_session(tx, name, words)

    elsewhere = [each for some in personal().values() for each in some]
    yielded = [*erasure.distilled_from(writer.reader(), id), *(each.id for each in elsewhere)]
    counts = Counter(message=1, memory=len(with_derived(tenant.by_id(), yielded)))
    if not dry_run:
        erase_from_contexts(tenant, records.texts_ever(writer.reader(), [id, *yielded]))
        memory_service.workers.wait_for(writer, write(writer, erase_here), ("index", "link", "judge"))
        # It may have been distilled meanwhile.
        for scope, some in personal().items():
            memory_service.workers.write(
                writer.beside(scope), partial(erase_with_derived, ids=[each.id for each in some])
            )
    return counts


document = erase_document


@operation("erase.owner")
def owner(owners: Owners, folders: Folders, backups: Backups, name: str, *, dry_run: bool) -> Erased:
    """Its keys go first, so that nothing more can be written."""
    tenant, belongings = owners.tenant(name), list(owners.belongings(name))
    counts = Counter(kind for kind, _ in belongings)
    if not dry_run:
        for folder in (fields for kind, fields in belongings if kind == "folder"):
            folders.unregister(folder["id"])
        owners.erasures.add([erasure.erasure_key(name)])
        owners.drop_belongings(name)
        backups.drop_exports(name)
    for scope in scopes_of(tenant.by_id()):
        counts += _scope(tenant.writer(scope), dry_run=dry_run)
    if not dry_run:
        # For a backup that was begun meanwhile.
        owners.erasures.add([erasure.erasure_key(name)])
    return Erased(dry_run=dry_run, counts=counts)


@operation("upkeep.expire")
def expire(tenant: Tenant, wanted: ExpireInput) -> UpkeepReport:
    """Erase the sessions that have been idle for so long."""
    round = Round(tenant, wanted)
    for writer in round.scopes():
        for head in _heads(writer, round.now - timedelta(days=wanted.days), round.report):
            if not wanted.keep_memories or head.distilled >= head.length:
                _session(tenant, writer, head.name, dry_run=wanted.dry_run, keep_memories=wanted.keep_memories)
                round.note("expired", writer.scope, head.name, f"Last active on {head.active_at.date()}.")
            elif not wanted.dry_run:
                writer.transaction(partial(_distil_first, head.id))
    return round.report


def expire_for_all(owners: Owners, wanted: ExpireInput) -> None:
    """One owner's fault does not hold up the others."""
    faults = []
    for name in owners.names():
        try:
            expire(owners.tenant(name), wanted)
        except Exception as error:
            faults.append(error)
    if faults:
        raise faults[0]


def _distil_first(session: str, tx: Transaction) -> None:
    jobs.enqueue(tx, [session], ["distil"], "bulk")


def _heads(writer: Writer, idle_since: datetime, report: UpkeepReport) -> Iterator[SessionState]:
    after = ""
    while page := erasure.sessions_after(writer.reader(), after, idle_since, PAGE):
        report.examined += len(page)
        # Each is read when its turn comes, as it may have been taken up again while others were being erased.
        heads = (log.get_session(writer.reader(), id) for id, idle in page.items() if idle)
        yield from (each for each in heads if each and each.active_at < idle_since)
        after = list(page)[-1]


def _personal(tenant: Tenant, writer: Writer, session: str | None, *, dry_run: bool) -> int:
    """Erase and count what one or all of a scope's sessions gave to the personal scopes that the key may use."""
    given = erasure.personal_yield(tenant.by_id(), writer.scope, session)
    for scope, ids in () if dry_run else given.items():
        writer.beside(scope).transaction(partial(erase_with_derived, ids=ids))
    return sum(map(len, given.values()))


def _session(tenant: Tenant, writer: Writer, name: str, *, dry_run: bool, keep_memories: bool) -> Counter[str]:
    reader, id = writer.reader(), log.session_id(writer.scope, name)
    if not (dry_run or keep_memories):
        erase_from_contexts(tenant, _yielded_texts(tenant, writer, name))
    personal = 0 if keep_memories else _personal(tenant, writer, name, dry_run=dry_run)
    if log.get_session(reader, id) is None:
        kept = [] if keep_memories else erasure.left_by(reader, name)
        if kept and not dry_run:
            writer.transaction(partial(erase_with_derived, ids=kept))
        return Counter(memory=len(kept) + personal)
    own = [] if keep_memories else erasure.yielded(reader, id)
    counts = Counter(session=1, message=len(erasure.messages(reader, id, _ALL)), memory=len(own) + personal)

    def some(tx: Transaction) -> bool:
        drop_loaded_notes(tx, handoffs.all_handoff_lines(tx, id))
        if not keep_memories:
            erase_with_derived(tx, erasure.yielded(tx, id))
        authors = erasure.messages(tx, id, _AT_ONCE)
        _erase_messages(tx, list(authors))
        erasure.drop_speakers(tx, list(authors.values()))
        if len(authors) < _AT_ONCE:
            erasure.drop_session(tx, id)
        erasure.note_erasure(tx, [id], parts=list(authors))
        return len(authors) == _AT_ONCE

    _until_done(writer, some, dry_run)
    if not (dry_run or keep_memories):
        # It may have been distilled meanwhile.
        _personal(tenant, writer, name, dry_run=False)
    return counts


def _yielded_texts(tenant: Tenant, writer: Writer, name: str) -> list[str]:
    """Every wording of the memories that only this session gave, whether it has expired or not."""
    reader = writer.reader()
    own = [*erasure.yielded(reader, log.session_id(writer.scope, name)), *erasure.left_by(reader, name)]
    personal = erasure.personal_yield(tenant.by_id(), writer.scope, name)
    return records.texts_ever(tenant.by_id(), [*own, *(id for ids in personal.values() for id in ids)])


def _erase_messages(tx: Transaction, ids: Sequence[str]) -> None:
    records.retract(tx, ids, "bulk")
    update_validity(tx, ids)
    records.erase(tx, ids, "bulk")


def _scope(writer: Writer, *, dry_run: bool) -> Counter[str]:
    counts = erasure.contents(writer.reader())
    if counts:
        _until_done(writer, partial(erasure.drop_some, limit=_AT_ONCE), dry_run)
    return counts


def _until_done(writer: Writer, some: Callable[[Transaction], bool], dry_run: bool) -> None:
    """Small transactions, as each holds up every other write to the scope."""
    while not dry_run and writer.transaction(some):
        pass
