"""Erases a memory, a message, a document, a session, a scope or an owner for good. Each erasure can be repeated."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial

from everwas.errors import InvalidInput, NotFound
from everwas.models.maintenance import Erased, EraseInput, ExpireInput, UpkeepReport
from everwas.models.records import Record
from everwas_graph import jobs, records
from everwas_graph.handles import Source, Tenant, Transaction, Writer
from everwas_graph.maintenance import erasure
from everwas_graph.maintenance.erasure_log import note_erasure
from everwas_graph.maintenance.instance import Owners
from everwas_graph.scopes import scope_names
from everwas_graph.sessions import handoffs, log
from everwas_graph.sessions.log import SessionState
from everwas_pipelines.text.sentences import is_question, split_sentences
from everwas_services.code.folders import Folders
from everwas_services.jobs.workers import Workers
from everwas_services.maintenance.backups import Backups
from everwas_services.maintenance.upkeep import PAGE_SIZE, UpkeepRun
from everwas_services.memories.erasure import erase_memory, erased_with
from everwas_services.memories.queries import get_memory
from everwas_services.records.erasure import (
    BATCH_SIZE,
    ErasedWords,
    drop_loaded_notes,
    erase_document,
    erase_from_contexts,
    erase_from_session,
    erase_in_batches,
    erase_with_derived,
    with_derived,
)
from everwas_services.records.validity import update_validity
from everwas_services.records.write import Write
from everwas_services.telemetry import operation


@operation("erase")
def erase(tenant: Tenant, workers: Workers, request: EraseInput) -> Erased:
    """Erase what the request names, and count what goes. A dry run only counts."""
    if request.scope and request.type != "session":
        raise InvalidInput("`scope` is only for a session. To erase a scope, give its name as `id`.")
    dry_run = request.dry_run
    match request.type:
        case "memory":
            writer = tenant.writer(get_memory(tenant, request.id).scope)
            counts = Counter(memory=len(erased_with(writer.reader(), request.id)))
            if not dry_run:
                erase_memory(tenant, workers, request.id)
        case "message":
            counts = _erase_message(tenant, workers, request.id, dry_run=dry_run)
        case "document":
            counts = erase_document(tenant, request.id, dry_run=dry_run)
        case "session":
            counts = _erase_session(tenant, tenant.writer(request.scope), request.id, dry_run=dry_run)
        case "scope":
            counts = erase_scope(tenant, request.id, dry_run=dry_run)
    return Erased(dry_run=dry_run, counts={kind: count for kind, count in counts.items() if count})


def erase_scope(tenant: Tenant, name: str, *, dry_run: bool) -> Counter[str]:
    """Erase all that is in a scope, and what its sessions gave to the personal scopes that the key may use."""
    writer = tenant.writer(name)
    normal_name = tenant.scope_named(name)
    # Repeating the erasure of "a " must not go on to erase "a".
    if normal_name != name:
        raise InvalidInput(f"No scope is spelt {name!a}. To erase {normal_name!r}, give exactly that name.")
    personal = _erase_personal_memories(tenant, writer, None, dry_run=dry_run)
    return _erase_contents(writer, dry_run=dry_run) + Counter(memory=personal)


@operation("erase.owner")
def erase_owner(owners: Owners, folders: Folders, backups: Backups, name: str, *, dry_run: bool) -> Erased:
    """Erase all that an owner has. Its keys go first, so that nothing more can be written."""
    belongings = list(owners.belongings(name))
    counts = Counter(line.kind for line in belongings)
    if not dry_run:
        for line in belongings:
            if line.kind == "folder":
                folders.unregister(line.fields["id"])
        owners.erasures.note_owner(name)
        owners.drop_belongings(name)
        backups.drop_exports(name)
    tenant = owners.tenant(name)
    for scope in scope_names(tenant.by_id()):
        counts += _erase_contents(tenant.writer(scope), dry_run=dry_run)
    if not dry_run:
        # For a backup that was begun meanwhile.
        owners.erasures.note_owner(name)
    return Erased(dry_run=dry_run, counts=counts)


@operation("upkeep.expire")
def expire(tenant: Tenant, request: ExpireInput) -> UpkeepReport:
    """Erase the sessions that have been idle for so many days.

    If its memories are to be kept, a session that has yet to be distilled is distilled now and erased by the next run.
    """
    run = UpkeepRun(tenant, request)
    for writer in run.writers():
        for session in _idle_sessions(writer, run.now - timedelta(days=request.days), run.report):
            if request.keep_memories and session.is_behind:
                if not run.dry_run:
                    writer.transaction(partial(jobs.enqueue, ids=[session.id], steps=["distil"], priority="bulk"))
                continue
            if request.keep_memories and not run.dry_run:
                erase_in_batches(writer, partial(_erase_session_batch, id=session.id, keep_memories=True))
            elif not run.dry_run:
                _erase_session(tenant, writer, session.name, dry_run=False)
            run.report_item("expired", writer.scope, session.name, f"Last active on {session.active_at.date()}.")
    return run.report


def expire_for_all(owners: Owners, request: ExpireInput) -> None:
    """Run `expire` for every owner. One owner's fault is raised only once the others are done."""
    faults = []
    for name in owners.names():
        try:
            expire(owners.tenant(name), request)
        except Exception as error:
            faults.append(error)
    if faults:
        raise faults[0]


