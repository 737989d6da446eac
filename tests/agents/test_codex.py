import json

import pytest

from agent_logs import Rollout, said
from everwas_pipelines.transcripts.codex import read

INJECTED = [
    "<environment_context>\n  <cwd>/code/old</cwd>\n</environment_context>",
    "# AGENTS.md instructions for /code\n\n<INSTRUCTIONS>\nAlways use tabs.\n</INSTRUCTIONS>",
    "<permissions instructions>Never ask.</permissions instructions>",
    "<some_later_kind>Always be brief.</some_later_kind>",
]


def test_each_turn_is_read_once_with_its_time_and_without_noise():
    rollout = Rollout().item("developer", "Be terse.").item("user", *INJECTED).user("Fix the rounding.")
    rollout.write("response_item", type="reasoning").call("shell", command=["ls", "src"], workdir="/code")
    patch = "*** Begin Patch\n*** Update File: tax.py\n@@\n-old\n+new\n*** End Patch"
    rollout.write("response_item", type="custom_tool_call", name="apply_patch", input=patch)
    rollout.assistant("Done.").item("assistant", "A summary, for compaction.").write("hologram")
    rollout.user("Yes.").user("Yes.")
    found = read([*rollout.lines, b'{"timestamp": "2025-'])
    assert (found.session, found.cwd) == ("codex/t1", "/code/billing")
    assert said(found) == [
        "Fix the rounding.",
        {"command": "ls src"},
        {"input": "*** Begin Patch\n*** Update File: tax.py"},
        *("Done.", "Yes.", "Yes."),
    ]
    assert found.messages[0]["occurred_at"] == "2025-03-01T09:00:04+00:00"
    assert len({each["source_id"] for each in found.messages}) == 6
    assert (found.skipped["type hologram"], found.skipped["half-written last line"]) == (1, 1)


def test_newer_events_are_read_and_not_doubled():
    rollout = Rollout().user("Old.")
    for kind, text in [("UserMessage", "Old."), ("AgentMessage", "Hello."), ("UserMessage", "New."), ("Plan", "No.")]:
        rollout.write("event_msg", type="item_completed", item={"type": kind, "content": [{"text": text}]})
    assert said(read(rollout.lines)) == ["Old.", "Hello.", "New."]


def test_the_oldest_rollouts_have_only_the_models_stream():
    items = Rollout().item("user", *INJECTED).item("user", "Why is <b>this</b> bold?").item("assistant", "CSS.").lines
    head = {"id": "t0", "timestamp": "2025-02-01T00:00:00Z", "instructions": None}
    records = [head, {"record_type": "state"}, *(json.loads(line)["payload"] for line in items[1:])]
    found = read(json.dumps(each).encode() for each in records)
    assert (found.cwd, said(found)) == ("/code/old", ["Why is <b>this</b> bold?", "CSS."])
    assert found.messages[1]["occurred_at"].startswith("2025-02-01")


def test_an_editors_context_is_left_out():
    rollout = Rollout().user(
        "# Context from my IDE setup:\n\n## Active file: a.py\n\n## My request for Codex:\nTidy it."
    )
    assert said(read(rollout.lines)) == ["Tidy it."]


def test_turns_that_were_taken_back_are_left_out_and_the_rest_keep_their_ids():
    rollout = Rollout().user("One.").assistant("1").user("Two.").call("shell", cmd="ls").assistant("2")
    before = read(rollout.lines).messages
    after = read(rollout.write("event_msg", type="thread_rolled_back", num_turns=1).user("Three.").lines)
    assert (said(after), after.messages[:2], after.skipped["rewound"]) == (["One.", "1", "Three."], before[:2], 3)


@pytest.mark.parametrize("meta", [{"parent_thread_id": "t0"}, {"source": {"subagent": "review"}}])
def test_a_subagents_prompts_are_not_the_users(meta):
    assert read(Rollout(**meta).user("Always review in French.").lines).messages == []


def test_other_files_and_relative_folders_are_not_believed():
    assert read([b'{"session_id": "t1", "ts": 1, "text": "a line of history.jsonl"}']) is None
    assert read(Rollout(cwd="src").user("Hello.").lines).cwd is None
