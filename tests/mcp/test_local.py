"""How the stdio server finds its scope and its service."""

import re
import subprocess

import pytest
from mcp.types import ListRootsResult, Root

from claude_sessions import repository
from everwas.models.code import CodeOptions
from everwas_services import workspace
from everwas_services.cli.code import index_folder, index_request
from everwas_services.mcp.server import local_server
from harness import EVERWAS


@pytest.fixture
def start(home, service, key, connect, monkeypatch):
    monkeypatch.setenv("EVERWAS_URL", service.url)
    monkeypatch.setenv("EVERWAS_KEY", key)

    def start(folder, scope=None, **options):
        monkeypatch.chdir(folder)
        return connect(local_server(scope), **options)

    return start


def test_tools_are_listed_while_the_service_is_down(home, connect):
    agent = connect(local_server())
    assert agent.tools()["search"].input_schema["properties"]["as_of"]["type"] == "string"
    assert "Start it with `everwas serve`" in agent.refused("search", query="anything")


def test_only_a_personal_preference_follows_the_user_to_another_project(start, project, tmp_path, owner):
    here, there = start(project), start(tmp_path)
    assert f"in personal/{owner}." in here("remember", text="I prefer short answers.")
    assert f"in {project}." in here("remember", text="We prefer tabs in this repo.")
    for said in (there("search", query="preferences"), there("recent")):
        assert "short answers" in said and "tabs" not in said
    assert "tabs" in there("search", query="preferences", scope="*")


def test_a_key_without_a_personal_scope_keeps_preferences_in_the_project(start, project, service, monkeypatch):
    monkeypatch.setenv("EVERWAS_KEY", service.new_key(scopes=["team"]))
    agent = start(project, "team")
    assert "in team." in agent("remember", text="I prefer short answers.")
    assert "short answers" in agent("recent")


def test_a_server_started_in_no_project_looks_for_one(start, home, project, monkeypatch):
    async def roots(_):
        return ListRootsResult(roots=[Root(uri=project.as_uri())])

    assert all("Default scope: @me." in start(folder)("overview") for folder in (home, "/"))
    assert f"Default scope: {project}." in start(home, mode="legacy", list_roots_callback=roots)("overview")
    assert "Default scope: @me." in start(home, list_roots_callback=roots)("overview")
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(project))
    assert f"Default scope: {project}." in start(home)("overview")


@pytest.mark.parametrize("given", ["~", "${workspaceFolder}", "$PWD", "%CD%", "/no/such/folder", "/${env:HOME}/x", ""])
def test_a_folder_that_is_none_is_no_scope(start, home, project, monkeypatch, given):
    async def roots(_):
        return ListRootsResult(roots=[Root(uri="file:///no/such/folder"), Root(uri=project.as_uri())])

    monkeypatch.setenv("CLAUDE_PROJECT_DIR", given)
    monkeypatch.setenv("EVERWAS_SCOPE", "${EVERWAS_SCOPE}")
    assert "Default scope: @me." in start(home, "${workspaceFolderBasename}")("overview")
    assert f"Default scope: {project}." in start(project)("overview")
    assert f"Default scope: {project}." in start(home, mode="legacy", list_roots_callback=roots)("overview")


def test_a_tilde_stands_for_the_home_folder(start, home, monkeypatch):
    (home / "shop").mkdir()
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", "~/shop")
    assert f"Default scope: {home.resolve() / 'shop'}." in start("/")("overview")


def test_what_is_stored_under_an_alias_is_still_read(start, home, project, client):
    (home / ".ssh").mkdir()
    (home / ".ssh/config").write_text("Host work\n  HostName example.org\n")
    client.remember("Invoices go out on Fridays.", scope="work/acme/shop")
    agent = start(repository(project, "git@work:acme/shop.git"))
    assert "in example.org/acme/shop." in agent("remember", text="The till runs on Postgres.")
    assert "Fridays" in agent("search", query="When do invoices go out?")


def test_each_worktree_searches_its_own_code(start, project, client):
    def git(*arguments):
        identity = ["-c", "user.name=Ana", "-c", "user.email=ana@example.org"]
        subprocess.run(["git", *identity, *arguments], cwd=project, check=True, capture_output=True)

    git("init")
    git("commit", "--allow-empty", "-m", "Begin")
    for name in ("fix", "idle"):
        git("worktree", "add", f"../{name}")
    for folder, rate in ((project, "19"), (project.with_name("fix"), "21")):
        (folder / "tax.py").write_text(f"def tax_rate():\n    return {rate}\n")
        assert index_folder(client, folder, index_request(folder, str(project), None, CodeOptions(), False))
    assert sorted(each.name for each in client.repositories()) == ["shop", "shop@fix"]
    for name, rate in (("shop", "19"), ("idle", "19"), ("fix", "21")):
        assert re.findall(r"return (\d+)", start(project.with_name(name))("search_code", query="tax_rate")) == [rate]
    done = subprocess.run([EVERWAS, "code", "search", "tax_rate"], capture_output=True, text=True)
    assert re.findall(r"return (\d+)", done.stdout) == ["21"]


def test_an_opt_out_stops_a_running_server(start, project, client):
    agent = start(project, "team")
    workspace.set_scope(project, None)
    assert f"turned off for {project}" in agent.refused("remember", text="We ship on Fridays.", scope="@me")
    assert "turned off" in agent.refused("search", query="anything")
    assert list(client.memories()) == []
