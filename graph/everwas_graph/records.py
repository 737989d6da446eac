"""Records, which are memories, messages, chunks, code and claims: storing, changing, erasing and reading them by id."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any, NamedTuple

from pydantic import JsonValue

from everwas.days import stored_offset
from everwas.models.records import Record
from everwas.selection import digest
from everwas_graph import aliases, jobs, nodes
from everwas_graph.cypher import (
    holds,
    record_from_values,
    record_map,
    record_values,
    to_record,
    to_time,
    turn_of_origin,
    version_at,
)
from everwas_graph.database import Row
from everwas_graph.handles import Source, Transaction, fulltext_token, visible
from everwas_graph.jobs import Priority, StepName

CONTENT = frozenset(
    {"text", "payload", "fact", "author", "source_id", "tags", "metadata", "title", "url", "source_type", "headings"}
) | {"subject_name"}
"""The fields that hold a user's words, and so must be redacted."""

INHERITED = ("tags", "metadata", "kind", "confidence", "pinned", "confirmed", "open_item")
"""The fields of a memory whose changes its claims follow."""
UNREAD = dict.fromkeys(("standing", "topic", "subject", "subject_name", "claim_count"))
"""The properties that reading a record's claims sets."""

_LABELS = {"memory": "Memory", "message": "Message", "chunk": "Chunk", "code": "Code", "claim": "Claim"}
_NEEDS_A_LIVE_RECORD: tuple[StepName, ...] = ("link", "sort", "enrich", "settle", "passages")
_PLACE = ("position", "start", "end")

_EACH = """
UNWIND $ids AS id
MATCH (r:Record {owner: $owner, id: id})
"""

KEEP_VERSION = """
CREATE (r)-[:WAS]->(v:Version)
SET v = properties(r), v.retracted_at = coalesce(r.retracted_at, $now)
"""

SNAPSHOT = _EACH + KEEP_VERSION

PUT = {
    kind: f"""
UNWIND $rows AS row
MERGE (r:Record {{owner: $owner, id: row.id}})
ON CREATE SET r:{label}, r.scope = $scope, r.space = $space, r.version = 0, r.first_recorded_at = $now
WITH r, row, r.live IS NULL OR r.reading <> row.reading AS needs_extraction
SET r += row, r.version = r.version + 1, r.recorded_at = $now, r.retracted_at = null,
    r.valid_from = coalesce(
        row.valid_from, CASE WHEN row.occurred_at < $now THEN row.occurred_at ELSE r.first_recorded_at END)
RETURN collect(CASE WHEN needs_extraction AND r.live THEN r.id END) AS needs_extraction
"""
    for kind, label in _LABELS.items()
}

# What was recorded in this same transaction has never been seen, so it needs no version.
AMEND = f"""
UNWIND $rows AS row
MATCH (r:Record {{owner: $owner, id: row.id}})
FOREACH (_ IN CASE WHEN r.recorded_at < $now THEN [1] ELSE [] END |
    {KEEP_VERSION}
    SET r.version = r.version + 1, r.recorded_at = $now)
WITH r, row, r.live IS NOT NULL AS before
SET r += row
WITH r, before, r.searchable AND r.retracted_at IS NULL AND r.duplicate_of IS NULL AS after
SET r.live = CASE WHEN after THEN true END
RETURN r.id AS id, before, after
"""

CLAIM_IDS = f"""
{_EACH}
MATCH (r)-[:HAS_CLAIM]->(c) WHERE $ever OR coalesce(c.retracted_at = r.retracted_at, c.retracted_at IS NULL)
RETURN id, collect(c.id) AS claims
"""

ATTACH_CLAIMS = f"""
{_EACH}
MATCH (whole:Record {{owner: $owner, id: r.claim_of}})
CREATE (whole)-[:HAS_CLAIM]->(r)
"""

ANNOTATE = "UNWIND $rows AS row MATCH (r:Record {owner: $owner, id: row.id}) SET r += row"

