"""Flags the memories that name a file which their scope's code no longer has."""

from collections.abc import Sequence

from everwas.models.records import Record
from everwas_graph import code
from everwas_graph.handles import Reader
from everwas_pipelines.code.mentions import is_missing, kin, named_files


def missing_files(found: Sequence[Record], reader: Reader) -> dict[str, list[str]]:
    """By record id. The store is asked only if a memory names a file."""
    named = {
        (record.id, path): (record.scope, path.rpartition("/")[2], kin(path))
        for record in found
        if record.type == "memory"
        for path in named_files(record.text)
    }
    known = code.look_up(reader, list(set(named.values()))) if named else {}
    missing: dict[str, list[str]] = {}
    for (id, path), key in named.items():
        if key in known and is_missing(path, *known[key]):
            missing.setdefault(id, []).append(path)
    return missing
