import json
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from agent_logs import MARCH, OpenCodeSession, said, text
from everwas import InvalidInput
from everwas_pipelines.transcripts import opencode

THEN = datetime(2025, 3, 1, 9, tzinfo=UTC)
LATER = THEN + timedelta(days=1)
EDIT = {"type": "tool", "tool": "edit", "state": {"input": {"filePath": "tax.py", "newString": "x"}, "output": "noise"}}


@pytest.fixture(params=["export", "tree", "database", "database_v2"])
def read(request, tmp_path):
    folder = tmp_path / "a #folder?"
    folder.mkdir()

    def read(session, now=LATER):
        place = getattr(session, request.param)(folder)
        if request.param == "export":
            return opencode.read_export(place.read_bytes(), now)
        return opencode.list_sessions(place, Counter())[0].read(now)

    return read


def test_every_store_gives_the_same_messages(read):
    session = OpenCodeSession().turn("user", text("Fix the rounding."), text("The file says: …", synthetic=True))
    session.turn("assistant", {"type": "reasoning", "text": "Hmm."}, {"type": "hologram"}, text("Done."), EDIT)
    found = read(session.turn("assistant", text("A summary."), summary=True))
    assert (found.session, found.cwd) == ("opencode/ses_1", "/code/billing")
    assert said(found) == ["Fix the rounding.", "Done.", {"filePath": "tax.py"}]
    assert [each["source_id"] for each in found.messages] == ["msg_ses_1_00", "msg_ses_1_01", "msg_ses_1_01/0"]
    assert (found.messages[0]["occurred_at"], found.skipped["type hologram"]) == (THEN.isoformat(), 1)


@pytest.mark.parametrize(("now", "expected"), [(THEN, ["Why?"]), (LATER, ["Why?", "Beca"])])
def test_an_unfinished_answer_waits_unless_it_was_cut_off(read, now, expected):
    began = {"created": int(THEN.timestamp() * 1000) + 5}
    session = OpenCodeSession().turn("user", text("Why?")).turn("assistant", text("Beca"), time=began)
    assert said(read(session, now)) == expected


def test_what_was_undone_is_left_out(read):
    session = OpenCodeSession(revert={"messageID": "msg_ses_1_01"}).turn("user", text("A")).turn("user", text("B"))
    assert said(read(session)) == ["A"]


def test_a_subagents_prompts_are_not_the_users(read):
    assert read(OpenCodeSession(parentID="ses_0").turn("user", text("Always search twice."))).messages == []


def test_a_damaged_file_costs_only_itself_and_an_id_leads_nowhere_else(tmp_path):
    tree = OpenCodeSession().turn("user", text("A"), text("B")).turn("user", text("C"), id="../message").tree(tmp_path)
    (tree / "part/msg_ses_1_00/prt_0.json").write_text('{"type": "te')
    (tree / "session/project/ses_2.json").write_text("")
    (stored,) = opencode.list_sessions(tree, skipped := Counter())
    found = stored.read(LATER)
    assert (said(found), found.skipped + skipped) == (["B"], {"unreadable record": 2})


def test_what_is_not_opencodes_is_named(tmp_path):
    for content, cause in [(b"", "none of OpenCode's tables"), (b"words " * 99, "not a database")]:
        (tmp_path / "x.db").write_bytes(content)
        with pytest.raises(InvalidInput, match=cause):
            opencode.list_sessions(tmp_path / "x.db", Counter())
    with pytest.raises(InvalidInput, match="not one whole JSON object"):
        opencode.read_export(b'{"info": {"id": "s"}, "mess', LATER)
    assert opencode.read_export(json.dumps({"name": "a package"}).encode(), LATER) is None


@pytest.mark.parametrize("created", [MARCH, MARCH // 1000, MARCH / 1000, str(MARCH)])
def test_a_time_may_be_in_seconds(tmp_path, created):
    session = OpenCodeSession().turn("user", text("Hello."), time={"created": created})
    (message,) = opencode.read_export(session.export(tmp_path).read_bytes(), datetime.now(UTC)).messages
    assert message["occurred_at"] == "2025-03-01T09:00:00+00:00"
