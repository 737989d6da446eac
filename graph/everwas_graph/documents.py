"""Collections, documents, their chunks and links, and the runs that ingest them."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

from everwas.models.documents import Collection, Document, DocumentSummary, Run, RunFailure, Step
from everwas.selection import digest
from everwas_graph import jobs, records
from everwas_graph.cypher import believed, decode_row, projection, record_map, to_record, to_time, version_at
from everwas_graph.database import Row
from everwas_graph.handles import Reader, Source, Transaction, visible, within
from everwas_graph.jobs import FAILED_AFTER, RESET_ATTEMPTS, StepName
from everwas_graph.records import KEEP_VERSION, Draft

# Documents


def _party(variable: str) -> str:
    """The values of a `Party`."""
    d = variable
    return f"[{d}.id, {d}.source_id, {d}.status, toString(coalesce({d}.occurred_at, {d}.first_recorded_at))]"


_EACH = """
UNWIND $ids AS id
MATCH (d:Document {owner: $owner, id: id})
"""

NEVER_IN_FORCE = ("proposed", "rejected")
"""A document with such a status retires nothing."""

NOT_IN_FORCE = f"{_EACH} WHERE {visible('d')} AND d.status IN {list(NEVER_IN_FORCE)} RETURN id"

STATES = f"{_EACH} WHERE {visible('d')} AND d.retracted_at IS NULL RETURN id, d.state AS state"

SNAPSHOT = f"{_EACH} WITH d AS r {KEEP_VERSION}"

PUT = """
MERGE (c:Collection {owner: $owner, scope: $scope, name: $collection})
WITH c
UNWIND $rows AS row
MERGE (d:Document {owner: $owner, id: row.id})
SET d += row, d.scope = $scope, d.collection = $collection, d.version = coalesce(d.version, 0) + 1,
    d.first_recorded_at = coalesce(d.first_recorded_at, $now), d.recorded_at = $now, d.retracted_at = null
MERGE (c)-[:HOLDS]->(d)
"""

NOTE_ORIGINS = """
UNWIND $rows AS row
MATCH (d:Document {owner: $owner, id: row.id})
SET d.origin = row.origin, d.checksum = row.checksum
"""

RETRACT = f"""
{_EACH}
SET d.retracted_at = $now
WITH d MATCH (:Collection)-[held:HOLDS]->(d) DELETE held
"""

# Every chunk that the documents ever had, as one may come back.
OLD_CHUNKS = f"""
{_EACH}
MATCH (d)-[:HAS_CHUNK|HAD_CHUNK]->(r)
RETURN id AS document, r.id AS id, r.state AS state, r.retracted_at IS NULL AS current ORDER BY r.position
"""

DETACH_CHUNKS = f"""
{_EACH}
MATCH (d)-[has:HAS_CHUNK|HAD_CHUNK]->(r)
CALL (r) {{ MATCH (r)-[next:NEXT]->() DELETE next }}
DELETE has
WITH d, r WHERE r.retracted_at IS NOT NULL
CREATE (d)-[:HAD_CHUNK]->(r)
"""

ATTACH_CHUNKS = """
UNWIND $places AS place
MATCH (r:Record {owner: $owner, id: place.id})
MATCH (d:Document {owner: $owner, id: r.parent})
SET r += place
CREATE (d)-[:HAS_CHUNK]->(r)
"""

# A link is an Address that one document refers to and another is found at, whichever is stored first.
UNLINK = f"""
{_EACH}
MATCH (d)-[edge:FOUND_AT|REFERS_TO|LINKS_TO]-(other)
WITH collect(DISTINCT edge) AS edges, collect(DISTINCT other) AS others
FOREACH (edge IN edges | DELETE edge)
WITH others UNWIND others AS a
WITH a WHERE a:Address AND NOT EXISTS {{ (a)--() }}
DELETE a
"""

ADDRESS = """
UNWIND $rows AS row
MATCH (d:Document {owner: $owner, id: row.id})
FOREACH (key IN row.found_at |
    MERGE (a:Address {owner: $owner, scope: $scope, key: key}) CREATE (d)-[:FOUND_AT]->(a))
