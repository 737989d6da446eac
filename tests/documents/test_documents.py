from datetime import UTC, datetime
from itertools import pairwise

import pytest

from everwas import InvalidInput
from harness import found, put

SECTIONS = [
    "# Owners\n\nInes works at Corvane.",
    "# Restart\n\nUse the quillon script.",
    "# Paging\n\nCall the duty phone.",
]


def page(*sections, **fields):
    return {"source_id": "runbook.md", "title": "Runbook", "text": "\n\n".join(sections), **fields}


def test_the_same_content_costs_nothing_even_from_a_teammate(service, client, owner):
    first = put(client, page(*SECTIONS))
    again = put(service.client(owner=owner, name="Ben"), page(*SECTIONS, origin="moved.md"))
    assert [reply.documents[0].outcome for reply in (first, again)] == ["created", "unchanged"]
    assert [step.total for step in again.run.steps.values()] == [0, 0]
    document = client.document(first.documents[0].id)
    assert (document.version, document.origin, document.author) == (1, "moved.md", owner)


def test_an_edit_retracts_only_the_chunks_that_changed_and_their_facts(client, graph):
    id = put(client, page(*SECTIONS)).documents[0].id
    old = client.document(id).chunks
    reply = put(client, page("# Owners\n\nInes works at Halden Marine.", *SECTIONS[1:]))
    new = client.document(id)
    assert (reply.documents[0].outcome, reply.run.steps["link"].total, new.version) == ("updated", 1, 2)
    assert [(chunk.id, chunk.version) for chunk in new.chunks[1:]] == [(chunk.id, 1) for chunk in old[1:]]
    assert all(new.text[chunk.start : chunk.end] == chunk.text for chunk in new.chunks)
    assert client.fetch([old[0].id])[0].retracted_at
    assert "Corvane" not in client.search("Where does Ines work?").model_dump_json()
    facts = graph.read(
        "MATCH ()-[f:FACT {owner: $owner}]->(o) RETURN o.name AS name, f.retracted_at IS NULL AS current ORDER BY name",
        {"owner": new.author},
    )
    assert facts == [{"name": "Corvane", "current": False}, {"name": "Halden Marine", "current": True}]
    kept = graph.read(
        "MATCH (:Document {owner: $owner, id: $id})-[:WAS]->(v) RETURN v.text AS text", {"id": id, "owner": new.author}
    )
    assert kept == [{"text": page(*SECTIONS)["text"]}]


def test_reordered_and_repeated_sections_keep_one_chain(client, graph, owner):
    for order in ([0, 1, 2], [2, 0, 0, 1], [1], [0, 1, 2]):
        id = put(client, page(*(SECTIONS[n] for n in order))).documents[0].id
        chunks = client.document(id).chunks
        assert [chunk.text for chunk in chunks] == [SECTIONS[n] for n in order]
        steps = graph.read(
            "MATCH (a:Chunk {owner: $owner})-[:NEXT]->(b) RETURN [a.id, b.id] AS s ORDER BY a.position",
            {"owner": owner},
        )
        assert [row["s"] for row in steps] == [[a.id, b.id] for a, b in pairwise(chunks)]
        status = client.wait()
        assert (status.records, status.indexed, status.facts) == (len(order), len(order), order.count(0))


def test_new_tags_make_a_new_version_of_each_chunk(client, graph, owner):
    put(client, page(SECTIONS[0], tags=["draft"]))
    assert put(client, page(SECTIONS[0], tags=["final"])).run.steps["link"].total == 0
    assert (found(client, "Ines", "version", tags=["final"]), found(client, "Ines", tags=["draft"])) == ([2], [])
    versions = graph.read(
        "MATCH (r:Chunk {owner: $owner})-[:WAS]->(v) RETURN v.tags AS tags, v.retracted_at = r.recorded_at AS meets",
        {"owner": owner},
    )
    assert versions == [{"tags": ["draft"], "meets": True}]
    assert client.status().facts == 1


def test_a_new_date_makes_a_new_version_of_each_fact(client):
    facts = []
    for day in ("2024-01-01", "2023-01-01"):
        put(client, page(SECTIONS[0], occurred_at=day))
        facts += client.search("Ines").relations
    assert [(fact.id, fact.valid_from.year) for fact in facts] == [(facts[0].id, 2024), (facts[0].id, 2023)]


