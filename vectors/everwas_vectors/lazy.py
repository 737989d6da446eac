"""A PyTorch model that is loaded when first used, as importing and loading it takes seconds."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, Literal

from everwas._errors import Unavailable
from everwas_vectors.hub import hide_progress_bars, reach_hub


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
            # Otherwise every file is checked against the hub, which is slow to fail with no network.
            return load(self._name, local_files_only=True)
        except Exception:
            try:
                reach_hub(self._name, "config.json")
                return load(self._name)
            except Exception as error:
                raise Unavailable(
                    f"The model {self._name!r} could not be loaded: check {self._setting}, and connect to "
                    "the network once to fetch it from huggingface.co, or name a folder with a copy."
                ) from error
