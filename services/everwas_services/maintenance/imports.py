"""Importing an export, and restoring a backup.

The file is parsed once. Its lines are checked and redacted into batches, which wait in a scratch file, so a fault
anywhere changes nothing. Three passes over the batches then go through the write path: the nodes, the edges between
them, and last the jobs.

Jobs come last because indexing a record reads its neighbours, and linking reads its mentions: enqueued with the node,
each would be done twice. An import that is cut short before then is finished by running it again. Redaction comes
first because a dry run reports it, and because an entity that was extracted from a secret is on a later line.
"""

import json
import os
import pickle
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from pydantic import ValidationError

from everwas.errors import InvalidInput
from everwas.models.maintenance import Imported
from everwas_graph import jobs, nodes, records
from everwas_graph.handles import Tenant, Writer
from everwas_graph.jobs import StepName
from everwas_graph.maintenance import imports
from everwas_graph.maintenance.exports import Line
from everwas_graph.maintenance.imports import Node, Outcome
from everwas_graph.maintenance.instance import Owners
from everwas_graph.nodes import Fields
from everwas_pipelines import chat
from everwas_services.limits import require_disk_space
from everwas_services.maintenance.export_format import (
    NAMING_LINKS,
    OWNER,
    ExportReader,
    Outline,
    is_in_a_scope,
    rewrite,
    with_link_step,
)
from everwas_services.maintenance.exports import Scrubber
from everwas_services.maintenance.models import ROLES, StoredChoice
from everwas_services.records.redaction import Redactor
from everwas_services.records.validity import update_validity
from everwas_services.records.write import Write, write
from everwas_services.sessions.messages import reread
from everwas_services.telemetry import operation

_RECORDS = (*nodes.RECORD_TYPES, "claim")
_NODES_A_BATCH = 500
_CHARACTERS_A_BATCH = 4_000_000
_CHARACTERS_A_LIST_ITEM = 200


def check_key(tenant: Tenant, scope: str | None) -> None:
    """Refuse a key that may not import, before its file is received."""
    tenant.access.require_write()
    tenant.reader(scope)
    # Ids are the owner's and not a scope's, so a file could claim those that another scope is about to use.
    tenant.access.require_every_scope("An import keeps the ids in its file")


@operation("import")
def import_file(tenant: Tenant, file: BinaryIO, scope: str | None, scratch: Path, *, dry_run: bool) -> Imported:
    """Add what an export holds and the key's owner lacks. With `scope`, only that one of the file's."""
    reader = ExportReader(file, backup=False)
    lines = _only_scope(reader, tenant.access.resolved(scope)) if scope else reader
    return _Import(tenant).run(lines, reader.header["format"], scratch, dry_run=dry_run)


@operation("restore")
def restore_backup(owners: Owners, file: BinaryIO, scratch: Path, *, dry_run: bool) -> Imported:
    """Add what a backup holds and the instance lacks. The service's own backup first loses what has been erased."""
    reader = ExportReader(file, backup=True)
    lines: Iterable[Line] = map(_check_model_choice, reader)
    if reader.header.get("managed"):
        made_at = reader.header["made_at"]
        lines = rewrite(lines, Scrubber(owners, owners.erasures.since(made_at), made_at))
    return _Import(owners).run(lines, reader.header["format"], scratch, dry_run=dry_run)


@dataclass
class _Batch:
    """The nodes for one transaction. With no scope, they belong to the owner or the instance."""

    owner: str
    scope: str | None
    nodes: list[Node] = field(default_factory=list)


