import copy
import json
import re

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from chat_messages import FORMATS, calls, image, joined, pdf, result, say, thinking, view_of
from everwas import InvalidInput, Record
from everwas.models.sessions import CompactionLimits
from everwas_pipelines.chat import Compacted, build, check, compact, detect, measure, read, redact_message
from everwas_pipelines.text.tokens import estimate_tokens
from provider_rules import problems
from responses_items import HISTORY, call, listing, output

quick = settings(derandomize=True, deadline=None, max_examples=250, suppress_health_check=list(HealthCheck))

OURS = "<everwas-history>old</everwas-history>"
texts = st.sampled_from(
    ["yes", "", " \n", "Ship it by Friday. " * 8, "row 17, ok\n" * 150, "木" * 90, OURS, "[REDACTED:x]"]
)
ids = st.sampled_from(["a", "b", "c", "functions.f:0", "no good!", "x" * 70])
formats = st.sampled_from([*FORMATS, "responses"])
counters = st.sampled_from([estimate_tokens, len, lambda text: len(text.split()), lambda t: len(t) // 4 + len(t) % 7])

HOSTED = {
    "openai": [
        {"role": "assistant", "content": None, "function_call": {"name": "f", "arguments": "{"}},
        {"role": "function", "name": "f", "content": "done"},
        {"role": "assistant", "content": None, "refusal": "No.", "tool_calls": []},
    ],
    "ai-sdk": [
        {"role": "assistant", "content": [calls("ai-sdk", "s")["content"][0] | {"providerExecuted": True}]},
        result("ai-sdk", "s") | {"role": "assistant"},
        {"role": "tool", "content": [{"type": "tool-approval-response", "approvalId": "p", "approved": True}]},
        joined(
            "ai-sdk",
            calls("ai-sdk", "a"),
            {"content": [{"type": "tool-approval-request", "approvalId": "p", "toolCallId": "a"}]},
        ),
    ],
    "anthropic": [
        {"role": "assistant", "content": [{"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}]},
        {"role": "assistant", "content": [{"type": "web_search_tool_result", "tool_use_id": "s", "content": []}]},
    ],
    "bedrock": [
        {"role": "user", "content": [{"cachePoint": {"type": "default"}}, *result("bedrock", "a")["content"]]},
        {"role": "system", "content": [{"text": "Be brief."}, {"cachePoint": {"type": "default"}}]},
    ],
}


def steps(format):
    """One or two messages, so that well-formed calls are common among the malformed."""
    said = st.builds(say, st.just(format), st.sampled_from(["user", "user", "assistant", "assistant", "system"]), texts)
    called = st.builds(
        lambda ids, name: calls(format, *ids, name=name), st.lists(ids, max_size=3), st.sampled_from(["f", "a.b c"])
    )
    answered = st.builds(result, st.just(format), ids, texts, st.booleans())
    single = [
        said,
        called,
        answered,
        st.builds(lambda message, text: thinking(format, message, text), called, texts),
        st.builds(lambda message: message | {"name": "Ana B", "author": "Ana", "mood": 1}, said),
        st.sampled_from([image(format, "aGk="), pdf(format), *HOSTED[format]]),
    ]
    if format in ("anthropic", "bedrock"):
        single.append(st.builds(lambda text, rest: joined(format, say(format, "user", text), rest), texts, answered))
    pair = st.builds(lambda id, text: [calls(format, id), result(format, id, text)], ids, texts)
    messages = st.one_of(pair, said.map(lambda m: [m]), *(one.map(lambda m: [m]) for one in single))
    return messages.map(lambda messages: [(format, message) for message in messages])


STEPS = {format: steps(format) for format in FORMATS}
ITEMS = st.sampled_from(HISTORY) | st.builds(call, ids) | st.builds(output, ids, texts) | st.builds(listing, texts)
STEPS["responses"] = ITEMS.map(lambda item: [("responses", item)])
histories = st.one_of(
    st.lists(step, min_size=least, max_size=25).map(lambda steps: [message for step in steps for message in step])
    for step in [*STEPS.values(), st.one_of(*STEPS.values())]
    for least in (0, 10)
)


def summarise(previous, turns, budget):
    return " ".join([previous or "", *(turn.text for turn in turns)])


def fitted(view, format, budget, count, *recall):
    """The prompt, or None after making sure that the refusal is justified."""
    try:
        return build(view, format, budget, count, *recall)
    except InvalidInput as error:
        needed = int(re.search(r"(?:alone take|at least) (\d+)", str(error))[1])
        assert budget < needed <= measure(view, format, count) + count("The assistant speaks first." + OURS) + 15
        if "at least" in str(error):
            build(view, format, needed, count)
        return None


@quick
@given(histories, st.none() | formats, st.integers(1, 400) | st.integers(400, 5000), counters, st.booleans())
def test_any_history_gives_a_valid_prompt_within_its_budget(history, format, budget, count, force):
    format = format or (history[0][0] if history else "openai")
    before, view = copy.deepcopy(history), view_of(format, history)
    outcome = compact(
        view, format, CompactionLimits(keep_turns=2, keep_messages=3), budget, count, summarise, force=force
    )
    views = [view]
    if isinstance(outcome, Compacted):
        assert outcome.view.tail and [*view.tail[: outcome.messages], *outcome.view.tail] == view.tail
        views.append(outcome.view)
    times = {"valid_from": "2025-03-01T00:00Z", "recorded_at": "2025-03-01T00:00Z"}
    recalled = [Record(id=f"r{n}", type="message", scope="s", text="So. " * n, author="A", **times) for n in (3, 99)]
    for shown in views:
        if built := fitted(shown, format, budget, count, recalled, budget // 3):
            assert built.tokens <= budget
            assert not built.messages or problems(format, built.messages, built.system) == []
            if count is len:
                assert characters([built.messages, {"content": built.system}]) <= built.tokens + 2 * len(history)
    assert history == before


def characters(value, key=""):
    """A floor for the prompt's size that does not rely on what Everwas reports."""
    if isinstance(value, dict):
        return sum(characters(inner, name) for name, inner in value.items())
    if isinstance(value, list):
        return sum(characters(inner, key) for inner in value)
    return len(value.strip()) if isinstance(value, str) and key in ("content", "text", "value", "thinking") else 0


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


junk = st.sampled_from(
    [None, True, 0, 1.5, "", "text", "tool_use", "\ud83d", '"\\ud83d"', "[" * 2000, [], [1], [{}], {}]
)
junk |= st.sampled_from(
    [{"type": []}, {"text": 1}, [{"type": "text", "text": {}}], [{"type": "novel"}], [{"novel": 1}]]
)


@quick
@given(st.one_of(*STEPS.values()), junk, st.integers(0, 100))
def test_nothing_that_passes_the_check_crashes(step, value, place):
    step = copy.deepcopy(step)
    format, message = step[-1]
    spots = list(places(message))
    holder, key = spots[place % len(spots)]
    holder[key] = value
    detect([message])
    try:
        check(message, format)
    except InvalidInput:
        return
    read(redact_message(message)[0], format)
    for target in STEPS:
        for budget in (70, 10_000):
            if built := fitted(view_of(format, step), target, budget, estimate_tokens):
                json.dumps(built.messages, ensure_ascii=False).encode()
