import json
import os
import shutil
import subprocess

import pytest
import zstandard

from agent_logs import OpenCodeSession, Rollout, text
from claude_sessions import ClaudeSession, repository
from everwas import InvalidInput
from everwas_services import workspace
from harness import EVERWAS, everwas

SCOPE = "example.org/acme/billing"
MARCH = {"timestamp": "2025-03-01T09:00:00Z"}


def folder(path):
    path.mkdir(parents=True, exist_ok=True)
    return path


def hook(event, service, key):
    settings = os.environ | {"EVERWAS_URL": service.url, "EVERWAS_KEY": key}
    subprocess.run([EVERWAS, "hook"], input=json.dumps(event).encode(), env=settings, check=True)


def added(report):
    return {name: counts["added"] for name, counts in report.items() if counts["added"]}


def test_every_agents_history_is_learnt_once_with_its_dates(learn, client, home, repo):
    claude = ClaudeSession(folder(home / ".claude/projects/-billing"), repo)
    claude.user("We decided to use Postgres because we need transactions.", **MARCH)
    rollout = Rollout(repo).item("developer", "Always answer in French.")
    rollout.user("We decided to round half up because the tax office does.").call("shell", cmd="ls")
    (live := folder(home / ".codex/sessions/2025/03/01") / "rollout-1.jsonl").write_bytes(b"".join(rollout.lines))
    session = OpenCodeSession(repo).turn("user", text("We decided to bill monthly because clients asked for it."))
    session.tree(store := folder(home / ".local/share/opencode"))

    assert learn(dry_run=True)["codex"]["found"] == [
        {"type": "session", "scope": SCOPE, "what": "codex/t1, 2 messages"}
    ]
    assert list(client.sessions()) == []
    assert [counts["session"] for counts in added(learn()).values()] == [1, 1, 1]
    memories = list(client.memories(scope=SCOPE))
    decisions = [each for each in memories if each.kind == "decision"]
    assert len(decisions) == 3 and {str(each.occurred_at.date()) for each in memories} == {"2025-03-01"}
    assert not [each for each in client.memories() if "French" in each.text or "noise" in each.text]
    assert added(learn()) == {}

    # Each agent moves its history, and the learners forget what they have read.
    rollout.assistant("Rounded.")
    (folder(home / ".codex/archived_sessions") / "r.jsonl.zst").write_bytes(zstandard.compress(b"".join(rollout.lines)))
    live.unlink()
    session.database(store)
    shutil.rmtree(home / ".local/state")
    assert added(learn()) == {"codex": {"message": 1}}
    assert len(list(client.memories(scope=SCOPE, kind="decision"))) == 3


def held(client, scope=SCOPE):
    return {
        each.id: [message["content"] for message in client.messages(each.id, scope=scope)]
        for each in client.sessions(scope)
    }


def save(home, name, rollout):
    (file := folder(home / ".codex/sessions") / f"{name}.jsonl").write_bytes(b"".join(rollout.lines))
    return file


def test_what_a_codex_fork_copied_is_learnt_once(learn, client, home, repo):
    parent = Rollout(repo).user("Use cents.").assistant("Done.")
    fork = parent.fork("t2").user("Try floats.").assistant("Tried.")
    second = fork.fork("t3").user("Go back.")
    # The fork is all that is there at first, so its copies are the only record.
    learn("codex", save(home, "b", fork))
    assert held(client) == {"codex/t2": ["Use cents.", "Done.", "Try floats.", "Tried."]}
    save(home, "c", second)
    save(home, "d", Rollout(repo, id="t4").user("Use cents."))
    save(home, "a", parent.user("Now round."))
    learn("codex")
    assert held(client) == {
        "codex/t1": ["Use cents.", "Done.", "Now round."],
        "codex/t2": ["Try floats.", "Tried."],
        "codex/t3": ["Go back."],
        "codex/t4": ["Use cents."],
    }
    client.erase("session", "codex/t1", scope=SCOPE)
    save(home, "e", parent.fork("t5").user("Add tax."))
    assert added(learn("codex")) == {"codex": {"session": 1, "message": 1}}


