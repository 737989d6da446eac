"""Receipts for writes that came with an idempotency key, by which a retry is answered and not carried out again."""

import hashlib
import hmac
import secrets
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar, cast

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from pydantic import TypeAdapter

from everwas.errors import InvalidInput
from everwas_graph.database import Database, Row
from everwas_graph.handles import Transaction, fulltext_token

T = TypeVar("T")

_MAX_REPLY_BYTES = 256 * 1024
_NONCE_BYTES = 12
_SEVERAL_SCOPES = ""

_MERGE = """
MERGE (r:Receipt {owner: $owner, id: $id})
ON CREATE SET r.fingerprint = $fingerprint, r.created_at = datetime.realtime()
"""
_FIELDS = "r.fingerprint AS fingerprint, r.result AS result, r.status AS status, r.reply AS reply"

FIND = f"MATCH (r:Receipt {{owner: $owner, id: $id}}) RETURN {_FIELDS}"
OPEN = f"{_MERGE} RETURN {_FIELDS}"
KEEP = f"{_MERGE} WITH r WHERE r.fingerprint = $fingerprint SET r += $fields"

DROP_REPLIES = """
UNWIND $spaces AS space
MATCH (r:Receipt {owner: $owner, space: space}) USING INDEX r:Receipt(owner, space)
REMOVE r.space, r.status, r.reply
"""

SWEEP = """
MATCH (r:Receipt) USING INDEX r:Receipt(created_at) WHERE r.created_at < datetime.realtime() - duration({days: 1})
WITH r LIMIT 5000 DELETE r RETURN count(*) AS swept
"""


@dataclass(frozen=True)
class Receipt:
    """One request's receipt. What it holds is encrypted, and only the same request with the same key can read it."""

    owner: str
    id: str
    _secret: bytes

    @classmethod
    def of(cls, owner: str, api_key: str, idempotency_key: str, request: bytes) -> "Receipt":
        """Return the receipt of this request, which is the same for every retry of it."""
        caller = hmac.digest(api_key.encode(), idempotency_key.encode(), "sha256")
        return cls(owner, hashlib.sha256(caller).hexdigest()[:32], hmac.digest(caller, request, "sha256"))

    @property
    def keys(self) -> Row:
        """The parameters that find it, and that tell its request from another with the same idempotency key."""
        return {"owner": self.owner, "id": self.id, "fingerprint": hashlib.sha256(self._secret).hexdigest()[:32]}

    def checked(self, row: Row) -> Row:
        """Return a stored receipt, or raise if it is another request's."""
        if row["fingerprint"] != self.keys["fingerprint"]:
            raise InvalidInput("This Idempotency-Key has been used for another request. Give each write its own.")
        return row

    def encrypt(self, content: bytes) -> bytes:
        nonce = secrets.token_bytes(_NONCE_BYTES)
        return nonce + AESGCM(self._secret).encrypt(nonce, zlib.compress(content, 1), None)

    def decrypt(self, sealed: bytes) -> bytes:
        return zlib.decompress(AESGCM(self._secret).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None))


class Receipts:
    """Keeps the replies to requests, so that a retry gets the same one."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def reply(self, receipt: Receipt) -> tuple[int, bytes] | None:
        """Return the status and body that the request was answered with, if they were kept."""
        for row in map(receipt.checked, self._database.read(FIND, receipt.keys)):
            if row["status"]:
                return row["status"], receipt.decrypt(row["reply"])
        return None

    def keep_reply(self, receipt: Receipt, status: int, body: bytes, scopes: set[str]) -> None:
        """Keep a reply, unless it is large: that is made anew for a retry. `scopes` are those that were written to."""
        reply = receipt.encrypt(body)
        place = fulltext_token(receipt.owner, *scopes) if len(scopes) == 1 else _SEVERAL_SCOPES
        fields = {"status": status, "reply": reply, "space": place} if len(reply) <= _MAX_REPLY_BYTES else {}
        self._database.write(KEEP, receipt.keys | {"fields": fields})

    def sweep(self) -> None:
        """Remove the receipts that are over a day old."""
        while self._database.write(SWEEP)[0]["swept"]:
            pass


def once(tx: Transaction, receipt: Receipt | None, shape: type[T], work: Callable[[], T]) -> T:
    """Do `work`, or return what it gave in an earlier attempt at this request. A request may call this only once.

    The result commits with the write, so it holds across a crash and between replicas. It should be ids, not text.
    """
    if receipt is None:
        return work()
    adapter = _adapter(cast(Any, shape))
    row = receipt.checked(tx.rows(OPEN, **receipt.keys)[0])
    if row["result"]:
        return cast(T, adapter.validate_json(receipt.decrypt(row["result"])))
    result = work()
    tx.rows(KEEP, **receipt.keys, fields={"result": receipt.encrypt(adapter.dump_json(result))})
    return result


def drop_replies(tx: Transaction) -> None:
    """Remove the kept replies that could quote this scope. Retries of those requests still store nothing twice."""
    tx.rows(DROP_REPLIES, spaces=[fulltext_token(tx.owner, tx.scope), _SEVERAL_SCOPES])


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)
