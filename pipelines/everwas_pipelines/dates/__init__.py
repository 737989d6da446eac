"""Dates in English and German text."""

from everwas_pipelines.dates.query import named_period

__all__ = ["named_period"]
