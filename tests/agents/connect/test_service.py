import json
import plistlib
import socket
import subprocess

import pytest

from everwas_services.local import background
from everwas_services.local.folder import locked

AWKWARD = """a b%h$HOME"c"'d'\\e`f`"""


@pytest.fixture(params=[background.Systemd, background.Launchd])
def each(request, manager, monkeypatch):
    monkeypatch.setattr(background, "this_manager", request.param)
    return request.param()


def test_a_service_from_install_to_uninstall(run, each, manager, monkeypatch):
    monkeypatch.setenv("EVERWAS_ADMIN_KEY", "s3cret")
    assert "not installed" in run("service", "status").said
    result = run("service", "install")
    assert result.code == 0 and "s3cret" not in result.said
    assert "s3cret" in each.secrets.read_text() and each.secrets.stat().st_mode & 0o777 == 0o600
    assert json.loads(run("service", "status", "--json").said)["pid"] == 42
    assert "already running" in run("service", "start").said
    monkeypatch.delenv("EVERWAS_ADMIN_KEY")
    assert run("service", "install").code == 0 and "s3cret" not in each.secrets.read_text()
    run("service", "stop")
    assert run("service", "status").code == 1
    manager.write_text("failed\n")
    assert "Failed" in run("service", "status").said
    run("service", "start")
    assert run("service", "status").code == 0
    run("service", "uninstall")
    assert manager.read_text() == "inactive\n" and not each.file.exists() and not each.secrets.exists()


def test_settings_reach_the_service_as_they_are(run, each, home, install_at, monkeypatch):
    program = install_at(AWKWARD)
    given = {"EVERWAS_NEO4J_PASSWORD": AWKWARD + "\n#", "EVERWAS_LLM_CREDENTIAL": "env:MY_KEY", "MY_KEY": "k"}
    for name, value in (given | {"OPENAI_API_KEY": "unused", "EVERWAS_KEY": "unused"}).items():
        monkeypatch.setenv(name, value)
    run("service", "install", "--data", "../home/my data")
    if each.name == "launchd":
        found = plistlib.loads(each.file.read_bytes())["EnvironmentVariables"]
    else:
        # systemd reads double quotes in this file as a shell does.
        printed = subprocess.check_output(["/bin/sh", "-ac", '. "$0"; /usr/bin/env -0', each.secrets], env={})
        found = dict(line.split("=", 1) for line in printed.decode().split("\0") if line)
    assert found.items() > (given | {"EVERWAS_DATA": str(home / "my data")}).items()
    assert "unused" not in found.values()
    assert each.program() == str(program)


def test_the_unit_escapes_what_systemd_would_expand(home):
    unit = background.systemd_unit("/a b/100%/everwas", home / "50% [x].env")
    assert 'ExecStart="/a b/100%%/everwas" serve\n' in unit and "/50%% \\[x].env\n" in unit
    assert """'exec "$$0" serve' "/$$a\\"/everwas"\n""" in background.systemd_unit('/$a"/everwas', home)


def test_nothing_is_installed_over_a_running_instance(run, each, home):
    with locked(home / "data"):
        assert "already running" in run("service", "install", "--data", home / "data").said
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is in use" in run("service", "install", "--port", taken.getsockname()[1]).said
    assert not each.file.exists()


def test_systemd_is_enabled_and_its_absence_explained(run, manager, home, monkeypatch):
    monkeypatch.setattr(background, "this_manager", background.Systemd)
    assert "enable-linger" in run("service", "install").said
    assert f"--user enable {background.Systemd().file}\n" in (home / "calls").read_text()
    manager.write_text("no-bus\n")
    assert "no systemd session (Failed to connect to bus)" in run("service", "install").said
    monkeypatch.setenv("PATH", str(home))
    assert "no service manager" in run("service", "install").said
