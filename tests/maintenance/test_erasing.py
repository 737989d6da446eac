import pytest

from chats import assistant, call, result, small_talk, system, texts, user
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


def test_an_erased_memory_takes_its_merge_with_it(copy, stored):
    copy.erase("memory", next(each.id for each in copy.memories(deleted=True) if each.text == "Tea is hot."))
    assert traces(copy, stored, "Tea", "Ice is cold") == ["Ice is cold"]


def test_a_merged_memory_keeps_all_of_its_other_source_and_nothing_of_the_erased_one(client, stored):
    said = "The {} database runs on Postgres 15 for {}."
    gone = client.remember(said.format("staging", "Zelda Quill"), tags=["ward"], metadata={"phone": "555-0100"})
    kept = client.remember(said.format("production", "everyone"), tags=["db"], auto_retire=False)
    client.merge([gone.memory.id, kept.memory.id])
    client.wait()
    client.erase("memory", gone.memory.id)
    assert traces(client, stored, "staging", "Quill", "'ward'", "555-0100") == []
    assert [(each.id, each.tags) for each in client.memories()] == [(kept.memory.id, ["db"])]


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


def merged_pair(client, **options):
    ids = [client.remember(each).memory.id for each in ("Zelda has asthma.", "The stand-up with Bob is at 9.")]
    return *ids, client.merge(ids, **options).memory.id


def current(client):
    client.wait()
    return sorted(each.text for each in client.memories())


def test_a_reworded_merge_is_withdrawn_through_every_level(client, stored):
    gone, kept, inner = merged_pair(client, text="She wheezes, and he meets early.")
    third = client.remember("Teo keeps bees.").memory.id
    client.merge([inner, third], text="Short breath, mornings and hives.")
    assert client.erase("memory", gone).counts == {"memory": 3}
    assert traces(client, stored, "asthma", "wheezes", "breath") == []
    assert sorted(each.id for each in client.memories()) == sorted([kept, third])


@pytest.mark.parametrize("since", ["deleted", "invalidated", "superseded", "corrected"])
def test_the_sources_that_remain_are_as_their_merge_was_left(client, stored, since):
    gone, kept, merged = merged_pair(client)
    later = "All of that has changed."
    corrected = "The stand-up with Bob is at 10."
    if since == "superseded":
        client.supersede(merged, by=client.remember(later).memory.id)
    elif since == "corrected":
        client.update(merged, text=f"Zelda has asthma. {corrected}")
    else:
        (client.forget if since == "deleted" else client.invalidate)(merged)
    client.erase("memory", gone)
    assert current(client) == {"superseded": [later], "corrected": [corrected]}.get(since, [])
    assert traces(client, stored, "asthma", "stand-up") == ["stand-up"] and client.memory(kept)


CHAT = [
    user("We decided to hire Vorthane, because the quay is rotten. Always answer in Dutch. The gulls are loud."),
    assistant("I will ring Vorthane today. Gulls nest in May."),
    *small_talk(10),
]


def decided(client, **options):
    client.add_messages("a", CHAT)
    client.compact("a")
    return next(each for each in client.end_session("a", **options).memories if "hire" in each.text)


@pytest.mark.parametrize("reworded", [False, True])
def test_a_distilled_memory_goes_from_its_message_and_all_that_was_made_from_that(client, stored, reworded):
    given = {"summary": "A contractor mends the landing.", "handoff": {"what": "Engaging a contractor."}}
    decision = decided(client, **given if reworded else {})
    client.load_handoff()
    client.erase("memory", decision.id)
    assert traces(client, stored, "Vorthane", "rotten", "contractor", "Dutch") == ["Dutch"]
    assert texts(client.messages("a"))[:2] == ["Always answer in Dutch. The gulls are loud.", "Gulls nest in May."]
    assert "Vorthane" not in str(found(client, "hire Vorthane")) and found(client, "loud gulls", types=["message"])
    (summary,) = client.memories(kind="session_summary")
    assert "Dutch" in summary.text and client.latest_handoff().what and len(list(client.memories())) == 2
    assert "Dutch" in client.compact("a").checkpoint.summary


@pytest.mark.parametrize("between", ["nothing", "an edit", "a clearing"])
def test_a_history_that_is_sent_again_does_not_bring_the_words_back(client, stored, between):
    opening = [user("Good morning to you."), assistant("Good morning.")]
    client.add_messages("a", opening)
    client.erase("memory", decided(client).id)
    if between == "a clearing":
        client.clear("a")
    history = [*([user("Good evening to you.")] if between == "an edit" else opening[:1]), opening[1], *CHAT]
    reply = client.sync("a", [*history, user("And now?")], sends="all")
    assert reply.appended == (1 if between == "nothing" else len(history) + 1)
    client.end_session("a")
    assert traces(client, stored, "Vorthane", "gulls") == ["gulls"]
    assert client.sync("a", list(client.messages("a"))).appended == 0


