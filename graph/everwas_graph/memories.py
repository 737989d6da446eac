"""Memories: listing them, their versions, their categories, and their use and feedback."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from everwas.models.entities import Relation
from everwas.models.memories import Category, Memory
from everwas.models.timeline import Change
from everwas_graph import records
from everwas_graph.cypher import (
    END_OF_TIME,
    holds,
    projection,
    record_map,
    relation_map,
    to_memory,
    to_record,
    to_time,
    version_at,
)
from everwas_graph.database import Database, Run
from everwas_graph.handles import Reader, Source, Transaction, visible, within

# Listing memories, their versions, and what has changed

LIST = f"""
MATCH (s:Scope) USING INDEX s:Scope(owner, scope) WHERE {within("s")}
CALL (s) {{
    MATCH (r:Memory) USING INDEX r:Memory(owner, scope, first_recorded_at)
    WHERE r.owner = $owner AND r.scope = s.scope AND r.first_recorded_at <= $before
      AND (r.first_recorded_at < $before OR [r.sequence, r.id] < $last)
      AND any(v IN [{version_at("r")}] WHERE
          CASE WHEN $deleted THEN v.retracted_at <= coalesce($known_at, v.retracted_at) AND v.duplicate_of IS NULL
          ELSE {holds("v", archived="$archived")} END AND (NOT $archived OR v.archived_at IS NOT NULL)
          AND ($kind IS NULL OR v.kind = $kind) AND ($category IS NULL OR toLower(v.category) = toLower($category))
          AND (NOT $unsorted OR v.category IS NULL) AND (NOT $open_items OR v.open_item)
          AND all(word IN $words WHERE toLower(v.text) CONTAINS toLower(word)))
    RETURN r ORDER BY r.owner DESC, r.scope DESC, r.first_recorded_at DESC, r.sequence DESC, r.id DESC LIMIT $limit
}}
WITH r ORDER BY r.first_recorded_at DESC, r.sequence DESC, r.id DESC LIMIT $limit
WITH r, {version_at("r")} AS v
RETURN {record_map("v")} AS memory, [toString(r.first_recorded_at), toString(r.sequence), r.id] AS key
"""

CURRENT = f"""
MATCH (r:Memory) USING INDEX r:Memory(owner, scope, first_recorded_at)
WHERE r.owner = $owner AND r.scope = $first_scope AND r.first_recorded_at >= $since
  AND (r.first_recorded_at > $since OR r.id > $after) AND r.first_recorded_at <= $until AND {holds("r")}
WITH r ORDER BY r.owner, r.scope, r.first_recorded_at, r.id LIMIT $limit
RETURN {record_map("r")} AS memory, toString(r.first_recorded_at) AS at
"""

WEAKENERS = """
UNWIND $ids AS id MATCH (r:Record {owner: $owner, id: id}) WHERE r.retracted_at IS NULL
RETURN id, coalesce(r.weakened_by, []) AS marks
"""

VERSIONS = f"""
MATCH (r:Memory:Record {{owner: $owner, id: $id}}) WHERE {visible("r")}
MATCH (r)-[:WAS*0..1]->(v)
RETURN {record_map("v")} AS memory ORDER BY v.version
"""

_MEMORIES = f"""
MATCH (r:Memory) USING INDEX r:Memory(owner, scope, first_recorded_at)
WHERE {within("r")} AND r.first_recorded_at IS NOT NULL
"""
_FACTS = f"MATCH ()-[f:FACT]->() USING INDEX f:FACT(owner, scope) WHERE {within('f')}"
_PAGE = f"""
WITH event[0] AS at, event[1] AS event, v, f WHERE $since <= at < $until
WITH at, event, v, f, [CASE event WHEN 'ended' THEN '0' WHEN 'deleted' THEN '2' ELSE '1' END,
                       coalesce(v.id, f.id), toString(coalesce(v.version, f.version))] AS rest
WHERE at > $since OR rest > $last
WITH at, event, v, f, rest ORDER BY at, rest LIMIT $limit
RETURN toString(at) AS at, event, rest, CASE WHEN v IS NOT NULL THEN {record_map("v")} END AS memory,
       CASE WHEN f IS NOT NULL THEN {relation_map("f")} END AS fact
"""

CHANGES = {
    "valid": f"""
