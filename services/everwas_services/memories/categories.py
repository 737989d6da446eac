"""Making, changing, deleting and restoring categories."""

from functools import partial

from everwas.errors import InvalidInput, NotFound
from everwas.models.base import normalised
from everwas.models.memories import Category, CategoryInput, CategoryPage, CategoryUpdate, Queued, SortInput
from everwas_graph import categories, outbox, records
from everwas_graph.handles import Source, Tenant, Transaction
from everwas_services.memories.drafting import new_id
from everwas_services.paging import Paging
from everwas_services.redacting import Redactor
from everwas_services.work.workers import Workers

MAX_CATEGORIES = 200


def create(tenant: Tenant, wanted: CategoryInput) -> Category:
    id, fields = new_id(), Redactor()(wanted.model_dump(exclude={"scope"}))

    def store(tx: Transaction) -> Category:
        _check_room(tx, fields["name"])
        categories.put(tx, id, fields)
        return _get(tx, id)

    return tenant.writer(wanted.scope).transaction(store)


def listed(tenant: Tenant, scope: str | None, paging: Paging, *, sorted_by_llm: bool) -> CategoryPage:
    found, cursor = paging.page(partial(categories.listed, tenant.reader(scope)), lambda each: [each.scope, each.name])
    return CategoryPage(categories=found, next_cursor=cursor, sorted_by_llm=sorted_by_llm)


def update(tenant: Tenant, workers: Workers, id: str, wanted: CategoryUpdate) -> Category:
    given = Redactor()(wanted.model_dump(exclude_unset=True))
    fields = {name: value for name, value in given.items() if value or name == "icon"}

    def change(tx: Transaction) -> list[str]:
        old, moved = _get(tx, id).name, list[str]()
        if (name := fields.get("name", old)) != old:
            _others(tx, name, old)
            moved = categories.members(tx, id)
            records.amend(tx, {member: {"category": name} for member in moved})
        categories.put(tx, id, fields)
        return moved

    workers.write(tenant.writer(_get(tenant.by_id(), id).scope), change)
    return _get(tenant.by_id(), id)


def delete(tenant: Tenant, workers: Workers, id: str) -> None:
    def remove(tx: Transaction) -> list[str]:
        members = categories.members(tx, id)
        records.amend(tx, {member: {"category": None, "sorted_by_hand": None} for member in members})
        categories.delete(tx, id)
        return members

    workers.write(tenant.writer(_get(tenant.by_id(), id).scope), remove)


def restore(tenant: Tenant, workers: Workers, id: str) -> Category:
    def bring_back(tx: Transaction) -> list[str]:
        if categories.get(tx, id):
            return []
        name = _get(tx, id, deleted=True).name
        _check_room(tx, name)
        members = categories.restore(tx, id)
        records.amend(tx, {each: {"category": name, "sorted_by_hand": by_hand} for each, by_hand in members.items()})
        return list(members)

    workers.write(tenant.writer(_get(tenant.by_id(), id, deleted=True).scope), bring_back)
    return _get(tenant.by_id(), id)


def sort(tenant: Tenant, wanted: SortInput) -> Queued:
    def owe(tx: Transaction) -> Queued:
        ids = categories.to_sort(tx, wanted.which)
        outbox.owe(tx, ids, ["sort"], outbox.priority_for(len(ids)))
        return Queued(queued=len(ids))

    return tenant.writer(wanted.scope).transaction(owe)


def _get(source: Source, id: str, *, deleted: bool = False) -> Category:
    if category := categories.get(source, id, deleted=deleted):
        return category
    raise NotFound("This key can see no category with this id.")


def _check_room(tx: Transaction, name: str) -> None:
    if len(_others(tx, name, None)) >= MAX_CATEGORIES:
        raise InvalidInput(f"A scope can have {MAX_CATEGORIES} categories. Delete one first.")


def _others(tx: Transaction, name: str, own: str | None) -> list[str]:
    """The names of the scope's other categories, none of which may be this one."""
    others = [each for each in categories.described(tx) if each != own]
    if normalised(name).casefold() in (normalised(each).casefold() for each in others):
        raise InvalidInput(f"This scope already has a category {name!r}. Choose another name for one of them.")
    return others