def _erase_message(tenant: Tenant, workers: Workers, id: str, *, dry_run: bool) -> Counter[str]:
    """It keeps its place in the log, emptied. The memories that were made of it, or answer it, go."""
    message = records.by_id(tenant.by_id(), [id]).get(id)
    if message is None or message.type != "message" or message.session is None:
        raise NotFound("This key can see no message with this id. A session's `entries` list its messages' ids.")
    session = message.session
    writer = tenant.writer(message.scope)
    personal = _personal_memories_from(tenant, message)
    distilled = [*_memories_from(writer.reader(), message), *(memory.id for memory in personal)]
    counts = Counter(message=1, memory=len(with_derived(tenant.by_id(), distilled)))
    if dry_run:
        return counts

    def erase_in_its_scope(tx: Write) -> list[str]:
        memories = _memories_from(tx, message)
        texts = [*records.texts_ever(tx, memories), *(memory.text for memory in personal)]
        changed = erase_with_derived(tx, memories)
        return changed + erase_from_session(tx, session, ErasedWords(texts, whole_messages=[id]))

    erase_from_contexts(tenant, records.texts_ever(writer.reader(), [id, *distilled]))
    workers.write(writer, erase_in_its_scope)
    # It may have been distilled meanwhile.
    for memory in _personal_memories_from(tenant, message):
        workers.write(writer.for_scope(memory.scope), partial(erase_with_derived, ids=[memory.id]))
    return counts


def _personal_memories_from(tenant: Tenant, message: Record) -> list[Record]:
    by_scope = erasure.personal_memories(tenant.by_id(), message.scope, message.session)
    memories = records.by_id(tenant.by_id(), [id for ids in by_scope.values() for id in ids])
    return [memory for memory in memories.values() if memory.source_id == message.id or _answers(memory, message)]


def _memories_from(source: Source, message: Record) -> list[str]:
    session = log.session_id(message.scope, message.session or "")
    learned = records.by_id(source, handoffs.all_distilled_ids(source, session, message.session or ""))
    answering = [id for id, memory in learned.items() if _answers(memory, message)]
    return list(dict.fromkeys([*erasure.distilled_from(source, message.id), *answering]))


def _answers(memory: Record, message: Record) -> bool:
    """Whether it is a short answer, which begins with one of the message's questions."""
    is_answer = memory.text.startswith(tuple(filter(is_question, split_sentences(message.text, lines=True))))
    return is_answer and memory.kind != "session_summary"


def _erase_personal_memories(tenant: Tenant, writer: Writer, session: str | None, *, dry_run: bool) -> int:
    """Erase and count what one or all of a scope's sessions gave to the personal scopes that the key may use."""
    by_scope = erasure.personal_memories(tenant.by_id(), writer.scope, session)
    if not dry_run:
        for scope, ids in by_scope.items():
            writer.for_scope(scope).transaction(partial(erase_with_derived, ids=ids))
    return sum(len(ids) for ids in by_scope.values())


def _erase_session(tenant: Tenant, writer: Writer, name: str, *, dry_run: bool) -> Counter[str]:
    """Erase a session with the memories that only it gave. If it has expired, those that were kept."""
    reader = writer.reader()
    id = log.session_id(writer.scope, name)
    exists = log.get_session(reader, id) is not None
    memories = erasure.distilled_only_by(reader, id) if exists else erasure.kept_after_expiry(reader, name)
    personal = [each for ids in erasure.personal_memories(tenant.by_id(), writer.scope, name).values() for each in ids]
    counts = Counter(
        session=int(exists), message=len(erasure.message_authors(reader, id)), memory=len(memories) + len(personal)
    )
    if dry_run:
        return counts
    erase_from_contexts(tenant, records.texts_ever(tenant.by_id(), [*memories, *personal]))
    _erase_personal_memories(tenant, writer, name, dry_run=False)
    if exists:
        erase_in_batches(writer, partial(_erase_session_batch, id=id, keep_memories=False))
        # It may have been distilled meanwhile.
        _erase_personal_memories(tenant, writer, name, dry_run=False)
    elif memories:
        writer.transaction(partial(erase_with_derived, ids=memories))
    return counts


def _erase_session_batch(tx: Transaction, id: str, *, keep_memories: bool) -> bool:
    drop_loaded_notes(tx, handoffs.all_handoff_lines(tx, id))
    if not keep_memories:
        erase_with_derived(tx, erasure.distilled_only_by(tx, id))
    authors = erasure.message_authors(tx, id, BATCH_SIZE)
    messages = list(authors)
    handoffs.hand_over_facts(tx, messages)
    records.retract(tx, messages, "bulk")
    update_validity(tx, messages)
    records.erase(tx, messages, "bulk")
    erasure.drop_speakers(tx, list(authors.values()))
    if len(messages) < BATCH_SIZE:
        erasure.drop_session(tx, id)
    note_erasure(tx, [id], parts=messages)
    return len(messages) == BATCH_SIZE


def _idle_sessions(writer: Writer, idle_since: datetime, report: UpkeepReport) -> Iterator[SessionState]:
    after = ""
    while page := erasure.sessions_idle_since(writer.reader(), idle_since, after, PAGE_SIZE):
        report.examined += len(page)
        # Each is read when its turn comes, as it may have been taken up again while others were being erased.
        sessions = (log.get_session(writer.reader(), id) for id, is_idle in page.items() if is_idle)
        yield from (session for session in sessions if session and session.active_at < idle_since)
        after = list(page)[-1]


def _erase_contents(writer: Writer, *, dry_run: bool) -> Counter[str]:
    counts = erasure.count_contents(writer.reader())
    if counts and not dry_run:
        erase_in_batches(writer, partial(erasure.drop_scope_batch, limit=BATCH_SIZE))
    return counts
