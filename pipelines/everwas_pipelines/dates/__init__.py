"""Dates in English and German text."""

from everwas_pipelines.dates.event import EventTime, event_time
from everwas_pipelines.dates.query import named_period
from everwas_pipelines.dates.tense import is_ongoing

__all__ = ["EventTime", "event_time", "is_ongoing", "named_period"]
