"""Weakens the memories about something that is no longer used."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

from everwas.models.maintenance import CommitMessage, UpkeepReport, WeakenInput
from everwas.models.memories import Memory
from everwas.selection import digest
from everwas_graph import memories, records
from everwas_graph.handles import Source, Tenant, Transaction
from everwas_pipelines.commits import headline
from everwas_pipelines.deprecations import Deprecation, deprecated_by, is_about
from everwas_services.code.folders import Folders, root_of
from everwas_services.learning.git import GitLearner, deprecating
from everwas_services.redacting import Redactor
from everwas_services.telemetry.operations import operation
from everwas_services.upkeep.rounds import Round


class _Cause(NamedTuple):
    gone: Deprecation
    reason: str
    before: datetime

    @property
    def mark(self) -> str:
        return digest(self.gone.pattern.casefold().split())


@operation("upkeep.invalidate")
def invalidate(tenant: Tenant, folders: Folders, wanted: WeakenInput) -> UpkeepReport:
    if wanted.folder:
        folder = folders.owned(tenant, wanted.folder)
        log = GitLearner().fetch(root_of(folder), datetime.now(UTC) - timedelta(days=wanted.days))
        commits = list(map(CommitMessage.model_validate, deprecating(log)))
        wanted = wanted.model_copy(update={"commits": commits, "scope": wanted.scope or folder.scope})
    round = Round(tenant, wanted)
    causes = _causes(wanted, round.now)
    for writer in round.scopes() if causes else ():
        for page in round.memories(writer):
            if struck := {each.id: found for each in page if (found := _bearing_on(each, causes))}:
                work = partial(_weaken, struck)
                reasons = work(writer.reader()) if round.dry_run else writer.transaction(work)
                for each in (each for each in page if each.id in reasons):
                    round.note("weakened", each.scope, each.id, each.text, reason=reasons[each.id])
    return round.report


def _causes(wanted: WeakenInput, now: datetime) -> list[_Cause]:
    clean, latest = Redactor(), wanted.before or now
    if wanted.pattern and wanted.reason:
        return [_Cause(Deprecation(wanted.pattern), clean(wanted.reason), latest)]
    return [
        _Cause(gone, clean(f"A commit of {each.at.date()} says: {headline(each.message)}"), min(each.at, latest))
        for each in wanted.commits or ()
        if (gone := deprecated_by(each.message))
    ]


def _bearing_on(memory: Memory, causes: Sequence[_Cause]) -> list[_Cause]:
    return [each for each in causes if _said_before(memory, each) and is_about(memory.text, each.gone)]


def _said_before(memory: Memory, cause: _Cause) -> bool:
    return max(memory.valid_from, memory.occurred_at or memory.valid_from) < cause.before


def _weaken(struck: Mapping[str, Sequence[_Cause]], source: Source) -> dict[str, str]:
    """Only a transaction is written to. Each cause weakens a memory once, so that reinstating it lasts."""
    changes = {
        id: {"weakened": new[0].reason, "weakened_by": sorted({*marks, *(each.mark for each in new)})}
        for id, marks in memories.weakeners(source, list(struck)).items()
        if (new := [each for each in struck[id] if each.mark not in marks])
    }
    if isinstance(source, Transaction):
        records.amend(source, changes)
    return {id: str(change["weakened"]) for id, change in changes.items()}
