"""A PyTorch model that is loaded when first used, as importing and loading it takes seconds."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

from everwas.errors import InvalidInput, Unavailable
from everwas_vectors.hub import ModelFiles, hide_progress_bars

_TOKENIZER = ("tokenizer_config.json", "tokenizer.json")
_MODULE_FILES = {"Transformer": (*_TOKENIZER, "sentence_bert_config.json"), "Pooling": ("config.json",)}


class LazyModel:
    """One of sentence-transformers' models, by name or folder. A failed load is tried again next time."""

    def __init__(self, kind: Literal["SentenceTransformer", "CrossEncoder"], name: str, setting: str) -> None:
        self._kind, self._name, self._setting = kind, name, setting
        self._model: Any = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles unloaded, so that it can be sent to a child process."""
        return type(self), (self._kind, self._name, self._setting)

    @contextmanager
    def use(self) -> Iterator[Any]:
        """The model, for one thread at a time: its tokenizer is reconfigured by every call."""
        with self._lock:
            if self._model is None:
                self._model = self._load()
            yield self._model

    def _load(self) -> Any:
        load = getattr(import_module("sentence_transformers"), self._kind)
        hide_progress_bars()
        try:
            files = ModelFiles(self._name, self._setting)
            _complete(files)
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


def _complete(files: ModelFiles) -> None:
    """Fetch the files without which the model would load all the same, and give other results."""
    modules = files.modules()
    needed = [folder / name for kind, folder in modules for name in _MODULE_FILES.get(kind, ())]
    for path in [*needed, Path("config_sentence_transformers.json")] if modules else map(Path, _TOKENIZER):
        files.find(path.as_posix())
