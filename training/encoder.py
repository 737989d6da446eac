"""What training the reader and the judge share: the base encoder in PyTorch, the loop, and the file that ships."""

import argparse
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from random import Random
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from tokenizers import Tokenizer
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from everwas_vectors.hub import ModelFiles
from everwas_vectors.trained.architectures import HEADS, POSITIONS
from everwas_vectors.trained.conversion import WORDS, add_difference, fingerprint, load_base
from everwas_vectors.trained.network import GRANITE

DROPOUT = 0.1
SAVED_EVERY = 200
STEPS = 15
"""A weight's change is stored as one of this many steps up or down, which compresses to about half a byte."""


class Example(NamedTuple):
    ids: list[int]
    marks: list[int]
    target: Any


Loss = Callable[[torch.Tensor, Sequence[Example]], torch.Tensor]


class Trainable(Protocol):
    weights: dict[str, torch.Tensor]
    untrained: Sequence[str]
    """The weights that start from nothing, and so learn faster."""

    def __call__(self, batch: Sequence[Example]) -> torch.Tensor: ...
    def set_weights(self, weights: Mapping[str, Any]) -> None: ...
    def load_difference(self, path: Path) -> None: ...
    def save_difference(self, path: Path) -> None: ...


def option_parser(description: str | None, output: Path, epochs: int, rate: float) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--output", type=Path, default=output)
    parser.add_argument("--checkpoint", type=Path, help="saved as training goes, and resumed from if it exists")
    parser.add_argument("--start", type=Path, help="trained weights, such as the shipped ones, to go on from")
    parser.add_argument("--bfloat16", action="store_true", help="twice as fast if the CPU has it, else far slower")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--epochs", type=int, default=epochs)
    parser.add_argument("--rate", type=float, default=rate)
    return parser


