"""Everwas: long-term memory for AI agents. Only the names in `__all__` are public."""

from everwas._errors import EverwasError, Forbidden, InvalidInput, NotFound, Unauthorized, Unavailable
from everwas._protocols import (
    Embedder,
    ExtractedEntity,
    ExtractedFact,
    Extraction,
    Extractor,
    Passage,
    Reranker,
)

__all__ = [
    "Embedder",
    "EverwasError",
    "ExtractedEntity",
    "ExtractedFact",
    "Extraction",
    "Extractor",
    "Forbidden",
    "InvalidInput",
    "NotFound",
    "Passage",
    "Reranker",
    "Unauthorized",
    "Unavailable",
]
