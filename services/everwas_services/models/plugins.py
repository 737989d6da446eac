"""Makes the replaceable parts that the settings name: a built-in one, or the user's `package.module:factory`.

Each `make_` function returns None for a part that is switched off, and leaves any child process to `stack` to close.
"""

import pkgutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic.alias_generators import to_snake

from everwas.errors import EverwasError, InvalidInput
from everwas.models.claims import ClaimReader
from everwas.protocols import (
    Embedder,
    Extraction,
    Extractor,
    GraphExpander,
    Judge,
    Passage,
    Reranker,
    Summariser,
    TokenCounter,
)
from everwas.vector_index import VectorIndex
from everwas_pipelines.claims.reader import TrainedReader
from everwas_services.local.downloads import spacy_models
from everwas_services.models.child_process import ChildProcess
from everwas_services.models.understanding import ManagedJudge, ManagedReader
from everwas_services.settings import Settings
from everwas_vectors import credentials
from everwas_vectors.embedded import EmbeddedIndex
from everwas_vectors.embedders.onnx import OnnxEmbedder
from everwas_vectors.embedders.openai import OpenAIEmbedder
from everwas_vectors.torch_models import SentenceTransformerEmbedder
from everwas_vectors.trained.judge import TrainedJudge
from everwas_vectors.trained.network import DEBERTA, GRANITE, JUDGE, READER, SCREEN, Network

T = TypeVar("T")

_SLICE = 16
_DOWNLOAD_SECONDS = 1800


def make_embedder(settings: Settings, stack: ExitStack) -> Embedder | None:
    match settings.embedder:
        case "none":
            return None
        case "onnx":
            return OnnxEmbedder(settings.embedder_model)
        case "sentence-transformers":
            model = _required_model(settings)
            child = ChildProcess("everwas_vectors.torch_models:SentenceTransformerEmbedder", [model])
            return _ChildEmbedder(stack.enter_context(closing(child)), SentenceTransformerEmbedder(model).name)
        case "openai":
            return OpenAIEmbedder(
                _required_model(settings),
                base_url=settings.embedder_base_url,
                dimensions=settings.embedder_dimensions,
                credential=credentials.resolver(settings.embedder_credential),
            )
        case other:
            return cast(Embedder, _load_plugin(other, Embedder, "onnx, sentence-transformers, openai, none"))


def make_extractor(settings: Settings, stack: ExitStack) -> Extractor | None:
    match settings.extractor:
        case "none":
            return None
        case "spacy":
            # spaCy imports PyTorch whenever it can, which would cost seconds and 400 MB for nothing.
            child = ChildProcess(
                "everwas_pipelines.extraction.extractor:SpacyExtractor",
                [spacy_models(settings.cache)],
                hide=["torch"],
                niceness=5,
            )
            return _ChildExtractor(stack.enter_context(closing(child)))
        case other:
            return cast(Extractor, _load_plugin(other, Extractor, "spacy, none"))


def make_reranker(settings: Settings, stack: ExitStack) -> Reranker | None:
    match settings.reranker:
        case "none":
            return None
        case "cross-encoder":
            child = ChildProcess("everwas_vectors.torch_models:CrossEncoderReranker", [settings.reranker_model])
            return _ChildReranker(stack.enter_context(closing(child)))
        case other:
            return cast(Reranker, _load_plugin(other, Reranker, "cross-encoder, none"))


def make_reader(settings: Settings) -> ManagedReader:
    if settings.reader == "built-in":
        return ManagedReader(lambda: TrainedReader(_small_network(READER, settings)))
    plugin = cast(ClaimReader, _load_plugin(settings.reader, ClaimReader, "built-in", "EVERWAS_READER"))
    return ManagedReader(lambda: plugin)


def make_judge(settings: Settings) -> ManagedJudge | None:
    match settings.judge:
        case "none":
            return None
        case "built-in":
            large = partial(Network, JUDGE, DEBERTA, settings.cache, settings.judge_base_model)
            return ManagedJudge(lambda: TrainedJudge(_small_network(SCREEN, settings), large()))
        case other:
            plugin = cast(Judge, _load_plugin(other, Judge, "built-in, none"))
            return ManagedJudge(lambda: plugin)


