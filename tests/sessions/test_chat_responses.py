"""OpenAI's Responses format, and the parts that each provider's SDK defines."""

import json
from typing import Literal, get_args, get_origin

import botocore.session
import pytest
from anthropic.types.beta import BetaContentBlockParam, BetaToolResultBlockParam
from openai.types.chat import ChatCompletionContentPartParam
from openai.types.responses import ResponseInputItemParam
from typing_extensions import get_type_hints, is_typeddict

from chat_messages import FORMATS, calls, image, pdf, prompt, result, say
from everwas import InvalidInput
from everwas_pipelines.chat import check, detect, read, redact_message
from responses_items import ANSWER, ASK, CLICK, HISTORY, SHELL, THOUGHT, call, listing, output

SECRET = "ghp_" + "aB3dE5fG7h" * 3 + "J9kL1m"
ANSWER |= {"content": [{"type": "output_text", "text": "21 are left.", "annotations": []}]}


@pytest.mark.parametrize("format", ["openai", "ai-sdk", "anthropic"])
def test_a_plain_message_with_a_type_yields_to_a_surer_sign(format):
    typed = {"type": "message", "role": "user", "content": "How many crates are left?"}
    assert detect([typed]) == "responses"
    assert detect([typed, calls(format, "c1")]) == format


def test_a_history_is_recognised_read_and_given_back_as_sent():
    assert {detect([item]) for item in HISTORY[1:]} == {"responses"}
    assert prompt("responses", [item | {"tags": ["x"], "source_id": "1"} for item in HISTORY]).messages == HISTORY
    readings = [read(item, "responses") for item in HISTORY[1:]]
    assert [(each.role, each.text) for each in readings if each.text] == [
        ("user", "How many crates are left?"),
        ("tool", "21 crates"),
        ("tool", "3 pallets"),
        ("assistant", "4 drums"),
        ("tool", "ledger.csv"),
        ("assistant", "21 are left."),
    ]
    prints = [each.fingerprint for each in (*readings, read(THOUGHT | {"id": "rs_2"}, "responses"))]
    assert len(set(prints)) == len(prints)


@pytest.mark.parametrize("format", FORMATS)
def test_it_is_converted_to_and_from_the_other_formats(format):
    built = prompt(format, [("responses", item) for item in HISTORY[:7]])
    assert [len(turn.calls) for each in built.messages for turn in read(each, format).turns if turn.calls] == [2]
    assert "21 are left." in str(prompt(format, [("responses", item) for item in HISTORY]).messages)
    history = [image(format), pdf(format), calls(format, "a"), result(format, "a"), say(format, "assistant", "Done.")]
    items = prompt("responses", [(format, message) for message in history]).messages
    assert [read(each, "responses").fingerprint for each in items] == [read(m, format).fingerprint for m in history]


def test_what_the_api_would_refuse_is_mended():
    assert prompt("responses", [ASK, THOUGHT, ASK]).messages == [ASK, ASK]
    assert prompt("responses", [ASK, THOUGHT, CLICK, ASK]).messages == [ASK, ASK]
    filled = prompt("responses", [ASK, SHELL, call("a"), ASK, output("a")]).messages
    assert [each.get("type") for each in filled[3:]] == ["function_call_output", "shell_call_output", None]
    trimmed = prompt("responses", [ASK, SHELL, listing("row 17, ok\n" * 900)], 300).messages[2]["output"]
    assert "Trimmed" in trimmed[0]["stdout"] and trimmed[0]["outcome"]["exit_code"] == 0


def test_bytes_and_ids_are_not_redacted_but_text_is():
    picture = {"type": "input_image", "image_url": f"data:image/png;base64,{SECRET}"}
    for item in (THOUGHT | {"encrypted_content": SECRET}, call(SECRET), output("a", [picture])):
        assert redact_message(item) == (item, {})
    for item in (output("a", SECRET), listing(SECRET), {"type": "program_output", "call_id": "p", "result": SECRET}):
        assert SECRET not in str(redact_message(item)[0])


def examples(annotation):
    """For each of the SDK's shapes, a value with its required fields, and with each kind of content."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return list(arguments[:1])
    if is_typeddict(annotation):
        hints = get_type_hints(annotation, include_extras=True)
        wanted = {name: examples(hint) for name, hint in hints.items() if "Required[" in str(hint) or name == "type"}
        least = {name: values[0] for name, values in wanted.items()}
        return [least, *(least | {name: each} for name in ("content", "output") for each in wanted.get(name, ())[1:])]
    if getattr(origin, "__name__", "") in ("Iterable", "list", "SequenceNotStr"):
        return [[each] for each in examples(arguments[0])]
    if origin is dict:
        return [{}]
    return [each for inner in arguments for each in examples(inner)] if origin else ["x" if annotation is str else 1]


def is_understood(block, format):
    for role in ("user", "assistant"):
        try:
            check({"role": role, "content": [block]}, format)
        except InvalidInput:
            continue
        return True
    return False


def test_all_that_the_sdks_define_is_understood():
    items = examples(ResponseInputItemParam)
    for item in items:
        check(item, "responses")
        json.dumps(prompt("responses", [ASK, item, ANSWER]).messages)
    assert len({item["type"] for item in items}) > 35
    blocks = [block for block in examples(BetaContentBlockParam) if isinstance(block, dict)]
    for content in examples(get_type_hints(BetaToolResultBlockParam)["content"]):
        blocks.append({"type": "tool_result", "tool_use_id": "a", "content": content})
    assert [block for block in blocks if not is_understood(block, "anthropic")] == []
    assert all(is_understood(block, "openai") for block in examples(ChatCompletionContentPartParam))
    bedrock = botocore.session.get_session().get_service_model("bedrock-runtime")
    body = {"source": {}, "name": "x", "toolUseId": "a", "content": []}
    for kind in [*bedrock.shape_for("ContentBlock").members, *bedrock.shape_for("ToolResultContentBlock").members]:
        assert is_understood({kind: "x" if kind == "text" else body}, "bedrock"), kind


NOVEL = {"type": "hologram", "text": "The key is in the shed."}
AI_SDK_RESULT = {"type": "tool-result", "toolCallId": "a", "toolName": "f"}


@pytest.mark.parametrize(
    ("format", "message"),
    [
        *((format, {"role": "user", "content": [NOVEL]}) for format in ("openai", "responses", "ai-sdk", "anthropic")),
        ("bedrock", {"role": "user", "content": [{"hologram": {}}]}),
        ("bedrock", {"role": "user", "content": [{"toolResult": {"toolUseId": "a", "content": [{"hologram": {}}]}}]}),
        ("responses", NOVEL),
        ("responses", output("a", [NOVEL])),
        ("anthropic", result("anthropic", "a", [NOVEL])),
        ("ai-sdk", {"role": "tool", "content": [AI_SDK_RESULT | {"output": NOVEL}]}),
        ("ai-sdk", {"role": "tool", "content": [AI_SDK_RESULT | {"output": {"type": "content", "value": [NOVEL]}}]}),
    ],
)
def test_a_part_that_is_not_understood_is_refused_by_name(format, message):
    with pytest.raises(InvalidInput, match="'hologram' is not understood"):
        check(message, format)


def test_the_words_of_a_providers_own_results_are_read():
    found = {"type": "search_result", "source": "s", "title": "Kiln", "content": [{"type": "text", "text": "4 modes"}]}
    assert read(result("anthropic", "a", [found]), "anthropic").text == "Kiln\n4 modes"
