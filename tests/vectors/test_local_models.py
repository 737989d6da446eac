import json
import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from huggingface_hub import constants

from everwas import Embedder, InvalidInput, Reranker, Unavailable
from everwas_vectors.embedders.onnx import DEFAULT_MODEL, OnnxEmbedder
from everwas_vectors.hub import PINNED, ModelFiles
from everwas_vectors.torch_models import DEFAULT_RERANKER as RERANKER
from everwas_vectors.torch_models import CrossEncoderReranker, SentenceTransformerEmbedder
from everwas_vectors.trained.network import DEBERTA, GRANITE

ORIGINAL = "sentence-transformers/all-MiniLM-L6-v2"
BAKING = "Knead the dough, let it rise overnight and bake it in a very hot oven. "
SAILING = "The crew reefed the mainsail as the storm drove the yacht towards the rocks. "
TEXTS = [
    "The billing-api service moved to port 9090 in February.",
    "Die Straßenbahn nach Köln fährt wegen Bauarbeiten erst übermorgen wieder.",
    "def retry(call, times=3):\n    return call()  # src/auth, C++, QX310 😀",
    # Its subject changes after 128 tokens and again after 256, so a window of another size would show.
    BAKING * 7 + SAILING * 8 + "Interest rates and inflation worry the central bank. " * 40,
    "Der Vertrag verlängert sich um ein Jahr, wenn er nicht fristgerecht gekündigt wird. " * 30,
]


@pytest.fixture(scope="module")
def onnx():
    return OnnxEmbedder()


@pytest.fixture(scope="module")
def original():
    return SentenceTransformerEmbedder(ORIGINAL)


@pytest.fixture
def copy(onnx, tmp_path):
    """A folder that holds the default model."""
    files = ModelFiles(DEFAULT_MODEL, "")
    (tmp_path / "model.onnx").symlink_to(files.find("onnx/model_quantized.onnx"))
    (tmp_path / "tokenizer.json").symlink_to(files.find("tokenizer.json"))
    return tmp_path


@pytest.fixture
def cache_with(onnx, original, tmp_path, monkeypatch):
    """Switches to a cache of its own, with only these files of a model, as another program would leave them."""

    def cache_with(model, *names, commit=None):
        whole = ModelFiles(model, "").folder
        repository = tmp_path / "hub" / whole.parents[1].name
        for name in names:
            link = repository / "snapshots" / (commit or whole.name) / name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to((whole / name).resolve())
        (repository / "refs").mkdir()
        (repository / "refs/main").write_text(commit or whole.name)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        return repository

    return cache_with


def run(script, **environment):
    return subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=True,
    )


def test_the_default_matches_sentence_transformers(onnx, original):
    ours = np.array(onnx.embed(TEXTS))
    theirs = np.array(original.embed(TEXTS))
    assert np.linalg.norm([*ours, *theirs], axis=1) == pytest.approx(1, abs=1e-5)
    assert (ours * theirs).sum(axis=1).min() > 0.97


def test_a_vector_does_not_depend_on_its_batch_mates(onnx):
    assert onnx.embed(TEXTS) == [onnx.embed([text], query=True)[0] for text in TEXTS]


def test_any_text_can_be_embedded(onnx, original):
    for embedder in (onnx, original):
        assert isinstance(embedder, Embedder)
        assert embedder.embed([]) == []
        vectors = np.array(embedder.embed(["", " \n", "\x00", "half \ud83d", "x" * 100_000]))
        assert vectors.shape == (5, 384)
        assert np.isfinite(vectors).all()


def test_a_model_can_come_from_a_folder_and_choose_its_pooling(onnx, copy):
    from_folder = OnnxEmbedder(str(copy))
    assert from_folder.embed(TEXTS[:1]) == onnx.embed(TEXTS[:1])
    assert from_folder.name != onnx.name
    (copy / "1_Pooling").mkdir()
    (copy / "1_Pooling/config.json").write_text(json.dumps({"pooling_mode_cls_token": True}))
    assert OnnxEmbedder(str(copy)).embed(TEXTS[:1]) != onnx.embed(TEXTS[:1])


def test_an_unusable_onnx_model_is_named(copy):
    with pytest.raises(InvalidInput, match="neither a folder nor"):
        OnnxEmbedder(str(copy / "absent"))
    (copy / "model.onnx").unlink()
    with pytest.raises(InvalidInput, match=r"has no .*model\.onnx"):
        OnnxEmbedder(str(copy))
    (copy / "model.onnx").write_text("not a model")
    with pytest.raises(InvalidInput, match="cannot be loaded"):
        OnnxEmbedder(str(copy))


def test_once_cached_the_default_needs_no_network_and_nothing_imports_torch(onnx, dead_url):
    script = """
import sys
from everwas_vectors.embedders.onnx import OnnxEmbedder
from everwas_vectors.torch_models import SentenceTransformerEmbedder
from everwas_vectors.torch_models import CrossEncoderReranker
SentenceTransformerEmbedder("any").name, CrossEncoderReranker()
print(len(OnnxEmbedder().embed(["a"])[0]), {"torch", "transformers"} & set(sys.modules))
"""
    assert run(script, HF_ENDPOINT=dead_url).stdout == "384 set()\n"


def test_with_no_network_and_no_cache_there_is_one_sentence(dead_url, tmp_path):
    script = """
from everwas import Unavailable
from everwas_vectors.embedders.onnx import OnnxEmbedder
try:
    OnnxEmbedder()
except Unavailable as error:
    print(error)
"""
    shown = run(script, HF_ENDPOINT=dead_url, HF_HUB_CACHE=str(tmp_path))
    assert "connect to the network" in shown.stdout
    assert (shown.stdout + shown.stderr).count("\n") == 1