class _Import:
    """One import into a key's owner, or one restore into every owner."""

    def __init__(self, target: Tenant | Owners) -> None:
        self._target = target
        self._redaction = _Redaction()
        self._counts = defaultdict[str, Counter[str]](Counter)
        self._differing = defaultdict[tuple[str, str | None], set[object]](set)
        """By owner and scope, the nodes that are here in another state. Their parts are left out with them."""

    def run(self, lines: Iterable[Line], format: int, scratch: Path, *, dry_run: bool) -> Imported:
        held = Counter[str]()
        with TemporaryFile(dir=scratch) as spool:
            for batch in _batches(rewrite(lines, self._redaction), backup=isinstance(self._target, Owners)):
                held.update(node.kind for node in batch.nodes)
                if not dry_run:
                    require_disk_space(scratch)
                    pickle.dump(batch, spool)
            for batch in _read_spool(spool):
                self._add_nodes(batch)
            for work in (self._add_edges, self._enqueue):
                for batch in _read_spool(spool):
                    if batch.scope is not None:
                        write(self._writer(batch), partial(work, batch))
        scopes = held.pop("scope", 0)
        counts = {"added": held} if dry_run else self._counts
        return Imported(dry_run=dry_run, format=format, scopes=scopes, redacted=self._redaction.found, **counts)

    def _writer(self, batch: _Batch) -> Writer:
        tenant = self._target.tenant(batch.owner) if isinstance(self._target, Owners) else self._target
        return tenant.writer(batch.scope, exact=True)

    def _split_differing(self, batch: _Batch) -> tuple[list[Node], list[Node]]:
        """Return the batch's nodes to take, and those that differ from what is here or are parts of one that does."""
        differing = self._differing[batch.owner, batch.scope]
        if not differing:
            return batch.nodes, []
        taken = [node for node in batch.nodes if differing.isdisjoint(node.lineage)]
        return taken, [node for node in batch.nodes if not differing.isdisjoint(node.lineage)]

    def _add_nodes(self, batch: _Batch) -> None:
        outcomes: list[tuple[Node, Outcome]]
        if batch.scope is None and isinstance(self._target, Owners):
            outcomes = [
                (node, "added" if self._target.restore(batch.owner, node.kind, node.fields) else "unchanged")
                for node in batch.nodes
                if node.kind != OWNER.name
            ]
        else:
            taken, _ = self._split_differing(batch)
            outcomes = write(self._writer(batch), partial(imports.add_nodes, batch=taken))
        for node, outcome in outcomes:
            self._counts[outcome][node.kind] += 1
            if outcome == "differing":
                self._differing[batch.owner, batch.scope].add(node.lineage[-1])

    def _add_edges(self, batch: _Batch, tx: Write) -> None:
        imports.add_edges(tx, *self._split_differing(batch))

    def _enqueue(self, batch: _Batch, tx: Write) -> None:
        """Bring timelines into line with what was here before, and enqueue the work that the file could not carry."""
        dated = [node.fields["id"] for node in batch.nodes if node.kind in _RECORDS and _has_timeline(node)]
        if dated:
            update_validity(tx, imports.records_in_scope(tx, dated))
        taken, _ = self._split_differing(batch)
        for step, ids in _steps_needed(taken).items():
            jobs.enqueue(tx, ids, [step], "bulk")
        sessions = [node.fields for node in taken if node.kind == "session"]
        imports.allow_distilling(tx, sessions)
        unread = [each["id"] for each in sessions if each.get("read_to", each["start"]) < each["length"]]
        jobs.enqueue(tx, unread, ["learn"], "bulk")
        for session in sessions:
            reread(session["id"], tx)


class _Redaction:
    """The change that replaces the secrets in each line."""

    def __init__(self) -> None:
        self.found = Counter[str]()
        self._reworded: str | None = None
        """The id of the last record whose text had a secret. Its claims may have parts of that, so they go."""
        self._prose = defaultdict[str, set[str]](lambda: set(nodes.COMMON_PROSE.split()))
        for *_, kind in nodes.paths():
            self._prose[kind.name].update(kind.prose.split())

    def __call__(self, line: Line) -> list[Line] | None:
        if self._reworded and line.fields.get("claim_of") == self._reworded:
            return []
        prose = self._prose[line.kind]
        fields = self._redact(line.fields, prose)
        if "payload" in fields:
            fields |= self._redact_payload(line)
        if fields.get("text") != line.fields.get("text"):
            fields = with_link_step(Line(line.kind, _without_extractions(fields))).fields
            if line.kind in nodes.RECORD_TYPES:
                self._reworded = fields["id"]
                fields = {name: value for name, value in fields.items() if name not in records.UNREAD}
        for name in ("links", "facts"):
            if fields.get(name):
                fields[name] = [self._redact(edge, prose) for edge in fields[name]]
        return None if fields == line.fields else [Line(line.kind, fields)]

    def _redact(self, fields: Fields, prose: set[str]) -> Fields:
        names = [name for name in fields if name in prose]
        if not names:
            return dict(fields)
        # A redactor remembers all that it has seen, which here would be the whole file.
        redactor = Redactor()
        values = redactor([fields[name] for name in names])
        self.found.update(redactor.found)
        return fields | dict(zip(names, values, strict=True))

    def _redact_payload(self, line: Line) -> Fields:
        """Return the fields of a message that change."""
        changes: Fields = {}
        if line.kind == "message" and "</everwas-context>" in line.fields["payload"]:
            # Format 1 lacks this.
            changes["has_context"] = True
        message, found = chat.redact_message(json.loads(line.fields["payload"]))
        if found:
            self.found.update(found)
            changes["payload"] = json.dumps(message, ensure_ascii=False)
            changes["prints"] = [chat.read(message, line.fields["format"]).fingerprint]
            changes["redacted"] = True
        return changes


