"""The HTTP client of the OpenAI and Anthropic SDKs."""

import httpx2

_HEADERS = frozenset(
    {"host", "accept", "accept-encoding", "connection", "content-length", "content-type", "user-agent"}
    | {"authorization", "anthropic-version"}
)

UNUSED_KEY = "unused"
"""Keeps an SDK from looking for a key of its own. Each request sets or omits the real one."""


def http_client() -> httpx2.Client:
    """It follows no redirect, and drops the headers that the SDKs take from the environment, which may hold keys."""
    return httpx2.Client(follow_redirects=False, event_hooks={"request": [_drop_other_headers]})


def _drop_other_headers(request: httpx2.Request) -> None:
    for name in set(request.headers) - _HEADERS:
        del request.headers[name]
