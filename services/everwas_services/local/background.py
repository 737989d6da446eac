"""Installs, starts and removes the background service, under systemd or launchd."""

import os
import plistlib
import re
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from xml.parsers.expat import ExpatError

from everwas.errors import InvalidInput, NotFound, Unavailable
from everwas.user_files import config_folder
from everwas_services.local import launch as local_launch
from everwas_services.local.folder import listen, locked
from everwas_services.local.launch import Launch, absolute, folder, locations, own_program
from everwas_services.settings import Settings

STOP_SECONDS = 90
_RESTART_SECONDS = 10
_CLIENTS_ONLY = ("EVERWAS_URL", "EVERWAS_KEY", "EVERWAS_SCOPE")
_INHERITED = re.compile(
    r"EVERWAS_\w+|HF_(HOME|HUB_CACHE|HUB_OFFLINE|ENDPOINT|TOKEN)|(?i:(https?|all|no)_proxy)|(REQUESTS|CURL)_CA_BUNDLE"
    r"|PATH|PYTHONPATH|JAVA_HOME|MAVEN_OPTS|SSL_CERT_DIR|XDG_CACHE_HOME|LANG|LC_ALL"
)
_PROVIDERS = {"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY", "bedrock": r"AWS_\w+"}
_MODEL_FOLDERS = ("embedder_model", "reranker_model", "reader_base_model", "judge_base_model")


_QUERY_SECONDS = 3
_EXECUTE_SECONDS = STOP_SECONDS + 15
_WITHOUT_A_MANAGER = "Run `everwas serve` under a supervisor of your own, or use Docker Compose."


def service_environment(settings: Settings) -> dict[str, str]:
    """What `everwas serve` would read in this shell, with absolute paths. Other programs' secrets stay behind."""
    providers = {settings.llm, settings.embedder, settings.categoriser} & _PROVIDERS.keys()
    inherited = re.compile("|".join([_INHERITED.pattern, *(_PROVIDERS[name] for name in providers)]))
    found = {name: value for name, value in os.environ.items() if value and inherited.fullmatch(name)}
    for field, value in settings:
        name = f"EVERWAS_{field.upper()}"
        if isinstance(value, Path) or (field in _MODEL_FOLDERS and value and Path(value).exists()):
            found[name] = absolute(str(value))
        elif field.endswith("_credential") and value:
            kind, _, source = value.partition(":")
            if kind == "file":
                found[name] = f"file:{absolute(source)}"
            elif kind == "env" and source in os.environ:
                found[source] = os.environ[source]
    found |= locations() | {"EVERWAS_HOST": settings.host, "EVERWAS_PORT": str(settings.port)}
    found["EVERWAS_DATA"] = str(settings.data)
    return {name: found[name] for name in sorted(found) if name not in _CLIENTS_ONLY}


def systemd_unit(program: str, environment_file: Path) -> str:
    """Return the text of the systemd unit."""
    # This setting takes no quotes, and is a glob.
    pattern = re.sub(r"[\\*?\[]", r"\\\g<0>", _one_line(str(environment_file))).replace("%", "%%")
    return f"""\
# Written by `everwas service install`. Put changes in a drop-in: systemctl --user edit everwas
[Unit]
Description=Everwas, long-term memory for AI agents
StartLimitIntervalSec=600
StartLimitBurst=10

[Service]
ExecStart={_command(_one_line(program))}
EnvironmentFile={pattern}
Restart=on-failure
RestartSec={_RESTART_SECONDS}
# Only Everwas is told to stop. It stops Neo4j once its own writes are done.
KillMode=mixed
TimeoutStopSec={STOP_SECONDS}

[Install]
WantedBy=default.target
"""


def systemd_program(unit: str) -> str | None:
    """The program in a unit that `systemd_unit` wrote."""
    found = re.search(r"""^ExecStart=(?:/bin/sh -c '.*?' )?"((?:\\.|[^"\\])*)\"""", unit, re.MULTILINE)
    return re.sub(r"\\(.)|%(%)|\$(\$)", r"\1\2\3", found[1]) if found else None


def systemd_environment(environment: dict[str, str]) -> str:
    """Return the text of the unit's file of variables."""
    escaped = {name: re.sub(r'[\\"$`]', r"\\\g<0>", value) for name, value in environment.items()}
    return "".join(f'{name}="{value}"\n' for name, value in escaped.items())


