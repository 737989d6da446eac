"""`everwas doctor`: checks of the whole set-up. They run side by side, so one that hangs costs only its own time.

It is always this installation that a check runs, never a command from a settings file, which may be a stranger's.
"""

import asyncio
import json
import os
import shlex
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Literal, TextIO, cast

import httpx

from everwas import Client, Health, Status, discovery
from everwas.discovery import (
    ADMIN_KEY_FILE,
    LOCAL_KEY_FILE,
    default_data_folder,
    find_instance,
    find_url,
    saved_connection,
)
from everwas.errors import EverwasError, Forbidden
from everwas_services import workspace
from everwas_services.agents import spool
from everwas_services.agents.clients import CodingClient, SettingsFile, all_clients
from everwas_services.agents.connect import Entry, is_installed, parse_entry
from everwas_services.local import launch as local_launch
from everwas_services.local.background import this_manager
from everwas_services.local.launch import Launch, absolute, own_program, this_launch

Level = Literal["ok", "warning", "fault"]

PROCESS_SECONDS = 20.0
SERVICE_SECONDS = 3.0
_DISK_FULL_BYTES = 300 * 10**6
_DISK_LOW_BYTES = 2 * 10**9
_UNUSED_SCOPE = "everwas-doctor"
_INSTALL = "Run: everwas service install"
_REINSTALL = "Reinstall Everwas if that does not explain it."


@dataclass(frozen=True)
class Finding:
    check: str
    level: Level
    message: str
    """What was found and, unless all is well, what to do."""


def run_checks(folder: Path) -> list[Finding]:
    """Check the set-up as it is for someone who works in this folder."""
    scope = None
    root = folder
    # The check of the scope reports this.
    with suppress(EverwasError):
        place = workspace.find(folder)
        scope = place.scope
        root = place.root
    checks: dict[str, Callable[[], Iterable[Finding]]] = {
        "service": partial(check_service, scope),
        "scope": partial(check_scope, folder),
        "clients": partial(check_clients, root),
        "mcp": partial(check_mcp, folder),
        "hook": partial(check_hook, folder),
        "spool": check_spool,
        "autostart": check_autostart,
        "secrets": check_secrets,
        "disk": check_disk,
    }
    with ThreadPoolExecutor(len(checks)) as pool:
        return [finding for found in pool.map(_run_check, checks, checks.values()) for finding in found]


def check_service(scope: str | None) -> Iterator[Finding]:
    """Check that the service answers, what this key may do there, and the background work."""
    url = None if os.environ.get("EVERWAS_URL") else find_url()
    with Client(url, timeout=SERVICE_SECONDS) as client:
        try:
            health = client.health()
        except EverwasError as error:
            yield Finding("service", "fault", _describe_unreachable(client, error))
            return
        yield from health_findings(health, _address(client))
        try:
            status = client.status(scope) if scope else None
            writes = _may_write(client)
        except EverwasError as error:
            yield Finding("key", "fault", str(error))
            return
        if writes:
            yield Finding("key", "ok", "It is valid, and may write.")
        else:
            yield Finding("key", "fault", "It is read-only, so nothing is remembered. Use a key that may write.")
        status = _overall_status(client) or status
        if status:
            yield work_finding(status)


def health_findings(health: Health, url: str) -> Iterator[Finding]:
    if health.degraded:
        missing = " and ".join(health.degraded)
        yield Finding("service", "fault", f"{url} searches without its {missing} channel. See the service's log.")
    else:
        yield Finding("service", "ok", f"{url} is healthy.")
    own = version("everwas")
    if health.version == own:
        yield Finding("version", "ok", own)
    else:
        remedy = "Upgrade the older one, and restart the service."
        yield Finding("version", "fault", f"The service is {health.version} and this program is {own}. {remedy}")


def work_finding(status: Status) -> Finding:
    if status.failed:
        cause = f" ({status.errors[0][:200]})" if status.errors else ""
        return Finding("work", "fault", f"{status.failed:,} failed{cause}. Fix the cause, then: everwas status --retry")
    if status.pending:
        return Finding("work", "warning", f"{status.pending:,} pending. If that does not fall, see the service's log.")
    return Finding("work", "ok", "Nothing is pending or has failed.")


def check_scope(folder: Path) -> Iterator[Finding]:
    place = workspace.find(folder)
    if place.scope is None:
        yield Finding("scope", "warning", f"Everwas is {place.why}. To undo that, run there: everwas scope reset")
    else:
        yield Finding("scope", "ok", f"{place.scope} ({place.why})")


