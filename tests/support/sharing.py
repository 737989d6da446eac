"""Parts for several processes: one real Qdrant engine that they all reach, and an extractor that can be held up."""

import os
import time
from contextlib import contextmanager
from functools import partialmethod
from multiprocessing.managers import BaseManager
from pathlib import Path

from everwas import Extraction, VectorIndex
from everwas_vectors.embedded import EmbeddedIndex


class _Engine:
    def open(self, folder):
        self.index = EmbeddedIndex(folder, None)

    def call(self, model, name, arguments):
        return getattr(self.index.for_model(model), name)(*arguments)


class _Host(BaseManager):
    pass


_ENGINE = _Engine()
_Host.register("engine", lambda: _ENGINE)


@contextmanager
def hosted_index(folder):
    """Gives the settings with which a process uses it."""
    with _Host(("127.0.0.1", 0), b"tests") as host:
        host.engine().open(folder)
        yield {"vector_index": "sharing:SharedIndex", "test_index_port": host.address[1]}


class SharedIndex:
    def __init__(self, model=None, engine=None):
        if engine is None:
            (host := _Host(("127.0.0.1", int(os.environ["EVERWAS_TEST_INDEX_PORT"])), b"tests")).connect()
        self._model, self._engine = model, engine or host.engine()

    def for_model(self, model):
        return SharedIndex(model, self._engine)

    def close(self):
        pass

    def _call(self, name, *arguments):
        return self._engine.call(self._model, name, arguments)


for _name in vars(VectorIndex).keys() - dir(SharedIndex):
    if not _name.startswith("_"):
        setattr(SharedIndex, _name, partialmethod(SharedIndex._call, _name))


class Stalling:
    """The first process to read a parcel never finishes. Each notes its id in a file."""

    def extract(self, passages):
        if any("Parcel" in each.text for each in passages):
            with (readers := Path(os.environ["EVERWAS_TEST_READERS"])).open("a") as file:
                print(os.getpid(), file=file)
            while len(readers.read_text().split()) == 1:
                time.sleep(0.1)
        return [Extraction()] * len(passages)