def make_vector_index(settings: Settings) -> VectorIndex:
    """The user's own index, else the Qdrant server that the settings name, else the embedded engine."""
    if settings.vector_index:
        return cast(VectorIndex, _load_plugin(settings.vector_index, VectorIndex, "unset"))
    if settings.qdrant_url is None:
        return EmbeddedIndex(settings.data / "vectors", None)
    from everwas_vectors import remote  # Importing qdrant-client takes a second.

    key = settings.qdrant_api_key and settings.qdrant_api_key.get_secret_value()
    return remote.RemoteIndex(
        remote.connect(settings.qdrant_url, key or None),
        None,
        prefix=settings.qdrant_prefix,
        shards=settings.qdrant_shards,
        replicas=settings.qdrant_replicas,
    )


def make_graph_expander(settings: Settings) -> GraphExpander | None:
    chosen = settings.graph_expander
    return cast(GraphExpander, _load_plugin(chosen, GraphExpander, "unset")) if chosen else None


def make_token_counter(settings: Settings) -> TokenCounter | None:
    """None leaves it to the built-in estimate."""
    chosen = settings.token_counter
    return None if chosen == "estimate" else cast(TokenCounter, _load_plugin(chosen, TokenCounter, "estimate"))


def make_summariser(settings: Settings) -> Summariser | None:
    """None leaves it to the LLM if there is one, and otherwise to the reader."""
    chosen = settings.summariser
    return None if chosen == "built-in" else cast(Summariser, _load_plugin(chosen, Summariser, "built-in"))


class _ChildEmbedder:
    def __init__(self, child: ChildProcess, name: str) -> None:
        self.name = name
        self._child = child

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Sequence[Sequence[float]]:
        rows = []
        for some in _slices(texts):
            rows += self._child.call("embed", some, query=query, seconds=_DOWNLOAD_SECONDS)
        return rows


class _ChildExtractor:
    def __init__(self, child: ChildProcess) -> None:
        self._child = child
        threading.Thread(target=self._load, name="extractor-load", daemon=True).start()

    def extract(self, passages: Sequence[Passage]) -> Sequence[Extraction]:
        return [extraction for some in _slices(passages) for extraction in self._child.call("extract", some)]

    def _load(self) -> None:
        # A fault shows again on the first real job, where it is recorded.
        with suppress(EverwasError):
            self._child.call("extract", [])


class _ChildReranker:
    def __init__(self, child: ChildProcess) -> None:
        self._child = child

    def score(self, query: str, texts: Sequence[str]) -> Sequence[float]:
        return cast(Sequence[float], self._child.call("score", query, texts, seconds=_DOWNLOAD_SECONDS))


def _slices(items: Sequence[T]) -> Iterator[Sequence[T]]:
    """A child does one call at a time, so a long batch goes in slices that a waiting caller can get between."""
    return (items[start : start + _SLICE] for start in range(0, len(items), _SLICE))


def _small_network(difference: Path, settings: Settings) -> Network:
    return Network(difference, GRANITE, settings.cache, settings.reader_base_model)


def _required_model(settings: Settings) -> str:
    if not settings.embedder_model:
        raise InvalidInput(f"EVERWAS_EMBEDDER={settings.embedder} needs a model's name in EVERWAS_EMBEDDER_MODEL.")
    return settings.embedder_model


def _load_plugin(reference: str, protocol: type[Any], built_in: str, setting: str = "") -> object:
    """Call the user's factory, and check what it returns. `built_in` lists the setting's other values for errors."""
    setting = setting or f"EVERWAS_{to_snake(protocol.__name__).upper()}"
    if ":" not in reference:
        raise InvalidInput(f"{setting} is {reference!r}, but must be {built_in} or package.module:factory.")
    try:
        plugin = pkgutil.resolve_name(reference)()
    except Exception as error:
        raise InvalidInput(f"{setting}={reference} could not be made: {type(error).__name__}: {error}") from error
    if not isinstance(plugin, protocol):
        raise InvalidInput(f"{setting}={reference} returned something that is not an everwas.{protocol.__name__}.")
    return plugin
