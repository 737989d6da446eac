import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from everwas import InvalidInput, Judge
from everwas_pipelines.verdicts import Assertion, decide_verdicts
from everwas_services.settings import load_settings
from everwas_vectors.hub import ModelFiles
from everwas_vectors.trained.conversion import WORDS
from everwas_vectors.trained.judge import TrainedJudge
from everwas_vectors.trained.network import DEBERTA, GRANITE, JUDGE, SCREEN, Network

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def judge():
    cache = load_settings().cache
    return TrainedJudge(Network(SCREEN, GRANITE, cache), Network(JUDGE, DEBERTA, cache))


@pytest.mark.parametrize(
    ("older", "newer", "expected"),
    [
        ("Alice lives in Berlin.", "Alice moved to Lisbon.", "replaces"),
        ("The proxy listens on port 4021.", "The proxy listens on port 4022.", "replaces"),
        ("Ann eats meat.", "Ann doesn't eat meat.", "replaces"),
        ("Ich wohne in Kiel.", "Ich bin nach Ulm gezogen.", "replaces"),
        ("Vivo en Soria.", "Me he mudado a Lugo.", "replaces"),
        ("J'habite à Dijon.", "J'ai déménagé à Brest.", "replaces"),
        ("Moro em Faro.", "Mudei-me para Braga.", "replaces"),
        ("我住在西安。", "我搬到青岛了。", "replaces"),
        ("I'm allergic to sesame.", "I have a sesame allergy.", "duplicate"),
        ("I speak Czech.", "I speak Danish.", "coexists"),
        ("Alice lives in Berlin.", "Bob moved to Lisbon.", "coexists"),
        ("I swam 2 km on Friday.", "I swam 3 km on Sunday.", "coexists"),
    ],
)
def test_the_judge_knows_plain_cases(judge, older, newer, expected):
    (row,) = judge.compare([(older, newer)])
    assert sum(row) == pytest.approx(1)
    assert ("replaces", "duplicate", "coexists")[np.argmax(row)] == expected


def test_a_chinese_clause_is_not_taken_for_a_swapped_name(judge):
    older, newer = (Assertion(text, "ana") for text in ("我不会游泳。", "游泳我不会。"))
    assert decide_verdicts([(older, newer)], judge)[0].relation == "duplicate"


def test_the_judge_takes_any_text(judge):
    assert isinstance(judge, Judge)
    assert np.array(judge.compare([("", "half an emoji \ud83d"), ("wind " * 5000, "\0")])).shape == (2, 3)


def test_another_base_model_is_refused(tmp_path):
    (tmp_path / "tokenizer.json").symlink_to(ModelFiles(GRANITE.model, "").find("tokenizer.json"))
    with pytest.raises(InvalidInput, match=r"no model\.safetensors.*EVERWAS_JUDGE_BASE_MODEL"):
        Network(JUDGE, DEBERTA, tmp_path / "cache", str(tmp_path))
    save_file({WORDS: np.zeros((2, 2), np.float32)}, tmp_path / "model.safetensors")
    with pytest.raises(InvalidInput, match="not the model that was trained on"):
        Network(JUDGE, DEBERTA, tmp_path / "cache", str(tmp_path))


def test_int8_without_pytorch_gives_what_training_computes():
    script = """
import sys
import numpy as np
from everwas_pipelines.verdicts import Assertion, decide_verdicts
from everwas_services.settings import load_settings
from everwas_vectors.trained.judge import MARKS, encode_pair
from everwas_vectors.trained.network import DEBERTA, GRANITE, JUDGE, SCREEN, Network

served = []
for difference, base in (SCREEN, GRANITE), (JUDGE, DEBERTA):
    network = Network(difference, base, load_settings().cache)
    first, second, marks = encode_pair("The kiln is in the shed.", "We moved the kiln to the garage.", network.tokenize)
    served.append((difference, base.join(first, second), marks, network.score(first, second, marks)[0]))
assert "torch" not in sys.modules

from training import encoder
from training.judge.deberta import Deberta
encoder.DROPOUT = 0
for trained, (difference, ids, marks, scores) in zip((encoder.Encoder(MARKS, 3), Deberta()), served):
    trained.load_difference(difference)
    print(np.abs(trained([encoder.Example(ids, marks, None)])[0, 0].detach().numpy() - scores).max())
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True)
    assert [float(gap) for gap in result.stdout.split()] == pytest.approx([0, 0], abs=0.5)
