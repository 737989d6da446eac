"""The parts that a write of a memory needs, and the way that it is judged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from everwas.errors import EverwasError, NotFound
from everwas.models.memories import Memory, Outcome
from everwas_graph import outbox, records, statements, ties
from everwas_graph.handles import Reader, Source, Transaction, Writer
from everwas_graph.receipts import Receipt, once
from everwas_services.judges import JudgeLoading, Judges
from everwas_services.memories.sorting import Sorter
from everwas_services.timeline.judging import Judging
from everwas_services.work.workers import Workers


@dataclass(frozen=True)
class Keeper:
    workers: Workers
    judges: Judges
    judging: Judging
    sorter: Sorter

    def judged(
        self, writer: Writer, id: str, write: Callable[[Transaction], Sequence[str]], receipt: Receipt | None = None
    ) -> tuple[Outcome, bool]:
        """Commit `write`, which stores or changes the memory, together with the verdicts on it.

        If they cannot be had now, they are owed. Also return whether all is done that a search depends on.
        With a `receipt`, a retry stores nothing, and gives the outcome of what its first attempt stored.
        """

        def work(tx: Transaction, *, judge: bool) -> tuple[Outcome, list[str]]:
            if (first := once(tx, receipt, str, lambda: id)) != id:
                raise _Retried(first)
            changed = [id, *write(tx)]
            if judge:
                try:
                    changed += self.judging(tx, id)
                except JudgeLoading:
                    raise
                except EverwasError as error:
                    raise _Unjudged from error
            else:
                outbox.owe(tx, [id], ["judge"], "live")
            return outcomes(tx, [id], judged=judge)[0], changed

        def commit() -> tuple[Outcome, list[str]]:
            try:
                return self.judges.when_loaded(lambda: writer.transaction(partial(work, judge=True)))
            except (_Unjudged, JudgeLoading):
                return writer.transaction(partial(work, judge=False))

        self.judges.load()
        try:
            outcome, changed = commit()
        except _Retried as retried:
            outcome, changed = _earlier(writer.reader(), retried.args[0]), list(retried.args)
        owed = self.workers.finish(writer, changed, ("index", "link"))
        return outcome, outcome.judged and "index" not in owed


class _Unjudged(Exception):
    """Rolls a write back, to be made again with its judging owed. The job then records the cause."""


class _Retried(Exception):
    """Has the id of the memory that an earlier attempt at the request stored."""


def _earlier(reader: Reader, id: str) -> Outcome:
    if not (found := outcomes(reader, [id], judged=not outbox.attempts(reader, [id], ["judge"]))):
        raise NotFound("This request was carried out before, and its memory has since been removed.")
    return found[0]


def outcomes(source: Source, ids: Sequence[str], *, judged: bool) -> list[Outcome]:
    """What has become of stored statements. One that has since been deleted is left out."""
    found = {id: each for id, each in records.by_id(source, ids).items() if not each.retracted_at}
    repeated = [each.duplicate_of for each in found.values() if each.duplicate_of]
    shown = found | (records.by_id(source, repeated) if repeated else {})
    retired = statements.retired_by(source, ids)
    pairs = [(each.older.id, each.newer.id) for each in ties.conflicts(source, ids, None, 20 * len(ids))]
    return [
        Outcome(
            memory=Memory(**dict(shown.get(found[id].duplicate_of or id, found[id]))),
            outcome="duplicate" if found[id].duplicate_of else "created",
            stored_as=id,
            retired=retired.get(id, []),
            conflicts=[other for pair in pairs if id in pair for other in pair if other != id],
            judged=judged,
        )
        for id in ids
        if id in found
    ]