CALL () {{
    {_MEMORIES} WITH {version_at("r")} AS v WHERE {holds("v")}
    UNWIND [[v.valid_from, 'began'], [v.valid_to, 'ended']] AS event
    RETURN event, v, null AS f
    UNION ALL
    {_MEMORIES} MATCH (r)-[:HAS_CLAIM]->(c) WITH {version_at("r")} AS whole, {version_at("c")} AS v
    WHERE {holds("whole")} AND {holds("v")} AND coalesce(v.valid_to < whole.valid_to, true)
    RETURN [v.valid_to, 'ended'] AS event, v, null AS f
    UNION ALL
    {_FACTS} AND {holds("f")}
    UNWIND [[f.valid_from, 'began'], [f.valid_to, 'ended']] AS event
    RETURN event, null AS v, f
}} {_PAGE}""",
    "recorded": f"""
CALL () {{
    {_MEMORIES} MATCH (r)-[:WAS*0..1]->(v)
    WHERE v.duplicate_of IS NULL AND coalesce(v.recorded_at <= v.retracted_at, true)
    WITH v, v = r OR NOT v.retracted_at IN [(r)-[:WAS*0..1]->(next) | next.recorded_at] AS last
    UNWIND [[v.recorded_at, CASE v.version WHEN 1 THEN 'added' ELSE 'revised' END],
            [CASE WHEN last THEN v.retracted_at END, 'deleted']] AS event
    RETURN event, v, null AS f
    UNION ALL
    {_FACTS}
    WITH f, NOT EXISTS {{
        MATCH ()-[next:FACT {{owner: $owner, source: f.source}}]->()
        WHERE next.id = f.id AND next.recorded_at = f.retracted_at
    }} AS last
    UNWIND [[f.recorded_at, CASE f.version WHEN 1 THEN 'added' ELSE 'revised' END],
            [CASE WHEN last THEN f.retracted_at END, 'deleted']] AS event
    RETURN event, null AS v, f
}} {_PAGE}""",
}


class MemoryFilter(NamedTuple):
    """Which memories to list. With `deleted` or `archived`, only those that can be restored."""

    kind: str | None = None
    category: str | None = None
    unsorted: bool = False
    deleted: bool = False
    open_items: bool = False
    archived: bool = False
    words: Sequence[str] = ()
    """Words that the text has, in any case."""


def list_memories(
    reader: Reader, after: tuple[datetime, int, str] | None, limit: int, only: MemoryFilter
) -> list[tuple[Memory, list[str]]]:
    """Return a page of memories, the most recently stored first, each with its place in that order."""
    before, *last = after or (END_OF_TIME, 0, "")
    rows = reader.rows(LIST, before=before, last=last, limit=limit, **only._asdict())
    return [(to_memory(row["memory"]), row["key"]) for row in rows]


def current(reader: Reader, until: datetime, limit: int) -> Iterator[list[Memory]]:
    """Yield, in pages, the memories of one scope that hold and were stored by then, oldest first."""
    since = datetime.min.replace(tzinfo=UTC)
    after = ""
    while rows := reader.rows(CURRENT, since=since, after=after, until=until, limit=limit):
        yield [to_memory(row["memory"]) for row in rows]
        since = to_time(rows[-1]["at"])
        after = rows[-1]["memory"]["id"]


def weakeners(source: Source, ids: Sequence[str]) -> dict[str, list[str]]:
    """Return, for those that are not deleted, a mark of each thing that has ever weakened them."""
    return {row["id"]: row["marks"] for row in source.rows(WEAKENERS, ids=list(ids))}


def versions(reader: Reader, id: str) -> list[Memory]:
    """Return every version of a memory, oldest first."""
    return [to_memory(row["memory"]) for row in reader.rows(VERSIONS, id=id)]


def list_changes(
    reader: Reader,
    axis: Literal["valid", "recorded"],
    since: datetime,
    until: datetime,
    last: Sequence[str],
    limit: int,
) -> list[tuple[Change, list[str]]]:
    """List changes, oldest first, each with its place in that order. Of those at `since`, only those after `last`."""
    found = []
    rows = reader.rows(CHANGES[axis], since=since, until=until, last=list(last), limit=limit)
    changed = [row["memory"] and to_record(row["memory"]) for row in rows]
    whole_ids = [each.claim_of for each in changed if each and each.claim_of]
    wholes = records.by_id(reader, whole_ids) if whole_ids else {}
    for row, record in zip(rows, changed, strict=True):
        claim = record if record and record.claim_of else None
        memory = record and Memory(**dict(wholes[record.claim_of] if record.claim_of else record))
        fact = row["fact"] and Relation(**row["fact"])
        change = Change(at=row["at"], event=row["event"], memory=memory, claim=claim, fact=fact)
        found.append((change, [row["at"], *row["rest"]]))
    return found


# Categories. A memory names its own in a property, so that its versions keep it.

_MEMBERS = (
    "MATCH (r:Memory {owner: $owner, scope: c.scope, category: c.name}) USING INDEX r:Memory(owner, scope, category)"
)
_CATEGORY = projection("c", Category, memories=f"COUNT {{ {_MEMBERS} WHERE {holds('r')} }}")
_IN_SCOPE = f"MATCH (c:Category) USING INDEX c:Category(owner, scope) WHERE {within('c')} AND c.retracted_at IS NULL"
_ANY = f"MATCH (c:Category {{owner: $owner, id: $id}}) WHERE {visible('c')}"
_ONE = f"{_ANY} AND c.retracted_at IS NULL"

PUT_CATEGORY = "MERGE (c:Category {owner: $owner, id: $id}) SET c += $fields, c.scope = $scope"
GET_CATEGORY = f"{_ANY} AND ($deleted OR c.retracted_at IS NULL) RETURN {_CATEGORY} AS category"
DELETE_CATEGORY = f"{_ONE} SET c.retracted_at = $now"
DESCRIPTIONS = f"{_IN_SCOPE} RETURN c.name AS name, c.description AS description ORDER BY name"
MEMBERS = f"{_ONE} {_MEMBERS} RETURN collect(r.id) AS ids"

# Its members are those whose last version before the deletion names it.
RESTORE_CATEGORY = f"""
{_ANY} AND c.retracted_at IS NOT NULL
WITH c, c.retracted_at AS deleted
REMOVE c.retracted_at
WITH c, deleted
MATCH (r:Memory) USING INDEX r:Memory(owner, scope, first_recorded_at)
WHERE r.owner = $owner AND r.scope = $scope AND r.first_recorded_at < deleted
  AND r.recorded_at >= deleted AND r.sorted_by_hand IS NULL
