"""Memories and documents that make several claims, with the real reader and judge."""

import json
from datetime import UTC, datetime

import pytest

from everwas import InvalidInput
from everwas_pipelines.pack import marked_text
from harness import found, moment, put

BOTH = "Oren lives in Porto. Oren works at Halden."
APRIL = datetime(2025, 4, 1, tzinfo=UTC)
JUNE = datetime(2025, 6, 1, tzinfo=UTC)


def tell(client, text, month, **options):
    return client.remember(text, occurred_at=f"2025-{month:02}-01", **options)


def ends(client, id, **when):
    return [each.valid_to for each in client.memory(id, **when).claims]


@pytest.fixture
def both(client):
    return tell(client, BOTH, 1).memory


def test_a_memory_ends_when_all_its_claims_have(client, both):
    assert [BOTH[each.start : each.end].rstrip(".") for each in both.claims] == BOTH[:-1].split(". ")
    before = moment()
    ghent = tell(client, "Oren lives in Ghent.", 4)
    assert (ghent.retired, [(each.id, each.record) for each in ghent.outdated]) == ([], [(both.claims[0].id, both.id)])
    home, job = client.memory(both.id).claims
    assert (home.ended, home.successor.id, job.ended) == (True, ghent.memory.id, False)
    assert ends(client, both.id, known_at=before) == [None, None] and BOTH in found(client, "Where does Oren work?")
    assert [each.id for each in client.history(ghent.memory.id).chain] == [both.id, ghent.memory.id]
    assert [(each.source, each.target) for each in client.links(both.id)] == [(ghent.memory.id, both.id)]

    changes = [each for each in client.changes("2025-02-01") if each.memory and each.event == "ended"]
    assert [(each.at, each.memory.id, each.claim.id) for each in changes] == [(APRIL, both.id, home.id)]

    corvane = tell(client, "Oren works at Corvane.", 6)
    ended = client.memory(both.id)
    assert (corvane.retired, ended.valid_to, ended.superseded_by) == ([both.id], JUNE, corvane.memory.id)
    assert BOTH not in found(client, "Oren") and BOTH in found(client, "Oren", as_of="2025-05-01")
    assert (client.wait().records, {hit.type for hit in client.search("Oren", include_retired=True).hits}) == (
        3,
        {"memory"},
    )
    client.forget(ghent.memory.id)
    assert (client.memory(both.id).valid_to, ends(client, both.id)) == (None, [None, JUNE])


def test_the_order_of_arrival_does_not_matter(client):
    texts = {1: BOTH, 4: "Oren lives in Ghent. Oren works at Halden.", 6: "Oren works at Corvane."}
    for scope, months in (("a", (6, 4, 1)), ("b", (4, 1, 6))):
        batch = [{"text": texts[month], "occurred_at": f"2025-{month:02}-01"} for month in months]
        stored = dict(zip(months, client.remember_many(batch, scope=scope).memories, strict=True))
        assert [ends(client, stored[month].stored_as) for month in (1, 4)] == [[APRIL, JUNE], [None, JUNE]]
        assert {each.text for each in client.memories(scope=scope)} == {texts[4], texts[6]}


def test_a_memory_is_a_duplicate_only_if_all_its_claims_are(client, both):
    again, half = tell(client, BOTH, 2), tell(client, "Oren works at Halden.", 2)
    assert [(each.outcome, each.memory.id) for each in (again, half)] == [("duplicate", both.id)] * 2
    more = tell(client, "Oren works at Halden. The billing port is 8080.", 3)
    assert more.outcome == "created" and len(client.history(both.id).duplicates) == 2
    client.forget(both.id)
    assert [each.id for each in client.memories()] == [more.stored_as]
    client.restore(both.id)
    assert len(list(client.memories())) == 2 and client.reinstate(again.stored_as).duplicate_of is None


def test_people_rule_on_a_memory_or_on_one_of_its_claims(client, both):
    home, job = (each.id for each in both.claims)
    assert client.invalidate(home, at=APRIL).id == both.id and ends(client, both.id) == [APRIL, None]
    assert client.invalidate(both.id, at=JUNE).valid_to == JUNE and ends(client, both.id) == [APRIL, JUNE]
    assert client.reinstate(both.id).valid_to is None and ends(client, both.id) == [None, None]
    ghent = tell(client, "Oren lives in Ghent.", 4).memory.id
    client.reinstate(home)
    client.update(both.id, text=f"{BOTH} The billing port is 8080.")
    assert ends(client, both.id) == [None, None, None]
    assert client.supersede(job, by=ghent).claims[1].valid_to == APRIL
    with pytest.raises(InvalidInput, match="itself"):
        client.supersede(home, by=both.id)


def test_a_claim_that_the_successor_makes_too_goes_on(client, both):
    newer = tell(client, "Oren works at Halden. The billing port is 8080.", 4).memory.id
    assert client.supersede(both.id, by=newer).valid_to == APRIL and ends(client, newer) == [None, None]
    client.unlink(newer, both.id, type="supersedes")
    assert (client.memory(both.id).valid_to, ends(client, both.id)) == (None, [None, None])


def test_a_conflict_is_about_one_claim(client, both):
    (finding,) = client.check("Oren lives in Ghent.").findings
    assert (finding.memory.id, finding.claim.id, finding.relation) == (both.id, both.claims[0].id, "replaces")
    assert tell(client, "Oren lives in Ghent.", 4, auto_retire=False).conflicts == [both.id]
    (conflict,) = client.conflicts()
    assert (conflict.older.id, conflict.older_claim.id, conflict.newer_claim) == (both.id, both.claims[0].id, None)
    assert client.resolve(conflict.id, keep="newer").older.valid_to is None and ends(client, both.id) == [APRIL, None]