def test_a_message_goes_with_what_it_yielded_and_leaves_the_log_valid(client, cli, stored):
    said = user("We decided to hire Vorthane, because the quay is rotten. I always prefer Oolong.", tags=["private"])
    history = [said, call("call_1", arguments='{"q": "Skerrin"}'), result("call_1", "Hollin Ltd"), *small_talk(1)]
    ids = client.add_messages("a", history, personal=True).ids
    client.end_session("a")
    assert client.erase("message", ids[0], dry_run=True).counts == {"message": 1, "memory": 2}
    for id in ids[1:3]:
        client.erase("message", id)
    assert cli("erase", "message", ids[0], "--yes").stdout.startswith("Erased 1 message, 2 memories")
    assert traces(client, stored, "Vorthane", "Oolong", "private", "Skerrin", "Hollin", "pallets") == ["pallets"]
    left = [user("<erased>"), call("call_1") | {"content": "<erased>"}, result("call_1", "<erased>"), *small_talk(1)]
    assert client.prompt("a").messages == left and client.sync("a", history).appended == 0
    assert "erased" not in str(current(client))
    with pytest.raises(NotFound, match="no message"):
        client.erase("message", client.remember("This is no message.").memory.id)


def test_a_message_is_erased_only_by_a_key_that_may_write_to_its_scope(client, service, owner):
    (id,) = client.add_messages("a", [user("The pier is closed.")], scope="s").ids
    for fields in ({}, {"owner": owner, "scopes": ["t"]}):
        with pytest.raises(NotFound):
            service.client(**fields).erase("message", id)
    with pytest.raises(Forbidden):
        service.client(owner=owner, read_only=True).erase("message", id)
    assert texts(client.messages("a", scope="s")) == ["The pier is closed."]


def test_context_that_was_recalled_into_other_sessions_goes_too(client, stored):
    gone = client.remember("Zelda has asthma.", scope="s", pinned=True).memory.id
    context = client.start_context("s").text
    history = [system(f"Be brief.\n{context}"), user(f"{context}\nIs the pier open?"), assistant("It is.")]
    client.add_messages("a", history, scope="t")
    assert traces(client, stored, "asthma") == ["asthma"]
    client.erase("memory", gone)
    assert client.sync("a", history, scope="t").appended == 0 and traces(client, stored, "asthma") == []
    assert texts(client.prompt("a", scope="t").messages) == ["Be brief.", "Is the pier open?", "It is."]


def test_a_memory_leaves_no_trace_in_the_others_of_its_sentence(client, stored):
    said = "I live in Tartu with my contract lawyer, and we decided to keep invoices in Vorthane."
    client.add_messages("a", [user(f"{said} Hollin lost data during the last failover.")])
    made = client.end_session("a").memories
    assert len(made) == 3
    client.erase("memory", next(each.id for each in made if each.kind == "decision"))
    assert traces(client, stored, "Vorthane", "contract", "Hollin") == ["contract", "Hollin"]


@pytest.mark.parametrize("personal", [False, True])
def test_a_memory_loses_the_words_that_it_borrowed_from_an_erased_one(client, stored, personal):
    client.add_messages("a", [user("I own a Vorthane scooter. It has 9,000 miles on it.")], personal=personal)
    client.end_session("a")
    learned = client.memories(scope="@me" if personal else None)
    owned, driven = sorted((m for m in learned if m.kind != "session_summary"), key=lambda m: "miles" in m.text)
    assert "Vorthane" in driven.text
    client.erase("memory", owned.id)
    assert traces(client, stored, "Vorthane", "9,000 miles") == ["9,000 miles"]
    assert client.memory(driven.id).text == "It has 9,000 miles on it."


def test_the_answer_to_an_erased_message_loses_the_names_that_only_it_gave(client, stored):
    history = [
        user("I was in Ghent with Doctor Vorthane, on ward 4471. Where is Porto?"),
        assistant("Give my regards to Vorthane. Ward 4471 is quiet. Ghent is lovely. Porto is in Portugal."),
        user("How far is Ghent?"),
    ]
    ids = client.add_messages("a", history).ids
    client.end_session("a")
    client.erase("message", ids[0])
    assert traces(client, stored, "Vorthane", "Ward 4471") == []
    assert texts(client.messages("a")) == ["<erased>", "Ghent is lovely. Porto is in Portugal.", "How far is Ghent?"]


@pytest.mark.parametrize("erased", ["session", "summary"])
def test_only_the_context_that_quotes_a_sessions_memories_goes_with_them(client, erased):
    contexts = []
    for scope, said in (("s", "hire Vorthane, as it rots"), ("t", "buy a van, as it rains")):
        client.add_messages("a", [user(f"We decided to {said}.")], scope=scope)
        client.end_session("a", scope=scope)
        contexts.append(f"{client.start_context(scope).text}\nWhat now?")
    client.add_messages("b", [user(contexts[0]), assistant("Wait."), user(contexts[1])])
    (summary,) = client.memories(scope="s", kind="session_summary")
    client.erase("session", "a", scope="s") if erased == "session" else client.erase("memory", summary.id)
    assert texts(client.messages("b")) == ["What now?", "Wait.", contexts[1]]
