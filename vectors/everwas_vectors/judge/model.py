"""The built-in judge of what a newer statement does to an older one: an NLI model with a trained adapter.

The adapter's file has two LoRA factors for each adapted layer, and a whole classifier, in half precision.
`training/judge` makes it.
"""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file
from safetensors.numpy import save as serialise

from everwas.errors import InvalidInput
from everwas_vectors.hub import well_formed
from everwas_vectors.torch_models import LazyModel

BASE_MODEL = "cross-encoder/nli-deberta-v3-xsmall"
SHIPPED_ADAPTER = Path(__file__).with_name("adapter.safetensors")

_SETTING = "EVERWAS_JUDGE_BASE_MODEL"
_BATCH_SIZE = 16
_THREADS = 2


class TrainedJudge:
    """An NLI model with the shipped adapter merged in. It is loaded on first use, even if that is with no pairs."""

    def __init__(self, base_model: str | None = None, *, weights: Path = SHIPPED_ADAPTER) -> None:
        self._model = _AdaptedModel(base_model or BASE_MODEL, weights)

    def compare(self, pairs: Sequence[tuple[str, str]]) -> list[list[float]]:
        """For each (older, newer), the probabilities that the newer replaces it, repeats it, or coexists with it."""
        texts = [(well_formed(older), well_formed(newer)) for older, newer in pairs]
        # Pairs of like length share a batch, which then needs little padding.
        by_length = sorted(set(texts), key=lambda pair: (len(pair[0]) + len(pair[1]), pair))
        rows: dict[tuple[str, str], list[float]] = {}
        with self._model.use() as model, _few_threads():
            for start in range(0, len(by_length), _BATCH_SIZE):
                batch = by_length[start : start + _BATCH_SIZE]
                rows.update(zip(batch, _probabilities(model, batch), strict=True))
        return [rows[pair] for pair in texts]


def fingerprint(model: Any) -> str:
    """Tells one base model from another, by a layer that any fine-tuning changes."""
    weights = model.state_dict().get("classifier.weight")
    return "" if weights is None else hashlib.sha256(weights.half().cpu().numpy().tobytes()).hexdigest()


def save_adapter(path: Path, weights: Mapping[str, Any], base: str) -> None:
    """Write `<layer>.down`, `<layer>.up` and `classifier.*` for the base model with that fingerprint."""
    arrays = {name: tensor.detach().half().numpy() for name, tensor in weights.items()}
    # The library's own writer makes a file that only its owner can read.
    path.write_bytes(serialise(arrays, {"base": base}))


def base_fingerprint(path: Path) -> str:
    """The fingerprint of the model that the adapter was trained on."""
    with safe_open(path, "numpy") as file:
        return str(file.metadata()["base"])


def merge_adapter(path: Path, model: Any) -> None:
    """Add the adapter to the model's own weights, after which it costs no time."""
    weights = {name: array.astype(np.float32) for name, array in load_file(path).items()}
    state = model.state_dict()
    for name, array in weights.items():
        layer, _, part = name.rpartition(".")
        if part == "up":
            target = state[f"{layer}.weight"]
            target.addmm_(target.new_tensor(array), target.new_tensor(weights[f"{layer}.down"]))
        elif part != "down":
            state[name].copy_(state[name].new_tensor(array))


def skip_unused_positions(model: Any) -> None:
    """Make DeBERTa faster on short texts, with the same results.

    Every layer projects all 512 relative positions on every call. This gives it only those that the batch can reach.
    """
    for layer in model.deberta.encoder.layer:
        layer.attention.self.register_forward_pre_hook(_narrow_positions, with_kwargs=True)


class _AdaptedModel(LazyModel):
    def __init__(self, name: str, weights: Path) -> None:
        super().__init__("CrossEncoder", name, _SETTING)
        self._weights = weights

    def _load(self) -> Any:
        # Threads that spin while they wait for each other are far slower than one if a core is busy.
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")
        encoder = super()._load()
        if base_fingerprint(self._weights) != fingerprint(encoder.model):
            raise InvalidInput(
                f"The judge was not trained on the model {self._name!r}. "
                f"Unset {_SETTING}, or set it to a copy of {BASE_MODEL}."
            )
        merge_adapter(self._weights, encoder.model)
        skip_unused_positions(encoder.model)
        return encoder.eval()


@contextmanager
def _few_threads() -> Iterator[None]:
    """Limit PyTorch's threads meanwhile. A handful of short pairs gains little from more."""
    torch = import_module("torch")
    threads = torch.get_num_threads()
    torch.set_num_threads(min(threads, _THREADS))
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _probabilities(encoder: Any, pairs: list[tuple[str, str]]) -> list[list[float]]:
    inputs = encoder.tokenizer(pairs, padding=True, truncation=True, return_tensors="pt").to(encoder.device)
    with import_module("torch").inference_mode():
        rows: list[list[float]] = encoder.model(**inputs).logits.softmax(-1).tolist()
    return rows


def _narrow_positions(
    attention: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    table = kwargs["rel_embeddings"]
    middle = len(table) // 2
    # A distance's bucket is never further from the middle than the distance itself.
    span = min(args[0].shape[1], middle)
    attention.pos_ebd_size = span
    return args, kwargs | {"rel_embeddings": table[middle - span : middle + span]}
