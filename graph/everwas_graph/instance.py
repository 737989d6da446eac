"""What belongs to no scope, for backups and for erasing an owner. Only the admin's routes are given this."""

from collections.abc import Iterator

from everwas.selection import Access
from everwas_graph.database import Database, Row
from everwas_graph.exporting import Item, plain
from everwas_graph.handles import Tenant
from everwas_graph.purging import Erasures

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

    def shared(self) -> Iterator[Item]:
        """The admin's choices of models, and the OAuth clients that someone has approved."""
        for kind, statement in SHARED.items():
            yield from ((kind, plain(row["fields"])) for row in self._database.read(statement))

    def belongings(self, owner: str) -> Iterator[Item]:
        """Its keys and their OAuth tokens, as hashes, its registered folders and its schedules."""
        for kind, statement in READ.items():
            yield from ((kind, plain(row["fields"])) for row in self._database.read(statement, {"owner": owner}))

    def add(self, owner: str, kind: str, fields: Row) -> bool:
        """False if it is there already."""
        return bool(self._database.write(ADD[kind], {"owner": owner, "fields": fields}))

    def drop_belongings(self, owner: str) -> None:
        for statement in DROP.values():
            self._database.write(statement, {"owner": owner})
