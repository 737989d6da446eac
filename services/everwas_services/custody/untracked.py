"""Finishes the erasures of schema version 1, which left merges behind, and no note for the service's own files."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import partial

from everwas_graph import erasure, sessions
from everwas_graph.instance import Owners
from everwas_graph.purging import key
from everwas_graph.ties import CONSOLIDATED, MERGED
from everwas_pipelines.exports.rewriting import Line
from everwas_services.custody.backups import Backups
from everwas_services.memories.withdrawing import erase_with_derived
from everwas_services.upkeep.rounds import scopes_of


def catch_up(owners: Owners, backups: Backups) -> None:
    """It runs once. Only erasing removes anything, so what this database's own files have and it lacks was erased."""
    if (since := owners.erasures.untracked_since()) is None:
        return
    for tenant in map(owners.tenant, owners.names()):
        for writer in (tenant.writer(scope, exact=True) for scope in scopes_of(tenant.by_id())):
            if ids := erasure.half_erased(writer.reader()):
                writer.transaction(partial(erase_with_derived, ids=ids))
    keys = {each for owner, lines in backups.contents() for each in _missing(owners, owner, lines, since)}
    if keys:
        owners.erasures.add(sorted(keys))
    owners.erasures.mark_tracked()


def _missing(owners: Owners, owner: str, lines: Iterable[Line], since: datetime) -> Iterator[str]:
    """The keys of what the file has and the database lacks, and of what retold it."""
    names, scope, present = set(owners.names()), "", set[str]()
    for kind, fields in lines:
        if kind == "everwas" and datetime.fromisoformat(fields["made_at"]) < since:
            return
        if kind == "owner" and (owner := fields["name"]) not in names:
            yield key(owner)
        if kind == "scope":
            reader = owners.tenant(owner).reader(scope := fields["scope"])
            present = erasure.things(reader)
            yield from () if erasure.contents(reader) else [key(owner, "scope", scope)]
        sources = [each["to"] for each in fields.get("links", ()) if each.get("about") in (MERGED, CONSOLIDATED)]
        if kind in ("memory", "session", "document", "note") and not present >= {fields["id"], *sources}:
            yield key(owner, fields["id"])
        if kind == "memory" and fields["id"] not in present and (name := fields.get("session")):
            origin = owners.tenant(owner).reader(fields.get("learned_in", scope))
            yield key(owner, sessions.id_of(origin.scope, name))
            yield from (key(owner, id) for id in erasure.left_by(origin, name, summaries=True))
