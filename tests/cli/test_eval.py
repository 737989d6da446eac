import gzip
import json

import pytest

from everwas import InvalidInput
from everwas_pipelines import question_sets

DOCUMENTS = [{"source_id": "a", "text": "The pier closes at six."}, {"source_id": "b", "text": "Tea is served hot."}]
QUESTIONS = [
    {"text": "When does the pier close?", "gold": ["a"], "type": "one"},
    {"text": "When does the pier close, and how is tea served?", "gold": ["a", "b"], "type": "two"},
]
TURN = {"speaker": "Ana", "dia_id": "D1:1", "text": "Look!", "blip_caption": "a kite"}
LOCOMO = {
    "conversation": {"speaker_a": "Ana", "session_1_date_time": "1:56 pm on 8 May, 2023", "session_1": [TURN]},
    "qa": [{"question": "What?", "evidence": ["D1:1; D9:9"], "category": each} for each in (4, 5)],
}
LONGMEMEVAL = {
    "question_id": "q",
    "question_type": 4,
    "question": "What?",
    "question_date": "2023/05/30 (Tue) 23:40",
    "haystack_dates": ["2023/05/08 (Mon) 13:56"],
    "haystack_sessions": [[{"role": "user", "content": "Look! [image: a kite]", "has_answer": True}]],
}


@pytest.fixture
def file(tmp_path):
    def write(content):
        (path := tmp_path / "set").write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return path

    return write


def test_it_measures_each_channel_and_leaves_nothing(run, client, file):
    report = run("eval", file({"documents": DOCUMENTS, "questions": QUESTIONS}), "--k", 1, "--json").json
    assert (report["recall"], report["by_type"]) == ({"all": 0.75, "complete": 0.5}, {"one": 1, "two": 0.5})
    assert report["channel_alone"]["keywords"] == 0.75 and report["milliseconds"]["p50"] > 0
    assert client.wait().records == 0


def test_it_asks_a_scope_of_the_users_own(run, client, file):
    id = client.remember("The pier closes at six.", scope="port").memory.id
    questions = file({"questions": [QUESTIONS[0] | {"gold": [id]}]})
    assert "--scope" in run("eval", questions, status=1).err
    assert "recall@10 1.000" in run("eval", questions, "--scope", "port").out


@pytest.mark.parametrize("published", [LOCOMO, LONGMEMEVAL])
def test_published_layouts_are_read(file, published):
    (haystack,) = question_sets.read_haystacks(
        file(gzip.compress(json.dumps([published], indent=2).encode("utf-8-sig")))
    )
    (message,), (question,) = haystack.sessions[0].messages, haystack.questions
    assert (message.content, message.occurred_at.isoformat()) == ("Look! [image: a kite]", "2023-05-08T13:56:00+00:00")
    assert (question.gold, question.type) == ([message.source_id], "4")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b'\n{"questions": [}', "line 2"),
        (gzip.compress(b"{}", mtime=0)[:-3], "cannot be read"),
        ([7], "haystack 1 is in no layout"),
        ({"questions": [{"text": "Why?"}]}, "questions.0.gold"),
        ({"documents": DOCUMENTS[:1], "questions": QUESTIONS}, "gold id 'b'"),
    ],
)
def test_a_bad_file_names_its_fault(file, content, cause):
    with pytest.raises(InvalidInput, match=cause):
        list(question_sets.read_haystacks(file(content)))