def test_a_teammates_edit_leaves_the_other_chunks_alone(service, client, owner):
    put(client, page(*SECTIONS))
    id = put(service.client(owner=owner, name="Ben"), page(*SECTIONS, "# More\n\nAsk Ben.")).documents[0].id
    assert [(chunk.author, chunk.version) for chunk in client.document(id).chunks] == [(owner, 1)] * 3 + [("Ben", 1)]


def test_front_matter_fills_what_the_caller_left_out_and_reaches_hits(client):
    front = "title: Tides\ndate: 2024-05-01\nurl: https://a.example/t\ntags: [sea]\nteam: piers"
    text = f"---\n{front}\n---\nLow tide is at noon."
    put(client, {"source_id": "t", "text": text, "url": "https://b.example/t", "tags": ["ops"], "metadata": {"n": 1}})
    (hit,) = client.search("low tide").hits
    assert (hit.text, hit.title, hit.url, hit.source_id) == (
        "Low tide is at noon.",
        "Tides",
        "https://b.example/t",
        "t",
    )
    assert (hit.occurred_at, hit.tags, hit.metadata) == (
        datetime(2024, 5, 1, tzinfo=UTC),
        ["ops", "sea"],
        {"team": "piers", "n": 1},
    )


@pytest.mark.parametrize("backwards", [False, True])
def test_links_become_edges_whichever_document_comes_first(client, backwards):
    documents = [
        {
            "source_id": "guide/a.md",
            "text": 'See [b](../b.md#top), [[Third Page]] and <a href="https://x.example/d">d</a>.',
        },
        {"source_id": "b.md", "text": "Second."},
        {"source_id": "c.md", "title": "Third page", "text": "Third."},
        {"source_id": "d", "url": "https://x.example/d", "text": "Fourth."},
    ]
    ids = {each["source_id"]: put(client, each).documents[0].id for each in documents[:: -1 if backwards else 1]}
    first = ids.pop("guide/a.md")
    assert client.document(first).links_to == sorted(ids.values())
    client.delete_document(ids.pop("b.md"))
    assert client.document(first).links_to == sorted(ids.values())
    put(client, {"source_id": "guide/a.md", "text": "No links now."})
    assert client.document(first).links_to == []


def test_a_deleted_document_is_kept_out_of_sight_and_can_come_back(client):
    id = put(client, page(*SECTIONS)).documents[0].id
    client.delete_document(id)
    assert (found(client, "quillon"), list(client.documents()), list(client.collections())) == ([], [], [])
    assert client.document(id).retracted_at and client.wait().facts == 0
    assert put(client, page(*SECTIONS)).documents[0].outcome == "created"
    assert found(client, "quillon")[0] == SECTIONS[1] and client.status().facts == 1


def test_lists_page_through_everything_once(client, http):
    for collection in ("b", "a"):
        put(client, *((f"{n:02}", "", f"Page {n}.") for n in range(5)), collection=collection)
    seen = []
    params = {"limit": 3}
    while params.get("cursor", "") is not None:
        reply = http.get("/v1/documents", params=params).json()
        seen += [(each["collection"], each["source_id"]) for each in reply["documents"]]
        params["cursor"] = reply["next_cursor"]
    assert seen == [(collection, f"{n:02}") for collection in "ab" for n in range(5)]
    assert [(each.name, each.documents) for each in client.collections()] == [("a", 5), ("b", 5)]
    assert [run.collection for run in client.runs()] == ["a", "b"]
    assert len(list(client.documents(collection="b"))) == 5


def test_a_run_counts_a_request_that_takes_several_transactions(client):
    run = client.run(put(client, *((str(n), "", f"entry {n}") for n in range(230)), ("blank", "", "")).run.id)
    assert (run.status, run.created, run.steps["index"].done, run.steps["link"].done) == ("done", 231, 230, 230)


def test_one_source_id_twice_in_a_request_is_refused_whole(client):
    with pytest.raises(InvalidInput, match="'a' appears 2 times"):
        put(client, ("a", "", "one"), ("b", "", "two"), ("a", "", "three"))
    assert client.status().records == 0
