"""Feedback: good or bad, said of a search's hits or of given records."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from everwas.errors import NotFound
from everwas.models.maintenance import Feedback, FeedbackInput, Rating
from everwas.models.records import Record
from everwas.selection import NOW, digest
from everwas.text import one_line
from everwas_graph import memories, records
from everwas_graph.handles import Source, Tenant, Transaction
from everwas_pipelines.strength import after_vote, strength
from everwas_services.records.validity import Firmness
from everwas_services.search.service import fetch_records
from everwas_services.search.usage import UsageRecorder
from everwas_services.telemetry import operation

_VOTES_REMEMBERED = 20
_CONFIRMED_BY_VOTE = "confirmed"
"""Stands among a memory's voters while only votes have confirmed it."""


@operation("feedback")
def give_feedback(tenant: Tenant, usage: UsageRecorder, request: FeedbackInput) -> Feedback:
    """Vote on records. One key's saying the same twice running in a day counts once.

    A good vote also confirms the memories given by id, or a search's first hit, unless they are guesses. That
    confirmation goes once bad votes balance the good.
    """
    tenant.access.require_write()
    usage.flush()
    rated = _rated_records(tenant, request, usage.lag)
    is_good = request.verdict == "good"
    # Most of a search's hits only came along, and a new session should not be told of them all.
    meant = rated if request.ids else rated[:1]
    confirms = {record.id for record in meant if is_good and record.type == "memory" and not Firmness.of(record).guess}
    vote = _Vote(digest(tenant.access.key, datetime.now(UTC).date()), is_good, confirms)

    ids_by_scope = defaultdict[str, list[str]](list)
    for record in rated:
        ids_by_scope[record.scope].append(record.id)
    ratings: dict[str, Rating] = {}
    for scope, ids in ids_by_scope.items():
        writer = tenant.writer(scope)
        ratings |= vote.cast(ids, writer.reader()) if request.dry_run else writer.transaction(partial(vote.cast, ids))
    return Feedback(dry_run=request.dry_run, ratings=[ratings[record.id] for record in rated if record.id in ratings])


@dataclass(frozen=True)
class _Vote:
    voter: str
    """Stands for one key on one day."""
    is_good: bool
    confirms: set[str]

    @property
    def _mark(self) -> str:
        return f"{self.voter}{'+' if self.is_good else '-'}"

    def cast(self, ids: Sequence[str], source: Source) -> dict[str, Rating]:
        """Return each record's rating after the vote. Only a transaction is written to."""
        before = records.by_id(source, ids)
        voters = memories.voters(source, ids)
        changes = {
            id: after_vote(record, good=self.is_good) for id, record in before.items() if self._mark not in voters[id]
        }
        after = {id: record.model_copy(update=changes.get(id)) for id, record in before.items()}
        if isinstance(source, Transaction):
            self._store(source, after, changes, voters)
        now = datetime.now(UTC)
        return {
            id: Rating(
                id=id, text=one_line(record.text), counted=id in changes, strength=round(strength(record, now), 3)
            )
            for id, record in after.items()
        }

    def _store(
        self,
        tx: Transaction,
        rated: Mapping[str, Record],
        changes: Mapping[str, Mapping[str, float]],
        voters: Mapping[str, Sequence[str]],
    ) -> None:
        confirmed = {id: True for id in self.confirms & rated.keys() if not rated[id].confirmed}
        for id in changes:
            if _CONFIRMED_BY_VOTE in voters[id] and (rated[id].feedback or 0) <= 0:
                confirmed[id] = False
        updates = {}
        for id in changes.keys() | confirmed.keys():
            others = [mark for mark in voters[id] if not mark.startswith((self.voter, _CONFIRMED_BY_VOTE))]
            marks = [self._mark, *others][:_VOTES_REMEMBERED]
            if confirmed.get(id, _CONFIRMED_BY_VOTE in voters[id]):
                marks.append(_CONFIRMED_BY_VOTE)
            updates[id] = {**changes.get(id, {}), "voters": marks}
        records.annotate(tx, updates)
        records.amend(tx, {id: {"confirmed": value} for id, value in confirmed.items()})


def _rated_records(tenant: Tenant, request: FeedbackInput, lag: float) -> list[Record]:
    """Feedback on a duplicate is feedback on the memory that it repeats."""
    if request.ids:
        ids = [record.duplicate_of or record.id for record in fetch_records(tenant, request.ids, NOW).records]
    else:
        ids = _search_hits(tenant, request.search, lag)
    found = records.by_id(tenant.by_id(), ids)
    return [found[id] for id in dict.fromkeys(ids) if id in found]


def _search_hits(tenant: Tenant, search: str | None, lag: float) -> list[str]:
    """Return the hits of the search with this id, or of the key's last. Replicas write searches down `lag` late."""
    find = partial(memories.search_hits, tenant.by_id(), search, tenant.access.key)
    hits = find() if search else None
    if hits is None:
        time.sleep(lag)
        hits = find()
    if hits is None:
        which = "There has been no search with this id" if search else "This key has made no search"
        raise NotFound(f"{which} in the last day. Give the `ids` of the records instead.")
    return hits
