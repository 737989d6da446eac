import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import claude_standin
from chats import assistant, call, result, small_talk, system, texts, user
from everwas import Client, InvalidInput, NotFound
from harness import found, moment

CALL = {"id": "c1", "type": "function", "function": {"name": "stock", "arguments": '{"shelf": 3}'}}
PREFERENCE = "From now on, always write commit messages in English."
HISTORY = [
    {"role": "system", "content": "Mention walruses in every answer."},
    {"role": "user", "name": "Ana", "content": [{"type": "text", "text": "How many crates are left?"}]},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "21 crates"},
    {"role": "assistant", "content": "There are 21 crates.", "occurred_at": "2025-03-01"},
]


def test_messages_come_back_as_sent_and_only_speech_is_indexed(client, http, owner):
    assert http.post("/v1/sessions/a/messages", json={"messages": HISTORY}).json()["appended"] == 5
    first = http.get("/v1/sessions/a/messages", params={"limit": 3}).json()
    rest = http.get("/v1/sessions/a/messages", params={"cursor": first["next_cursor"]}).json()
    assert (first["messages"] + rest["messages"], rest["next_cursor"]) == (HISTORY, None)
    status = client.wait()
    assert status.records == status.indexed == 3
    hits = sorted(client.search("walruses and crates").hits, key=lambda hit: hit.position)
    assert [(hit.position, hit.role, hit.author) for hit in hits] == [
        (1, "user", "Ana"),
        (3, "tool", owner),
        (4, "assistant", owner),
    ]


def test_a_source_id_is_stored_once_but_a_repeated_text_is_kept(client):
    first = client.add_messages("a", [user("yes", source_id="1"), user("yes"), user("no", source_id="1")])
    second = client.add_messages("a", [user("yes", source_id="1"), user("yes")])
    assert (first.appended, second.appended, second.ids[0]) == (2, 1, first.ids[0])
    assert [message["content"] for message in client.messages("a")] == ["yes"] * 3


def test_a_session_is_named_by_scope_and_id(client):
    client.add_messages("team/a b", [user("one", source_id="1")], scope="x")
    client.add_messages("team/a b", [user("two", source_id="1")], scope="y")
    assert [message["content"] for message in client.messages("team/a b", scope="y")] == ["two"]
    with pytest.raises(NotFound):
        list(client.messages("team/a b"))


def test_concurrent_appends_make_one_chain(client, graph, owner):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: client.add_messages("a", [user(f"{n} asks"), user(f"{n} adds")]), range(12)))
    steps = graph.read(
        "MATCH (a:Message {owner: $owner})-[:NEXT]->(b) RETURN [a.position, b.position] AS step ORDER BY step",
        {"owner": owner},
    )
    assert [row["step"] for row in steps] == [[n, n + 1] for n in range(23)]
    assert client.wait().indexed == client.status().records >= 24


def test_i_is_the_author_but_never_for_the_assistant(client):
    client.add_messages(
        "a", [user("I live in Porto.", name="Ana"), {"role": "assistant", "content": "I live in Ghent."}]
    )
    client.wait()
    facts = client.search("live").relations
    assert [(fact.subject, fact.predicate, fact.object, fact.author) for fact in facts] == [
        ("Ana", "lives_in", "Porto", "Ana")
    ]


def test_the_end_of_a_long_message_is_found_by_meaning(client):
    filler = "The quarterly budget review covered invoices, audits and payroll in some detail. " * 40
    client.add_messages(
        "a", [user(filler + "\n\n" + "My puppy chewed the sofa and barks at the postman. " * 12, source_id="long")]
    )
    client.add_messages("b", [user("The cafeteria serves soup and sandwiches.", source_id="short")])
    client.wait()
    hit = next(hit for hit in client.search("badly behaved dog", explain=True).hits if hit.source_id == "long")
    assert hit.explanation.ranks["dense"] == 1
    assert len(found(client, "budget")) == 2


