"""The client's methods for categories."""

from types import EllipsisType
from typing import Literal

from everwas._client.binding import action, listing
from everwas._client.calls import (
    Call,
    Pages,
    Steps,
    ask,
    body,
    clearable,
    segment,
    send,
)
from everwas._models.categories import Category, CategoryInput, CategoryPage, CategoryUpdate, Queued, SortInput


class Categories:
    @action
    def create_category(
        self, name: str, description: str, *, scope: str | None = None, icon: str | None = None
    ) -> Steps[Category]:
        """Make a category. New memories are sorted by its description; for stored ones, call `sort_memories`."""
        category = body(CategoryInput, name=name, description=description, scope=scope, icon=icon)
        return ask(Category, Call("POST", "/v1/categories", body=category))

    @listing
    def categories(self, scope: str | None = None) -> Pages[Category]:
        """The categories, each with its number of memories."""
        return Pages(Call("GET", "/v1/categories", {"scope": scope}), CategoryPage, lambda page: page.categories)

    @action
    def update_category(
        self, id: str, *, name: str | None = None, description: str | None = None, icon: str | EllipsisType | None = ...
    ) -> Steps[Category]:
        """Change a category. `icon=None` removes its icon."""
        fields = body(CategoryUpdate, name=name, description=description, icon=clearable(icon))
        return ask(Category, Call("PATCH", f"/v1/categories/{segment(id)}", body=fields))

    @action
    def delete_category(self, id: str) -> Steps[None]:
        """Delete a category. Its memories are kept, unsorted."""
        yield from send(Call("DELETE", f"/v1/categories/{segment(id)}"))

    @action
    def restore_category(self, id: str) -> Steps[Category]:
        """Undo a deletion. Its memories return to it, except those that have since been placed by hand."""
        return ask(Category, Call("POST", f"/v1/categories/{segment(id)}/restore"))

    @action
    def sort_memories(
        self, *, scope: str | None = None, which: Literal["unsorted", "automatic", "all"] = "unsorted"
    ) -> Steps[Queued]:
        """Sort a scope's memories again, in the background. `wait` returns once that is done."""
        return ask(Queued, Call("POST", "/v1/categories/sort", body=body(SortInput, scope=scope, which=which)))
