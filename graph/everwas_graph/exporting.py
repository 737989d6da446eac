"""Reads a scope out whole, as plain values: each thing, and then its parts."""

import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import accumulate, islice
from typing import Any

from neo4j.time import DateTime

from everwas_graph.database import Row
from everwas_graph.handles import Reader

Item = tuple[str, Row]

_RECORDS = 200
_THINGS = 25
_RECORDS_A_PAGE = 2000
_PRIVATE = ("owner", "space", "writes")
"""These say where a thing is kept, and not what it is."""


def _after(label: str, key: str = "id") -> str:
    return f"""
MATCH (n:{label}) USING INDEX n:{label}(owner, scope, {key})
WHERE n.owner = $owner AND n.scope = $first_scope AND n.{key} > $after
WITH n ORDER BY n.owner, n.scope, n.{key} LIMIT $limit"""


def _owed(variable: str) -> str:
    return f"""COLLECT {{
    MATCH (j:Job) USING INDEX j:Job(owner, record, step)
    WHERE j.owner = $owner AND j.record = {variable}.id AND j.step > '' AND j.step <> 'index'
    RETURN j.step ORDER BY j.step
}}"""


FEW = {
    kind: f"""
MATCH (n:{label}) USING INDEX n:{label}(owner, scope) WHERE n.owner = $owner AND n.scope = $first_scope
RETURN properties(n) AS fields ORDER BY n.id
"""
    for kind, label in {each: each.title() for each in ("scope", "usage", "category", "note", "repository")}.items()
}

SPEAKERS = """
MATCH (n:Speaker) USING INDEX n:Speaker(owner, scope, name)
WHERE n.owner = $owner AND n.scope = $first_scope AND n.name >= $after[0] AND [n.name, n.key] > $after
WITH n ORDER BY n.owner, n.scope, n.name, n.key LIMIT $limit
RETURN properties(n) AS fields
"""

# In the order of storing, so that a memory which retires another meanwhile is not missed.
MEMORIES = """
MATCH (n:Memory) USING INDEX n:Memory(owner, scope, first_recorded_at)
WHERE n.owner = $owner AND n.scope = $first_scope AND n.first_recorded_at >= $since
  AND (n.first_recorded_at > $since OR n.id > $after)
RETURN n.id AS id, n.first_recorded_at AS at ORDER BY n.owner, n.scope, n.first_recorded_at, n.id LIMIT $limit
"""

RECORDS = f"""
UNWIND $ids AS id
MATCH (r:Record {{owner: $owner, id: id}})
RETURN properties(r) AS fields, {_owed("r")} AS owed,
       COLLECT {{ MATCH (r)-[:WAS]->(v) RETURN properties(v) ORDER BY v.version }} AS versions,
       COLLECT {{
           MATCH (r)-[e]->(n) WHERE type(e) <> 'WAS'
           RETURN e {{.*, type: type(e), to: coalesce(n.id, head([(n)-[:ALIAS_OF]->(of) | of.id])),
                      alias: CASE type(e) WHEN 'STATES' THEN n.key END}}
       }} + [(r)<-[e:YIELDED]-(s) | e {{.*, type: 'YIELDED', to: s.id}}] AS links,
       COLLECT {{
           MATCH (a)-[f:FACT {{owner: $owner, source: id}}]->(b)
           RETURN f {{.*, subject: a.id, object: b.id}} ORDER BY f.id, f.version
       }} AS facts
"""

_SESSION = f"""
RETURN n.id AS key, n {{.*, owed: {_owed("n")}}} AS fields,
       COLLECT {{ MATCH (n)-[:HAS_MESSAGE]->(r) RETURN r.id ORDER BY r.position, r.id }} AS records
"""

SESSION = f"MATCH (n:Session {{owner: $owner, id: $id}}) {_SESSION}"

THINGS = {
    "document": f"""
{_after("Document")}
RETURN n.id AS key, n {{.*,
           addresses: COLLECT {{ MATCH (n)-[:FOUND_AT]->(a) RETURN a.key ORDER BY a.key }},
           refers_to: COLLECT {{ MATCH (n)-[:REFERS_TO]->(a) RETURN a.key ORDER BY a.key }}}} AS fields,
       COLLECT {{ MATCH (n)-[:HAS_CHUNK|HAD_CHUNK]->(r) RETURN r.id ORDER BY r.position, r.id }} AS records
""",
    "session": _after("Session") + _SESSION,
    "file": """
MATCH (n:File) USING INDEX n:File(owner, repository, path)
WHERE n.owner = $owner AND n.repository = $repository AND n.path > $after
WITH n ORDER BY n.owner, n.repository, n.path LIMIT $limit
RETURN n.path AS key, properties(n) AS fields,
       COLLECT { MATCH (n)-[:HAS_CHUNK]->(r) RETURN r.id ORDER BY r.position, r.id } AS records
""",
}

DOCUMENT_VERSION = """
MATCH (:Document {owner: $owner, id: $id})-[:WAS]->(v) WHERE v.version = $version RETURN properties(v) AS fields
"""

