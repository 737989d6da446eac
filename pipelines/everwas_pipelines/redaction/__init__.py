"""Replaces secrets by `[REDACTED:kind]` before text is stored or sent to a model.

`text` does the replacing. `tokens`, `contexts`, `tables` and `passwords` find the secrets, and `values` tells them
from the ordinary words that stand in the same places.
"""

from everwas_pipelines.redaction.text import holds_token, redact, redact_base64, redact_json

RULES_VERSION = 2
"""Raise it when the rules find more, so that indexed code is read again."""

__all__ = ["RULES_VERSION", "holds_token", "redact", "redact_base64", "redact_json"]
