"""Making, listing, revoking and recognising keys."""

import hashlib
import hmac
import secrets

from everwas._errors import Forbidden, NotFound, Unauthorized
from everwas._models.keys import Key, KeyInput, KeyPage, NewKey
from everwas_graph.handles import Tenant
from everwas_graph.system import System
from everwas_services.paging import Paging


def new_token() -> str:
    return f"ew_{secrets.token_urlsafe(32)}"


def _hash(token: str) -> str:
    # A token is 256 random bits, so it needs no salt or slow hash.
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class Keys:
    def __init__(self, system: System, admin_key: str) -> None:
        self._system, self._admin_hash = system, _hash(admin_key)

    def tenant(self, token: str) -> Tenant:
        if self._is_admin(token):
            raise Forbidden(
                "The admin key only manages keys. Make one for an owner with `everwas keys create OWNER`, and use that."
            )
        if tenant := self._system.tenant(_hash(token)):
            return tenant
        raise Unauthorized("This key is unknown or revoked. Ask the admin for one: `everwas keys create OWNER`.")

    def require_admin(self, token: str) -> None:
        if not self._is_admin(token):
            self.tenant(token)
            raise Forbidden("Only the admin key may manage keys.")

    def create(self, wanted: KeyInput) -> NewKey:
        token = new_token()
        return NewKey(**self.register(token, wanted).model_dump(), key=token)

    def register(self, token: str, wanted: KeyInput) -> Key:
        return self._system.add_key(secrets.token_hex(8), _hash(token), wanted)

    def listed(self, owner: str | None, paging: Paging) -> KeyPage:
        keys, cursor = paging.page(lambda after, n: self._system.keys(owner, after, n), lambda key: [key.id])
        return KeyPage(keys=keys, next_cursor=cursor)

    def revoke(self, key_id: str) -> None:
        if not self._system.revoke_key(key_id):
            raise NotFound("There is no key with this id. List them with `everwas keys list`.")

    def _is_admin(self, token: str) -> bool:
        return hmac.compare_digest(_hash(token), self._admin_hash)