WITH c, r, head(COLLECT {{
    MATCH (r)-[:WAS]->(v) WHERE v.recorded_at < deleted RETURN v ORDER BY v.version DESC LIMIT 1
}}) AS was
WHERE was.category = c.name
RETURN r.id AS id, was.sorted_by_hand AS by_hand
"""

LIST_CATEGORIES = f"""
{_IN_SCOPE} AND ($after IS NULL OR [c.scope, c.name] > $after)
WITH c ORDER BY c.scope, c.name LIMIT $limit
RETURN {_CATEGORY} AS category
"""

RELEASE_FOR_SORTING = """
MATCH (r:Memory) USING INDEX r:Memory(owner, scope, first_recorded_at)
WHERE r.owner = $owner AND r.scope = $scope AND r.first_recorded_at IS NOT NULL AND r.live
  AND CASE $which WHEN 'unsorted' THEN r.category IS NULL WHEN 'automatic' THEN r.sorted_by_hand IS NULL ELSE true END
FOREACH (_ IN CASE WHEN r.sorted_by_hand THEN [1] ELSE [] END | REMOVE r.sorted_by_hand)
RETURN collect(r.id) AS ids
"""

SORTABLE = """
UNWIND $ids AS id
MATCH (r:Record {owner: $owner, id: id}) WHERE r.live AND r.sorted_by_hand IS NULL
RETURN id, r.text AS text, r.category AS category
"""


class Sortable(NamedTuple):
    text: str
    category: str | None


def put_category(tx: Transaction, id: str, fields: dict[str, str | None]) -> None:
    tx.rows(PUT_CATEGORY, id=id, fields=fields)


def get_category(source: Source, id: str, *, deleted: bool = False) -> Category | None:
    """Return a category. With `deleted`, even one that has been deleted."""
    return next((Category(**row["category"]) for row in source.rows(GET_CATEGORY, id=id, deleted=deleted)), None)


def delete_category(tx: Transaction, id: str) -> None:
    tx.rows(DELETE_CATEGORY, id=id)


def restore_category(tx: Transaction, id: str) -> dict[str, bool | None]:
    """Undo a deletion. Return its former members that nobody has placed since, each with its `sorted_by_hand`."""
    return {row["id"]: row["by_hand"] for row in tx.rows(RESTORE_CATEGORY, id=id)}


def list_categories(source: Source, after: list[str] | None, limit: int) -> list[Category]:
    return [Category(**row["category"]) for row in source.rows(LIST_CATEGORIES, after=after, limit=limit)]


def category_descriptions(source: Source) -> dict[str, str]:
    """Return the descriptions of one scope's categories, by name."""
    return {row["name"]: row["description"] for row in source.rows(DESCRIPTIONS)}


