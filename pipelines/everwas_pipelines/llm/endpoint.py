"""Where a model is, and how to call it."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from everwas.errors import InvalidInput, Unavailable


@dataclass(frozen=True, slots=True)
class Endpoint:
    model: str
    base_url: str | None = None
    """None for the provider's own."""
    credential: Callable[[], str | None] = field(default=lambda: None, repr=False)
    mode: str | None = None
    """How instructor asks for JSON. None for the provider's default."""
    max_tokens: int = 4096
    timeout: float = 60
    setting: str = "EVERWAS_LLM"

    def __post_init__(self) -> None:
        if self.base_url is not None and not _is_plain_url(self.base_url):
            raise InvalidInput(
                f"{self.setting}_BASE_URL must look like https://host/path, with no password or query. "
                f"Give the key through {self.setting}_CREDENTIAL."
            )

    def key(self, own_url: str, variable: str) -> str | None:
        """The key as it is now. Without a credential, the provider's usual variable serves for its own address only."""
        key = self.credential()
        if key is None and urlsplit(self.base_url or own_url)[:2] == urlsplit(own_url)[:2]:
            key = os.environ.get(variable, "").strip()
            if not key:
                raise Unavailable(f"The LLM needs a key. Set {variable} or {self.setting}_CREDENTIAL.")
        if key and not re.fullmatch(r"[!-~]+", key):
            raise Unavailable(f"What {self.setting}_CREDENTIAL names holds more than a key. Remove any other text.")
        return key or None


def _is_plain_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        return False
    # URLs are logged, so they may not carry a credential.
    return bool(usable) and "@" not in url.netloc and not re.search(r"[?#\s]", text)
