import shutil
import subprocess
from pathlib import Path

import pytest

from claude_sessions import repository
from everwas import InvalidInput, Unauthorized, Unavailable, discovery
from everwas.discovery import find_service
from everwas.selection import PERSONAL_SCOPE
from everwas.user_files import config_folder
from everwas_services import workspace
from everwas_services.cli.options import scope_or_workspace
from everwas_services.workspace import normalise_remote

SCOPE = "example.org/acme/billing"


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("git@example.org:acme/billing.git", SCOPE),
        ("example.org:/acme/billing", SCOPE),
        ("ssh://git@example.org:2222/acme/billing.git/", SCOPE),
        ("https://Example.org/Acme/Billing", SCOPE),
        ("https://ana:p@ss/w#rd@example.org/acme/billing.git?token=secret", SCOPE),
        ("https://example.org/scm/acme/billing.git", SCOPE),
        ("ssh://git@ssh.github.com:443/acme/billing", "github.com/acme/billing"),
        ("git@ssh.dev.azure.com:v3/acme/My%20Team/billing", "dev.azure.com/acme/my team/billing"),
        ("https://acme@dev.azure.com/acme/My%20Team/_git/billing", "dev.azure.com/acme/my team/billing"),
        ("../billing.git", None),
        ("file:///srv/billing.git", None),
        ("C:/code/billing", None),
        ("ext::ssh -i key host", None),
    ],
)
def test_forms_of_a_remote_agree_and_hold_no_credentials(url, name):
    assert normalise_remote(url) == name


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_worktrees_and_subfolders_agree(tmp_path):
    def git(*arguments):
        identity = ["-c", "user.name=Ana", "-c", "user.email=ana@example.org"]
        subprocess.run(["git", *identity, *arguments], cwd=main, check=True, capture_output=True)

    (main := tmp_path / "main").mkdir()
    git("init")
    git("commit", "--allow-empty", "-m", "Begin")
    git("worktree", "add", "../side")
    folders = [main, main / "no/longer/there", tmp_path / "side"]
    assert {workspace.find(each).scope for each in folders} == {str(main)}
    git("remote", "add", "fork", "https://example.org/ana/billing")
    git("remote", "add", "origin", "git@example.org:acme/billing.git")
    assert {workspace.find(each).scope for each in folders} == {SCOPE}
    workspace.set_scope(tmp_path / "side", "ledger")
    assert {workspace.find(each).scope for each in folders} == {"ledger"}
    assert workspace.find(tmp_path / "side").root == tmp_path / "side"


SSH_CONFIG = """
Include conf.d/*
Host example.org-work  # a second account
    HostName = "example.org"
Host example.net
    HostName tunnel.example.com
Host nas
    HostName 10.0.0.5
Host w* !wiki
    HostName Example.org
"""


@pytest.mark.parametrize(
    ("url", "scope"),
    [
        ("git@work:acme/billing.git", SCOPE),
        ("ssh://git@example.org-work/acme/billing", SCOPE),
        ("included:acme/billing", SCOPE),
        ("eg:billing", SCOPE),
        ("git@example.net:acme/billing", "example.net/acme/billing"),
        ("nas:acme/billing", "nas/acme/billing"),
        ("wiki:acme/billing", "wiki/acme/billing"),
        ("https://work/acme/billing", "work/acme/billing"),
    ],
)
def test_an_alias_leads_to_the_scope_of_the_other_clones(tmp_path, url, scope):
    (Path.home() / ".ssh/conf.d").mkdir(parents=True)
    (Path.home() / ".ssh/config").write_text(SSH_CONFIG)
    (Path.home() / ".ssh/conf.d/more").write_text("host included\nhostname example.org")
    (Path.home() / ".gitconfig").write_text('[url "git@work:acme/"]\ninsteadOf = eg:')
    assert workspace.find(repository(tmp_path / "clone", url)).scope == scope


