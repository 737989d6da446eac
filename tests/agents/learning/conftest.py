import os

import pytest

from claude_sessions import repository
from everwas_services.agents.learning import run
from everwas_services.agents.learning.state import LearningReport


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A user with no settings and no history."""
    for name in [name for name in os.environ if name.startswith(("EVERWAS_", "XDG_", "CLAUDE_", "CODEX_", "GIT_"))]:
        monkeypatch.delenv(name)
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(home)
    return home


@pytest.fixture
def repo(tmp_path):
    return repository(tmp_path / "billing", "git@example.org:acme/billing.git")


@pytest.fixture
def learn(service, key, monkeypatch):
    """Runs the learners, and gives each one's counts."""
    monkeypatch.setenv("EVERWAS_URL", service.url)
    monkeypatch.setenv("EVERWAS_KEY", key)

    def learn(names="all", path=None, *, scope=None, since=None, dry_run=False):
        report = LearningReport(dry_run=dry_run)
        run.learn(names, path and str(path), report, scope=scope, since=since, dry_run=dry_run)
        return report.as_json()["learners"]

    return learn
