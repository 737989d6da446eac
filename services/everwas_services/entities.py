"""Reading entities, their relations, timelines and neighbourhoods."""

from dataclasses import replace
from functools import partial

from everwas.errors import InvalidInput, NotFound
from everwas.models.entities import Entity, EntityPage, Neighbour, Neighbourhood, Relation, RelationPage
from everwas.selection import NOW, Moment
from everwas_graph import entities
from everwas_graph.handles import Tenant
from everwas_pipelines.names import head_of, name_key
from everwas_services.paging import BAD_CURSOR, Paging, time_in


def get(tenant: Tenant, entity_id: str, moment: Moment = NOW) -> Entity:
    if entity := entities.get(tenant.by_id().at(moment), entity_id):
        return entity
    raise NotFound("This key can see no entity with this id. Find one by name with GET /v1/entities?name=.")


def listed(tenant: Tenant, scope: str | None, name: str | None, paging: Paging, moment: Moment) -> EntityPage:
    reader, key = tenant.reader(scope).at(moment), name_key(name or "")
    fetch = partial(entities.named, reader, head_of(key), key) if name else partial(entities.listed, reader)
    found, cursor = paging.page(fetch, lambda entity: [entity.scope, entity.name, entity.id])
    return EntityPage(entities=found, next_cursor=cursor)


def relations(tenant: Tenant, entity_id: str, paging: Paging, moment: Moment) -> RelationPage:
    fetch = partial(entities.relations, tenant.by_id().at(moment), get(tenant, entity_id).id)
    found, cursor = paging.page(fetch, lambda relation: [relation.predicate, relation.id])
    return RelationPage(relations=found, next_cursor=cursor)


def timeline(tenant: Tenant, entity_id: str, predicate: str | None, paging: Paging, moment: Moment) -> RelationPage:
    reader, entity = tenant.by_id().at(replace(moment, retired=True)), get(tenant, entity_id)

    def fetch(after: list[str] | None, limit: int) -> list[Relation]:
        if after is not None and len(after) != 2:
            raise InvalidInput(BAD_CURSOR)
        return entities.timeline(reader, entity.id, predicate, after and [time_in(after), after[1]], limit)

    found, cursor = paging.page(fetch, lambda relation: [relation.valid_from.isoformat(), relation.id])
    return RelationPage(relations=found, next_cursor=cursor)


def neighbourhood(tenant: Tenant, entity_id: str, hops: int, limit: int, moment: Moment) -> Neighbourhood:
    centre, reader, truncated = get(tenant, entity_id, moment), tenant.by_id().at(moment), False
    ring, neighbours, facts = [centre.id], list[Neighbour](), list[Relation]()
    for hop in range(1, hops + 1):
        room = limit - len(neighbours)
        found = entities.next_ring(reader, ring, [centre.id, *(each.id for each in neighbours)], room + 1)
        truncated = truncated or len(found) > room
        neighbours += [Neighbour(**dict(entity), hops=hop) for entity, _ in found[:room]]
        facts += [relation for _, leading in found[:room] for relation in leading]
        ring = [entity.id for entity, _ in found[:room]]
    return Neighbourhood(entity=centre, neighbours=neighbours, relations=facts, truncated=truncated)
