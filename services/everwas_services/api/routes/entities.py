from typing import Annotated

from fastapi import Query

from everwas._models.entities import Entity, EntityPage, Neighbourhood, RelationPage
from everwas_services import entities
from everwas_services.api.gate import Caller, NameFilter, Paged, router

routes = router("entities")


@routes.get("/entities")
def list_entities(caller: Caller, paging: Paged, scope: NameFilter = None, name: NameFilter = None) -> EntityPage:
    """List entities, or find those with a name or alias. Case, accents and punctuation do not matter."""
    return entities.listed(caller, scope, name, paging)


@routes.get("/entities/{id}")
def get_entity(id: str, caller: Caller) -> Entity:
    return entities.get(caller, id)


@routes.get("/entities/{id}/relations")
def list_relations(id: str, caller: Caller, paging: Paged) -> RelationPage:
    """The current facts that have the entity as their subject or object."""
    return entities.relations(caller, id, paging)


@routes.get("/entities/{id}/neighbours")
def list_neighbours(
    id: str,
    caller: Caller,
    hops: Annotated[int, Query(ge=1, le=5)] = 1,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Neighbourhood:
    """The entities within some facts of this one."""
    return entities.neighbourhood(caller, id, hops, limit)
