"""Listing sessions, reading their messages and events, and clearing them."""

from everwas.errors import InvalidInput, NotFound
from everwas.models.sessions import Eventful, EventPage, MessagePage, SessionPage
from everwas.selection import Moment
from everwas_graph import messages, records, sessions
from everwas_graph.handles import Source, Tenant, Transaction
from everwas_graph.sessions import Head
from everwas_services.paging import BAD_CURSOR, Paging, time_and_id_in
from everwas_services.timeline.settling import settle


def existing(source: Source, name: str) -> Head:
    if head := sessions.get(source, sessions.id_of(source.scope, name)):
        return head
    raise NotFound(f"There is no such session in the scope {source.scope!r}.")


def listed(tenant: Tenant, scope: str | None, paging: Paging) -> SessionPage:
    reader = tenant.reader(scope)
    found, cursor = paging.page(
        lambda after, limit: sessions.listed(reader, time_and_id_in(after), limit),
        lambda head: [head.active_at.isoformat(), head.id],
    )
    return SessionPage(sessions=[head.described() for head in found], next_cursor=cursor)


def history(tenant: Tenant, session: str, scope: str | None, paging: Paging, moment: Moment) -> MessagePage:
    reader, start = tenant.one_scope(scope).at(moment), _number(paging)
    head = existing(reader, session)
    found = messages.history(reader, head.id, start if moment.known_at else max(start, head.start), paging.limit + 1)
    page, rest = found[: paging.limit], found[paging.limit :]
    return MessagePage(
        messages=[message for message, _ in page],
        entries=[entry for _, entry in page],
        next_cursor=str(rest[0][1].position) if rest else None,
    )


def events(tenant: Tenant, session: str, scope: str | None, paging: Paging) -> EventPage:
    reader, start = tenant.one_scope(scope), _number(paging)
    head, stop = existing(reader, session), start + paging.limit
    found = sessions.events(reader, head.id, start, stop)
    return EventPage(events=found, next_cursor=str(stop) if stop < head.events else None)


def clear(tenant: Tenant, session: str, scope: str | None) -> Eventful:
    """Its checkpoints lapse with its messages. What was distilled from it stays."""

    def empty(tx: Transaction) -> Eventful:
        old = existing(tx, session)
        ids = messages.ids_from(tx, old.id, old.start)
        records.retract(tx, ids, "bulk")
        settle(tx, ids)
        head = Head(old.id, old.name, old.scope, old.created_at, old.active_at, old.format, events=old.events)
        head.length = head.start = head.distilled = head.harvested = old.length
        head.clears, head.personal, head.summary = old.clears + 1, old.personal, old.summary
        head.erased = old.erased
        event = head.event(tx.now, "session_cleared", messages=len(ids))
        sessions.save(tx, head, [event])
        return Eventful(events=[event])

    return tenant.writer(scope).transaction(empty)


def _number(paging: Paging) -> int:
    cursor = paging.cursor or "0"
    if not (cursor.isdecimal() and len(cursor) < 15):
        raise InvalidInput(BAD_CURSOR)
    return int(cursor)