def launchd_agent(label: str, launch: Launch, log: Path) -> str:
    """Return the text of the launchd agent."""
    agent = {
        "Label": label,
        "ProgramArguments": [launch.program, "serve"],
        "EnvironmentVariables": launch.environment,
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "ThrottleInterval": _RESTART_SECONDS,
        "ExitTimeOut": STOP_SECONDS,
        # Otherwise launchd throttles its processor and disk time, and hooks time out.
        "ProcessType": "Interactive",
        "StandardOutPath": str(log),
        "StandardErrorPath": str(log),
    }
    try:
        return plistlib.dumps(agent).decode()
    except ValueError:
        raise InvalidInput("A setting holds a control character, which launchd cannot take. Remove it.") from None


def launchd_program(agent: str) -> str | None:
    """The program in an agent that `launchd_agent` wrote."""
    try:
        return str(plistlib.loads(agent.encode())["ProgramArguments"][0])
    except (ValueError, LookupError, TypeError, ExpatError):
        return None


@dataclass(frozen=True)
class State:
    """What a service manager says of the service."""

    state: Literal["running", "stopped", "failed"]
    enabled: bool
    """Whether it starts by itself."""
    pid: int | None = None


class Systemd:
    """The service as a systemd user unit."""

    name = "systemd"
    unit = "everwas.service"
    logs = "journalctl --user -u everwas"

    def __init__(self) -> None:
        self.file = folder("XDG_CONFIG_HOME", ".config") / "systemd/user" / self.unit
        self.secrets = config_folder() / "service.env"

    def state(self) -> State:
        result = _query(
            "systemctl", "--user", "show", self.unit, "--property=ActiveState,SubState,UnitFileState,MainPID"
        )
        if result.returncode:
            raise Unavailable(
                f"This user has no systemd session ({_error_text(result)}). Log in directly. {_WITHOUT_A_MANAGER}"
            )
        found = dict(line.split("=", 1) for line in result.stdout.splitlines() if "=" in line)
        enabled = found.get("UnitFileState") == "enabled"
        pid = int(found.get("MainPID") or 0)
        if found.get("ActiveState") == "failed" or found.get("SubState", "").startswith("auto-restart"):
            return State("failed", enabled)
        return State("running", enabled, pid) if pid else State("stopped", enabled)

    def program(self) -> str | None:
        return systemd_program(local_launch.read(self.file) or "")

    def install(self, launch: Launch) -> None:
        unit = systemd_unit(launch.program, self.secrets)
        local_launch.write(self.secrets, systemd_environment(launch.environment), keep_mode=False)
        local_launch.write(self.file, unit, mode=0o644)
        _execute("systemctl", "--user", "daemon-reload")
        # By its path, since the manager may not have this shell's XDG_CONFIG_HOME.
        _execute("systemctl", "--user", "enable", str(self.file))

    def start(self) -> None:
        # Clears the count of failures, which would refuse the start. It fails for a unit that is not loaded.
        _query("systemctl", "--user", "reset-failed", self.unit)
        _execute("systemctl", "--user", "start", self.unit)

    def stop(self) -> None:
        _execute("systemctl", "--user", "stop", self.unit)

    def uninstall(self) -> None:
        _execute("systemctl", "--user", "disable", self.unit)
        local_launch.remove(self.file)
        local_launch.remove(self.secrets)
        _execute("systemctl", "--user", "daemon-reload")

    def advice(self) -> str | None:
        with suppress(Unavailable):
            if "Linger=yes" in _query("loginctl", "show-user", str(os.getuid()), "--property=Linger").stdout:
                return None
        return "It runs only while you are logged in. To run it from boot: loginctl enable-linger"


