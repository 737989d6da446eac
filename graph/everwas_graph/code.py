"""Repositories, their files and their chunks. They mirror a folder, so what is replaced is removed."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from everwas.models.code import CodeFile, FileState, Folder
from everwas.selection import Access
from everwas_graph import jobs, records, search
from everwas_graph.database import Database, Row
from everwas_graph.handles import Reader, Source, Tenant, Transaction, visible, within
from everwas_graph.jobs import FAILED_AFTER
from everwas_graph.records import Draft

_MAX_WORDS = 400

PUT_REPOSITORY = """
MERGE (p:Repository {owner: $owner, id: $id})
SET p += $options, p.scope = $scope, p.name = $name,
    p.indexed_at = CASE WHEN $complete THEN $now ELSE p.indexed_at END
"""

_STATUS = f"""
CALL (p) {{
    MATCH (p)-[:HOLDS]->(f) WHERE f.state = 'indexed'
    RETURN count(f) AS files, sum(COUNT {{ (f)-[:HAS_CHUNK]->() }}) AS chunks
}}
CALL (p) {{
    MATCH (j:Job {{owner: $owner, scope: p.scope}}) USING INDEX j:Job(owner, scope) WHERE j.step = 'index'
    MATCH (r:Record {{owner: $owner, id: j.record}}) USING INDEX r:Record(owner, id)
    WHERE r.type = 'code' AND r.collection = p.name
    RETURN count(j) AS jobs, count(CASE WHEN j.attempts >= {FAILED_AFTER} THEN 1 END) AS failed
}}
RETURN p.id AS id, p.scope AS scope, p.name AS name, files, chunks, jobs - failed AS pending, failed,
       toString(p.indexed_at) AS indexed_at,
       p {{.include, .exclude, .max_file_bytes, .max_chunk_characters}} AS options
ORDER BY scope, name
"""

REPOSITORY = f"MATCH (p:Repository {{owner: $owner, id: $id}}) WHERE {visible('p')} {_STATUS}"

REPOSITORIES = f"""
MATCH (p:Repository) USING INDEX p:Repository(owner, scope)
WHERE {within("p")} AND ($after IS NULL OR [p.scope, p.name] > $after)
WITH p ORDER BY p.scope, p.name LIMIT $limit
{_STATUS}
"""

FILES = f"""
MATCH (f:File) USING INDEX f:File(owner, repository, path)
WHERE f.owner = $owner AND f.repository = $id AND f.path > coalesce($after[0], '') AND {visible("f")}
RETURN f.path AS path, f.state AS state, f.checksum AS checksum ORDER BY path LIMIT $limit
"""

_EACH = """
UNWIND $paths AS path
MATCH (f:File {owner: $owner, repository: $id, path: path}) USING INDEX f:File(owner, repository, path)
"""

CHUNK_IDS = f"{_EACH} MATCH (f)-[:HAS_CHUNK]->(r) RETURN collect(r.id) AS ids"

PUT_FILES = """
MATCH (p:Repository {owner: $owner, id: $id})
UNWIND $rows AS row
MERGE (f:File {owner: $owner, repository: $id, path: row.path})
ON CREATE SET f.scope = $scope
SET f += row
MERGE (p)-[:HOLDS]->(f)
"""

PLACE_CHUNKS = """
UNWIND $rows AS row
MATCH (r:Record {owner: $owner, id: row.id})
MATCH (f:File {owner: $owner, repository: $id, path: row.path}) USING INDEX f:File(owner, repository, path)
SET r += row.place
MERGE (f)-[:HAS_CHUNK]->(r)
"""

# A file that was searchable leaves its name behind, by which memories that still name it are flagged.
DELETE_FILES = f"""
{_EACH}
WITH f, f.state = 'skipped' AS forgotten
SET f.state = 'deleted', f.checksum = null, f.kin = null
WITH f WHERE forgotten
DETACH DELETE f
"""

DROP_FILES = f"{_EACH} DETACH DELETE f"

DROP_REPOSITORY = "MATCH (p:Repository {owner: $owner, id: $id}) DETACH DELETE p"

_KNOWN = "MATCH (p:Repository)-[:HOLDS]->(f) RETURN [p.name, f.path, f.state]"

LOOK_UP = f"""
UNWIND $wanted AS each
WITH each WHERE ($scopes IS NULL OR each[0] IN $scopes)
RETURN each, COLLECT {{
    MATCH (f:File {{owner: $owner, scope: each[0], name: each[1]}}) USING INDEX f:File(owner, scope, name) {_KNOWN}
}} AS namesakes, COLLECT {{
    MATCH (f:File {{owner: $owner, scope: each[0], kin: each[2]}}) USING INDEX f:File(owner, scope, kin)
    WITH f LIMIT 200 {_KNOWN}
}} AS neighbours
"""

PUT_FOLDER = "MERGE (f:Folder {id: $id}) SET f = $fields"
FOLDERS = "MATCH (f:Folder) WHERE f.id IS NOT NULL RETURN properties(f) AS folder ORDER BY f.id"
DELETE_FOLDER = "MATCH (f:Folder {id: $id}) DELETE f RETURN 1"


class FileDraft(NamedTuple):
    """A file that is ready to be stored."""

    path: str
    checksum: str | None
    kin: str | None
    """Its folder and type. None if it is not to be searched."""
    chunks: Sequence[Draft]


class KnownFile(NamedTuple):
    """A file that a repository has, or once had."""

    repository: str
    path: str
    state: FileState


class FolderStore:
    """The folders that the operator has registered. They span owners, so no tenant's route is given this."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, folder: Folder) -> None:
        self._database.write(PUT_FOLDER, {"id": folder.id, "fields": folder.model_dump(exclude_none=True)})

    def all(self) -> list[Folder]:
        return [Folder(**row["folder"]) for row in self._database.read(FOLDERS)]

    def delete(self, id: str) -> bool:
        return bool(self._database.write(DELETE_FOLDER, {"id": id}))

    def scope_named(self, owner: str, name: str) -> str:
        """Return the scope that the owner's keys mean by this name."""
        return Tenant(self._database, Access(owner, "everwas")).scope_named(name)

    def tenant(self, folder: Folder) -> Tenant:
        """Return a handle that reaches only the folder's own scope."""
        return Tenant(self._database, Access(folder.owner, "everwas", (folder.scope,)))


