"""Reading a scope out as plain values, and adding such values to a scope."""

import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import accumulate, islice
from typing import Any, Literal

from neo4j.time import DateTime

from everwas_graph import documents, records
from everwas_graph.database import Row
from everwas_graph.entities.mentions import ENTITY_TYPES
from everwas_graph.handles import Reader, Transaction, space

# Reads a scope out whole, as plain values: each thing, and then its parts.


ExportItem = tuple[str, Row]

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


def few(reader: Reader, kind: str) -> list[ExportItem]:
    """All of a kind of which a scope has few."""
    return [(kind, plain(row["fields"])) for row in reader.rows(FEW[kind])]


def speakers(reader: Reader) -> Iterator[ExportItem]:
    after = ["", ""]
    while rows := reader.rows(SPEAKERS, after=after, limit=_RECORDS):
        yield from (("speaker", plain(row["fields"])) for row in rows)
        after = [rows[-1]["fields"][name] for name in ("name", "key")]


def entities(reader: Reader, types: Sequence[str] | None) -> Iterator[ExportItem]:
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

    def next(self) -> Iterator[ExportItem]:
        return self._memories() if self._kind == "memory" else self._things()

    def only(self, id: str) -> Iterator[ExportItem]:
        """One memory or session with its parts, if it exists."""
        if self._kind == "memory":
            return iter(next(self._records([id])))
        return self._with_parts(self._reader.rows(SESSION, id=id))

    def _memories(self) -> Iterator[ExportItem]:
        rows = self._reader.rows(MEMORIES, since=self._since, after=self._after, limit=_RECORDS)
        self.done = len(rows) < _RECORDS
        if rows:
            # The driver would send its own type back with a named zone, which Neo4j orders after the same instant.
            self._since, self._after = _value(rows[-1]["at"]), rows[-1]["id"]
        for record in self._records([row["id"] for row in rows]):
            yield from record

    def _things(self) -> Iterator[ExportItem]:
        found = self._reader.rows(THINGS[self._kind], after=self._after, limit=_THINGS, repository=self._repository)
        before = accumulate((len(row["records"]) for row in found), initial=0)
        rows = [row for row, records in zip(found, before, strict=False) if records < _RECORDS_A_PAGE]
        self.done, self._after = len(rows) == len(found) < _THINGS, rows[-1]["key"] if rows else ""
        return self._with_parts(rows)

    def _with_parts(self, rows: Sequence[Row]) -> Iterator[ExportItem]:
        records = self._records([id for row in rows for id in row["records"]])
        for row in rows:
            yield self._kind, plain(row["fields"])
            yield from self._parts(row["fields"])
            for record in islice(records, len(row["records"])):
                yield from record

    def _parts(self, thing: Row) -> Iterator[ExportItem]:
        if self._kind == "session":
            for row in self._reader.rows(SESSION_PARTS, id=thing["id"]):
                yield from ((kind, plain(each)) for kind, parts in row.items() for each in parts)
        for version in range(1, thing["version"] if self._kind == "document" else 0):
            rows = self._reader.rows(DOCUMENT_VERSION, id=thing["id"], version=version)
            yield from (("version", plain(row["fields"])) for row in rows)

    def _records(self, ids: Sequence[str]) -> Iterator[list[ExportItem]]:
        """For each id, the record and then its earlier versions."""
        for start in range(0, len(ids), _RECORDS):
            some = list(ids[start : start + _RECORDS])
            rows = {row["fields"]["id"]: row for row in self._reader.rows(RECORDS, ids=some)}
            yield from (_record(rows[id]) if id in rows else [] for id in some)


def _record(row: Row) -> list[ExportItem]:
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


# Adds what `exporting` has read. Nothing that exists is changed, so every statement can be repeated.


Outcome = Literal["added", "unchanged", "differing"]

_ROWS = "UNWIND $rows AS row WITH row, row.fields AS fields"
_NEW = "SET n += fields, n.owner = $owner, n.scope = $scope"


def _thing(label: str, keys: str, state: str = "", then: str = "") -> str:
    """`state` has the fields by which one that exists is known to be the same."""
    node = f"(n:{label} {{owner: $owner, {keys}}})"
    same = "".join(f" AND coalesce(n.{f} = fields.{f}, n.{f} IS NULL AND fields.{f} IS NULL)" for f in state.split())
    return f"""
{_ROWS}
WITH row, fields, EXISTS {{ {node} }} AS had
MERGE {node} ON CREATE {_NEW} {then}
RETURN CASE WHEN NOT had THEN 'added' WHEN n.scope = $scope{same} THEN 'unchanged' ELSE 'differing' END AS outcome
"""


def _part(parent: str, edge: str, label: str, key: str) -> str:
    return f"""
{_ROWS}
MATCH {parent} WHERE p.scope = $scope
WITH p, fields, EXISTS {{ (p){edge}(n:{label} {{{key}: fields.{key}}}) }} AS had
MERGE (p){edge}(n:{label} {{{key}: fields.{key}}}) ON CREATE {_NEW}
RETURN CASE WHEN had THEN 'unchanged' ELSE 'added' END AS outcome
"""