SESSION_PARTS = """
MATCH (s:Session {owner: $owner, id: $id})
RETURN COLLECT {
           MATCH (e:SessionEvent) USING INDEX e:SessionEvent(owner, parent, number)
           WHERE e.owner = $owner AND e.parent = $id AND e.number IS NOT NULL RETURN properties(e) ORDER BY e.number
       } AS event,
       COLLECT { MATCH (s)-[:HAS_CHECKPOINT]->(c) RETURN properties(c) ORDER BY c.created_at, c.id } AS checkpoint,
       COLLECT { MATCH (s)-[:HANDED_OFF]->(h) RETURN properties(h) ORDER BY h.recorded_at, h.id } AS handoff
"""

ENTITIES = f"""
{_after("Entity")}
RETURN properties(n) AS fields,
       COLLECT {{ MATCH (n)<-[:ALIAS_OF]-(a) RETURN properties(a) ORDER BY a.key }} AS aliases,
       $types IS NULL OR EXISTS {{ (n)<-[:MENTIONS|MENTIONED]-(r) WHERE r.type IN $types }} AS wanted
"""


def few(reader: Reader, kind: str) -> list[Item]:
    """All of a kind of which a scope has few."""
    return [(kind, plain(row["fields"])) for row in reader.rows(FEW[kind])]


def speakers(reader: Reader) -> Iterator[Item]:
    after = ["", ""]
    while rows := reader.rows(SPEAKERS, after=after, limit=_RECORDS):
        yield from (("speaker", plain(row["fields"])) for row in rows)
        after = [rows[-1]["fields"][name] for name in ("name", "key")]


def entities(reader: Reader, types: Sequence[str] | None) -> Iterator[Item]:
    """With `types`, only those that such records have named."""
    after = ""
    while rows := reader.rows(ENTITIES, after=after, limit=_RECORDS_A_PAGE, types=types):
        for row in (each for each in rows if each["wanted"]):
            yield "entity", plain(row["fields"])
            yield from (("alias", plain(each)) for each in row["aliases"])
        after = rows[-1]["fields"]["id"]


class Pages:
    """Reads a scope's memories, documents, sessions or files. A page is whole if no write comes during it."""

    def __init__(self, reader: Reader, kind: str, repository: str | None = None) -> None:
        self._reader, self._kind, self._repository = reader, kind, repository
        self._since, self._after = datetime.min.replace(tzinfo=UTC), ""
        self.done = False

    def next(self) -> Iterator[Item]:
        return self._memories() if self._kind == "memory" else self._things()

    def only(self, id: str) -> Iterator[Item]:
        """One memory or session with its parts, if it exists."""
        if self._kind == "memory":
            return iter(next(self._records([id])))
        return self._with_parts(self._reader.rows(SESSION, id=id))

    def _memories(self) -> Iterator[Item]:
        rows = self._reader.rows(MEMORIES, since=self._since, after=self._after, limit=_RECORDS)
        self.done = len(rows) < _RECORDS
        if rows:
            # The driver would send its own type back with a named zone, which Neo4j orders after the same instant.
            self._since, self._after = _value(rows[-1]["at"]), rows[-1]["id"]
        for record in self._records([row["id"] for row in rows]):
            yield from record

    def _things(self) -> Iterator[Item]:
        found = self._reader.rows(THINGS[self._kind], after=self._after, limit=_THINGS, repository=self._repository)
        before = accumulate((len(row["records"]) for row in found), initial=0)
        rows = [row for row, records in zip(found, before, strict=False) if records < _RECORDS_A_PAGE]
        self.done, self._after = len(rows) == len(found) < _THINGS, rows[-1]["key"] if rows else ""
        return self._with_parts(rows)

    def _with_parts(self, rows: Sequence[Row]) -> Iterator[Item]:
        records = self._records([id for row in rows for id in row["records"]])
        for row in rows:
            yield self._kind, plain(row["fields"])
            yield from self._parts(row["fields"])
            for record in islice(records, len(row["records"])):
                yield from record

    def _parts(self, thing: Row) -> Iterator[Item]:
        if self._kind == "session":
            for row in self._reader.rows(SESSION_PARTS, id=thing["id"]):
                yield from ((kind, plain(each)) for kind, parts in row.items() for each in parts)
        for version in range(1, thing["version"] if self._kind == "document" else 0):
            rows = self._reader.rows(DOCUMENT_VERSION, id=thing["id"], version=version)
            yield from (("version", plain(row["fields"])) for row in rows)

    def _records(self, ids: Sequence[str]) -> Iterator[list[Item]]:
        """For each id, the record and then its earlier versions."""
        for start in range(0, len(ids), _RECORDS):
            some = list(ids[start : start + _RECORDS])
            rows = {row["fields"]["id"]: row for row in self._reader.rows(RECORDS, ids=some)}
            yield from (_record(rows[id]) if id in rows else [] for id in some)


def _record(row: Row) -> list[Item]:
    def bare(edge: Row) -> Row:
        return plain(edge | {"scope": None, "source": None})

    links = sorted(map(bare, row["links"]), key=lambda link: json.dumps(link, sort_keys=True, default=str))
    beside = {"links": links, "facts": list(map(bare, row["facts"])), "owed": row["owed"]}
    record = plain(row["fields"]) | {name: each for name, each in beside.items() if each}
    return [(record["type"], record), *(("version", plain(each)) for each in row["versions"])]


def plain(fields: Row) -> Row:
    return {name: _value(fields[name]) for name in sorted(fields) if name not in _PRIVATE and fields[name] is not None}


def _value(value: Any) -> Any:
    return value.to_native().astimezone(UTC) if isinstance(value, DateTime) else value
