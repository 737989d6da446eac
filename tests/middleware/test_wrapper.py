"""The wrapper's own behaviour, with the stand-in as the provider."""

import asyncio
import re
import socket
from pathlib import Path

import openai
import pytest
from pydantic import BaseModel

from everwas import InvalidInput, Unauthorized, Unavailable, wrap_openai
from everwas.middleware.exchange import Exchange

HELLO = {"role": "user", "content": "Hello."}
ASKED = {"model": "stand-in", "messages": [HELLO]}
TOOLS = [{"type": "function", "function": {"name": "weather", "description": "Tells the weather. " * 100}}]


class City(BaseModel):
    city: str


def answer(text):
    return {"role": "assistant", "content": text}


def read_stream(completions):
    with completions.create(**ASKED, stream=True) as stream:
        assert isinstance(stream, openai.Stream)
        list(stream)


def stop_at_the_finish_reason(completions):
    with completions.create(**ASKED, stream=True) as stream:
        next(chunk for chunk in stream if chunk.choices[0].finish_reason)


def read_lines(completions, **options):
    with completions.with_streaming_response.create(**ASKED, **options) as response:
        list(response.iter_lines())


WAYS = {
    "create": lambda client: client.chat.completions.create(model="stand-in", messages=iter([HELLO])),
    "parse": lambda client: client.chat.completions.parse(**ASKED, response_format=City),
    "beta": lambda client: client.beta.chat.completions.parse(**ASKED, response_format=City),
    "options": lambda client: client.with_options(max_retries=0).copy().chat.completions.create(**ASKED),
    "raw": lambda client: client.with_raw_response.chat.completions.create(**ASKED).parse(),
    "raw stream": lambda client: list(client.chat.completions.with_raw_response.create(**ASKED, stream=True).parse()),
    "stream": lambda client: read_stream(client.chat.completions),
    "stream to the finish": lambda client: stop_at_the_finish_reason(client.chat.completions),
    "lines": lambda client: read_lines(client.chat.completions),
    "lines of a stream": lambda client: read_lines(client.chat.completions, stream=True),
}


def test_every_way_of_calling_is_logged_once(local, standin, log):
    for name, way in WAYS.items():
        local.wrap(session=name)
        standin.script.append(({"content": '{"city": "Tromsø"}'}, "stop"))
        way(local.client)
        assert log(name) == [HELLO, answer('{"city": "Tromsø"}')], name


def test_the_async_client(standin, options, log):
    async def talk():
        plain = openai.AsyncOpenAI(base_url=standin.base_url, api_key="stand-in")
        async with wrap_openai(plain, **options, sends="new") as client:
            completions = client.with_options(max_retries=0).chat.completions
            await completions.create(**ASKED)
            async with await completions.create(**ASKED, stream=True) as stream:
                assert isinstance(stream, openai.AsyncStream)
                assert [chunk async for chunk in stream]
            async with completions.stream(**ASKED) as events:
                await events.until_done()
            async with completions.with_streaming_response.create(**ASKED) as response:
                await response.parse()
            async with await completions.create(**ASKED, stream=True) as abandoned:
                await anext(abandoned)

    asyncio.run(talk())
    assert [message["content"] for message in log()[1::2]] == [f"This is reply number {n}." for n in (1, 2, 3, 4)]
    assert standin.requests[-1]["messages"] == log()


def test_azure_and_wrapping_twice(standin, options, log):
    plain = openai.AzureOpenAI(azure_endpoint=standin.url, api_key="stand-in", api_version="2024-10-21")
    with wrap_openai(wrap_openai(plain, **options), **options) as client:
        assert type(client) is openai.AzureOpenAI
        client.chat.completions.create(**ASKED)
    assert len(log(include_retired=True)) == 2


def test_how_a_call_finds_its_session(local, client):
    local.plain.chat.completions.create(**ASKED)
    local.wrap(session=lambda request: request.get("user"), scope=lambda request: request["model"])
    extra = {"everwas": {"session": "a/b", "scope": "own"}, "top_k": 3}
    local.say(HELLO)
    local.say(HELLO, user="ana")
    local.say(HELLO, user="ben", extra_body={"everwas": {"session": None}})
    local.say(HELLO, user="cy", extra_body=extra)
    assert {(each.id, each.scope) for each in client.sessions()} == {("ana", "stand-in"), ("a/b", "own")}
    assert local.requests[-1] == ASKED | {"user": "cy", "top_k": 3}
    assert "everwas" in extra


