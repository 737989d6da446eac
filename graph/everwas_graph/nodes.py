"""Every kind of node in the graph, declared once.

Export, import and its checks, erasing a scope, a parent or a record, the test for an empty scope, and the indexes
that these need all follow from the tables here. To store a new kind, add it to `KINDS`, and append a migration in
`schema.py`, even an empty one, so that a release which would leave it behind when erasing refuses the database.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, cached_property
from typing import Any

from pydantic import BaseModel

from everwas.models.access import Key
from everwas.models.base import parse_utc_time
from everwas.models.code import CodeFile, CodeOptions, Folder
from everwas.models.documents import DocumentSummary
from everwas.models.handoffs import Handoff, Note
from everwas.models.maintenance import ExportKind
from everwas.models.memories import Category, Link, Memory
from everwas.models.records import Record
from everwas.models.sessions import Checkpoint, Session, SessionEvent

Fields = dict[str, Any]
Check = Callable[[Fields], object]
"""Raises `ValueError`, such as pydantic's `ValidationError`, if fields from a file could not be read back."""

RECORD_TYPES = ("memory", "message", "chunk", "code")
ENTITY_TYPES = (
    *("person", "organisation", "place", "event", "tool", "concept"),
    *("goal", "obstacle", "domain", "strategy", "emotion"),
)


@dataclass(frozen=True, eq=False)
class EdgeKind:
    """Edges that an export lists under `links` in the line of the node that declares them."""

    types: str
    """The edge types, written as in Cypher: `A|B`."""
    to: str
    """The label of the other end, which is named by its `id`, or by its parent's if it has none."""
    required: str = ""
    """The properties that each edge must have."""
    same: str = "type(old) = row.type"
    """A Cypher condition: `old`, between the same nodes, is the edge in `row`, so an import adds nothing."""
    incoming: bool = False
    verdict: bool = False
    """It has an owner and a scope, and is imported even if its node has changed since the export."""
    check: Check | None = None


@dataclass(frozen=True, eq=False)
class NodeKind:
    """One kind of node. Each has `owner` and `scope`. Lists of properties are names with spaces between."""

    name: str
    """The key of its line in an export."""
    label: str
    key: tuple[str, ...] = ("id",)
    """The properties that identify it among its owner's nodes, or among its parent's parts if it is `local`."""
    sorted_by: tuple[str, ...] = ()
    """The properties that an export sorts it by, before its key."""
    index: tuple[str, ...] | None = None
    """The properties after `owner, scope` in the index that lists a scope's nodes. None if only a parent finds it."""
    type_labels: tuple[str, ...] = ()
    """It has a second label, the one of these that its `type` names, else the first."""

    parents: tuple[str, ...] = ()
    """The names of the kinds that it is a part of. It is exported after its parent, and erased with it."""
    parent_edge: str | None = None
    """The type of the edge from its parent. With none, its `parent` and `order` are indexed."""
    retracted_edge: str | None = None
    """The type that this edge has once the part is retracted."""
    points_to_parent: bool = False
    """Whether that edge runs from the part to its parent."""
    local: bool = False
    """Whether it has no index of its own, and is found only through its parent."""
    versioned: bool = False
    """Whether it keeps its earlier states as `Version` nodes."""
    edges: tuple[EdgeKind, ...] = ()

    exported: bool = True
    section: ExportKind | None = None
    """The partial export that has it. A part goes with its parent."""
    computed: Mapping[str, str] = field(default_factory=dict)
    """Fields of its line that are no properties, as Cypher about `n`."""
    batch: int = 200
    """How many nodes an export reads at once."""

    required: str = ""
    """The properties, besides its key, that a file must give."""
    types: Mapping[type, str] = field(default_factory=dict)
    """The types of the properties that are not in `COMMON_TYPES`. A name that ends in `_at` is a time."""
    prose: str = ""
    """Its properties, besides `COMMON_PROSE`, that hold users' words, and so are redacted."""
    check: Check | None = None
    state: str = ""
    """The properties by which an import tells that the one that is here differs from the file's."""

    @property
    def order(self) -> tuple[str, ...]:
        """The properties that give the order of an export."""
        return (*self.sorted_by, *(name for name in self.key if name not in ("scope", "parent"))) or self.key

    @property
    def is_record(self) -> bool:
        return self.label == "Record"

    @cached_property
    def edges_by_type(self) -> dict[str, EdgeKind]:
        return {type: edge for edge in self.edges for type in edge.types.split("|")}