CHAIN = """
UNWIND $pairs AS pair
MATCH (a:Record {owner: $owner, id: pair[0]})
MATCH (b:Record {owner: $owner, id: pair[1]})
CREATE (a)-[:NEXT]->(b)
"""

# A mention that no longer holds changes type, so that an entity's MENTIONS degree counts current records only.
END_MENTION = """
CREATE (r)-[old:MENTIONED]->(e) SET old = properties(m), old.edge = type(m), old.retracted_at = $now
DELETE m
"""

RETRACT = f"{_EACH} WHERE r.retracted_at IS NULL SET r.retracted_at = $now, r.live = null"

UNLINK = f"""
{_EACH}
SET r.linked = null
WITH r
CALL (r) {{
    MATCH (r)-[m:MENTIONS|ABOUT]->(e)
    {END_MENTION}
}}
CALL (r) {{
    MATCH ()-[f:FACT {{owner: $owner, source: r.id}}]->() WHERE f.retracted_at IS NULL
    SET f.retracted_at = $now
}}
"""

# An entity that the rest know only by an alias goes too: its name came from what is being erased.
ERASE, SCRUB = (
    f"""
{_EACH}
CALL (r) {{ MATCH ()-[f:FACT {{owner: $owner, source: r.id}}]->() DELETE f }}
WITH r, COLLECT {{ MATCH (r)-[:MENTIONS|MENTIONED]->(e) RETURN DISTINCT e }} AS named
{removal}
WITH collect(named) AS lists UNWIND lists AS named UNWIND named AS e
WITH DISTINCT e
WHERE NOT EXISTS {{ (e)<-[m:MENTIONS|MENTIONED]-() WHERE m.by_alias IS NULL AND coalesce(m.edge, '') <> 'ABOUT' }}
WITH e, [(e)<-[:MENTIONS]-(r) | r.id] AS others, [(e)<-[:ALIAS_OF]-(a) | a] + COLLECT {{
    MATCH (a:Alias {{owner: $owner, head: e.head, scope: $scope}}) WHERE a.key = e.key AND a.merged RETURN a
}} AS names
FOREACH (a IN names | DETACH DELETE a)
DETACH DELETE e
RETURN others
"""
    for removal in ("DETACH DELETE r", "CALL (r) { MATCH (r)-[m:MENTIONS|MENTIONED]->() DELETE m }")
)

TEXTS_EVER = f"{_EACH} UNWIND [r.text] + [(r)-[:WAS]->(v) | v.text] AS text RETURN DISTINCT text"

_VERSIONS = f"{_EACH} WHERE {visible('r')} WITH {version_at('r')} AS v WHERE v IS NOT NULL"

# Reading a node's properties at once is quicker than looking up each.
_AS_LISTS = f"WITH properties(v) AS v RETURN collect({record_values('v')}) AS records"

BY_ID = f"{_VERSIONS} {_AS_LISTS}"

HOLDING = f"{_VERSIONS} AND v.claim_of IS NULL AND {holds('v')} {_AS_LISTS}"

LATEST_FINGERPRINTS = f"""
MATCH (m:Message) USING INDEX m:Message(owner, parent, position)
WHERE m.owner = $owner AND m.parent = $id AND m.position >= 0 AND {visible("m")}
  AND m.valid_to IS NULL AND m.retracted_at IS NULL
WITH m ORDER BY m.owner DESC, m.parent DESC, m.position DESC LIMIT $limit
UNWIND m.prints AS fingerprint
RETURN collect(fingerprint) AS fingerprints
"""

