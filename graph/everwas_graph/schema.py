"""Constraints, indexes, and the runner that brings a database up to this release's schema."""

from collections.abc import Sequence

from everwas.errors import InvalidInput
from everwas_graph import nodes
from everwas_graph.database import Database


def _unique(name: str, label: str, *fields: str) -> str:
    properties = ", ".join(f"n.{field}" for field in fields)
    return f"CREATE CONSTRAINT everwas_{name} IF NOT EXISTS FOR (n:{label}) REQUIRE ({properties}) IS UNIQUE"


def _index(name: str, pattern: str, *fields: str) -> str:
    properties = ", ".join(f"n.{field}" for field in fields)
    return f"CREATE INDEX everwas_{name} IF NOT EXISTS FOR {pattern} ON ({properties})"


# Migration n takes the schema from version n - 1 to n. Never change a released one: append another.
# A migration that was cut short starts again from its first statement, so each must be safe to repeat.
MIGRATIONS: Sequence[Sequence[str]] = (
    (
        _unique("key_hash", "Key", "hash"),
        _unique("key_id", "Key", "id"),
        _unique("oauth_client", "OAuthClient", "id"),
        _unique("oauth_token", "OAuthToken", "hash"),
        _index("oauth_grant", "(n:OAuthToken)", "grant"),
        _index("oauth_expiry", "(n:OAuthToken)", "expires_at"),
        _unique("scope", "Scope", "owner", "scope"),
        _unique("record", "Record", "owner", "id"),
        _unique("document", "Document", "owner", "id"),
        _unique("collection", "Collection", "owner", "scope", "name"),
        _unique("session", "Session", "owner", "id"),
        _unique("address", "Address", "owner", "scope", "key"),
        _unique("entity", "Entity", "owner", "id"),
        _unique("category", "Category", "owner", "id"),
        _unique("usage", "Usage", "owner", "scope"),
        _unique("run", "Run", "owner", "id"),
        _unique("job", "Job", "owner", "record", "step"),
        _unique("repository", "Repository", "owner", "id"),
        _unique("file", "File", "owner", "repository", "path"),
        _unique("folder", "Folder", "id"),
        _unique("search", "Search", "owner", "id"),
        _unique("schedule", "Schedule", "owner", "name"),
        _index("key_owner", "(n:Key)", "owner"),
        _index("folder_owner", "(n:Folder)", "owner"),
        _index("search_age", "(n:Search)", "asked_at"),
        _index("search_last", "(n:Search)", "owner", "key", "asked_at"),
        _index("schedule_due", "(n:Schedule)", "next_at"),
        _index("record_scope", "(n:Record)", "owner", "scope", "id"),
        _index("document_scope", "(n:Document)", "owner", "scope", "id"),
        _index("session_scope", "(n:Session)", "owner", "scope", "id"),
        _index("entity_scope", "(n:Entity)", "owner", "scope", "id"),
        _index("event_scope", "(n:SessionEvent)", "owner", "scope"),
        _index("speaker_scope", "(n:Speaker)", "owner", "scope", "name"),
        _index("memory_session", "(n:Memory)", "owner", "scope", "session"),
        _index("message_author", "(n:Message)", "owner", "scope", "author"),
        _index("job_error", "(n:Job)", "error"),
        _index("repository_scope", "(n:Repository)", "owner", "scope"),
        _index("file_name", "(n:File)", "owner", "scope", "name"),
        _index("file_kin", "(n:File)", "owner", "scope", "kin"),
        _index("record_live", "(n:Record)", "owner", "scope", "live"),
        _index("memory_list", "(n:Memory)", "owner", "scope", "first_recorded_at"),
        _index("memory_wording", "(n:Memory)", "owner", "wording"),
        _index("memory_successor", "(n:Memory)", "owner", "superseded_by"),
        _index("memory_slot", "(n:Memory)", "owner", "slot"),
        _index("memory_category", "(n:Memory)", "owner", "scope", "category"),
        _index("category_scope", "(n:Category)", "owner", "scope"),
        _index("conflict_id", "()-[n:CONTRADICTS]-()", "owner", "id"),
        _index("conflict_scope", "()-[n:CONTRADICTS]-()", "owner", "scope"),
        _index("job_candidate", "(n:Job)", "owner", "scope", "candidate"),
        _index("message_place", "(n:Message)", "owner", "parent", "position"),
        _index("memory_pinned", "(n:Memory)", "owner", "scope", "pinned"),
        _index("memory_confirmed", "(n:Memory)", "owner", "scope", "confirmed"),
        _index("memory_open_item", "(n:Memory)", "owner", "scope", "open_item"),
        _index("session_list", "(n:Session)", "owner", "scope", "active_at"),
        _index("session_quiet", "(n:Session)", "written_at"),
        _index("session_event", "(n:SessionEvent)", "owner", "parent", "number"),
        _index("checkpoint_place", "(n:Checkpoint)", "owner", "parent", "through"),
        _index("handoff_list", "(n:Handoff)", "owner", "scope", "live"),
        _index("note_scope", "(n:Note)", "owner", "scope"),
        _index("document_list", "(n:Document)", "owner", "scope", "collection", "source_id"),
        _index("entity_list", "(n:Entity)", "owner", "scope", "name"),
        _index("entity_head", "(n:Entity)", "owner", "head", "scope"),
        _index("alias_head", "(n:Alias)", "owner", "head", "scope"),
        _index("speaker_head", "(n:Speaker)", "owner", "head", "scope"),
        _index("run_scope", "(n:Run)", "owner", "scope"),
        _index("job_scope", "(n:Job)", "owner", "scope"),
        _index("job_due", "(n:Job)", "queue", "due"),
        _index("job_holder", "(n:Job)", "holder"),
        _index("fact_source", "()-[n:FACT]-()", "owner", "source"),
        _index("fact_scope", "()-[n:FACT]-()", "owner", "scope"),
        "CREATE FULLTEXT INDEX everwas_record_text IF NOT EXISTS FOR (n:Record) ON EACH [n.space, n.text] "
        "OPTIONS {indexConfig: {`fulltext.analyzer`: 'standard-folding'}}",
        "CREATE FULLTEXT INDEX everwas_earlier_text IF NOT EXISTS FOR (n:Version) ON EACH [n.space, n.text] "
        "OPTIONS {indexConfig: {`fulltext.analyzer`: 'standard-folding'}}",
    ),
    (
        _unique("receipt", "Receipt", "owner", "id"),
        _index("receipt_space", "(n:Receipt)", "owner", "space"),
        _index("receipt_age", "(n:Receipt)", "created_at"),
        _index("message_context", "(n:Message)", "owner", "has_context"),
        "MATCH (m:Message) WHERE m.payload CONTAINS '</everwas-context>' SET m.has_context = true",
        _index("memory_source", "(n:Memory)", "owner", "source_id"),
        _index("claim_author", "(n:Record)", "owner", "open_item", "author", "subject", "scope"),
        _index("claim_name", "(n:Record)", "owner", "open_item", "subject_name", "scope"),
        _index("claim_standing", "(n:Record)", "owner", "open_item", "subject", "standing", "scope"),
        _index("claim_wording", "(n:Claim)", "owner", "wording"),
        _index("claim_successor", "(n:Claim)", "owner", "superseded_by"),
        _index("document_successor", "(n:Document)", "owner", "superseded_by"),
        "MATCH (d:Document) WHERE d.retracted_at IS NULL AND d.successors IS NULL "
        "MERGE (j:Job {owner: d.owner, record: d.id, step: 'header'}) "
        "ON CREATE SET j.scope = d.scope, j.queue = 'header:bulk', j.revision = 1, j.attempts = 0, j.due = timestamp()",
        _index("erasure_time", "(n:Erasure)", "at"),
        # What was erased before erasures were noted has yet to leave the disk.
        "MATCH (:Key) WITH count(*) AS keys WHERE keys > 0 "
        "MERGE (e:Erasure:Untracked {id: 'untracked'}) SET e.at = datetime.realtime(), e.keys = []",
        # Memories and dated chunks were stored before their claims were read.
        "MATCH (r:Memory|Chunk) WHERE r.retracted_at IS NULL AND r.standing IS NULL AND r.claim_count IS NULL "
        "AND CASE WHEN r:Memory THEN r.kind <> 'session_summary' ELSE r.occurred_at IS NOT NULL END "
        "WITH r, CASE WHEN r:Memory THEN 'judge' ELSE 'passages' END AS step "
        "MERGE (j:Job {owner: r.owner, record: r.id, step: step}) ON CREATE SET j.scope = r.scope, "
        "j.queue = step + ':bulk', j.revision = 1, j.attempts = 0, j.due = timestamp()",
        # Messages in the Responses shape were logged with no text. Distilling their session reads them again.
        "MATCH (m:Message) WHERE m.text = '' AND m.format <> 'responses' AND m.payload CONTAINS 'put_text' "
        "WITH DISTINCT m.owner AS owner, m.scope AS scope, m.parent AS session "
        "MERGE (j:Job {owner: owner, record: session, step: 'distil'}) "
        "ON CREATE SET j.scope = scope, j.queue = 'distil:bulk', j.revision = 1, j.attempts = 0, j.due = timestamp()",
        # No turn has been read for claims yet.
        "MATCH (s:Session) WHERE s.start < s.length "
        "MERGE (j:Job {owner: s.owner, record: s.id, step: 'learn'}) "
        "ON CREATE SET j.scope = s.scope, j.queue = 'learn:bulk', j.revision = 1, j.attempts = 0, j.due = timestamp()",
    ),
)