def test_a_corrected_or_relabelled_memory_has_its_claims_judged_afresh(client, both):
    ghent = tell(client, "Oren lives in Ghent.", 4, metadata={"user": "b"}).memory.id
    client.update(both.id, metadata={"user": "a"})
    assert ends(client, both.id) == [None, None]
    client.update(ghent, metadata={"user": "a"})
    assert ends(client, both.id) == [APRIL, None]
    corrected = client.update(both.id, text="Oren lives in Turku.").memory
    assert (corrected.claims, corrected.standing, corrected.valid_to) == ([], "state", APRIL)


def test_a_merge_leaves_out_what_has_ended_and_can_itself_be_outdated_in_part(client, both):
    tell(client, "Oren lives in Ghent.", 4)
    merged = client.merge([both.id, tell(client, "The billing port is 8080.", 5).memory.id]).memory
    assert merged.text == "Oren works at Halden. The billing port is 8080."
    tell(client, "Oren works at Corvane.", 6)
    assert ends(client, merged.id) == [JUNE, None]


def test_consolidation_ends_no_claim_of_a_memory_that_it_leaves(client):
    texts = [f"Oren works at Halden. {more}" for more in ("The key is blue.", "Bees sleep at night.", "Tea is hot.")]
    options = [{}, {}, {"source_id": "apart"}]
    *_, apart = (tell(client, text, 1, **more).memory.id for text, more in zip(texts, options, strict=True))
    (made,) = client.consolidate(decay=False).items
    assert client.wait().failed == 0 and ends(client, apart) == [None, None]
    tell(client, "Oren works at Corvane.", 6)
    assert [ends(client, id) for id in (apart, made.id)] == [[JUNE, None], [JUNE, None, None]]


def test_erasing_a_memory_leaves_none_of_its_claims(client, http, both):
    client.update(both.id, text="Oren lives in Porto. The billing port is 8080.")
    tell(client, "Oren lives in Ghent.", 4)
    assert client.erase("memory", both.id).counts == {"memory": 1}
    client.wait()
    assert not any(word in http.get("/v1/export").text for word in ("Porto", "Halden", "billing port"))


def test_what_an_earlier_release_retired_whole_comes_back_unless_a_person_retired_it(client, http):
    whole = {"standing", "topic", "subject", "subject_name", "claim_count", "infer_kind"}
    ids = {}
    for by in ("judge", "user"):
        old = tell(client, "Oren lives in Porto.", 1, scope=by).memory.id
        ids[by] = old, tell(client, "Oren lives in Ghent.", 4, scope=by).memory.id
    client.supersede(ids["user"][0], by=ids["user"][1])
    client.wait()
    lines = [
        json.loads(line) for line in http.get("/v1/export").text.replace("Oren lives in Porto.", BOTH).splitlines()
    ]
    older = [
        {kind: {name: each[name] for name in each.keys() - whole}} for line in lines for kind, each in line.items()
    ]
    for scope in ids:
        client.erase("scope", scope)
    assert http.post("/v1/import", content="\n".join(map(json.dumps, older))).is_success
    assert client.wait().failed == 0
    assert [(client.memory(old).valid_to, ends(client, old)) for old, _ in ids.values()] == [
        (None, [APRIL, None]),
        (APRIL, [APRIL, APRIL]),
    ]


def test_claims_of_documents_are_judged_only_against_documents_of_another_date(client, http):
    def document(name, port, day):
        text = f"The billing port is {port}. Backups run at night."
        return {"source_id": name, "text": text, "occurred_at": day}

    def ended():
        client.wait()
        lines = map(json.loads, http.get("/v1/export").text.splitlines())
        claims = [line["claim"] for line in lines if "claim" in line and "retracted_at" not in line["claim"]]
        return sorted(each["text"].rstrip(".")[-4:] for each in claims if "valid_to" in each)

    memory = tell(client, "The billing port is 5050.", 1, scope="s").memory.id
    put(client, document("b", 7070, "2025-03-01"), document("c", 9090, "2025-03-01"), document("undated", 1010, None))
    assert ended() == []
    put(client, document("a", 8080, "2025-02-01"))
    assert ended() == ["8080"] and client.memory(memory).valid_to is None
    assert len(found(client, "billing port")) == 5
    put(client, document("a", 8080, None))
    assert ended() == []


def test_only_a_document_in_force_outdates_another(client):
    def store(name, port, day, status):
        put(
            client,
            {"source_id": name, "text": f"Date: {day}\nStatus: {status}\n\n# Port\n\nThe billing port is {port}."},
        )
        client.wait()
        return [hit.source_id for hit in client.search("billing port").hits if hit.outdated]

    assert store("a", 8080, "2025-02-01", "Accepted") == []
    assert [store("b", 9090, "2025-03-01", each) for each in ("Proposed", "Accepted", "Proposed")] == [[], ["a"], []]


def test_a_listed_memory_has_its_ended_claims_marked_for_prompts(client, both):
    tell(client, "Oren lives in Ghent.", 4)
    assert marked_text(client.memory(both.id)).startswith("[outdated since 2025-04-01: Oren lives in Porto")


def test_the_kind_follows_from_the_claims_and_a_preference_can_follow_its_author(client):
    own = client.remember("I prefer short answers.", scope="shop", route_personal=True).memory
    shared = client.remember("The billing port is 8080.", scope="shop", route_personal=True, kind="note").memory
    assert (own.kind, own.scope.startswith("personal/"), shared.kind, shared.scope) == (
        "preference",
        True,
        "note",
        "shop",
    )
