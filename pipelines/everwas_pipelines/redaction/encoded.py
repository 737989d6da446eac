"""Text that is written in base64, as attachments are."""

import base64
import binascii
import re
from collections.abc import Callable

_DIGIT = "[A-Za-z0-9+/_-]"
# Mail and PEM break their lines at 76 and 64 characters.
_RUN = re.compile(rf"(?:(?:{_DIGIT}{{60,}}+\r?\n)++{_DIGIT}*+|{_DIGIT}{{16,}}+)={{0,2}}")
_HEAD = 256
_UTF_16 = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}
# A PDF may be all ASCII, but it holds the offsets of its parts.
_TEXT = re.compile(rb"(?!%PDF)(?=.*?[ -~]{8})[^\0-\x06\x0e-\x19]*+", re.DOTALL)


def rewrite_base64(text: str, change: Callable[[str], str]) -> str:
    """Apply `change` to the text inside each run of base64. Binary data, and text that it leaves alone, stay as is."""

    def rewrite(run: re.Match[str]) -> str:
        head = _decode(run[0][:_HEAD])
        if not (head[:2] in _UTF_16 or _TEXT.fullmatch(head)):
            return run[0]
        # Any other encoding is close enough to ASCII for its own bytes to pass through.
        codec = (_UTF_16[head[:2]], "replace") if head[:2] in _UTF_16 else ("utf-8", "surrogateescape")
        inside = _decode(run[0]).decode(*codec)
        if (changed := change(inside)) == inside:
            return run[0]
        encoded = base64.b64encode(changed.encode(*codec), b"-_" if re.search("[-_]", run[0]) else None).decode()
        return encoded + run[0][len(run[0].rstrip()) :]

    return _RUN.sub(rewrite, text)


def _decode(run: str) -> bytes:
    try:
        return base64.urlsafe_b64decode(f"{run}==")
    except binascii.Error:
        return base64.urlsafe_b64decode(f"{run.rstrip('=')}A==")
