"""Everwas: long-term memory for AI agents. Only the names in `__all__` are public."""

import importlib
from typing import TYPE_CHECKING

from everwas.errors import EverwasError, Forbidden, InvalidInput, NotFound, Unauthorized, Unavailable

if TYPE_CHECKING:
    from everwas.client.clients import AsyncClient, Client
    from everwas.middleware.openai import wrap_openai
    from everwas.models.access import Key, NewKey
    from everwas.models.claims import Claim, ClaimReader, Utterance
    from everwas.models.code import CodeFile, CodeReply, Folder, Reindexed, Repository
    from everwas.models.documents import (
        Collection,
        Document,
        DocumentInput,
        DocumentOutcome,
        DocumentsReply,
        DocumentSummary,
        Run,
        Step,
    )
    from everwas.models.entities import Entity, Map, MapEdge, MapNode, Neighbour, Neighbourhood, Relation
    from everwas.models.handoffs import CleanedUp, Distilled, Handoff, Note, Recap, StartContext, WorkingMemory
    from everwas.models.maintenance import (
        Chore,
        Erased,
        Feedback,
        Imported,
        IndexState,
        Purged,
        Rating,
        Schedule,
        UpkeepItem,
        UpkeepReport,
    )
    from everwas.models.memories import Category, Link, MemoriesReply, Memory, MemoryReply, NewMemory, Outcome, Queued
    from everwas.models.profile import Profile, ProfileClaim, ProfileTopic
    from everwas.models.records import DatedClaim, Record, StoredClaim
    from everwas.models.search import (
        AnnotatedRecord,
        Answer,
        DatedText,
        Explanation,
        Hit,
        IndexLine,
        Outdated,
        OutdatedFact,
        PathStep,
        SearchIndex,
        SearchReply,
        Trace,
    )
    from everwas.models.sessions import (
        Checkpoint,
        CompactionOptions,
        CompactReply,
        MessageInput,
        MessagesReply,
        Prompt,
        Session,
        SessionEvent,
        Snapshot,
    )
    from everwas.models.status import Health, ModelState, Retried, Scope, Status, Usage
    from everwas.models.timeline import Change, CheckReply, Conflict, Finding, History, Rules
    from everwas.protocols import (
        Embedder,
        ExtractedEntity,
        ExtractedFact,
        Extraction,
        Extractor,
        GraphExpander,
        GraphReader,
        Judge,
        Lead,
        Learner,
        Passage,
        Pattern,
        Reranker,
        Summariser,
        TokenCounter,
        Turn,
    )
    from everwas.selection import Selection
    from everwas.vector_index import Card, Dense, Entry, Match, Probe, VectorIndex

__all__ = [
    "AnnotatedRecord",
    "Answer",
    "AsyncClient",
    "Card",
    "Category",
    "Change",
    "CheckReply",
    "Checkpoint",
    "Chore",
    "Claim",
    "ClaimReader",
    "CleanedUp",
    "Client",
    "CodeFile",
    "CodeReply",
    "Collection",
    "CompactReply",
    "CompactionOptions",
    "Conflict",
    "DatedClaim",
    "DatedText",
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
    "Outdated",
    "OutdatedFact",
    "Passage",
    "PathStep",
    "Pattern",
    "Probe",
    "Profile",
    "ProfileClaim",
    "ProfileTopic",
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
    "StoredClaim",
    "Summariser",
    "TokenCounter",
    "Trace",
    "Turn",
    "Unauthorized",
    "Unavailable",
    "UpkeepItem",
    "UpkeepReport",
    "Usage",
    "Utterance",
    "VectorIndex",
    "WorkingMemory",
    "wrap_openai",
]

# pydantic and httpx take a while to import, so all but the errors are loaded on first use.
_LAZY_MODULES = (
    "protocols",
    "models.claims",
    "models.access",
    "models.code",
    "models.documents",
    "models.entities",
    "models.handoffs",
    "models.maintenance",
    "models.memories",
    "models.profile",
    "models.records",
    "models.search",
    "models.sessions",
    "models.status",
    "models.timeline",
    "selection",
    "vector_index",
    "client.clients",
    "middleware.openai",
)

if not TYPE_CHECKING:  # Seeing `__getattr__`, a type checker would accept any misspelt name.

    def __getattr__(name: str) -> object:
        for module in _LAZY_MODULES if name in __all__ else ():
            found = getattr(importlib.import_module(f"everwas.{module}"), name, None)
            # A module may use the name for an alias of its own.
            if getattr(found, "__name__", None) == name:
                globals()[name] = found
                return found
        raise AttributeError(f"module 'everwas' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
