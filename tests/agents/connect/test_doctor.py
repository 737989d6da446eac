import json
import socket
from pathlib import Path
from types import SimpleNamespace

import pytest

from everwas import Health, Status, discovery
from everwas_services import workspace
from everwas_services.agents import doctor, spool


def lines(findings):
    return "\n".join(f"{each.level} {each.check}: {each.message}" for each in findings)


def test_a_sound_set_up(run, service, key):
    run("connect", "claude-code", "--url", service.url, "--key", key)
    result = run("doctor", "--json")
    levels = {each["check"]: each["level"] for each in json.loads(result.said)["findings"]}
    assert result.code == 0 and key not in result.said, result.said
    assert {levels[name] for name in ("service", "version", "key", "work", "scope", "claude-code", "mcp")} == {"ok"}


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({"read_only": True}, "fault key: It is read-only"),
        ({"scopes": ["other"]}, "fault key: This key may not use the scope 'here'"),
        ({"scopes": ["here"], "scope_required": True}, "ok key: It is valid, and may write.\nok work"),
        (None, "fault key: This key is unknown"),
    ],
)
def test_keys(service, limits, expected):
    discovery.save_connection(service.url, service.new_key(**limits) if limits else "wrong")
    assert expected in lines(doctor.check_service("here"))


def test_a_service_that_is_down_or_hangs(run, install_at, monkeypatch):
    install_at("broken", "echo No module named mcp >&2; exit 1")
    result = run("doctor")
    assert result.code == 1 and "not running" in result.said and result.said.count("No module named mcp") == 2
    monkeypatch.setattr(doctor, "PROCESS_SECONDS", 0.05)
    monkeypatch.setattr(doctor, "SERVICE_SECONDS", 0.05)
    install_at("stuck", "exec /bin/sleep 60")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        discovery.save_connection(f"http://127.0.0.1:{silent.getsockname()[1]}", "k")
        said = lines(doctor.run_checks(Path.cwd()))
    assert "did not answer within" in said and "fault mcp" in said and "fault hook" in said


def test_an_unwell_service():
    said = lines(doctor.health_findings(Health(status="degraded", version="0", degraded=["dense"]), "u"))
    assert "without its dense" in said and "fault version" in said
    counts = {"records": 1, "indexed": 1, "entities": 0, "facts": 0}
    assert "--retry" in doctor.work_finding(Status(pending=0, failed=2, **counts)).message
    assert doctor.work_finding(Status(pending=2, failed=0, **counts)).level == "warning"


def test_clients(run, home, put, install_at):
    def said():
        return lines(doctor.check_clients(Path.cwd()))

    put(".codex/config.toml", "")
    assert "fault codex: It is not connected" in said()
    old = install_at("old")
    run("connect", "claude-code", "--project")
    assert "warning codex" in said() and "ok claude-code" in said()
    install_at("new")
    assert "another installation" in said()
    old.unlink()
    assert "cannot be run. Run: everwas connect claude-code --project" in said()
    run("connect", "claude-code", "--project", "--undo")
    run("connect", "claude-code")
    hooks = home / ".claude/settings.json"
    hooks.write_text(hooks.read_text().replace('"Stop"', '"Other"'))
    assert "lacks the Stop hook" in said()
    hooks.write_text('{"disableAllHooks": true}')
    assert "`disableAllHooks` is true" in said()
    hooks.write_text("{")
    assert "fault claude-code" in said() and "not valid JSON" in said()


def test_the_machine(run, manager, install_at, monkeypatch):
    discovery.save_connection("https://example.org", "k")
    discovery.connection_path().chmod(0o644)
    assert "chmod 600" in lines(doctor.check_secrets())
    monkeypatch.setattr(doctor.shutil, "disk_usage", lambda _: SimpleNamespace(free=10**8))
    assert "fault disk" in lines(doctor.check_disk())
    spool.enqueue([{"service": "s"}])
    assert "1 waiting" in lines(doctor.check_spool())
    workspace.set_scope(Path.cwd(), None)
    assert "turned off" in lines(doctor.check_scope(Path.cwd()))
    program = install_at("gone")
    run("service", "install")
    assert "ok autostart" in lines(doctor.check_autostart())
    manager.write_text("failed\n")
    assert "has failed" in lines(doctor.check_autostart())
    program.unlink()
    assert "cannot be run" in lines(doctor.check_autostart())
