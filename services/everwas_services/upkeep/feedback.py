"""Good or bad, said of a search's hits or of given records."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import groupby

from everwas.errors import NotFound
from everwas.models.maintenance import Feedback, FeedbackInput, Rating
from everwas.models.records import Record
from everwas.selection import digest
from everwas_graph import records, strength
from everwas_graph.handles import Source, Tenant, Transaction
from everwas_pipelines.pack import one_line
from everwas_pipelines.strength import after_vote
from everwas_pipelines.strength import strength as strength_of
from everwas_services.memories.reading import fetch
from everwas_services.memories.uses import Uses
from everwas_services.telemetry.operations import operation
from everwas_services.timeline.restraints import Firmness

_VOTES_REMEMBERED = 20
_BY_VOTE = "confirmed"
"""Stands among a memory's voters while only votes have confirmed it."""


@operation("feedback")
def give(tenant: Tenant, uses: Uses, wanted: FeedbackInput) -> Feedback:
    tenant.access.require_write()
    uses.flush()
    subjects, good = _subjects(tenant, wanted, uses.lag), wanted.verdict == "good"
    # Most of a search's hits only came along, and a new session should not be told of them all.
    meant = subjects if wanted.ids else subjects[:1]
    vouched = {each.id for each in meant if each.type == "memory" and not Firmness.of(each).guess}
    vote = _Vote(digest(tenant.access.key, datetime.now(UTC).date()), good, vouched if good else set())
    ratings: dict[str, Rating] = {}
    for scope, group in groupby(sorted(subjects, key=lambda each: each.scope), lambda each: each.scope):
        writer, count = tenant.writer(scope), partial(vote.count, [each.id for each in group])
        ratings |= count(writer.reader()) if wanted.dry_run else writer.transaction(count)
    return Feedback(dry_run=wanted.dry_run, ratings=[ratings[each.id] for each in subjects if each.id in ratings])


def _subjects(tenant: Tenant, wanted: FeedbackInput, lag: float) -> list[Record]:
    """Feedback on a duplicate is feedback on the memory that it repeats."""
    reader = tenant.by_id()
    if (
        lag
        and not wanted.ids
        and (not wanted.search or strength.hits(reader, wanted.search, tenant.access.key) is None)
    ):
        # Another replica may have yet to write the search down.
        time.sleep(lag)
    if wanted.ids:
        ids = [each.duplicate_of or each.id for each in fetch(tenant, wanted.ids).records]
    elif (hits := strength.hits(reader, wanted.search, tenant.access.key)) is not None:
        ids = hits
    else:
        which = "There has been no search with this id" if wanted.search else "This key has made no search"
        raise NotFound(f"{which} in the last day. Give the `ids` of the records instead.")
    found = records.by_id(reader, ids)
    return [found[id] for id in dict.fromkeys(ids) if id in found]


class _Vote:
    def __init__(self, voter: str, good: bool, vouched: set[str]) -> None:
        self._voter, self._good, self._vouched = voter, good, vouched
        self._mark = f"{voter}{'+' if good else '-'}"

    def count(self, ids: Sequence[str], source: Source) -> dict[str, Rating]:
        """Only a transaction is written to. One key's saying the same twice running in a day counts once."""
        found, voters, now = records.by_id(source, ids), strength.voters(source, ids), datetime.now(UTC)
        changes = {id: after_vote(each, good=self._good) for id, each in found.items() if self._mark not in voters[id]}
        after = {id: each.model_copy(update=changes.get(id)) for id, each in found.items()}
        if isinstance(source, Transaction):
            confirmed = {id: True for id in self._vouched & {*found} if not found[id].confirmed}
            confirmed |= {id: False for id in changes if _BY_VOTE in voters[id] and (after[id].feedback or 0) <= 0}
            marks = {
                id: self._marked(voters[id], confirmed.get(id, _BY_VOTE in voters[id])) for id in {*changes, *confirmed}
            }
            strength.rate(source, {id: {**changes.get(id, {}), "voters": each} for id, each in marks.items()})
            records.amend(source, {id: {"confirmed": value} for id, value in confirmed.items()})
        return {
            id: Rating(
                id=id, text=one_line(each.text), counted=id in changes, strength=round(strength_of(each, now), 3)
            )
            for id, each in after.items()
        }

    def _marked(self, marks: Sequence[str], confirmed_by_vote: bool) -> list[str]:
        others = [each for each in marks if not each.startswith((self._voter, _BY_VOTE))]
        return [self._mark, *others][:_VOTES_REMEMBERED] + [_BY_VOTE] * confirmed_by_vote
