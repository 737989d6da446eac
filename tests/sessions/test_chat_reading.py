import copy
import time

import pytest

from chat_messages import FORMATS, calls, image, joined, pdf, result, say, thinking
from chats import call
from everwas import InvalidInput
from everwas.protocols import Turn
from everwas_pipelines.chat import check, detect, read, redact_message

each_format = pytest.mark.parametrize("format", FORMATS)
SECRET = "ghp_" + "aB3dE5fG7h" * 3 + "J9kL1m"


def fingerprint(message, format="openai"):
    return read(message, format).fingerprint


@each_format
def test_a_format_is_told_from_its_shapes(format):
    for message in (calls(format, "a"), result(format, "a"), image(format), pdf(format)):
        assert detect([{"role": "user", "content": "hi"}, message]) == format


def test_plain_text_has_no_format():
    assert detect([say("openai", "system", "Be brief."), say("ai-sdk", "user", "hi")]) is None


@each_format
def test_another_formats_message_is_refused(format):
    for other in set(FORMATS) - {format}:
        for message in (calls(other, "a"), result(other, "a"), image(other)):
            with pytest.raises(InvalidInput, match=f"not a valid {format} message"):
                check(message, format)


@pytest.mark.parametrize(
    ("format", "message", "cause"),
    [
        *((format, calls(format, ""), "no usable") for format in FORMATS),
        ("openai", {"role": "tool", "content": "ok"}, "tool_call_id"),
        ("anthropic", {"role": "developer", "content": "x"}, "its role is 'developer'"),
        ("anthropic", calls("anthropic", "a") | {"role": "user"}, "cannot be in a message of the role user"),
        ("openai", {"role": "user", "content": "\ud83d"}, "surrogate"),
    ],
)
def test_a_refusal_names_its_cause(format, message, cause):
    with pytest.raises(InvalidInput, match=cause):
        check(message, format)


@pytest.mark.parametrize("format", ["anthropic", "bedrock"])
def test_results_and_speech_in_one_message_are_two_turns(format):
    message = joined(format, result(format, "a"), say(format, "user", "And this?"), image(format)) | {"author": "Ana"}
    reading = read(message, format)
    assert (reading.role, reading.asks, reading.text) == ("tool", True, "21 crates\nAnd this?")
    assert reading.turns == (Turn("tool", "21 crates"), Turn("user", "And this?\n[image]", "Ana"))


@each_format
def test_reasoning_is_not_read(format):
    reading = read(thinking(format, calls(format, "a")), format)
    assert reading.text == ""
    assert reading.turns == (Turn("assistant", "", None, (("stock", '{"shelf":3,"hall":"north"}'),)),)


def test_recalled_blocks_are_set_aside():
    text = "<everwas-context>tea</everwas-context>Hello <everwas-history>old</everwas-history>you <everwas-context>"
    reading = read(say("openai", "user", text), "openai")
    assert (reading.text, reading.context, reading.ours) == ("Hello you <everwas-context>", "tea", False)
    assert not read(say("openai", "user", "<everwas-context>tea</everwas-context>"), "openai").asks


def test_unclosed_tags_take_linear_time():
    started = time.process_time()
    read(say("openai", "user", "<everwas-context><everwas-history>" * 20_000), "openai")
    assert time.process_time() - started < 2


def test_fingerprints_do_not_change_between_releases():
    messages = [say("openai", "user", "hi"), calls("openai", "a"), result("openai", "a"), image("openai")]
    assert [fingerprint(message) for message in messages] == [
        "5dc0e027972c12ce357bdd40",
        "20aa27bfe27bd61a33f41eb6",
        "3ac361700a882a61d221fd91",
        "9836592ed36a607224a3f6f8",
    ]


@each_format
def test_a_fingerprint_is_the_same_in_every_format(format):
    for make in (lambda f: say(f, "user", "hi"), lambda f: calls(f, "a"), lambda f: result(f, "a"), image, pdf):
        assert fingerprint(make(format), format) == fingerprint(make("openai"))
    assert fingerprint(thinking(format, calls(format, "a")), format) == fingerprint(calls("openai", "a"))


def test_a_fingerprint_survives_serialising_again():
    again = calls("openai", "a", arguments={"hall": "north", "shelf": 3.0})
    assert fingerprint(again | {"content": "", "refusal": None, "annotations": [], "tags": ["x"]}) == fingerprint(
        calls("openai", "a")
    )
    parts = [{"type": "text", "text": text} for text in ("<everwas-history>x</everwas-history>", " hi\n")]
    assert fingerprint({"role": "user", "content": parts, "author": "A"}) == fingerprint(say("openai", "user", "hi"))


def test_a_call_with_a_providers_id_is_known_again_when_its_arguments_have_been_filled_in():
    def asked(id, arguments):
        return fingerprint(call(id, arguments=arguments))

    assert asked("call_Zq7Lm2Xc9Vb4", "{}") == asked("call_Zq7Lm2Xc9Vb4", '{"unit": "C"}')
    assert asked("call_0", "{}") != asked("call_0", '{"unit": "C"}')


def test_different_messages_have_different_fingerprints():
    messages = [
        *(say("openai", role, text) for role in ("system", "user", "assistant") for text in ("yes", "no")),
        say("openai", "user", "yes") | {"name": "ana"},
        *(calls("openai", "a"), calls("openai", "b"), calls("openai", "a", arguments={"shelf": 4})),
        *(result("openai", "a"), result("openai", "b"), result("openai", "a", "none")),
        *(image("openai"), image("openai", "aGk=")),
    ]
    assert len(set(map(fingerprint, messages))) == len(messages)


@each_format
def test_bytes_signatures_and_ids_are_not_redacted(format):
    signed = thinking(format, calls(format, SECRET), signature=SECRET)
    for message in (image(format, SECRET), pdf(format, SECRET), signed, result(format, SECRET)):
        assert redact_message(message) == (message, {})


@each_format
def test_arguments_are_redacted_whatever_they_are_called(format):
    posing = {"data": SECRET, "signature": SECRET, "id": SECRET, "content": image(format, SECRET)["content"]}
    for message in (calls(format, "a", arguments=posing), result(format, "a", SECRET)):
        before = copy.deepcopy(message)
        redacted, counts = redact_message(message)
        assert SECRET not in str(redacted) and counts and message == before


def test_links_and_plain_text_documents_are_redacted():
    link = {"type": "image_url", "image_url": {"url": f"https://example.com/a.png?token={SECRET}"}}
    document = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": SECRET}}
    assert SECRET not in str(redact_message({"role": "user", "content": [link, document]})[0])