FOREACH (key IN row.refers_to |
    MERGE (a:Address {owner: $owner, scope: $scope, key: key}) CREATE (d)-[:REFERS_TO]->(a))
"""

LINK = f"""
{_EACH}
CALL (d) {{
    MATCH (d)-[:REFERS_TO]->(a)<-[:FOUND_AT]-(other) RETURN d AS from, other AS to
    UNION
    MATCH (d)-[:FOUND_AT]->(a)<-[:REFERS_TO]-(other) RETURN other AS from, d AS to
}}
WITH DISTINCT from, to WHERE from <> to
CREATE (from)-[:LINKS_TO]->(to)
"""

# `successors` and `predecessors` list the documents that a header names. Each entry has the addresses that may mean one
# of them, a line for each. The header's document REFERS_TO them all, so a name is resolved whichever arrives first.
_NAMES = "any(name IN c.successors + c.predecessors WHERE a.key IN split(name, '\\n'))"

SUCCESSION = f"""
{_EACH} WHERE d.retracted_at IS NULL
RETURN id, d.status AS status, d.superseded_by AS superseded_by, d.reason AS reason, d.by_hand AS by_hand,
       d.overruled AS overruled,
       [time IN [d.occurred_at, d.ended_at, d.noticed_at, d.valid_to] | toString(time)] AS times,
COLLECT {{
    CALL (d) {{
        RETURN d AS c
        UNION
        MATCH (d)-[:FOUND_AT]->(a)<-[:REFERS_TO]-(c) WHERE {_NAMES} RETURN c
    }}
    WITH c WHERE c.successors + c.predecessors <> []
    RETURN [{_party("c")}, c.successors, c.predecessors, COLLECT {{
        MATCH (c)-[:REFERS_TO]->(a) WHERE {_NAMES}
        MATCH (a)<-[:FOUND_AT]-(other) WHERE other <> c
        RETURN [a.key, {_party("other")}] LIMIT 200
    }}]
}} AS headers
"""

# What was recorded in this same transaction has never been seen, so it needs no version.
AMEND = f"""
UNWIND $rows AS row
MATCH (r:Document {{owner: $owner, id: row.id}})
FOREACH (_ IN CASE WHEN r.recorded_at < $now AND $versioned THEN [1] ELSE [] END |
    {KEEP_VERSION}
    SET r.version = r.version + 1, r.recorded_at = $now)
SET r += row
"""

HEADER_UNREAD = f"""
{_EACH} WHERE d.retracted_at IS NULL AND d.successors IS NULL
RETURN {projection("d", DocumentSummary)} AS document, d.text AS text, d.state AS state
"""

_SUMMARY = projection("d", DocumentSummary)

SUMMARIES = f"{_EACH} WHERE {visible('d')} RETURN {_SUMMARY} AS document"

GET = f"""
MATCH (d:Document {{owner: $owner, id: $id}}) WHERE {visible("d")}
WITH d, {version_at("d")} AS then WHERE then IS NOT NULL
RETURN {projection("then", DocumentSummary)} AS document, then.text AS text, COLLECT {{
           MATCH (d)-[:HAS_CHUNK|HAD_CHUNK]->(r) WITH {version_at("r")} AS v WHERE {believed("v")}
           RETURN {record_map("v")} ORDER BY v.position
       }} AS chunks,
       COLLECT {{ MATCH (d)-[:LINKS_TO]->(other) RETURN other.id ORDER BY other.id }} AS links_to
"""

_COLLECTIONS = f"""
MATCH (c:Collection) USING INDEX c:Collection(owner, scope, name) WHERE {within("c")} AND c.name IS NOT NULL
"""

# A page is read in the index's order, from its cursor on, so it costs the same however long the list is.
LIST = f"""
{_COLLECTIONS} AND ($collection IS NULL OR c.name = $collection)
    AND ($after IS NULL OR [c.scope, c.name] >= $after[..2])
