"""The embedder and the reranker that sentence-transformers runs. PyTorch is imported only when one is first used."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

from everwas.errors import InvalidInput, Unavailable
from everwas_vectors.hub import ModelFiles, well_formed

DEFAULT_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"

_TOKENIZER_FILES = ("tokenizer_config.json", "tokenizer.json")
_MODULE_FILES = {"Transformer": (*_TOKENIZER_FILES, "sentence_bert_config.json"), "Pooling": ("config.json",)}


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


class CrossEncoderReranker:
    """Any sentence-transformers cross-encoder with one output. It is loaded on first use."""

    def __init__(self, model: str | None = None) -> None:
        self._name = model or DEFAULT_RERANKER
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


class LazyModel:
    """One of sentence-transformers' models, by name or folder. A failed load is tried again next time."""

    def __init__(self, kind: Literal["SentenceTransformer", "CrossEncoder"], name: str, setting: str) -> None:
        self._kind = kind
        self._name = name
        self._setting = setting
        self._model: Any = None
        self._lock = threading.Lock()

    @contextmanager
    def use(self) -> Iterator[Any]:
        """The model, for one thread at a time: its tokenizer is reconfigured by every call."""
        with self._lock:
            if self._model is None:
                self._model = self._load()
            yield self._model

    def _load(self) -> Any:
        load = getattr(import_module("sentence_transformers"), self._kind)
        # Progress bars would clutter the service's log.
        import_module("transformers.utils.logging").disable_progress_bar()
        try:
            files = ModelFiles(self._name, self._setting)
            _fetch_optional_files(files)
            if files.repository is None:
                return load(str(files.folder), local_files_only=True)
            try:
                # Otherwise every file is checked against the hub, which is slow to fail with no network.
                return load(files.repository, revision=files.folder.name, local_files_only=True)
            except Exception:
                files.reach_hub()
                return load(files.repository, revision=files.folder.name)
        except (InvalidInput, Unavailable) as error:
            raise Unavailable(str(error)) from error
        except Exception as error:
            raise Unavailable(
                f"The model {self._name!r} could not be loaded: check {self._setting}, and connect to "
                "the network once to fetch it from huggingface.co, or name a folder with a copy."
            ) from error


def _fetch_optional_files(files: ModelFiles) -> None:
    """Fetch the files without which the model would load all the same, and give other results."""
    modules = files.modules()
    if modules:
        paths = [folder / name for kind, folder in modules for name in _MODULE_FILES.get(kind, ())]
        paths.append(Path("config_sentence_transformers.json"))
    else:
        paths = [Path(name) for name in _TOKENIZER_FILES]
    for path in paths:
        files.find(path.as_posix())
