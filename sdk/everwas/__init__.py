"""Everwas: long-term memory for AI agents. Only the names in `__all__` are public."""

import importlib
from typing import TYPE_CHECKING

from everwas._errors import EverwasError, Forbidden, InvalidInput, NotFound, Unauthorized, Unavailable
from everwas._protocols import (
    Embedder,
    ExtractedEntity,
    ExtractedFact,
    Extraction,
    Extractor,
    Judge,
    Passage,
    Reranker,
)

if TYPE_CHECKING:
    from everwas._client.clients import AsyncClient, Client
    from everwas._models.documents import (
        Collection,
        Document,
        DocumentInput,
        DocumentOutcome,
        DocumentsReply,
        DocumentSummary,
        Run,
        Step,
    )
    from everwas._models.entities import Entity, Neighbour, Neighbourhood, Relation
    from everwas._models.keys import Key, NewKey
    from everwas._models.records import Memory, MemoryReply, Record
    from everwas._models.search import Explanation, Hit, IndexLine, PathStep, SearchIndex, SearchReply
    from everwas._models.sessions import MessageInput, MessagesReply
    from everwas._models.status import Health, Retried, Scope, Status

__all__ = [
    "AsyncClient",
    "Client",
    "Collection",
    "Document",
    "DocumentInput",
    "DocumentOutcome",
    "DocumentSummary",
    "DocumentsReply",
    "Embedder",
    "Entity",
    "EverwasError",
    "Explanation",
    "ExtractedEntity",
    "ExtractedFact",
    "Extraction",
    "Extractor",
    "Forbidden",
    "Health",
    "Hit",
    "IndexLine",
    "InvalidInput",
    "Judge",
    "Key",
    "Memory",
    "MemoryReply",
    "MessageInput",
    "MessagesReply",
    "Neighbour",
    "Neighbourhood",
    "NewKey",
    "NotFound",
    "Passage",
    "PathStep",
    "Record",
    "Relation",
    "Reranker",
    "Retried",
    "Run",
    "Scope",
    "SearchIndex",
    "SearchReply",
    "Status",
    "Step",
    "Unauthorized",
    "Unavailable",
]

# pydantic and httpx take a while to import, so the models and clients are loaded on first use.
_LAZY_MODULES = (
    *(f"_models.{name}" for name in ("records", "entities", "documents", "keys", "search", "sessions", "status")),
    "_client.clients",
)

if not TYPE_CHECKING:  # Seeing `__getattr__`, a type checker would accept any misspelt name.

    def __getattr__(name: str) -> object:
        for module in _LAZY_MODULES if name in __all__ else ():
            if found := getattr(importlib.import_module(f"everwas.{module}"), name, None):
                globals()[name] = found
                return found
        raise AttributeError(f"module 'everwas' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
