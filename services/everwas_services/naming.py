"""Merging, splitting and naming entities by hand. Each is a ruling on a name, by which records are linked again."""

from collections.abc import Callable

from everwas.errors import InvalidInput, NotFound
from everwas.models.entities import AliasInput, Entity, EntityMergeInput, EntitySplitInput
from everwas_graph import aliases, links
from everwas_graph.handles import Tenant, Transaction
from everwas_graph.links import NewEntity
from everwas_pipelines.names import head_of, name_key
from everwas_services.entities import get
from everwas_services.redacting import Redactor
from everwas_services.work.resolution import entity_id
from everwas_services.work.workers import Workers


def add_alias(tenant: Tenant, workers: Workers, id: str, wanted: AliasInput) -> Entity:
    entity, (name, key) = get(tenant, id), _named(wanted.name)
    if key == name_key(entity.name):
        raise InvalidInput("That is the entity's own name.")

    def work(tx: Transaction) -> list[str]:
        _refuse_merged(tx, entity)
        # The name may be in texts where nothing took it for one.
        unnoticed = list(links.earlier_texts(tx, [name], verbatim=False))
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
        links.put_entities(tx, [NewEntity(new, name, key, head_of(key), "concept")])
        moved = aliases.mean(tx, wanted.records, entity.id, new)
        if strangers := [n for n, each in enumerate(wanted.records) if each not in moved]:
            raise NotFound(f"records.{strangers[0]}: No record with this id names this entity.")
        return moved + (aliases.rule(tx, new, name, key, head_of(key)) if is_alias else [])

    return _ruled(tenant, workers, entity, work, new)


def _named(given: str) -> tuple[str, str]:
    name = " ".join(Redactor()(given).split())
    if not (key := name_key(name)):
        raise InvalidInput("A name needs a letter or a digit.")
    return name, key


def _refuse_merged(tx: Transaction, entity: Entity) -> None:
    key = name_key(entity.name)
    for known in links.known_names(tx, [head_of(key)]):
        if known.by_hand and known.key == key and known.entity != entity.id:
            raise InvalidInput(f"{entity.name!r} has been merged into another entity. Look this name up to find it.")


def _absorb(tx: Transaction, into: Entity, name: str, key: str, *, merged: bool) -> list[str]:
    """Have a name, and the entity of that name if there is one, stand for another entity."""
    aliases.hand_over(tx, entity_id(tx.scope, key), into.id)
    return aliases.rule(tx, into.id, name, key, head_of(key), merged=merged)


def _ruled(
    tenant: Tenant, workers: Workers, entity: Entity, work: Callable[[Transaction], list[str]], result: str
) -> Entity:
    workers.write(tenant.writer(entity.scope), work)
    return get(tenant, result)
