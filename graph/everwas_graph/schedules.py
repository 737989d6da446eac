"""Jobs that run by themselves. Whichever process claims a run first does it."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from everwas.models.maintenance import Schedule
from everwas_graph.database import Database, Row
from everwas_graph.projections import projection

INSTANCE = ""
"""Stands for the owner of the operator's own schedules. No key can have it."""

_SCHEDULE = projection("s", Schedule)

PUT = f"""
MERGE (s:Schedule {{owner: $owner, name: $name}})
FOREACH (_ IN CASE WHEN [s.job, s.options, s.key] <> [$fields.job, $fields.options, $fields.key] THEN [1] ELSE [] END |
    SET s.every_hours = null, s.last_at = null, s.counts = null, s.error = null)
SET s.next_at = CASE WHEN s.every_hours = $fields.every_hours THEN s.next_at ELSE
    coalesce(s.last_at + duration({{seconds: 3600 * $fields.every_hours}}), datetime({{epochMillis: timestamp()}})) END
SET s += $fields
RETURN {_SCHEDULE} AS schedule
"""

LIST = f"""
MATCH (s:Schedule) USING INDEX s:Schedule(owner, name) WHERE s.owner = $owner AND s.name > coalesce($after[0], '')
RETURN {_SCHEDULE} AS schedule ORDER BY s.name LIMIT $limit
"""

DELETE = "MATCH (s:Schedule {owner: $owner, name: $name}) DELETE s RETURN 1"

# The first SET takes the lock. A run that never reports its end is made again within the hour.
CLAIM = """
MATCH (s:Schedule) USING INDEX s:Schedule(next_at)
WHERE s.next_at <= datetime.realtime() AND (s.owner <> '' OR s.job IN $chores)
WITH s ORDER BY s.next_at LIMIT 1
SET s.job = s.job
WITH s WHERE s.next_at <= datetime.realtime()
SET s.last_at = datetime({epochMillis: timestamp()})
SET s.next_at = s.last_at + duration({seconds: 3600 * CASE WHEN s.every_hours < 1 THEN s.every_hours ELSE 1 END})
RETURN s.owner AS owner, s.name AS name, s.job AS job, s.options AS options, s.key AS key,
       s.last_at.epochMillis AS claim
"""

FINISH = """
MATCH (s:Schedule {owner: $owner, name: $name}) WHERE s.last_at.epochMillis = $claim
SET s.counts = $counts, s.error = $error,
    s.next_at = CASE WHEN $again THEN s.next_at ELSE s.last_at + duration({seconds: 3600 * s.every_hours}) END
"""


class Due(NamedTuple):
    owner: str
    name: str
    job: str
    options: str
    """As JSON."""
    key: str | None
    """The id of the key that it runs as."""
    claim: int | None = None
    """Names one run, so that it reports nothing for a schedule that has been replaced meanwhile."""


class Timetable:
    """It spans owners, so a route must name the owner of its own key."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, due: Due, every_hours: float) -> Row:
        fields = {"job": due.job, "options": due.options, "key": due.key, "every_hours": every_hours}
        return _decoded(self._database.write(PUT, {"owner": due.owner, "name": due.name, "fields": fields})[0])

    def listed(self, owner: str, after: list[str] | None, limit: int) -> list[Row]:
        return list(map(_decoded, self._database.read(LIST, {"owner": owner, "after": after, "limit": limit})))

    def delete(self, owner: str, name: str) -> bool:
        return bool(self._database.write(DELETE, {"owner": owner, "name": name}))

    def claim(self, chores: Sequence[str] = ()) -> Due | None:
        """Of the operator's own, only those among `chores`."""
        return next((Due(**row) for row in self._database.write(CLAIM, {"chores": list(chores)})), None)

    def finish(self, due: Due, counts: object, error: str | None, *, again: bool) -> None:
        """With `again`, it is tried once more within the hour."""
        outcome = {"counts": None if error else json.dumps(counts), "error": error, "again": again, "claim": due.claim}
        self._database.write(FINISH, {"owner": due.owner, "name": due.name} | outcome)


def _decoded(row: Row) -> Row:
    schedule: Row = row["schedule"]
    return schedule | {name: json.loads(schedule[name] or "null") for name in ("options", "counts")}
