"""Counts of a caller's data, and the list of its scopes."""

from typing import NamedTuple

from everwas.models.status import Scope, Usage
from everwas_graph.handles import Reader, within
from everwas_graph.moments import holds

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