def _add_record(label: str, parent: str, edge: str) -> str:
    return f"""
{_ROWS}
MATCH {parent} WHERE p.scope = $scope
WITH p, fields, EXISTS {{ (:Record {{owner: $owner, id: fields.id}}) }} AS had
MERGE (n:Record {{owner: $owner, id: fields.id}}) ON CREATE {_NEW}, n:{label}
FOREACH (_ IN CASE WHEN had THEN [] ELSE [1] END | CREATE (p)-[:{edge}]->(n))
RETURN CASE WHEN had THEN 'unchanged' ELSE 'added' END AS outcome
"""


def _by_id(label: str) -> str:
    return f"(p:{label} {{owner: $owner, id: row.of}})"


_ID, _VERSIONED = "id: fields.id", "version recorded_at retracted_at"
_FILE = "repository: fields.repository, path: fields.path"

ADD_THINGS = {
    "usage": _thing("Usage", "scope: $scope"),
    "category": _thing("Category", _ID, "name description"),
    "note": _thing("Note", f"scope: $scope, {_ID}"),
    "speaker": _thing("Speaker", "scope: $scope, name: fields.name, key: fields.key"),
    "entity": _thing("Entity", _ID, then=", n:$(row.label)"),
    "repository": _thing("Repository", _ID),
    "file": _thing("File", _FILE, "checksum state"),
    "memory": _thing("Record", _ID, f"type {_VERSIONED}", ", n:Memory"),
    "document": _thing("Document", _ID, _VERSIONED),
    "session": _thing("Session", _ID, "created_at length start last"),
}

# In this order, a part finds what it is part of.
PARTS = {
    "alias": _part(_by_id("Entity"), "<-[:ALIAS_OF]-", "Alias", "key"),
    "checkpoint": _part(_by_id("Session"), "-[:HAS_CHECKPOINT]->", "Checkpoint", "id"),
    "handoff": _part(_by_id("Session"), "-[:HANDED_OFF]->", "Handoff", "id"),
    "event": _thing("SessionEvent", "parent: row.of, number: fields.number"),
    "message": _add_record("Message", _by_id("Session"), "HAS_MESSAGE"),
    "chunk": _add_record("Chunk", _by_id("Document"), "$(CASE WHEN n.retracted_at IS NULL THEN $has ELSE $had END)"),
    "code": _add_record("Code", "(p:File {owner: $owner, repository: row.of[0], path: row.of[1]})", "HAS_CHUNK"),
    "version": _part(_by_id("Record"), "-[:WAS]->", "Version", "version"),
    "document version": _part(_by_id("Document"), "-[:WAS]->", "Version", "version"),
}

# Only a scope that this transaction has just made takes the file's rules.
SCOPE = "MATCH (s:Scope {owner: $owner, scope: $scope}) WHERE s.writes = 1 SET s += $fields"

HOLD_DOCUMENTS = """
UNWIND $ids AS id
MATCH (d:Document {owner: $owner, id: id})
MERGE (c:Collection {owner: $owner, scope: $scope, name: d.collection})
FOREACH (_ IN CASE WHEN d.retracted_at IS NULL THEN [1] ELSE [] END | MERGE (c)-[:HOLDS]->(d))
"""

HOLD_FILES = """
UNWIND $keys AS key
MATCH (p:Repository {owner: $owner, id: key[0]}) WHERE p.scope = $scope
MATCH (f:File {owner: $owner, repository: key[0], path: key[1]}) USING INDEX f:File(owner, repository, path)
MERGE (p)-[:HOLDS]->(f)
"""

AWAKEN = """
UNWIND $rows AS row
MATCH (s:Session {owner: $owner, id: row.id}) WHERE s.scope = $scope AND s.distilled = row.distilled
SET s.written_at = row.written_at
"""

_FROM = "UNWIND $rows AS row MATCH (a:Record {owner: $owner, id: row.from}) WHERE a.scope = $scope"
_NEW_LINK = "CREATE (a)-[e:$(row.type)]->(b) SET e = row.fields"
_THEN = "old.recorded_at = row.fields.recorded_at"
_SAME_MENTION = "coalesce(old.edge, type(old)) = coalesce(row.fields.edge, row.type)"


def _to(label: str) -> str:
    return f"{_FROM} MATCH (b:{label} {{owner: $owner, id: row.to}}) WHERE b.scope = $scope"


def _unless(condition: str) -> str:
    # Given both ends, the planner scans every edge while there are few, as there are when a restore begins.
    return f"""
WITH a, b, row, [(a)-[e]->() | e] AS edges
WHERE none(old IN edges WHERE endNode(old) = b AND coalesce({condition}, false))
"""


