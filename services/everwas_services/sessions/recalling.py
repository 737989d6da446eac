"""Finds the compacted turns and the memories that bear on a chat's latest question."""

from itertools import zip_longest
from typing import cast

from everwas.models.records import Record
from everwas.models.search import Hit, SearchInput, SearchReply
from everwas_graph.handles import Tenant
from everwas_graph.sessions import Head
from everwas_pipelines import chat
from everwas_services.recall.engine import Recall

_QUERY_CHARACTERS = 2000
_SHORT_REPLY = 3
_MEMORIES = 5


def recalled(tenant: Tenant, recall: Recall, head: Head, view: chat.View) -> list[Record]:
    """Best first. Nothing is brought back that the prompt has already."""
    if not (query := _question(view)):
        return []

    def search(**filters: object) -> list[Hit]:
        wanted = SearchInput.model_validate({"query": query, "scope": head.scope, **filters})
        return cast(SearchReply, recall.search(tenant, wanted)).hits

    shown = {each.id for each in (*view.tail, *filter(None, [view.ask]))}
    turns = search(types=["message"], session=head.name, limit=100) if view.summary is not None else []
    memories = search(types=["memory"], limit=_MEMORIES, only_relevant=True)
    pairs = zip_longest(
        (each for each in memories if each.id != head.summary), (each for each in turns if each.id not in shown)
    )
    return [each for pair in pairs for each in pair if each]


def _question(view: chat.View) -> str:
    """The latest user's turn. A short one, such as "yes", means little without the turn before it."""
    entries, texts = [*filter(None, [view.ask]), *view.tail], list[str]()
    for entry in reversed(entries):
        reading = chat.read(entry.message, entry.format)
        if reading.asks or (texts and reading.role == "assistant"):
            texts += [turn.text for turn in reading.turns if turn.role != "tool"]
            if len(" ".join(texts).split()) >= _SHORT_REPLY:
                break
    return " ".join(texts)[:_QUERY_CHARACTERS].strip()
