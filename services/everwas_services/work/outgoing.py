"""How to run the embedder that the index was last built for, after the settings have moved on to another.

It is kept in the data folder, since it names code to run and Neo4j is open to more people than the settings are.
"""

import json
import logging
from contextlib import ExitStack, suppress

from everwas.errors import EverwasError
from everwas.vector_index import VectorIndex
from everwas_services import plugins
from everwas_services.serving.folder import write_private
from everwas_services.settings import Settings
from everwas_services.spaces import Space

log = logging.getLogger(__name__)

_FILE = "embedder.json"
_SETTINGS = {name for name in Settings.model_fields if name.startswith("embedder")}


class Outgoing:
    def __init__(self, settings: Settings) -> None:
        self.settings, self._running = settings, ExitStack()

    def start(self, model: str, index: VectorIndex) -> Space | None:
        try:
            saved = json.loads((self.settings.data / _FILE).read_bytes())
            embedder = plugins.embedder(
                self.settings.model_copy(update={n: saved[n] for n in _SETTINGS}), self._running
            )
        except (OSError, ValueError, LookupError, TypeError, EverwasError):
            embedder = None
        if not embedder or embedder.name != model:
            return None
        space = Space.of(embedder, index, self._running)
        if space.embeddings:
            space.embeddings.wait_until_tried(2)
        return space

    def succeed(self) -> None:
        """The embedder in the settings is now the one that the index is built for."""
        self.close()
        with suppress(OSError):
            write_private(self.settings.data / _FILE, self.settings.model_dump_json(include=_SETTINGS))

    def close(self) -> None:
        self._running.close()