WITH c.scope AS scope, c.name AS name, CASE WHEN [c.scope, c.name] = $after[..2] THEN $after[2] ELSE '' END AS first
ORDER BY scope, name
CALL (scope, name, first) {{
    MATCH (d:Document) USING INDEX d:Document(owner, scope, collection, source_id)
    WHERE d.owner = $owner AND d.scope = scope AND d.collection = name AND d.source_id >= first
      AND ($after IS NULL OR [scope, name, d.source_id, d.id] > $after)
      AND any(v IN [{version_at("d")}] WHERE {believed("v")}
          AND ($as_of IS NULL OR v.first_recorded_at <= $as_of OR v.occurred_at <= $as_of))
    RETURN d ORDER BY d.owner, d.scope, d.collection, d.source_id, d.id LIMIT $limit
}}
WITH {version_at("d")} AS d LIMIT $limit
RETURN {_SUMMARY} AS document
"""

COLLECTIONS = f"""
{_COLLECTIONS} AND ($after IS NULL OR [c.scope, c.name] > $after)
WITH c, COUNT {{ (c)-[:HOLDS]->() }} AS documents WHERE documents > 0
RETURN c.scope AS scope, c.name AS name, documents ORDER BY scope, name LIMIT $limit
"""


@dataclass(frozen=True)
class DocumentDraft:
    """A document that is ready to be stored."""

    id: str
    fields: Mapping[str, Any]
    chunks: Sequence[Draft]
    found_at: Sequence[str]
    refers_to: Sequence[str]


class StoredChunk(NamedTuple):
    """A chunk that a document has, or once had."""

    document: str
    id: str
    state: str
    current: bool


class Origin(NamedTuple):
    """Where a loader read a document. It is no part of the document's content."""

    id: str
    origin: str | None
    checksum: str | None


class Party(NamedTuple):
    """A document that replaces another, or is replaced."""

    id: str
    source_id: str
    status: str | None
    starts_at: datetime


class Naming(NamedTuple):
    """A document whose header names others. Each name is a list of addresses, the surest first."""

    document: Party
    successors: list[list[str]]
    predecessors: list[list[str]]
    found: list[tuple[str, Party]]
    """The documents at those addresses."""


class Succession(NamedTuple):
    """All that a document's retirement follows from, and how it stands."""

    id: str
    status: str | None
    occurred_at: datetime | None
    ended_at: datetime | None
    """The date that its header gives for its end."""
    noticed_at: datetime | None
    """When its status first said that it had ended."""
    valid_to: datetime | None
    superseded_by: str | None
    reason: str | None
    by_hand: bool | None
    overruled: str | None
    """A digest of the grounds for retiring it that a caller has set aside."""
    headers: list[Naming]
    """Its own if that names others, and those that may name it."""


class UnreadHeader(NamedTuple):
    """A document that was stored before headers were read."""

    document: DocumentSummary
    text: str
    state: str


def document_id(scope: str, collection: str, source_id: str) -> str:
    return digest("document", scope, collection, source_id)


def states(source: Source, ids: Sequence[str]) -> dict[str, str]:
    """Return the content fingerprints of those of the documents that are current."""
    return {row["id"]: row["state"] for row in source.rows(STATES, ids=list(ids))}


def not_in_force(source: Source, ids: Sequence[str]) -> set[str]:
    """Return those of the documents that are only proposed, or were rejected."""
    return {row["id"] for row in source.rows(NOT_IN_FORCE, ids=list(ids))}


def put(tx: Transaction, collection: str, drafts: Sequence[DocumentDraft]) -> None:
    """Store new or changed documents with their links, keeping the old versions. Their chunks are stored apart."""
    ids = [draft.id for draft in drafts]
    rows = [
        {**draft.fields, "id": draft.id, "metadata": json.dumps(draft.fields["metadata"], ensure_ascii=False)}
        for draft in drafts
    ]
    tx.rows(SNAPSHOT, ids=ids)
    tx.rows(PUT, collection=collection, rows=rows)
    readdress(tx, [(each.id, each.found_at, each.refers_to) for each in drafts])


