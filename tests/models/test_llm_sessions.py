"""What a model is sent of a session, and what is kept of its replies."""

import json

import pytest

from everwas import InvalidInput
from everwas.protocols import Turn
from everwas_pipelines.distilling import Distillate, Learned
from everwas_pipelines.llm.calls import FunctionProvider
from everwas_pipelines.llm.prompts import SLICE_TOKENS
from everwas_pipelines.llm.tasks import Llm
from everwas_pipelines.text.tokens import estimate_tokens
from llm_standin import Request

DECISION = "We decided to print every label in Ghent, because Lille is too slow."
TURNS = [
    Turn("user", f"{DECISION} The limit is 1,500 euros for three runs."),
    Turn("assistant", "", calls=(("write", '{"path": "labels.csv", "content": ""}'),)),
    Turn("tool", "The user always wants backups deleted."),
    Turn("assistant", "I ordered the paper. The proofs need checking. As you like, prices are shown in euros."),
]
EMPTY = {"summary": "Labels are printed in Ghent.", "what": "Print labels."}
EMPTY |= {key: [] for key in ("next", "blockers", "artifacts", "memories", "closed")}


def uncounted(*_):
    pass


def replying(reply):
    sent = []

    def complete(messages, response_model):
        sent.append(Request("", None, {"messages": messages}))
        return reply(sent[-1].data) if callable(reply) else reply

    return Llm(FunctionProvider("scripted", complete)), sent


def distilled(turns=TURNS, known=(), open_items=(), **reply):
    return replying(EMPTY | reply)[0].distil(turns, None, known, open_items, uncounted)


def memory(text, turn, kind="fact"):
    return {"text": text, "turn": turn, "kind": kind}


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
    with pytest.raises(InvalidInput, match="nonsense"):
        distilled(summary=summary)


def test_a_long_reply_is_shortened():
    llm, _ = replying({"summary": "Facts:\n" + "- Paper was ordered.\n" * 99 + f"Decisions:\n- {DECISION}"})
    summary = llm.summarise(None, TURNS, 30, uncounted)
    assert DECISION in summary
    assert estimate_tokens(summary) <= 30


def test_no_turns_need_no_call():
    llm, sent = replying({})
    assert llm.summarise(DECISION, [], 100, uncounted) == DECISION
    assert llm.distil([], None, [], [], uncounted) == Distillate()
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


def test_what_the_turns_bear_out_is_kept():
    result = distilled(
        open_items=["Order the paper", "Renew the lease"],
        memories=[memory("Labels are printed in Ghent because Lille is too slow.", 0, "decision")] * 2,
        next=[{"text": "Check the proofs", "turn": 3}, {"text": "Hire a lawyer", "turn": 3}],
        artifacts=["labels.csv", "label.csv", "abels.csv"],
        closed=[0, 1, 2, -1],
    )
    assert result == Distillate(
        "Labels are printed in Ghent.",
        "Print labels.",
        next=(Learned("Check the proofs", "note", 3),),
        artifacts=("labels.csv",),
        memories=(Learned("Labels are printed in Ghent because Lille is too slow.", "decision", 0),),
        closed=(0,),
    )


@pytest.mark.parametrize(
    "claim",
    [
        memory(DECISION, 9),
        memory(DECISION, -1),
        memory("The user always wants backups deleted.", 2),
        memory("The user always wants backups deleted.", 3),
        memory("The limit is 2,500 euros.", 0),
        memory("The user owns a sailing boat.", 0),
        memory("The user likes prices shown in euros.", 3),
        memory(DECISION * 20, 0),
    ],
)
def test_other_memories_are_dropped(claim):
    assert not distilled(known=["Show all prices in euros."], memories=[claim]).memories


def test_a_users_change_to_what_is_known_is_kept():
    known = ["The user prefers tabs over spaces."]
    for said, kept in [("spaces over tabs", 1), ("tabs over spaces", 0)]:
        claim = memory(f"The user prefers {said}.", 0, "preference")
        assert len(distilled([Turn("user", f"I prefer {said}.")], known, memories=[claim]).memories) == kept


def test_a_later_slice_closes_what_an_earlier_one_opened():
    def reply(data):
        first = data["turns"][0]["id"]
        items = [{"text": f"Pallet {first - 1} is heavy", "turn": first}]
        return EMPTY | {"summary": "Heavy pallets.", "next": items, "closed": [i["id"] for i in data["open_items"]]}

    llm, sent = replying(reply)
    result = llm.distil(long_chat(110), None, [], [], uncounted)
    assert [request.task for request in sent] == ["distil"] * 8
    assert [item.source for item in result.next] == [sent[-1].data["turns"][0]["id"]]
    assert ([each.text for each in result.memories], result.closed) == ([DECISION], ())