IN_CONTEXT = f"""
{_EACH} WHERE {visible("r")} AND (r.searchable OR r:Claim)
RETURN {record_map("r")} AS record, r.parent AS parent, toString(r.first_recorded_at) AS first_recorded_at,
       coalesce(r.judged, false) AS judged, coalesce(r.valid_to <= datetime.realtime(), false) AS ended,
       toString(CASE r.type WHEN 'memory' THEN r.said_at ELSE r.occurred_at END) AS said_at,
       {turn_of_origin("r")} AS origin,
       COLLECT {{ MATCH p = (n)-[:NEXT*1..2]->(r) WHERE n.live
                 RETURN [n.id, CASE length(p) WHEN 1 THEN n.text ELSE '' END] ORDER BY length(p) }} AS before,
       COLLECT {{ MATCH p = (r)-[:NEXT*1..2]->(n) WHERE n.live
                 RETURN [n.id, CASE length(p) WHEN 1 THEN n.text ELSE '' END] ORDER BY length(p) }} AS after
"""


@dataclass(frozen=True, kw_only=True)
class Draft:
    """A record as its writer gives it. The store adds the owner, scope, version and times."""

    id: str
    type: str
    parent: str
    """The id of its session or document, or its own."""
    text: str
    author: str
    signed: bool = True
    """False if the author is only whoever sent it, so that another sender makes no new version."""
    searchable: bool = True
    source_id: str | None = None
    occurred_at: datetime | None = None
    """With the offset that it was given with."""
    tags: Sequence[str] = ()
    metadata: Mapping[str, JsonValue] = field(default_factory=dict)
    position: int | None = None
    session: str | None = None
    role: str | None = None
    format: str | None = None
    payload: str | None = None
    collection: str | None = None
    title: str | None = None
    url: str | None = None
    source_type: str | None = None
    headings: Sequence[str] | None = None
    start: int | None = None
    end: int | None = None
    more: Mapping[str, Any] = field(default_factory=dict)
    """The properties that only its type has."""

    @property
    def state(self) -> str:
        """A fingerprint of what it says. Moving within a document does not change it."""
        ignored = ("id", "parent", "signed", *_PLACE, *(() if self.signed else ["author"]))
        values = {each.name: getattr(self, each.name) for each in fields(self) if each.name not in ignored}
        # Empty fields are left out, so that adding a field in a later release changes no fingerprint.
        return digest({name: value for name, value in values.items() if value})

    def place(self) -> Row:
        """The draft's id, with the properties that say where it is in its parent."""
        return {name: getattr(self, name) for name in ("id", *_PLACE)}

    def row(self, utc_offset: int) -> Row:
        """The draft's properties as they are stored. `utc_offset` is the caller's."""
        derived = {
            "metadata": json.dumps(self.metadata, ensure_ascii=False) if self.metadata else None,
            "state": self.state,
            # All that its entities and facts depend on.
            "reading": digest(self.text, self.title, self.headings, self.author, self.occurred_at),
            "live": self.searchable or None,
            "utc_offset": stored_offset(self.occurred_at, utc_offset),
        }
        unstored = {"signed": None, "more": None}
        return in_utc({**vars(self), **derived, **unstored, **self.more})


class InContext(NamedTuple):
    """A record with its neighbours as (id, text), nearest first. Only adjacent ones have their text."""

    record: Record
    parent: str
    first_recorded_at: datetime
    judged: bool
    ended: bool
    said_at: datetime | None
    """The record's `occurred_at`, unless that was read in its text."""
    origin: str | None
    """The turn that a memory was made of."""
    before: list[list[str]]
    after: list[list[str]]


def insert(tx: Transaction, drafts: Sequence[Draft], replacing: Sequence[str]) -> list[str]:
    """Store drafts of one type, and return the ids of those whose entities must be read. Only `Write` may call it."""
    if replacing:
        tx.rows(SNAPSHOT, ids=list(replacing))
    space_of = code_space if drafts[0].type == "code" else fulltext_token
    spaces = f"{space_of(tx.owner, None)} {space_of(tx.owner, tx.scope)}"
    rows = [draft.row(tx.utc_offset) for draft in drafts]
    (row,) = tx.rows(PUT[drafts[0].type], rows=rows, space=spaces)
    if drafts[0].type == "claim":
        tx.rows(ATTACH_CLAIMS, ids=[draft.id for draft in drafts if draft.id not in replacing])
    return list(row["needs_extraction"])


