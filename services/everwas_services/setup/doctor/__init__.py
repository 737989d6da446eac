"""Checks of the whole set-up. They run side by side, so that one that hangs costs only its own time."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

from everwas.errors import EverwasError
from everwas_services import workspace
from everwas_services.setup.doctor import connections, machine, programs, service
from everwas_services.setup.doctor.findings import Finding

_Check = Callable[[], Iterable[Finding]]


def examine(folder: Path) -> list[Finding]:
    scope, root = None, folder
    # The check of the scope reports this.
    with suppress(EverwasError):
        place = workspace.find(folder)
        scope, root = place.scope, place.root
    checks: dict[str, _Check] = {
        "service": partial(service.check, scope),
        "scope": partial(machine.scope, folder),
        "clients": partial(connections.check, root),
        "mcp": partial(programs.mcp, folder),
        "hook": partial(programs.hook, folder),
        "spool": machine.spooled,
        "autostart": machine.autostart,
        "secrets": machine.secrets,
        "disk": machine.disk,
    }
    with ThreadPoolExecutor(len(checks)) as pool:
        return [finding for found in pool.map(_run, checks, checks.values()) for finding in found]


def _run(name: str, check: _Check) -> list[Finding]:
    findings = []
    try:
        for finding in check():
            findings.append(finding)
    except (EverwasError, OSError) as error:
        findings.append(Finding(name, "fault", str(error)))
    return findings