LINKS = {
    "order": f"{_to('Record')} {_unless('type(old) IN [$next, $branch]')} {_NEW_LINK}",
    "tie": f"""
{_to("Record")} {_unless(f"{_THEN} AND old.id = row.fields.id")}
{_NEW_LINK} SET e.owner = $owner, e.scope = $scope
""",
    # A mention that has ended since is the same mention.
    "mention": f"{_to('Entity')} {_unless(f'{_THEN} AND {_SAME_MENTION}')} {_NEW_LINK}",
    "meaning": f"{_to('Entity')} {_unless('old.instead_of = row.fields.instead_of')} {_NEW_LINK}",
    "alias": f"{_to('Entity')} MATCH (b)<-[:ALIAS_OF]-(n) WHERE n.key = row.fields.alias MERGE (a)-[:STATES]->(n)",
    "yield": f"{_to('Session')} MERGE (b)-[e:YIELDED]->(a) ON CREATE SET e = row.fields",
    "fact": f"""
{_FROM} AND NOT EXISTS {{
    MATCH ()-[old:FACT {{owner: $owner, source: row.from}}]->()
    WHERE old.id = row.fields.id AND old.version = row.fields.version
}}
MATCH (s:Entity {{owner: $owner, id: row.subject}}) WHERE s.scope = $scope
MATCH (o:Entity {{owner: $owner, id: row.object}}) WHERE o.scope = $scope
CREATE (s)-[f:FACT]->(o) SET f = row.fields, f.owner = $owner, f.scope = $scope, f.source = a.id
""",
}

PRESENT = "UNWIND $ids AS id MATCH (r:Record {owner: $owner, id: id}) WHERE r.scope = $scope RETURN id"

_GROUPS = {"NEXT": "order", "BRANCH": "order", "MEANS": "meaning", "STATES": "alias", "YIELDED": "yield"}
_GROUPS |= dict.fromkeys(("MENTIONS", "ABOUT", "MENTIONED"), "mention")
_BESIDE = ("links", "facts", "owed", "addresses", "refers_to", "written_at")
"""Fields that are no properties, or that must wait until all else is in."""


def add_scope(tx: Transaction, fields: Row) -> None:
    tx.rows(SCOPE, fields={name: fields.get(name) for name in ("created_at", "auto_retire", "single_valued")})


def add(tx: Transaction, kind: str, items: Sequence[tuple[object, Row]]) -> list[Outcome]:
    """Each item comes with the key of what it is part of, if anything."""
    rows = [{"of": of, "fields": _properties(tx, kind, fields), "label": _label(fields)} for of, fields in items]
    found = tx.rows((ADD_THINGS | PARTS)[kind], rows=rows, has="HAS_CHUNK", had="HAD_CHUNK")
    outcomes: list[Outcome] = [row["outcome"] for row in found]
    added = [fields for (_, fields), outcome in zip(items, outcomes, strict=False) if outcome == "added"]
    if kind == "document" and added:
        tx.rows(HOLD_DOCUMENTS, ids=[each["id"] for each in added])
        documents.address(tx, [(each["id"], each["addresses"], each["refers_to"]) for each in added])
    if kind == "file" and added:
        tx.rows(HOLD_FILES, keys=[[each["repository"], each["path"]] for each in added])
    return outcomes


def is_tie(link: Row) -> bool:
    return link["type"] not in _GROUPS


def link(tx: Transaction, found: Sequence[Row]) -> None:
    """Add the links and facts of these records. One that leads nowhere in the scope is passed over."""
    rows: dict[str, list[Row]] = {}
    for record in found:
        for each in record.get("links", ()):
            rows.setdefault(_GROUPS.get(each["type"], "tie"), []).append(_edge(record, each, "type", "to"))
        for each in record.get("facts", ()):
            rows.setdefault("fact", []).append(_edge(record, each, "subject", "object"))
    for group, edges in rows.items():
        tx.rows(LINKS[group], rows=edges, next="NEXT", branch="BRANCH")


def present(tx: Transaction, ids: Sequence[str]) -> set[str]:
    return {row["id"] for row in tx.rows(PRESENT, ids=list(ids))}


def awaken(tx: Transaction, sessions: Sequence[Row]) -> None:
    """Let these sessions be distilled once they are quiet. Until now they lacked messages."""
    if rows := [{name: each.get(name) for name in ("id", "distilled", "written_at")} for each in sessions]:
        tx.rows(AWAKEN, rows=rows)


def _edge(record: Row, edge: Row, *apart: str) -> Row:
    fields = {name: value for name, value in edge.items() if name not in apart}
    return {"from": record["id"], "fields": fields} | {name: edge[name] for name in apart}


def _properties(tx: Transaction, kind: str, fields: Row) -> Row:
    properties = {name: value for name, value in fields.items() if name not in _BESIDE}
    if kind in ("memory", "message", "chunk", "code", "version"):
        filed = records.code_space if fields["type"] == "code" else space
        properties["space"] = " ".join(filed(tx.owner, scope) for scope in (None, tx.scope))
    return properties


def _label(entity: Row) -> str:
    return str(entity["type"] if entity.get("type") in ENTITY_TYPES else "concept").title()
