"""The last step of a search: add what surrounds its hits, and put it in the format that was asked for."""

from dataclasses import replace
from functools import partial

from everwas.models.search import SearchIndex, SearchInput, SearchReply
from everwas.selection import Selection
from everwas_graph import walks
from everwas_graph.handles import Reader
from everwas_pipelines import pack
from everwas_services.recall.ahead import Ahead
from everwas_services.telemetry.operations import operation

_ITEMS, _MEMORIES, _HUB = 30, 5, 500


class Packer:
    """For one search."""

    def __init__(self, wanted: SearchInput, reader: Reader, selection: Selection, utc_offset: int) -> None:
        self._wanted, self._selection = wanted, selection
        self._utc_offset = utc_offset
        self._around = Ahead[list[str], walks.Surroundings](
            partial(walks.surroundings, reader, limit=_ITEMS, memories=4 * _MEMORIES, hub=_HUB)
        )

    def expect(self, ids: list[str]) -> None:
        """Begin on the surroundings, if the first of these are likely to be the hits."""
        wanted = self._wanted
        if ids and not (wanted.format == "index" or wanted.rerank or wanted.only_relevant):
            self._around.expect(ids[: wanted.limit])

    @operation("search.pack")
    def packed(self, reply: SearchReply) -> SearchReply | SearchIndex:
        if self._wanted.format == "index":
            return pack.as_index(reply)
        reply = self._surrounded(reply) if reply.hits else reply
        if self._wanted.format == "text":
            return pack.as_text(reply, self._wanted.max_tokens, self._utc_offset)
        return reply

    def _surrounded(self, reply: SearchReply) -> SearchReply:
        around = self._around([hit.id for hit in reply.hits])
        # Linked memories are wanted most when a search is for chunks or messages, but its other filters hold.
        anywhere = replace(self._selection, types=(), collections=(), sessions=())
        sessions = self._selection.sessions
        own = (each for each in around.memories if not sessions or each.session in (None, *sessions))
        memories = [memory for memory in own if anywhere.admits(memory)][:_MEMORIES]
        return reply.model_copy(update=around._asdict() | {"memories": memories})
