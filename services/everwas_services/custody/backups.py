"""The backups and exports that the service keeps in a folder of its own."""

import re
import shutil
import threading
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from everwas._client.files import written_whole
from everwas._errors import InvalidInput, NotFound, Unavailable
from everwas._models.upkeep import Action, SaveInput, UpkeepItem, UpkeepReport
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
        path = _dated(self._folder)
        _keep(path, exporting.backup(self._owners, self._scratch), _outdated_by(path, kept))

    @operation("upkeep.export")
    def save_export(self, tenant: Tenant, wanted: SaveInput) -> UpkeepReport:
        tenant.access.require_write()
        if wanted.kept:
            tenant.access.require_every_scope("With `kept`, this deletes exports that other keys have made")
        scope = wanted.scope and next(scopes_of(tenant.reader(wanted.scope)), None)
        if wanted.scope is None:
            tenant.access.require_every_scope("With no `scope`, this export is of the whole owner")
        elif scope is None:
            raise NotFound("This key can see no scope of this name, so nothing was written.")
        within = Path(_folder_name(scope) if scope else "all", wanted.kind or "")
        path = _dated(self._exports_of(tenant.access.owner) / within)
        pieces = exporting.export(tenant, wanted.scope, wanted.kind, self._scratch)
        with self._exporting:
            old = _outdated_by(path, wanted.kept)
            lines = sum(each.count(b"\n") for each in pieces) if wanted.dry_run else _keep(path, pieces, old)
        done: dict[Path, Action] = {path: "exported"}
        items = [
            UpkeepItem(action=action, id=None, scope=wanted.scope or "*", text=str(file.relative_to(self._folder)))
            for file, action in (done | dict.fromkeys(old, "deleted")).items()
        ]
        counts = Counter(each.action for each in items)
        return UpkeepReport(dry_run=wanted.dry_run, examined=lines, counts=counts, items=items)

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


def _outdated_by(path: Path, kept: int | None) -> list[Path]:
    return [each for each in sorted({*path.parent.glob(_NAMES), path})[:-kept] if each != path] if kept else []


def _keep(path: Path, pieces: Iterable[bytes], outdated: Iterable[Path]) -> int:
    """Return the number of lines. The outdated files go only once the new one is whole."""
    lines = 0
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with written_whole(path) as file:
            for each in pieces:
                need_room(path.parent)
                file.write(each)
                lines += each.count(b"\n")
        for old in outdated:
            old.unlink(missing_ok=True)
    except (OSError, InvalidInput) as error:
        raise Unavailable(f"A file cannot be kept in {path.parent}. {error}") from error
    return lines