def test_a_misplaced_option_is_reported_and_not_forwarded(local):
    local.say(HELLO, extra_body={"everwas": {"sessionId": "a"}})
    assert "sessionId" in str(local.errors.pop())
    with pytest.raises(openai.BadRequestError):
        local.client.responses.create(model="stand-in", input="Hello.", extra_body={"everwas": {"session": "a"}})
    assert local.requests[-1] == {"model": "stand-in", "input": "Hello."}
    assert "/responses" in str(local.errors.pop())


def test_a_stream_is_not_held_back_and_half_a_reply_is_not_logged(local, standin, log):
    standin.flowing.clear()
    with local.create([HELLO], stream=True) as stream:
        assert [next(stream).choices[0].delta.content for _ in range(2)] == ["", "This "]
    assert stream.response.is_closed
    standin.flowing.set()
    list(local.create([HELLO], stream=True, model="cut-off"))
    with pytest.raises(openai.APIError, match="broke down"):
        list(local.create([HELLO], stream=True, model="failing"))
    with pytest.raises(openai.BadRequestError, match="refuses everything"):
        local.say(HELLO, model="refusing")
    assert log(include_retired=True) == [HELLO]


def test_a_streamed_reply_keeps_parallel_calls_and_a_providers_own_fields(local, standin, log):
    function = {"name": "weather", "arguments": '{"city": "Oslo"}'}
    calls = [{"id": id, "type": "function", "function": function, "extra_content": {"signature": id}} for id in "ab"]
    message = {"content": "One moment.", "reasoning_content": "Two calls will do.", "tool_calls": calls}
    standin.script.append((message, "tool_calls"))
    list(local.create([HELLO], stream=True))
    assert log()[-1] == {"role": "assistant"} | message


@pytest.mark.parametrize(
    ("when", "reason", "compacted"),
    [
        ("follow-up-only", "stop", False),
        ("follow-up-only", "length", True),
        ("always", "stop", True),
        ("off", "length", False),
    ],
)
def test_compaction_after_a_reply(local, standin, when, reason, compacted):
    local.wrap(compact_before=False, compact_after=when, max_tokens=500, keep_turns=1, keep_messages=2)
    standin.script.append(({"content": "Hello to you."}, reason))
    local.say(*[{"role": "user", "content": "We counted the boats on the river. " * 10}, answer("Noted.")] * 10, HELLO)
    assert len(local.sent) < 21
    assert ("compaction_applied" in [event.type for event in local.events]) == compacted


def test_tools_come_off_the_budget(local):
    history = [*[{"role": "user", "content": "We counted the boats on the river. " * 5}, answer("Noted.")] * 10, HELLO]
    local.wrap(max_tokens=900, compact_before=False)
    local.say(*history)
    assert local.sent == history
    local.say(*history, tools=TOOLS)
    assert len(local.sent) < len(history)
    local.say(*history, tools=TOOLS * 2)
    assert local.sent == history
    assert "Raise `max_tokens`" in str(local.errors.pop())


def test_a_silent_or_refusing_service_leaves_the_call_unchanged(local, caplog):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        local.wrap(url=f"http://127.0.0.1:{silent.getsockname()[1]}", timeout=0.05)
        local.say(HELLO)
    assert isinstance(error := local.errors.pop(), Unavailable)
    assert "within 0.05 s" in str(error)
    local.wrap(key="wrong")
    local.say(HELLO)
    assert isinstance(local.errors.pop(), Unauthorized)
    local.wrap(key="wrong", on_error=None)
    local.say(HELLO)
    assert "went on without Everwas" in caplog.text
    assert local.requests == [ASKED] * 3