def readdress(tx: Transaction, places: Sequence[tuple[str, Sequence[str], Sequence[str]]]) -> None:
    """Like `address`, in place of the links that they have."""
    tx.rows(UNLINK, ids=[id for id, _, _ in places])
    address(tx, places)


def address(tx: Transaction, places: Sequence[tuple[str, Sequence[str], Sequence[str]]]) -> None:
    """Link documents that have no links yet. Each comes with the addresses that it is found at and refers to."""
    rows = [{"id": id, "found_at": found_at, "refers_to": refers_to} for id, found_at, refers_to in places]
    tx.rows(ADDRESS, rows=rows)
    tx.rows(LINK, ids=[row["id"] for row in rows])


def amend(tx: Transaction, changes: Mapping[str, Mapping[str, Any]], *, versioned: bool = True) -> None:
    """Give documents new values, by id. None removes a value."""
    if changes:
        rows = [{"id": id, **records.in_utc(change)} for id, change in changes.items()]
        tx.rows(AMEND, rows=rows, versioned=versioned)


def successions(tx: Transaction, ids: Sequence[str]) -> list[Succession]:
    """Return what the retirement of each of these documents follows from. Deleted ones are left out."""
    found = []
    for row in tx.rows(SUCCESSION, ids=list(ids)) if ids else ():
        occurred_at, ended_at, noticed_at, valid_to = (time and to_time(time) for time in row.pop("times"))
        row["headers"] = [_to_naming(*values) for values in row["headers"]]
        found.append(
            Succession(**row, occurred_at=occurred_at, ended_at=ended_at, noticed_at=noticed_at, valid_to=valid_to)
        )
    return found


def named_with(found: Sequence[Succession]) -> set[str]:
    """Return the ids of the documents whose retirement may depend on these."""
    headers = [header for each in found for header in each.headers]
    return {party.id for header in headers for party in (header.document, *(other for _, other in header.found))}


def unread_headers(reader: Reader, ids: Sequence[str]) -> list[UnreadHeader]:
    return [
        UnreadHeader(DocumentSummary.model_validate(decode_row(row["document"])), row["text"], row["state"])
        for row in reader.rows(HEADER_UNREAD, ids=list(ids))
    ]


def _to_party(id: str, source_id: str, status: str | None, starts_at: str) -> Party:
    return Party(id, source_id, status, to_time(starts_at))


def _to_naming(own: list[Any], successors: list[str], predecessors: list[str], found: list[Any]) -> Naming:
    return Naming(
        _to_party(*own),
        [name.split("\n") for name in successors],
        [name.split("\n") for name in predecessors],
        [(address, _to_party(*other)) for address, other in found],
    )


def note_origins(tx: Transaction, origins: Sequence[Origin]) -> None:
    tx.rows(NOTE_ORIGINS, rows=[origin._asdict() for origin in origins])


def stored_chunks(tx: Transaction, documents: Sequence[str]) -> list[StoredChunk]:
    """Return every chunk that the documents ever had, in order."""
    return [StoredChunk(**row) for row in tx.rows(OLD_CHUNKS, ids=list(documents))]


def detach_chunks(tx: Transaction, documents: Sequence[str]) -> None:
    """Part the documents from their chunks, and those from each other. Retracted ones become former chunks."""
    tx.rows(DETACH_CHUNKS, ids=list(documents))


def attach_chunks(tx: Transaction, drafts: Sequence[DocumentDraft]) -> None:
    """Join stored chunks to their documents and to each other, at their new places."""
    tx.rows(ATTACH_CHUNKS, places=[chunk.place() for draft in drafts for chunk in draft.chunks])
    records.chain(tx, [[chunk.id for chunk in draft.chunks] for draft in drafts])


def retract(tx: Transaction, document: str) -> list[str]:
    """Take a document out of its collection and of search, and return its chunks' ids. All of it is kept."""
    if not states(tx, [document]):
        return []
    jobs.enqueue(tx, sorted(named_with(successions(tx, [document])) - {document}), ["header"], "live")
    tx.rows(RETRACT, ids=[document])
    tx.rows(UNLINK, ids=[document])
    chunks = [each.id for each in stored_chunks(tx, [document]) if each.current]
    records.retract(tx, chunks, "live")
    detach_chunks(tx, [document])
    return chunks


