"""Redact plain text."""

import re
from bisect import bisect_left
from collections import Counter

from everwas_pipelines.redaction.contexts import contextual_secrets, url_passwords
from everwas_pipelines.redaction.encoded import rewrite_base64
from everwas_pipelines.redaction.formats import formatted_secrets
from everwas_pipelines.redaction.values import Secret

_MARK = re.compile(r"\[REDACTED:\w{1,40}\]")
_DATA_URL = re.compile(r";base64,[A-Za-z0-9+/=]++(?![\w-])")
# A mark can uncover a secret beside it, which a second redaction would then find. Real text needs two rounds.
_ROUNDS = 8


def mark(kind: str) -> str:
    """What stands in place of a secret."""
    return f"[REDACTED:{kind}]"


def redact(text: str) -> tuple[str, Counter[str]]:
    """The text with each secret replaced, and how many there were of each kind. Idempotent."""
    counts: Counter[str] = Counter()
    for _ in range(_ROUNDS):
        secrets = _secrets(text)
        if not secrets:
            break
        counts.update(secret.kind for secret in secrets)
        kept_from = [0, *(secret.end for secret in secrets)]
        parts = (text[at : secret.start] + mark(secret.kind) for at, secret in zip(kept_from, secrets, strict=False))
        text = "".join(parts) + text[kept_from[-1] :]
    text, encoded = redact_base64(text)
    return text, counts + encoded


def redact_base64(text: str) -> tuple[str, Counter[str]]:
    """Like `redact`, but only for text that is encoded in base64, which stays valid. Binary data is left alone."""
    counts: Counter[str] = Counter()

    def clean(inside: str) -> str:
        redacted, found = redact(inside)
        counts.update(found)
        return redacted

    return rewrite_base64(text, clean), counts


def holds_token(name: str) -> bool:
    """Whether a name holds what can only be a secret: a token, a private key or a URL's password."""
    return any(formatted_secrets(name)) or any(url_passwords(name))


def _secrets(text: str) -> list[Secret]:
    """In order, with overlapping ones joined. A format names the kind better than a context does."""
    found = [*formatted_secrets(text), *contextual_secrets(text)]
    if not found:
        return []
    spared = sorted(match.span() for pattern in (_MARK, _DATA_URL) for match in pattern.finditer(text))
    joined: list[Secret] = []
    for secret in sorted(found, key=lambda secret: secret.start):
        before = bisect_left(spared, (secret.end, 0))
        if before and spared[before - 1][1] > secret.start:
            continue
        if joined and secret.start < joined[-1].end:
            joined[-1] = joined[-1]._replace(end=max(secret.end, joined[-1].end))
        else:
            joined.append(secret)
    return joined
