"""The backups and exports that the service keeps in a folder of its own."""

import re
import shutil
import threading
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from everwas._client.files import written_whole
from everwas._errors import InvalidInput, NotFound, Unavailable
from everwas._models.upkeep import SaveInput, UpkeepItem, UpkeepReport
from everwas._selection import digest
from everwas_graph.handles import Tenant
from everwas_graph.instance import Owners
from everwas_services.custody import exporting
from everwas_services.limits import need_room
from everwas_services.telemetry.operations import operation
from everwas_services.upkeep.rounds import scopes_of

_NAMES = "everwas-????????T??????Z.jsonl.gz"


class Backups:
    def __init__(self, owners: Owners, folder: Path, scratch: Path) -> None:
        self._owners, self._folder, self._scratch = owners, folder, scratch
        self._exporting = threading.Lock()

    @operation("backup")
    def back_up(self, kept: int) -> None:
        _keep(_dated(self._folder), exporting.backup(self._owners, self._scratch), kept)

    @operation("upkeep.export")
    def save_export(self, tenant: Tenant, wanted: SaveInput) -> UpkeepReport:
        tenant.access.require_write()
        scope = wanted.scope and next(scopes_of(tenant.reader(wanted.scope)), None)
        if wanted.scope is None:
            tenant.access.require_every_scope("With no `scope`, this export is of the whole owner")
        elif scope is None:
            raise NotFound("This key can see no scope of this name, so nothing was written.")
        within = Path(_folder_name(scope) if scope else "all", wanted.kind or "")
        path = _dated(self._exports_of(tenant.access.owner) / within)
        pieces = exporting.export(tenant, wanted.scope, wanted.kind, self._scratch)
        with self._exporting:
            lines = sum(each.count(b"\n") for each in pieces) if wanted.dry_run else _keep(path, pieces, wanted.kept)
        item = UpkeepItem(
            action="exported", id=None, scope=wanted.scope or "*", text=str(path.relative_to(self._folder))
        )
        return UpkeepReport(dry_run=wanted.dry_run, examined=lines, counts={"exported": 1}, items=[item])

    def drop_exports(self, owner: str) -> None:
        with self._exporting:
            shutil.rmtree(self._exports_of(owner), ignore_errors=True)

    def _exports_of(self, owner: str) -> Path:
        return self._folder / "exports" / _folder_name(owner)


def _folder_name(name: str) -> str:
    """Readable, safe on any file system, and different for every name."""
    return f"{'-'.join(re.findall('[A-Za-z0-9]+', name))[:40] or 'x'}-{digest(name)[:12]}"


def _dated(folder: Path) -> Path:
    return folder / f"everwas-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.jsonl.gz"


def _keep(path: Path, pieces: Iterable[bytes], kept: int) -> int:
    """Return the number of lines. The oldest files go only once the new one is whole."""
    lines = 0
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with written_whole(path) as file:
            for each in pieces:
                need_room(path.parent)
                file.write(each)
                lines += each.count(b"\n")
        for old in sorted(path.parent.glob(_NAMES))[:-kept]:
            old.unlink()
    except (OSError, InvalidInput) as error:
        raise Unavailable(f"A file cannot be kept in {path.parent}. {error}") from error
    return lines