_VERSION = "MATCH (m:Everwas {id: 'everwas'}) RETURN m.schema_version AS version"
_ANY_NODE = "MATCH (n) WHERE NOT n:Everwas RETURN labels(n) AS labels LIMIT 1"
_FOREIGN_INDEX = """
SHOW INDEXES YIELD name, type WHERE type <> 'LOOKUP' AND NOT name STARTS WITH 'everwas_' RETURN name LIMIT 1
"""
_INDEXES = "SHOW RANGE INDEXES YIELD labelsOrTypes, properties"
_AWAIT_INDEXES = "CALL db.awaitIndexes(3600)"
_CLAIM = "MERGE (m:Everwas {id: 'everwas'}) ON CREATE SET m.schema_version = 0"
_ADVANCE = "MATCH (m:Everwas {id: 'everwas'}) WHERE m.schema_version < $to SET m.schema_version = $to"


def migrate(database: Database, migrations: Sequence[Sequence[str]] = MIGRATIONS) -> None:
    """Apply the migrations and indexes that are missing.

    Someone else's data, or a newer release's, is refused before any write.
    """
    rows = database.read(_VERSION)
    if not rows:
        _refuse_foreign_data(database)
        database.write(_unique("marker", "Everwas", "id"))
        database.write(_CLAIM)
    version = rows[0]["version"] if rows else 0
    if version > len(migrations):
        raise InvalidInput(
            f"This database has schema version {version}, but this Everwas knows only up to "
            f"{len(migrations)}, so it was left untouched: upgrade Everwas."
        )
    for number, statements in enumerate(migrations[version:], version + 1):
        for statement in (*statements, _AWAIT_INDEXES):
            database.write_at_length(statement)
        database.write(_ADVANCE, {"to": number})
    if statements := _missing_indexes(database):
        for statement in (*statements, _AWAIT_INDEXES):
            database.write_at_length(statement)


