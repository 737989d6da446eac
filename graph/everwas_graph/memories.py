"""Listing memories, their versions, and what has changed."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Literal

from everwas.models.entities import Relation
from everwas.models.memories import Memory
from everwas.models.timeline import Change
from everwas_graph.handles import Reader, Source, visible, within
from everwas_graph.moments import END_OF_TIME, holds, version
from everwas_graph.projections import record_map, relation_map, to_memory, to_time

LIST = f"""
MATCH (s:Scope) USING INDEX s:Scope(owner, scope) WHERE {within("s")}
CALL (s) {{
    MATCH (r:Memory) USING INDEX r:Memory(owner, scope, first_recorded_at)
    WHERE r.owner = $owner AND r.scope = s.scope AND r.first_recorded_at <= $before
      AND (r.first_recorded_at < $before OR [r.sequence, r.id] < $last)
      AND any(v IN [{version("r")}] WHERE
          CASE WHEN $deleted THEN v.retracted_at <= coalesce($known_at, v.retracted_at) AND v.duplicate_of IS NULL
          ELSE {holds("v", archived="$archived")} END AND (NOT $archived OR v.archived_at IS NOT NULL)
          AND ($kind IS NULL OR v.kind = $kind) AND ($category IS NULL OR toLower(v.category) = toLower($category))
          AND (NOT $unsorted OR v.category IS NULL) AND (NOT $open_items OR v.open_item)
          AND all(word IN $words WHERE toLower(v.text) CONTAINS toLower(word)))
    RETURN r ORDER BY r.owner DESC, r.scope DESC, r.first_recorded_at DESC, r.sequence DESC, r.id DESC LIMIT $limit
}}
WITH r ORDER BY r.first_recorded_at DESC, r.sequence DESC, r.id DESC LIMIT $limit
WITH r, {version("r")} AS v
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
    {_MEMORIES} WITH {version("r")} AS v WHERE {holds("v")}
    UNWIND [[v.valid_from, 'began'], [v.valid_to, 'ended']] AS event
    RETURN event, v, null AS f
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


def listed(
    reader: Reader,
    after: tuple[datetime, int, str] | None,
    limit: int,
    *,
    kind: str | None,
    category: str | None,
    unsorted: bool,
    deleted: bool,
    open_items: bool,
    archived: bool,
    words: Sequence[str] = (),
) -> list[tuple[Memory, list[str]]]:
    """The most recently stored first, each with its place in that order."""
    before, *last = after or (END_OF_TIME, 0, "")
    filters = {"kind": kind, "category": category, "unsorted": unsorted, "deleted": deleted, "open_items": open_items}
    rows = reader.rows(LIST, before=before, last=last, limit=limit, archived=archived, words=list(words), **filters)
    return [(to_memory(row["memory"]), row["key"]) for row in rows]


def current(reader: Reader, until: datetime, limit: int) -> Iterator[list[Memory]]:
    """In pages, the memories of one scope that hold and were stored by then, oldest first."""
    since, after = datetime.min.replace(tzinfo=UTC), ""
    while rows := reader.rows(CURRENT, since=since, after=after, until=until, limit=limit):
        yield [to_memory(row["memory"]) for row in rows]
        since, after = to_time(rows[-1]["at"]), rows[-1]["memory"]["id"]


def weakeners(source: Source, ids: Sequence[str]) -> dict[str, list[str]]:
    """For those that are not deleted, a mark of each thing that has ever weakened them."""
    return {row["id"]: row["marks"] for row in source.rows(WEAKENERS, ids=list(ids))}


def versions(reader: Reader, id: str) -> list[Memory]:
    return [to_memory(row["memory"]) for row in reader.rows(VERSIONS, id=id)]


def changes(
    reader: Reader,
    axis: Literal["valid", "recorded"],
    since: datetime,
    until: datetime,
    last: Sequence[str],
    limit: int,
) -> list[tuple[Change, list[str]]]:
    """Oldest first, each with its place in that order. Of those at `since`, only those after `last` are listed."""
    found = []
    for row in reader.rows(CHANGES[axis], since=since, until=until, last=list(last), limit=limit):
        memory, fact = row["memory"] and to_memory(row["memory"]), row["fact"] and Relation(**row["fact"])
        found.append((Change(at=row["at"], event=row["event"], memory=memory, fact=fact), [row["at"], *row["rest"]]))
    return found
