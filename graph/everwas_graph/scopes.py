"""Scopes: listing them, counting what they hold, and forgetting one that is empty."""

from typing import NamedTuple

from everwas.models.status import Scope, Usage
from everwas_graph.cypher import holds
from everwas_graph.handles import Reader, Transaction, within

COUNTS = f"""
RETURN COUNT {{ MATCH (r:Record) USING INDEX r:Record(owner, scope, live)
               WHERE {within("r")} AND r.live IS NOT NULL }} AS records,
       COUNT {{ MATCH (e:Entity) USING INDEX e:Entity(owner, scope, name)
               WHERE {within("e")} AND e.name IS NOT NULL AND COUNT {{ (e)<-[:MENTIONS]-() }} > 0 }} AS entities,
       COUNT {{ MATCH ()-[f:FACT]->() USING INDEX f:FACT(owner, scope)
               WHERE {within("f")} AND {holds("f")} }} AS facts
"""

USAGE = f"""
MATCH (u:Usage) USING INDEX u:Usage(owner, scope) WHERE {within("u")}
RETURN sum(u.calls) AS calls, sum(u.input_tokens) AS input_tokens, sum(u.output_tokens) AS output_tokens
"""

SCOPES = f"""
MATCH (s:Scope) USING INDEX s:Scope(owner, scope)
WHERE {within("s")} AND ($after IS NULL OR s.scope > $after[0])
RETURN s.scope AS name, toString(s.created_at) AS created_at ORDER BY name LIMIT $limit
"""


# Every kind of node that a scope has, with an index that finds it, and the nodes that hang from it.
CONTENTS = {
    "Record": (["id"], "(n)-[:WAS]->(part)"),
    "Document": (["id"], "(n)-[:WAS]->(part)"),
    "Session": (["id"], "(n)-[:HAS_CHECKPOINT|HANDED_OFF]->(part)"),
    "Entity": (["id"], "(n)<-[:ALIAS_OF]-(part)"),
    **dict.fromkeys(("File", "Collection", "Speaker"), (["name"], "")),
    "Address": (["key"], ""),
    **dict.fromkeys(("SessionEvent", "Repository", "Note", "Category", "Usage", "Run"), (list[str](), "")),
}


def match_all(label: str) -> str:
    more = CONTENTS[label][0]
    conditions = "".join(f" AND n.{each} IS NOT NULL" for each in more)
    index = ", ".join(["owner", "scope", *more])
    found = f"MATCH (n:{label}) USING INDEX n:{label}({index})"
    return f"{found} WHERE n.owner = $owner AND n.scope = $first_scope{conditions}"


VACATE = f"""
MATCH (s:Scope {{owner: $owner, scope: $scope}}) USING INDEX s:Scope(owner, scope)
WHERE s.auto_retire IS NULL AND s.single_valued IS NULL
  AND NOT EXISTS {{ MATCH (j:Job {{owner: $owner, scope: $scope}}) USING INDEX j:Job(owner, scope) }}
  {" ".join(f"AND NOT EXISTS {{ {match_all(label)} }}" for label in CONTENTS)}
DELETE s
"""


class Counts(NamedTuple):
    records: int
    entities: int
    facts: int


def counts(reader: Reader) -> Counts:
    return Counts(**reader.rows(COUNTS)[0])


def usage(reader: Reader) -> Usage:
    return Usage(**reader.rows(USAGE)[0])


def scopes(reader: Reader, after: list[str] | None, limit: int) -> list[Scope]:
    return [Scope(**row) for row in reader.rows(SCOPES, after=after, limit=limit)]


def drop_if_empty(tx: Transaction) -> None:
    """Forget the scope itself if nothing is left in it. The transaction must do no more."""
    tx.rows(VACATE)