def check_clients(project: Path) -> Iterator[Finding]:
    """Check that each installed client is set to start this Everwas."""
    findings = {}
    for client in all_clients():
        finding = _check_client(client, project)
        if finding or is_installed(client):
            findings[client.name] = finding
    if not findings:
        yield Finding(
            "clients", "warning", "No coding client was found. For the Claude app: everwas connect claude-app"
        )
    # People keep clients that they do not use, so one that is not connected is a fault only if none is.
    level: Level = "warning" if any(findings.values()) else "fault"
    for name, finding in findings.items():
        yield finding or Finding(name, level, f"It is not connected. Run: everwas connect {name}")


def check_mcp(folder: Path) -> Iterator[Finding]:
    """Start `everwas mcp` as a client would, and have it list its tools."""
    program = own_program()
    count = 0
    with tempfile.TemporaryFile("w+", errors="replace") as stderr:
        # The MCP client has many ways to fail. What the server printed says more than any of them.
        with suppress(Exception):
            count = asyncio.run(_count_tools(program, folder, cast(TextIO, stderr)))
        stderr.seek(0)
        complaint = _last_line(stderr.read())
    if count:
        yield Finding("mcp", "ok", f"`everwas mcp` starts, and lists {count} tools.")
    else:
        yield Finding("mcp", "fault", f"`everwas mcp` listed no tools{complaint}. {_REINSTALL}")


def check_hook(folder: Path) -> Iterator[Finding]:
    """Run `everwas hook` on an empty prompt, which neither stores nor recalls anything."""
    event = json.dumps(
        {"hook_event_name": "UserPromptSubmit", "session_id": "doctor", "cwd": str(folder), "prompt": ""}
    )
    try:
        result = subprocess.run(
            [own_program(), "hook"],
            input=event,
            cwd=folder,
            capture_output=True,
            errors="replace",
            timeout=PROCESS_SECONDS,
        )
    except subprocess.TimeoutExpired:
        yield Finding("hook", "fault", f"`everwas hook` did not end in {PROCESS_SECONDS:g} s. Reinstall Everwas.")
        return
    # A hook exits with 0 whatever happens, and complains on standard error.
    if not result.returncode and "everwas hook:" not in result.stderr:
        yield Finding("hook", "ok", "`everwas hook` runs.")
    elif "in time" in result.stderr:
        yield Finding("hook", "warning", "`everwas hook` ran out of time. Try again when the machine is less busy.")
    else:
        yield Finding("hook", "fault", f"`everwas hook` failed{_last_line(result.stderr)}. {_REINSTALL}")


def check_spool() -> Iterator[Finding]:
    if spool.is_full():
        yield Finding("spool", "fault", "It is full, so sessions are not being saved. Run: everwas spool send")
    elif refused := spool.refused():
        yield Finding("spool", "fault", f"The service refused {len(refused):,}. See why: everwas spool")
    elif queued := spool.queued():
        yield Finding("spool", "warning", f"{len(queued):,} waiting. Once the service is up, run: everwas spool send")
    else:
        yield Finding("spool", "ok", "Nothing is waiting.")


def check_autostart() -> Iterator[Finding]:
    manager = this_manager()
    if not manager.file.exists():
        if not _is_remote():
            yield Finding("autostart", "warning", f"It will not start after a reboot. {_INSTALL}")
        return
    state = manager.state()
    program = manager.program()
    if program and not shutil.which(program):
        yield Finding("autostart", "fault", f"{manager.file} names {program}, which cannot be run. {_INSTALL}")
    elif state.state == "failed":
        yield Finding("autostart", "fault", f"The service has failed. See why: {manager.logs}")
    elif state.state == "stopped":
        yield Finding("autostart", "warning", "The service is stopped. Run: everwas service start")
    elif not state.enabled:
        yield Finding("autostart", "warning", f"The service is disabled. {_INSTALL}")
    else:
        yield Finding("autostart", "ok", f"{manager.name} runs it. {manager.advice() or ''}".strip())


def check_secrets() -> Iterator[Finding]:
    key_files = [_data_folder() / name for name in (ADMIN_KEY_FILE, LOCAL_KEY_FILE, "neo4j/password")]
    paths = [path for path in (*key_files, discovery.connection_path(), this_manager().secrets) if path.exists()]
    exposed = [str(path) for path in paths if path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)]
    if exposed:
        yield Finding("secrets", "fault", f"Key files are open to other users. Run: chmod 600 {shlex.join(exposed)}")
    else:
        yield Finding("secrets", "ok", "No key file is open to other users.")


def check_disk() -> Iterator[Finding]:
    data = _data_folder()
    free = shutil.disk_usage(next(folder for folder in (data, *data.parents) if folder.exists())).free
    message = f"{free / 10**9:,.1f} GB free for {data}."
    if free < _DISK_LOW_BYTES:
        yield Finding("disk", "fault" if free < _DISK_FULL_BYTES else "warning", f"Only {message} Free some space.")
    else:
        yield Finding("disk", "ok", message)


