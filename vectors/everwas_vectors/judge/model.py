"""The built-in judge of what a newer statement does to an older one."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from everwas.errors import InvalidInput
from everwas_vectors.judge import adapter
from everwas_vectors.judge.positions import skip_unused_positions
from everwas_vectors.lazy import LazyModel
from everwas_vectors.text import well_formed

BASE_MODEL = "cross-encoder/nli-deberta-v3-xsmall"
_SETTING = "EVERWAS_JUDGE_BASE_MODEL"
_BATCH = 16
_THREADS = 2


class TrainedJudge:
    """An NLI model with the shipped adapter merged in. It is loaded on first use, even if that is with no pairs."""

    def __init__(self, base_model: str | None = None, *, weights: Path = adapter.SHIPPED) -> None:
        self._model = _AdaptedModel(base_model or BASE_MODEL, weights)

    def compare(self, pairs: Sequence[tuple[str, str]]) -> list[list[float]]:
        texts = [(well_formed(older), well_formed(newer)) for older, newer in pairs]
        by_length = sorted(set(texts), key=lambda pair: (len(pair[0]) + len(pair[1]), pair))
        rows: dict[tuple[str, str], list[float]] = {}
        with self._model.use() as model, _few_threads():
            for start in range(0, len(by_length), _BATCH):
                batch = by_length[start : start + _BATCH]
                rows.update(zip(batch, _probabilities(model, batch), strict=True))
        return [rows[pair] for pair in texts]


class _AdaptedModel(LazyModel):
    def __init__(self, name: str, weights: Path) -> None:
        super().__init__("CrossEncoder", name, _SETTING)
        self._weights = weights

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._name, self._weights)

    def _load(self) -> Any:
        # Threads that spin while they wait for each other are far slower than one if a core is busy.
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")
        encoder = super()._load()
        if adapter.base_of(self._weights) != adapter.fingerprint(encoder.model):
            raise InvalidInput(
                f"The judge was not trained on the model {self._name!r}. "
                f"Unset {_SETTING}, or set it to a copy of {BASE_MODEL}."
            )
        adapter.merge(self._weights, encoder.model)
        skip_unused_positions(encoder.model)
        return encoder.eval()


@contextmanager
def _few_threads() -> Iterator[None]:
    """A handful of short pairs gains little from more."""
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