def put_repository(tx: Transaction, id: str, name: str, options: Mapping[str, object], *, complete: bool) -> None:
    """Make or update a repository. `complete` says that all its files are up to date as of now."""
    tx.rows(PUT_REPOSITORY, id=id, name=name, options=dict(options), complete=complete)


def repository(source: Source, id: str) -> Row | None:
    """Return a repository's options and counts."""
    return next(iter(source.rows(REPOSITORY, id=id)), None)


def repositories(reader: Reader, after: list[str] | None, limit: int) -> list[Row]:
    """Like `repository`, for a page of them."""
    return reader.rows(REPOSITORIES, after=after, limit=limit)


def files(source: Source, id: str, after: list[str] | None, limit: int) -> list[CodeFile]:
    """Return a page of a repository's files, by path."""
    return [CodeFile(**row) for row in source.rows(FILES, id=id, after=after, limit=limit)]


def chunk_ids(tx: Transaction, id: str, paths: Sequence[str]) -> list[str]:
    """Return the ids of the chunks that these files of a repository have."""
    return list(tx.rows(CHUNK_IDS, id=id, paths=list(paths))[0]["ids"])


def put_files(tx: Transaction, id: str, drafts: Sequence[FileDraft]) -> None:
    """Store files whose chunks are stored already, and give those their lines."""
    tx.rows(PUT_FILES, id=id, rows=[_file_row(file) for file in drafts])
    places = [
        {"id": chunk.id, "path": file.path, "place": chunk.place() | dict(chunk.more)}
        for file in drafts
        for chunk in file.chunks
    ]
    tx.rows(PLACE_CHUNKS, id=id, rows=places)


def erase_chunks(tx: Transaction, ids: Sequence[str]) -> None:
    if ids:
        records.erase(tx, ids, jobs.priority_for(len(ids)))


def delete_files(tx: Transaction, id: str, paths: Sequence[str]) -> None:
    """Remove files' chunks, and mark the files as deleted."""
    erase_chunks(tx, chunk_ids(tx, id, paths))
    tx.rows(DELETE_FILES, id=id, paths=list(paths))


def drop_some(tx: Transaction, id: str, limit: int) -> bool:
    """Remove some of a repository's files, or the repository once it has none. True if there is more to do."""
    if paths := [file.path for file in files(tx, id, None, limit)]:
        erase_chunks(tx, chunk_ids(tx, id, paths))
        tx.rows(DROP_FILES, id=id, paths=paths)
    else:
        tx.rows(DROP_REPOSITORY, id=id)
    return bool(paths)


def look_up(
    reader: Reader, wanted: Sequence[tuple[str, str, str]]
) -> dict[tuple[str, ...], tuple[list[KnownFile], list[KnownFile]]]:
    """Return, for each (scope, name, kin), the files of that name, and some indexed files of that kin."""
    return {
        tuple(row["each"]): (
            [KnownFile(*file) for file in row["namesakes"]],
            [KnownFile(*file) for file in row["neighbours"]],
        )
        for row in reader.rows(LOOK_UP, wanted=[list(each) for each in wanted])
    }


def search_text(reader: Reader, words: Sequence[str], limit: int) -> dict[str, float]:
    """Return the full-text scores of the code that has any of these words, by id."""
    scopes = reader.selection.scopes or ()
    few_scopes = 0 < len(scopes) <= _MAX_WORDS
    spaces = [records.code_space(reader.owner, each) for each in (scopes if few_scopes else [None])]
    rows = reader.rows(search.FULLTEXT_SEARCH, query=search.lucene_query(spaces, words[:_MAX_WORDS]), limit=limit)
    return {row["id"]: row["score"] for row in rows}


def _file_row(file: FileDraft) -> Row:
    state = "indexed" if file.kin else "skipped"
    name = file.path.rpartition("/")[2]
    return {"path": file.path, "name": name, "kin": file.kin, "checksum": file.checksum, "state": state}