def category_members(tx: Transaction, id: str) -> list[str]:
    """Return the ids of a category's memories, deleted ones included."""
    return list(tx.rows(MEMBERS, id=id)[0]["ids"])


def release_for_sorting(tx: Transaction, which: str) -> list[str]:
    """Return the ids of the `unsorted` or `automatic` memories, or of `all`, and forget any choice made by hand."""
    return list(tx.rows(RELEASE_FOR_SORTING, which=which)[0]["ids"])


def sortable(source: Source, ids: Sequence[str]) -> dict[str, Sortable]:
    """Return those of the memories whose category nobody has chosen, by id."""
    return {row["id"]: Sortable(row["text"], row["category"]) for row in source.rows(SORTABLE, ids=list(ids))}


# Use and feedback. Neither makes a new version of a record.

COUNT_USES = """
UNWIND $uses AS use
MATCH (r:Record {owner: use[0], id: use[1]})
SET r.access_count = r.access_count + use[2], r.used_at = datetime({epochMillis: timestamp()}),
    r.half_life = coalesce(r.half_life, $half_life) + $gain * use[2]
"""

# A key that has been erased meanwhile leaves nothing behind.
KEEP_SEARCHES = """
UNWIND $searches AS search
MATCH (:Key {id: search.key})
MERGE (s:Search {owner: search.owner, id: search.id}) SET s += search
"""

SWEEP_SEARCHES = """
MATCH (s:Search) USING INDEX s:Search(asked_at) WHERE s.asked_at < datetime.realtime() - duration({days: 1})
WITH s LIMIT 10000 DELETE s
"""

SEARCH = "MATCH (s:Search {owner: $owner, id: $id}) RETURN s.hits AS hits"

LAST_SEARCH = """
MATCH (s:Search) USING INDEX s:Search(owner, key, asked_at)
WHERE s.owner = $owner AND s.key = $key AND s.asked_at IS NOT NULL
RETURN s.hits AS hits ORDER BY s.owner DESC, s.key DESC, s.asked_at DESC LIMIT 1
"""

VOTERS = "UNWIND $ids AS id MATCH (r:Record {owner: $owner, id: id}) RETURN id, coalesce(r.voters, []) AS voters"


class Search(NamedTuple):
    """What feedback needs to know of a search. Its query is not kept."""

    owner: str
    id: str
    key: str
    hits: list[str]
    asked_at: datetime


class UsageStore:
    """Stores uses and searches. It writes for all owners at once, so no request is given it."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def write(
        self, uses: Mapping[tuple[str, str], int], searches: Sequence[Search], *, half_life: float, gain: float
    ) -> None:
        """Store both. `uses` is by owner and id, and each adds `gain` to a half-life that starts at `half_life`."""

        def work(run: Run) -> None:
            counts = [[*key, count] for key, count in sorted(uses.items())]
            run(COUNT_USES, {"uses": counts, "half_life": half_life, "gain": gain})
            run(KEEP_SEARCHES, {"searches": [each._asdict() for each in sorted(searches)]})
            run(SWEEP_SEARCHES, {})

        self._database.transaction(work)


def search_hits(reader: Reader, search: str | None, key: str) -> list[str] | None:
    """Return the ids that a search found, or with None those of the key's last search."""
    return next((row["hits"] for row in reader.rows(SEARCH if search else LAST_SEARCH, id=search, key=key)), None)


def voters(source: Source, ids: Sequence[str]) -> dict[str, list[str]]:
    """Return, for each record, the marks that its latest votes have left."""
    return {row["id"]: row["voters"] for row in source.rows(VOTERS, ids=list(ids))}
