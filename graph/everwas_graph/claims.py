"""Reads the claims of records, with their validity.

A memory that makes one claim is that claim. A memory that makes several, and a chunk of a dated document, has a hidden
record of the type `claim` for each. A turn's claims are the memories that were derived from it.

`superseded_by` and `duplicate_of` always name a memory or a chunk. If one claim of that is meant, `successor_claim` or
`repeated_claim` has its id.
"""

from collections import defaultdict
from collections.abc import Sequence

from everwas.models.memories import Memory
from everwas.models.records import Record, StoredClaim
from everwas_graph.cypher import believed, ended, learned_in, version_at
from everwas_graph.database import Row
from everwas_graph.handles import Source, visible
from everwas_graph.verdicts import CONSOLIDATED

_MOST_REPLACED = 5


def _has_claims(node: str) -> str:
    return f"""EXISTS {{
        MATCH ({node})-[:HAS_CLAIM]->(part) WHERE any(state IN [{version_at("part")}] WHERE {believed("state")})
    }}"""


def _is_consolidated(node: str, version: str) -> str:
    """A condition: it has ended only in that another memory now says the same."""
    return f"""EXISTS {{
        MATCH ({node})<-[:HAS_CLAIM*0..1]-()<-[made:DERIVED_FROM]-(merged)
        WHERE made.about = '{CONSOLIDATED}' AND {believed("made")} AND merged.id = {version}.superseded_by
    }}"""


def _dated(version: str) -> str:
    return f"""{version} {{
        .id, .text, record: coalesce({version}.claim_of, {version}.id),
        valid_from: toString({version}.valid_from), valid_to: toString({version}.valid_to)
    }}"""


# From `id`, the node `c` of a claim, and its `span`. A duplicate holds when the first to say it does, and no claim
# outlasts its memory.
_DESCRIBE = f"""
WITH id, span, c, {version_at("c")} AS v WHERE v IS NOT NULL AND {believed("v")}
OPTIONAL MATCH (c)<-[:HAS_CLAIM]-(holder:Memory)
OPTIONAL MATCH (repeated:Record {{owner: $owner, id: coalesce(v.repeated_claim, v.duplicate_of)}})
WITH id, span, c, v, {version_at("holder")} AS whole, coalesce({version_at("repeated")}, v) AS first,
     coalesce(repeated, c) AS origin
WITH id, span, c, v, first, origin,
     CASE WHEN whole.valid_to < first.valid_to OR (first.valid_to IS NULL AND whole.valid_to IS NOT NULL)
     THEN whole ELSE first END AS ending, coalesce(first.claim_of, first.id) AS shown
OPTIONAL MATCH (next:Record {{owner: $owner, id: coalesce(ending.successor_claim, ending.superseded_by)}})
WITH id, span, c, v, first, ending, shown, {version_at("next")} AS successor,
     {_is_consolidated("origin", "ending")} AS consolidated
RETURN id, consolidated, v {{
    .id, .text, .author, .kind, record: coalesce(v.claim_of, v.id), start: span[0], end: span[1],
    standing: coalesce(v.standing, c.standing), topic: coalesce(v.topic, c.topic),
    subject: coalesce(v.subject, c.subject), subject_name: coalesce(v.subject_name, c.subject_name),
    valid_from: toString(first.valid_from), valid_to: toString(ending.valid_to), ended: {ended("ending")},
    reason: ending.reason, successor: {_dated("successor")},
    replaced: COLLECT {{
        CALL (shown) {{
            MATCH (o:Memory {{owner: $owner, superseded_by: shown}}) USING INDEX o:Memory(owner, superseded_by)
            WHERE o.standing IS NOT NULL OR NOT {_has_claims("o")} RETURN o
            UNION ALL
            MATCH (o:Claim {{owner: $owner, superseded_by: shown}}) USING INDEX o:Claim(owner, superseded_by) RETURN o
        }}
        WITH o, {version_at("o")} AS old
        WHERE {believed("old")} AND old.duplicate_of IS NULL AND old.valid_from < old.valid_to
          AND coalesce(old.successor_claim, old.superseded_by) IN [first.id, shown]
          AND NOT {_is_consolidated("o", "old")}
        RETURN {_dated("old")} ORDER BY old.valid_to DESC, old.id LIMIT {_MOST_REPLACED}
    }}
}} AS claim
"""

