import json
import subprocess
import tomllib
from pathlib import Path

import pytest

from everwas import discovery
from everwas_services.agents.claude_code import EVENTS
from harness import EVERWAS, free_port

NAMES = ["claude-code", "cursor", "codex", "gemini", "opencode"]
THEIRS = {
    ".claude.json": '{\n  "mcpServers": {"db": {"command": "db", "env": {"TOKEN": "s3cret"}}}\n}',
    ".claude/settings.json": '{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say s3cret"}]}]}}',
    ".cursor/mcp.json": '\ufeff{\r\n\t"mcpServers": { }\r\n}\r\n',
    ".codex/config.toml": '# mine\n[mcp_servers.db]\ntoken = "s3cret"',
    ".gemini/settings.json": "",
    ".config/opencode/opencode.jsonc": '{\n  // mine\n  "key": "s3cret",\n}\n',
}


def load(path):
    return json.loads(path.read_bytes())


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*") if ".local" not in path.parts}


@pytest.fixture
def theirs(put):
    for name, content in THEIRS.items():
        put(name, content)


def test_each_client_gets_its_own_format(run, home, monkeypatch):
    monkeypatch.setenv("EVERWAS_DATA", "data")
    assert [run("connect", name).code for name in NAMES] == [0] * 5
    env = {"EVERWAS_DATA": str(Path.cwd() / "data")}
    entry = {"command": EVERWAS, "args": ["mcp"], "env": env}
    assert load(home / ".claude.json") == {"mcpServers": {"everwas": entry | {"type": "stdio"}}}
    assert list(load(home / ".claude/settings.json")["hooks"]) == list(EVENTS)
    assert load(home / ".gemini/settings.json") == {"mcpServers": {"everwas": entry}}
    assert "${workspaceFolder}" in load(home / ".cursor/mcp.json")["mcpServers"]["everwas"]["env"].values()
    assert tomllib.loads((home / ".codex/config.toml").read_text())["mcp_servers"]["everwas"].items() > entry.items()
    assert load(home / ".config/opencode/opencode.json") == {
        "mcp": {"everwas": {"type": "local", "command": [EVERWAS, "mcp"], "environment": env}}
    }
    assert run("connect", "all", "--undo").code == 0
    assert snapshot(home) == {}


def test_a_dry_run_a_second_run_and_an_undo_change_nothing(run, home, theirs):
    before = snapshot(home)
    shown = run("connect", "all", "--dry-run").said
    assert shown.count(EVERWAS) == 10 and "s3cret" not in shown
    assert snapshot(home) == before and not (home / ".local").exists()
    assert "claude-app" in run("connect", "all").said
    connected = snapshot(home)
    assert all(connected[home / name] != before[home / name] for name in THEIRS)
    assert run("connect", "all").said.count("already in") == 6
    assert "s3cret" not in run("connect", "all", "--undo", "--dry-run").said
    assert snapshot(home) == connected
    run("connect", "all", "--undo")
    assert snapshot(home) == before


def test_an_undo_keeps_later_edits(run, home, theirs, install_at):
    run("connect", "all")
    hooks, codex = home / ".claude/settings.json", home / ".codex/config.toml"
    settings, mine = load(hooks), {"type": "command", "command": "everwas hook; date"}
    settings["hooks"]["PreCompact"][0]["hooks"].append(mine)
    hooks.write_text(json.dumps(settings, indent=4))
    codex.write_text(codex.read_text() + "\n# later\n[tui]\n")
    install_at("moved")
    run("connect", "all")
    run("connect", "all", "--undo")
    assert load(hooks)["hooks"] == json.loads(THEIRS[".claude/settings.json"])["hooks"] | {
        "PreCompact": [{"hooks": [mine]}]
    }
    assert codex.read_text() == THEIRS[".codex/config.toml"] + "\n\n# later\n[tui]\n"


def test_a_stale_path_is_updated_and_the_users_additions_stay(run, put):
    entry = {"command": "/old/everwas", "args": ["mcp", "--scope", "a"], "env": {"EVERWAS_KEY": "s3cret"}}
    servers = put(".claude.json", json.dumps({"mcpServers": {"everwas": entry}}))
    hook = {"command": "EVERWAS_KEY=s3cret EVERWAS_DATA=/old '/old one/everwas' hook 2>/dev/null", "timeout": 3}
    hooks = put(".claude/settings.json", json.dumps({"hooks": {"Stop": [{"hooks": [hook]}]}}))
    assert "s3cret" not in run("connect", "claude-code", "--dry-run").said
    run("connect", "claude-code")
    assert load(servers)["mcpServers"]["everwas"] == entry | {"command": EVERWAS}
    updated = hook | {"command": f"EVERWAS_KEY=s3cret {EVERWAS} hook 2>/dev/null"}
    assert load(hooks)["hooks"]["Stop"] == [{"hooks": [updated]}]
    for path in (servers, hooks):
        path.write_text(path.read_text() + "\n")
    run("connect", "claude-code", "--undo")
    assert load(servers)["mcpServers"]["everwas"] == entry
    assert load(hooks) == {"hooks": {"Stop": [{"hooks": [hook]}]}}


