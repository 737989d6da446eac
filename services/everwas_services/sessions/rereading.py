"""Reads again the messages in the Responses shape that were logged under another format, and so with no text."""

from everwas.errors import InvalidInput
from everwas_graph import messages, records, sessions
from everwas_graph.handles import Transaction
from everwas_pipelines import chat


def reread(session: str, tx: Transaction) -> None:
    """Make them searchable, and have the session distilled again from the first of them."""
    found = list(filter(_is_valid, messages.misread(tx, session)))
    if not (found and (head := sessions.get(tx, session))):
        return
    changes = {}
    for said in found:
        reading = chat.read(said.message, "responses")
        is_turn = reading.role != "instructions"
        changes[said.id] = {
            "format": "responses",
            "text": reading.text,
            "searchable": is_turn and bool(reading.text),
            "asks": reading.asks if is_turn else None,
            "prints": [reading.fingerprint],
        }
    records.amend(tx, changes)
    head.format = "responses"
    head.harvested = min(head.harvested, max(found[0].position, head.start))
    head.distilled = min(head.distilled, head.harvested)
    head.written_at = tx.now
    sessions.save(tx, head)


def _is_valid(said: messages.Said) -> bool:
    try:
        chat.check(said.message, "responses")
    except InvalidInput:
        return False
    return True