def test_an_opt_out_made_under_an_alias_holds_once_that_is_resolved(tmp_path):
    one, other = (repository(tmp_path / name, "git@work:acme/billing.git") for name in "ab")
    workspace.set_scope(one, None)
    (Path.home() / ".ssh").mkdir(parents=True)
    (Path.home() / ".ssh/config").write_text(SSH_CONFIG)
    assert workspace.find(other).scope is None


@pytest.mark.parametrize("given", ["${workspaceFolder}", "$PWD/src", "{}/${{workspaceFolder}}/src", "~/notes"])
def test_a_variable_that_was_not_filled_in_is_no_part_of_a_scope(given, monkeypatch):
    (notes := Path.home() / "notes").mkdir(parents=True)
    monkeypatch.chdir(notes)
    monkeypatch.setenv("EVERWAS_SCOPE", "{env:EVERWAS_SCOPE}")
    assert workspace.find(Path(given.format(notes) if given[0] == "{" else given)).scope == str(notes)


def test_long_paths_fit_and_stay_apart(tmp_path):
    one, other = (workspace.find(tmp_path / ("x" * 200) / ("y" * 200) / end).scope for end in "ab")
    assert one != other and len(one) == len(other) == 256


def test_a_repository_cannot_choose_another_scope(tmp_path):
    root = repository(tmp_path / "clone", "personal:ana")
    assert workspace.find(root).scopes == [str(root), PERSONAL_SCOPE]


def test_an_opt_out_beats_the_variable_which_beats_a_choice(repo, tmp_path, monkeypatch):
    clone = repository(tmp_path / "clone", "https://example.org/acme/billing")
    workspace.set_scope(repo / "src", "ledger")
    assert workspace.find(clone).scope == "ledger"
    monkeypatch.setenv("EVERWAS_SCOPE", "trial")
    assert workspace.find(repo).scope == "trial"
    workspace.set_scope(clone, None)
    assert workspace.find(repo).scopes == []
    monkeypatch.delenv("EVERWAS_SCOPE")
    workspace.reset_scope(repo)
    assert workspace.find(clone).scope == SCOPE


def test_an_opt_out_covers_the_repositories_below_it_and_outlasts_the_folder(repo, tmp_path):
    workspace.set_scope(tmp_path, "notes")
    assert (workspace.find(tmp_path / "drafts").scope, workspace.find(repo).scope) == ("notes", SCOPE)
    workspace.set_scope(tmp_path, None)
    assert workspace.find(repo).scope is None
    workspace.reset_scope(tmp_path)
    workspace.set_scope(repo, None)
    shutil.rmtree(repo)
    assert workspace.find(repo / "src").scope is None


@pytest.mark.parametrize("content", ["{", "[]", '{"/code": "off"}'])
def test_damaged_choices_are_an_error_since_they_may_hold_an_opt_out(repo, content):
    workspace.set_scope(repo, None)
    (config_folder() / "scopes.json").write_text(content)
    with pytest.raises(InvalidInput, match=r"scopes\.json cannot be used"):
        workspace.find(repo)


def test_commands_keep_the_default_scope_outside_a_repository(repo, tmp_path):
    assert [scope_or_workspace(None, each) for each in (repo, tmp_path)] == [SCOPE, None]
    workspace.set_scope(repo, None)
    assert scope_or_workspace("given", repo) == "given"
    with pytest.raises(InvalidInput, match="--scope"):
        scope_or_workspace(None, repo)


def test_a_saved_key_goes_only_to_its_own_service(tmp_path, monkeypatch):
    discovery.save_connection("https://memory.example.org/", "saved")
    assert discovery.connection_path().stat().st_mode & 0o777 == 0o600
    assert find_service(None, None) == ("https://memory.example.org", "saved")
    with pytest.raises(Unauthorized):
        find_service("https://other.example.org", None)
    with pytest.raises(Unauthorized, match="EVERWAS_ADMIN_KEY"):
        find_service(None, None, admin=True)
    monkeypatch.setenv("EVERWAS_DATA", str(tmp_path))
    with pytest.raises(Unavailable):
        find_service(None, None)
    discovery.forget_connection()
    assert discovery.load_connection() == {}
