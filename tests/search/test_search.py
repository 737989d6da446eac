import pytest

from chats import assistant, small_talk, user
from everwas_pipelines.text.tokens import estimate_tokens
from harness import found, put


@pytest.fixture(scope="module")
def wiki(service):
    with service.client() as client:
        put(
            client,
            *(
                (f"n{n}", f"Shift {n}", f"The keeper of shift {n} grew up nearby and studied the timetable.")
                for n in range(25)
            ),
            ("light", "Skerry Light", "Skerry Light is a lighthouse. Its keeper is Ilse Varnhagen."),
            ("ilse", "Ilse Varnhagen", "Ilse Varnhagen was raised in Dornum by two fishermen."),
            ("dornum", "Dornum", "Dornum has a moated castle and a windmill."),
            ("fog", "Foghorn faults", "If the foghorn is silent, follow [this](reset.md)."),
            ("reset.md", "", "Hold the green button for ten seconds."),
        )
        client.remember("Ilse Varnhagen prefers calls before noon.", scope="s")
        client.wait()
        yield client


@pytest.fixture(scope="module")
def mixed(service):
    with service.client() as client:
        for name, day, tags, metadata in [
            ("a", "2024-01-01", ["x", "y"], {"n": 1}),
            ("b", "2024-02-01", ["x"], {"n": [1, 2], "ok": True}),
        ]:
            fields = {"occurred_at": day, "tags": tags, "metadata": metadata}
            put(client, {"source_id": f"doc-{name}", "text": "Ferry report for Tolvex.", **fields}, collection=name)
            client.add_messages(
                name,
                [{"role": "user", "content": "Is there a ferry at Tolvex?", "source_id": f"chat-{name}", **fields}],
                scope="s",
            )
        client.remember("Ferry note about Tolvex.", source_id="note", scope="s")
        client.wait()
        yield client


def test_a_hop_finds_what_shares_no_word_with_the_question_and_shows_its_path(wiki):
    question = "Where did the keeper of Skerry Light grow up?"
    assert "ilse" not in found(wiki, question, "source_id", limit=4, hops=0)
    hits = {hit.source_id: hit for hit in wiki.search(question, limit=4, explain=True).hits}
    assert [(step.edge, step.name) for step in hits["ilse"].explanation.path] == [
        (None, "Skerry Light"),
        ("MENTIONS", "Ilse Varnhagen"),
        ("ABOUT", "Ilse Varnhagen"),
    ]
    assert hits["ilse"].explanation.ranks["graph"] == hits["light"].explanation.ranks["about"] == 1


def test_a_second_hop_goes_further(wiki):
    def path(hops):
        hits = wiki.search("Skerry Light keeper's shift", limit=100, hops=hops, explain=True).hits
        return [step.name for hit in hits if hit.source_id == "dornum" for step in hit.explanation.path]

    assert path(1) == []
    assert path(2) == ["Skerry Light", "Ilse Varnhagen", "Ilse Varnhagen", "Dornum", "Dornum"]


def test_a_link_between_documents_is_followed(wiki):
    hits = wiki.search("The foghorn is silent", limit=2, explain=True).hits
    assert [hit.source_id for hit in hits] == ["fog", "reset.md"]
    assert hits[1].explanation.path[-1].edge == "LINKS_TO"


def test_a_fact_stated_elsewhere_is_followed(client):
    put(client, ("a", "tide-api", "It serves water levels."), ("b", "gauge-feed", "Polls every minute."), scope="s")
    client.remember("tide-api depends on gauge-feed.", scope="s")
    client.wait()
    hits = client.search("water levels", types=["chunk"], explain=True).hits
    assert [step.edge for step in hits[1].explanation.path] == [None, "ABOUT", "depends_on", "ABOUT"]