def test_a_models_prompts_are_used(original, tmp_path):
    from sentence_transformers import SentenceTransformer

    plain = original.embed(["query: tides", "passage: tides"])
    prompts = {"query": "query: ", "document": "passage: "}
    SentenceTransformer(ORIGINAL, prompts=prompts, local_files_only=True).save(str(tmp_path), create_model_card=False)
    prompted = SentenceTransformerEmbedder(str(tmp_path))
    assert np.allclose(prompted.embed(["tides"], query=True) + prompted.embed(["tides"]), plain, atol=1e-5)


def test_an_onnx_export_gets_its_models_prompts_window_and_layers(original, copy, tmp_path_factory):
    import torch
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense, Pooling

    torch.manual_seed(0)
    transformer = SentenceTransformer(str(ModelFiles(ORIGINAL, "").folder))[0]
    prompts = {"query": "A question about sailing: ", "document": "A recipe for bread: "}
    model = SentenceTransformer(modules=[transformer, Pooling(384, "max"), Dense(384, 48)], prompts=prompts)
    model.max_seq_length = 100
    saved = tmp_path_factory.mktemp("saved")
    model.save(str(saved), create_model_card=False)
    shutil.copytree(saved, copy, ignore=shutil.ignore_patterns("tokenizer.json"), dirs_exist_ok=True)
    ours = OnnxEmbedder(str(copy))
    for query, encode in [(True, model.encode_query), (False, model.encode_document)]:
        theirs = encode(TEXTS, normalize_embeddings=True)
        assert (np.array(ours.embed(TEXTS, query=query)) * theirs).sum(axis=1).min() > 0.97
    assert ours.embed([BAKING * 7]) == ours.embed([BAKING * 7 + SAILING])
    assert ours.embed(TEXTS[:1]) != ours.embed(TEXTS[:1], query=True) and ours.name.endswith("+prompts")


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("modules.json", [{"path": "2_LSTM", "type": "sentence_transformers.models.LSTM"}], "LSTM layer"),
        ("1_Pooling/config.json", {"pooling_mode_weightedmean_tokens": True}, "pools by weightedmean"),
        ("1_Pooling/config.json", {"pooling_mode": ["cls", "max"]}, "pools by cls and max"),
    ],
)
def test_an_onnx_export_that_would_give_other_vectors_is_refused(copy, file, content, cause):
    (copy / file).parent.mkdir(exist_ok=True)
    (copy / file).write_text(json.dumps(content))
    with pytest.raises(InvalidInput, match=f"{cause}.*EVERWAS_EMBEDDER=sentence-transformers"):
        OnnxEmbedder(str(copy))


def test_part_of_a_model_in_the_cache_is_completed_and_never_loaded_as_it_is(original, cache_with, monkeypatch):
    expected = original.embed(TEXTS)
    cache_with(ORIGINAL, "config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(Unavailable, match=r"not whole in the cache.*connect to the network"):
        SentenceTransformerEmbedder(ORIGINAL).embed(TEXTS)
    for offline in (False, True):
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)
        assert np.allclose(SentenceTransformerEmbedder(ORIGINAL).embed(TEXTS), expected, atol=1e-5)


def test_a_cross_encoder_that_is_cached_without_its_tokenizer_gets_it(cache_with):
    expected = CrossEncoderReranker().score("Which port?", TEXTS[:2])
    cache_with(RERANKER, "config.json", "model.safetensors")
    assert CrossEncoderReranker().score("Which port?", TEXTS[:2]) == pytest.approx(expected)


def test_a_default_model_is_pinned_unless_the_only_copy_to_be_had_is_another(onnx, cache_with, monkeypatch):
    assert PINNED.keys() == {DEFAULT_MODEL, GRANITE.model, DEBERTA.model, RERANKER}
    cache_with(DEFAULT_MODEL, "onnx/model_quantized.onnx", "tokenizer.json", commit="a" * 40)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert OnnxEmbedder().embed(TEXTS[:1]) == onnx.embed(TEXTS[:1])
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    assert ModelFiles(DEFAULT_MODEL, "").folder.name == PINNED[DEFAULT_MODEL]
    assert ModelFiles(f"{DEFAULT_MODEL}@{'a' * 40}", "").folder.name == "a" * 40


def test_a_model_that_cannot_be_loaded_is_unavailable(tmp_path):
    with pytest.raises(Unavailable, match="EVERWAS_EMBEDDER_MODEL"):
        SentenceTransformerEmbedder(str(tmp_path / "absent")).embed(["a"])
    with pytest.raises(Unavailable, match="EVERWAS_RERANKER_MODEL"):
        CrossEncoderReranker(str(tmp_path / "absent")).score("a", ["b"])


def test_the_reranker_scores_the_answer_highest():
    reranker = CrossEncoderReranker()
    assert isinstance(reranker, Reranker)
    scores = reranker.score("Which port does billing-api use?", [BAKING * 200, TEXTS[0], "", "half \ud83d"])
    assert all(type(score) is float and 0 <= score <= 1 for score in scores)
    assert scores[1] > 0.5 > max(scores[0], *scores[2:])
    assert reranker.score("anything", []) == []
    assert b"torch" not in pickle.dumps(scores)


def test_an_embedders_results_leave_its_process_without_torch(original):
    assert b"torch" not in pickle.dumps(original.embed(["a"]))