# Stored names that are not plain: `owed` lists the steps whose jobs are pending, `prints` has the fingerprints by which
# a message that is sent again is known, and a file's `kin` is its folder and type, which it shares with its siblings.
COMMON_TYPES: Mapping[type, str] = {
    int: "version position start end start_line end_line sequence access_count feedback utc_offset claim_count",
    float: "importance confidence half_life weight",
    bool: "searchable live linked judged pinned confirmed open_item ongoing auto_retire sorted_by_hand asks by_alias "
    "retires infer_kind redacted has_context",
    list: "tags headings fact prints owed voters weakened_by span",
    str: "id scope type name key head parent text author source_id session role format payload collection title url "
    "category wording slot superseded_by duplicate_of reason repository path follows to subject predicate object "
    "evidence state enrichment by about edge instead_of alias hash learned_in summary "
    "standing topic subject_name claim_of successor_claim repeated_claim",
    dict: "metadata",
    datetime: "valid_from valid_to since until",
}
COMMON_PROSE = "text title url headings tags metadata fact reason evidence invalidated_because weakened subject_name"

OWED_STEPS = """COLLECT {
    MATCH (j:Job) USING INDEX j:Job(owner, record, step)
    WHERE j.owner = $owner AND j.record = n.id AND j.step > '' AND j.step <> 'index'
    RETURN j.step ORDER BY j.step
}"""


def _fits(model: type[BaseModel], **computed: object) -> Check:
    """Return the check that fields make this model, once it is given the values that a read computes."""
    return lambda fields: model.model_validate(computed | fields)


def _check_verdict(edge: Fields) -> None:
    Link.model_validate(edge | {"source": "", "target": "", "type": edge["type"].lower()})
    if "at" in edge:
        parse_utc_time(edge["at"])
    if len(edge.get("span", (0, 0))) != 2:
        raise ValueError("a link's `span` must be a start and an end")


def _check_repository(fields: Fields) -> None:
    CodeOptions.model_validate({name: fields.get(name) for name in CodeOptions.model_fields})


_SAME_TIME = "old.recorded_at = row.fields.recorded_at"
# A mention that has ended since is the same mention.
_SAME_MENTION = f"{_SAME_TIME} AND coalesce(old.edge, type(old)) = coalesce(row.fields.edge, row.type)"

RECORD_EDGES = (
    EdgeKind("NEXT|BRANCH", "Record", same="type(old) IN ['NEXT', 'BRANCH']"),
    EdgeKind(
        "SUPERSEDES|REPEATS|COEXISTS|CONTRADICTS|LEADS_TO|SUPPORTS|DERIVED_FROM|RELATED_TO",
        "Record",
        required="id",
        same=f"{_SAME_TIME} AND old.id = row.fields.id",
        verdict=True,
        check=_check_verdict,
    ),
    EdgeKind("MENTIONS|ABOUT", "Entity", required="recorded_at", same=_SAME_MENTION),
    EdgeKind("MENTIONED", "Entity", required="recorded_at retracted_at edge", same=_SAME_MENTION),
    EdgeKind("MEANS", "Entity", required="instead_of", same="old.instead_of = row.fields.instead_of"),
    EdgeKind("STATES", "Alias", required="alias"),
    EdgeKind("YIELDED", "Session", required="recorded_at", incoming=True),
)


def _record(name: str, required: str, model: type[Record] = Record, **more: Any) -> NodeKind:
    more.setdefault("sorted_by", ("position",))
    return NodeKind(
        name,
        "Record",
        index=("id",),
        type_labels=(name.title(),),
        versioned=True,
        edges=RECORD_EDGES,
        required=f"type parent text author version first_recorded_at searchable {required}",
        check=_fits(model),
        **more,
    )


_CODE_OPTIONS: Mapping[type, str] = {int: "max_file_bytes max_chunk_characters", list: "include exclude"}

SCOPE = NodeKind("scope", "Scope", key=("scope",), index=(), required="created_at", types={list: "single_valued"})

