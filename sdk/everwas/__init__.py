"""Everwas: long-term memory for AI agents. Only the names in `__all__` are public."""

import importlib
from typing import TYPE_CHECKING

from everwas._errors import EverwasError, Forbidden, InvalidInput, NotFound, Unauthorized, Unavailable

if TYPE_CHECKING:
    from everwas._client.clients import AsyncClient, Client
    from everwas._index import Card, Dense, Entry, Match, Probe, VectorIndex
    from everwas._learning import Learner, Pattern
    from everwas._middleware.wrapper import wrap_openai
    from everwas._models.categories import Category, Queued
    from everwas._models.code import CodeFile, CodeReply, Folder, Reindexed, Repository
    from everwas._models.continuity import CleanedUp, Distilled, Handoff, Note, Recap, StartContext, WorkingMemory
    from everwas._models.custody import Erased, Imported, IndexState, Purged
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
    from everwas._models.lineup import ModelState
    from everwas._models.maps import Map, MapEdge, MapNode
    from everwas._models.memories import Link, MemoriesReply, Memory, MemoryReply, NewMemory, Outcome
    from everwas._models.prompts import Checkpoint, CompactionOptions, CompactReply, Prompt, Snapshot
    from everwas._models.records import Record
    from everwas._models.search import Answer, Explanation, Hit, IndexLine, PathStep, SearchIndex, SearchReply, Trace
    from everwas._models.sessions import MessageInput, MessagesReply, Session, SessionEvent
    from everwas._models.status import Health, Retried, Scope, Status, Usage
    from everwas._models.timeline import Change, CheckReply, Conflict, Finding, History, Rules
    from everwas._models.upkeep import Chore, Feedback, Rating, Schedule, UpkeepItem, UpkeepReport
    from everwas._protocols import (
        Embedder,
        ExtractedEntity,
        ExtractedFact,
        Extraction,
        Extractor,
        GraphExpander,
        GraphReader,
        Judge,
        Lead,
        Passage,
        Reranker,
        Summariser,
        TokenCounter,
        Turn,
    )
    from everwas._selection import Selection

__all__ = [
    "Answer",
    "AsyncClient",
    "Card",
    "Category",
    "Change",
    "CheckReply",
    "Checkpoint",
    "Chore",
    "CleanedUp",
    "Client",
    "CodeFile",
    "CodeReply",
    "Collection",
    "CompactReply",
    "CompactionOptions",
    "Conflict",
    "Dense",
    "Distilled",
    "Document",
    "DocumentInput",
    "DocumentOutcome",
    "DocumentSummary",
    "DocumentsReply",
    "Embedder",
    "Entity",
    "Entry",
    "Erased",
    "EverwasError",
    "Explanation",
    "ExtractedEntity",
    "ExtractedFact",
    "Extraction",
    "Extractor",
    "Feedback",
    "Finding",
    "Folder",
    "Forbidden",
    "GraphExpander",
    "GraphReader",
    "Handoff",
    "Health",
    "History",
    "Hit",
    "Imported",
    "IndexLine",
    "IndexState",
    "InvalidInput",
    "Judge",
    "Key",
    "Lead",
    "Learner",
    "Link",
    "Map",
    "MapEdge",
    "MapNode",
    "Match",
    "MemoriesReply",
    "Memory",
    "MemoryReply",
    "MessageInput",
    "MessagesReply",
    "ModelState",
    "Neighbour",
    "Neighbourhood",
    "NewKey",
    "NewMemory",
    "NotFound",
    "Note",
    "Outcome",
    "Passage",
    "PathStep",
    "Pattern",
    "Probe",
    "Prompt",
    "Purged",
    "Queued",
    "Rating",
    "Recap",
    "Record",
    "Reindexed",
    "Relation",
    "Repository",
    "Reranker",
    "Retried",
    "Rules",
    "Run",
    "Schedule",
    "Scope",
    "SearchIndex",
    "SearchReply",
    "Selection",
    "Session",
    "SessionEvent",
    "Snapshot",
    "StartContext",
    "Status",
    "Step",
    "Summariser",
    "TokenCounter",
    "Trace",
    "Turn",
    "Unauthorized",
    "Unavailable",
    "UpkeepItem",
    "UpkeepReport",
    "Usage",
    "VectorIndex",
    "WorkingMemory",
    "wrap_openai",
]

# pydantic and httpx take a while to import, so all but the errors are loaded on first use.
_LAZY_MODULES = (
    "_protocols",
    "_learning",
    "_models.records",
    "_models.memories",
    "_models.timeline",
    "_models.categories",
    "_models.entities",
    "_models.documents",
    "_models.keys",
    "_models.lineup",
    "_models.maps",
    "_models.search",
    "_models.sessions",
    "_models.prompts",
    "_models.continuity",
    "_models.status",
    "_models.code",
    "_models.upkeep",
    "_models.custody",
    "_index",
    "_client.clients",
    "_middleware.wrapper",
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
