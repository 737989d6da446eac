"""Scopes: listing them, counting what they hold, and dropping one that is empty."""

from collections.abc import Iterator
from typing import NamedTuple

from everwas.models.status import Scope, Usage
from everwas_graph import nodes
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

LIST_SCOPES = f"""
MATCH (s:Scope) USING INDEX s:Scope(owner, scope)
WHERE {within("s")} AND ($after IS NULL OR s.scope > $after[0])
RETURN s.scope AS name, toString(s.created_at) AS created_at ORDER BY name LIMIT $limit
"""


class Counts(NamedTuple):
    records: int
    entities: int
    facts: int


def count_current(reader: Reader) -> Counts:
    """Count the searchable records, the entities that they name, and the facts that hold."""
    return Counts(**reader.rows(COUNTS)[0])


def llm_usage(reader: Reader) -> Usage:
    return Usage(**reader.rows(USAGE)[0])


def list_scopes(reader: Reader, after: list[str] | None, limit: int) -> list[Scope]:
    return [Scope(**row) for row in reader.rows(LIST_SCOPES, after=after, limit=limit)]


def scope_names(reader: Reader) -> Iterator[str]:
    """Yield the names of all the reader's scopes, in order."""
    after = None
    while page := list_scopes(reader, after, 1000):
        yield from (scope.name for scope in page)
        after = [page[-1].name]


def drop_if_empty(tx: Transaction) -> None:
    """Remove the scope itself if it has no rules, jobs or nodes left. The transaction must do no more."""
    tx.rows(drop_if_empty_statement())


def drop_if_empty_statement() -> str:
    no_nodes = (f"AND NOT EXISTS {{ {nodes.match_in_scope(label)} }}" for label in nodes.scope_indexes())
    return f"""
MATCH (s:Scope {{owner: $owner, scope: $scope}}) USING INDEX s:Scope(owner, scope)
WHERE s.auto_retire IS NULL AND s.single_valued IS NULL
  AND NOT EXISTS {{ MATCH (j:Job {{owner: $owner, scope: $scope}}) USING INDEX j:Job(owner, scope) }}
  {" ".join(no_nodes)}
DELETE s
"""
