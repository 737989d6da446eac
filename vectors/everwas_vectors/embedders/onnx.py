"""The default embedder: a sentence-transformers model exported to ONNX, which needs no PyTorch."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from everwas.errors import EverwasError, InvalidInput, Unavailable
from everwas.vector_index import Vectors
from everwas_vectors.hub import ModelFiles, well_formed

# ONNX Runtime reports usage to its makers unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime  # type: ignore[import-untyped]

log = logging.getLogger(__name__)

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
WINDOW = 256
_WEIGHT_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_POOLED_OUTPUT = "sentence_embedding"
"""The output of an export that holds its own pooling and layers."""

Layer = Callable[[Vectors], Vectors]

_POOLINGS: dict[str, Layer] = {
    "mean": lambda tokens: tokens.mean(axis=0),
    "max": lambda tokens: tokens.max(axis=0),
    "cls": lambda tokens: tokens[0],
    "lasttoken": lambda tokens: tokens[-1],
}
_ACTIVATIONS: dict[str, Layer] = {"Identity": lambda vector: vector, "Tanh": np.tanh}


@dataclass
class _Pipeline:
    """What sentence-transformers does around the network."""

    pooling: Layer = _POOLINGS["mean"]
    layers: list[Layer] = field(default_factory=list)
    window: int = WINDOW
    lower_case: bool = False
    query_prompt: str = ""
    document_prompt: str = ""


class OnnxEmbedder:
    """Embeds the start of each text, as much as the model's window holds, as a vector of length 1.

    Making one loads the model, and fetches it first if it is neither a folder nor cached.
    """

    def __init__(self, model: str | None = None) -> None:
        self._model = model or DEFAULT_MODEL
        files = ModelFiles(self._model, "EVERWAS_EMBEDDER_MODEL")
        try:
            self._session = open_session(_required_file(files, *_WEIGHT_FILES))
            self._pipeline = _read_pipeline(files)
            self._tokenizer = _load_tokenizer(_required_file(files, "tokenizer.json"), self._pipeline.window)
        except EverwasError:
            raise
        except Exception as error:
            raise InvalidInput(
                f"The embedding model {self._model!r} cannot be loaded from {files.folder}: {error}. "
                "Choose another ONNX export, or set EVERWAS_EMBEDDER=sentence-transformers."
            ) from error
        self._inputs = [input.name for input in self._session.get_inputs()]
        outputs = [output.name for output in self._session.get_outputs()]
        self._output = _POOLED_OUTPUT if _POOLED_OUTPUT in outputs else outputs[0]

    @property
    def name(self) -> str:
        # Vectors that were made without the prompts must not be compared with these.
        prompted = self._pipeline.query_prompt or self._pipeline.document_prompt
        return f"onnx:{self._model}{'+prompts' if prompted else ''}"

    def embed(self, texts: Sequence[str], *, query: bool = False) -> list[list[float]]:
        # One text a run. An int8 model scales its activations over the whole batch, so batch mates would
        # move a vector (to cosine 0.98), and on a CPU a batch is no faster. Runs from other threads go on
        # side by side, so a query never queues.
        prompt = self._pipeline.query_prompt if query else self._pipeline.document_prompt
        return [self._embed(well_formed(prompt + text)) for text in texts]

    def _embed(self, text: str) -> list[float]:
        if self._pipeline.lower_case:
            text = text.lower()
        ids = np.array([self._tokenizer.encode(text).ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output = self._session.run([self._output], {name: inputs[name] for name in self._inputs})[0][0]
        if self._output != _POOLED_OUTPUT:
            output = self._pipeline.pooling(np.atleast_2d(output))
            for layer in self._pipeline.layers:
                output = layer(output)
        vector: list[float] = _normalised(output).tolist()
        return vector


def _required_file(files: ModelFiles, *names: str) -> Path:
    if found := files.find(*names):
        return found
    raise ValueError(f"it has no {' or '.join(names)}")


def _load_tokenizer(path: Path, window: int) -> Tokenizer:
    tokenizer: Tokenizer = Tokenizer.from_file(str(path))
    tokenizer.enable_truncation(window)
    tokenizer.no_padding()
    return tokenizer


def open_session(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # The caller's thread does the work, so there is no pool to spin beside Neo4j and spaCy.
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def _read_pipeline(files: ModelFiles) -> _Pipeline:
    """Read the model's sentence-transformers files. Raises `ValueError` for a step that cannot be taken here."""
    if files.pinned:
        return _Pipeline()
    pooling = files.read("1_Pooling/config.json")
    pipeline = _Pipeline(_pooling_layer(pooling))
    try:
        modules = files.modules()
        general = files.read("config_sentence_transformers.json")
        transformer = files.read("sentence_bert_config.json")
        pipeline.window = transformer.get("max_seq_length") or (_longest_input(files) if modules else WINDOW)
    except Unavailable as error:
        # An earlier release cached the pooling alone, and what it indexed must stay searchable with no network.
        if pooling:
            log.warning("Embedding without any prompts or layers that the model may have. %s", error)
        return pipeline
    pipeline.lower_case = bool(transformer.get("do_lower_case"))
    prompts = general.get("prompts") or {}
    default = prompts.get(general.get("default_prompt_name"), "")
    document_prompts = [prompts[name] for name in ("document", "passage", "corpus") if name in prompts]
    pipeline.query_prompt = prompts.get("query", default)
    pipeline.document_prompt = document_prompts[0] if document_prompts else default
    if any(prompts.values()) and not pooling.get("include_prompt", True):
        raise ValueError("it leaves its prompts out of its pooling")
    pipeline.layers = _layers_after_pooling(files, modules)
    return pipeline


