from everwas.models.memories import Category, CategoryInput, CategoryPage, CategoryUpdate, Queued, SortInput
from everwas_services.api.gate import Caller, NameFilter, Paged, Wired, router
from everwas_services.memories import categories

routes = router("categories")


@routes.post("/categories", status_code=201)
def create_category(body: CategoryInput, caller: Caller) -> Category:
    """New memories are sorted into it. For those already stored, sort them again."""
    return categories.create(caller, body)


@routes.get("/categories")
def list_categories(caller: Caller, services: Wired, paging: Paged, scope: NameFilter = None) -> CategoryPage:
    return categories.listed(caller, scope, paging, sorted_by_llm=services.lineup.categoriser is not None)


@routes.post("/categories/sort", status_code=202)
def sort_memories(body: SortInput, caller: Caller) -> Queued:
    """Sort a scope's memories again, in the background."""
    return categories.sort(caller, body)


@routes.patch("/categories/{id}")
def update_category(id: str, body: CategoryUpdate, caller: Caller, services: Wired) -> Category:
    return categories.update(caller, services.workers, id, body)


@routes.delete("/categories/{id}", status_code=204)
def delete_category(id: str, caller: Caller, services: Wired) -> None:
    """Its memories are kept, unsorted."""
    categories.delete(caller, services.workers, id)


@routes.post("/categories/{id}/restore")
def restore_category(id: str, caller: Caller, services: Wired) -> Category:
    """Undo a deletion. Its memories return to it, except those that have since been placed by hand."""
    return categories.restore(caller, services.workers, id)
