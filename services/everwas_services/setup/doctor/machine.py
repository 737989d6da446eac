"""Checks of this folder and this machine."""

import os
import shlex
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from everwas import discovery
from everwas.discovery import ADMIN_KEY_FILE, LOCAL_KEY_FILE, default_data_folder, find_instance, saved_connection
from everwas.errors import EverwasError
from everwas_services import workspace
from everwas_services.hooks import spool
from everwas_services.setup.doctor.findings import Finding
from everwas_services.setup.launch import absolute
from everwas_services.setup.managers import this_manager

_FULL_BYTES, _LOW_BYTES = 300 * 10**6, 2 * 10**9
_INSTALL = "Run: everwas service install"


def scope(folder: Path) -> Iterator[Finding]:
    place = workspace.find(folder)
    if place.scope is None:
        yield Finding("scope", "warning", f"Everwas is {place.why}. To undo that, run there: everwas scope reset")
    else:
        yield Finding("scope", "ok", f"{place.scope} ({place.why})")


def spooled() -> Iterator[Finding]:
    if spool.full():
        yield Finding("spool", "fault", "It is full, so sessions are not being saved. Run: everwas spool send")
    elif refused := spool.refused():
        yield Finding("spool", "fault", f"The service refused {len(refused):,}. See why: everwas spool")
    elif count := spool.waiting():
        yield Finding("spool", "warning", f"{count:,} waiting. Once the service is up, run: everwas spool send")
    else:
        yield Finding("spool", "ok", "Nothing is waiting.")


def autostart() -> Iterator[Finding]:
    manager = this_manager()
    if not manager.file.exists():
        if not _is_remote():
            yield Finding("autostart", "warning", f"It will not start after a reboot. {_INSTALL}")
        return
    state = manager.state()
    if (program := manager.program()) and not shutil.which(program):
        yield Finding("autostart", "fault", f"{manager.file} names {program}, which cannot be run. {_INSTALL}")
    elif state.state == "failed":
        yield Finding("autostart", "fault", f"The service has failed. See why: {manager.logs}")
    elif state.state == "stopped":
        yield Finding("autostart", "warning", "The service is stopped. Run: everwas service start")
    elif not state.enabled:
        yield Finding("autostart", "warning", f"The service is disabled. {_INSTALL}")
    else:
        yield Finding("autostart", "ok", f"{manager.name} runs it. {manager.advice() or ''}".strip())


def secrets() -> Iterator[Finding]:
    kept = [_data() / name for name in (ADMIN_KEY_FILE, LOCAL_KEY_FILE, "neo4j/password")]
    paths = [path for path in (*kept, discovery.connection_path(), this_manager().secrets) if path.exists()]
    if exposed := [str(path) for path in paths if path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)]:
        yield Finding("secrets", "fault", f"Key files are open to other users. Run: chmod 600 {shlex.join(exposed)}")
    else:
        yield Finding("secrets", "ok", "No key file is open to other users.")


def disk() -> Iterator[Finding]:
    data = _data()
    free = shutil.disk_usage(next(folder for folder in (data, *data.parents) if folder.exists())).free
    found = f"{free / 10**9:,.1f} GB free for {data}."
    if free < _LOW_BYTES:
        yield Finding("disk", "fault" if free < _FULL_BYTES else "warning", f"Only {found} Free some space.")
    else:
        yield Finding("disk", "ok", found)


def _data() -> Path:
    with suppress(EverwasError):
        return find_instance().data
    return Path(absolute(os.environ.get("EVERWAS_DATA") or str(default_data_folder())))


def _is_remote() -> bool:
    return bool(os.environ.get("EVERWAS_URL") or saved_connection())
