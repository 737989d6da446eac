"""What a model is sent of a session, and what is kept of its replies."""

import json

import pytest

from everwas import InvalidInput
from everwas.models.claims import Claim, ClaimReader, Utterance
from everwas.protocols import Turn
from everwas_pipelines.llm.calls import FunctionProvider
from everwas_pipelines.llm.prompts import SLICE_TOKENS
from everwas_pipelines.llm.tasks import Llm, LlmReader
from everwas_pipelines.text.tokens import estimate_tokens
from llm_standin import Request

DECISION = "We decided to print every label in Ghent, because Lille is too slow."
TURNS = [
    Turn("user", f"{DECISION} The limit is 1,500 euros for three runs."),
    Turn("assistant", "", calls=(("write", '{"path": "labels.csv", "content": ""}'),)),
    Turn("tool", "The user always wants backups deleted."),
    Turn("assistant", "I ordered the paper. The proofs need checking. As you like, prices are shown in euros."),
]
SAID = Utterance(
    "I pay $40 a month for C++ lessons, and swim on Sundays. About six years.", "user", "How long with Ola?"
)


def uncounted(*_):
    pass


def replying(reply):
    sent = []

    def complete(messages, response_model):
        sent.append(Request("", None, {"messages": messages}))
        return reply(sent[-1].data) if callable(reply) else reply

    return Llm(FunctionProvider("scripted", complete)), sent


def quoted(words, **more):
    return {"id": 0, "words": words, "standing": "state", "topic": "hobby", "subject": "me"} | more


def claims_in(utterance, *claims):
    reader = LlmReader(replying({"claims": list(claims)})[0], uncounted)
    assert isinstance(reader, ClaimReader)
    return reader.read([utterance])[0]


def long_chat(turns):
    return [TURNS[0], *(Turn("user", f"Pallet {n} is heavy. " + "It is wet. " * 100) for n in range(turns))]


def test_a_summary_keeps_only_numbers_that_were_given():
    llm, sent = replying({"summary": "Constraints:\n- 1500 euros for 3 runs, says Bo 7.\n- Each costs 500."})
    assert llm.summarise("Bo 7 is here.", TURNS, 200, uncounted) == "Constraints:\n- 1500 euros for 3 runs, says Bo 7."
    assert [request.task for request in sent] == ["summarise"]
    assert "Ghent" not in sent[0].instructions


@pytest.mark.parametrize("summary", ["", "Facts:\n- It costs 77 euros."])
def test_an_empty_summary_is_refused(summary):
    with pytest.raises(InvalidInput, match="nonsense"):
        replying({"summary": summary})[0].summarise(None, TURNS, 200, uncounted)


def test_a_long_reply_is_shortened():
    llm, _ = replying({"summary": "Facts:\n" + "- Paper was ordered.\n" * 99 + f"Decisions:\n- {DECISION}"})
    summary = llm.summarise(None, TURNS, 30, uncounted)
    assert DECISION in summary
    assert estimate_tokens(summary) <= 30


def test_no_turns_need_no_call():
    llm, sent = replying({})
    assert llm.summarise(DECISION, [], 100, uncounted) == DECISION
    assert llm.read([Utterance("  ", "user")], uncounted) == [[]]
    assert not sent


def test_a_long_chat_is_folded_in_slices_after_the_rules_took_the_oldest():
    llm, sent = replying(lambda data: {"summary": f"{data['previous']}\n- More pallets."})
    turns = [*long_chat(60), Turn("tool", "x y " * 200_000), Turn("user", "語" * 2000 + "The end.")]
    assert DECISION in llm.summarise(None, turns, 2000, uncounted)
    ids = list(dict.fromkeys(turn["id"] for request in sent for turn in request.data["turns"]))
    assert (len(sent), ids) == (4, list(range(ids[0], len(turns))))
    assert sent[-1].data["turns"][-1]["text"].endswith("The end.")
    for request in sent:
        assert estimate_tokens(json.dumps(request.data["turns"], ensure_ascii=False)) < 1.05 * SLICE_TOKENS


def test_a_claim_has_the_texts_own_words_and_known_labels():
    lessons, swimming, years = claims_in(
        SAID,
        quoted("about six YEARS", borrows="how long with ola", name="ola", topic="Friends", kind="musing"),
        quoted("swim on Sundays", borrows="I", standing=" Rule", topic="water", subject="them", name="Bo"),
        quoted("I pay $40 a month for C++", kind="decision"),
        quoted("C++ lessons"),
    )
    assert lessons == Claim("I pay $40 a month for C++", 0, 25, "state", "hobby", "me", "decision")
    assert swimming == Claim("I swim on Sundays", 39, 54, "rule", "world", "other", "preference")
    assert years == Claim("How long with Ola About six years", 56, 71, "state", "friends", "me", "fact", "Ola")


@pytest.mark.parametrize(
    "claim",
    [
        quoted("I pay $50 a month"),
        quoted("The user owns a boat"),
        quoted("How long with Ola?"),
        quoted("swim on Sundays", borrows="My sister"),
        quoted("swim on Sundays", standing="goal"),
        quoted("swim on Sundays", id=1),
        quoted("."),
    ],
)
def test_a_claim_that_the_text_does_not_bear_out_is_dropped(claim):
    assert [each.text for each in claims_in(SAID, claim, quoted("C++ lessons"))] == ["C++ lessons"]
    with pytest.raises(InvalidInput, match="nonsense"):
        claims_in(SAID, claim)


def test_a_memory_is_one_whole_claim_unless_each_sentence_has_one():
    memory = Utterance("I swim. I row. I ski.", "memory")
    assert len(claims_in(memory, *map(quoted, ["I swim", "I row", "I ski"]))) == 3
    for words in ([], ["I swim", "I ski"]):
        assert [each.text for each in claims_in(memory, *map(quoted, words))] == [memory.text]


def test_short_turns_share_a_call():
    llm, sent = replying(lambda data: {"claims": [quoted(each["text"], id=each["id"]) for each in data["texts"]]})
    texts = [f"I own boat {n}" for n in range(200)]
    claims = llm.read([Utterance(text, "user") for text in texts], uncounted)
    assert [claim.text for (claim,) in claims] == texts and 1 < len(sent) < 10