def _run_check(name: str, check: Callable[[], Iterable[Finding]]) -> list[Finding]:
    """Return a check's findings, with an error that cut it short as the last."""
    findings = []
    try:
        for finding in check():
            findings.append(finding)
    except (EverwasError, OSError) as error:
        findings.append(Finding(name, "fault", str(error)))
    return findings


def _describe_unreachable(client: Client, error: EverwasError) -> str:
    if isinstance(error.__cause__, httpx.ReadTimeout):
        return f"{_address(client)} did not answer within {SERVICE_SECONDS:g} s. See its log, and restart it."
    return str(error)


def _address(client: Client) -> str:
    return str(httpx.URL(client.url).copy_with(userinfo=b""))


def _may_write(client: Client) -> bool:
    """Try the key by retrying the work of an empty scope, which takes a key that may write and changes nothing."""
    try:
        client.retry(_UNUSED_SCOPE)
    except Forbidden as error:
        # A key that is limited to other scopes is refused too, but only after it has passed as one that writes.
        if _UNUSED_SCOPE in str(error):
            return True
        if "read-only" in str(error):
            return False
        raise
    return True


def _overall_status(client: Client) -> Status | None:
    """Return the status of all scopes, or None for a key that must name one."""
    try:
        return client.status()
    except EverwasError:
        return None


def _check_client(client: CodingClient, project: Path) -> Finding | None:
    """Return the worst finding, or None if there is no trace of Everwas. A project's settings go before the user's."""
    entries = []
    problems: list[Finding] = []
    try:
        for project_file, user_file in zip(client.settings_files(project), client.settings_files(None), strict=True):
            in_project = project_file != user_file and _is_present(_read_entry(project_file))
            entry = _read_entry(project_file if in_project else user_file)
            remedy = f"Run: everwas connect {client.name}{' --project' if in_project else ''}"
            entries.append((entry, remedy))
        if not any(_is_present(entry) for entry, _ in entries):
            return None
        for entry, remedy in entries:
            problems += _entry_problems(client.name, entry, remedy)
    except EverwasError as error:
        return Finding(client.name, "fault", str(error))
    places = "; ".join(f"{entry.label} in {entry.document.path}" for entry, _ in entries)
    return min(problems, key=lambda problem: problem.level != "fault", default=Finding(client.name, "ok", places))


def _read_entry(file: SettingsFile) -> Entry:
    return parse_entry(file, local_launch.read(file.path))


def _is_present(entry: Entry) -> bool:
    return any(entry.launches().values()) or entry.is_custom()


def _entry_problems(name: str, entry: Entry, remedy: str) -> Iterator[Finding]:
    path = entry.document.path
    if entry.is_custom():
        yield Finding(name, "warning", f"The entry in {path} is your own, and was not checked.")
        return
    if setting := entry.disabled_by():
        yield Finding(name, "fault", f"{setting} in {path}. Remove that setting.")
    launches = entry.launches()
    missing = [part for part, launch in launches.items() if not launch]
    if missing:
        yield Finding(name, "fault", f"{path} lacks the {', '.join(missing)}. {remedy}")
    own = this_launch()
    for launch in filter(None, launches.values()):
        program = shutil.which(Path(os.path.expandvars(launch.program)).expanduser())
        data = _data_folder_of(launch)
        if not program:
            yield Finding(name, "fault", f"{path} names {launch.program}, which cannot be run. {remedy}")
        elif not Path(program).samefile(own.program):
            yield Finding(name, "warning", f"{path} names another installation, {program}. {remedy}")
        elif data != _data_folder_of(own):
            yield Finding(name, "warning", f"It uses the data in {data}, and this shell does not. {remedy}")


async def _count_tools(program: str, folder: Path, stderr: TextIO) -> int:
    # Imported in this check's own thread, so that the others need not wait for it.
    import mcp

    server = mcp.StdioServerParameters(command=program, args=["mcp"], env=dict(os.environ), cwd=folder)
    async with asyncio.timeout(PROCESS_SECONDS), mcp.Client(mcp.stdio_client(server, stderr)) as client:
        return len((await client.list_tools()).tools)


def _last_line(output: str) -> str:
    """Return the last line with words in it, in brackets."""
    lines = [line for line in output.splitlines() if any(map(str.isalpha, line))]
    return f" ({lines[-1].strip(' │')[:200]})" if lines else ""


def _data_folder_of(launch: Launch) -> str:
    return absolute(str(launch.environment.get("EVERWAS_DATA") or default_data_folder()))


def _data_folder() -> Path:
    with suppress(EverwasError):
        return find_instance().data
    return Path(absolute(os.environ.get("EVERWAS_DATA") or str(default_data_folder())))


def _is_remote() -> bool:
    return bool(os.environ.get("EVERWAS_URL") or saved_connection())