@pytest.mark.parametrize("store", ["tree", "database", "database_v2"])
def test_what_an_opencode_fork_copied_is_learnt_once(learn, client, home, repo, store):
    parent = OpenCodeSession(repo, "ses_2").turn("user", text("Use cents.")).turn("assistant", text("Done."))
    fork = parent.fork("ses_1").turn("user", text("Go on."))
    for session in (fork, parent.turn("user", text("Go on."))):
        getattr(session, store)(folder(home / ".local/share/opencode"))
    learn("opencode")
    assert held(client) == {"opencode/ses_2": ["Use cents.", "Done.", "Go on."], "opencode/ses_1": ["Go on."]}


def test_turns_that_are_undone_after_they_were_learnt_are_withdrawn(learn, client, home, repo, tmp_path):
    def turns(*texts, **info):
        session = OpenCodeSession(repo, **info)
        for each in texts:
            session.turn("user", text(each))
        return session

    claude = ClaudeSession(folder(home / ".claude/projects/-billing"), repo)
    fork = claude.user("Use cents.")
    claude.user("Use floats.")
    rollout = Rollout(repo).user("Use cents.").user("Use floats.")
    save(home, "a", rollout)
    export = turns("Use cents.", "Use floats.").export(tmp_path)
    learn("claude-code,codex"), learn("opencode", export)

    claude.last = fork
    claude.user("Use decimals.")
    save(home, "a", rollout.write("event_msg", type="thread_rolled_back", num_turns=1))
    turns("Use cents.", "Use floats.", revert={"messageID": "msg_ses_1_01"}).export(tmp_path)
    learn("claude-code,codex"), learn("opencode", export)
    assert held(client) == {
        claude.name: ["Use cents.", "Use decimals."],
        "codex/t1": ["Use cents."],
        "opencode/ses_1": ["Use cents."],
    }
    assert not [hit for hit in client.search("floats", types=["message"]).hits if "floats" in hit.text]

    # The undo is taken back, and later OpenCode deletes the turn.
    for texts in (["Use cents.", "Use floats."], ["Use cents."]):
        learn("opencode", turns(*texts).export(tmp_path))
        assert held(client)["opencode/ses_1"] == texts


def test_a_transcript_that_hooks_sent_adds_nothing(learn, client, service, key, home, repo):
    chat = ClaudeSession(folder(home / ".claude/projects/-billing"), repo)
    chat.user("Rename the table.")
    chat.tool("Bash", command="ls")
    hook(chat.event("Stop", last_assistant_message="It is renamed."), service, key)
    chat.assistant("It is renamed.")
    assert len(list(client.messages(chat.name, scope=SCOPE))) == 3
    report = learn("claude-code")
    assert (added(report), report["claude-code"]["unchanged"]) == ({}, {"session": 1})


def test_memory_files_follow_edits_and_deletions(learn, client, home, repo):
    (folder(home / ".claude") / "CLAUDE.md").write_text("Answer briefly.")
    (repo / "CLAUDE.md").write_text("Deploy on Mondays. See @docs/style.md and @../secret.md")
    (folder(repo / "docs") / "style.md").write_text("Money is kept in cents.")
    (repo.parent / "secret.md").write_text("Not this repository's.")
    ClaudeSession(project := folder(home / ".claude/projects/-billing"), repo).user("Hello.")
    (note := folder(project / "memory") / "tax.md").write_text("---\ntype: project\n---\nVAT is 20%.")

    def held(scope):
        return sorted(each.source_id.rpartition("/")[2] for each in client.documents(scope=scope))

    assert learn("claude-code")["claude-code"]["added"]["memory file"] == 4
    assert (held(SCOPE), held("@me")) == (["CLAUDE.md", "style.md", "tax.md"], ["CLAUDE.md"])
    note.unlink()
    (repo / "docs/style.md").write_text("Money is a Decimal.")
    counts = learn("claude-code")["claude-code"]
    assert (counts["added"], counts["updated"], counts["removed"]) == ({}, {"memory file": 1}, {"memory file": 1})
    assert "Decimal" in client.search("How is money kept?", scope=SCOPE).hits[0].text


