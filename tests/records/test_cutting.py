import json

import pytest

from chats import assistant, call, result, user
from everwas_pipelines import chat
from everwas_pipelines.erasure import MARK, Cutter, blank_message, edit_message

ALLERGY = "The user is allergic to sloeberries."


def traced(memory, text, spared=(), around=()):
    cutter = Cutter([memory], spared)
    cutter.trace(memory, [text, *around])
    return cutter


@pytest.mark.parametrize(
    ("memory", "text", "left"),
    [
        ("I keep bees.", "Hello there. I keep bees. What is propolis?", "Hello there. What is propolis?"),
        ("I keep bees.", "Okay, I keep bees", ""),
        (ALLERGY, "Sloeberries set me off, as I am allergic.\n- Book a table.", "- Book a table."),
        (ALLERGY, "I'm allergic to sloeberries, so book the Thai place.", "so book the Thai place."),
        ("Ines has a severe sloeberry allergy.", "Ines has a sloeberry allergy. Ines cooks.", "Ines cooks."),
        ("她有哮喘。", "她有哮喘。他喜欢绿茶。", "他喜欢绿茶。"),
        (ALLERGY, "Dinner is at eight.", "Dinner is at eight."),
    ],
)
def test_a_source_loses_what_the_memory_was_made_from_and_no_more(memory, text, left):
    assert traced(memory, text).cut(text) == left
    assert traced(memory, left).cut(left) == left, "doing it again cuts no more"


@pytest.mark.parametrize("joint", [". ", ", and "])
def test_what_another_memory_says_stays(joint):
    stays = "Ines lives in the old harbour quarter of Ghent."
    text = f"Ines has asthma{joint}{stays}"
    assert traced("Ines has asthma.", text, [stays]).cut(text).removeprefix("and ") == stays


def test_a_decision_is_traced_to_the_proposal_that_was_accepted():
    proposal = "Shall we move the queue onto Kafka? It is Monday."
    cutter = traced("The queue moves to Kafka after Easter.", "Yes, do that.", around=[proposal])
    assert [cutter.cut(each) for each in (proposal, "Yes, do that.")] == ["It is Monday.", "Yes, do that."]


def test_elsewhere_a_sentence_goes_only_if_it_says_all_of_a_statement():
    cutter = Cutter(["Rotate the staging database password.", "I prefer tea."])
    others = "Rotate the production database password. The tea house by the river closed last winter."
    assert cutter.cut(f"We still have to rotate the staging database password. {others}") == others


SAID = "I am allergic to sloeberries. Book a table."
ARGUMENTS = {"name": "I am allergic to sloeberries.", "seats": 2}
MESSAGES = [
    ("openai", user(SAID, metadata={"why": SAID})),
    ("openai", user([{"type": "text", "text": SAID}, {"type": "image_url", "image_url": {"url": "https://x.test/a"}}])),
    ("openai", assistant(SAID, reasoning_content="Her throat swells.")),
    ("openai", call("call_1", arguments=json.dumps(ARGUMENTS))),
    ("openai", result("call_1", json.dumps({"notes": [SAID]}))),
    (
        "anthropic",
        assistant(
            [
                {"type": "thinking", "thinking": "Her throat swells.", "signature": "c2ln"},
                {"type": "tool_use", "id": "call_1", "name": "stock", "input": ARGUMENTS},
            ]
        ),
    ),
    ("anthropic", user([{"type": "tool_result", "tool_use_id": "call_1", "content": SAID}])),
    ("bedrock", user([{"toolResult": {"toolUseId": "call_1", "content": [{"json": ARGUMENTS}]}}, {"text": SAID}])),
    ("bedrock", assistant([{"toolUse": {"toolUseId": "call_1", "name": "stock", "input": ARGUMENTS}}])),
    ("ai-sdk", assistant([{"type": "tool-call", "toolCallId": "call_1", "toolName": "stock", "input": ARGUMENTS}])),
    ("ai-sdk", {"role": "system", "content": SAID}),
    ("responses", user([{"type": "input_text", "text": SAID}])),
    ("responses", {"type": "function_call", "call_id": "call_1", "name": "stock", "arguments": json.dumps(ARGUMENTS)}),
    ("responses", {"type": "custom_tool_call", "call_id": "call_1", "name": "stock", "input": SAID}),
    ("responses", {"type": "function_call_output", "call_id": "call_1", "output": SAID}),
    ("responses", {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": ALLERGY}]}),
]


@pytest.mark.parametrize(("format", "message"), MESSAGES)
def test_a_message_stays_valid_and_keeps_its_part_in_a_tool_call(format, message):
    before = chat.read(message, format)
    sent = json.dumps(message)
    cut = edit_message(message, format, Cutter([ALLERGY]).cut, drop_reasoning=False)
    for new in (cut, blank_message(message, format)):
        chat.check(new, format)
        after = chat.read(new, format)
        stored = json.dumps(new)
        assert "sloeberries" not in stored and "throat" not in stored
        assert (after.role, after.asks, "call_1" in stored) == (before.role, before.asks, "call_1" in sent)
    assert all(word in json.dumps(cut) for word in ("Book a table.", "seats", "x.test") if word in sent)
    assert chat.read(blank_message(message, format), format).text.replace(MARK, "").strip() == ""


def test_a_line_that_loses_its_last_sentence_still_ends():
    text = "Here it is. I keep bees.\n```sh\nls\n```\nI keep bees.\n\nBye."
    assert Cutter(["I keep bees."]).cut(text) == "Here it is.\n```sh\nls\n```\n\nBye."


def test_an_answer_loses_its_echo_although_each_word_is_used_elsewhere():
    erased, stays = (f"We run {each} on Postgres 15, because it is cheap." for each in ("staging", "production"))
    cutter = Cutter([erased], [stays])
    echo = "Staging goes on Postgres 15."
    rest = "Production goes on Postgres 15. Staging has two users."
    assert cutter.cut(f"{echo} {rest}", cutter.revealing_terms([stays, "Is staging up?"])) == rest
    assert cutter.cut(echo) == echo
