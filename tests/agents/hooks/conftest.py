import os

import pytest

from claude_sessions import ClaudeSession, repository


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A user with no settings, and no instance on their machine."""
    for name in [name for name in os.environ if name.startswith("EVERWAS_")]:
        monkeypatch.delenv(name)
    for name in ("HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home" / name.lower()))


@pytest.fixture
def repo(tmp_path):
    return repository(tmp_path / "billing", "git@example.org:acme/billing.git")


@pytest.fixture
def chat(tmp_path, repo):
    return ClaudeSession(tmp_path, repo)


@pytest.fixture
def connected(service, key, monkeypatch):
    monkeypatch.setenv("EVERWAS_URL", service.url)
    monkeypatch.setenv("EVERWAS_KEY", key)
