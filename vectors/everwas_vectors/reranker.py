"""A reranker that reads the query and each text together."""

from collections.abc import Sequence

from everwas.errors import InvalidInput
from everwas_vectors.hub import LazyModel, well_formed

DEFAULT_MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"


class CrossEncoderReranker:
    """Any sentence-transformers cross-encoder with one output. It is loaded on first use."""

    def __init__(self, model: str | None = None) -> None:
        self._name = model or DEFAULT_MODEL
        self._model = LazyModel("CrossEncoder", self._name, "EVERWAS_RERANKER_MODEL")

    def score(self, query: str, texts: Sequence[str]) -> list[float]:
        if not texts:
            return []
        pairs = [(well_formed(query), well_formed(text)) for text in texts]
        with self._model.use() as model:
            # Models differ in whether they squash their own output, so the sigmoid is named here.
            scores = model.predict(
                pairs, batch_size=8, activation_fn=lambda logits: logits.sigmoid(), show_progress_bar=False
            )
        if scores.ndim != 1:
            raise InvalidInput(
                f"The model {self._name!r} is a classifier and gives no single score. "
                "Set EVERWAS_RERANKER_MODEL to a reranking model."
            )
        return [float(score) for score in scores]
