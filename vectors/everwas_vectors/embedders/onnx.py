"""The default embedder: a sentence-transformers model exported to ONNX, which needs no PyTorch."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from everwas._errors import InvalidInput
from everwas_vectors.hub import ModelFiles
from everwas_vectors.text import well_formed

# ONNX Runtime reports usage to its makers unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime  # type: ignore[import-untyped]

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
WINDOW = 256
_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")


class OnnxEmbedder:
    """Embeds the first 256 tokens of each text as a vector of length 1.

    Making one loads the model, and fetches it first if it is neither a folder nor cached.
    """

    def __init__(self, model: str | None = None) -> None:
        self._model = model or DEFAULT_MODEL
        files = ModelFiles(self._model)
        weights, tokenizer = files.require(*_WEIGHTS), files.require("tokenizer.json")
        # The default is known to have no pooling file, and asking for one would need the network.
        pooling = None if self._model == DEFAULT_MODEL else files.find("1_Pooling/config.json")
        try:
            self._tokenizer = _tokenizer(tokenizer)
            self._session = _session(weights)
            self._first_token = pooling is not None and _pools_first_token(pooling)
        except Exception as error:
            raise InvalidInput(
                f"The embedding model {self._model!r} cannot be loaded from {weights.parent}: {error}"
            ) from error
        self._inputs = [given.name for given in self._session.get_inputs()]

    @property
    def name(self) -> str:
        return f"onnx:{self._model}"

    def embed(self, texts: Sequence[str], *, query: bool = False) -> list[list[float]]:
        # One text a run. An int8 model scales its activations over the whole batch, so batch mates would
        # move a vector (to cosine 0.98), and on a CPU a batch is no faster. Runs from other threads go on
        # side by side, so a query never queues.
        return [self._embed(text) for text in texts]

    def _embed(self, text: str) -> list[float]:
        ids = np.array([self._tokenizer.encode(well_formed(text)).ids], dtype=np.int64)
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output = self._session.run(None, {name: known[name] for name in self._inputs})[0][0]
        tokens = np.atleast_2d(output)
        pooled = tokens[0] if self._first_token else tokens.mean(axis=0)
        vector: list[float] = (pooled / np.linalg.norm(pooled)).tolist()
        return vector


def _tokenizer(path: Path) -> Tokenizer:
    tokenizer: Tokenizer = Tokenizer.from_file(str(path))
    tokenizer.enable_truncation(WINDOW)
    tokenizer.no_padding()
    return tokenizer


def _session(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # The caller's thread does the work, so there is no pool to spin beside Neo4j and spaCy.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def _pools_first_token(path: Path) -> bool:
    config = json.loads(path.read_bytes())
    return bool(config.get("pooling_mode_cls_token") or config.get("pooling_mode") == "cls")