def _layers_after_pooling(files: ModelFiles, modules: Sequence[tuple[str, Path]]) -> list[Layer]:
    layers = []
    for kind, folder in modules:
        if kind == "Dense":
            layers.append(_dense_layer(files, folder))
        elif kind == "Normalize":
            layers.append(_normalised)
        elif (kind, folder.name) not in (("Transformer", ""), ("Pooling", "1_Pooling")):
            raise ValueError(f"it has a {kind} layer in {folder}")
    return layers


def _longest_input(files: ModelFiles) -> int:
    limits = [
        files.read("tokenizer_config.json").get("model_max_length"),
        files.read("config.json").get("max_position_embeddings"),
    ]
    # A tokenizer with no limit gives 1e30.
    return min((int(limit) for limit in limits if limit and limit < 1e9), default=WINDOW)


def _pooling_layer(config: dict[str, Any]) -> Layer:
    # A configuration names its modes either in `pooling_mode`, or by flags such as `pooling_mode_mean_tokens`.
    flagged = [name.removeprefix("pooling_mode_") for name, on in config.items() if "_mode_" in name and on]
    mode = config.get("pooling_mode") or [name.removesuffix("_tokens").removesuffix("_token") for name in flagged]
    name = mode if isinstance(mode, str) else " and ".join(mode) or "mean"
    if name not in _POOLINGS:
        raise ValueError(f"it pools by {name}")
    return _POOLINGS[name]


def _dense_layer(files: ModelFiles, folder: Path) -> Layer:
    config = files.read((folder / "config.json").as_posix())
    weights = load_file(_required_file(files, (folder / "model.safetensors").as_posix()))
    activation = _ACTIVATIONS.get(config["activation_function"].rpartition(".")[2])
    if activation is None or config.get("use_residual") or weights.keys() - {"linear.weight", "linear.bias"}:
        raise ValueError(f"its layer {folder} is more than a linear one with tanh")
    return lambda vector: activation(weights["linear.weight"] @ vector + weights.get("linear.bias", 0))


def _normalised(vector: Vectors) -> Vectors:
    return vector / np.linalg.norm(vector)
