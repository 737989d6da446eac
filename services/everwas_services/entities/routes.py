"""The routes for entities."""

from typing import Annotated

from fastapi import Query

from everwas.models.entities import (
    AliasInput,
    Entity,
    EntityMergeInput,
    EntityPage,
    EntitySplitInput,
    Map,
    MapInput,
    Neighbourhood,
    RelationPage,
)
from everwas_services.access.gate import AtMoment, Caller, KnownAt, NameFilter, Paged, part, router
from everwas_services.entities import service
from everwas_services.jobs.workers import Workers

_Workers = Annotated[Workers, part(Workers)]

routes = router("entities")


@routes.get("/entities")
def list_entities(
    caller: Caller, paging: Paged, moment: AtMoment, scope: NameFilter = None, name: NameFilter = None
) -> EntityPage:
    """List entities, or find those with a name or alias. Case, accents and punctuation do not matter."""
    return service.list_entities(caller, scope, name, paging, moment)


@routes.get("/entities/{id}")
def get_entity(id: str, caller: Caller, moment: AtMoment) -> Entity:
    """Read an entity, with its aliases and how many records mention it."""
    return service.get_entity(caller, id, moment)


@routes.get("/entities/{id}/relations")
def list_relations(id: str, caller: Caller, paging: Paged, moment: AtMoment) -> RelationPage:
    """List the facts that have the entity as their subject or object."""
    return service.list_relations(caller, id, paging, moment)


@routes.get("/entities/{id}/timeline")
def get_timeline(id: str, caller: Caller, paging: Paged, moment: KnownAt, predicate: NameFilter = None) -> RelationPage:
    """List the entity's facts, ended or not, in the order in which they began."""
    return service.get_timeline(caller, id, predicate, paging, moment)


@routes.get("/entities/{id}/neighbours")
def list_neighbours(
    id: str,
    caller: Caller,
    moment: AtMoment,
    hops: Annotated[int, Query(ge=1, le=5)] = 1,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Neighbourhood:
    """List the entities within `hops` facts of this one, nearest first."""
    return service.get_neighbourhood(caller, id, hops, limit, moment)


@routes.post("/entities/{id}/aliases", status_code=202)
def add_alias(id: str, body: AliasInput, caller: Caller, workers: _Workers) -> Entity:
    """Have another name stand for the entity. Splitting that name off undoes it."""
    return service.add_alias(caller, workers, id, body)


@routes.post("/entities/{id}/merge", status_code=202)
def merge_entity(id: str, body: EntityMergeInput, caller: Caller, workers: _Workers) -> Entity:
    """Make this entity an alias of another, which is returned. Splitting its name off undoes it."""
    return service.merge_entity(caller, workers, id, body)


@routes.post("/entities/{id}/split", status_code=202)
def split_entity(id: str, body: EntitySplitInput, caller: Caller, workers: _Workers) -> Entity:
    """Make a new entity of one of its aliases, or of what some records mean by it. The new one is returned."""
    return service.split_entity(caller, workers, id, body)


@routes.post("/map")
def get_map(body: MapInput, caller: Caller) -> Map:
    """Get nodes and edges to draw: an overview of the graph, or one node's neighbours."""
    return service.get_map(caller, body)
