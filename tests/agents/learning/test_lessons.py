import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from everwas_pipelines.commits import Commit, memory_from_commit
from everwas_services.agents.learning.git import GitLearner

NOW = datetime.now(UTC).replace(microsecond=0)
REPORT = """<testsuite timestamp="2025-03-0{0}T09:00:00">
<testcase name="test_vat"><failure message="{0} != 0"/></testcase><testcase name="test_sum"/></testsuite>"""


@pytest.fixture
def commit(tmp_path, monkeypatch):
    root = tmp_path / "shop"
    subprocess.run(["git", "init", "-q", root], check=True)

    def commit(message, days_ago, file="tax.py"):
        (root / file).write_text(message)
        for name in ("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"):
            monkeypatch.setenv(name, (NOW - timedelta(days=days_ago)).isoformat())
        for arguments in (["add", "."], ["commit", "-qm", message]):
            subprocess.run(["git", "-c", "user.name=Ana", "-c", "user.email=a@a", *arguments], cwd=root, check=True)
        return root

    return commit


def test_an_old_commit_counts_from_when_it_was_merged(commit):
    def git(*arguments):
        subprocess.run(["git", "-c", "user.name=Ana", "-c", "user.email=a@a", *arguments], cwd=root, check=True)

    root = commit("Start", 30)
    git("checkout", "-qb", "side")
    commit("Migrate from Jenkins to Buildkite", 9, "ci.txt")
    git("checkout", "-q", "-")
    commit("Add a logo", 1, "logo.txt")
    git("merge", "-q", "--no-edit", "side")
    found = GitLearner().fetch(root, NOW - timedelta(days=7))
    assert [each.message.strip() for each in found] == ["Migrate from Jenkins to Buildkite", "Add a logo"]


def test_commits_become_dated_memories_and_repeated_fixes_one_pattern(learn, client, commit):
    commit("Migrate the queue from Redis to NATS", 30, "queue.py")
    commit("feat(api)!: drop the v1 routes", 6, "api.py")
    commit("Add a logo", 6, "logo.txt")
    for days, fault in [(5, "rounding of refunds"), (4, "the rate for books"), (3, "a crash on empty carts")]:
        root = commit(f"Fix {fault}", days)
    assert learn("git", root, scope="s")["git"]["added"] == {"memory": 4, "pattern": 1}
    (decision,) = client.memories(kind="decision")
    assert decision.text == "Breaking change in api: drop the v1 routes."
    assert (decision.author, decision.occurred_at) == ("Ana", NOW - timedelta(days=6))
    assert learn("git", root, scope="s")["git"]["added"] == {}

    client.forget(decision.id)
    commit("Fix exemptions for charities", 1)
    counts = learn("git", root, scope="s", since="60d")["git"]
    assert (counts["added"], counts["updated"]) == ({"memory": 2}, {"pattern": 1})
    (pattern,) = [each for each in client.memories() if "pattern" in each.tags]
    assert pattern.text == "tax.py keeps needing fixes: 4 so far."
    assert [link.type for link in client.links(pattern.id)] == ["derived_from"] * 4
    assert [each.text for each in client.memories(kind="decision")] == ["Migrate the queue from Redis to NATS."]


def test_a_folder_that_is_no_repository_fails_alone(learn, home):
    assert "not a git repository" in learn("git", home)["git"]["failed"][0]["cause"]
    assert not learn()["git"]["failed"]


def test_the_example_learner_finds_a_test_that_keeps_failing(learn, client, home, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "examples")
    monkeypatch.setenv("EVERWAS_LEARNERS", "ci_failures:CiFailures")
    for day in (1, 2, 3):
        (home / f"{day}.xml").write_text(REPORT.format(day))
    (home / "torn.xml").write_text("<testsuite")
    counts = learn(scope="s")["ci"]
    assert (counts["added"], len(counts["failed"])) == ({"memory": 3, "pattern": 1}, 1)
    assert "The test test_vat keeps failing in CI: 3 runs." in [each.text for each in client.memories()]
    assert learn("ci", scope="s")["ci"]["added"] == {} and list(client.conflicts()) == []


@pytest.mark.parametrize(
    ("message", "kind", "text"),
    [
        ("fix(tax): round half up (#12)", "observation", "Fix in tax: round half up."),
        (
            "Replace cron with a queue\n\nIt retries.\n\nSigned-off-by: A",
            "decision",
            "Replace cron with a queue. It retries.",
        ),
        ("Tidy ids\n\nBREAKING CHANGE: ids are text", "decision", "Breaking change: Tidy ids. ids are text."),
        ('Revert "Switch to Bun"', "decision", 'Reverted "Switch to Bun".'),
        *(
            (each, None, None)
            for each in [
                "Fix typo",
                "fix tests",
                "fixup! Fix rounding",
                "Add fixtures",
                "Prefix ids",
                "Move to src",
                "Replace magic number with constant",
            ]
        ),
    ],
)
def test_what_a_commit_is_remembered_as(message, kind, text):
    memory = memory_from_commit(Commit("shop", "abc", "Ana", NOW, message))
    assert ((memory.kind, memory.text) if memory else (None, None)) == (kind, text)
