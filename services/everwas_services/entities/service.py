"""Reading entities and their facts, correcting them by hand, and choosing what a map of the graph shows.

A correction says what a name stands for. The records that use the name are then linked again.
"""

from dataclasses import replace
from functools import partial
from itertools import zip_longest

from everwas.errors import InvalidInput, NotFound
from everwas.models.entities import (
    AliasInput,
    Entity,
    EntityMergeInput,
    EntityPage,
    EntitySplitInput,
    Map,
    MapInput,
    Neighbour,
    Neighbourhood,
    Relation,
    RelationPage,
)
from everwas.selection import NOW, Moment
from everwas_graph import aliases
from everwas_graph.cypher import END_OF_TIME
from everwas_graph.entities import mentions, queries
from everwas_graph.entities.mentions import NewEntity
from everwas_graph.handles import Reader, Tenant, Transaction
from everwas_pipelines.names import key_head, name_key
from everwas_services.jobs.link import entity_id
from everwas_services.jobs.workers import Workers
from everwas_services.paging import BAD_CURSOR, Paging, cursor_time
from everwas_services.records.redaction import Redactor


def get_entity(tenant: Tenant, id: str, moment: Moment = NOW) -> Entity:
    """Raises `NotFound` if the key can see no entity with this id."""
    if entity := queries.get_entity(tenant.by_id().at(moment), id):
        return entity
    raise NotFound("This key can see no entity with this id. Find one by name with GET /v1/entities?name=.")


def list_entities(tenant: Tenant, scope: str | None, name: str | None, paging: Paging, moment: Moment) -> EntityPage:
    """A page of the entities that some record mentions, or of those among them that have this name or alias."""
    reader = tenant.reader(scope).at(moment)
    if name:
        key = name_key(name)
        fetch = partial(queries.find_by_name, reader, key_head(key), key)
    else:
        fetch = partial(queries.list_entities, reader)
    entities, cursor = paging.page(fetch, lambda entity: [entity.scope, entity.name, entity.id])
    return EntityPage(entities=entities, next_cursor=cursor)


def list_relations(tenant: Tenant, id: str, paging: Paging, moment: Moment) -> RelationPage:
    """A page of the facts that hold of an entity, by predicate."""
    entity = get_entity(tenant, id)
    fetch = partial(queries.list_relations, tenant.by_id().at(moment), entity.id)
    relations, cursor = paging.page(fetch, lambda relation: [relation.predicate, relation.id])
    return RelationPage(relations=relations, next_cursor=cursor)


def get_timeline(tenant: Tenant, id: str, predicate: str | None, paging: Paging, moment: Moment) -> RelationPage:
    """A page of an entity's facts, ended or not, in the order in which they began."""
    entity = get_entity(tenant, id)
    reader = tenant.by_id().at(replace(moment, retired=True))

    def fetch(after: list[str] | None, limit: int) -> list[Relation]:
        if after is not None and len(after) != 2:
            raise InvalidInput(BAD_CURSOR)
        return queries.timeline(reader, entity.id, predicate, after and [cursor_time(after), after[1]], limit)

    relations, cursor = paging.page(fetch, lambda relation: [relation.valid_from.isoformat(), relation.id])
    return RelationPage(relations=relations, next_cursor=cursor)


def get_neighbourhood(tenant: Tenant, id: str, hops: int, limit: int, moment: Moment) -> Neighbourhood:
    """Up to `limit` entities within `hops` facts of this one, nearest first, with the facts that lead to them."""
    centre = get_entity(tenant, id, moment)
    reader = tenant.by_id().at(moment)
    neighbours: list[Neighbour] = []
    relations: list[Relation] = []
    truncated = False
    ring = [centre.id]
    for hop in range(1, hops + 1):
        room = limit - len(neighbours)
        seen = [centre.id, *(neighbour.id for neighbour in neighbours)]
        found = queries.next_ring(reader, ring, seen, room + 1)
        truncated = truncated or len(found) > room
        ring = []
        for entity, leading_there in found[:room]:
            neighbours.append(Neighbour(**dict(entity), hops=hop))
            relations += leading_there
            ring.append(entity.id)
    return Neighbourhood(entity=centre, neighbours=neighbours, relations=relations, truncated=truncated)


