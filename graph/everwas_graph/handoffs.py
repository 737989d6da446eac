"""Handoffs. One that is replaced or cleaned up is retracted, and kept."""

from collections.abc import Mapping
from datetime import datetime

from everwas.models.handoffs import Handoff
from everwas_graph.handles import Source, Transaction, visible, within
from everwas_graph.moments import END_OF_TIME
from everwas_graph.projections import projection

_HANDOFF = projection("h", Handoff, skip=["redacted"])

PUT = """
MATCH (s:Session {owner: $owner, id: $id})
FOREACH (old IN [(s)-[:HANDED_OFF]->(h) WHERE h.live | h] | SET old.retracted_at = $now, old.live = null)
CREATE (s)-[:HANDED_OFF]->(h:Handoff)
SET h = $fields, h.owner = $owner, h.live = true, h.recorded_at = $now
"""

OF_SESSION = f"""
MATCH (:Session {{owner: $owner, id: $id}})-[:HANDED_OFF]->(h) WHERE h.live AND {visible("h")}
RETURN {_HANDOFF} AS handoff
"""

EVER = f"MATCH (:Session {{owner: $owner, id: $id}})-[:HANDED_OFF]->(h) RETURN {_HANDOFF} AS handoff"

REWORD = "MATCH (:Session {owner: $owner, id: $id})-[:HANDED_OFF]->(h) WHERE h.id = $handoff SET h += $fields"

_NEWEST = f"""
MATCH (h:Handoff) USING INDEX h:Handoff(owner, scope, live)
WHERE {within("h")} AND h.live IS NOT NULL AND (h.created_at < $before OR h.created_at = $before AND h.id < $last)
WITH h ORDER BY h.created_at DESC, h.id DESC
"""

LIST = f"{_NEWEST} LIMIT $limit RETURN {_HANDOFF} AS handoff"

CLEAN_UP = f"{_NEWEST} SKIP $keep SET h.retracted_at = $now, h.live = null RETURN count(h) AS removed"


def put(tx: Transaction, session: str, handoff: Handoff) -> None:
    tx.rows(PUT, id=session, fields=handoff.model_dump(exclude={"redacted"}))


def of_session(source: Source, session: str) -> Handoff | None:
    return next((Handoff(**row["handoff"]) for row in source.rows(OF_SESSION, id=session)), None)


def lines_ever(tx: Transaction, session: str) -> set[str]:
    """Every line of its handoffs, with those that were replaced or cleaned up."""
    found = (Handoff(**row["handoff"]) for row in tx.rows(EVER, id=session))
    return {line for each in found for line in (each.what, *each.next, *each.blockers, *each.artifacts)}


def reword(tx: Transaction, session: str, handoff: str, fields: Mapping[str, object]) -> None:
    tx.rows(REWORD, id=session, handoff=handoff, fields=dict(fields))


def listed(source: Source, after: tuple[datetime, str] | None, limit: int) -> list[Handoff]:
    """Newest first."""
    before, last = after or (END_OF_TIME, "")
    return [Handoff(**row["handoff"]) for row in source.rows(LIST, before=before, last=last, limit=limit)]


def clean_up(tx: Transaction, keep: int) -> int:
    return int(tx.rows(CLEAN_UP, before=END_OF_TIME, last="", keep=keep)[0]["removed"])