def test_a_shell_reads_the_hook_as_it_was_meant(run, home, install_at, monkeypatch):
    install_at("""it's "a" $b `c`;""")
    monkeypatch.setenv("EVERWAS_DATA", "/d $e 'f'")
    run("connect", "claude-code")
    assert run("connect", "claude-code").said.count("already in") == 2
    command = load(home / ".claude/settings.json")["hooks"]["Stop"][0]["hooks"][0]["command"]
    assert subprocess.check_output(command, shell=True, env={}, text=True) == "/d $e 'f' hook\n"
    assert "would read the $b" in run("connect", "gemini").said


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (".claude/settings.json", '{"a": "s3cret" "b"}', "line 1 column 16"),
        (".claude/settings.json", "{} // no", "not valid JSON"),
        (".claude/settings.json", "[]", "top level should be an object"),
        (".claude/settings.json", '{"hooks": {"Stop": {}}}', "hooks.Stop should be a list"),
        (".claude.json", "{}".encode("utf-16"), "not UTF-8"),
        (".claude.json", '{"mcpServers": []}', "mcpServers should be an object"),
        (".claude.json", '{"mcpServers": {"everwas": {"url": "s3cret"}}}', "already has a server"),
        (".codex/config.toml", 'a = "s3cret', "not valid TOML"),
    ],
)
def test_a_file_that_cannot_be_used_is_left_alone(run, home, put, name, content, cause):
    put(name, content)
    before = snapshot(home)
    result = run("connect", "codex" if "codex" in name else "claude-code")
    assert result.code == 1 and cause in result.said and "s3cret" not in result.said
    assert snapshot(home) == before


def test_all_means_those_installed_and_goes_on_after_a_failure(run, home, put):
    assert "No coding client" in run("connect", "all").said
    assert "Choose from" in run("connect", "emacs").said
    put(".cursor/mcp.json", "{}").chmod(0o444)
    (home / ".gemini").mkdir()
    result = run("connect", "all")
    assert result.code == 1 and "read-only" in result.said
    assert (home / ".gemini/settings.json").exists() and not (home / ".codex").exists()


def test_links_and_modes_stay(run, home, put):
    kept = put("dotfiles/claude.json", "{}")
    kept.chmod(0o640)
    (home / ".claude.json").symlink_to(kept)
    run("connect", "claude-code")
    assert (home / ".claude.json").is_symlink() and "everwas" in kept.read_text()
    assert kept.stat().st_mode & 0o777 == 0o640
    assert {path.stat().st_mode & 0o777 for path in home.glob(".local/**/*.json")} == {0o600}


def test_moved_folders_and_projects(run, home, monkeypatch):
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(home / "moved"))
    for name in NAMES:
        run("connect", name)
        run("connect", name, "--project")
    assert {path.name for path in (home / "moved").iterdir()} == {
        ".claude.json",
        "settings.json",
        "config.toml",
        "opencode",
    }
    assert {str(path) for path, content in snapshot(Path()).items() if content} == {
        ".mcp.json",
        ".claude/settings.local.json",
        ".cursor/mcp.json",
        ".codex/config.toml",
        ".gemini/settings.json",
        "opencode.json",
    }


def test_opencode_2_keeps_its_layout(run, put):
    path = put(".config/opencode/opencode.json", '{"mcp": {"servers": {}}}')
    run("connect", "opencode")
    assert list(load(path)["mcp"]["servers"]) == ["everwas"]


def test_a_remote_key_goes_only_to_the_connection_file(run, home, service, key, monkeypatch):
    monkeypatch.setenv("EVERWAS_DATA", "data")
    connect = ["connect", "claude-code", "--url", service.url]
    assert "needs a key" in run(*connect).said
    assert "unknown or revoked" in run(*connect, "--key", "wrong").said
    said = run(*connect, "--key", key, "--dry-run").said
    assert snapshot(home) == {}
    assert key not in said + run(*connect, "--key", key).said
    assert [path for path in home.rglob("*.json") if key in path.read_text()] == [discovery.connection_path()]
    assert "EVERWAS_DATA" not in (home / ".claude.json").read_text()
    run("connect", "claude-code", "--local")
    assert discovery.load_connection() == {}


def test_a_remote_service_that_is_down_is_kept_with_a_warning(run):
    url = f"http://127.0.0.1:{free_port()}"
    assert "could not be checked" in run("connect", "codex", "--url", url, "--key", "k").said
    assert discovery.load_connection() == {"url": url, "key": "k"}
