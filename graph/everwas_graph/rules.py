"""A scope's rules of retirement. A transaction gets them with its lock."""

from collections.abc import Sequence

from everwas_graph.handles import Reader, Transaction, within

GET = f"""
OPTIONAL MATCH (s:Scope) USING INDEX s:Scope(owner, scope) WHERE {within("s")}
RETURN coalesce(s.auto_retire, true) AS auto_retire, s.single_valued AS single_valued
"""

SET = (
    "MATCH (s:Scope {owner: $owner, scope: $scope}) SET s.auto_retire = $auto_retire, s.single_valued = $single_valued"
)


def get(reader: Reader) -> tuple[bool, list[str] | None]:
    (row,) = reader.rows(GET)
    return row["auto_retire"], row["single_valued"]


def put(tx: Transaction, auto_retire: bool, single_valued: Sequence[str] | None) -> None:
    tx.rows(SET, auto_retire=auto_retire, single_valued=single_valued)
