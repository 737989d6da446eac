"""The judge's network in PyTorch: an inference model with low-rank adapters (LoRA) on its upper layers."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from everwas_vectors.hub import ModelFiles
from everwas_vectors.trained.architectures import DISTANCES, FARTHEST, HEADS
from everwas_vectors.trained.conversion import WORDS, fingerprint, load_base
from everwas_vectors.trained.judge import MARKS
from everwas_vectors.trained.network import DEBERTA
from training.encoder import Example

LAYERS = 12
FIRST_ADAPTED = LAYERS // 2
RANK = 16


def _distances(length: int) -> tuple[Any, Any]:
    """The rows of the table of distances that occur among so many tokens, and each pair's place among those."""
    places = np.arange(length)
    return np.arange(1 - length, length).clip(-FARTHEST, FARTHEST) + 2 * FARTHEST, places[:, None] - places + length - 1


class Deberta:
    """Computes what `architectures.build_deberta` does, for a batch."""

    untrained: Sequence[str] = ("marks",)

    def __init__(self) -> None:
        torch.manual_seed(0)
        torch.set_num_threads(1)
        files = ModelFiles(DEBERTA.model, DEBERTA.setting)
        self._tokenizer = Tokenizer.from_file(str(files.find("tokenizer.json")))
        base = load_base(files.find("model.safetensors"))
        self._fingerprint = fingerprint(base)
        self._words = torch.from_numpy(base.pop(WORDS))
        self._base = {name: torch.from_numpy(array.astype(np.float32)) for name, array in base.items()}
        # Contradiction, entailment and neither are where "replaces", "duplicate" and "coexists" start from.
        self.weights = {f"head.{part}": self._base[f"classifier.{part}"][[2, 0, 1]] for part in ("weight", "bias")}
        self.weights["marks"] = torch.zeros(MARKS, self._words.shape[1])
        adapted = ("pooler.", *(f"encoder.layer.{number}." for number in range(FIRST_ADAPTED, LAYERS)))
        for name, matrix in self._base.items():
            if name.startswith(adapted) and matrix.ndim == 2:
                outputs, inputs = matrix.shape
                self.weights[f"{name}.down"] = 2 * torch.randn(RANK, inputs) / inputs**0.5
                self.weights[f"{name}.up"] = torch.zeros(outputs, RANK)
        for each in self.weights.values():
            each.requires_grad_()

    def tokenize(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        encoding = self._tokenizer.encode(text, add_special_tokens=False)
        return encoding.ids, encoding.offsets

    def __call__(self, batch: Sequence[Example]) -> torch.Tensor:
        ids = pad_sequence([torch.tensor(each.ids) for each in batch], batch_first=True)
        marks = pad_sequence([torch.tensor(each.marks) for each in batch], batch_first=True)
        padding = -1e4 * (ids == 0)[:, None, None, :]
        rows, between = map(torch.from_numpy, _distances(ids.shape[1]))
        between = between.expand(len(batch), HEADS, -1, -1)
        relative = self._normalise("encoder", self._base[DISTANCES][rows])
        hidden = self._normalise("embeddings", self._words[ids].float())
        for number in range(LAYERS):
            layer = f"encoder.layer.{number}"
            if number == FIRST_ADAPTED:
                hidden = hidden + functional.embedding(marks, self.weights["marks"])
            query, key, value = (self._heads(layer, part, hidden) for part in ("query", "key", "value"))
            to_places = (query @ self._heads(layer, "key", relative).mT).gather(-1, between)
            from_places = (key @ self._heads(layer, "query", relative).mT).gather(-1, between.mT).mT
            scores = (query @ key.mT + to_places + from_places) / (3 * query.shape[-1]) ** 0.5 + padding
            attended = (scores.softmax(-1) @ value).transpose(1, 2).flatten(2)
            if number == LAYERS - 1:
                hidden, attended = hidden[:, :1], attended[:, :1]
            output = self._linear(f"{layer}.attention.output.dense", attended)
            hidden = self._normalise(f"{layer}.attention.output", hidden + output)
            inner = functional.gelu(self._linear(f"{layer}.intermediate.dense", hidden))
            hidden = self._normalise(f"{layer}.output", hidden + self._linear(f"{layer}.output.dense", inner))
        pooled = functional.gelu(self._linear("pooler.dense", hidden))
        return functional.linear(pooled, self.weights["head.weight"], self.weights["head.bias"])

    def set_weights(self, weights: Mapping[str, Any]) -> None:
        for name, each in self.weights.items():
            each.data.copy_(torch.as_tensor(weights[name]))

    def load_difference(self, path: Path) -> None:
        self.set_weights(np.load(path))

    def save_difference(self, path: Path) -> None:
        arrays: dict[str, Any] = {name: each.detach().half().numpy() for name, each in self.weights.items()}
        np.savez_compressed(path, base=self._fingerprint, **arrays)

    def _heads(self, layer: str, part: str, vectors: torch.Tensor) -> torch.Tensor:
        projected = self._linear(f"{layer}.attention.self.{part}_proj", vectors)
        return projected.unflatten(-1, (HEADS, -1)).transpose(-3, -2)

    def _linear(self, layer: str, vectors: torch.Tensor) -> torch.Tensor:
        name = f"{layer}.weight"
        output = functional.linear(vectors, self._base[name], self._base[f"{layer}.bias"])
        if f"{name}.up" not in self.weights:
            return output
        return output + vectors @ self.weights[f"{name}.down"].T @ self.weights[f"{name}.up"].T

    def _normalise(self, layer: str, vectors: torch.Tensor) -> torch.Tensor:
        scale, bias = (self._base[f"{layer}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return functional.layer_norm(vectors, scale.shape, scale, bias, 1e-7)
