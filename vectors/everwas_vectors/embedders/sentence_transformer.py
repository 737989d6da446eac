"""An embedder for any sentence-transformers model, run by PyTorch."""

from collections.abc import Sequence

from everwas.errors import InvalidInput
from everwas_vectors.hub import LazyModel, well_formed


class SentenceTransformerEmbedder:
    """Loads its model on first use, and applies the model's query and document prompts if it has them."""

    def __init__(self, model: str) -> None:
        if not model.strip():
            raise InvalidInput("The sentence-transformers embedder needs a model. Set EVERWAS_EMBEDDER_MODEL.")
        self.name = f"sentence-transformers:{model}"
        self._model = LazyModel("SentenceTransformer", model, "EVERWAS_EMBEDDER_MODEL")

    def embed(self, texts: Sequence[str], *, query: bool = False) -> list[list[float]]:
        if not texts:
            return []
        with self._model.use() as model:
            encode = model.encode_query if query else model.encode_document
            vectors: list[list[float]] = encode(
                [well_formed(text) for text in texts],
                batch_size=16,
                normalize_embeddings=True,
                show_progress_bar=False,
            ).tolist()
        return vectors