def test_the_pack_holds_entities_relations_and_linked_memories(wiki):
    pack = wiki.search("Ilse Varnhagen", types=["chunk"], limit=2, hops=0)
    assert pack.entities[0].name == "Ilse Varnhagen" and pack.degraded == []
    assert {relation.source for relation in pack.relations} <= {hit.id for hit in pack.hits} and pack.relations
    assert [memory.text for memory in pack.memories] == ["Ilse Varnhagen prefers calls before noon."]
    assert pack.hits[0].explanation is None


@pytest.mark.parametrize("types", [["chunk"], ["code"]])
def test_a_trace_times_the_five_stages_in_their_order(wiki, types):
    stages = [name for name in wiki.trace("Skerry Light", types=types).milliseconds if name.startswith("search.")]
    expected = ["search.parse", "search.retrieve", "search.expand", "search.rank", "search.present"]
    assert [name for name in stages if name.count(".") == 1] == expected


def test_text_for_a_prompt_keeps_to_its_budget(wiki):
    small, large = (wiki.search("Skerry Light", format="text", max_tokens=n) for n in (100, 2000))
    assert small.tokens == estimate_tokens(small.text) <= 100 < large.tokens
    assert "Skerry Light is a lighthouse" in small.text and 0 < len(small.hits) < len(large.hits)


def test_an_index_of_one_liners_leads_to_the_full_texts(client, http):
    text = "The pilot boat needs\nnew fenders. " * 30
    client.remember(text)
    (line,) = http.post("/v1/search", json={"query": "fenders", "format": "index"}).json()["hits"]
    assert set(line) == {"id", "type", "text", "source_id", "score", "superseded_by"}
    assert len(line["text"]) <= 120 and "\n" not in line["text"]
    assert client.fetch([line["id"]])[0].text == text


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, "chat-a chat-b doc-a doc-b note"),
        ({"types": ["memory", "chunk"]}, "doc-a doc-b note"),
        ({"types": ["code"]}, ""),
        ({"collection": "a"}, "doc-a"),
        ({"session": ["a", "b"]}, "chat-a chat-b"),
        ({"collection": "a", "session": "b"}, "chat-b doc-a"),
        ({"tags": ["x", "y"]}, "chat-a doc-a"),
        ({"metadata": {"n": 1}}, "chat-a chat-b doc-a doc-b"),
        ({"metadata": {"n": 2, "ok": True}}, "chat-b doc-b"),
        ({"metadata": {"n": "1"}}, ""),
        ({"since": "2024-02-01"}, "chat-b doc-b note"),
        ({"until": "2024-02-01"}, "chat-a doc-a"),
    ],
)
def test_filters_hold_for_every_channel(mixed, filters, expected):
    assert sorted(found(mixed, "Ferry at Tolvex", "source_id", hops=2, **filters)) == expected.split()


def test_linked_memories_obey_tag_and_metadata_filters(mixed):
    assert len(mixed.search("Tolvex", collection="a").memories) == 1
    assert mixed.search("Tolvex", tags=["y"]).memories == []


def test_identifiers_match_exactly(client):
    notes = {
        "F#": "The solver is in F#.",
        "C++": "The driver is in C++.",
        "C#": "The editor is in C#.",
        "zr418": "Fault ZR418 is a jam.",
        "ZR419": "Fault ZR419 is a jam.",
        "lib/auth": "Sign-in lives in app/lib/auth/session_store.py.",
        "auth/lib": "Shared code lives in app/auth/lib/cache.py.",
    }
    for note in notes.values():
        client.remember(note)
    assert {query: found(client, query)[0] for query in notes} == notes


def test_each_text_is_stemmed_in_its_own_language(client):
    for note in ("Die Häuser an der Küste wurden verkauft.", "The engines were running hot.", "Der Kaffee ist kalt."):
        client.remember(note)
    for query, start in (
        ("Haus", "Die Häuser"),
        ("Wer will das Haus verkaufen?", "Die Häuser"),
        ("engine runs", "The engines"),
    ):
        hit = client.search(query, explain=True).hits[0]
        assert hit.text.startswith(start) and hit.explanation.ranks["keywords"] == 1


