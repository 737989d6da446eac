"""Appending messages to a session, and reading them back."""

import json
import secrets

from everwas._errors import InvalidInput, NotFound
from everwas._models.sessions import MessageInput, MessagePage, MessagesInput, MessagesReply
from everwas._selection import DEFAULT_SCOPE, Moment, digest
from everwas_graph import outbox, sessions
from everwas_graph.handles import Tenant, Transaction
from everwas_graph.records import Draft
from everwas_graph.sessions import Speaker
from everwas_pipelines.messages import INSTRUCTION_ROLES, openai_text
from everwas_pipelines.names import head_of, name_key
from everwas_services.paging import BAD_CURSOR, Paging
from everwas_services.redacting import Redactor


def append(tenant: Tenant, session: str, wanted: MessagesInput) -> MessagesReply:
    writer, clean = tenant.writer(wanted.scope), Redactor()
    drafts = [_draft(message, writer.scope, session, tenant.access.name, clean) for message in wanted.messages]
    named = {
        draft.author
        for message, draft in zip(wanted.messages, drafts, strict=True)
        if (message.author or message.name) and message.role in ("user", "assistant")
    }

    def store(tx: Transaction) -> int:
        sessions.add_speakers(tx, [speaker for name in sorted(named) for speaker in _speakers(name)])
        return sessions.append(tx, drafts, outbox.priority_for(len(drafts)))

    appended = writer.transaction(store)
    return MessagesReply(ids=[draft.id for draft in drafts], appended=appended, redacted=clean.found)


def history(tenant: Tenant, session: str, scope: str | None, paging: Paging, moment: Moment) -> MessagePage:
    reader = tenant.one_scope(scope).at(moment)
    cursor = paging.cursor or "0"
    if not (cursor.isdecimal() and len(cursor) < 15):
        raise InvalidInput(BAD_CURSOR)
    stop = int(cursor) + paging.limit
    found = sessions.payloads(reader, _session_id(scope or DEFAULT_SCOPE, session), int(cursor), stop)
    if found is None:
        raise NotFound(f"There is no such session in the scope {scope or DEFAULT_SCOPE!r}.")
    messages, length = found
    return MessagePage(messages=messages, next_cursor=str(stop) if stop < length else None)


def _session_id(scope: str, session: str) -> str:
    return digest("session", scope, session)


def _draft(message: MessageInput, scope: str, session: str, key_name: str, clean: Redactor) -> Draft:
    parent = _session_id(scope, session)
    payload = clean(message._sent)
    text = openai_text(payload)
    return Draft(
        id=digest("message", parent, message.source_id) if message.source_id else secrets.token_hex(12),
        type="message",
        parent=parent,
        text=text,
        searchable=bool(text.strip()) and message.role not in INSTRUCTION_ROLES,
        author=payload.get("author") or payload.get("name") or key_name,
        source_id=payload.get("source_id"),
        occurred_at=message.occurred_at,
        tags=payload.get("tags") or (),
        metadata=payload.get("metadata") or {},
        session=session,
        role=message.role,
        format="openai",
        payload=json.dumps(payload, ensure_ascii=False),
    )


def _speakers(name: str) -> list[Speaker]:
    """People are asked about by their whole name or their first."""
    key = name_key(name)
    first = key.split(" ")[0]
    keys = {key, first} if len(first) > 2 and first.isalpha() else {key}
    return [Speaker(head_of(each), each, name) for each in sorted(keys) if each]
