"""The handle that spans owners: keys, and the state of the store as a whole. No tenant's route is given it."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import get_args

from everwas.models.access import Key, KeyInput
from everwas.models.status import Role
from everwas.selection import Access
from everwas_graph import claims, code, hits, memories, profile, records, scopes, search, verdicts
from everwas_graph.access import Grants
from everwas_graph.cypher import END_OF_TIME, projection
from everwas_graph.database import Database, Row
from everwas_graph.entities import queries
from everwas_graph.handles import Reader, Tenant, Writer
from everwas_graph.jobs import FAILED_AFTER, RESET_ATTEMPTS, StepName
from everwas_graph.receipts import Receipts
from everwas_graph.sessions import handoffs, log

_KEY = projection("k", Key)
_BATCH = 2000

ADD_KEY = f"""
MERGE (k:Key {{hash: $hash}})
ON CREATE SET k += $fields, k.id = $id, k.created_at = datetime.realtime()
RETURN {_KEY} AS key
"""

_ACCESS = """
WHERE k.revoked_at IS NULL
RETURN k.owner AS owner, k.name AS name, k.scopes AS scopes, k.read_only AS read_only,
       k.scope_required AS scope_required, k.id AS key
"""

FIND_KEY = f"MATCH (k:Key {{hash: $hash}}) {_ACCESS}"
FIND_KEY_BY_ID = f"MATCH (k:Key {{id: $id}}) {_ACCESS}"

LIST_KEYS = f"""
MATCH (k:Key) WHERE k.id > coalesce($after[0], '') AND ($owner IS NULL OR k.owner = $owner)
RETURN {_KEY} AS key ORDER BY k.id LIMIT $limit
"""

FIRST_KEY_NAME = "MATCH (k:Key) WHERE k.owner = $of RETURN k.name AS name ORDER BY k.created_at LIMIT 1"

REVOKE_KEY = """
MATCH (k:Key {id: $id}) SET k.revoked_at = coalesce(k.revoked_at, datetime.realtime()) RETURN k.id AS id
"""

INDEX_PLAN = """
MATCH (m:Everwas {id: 'everwas'})
RETURN m {.embedder, .outgoing, .rebuild_began, .sample, queued: coalesce(m.queued, true),
          gaps: coalesce(m.gaps, false), keeping: coalesce(m.keeping, false),
          indexing_version: coalesce(m.indexing_version, 0)} AS plan
"""

SET_MARKER = "MATCH (m:Everwas {id: 'everwas'}) SET m += $fields"

CHOICES = "MATCH (m:Everwas {id: 'everwas'}) RETURN m {.embedding, .extraction, .categorisation} AS choices"

ANY_MEMORY = "MATCH (r:Memory) RETURN r.id LIMIT 1"

_FAILED = f"MATCH (j:Job) USING INDEX j:Job(error) WHERE j.error IS NOT NULL AND j.attempts >= {FAILED_AFTER}"

BACKLOG = f"""
RETURN COUNT {{ (:Job) }} AS total,
       COUNT {{ {_FAILED} }} AS failed
"""

# Seeking by queue passes over a rebuild's jobs, which may be millions, where the owner's index would have to read each.
WRITE_BACKLOG = f"""
MATCH (j:Job) USING INDEX j:Job(queue, due)
WHERE j.queue IN $queues AND j.due IS NOT NULL AND j.owner = $owner AND j.attempts < {FAILED_AFTER}
RETURN count(j) AS pending
"""

_INDEXING_ERRORS = "MATCH (j:Job) USING INDEX j:Job(error) WHERE j.error IS NOT NULL AND j.step = 'index'"

# A job that a rebuild finds in another queue stays there with a higher revision, as does one that a write takes over.
REBUILD_BACKLOG = f"""
MATCH (j:Job) USING INDEX j:Job(queue, due)
WHERE j.queue IN ['index:rebuild', 'index:live', 'index:bulk'] AND j.due IS NOT NULL
  AND j.error IS NULL AND (j.queue = 'index:rebuild' OR j.revision > 1)