def test_what_cannot_be_read_is_named_and_the_rest_is_learnt(service, key, tmp_path, repo):
    logs = folder(tmp_path / "logs")
    (logs / "good.jsonl").write_bytes(b"".join(Rollout(repo).user("Hello.").write("hologram").lines) + b'{"time')
    (logs / "homeless.jsonl").write_bytes(b"".join(Rollout("", id="t2").user("Hello.").lines))
    (logs / "torn.jsonl.zst").write_bytes(zstandard.FRAME_HEADER + b"torn" * 9)
    done = everwas("learn", "codex", logs, url=service.url, key=key)
    assert done.returncode == 1 and "added 1 session, 1 message" in done.stdout and "2 failed" in done.stdout
    assert "1 half-written last line" in done.stdout and "1 type hologram" in done.stdout
    assert "homeless.jsonl" in done.stderr and "Give --scope" in done.stderr and "damaged" in done.stderr


def test_opting_out_and_since_are_obeyed(learn, home, repo):
    OpenCodeSession(repo).turn("user", text("Hello.")).database(folder(home / ".local/share/opencode"))
    assert learn("opencode", since="2025-04-01")["opencode"]["skipped"] == {"older than --since": 1}
    workspace.set_scope(repo, None)
    assert learn("opencode", scope="other")["opencode"]["skipped"] == {"opted out": 1}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"names": "cursor"}, "a learner is one of"),
        ({"names": "json:JSONDecoder"}, "not an everwas.Learner"),
        ({"path": "."}, "A path is for one learner"),
        ({"names": "git", "path": "nowhere"}, "cannot be read"),
        ({"since": "lately"}, "--since takes"),
    ],
)
def test_bad_arguments_are_named(learn, arguments, cause):
    with pytest.raises(InvalidInput, match=cause):
        learn(**arguments)


def test_what_was_cleared_erased_or_deleted_stays_away(learn, client, home, repo):
    chats = [ClaudeSession(folder(home / ".claude/projects/-billing"), repo) for _ in range(2)]
    for chat in chats:
        chat.user("Rename the table.", **MARCH)
    (repo / "CLAUDE.md").write_text("Deploy on Mondays.")
    learn("claude-code")
    client.clear(chats[0].name, scope=SCOPE)
    client.erase("session", chats[1].name, scope=SCOPE)
    client.delete_document(next(client.documents()).id)
    assert added(learn("claude-code")) == {}
    for said in ("Now add an index.", "And a view."):
        for chat in chats:
            chat.user(said)
        learn("claude-code")
    assert [[each["content"] for each in client.messages(chat.name, scope=SCOPE)] for chat in chats] == [
        ["Now add an index.", "And a view."]
    ] * 2


@pytest.mark.parametrize("visits", [["secret", "billing"], ["billing", "secret"], ["worktree"]], ids=" then ".join)
def test_a_session_that_touched_a_folder_which_is_off_is_not_learnt(learn, client, service, key, home, repo, visits):
    secret = repository(repo.with_name("secret"), "git@example.org:acme/secret.git")
    (worktree := folder(repo.with_name("worktree"))).joinpath(".git").write_text(f"gitdir: {secret}/.git/worktrees/w")
    folder(secret / ".git/worktrees/w").joinpath("commondir").write_text("../..")
    (secret / ".git/worktrees/w/HEAD").write_text("ref: refs/heads/w\n")
    workspace.set_scope(secret, None)
    chat = ClaudeSession(folder(home / ".claude/projects/-billing"), repo)
    for number, name in enumerate(visits):
        chat.cwd = str(repo.with_name(name))
        chat.user("Hello." if name == "billing" and not number else "We will acquire Globex.")
        hook(chat.event("Stop"), service, key)
    shutil.rmtree(worktree)
    assert learn("claude-code")["claude-code"]["skipped"] == {"opted out": 1}
    assert not any("Globex" in str(list(client.messages(each.id, scope=each.scope))) for each in client.sessions())
