"""A ticket is a key, sealed so that it is safe in an address bar, a browser's history or a list of processes."""

import base64
import hashlib
import threading
import time
from functools import cached_property

from cryptography.fernet import Fernet, InvalidToken

from everwas.errors import Unauthorized

_SECONDS = 60


class Tickets:
    """Any replica with the same admin key can redeem one. Each remembers for itself which are spent."""

    def __init__(self, admin_key: str) -> None:
        self._admin_key, self._lock, self._spent = admin_key, threading.Lock(), dict[bytes, float]()

    def issue(self, key: str) -> str:
        return self._seal.encrypt(key.encode()).decode()

    def redeem(self, ticket: str) -> str:
        refusal = Unauthorized("This link has expired or has been used. Run `everwas open` again, or give a key.")
        try:
            key = self._seal.decrypt(ticket, _SECONDS)
        except (InvalidToken, ValueError):
            raise refusal from None
        # Base64 can spell one ticket in several ways.
        now, spelt = time.monotonic(), base64.urlsafe_b64decode(ticket)
        with self._lock:
            self._spent = {each: at for each, at in self._spent.items() if at > now - 3 * _SECONDS}
            if spelt in self._spent:
                raise refusal
            self._spent[spelt] = now
        return key.decode()

    @cached_property
    def _seal(self) -> Fernet:
        # Slow on purpose: whoever holds a ticket could otherwise try admin keys against it quickly.
        secret = hashlib.pbkdf2_hmac("sha256", self._admin_key.encode(errors="replace"), b"everwas tickets", 200_000)
        return Fernet(base64.urlsafe_b64encode(secret))
