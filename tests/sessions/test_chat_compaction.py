from dataclasses import replace

import pytest

from chat_messages import FORMATS, calls, chat, prompt, result, say, view_of
from everwas.models.sessions import CompactionLimits
from everwas_pipelines.chat import Compacted, Skipped, compact, measure
from everwas_pipelines.text.tokens import estimate_tokens

each_format = pytest.mark.parametrize("format", FORMATS)


class Summariser:
    def __init__(self, share=1):
        self.share, self.calls = share, []

    def __call__(self, previous, turns, budget):
        self.calls.append((previous, turns, budget))
        return "word " * int(budget * self.share)


def run(view, max_tokens, summarise=None, format="openai", force=False, **limits):
    return compact(
        view, format, CompactionLimits(**limits), max_tokens, estimate_tokens, summarise or Summariser(), force=force
    )


def test_a_prompt_under_the_threshold_is_left_alone():
    outcome = run(view_of("openai", chat("openai", 10)), 10_000)
    assert isinstance(outcome, Skipped) and not outcome.needed and "9000" in outcome.cause


@each_format
def test_compaction_reaches_the_target_and_cuts_at_a_user_turn(format):
    summarise, view = Summariser(), view_of(format, chat(format, 60), summary="Earlier.")
    outcome = run(view, 2000, summarise, format)
    assert 1200 < measure(outcome.view, format, estimate_tokens) <= 1300
    assert outcome.view.tail[0].reading.asks and outcome.last is view.tail[outcome.messages - 1]
    [(previous, turns, budget)] = summarise.calls
    assert (previous, len(turns), budget) == ("Earlier.", outcome.messages, 500)


def test_forcing_folds_all_but_what_is_kept():
    view = view_of("openai", chat("openai", 10))
    assert len(run(view, 100_000, force=True).view.tail) == 16
    assert len(run(view, 100_000, force=True, keep_turns=1, keep_messages=7).view.tail) == 8
    assert "keep_turns" in run(view, 100_000, force=True, keep_turns=10).cause
    assert "min_messages" in run(view, 100_000, force=True, min_messages=41).cause


def test_what_is_kept_yields_only_when_it_cannot_fit():
    view = view_of("openai", chat("openai", 10))
    tokens = measure(view, "openai", estimate_tokens)
    assert run(view, tokens, keep_turns=10).needed
    outcome = run(view, tokens - 1, keep_turns=10, min_messages=99)
    assert measure(outcome.view, "openai", estimate_tokens) <= 0.65 * tokens


@each_format
def test_one_long_agent_turn_keeps_its_request(format):
    steps = [message for n in range(60) for message in (calls(format, f"c{n}"), result(format, f"c{n}"))]
    view = view_of(format, [say(format, "user", "Count them all."), *steps])
    once = run(view, 1000, format=format).view
    twice = run(once, 500, format=format).view
    assert twice.ask is view.tail[0] and twice.tail[0].reading.role == "assistant"
    assert "Count them all." in str(prompt(format, twice, 500).messages[:2])


def test_a_late_result_is_not_parted_from_its_call():
    history = [*chat("openai", 2), calls("openai", "late"), *chat("openai", 3), result("openai", "late")]
    outcome = run(view_of("openai", history), 100_000, force=True, keep_turns=1, keep_messages=1)
    assert outcome.messages <= 8


def test_one_huge_result_is_no_reason_to_compact():
    history = [*chat("openai", 10), calls("openai", "big"), result("openai", "big", "row " * 50_000)]
    outcome = run(view_of("openai", history), 2000)
    assert outcome.needed and "Trimming" in outcome.cause


@pytest.mark.parametrize("keep_turns", [4, 20, 22, 24, 26, 28, 30, 60])
def test_a_growing_chat_is_not_summarised_on_every_turn(keep_turns):
    entries, summarise = view_of("openai", chat("openai", 70)).tail, Summariser()
    view = view_of("openai", [])
    for start in range(0, len(entries), 4):
        view = replace(view, tail=[*view.tail, *entries[start : start + 4]])
        if isinstance(outcome := run(view, 2000, summarise, keep_turns=keep_turns), Compacted):
            view = outcome.view
        assert measure(view, "openai", estimate_tokens) <= 2000
    assert len(summarise.calls) <= 14


def test_a_summary_that_stays_too_long_is_asked_for_again_and_then_cut():
    summarise = Summariser(share=2)
    outcome = run(view_of("openai", chat("openai", 60)), 2000, summarise)
    assert [bool(turns) for _, turns, _ in summarise.calls] == [True, False, False]
    assert estimate_tokens(outcome.view.summary) <= 500 and outcome.view.summary.endswith("…")


def test_a_message_that_fills_the_prompt_does_not_cost_the_summary():
    history = [*chat("openai", 5), say("openai", "user", "word " * 980)]
    assert "no room" in run(view_of("openai", history, summary="Earlier."), 1000).cause
