"""Whatever Everwas changes in a prompt, Claude accepts the thinking that is left in it."""

import random
from dataclasses import replace

import pytest

import claude_standin
from chat_messages import FORMATS, calls, prompt, result, say, view_of
from claude_standin import thoughts
from everwas import Record
from everwas.models.sessions import CompactionLimits
from everwas_pipelines.chat import Compacted, Entry, View, compact
from everwas_pipelines.text.tokens import estimate_tokens

each_format = pytest.mark.parametrize("format", FORMATS)
TIMES = {"valid_from": "2025-03-01T00:00Z", "recorded_at": "2025-03-01T00:00Z"}


def recall(text):
    return {"recalled": [Record(id="r", type="memory", scope="s", text=text, author="A", **TIMES)], "recall_tokens": 80}


def accepted(format, built, message=None):
    return claude_standin.reply(format, built.messages, built.system, message or say(format, "assistant", "Done."))


def held_alone(format, turns, output="21 crates"):
    """A history that a client made without Everwas. It ends in a tool's result."""
    history = []
    for n in range(turns):
        history += [claude_standin.reply(format, history, None, say(format, "assistant", "Counted."))] if n else []
        history.append(say(format, "user", f"How many crates are on shelf {n}?"))
        history.append(claude_standin.reply(format, history, None, calls(format, f"c{n}")))
        history.append(result(format, f"c{n}", output))
    return history


@each_format
def test_the_stand_in_refuses_a_changed_prefix_and_a_gap(format):
    history = held_alone(format, 2)
    for changed, cause in [
        (history[4:], "different"),
        ([*history[:3], say(format, "assistant", "Counted."), *history[4:]], "own"),
    ]:
        with pytest.raises(AssertionError, match=cause):
            claude_standin.reply(format, changed, None, history[1])


@each_format
def test_thinking_stays_while_nothing_before_it_changes(format):
    history = held_alone(format, 3)
    assert prompt(format, history).messages == history
    recalling = prompt(format, history, **recall("The crane is idle."))
    accepted(format, recalling)
    assert thoughts(recalling.messages) == thoughts(history) and "crane" in str(recalling.messages)
    trimming = prompt(format, [*history[:-1], result(format, "c2", "row 17, ok\n" * 900)], 900)
    accepted(format, trimming)
    assert thoughts(trimming.messages) == thoughts(history) and "Trimmed" in str(trimming.messages)


@each_format
def test_thinking_goes_when_what_precedes_it_is_cut_summarised_redacted_or_instructed_anew(format):
    history = held_alone(format, 4, "row 17, ok\n" * 60)
    view = view_of(format, history)
    instructions = Entry("i", 99, say(format, "system", "Be brief."), format)
    for built in [
        prompt(format, view, 1200),
        prompt(format, view, 300),
        prompt(format, replace(view, summary="Shelves were counted.", tail=view.tail[4:])),
        prompt(format, replace(view, tail=[replace(view.tail[0], redacted=True), *view.tail[1:]])),
        prompt(format, replace(view, leading=[instructions])),
    ]:
        assert thoughts(built.messages) == []


@each_format
def test_compaction_waits_for_the_end_of_a_tool_loop_while_the_prompt_fits(format):
    view = view_of(format, held_alone(format, 12))
    full = prompt(format, view).tokens

    def compacts(budget):
        return isinstance(
            compact(view, format, CompactionLimits(), budget, estimate_tokens, lambda *_: "So far."), Compacted
        )

    assert (compacts(full), compacts(full - 1)) == (False, True)


@each_format
@pytest.mark.parametrize("seed", range(6))
def test_a_long_chat_is_always_accepted_and_keeps_the_thinking_of_an_unchanged_prefix(format, seed):
    chance, view, kept = random.Random(seed), View(), 0

    def log(message):
        position = view.tail[-1].position + 1 if view.tail else 0
        return replace(view, tail=[*view.tail, Entry(f"m{position}", position, message, format)])

    for turn in range(25):
        view = log(say(format, "user", f"How many crates are on shelf {turn}?"))
        options = recall(f"Shelf {turn} is blue.") if chance.random() < 0.3 else {}
        for step in reversed(range(chance.randint(1, 3))):
            outcome = compact(
                view, format, CompactionLimits(), 1500, estimate_tokens, lambda *_, n=turn: f"Up to shelf {n}."
            )
            view = outcome.view if isinstance(outcome, Compacted) else view
            built = prompt(format, view, 1500, **options)
            kept += bool(thoughts(built.messages))
            view = replace(view, tail=[*view.tail[:-1], replace(view.tail[-1], prompted=built.digest)])
            view = log(accepted(format, built, calls(format, f"c{turn}-{step}") if step else None))
            if step:
                view = log(result(format, f"c{turn}-{step}", "row 17, ok\n" * chance.choice([1, 1, 1, 20, 300])))
    assert view.summary and kept > 15
