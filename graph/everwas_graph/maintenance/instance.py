"""What belongs to no scope: owners with their keys and folders, the admin's choices, and schedules.

These handles span owners, so only the admin's routes and the scheduler are given them.
"""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from everwas.models.maintenance import Schedule
from everwas.selection import Access
from everwas_graph import nodes
from everwas_graph.cypher import projection
from everwas_graph.database import Database, Row
from everwas_graph.handles import Tenant
from everwas_graph.maintenance.erasure_log import ErasureLog
from everwas_graph.maintenance.exports import Line, to_fields
from everwas_graph.nodes import Fields, NodeKind

INSTANCE = ""
"""Stands for the owner of the operator's own schedules. No key can have it."""

OWNERS = """
CALL () {
    MATCH (n:Scope) RETURN n.owner AS owner
    UNION MATCH (n:Key) RETURN n.owner AS owner
    UNION MATCH (n:Folder) RETURN n.owner AS owner
}
RETURN owner ORDER BY owner
"""

# A token has no owner but its key's.
_MATCH_TOKENS = """
MATCH (k:Key) USING INDEX k:Key(owner) WHERE k.owner = $owner
WITH collect(k.hash) AS keys
MATCH (n:OAuthToken) WHERE n.expires_at > datetime.realtime() AND n.key IN keys
"""


def _match_owned(kind: NodeKind) -> str:
    if kind.index is None:
        return _MATCH_TOKENS
    present = "".join(f" AND n.{name} IS NOT NULL" for name in kind.index)
    index = ", ".join(("owner", *kind.index))
    return f"MATCH (n:{kind.label}) USING INDEX n:{kind.label}({index}) WHERE n.owner = $owner{present}"


READ_OWNED = {
    kind.name: f"{_match_owned(kind)} RETURN properties(n) AS fields ORDER BY n.{kind.key[0]}"
    for kind in nodes.OWNER_KINDS
    if kind.exported
}

DROP_OWNED = {kind.name: f"{_match_owned(kind)} DELETE n" for kind in nodes.OWNER_KINDS}

READ_INSTANCE = {
    "model": """
MATCH (m:Everwas {id: 'everwas'})
UNWIND ['embedding', 'extraction', 'categorisation'] AS role
WITH role, m[role] AS choice WHERE choice IS NOT NULL RETURN {role: role, choice: choice} AS fields
""",
    "client": "MATCH (n:OAuthClient) WHERE n.used_at IS NOT NULL RETURN properties(n) AS fields ORDER BY n.id",
}


def _create_unless(label: str, *existing: str, owned: bool = True) -> str:
    absent = " AND ".join(f"NOT EXISTS {{ {pattern} }}" for pattern in existing)
    owner = ", n.owner = $owner" if owned else ""
    return f"WITH 1 AS one WHERE {absent} CREATE (n:{label}) SET n = $fields{owner} RETURN 1"


RESTORE = {
    "key": _create_unless("Key", "(:Key {hash: $fields.hash})", "(:Key {id: $fields.id})"),
    "folder": _create_unless("Folder", "(:Folder {id: $fields.id})"),
    "schedule": _create_unless("Schedule", "(:Schedule {owner: $owner, name: $fields.name})"),
    # Where the key is known, a grant that is missing has been revoked or has expired.
    "token": _create_unless(
        "OAuthToken", "(:OAuthToken {hash: $fields.hash})", "(:Key {hash: $fields.key})", owned=False
    ),
    "client": _create_unless("OAuthClient", "(:OAuthClient {id: $fields.id})", owned=False),
    "model": """
MATCH (m:Everwas {id: 'everwas'}) WHERE m[$fields.role] IS NULL
SET m[$fields.role] = $fields.choice RETURN 1
""",
}

_SCHEDULE = projection("s", Schedule)

PUT_SCHEDULE = f"""
MERGE (s:Schedule {{owner: $owner, name: $name}})
FOREACH (_ IN CASE WHEN [s.job, s.options, s.key] <> [$fields.job, $fields.options, $fields.key] THEN [1] ELSE [] END |
    SET s.every_hours = null, s.last_at = null, s.counts = null, s.error = null)
SET s.next_at = CASE WHEN s.every_hours = $fields.every_hours THEN s.next_at ELSE
    coalesce(s.last_at + duration({{seconds: 3600 * $fields.every_hours}}), datetime({{epochMillis: timestamp()}})) END
SET s += $fields
RETURN {_SCHEDULE} AS schedule
"""

LIST_SCHEDULES = f"""
MATCH (s:Schedule) USING INDEX s:Schedule(owner, name) WHERE s.owner = $owner AND s.name > coalesce($after[0], '')
RETURN {_SCHEDULE} AS schedule ORDER BY s.name LIMIT $limit
"""

DELETE_SCHEDULE = "MATCH (s:Schedule {owner: $owner, name: $name}) DELETE s RETURN 1"

