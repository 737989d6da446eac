"""How nodes and edges become models: a Cypher map for each, and the function that reads it."""

import json
from collections.abc import Iterable

from pydantic import BaseModel

from everwas._models.entities import Entity, Relation
from everwas._models.records import Record
from everwas_graph.database import Row


def projection(variable: str, model: type[BaseModel], *, skip: Iterable[str] = (), **computed: str) -> str:
    """A map with the model's fields. Times travel as text, which decodes many times faster."""
    fields = dict.fromkeys(name for name in model.model_fields if name not in skip) | computed
    for name in fields:
        is_time = name.endswith("_at") or name.startswith("valid_")
        fields[name] = fields[name] or (f"toString({variable}.{name})" if is_time else f"{variable}.{name}")
    return "{" + ", ".join(f"`{name}`: {value}" for name, value in fields.items()) + "}"


def decoded(row: Row) -> Row:
    """A projected map, ready for its model. Metadata may nest, so it is stored as JSON."""
    fields = {name: value for name, value in row.items() if value is not None}
    return fields | {"metadata": json.loads(fields.get("metadata", "{}"))}


def to_record(row: Row) -> Record:
    return Record.model_validate(decoded(row))


def record_map(variable: str) -> str:
    return projection(variable, Record, document_id=f"CASE {variable}.type WHEN 'chunk' THEN {variable}.parent END")


def entity_map(variable: str) -> str:
    return projection(
        variable,
        Entity,
        aliases=f"COLLECT {{ MATCH ({variable})<-[:ALIAS_OF]-(alias) RETURN alias.name ORDER BY alias.key }}",
        mentions=f"COUNT {{ ({variable})<-[:MENTIONS]-() }}",
    )


def relation_map(variable: str) -> str:
    return projection(
        variable,
        Relation,
        subject=f"startNode({variable}).name",
        subject_id=f"startNode({variable}).id",
        object=f"endNode({variable}).name",
        object_id=f"endNode({variable}).id",
    )


def current(variable: str) -> str:
    """A condition: the fact is still believed, and has not ended."""
    return f"{variable}.retracted_at IS NULL AND {variable}.valid_to IS NULL"