class Launchd:
    """The service as a launchd agent."""

    name = "launchd"
    label = "everwas.serve"

    def __init__(self) -> None:
        self.file = self.secrets = Path.home() / "Library/LaunchAgents" / f"{self.label}.plist"
        self._log = Path.home() / "Library/Logs/everwas.log"
        self.logs = f"tail {shlex.quote(str(self._log))}"
        self._domain = f"gui/{os.getuid()}"
        self._service = f"{self._domain}/{self.label}"

    def state(self) -> State:
        result = _query("launchctl", "print", self._service)
        if result.returncode and _query("launchctl", "print", self._domain).returncode:
            raise Unavailable(f"This user has no launchd session. Log in at the Mac's screen. {_WITHOUT_A_MANAGER}")
        if pid := re.search(r"^\s*pid = (\d+)", result.stdout, re.MULTILINE):
            return State("running", True, int(pid[1]))
        failed = re.search(r"last exit code = [1-9]|last terminating signal", result.stdout)
        return State("failed" if failed else "stopped", self.file.exists())

    def program(self) -> str | None:
        return launchd_program(local_launch.read(self.file) or "")

    def install(self, launch: Launch) -> None:
        local_launch.write(self.file, launchd_agent(self.label, launch, self._log), keep_mode=False)
        with local_launch.explained(self._log.parent, "made"):
            self._log.parent.mkdir(parents=True, exist_ok=True)
        _execute("launchctl", "enable", self._service)

    def start(self) -> None:
        # launchd reads the file only when it loads the agent.
        self.stop()
        _execute("launchctl", "bootstrap", self._domain, str(self.file))

    def stop(self) -> None:
        """Unloading returns before the process has ended."""
        if not self._loaded():
            return
        result = _run(("launchctl", "bootout", self._service), _EXECUTE_SECONDS)
        deadline = time.monotonic() + _EXECUTE_SECONDS
        while self._loaded():
            if time.monotonic() > deadline:
                raise Unavailable(f"launchd did not stop Everwas ({_error_text(result)}). See: {self.logs}")
            time.sleep(0.2)

    def uninstall(self) -> None:
        local_launch.remove(self.file)

    def advice(self) -> str | None:
        return None

    def _loaded(self) -> bool:
        return _query("launchctl", "print", self._service).returncode == 0


Manager = Systemd | Launchd


def this_manager() -> Manager:
    return Launchd() if sys.platform == "darwin" else Systemd()


def install(manager: Manager, settings: Settings) -> Launch:
    """Write the service and start it. One that is installed is restarted with the new settings."""
    launch = Launch(own_program(), service_environment(settings))
    if manager.state().state != "running":
        _refuse_if_taken(settings)
    manager.install(launch)
    manager.stop()
    _refuse_if_taken(settings)
    manager.start()
    return launch


def state(manager: Manager) -> State:
    """Return the service's state, or raise `NotFound` if it is not installed."""
    if not manager.file.exists():
        raise NotFound("The service is not installed. Install it with `everwas service install`.")
    return manager.state()


def start(manager: Manager) -> bool:
    """Start the service, and return whether it was not yet running."""
    if state(manager).state == "running":
        return False
    manager.start()
    return True


def stop(manager: Manager) -> None:
    """Stop the service until it is started again."""
    state(manager)
    manager.stop()


def uninstall(manager: Manager) -> None:
    """Stop the service and remove its files."""
    stop(manager)
    manager.uninstall()


def _command(program: str) -> str:
    quoted = '"' + re.sub(r'[\\"]', r"\\\g<0>", program).replace("%", "%%").replace("$", "$$") + '"'
    # systemd refuses quotes and backslashes in a program's path, and unescapes `$$` only in arguments.
    return f"/bin/sh -c 'exec \"$$0\" serve' {quoted}" if re.search(r"""[\\"'$]""", program) else f"{quoted} serve"


def _one_line(path: str) -> str:
    if not path.isprintable():
        raise InvalidInput(f"systemd cannot take the path {path!r}. Use one without control characters.")
    return path


def _query(*command: str) -> subprocess.CompletedProcess[str]:
    return _run(command, _QUERY_SECONDS)


def _execute(*command: str) -> None:
    result = _run(command, _EXECUTE_SECONDS)
    if result.returncode:
        raise Unavailable(f"`{shlex.join(command)}` failed: {_error_text(result)}")


def _run(command: tuple[str, ...], seconds: float) -> subprocess.CompletedProcess[str]:
    if not shutil.which(command[0]):
        raise Unavailable(f"There is no service manager here: `{command[0]}` was not found. {_WITHOUT_A_MANAGER}")
    try:
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=seconds)
    except subprocess.TimeoutExpired:
        raise Unavailable(f"`{shlex.join(command)}` did not answer within {seconds} s. Try again.") from None


def _error_text(result: subprocess.CompletedProcess[str]) -> str:
    return " ".join((result.stderr or result.stdout).split()).rstrip(".") or f"exit code {result.returncode}"


def _refuse_if_taken(settings: Settings) -> None:
    """Raise if the data folder or the port is taken. The manager would only start the service over and over."""
    try:
        with locked(settings.data):
            pass
    except Unavailable:
        raise Unavailable(
            f"Everwas is already running on {settings.data}. Stop that `everwas serve`, then install again."
        ) from None
    listen(settings.host, settings.port).close()