# The first SET takes the lock. A run that never reports its end is made again within the hour.
CLAIM_SCHEDULE = """
MATCH (s:Schedule) USING INDEX s:Schedule(next_at)
WHERE s.next_at <= datetime.realtime() AND (s.owner <> '' OR s.job IN $instance_jobs)
WITH s ORDER BY s.next_at LIMIT 1
SET s.job = s.job
WITH s WHERE s.next_at <= datetime.realtime()
SET s.last_at = datetime({epochMillis: timestamp()})
SET s.next_at = s.last_at + duration({seconds: 3600 * CASE WHEN s.every_hours < 1 THEN s.every_hours ELSE 1 END})
RETURN s.owner AS owner, s.name AS name, s.job AS job, s.options AS options, s.key AS key,
       s.last_at.epochMillis AS claim
"""

FINISH_SCHEDULE = """
MATCH (s:Schedule {owner: $owner, name: $name}) WHERE s.last_at.epochMillis = $claim
SET s.counts = $counts, s.error = $error,
    s.next_at = CASE WHEN $again THEN s.next_at ELSE s.last_at + duration({seconds: 3600 * s.every_hours}) END
"""


class Owners:
    """Every owner, for backups, restores and erasing one."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.erasures = ErasureLog(database)

    def names(self) -> list[str]:
        return [row["owner"] for row in self._database.read(OWNERS)]

    def tenant(self, owner: str) -> Tenant:
        """Return a handle that may do anything with this owner's data."""
        return Tenant(self._database, Access(owner, "everwas"))

    def instance_lines(self) -> Iterator[Line]:
        """Yield the admin's choices of models, and the OAuth clients that someone has approved."""
        for kind, statement in READ_INSTANCE.items():
            yield from (Line(kind, to_fields(row["fields"])) for row in self._database.read(statement))

    def belongings(self, owner: str) -> Iterator[Line]:
        """Yield an owner's keys and their OAuth tokens, as hashes, its registered folders and its schedules."""
        for kind, statement in READ_OWNED.items():
            rows = self._database.read(statement, {"owner": owner})
            yield from (Line(kind, to_fields(row["fields"])) for row in rows)

    def restore(self, owner: str, kind: str, fields: Fields) -> bool:
        """Add a line of a backup that belongs to no scope. Return False if it is there already."""
        return bool(self._database.write(RESTORE[kind], {"owner": owner, "fields": fields}))

    def drop_belongings(self, owner: str) -> None:
        """Remove all that an owner has outside its scopes."""
        for statement in DROP_OWNED.values():
            self._database.write(statement, {"owner": owner})


class ScheduledRun(NamedTuple):
    """A schedule's job, with all that is needed to run it."""

    owner: str
    name: str
    job: str
    options: str
    """As JSON."""
    key: str | None
    """The id of the key that it runs as."""
    claim: int | None = None
    """Names one run, so that it reports nothing for a schedule that has been replaced meanwhile."""


class ScheduleStore:
    """Every owner's schedules. Whichever process claims a run first does it."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, run: ScheduledRun, every_hours: float) -> Row:
        """Store a schedule, and return it. A new or changed one is due at once."""
        fields = {"job": run.job, "options": run.options, "key": run.key, "every_hours": every_hours}
        (row,) = self._database.write(PUT_SCHEDULE, {"owner": run.owner, "name": run.name, "fields": fields})
        return _decode_schedule(row)

    def list_schedules(self, owner: str, after: list[str] | None, limit: int) -> list[Row]:
        rows = self._database.read(LIST_SCHEDULES, {"owner": owner, "after": after, "limit": limit})
        return [_decode_schedule(row) for row in rows]

    def delete(self, owner: str, name: str) -> bool:
        """Delete a schedule, and tell whether there was one."""
        return bool(self._database.write(DELETE_SCHEDULE, {"owner": owner, "name": name}))

    def claim(self, instance_jobs: Sequence[str] = ()) -> ScheduledRun | None:
        """Take the run that has been due longest. Of the operator's own, only `instance_jobs` count."""
        rows = self._database.write(CLAIM_SCHEDULE, {"instance_jobs": list(instance_jobs)})
        return ScheduledRun(**rows[0]) if rows else None

    def finish(self, run: ScheduledRun, counts: object, error: str | None, *, again: bool) -> None:
        """Store how a run went. With `again`, it is tried once more within the hour."""
        outcome = {"counts": None if error else json.dumps(counts), "error": error, "again": again}
        self._database.write(FINISH_SCHEDULE, {"owner": run.owner, "name": run.name, "claim": run.claim} | outcome)


def _decode_schedule(row: Row) -> Row:
    schedule: Row = row["schedule"]
    return schedule | {name: json.loads(schedule[name] or "null") for name in ("options", "counts")}