def _missing_indexes(database: Database) -> list[str]:
    """Return the statements for the indexes that the declared kinds of node need, and that no migration has made."""
    needed = {
        (label, fields): _index(f"{label.lower()}_in_scope", f"(n:{label})", *fields)
        for label, fields in nodes.scope_indexes().items()
    }
    for label in {kind.label for kind in nodes.KINDS if kind.key == ("id",) and not kind.local}:
        needed[label, ("owner", "id")] = _unique(f"{label.lower()}_by_id", label, "owner", "id")
    present = {(row["labelsOrTypes"][0], tuple(row["properties"])) for row in database.read(_INDEXES)}
    return [statement for index, statement in needed.items() if index not in present]


def _refuse_foreign_data(database: Database) -> None:
    found = [f"a node labelled {row['labels']}" for row in database.read(_ANY_NODE)]
    found += [f"the index {row['name']}" for row in database.read(_FOREIGN_INDEX)]
    # A replica that started at the same moment may have claimed the database and written by now.
    if found and not database.read(_VERSION):
        raise InvalidInput(
            f"This Neo4j database holds data that is not Everwas's ({found[0]}), so it was left untouched: "
            "point EVERWAS_NEO4J_URL or EVERWAS_NEO4J_DATABASE at an empty one."
        )
