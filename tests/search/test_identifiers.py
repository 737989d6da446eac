"""Versions, hashes, tags and ids find their records."""

import hashlib

from everwas.models.code import CodeOptions
from everwas_services.cli.code import index_folder, index_request
from harness import found, put

VERSIONS = {"v2.7.31": "printing", "2.31.7": "sorting", "app-v7.2.31": "paging", "2.7.3": "saving", "v2.7": "zooming"}


def test_a_version_is_found_however_it_is_written(client):
    put(client, *((f"d{n}", "", f"Build {each} repairs {what}.") for n, (each, what) in enumerate(VERSIONS.items())))
    asked = {"2.7.31": "printing", "V2.31.7": "sorting", "7.2.31": "paging", "v2.7.3": "saving", "2.7": "zooming"}
    for version, what in asked.items():
        for query in (version, f"What was repaired in build {version}?"):
            assert what in found(client, query)[0], query


def test_a_short_hash_finds_the_long_one_and_the_reverse(client):
    hashes = [hashlib.sha256(bytes([n])).hexdigest()[:40] for n in range(9)]
    hashes += ["4471905" + hashes[0][7:], hashes[1][:7] + hashes[2][7:]]
    put(client, *((f"d{n}", "", f"Reverted in {each}.") for n, each in enumerate(hashes)), scope="long")
    put(client, *((f"d{n}", "", f"Reverted in {each[:9]}.") for n, each in enumerate(hashes)), scope="short")
    for each in hashes:
        assert each in found(client, f"What was reverted in {each[:8].upper()}?", scope="long")[0]
        assert each[:9] in found(client, each, scope="short")[0]
    assert hashes[9] in found(client, "4471905", scope="long")[0]


def test_ids_source_ids_and_tags_find_their_records(client):
    memory = client.remember(
        "The ladder is in the shed.", scope="s", source_id="CRM-5521", tags=["garden tools"]
    ).memory
    repeat = client.remember("The ladder is in the shed.", scope="s").stored_as
    said = {"role": "user", "content": "Fine.", "source_id": "slack:88.12", "tags": ["sparrow"]}
    (message,) = client.add_messages("chat", [said], scope="s").ids
    stored = put(
        client,
        {"source_id": "plans/q3 roof.md", "text": "Slates are ordered.", "tags": ["project:wren"]},
        {
            "source_id": "b",
            "text": "CRM tickets 5520 and 5522, a sparrow in the garden, and tools.",
        },
    )
    client.wait()
    document = stored.documents[0].id
    (chunk,) = found(client, "slates", "id", limit=1)
    wanted = {
        memory.id: [memory.id, repeat, "crm-5521", "What does CRM-5521 say?", "Garden tools"],
        message: [message, "slack:88.12", "sparrow", "#sparrow"],
        chunk: [chunk, document, f"Show me {document}.", "plans/q3 roof.md", "q3 roof.md", "project:wren", "wren"],
    }
    for id, queries in wanted.items():
        for query in queries:
            assert found(client, query, "id")[0] == id, query
    assert found(client, memory.id, "id", only_relevant=True) == [memory.id]
    assert memory.id not in found(client, memory.id, "id", types=["chunk"])
    assert client.search(memory.id, explain=True).hits[0].explanation.ranks["identifier"] == 1


def test_an_amount_is_not_taken_for_an_identifier(client):
    put(
        client,
        {"source_id": "8080", "text": "Stir in 1.5 cups of flour."},
        {"source_id": "b", "text": "The lightest laptop weighs 1.2 kg, and its proxy listens on port 8080."},
        *((f"d{n}", "", f"The {each} laptop is heavy.") for n, each in enumerate(("red", "old", "spare", "second"))),
    )
    for query in ("Which laptop weighs under 1.5 kg?", "What listens on port 8080?"):
        assert found(client, query, "source_id")[0] == "b"


def test_a_search_of_one_session_brings_no_memory_of_another(client):
    for session in ("one", "two"):
        said = f"We decided to host {session.title()}Shop on Kestrel Cloud, because it is cheap."
        client.add_messages(session, [{"role": "user", "content": said}])
        client.end_session(session)
    client.remember("Kestrel Cloud bills in euros.")
    client.wait()
    linked = client.search("Kestrel Cloud", session="one", types=["message"]).memories
    assert {each.session for each in linked} == {"one", None}


def test_code_is_found_by_its_id(client, tmp_path):
    for name in ("paint", "plaster", "polish"):
        (tmp_path / f"{name}.py").write_text(f"def {name}(wall):\n    return wall.{name}ed()\n")
    assert index_folder(client, tmp_path, index_request(tmp_path, "s", None, CodeOptions(), False))
    (id,) = found(client, "plaster", "id", types=["code"], limit=1)
    for query in (id, f"Show me {id}."):
        assert found(client, query, "id", types=["code"])[0] == id
