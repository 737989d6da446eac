"""The routes for keys and tickets."""

from typing import Annotated

from everwas.models.access import KeyInput, KeyPage, NewKey, Ticket
from everwas_services.access.gate import NameFilter, Paged, Token, part, router
from everwas_services.access.service import KeyService, Tickets

_Keys = Annotated[KeyService, part(KeyService)]
_Tickets = Annotated[Tickets, part(Tickets)]

routes = router("keys (admin)", admin=True)
ticket_routes = router("status", admin=None)


@routes.post("/keys", status_code=201)
def create_key(body: KeyInput, keys: _Keys) -> NewKey:
    """Make a key for an owner. Its secret is shown only in this reply."""
    return keys.create(body)


@routes.get("/keys")
def list_keys(keys: _Keys, paging: Paged, owner: NameFilter = None) -> KeyPage:
    """The keys, without their secrets."""
    return keys.list_keys(owner, paging)


@routes.delete("/keys/{id}", status_code=204)
def revoke_key(id: str, keys: _Keys) -> None:
    """Refuse the key from now on. Its owner's data stays."""
    keys.revoke(id)


@ticket_routes.post("/tickets")
def create_ticket(key: Token, tickets: _Tickets) -> Ticket:
    """For a minute, `/memory#ticket=TICKET` opens the memory page signed in with this key, once."""
    return Ticket(ticket=tickets.issue(key))
