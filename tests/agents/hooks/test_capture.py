"""From a transcript to the spool, and what hooks inject, with no service."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from everwas import Unavailable
from everwas_pipelines.transcripts import claude_code
from everwas_services import workspace
from everwas_services.agents import hooks, spool
from everwas_services.agents.capture import capture
from everwas_services.agents.claude_code import parse_event
from everwas_services.agents.clients import Event
from everwas_services.agents.hook_client import Refused
from everwas_services.agents.spool import deliver


def taken(chat, name="Stop", max_bytes=None, **fields):
    return capture(parse_event(chat.event(name, **fields)), "here", max_bytes)


def spooled(field="content"):
    items = [json.loads(path.read_text()) for path in spool.queued()]
    return [message[field] for item in items for message in item["body"].get("messages", ())]


class StandIn:
    url = "stand-in"

    def __init__(self, answer):
        self.post = lambda path, body, seconds: answer(body)


def test_each_part_is_spooled_once_and_a_half_written_line_when_it_is_whole(chat):
    chat.user("One.")
    chat.assistant("Two.")
    whole = chat.path.read_bytes()
    chat.path.write_bytes(whole[:-20])
    taken(chat)
    assert spooled() == ["One."]
    chat.append(whole[-20:])
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(taken, [chat] * 4))
    assert spooled() == ["One.", "Two."]


def test_hooks_go_on_from_a_position_that_the_first_release_saved(chat):
    chat.user("One.")
    taken(chat)
    (saved,) = spool.state_path("sessions").iterdir()
    mark = json.loads(saved.read_text())["mark"]
    thread = {"prompt": "p", "forks": {}, "rewound": False}
    position = {"offset": chat.path.stat().st_size, "mark": mark, "session": chat.name, "cwd": "/began/here"}
    saved.write_text(json.dumps(position | {"answered": "p", "gaps": False, "thread": thread}))
    chat.user("Two.")
    taken(chat)
    assert spooled() == ["One.", "Two."]
    assert json.loads(spool.queued()[-1].read_text())["body"]["scope"] == "/began/here"


def test_a_rewritten_file_is_read_from_its_start(chat):
    chat.user("One.")
    taken(chat)
    chat.path.write_bytes(b"")
    chat.user("Another, and longer than the first.")
    taken(chat)
    assert spooled() == ["One.", "Another, and longer than the first."]


def test_an_answer_has_one_id_whether_or_not_its_record_was_written(chat):
    for prompt in ("Run the tests.", "Run them again."):
        chat.user(prompt)
        taken(chat, last_assistant_message="All pass.")
        chat.assistant("All pass.\n")
    taken(chat, last_assistant_message="Its prompt is not in the file yet.")
    assert list(dict.fromkeys(spooled("source_id"))) == [
        m["source_id"] for m in claude_code.read(chat.lines()).messages
    ]
    assert len(set(spooled("source_id"))) == 4


def test_a_long_file_is_left_for_the_background_and_ended_only_after_it(chat):
    for number in range(250):
        chat.user(f"Turn {number}.")
    assert not taken(chat, "SessionEnd", max_bytes=1000) and not spool.queued()
    assert taken(chat, "SessionEnd")
    assert [json.loads(path.read_text())["action"] for path in spool.queued()] == ["messages"] * 3 + ["end"]
    assert spooled() == [f"Turn {number}." for number in range(250)]


def test_a_full_spool_drops_nothing(chat, monkeypatch):
    monkeypatch.setattr(spool, "MAX_ITEMS", 1)
    chat.user("One.")
    assert taken(chat)
    chat.user("Two.")
    assert not taken(chat)
    assert deliver(StandIn(dict), ["elsewhere"], 60) == 0
    assert deliver(StandIn(dict), ["here"], 60) == 1
    assert taken(chat) and spooled() == ["Two."]


def test_an_item_that_keeps_failing_is_set_aside(chat):
    def answer(body):
        if body["messages"][0]["content"] == "Poison.":
            raise Refused(500, "Everwas failed.")

    for text in ("Poison.", "Fine."):
        chat.user(text)
        taken(chat)
    for _ in range(2):
        with pytest.raises(Unavailable):
            deliver(StandIn(answer), None, 60)
    assert deliver(StandIn(answer), None, 60) == 1
    spool.requeue_refused(None)
    assert spooled() == ["Poison."]


def test_what_was_said_while_turned_off_is_never_sent(chat, repo):
    workspace.set_scope(repo, None)
    chat.user("Private.")
    taken(chat, last_assistant_message="Noted.")
    workspace.reset_scope(repo)
    fork = chat.write("system")
    for text in ("Public.", "Rewound to."):
        chat.last = fork
        chat.user(text)
        taken(chat)
    assert spooled() == ["Public.", "Rewound to."]


def test_a_session_keeps_its_scope_after_a_cd(chat, repo, tmp_path):
    for folder in (repo, tmp_path):
        chat.cwd = str(folder)
        chat.user("Go on.")
        taken(chat)
    assert [json.loads(path.read_text())["body"]["scope"] for path in spool.queued()] == [
        "example.org/acme/billing"
    ] * 2


def test_a_start_context_over_the_cap_is_asked_for_again():
    def answer(body):
        text = f"<everwas-context>{'😀' * 3 * body['max_tokens']}</everwas-context>"
        return {"text": text, "knowledge": [], "open_items": []}

    text = hooks.start_context(Event("claude-code"), StandIn(answer), ["s"], 1)
    assert 4000 < len(text) <= 5000 and text.endswith("</everwas-context>")


@pytest.mark.parametrize("prompt", ["", "yes", "OK, go ahead and do it!", "/review the ledger code", "!git status -s"])
def test_commands_and_trivial_prompts_are_not_searched(prompt):
    assert hooks.search_query(prompt) is None


@pytest.mark.parametrize("prompt", ["deploy staging", "/etc/hosts is wrong", "请求超时的原因是什么"])
def test_other_prompts_are(prompt):
    assert hooks.search_query(prompt) == prompt
