"""API keys, and the tickets that stand for one in a link."""

import base64
import hashlib
import hmac
import secrets
import threading
import time
from functools import cached_property

from cryptography.fernet import Fernet, InvalidToken

from everwas.errors import Forbidden, NotFound, Unauthorized
from everwas.models.access import Key, KeyInput, KeyPage, NewKey
from everwas_graph.handles import Tenant
from everwas_graph.system import System
from everwas_services.paging import Paging

ADMIN_ONLY = "Only the admin key may manage keys, folders, backups, models and the index, or erase an owner."

_TICKET_SECONDS = 60


def new_token() -> str:
    """Return a new secret for a key."""
    return f"ew_{secrets.token_urlsafe(32)}"


def hash_token(token: str) -> str:
    """Return what is stored of a secret. It has 256 random bits, so it needs no salt or slow hash."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class KeyService:
    """Makes, lists, revokes and recognises keys."""

    def __init__(self, system: System, admin_key: str) -> None:
        self._system = system
        self._admin_hash = hash_token(admin_key)

    def tenant(self, token: str) -> Tenant:
        """Return the caller whose key this is. Raise if it is unknown, revoked or the admin's."""
        if self.is_admin(token):
            raise Forbidden(
                "The admin key only manages the instance: its keys, folders, backups, models and index. "
                "Make a key for an owner with `everwas keys create OWNER`, and use that."
            )
        if tenant := self._system.tenant(hash_token(token)):
            return tenant
        raise Unauthorized("This key is unknown or revoked. Ask the admin for one: `everwas keys create OWNER`.")

    def require_admin(self, token: str) -> None:
        if not self.is_admin(token):
            self.tenant(token)
            raise Forbidden(ADMIN_ONLY)

    def create(self, request: KeyInput) -> NewKey:
        """Make a key. Only this reply has its secret."""
        token = new_token()
        return NewKey(**self.register(token, request).model_dump(), key=token)

    def register(self, token: str, request: KeyInput) -> Key:
        """Store a key with this secret."""
        return self._system.add_key(secrets.token_hex(8), hash_token(token), request)

    def list_keys(self, owner: str | None, paging: Paging) -> KeyPage:
        keys, cursor = paging.page(lambda after, n: self._system.keys(owner, after, n), lambda key: [key.id])
        return KeyPage(keys=keys, next_cursor=cursor)

    def revoke(self, key_id: str) -> None:
        if not self._system.revoke_key(key_id):
            raise NotFound("There is no key with this id. List them with `everwas keys list`.")

    def is_admin(self, token: str) -> bool:
        return hmac.compare_digest(hash_token(token), self._admin_hash)


class Tickets:
    """Seals a key for one use within a minute, so that it is safe in an address bar or a list of processes.

    Any replica with the same admin key can redeem a ticket. Each remembers for itself which are spent.
    """

    def __init__(self, admin_key: str) -> None:
        self._admin_key = admin_key
        self._lock = threading.Lock()
        self._spent: dict[bytes, float] = {}

    def issue(self, key: str) -> str:
        """Return a ticket for the key."""
        return self._cipher.encrypt(key.encode()).decode()

    def redeem(self, ticket: str) -> str:
        """Return the ticket's key. Raise if it has expired or has been used."""
        refusal = Unauthorized("This link has expired or has been used. Run `everwas open` again, or give a key.")
        try:
            key = self._cipher.decrypt(ticket, _TICKET_SECONDS)
        except (InvalidToken, ValueError):
            raise refusal from None
        # Base64 can spell one ticket in several ways.
        decoded = base64.urlsafe_b64decode(ticket)
        now = time.monotonic()
        with self._lock:
            self._spent = {spent: at for spent, at in self._spent.items() if at > now - 3 * _TICKET_SECONDS}
            if decoded in self._spent:
                raise refusal
            self._spent[decoded] = now
        return key.decode()

    @cached_property
    def _cipher(self) -> Fernet:
        # Slow on purpose: whoever holds a ticket could otherwise try admin keys against it quickly.
        secret = hashlib.pbkdf2_hmac("sha256", self._admin_key.encode(errors="replace"), b"everwas tickets", 200_000)
        return Fernet(base64.urlsafe_b64encode(secret))
