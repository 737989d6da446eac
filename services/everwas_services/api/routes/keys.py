from everwas.models.access import KeyInput, KeyPage, NewKey
from everwas_services.api.gate import NameFilter, Paged, Wired, router

routes = router("keys (admin)", admin=True)


@routes.post("/keys", status_code=201)
def create_key(body: KeyInput, services: Wired) -> NewKey:
    return services.keys.create(body)


@routes.get("/keys")
def list_keys(services: Wired, paging: Paged, owner: NameFilter = None) -> KeyPage:
    return services.keys.listed(owner, paging)


@routes.delete("/keys/{id}", status_code=204)
def revoke_key(id: str, services: Wired) -> None:
    """Refuse the key from now on. Its owner's data stays."""
    services.keys.revoke(id)
