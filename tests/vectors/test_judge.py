from pathlib import Path

import numpy as np
import pytest
from everwas_vectors.judge import model
from everwas_vectors.judge.model import BASE_MODEL, TrainedJudge

from everwas import InvalidInput, Judge, Unavailable
from everwas_vectors.torch_models import DEFAULT_RERANKER as ANOTHER_MODEL
from everwas_vectors.torch_models import LazyModel

HELD_OUT = Path(__file__).parents[2] / "training" / "judge" / "held-out.tsv"
MOVE = ("Alice lives in Berlin.", "Alice moved to Lisbon.")
LONG = ("The crew reefed the mainsail as the storm came. " * 15, "Knead the dough and let it rise overnight. " * 15)


@pytest.fixture(scope="module")
def judge():
    return TrainedJudge()


def judged(judge, label):
    """The probabilities for 20 held-out pairs with that label, spread over the file."""
    rows = [line.split("\t") for line in HELD_OUT.read_text(encoding="utf-8").splitlines()]
    pairs = [(older, newer) for given, older, newer in rows if given == label]
    return np.array(judge.compare(pairs[:: len(pairs) // 20][:20]))


def test_most_updates_replace(judge):
    rows = judged(judge, "replaces")
    assert isinstance(judge, Judge)
    assert rows.shape == (20, 3)
    assert rows.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert (rows[:, 0] > 0.9).sum() >= 16


def test_most_duplicates_are_found(judge):
    assert (judged(judge, "duplicate").argmax(axis=1) == 1).sum() >= 17


def test_true_facts_are_kept(judge):
    assert (judged(judge, "coexists")[:, :2] > 0.9).sum() <= 1


def test_batch_mates_change_nothing(judge):
    assert judge.compare([LONG, MOVE, ("", "half an emoji \ud83d")])[1] == pytest.approx(
        judge.compare([MOVE])[0], abs=1e-4
    )


def test_results_are_those_of_the_plain_cross_encoder(judge):
    with LazyModel("CrossEncoder", BASE_MODEL, "").use() as plain:
        model.merge_adapter(model.SHIPPED_ADAPTER, plain.model)
        for pair in (MOVE, (LONG[0], "It was calm."), LONG):
            expected = plain.predict([pair], apply_softmax=True, show_progress_bar=False)[0]
            assert np.log(judge.compare([pair])[0]) == pytest.approx(np.log(expected), abs=1e-3)


def test_no_pairs_load_the_model(judge, tmp_path):
    assert judge.compare([]) == []
    with pytest.raises(Unavailable, match="EVERWAS_JUDGE_BASE_MODEL"):
        TrainedJudge(str(tmp_path)).compare([])


def test_another_base_model_is_refused():
    with pytest.raises(InvalidInput, match="EVERWAS_JUDGE_BASE_MODEL"):
        TrainedJudge(ANOTHER_MODEL).compare([MOVE])
