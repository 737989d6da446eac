"""Makes an int8 ONNX model of a base encoder and the trained difference from it, without PyTorch.

It runs as a program, so that the memory it takes is given back: `conversion.py BASE DIFFERENCE MODEL WORDS`.

A difference is an `.npz` file. `head.*` and `marks` are whole arrays. Every other array is added to the base's of
the same name, after it is multiplied by `NAME.scale`. `base` is the fingerprint of the base that it fits.
"""

import hashlib
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  It teaches NumPy the bfloat16 of the base's weights.
import numpy as np
import onnx
from numpy.typing import NDArray
from onnxruntime.quantization import quantize_dynamic  # type: ignore[import-untyped]
from safetensors.numpy import load_file

Weights = Mapping[str, NDArray[Any]]

WORDS = "embeddings.word_embeddings.weight"
POSITIONS = "embeddings.position_embeddings.weight"
HEADS = 12
_FIRST_POSITION = 2
"""XLM-RoBERTa keeps the first two for padding."""


def fingerprint(base: Weights) -> str:
    """Tells one base model from another, by a layer that any fine-tuning changes."""
    layer = base.get("encoder.layer.0.output.dense.weight", np.empty(0))
    return hashlib.sha256(layer.astype(np.float32).tobytes()).hexdigest()


def load_base(path: Path) -> dict[str, NDArray[Any]]:
    return {name.removeprefix("deberta."): array for name, array in load_file(path).items()}


def add_difference(base: Weights, difference: Weights) -> dict[str, NDArray[np.float32]]:
    """The trained weights, apart from the words', which training leaves alone."""
    weights = {name: array.astype(np.float32) for name, array in base.items() if name != WORDS}
    for name in difference.keys() - {"base"}:
        if name in weights:
            weights[name] += difference[name] * difference[f"{name}.scale"]
        elif not name.endswith(".scale"):
            weights[name] = difference[name].astype(np.float32)
    return weights


def build_model(weights: Weights) -> onnx.ModelProto:
    """A BERT encoder with a linear head, from one text's word vectors and marks to scores for each of its tokens."""
    arrays = {"positions": weights[POSITIONS][_FIRST_POSITION:], "mark_vectors": weights["marks"]}
    lines = []

    def step(operation: str) -> str:
        lines.append(f"step{len(lines)} = {operation}")
        return f"step{len(lines) - 1}"

    def constant(array: NDArray[Any]) -> str:
        name = f"weights{len(arrays)}"
        arrays[name] = array
        return name

    def linear(layer: str, vectors: str) -> str:
        product = step(f"MatMul({vectors}, {constant(weights[f'{layer}.weight'].T)})")
        return step(f"Add({product}, {constant(weights[f'{layer}.bias'])})")

    def normalised_sum(layer: str, one: str, other: str) -> str:
        scale, bias = (constant(weights[f"{layer}.LayerNorm.{part}"]) for part in ("weight", "bias"))
        return step(f"LayerNormalization <epsilon = 1e-12> ({step(f'Add({one}, {other})')}, {scale}, {bias})")

    placed = step(f"Add(words, {step('Gather(positions, places)')})")
    hidden = normalised_sum("embeddings", placed, step("Gather(mark_vectors, marks)"))
    for number in range(sum(name.endswith("query.weight") for name in weights)):
        layer = f"encoder.layer.{number}"
        inputs = ", ".join(linear(f"{layer}.attention.self.{part}", hidden) for part in ("query", "key", "value"))
        attended = step(f"Attention <q_num_heads = {HEADS}, kv_num_heads = {HEADS}> ({inputs})")
        output = linear(f"{layer}.attention.output.dense", attended)
        hidden = normalised_sum(f"{layer}.attention.output", output, hidden)
        inner = step(f"Gelu({linear(f'{layer}.intermediate.dense', hidden)})")
        hidden = normalised_sum(f"{layer}.output", linear(f"{layer}.output.dense", inner), hidden)
    scores = linear("head", hidden)

    outputs, width = weights["head.weight"].shape
    model = onnx.parser.parse_model(f"""
        <ir_version: 11, opset_import: ["": 23]>
        encoder (float[1, N, {width}] words, int64[1, N] places, int64[1, N] marks) => (float[1, N, {outputs}] {scores})
        {{ {" ".join(lines)} }}
    """)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in arrays.items())
    return model


def convert(base_file: Path, difference_file: Path, model_file: Path, words_file: Path) -> None:
    """Write the model, and the base's word vectors. Each appears whole or not at all."""
    base = load_base(base_file)
    difference = np.load(difference_file)
    if str(difference["base"]) != fingerprint(base):
        sys.exit("it is not the model that was trained on")
    model = build_model(add_difference(base, difference))
    with tempfile.TemporaryDirectory(dir=model_file.parent) as name:
        folder = Path(name)
        np.save(folder / "words.npy", base[WORDS].astype(np.float16))
        (folder / "words.npy").replace(words_file)
        onnx.save(model, folder / "float.onnx")
        # With all eight bits, sums overflow on CPUs that lack VNNI.
        quantize_dynamic(folder / "float.onnx", folder / "int8.onnx", ["MatMul"], per_channel=True, reduce_range=True)
        (folder / "int8.onnx").replace(model_file)


if __name__ == "__main__":
    convert(*map(Path, sys.argv[1:]))
