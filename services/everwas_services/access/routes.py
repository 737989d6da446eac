"""The routes for keys."""

from typing import Annotated

from everwas.models.access import KeyInput, KeyPage, NewKey
from everwas_services.access.gate import NameFilter, Paged, part, router
from everwas_services.access.service import KeyService

_Keys = Annotated[KeyService, part(KeyService)]

routes = router("keys (admin)", admin=True)


@routes.post("/keys", status_code=201)
def create_key(body: KeyInput, keys: _Keys) -> NewKey:
    return keys.create(body)


@routes.get("/keys")
def list_keys(keys: _Keys, paging: Paged, owner: NameFilter = None) -> KeyPage:
    return keys.listed(owner, paging)


@routes.delete("/keys/{id}", status_code=204)
def revoke_key(id: str, keys: _Keys) -> None:
    """Refuse the key from now on. Its owner's data stays."""
    keys.revoke(id)
