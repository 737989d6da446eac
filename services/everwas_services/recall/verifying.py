"""The index may lag behind Neo4j, and is never trusted: every hit is read from the graph."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from everwas.models.entities import Relation
from everwas.models.records import Record
from everwas.selection import Selection
from everwas_graph import facts
from everwas_graph.handles import Reader
from everwas_services.telemetry.operations import operation


class Verifier:
    """For one search."""

    def __init__(self, reader: Reader, selection: Selection) -> None:
        self.reader, self.selection = reader, selection
        self.outdated = defaultdict[str, dict[str, Relation]](dict)
        """For each record that has been read, by id, those of its facts that a later record has ended."""

    def admitted(self, ids: Sequence[str]) -> dict[str, Record]:
        found, outdated = facts.holding_with_outdated(self.reader, ids)
        for fact in outdated:
            self.outdated[fact.source][fact.id] = fact
        return {record.id: record for record in found if self.selection.admits(record)}

    @operation("search.verify")
    def first(self, ids: Sequence[str], limit: int, wanted: Callable[[Record], bool] = bool) -> list[Record]:
        found, start, size = list[Record](), 0, limit
        while len(found) < limit and (page := ids[start : start + size]):
            stored = self.admitted(page)
            found += [stored[id] for id in page if id in stored and wanted(stored[id])]
            start, size = start + size, 2 * size
        return found[:limit]