class Encoder:
    """Computes what `architectures.build_bert` does, for a batch. Word and position vectors are not trained."""

    untrained: Sequence[str] = ("marks", "head.weight", "head.bias")

    def __init__(self, marks: int, outputs: int, *, first_only: bool = False) -> None:
        """With `first_only`, only the first token is scored, which saves most of the last layer's work."""
        self._first_only = first_only
        torch.manual_seed(0)
        # Two threads wait for each other whenever anything else runs, and the sums would depend on their number.
        torch.set_num_threads(1)
        files = ModelFiles(GRANITE.model, GRANITE.setting)
        self._tokenizer = Tokenizer.from_file(str(files.find("tokenizer.json")))
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._base = load_base(files.find("model.safetensors"))
        tensors = {name: torch.from_numpy(array.astype(np.float32)) for name, array in self._base.items()}
        self._words = tensors[WORDS]
        self._positions = tensors[POSITIONS][2:]
        self.weights = {name: each for name, each in tensors.items() if "LayerNorm" in name or ".layer." in name}
        self.weights["marks"] = tensors["embeddings.token_type_embeddings.weight"][:1].repeat(marks, 1)
        self.weights["head.weight"] = 0.02 * torch.randn(outputs, self._words.shape[1])
        self.weights["head.bias"] = torch.zeros(outputs)
        for each in self.weights.values():
            each.requires_grad_()

    def tokenize(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        encoding = self._tokenizer.encode(text, add_special_tokens=False)
        return encoding.ids, encoding.offsets

    def __call__(self, batch: Sequence[Example]) -> torch.Tensor:
        ids = pad_sequence([torch.tensor(each.ids) for each in batch], batch_first=True, padding_value=1)
        marks = pad_sequence([torch.tensor(each.marks) for each in batch], batch_first=True)
        visible = (ids != 1)[:, None, None, :]
        placed = self._words[ids] + self._positions[: ids.shape[1]]
        hidden = self._normalise("embeddings", placed + functional.embedding(marks, self.weights["marks"]))
        hidden = self._drop(hidden)
        layers = sum(name.endswith("query.weight") for name in self.weights)
        for number in range(layers):
            layer = f"encoder.layer.{number}"
            inputs = {"query": hidden, "key": hidden, "value": hidden}
            if self._first_only and number == layers - 1:
                inputs["query"] = hidden = hidden[:, :1]
            parts = (self._linear(f"{layer}.attention.self.{part}", vectors) for part, vectors in inputs.items())
            query, key, value = (part.unflatten(-1, (HEADS, -1)).transpose(1, 2) for part in parts)
            attended = functional.scaled_dot_product_attention(query, key, value, visible).transpose(1, 2).flatten(2)
            output = self._linear(f"{layer}.attention.output.dense", attended)
            hidden = self._normalise(f"{layer}.attention.output", hidden + output)
            inner = functional.gelu(self._linear(f"{layer}.intermediate.dense", hidden))
            output = self._drop(self._linear(f"{layer}.output.dense", inner))
            hidden = self._normalise(f"{layer}.output", hidden + output)
        return self._linear("head", hidden)

    def set_weights(self, weights: Mapping[str, Any]) -> None:
        for name, each in self.weights.items():
            each.data.copy_(torch.as_tensor(weights[name]))

    def load_difference(self, path: Path) -> None:
        self.set_weights(add_difference(self._base, np.load(path)))

    def save_difference(self, path: Path) -> None:
        arrays: dict[str, Any] = {"base": fingerprint(self._base)}
        for name, tensor in self.weights.items():
            trained = tensor.detach().numpy()
            if name in self._base:
                change = trained - self._base[name].astype(np.float32)
                scale = np.abs(change).max(axis=-1, keepdims=True) / STEPS + 1e-12
                arrays |= {name: np.round(change / scale).astype(np.int8), f"{name}.scale": scale}
            else:
                arrays[name] = trained
        np.savez_compressed(path, **arrays)

    def _linear(self, layer: str, vectors: torch.Tensor) -> torch.Tensor:
        return functional.linear(vectors, self.weights[f"{layer}.weight"], self.weights[f"{layer}.bias"])

    def _normalise(self, layer: str, vectors: torch.Tensor) -> torch.Tensor:
        scale, bias = (self.weights[f"{layer}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return functional.layer_norm(vectors, scale.shape, scale, bias, 1e-12)

    def _drop(self, vectors: torch.Tensor) -> torch.Tensor:
        return functional.dropout(vectors, DROPOUT)


def train(
    network: Trainable,
    draw_epoch: Callable[[Random], list[Example]],
    loss_of: Loss,
    options: argparse.Namespace,
    batch_size: int,
) -> None:
    """Train the network, and write its difference from the base now and then, and at the end."""
    weights = network.weights
    new = [each for name, each in weights.items() if name in network.untrained]
    old = [each for name, each in weights.items() if name not in network.untrained]
    optimizer = torch.optim.AdamW([{"params": old}, {"params": new}], weight_decay=0, fused=True)
    done = 0
    if options.checkpoint and options.checkpoint.exists():
        saved = torch.load(options.checkpoint)
        network.set_weights(saved["weights"])
        optimizer.load_state_dict(saved["optimizer"])
        done = saved["steps"]
    elif options.start:
        network.load_difference(options.start)

    random = Random(options.seed)
    batches = [batch for _ in range(options.epochs) for batch in _batches(draw_epoch(random), batch_size, random)]
    started = time.monotonic()
    losses = []
    for step, batch in enumerate(batches[done:], done + 1):
        torch.manual_seed(options.seed + step)
        progress = (step - 0.5) / len(batches)
        rate = options.rate * min(progress / 0.05, (1 - progress) / 0.95)
        for group, factor in zip(optimizer.param_groups, (1, 10), strict=True):
            group["lr"] = rate * factor
        with torch.autocast("cpu", torch.bfloat16, enabled=options.bfloat16):
            scores = network(batch)
        loss = loss_of(scores.float(), batch)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(list(weights.values()), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        if step % SAVED_EVERY == 0 or step == len(batches):
            reached = f"step {step} of {len(batches)}, {time.monotonic() - started:.0f} s"
            print(f"{reached}: loss {np.mean(losses[-SAVED_EVERY:]):.3f}", flush=True)
            network.save_difference(options.output)
            if options.checkpoint:
                torch.save({"weights": weights, "optimizer": optimizer.state_dict(), "steps": step}, options.checkpoint)


def _batches(examples: Sequence[Example], size: int, random: Random) -> list[list[Example]]:
    """Batches of examples of about one length, so that little is padding, in random order."""
    ordered = sorted(examples, key=lambda each: len(each.ids) + 3 * random.random())
    batches = [ordered[start : start + size] for start in range(0, len(ordered), size)]
    random.shuffle(batches)
    return batches