def test_a_turn_that_was_missed_in_an_outage_is_logged_by_the_next_call(local, standin, log, monkeypatch):
    def down(*_):
        raise Unavailable("Everwas is down.")

    thought = {"thinking_blocks": [{"type": "thinking", "thinking": "", "signature": "c2ln"}]}
    standin.script.extend(({"content": text, **thought}, "stop") for text in ("One.", "Two."))
    local.say(HELLO)
    with monkeypatch.context() as patch:
        patch.setattr("everwas.middleware.exchange._retry_once", down)
        local.say({"role": "user", "content": "The kiln is in the shed."})
    assert isinstance(local.errors.pop(), Unavailable)
    local.say({"role": "user", "content": "Where is it?"})
    said = [HELLO["content"], "One.", "The kiln is in the shed.", "Two.", "Where is it?"]
    assert [each["content"] for each in local.sent] == [each["content"] for each in log()[:-1]] == said
    assert "thinking_blocks" not in local.sent[3]


@pytest.mark.parametrize(("keeps_history", "replays"), [(False, 2), (True, 0)])
def test_missed_turns_are_logged_after_examples_and_a_history_is_not_replayed(
    local, standin, log, monkeypatch, keeps_history, replays
):
    sent = [{"role": "user", "content": "The box is wet."}, {"role": "assistant", "content": "damage"}]
    said, paths, post = [each["content"] for each in sent], [], Exchange._post

    def posted(exchange, part, *rest):
        if n in (1, 2):
            raise Unavailable("Everwas is down.") if n == 1 else Unauthorized("The key is unknown.")
        paths.append(part)
        return post(exchange, part, *rest)

    monkeypatch.setattr(Exchange, "_post", posted)
    for n in range(4):
        turns = [{"role": "user", "content": f"Parcel {n} is late."}, {"role": "assistant", "content": f"delay {n}"}]
        standin.script.append(({"content": turns[1]["content"]}, "stop"))
        local.say(*sent, turns[0])
        said += [each["content"] for each in turns]
        sent += turns if keeps_history else []
    assert [type(local.errors.pop()) for _ in range(2)] == [Unauthorized, Unavailable]
    assert ([each["content"] for each in log()], paths.count("sync")) == (said, replays)


@pytest.mark.parametrize("stream", [False, True])
def test_a_failure_after_the_reply_does_not_lose_it(local, standin, stream):
    standin.script.append(({"content": "Here it is.", "occurred_at": "never"}, "stop"))
    reply = local.create([HELLO], stream=stream)
    parts = [choice.delta for chunk in reply for choice in chunk.choices] if stream else [reply.choices[0].message]
    assert "".join(part.content or "" for part in parts) == "Here it is."
    assert isinstance(local.errors.pop(), InvalidInput)


def test_callbacks_that_raise_do_not_break_the_call(local, log, caplog):
    def fail(_):
        raise RuntimeError("A bug in a callback.")

    local.wrap(on_event=fail, on_error=fail)
    local.say(HELLO)
    assert len(log()) == 2
    assert "A bug in a callback." in caplog.text
    local.wrap(session=fail)
    local.say(HELLO)
    assert isinstance(local.errors.pop(), RuntimeError)


@pytest.mark.parametrize(
    "wrong", [{"max_token": 5}, {"threshold": 2}, {"compact_after": True}, {"timeout": 0}, {"on_error": asyncio.sleep}]
)
def test_a_wrong_option_is_refused_at_once(wrong):
    with pytest.raises(InvalidInput, match=next(iter(wrong))):
        wrap_openai(openai.OpenAI(api_key="unused"), **wrong)


def test_only_a_client_can_be_wrapped():
    with pytest.raises(InvalidInput, match="module cannot be wrapped"):
        wrap_openai(openai)


def test_the_manuals_code_runs(service, key, standin, client, monkeypatch):
    settings = {"EVERWAS_URL": service.url, "EVERWAS_KEY": key, "OPENAI_BASE_URL": standin.base_url}
    for name, value in (settings | {"OPENAI_API_KEY": "stand-in"}).items():
        monkeypatch.setenv(name, value)
    manual = (Path(__file__).parents[2] / "docs/middleware.md").read_text("utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), {})
    assert {each.id: each.messages for each in client.sessions()} == {"trip": 4, "ticket-7": 2, "ticket-8": 2}
