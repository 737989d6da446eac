"""Adding, reading and deleting memories, and fetching any record by id."""

import secrets
from collections.abc import Sequence

from everwas._errors import NotFound
from everwas._models.records import FetchReply, Memory, MemoryInput, MemoryReply
from everwas_graph import outbox, records
from everwas_graph.handles import Tenant, Transaction
from everwas_graph.records import Draft
from everwas_services.redacting import Redactor
from everwas_services.work.workers import Workers

PATIENCE_SECONDS = 3.0
"""How long a write waits to be indexed and linked before it is answered all the same."""


def remember(tenant: Tenant, workers: Workers, wanted: MemoryInput) -> tuple[MemoryReply, bool]:
    """Store a memory. Also return whether it is searchable yet."""
    writer, clean, new_id = tenant.writer(wanted.scope), Redactor(), secrets.token_hex(12)
    draft = Draft(
        id=new_id,
        type="memory",
        parent=new_id,
        text=clean(wanted.text),
        author=clean(wanted.author or tenant.access.name),
        source_id=clean(wanted.source_id),
        occurred_at=wanted.occurred_at,
        tags=clean(wanted.tags),
        metadata=clean(wanted.metadata),
    )

    def store(tx: Transaction) -> Memory:
        if (stored := records.same_memory(tx, draft)) is None:
            records.put(tx, [draft], "live")
        (record,) = records.by_id(tx, [stored or draft.id]).values()
        return Memory(**dict(record))

    memory, reader = writer.transaction(store), writer.reader()
    owed = workers.wait(lambda: outbox.attempts(reader, memory.id), lambda steps: all(steps.values()), PATIENCE_SECONDS)
    reply = MemoryReply(
        memory=memory, outcome="created" if memory.id == draft.id else "duplicate", redacted=clean.found
    )
    return reply, "index" not in owed


def get(tenant: Tenant, memory_id: str) -> Memory:
    record = records.by_id(tenant.by_id(), [memory_id]).get(memory_id)
    if record is None or record.type != "memory":
        raise NotFound("This key can see no memory with this id.")
    return Memory(**dict(record))


def forget(tenant: Tenant, workers: Workers, memory_id: str, *, erase: bool) -> None:
    writer = tenant.writer(get(tenant, memory_id).scope)
    writer.transaction(lambda tx: records.erase(tx, [memory_id]) if erase else records.retract(tx, [memory_id], "live"))
    workers.wake()


def fetch(tenant: Tenant, ids: Sequence[str]) -> FetchReply:
    found = records.by_id(tenant.by_id(), ids)
    if missing := [each for each in ids if each not in found]:
        raise NotFound(f"This key can see no record with the id {missing[0]!r}.")
    return FetchReply(records=[found[each] for each in ids])
