"""Checks of the whole set-up. They run side by side, so that one that hangs costs only its own time."""

import json
import os
import shlex
import shutil
import stat
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any, Literal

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
from everwas_services.agents.connect import CLIENTS, CodingClient, Target
from everwas_services.local import launch as local_launch
from everwas_services.local.background import this_manager
from everwas_services.local.launch import Launch, absolute, own_program, this_launch

# What a check reports.


Level = Literal["ok", "warning", "fault"]


@dataclass(frozen=True)
class Finding:
    check: str
    level: Level
    message: str
    """What was found and, unless all is well, what to do."""


# Whether each installed client is set to start this Everwas.


def check_clients(project: Path) -> Iterator[Finding]:
    """A client that is not connected is a fault only if none is: people keep clients that they do not use."""
    every = {client: _client(client, project) for client in CLIENTS}
    found = {client.name: finding for client, finding in every.items() if finding or client.installed}
    if not found:
        yield Finding(
            "clients", "warning", "No coding client was found. For the Claude app: everwas connect claude-app"
        )
    level: Level = "warning" if any(found.values()) else "fault"
    for name, finding in found.items():
        yield finding or Finding(name, level, f"It is not connected. Run: everwas connect {name}")


def _client(client: CodingClient, project: Path) -> Finding | None:
    """None if there is no trace of Everwas. A project's settings go before the user's."""
    try:
        pairs = zip(client.targets(project), client.targets(None), strict=True)
        used = [(own, " --project") if own != user and _has(own) else (user, "") for own, user in pairs]
        if not any(_has(target) for target, _ in used):
            return None
        problems = [problem for target, flag in used for problem in _problems(client.name, target, flag)]
    except EverwasError as error:
        return Finding(client.name, "fault", str(error))
    places = "; ".join(f"{target.entry.what} in {target.path}" for target, _ in used)
    return min(problems, key=lambda each: each.level != "fault", default=Finding(client.name, "ok", places))


def _has(target: Target) -> bool:
    document = target.document(local_launch.read(target.path))
    return any(target.entry.find(document).values()) or target.entry.is_custom(document)


def _problems(name: str, target: Target, flag: str) -> Iterator[Finding]:
    document, remedy = target.document(local_launch.read(target.path)), f"Run: everwas connect {name}{flag}"
    if target.entry.is_custom(document):
        yield Finding(name, "warning", f"The entry in {target.path} is your own, and was not checked.")
        return
    if obstacle := target.entry.obstacle(document):
        yield Finding(name, "fault", f"{obstacle} in {target.path}. Remove that setting.")
    launches, own = target.entry.find(document), this_launch()
    if missing := [what for what, launch in launches.items() if not launch]:
        yield Finding(name, "fault", f"{target.path} lacks the {', '.join(missing)}. {remedy}")
    for launch in filter(None, launches.values()):
        program = shutil.which(Path(os.path.expandvars(launch.program)).expanduser())
        if not program:
            yield Finding(name, "fault", f"{target.path} names {launch.program}, which cannot be run. {remedy}")
        elif not Path(program).samefile(own.program):
            yield Finding(name, "warning", f"{target.path} names another installation, {program}. {remedy}")
        elif _data_folder_of(launch) != _data_folder_of(own):
            yield Finding(
                name, "warning", f"It uses the data in {_data_folder_of(launch)}, and this shell does not. {remedy}"
            )


def _data_folder_of(launch: Launch) -> str:
    return absolute(str(launch.environment.get("EVERWAS_DATA") or default_data_folder()))


# Checks of this folder and this machine.


_FULL_BYTES, _LOW_BYTES = 300 * 10**6, 2 * 10**9
_INSTALL = "Run: everwas service install"


def check_scope(folder: Path) -> Iterator[Finding]:
    place = workspace.find(folder)
    if place.scope is None:
        yield Finding("scope", "warning", f"Everwas is {place.why}. To undo that, run there: everwas scope reset")
    else:
        yield Finding("scope", "ok", f"{place.scope} ({place.why})")


def check_spool() -> Iterator[Finding]:
    if spool.full():
        yield Finding("spool", "fault", "It is full, so sessions are not being saved. Run: everwas spool send")
    elif refused := spool.refused():
        yield Finding("spool", "fault", f"The service refused {len(refused):,}. See why: everwas spool")
    elif count := spool.waiting():
        yield Finding("spool", "warning", f"{count:,} waiting. Once the service is up, run: everwas spool send")
    else:
        yield Finding("spool", "ok", "Nothing is waiting.")


def check_autostart() -> Iterator[Finding]:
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


def check_secrets() -> Iterator[Finding]:
    kept = [_data() / name for name in (ADMIN_KEY_FILE, LOCAL_KEY_FILE, "neo4j/password")]
    paths = [path for path in (*kept, discovery.connection_path(), this_manager().secrets) if path.exists()]
    if exposed := [str(path) for path in paths if path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)]:
        yield Finding("secrets", "fault", f"Key files are open to other users. Run: chmod 600 {shlex.join(exposed)}")
    else:
        yield Finding("secrets", "ok", "No key file is open to other users.")


def check_disk() -> Iterator[Finding]:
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


# Starting `everwas mcp` and `everwas hook` as a client would.
#
# It is always this installation that is run, never a command from a settings file, which may be a stranger's.


PATIENCE_SECONDS = 20.0
_REINSTALL = "Reinstall Everwas if that does not explain it."
_HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "doctor", "version": "1"}}


