"""Chat messages in each provider's format: reading them, compacting a history and building a prompt from it."""

from everwas_pipelines.chat.compaction import Compacted, Skipped, Summarise, compact
from everwas_pipelines.chat.layout import Count, measure
from everwas_pipelines.chat.parts import JSON
from everwas_pipelines.chat.prompt import BuiltPrompt, build
from everwas_pipelines.chat.reading import Entry, Reading, View, read
from everwas_pipelines.chat.redaction import redact_message
from everwas_pipelines.chat.shapes import check, detect

__all__ = [
    "JSON",
    "BuiltPrompt",
    "Compacted",
    "Count",
    "Entry",
    "Reading",
    "Skipped",
    "Summarise",
    "View",
    "build",
    "check",
    "compact",
    "detect",
    "measure",
    "read",
    "redact_message",
]
