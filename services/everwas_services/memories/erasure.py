"""Erases a memory for good, with its copies and its words in the sessions that it came from."""

from collections.abc import Iterator, Sequence
from functools import partial

from everwas.models.records import Record
from everwas_graph import records, verdicts
from everwas_graph.handles import Source, Tenant, Transaction
from everwas_graph.maintenance import erasure
from everwas_graph.maintenance.erasure_log import note_erasure
from everwas_graph.sessions import handoffs
from everwas_graph.verdicts import CONSOLIDATED, MERGED
from everwas_services.jobs.workers import Workers
from everwas_services.memories.queries import get_memory
from everwas_services.records.erasure import (
    ErasedWords,
    closure,
    drop_borrowed_words,
    erase_from_contexts,
    erase_from_session,
    erase_with_derived,
    with_derived,
)
from everwas_services.records.write import Write


def erase_memory(tenant: Tenant, workers: Workers, id: str) -> None:
    """Erase a memory for good, with its copies, all that was made from it, and its words in sessions."""
    writer = tenant.writer(get_memory(tenant, id).scope)
    reader = writer.reader()
    copies = _copies(reader, id)
    erase_from_contexts(tenant, records.texts_ever(reader, _with_derived_and_duplicates(reader, copies)))
    _erase_in_other_scopes(tenant, workers, reader, copies)
    # The memory goes last, so that an erasure which is cut short can be repeated.
    workers.write(writer, partial(_erase, id=id))


def erased_with(source: Source, id: str) -> list[str]:
    """Return the ids of all that erasing a memory removes: its copies, what was made from them, and its duplicates."""
    return _with_derived_and_duplicates(source, _copies(source, id))


def _with_derived_and_duplicates(source: Source, ids: Sequence[str]) -> list[str]:
    return closure(with_derived(source, ids), partial(verdicts.duplicates_of, source, erasing=True))


def _erase(tx: Write, id: str) -> list[str]:
    copies = _copies(tx, id)
    # Erasing a session's summary cuts nothing from its messages.
    statements = [memory for memory in records.by_id(tx, copies).values() if memory.kind != "session_summary"]
    sessions = _sessions_in_scope(tx, statements)
    words = _words_of(tx, statements)
    changed = erase_with_derived(tx, _with_derived_and_duplicates(tx, copies))
    for name in sessions:
        changed += erase_from_session(tx, name, words)
    return changed


def _sessions_in_scope(tx: Transaction, memories: Sequence[Record]) -> list[str]:
    """Return the names of the scope's sessions that these memories came from, even if they have expired."""
    ids = [memory.id for memory in memories]
    in_other_scopes = {name for _, name in erasure.origin_sessions(tx, ids)}
    named = {memory.session for memory in memories if memory.session} - in_other_scopes
    return sorted(named.union(handoffs.sessions_of(tx, ids)))


def _erase_in_other_scopes(tenant: Tenant, workers: Workers, source: Source, copies: Sequence[str]) -> None:
    """A personal memory comes from a session in another scope, and may have borrowed words from any of its turn."""
    memories = list(records.by_id(source, copies).values())
    words = _words_of(source, memories)
    origins = erasure.origin_sessions(source, copies)
    for scope, name in origins:
        if tenant.access.may_use(scope):
            workers.write(tenant.writer(scope), partial(erase_from_session, name=name, words=words))

    def drop(ids: Sequence[str], tx: Write) -> list[str]:
        changed, _ = drop_borrowed_words(tx, records.by_id(tx, ids).values(), words)
        if changed:
            note_erasure(tx, changed)
        return changed

    sessions = {(each.scope, each.session) for each in memories if each.session}
    for origin, name in sorted(sessions.union(origins)):
        for scope, ids in erasure.personal_memories(tenant.by_id(), origin, name).items():
            workers.write(tenant.writer(scope, exact=True), partial(drop, [id for id in ids if id not in copies]))


def _words_of(source: Source, memories: Sequence[Record]) -> ErasedWords:
    ids = [memory.id for memory in memories]
    sources = erasure.source_messages(source, ids)
    distilled = bool(sources) or not all(memory.open_item for memory in memories)
    return ErasedWords(records.texts_ever(source, ids), sources, distilled=distilled)


def _copies(source: Source, id: str) -> list[str]:
    """Return a memory, those that say the same, and the sources that it hides if it is a merge or a consolidation."""

    def same_as(id: str) -> Iterator[str]:
        yield from verdicts.duplicates_of(source, id, erasing=True)
        yield from (memory.id for memory in _made_from(source, id, MERGED) if memory.retracted_at)
        yield from (memory.id for memory in _made_from(source, id, CONSOLIDATED) if memory.valid_to)
        # One sentence can yield two memories, such as a decision and an open item.
        for message, wording in erasure.source_messages(source, [id]):
            others = records.by_id(source, erasure.distilled_from(source, message)).values()
            yield from (other.id for other in others if other.text in wording or wording in other.text)

    return closure([id], same_as)


def _made_from(source: Source, id: str, how: str) -> list[Record]:
    ids = [edge.target for edge in verdicts.edges_of(source, [id]) if edge.about == how and edge.source == id]
    return list(records.by_id(source, ids).values()) if ids else []
