"""Makes an int8 ONNX model of a base encoder and the trained difference from it, without PyTorch.

It runs as a program, so that the memory it takes is given back: `conversion.py BASE DIFFERENCE MODEL WORDS`.

A difference is an `.npz` file. `head.*` and `marks` are whole arrays. To the base's array NAME it adds either `NAME`
times `NAME.scale`, or the product of `NAME.up` and `NAME.down`. `base` is the fingerprint of the base that it fits.
"""

import hashlib
import sys
import tempfile
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  It teaches NumPy the bfloat16 of the base's weights.
import numpy as np
import onnx
from numpy.typing import NDArray
from safetensors.numpy import load_file

from everwas_vectors.trained.architectures import DISTANCES, Weights, build_bert, build_deberta

WORDS = "embeddings.word_embeddings.weight"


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
        elif name.endswith(".up"):
            adapted = name.removesuffix(".up")
            weights[adapted] += difference[name].astype(np.float32) @ difference[f"{adapted}.down"]
        elif not name.endswith((".scale", ".down")):
            weights[name] = difference[name].astype(np.float32)
    return weights


def convert(base_file: Path, difference_file: Path, model_file: Path, words_file: Path) -> None:
    """Write the model, and the base's word vectors. Each appears whole or not at all."""
    base = load_base(base_file)
    difference = np.load(difference_file)
    if str(difference["base"]) != fingerprint(base):
        sys.exit("it is not the model that was trained on")
    model = (build_deberta if DISTANCES in base else build_bert)(add_difference(base, difference))
    with tempfile.TemporaryDirectory(dir=model_file.parent) as name:
        folder = Path(name)
        np.save(folder / "words.npy", base[WORDS].astype(np.float16))
        (folder / "words.npy").replace(words_file)
        onnx.save(model, folder / "int8.onnx")
        (folder / "int8.onnx").replace(model_file)


if __name__ == "__main__":
    convert(*map(Path, sys.argv[1:]))