# What a scope holds, in the order of an export.
KINDS: Sequence[NodeKind] = (
    NodeKind("usage", "Usage", key=("scope",), index=(), types={int: "calls input_tokens output_tokens"}),
    NodeKind(
        "document",
        "Document",
        index=("id",),
        versioned=True,
        section="documents",
        computed={
            "addresses": "COLLECT { MATCH (n)-[:FOUND_AT]->(a) RETURN a.key ORDER BY a.key }",
            "refers_to": "COLLECT { MATCH (n)-[:REFERS_TO]->(a) RETURN a.key ORDER BY a.key }",
        },
        batch=25,
        required="text state first_recorded_at addresses refers_to",
        types={list: "addresses refers_to successors predecessors", bool: "by_hand", str: "status overruled"},
        check=_fits(DocumentSummary),
        state="version recorded_at retracted_at",
    ),
    _record("chunk", "position", parents=("document",), parent_edge="HAS_CHUNK", retracted_edge="HAD_CHUNK"),
    NodeKind(
        "session",
        "Session",
        index=("id",),
        section="sessions",
        computed={"owed": OWED_STEPS},
        batch=25,
        required="name length start clears held branched leading inline events distilled harvested outdated",
        types={
            int: "length clears held events distilled harvested read_to",
            bool: "branched outdated sent_history",
            list: "leading inline erased",
            str: "last personal prompted",
        },
        check=_fits(Session, messages=0, undistilled=False),
        state="created_at length start last",
    ),
    NodeKind(
        "event",
        "SessionEvent",
        key=("parent", "number"),
        index=(),
        parents=("session",),
        types={int: "number messages tokens", datetime: "at"},
        check=_fits(SessionEvent),
    ),
    NodeKind(
        "checkpoint",
        "Checkpoint",
        sorted_by=("created_at",),
        parents=("session",),
        parent_edge="HAS_CHECKPOINT",
        local=True,
        required="parent last forced",
        types={int: "through max_tokens", bool: "forced", str: "last"},
        prose="summary",
        check=_fits(Checkpoint),
    ),
    NodeKind(
        "handoff",
        "Handoff",
        sorted_by=("recorded_at",),
        parents=("session",),
        parent_edge="HANDED_OFF",
        local=True,
        required="recorded_at",
        types={list: "next artifacts blockers"},
        prose="what next artifacts blockers",
        check=_fits(Handoff),
    ),
    _record("message", "position payload format session role", parents=("session",), parent_edge="HAS_MESSAGE"),
    NodeKind("speaker", "Speaker", key=("scope", "name", "key"), index=("name",), section="sessions", required="head"),
    NodeKind(
        "note",
        "Note",
        key=("scope", "id"),
        index=(),
        section="sessions",
        required="place",
        types={int: "place"},
        check=_fits(Note),
    ),
    NodeKind(
        "category",
        "Category",
        index=(),
        section="memories",
        prose="description",
        check=_fits(Category, memories=0),
        state="name description",
    ),
    # After sessions, so that none counts as distilled while its memories are missing. In the order of storing, so
    # that a memory which retires another during the export is not missed.
    _record(
        "memory",
        "sequence wording",
        Memory,
        sorted_by=("first_recorded_at",),
        section="memories",
        state="type version recorded_at retracted_at",
    ),
    _record(
        "claim",
        "claim_of wording standing topic subject",
        sorted_by=("start",),
        parents=("memory", "chunk"),
        parent_edge="HAS_CLAIM",
    ),
    NodeKind(
        "repository",
        "Repository",
        index=(),
        section="code",
        required="name",
        types=_CODE_OPTIONS,
        check=_check_repository,
    ),
    # Not a part of its repository: an export holds up writers while it reads a node with its parts.
    NodeKind(
        "file",
        "File",
        key=("repository", "path"),
        sorted_by=("name",),
        index=("name",),
        section="code",
        batch=25,
        required="name",
        types={str: "kin"},
        check=_fits(CodeFile),
        state="checksum state",
    ),
    _record("code", "source_id collection", parents=("file",), parent_edge="HAS_CHUNK"),
    # Last, so that every entity which an exported record names is among them.
    NodeKind(
        "entity",
        "Entity",
        index=("id",),
        type_labels=("Concept", *(each.title() for each in ENTITY_TYPES)),
        batch=1000,
        required="name key head type",
    ),
    NodeKind(
        "alias",
        "Alias",
        key=("key",),
        parents=("entity",),
        parent_edge="ALIAS_OF",
        points_to_parent=True,
        local=True,
        required="name head",
        types={bool: "by_hand merged"},
    ),
    # An import makes the first two anew from the documents.
    NodeKind("collection", "Collection", key=("scope", "name"), index=("name",), exported=False),
    NodeKind("address", "Address", key=("scope", "key"), index=("key",), exported=False),
    NodeKind("run", "Run", index=(), exported=False),
)

# What an owner has outside its scopes. Only a backup holds these. Their `index` follows `owner` alone.
OWNER_KINDS: Sequence[NodeKind] = (
    # Before keys, as a restore takes a token only for a key that it is about to add.
    NodeKind(
        "token",
        "OAuthToken",
        key=("hash",),
        required="kind grant client key terms expires_at",
        types={str: "grant client terms"},
    ),
    NodeKind(
        "key",
        "Key",
        key=("hash",),
        index=(),
        types={bool: "read_only scope_required", list: "scopes"},
        check=_fits(Key, owner=""),
    ),
    NodeKind("folder", "Folder", index=(), types=_CODE_OPTIONS, check=_fits(Folder, owner="")),
    NodeKind(
        "schedule",
        "Schedule",
        key=("name",),
        index=("name",),
        required="job every_hours options next_at",
        types={float: "every_hours", str: "job options"},
    ),
    NodeKind("search", "Search", index=("id",), exported=False),
    NodeKind("receipt", "Receipt", index=("id",), exported=False),
)

