"""Dates in English and German text."""

from everwas_pipelines.dates.event import EventTime, event_time, is_ongoing
from everwas_pipelines.dates.plans import due_by
from everwas_pipelines.dates.query import counts_from_today, named_period, without_dates

__all__ = ["EventTime", "counts_from_today", "due_by", "event_time", "is_ongoing", "named_period", "without_dates"]