def get_map(tenant: Tenant, request: MapInput) -> Map:
    """The nodes of these ids, the neighbours of one node, or an overview, with the edges among them."""
    reader = tenant.by_id() if request.around and not request.scope else tenant.reader(request.scope)
    if request.ids is not None:
        nodes, edges = queries.draw_map(reader, request.ids, request.shown)
        return Map(nodes=[node for node in nodes if node.degree or node.kind != "entity"], edges=edges, truncated=False)
    shown = set(request.shown)
    new_ids = [id for id in dict.fromkeys(_ids_to_draw(reader, request)) if id not in shown]
    nodes, edges = queries.draw_map(reader, new_ids[: request.limit], request.shown)
    return Map(nodes=nodes, edges=edges, truncated=len(new_ids) > request.limit)


def add_alias(tenant: Tenant, workers: Workers, id: str, request: AliasInput) -> Entity:
    """Have another name stand for the entity, and return the entity."""
    entity = get_entity(tenant, id)
    name, key = _name_and_key(request.name)
    if key == name_key(entity.name):
        raise InvalidInput("That is the entity's own name.")

    def work(tx: Transaction) -> list[str]:
        _refuse_if_merged(tx, entity)
        # The name may be in texts where nothing took it for one.
        unnoticed = list(mentions.texts_naming(tx, [name], verbatim=False))
        return _absorb_name(tx, entity, name, key, merged=False) + aliases.relink(tx, unnoticed)

    workers.write(tenant.writer(entity.scope), work)
    return get_entity(tenant, id)


def merge_entity(tenant: Tenant, workers: Workers, id: str, request: EntityMergeInput) -> Entity:
    """Make the entity an alias of another, and return that one."""
    entity = get_entity(tenant, id)
    into = get_entity(tenant, request.into)
    if entity.scope != into.scope or entity.id == into.id:
        raise InvalidInput("An entity can be merged only into another one of the same scope.")

    def work(tx: Transaction) -> list[str]:
        _refuse_if_merged(tx, into)
        return _absorb_name(tx, into, entity.name, name_key(entity.name), merged=True)

    workers.write(tenant.writer(entity.scope), work)
    return get_entity(tenant, into.id)


def split_entity(tenant: Tenant, workers: Workers, id: str, request: EntitySplitInput) -> Entity:
    """Make a new entity of one of its aliases, or of what some records mean by it, and return the new one."""
    entity = get_entity(tenant, id)
    name, key = _name_and_key(request.name)
    new_id = entity_id(entity.scope, key)
    is_alias = key in map(name_key, entity.aliases)
    if new_id == entity.id:
        raise InvalidInput("The new entity needs a name of its own.")
    if not (request.records or is_alias):
        raise InvalidInput("Give one of the entity's aliases as `name`, or the `records` that mean the new entity.")

    def work(tx: Transaction) -> list[str]:
        mentions.put_entities(tx, [NewEntity(new_id, name, key, key_head(key), "concept")])
        relinked = aliases.redirect_mentions(tx, request.records, entity.id, new_id)
        for place, record_id in enumerate(request.records):
            if record_id not in relinked:
                raise NotFound(f"records.{place}: No record with this id names this entity.")
        if is_alias:
            relinked += aliases.set_by_hand(tx, new_id, name, key, key_head(key))
        return relinked

    workers.write(tenant.writer(entity.scope), work)
    return get_entity(tenant, new_id)


def _ids_to_draw(reader: Reader, request: MapInput) -> list[str]:
    """More than `limit` of them if there are that many, the most wanted first."""
    until = request.as_of or END_OF_TIME
    if request.around is None:
        # Memories, facts and entities take turns, so that none crowds out the others.
        turns = zip_longest(*queries.map_starts(reader, until, request.limit + 1), fillvalue=list[str]())
        return [id for turn in turns for group in turn for id in group]
    neighbours = queries.map_around(reader, request.around, request.shown, until, request.limit + 1)
    if neighbours is None:
        raise NotFound("There is no such entity or record. It may have been deleted.")
    return [request.around, *neighbours]


def _name_and_key(typed: str) -> tuple[str, str]:
    name = " ".join(Redactor()(typed).split())
    key = name_key(name)
    if not key:
        raise InvalidInput("A name needs a letter or a digit.")
    return name, key


def _refuse_if_merged(tx: Transaction, entity: Entity) -> None:
    key = name_key(entity.name)
    for known in mentions.known_names(tx, [key_head(key)]):
        if known.by_hand and known.key == key and known.entity != entity.id:
            raise InvalidInput(f"{entity.name!r} has been merged into another entity. Look this name up to find it.")


def _absorb_name(tx: Transaction, into: Entity, name: str, key: str, *, merged: bool) -> list[str]:
    """Have a name, and the entity of that name if there is one, stand for another entity. Return what is relinked."""
    aliases.move_corrections(tx, entity_id(tx.scope, key), into.id)
    return aliases.set_by_hand(tx, into.id, name, key, key_head(key), merged=merged)
