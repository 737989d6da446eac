"""A kind of node is declared once, and export, import and erasure follow from that."""

import io
import json
import re
from functools import partial

import pytest

from everwas import InvalidInput
from everwas.selection import Access
from everwas_graph import nodes
from everwas_graph.handles import Tenant
from everwas_graph.nodes import EdgeKind, NodeKind
from everwas_graph.schema import migrate
from everwas_graph.scopes import drop_if_empty
from everwas_services.maintenance.erasure import erase_scope
from everwas_services.maintenance.exports import export
from everwas_services.maintenance.imports import import_file
from everwas_services.records.erasure import erase_document, erase_with_derived
from everything import content
from harness import put
from statements import graph_statements

OTHER_LABELS = ("Job", "Erasure", "Unpurged", "Untracked")
"""These outlast an erasure, since they finish it. They hold ids and digests, and no text."""

DERIVED_EDGES = ("FACT", "HOLDS", "FOUND_AT", "REFERS_TO", "LINKS_TO", "WAITS_FOR")
"""Edges that are no `links`. Facts have a field of their own, and the rest are made anew or not at all."""

REMARK = NodeKind(
    "remark",
    "Remark",
    parents=nodes.RECORD_TYPES,
    parent_edge="HAS_REMARK",
    versioned=True,
    edges=(EdgeKind("CONCERNS", "Entity"), EdgeKind("ANSWERS", "Remark", verdict=True)),
    required="words stars",
    types={str: "words", int: "stars"},
    prose="words",
)
SHELF = NodeKind("shelf", "Shelf", index=("id",), section="memories", required="name")

ADD_REMARKS = """
MATCH (r:Record {owner: $owner})-[:MENTIONS]->(e:Entity {name: 'Ada Brandt'})
CREATE (r)-[:HAS_REMARK]->(n:Remark {owner: $owner, scope: 's', id: r.type, words: 'On the ' + r.type, stars: 3})
CREATE (n)-[:WAS]->(:Version {owner: $owner, scope: 's', id: r.type, version: 1, words: 'Once on the ' + r.type})
CREATE (n)-[:CONCERNS {weight: 0.5}]->(e)
WITH n ORDER BY n.id WITH collect(n) AS remarks
WITH remarks[0] AS first, remarks[1] AS second
CREATE (first)-[:ANSWERS {owner: $owner, scope: 's', by: 'user'}]->(second)
CREATE (:Shelf {owner: $owner, scope: 's', id: 'top', name: 'The top shelf'})
"""


@pytest.fixture
def tenant(graph, client, owner, monkeypatch):
    """An owner with a remark on a memory and on a chunk, and a shelf. Only this process knows those kinds."""
    client.remember("Ada Brandt works at Tolvex.", scope="s")
    put(client, ("a.md", "Staff", "Ada Brandt lives in Ghent."))
    client.wait()
    monkeypatch.setattr(nodes, "KINDS", (*nodes.KINDS, REMARK, SHELF))
    migrate(graph)
    graph.write(ADD_REMARKS, {"owner": owner})
    yield Tenant(graph, Access(owner, "test"))
    graph.write("MATCH (n:Remark|Shelf) DETACH DELETE n")


def exported(tenant, scratch, section=None):
    return b"".join(export(tenant, None, section, scratch))


def test_a_declared_kind_is_exported_and_imported(tenant, graph, owner, stored, tmp_path):
    file = exported(tenant, tmp_path)
    kinds = [kind for line in content(file.decode()) for kind in line]
    assert " ".join(kinds).startswith("scope document chunk remark version memory remark version entity")
    assert b"top shelf" in exported(tenant, tmp_path, "memories")
    assert b"top shelf" not in exported(tenant, tmp_path, "documents")

    other = Tenant(graph, Access(f"{owner}-copy", "test"))
    added = import_file(other, io.BytesIO(file), None, tmp_path, dry_run=False).added
    assert (added["remark"], added["shelf"], added["version"]) == (2, 1, 2)
    assert import_file(other, io.BytesIO(file), None, tmp_path, dry_run=False).added == {}
    copied = [node for node in stored(f"{owner}-copy") if "Job" not in node]
    assert copied == stored(owner)
    assert all(edge in "".join(copied) for edge in ("HAS_REMARK", "CONCERNS", "ANSWERS"))


def test_a_declared_kind_is_checked_and_redacted(tenant, tmp_path):
    file = exported(tenant, tmp_path)

    def check(old, new):
        return import_file(tenant, io.BytesIO(file.replace(old, new)), None, tmp_path, dry_run=True)

    for old, new, cause in [
        (b'"stars":3', b'"stars":"3"', "in this remark, `stars`: must be a whole number"),
        (b'"stars":3', b'"moons":3', "in this remark, it lacks `stars`"),
        (b'"CONCERNS"', b'"MENTIONS"', "must be one of CONCERNS, ANSWERS"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            check(old, new)
    assert sum(check(b"n the memory", b"n ghp_" + b"a1B2c3D4e5F6" * 3).redacted.values()) == 2


def test_a_declared_kind_goes_with_its_record_and_with_that_records_parent(tenant, client, stored):
    def remarks():
        return sorted(re.findall(r"n the (\w+)", "".join(stored())))

    assert remarks() == ["chunk", "chunk", "memory", "memory"]
    tenant.writer("s").transaction(partial(erase_with_derived, ids=[next(client.memories()).id]))
    assert remarks() == ["chunk", "chunk"]
    erase_document(tenant, next(client.documents()).id)
    assert remarks() == []


def test_a_declared_kind_keeps_its_scope_alive_and_goes_with_it(tenant, client, graph, owner, stored):
    graph.write("CREATE (:Shelf {owner: $owner, scope: 't', id: 'low', name: 'Low'})", {"owner": owner})
    tenant.writer("t").transaction(drop_if_empty)
    assert [scope.name for scope in client.scopes()] == ["s", "t"]
    for scope in "st":
        erase_scope(tenant, scope, dry_run=False)
    client.wait()
    assert stored() == []


def declared():
    """Every label and every type of edge that the tables know."""
    kinds = [nodes.SCOPE, *nodes.KINDS, *nodes.OWNER_KINDS, *nodes.INSTANCE_KINDS]
    kinds += [path[-1] for path in nodes.paths()]
    names = {*OTHER_LABELS, *DERIVED_EDGES}
    for kind in kinds:
        names.update([kind.label, kind.parent_edge, kind.retracted_edge], kind.type_labels, kind.edges_by_type)
    return names


def undeclared(graph):
    labels = graph.read("MATCH (n) UNWIND labels(n) AS name RETURN DISTINCT name")
    types = graph.read("MATCH ()-[e]->() RETURN DISTINCT type(e) AS name")
    return {row["name"] for row in labels + types} - declared()


def test_the_graph_holds_no_label_or_edge_that_is_not_declared(full, graph):
    assert undeclared(graph) == set(), "declare these in everwas_graph/nodes.py"
    graph.write("CREATE (:Stray)-[:WANDERS]->(:Stray)")
    try:
        assert undeclared(graph) == {"Stray", "WANDERS"}
    finally:
        graph.write("MATCH (n:Stray) DETACH DELETE n")


def test_no_statement_names_a_label_or_edge_that_is_not_declared():
    patterns = re.findall(r"(?:[(\[]|SET )\w*:([A-Z][\w:|]*)", json.dumps(list(graph_statements())))
    named = {name for pattern in patterns for name in re.split("[:|]", pattern) if name}
    assert {"Record", "Checkpoint", "MENTIONS"} <= named <= declared()
