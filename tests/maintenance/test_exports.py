import asyncio
import gzip
import json
import stat
from pathlib import Path

import pytest

from chats import assistant, user
from everwas import AsyncClient, InvalidInput
from everwas_graph import nodes
from everwas_services.maintenance.export_format import FORMAT
from everything import content
from harness import found

FORMATS = Path(__file__).with_name("formats")


def kinds(text):
    return {kind for line in content(text) for kind in line}


def test_an_import_gives_the_same_graph_and_the_same_export(full, copy, http, stored):
    original, exported = full
    assert kinds(exported) >= {path[-1].name for path in nodes.paths()} - {"usage"}
    assert content(http.get("/v1/export").text) == content(exported)
    assert stored() == stored("everything")
    again = http.post("/v1/import", content=exported).json()
    assert (again["added"], again["differing"], copy.wait().failed) == ({}, {}, 0)
    assert stored() == stored("everything")
    assert copy.status() == original.status()


def test_what_was_imported_answers_and_goes_on_as_the_original_would(copy):
    assert found(copy, "Where does Oren live?", scope="s", types=["memory"])[0] == "Oren moved to Ghent."
    assert found(copy, "Where does Oren live?", scope="s", as_of="2025-02-01")[0] == "Oren lives in Porto."
    assert copy.search("total", types=["code"]).hits[0].symbol == "total"
    assert copy.assert_fact("Mira", "parks_at", "Pier Six", scope="s").retired
    assert (
        copy.sync("chat", [*copy.messages("chat", scope="s"), user("And now?"), assistant("Now.")], scope="s").appended
        == 2
    )
    assert (
        copy.add_documents([{"source_id": "pier.md", "title": "Pier", "text": "Mira Holt runs the pier."}], scope="s")
        .documents[0]
        .outcome
        == "unchanged"
    )


def test_kinds_exported_apart_join_up_again(full, service, client, http, stored):
    with service.http(service.new_key(owner="everything", read_only=True)) as reader:
        parts = {
            kind: reader.get("/v1/export", params={"kind": kind}).text
            for kind in ("sessions", "documents", "code", "memories")
        }
        assert {
            line["scope"]["scope"] for line in content(reader.get("/v1/export?scope=t").text) if "scope" in line
        } == {"t"}
    assert kinds(parts["code"]) == {"scope", "repository", "file", "code", "end"} and "Tolvex" not in parts["memories"]
    for part in parts.values():
        http.post("/v1/import", content=part).raise_for_status()
    assert client.wait().failed == 0 and stored() == stored("everything")


def test_a_later_export_adds_what_is_new_and_changes_nothing_else(service, client, http):
    with service.client() as source, service.http(source._connection._key) as its:
        source.assert_fact("Ana", "lives_in", "Porto", occurred_at="2023-01-01")
        source.add_messages("a", [user("One.")])
        source.wait()
        http.post("/v1/import", content=its.get("/v1/export").text)
        source.assert_fact("Ana", "lives_in", "Bergen", occurred_at="2025-01-01")
        source.add_messages("a", [assistant("Two.")])
        report = http.post("/v1/import", content=its.get("/v1/export").text).json()
    client.wait()
    assert (report["added"]["memory"], report["differing"]) == (1, {"memory": 1, "session": 1})
    assert [each.text for each in client.memories()] == ["Ana lives in Bergen."]
    assert [each.object for each in client.relations(next(client.entities(name="Ana")).id)] == ["Bergen"]
    assert list(client.messages("a")) == [user("One.")]


