"""systemd and launchd, as far as one user's service needs them."""

import os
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

from everwas.errors import Unavailable
from everwas.user_files import config_folder
from everwas_services.setup import files, units
from everwas_services.setup.launch import Launch, folder

_ASK_SECONDS = 3
_ACT_SECONDS = units.STOP_SECONDS + 15
_WITHOUT = "Run `everwas serve` under a supervisor of your own, or use Docker Compose."


@dataclass(frozen=True)
class State:
    state: Literal["running", "stopped", "failed"]
    enabled: bool
    """Whether it starts by itself."""
    pid: int | None = None


class Systemd:
    name, unit = "systemd", "everwas.service"
    logs = "journalctl --user -u everwas"

    def __init__(self) -> None:
        self.file = folder("XDG_CONFIG_HOME", ".config") / "systemd/user" / self.unit
        self.secrets = config_folder() / "service.env"

    def state(self) -> State:
        shown = _ask("systemctl", "--user", "show", self.unit, "--property=ActiveState,SubState,UnitFileState,MainPID")
        if shown.returncode:
            raise Unavailable(f"This user has no systemd session ({_complaint(shown)}). Log in directly. {_WITHOUT}")
        found = dict(line.split("=", 1) for line in shown.stdout.splitlines() if "=" in line)
        enabled, pid = found.get("UnitFileState") == "enabled", int(found.get("MainPID") or 0)
        if found.get("ActiveState") == "failed" or found.get("SubState", "").startswith("auto-restart"):
            return State("failed", enabled)
        return State("running", enabled, pid) if pid else State("stopped", enabled)

    def program(self) -> str | None:
        return units.systemd_program(files.read(self.file) or "")

    def install(self, launch: Launch) -> None:
        unit = units.systemd_unit(launch.program, self.secrets)
        files.write(self.secrets, units.systemd_environment(launch.environment), keep_mode=False)
        files.write(self.file, unit, mode=0o644)
        _act("systemctl", "--user", "daemon-reload")
        # By its path, since the manager may not have this shell's XDG_CONFIG_HOME.
        _act("systemctl", "--user", "enable", str(self.file))

    def start(self) -> None:
        # Clears the count of failures, which would refuse the start. It fails for a unit that is not loaded.
        _ask("systemctl", "--user", "reset-failed", self.unit)
        _act("systemctl", "--user", "start", self.unit)

    def stop(self) -> None:
        _act("systemctl", "--user", "stop", self.unit)

    def uninstall(self) -> None:
        _act("systemctl", "--user", "disable", self.unit)
        files.remove(self.file)
        files.remove(self.secrets)
        _act("systemctl", "--user", "daemon-reload")

    def advice(self) -> str | None:
        with suppress(Unavailable):
            if "Linger=yes" in _ask("loginctl", "show-user", str(os.getuid()), "--property=Linger").stdout:
                return None
        return "It runs only while you are logged in. To run it from boot: loginctl enable-linger"


class Launchd:
    name, label = "launchd", "everwas.serve"

    def __init__(self) -> None:
        self.file = self.secrets = Path.home() / "Library/LaunchAgents" / f"{self.label}.plist"
        self._log = Path.home() / "Library/Logs/everwas.log"
        self.logs = f"tail {shlex.quote(str(self._log))}"
        self._domain = f"gui/{os.getuid()}"
        self._service = f"{self._domain}/{self.label}"

    def state(self) -> State:
        shown = _ask("launchctl", "print", self._service)
        if shown.returncode and _ask("launchctl", "print", self._domain).returncode:
            raise Unavailable(f"This user has no launchd session. Log in at the Mac's screen. {_WITHOUT}")
        if pid := re.search(r"^\s*pid = (\d+)", shown.stdout, re.MULTILINE):
            return State("running", True, int(pid[1]))
        failed = re.search(r"last exit code = [1-9]|last terminating signal", shown.stdout)
        return State("failed" if failed else "stopped", self.file.exists())

    def program(self) -> str | None:
        return units.launchd_program(files.read(self.file) or "")

    def install(self, launch: Launch) -> None:
        files.write(self.file, units.launchd_agent(self.label, launch, self._log), keep_mode=False)
        with files.explained(self._log.parent, "made"):
            self._log.parent.mkdir(parents=True, exist_ok=True)
        _act("launchctl", "enable", self._service)

    def start(self) -> None:
        # launchd reads the file only when it loads the agent.
        self.stop()
        _act("launchctl", "bootstrap", self._domain, str(self.file))

    def stop(self) -> None:
        """Unloading returns before the process has ended."""
        if not self._loaded():
            return
        asked = _run(("launchctl", "bootout", self._service), _ACT_SECONDS)
        deadline = time.monotonic() + _ACT_SECONDS
        while self._loaded():
            if time.monotonic() > deadline:
                raise Unavailable(f"launchd did not stop Everwas ({_complaint(asked)}). See: {self.logs}")
            time.sleep(0.2)

    def uninstall(self) -> None:
        files.remove(self.file)

    def advice(self) -> str | None:
        return None

    def _loaded(self) -> bool:
        return _ask("launchctl", "print", self._service).returncode == 0


Manager = Systemd | Launchd


def this_manager() -> Manager:
    return Launchd() if sys.platform == "darwin" else Systemd()


def _ask(*command: str) -> subprocess.CompletedProcess[str]:
    return _run(command, _ASK_SECONDS)


def _act(*command: str) -> None:
    if (result := _run(command, _ACT_SECONDS)).returncode:
        raise Unavailable(f"`{shlex.join(command)}` failed: {_complaint(result)}")


def _run(command: tuple[str, ...], seconds: float) -> subprocess.CompletedProcess[str]:
    if not shutil.which(command[0]):
        raise Unavailable(f"There is no service manager here: `{command[0]}` was not found. {_WITHOUT}")
    try:
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=seconds)
    except subprocess.TimeoutExpired:
        raise Unavailable(f"`{shlex.join(command)}` did not answer within {seconds} s. Try again.") from None


def _complaint(result: subprocess.CompletedProcess[str]) -> str:
    return " ".join((result.stderr or result.stdout).split()).rstrip(".") or f"exit code {result.returncode}"
