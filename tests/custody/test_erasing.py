import pytest

from chats import user
from everwas import Client, Forbidden, NotFound, Unauthorized
from harness import found


def traces(copy, stored, *words):
    status = copy.wait()
    assert (status.failed, status.indexed) == (0, status.records)
    return [word for word in words if word in "".join(stored()).replace("\\", "")]


def test_a_document_goes_with_its_history_facts_and_entities(copy, http, stored):
    guide = next(each for each in copy.documents() if each.source_id == "guide.md")
    words = "Tolvex", "Norrbit", "Geneva", "WHO", "guide.md"
    assert copy.erase("document", guide.id, dry_run=True).counts == {"document": 1, "chunk": 3}
    assert traces(copy, stored, *words) == list(words)
    assert http.delete(f"/v1/documents/{guide.id}?erase=true").status_code == 204
    assert traces(copy, stored, *words, "Mira Holt") == ["Mira Holt"]
    assert "Tolvex" not in str(found(copy, "Ada Brandt works at Tolvex", known_at=guide.recorded_at))
    with pytest.raises(NotFound):
        copy.erase("document", guide.id)


def test_a_session_goes_with_all_that_was_distilled_from_it(copy, stored):
    words = "crane", "the hook", "first try", "Be brief", "in English", "dealer", "Checkpoint", "Handoff", "'Note'"
    assert traces(copy, stored, *words) == list(words)
    planned = copy.erase("session", "chat", scope="s", dry_run=True).counts
    assert copy.erase("session", "chat", scope="s").counts == planned and planned["memory"] >= 4
    assert traces(copy, stored, *words, "Ghent", "Where were we") == ["Ghent", "Where were we"]
    assert copy.erase("session", "chat", scope="s").counts == {}


def test_what_was_also_said_elsewhere_outlasts_a_session(client):
    decision = "We decided to buy a crane, because lifting is slow."
    for name in ("a", "b"):
        client.add_messages(name, [user(decision)])
        client.end_session(name)
    client.erase("session", "a")
    client.wait()
    assert [each.session for each in client.memories(kind="decision")] == [
        "b"
    ] and "crane" in client.start_context().text


def test_an_erased_memory_is_cut_out_of_what_it_was_merged_into(copy, stored):
    copy.erase("memory", next(each.id for each in copy.memories(deleted=True) if each.text == "Tea is hot."))
    assert traces(copy, stored, "Tea", "Ice is cold") == ["Ice is cold"]


def test_a_merged_memory_keeps_all_of_its_other_source_and_nothing_of_the_erased_one(client, stored):
    said = "The {} database runs on Postgres 15 for {}."
    gone = client.remember(said.format("staging", "Zelda Quill"), tags=["ward"], metadata={"phone": "555-0100"})
    kept = client.remember(said.format("production", "everyone"), tags=["db"], auto_retire=False)
    merged = client.merge([gone.memory.id, kept.memory.id]).memory
    client.wait()
    client.erase("memory", gone.memory.id)
    assert traces(client, stored, "staging", "Quill", "'ward'", "555-0100") == []
    assert (client.memory(merged.id).text, client.memory(merged.id).tags) == (kept.memory.text, ["db"])


@pytest.mark.parametrize("texts", [("Zelda has asthma", "Bob likes green tea"), ("她有哮喘。", "他喜欢绿茶。")])
def test_a_source_is_cut_out_whatever_its_punctuation(client, texts):
    ids = [client.remember(each).memory.id for each in texts]
    merged = client.merge(ids).memory
    client.erase("memory", ids[0])
    assert client.memory(merged.id).text == texts[1]


def test_personal_memories_are_traced_to_a_session_that_has_expired(client):
    for name, liked in (("a", "tabs over spaces"), ("b", "short answers"), ("c", "dark themes")):
        client.add_messages(name, [user(f"I always prefer {liked}.")], scope="s", personal=True)
        client.end_session(name, scope="s")
    client.expire(0)
    assert client.erase("session", "a", scope="@me").counts == {}
    client.erase("memory", next(each.id for each in client.memories(scope="@me") if "short" in each.text))
    client.erase("session", "a", scope="s")
    left = str([each.text for each in client.memories()])
    assert [word for word in ("tabs", "short", "dark") if word in left] == ["dark"]
    client.erase("scope", "s")
    assert list(client.memories()) == []


