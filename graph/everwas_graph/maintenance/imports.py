"""Adds the nodes and edges of an export to a scope. Nothing that exists is changed, so each step can be repeated."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from everwas_graph import documents, jobs, nodes, records
from everwas_graph.database import Row
from everwas_graph.handles import Transaction, fulltext_token
from everwas_graph.nodes import EdgeKind, Fields, NodeKind

Outcome = Literal["added", "unchanged", "differing"]

# Fields that are no properties. A session's `written_at` is one, but must wait until its messages are in.
_SET_APART = ("links", "facts", "owed", "written_at")

# Only a scope that this transaction has just made takes the file's rules.
SET_RULES = "MATCH (s:Scope {owner: $owner, scope: $scope}) WHERE s.writes = 1 SET s += $fields"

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

ADD_FACTS = """
UNWIND $rows AS row
MATCH (a:Record {owner: $owner, id: row.from}) WHERE a.scope = $scope AND NOT EXISTS {
    MATCH ()-[old:FACT {owner: $owner, source: row.from}]->()
    WHERE old.id = row.fields.id AND old.version = row.fields.version
}
MATCH (s:Entity {owner: $owner, id: row.subject}) WHERE s.scope = $scope
MATCH (o:Entity {owner: $owner, id: row.object}) WHERE o.scope = $scope
CREATE (s)-[f:FACT]->(o) SET f = row.fields, f.owner = $owner, f.scope = $scope, f.source = a.id
"""

IN_SCOPE = """
UNWIND $ids AS id
MATCH (r:Record {owner: $owner, id: id}) WHERE r.scope = $scope RETURN id
"""

SET_WRITTEN_AT = """
UNWIND $rows AS row
MATCH (s:Session {owner: $owner, id: row.id})
WHERE s.scope = $scope AND s.distilled = row.distilled
SET s.written_at = row.written_at
"""


class Node(NamedTuple):
    """A node that a file holds."""

    kinds: tuple[str, ...]
    """The names of the kinds that it is a part of, outermost first, and then its own."""
    keys: tuple[tuple[object, ...], ...]
    """The key of each of them."""
    fields: Fields

    @property
    def kind(self) -> str:
        return self.kinds[-1]

    @property
    def lineage(self) -> list[object]:
        """What identifies each node that it is a part of within its scope, and last the node itself."""
        return [(self.kinds[:depth], self.keys[:depth]) for depth in range(1, len(self.kinds) + 1)]


def add_nodes(tx: Transaction, batch: Sequence[Node]) -> list[tuple[Node, Outcome]]:
    """Add those that are missing, and tell what became of each. The parts of a differing node are left out."""
    outcomes: list[tuple[Node, Outcome]] = []
    differing: set[object] = set()
    for scope in (node.fields for node in batch if node.kind == "scope"):
        tx.rows(SET_RULES, fields={name: scope.get(name) for name in ("created_at", "auto_retire", "single_valued")})
    for path, candidates in _by_path(batch):
        group = [node for node in candidates if not differing or differing.isdisjoint(node.lineage)]
        rows = [_node_row(tx, path, node) | {"number": number} for number, node in enumerate(group)]
        found = [(group[row["number"]], row["outcome"]) for row in tx.rows(node_statement(path), rows=rows)]
        differing.update(node.lineage[-1] for node, outcome in found if outcome == "differing")
        _add_derived(tx, path[-1], [node.fields for node, outcome in found if outcome == "added"])
        outcomes += found
    return outcomes


def add_edges(tx: Transaction, batch: Sequence[Node], differing: Sequence[Node]) -> None:
    """Add the links and facts of nodes that have been added. One that leads nowhere in the scope is passed over.

    Of `differing` nodes only the verdicts are added: without them, what a memory had retired would hold again.
    """
    rows = defaultdict[tuple[str, EdgeKind], list[Row]](list)
    for group, verdicts_only in ((batch, False), (differing, True)):
        for path, nodes_of_kind in _by_path(group):
            for node in nodes_of_kind:
                for link in node.fields.get("links", ()):
                    edge = path[-1].edges_by_type[link["type"]]
                    if edge.verdict or not verdicts_only:
                        rows[path[-1].label, edge].append(_edge_row(node, link, "type", "to", *_local_key(edge)))
    for (label, edge), links in rows.items():
        tx.rows(edge_statement(label, edge), rows=links)
    facts = [_edge_row(node, fact, "subject", "object") for node in batch for fact in node.fields.get("facts", ())]
    if facts:
        tx.rows(ADD_FACTS, rows=facts)


def records_in_scope(tx: Transaction, ids: Sequence[str]) -> list[str]:
    """Return those of the ids that are of records in the transaction's scope."""
    return [row["id"] for row in tx.rows(IN_SCOPE, ids=sorted(set(ids)))]


def allow_distilling(tx: Transaction, sessions: Sequence[Fields]) -> None:
    """Let these sessions be distilled once they are quiet. Until now they lacked messages."""
    rows = [{name: session.get(name) for name in ("id", "distilled", "written_at")} for session in sessions]
    if rows:
        tx.rows(SET_WRITTEN_AT, rows=rows)


