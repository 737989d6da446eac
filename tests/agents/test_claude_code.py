import json

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from agent_logs import said
from claude_sessions import ClaudeSession
from everwas import MessageInput
from everwas_pipelines import chat as chats
from everwas_pipelines.transcripts.claude_code import read
from everwas_pipelines.transcripts.messages import Thread


@pytest.fixture
def chat(tmp_path):
    return ClaudeSession(tmp_path, "/code/billing")


def test_only_speech_and_the_gist_of_calls_are_kept(chat):
    chat.user("Expanded command.", isMeta=True)
    chat.user("<command-name>/clear</command-name>\n  <command-args></command-args>")
    chat.user("<local-command-stdout>Cleared</local-command-stdout>")
    chat.user("Summary.", isCompactSummary=True)
    chat.user("A task is done.", origin={"kind": "task-notification"})
    chat.user("<everwas-context>\nOld.\n</everwas-context>Add a <system-reminder> tag.\n<system-reminder>Unclosed")
    chat.write("assistant", [{"type": "thinking", "thinking": "Hmm."}])
    chat.tool("Write", result="Written.", file_path="a.py", content="print()")
    chat.tool("Bash", command="cat > b.py <<EOF\nprint()\nEOF")
    chat.user("Look around.", isSidechain=True)
    chat.write("attachment", attachment={"type": "queued_command", "commandMode": "prompt", "prompt": "And a test."})
    chat.user([{"type": "text", "text": "[Request interrupted by user]"}])
    chat.write("novelty")
    chat.append(b"not JSON\n")
    chat.assistant("Done \ud83d")
    chat.append(b'{"type": "user", "mess')
    found = read(chat.lines())
    calls = [{"file_path": "a.py"}, {"command": "cat > b.py <<EOF"}]
    assert said(found) == ["Add a <system-reminder> tag.", *calls, "And a test.", "Done ?"]
    assert (found.session, found.cwd) == (chat.name, "/code/billing")
    once = ["compact summary", "reasoning", "subagent", "type novelty", "unreadable line", "half-written last line"]
    assert found.skipped == {"injected context": 5, "tool result": 2} | dict.fromkeys(once, 1)


def test_a_rewind_is_left_out_but_parallel_calls_are_not(chat):
    chat.user("Begin.")
    fork = chat.assistant("Which?")
    chat.user("MySQL.")
    chat.assistant("MySQL it is.")
    chat.last = fork
    prompt = chat.user("Postgres.")
    for path in ("a.py", "b.py"):
        chat.last = prompt
        chat.tool("Read", file_path=path)
    found = read(chat.lines())
    assert said(found) == ["Begin.", "Which?", "Postgres.", {"file_path": "a.py"}, {"file_path": "b.py"}]
    assert found.skipped["rewound"] == 2


def test_a_resumed_file_repeats_nothing(chat, tmp_path):
    chat.user("Monday.")
    resumed = ClaudeSession(tmp_path, chat.cwd)
    resumed.user("Tuesday.")
    found = read(chat.lines() + resumed.lines() * 2)
    assert (found.session, said(found)) == (resumed.name, ["Tuesday."])
    assert found.skipped == {"earlier session": 1, "repeated record": 1}


def test_a_long_text_is_cut_between_words(chat):
    chat.user("first " + "0123456789 " * 9000 + "last")
    (text,) = said(read(chat.lines()))
    assert len(text) <= 50_000 and set(text.split()) == {"first", "0123456789", "…", "last"}


TEXT = st.text(st.characters(), max_size=8) | st.sampled_from(["Yes.", "<system-reminder>", "\0", "2025-03-01T09:00Z"])
JUNK = st.recursive(
    st.none() | st.integers() | TEXT, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=3
)
IDS = st.sampled_from("abcdef") | JUNK
BLOCK = st.fixed_dictionaries(
    {"type": st.sampled_from(["text", "tool_use", "tool_result", []]), "text": TEXT | JUNK},
    optional={"name": JUNK, "input": JUNK | st.dictionaries(st.sampled_from(["command", "todos", "path"]), JUNK)},
)
RECORD = st.fixed_dictionaries(
    {
        "type": st.sampled_from(["user", "assistant", "user", "assistant", "attachment", {}]),
        "sessionId": st.just("s"),
        "message": st.fixed_dictionaries({"content": TEXT | st.lists(BLOCK, max_size=3) | JUNK}),
    },
    optional={"uuid": IDS, "parentUuid": IDS, "timestamp": JUNK, "cwd": JUNK, "origin": JUNK, "attachment": JUNK},
)
LINES = st.lists(RECORD.map(lambda each: json.dumps(each).encode()) | st.binary(max_size=8), min_size=1, max_size=6)


@seed(6)
@settings(max_examples=60, deadline=None, database=None)
@given(LINES, st.integers(0, 6))
def test_any_file_gives_valid_messages_and_the_same_thread_wherever_it_is_split(lines, cut):
    whole, thread = read(lines), Thread()
    messages = whole.messages if whole else []
    for message in messages:
        MessageInput.model_validate(message).model_dump_json()
        chats.check(message, "openai")
    ids = [each["source_id"] for each in messages]
    assert len(set(ids)) == len(ids)
    alone = Thread()
    read(lines, alone)
    for part in (lines[:cut], lines[cut:]):
        read(part, thread)
    assert (thread.prompt, thread.forks) == (alone.prompt, alone.forks)