WITH count(j) AS untried
RETURN untried + COUNT {{ {_INDEXING_ERRORS} }} AS pending, COUNT {{ {_FAILED} AND j.step = 'index' }} AS failed
"""

INDEXING_ERRORS = f"{_INDEXING_ERRORS} RETURN DISTINCT j.error AS error LIMIT 5"

RETRY_INDEXING = f"""
{_FAILED} AND j.step = 'index'
WITH j LIMIT {_BATCH}
SET j.revision = j.revision + 1, {RESET_ATTEMPTS}
"""

REBUILDING = """
RETURN EXISTS {
    MATCH (j:Job) USING INDEX j:Job(queue, due) WHERE j.queue = 'index:rebuild' AND j.due IS NOT NULL
} AS any
"""

QUIET_SESSIONS = """
MATCH (s:Session) USING INDEX s:Session(written_at)
WHERE s.written_at <= datetime.realtime() - duration({seconds: $seconds})
RETURN s.owner AS owner, s.scope AS scope, s.id AS id LIMIT $limit
"""

OWNERS = """
MATCH (s:Scope) WHERE s.owner IS NOT NULL AND s.scope IS NOT NULL
RETURN s.owner AS owner, sum(COUNT {
    MATCH (r:Record {owner: s.owner, scope: s.scope, live: true}) USING INDEX r:Record(owner, scope, live)
}) AS records
"""

SCOPES_OF = "MATCH (s:Scope {owner: $owner}) WHERE s.scope IS NOT NULL RETURN s.scope AS scope"
SEARCHABLE = """
MATCH (r:Record) USING INDEX r:Record(owner, scope, id)
WHERE r.owner = $owner AND r.scope = $scope AND r.id > $after
  AND CASE WHEN r:Claim THEN r.retracted_at IS NULL ELSE r.searchable AND (r.live OR NOT $live) END
RETURN r.id AS id ORDER BY r.owner, r.scope, r.id LIMIT $limit
"""


@dataclass(frozen=True)
class IndexPlan:
    """What the vector index is meant to hold, and how far it is from that."""

    embedder: str | None
    outgoing: str | None = None
    """The model before, whose vectors are kept until the rebuild ends."""
    rebuild_began: float | None = None
    """In seconds since the epoch. Set while every record is being indexed again."""
    queued: bool = True
    """Whether all of that work is in the outbox yet."""
    gaps: bool = False
    """Whether the index was found to lack records that it has yet to get back."""
    indexing_version: int = 0
    """The version of the indexing that the latest rebuild was begun for."""
    keeping: bool = False
    """Whether the rebuild keeps the embeddings that the index has."""
    sample: list[float] | None = None
    """From the embedder's vector for a fixed text, which shows when its name comes to stand for another model."""