def summary(source: Source, document: str) -> DocumentSummary | None:
    """Return a document without its text, deleted or not."""
    rows = source.rows(SUMMARIES, ids=[document])
    return DocumentSummary.model_validate(decode_row(rows[0]["document"])) if rows else None


def get(reader: Reader, document: str) -> Document | None:
    """Return a document as it was at the reader's moment, with its chunks and links."""
    for row in reader.rows(GET, id=document):
        chunks = [to_record(chunk) for chunk in row["chunks"]]
        return Document(**decode_row(row["document"]), text=row["text"], chunks=chunks, links_to=row["links_to"])
    return None


def list_documents(
    reader: Reader, collection: str | None, after: list[str] | None, limit: int
) -> list[DocumentSummary]:
    rows = reader.rows(LIST, collection=collection, after=after, limit=limit)
    return [DocumentSummary.model_validate(decode_row(row["document"])) for row in rows]


def collections(reader: Reader, after: list[str] | None, limit: int) -> list[Collection]:
    return [Collection(**row) for row in reader.rows(COLLECTIONS, after=after, limit=limit)]


# Ingestion runs. A run stores only its totals and unread files: its progress is whichever of its jobs remain.

# It also waits for the jobs that earlier runs left for the same documents, so "done" always means searchable.
EXTEND_RUN = """
MERGE (run:Run {owner: $owner, id: $id})
ON CREATE SET run += {scope: $scope, collection: $collection, created_at: $now,
                      created: 0, updated: 0, unchanged: 0, index: 0, link: 0, enrich: 0}
WITH run
CALL (run) {
    UNWIND $documents AS id
    MATCH (:Document {owner: $owner, id: id})-[:HAS_CHUNK|HAD_CHUNK]->(r)
    UNWIND ['index', 'link', 'enrich'] AS step
    MATCH (j:Job {owner: $owner, record: r.id, step: step})
    CREATE (run)-[:WAITS_FOR]->(j)
    RETURN count(CASE step WHEN 'index' THEN 1 END) AS index, count(CASE step WHEN 'link' THEN 1 END) AS link,
           count(CASE step WHEN 'enrich' THEN 1 END) AS enrich
}
SET run.created = run.created + $created, run.updated = run.updated + $updated,
    run.unchanged = run.unchanged + $unchanged, run.index = run.index + index, run.link = run.link + link,
    run.enrich = run.enrich + enrich
"""

PASS_ON = """
UNWIND $ids AS id
MATCH (run:Run)-[:WAITS_FOR]->(:Job {owner: $owner, record: id, step: $done})
MATCH (j:Job {owner: $owner, record: id, step: $next}) WHERE NOT EXISTS { (run)-[:WAITS_FOR]->(j) }
CREATE (run)-[:WAITS_FOR]->(j)
SET run.enrich = run.enrich + CASE $next WHEN 'enrich' THEN 1 ELSE 0 END
"""

# Each is a source id, a line break, and a cause on one line.
ADD_UNREAD = """
MATCH (run:Run {owner: $owner, id: $id})
SET run.unread = coalesce(run.unread, []) + [each IN $unread WHERE NOT each IN coalesce(run.unread, [])]
"""

_FAILURES_NAMED = 100

_DESCRIBE = f"""
RETURN run {{.id, .scope, .collection, .created, .updated, .unchanged, .index, .link, .enrich,
            created_at: toString(run.created_at)}} AS run,
       COLLECT {{
           MATCH (run)-[:WAITS_FOR]->(j) WHERE j.step IS NOT NULL
           WITH j.step AS step, j.attempts >= {FAILED_AFTER} AS failed, j.error AS error, count(*) AS jobs
           RETURN {{step: step, failed: failed, error: error, jobs: jobs}}
       }} AS jobs,
       coalesce(run.unread, [])[..{_FAILURES_NAMED}] AS unread, size(coalesce(run.unread, [])) AS all_unread,
       COLLECT {{
           MATCH (run)-[:WAITS_FOR]->(j) WHERE j.attempts >= {FAILED_AFTER}
           MATCH (r:Record {{owner: $owner, id: j.record}})
           WITH r.source_id AS source_id, min(j.error) AS cause
           RETURN [source_id, coalesce(cause, '')] ORDER BY source_id
       }} AS stuck
"""