def test_the_speaker_and_the_date_in_a_question_count(client):
    for session, name, day in [
        ("a", "Ana Reyes", "2024-03-05"),
        ("b", "Ben", "2024-03-06"),
        ("c", "Ana Reyes", "2024-06-04"),
    ]:
        message = {
            "role": "user",
            "name": name,
            "content": "I repainted the boat.",
            "source_id": session,
            "occurred_at": day,
        }
        client.add_messages(session, [message])
    client.wait()
    assert found(client, "what did ben repaint?", "source_id")[0] == "b"
    assert found(client, "What did Ana repaint in March 2024?", "source_id")[0] == "a"
    assert found(client, "What was repainted last week?", "source_id", asked_at="2024-06-11")[0] == "c"


def test_an_answer_is_found_through_the_question_before_it(client):
    turns = ["Which instrument do you play?", "Mostly the hurdy-gurdy, since school."]
    client.add_messages("a", [{"role": "user", "content": turns[0]}])
    client.wait()
    client.add_messages("a", [{"role": "user", "content": turns[1]}])
    for n, text in enumerate(["Children play outside in summer.", "The bus was late again.", "We heard a concert."]):
        client.add_messages(str(n), [{"role": "user", "content": text}])
    client.wait()
    assert set(found(client, "Which instrument is played?", limit=2)) == set(turns)


def test_reranking_is_opt_in_and_orders_the_hits(wiki):
    reply = wiki.search("Which town has a castle?", rerank=True, limit=40, explain=True)
    scores = [hit.score for hit in reply.hits]
    assert (reply.hits[0].source_id, reply.hits[0].explanation.ranks["rerank"], reply.degraded) == ("dornum", 1, [])
    assert scores == sorted(scores, reverse=True) and len(scores) == 31


@pytest.mark.parametrize("query", ['a AND ( "', "\\", "'}) DETACH DELETE n //", "\x00", "😀", "the", "keeper " * 4000])
def test_any_query_is_just_text(wiki, query):
    assert wiki.search(query, hops=3, explain=True).query == query


def test_a_query_that_nothing_answers_gets_little_or_nothing(client):
    client.add_messages("a", small_talk(10))
    client.wait()
    assert found(client, "Who composed the opera Tosca?") == []
    assert len(found(client, "Who composed the opera Tosca?", only_relevant=False)) == 10
    assert client.search("Who composed the opera Tosca?").unanswered
    for query in ("pallets", "What do you know about me?", "What happened today?"):
        assert len(found(client, query)) == 10, query


def test_a_question_about_the_asker_prefers_their_own_words_and_irregular_forms_match(client):
    said = [user("Any tips for paddling? I bought a kayak yesterday."), assistant("A kayak is a fine thing to buy.")]
    client.add_messages("a", said)
    client.wait()
    assert found(client, "When did I buy my kayak?", "role") == ["user", "assistant"]
    assert client.search("buy", explain=True, limit=2).hits[1].explanation.ranks["keywords"] <= 2


def test_the_best_hits_do_not_depend_on_the_limit(client):
    put(client, *((str(n), f"Depot {n}", f"Depot {n} stores {n} crates for Depot {n + 1}.") for n in range(14)))
    hits = client.search("Which depot stores crates for Depot 5?", limit=14, explain=True).hits
    assert any("passage" in hit.explanation.factors for hit in hits)
    assert found(client, "Which depot stores crates for Depot 5?", limit=3) == [hit.text for hit in hits[:3]]


def test_linked_pages_do_not_displace_the_page_that_answers(client):
    pages = {
        "badges": "To cancel a badge, ask the porter. See [lockers](lockers.md) and [gates](gates.md).",
        "lockers": "A badge opens its owner's locker. A lost one opens none. See [gates](gates.md).",
        "gates": "Hold a badge against the reader to open a gate. See [lockers](lockers.md).",
    }
    put(client, *((f"{name}.md", name.title(), text) for name, text in pages.items()))
    first, *rest = client.search("How do I cancel a badge?", explain=True).hits
    assert first.source_id == "badges.md"
    assert all(hit.explanation.path for hit in rest)