def test_a_file_cannot_name_an_owner(full, client, http, stored):
    before = stored("everything")
    lines = [{kind: fields | {"owner": "everything"} for kind, fields in line.items()} for line in content(full[1])]
    forged = "\n".join(map(json.dumps, [{"everwas": {"format": 1, "owner": "everything"}}, *lines]))
    assert http.post("/v1/import", content=forged.replace("Oren", "Forged")).status_code == 200
    assert client.wait().records and stored("everything") == before
    assert (
        http.post("/v1/import", content='{"everwas":{"format":1}}\n{"owner":{"name":"everything"}}').status_code == 422
    )


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[: text.rindex('{"end"')], "cut short"),
        (lambda text: text[: len(text) // 2 + 3].rpartition(",")[0], "cut short"),
        (lambda text: "".join(text.splitlines(True)[:-9] + text.splitlines(True)[-1:]), "some are lost"),
        (lambda text: text.replace(f'"format":{FORMAT}', '"format":99'), "Line 1: it has format 99"),
        (lambda text: text.replace('"kind":"decision"', '"kind":"whim"'), "in this memory, `kind`"),
        (lambda text: text.replace('"access_count":0', '"access_count":-1'), "`access_count`: is out of range"),
        (lambda text: text + text, "goes on after its `end`"),
        (lambda text: '{"text": "A memory."}', "Line 1: this is not an Everwas export"),
    ],
)
def test_a_faulty_file_is_refused_before_anything_is_changed(full, http, stored, damage, cause):
    reply = http.post("/v1/import", content=damage(full[1]))
    assert reply.status_code == 422 and cause in reply.json()["detail"] and stored() == []


def test_files_are_private_whole_and_checked(full, service, key, client, tmp_path):
    file = tmp_path / "all.jsonl.gz"
    assert full[0].export_to(file) == len(gzip.decompress(file.read_bytes()).splitlines())
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert client.import_from(file, dry_run=True).added["session"] == 3 and list(client.scopes()) == []
    cut = tmp_path / "cut.gz"
    cut.write_bytes(file.read_bytes()[:-20])
    for path, scope, cause in [
        (cut, None, "cut short"),
        (tmp_path / "no", None, "cannot be read"),
        (file, "u", "no scope"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            client.import_from(path, scope=scope)
    with pytest.raises(InvalidInput, match="kind"):
        client.export_to(cut, kind="everything")
    assert sorted(tmp_path.iterdir()) == [file, cut] and cut.read_bytes() == file.read_bytes()[:-20]

    async def round_trip():
        async with AsyncClient(service.url, key) as aside:
            return (await aside.import_from(file, scope="t")).scopes, await aside.export_to(cut, kind="memories")

    assert asyncio.run(round_trip()) == (1, 6)


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_an_export_of_every_format_still_opens(client, version):
    assert client.import_from(FORMATS / f"{version}.jsonl").format == version
    assert client.wait().failed == 0
    assert found(client, "Where does Oren live?", scope="s", as_of="2025-02-01")[0] == "Oren lives in Porto."
    assert "Ring the dealer." in client.start_context("s").text
    assert client.prompt("chat", scope="s").messages[-1] == assistant("A second try.")


def test_memories_that_were_stored_at_one_instant_are_all_exported_and_listed(client, http):
    client.remember("The pier is closed.")
    lines = http.get("/v1/export").text.splitlines()[:-1]
    (memory,) = (json.loads(line)["memory"] for line in lines if line.startswith('{"memory"'))
    lines += [json.dumps({"memory": memory | {"id": f"m{n}", "parent": f"m{n}", "links": []}}) for n in range(449)]
    lines.append(json.dumps({"end": {"lines": len(lines) + 1}}))
    http.post("/v1/import", content="\n".join(lines)).raise_for_status()
    assert http.get("/v1/export").text.count('{"memory"') == 450
    assert client.decay(dry_run=True).examined == 450
    for route, name in (("/v1/memories?", "memories"), ("/v1/changes?since=2000-01-01&", "changes")):
        cursor = http.get(f"{route}limit=300").json()["next_cursor"]
        assert len(http.get(f"{route}limit=300&cursor={cursor}").json()[name]) == 150


def test_an_import_is_redacted_as_a_write_is(client, http, service, stored):
    token = "ghp_" + "a1B2c3D4e5F6" * 3
    with service.client() as source, service.http(source._connection._key) as its:
        source.remember("Ada Brandt deploys with Zqxwhatsit.", metadata={"note": "Zqxwhatsit"})
        source.add_messages("a", [user("Try Zqxwhatsit for the push.")])
        source.create_handoff("Pushing with Zqxwhatsit now.", session="a")
        source.wait()
        file = its.get("/v1/export").text.replace("Zqxwhatsit", token)
    assert http.post("/v1/import", content=file).json()["redacted"]
    assert client.wait().failed == 0 and token not in "".join(stored())
    assert "[REDACTED:" in next(client.messages("a"))["content"] and next(client.entities(name="Ada Brandt"))
    assert http.post("/v1/import", content=file).json()["added"] == {}
