"""Chunks files in a child process, since a parser written in C can crash or hang."""

import logging

from everwas.errors import EverwasError, Unavailable
from everwas_pipelines.code.chunks import Chunked, chunk_file
from everwas_services.hosting import Child
from everwas_services.telemetry.logs import loggable

log = logging.getLogger(__name__)

_SECONDS = 20


class Parsers:
    def __init__(self, chunker: str = "everwas_pipelines.code.chunker:Chunker") -> None:
        self._child = Child(chunker, ())

    def chunk(self, path: str, text: str, size: int) -> Chunked:
        """A file that defeats the parser is split as plain text."""
        try:
            chunked: Chunked = self._child.call("chunk", path, text, size, seconds=_SECONDS)
        except Unavailable:
            raise
        except EverwasError as error:
            log.warning("Splitting a file as plain text. %s", loggable(error))
            return chunk_file(path, text, size)
        return chunked

    def close(self) -> None:
        self._child.close()
