"""Codex's and OpenCode's readers give valid messages whatever their files hold. Claude Code's has a test of its own."""

import json
from datetime import UTC, datetime

from hypothesis import given, seed, settings
from hypothesis import strategies as st

from agent_logs import OpenCodeSession, Rollout, text
from everwas import MessageInput
from everwas_pipelines import chat
from everwas_pipelines.transcripts import codex, opencode

JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=5) | st.just("\0<a>"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "text", "path"]), inner),
    max_leaves=3,
)
QUICK = settings(max_examples=150, deadline=None, database=None)
ROLLOUT = Rollout().user("Fix it.").call("shell", cmd="ls").assistant("Done.").write("turn_context", cwd="/a")
ROLLOUT.user("Again.").write("event_msg", type="thread_rolled_back", num_turns=1).user("Thanks.")
CALL = {"type": "tool", "tool": "bash", "state": {"input": {"command": "ls"}}}
SESSION = (
    OpenCodeSession(revert={"messageID": "x"}).turn("user", text("Fix it.")).turn("assistant", text("Done."), CALL)
)


def places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from places(inner)


def damaged(value, data):
    value = json.loads(json.dumps(value))
    for holder, key in data.draw(st.lists(st.sampled_from(list(places(value))), min_size=1, max_size=3)):
        holder[key] = data.draw(JUNK)
    return value


def checked(transcript):
    messages = transcript.messages if transcript else []
    for message in messages:
        MessageInput.model_validate(message).model_dump_json()
        chat.check(message, "openai")
    return [each["source_id"] for each in messages]


@seed(7)
@QUICK
@given(st.data())
def test_codex(data):
    lines = [json.dumps(each).encode() for each in damaged(list(map(json.loads, ROLLOUT.lines)), data)]
    ids = checked(codex.read(lines))
    assert len(set(ids)) == len(ids) and checked(codex.read([*lines, b'{"torn'])) == ids


@seed(7)
@QUICK
@given(st.data())
def test_opencode(data):
    export = {"info": SESSION.info, "messages": [{"info": info, "parts": parts} for info, parts in SESSION.turns]}
    content = json.dumps(damaged(export, data)).encode()
    assert len(checked(opencode.read_export(content, datetime(2030, 1, 1, tzinfo=UTC)))) <= 3
