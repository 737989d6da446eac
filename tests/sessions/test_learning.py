"""Turns become memories as they arrive, and take them along when they go."""

import json

import pytest

from chats import assistant, call, result, system, user
from everwas import Client
from everwas_graph import claims, verdicts
from everwas_graph.handles import Writer

HOME = "I live in Tartu"
JOB = "I work as a piano teacher"
PET = "I have a dog called Rufus"
DIET = "I am allergic to walnuts"
PORT = "Our billing service listens on port 7070"
STYLE = "From now on, always answer me in short sentences"


def remembered(client, **filters):
    assert client.wait().failed == 0
    found = [each for each in client.memories(**filters) if each.kind != "session_summary"]
    return {each.text.rstrip("."): each for each in found}


def test_a_memory_has_its_turns_author_time_labels_and_session(client):
    at = "2025-03-02T19:30:00-07:00"
    labels = {"tags": ["team:red", "draft"], "metadata": {"user_id": "7", "request_id": "a"}}
    said = [user(f"{HOME}. What is there to see?", name="Ana", occurred_at=at, **labels), user(f"{PET}.", name="Ben")]
    ids = client.add_messages("a", said).ids
    memories = remembered(client)
    assert {text: each.author for text, each in memories.items()} == {HOME: "Ana", PET: "Ben"}
    home = memories[HOME]
    assert (home.session, home.tags, home.metadata) == ("a", ["team:red"], {"user_id": "7"})
    assert (home.occurred_at.isoformat(), home.utc_offset) == ("2025-03-03T02:30:00+00:00", -420)
    assert [(link.type, link.target) for link in client.links(home.id)] == [("derived_from", ids[0])]
    assert {each.id for each in client.end_session("a").memories} == {each.id for each in memories.values()}


def test_only_a_persons_own_words_are_read(client):
    client.add_messages(
        "a",
        [
            system(f"{JOB}."),
            user(f"<everwas-context>{PET}.</everwas-context>\n{HOME}.\n```\n{DIET}.\n```"),
            call("c1"),
            result("c1", f"{DIET}."),
            assistant(f"{JOB}. You live in Riga."),
        ],
    )
    assert list(remembered(client)) == [HOME]


def test_a_long_session_is_read_to_its_end_and_a_huge_turn_at_both_ends(client):
    huge = f"{HOME}.\n" + "And so on " * 36_000 + f"and so forth.\n{PET}."
    client.add_messages("a", [user(huge), *[user("Thanks!"), assistant("Sure.")] * 40, user(f"{DIET}.")])
    assert set(remembered(client)) == {HOME, PET, DIET}


def test_memories_leave_and_return_with_their_turns(client):
    opening = [user(f"{HOME}."), assistant("Nice.")]
    client.sync("a", opening[:1])
    seen = []
    for last in (PET, DIET, PET):
        client.sync("a", [*opening, user(f"{last}.")], sends="all")
        seen.append(remembered(client))
        assert set(seen[-1]) == {HOME, last}
    assert seen[0][PET].id == seen[2][PET].id and not seen[2][PET].confirmed


def test_a_personal_preference_leaves_and_returns_with_its_turn(client):
    client.add_messages("a", [user(f"{PORT}.")], scope="s", personal=True)
    for said, personal in [(STYLE, [STYLE]), ("Hello", []), (STYLE, [STYLE])]:
        client.sync("a", [user(f"{PORT}."), assistant("Nice."), user(f"{said}.")], sends="all", scope="s")
        assert (list(remembered(client, scope="s")), list(remembered(client, scope="@me"))) == ([PORT], personal)


@pytest.mark.parametrize("personal", [False, True])
def test_no_prompt_gives_an_ended_claim_of_a_summary_as_current(client, personal):
    client.add_messages("a", [user(f"{HOME}."), user(f"{PET}.")], scope="s", personal=personal)
    summary = client.end_session("a", scope="s").summary
    client.add_messages("b", [user("I moved to Bergen.")], scope="s", personal=personal)
    client.wait()
    (hit,) = client.fetch([summary.id])
    assert [hit.text[each.start : each.end].count("Tartu") for each in hit.outdated] == [1]
    assert hit.outdated[0].successor.text == "I moved to Bergen."
    context = client.start_context(scope=["s", "@me"]).text
    assert "Rufus" in context and "Tartu" not in context


def test_erasing_a_question_takes_the_memory_that_quotes_it(client, http):
    question = assistant("Which city do you live in, after leaving Zagreb?")
    ids = client.add_messages("a", [user(f"{PET}."), question, user("Tartu")]).ids
    assert any("Zagreb" in each for each in remembered(client))
    client.erase("message", ids[1])
    assert list(remembered(client)) == [PET] and "Zagreb" not in http.get("/v1/export").text


def test_the_claims_of_one_turn_hold_together(client):
    client.add_messages("a", [user("I live in Porto. I live in Ghent.")])
    assert set(remembered(client)) == {"I live in Porto", "I live in Ghent"}


