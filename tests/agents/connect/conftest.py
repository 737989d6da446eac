import os
import sys
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from everwas import EverwasError
from everwas_services.cli.app import app
from harness import free_port

SYSTEMCTL = """#!/bin/sh
echo "$*" >> "$HOME/calls"
read state < "$HOME/state"
[ "$state" = no-bus ] && { echo "Failed to connect to bus" >&2; exit 1; }
case "$2" in
    start) echo active > "$HOME/state" ;;
    stop) echo inactive > "$HOME/state" ;;
    show) echo "ActiveState=$state"; echo UnitFileState=enabled
        [ "$state" = active ] && echo MainPID=42 || echo MainPID=0 ;;
esac
"""
LAUNCHCTL = """#!/bin/sh
echo "$*" >> "$HOME/calls"
read state < "$HOME/state"
case "$1 $2" in
    bootstrap*) echo active > "$HOME/state" ;;
    bootout*) echo inactive > "$HOME/state" ;;
    "print "*/*/*) case "$state" in
        active) echo "	pid = 42" ;;
        failed) echo "	last exit code = 1" ;;
        *) exit 113 ;;
    esac ;;
esac
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A user with nothing installed but stand-ins for the service managers, at work in a project."""
    home = tmp_path / "home"
    for folder in (home, tmp_path / "bin", tmp_path / "project"):
        folder.mkdir()
    for name in list(os.environ):
        if name.startswith(("EVERWAS_", "XDG_", "CLAUDE_", "CODEX_", "GEMINI_", "SSL_CERT_FILE")):
            monkeypatch.delenv(name)
    for name, script in (("systemctl", SYSTEMCTL), ("launchctl", LAUNCHCTL)):
        (tmp_path / "bin" / name).write_text(script)
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.chdir(tmp_path / "project")
    return home


@pytest.fixture
def manager(home, monkeypatch):
    """The stand-in's state, which a test may set."""
    monkeypatch.setenv("EVERWAS_PORT", str(free_port()))
    (home / "state").write_text("inactive\n")
    return home / "state"


@pytest.fixture
def run():
    """The command line, in this process."""

    def run(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)))
        if isinstance(result.exception, EverwasError):
            return SimpleNamespace(code=1, said=result.output + str(result.exception))
        if result.exception and not isinstance(result.exception, SystemExit):
            raise result.exception
        return SimpleNamespace(code=result.exit_code, said=result.output)

    return run


@pytest.fixture
def install_at(tmp_path, monkeypatch):
    """Make this Everwas a script in some folder."""

    def install_at(folder, script='echo "$EVERWAS_DATA" "$@"'):
        program = tmp_path / folder / "everwas"
        program.parent.mkdir(exist_ok=True)
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)
        monkeypatch.setattr(sys, "argv", [str(program)])
        return program

    return install_at


@pytest.fixture
def put(home):
    def put(name, content):
        path = home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return put
