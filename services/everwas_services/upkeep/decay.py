"""Archives the memories that nobody uses."""

from collections.abc import Sequence

from everwas.models.maintenance import DecayInput, UpkeepReport
from everwas.models.memories import Memory
from everwas.models.records import Record
from everwas_graph import records
from everwas_graph.handles import Tenant, Transaction, Writer
from everwas_pipelines.strength import has_decayed
from everwas_services.memories.uses import Uses
from everwas_services.telemetry.operations import operation
from everwas_services.upkeep.rounds import Round


@operation("upkeep.decay")
def decay(tenant: Tenant, uses: Uses, wanted: DecayInput) -> UpkeepReport:
    round = Round(tenant, wanted)
    uses.flush()
    for writer in round.scopes():
        for page in round.memories(writer):
            archive(round, writer, page, wanted)
    return round.report


def is_stale(round: Round, memory: Record, wanted: DecayInput) -> bool:
    return has_decayed(memory, round.now, wanted.unused_days, wanted.min_uses)


def archive(round: Round, writer: Writer, page: Sequence[Memory], wanted: DecayInput) -> None:
    stale: Sequence[Record] = [each for each in page if is_stale(round, each, wanted)]

    def work(tx: Transaction) -> list[Record]:
        still = [each for each in records.holding(tx, [e.id for e in stale]).values() if is_stale(round, each, wanted)]
        records.amend(tx, {each.id: {"archived_at": tx.now} for each in still})
        return still

    for each in stale if round.dry_run or not stale else writer.transaction(work):
        round.note("archived", each.scope, each.id, each.text)
