import json

import pytest

from chats import assistant, call, result, small_talk, system, texts, user
from everwas import Client, InvalidInput, NotFound
from provider_rules import problems

OPENING = [
    system("Be brief."),
    user("We decided to paint the yard green, because grey shows the rust."),
    assistant("Fine."),
]


def types(reply):
    return [each.type for each in reply.events if each.type.startswith("compaction")]


def test_a_chat_that_grows_always_fits_and_keeps_its_first_decision(client):
    history, compactions = list(OPENING), 0
    for n in range(12):
        history += [*small_talk(4, 4 * n), user(f"Check gate {n}."), call(f"c{n}"), result(f"c{n}", "Shut.")]
        prompt = client.prompt("a", history, max_tokens=700)
        assert prompt.tokens <= 700 and problems("openai", prompt.messages) == []
        assert (prompt.messages[0], prompt.messages[-8:]) == (history[0], history[-8:])
        assert "grey shows the rust" in json.dumps(prompt.messages)
        compactions += types(prompt) == ["compaction_started", "compaction_applied"]
        history += [assistant("It is shut.")]
    snapshot = client.snapshot("a")
    assert 2 < compactions == len(snapshot.checkpoints) < 12 and snapshot.messages == history[:-1]
    assert (snapshot.prompt.messages, snapshot.tokens) == (prompt.messages, prompt.tokens)
    assert client.prompt("a", max_tokens=50_000).messages == history[:-1], "a larger window gets the turns back"


def test_compact_now_and_if_needed(client):
    client.add_messages("a", OPENING)
    skipped = client.compact("a")
    assert skipped.checkpoint is None and types(skipped) == ["compaction_skipped"] and "6" in skipped.events[0].cause
    client.add_messages("a", small_talk(20))
    assert client.compact("a", if_needed=True).checkpoint is None
    forced = client.compact("a", keep_turns=2, keep_messages=2)
    assert forced.checkpoint.by == "rules" and forced.tokens < forced.events[0].tokens
    assert client.prompt("a", max_tokens=10**6).messages[2:] == small_talk(2, 18)


def test_a_checkpoint_lapses_with_its_branch(client):
    history = [
        *OPENING,
        *small_talk(10),
        user("We decided to sell the crane, because it is idle."),
        *small_talk(10, 10)[1:],
    ]
    client.sync("a", history[:4])
    client.sync("a", history)
    assert "crane" in client.compact("a").checkpoint.summary
    edited = [*history[:23], user("Keep everything.")]
    assert client.prompt("a", edited).messages == edited


def test_our_own_prompt_sent_back_is_not_logged(client):
    history = [*OPENING, *small_talk(40)]
    prompt = client.prompt("a", history, max_tokens=600)
    reply = client.sync("a", [*prompt.messages, user("And the gate?")])
    assert (reply.appended, reply.ids[1]) == (1, None) and list(client.messages("a")) == [
        *history,
        user("And the gate?"),
    ]


def test_a_malformed_history_is_repaired_in_the_prompt_alone(client):
    history = [result("lost", "Stray."), user("Check."), call("c1"), user("Never mind.", source_id="9", tags=["x"])]
    client.add_messages("a", history)
    assert problems("openai", history) and problems("openai", client.prompt("a").messages) == []
    assert list(client.messages("a")) == history


def test_a_huge_result_is_trimmed_and_points_to_the_whole(client):
    dump = "\n".join(f"row {n} is fine" for n in range(2000))
    ids = client.add_messages("a", [user("Dump the table."), call("c1"), result("c1", dump)]).ids
    prompt = client.prompt("a", max_tokens=500)
    assert prompt.tokens <= 500 and ids[2] in prompt.messages[-1]["content"]
    assert client.fetch([ids[2]])[0].text == dump


def test_the_error_says_why_nothing_can_fit(client):
    client.add_messages("a", [system("Obey this rule. " * 200), user("Hello.")])
    with pytest.raises(InvalidInput, match=r"(?i)instructions.*100"):
        client.prompt("a", max_tokens=100)
    with pytest.raises(InvalidInput, match="recall_tokens"):
        client.prompt("a", max_tokens=5000, recall=True, recall_tokens=5000)
    with pytest.raises(NotFound):
        client.prompt("b")


def test_without_compaction_or_the_right_to_write_it_fits_and_nothing_is_stored(service, client, owner):
    client.add_messages("a", [*OPENING, *small_talk(40)])
    latest = client.prompt("a", max_tokens=500, compact=False)
    with Client(service.url, service.new_key(owner=owner, read_only=True)) as reader:
        summarised = reader.prompt("a", max_tokens=500)
    assert "rust" not in json.dumps(latest.messages) and "rust" in json.dumps(summarised.messages)
    assert max(latest.tokens, summarised.tokens) <= 500 and client.snapshot("a").checkpoints == []


def test_recall_brings_back_the_turns_and_memories_that_bear_on_the_question(client):
    chatter = [each for n in range(60) for each in (user(f"Note that Ship{n} docks at pier {n}."), assistant("Noted."))]
    aside = [user("how is the kitten"), assistant("it sleeps under the stairs")]
    ids = client.add_messages("a", [*chatter[:40], *aside, *chatter[40:]]).ids
    (elsewhere,) = client.add_messages("other", [user("another kitten sleeps on the roof")]).ids
    fed, _ = (
        client.remember(text).memory.id for text in ("The kitten sleeps after meals.", "Invoices go out monthly.")
    )
    client.wait()
    question = [user("Where does the kitten sleep?")]
    plain, recalled = (client.prompt("a", question, max_tokens=900, recall=on) for on in (False, True))
    text = json.dumps(recalled.messages)
    assert plain.recalled == [] and "stairs" in text and "meals" in text
    assert elsewhere not in recalled.recalled and "Invoices" not in text and text.count("Where does") == 1
    assert {ids[41], fed} <= set(recalled.recalled) and recalled.tokens <= 900
    assert texts(recalled.messages)[-1] == question[0]["content"]


def test_recall_leaves_out_the_memory_of_a_turn_that_the_prompt_has(client):
    client.add_messages("a", [user("I have a dog called Rufus."), assistant("Noted.")])
    client.wait()
    (memory,) = client.memories()
    same, other = (client.prompt(id, [user("What is my dog called?")], max_tokens=900, recall=True) for id in "ab")
    assert (same.recalled, other.recalled) == ([], [memory.id])
