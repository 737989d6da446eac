"""Neo4j's own text index. It finds earlier mentions of a new name, and stands in while Qdrant is down."""

from collections.abc import Sequence

from everwas_graph.handles import Reader, space, visible
from everwas_graph.moments import holds, record_holds

_MAX_CLAUSES = 400

SEARCH = f"""
CALL db.index.fulltext.queryNodes('everwas_record_text', $query, {{limit: 2000}}) YIELD node AS r, score
WHERE r.owner = $owner AND {visible("r")} AND r.searchable AND {record_holds("r")}
RETURN r.id AS id, score LIMIT $limit
"""

EARLIER = f"""
CALL db.index.fulltext.queryNodes('everwas_earlier_text', $query, {{limit: 2000}}) YIELD node AS v, score
WHERE v.owner = $owner AND {visible("v")} AND {holds("v")} AND EXISTS {{ (r)-[:WAS]->(v) WHERE r.text <> v.text }}
RETURN v.id AS id, score LIMIT $limit
"""


def any_phrase(spaces: Sequence[str], phrases: Sequence[str]) -> str:
    """A Lucene query. Inside quotes only a quote and a backslash have a meaning, so those are dropped."""
    quoted = " ".join('"' + phrase.replace("\\", " ").replace('"', " ") + '"' for phrase in phrases)
    return f"+text:({quoted}) +space:({' '.join(spaces)})"


def search(reader: Reader, words: Sequence[str], limit: int, *, earlier: bool = False) -> dict[str, float]:
    """The scores, by record id, of records that hold any of the words. Best first, unfiltered.

    With `earlier`, of records that held them at the moment but have been reworded since.
    """
    if not words:
        return {}
    owner, scopes = reader.selection.owner, reader.selection.scopes or ()
    spaces = [space(owner, scope) for scope in scopes] if 0 < len(scopes) <= _MAX_CLAUSES else [space(owner)]
    rows = reader.rows(EARLIER if earlier else SEARCH, query=any_phrase(spaces, words[:_MAX_CLAUSES]), limit=limit)
    return {row["id"]: row["score"] for row in rows}
