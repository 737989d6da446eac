"""Adds what `exporting` has read. Nothing that exists is changed, so every statement can be repeated."""

from collections.abc import Sequence
from typing import Literal

from everwas_graph import documents, records
from everwas_graph.database import Row
from everwas_graph.handles import Transaction, space
from everwas_graph.links import ENTITY_TYPES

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


def _record(label: str, parent: str, edge: str) -> str:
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

THINGS = {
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
    "message": _record("Message", _by_id("Session"), "HAS_MESSAGE"),
    "chunk": _record("Chunk", _by_id("Document"), "$(CASE WHEN n.retracted_at IS NULL THEN $has ELSE $had END)"),
    "code": _record("Code", "(p:File {owner: $owner, repository: row.of[0], path: row.of[1]})", "HAS_CHUNK"),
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
    found = tx.rows((THINGS | PARTS)[kind], rows=rows, has="HAS_CHUNK", had="HAD_CHUNK")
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