def test_turns_are_read_before_they_are_cleared(client):
    client.add_messages("a", [*[user("Thanks!"), assistant("Sure.")] * 40, user(f"{HOME}.")])
    client.clear("a")
    assert list(remembered(client)) == [HOME]


def test_a_fact_is_stated_once_and_outlasts_its_turn(client):
    client.add_messages("a", [user(f"{HOME}.", name="Ana")])
    for _ in range(2):
        assert list(remembered(client)) == [HOME] and client.wait().facts == 1
        client.clear("a")


def test_a_turns_facts_end_with_its_memory_and_reinstating_the_turn_brings_both_back(client):
    turns = [client.add_messages(session, [user(f"{HOME}.", name="Ana")]).ids[0] for session in "ab"]
    client.invalidate(remembered(client)[HOME].id)
    assert client.search("Where does Ana live?").relations == []
    client.reinstate(turns[1])
    assert list(remembered(client)) == [HOME] and client.search("Where does Ana live?").relations


def test_what_was_deleted_stays_so_when_its_turn_is_sent_again(client):
    said = [user(f"{HOME}."), user(f"{PET}.")]
    client.add_messages("a", said)
    client.forget(remembered(client)[PET].id)
    client.clear("a")
    client.add_messages("a", said)
    assert list(remembered(client)) == [HOME]
    client.add_messages("b", said)
    assert set(remembered(client)) == {HOME, PET}


def test_erasing_one_claim_leaves_the_next_in_place_and_erasing_the_turn_takes_both(client, graph, owner):
    (turn,) = client.add_messages("a", [user(f"{DIET}. {PET}.")]).ids
    client.forget(remembered(client)[DIET].id, erase=True)
    (left,) = claims.claims_of(Writer(graph, owner, "default").reader(), [turn])[turn]
    assert next(client.messages("a"))["content"][left.start : left.end].rstrip(".") == PET and list(
        remembered(client)
    ) == [PET]
    client.erase("message", turn)
    assert remembered(client) == {}


def from_an_earlier_release(service, http, change):
    """What another owner remembers after importing this one's export, changed, and without the mark of what is read."""
    lines = [json.loads(line) for line in http.get("/v1/export").text.splitlines()]
    lines = [{kind: changed} for line in lines for kind, fields in line.items() if (changed := change(kind, fields))]
    for line in lines:
        line.get("session", {}).pop("read_to", None)
    lines[-1]["end"]["lines"] = len(lines)
    key = service.new_key()
    with Client(service.url, key) as other, service.http(key) as upload:
        reply = upload.post("/v1/import", content="\n".join(map(json.dumps, lines)))
        assert reply.is_success, reply.text
        return set(remembered(other))


def test_what_an_earlier_release_distilled_is_neither_repeated_nor_brought_back(client, http, service):
    client.add_messages("a", [user(f"{HOME}. {JOB}."), user(f"{PET}.")])
    made = remembered(client)
    client.update(made[HOME].id, text="My home is Tartu.")
    client.forget(made[PET].id)
    client.wait()
    old_ids = {each.id: f"{number:024}" for number, each in enumerate(made.values())}

    def reword_or_miss(kind, fields):
        if fields.get("type") != "memory":
            return fields
        id = old_ids[fields["id"]]
        reworded = {"id": id, "parent": id, "wording": id, "text": f"User: {fields['text']}"}
        return None if JOB in fields["text"] else fields | reworded

    assert from_an_earlier_release(service, http, reword_or_miss) == {"User: My home is Tartu", JOB}


def test_what_an_earlier_release_erased_but_left_in_its_turn_is_not_brought_back(client, http, service):
    client.add_messages("a", [user(f"{DIET}.")])
    client.end_session("a")
    client.add_messages("a", [user(f"{PET}.")])
    client.wait()

    def erase(kind, fields):
        if fields.get("kind") == "session_summary":
            return fields | {"version": 2, "text": "They talked."} if kind == "memory" else None
        if kind == "session":
            return fields | {"harvested": fields["distilled"]}
        return None if fields.get("type") == "memory" else fields

    assert from_an_earlier_release(service, http, erase) == {PET}


def test_a_count_is_judged_with_the_words_before_it(client, graph, owner):
    before = "I collect old typewriters and keep them on a shelf in the hall. "
    client.add_messages("a", [user(f"{before}I have six so far.", occurred_at="2026-03-01T10:00:00Z")], scope="s")
    (six,) = (each for text, each in remembered(client).items() if "six" in text)
    assert verdicts.contexts(Writer(graph, owner, "s").reader(), [six]) == {six.id: (before, "I have six so far")}
    client.add_messages("b", [user("Where can I buy ribbons? I own nine typewriters.")], scope="s")
    current = " ".join(remembered(client))
    assert [words in current for words in ("collect", "six", "nine")] == [True, False, True]
