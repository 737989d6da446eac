"""The two kinds of encoder as int8 ONNX graphs. Each takes one text's word vectors, and gives scores for its tokens."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

Weights = Mapping[str, NDArray[Any]]

POSITIONS = "embeddings.position_embeddings.weight"
DISTANCES = "encoder.rel_embeddings.weight"
HEADS = 12
FARTHEST = 128
"""DeBERTa tells distances apart exactly up to here. Longer ones count as this."""
_LARGEST_WEIGHT = 64
"""With all eight bits, sums overflow on CPUs that lack VNNI."""
_FIRST_POSITION = 2
"""XLM-RoBERTa keeps the first two for padding."""


class _Graph:
    """Writes a graph in ONNX's text syntax. Each method returns the name of its result."""

    def __init__(self, weights: Weights, epsilon: float) -> None:
        self._weights = weights
        self._epsilon = epsilon
        self._arrays: dict[str, NDArray[Any]] = {}
        self._lines: list[str] = []
        self._scaled: dict[str, tuple[str, str]] = {}

    def step(self, operation: str, *inputs: str | NDArray[Any]) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self._lines.append(f"step{len(self._lines)} = {operation} ({', '.join(names)})")
        return f"step{len(self._lines) - 1}"

    def linear(self, layer: str, vectors: str) -> str:
        """In int8. Each token is scaled by itself first, or the few with huge values would drown the others."""
        matrix = self._weights[f"{layer}.weight"].T
        if layer.startswith(("head", "pooler")):
            return self.step("Add", self.step("MatMul", vectors, matrix), self._weights[f"{layer}.bias"])
        if vectors not in self._scaled:
            largest = self.step("ReduceMax", self.step("Abs", vectors), np.array([-1]))
            largest = self.step("Add", largest, np.array(1e-6, np.float32))
            self._scaled[vectors] = self.step("Div", vectors, largest), largest
        scaled, largest = self._scaled[vectors]
        steps = np.abs(matrix).max(axis=0) / _LARGEST_WEIGHT
        rounded = np.round(matrix / steps).astype(np.int8)
        product = self.step("com.microsoft.DynamicQuantizeMatMul", scaled, rounded, steps)
        return self.step("Add", self.step("Mul", product, largest), self._weights[f"{layer}.bias"])

    def normalised(self, layer: str, vectors: str) -> str:
        parts = (self._weights[f"{layer}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return self.step(f"LayerNormalization <epsilon = {self._epsilon}>", vectors, *parts)

    def after_attention(self, layer: str, hidden: str, attended: str) -> str:
        output = self.linear(f"{layer}.attention.output.dense", attended)
        hidden = self.normalised(f"{layer}.attention.output", self.step("Add", output, hidden))
        inner = self.step("Gelu", self.linear(f"{layer}.intermediate.dense", hidden))
        output = self.linear(f"{layer}.output.dense", inner)
        return self.normalised(f"{layer}.output", self.step("Add", output, hidden))

    def model(self, scores: str) -> onnx.ModelProto:
        outputs, width = self._weights["head.weight"].shape
        model = onnx.parser.parse_model(f"""
            <ir_version: 11, opset_import: ["": 23, "com.microsoft": 1]>
            encoder (float[1, N, {width}] words, int64[N] places, int64[N] marks) => (float[1, M, {outputs}] {scores})
            {{ {" ".join(self._lines)} }}
        """)
        model.graph.initializer.extend(onnx.numpy_helper.from_array(each, name) for name, each in self._arrays.items())
        return model

    def _constant(self, array: NDArray[Any]) -> str:
        name = f"weights{len(self._arrays)}"
        self._arrays[name] = array
        return name


def layers_of(weights: Mapping[str, Any]) -> list[str]:
    count = sum(name.endswith("intermediate.dense.weight") for name in weights)
    return [f"encoder.layer.{number}" for number in range(count)]


def build_bert(weights: Weights) -> onnx.ModelProto:
    """A BERT encoder in which a token's mark takes the place of its type, with a linear head on every token."""
    graph = _Graph(weights, 1e-12)
    placed = graph.step("Add", "words", graph.step("Gather", weights[POSITIONS][_FIRST_POSITION:], "places"))
    hidden = graph.normalised("embeddings", graph.step("Add", placed, graph.step("Gather", weights["marks"], "marks")))
    for layer in layers_of(weights):
        inputs = [graph.linear(f"{layer}.attention.self.{part}", hidden) for part in ("query", "key", "value")]
        attended = graph.step(f"Attention <q_num_heads = {HEADS}, kv_num_heads = {HEADS}>", *inputs)
        hidden = graph.after_attention(layer, hidden, attended)
    return graph.model(graph.linear("head", hidden))


def build_deberta(weights: Weights) -> onnx.ModelProto:
    """A DeBERTa-v3 classifier, which scores only the first token. The marks are added half way up."""
    graph = _Graph(weights, 1e-7)
    step = graph.step
    width = weights["head.weight"].shape[1]
    middle = len(weights[DISTANCES]) // 2
    distances = weights[DISTANCES][middle - FARTHEST : middle + FARTHEST + 1]
    distances = (distances - distances.mean(1, keepdims=True)) / np.sqrt(distances.var(1, keepdims=True) + 1e-7)
    distances = distances * weights["encoder.LayerNorm.weight"] + weights["encoder.LayerNorm.bias"]

    # Of n tokens, only 2n - 1 distances occur. `between` has each pair's place among those.
    last = step("ReduceMax <keepdims = 0>", "places")
    rows = step("Range", step("Neg", last), step("Add", last, np.array(1)), np.array(1))
    rows = step("Clip", step("Add", rows, np.array(FARTHEST)), np.array(0), np.array(2 * FARTHEST))
    between = step("Add", step("Sub", step("Unsqueeze", "places", np.array([1])), "places"), last)
    between = step("Expand", between, np.array([1, HEADS, 1, 1]))
    turned = "Transpose <perm = [0, 1, 3, 2]>"
    back = step(turned, between)

    def by_distance(vectors: str, projection: str, places: str) -> str:
        projected = distances @ weights[f"{projection}.weight"].T + weights[f"{projection}.bias"]
        by_head = step("Gather <axis = 2>", projected.reshape(len(distances), HEADS, -1).transpose(1, 2, 0), rows)
        return step("GatherElements <axis = 3>", step("MatMul", vectors, by_head), places)

    def swap_heads(vectors: str) -> str:
        return step("Transpose <perm = [0, 2, 1, 3]>", vectors)

    hidden = graph.normalised("embeddings", "words")
    layers = layers_of(weights)
    for layer in layers:
        if layer == layers[len(layers) // 2]:
            hidden = step("Add", hidden, step("Gather", weights["marks"], "marks"))
        names = [f"{layer}.attention.self.{part}_proj" for part in ("query", "key", "value")]
        shape = np.array([1, -1, HEADS, width // HEADS])
        query, key, value = (swap_heads(step("Reshape", graph.linear(name, hidden), shape)) for name in names)
        scores = step(
            "Sum",
            step("MatMul", query, step(turned, key)),
            by_distance(query, names[1], between),
            step(turned, by_distance(key, names[0], back)),
        )
        odds = step("Softmax", step("Mul", scores, np.array((3 * width / HEADS) ** -0.5, np.float32)))
        attended = step("Reshape", swap_heads(step("MatMul", odds, value)), np.array([1, -1, width]))
        if layer == layers[-1]:
            hidden, attended = (step("Gather <axis = 1>", each, np.array([0])) for each in (hidden, attended))
        hidden = graph.after_attention(layer, hidden, attended)
    return graph.model(graph.linear("head", step("Gelu", graph.linear("pooler.dense", hidden))))
