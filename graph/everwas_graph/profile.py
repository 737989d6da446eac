"""Finds the claims of memories that hold about a person, a name or the work.

Each statement seeks by whom a claim is about, so it reads nothing that was said of others. `open_item` is in every
index, as the claims of chunks lack it, and so stay out.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from pydantic import BaseModel, Json, JsonValue

from everwas.models.claims import LASTING, Standing, Subject, Topic
from everwas_graph.cypher import holds, turn_of_origin
from everwas_graph.handles import Reader, within

_SURE_FROM = 0.5
_IMPORTANT_FROM = 3


def _seek(field: str, condition: str) -> str:
    return f"""MATCH (c:Record) USING INDEX c:Record(owner, open_item, {field}, scope)
    WHERE {within("c")} AND c.open_item = false AND {condition} RETURN c"""


# Topics take turns, so that one with many claims cannot crowd out the others.
_RANKED = f"""
WITH c WHERE c.standing IN $standings AND coalesce(c.kind, '') <> 'hypothesis' AND {holds("c")}
WITH c, CASE WHEN c.claim_of IS NULL THEN c ELSE head([(whole)-[:HAS_CLAIM]->(c) | whole]) END AS m
WHERE {holds("m")} AND NOT m.open_item AND m.confidence >= {_SURE_FROM}
  AND m.weakened IS NULL AND coalesce(m.feedback, 0) >= 0
  AND all(tag IN $tags WHERE tag IN m.tags) AND all(words IN $metadata_has WHERE m.metadata CONTAINS words)
WITH c, m ORDER BY m.importance DESC, coalesce(m.confirmed, false) DESC, c.valid_from DESC, c.id
WITH CASE WHEN m.pinned THEN 0 WHEN c.standing = 'event' THEN 2 ELSE 1 END AS tier, c.topic AS topic,
     collect([c, m])[..$limit] AS found
UNWIND range(0, size(found) - 1) AS place
WITH tier, place, found[place][0] AS c, found[place][1] AS m
ORDER BY tier, place, m.importance DESC, c.valid_from DESC, c.id LIMIT $limit
RETURN c {{
    .id, .text, .standing, .topic, .subject, valid_from: toString(c.valid_from), source: m.id, author: m.author,
    said_at: toString(coalesce(m.said_at, m.first_recorded_at)), utc_offset: m.utc_offset, scope: m.scope,
    tags: coalesce(m.tags, []), metadata: coalesce(m.metadata, '{{}}'), pinned: coalesce(m.pinned, false),
    session: m.session, learned_in: m.learned_in, turn: {turn_of_origin("m")}
}} AS claim
"""

ABOUT = f"""
CALL () {{
    {_seek("author, subject", "c.author IN $names AND c.subject IN ['me', 'user']")}
    UNION
    {_seek("subject_name", "c.subject_name IN $names")}
}}
WITH c WHERE c.session IS NULL OR c.importance >= {_IMPORTANT_FROM} OR c.pinned OR c.confirmed
{_RANKED}
"""

ABOUT_WORK = f"""
CALL () {{ {_seek("subject, standing", "c.subject = 'work' AND c.standing IN $standings")} }}
{_RANKED}
"""


class CurrentClaim(BaseModel):
    """A claim that holds, with some fields of its memory, whose id is `source`."""

    id: str
    text: str
    standing: Standing
    topic: Topic
    subject: Subject
    valid_from: datetime
    source: str
    author: str
    said_at: datetime
    utc_offset: int | None
    scope: str
    tags: list[str]
    metadata: Json[dict[str, JsonValue]]
    pinned: bool
    session: str | None
    learned_in: str | None
    turn: str | None


@dataclass(frozen=True)
class ClaimFilter:
    """Which claims are wanted, and how many."""

    limit: int
    standings: Collection[Standing] = LASTING
    tags: Sequence[str] = ()
    metadata_has: Sequence[str] = ()
    """Pieces of text that the metadata, as JSON, must contain."""


def claims_about(reader: Reader, names: Collection[str], only: ClaimFilter) -> list[CurrentClaim]:
    """Return what authors with these names said of themselves, and what anyone said of these names, best first.

    Left out are guesses, duplicates, memories that are weakened or voted down, and unimportant ones from sessions.
    """
    return _find(reader, ABOUT, only, names=sorted(names))


def claims_about_work(reader: Reader, only: ClaimFilter) -> list[CurrentClaim]:
    """Like `claims_about`, for the project that all authors share."""
    return _find(reader, ABOUT_WORK, only)


def _find(reader: Reader, statement: str, only: ClaimFilter, **more: object) -> list[CurrentClaim]:
    lists = {"standings": sorted(only.standings), "tags": list(only.tags), "metadata_has": list(only.metadata_has)}
    return [CurrentClaim(**row["claim"]) for row in reader.rows(statement, limit=only.limit, **lists, **more)]
