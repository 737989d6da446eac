"""Pieces of Cypher that many statements share: conditions on the two time axes, and the maps that become models.

The pieces use `$as_of`, `$known_at` and `$retired`, which every handle binds. `variable` names a node or an edge.
"""

import json
from collections.abc import Iterable
from datetime import UTC, datetime

from pydantic import BaseModel

from everwas.models.entities import Entity, Relation
from everwas.models.memories import Memory
from everwas.models.records import Record
from everwas_graph.database import Row

END_OF_TIME = datetime.max.replace(tzinfo=UTC)

_VALID_AT = "coalesce($as_of, $known_at, datetime.realtime())"


def believed(variable: str) -> str:
    """A condition: this version of a node, or this edge, had been recorded and not yet retracted."""
    return (
        f"($known_at IS NULL OR {variable}.recorded_at <= $known_at) "
        f"AND coalesce({variable}.retracted_at > $known_at, {variable}.retracted_at IS NULL)"
    )


def ended(variable: str) -> str:
    """A condition: its validity had ended by the moment."""
    return f"({variable}.valid_to IS NOT NULL AND {variable}.valid_to <= {_VALID_AT})"


def holds(variable: str, *, archived: str = "false") -> str:
    """A condition: this version of a record, or this fact, was believed and valid.

    What is archived was still true, so only a read of the present passes over it, unless `archived` holds.
    """
    return (
        f"{believed(variable)} AND {variable}.duplicate_of IS NULL "
        f"AND ({variable}.archived_at IS NULL OR $retired OR $as_of IS NOT NULL OR {archived}) "
        f"AND ($as_of IS NULL OR {variable}.valid_from <= $as_of) AND ($retired OR NOT {ended(variable)})"
    )


def version_at(variable: str) -> str:
    """An expression: the record or document as it then was, or null if it had yet to be stored."""
    return f"""CASE WHEN $known_at IS NULL OR {variable}.recorded_at <= $known_at THEN {variable} ELSE head(COLLECT {{
        MATCH ({variable})-[:WAS]->(was) WHERE was.recorded_at <= $known_at
        RETURN was ORDER BY was.version DESC LIMIT 1
    }}) END"""


def record_holds(variable: str) -> str:
    """Like `holds`, for a record's own node."""
    return f"any(state IN [{version_at(variable)}] WHERE {holds('state')})"


def learned_in(session: str) -> str:
    """A subquery that gives, as `y`, each memory of a session. Those in its personal scope have no edge to it."""
    return f"""CALL ({session}) {{
        MATCH ({session})-[:YIELDED]->(y) RETURN y
        UNION ALL
        MATCH (y:Memory {{owner: $owner, scope: {session}.personal, session: {session}.name}})
        USING INDEX y:Memory(owner, scope, session) WHERE y.learned_in = {session}.scope RETURN y
    }}"""


def turn_of_origin(variable: str) -> str:
    """An expression: the id of the turn that this memory was made of, or null. An edited one stands on its own."""
    return f"""CASE
        WHEN {variable}.type <> 'memory' OR {variable}.open_item
          OR EXISTS {{ ({variable})-[:WAS]->(was) WHERE was.text <> {variable}.text }} THEN null
        WHEN {variable}.learned_in IS NOT NULL THEN {variable}.source_id
        ELSE head([({variable})-[made:DERIVED_FROM]->(turn:Message)
                   WHERE made.by <> 'user' AND made.recorded_at = {variable}.first_recorded_at | turn.id])
    END"""


def was_edge(edge: str) -> str:
    """A condition on an edge `m`, matched as `edge|MENTIONED`: it was such an edge at the time."""
    return f"coalesce(m.edge, type(m)) = '{edge}' AND {believed('m')}"


def projection(variable: str, model: type[BaseModel], *, skip: Iterable[str] = (), **computed: str) -> str:
    """A map of the model's fields. Each is the property of its name, unless it is `computed` by an expression."""
    fields = _fields(variable, model, skip, computed)
    return "{" + ", ".join(f"`{name}`: {value}" for name, value in fields.items()) + "}"


def decode_row(row: Row) -> Row:
    """A projected map as its model's fields: with no nulls, and with its metadata, which is stored as JSON, parsed."""
    fields = {name: value for name, value in row.items() if value is not None}
    return fields | {"metadata": json.loads(fields.get("metadata", "{}"))}


def to_time(text: str) -> datetime:
    """A time that Cypher sent as text, in UTC."""
    return datetime.fromisoformat(text).astimezone(UTC)


def to_memory(row: Row) -> Memory:
    return Memory.model_validate(decode_row(row))


def to_record(row: Row) -> Record:
    return Record.model_validate(decode_row(row))


def record_map(variable: str) -> str:
    """A map that `to_record` reads."""
    return projection(variable, Record, document_id=_document_id(variable))


def record_values(variable: str) -> str:
    """Like `record_map` without the keys, which are half of what many records cost to send."""
    fields = _fields(variable, Record, (), {"document_id": _document_id(variable)})
    return f"[{', '.join(fields.values())}]"


def record_from_values(values: Iterable[object]) -> Record:
    """Read what `record_values` gives."""
    return to_record(dict(zip(Record.model_fields, values, strict=True)))


def match_mentions(entity: str) -> str:
    """A MATCH of the records `r` that name the entity and hold at the moment."""
    return f"MATCH ({entity})<-[m:MENTIONS|MENTIONED]-(r) WHERE {was_edge('MENTIONS')} AND {record_holds('r')}"


def entity_map(variable: str, *, past: bool = False) -> str:
    """A map of an `Entity`'s fields. Counting mentions in the `past` takes a look at each."""
    return projection(
        variable,
        Entity,
        aliases=f"COLLECT {{ MATCH ({variable})<-[:ALIAS_OF]-(alias) WHERE alias.key <> {variable}.key "
        f"AND ($known_at IS NULL OR alias.recorded_at <= $known_at) RETURN alias.name ORDER BY alias.key }}",
        mentions=f"COUNT {{ {match_mentions(variable)} }}" if past else f"COUNT {{ ({variable})<-[:MENTIONS]-() }}",
    )


def relation_map(variable: str) -> str:
    """A map of a `Relation`'s fields, for a FACT edge."""
    return projection(
        variable,
        Relation,
        subject=f"startNode({variable}).name",
        subject_id=f"startNode({variable}).id",
        object=f"endNode({variable}).name",
        object_id=f"endNode({variable}).id",
    )


def _fields(variable: str, model: type[BaseModel], skip: Iterable[str], computed: dict[str, str]) -> dict[str, str]:
    """The expression for each of a model's fields."""
    fields = {name: _property(variable, name) for name in model.model_fields if name not in skip} | computed
    if "retracted_at" in fields:
        # Nobody knew then that it would be retracted.
        retracted = f"{variable}.retracted_at"
        fields["retracted_at"] = f"toString(CASE WHEN {retracted} > $known_at THEN null ELSE {retracted} END)"
    return fields


def _property(variable: str, name: str) -> str:
    # Times travel as text, which decodes many times faster.
    is_time = name.endswith("_at") or name.startswith("valid_")
    return f"toString({variable}.{name})" if is_time else f"{variable}.{name}"


def _document_id(variable: str) -> str:
    return f"CASE {variable}.type WHEN 'chunk' THEN {variable}.parent END"
