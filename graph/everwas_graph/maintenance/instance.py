"""What belongs to no scope: owners, their keys and folders, and schedules."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from everwas.models.maintenance import Schedule
from everwas.selection import Access
from everwas_graph.cypher import projection
from everwas_graph.database import Database, Row
from everwas_graph.handles import Tenant
from everwas_graph.maintenance.erasure import Erasures
from everwas_graph.maintenance.exports import ExportItem, plain

# What belongs to no scope, for backups and for erasing an owner. Only the admin's routes are given this.


_OWNED = {"key": ("Key", "hash"), "folder": ("Folder", "id"), "schedule": ("Schedule", "name")}

OWNERS = """
CALL () {
    MATCH (n:Scope) RETURN n.owner AS owner
    UNION MATCH (n:Key) RETURN n.owner AS owner
    UNION MATCH (n:Folder) RETURN n.owner AS owner
}
RETURN owner ORDER BY owner
"""

_EACH = {
    kind: f"MATCH (n:{label}) USING INDEX n:{label}(owner) WHERE n.owner = $owner"
    if kind != "schedule"
    else "MATCH (n:Schedule) USING INDEX n:Schedule(owner, name) WHERE n.owner = $owner AND n.name IS NOT NULL"
    for kind, (label, _) in _OWNED.items()
}

_TOKENS = f"""
{_EACH["key"]} WITH collect(n.hash) AS keys
MATCH (n:OAuthToken) WHERE n.expires_at > datetime.realtime() AND n.key IN keys
"""

# Tokens come first, as a restore takes them only for a key that it is about to add.
READ = {"token": f"{_TOKENS} RETURN properties(n) AS fields ORDER BY n.hash"} | {
    kind: f"{_EACH[kind]} RETURN properties(n) AS fields ORDER BY n.{key}" for kind, (_, key) in _OWNED.items()
}

DROP = {kind: f"{each} DELETE n" for kind, each in {"token": _TOKENS, **_EACH}.items()} | {
    label: f"MATCH (n:{label}) USING INDEX n:{label}(owner, id) WHERE n.owner = $owner AND n.id IS NOT NULL DELETE n"
    for label in ("Search", "Receipt")
}

SHARED = {
    "model": """
MATCH (m:Everwas {id: 'everwas'})
UNWIND ['embedding', 'extraction', 'categorisation'] AS role
WITH role, m[role] AS choice WHERE choice IS NOT NULL RETURN {role: role, choice: choice} AS fields
""",
    "client": "MATCH (n:OAuthClient) WHERE n.used_at IS NOT NULL RETURN properties(n) AS fields ORDER BY n.id",
}

_ADD = "SET n = $fields, n.owner = $owner RETURN 1"
ADD = {
    "key": f"WITH 1 AS one WHERE NOT EXISTS {{ (:Key {{hash: $fields.hash}}) }} "
    f"AND NOT EXISTS {{ (:Key {{id: $fields.id}}) }} CREATE (n:Key) {_ADD}",
    "folder": f"WITH 1 AS one WHERE NOT EXISTS {{ (:Folder {{id: $fields.id}}) }} CREATE (n:Folder) {_ADD}",
    "schedule": "WITH 1 AS one WHERE NOT EXISTS { (:Schedule {owner: $owner, name: $fields.name}) } "
    f"CREATE (n:Schedule) {_ADD}",
    # Where the key is known, a grant that is missing has been revoked or has expired.
    "token": "WITH 1 AS one WHERE NOT EXISTS { (:OAuthToken {hash: $fields.hash}) } "
    "AND NOT EXISTS { (:Key {hash: $fields.key}) } CREATE (n:OAuthToken) SET n = $fields RETURN 1",
    "client": "WITH 1 AS one WHERE NOT EXISTS { (:OAuthClient {id: $fields.id}) } "
    "CREATE (n:OAuthClient) SET n = $fields RETURN 1",
    "model": "MATCH (m:Everwas {id: 'everwas'}) WHERE m[$fields.role] IS NULL "
    "SET m[$fields.role] = $fields.choice RETURN 1",
}


class Owners:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.erasures = Erasures(database)

    def names(self) -> list[str]:
        return [row["owner"] for row in self._database.read(OWNERS)]

    def tenant(self, owner: str) -> Tenant:
        return Tenant(self._database, Access(owner, "everwas"))

    def shared(self) -> Iterator[ExportItem]:
        """The admin's choices of models, and the OAuth clients that someone has approved."""
        for kind, statement in SHARED.items():
            yield from ((kind, plain(row["fields"])) for row in self._database.read(statement))

    def belongings(self, owner: str) -> Iterator[ExportItem]:
        """Its keys and their OAuth tokens, as hashes, its registered folders and its schedules."""
        for kind, statement in READ.items():
            yield from ((kind, plain(row["fields"])) for row in self._database.read(statement, {"owner": owner}))

    def add(self, owner: str, kind: str, fields: Row) -> bool:
        """False if it is there already."""
        return bool(self._database.write(ADD[kind], {"owner": owner, "fields": fields}))

    def drop_belongings(self, owner: str) -> None:
        for statement in DROP.values():
            self._database.write(statement, {"owner": owner})


# Jobs that run by themselves. Whichever process claims a run first does it.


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


class ScheduledRun(NamedTuple):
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
    """It spans owners, so a route must name the owner of its own key."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, due: ScheduledRun, every_hours: float) -> Row:
        fields = {"job": due.job, "options": due.options, "key": due.key, "every_hours": every_hours}
        return _decoded(self._database.write(PUT, {"owner": due.owner, "name": due.name, "fields": fields})[0])

    def listed(self, owner: str, after: list[str] | None, limit: int) -> list[Row]:
        return list(map(_decoded, self._database.read(LIST, {"owner": owner, "after": after, "limit": limit})))

    def delete(self, owner: str, name: str) -> bool:
        return bool(self._database.write(DELETE, {"owner": owner, "name": name}))

    def claim(self, chores: Sequence[str] = ()) -> ScheduledRun | None:
        """Of the operator's own, only those among `chores`."""
        return next((ScheduledRun(**row) for row in self._database.write(CLAIM, {"chores": list(chores)})), None)

    def finish(self, due: ScheduledRun, counts: object, error: str | None, *, again: bool) -> None:
        """With `again`, it is tried once more within the hour."""
        outcome = {"counts": None if error else json.dumps(counts), "error": error, "again": again, "claim": due.claim}
        self._database.write(FINISH, {"owner": due.owner, "name": due.name} | outcome)


def _decoded(row: Row) -> Row:
    schedule: Row = row["schedule"]
    return schedule | {name: json.loads(schedule[name] or "null") for name in ("options", "counts")}
