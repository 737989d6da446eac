"""Reading entities and their facts, and merging, splitting and naming them by hand."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from everwas.errors import InvalidInput, NotFound
from everwas.models.entities import (
    AliasInput,
    Entity,
    EntityMergeInput,
    EntityPage,
    EntitySplitInput,
    Neighbour,
    Neighbourhood,
    Relation,
    RelationPage,
)
from everwas.selection import NOW, Moment
from everwas_graph.entities import aliases, mentions, queries
from everwas_graph.entities.mentions import NewEntity
from everwas_graph.handles import Tenant, Transaction
from everwas_pipelines.names import key_head, name_key
from everwas_services.jobs.link import entity_id
from everwas_services.jobs.workers import Workers
from everwas_services.paging import BAD_CURSOR, Paging, cursor_time
from everwas_services.records.redaction import Redactor

# Reading entities, their relations, timelines and neighbourhoods.


def get(tenant: Tenant, entity_id: str, moment: Moment = NOW) -> Entity:
    if entity := queries.get(tenant.by_id().at(moment), entity_id):
        return entity
    raise NotFound("This key can see no entity with this id. Find one by name with GET /v1/entities?name=.")


def listed(tenant: Tenant, scope: str | None, name: str | None, paging: Paging, moment: Moment) -> EntityPage:
    reader, key = tenant.reader(scope).at(moment), name_key(name or "")
    fetch = partial(queries.named, reader, key_head(key), key) if name else partial(queries.listed, reader)
    found, cursor = paging.page(fetch, lambda entity: [entity.scope, entity.name, entity.id])
    return EntityPage(entities=found, next_cursor=cursor)


def relations(tenant: Tenant, entity_id: str, paging: Paging, moment: Moment) -> RelationPage:
    fetch = partial(queries.relations, tenant.by_id().at(moment), get(tenant, entity_id).id)
    found, cursor = paging.page(fetch, lambda relation: [relation.predicate, relation.id])
    return RelationPage(relations=found, next_cursor=cursor)


def timeline(tenant: Tenant, entity_id: str, predicate: str | None, paging: Paging, moment: Moment) -> RelationPage:
    reader, entity = tenant.by_id().at(replace(moment, retired=True)), get(tenant, entity_id)

    def fetch(after: list[str] | None, limit: int) -> list[Relation]:
        if after is not None and len(after) != 2:
            raise InvalidInput(BAD_CURSOR)
        return queries.timeline(reader, entity.id, predicate, after and [cursor_time(after), after[1]], limit)

    found, cursor = paging.page(fetch, lambda relation: [relation.valid_from.isoformat(), relation.id])
    return RelationPage(relations=found, next_cursor=cursor)


def neighbourhood(tenant: Tenant, entity_id: str, hops: int, limit: int, moment: Moment) -> Neighbourhood:
    centre, reader, truncated = get(tenant, entity_id, moment), tenant.by_id().at(moment), False
    ring, neighbours, facts = [centre.id], list[Neighbour](), list[Relation]()
    for hop in range(1, hops + 1):
        room = limit - len(neighbours)
        found = queries.next_ring(reader, ring, [centre.id, *(each.id for each in neighbours)], room + 1)
        truncated = truncated or len(found) > room
        neighbours += [Neighbour(**dict(entity), hops=hop) for entity, _ in found[:room]]
        facts += [relation for _, leading in found[:room] for relation in leading]
        ring = [entity.id for entity, _ in found[:room]]
    return Neighbourhood(entity=centre, neighbours=neighbours, relations=facts, truncated=truncated)


# Merging, splitting and naming entities by hand. Each is a ruling on a name, by which records are linked again.


def add_alias(tenant: Tenant, workers: Workers, id: str, wanted: AliasInput) -> Entity:
    entity, (name, key) = get(tenant, id), _named(wanted.name)
    if key == name_key(entity.name):
        raise InvalidInput("That is the entity's own name.")

    def work(tx: Transaction) -> list[str]:
        _refuse_merged(tx, entity)
        # The name may be in texts where nothing took it for one.
        unnoticed = list(mentions.earlier_texts(tx, [name], verbatim=False))
        return _absorb(tx, entity, name, key, merged=False) + aliases.relink(tx, unnoticed)

    return _ruled(tenant, workers, entity, work, id)


def merge(tenant: Tenant, workers: Workers, id: str, wanted: EntityMergeInput) -> Entity:
    entity, into = get(tenant, id), get(tenant, wanted.into)
    if entity.scope != into.scope or entity.id == into.id:
        raise InvalidInput("An entity can be merged only into another one of the same scope.")

    def work(tx: Transaction) -> list[str]:
        _refuse_merged(tx, into)
        return _absorb(tx, into, entity.name, name_key(entity.name), merged=True)

    return _ruled(tenant, workers, entity, work, into.id)


def split(tenant: Tenant, workers: Workers, id: str, wanted: EntitySplitInput) -> Entity:
    entity, (name, key) = get(tenant, id), _named(wanted.name)
    new, is_alias = entity_id(entity.scope, key), key in map(name_key, entity.aliases)
    if new == entity.id:
        raise InvalidInput("The new entity needs a name of its own.")
    if not (wanted.records or is_alias):
        raise InvalidInput("Give one of the entity's aliases as `name`, or the `records` that mean the new entity.")

    def work(tx: Transaction) -> list[str]:
        mentions.put_entities(tx, [NewEntity(new, name, key, key_head(key), "concept")])
        moved = aliases.mean(tx, wanted.records, entity.id, new)
        if strangers := [n for n, each in enumerate(wanted.records) if each not in moved]:
            raise NotFound(f"records.{strangers[0]}: No record with this id names this entity.")
        return moved + (aliases.rule(tx, new, name, key, key_head(key)) if is_alias else [])

    return _ruled(tenant, workers, entity, work, new)


def _named(given: str) -> tuple[str, str]:
    name = " ".join(Redactor()(given).split())
    if not (key := name_key(name)):
        raise InvalidInput("A name needs a letter or a digit.")
    return name, key


def _refuse_merged(tx: Transaction, entity: Entity) -> None:
    key = name_key(entity.name)
    for known in mentions.known_names(tx, [key_head(key)]):
        if known.by_hand and known.key == key and known.entity != entity.id:
            raise InvalidInput(f"{entity.name!r} has been merged into another entity. Look this name up to find it.")


def _absorb(tx: Transaction, into: Entity, name: str, key: str, *, merged: bool) -> list[str]:
    """Have a name, and the entity of that name if there is one, stand for another entity."""
    aliases.hand_over(tx, entity_id(tx.scope, key), into.id)
    return aliases.rule(tx, into.id, name, key, key_head(key), merged=merged)


def _ruled(
    tenant: Tenant, workers: Workers, entity: Entity, work: Callable[[Transaction], list[str]], result: str
) -> Entity:
    workers.write(tenant.writer(entity.scope), work)
    return get(tenant, result)
