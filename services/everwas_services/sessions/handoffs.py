"""The handoffs that callers write and read."""

import secrets

from everwas.errors import NotFound
from everwas.models.handoffs import CleanedUp, CleanUpInput, Handoff, HandoffInput, HandoffPage, HandoffText
from everwas_graph import handoffs, sessions
from everwas_graph.handles import Source, Tenant, Transaction
from everwas_graph.sessions import Head
from everwas_services.paging import Paging, time_and_id_in
from everwas_services.redacting import Redactor
from everwas_services.sessions.harvest import Finding, keep_findings, keep_handoff
from everwas_services.work.workers import Workers


def create(tenant: Tenant, workers: Workers, wanted: HandoffInput) -> Handoff:
    writer, clean = tenant.writer(wanted.scope), Redactor()
    text = redacted(wanted, clean)
    session = wanted.session or f"handoff-{tenant.receipt.id[:12] if tenant.receipt else secrets.token_hex(6)}"

    def store(tx: Transaction) -> tuple[Handoff, list[str]]:
        head = sessions.get_or_new(tx, session)
        head.active_at = tx.now
        sessions.save(tx, head)
        return hand_off(tx, head, text, tenant.access.name)

    handoff, items = writer.transaction(store)
    workers.finish(writer, items, ["index"])
    return handoff.model_copy(update={"redacted": dict(clean.found)})


def redacted(text: HandoffText, clean: Redactor) -> HandoffText:
    return HandoffText.model_construct(**clean(text.model_dump(include=set(HandoffText.model_fields))))


def hand_off(tx: Transaction, head: Head, text: HandoffText, author: str) -> tuple[Handoff, list[str]]:
    """Store a caller's handoff for a saved session. Also return the ids of its new open items."""
    items = [Finding(each, "problem", author, tx.now, importance=4, open_item=True) for each in text.blockers]
    items += [Finding(each, "note", author, tx.now, open_item=True) for each in text.next]
    return keep_handoff(tx, head, text, "user", author, tx.now), keep_findings(tx, head, items, "user")


def listed(tenant: Tenant, scope: str | None, session: str | None, paging: Paging) -> HandoffPage:
    if session:
        one = tenant.one_scope(scope)
        found = handoffs.of_session(one, sessions.id_of(one.scope, session))
        return HandoffPage(handoffs=[found] if found else [])
    reader = tenant.reader(scope)
    page, cursor = paging.page(
        lambda after, limit: handoffs.listed(reader, time_and_id_in(after), limit),
        lambda each: [each.created_at.isoformat(), each.id],
    )
    return HandoffPage(handoffs=page, next_cursor=cursor)


def latest(tenant: Tenant, scope: str | None) -> Handoff:
    return newest(tenant.reader(scope))


def newest(source: Source, session_id: str | None = None) -> Handoff:
    found = (
        handoffs.of_session(source, session_id) if session_id else next(iter(handoffs.listed(source, None, 1)), None)
    )
    if found is None:
        raise NotFound("There is no such handoff. One is made when a session ends, or by POST /v1/handoffs.")
    return found


def clean_up(tenant: Tenant, wanted: CleanUpInput) -> CleanedUp:
    return CleanedUp(removed=tenant.writer(wanted.scope).transaction(lambda tx: handoffs.clean_up(tx, wanted.keep)))
