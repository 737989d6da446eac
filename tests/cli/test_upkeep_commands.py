import json
import subprocess

import pytest

from chats import user
from everwas import Client, Forbidden, NotFound
from harness import eventually


def commit(folder, message):
    identity = ["-c", "user.name=Ana", "-c", "user.email=a@a"]
    for words in (["init", "-q"], [*identity, "commit", "-qm", message, "--allow-empty"]):
        subprocess.run(["git", *words], cwd=folder, check=True)


def test_feedback_and_the_jobs(run, client, tmp_path):
    old = client.remember("Builds run on Jenkins.", occurred_at="2020-01-01").memory.id
    run("search", "builds")
    assert run("feedback", "bad").out.startswith(f"[{old}] strength 0.6")
    assert "already said today" in run("feedback", "bad", old).out
    assert "verdict" in run("feedback", "fine", status=1).err

    commit(tmp_path, "Replace Jenkins with Buildkite")
    said = run("upkeep", "invalidate", "--git", tmp_path, "--scope", "default").out
    assert f"weakened [{old}]" in said and "memories reinstate" in said
    assert "--reason" in run("upkeep", "invalidate", "Jenkins", status=1).err
    assert "1 archived.\nDry run" in run("upkeep", "consolidate", "--unused-days", 0, "--dry-run").out

    assert run("upkeep", "decay", "--unused-days", 0, "--every", 24).out.startswith(
        "Scheduled decay  decay, every 24 h"
    )
    eventually(lambda: "1 archived" in run("schedules", "list").out)
    run("upkeep", "decay", "--dry-run", "--every", 24)
    assert [each.name for each in client.schedules()] == ["decay", "decay:dry-run"]
    assert old in run("memories", "list", "--archived").out
    run("schedules", "remove", "decay")
    assert run("upkeep", "expire", 30, "--json").json["counts"] == {}


def test_the_service_reads_only_its_owners_registered_repository(run, client, service, owner, tmp_path):
    old = client.remember("Builds run on Jenkins.", scope="shop", occurred_at="2020-01-01").memory.id
    commit(tmp_path, "Replace Jenkins with Buildkite")
    assert "code register" in run("upkeep", "invalidate", "--git", tmp_path, "--every", 24, status=1).err
    with Client(service.url, service.admin_key) as admin:
        admin.register_folder(str(tmp_path), owner=owner, scope="shop")
        for other in (service.client(), service.client(owner=owner, scopes=["other"])):
            with pytest.raises(NotFound):
                other.weaken(folder=str(tmp_path))
        run("upkeep", "invalidate", "--git", tmp_path, "--every", 24)
        assert eventually(lambda: next(client.schedules()).counts) == {"weakened": 1}
        assert "Buildkite" in client.memory(old).weakened
        admin.erase_owner(owner)


def test_scheduled_exports_are_rotated_and_go_with_their_owner(run, client, service, owner):
    client.remember("The pier is closed.", scope="../s")
    assert "no scope" in run("upkeep", "export", "--scope", "x", status=1).err
    (planned,) = client.save_export(scope="../s", dry_run=True).items
    folder = (service.data / "backups" / planned.text).parent
    assert folder.resolve().parents[1] == service.data / "backups" / "exports" and not folder.exists()
    folder.mkdir(parents=True)
    (folder / "everwas-20200101T000000Z.jsonl.gz").touch()
    run("upkeep", "export", "--scope", "../s", "--kept", 1, "--every", 24)
    assert eventually(lambda: next(client.schedules()).counts) == {"exported": 1, "deleted": 1}
    (file,) = folder.iterdir()
    assert client.import_from(file, dry_run=True).added["memory"] == 1
    for options in ({}, {"scope": "../s", "kept": 1}):
        with pytest.raises(Forbidden):
            service.client(owner=owner, scopes=["../s"]).save_export(**options)
    Client(service.url, service.admin_key).erase_owner(owner)
    assert not folder.parent.exists()


def test_a_corrected_schedule_runs_at_once(client):
    client.remember("The pier is closed.", scope="team")
    client.set_schedule("nightly", "export", every_hours=24, options={"scope": "taem", "dry_run": True})
    assert "no scope" in eventually(lambda: next(client.schedules()).error)
    client.set_schedule("nightly", "export", every_hours=24, options={"scope": "team", "dry_run": True})
    assert eventually(lambda: next(client.schedules()).counts) == {"exported": 1}


def test_export_erase_and_import(run, client, tmp_path):
    client.add_messages("a", [user("The pier is closed.")], scope="s")
    client.wait()
    file = tmp_path / "out.jsonl"
    assert "no scope 'x'" in run("export", file, "--scope", "x", status=1).err
    lines = run("export", file, "--dry-run", "--json").json["lines"]
    assert not file.exists() and f"Wrote {lines} lines" in run("export", file).out
    assert json.loads(file.read_text().splitlines()[-1]) == {"end": {"lines": lines}}
    assert (
        "would erase 1 session, 1 message for good. Add --yes"
        in run("erase", "session", "a", "--scope", "s", status=1).err
    )
    assert run("erase", "scope", "s", "--yes").out.startswith("Erased 1 message, 1 session, 1 scope")
    assert "The file is valid" in run("import", file, "--validate").out and not client.wait().records
    assert run("import", file).out.startswith("Added 1 session") and client.status().indexed == 1
    assert run("import", file).out.startswith("Added nothing")
