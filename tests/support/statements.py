"""Collects the Cypher statements of `everwas_graph`."""

import importlib
import pkgutil
import re

import everwas_graph
from everwas_graph import nodes, scopes
from everwas_graph.maintenance import erasure, exports, imports


def graph_statements():
    """Yield (name, statement) for each public constant, and for all that is made from the declared kinds of node."""
    for module in pkgutil.walk_packages(everwas_graph.__path__, "everwas_graph."):
        if module.name.startswith(("everwas_graph.local", "everwas_graph.nodes")):
            continue
        for name, value in vars(importlib.import_module(module.name)).items():
            if re.fullmatch("[A-Z][A-Z_]*", name):
                texts = value.values() if isinstance(value, dict) else [value]
                yield from ((f"{module.name}.{name}", text) for text in texts if isinstance(text, str))
    yield from {statement: (name, statement) for name, statement in _generated()}.values()


def _generated():
    yield "drop_if_empty", scopes.drop_if_empty_statement()
    yield "export scope", exports.page_statement(nodes.SCOPE)
    for label in nodes.scope_indexes():
        yield f"drop {label}", erasure.drop_batch_statement(label)
    for label in ("Record", "Document", "Session"):
        yield f"delete parts of {label}", nodes.delete_parts_statement(label)
    for path in nodes.paths():
        kind = path[-1]
        yield f"import {kind.name}", imports.node_statement(path)
        yield f"export {kind.name}", exports.parts_statement(kind) if kind.parents else exports.page_statement(kind)
        if kind.name in ("memory", "session"):
            yield f"export one {kind.name}", exports.by_id_statement(kind)
        for edge in kind.edges:
            yield f"import {edge.types}", imports.edge_statement(kind.label, edge)
