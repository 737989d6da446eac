"""The summaries that stand in for a session's older messages. One counts while its last message is current."""

from typing import NamedTuple

from everwas.models.sessions import Checkpoint
from everwas_graph.handles import Reader, Transaction, visible
from everwas_graph.messages import CURRENT
from everwas_graph.projections import projection

_STANDS = f"MATCH (m:Record {{owner: $owner, id: c.last}}) WHERE {CURRENT} AND m.position = c.through"

LATEST = f"""
MATCH (c:Checkpoint) USING INDEX c:Checkpoint(owner, parent, through)
WHERE c.owner = $owner AND c.parent = $id AND c.through >= $start AND {visible("c")}
  AND (c.forced OR c.max_tokens >= $at_least) AND EXISTS {{ {_STANDS} }}
WITH c ORDER BY c.owner DESC, c.parent DESC, c.through DESC, c.created_at DESC LIMIT $limit
RETURN {projection("c", Checkpoint)} AS checkpoint, c.ask AS ask
"""

ADD = """
MATCH (s:Session {owner: $owner, id: $id})
CREATE (s)-[:HAS_CHECKPOINT]->(c:Checkpoint)
SET c = $fields, c.owner = $owner, c.scope = $scope, c.parent = $id
"""


class Stored(NamedTuple):
    checkpoint: Checkpoint
    ask: str | None
    """The id of the last user's turn that it covers."""


def latest(reader: Reader, session: str, start: int, limit: int, *, at_least: float = 0) -> list[Stored]:
    """Those that cover most come first. One made unasked for a budget below `at_least` is passed over."""
    rows = reader.rows(LATEST, id=session, start=start, limit=limit, at_least=at_least)
    return [Stored(Checkpoint(**row["checkpoint"]), row["ask"]) for row in rows]


def add(tx: Transaction, session: str, stored: Stored, *, last: str, forced: bool) -> None:
    tx.rows(ADD, id=session, fields=dict(stored.checkpoint) | {"ask": stored.ask, "last": last, "forced": forced})
