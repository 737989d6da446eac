"""Replace secrets by `[REDACTED:kind]` before text is stored or sent to a model."""

from everwas_pipelines.redaction.payloads import redact_json
from everwas_pipelines.redaction.text import holds_token, redact, redact_base64

RULES_VERSION = 2
"""Raise it when the rules find more, so that indexed code is read again."""

__all__ = ["RULES_VERSION", "holds_token", "redact", "redact_base64", "redact_json"]