def test_an_erased_open_item_leaves_its_like_in_the_handoff(client):
    steps = [f"Rotate the {each} database password." for each in ("staging", "production")]
    client.create_handoff("Hardening.", session="a", next=steps)
    client.load_handoff()
    client.erase("memory", next(each.id for each in client.memories() if each.text == steps[0]))
    assert client.latest_handoff().next == steps[1:]
    assert [each.text for each in client.working_memory().notes] == ["Task: Hardening.", f"Next: {steps[1]}"]


@pytest.mark.parametrize("before", ["expired", "corrected"])
def test_a_summary_stops_retelling_an_erased_memory(client, before):
    client.add_messages("a", [user("We decided to buy a crane, because lifting is slow.")])
    client.end_session("a")
    (decision,) = client.memories(kind="decision")
    client.expire(0) if before == "expired" else client.update(decision.id, text="We rent a forklift.")
    client.erase("memory", decision.id)
    assert "crane" not in str([each.text for each in client.memories()])
    client.erase("session", "a")
    assert list(client.memories()) == []


def test_a_personal_scope_is_reached_through_a_session_only_by_keys_that_may_use_it(client, service, owner):
    def personal():
        return list(client.memories(scope="@me"))

    for name, liked in (("a", "tabs over spaces"), ("b", "short answers"), ("c", "dark themes")):
        client.add_messages(name, [user(f"I always prefer {liked}.")], scope="s", personal=True)
        client.end_session(name, scope="s")
    with service.client(owner=owner, name="bob", scopes=["s"]) as bob:
        with pytest.raises(Forbidden, match="personal scope"):
            bob.add_messages("a", [user("I always prefer tea.")], scope="s")
        bob.erase("session", "a", scope="s")
    assert len(personal()) == 3
    client.erase("memory", next(each.id for each in personal() if "short" in each.text))
    assert "short" not in str([each.text for each in client.memories()])
    client.erase("scope", "s")
    assert personal() == []


def test_retention_distils_a_session_before_it_erases_it(client):
    client.add_messages("a", [user("We decided to buy a crane, because lifting is slow.")])
    assert client.expire(0).counts == {}
    client.wait()
    assert client.expire(0).counts == {"expired": 1} and len(list(client.memories(kind="decision"))) == 1


def test_retention_erases_only_idle_sessions(client, stored):
    for name, at in (("old", "2020-01-01"), ("new", None)):
        said = user(f"We decided to paint the {name} shed, because it rots.") | {"name": f"Mr {name}"}
        client.add_messages(name, [said | ({"occurred_at": at} if at else {})])
        client.end_session(name)
    assert [each.id for each in client.expire(365, dry_run=True).items] == ["old"]
    assert [client.expire(365).counts for _ in range(2)] == [{"expired": 1}, {}]
    assert [each.id for each in client.sessions()] == ["new"] and len(
        list(client.memories(kind="decision", include_retired=True))
    ) == 2
    client.expire(0, keep_memories=False)
    assert traces(client, stored, "old shed", "new shed", "Mr new", "Speaker") == ["old shed"]


def test_a_scope_and_then_an_owner_leave_nothing(copy, service, graph, owner, stored):
    assert copy.erase("scope", "s").counts["scope"] == 1
    assert traces(copy, stored, "('scope', 's')", "('scope', 't')") == ["('scope', 't')"]
    assert copy.erase("scope", "s").counts == {} and "s" not in [each.name for each in copy.scopes()]
    copy.set_schedule("nightly", "decay", every_hours=24)
    copy.search("lunch")
    with Client(service.url, service.admin_key) as admin:
        assert admin.erase_owner(owner, dry_run=True).counts["key"] == 1
        admin.erase_owner(owner)
    with pytest.raises(Unauthorized):
        copy.status()
    with service.client(owner=owner) as successor:
        assert (successor.wait().indexed, list(successor.scopes())) == (0, [])
    assert graph.read("MATCH (n) WHERE n.owner = $owner RETURN labels(n) AS labels", {"owner": owner}) == [
        {"labels": ["Key"]}
    ]
