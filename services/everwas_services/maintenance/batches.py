"""What every job does alike: going through scopes and their memories a page at a time, and reporting."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from everwas.models.maintenance import ITEMS_REPORTED, Action, UpkeepInput, UpkeepItem, UpkeepReport
from everwas.models.memories import Memory
from everwas_graph import memories, scopes
from everwas_graph.handles import Reader, Tenant, Writer
from everwas_pipelines.pack import one_line

PAGE = 200


class Round:
    """One run of a job."""

    def __init__(self, tenant: Tenant, wanted: UpkeepInput) -> None:
        tenant.access.require_write()
        self._tenant, self._reader = tenant, tenant.reader(wanted.scope)
        self.dry_run, self.now = wanted.dry_run, datetime.now(UTC)
        self.report = UpkeepReport(dry_run=wanted.dry_run)

    def scopes(self) -> Iterator[Writer]:
        return map(self._tenant.writer, scopes_of(self._reader))

    def memories(self, writer: Writer) -> Iterator[list[Memory]]:
        """Those that hold. What is stored meanwhile is left for the next run."""
        for page in memories.current(writer.reader(), self.now, PAGE):
            self.report.examined += len(page)
            yield page

    def note(
        self,
        action: Action,
        scope: str,
        id: str | None,
        text: str,
        related: Sequence[str] = (),
        reason: str | None = None,
    ) -> None:
        self.report.counts[action] = count = self.report.counts.get(action, 0) + 1
        if count <= ITEMS_REPORTED:
            item = UpkeepItem(
                action=action, id=id, scope=scope, text=one_line(text, 300), related=[*related], reason=reason
            )
            self.report.items.append(item)


def scopes_of(reader: Reader) -> Iterator[str]:
    after = None
    while page := scopes.scopes(reader, after, 1000):
        yield from (each.name for each in page)
        after = [page[-1].name]