def _without_extractions(fields: Fields) -> Fields:
    """Return a redacted record without what was extracted from its text, which may be the secret itself."""
    kept = {name: value for name, value in fields.items() if name not in ("facts", "linked", "enrichment")}
    if "links" in kept:
        kept["links"] = [link for link in kept["links"] if link["type"] not in NAMING_LINKS]
    return kept


def _only_scope(lines: Iterable[Line], scope: str) -> Iterator[Line]:
    found = False
    for line in lines:
        if line.fields["scope"] == scope:
            found = True
            yield line
    if not found:
        raise InvalidInput(f"The file has no scope {scope!r}. An import cannot rename one.")


def _check_model_choice(line: Line) -> Line:
    if line.kind != "model":
        return line
    options = ROLES.get(line.fields["role"])
    with suppress(ValidationError):
        if options and StoredChoice.model_validate_json(line.fields["choice"]).choice.provider in options.providers:
            return line
    raise InvalidInput("A `model` line is not a choice of model that the admin could make. Nothing was changed.")


def _batches(lines: Iterable[Line], *, backup: bool) -> Iterator[_Batch]:
    """Group lines that have been checked into batches of one owner and scope, and of a bounded size."""
    outline = Outline(backup=backup)
    batch = _Batch("", None)
    characters = 0
    for line in lines:
        kind = outline.begin(line.kind)
        owner = line.fields["name"] if kind is OWNER else batch.owner
        scope = line.fields["scope"] if is_in_a_scope(kind) else None
        is_full = len(batch.nodes) == _NODES_A_BATCH or characters > _CHARACTERS_A_BATCH
        if is_full or (owner, scope) != (batch.owner, batch.scope):
            if batch.nodes:
                yield batch
            batch = _Batch(owner, scope)
            characters = 0
        batch.nodes.append(outline.finish(kind, line.fields))
        characters += sum(len(value) for value in line.fields.values() if isinstance(value, str))
        characters += sum(len(value) * _CHARACTERS_A_LIST_ITEM for value in line.fields.values() if type(value) is list)
    if batch.nodes:
        yield batch


def _read_spool(spool: BinaryIO) -> Iterator[_Batch]:
    """Yield the batches from the start. The file has no name and only this process wrote it, so pickle is safe."""
    end = spool.seek(0, os.SEEK_END)
    spool.seek(0)
    while spool.tell() < end:
        yield pickle.load(spool)


def _has_timeline(record: Node) -> bool:
    links = record.fields.get("links", ())
    return "facts" in record.fields or any(link["type"] in ("SUPERSEDES", "REPEATS") for link in links)


def _steps_needed(batch: Sequence[Node]) -> dict[StepName, list[str]]:
    """Return the ids for each step: those that the file says are owed, and indexing, as it has no vectors."""
    steps = defaultdict[StepName, list[str]](list)
    for node in batch:
        if node.kind in (*_RECORDS, "session"):
            for step in {*node.fields.get("owed", ()), *_reading_steps(node)}:
                steps[step].append(node.fields["id"])
            if node.fields.get("searchable") or node.kind == "claim":
                steps["index"].append(node.fields["id"])
    return steps


def _reading_steps(record: Node) -> list[StepName]:
    """Return the step that reads a record's claims, if the file lacks them."""
    fields = record.fields
    if fields.keys() & {"standing", "claim_count", "retracted_at"} or fields.get("kind") == "session_summary":
        return []
    if record.kind == "chunk":
        return ["passages"] if "occurred_at" in fields else []
    return ["judge"] if record.kind == "memory" else []
