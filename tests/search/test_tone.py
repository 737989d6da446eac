import pytest

from everwas_pipelines.tone import Tone, detect_intent, tone_of


def test_a_turns_cues_are_counted():
    assert tone_of("I met Ana two days ago. Did you?") == Tone(1, 1, 1, 1, 1, 1)
    assert tone_of("") == Tone(0, 0, 0, 0, 0, 0)


@pytest.mark.parametrize(
    ("query", "wishes"),
    [
        ("When did I move?", {"time", "own_life"}),
        ("Wann bin ich umgezogen?", {"time", "own_life"}),
        ("How many boats has Ana sold?", {"amount", "several"}),
        ("Which route did you suggest to me?", {"name", "reply"}),
        ("How did we fix the build?", set()),
        ("How do I restart the queue?", set()),
        ("ledger backups", set()),
    ],
)
def test_what_a_query_is_after(query, wishes):
    assert {name for name, wished in detect_intent(query)._asdict().items() if wished} == wishes
