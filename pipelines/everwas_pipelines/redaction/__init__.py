"""Replace secrets by `[REDACTED:kind]` before text is stored or sent to a model."""

from everwas_pipelines.redaction.payloads import redact_json
from everwas_pipelines.redaction.text import redact, redact_base64

__all__ = ["redact", "redact_base64", "redact_json"]