def claim_ids(source: Source, ids: Sequence[str], *, ever: bool = False) -> list[str]:
    """Return the ids of these records' claims: those deleted if and when the record was, or all that it `ever` had."""
    return [id for claims in _claims_by_record(source, ids, ever=ever).values() for id in claims]


def chain(tx: Transaction, runs: Sequence[Sequence[str]]) -> None:
    """Join each run of records with NEXT."""
    if pairs := [pair for run in runs for pair in pairwise(run)]:
        tx.rows(CHAIN, pairs=pairs)


def retract(tx: Transaction, ids: Sequence[str], priority: Priority) -> None:
    """Stop believing these records, and the claims and facts that they state. Nothing is removed."""
    if ids:
        ids = [*ids, *claim_ids(tx, ids)]
        tx.rows(RETRACT, ids=list(ids))
        _take_down(tx, ids, "judge")
        jobs.enqueue(tx, ids, ["index"], priority)


def amend(tx: Transaction, changes: Mapping[str, Mapping[str, Any]]) -> None:
    """Give records new values, by id, keeping their old versions. None removes a value.

    It refuses the `CONTENT` fields, which must be redacted: use `Write.edit`.
    """
    if content := {name for change in changes.values() for name in CONTENT & change.keys()}:
        raise ValueError(f"Change {sorted(content)} with Write.edit, which redacts them.")
    rewrite(tx, changes)


def rewrite(tx: Transaction, changes: Mapping[str, Mapping[str, Any]]) -> None:
    """Like `amend`, for any field. Only `Write` may call it, and erasure, which takes words out and adds none."""
    if not changes:
        return
    changes = _with_claims(tx, changes)
    rows = [{"id": id, **_encoded(change)} for id, change in changes.items()]
    found = tx.rows(AMEND, rows=rows)
    priority = jobs.priority_for(len(rows))
    reworded = {id for id, change in changes.items() if "text" in change or "fact" in change}
    if hidden := [row["id"] for row in found if row["before"] and not row["after"]]:
        _take_down(tx, hidden)
    needs_extraction = [row["id"] for row in found if row["after"] and (not row["before"] or row["id"] in reworded)]
    jobs.enqueue(tx, needs_extraction, ["link"], priority)
    jobs.enqueue(tx, list(changes), ["index"], priority)


def annotate(tx: Transaction, changes: Mapping[str, Mapping[str, Any]]) -> None:
    """Set properties that are only derived from what records say, by id. This makes no new version."""
    if changes:
        tx.rows(ANNOTATE, rows=[{"id": id, **change} for id, change in sorted(changes.items())])


def erase(tx: Transaction, ids: Sequence[str], priority: Priority = "live") -> list[str]:
    """Remove retracted records for good, with their claims, versions and facts, and entities that only they named.

    Return their ids, and those of their claims.
    """
    ids = [*ids, *claim_ids(tx, ids, ever=True)]
    tx.rows(nodes.delete_parts_statement("Record"), ids=list(ids))
    others = [id for row in tx.rows(ERASE, ids=list(ids)) for id in row["others"]]
    jobs.enqueue(tx, others, ["link"], jobs.priority_for(len(others)))
    jobs.enqueue(tx, ids, ["index"], priority)
    return ids


def unlink(tx: Transaction, ids: Sequence[str]) -> None:
    """Withdraw the mentions, facts and aliases that were extracted from these records."""
    tx.rows(UNLINK, ids=list(ids))
    aliases.withdraw_aliases(tx, ids)