# What a backup holds of the instance itself.
INSTANCE_KINDS: Sequence[NodeKind] = (
    NodeKind("model", "Everwas", key=("role",), required="choice", types={str: "choice"}),
    NodeKind("client", "OAuthClient", required="registration created_at", types={str: "registration"}),
)


def top_level() -> list[NodeKind]:
    """Return the exported kinds in a scope that are no part of another, in the order of an export."""
    return [kind for kind in KINDS if kind.exported and not kind.parents]


def parts_of(kind: NodeKind, *, unexported: bool = False) -> list[NodeKind]:
    """Return the exported kinds that hang on this one, its versions first. With `unexported`, all of them."""
    versions = [_version_of(kind)] if kind.versioned else []
    return versions + [part for part in KINDS if kind.name in part.parents and (unexported or part.exported)]


def paths(*ancestors: NodeKind) -> Iterator[tuple[NodeKind, ...]]:
    """Yield each exported kind with those that it is a part of, outermost first. A parent precedes its parts."""
    for kind in parts_of(ancestors[-1]) if ancestors else top_level():
        yield (*ancestors, kind)
        yield from paths(*ancestors, kind)


def labelled(label: str) -> NodeKind:
    """Return the first kind in a scope with this label."""
    return next(kind for kind in KINDS if kind.label == label)


def scope_indexes() -> dict[str, tuple[str, ...]]:
    """Return the properties of the index that finds a scope's nodes, by label. Records come first."""
    kinds = sorted(KINDS, key=lambda kind: not kind.is_record)
    return {kind.label: ("owner", "scope", *kind.index) for kind in kinds if kind.index is not None}


def match_in_scope(label: str) -> str:
    """Return a Cypher clause that matches each node `n` with this label in the one scope that is bound."""
    index = scope_indexes()[label]
    present = "".join(f" AND n.{name} IS NOT NULL" for name in index[2:])
    return (
        f"MATCH (n:{label}) USING INDEX n:{label}({', '.join(index)}) "
        f"WHERE n.owner = $owner AND n.scope = $first_scope{present}"
    )


def parent_arrow(kind: NodeKind, types: str) -> str:
    """Return the Cypher that goes between a parent and its part, for an edge of these types."""
    return f"<-[:{types}]-" if kind.points_to_parent else f"-[:{types}]->"


def match_parts(kind: NodeKind, parent: str, part: str) -> str:
    """Return a Cypher clause that matches each `part` of this kind of the node `parent`."""
    if kind.parent_edge is None:
        first = kind.order[0]
        return (
            f"MATCH ({part}:{kind.label}) USING INDEX {part}:{kind.label}(owner, parent, {first}) "
            f"WHERE {part}.owner = $owner AND {part}.parent = {parent}.id AND {part}.{first} IS NOT NULL"
        )
    types = "|".join(filter(None, (kind.parent_edge, kind.retracted_edge)))
    return f"MATCH ({parent}){parent_arrow(kind, types)}({part})"


def delete_parts(label: str, node: str) -> str:
    """Return Cypher clauses that delete all that hangs on `node`, at any depth, but for records.

    Records are erased on their own, since the vector index and the entities must follow.
    """
    part = f"{node}_part"
    kinds = [each for kind in KINDS if kind.label == label for each in parts_of(kind, unexported=True)]
    clauses = (
        f"CALL ({node}) {{ {match_parts(kind, node, part)} {delete_parts(kind.label, part)} DETACH DELETE {part} }}"
        for kind in kinds
        if not kind.is_record
    )
    return "\n".join(dict.fromkeys(clauses))


def delete_parts_statement(label: str) -> str:
    """Return the Cypher that does `delete_parts` for the nodes with this label and the `$ids`."""
    return f"UNWIND $ids AS id MATCH (n:{label} {{owner: $owner, id: id}}) {delete_parts(label, 'n')}"


@cache
def _version_of(kind: NodeKind) -> NodeKind:
    return NodeKind(
        "version",
        "Version",
        key=("version",),
        parents=(kind.name,),
        parent_edge="WAS",
        local=True,
        batch=kind.batch,
        types=kind.types,
        prose=kind.prose,
        check=kind.check,
    )
