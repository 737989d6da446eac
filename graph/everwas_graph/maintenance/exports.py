"""Reads a scope out as the lines of an export: each node of a declared kind, and then its parts."""

import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import accumulate, islice
from typing import Any, NamedTuple

from neo4j.time import DateTime

from everwas.models.maintenance import ExportKind
from everwas_graph import nodes
from everwas_graph.database import Row
from everwas_graph.handles import Reader
from everwas_graph.nodes import EdgeKind, Fields, NodeKind

PLACEMENT = ("owner", "space", "writes")
"""Properties that say where a node is kept, and not what it is. No file holds them, or may set them."""

_PARTS_A_PAGE = 2000

_FACTS = """COLLECT {
    MATCH (a)-[f:FACT {owner: $owner, source: n.id}]->(b)
    RETURN f {.*, subject: a.id, object: b.id} ORDER BY f.id, f.version
}"""

_NAMED_BY_TYPES = "$types IS NULL OR EXISTS { (n)<-[:MENTIONS|MENTIONED]-(r) WHERE r.type IN $types }"


class Line(NamedTuple):
    """One line of an export."""

    kind: str
    fields: Fields


class Pages:
    """Reads a scope's nodes of one kind with their parts. A page is whole if no write comes during it."""

    def __init__(self, reader: Reader, kind: NodeKind, section: ExportKind | None = None) -> None:
        """With a `section`, only those entities are read that its records name."""
        self._reader = reader
        self._kind = kind
        self._types = section and [path[-1].name for path in nodes.paths() if path[0].section == section]
        self._after = [datetime.min.replace(tzinfo=UTC) if name.endswith("_at") else "" for name in kind.order]
        self.done = False

    def next(self) -> Iterator[Line]:
        """Yield the next page's lines, and set `done` if it is the last."""
        kind = self._kind
        found = self._reader.rows(page_statement(kind), after=self._after, limit=kind.batch, types=self._types)
        parts_before = accumulate((sum(map(len, row["parts"])) for row in found), initial=0)
        rows = [row for row, parts in zip(found, parts_before, strict=False) if parts < _PARTS_A_PAGE]
        self.done = len(rows) == len(found) < kind.batch
        if rows:
            # The driver would send its own type of time back with a named zone, which Neo4j orders differently.
            self._after = [_native(rows[-1]["fields"][name]) for name in kind.order]
        for lines in _with_parts(self._reader, kind, [row for row in rows if row["included"]]):
            yield from lines


def kinds_in(section: ExportKind | None) -> list[NodeKind]:
    """Return the top-level kinds that a partial export has, or with None a whole one."""
    return [kind for kind in nodes.top_level() if section in (None, kind.section) or kind.label == "Entity"]


def read_one(reader: Reader, kind: NodeKind, id: str) -> list[Line]:
    """Return the lines of one node and its parts, or none if it does not exist."""
    rows = reader.rows(by_id_statement(kind), id=id)
    return [line for lines in _with_parts(reader, kind, rows) for line in lines]


def to_fields(properties: Row) -> Fields:
    """Return a node's or an edge's properties as a file holds them."""
    names = sorted(name for name, value in properties.items() if name not in PLACEMENT and value is not None)
    fields = {name: _native(properties[name]) for name in names}
    if "metadata" in fields:
        fields["metadata"] = json.loads(fields["metadata"])
    return fields


def page_statement(kind: NodeKind) -> str:
    """Return the Cypher for the nodes that come after `$after` in the kind's order."""
    label = kind.type_labels[0] if kind.is_record else kind.label
    index = ", ".join(("owner", "scope", *kind.order[: len(kind.index or ())]))
    order = ", ".join(f"n.{name}" for name in kind.order)
    return f"""
MATCH (n:{label}) USING INDEX n:{label}({index})
WHERE n.owner = $owner AND n.scope = $first_scope AND n.{kind.order[0]} >= $after[0] AND [{order}] > $after
WITH n ORDER BY n.owner, n.scope, {order} LIMIT $limit
{_returning(kind)}, {_NAMED_BY_TYPES if kind.label == "Entity" else "true"} AS included
"""


def by_id_statement(kind: NodeKind) -> str:
    """Return the Cypher for the node with the id `$id`."""
    return f"MATCH (n:{kind.label} {{owner: $owner, id: $id}}) {_returning(kind)}"


def parts_statement(kind: NodeKind) -> str:
    """Return the Cypher for the nodes that their parents have listed by `$elements`."""
    return f"""
UNWIND $elements AS element
MATCH (n) WHERE elementId(n) = element AND n.owner = $owner
{_returning(kind)}, element
"""


def _returning(kind: NodeKind) -> str:
    """Return the clause that gives a line's fields, and lists the node's parts, of which there may be very many."""
    computed = "".join(f", {name}: {value}" for name, value in kind.computed.items())
    links = " + ".join(map(_links, kind.edges)) or "[]"
    parts = ", ".join(
        f"COLLECT {{ {nodes.match_parts(part, 'n', 'p')} "
        f"RETURN elementId(p) ORDER BY {', '.join(f'p.{name}' for name in part.order)} }}"
        for part in nodes.parts_of(kind)
    )
    facts, owed = (_FACTS, nodes.OWED_STEPS) if kind.is_record else ("[]", "[]")
    return (
        f"RETURN n {{.*{computed}}} AS fields, {links} AS links, {facts} AS facts, {owed} AS owed, [{parts}] AS parts"
    )


def _links(edge: EdgeKind) -> str:
    arrow = f"<-[e:{edge.types}]-" if edge.incoming else f"-[e:{edge.types}]->"
    target = nodes.labelled(edge.to)
    if target.local:
        parent = f"(parent){nodes.parent_arrow(target, str(target.parent_edge))}(m)"
        end = f"to: head([{parent} | parent.id]), {target.name}: m.{target.key[0]}"
    else:
        end = "to: m.id"
    return f"[(n){arrow}(m) | e {{.*, type: type(e), {end}}}]"


def _with_parts(reader: Reader, kind: NodeKind, rows: Sequence[Row]) -> Iterator[Iterator[Line]]:
    """Yield the lines of each row's node and parts. Parts are read in batches across nodes, so take them in order."""
    streams = [
        _read_parts(reader, part, [element for row in rows for element in row["parts"][number]])
        for number, part in enumerate(nodes.parts_of(kind))
    ]

    def lines_of(row: Row) -> Iterator[Line]:
        yield Line(kind.name, _line_fields(row))
        for stream, elements in zip(streams, row["parts"], strict=True):
            for lines in islice(stream, len(elements)):
                yield from lines

    return map(lines_of, rows)


def _read_parts(reader: Reader, kind: NodeKind, elements: Sequence[str]) -> Iterator[Iterator[Line]]:
    for start in range(0, len(elements), kind.batch):
        batch = elements[start : start + kind.batch]
        rows = {row["element"]: row for row in reader.rows(parts_statement(kind), elements=batch)}
        found = _with_parts(reader, kind, [rows[element] for element in batch if element in rows])
        for element in batch:
            yield next(found) if element in rows else iter(())


def _line_fields(row: Row) -> Fields:
    implied = {"scope": None, "source": None}
    links = [to_fields(link | implied) for link in row["links"]]
    links.sort(key=lambda link: json.dumps(link, sort_keys=True, default=str))
    lists = {"links": links, "facts": [to_fields(fact | implied) for fact in row["facts"]], "owed": row["owed"]}
    return to_fields(row["fields"]) | {name: values for name, values in lists.items() if values}


def _native(value: Any) -> Any:
    return value.to_native().astimezone(UTC) if isinstance(value, DateTime) else value