def scrub(tx: Transaction, ids: Sequence[str]) -> None:
    """Erase the past of unlinked records that stay, and have them read again."""
    if claims := claim_ids(tx, ids, ever=True):
        erase(tx, claims)
    tx.rows(nodes.delete_parts_statement("Record"), ids=list(ids))
    again = [*ids, *(id for row in tx.rows(SCRUB, ids=list(ids)) for id in row["others"])]
    jobs.enqueue(tx, list(dict.fromkeys(again)), ["link"], jobs.priority_for(len(again)))


def texts_ever(source: Source, ids: Sequence[str]) -> list[str]:
    """Return these records' wordings, past and present."""
    return [row["text"] for row in source.rows(TEXTS_EVER, ids=list(ids))]


def by_id(source: Source, ids: Sequence[str]) -> dict[str, Record]:
    """Return the visible ones, as they were believed to be at the source's moment, deleted or retired or not."""
    return _by_id(source.rows(BY_ID, ids=list(ids)))


def valid_by_id(source: Source, ids: Sequence[str]) -> dict[str, Record]:
    """Like `by_id`, but only those that were believed and valid."""
    return _by_id(source.rows(HOLDING, ids=list(ids)))


def in_context(source: Source, ids: Sequence[str]) -> list[InContext]:
    """Return the searchable ones among these records, each with its neighbours."""
    found = []
    for row in source.rows(IN_CONTEXT, ids=list(ids)):
        row["record"] = to_record(row["record"])
        row["first_recorded_at"] = to_time(row["first_recorded_at"])
        row["said_at"] = row["said_at"] and to_time(row["said_at"])
        found.append(InContext(**row))
    return found


def latest_fingerprints(source: Source, session: str, limit: int) -> set[str]:
    """Return the fingerprints of the last `limit` messages on a session's current branch."""
    return set(source.rows(LATEST_FINGERPRINTS, id=session, limit=limit)[0]["fingerprints"])


def code_space(owner: str, scope: str | None) -> str:
    """Like `space`, for code. In the same space it would crowd out the rest, and be linked to new names."""
    return f"c{fulltext_token(owner, scope)}"


def in_utc(values: Mapping[str, Any]) -> Row:
    """Return the values with every time in UTC, since Neo4j tells equal instants apart by their offsets."""
    return {name: each.astimezone(UTC) if isinstance(each, datetime) else each for name, each in values.items()}


def _claims_by_record(source: Source, ids: Sequence[str], *, ever: bool = False) -> dict[str, list[str]]:
    rows = source.rows(CLAIM_IDS, ids=list(ids), ever=ever) if ids else []
    return {row["id"]: row["claims"] for row in rows}


def _with_claims(tx: Transaction, changes: Mapping[str, Mapping[str, Any]]) -> dict[str, Mapping[str, Any]]:
    """Add the changes that the records' claims follow. One that is reworded or dated anew loses them, and is unread."""
    followed = {*INHERITED, "retracted_at"}
    restated = [id for id, change in changes.items() if "text" in change or "starts_at" in change]
    retract(tx, claim_ids(tx, restated), "live")
    others = [id for id in changes.keys() - restated if not followed.isdisjoint(changes[id])]
    inherited = {
        claim: {name: changes[id][name] for name in followed & changes[id].keys()}
        for id, claims in _claims_by_record(tx, others).items()
        for claim in claims
    }
    return {**inherited, **changes, **{id: {**UNREAD, **changes[id]} for id in restated}}


def _encoded(change: Mapping[str, Any]) -> Row:
    row = in_utc(change)
    if "metadata" in row:
        row["metadata"] = json.dumps(row["metadata"], ensure_ascii=False)
    return row


def _take_down(tx: Transaction, ids: Sequence[str], *steps: StepName) -> None:
    """Unlink records that search no longer finds, and cancel their jobs, with these `steps` too."""
    unlink(tx, ids)
    jobs.cancel(tx, ids, (*_NEEDS_A_LIVE_RECORD, *steps))


def _by_id(rows: Sequence[Row]) -> dict[str, Record]:
    return {record.id: record for record in map(record_from_values, rows[0]["records"])}
