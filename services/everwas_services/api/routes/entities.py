from typing import Annotated

from fastapi import Query

from everwas.models.entities import (
    AliasInput,
    Entity,
    EntityMergeInput,
    EntityPage,
    EntitySplitInput,
    Neighbourhood,
    RelationPage,
)
from everwas_services import entities, naming
from everwas_services.api.gate import At, Believed, Caller, NameFilter, Paged, Wired, router

routes = router("entities")


@routes.get("/entities")
def list_entities(
    caller: Caller, paging: Paged, moment: At, scope: NameFilter = None, name: NameFilter = None
) -> EntityPage:
    """List entities, or find those with a name or alias. Case, accents and punctuation do not matter."""
    return entities.listed(caller, scope, name, paging, moment)


@routes.get("/entities/{id}")
def get_entity(id: str, caller: Caller, moment: At) -> Entity:
    return entities.get(caller, id, moment)


@routes.get("/entities/{id}/relations")
def list_relations(id: str, caller: Caller, paging: Paged, moment: At) -> RelationPage:
    """The facts that have the entity as their subject or object."""
    return entities.relations(caller, id, paging, moment)


@routes.get("/entities/{id}/timeline")
def get_timeline(
    id: str, caller: Caller, paging: Paged, moment: Believed, predicate: NameFilter = None
) -> RelationPage:
    """Its facts, ended or not, in the order in which they began."""
    return entities.timeline(caller, id, predicate, paging, moment)


@routes.get("/entities/{id}/neighbours")
def list_neighbours(
    id: str,
    caller: Caller,
    moment: At,
    hops: Annotated[int, Query(ge=1, le=5)] = 1,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Neighbourhood:
    """The entities within some facts of this one."""
    return entities.neighbourhood(caller, id, hops, limit, moment)


@routes.post("/entities/{id}/aliases", status_code=202)
def add_alias(id: str, body: AliasInput, caller: Caller, services: Wired) -> Entity:
    """Have another name stand for the entity. Splitting that name off undoes it."""
    return naming.add_alias(caller, services.workers, id, body)


@routes.post("/entities/{id}/merge", status_code=202)
def merge_entity(id: str, body: EntityMergeInput, caller: Caller, services: Wired) -> Entity:
    """Make this entity an alias of another, which is returned. Splitting its name off undoes it."""
    return naming.merge(caller, services.workers, id, body)


@routes.post("/entities/{id}/split", status_code=202)
def split_entity(id: str, body: EntitySplitInput, caller: Caller, services: Wired) -> Entity:
    """Make a new entity of one of its aliases, or of what some records mean by it. The new one is returned."""
    return naming.split(caller, services.workers, id, body)