# No edge crosses scopes, so a personal memory names its turn in `source_id`, and has the span itself.
_OWN = f"""
    MATCH (r)-[:HAS_CLAIM]->(c) RETURN c, [c.start, c.end] AS span
    UNION ALL
    WITH r WHERE r:Memory AND NOT {_has_claims("r")} RETURN r AS c, [0, size(({version_at("r")}).text)] AS span
    UNION ALL
    MATCH (r:Message)<-[t:DERIVED_FROM]-(c)
    WHERE t.by <> 'user' AND {believed("t")} AND NOT coalesce(c.open_item, false)
    WITH t, c, substring(r.text, coalesce(t.span[0], 0), coalesce(t.span[1] - t.span[0], size(r.text))) AS words
    WITH t, c, [(c)-[:HAS_CLAIM]->(part) WHERE part.retracted_at IS NULL | part] AS parts, toLower(words) AS words
    WITH t, c, parts, [part IN parts WHERE words CONTAINS toLower(substring(c.text, part.start, part.end - part.start))
                                        OR toLower(part.text) CONTAINS words] AS said
    UNWIND CASE said WHEN [] THEN [c] ELSE said END AS claim
    RETURN claim AS c, t.span AS span
    UNION ALL
    WITH r WHERE r:Message
    MATCH (c:Memory {{owner: $owner, source_id: r.id}}) USING INDEX c:Memory(owner, source_id)
    WHERE c.learned_in = r.scope AND {visible("c")}
    RETURN c, [c.start, c.end] AS span
"""

# A summary is never judged, but it retells its session's memories. These are the ones that may have ended.
_BEHIND_SUMMARY = f"""
    MATCH (r)<-[:YIELDED]-(s) WHERE r.kind = 'session_summary'
    {learned_in("s")}
    MATCH (first:Record {{owner: $owner, id: coalesce(y.repeated_claim, y.duplicate_of, y.id)}})
    WHERE {visible("y")} AND y.kind <> 'session_summary' AND first.valid_to IS NOT NULL
    RETURN DISTINCT y AS c, null AS span
"""

_EACH = f"UNWIND $ids AS id MATCH (r:Record {{owner: $owner, id: id}}) WHERE {visible('r')}"
CLAIMS_OF = f"{_EACH} CALL (r) {{ {_OWN} }} {_DESCRIBE}"
CLAIMS_IN_HITS = f"{_EACH} CALL (r) {{ {_OWN} UNION ALL {_BEHIND_SUMMARY} }} {_DESCRIBE}"


def claims_of(source: Source, ids: Sequence[str]) -> dict[str, list[StoredClaim]]:
    """Return the claims of memories, messages and chunks at the source's moment, by record, in the order of its text.

    Those that have ended are among them. A record with none is left out.
    """
    return by_record(source.rows(CLAIMS_OF, ids=list(dict.fromkeys(ids))) if ids else [])


def by_record(rows: Sequence[Row]) -> dict[str, list[StoredClaim]]:
    """Read the rows of `CLAIMS_OF`."""
    found = defaultdict[str, list[StoredClaim]](list)
    for row in rows:
        # A turn has the consolidated memory's claim in place of this one.
        if not row["consolidated"] or row["claim"]["record"] == row["id"]:
            found[row["id"]].append(StoredClaim(**row["claim"]))
    return {id: sorted(claims, key=lambda each: (each.start or 0, each.id)) for id, claims in found.items()}


def as_memories(source: Source, records: Sequence[Record]) -> list[Memory]:
    """Return memories as the API shows them: with their claims, if they make several."""
    found = claims_of(source, [each.id for each in records if not each.standing and each.kind != "session_summary"])
    return [
        Memory(**dict(each) | {"claims": [claim for claim in found.get(each.id, ()) if claim.id != each.id]})
        for each in records
    ]