GET_RUN = f"MATCH (run:Run {{owner: $owner, id: $id}}) WHERE {visible('run')} {_DESCRIBE}"

LIST_RUNS = f"""
MATCH (run:Run) USING INDEX run:Run(owner, scope)
WHERE {within("run")} AND ($after IS NULL OR run.id < $after[0])
WITH run ORDER BY run.id DESC LIMIT $limit
{_DESCRIBE}
"""

RETRY_RUN = f"""
MATCH (:Run {{owner: $owner, id: $id}})-[:WAITS_FOR]->(j) WHERE j.attempts >= {FAILED_AFTER}
SET {RESET_ATTEMPTS}
"""


def extend_run(tx: Transaction, run: str, collection: str, documents: Sequence[str], outcomes: Sequence[str]) -> None:
    """Add documents that this transaction has just handled to a run, making the run if need be."""
    counts = {outcome: outcomes.count(outcome) for outcome in ("created", "updated", "unchanged")}
    tx.rows(EXTEND_RUN, id=run, collection=collection, documents=list(documents), **counts)


def add_unread_files(tx: Transaction, run: str, causes: Mapping[str, str]) -> None:
    """Note the files that a loader could not read or store, with the cause of each by its source id."""
    tx.rows(ADD_UNREAD, id=run, unread=[f"{name}\n{' '.join(cause.split())}" for name, cause in causes.items()])


def pass_on(tx: Transaction, records: Sequence[str], done: StepName, following: StepName) -> None:
    """Have the runs that wait for one step of these records also wait for the step that it has led to."""
    tx.rows(PASS_ON, ids=list(records), done=done, next=following)


def get_run(reader: Reader, run: str) -> Run | None:
    rows = reader.rows(GET_RUN, id=run)
    return _to_run(rows[0]) if rows else None


def list_runs(reader: Reader, after: list[str] | None, limit: int) -> list[Run]:
    """List runs, newest first, since a run's id starts with its time."""
    return [_to_run(row) for row in reader.rows(LIST_RUNS, after=after, limit=limit)]


def retry_run(tx: Transaction, run: str) -> None:
    """Make a run's failed jobs due again."""
    tx.rows(RETRY_RUN, id=run)


def _to_run(row: Row) -> Run:
    steps = _steps(row["run"], row["jobs"])
    status: Literal["running", "failed", "done"] = "done"
    if any(step.pending for step in steps.values()):
        status = "running"
    elif row["jobs"] or row["all_unread"]:
        status = "failed"
    unread = (each.rsplit("\n", 1) for each in row["unread"])
    failures = [RunFailure(source_id=name, cause=cause, stored=False) for name, cause in unread]
    failures += [RunFailure(source_id=name, cause=cause, stored=True) for name, cause in row["stuck"][:_FAILURES_NAMED]]
    return Run(
        **row["run"],
        status=status,
        steps=steps,
        errors=sorted({group["error"] for group in row["jobs"] if group["error"]})[:5],
        failed=row["all_unread"] + len(row["stuck"]),
        failures=failures[:_FAILURES_NAMED],
    )


def _steps(totals: Row, groups: Sequence[Row]) -> dict[str, Step]:
    """Each step's progress, from the run's totals and the counts of its remaining jobs."""
    pending = Counter[str]()
    failed = Counter[str]()
    for group in groups:
        (failed if group["failed"] else pending)[group["step"]] += group["jobs"]
    steps = {}
    for name in ("index", "link", "enrich") if totals["enrich"] else ("index", "link"):
        done = totals[name] - pending[name] - failed[name]
        steps[name] = Step(total=totals[name], done=done, pending=pending[name], failed=failed[name])
    return steps