def check_mcp(folder: Path) -> Iterator[Finding]:
    with tempfile.TemporaryFile() as errors:
        tools = _tools(folder, errors)
        errors.seek(0)
        said = _last_line(errors.read())
    if tools:
        yield Finding("mcp", "ok", f"`everwas mcp` starts, and lists {len(tools)} tools.")
    else:
        yield Finding("mcp", "fault", f"`everwas mcp` listed no tools{said}. {_REINSTALL}")


def check_hook(folder: Path) -> Iterator[Finding]:
    """An empty prompt neither stores nor recalls anything."""
    event = {"hook_event_name": "UserPromptSubmit", "session_id": "doctor", "cwd": str(folder), "prompt": ""}
    command, given = [own_program(), "hook"], json.dumps(event).encode()
    try:
        result = subprocess.run(command, input=given, cwd=folder, capture_output=True, timeout=PATIENCE_SECONDS)
    except subprocess.TimeoutExpired:
        yield Finding("hook", "fault", f"`everwas hook` did not end in {PATIENCE_SECONDS:g} s. Reinstall Everwas.")
        return
    # A hook exits with 0 whatever happens, and complains on standard error.
    if result.returncode or b"everwas hook:" in result.stderr:
        if b"in time" in result.stderr:
            yield Finding("hook", "warning", "`everwas hook` ran out of time. Try again when the machine is less busy.")
        else:
            yield Finding("hook", "fault", f"`everwas hook` failed{_last_line(result.stderr)}. {_REINSTALL}")
    else:
        yield Finding("hook", "ok", "`everwas hook` runs.")


def _tools(folder: Path, errors: IO[bytes]) -> list[object]:
    """Spoken by hand: importing the SDK's client would double the time that this takes."""
    command, pipe, tools = [own_program(), "mcp"], subprocess.PIPE, []
    with (
        suppress(BrokenPipeError, ValueError, LookupError, TypeError),
        subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe, stderr=errors, bufsize=0) as server,
    ):
        watchdog = threading.Timer(PATIENCE_SECONDS, server.kill)
        watchdog.start()
        try:
            _send(server, id=1, method="initialize", params=_HELLO)
            _send(server, method="notifications/initialized")
            tools = _send(server, id=2, method="tools/list")["tools"]
        finally:
            watchdog.cancel()
            server.kill()
    return tools


def _send(server: subprocess.Popen[bytes], **message: object) -> Any:
    """The result, if the message is a request."""
    assert server.stdin and server.stdout
    server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
    while "id" in message:
        reply = json.loads(server.stdout.readline())
        if "method" not in reply:
            return reply["result"]
    return None


def _last_line(output: bytes) -> str:
    lines = [line for line in output.decode(errors="replace").splitlines() if any(map(str.isalpha, line))]
    return f" ({lines[-1].strip(' │')[:200]})" if lines else ""


# Whether the service answers, and what this key may do there.


_SERVICE_SECONDS = 3.0
_UNUSED_SCOPE = "everwas-doctor"


def check_service(scope: str | None) -> Iterator[Finding]:
    url = None if os.environ.get("EVERWAS_URL") else find_url()
    with Client(url, timeout=_SERVICE_SECONDS) as client:
        try:
            health = client.health()
        except EverwasError as error:
            yield Finding("service", "fault", _unreachable(client, error))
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
        if status := _everything(client) or status:
            yield work(status)


def work(status: Status) -> Finding:
    if status.failed:
        cause = f" ({status.errors[0][:200]})" if status.errors else ""
        return Finding("work", "fault", f"{status.failed:,} failed{cause}. Fix the cause, then: everwas status --retry")
    if status.pending:
        return Finding("work", "warning", f"{status.pending:,} pending. If that does not fall, see the service's log.")
    return Finding("work", "ok", "Nothing is pending or has failed.")


def health_findings(health: Health, url: str) -> Iterator[Finding]:
    if health.degraded:
        missing = " and ".join(health.degraded)
        yield Finding("service", "fault", f"{url} searches without its {missing} channel. See the service's log.")
    else:
        yield Finding("service", "ok", f"{url} is healthy.")
    if health.version == (own := version("everwas")):
        yield Finding("version", "ok", own)
    else:
        remedy = "Upgrade the older one, and restart the service."
        yield Finding("version", "fault", f"The service is {health.version} and this program is {own}. {remedy}")


def _unreachable(client: Client, error: EverwasError) -> str:
    if isinstance(error.__cause__, httpx.ReadTimeout):
        return f"{_address(client)} did not answer within {_SERVICE_SECONDS:g} s. See its log, and restart it."
    return str(error)


def _address(client: Client) -> str:
    return str(httpx.URL(client.url).copy_with(userinfo=b""))


def _may_write(client: Client) -> bool:
    """Retrying the work of an empty scope takes a key that may write, and changes nothing."""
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


def _everything(client: Client) -> Status | None:
    """None for a key that must name a scope."""
    try:
        return client.status()
    except EverwasError:
        return None


_Check = Callable[[], Iterable[Finding]]


def examine(folder: Path) -> list[Finding]:
    scope, root = None, folder
    # The check of the scope reports this.
    with suppress(EverwasError):
        place = workspace.find(folder)
        scope, root = place.scope, place.root
    checks: dict[str, _Check] = {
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
        return [finding for found in pool.map(_run, checks, checks.values()) for finding in found]


def _run(name: str, check: _Check) -> list[Finding]:
    findings = []
    try:
        for finding in check():
            findings.append(finding)
    except (EverwasError, OSError) as error:
        findings.append(Finding(name, "fault", str(error)))
    return findings