def node_statement(path: Sequence[NodeKind]) -> str:
    """Return the Cypher that adds `$rows` of the last kind in `path`, each to its parent."""
    kind = path[-1]
    arrow = nodes.parent_arrow(kind, "$(row.edge)")
    find_parent = attach = ""
    pattern = _by_key("n", kind, "row.key")
    if kind.parent_edge:
        parent = path[-2]
        index = f"{parent.label}(owner, {', '.join(parent.key)})"
        find_parent = f"MATCH {_by_key('p', parent, 'row.parent')} USING INDEX p:{index} WHERE p.scope = $scope"
    if kind.parent_edge and kind.local:
        pattern = f"(p){nodes.parent_arrow(kind, kind.parent_edge)}{pattern}"
    elif kind.parent_edge:
        attach = f"FOREACH (_ IN CASE WHEN existed THEN [] ELSE [1] END | CREATE (p){arrow}(n))"
    second_label = ", n:$(row.label)" if kind.type_labels else ""
    same_state = "".join(
        f" AND coalesce(n.{name} = row.fields.{name}, n.{name} IS NULL AND row.fields.{name} IS NULL)"
        for name in kind.state.split()
    )
    return f"""
UNWIND $rows AS row
{find_parent}
WITH *, EXISTS {{ MATCH {pattern} }} AS existed
MERGE {pattern} ON CREATE SET n += row.fields, n.owner = $owner, n.scope = $scope{second_label}
{attach}
RETURN row.number AS number,
       CASE WHEN NOT existed THEN 'added' WHEN n.scope = $scope{same_state} THEN 'unchanged' ELSE 'differing' END
       AS outcome
"""


def edge_statement(label: str, edge: EdgeKind) -> str:
    """Return the Cypher that adds those `$rows` of edges from nodes with this label that are missing."""
    target = nodes.labelled(edge.to)
    find_target = f"MATCH (b:{edge.to} {{owner: $owner, id: row.to}}) WHERE b.scope = $scope"
    if target.local:
        parent = next(path[-2] for path in nodes.paths() if path[-1] is target)
        find_target = f"""
MATCH (p:{parent.label} {{owner: $owner, id: row.to}}) WHERE p.scope = $scope
{nodes.match_parts(target, "p", "b")} WHERE b.{target.key[0]} = row.{target.name}"""
    tail, head = ("<-", "-") if edge.incoming else ("-", "->")
    # Given both ends, the planner scans every edge while there are few, as there are when a restore begins.
    return f"""
UNWIND $rows AS row
MATCH (a:{label} {{owner: $owner, id: row.from}}) WHERE a.scope = $scope
{find_target}
WITH a, b, row, [(a){tail}[e]{head}() | e] AS edges
WHERE none(old IN edges WHERE {"startNode" if edge.incoming else "endNode"}(old) = b AND coalesce({edge.same}, false))
CREATE (a){tail}[e:$(row.type)]{head}(b) SET e = row.fields
{"SET e.owner = $owner, e.scope = $scope" if edge.verdict else ""}
"""


def _by_key(variable: str, kind: NodeKind, values: str) -> str:
    properties = [f"{name}: {values}[{number}]" for number, name in enumerate(kind.key)]
    owner = [] if kind.local else ["owner: $owner"]
    return f"({variable}:{kind.label} {{{', '.join(owner + properties)}}})"


def _by_path(batch: Iterable[Node]) -> list[tuple[tuple[NodeKind, ...], list[Node]]]:
    """Group nodes by their kind and their ancestors' kinds, parents first. A line that is there twice counts once."""
    groups = defaultdict[tuple[str, ...], dict[object, Node]](dict)
    for node in batch:
        groups[node.kinds].setdefault(node.keys, node)
    paths = {tuple(kind.name for kind in path): path for path in nodes.paths()}
    return [(path, list(groups[names].values())) for names, path in paths.items() if names in groups]


def _node_row(tx: Transaction, path: Sequence[NodeKind], node: Node) -> Row:
    kind = path[-1]
    apart = (*_SET_APART, *kind.computed)
    properties = {name: value for name, value in node.fields.items() if name not in apart}
    if "metadata" in properties:
        properties["metadata"] = json.dumps(properties["metadata"], ensure_ascii=False)
    if kind.is_record or (kind.label == "Version" and path[-2].is_record):
        space_of = records.code_space if properties["type"] == "code" else fulltext_token
        properties["space"] = " ".join(space_of(tx.owner, scope) for scope in (None, tx.scope))
    row: Row = {"key": list(node.keys[-1]), "fields": properties}
    if kind.parent_edge:
        row["parent"] = list(node.keys[-2])
        row["edge"] = kind.retracted_edge if kind.retracted_edge and "retracted_at" in properties else kind.parent_edge
    if kind.type_labels:
        label = properties["type"].title()
        row["label"] = label if label in kind.type_labels else kind.type_labels[0]
    return row


def _add_derived(tx: Transaction, kind: NodeKind, added: Sequence[Fields]) -> None:
    """Make the collections, addresses and edges that follow from these nodes, and so are in no file."""
    if added and kind.name == "document":
        tx.rows(HOLD_DOCUMENTS, ids=[each["id"] for each in added])
        documents.address(tx, [(each["id"], each["addresses"], each["refers_to"]) for each in added])
        # An older release's have no header yet, and a successor may retire a document that was here before.
        unsettled = [each["id"] for each in added if "successors" not in each or each.get("predecessors")]
        jobs.enqueue(tx, unsettled, ["header"], "bulk")
    if added and kind.name == "file":
        tx.rows(HOLD_FILES, keys=[[each["repository"], each["path"]] for each in added])


def _local_key(edge: EdgeKind) -> list[str]:
    """Return the name of the field, if any, that tells a link's target among its parent's parts."""
    target = nodes.labelled(edge.to)
    return [target.name] if target.local else []


def _edge_row(node: Node, edge: Fields, *apart: str) -> Row:
    properties = {name: value for name, value in edge.items() if name not in apart}
    return {"from": node.fields["id"], "fields": properties} | {name: edge[name] for name in apart}