class System:
    """Keys, the index's plan, the admin's choices, and work across all owners."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.grants = Grants(database)
        self.receipts = Receipts(database)

    def warm_up(self) -> None:
        """Have a search's statements planned now, rather than during the first search."""
        nobody = self._empty_reader()
        with ThreadPoolExecutor() as pool:
            for planning in (
                pool.submit(search.find_names, nobody, ["none"], "none", 1),
                pool.submit(search.one_hop, nobody, ["none"], hub=1, per_node=1),
                pool.submit(search.surroundings, nobody, ["none"], limit=1, memories=1, hub=1),
                pool.submit(hits.load, nobody, ["none"]),
            ):
                planning.result()

    def warm_up_agents(self) -> None:
        """Plan the statements for what a coding agent's hooks ask first, since they cannot wait for it."""
        nobody = self._empty_reader()
        self.tenant("none")
        records.valid_by_id(nobody, ["none"])
        log.list_sessions(nobody, None, 1)
        handoffs.session_handoff(nobody, "none")
        for flag in ("pinned", "confirmed", "open_item"):
            handoffs.flagged_memories(nobody, flag, 1)
        profile.claims_about(nobody, ["none"], profile.ClaimFilter(1))
        profile.claims_about_work(nobody, profile.ClaimFilter(1))
        handoffs.ended_texts(nobody, "none")
        log.latest_messages(nobody, "none", 0, 1)
        log.messages_from(nobody, "none", 0, 1)
        log.messages_by_id(nobody, ["none"])
        code.look_up(nobody, [("none", "none", "none")])

    def warm_up_page(self) -> None:
        """Plan the statements for the memory page's first views."""
        nobody = self._empty_reader()
        memories.list_memories(nobody, None, 1, memories.MemoryFilter())
        scopes.list_scopes(nobody, None, 1)
        memories.list_categories(nobody, None, 1)
        claims.claims_of(nobody, ["none"])
        verdicts.conflicts(nobody, None, None, 1)
        queries.map_starts(nobody, END_OF_TIME, 1)
        queries.draw_map(nobody, [], [])

    def tenant(self, key_hash: str) -> Tenant | None:
        """Return the handle for a key, unless it is unknown or revoked. The request then sees all earlier writes."""
        return self._tenant(self._database.read(FIND_KEY, {"hash": key_hash}, catching_up=True))

    def tenant_by_id(self, key_id: str) -> Tenant | None:
        return self._tenant(self._database.read(FIND_KEY_BY_ID, {"id": key_id}, catching_up=True))

    def _empty_reader(self) -> Reader:
        return Tenant(self._database, Access(owner="", name="")).reader("none")

    def _tenant(self, rows: list[Row]) -> Tenant | None:
        if not rows:
            return None
        names = rows[0].pop("scopes")
        return Tenant(self._database, Access(**rows[0], scopes=None if names is None else tuple(names)))

    def add_key(self, key_id: str, key_hash: str, request: KeyInput) -> Key:
        """Store a key. One that is already there stays as it is, even if revoked."""
        fields = request.model_dump() | {"name": request.name or request.owner}
        owner = Tenant(self._database, Access(request.owner, fields["name"]))
        fields["scopes"] = request.scopes and list(dict.fromkeys(map(owner.scope_named, request.scopes)))
        (row,) = self._database.write(ADD_KEY, {"id": key_id, "hash": key_hash, "fields": fields})
        return Key(**row["key"])

    def keys(self, owner: str | None, after: list[str] | None, limit: int) -> list[Key]:
        rows = self._database.read(LIST_KEYS, {"owner": owner, "after": after, "limit": limit})
        return [Key(**row["key"]) for row in rows]

    def first_key_name(self, owner: str) -> str | None:
        """Return the name of an owner's oldest key, revoked or not."""
        return next((row["name"] for row in self._database.read(FIRST_KEY_NAME, {"of": owner})), None)

    def revoke_key(self, key_id: str) -> bool:
        """Revoke a key, and tell whether there is one with this id."""
        return bool(self._database.write(REVOKE_KEY, {"id": key_id}))

    def index_plan(self) -> IndexPlan:
        return IndexPlan(**self._database.read(INDEX_PLAN)[0]["plan"])

    def set_index_plan(self, plan: IndexPlan) -> None:
        self._database.write(SET_MARKER, {"fields": vars(plan)})

    def model_choices(self) -> dict[Role, str | None]:
        """Return the admin's choice for each role, as JSON."""
        return dict(self._database.read(CHOICES)[0]["choices"])

    def choose_model(self, role: Role, choice: str | None) -> None:
        self._database.write(SET_MARKER, {"fields": {role: choice}})

    def has_memories(self) -> bool:
        return bool(self._database.read(ANY_MEMORY))

    def backlog(self) -> tuple[int, int]:
        """Count the steps that are pending, and those that have failed."""
        (row,) = self._database.read(BACKLOG)
        return max(0, row["total"] - row["failed"]), row["failed"]

    def write_backlog(self, owner: str) -> int:
        """Count the pending steps that an owner's writes have caused. A rebuild of the index is not its doing."""
        queues = [f"{step}:{priority}" for step in get_args(StepName) for priority in ("live", "bulk")]
        return int(self._database.read(WRITE_BACKLOG, {"owner": owner, "queues": queues})[0]["pending"])

    def rebuild_backlog(self) -> tuple[int, int]:
        """Count the records that a rebuild must still index, failed ones included, and those that have failed."""
        (row,) = self._database.read(REBUILD_BACKLOG)
        return row["pending"], row["failed"]

    def indexing_errors(self) -> list[str]:
        """Return some of the reasons why records could not be indexed."""
        return [row["error"] for row in self._database.read(INDEXING_ERRORS)]

    def retry_indexing(self) -> None:
        """Have every owner's records that failed to be indexed tried again."""
        for _ in range(0, self.rebuild_backlog()[1], _BATCH):
            self._database.write(RETRY_INDEXING)

    def rebuilding(self) -> bool:
        """Tell whether a rebuild of the index has jobs left to try."""
        return bool(self._database.read(REBUILDING)[0]["any"])

    def quiet_sessions(self, seconds: float, limit: int) -> list[tuple[Writer, str]]:
        """Return the sessions with undistilled turns and none for this long, each as its scope's writer and its id."""
        rows = self._database.read(QUIET_SESSIONS, {"seconds": seconds, "limit": limit})
        return [(Writer(self._database, row["owner"], row["scope"]), row["id"]) for row in rows]

    def owners(self) -> dict[str, int]:
        """Return every owner, with its number of current records."""
        return {row["owner"]: row["records"] for row in self._database.read(OWNERS)}

    def searchable(self, owner: str, *, live: bool) -> Iterator[tuple[Writer, list[str]]]:
        """Yield the ids of the records that belong in the index, in batches, each with the writer of its scope."""
        for scope in self._database.read(SCOPES_OF, {"owner": owner}):
            parameters = {"owner": owner, "live": live, "limit": _BATCH, "after": ""} | scope
            while ids := [row["id"] for row in self._database.read(SEARCHABLE, parameters)]:
                yield Writer(self._database, owner, scope["scope"]), ids
                parameters["after"] = ids[-1]