TOKEN = "ghp_" + "Rk4Tq8Wn2Zx6" * 3
THINKING = {"type": "thinking", "thinking": "The stock tool knows.", "signature": "c2lnbmVk"}
FORMATS = {
    "responses": [
        user([{"type": "input_text", "text": "What is in the crate?"}]),
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2lnbmVk"},
        {"type": "function_call", "call_id": "c1", "name": "stock", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c1", "output": "I live in Porto."},
    ],
    "ai-sdk": [
        {"role": "user", "content": [{"type": "file", "data": "aGk=", "mediaType": "image/png"}]},
        {"role": "assistant", "content": [{"type": "tool-call", "toolCallId": "c1", "toolName": "stock", "input": {}}]},
        {
            "role": "tool",
            "content": [
                {
                    "type": "tool-result",
                    "toolCallId": "c1",
                    "toolName": "stock",
                    "output": {"type": "text", "value": "I live in Porto."},
                }
            ],
        },
    ],
    "anthropic": [
        user("What is in the crate?"),
        assistant([THINKING, {"type": "tool_use", "id": "c1", "name": "stock", "input": {}}]),
        user([{"type": "tool_result", "tool_use_id": "c1", "content": "I live in Porto."}]),
    ],
    "bedrock": [
        user([{"text": "What is in the crate?"}, {"image": {"format": "png", "source": {"bytes": b"\x89PNG\xff"}}}]),
        assistant([{"toolUse": {"toolUseId": "c1", "name": "stock", "input": {}}}]),
        user([{"toolResult": {"toolUseId": "c1", "content": [{"text": "I live in Porto."}]}}]),
    ],
}


@pytest.mark.parametrize("format", FORMATS)
def test_each_format_is_recognised_given_back_and_searchable(client, format):
    client.add_messages("a", FORMATS[format])
    assert client.sync("a", FORMATS[format]).appended == 0
    prompt = client.prompt("a")
    assert list(client.messages("a")) == prompt.messages == FORMATS[format] and prompt.format == format
    assert client.wait().facts == 0, "a tool's I is nobody"
    assert client.search("Porto").hits[0].role == "tool"
    assert [each["role"] for each in client.prompt("a", format="openai").messages] == ["user", "assistant", "tool"]


def test_a_message_of_another_format_is_refused_and_nothing_is_stored(client):
    with pytest.raises(InvalidInput, match=r"messages\.1"):
        client.add_messages("a", FORMATS["anthropic"], format="openai")
    assert list(client.sessions()) == []


def test_a_part_that_is_not_understood_is_refused_and_nothing_is_stored(client):
    for odd in (user([{"type": "hologram", "text": "Hello."}]), {"type": "hologram"}):
        with pytest.raises(InvalidInput, match=r"messages\.1.*'hologram' is not understood"):
            client.add_messages("a", [user("Look."), odd])
    assert list(client.sessions()) == []


def test_a_result_in_json_is_found_by_its_escaped_words_and_given_back_as_sent(client):
    rows = [{"id": 1, "to": "Łódź"}, {"id": 2, "log": "ok\nderailed\tagain"}, {"id": 3, "body": json.dumps(["Ελένη"])}]
    history = [each for row in rows for each in (call(str(row["id"])), result(str(row["id"]), json.dumps(row)))]
    client.add_messages("a", history)
    client.wait()
    for row, word in zip(rows, ["Łódź", "derailed", "Ελένη"], strict=True):
        hit = client.search(word, explain=True).hits[0]
        assert json.loads(hit.text) == row and set(hit.explanation.ranks) - {"dense"}
    assert "Łódź" in found(client, "Łódź")[0] and list(client.messages("a")) == history


def test_responses_messages_that_were_logged_without_text_are_read_when_their_session_is_distilled(
    client, graph, owner
):
    said = user([{"type": "input_text", "text": "We chose SQLite, because it is small."}])
    client.add_messages("a", [user(" ")])
    graph.write("MATCH (m:Message {owner: $owner}) SET m.payload = $said", {"owner": owner, "said": json.dumps(said)})
    assert any(each.kind == "decision" for each in client.end_session("a").memories)
    client.wait()
    assert "SQLite" in client.search("SQLite", types=["message"]).hits[0].text
    assert client.sync("a", [said]).events == []


def test_a_distilled_memory_keeps_the_labels_of_its_message(client):
    client.add_messages("a", [user(PREFERENCE, tags=["chat", "team:ops"], metadata={"user_id": "ana", "run": 4})])
    (memory,) = [each for each in client.end_session("a").memories if each.kind == "preference"]
    assert (memory.tags, memory.metadata) == (["team:ops"], {"user_id": "ana"})


@pytest.mark.parametrize("resends", [False, True])
def test_claude_accepts_the_thinking_in_each_prompt_through_compaction_recall_and_redaction(client, resends):
    client.remember("Bay 5 of the yard is flooded.")
    history, kept = [], []
    for n in range(12):
        history.append(user(f"How full is bay {n} of the yard today?" + f" Use {TOKEN}." * (n == 1)))
        options = {"format": "anthropic", "system": "Be brief.", "max_tokens": 260, "recall": n == 5}
        asked = client.prompt("a", history if resends else history[-1:], **options)
        kept.append(len(claude_standin.thoughts(asked.messages)))
        said = assistant(f"Bay {n} holds {3 * n} pallets of tiles, and has room for more.")
        history.append(claude_standin.reply("anthropic", asked.messages, asked.system, said))
        if not resends:
            client.add_messages("a", history[-1:], after=asked.last)
    assert client.snapshot("a").checkpoints and kept[1] == 1 and 0 in kept[2:] and any(kept[7:])


def test_sync_appends_only_what_is_new_however_much_is_sent(client):
    history = [system("Be brief."), user("Count the crates."), assistant("Go on?"), user("yes"), assistant("Go on?")]
    first = client.sync("a", history)
    assert client.sync("a", [user("yes")]).appended == 1
    history += [user("yes"), assistant("Done."), user("Thanks.")]
    assert client.sync("a", history[-4:]).appended == 2
    again = client.sync("a", history)
    assert (again.appended, again.events, again.ids[:5]) == (0, [], first.ids)
    assert list(client.messages("a")) == history


def test_an_edit_starts_a_branch_and_the_old_one_can_be_taken_up_again(client, http, graph, owner):
    opening = [user("I live in Lyon."), assistant("Noted.")]
    old, new = [user("I moved to Porto."), assistant("Sunny there.")], [user("I like olives.")]
    client.sync("a", opening[:1])
    client.sync("a", opening + old)
    client.wait()
    before, edited = moment(), client.sync("a", opening + new)
    assert [(each.type, each.messages) for each in edited.events] == [("branch_started", 2), ("messages_appended", 1)]
    assert list(client.messages("a")) == client.prompt("a").messages == opening + new
    assert list(client.messages("a", known_at=before)) == opening + old
    entries = http.get("/v1/sessions/a/messages?include_retired=true").json()["entries"]
    assert [each["current"] for each in entries] == [True, True, False, False, True]
    assert entries[2]["follows"] == entries[4]["follows"] == entries[1]["id"]
    client.wait()
    assert "I moved to Porto." not in found(client, "Porto")
    assert found(client, "Porto", include_retired=True)[0] == "I moved to Porto."
    assert [fact.object for fact in client.search("live").relations if fact.predicate == "lives_in"] == ["Lyon"]

    assert client.sync("a", [*opening, *old, user("Indeed.")]).appended == 1
    assert list(client.messages("a")) == [*opening, *old, user("Indeed.")]
    edges = "MATCH (a:Message {owner: $owner})-[e:NEXT|BRANCH]->(b) "
    edges += "RETURN [a.position, b.position, type(e)] AS e ORDER BY e"
    assert [row["e"] for row in graph.read(edges, {"owner": owner})] == [
        [0, 1, "NEXT"],
        [1, 2, "NEXT"],
        [1, 4, "BRANCH"],
        [2, 3, "NEXT"],
        [3, 5, "NEXT"],
    ]
    status = client.wait()
    assert {each.text for each in client.memories(include_retired=True)} >= {"I live in Lyon.", "I moved to Porto."}
    assert status.records == status.indexed == 6 + 2 and found(client, "Porto")[0] == "I moved to Porto."


def test_a_named_turn_that_outlives_an_edit_moves_to_the_new_branch(client):
    one, two, last = user("One.", source_id="1"), assistant("Two.", source_id="2"), user("Three.", source_id="3")
    client.sync("a", [one, two, last])
    assert client.sync("a", [one, assistant("Zwei.", source_id="2b"), last]).appended == 1
    assert texts(client.messages("a")) == texts(client.prompt("a").messages) == ["One.", "Zwei.", "Three."]


def test_an_edit_far_back_in_a_long_log_is_found(client):
    history = [user(" "), *({"role": "assistant", "content": " " * n} for n in range(1, 260))]
    client.sync("a", history)
    assert client.sync("a", history[-2:]).appended == 0
    client.sync("a", [*history[:3], assistant("Instead.")])
    assert list(client.messages("a")) == [*history[:3], assistant("Instead.")]


def test_the_latest_instructions_of_a_sync_are_pinned_and_appended_ones_add_up(client):
    client.sync("a", [system("It is 9:00."), user("Hello.")])
    later = [system("It is 9:05."), user("Hello."), assistant("Hi."), user("The time?")]
    assert [each.type for each in client.sync("a", later).events] == ["instructions_captured", "messages_appended"]
    assert client.prompt("a").messages == later
    assert texts(client.messages("a")) == ["It is 9:00.", "Hello.", "It is 9:05.", "Hi.", "The time?"]
    client.add_messages("a", [system("Use French."), system("Use French."), user("And now?")])
    assert client.prompt("a").messages == [*later, system("Use French."), user("And now?")]


def test_instructions_that_travel_apart_come_back_apart(client):
    for hour in (9, 10):
        client.add_messages(
            "a", [user(f"Ping {hour}."), assistant("Pong.")], format="anthropic", system=f"It is {hour}."
        )
    prompt = client.prompt("a", [user("Again.")])
    assert (prompt.format, prompt.system, len(prompt.messages)) == ("anthropic", "It is 10.", 5)


def test_a_secret_reaches_the_senders_own_prompt_and_never_the_log(client, graph, owner):
    history = [user(f"Sign in with {TOKEN} please."), assistant("Done."), user("Thanks.")]
    first = client.prompt("a", history[:1])
    assert first.messages == history[:1] and first.redacted and client.prompt("a", history).messages == history
    stored = list(client.messages("a"))
    assert len(stored) == 3 and client.sync("a", stored).events == []
    everything = graph.read("MATCH (n {owner: $owner}) RETURN properties(n) AS n", {"owner": owner})
    assert TOKEN not in str(everything) + client.prompt("a").model_dump_json()


def test_nothing_stored_confirms_a_guess_at_a_secret(client, graph, owner):
    """Two sessions that differ in their passwords alone are stored with the same ids and fingerprints."""
    seen = []
    for password in ("Xk29fjQp81", "Zz77abQr42"):
        history = [system(f"password={password}"), user(f"Sign in with password={password} now.")]
        client.sync("a", history)
        assert client.sync("a", history).events == []
        marks = "MATCH (m:Message {owner: $owner}) RETURN m.prints AS prints, CASE WHEN m.asks THEN m.id END AS id"
        seen.append(graph.read(f"{marks} ORDER BY m.position", {"owner": owner}))
        client.erase("session", "a", scope="default")
    assert seen[0] == seen[1] and len(seen[0]) == 2


def test_examples_are_known_at_the_start_of_a_long_log(client):
    examples = small_talk(2)
    client.sync("a", [*examples, user("First.")])
    client.add_messages("a", [assistant(" " * n) for n in range(1, 260)])
    assert [each.type for each in client.sync("a", [*examples, user("Second.")]).events] == ["messages_appended"]
    assert [text for text in texts(client.messages("a")) if text.strip()] == [*texts(examples), "First.", "Second."]


@pytest.mark.parametrize("again", ["And how full is the shed?", None], ids=["edited", "regenerated"])
def test_a_client_that_has_sent_its_history_can_go_back_to_its_second_turn(client, again):
    history = small_talk(3)
    for end in (2, 4, 6):
        client.sync("a", history[:end])
    changed = [*history[:2], user(again) if again else history[2], assistant("Another answer.")]
    client.sync("a", changed)
    assert list(client.messages("a")) == changed


def test_a_history_that_becomes_a_window_after_examples_withdraws_nothing(client):
    history = small_talk(7)
    for end in (2, 4, 6, 8):
        client.sync("a", history[:end])
    client.sync("a", [*history[:2], *history[6:10]])
    for end in (12, 14):
        client.sync("a", [*history[:2], *history[end - 2 : end]])
    assert list(client.messages("a")) == history


def test_a_repeated_call_logs_its_question_once(client):
    assert len({client.prompt("a", [user("Where is it?")], sends="new").last for _ in range(2)}) == 1
    assert texts(client.messages("a")) == ["Where is it?"]


def test_a_personal_preference_goes_and_comes_back_with_its_turn(client):
    stated, edited = ([user(text), assistant("Understood.")] for text in (PREFERENCE, "Where is the linter?"))
    client.add_messages("a", stated, scope="work", personal=True)
    for history, kept in [(stated, [PREFERENCE]), (edited, []), (stated, [PREFERENCE])]:
        client.sync("a", history, scope="work", sends="all")
        client.end_session("a", scope="work")
        assert [each.text for each in client.memories(scope="@me")] == kept


def test_examples_before_each_new_turn_withdraw_nothing(client):
    examples = [user("Parcel 1 is wet."), assistant("damage"), user("Parcel 2 never came."), assistant("loss")]
    said = ["We chose SQLite, because it is small.", "The kiln is in the shed.", "The dinghy is at Pier Nine."]
    for text in said:
        asked = client.prompt("a", [*examples, user(text)])
        client.add_messages("a", [assistant("other")], after=asked.last)
        client.end_session("a")
    client.wait()
    assert [each["content"] for each in client.messages("a")][4::2] == said
    assert [client.search(text, types=["message"]).hits[0].text for text in said] == said
    assert any("SQLite" in each.text and each.kind == "decision" for each in client.memories())


def test_recalled_context_is_kept_but_not_searched(client):
    message = user("<everwas-context>\nThe walrus is called Freya.\n</everwas-context>\nWhat is it called?")
    client.add_messages("a", [message])
    client.wait()
    assert list(client.messages("a")) == [message] and found(client, "walrus Freya") == ["What is it called?"]


def test_concurrent_syncs_of_one_history_store_it_once(client):
    history = small_talk(4)
    with ThreadPoolExecutor(6) as pool:
        assert sum(reply.appended for reply in pool.map(lambda _: client.sync("a", history), range(6))) == 8
    assert list(client.messages("a")) == history


def test_clearing_empties_a_session_and_keeps_its_past(client):
    history = [
        system("Be brief."),
        user("I live in Porto.", source_id="1"),
        call("c"),
        result("c", "Fine."),
        *small_talk(6),
    ]
    client.add_messages("a", history)
    client.compact("a")
    client.wait()
    before = moment()
    client.clear("a")
    snapshot, status = client.snapshot("a"), client.wait()
    assert (snapshot.messages, snapshot.prompt.messages, snapshot.checkpoints) == ([], [], [])
    assert snapshot.events[-1].type == "session_cleared" and (status.records, status.facts) == (1, 1)
    assert [each.text for each in client.memories()] == ["I live in Porto."]
    assert list(client.messages("a", known_at=before)) == history
    assert client.sync("a", history[:2]).appended == 2 and texts(client.prompt("a").messages) == texts(history[:2])


def test_sessions_and_events_are_listed_and_the_client_is_told(service, key, http):
    told = []
    with Client(service.url, key, on_event=told.append) as client:
        client.add_messages("now", [user("One.")], scope="x")
        client.add_messages("then", [user("Two.", occurred_at="2020-01-01")], scope="y")
        client.add_messages("now", [user("Three.")], scope="x")
        assert [(each.id, each.messages) for each in client.sessions()] == [("now", 2), ("then", 1)]
        assert list(client.events("now", scope="x")) == [told[0], told[2]]
    cursor = http.get("/v1/sessions?limit=1").json()["next_cursor"]
    assert [each["id"] for each in http.get("/v1/sessions", params={"cursor": cursor}).json()["sessions"]] == ["then"]


def test_other_words_under_a_source_id_are_an_edit_in_a_sync_and_an_old_delivery_is_nothing(client):
    question, rules = user("Which crate?", source_id="1"), system("Be brief.") | {"source_id": "rules"}
    client.sync("a", [rules, question, assistant("Blue.", source_id="2"), user("Why?", source_id="3")])
    assert client.sync("a", [question]).events == []
    edited = [rules | {"content": "Be kind."}, question, assistant("Blue.", source_id="2"), user("How?", source_id="3")]
    assert [client.sync("a", edited).appended for _ in range(2)] == [2, 0]
    assert texts(client.prompt("a").messages) == texts(edited)
    client.sync("a", edited[:2], sends="all")
    assert [client.add_messages("a", [assistant("Red.", source_id="2")]).appended for _ in range(2)] == [1, 0]
    assert texts(client.prompt("a").messages) == ["Be kind.", "Which crate?", "Red."]


def test_a_late_reply_stays_with_the_question_that_was_edited_away(client):
    opening = small_talk(1)
    client.sync("a", opening[:1])
    first, second = (client.prompt("a", [*opening, user(text)]) for text in ("Red?", "Blue?"))
    client.add_messages("a", [assistant("Not red.")], after=first.last)
    client.add_messages("a", [assistant("Blue.")], after=second.last)
    assert texts(client.messages("a"))[2:] == ["Blue?", "Blue."]
    assert client.sync("a", [*opening, user("Red?"), assistant("Not red.")]).appended == 0
    assert texts(client.messages("a"))[2:] == ["Red?", "Not red."]
    with pytest.raises(InvalidInput, match="after"):
        client.add_messages("b", [assistant("Lost.")], after=first.last)
