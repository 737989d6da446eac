"""Redacts plain text, and the text inside base64, in which attachments are written."""

import base64
import binascii
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable

from everwas_pipelines.redaction.contexts import contextual_secrets, url_passwords
from everwas_pipelines.redaction.tokens import formatted_secrets
from everwas_pipelines.redaction.values import Secret

_BASE64_DIGIT = "[A-Za-z0-9+/_-]"
# Mail and PEM break their lines at 76 and 64 characters.
_BASE64_RUN = re.compile(rf"(?:(?:{_BASE64_DIGIT}{{60,}}+\r?\n)++{_BASE64_DIGIT}*+|{_BASE64_DIGIT}{{16,}}+)={{0,2}}")
_HEAD_CHARACTERS = 256
_UTF_16 = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}
# A PDF may be all ASCII, but it holds the offsets of its parts.
_TEXT = re.compile(rb"(?!%PDF)(?=.*?[ -~]{8})[^\0-\x06\x0e-\x19]*+", re.DOTALL)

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
        secrets = _find_secrets(text)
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

    return _rewrite_base64(text, clean), counts


def holds_token(name: str) -> bool:
    """Whether a name holds what can only be a secret: a token, a private key or a URL's password."""
    return any(formatted_secrets(name)) or any(url_passwords(name))


def _rewrite_base64(text: str, change: Callable[[str], str]) -> str:
    """Apply `change` to the text inside each run of base64. Binary data, and text that it leaves alone, stay as is."""

    def rewrite(run: re.Match[str]) -> str:
        head = _decode_base64(run[0][:_HEAD_CHARACTERS])
        if not (head[:2] in _UTF_16 or _TEXT.fullmatch(head)):
            return run[0]
        # Any other encoding is close enough to ASCII for its own bytes to pass through.
        codec = (_UTF_16[head[:2]], "replace") if head[:2] in _UTF_16 else ("utf-8", "surrogateescape")
        inside = _decode_base64(run[0]).decode(*codec)
        changed = change(inside)
        if changed == inside:
            return run[0]
        encoded = base64.b64encode(changed.encode(*codec), b"-_" if re.search("[-_]", run[0]) else None).decode()
        return encoded + run[0][len(run[0].rstrip()) :]

    return _BASE64_RUN.sub(rewrite, text)


def _decode_base64(run: str) -> bytes:
    try:
        return base64.urlsafe_b64decode(f"{run}==")
    except binascii.Error:
        return base64.urlsafe_b64decode(f"{run.rstrip('=')}A==")


def _find_secrets(text: str) -> list[Secret]:
    """The secrets in order, with overlapping ones joined. A format names the kind better than a context does."""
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
