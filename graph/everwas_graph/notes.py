"""Working memory: a scope's few notes. They are a scratch pad, so one that goes is gone."""

from collections.abc import Sequence

from everwas.models.handoffs import Note
from everwas_graph.handles import Source, Transaction, within
from everwas_graph.projections import projection

LIST = f"""
MATCH (n:Note) USING INDEX n:Note(owner, scope) WHERE {within("n")}
RETURN {projection("n", Note)} AS note ORDER BY n.place
"""

REPLACE = """
CALL () { MATCH (n:Note {owner: $owner, scope: $scope}) DELETE n }
UNWIND range(0, size($notes) - 1) AS place
CREATE (n:Note) SET n = $notes[place], n.owner = $owner, n.place = place
"""


def listed(source: Source) -> list[Note]:
    return [Note(**row["note"]) for row in source.rows(LIST)]


def replace(tx: Transaction, notes: Sequence[Note]) -> None:
    """They are listed in this order."""
    tx.rows(REPLACE, notes=[dict(note) for note in notes])
