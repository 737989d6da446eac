"""Which requests take an idempotency key. The service and the clients must agree on it."""

import re

HEADER = "Idempotency-Key"
LONGEST_KEY = 255

_READS = re.compile(r"/v1/(search|search/trace|ask|map|context|tickets|records/fetch|memories/check)")


def is_write(method: str, path: str) -> bool:
    return method != "GET" and not _READS.fullmatch(path)
