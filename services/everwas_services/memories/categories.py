"""A scope's categories, and sorting memories into them."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from everwas.errors import InvalidInput, NotFound, Unavailable
from everwas.models.base import normalised
from everwas.models.memories import Category, CategoryInput, CategoryPage, CategoryUpdate, Queued, SortInput
from everwas.vector_index import Vectors
from everwas_graph import jobs, memories, records
from everwas_graph.handles import Source, Tenant, Transaction, Writer
from everwas_graph.jobs import StepName
from everwas_services.jobs.workers import Workers
from everwas_services.memories.drafts import new_id
from everwas_services.models.embeddings import Embeddings, EmbeddingSpaces
from everwas_services.models.llms import LanguageModels
from everwas_services.paging import Paging
from everwas_services.records.redaction import Redactor
from everwas_vectors.terms import count_terms

# Making, changing, deleting and restoring categories.


MAX_CATEGORIES = 200


def create(tenant: Tenant, wanted: CategoryInput) -> Category:
    id, fields = new_id(), Redactor()(wanted.model_dump(exclude={"scope"}))

    def store(tx: Transaction) -> Category:
        _check_room(tx, fields["name"])
        memories.put_category(tx, id, fields)
        return _get(tx, id)

    return tenant.writer(wanted.scope).transaction(store)


def listed(tenant: Tenant, scope: str | None, paging: Paging, *, sorted_by_llm: bool) -> CategoryPage:
    found, cursor = paging.page(
        partial(memories.list_categories, tenant.reader(scope)), lambda each: [each.scope, each.name]
    )
    return CategoryPage(categories=found, next_cursor=cursor, sorted_by_llm=sorted_by_llm)


def update(tenant: Tenant, workers: Workers, id: str, wanted: CategoryUpdate) -> Category:
    given = Redactor()(wanted.model_dump(exclude_unset=True))
    fields = {name: value for name, value in given.items() if value or name == "icon"}

    def change(tx: Transaction) -> list[str]:
        old, moved = _get(tx, id).name, list[str]()
        if (name := fields.get("name", old)) != old:
            _others(tx, name, old)
            moved = memories.category_members(tx, id)
            records.amend(tx, {member: {"category": name} for member in moved})
        memories.put_category(tx, id, fields)
        return moved

    workers.write(tenant.writer(_get(tenant.by_id(), id).scope), change)
    return _get(tenant.by_id(), id)


def delete(tenant: Tenant, workers: Workers, id: str) -> None:
    def remove(tx: Transaction) -> list[str]:
        members = memories.category_members(tx, id)
        records.amend(tx, {member: {"category": None, "sorted_by_hand": None} for member in members})
        memories.delete_category(tx, id)
        return members

    workers.write(tenant.writer(_get(tenant.by_id(), id).scope), remove)


def restore(tenant: Tenant, workers: Workers, id: str) -> Category:
    def bring_back(tx: Transaction) -> list[str]:
        if memories.get_category(tx, id):
            return []
        name = _get(tx, id, deleted=True).name
        _check_room(tx, name)
        members = memories.restore_category(tx, id)
        records.amend(tx, {each: {"category": name, "sorted_by_hand": by_hand} for each, by_hand in members.items()})
        return list(members)

    workers.write(tenant.writer(_get(tenant.by_id(), id, deleted=True).scope), bring_back)
    return _get(tenant.by_id(), id)


def sort(tenant: Tenant, wanted: SortInput) -> Queued:
    def owe(tx: Transaction) -> Queued:
        ids = memories.to_sort(tx, wanted.which)
        jobs.enqueue(tx, ids, ["sort"], jobs.priority_for(len(ids)))
        return Queued(queued=len(ids))

    return tenant.writer(wanted.scope).transaction(owe)


def _get(source: Source, id: str, *, deleted: bool = False) -> Category:
    if category := memories.get_category(source, id, deleted=deleted):
        return category
    raise NotFound("This key can see no category with this id.")


def _check_room(tx: Transaction, name: str) -> None:
    if len(_others(tx, name, None)) >= MAX_CATEGORIES:
        raise InvalidInput(f"A scope can have {MAX_CATEGORIES} categories. Delete one first.")


def _others(tx: Transaction, name: str, own: str | None) -> list[str]:
    """The names of the scope's other categories, none of which may be this one."""
    others = [each for each in memories.category_descriptions(tx) if each != own]
    if normalised(name).casefold() in (normalised(each).casefold() for each in others):
        raise InvalidInput(f"This scope already has a category {name!r}. Choose another name for one of them.")
    return others


# Sorts memories into their scope's categories: by embedding, or by a language model.


FITS_FROM = 0.15
"""The cosine below which a memory fits no category."""
_READ = 2000


class CategorySorter:
    def __init__(self, spaces: EmbeddingSpaces, language_models: LanguageModels) -> None:
        self._spaces, self._lineup = spaces, language_models
        self._vectors = lru_cache(maxsize=4096)(_embed)

    @property
    def quick(self) -> tuple[StepName, ...]:
        """Its step, if that is worth waiting for."""
        return () if self._lineup.categoriser else ("sort",)

    def __call__(self, writer: Writer, ids: Sequence[str]) -> None:
        """The `sort` step."""
        reader, model = writer.reader(), self._lineup.categoriser
        described, count = memories.category_descriptions(reader), partial(reader.count_usage, writer.scope)
        fits = {
            id: model.categorise(text, described, count) if model and described else self._fit(text, described)
            for id, (text, _) in memories.sortable(reader, ids).items()
        }

        def store(tx: Transaction) -> None:
            names, stored = {None, *memories.category_descriptions(tx)}, memories.sortable(tx, list(fits))
            moved = [id for id, (_, category) in stored.items() if fits[id] != category and fits[id] in names]
            records.amend(tx, {id: {"category": fits[id]} for id in moved})

        writer.transaction(store)

    def at_once(self, tx: Transaction, id: str, text: str, chosen: str | None) -> dict[str, Any]:
        """A memory's category as properties. What would take long to find is owed instead."""
        described = memories.category_descriptions(tx)
        if chosen is not None:
            return by_hand(described, chosen)
        try:
            if not (self._lineup.categoriser and described):
                return {"category": self._fit(text, described)}
        except Unavailable:
            pass
        jobs.enqueue(tx, [id], ["sort"], "live")
        return {}

    def later(self, tx: Transaction, chosen: Mapping[str, str | None]) -> dict[str, dict[str, Any]]:
        """Like `at_once` for many memories, by id."""
        described = memories.category_descriptions(tx)
        unsorted = [id for id, name in chosen.items() if described and name is None]
        jobs.enqueue(tx, unsorted, ["sort"], jobs.priority_for(len(unsorted)))
        return {id: {} if name is None else by_hand(described, name) for id, name in chosen.items()}

    def _fit(self, text: str, described: Mapping[str, str]) -> str | None:
        if not described:
            return None
        if (embeddings := self._spaces.serving.embeddings) is None:
            terms = set(count_terms(text[:_READ]))
            scores = {
                name: float(len(terms & set(count_terms(f"{name} {about}")))) for name, about in described.items()
            }
        else:
            vector = _embed(embeddings, (text[:_READ],))[0]
            scores = {
                name: float((self._vectors(embeddings, _facets(name, about)) @ vector).max())
                for name, about in described.items()
            }
        best = max(scores, key=scores.__getitem__)
        return best if scores[best] >= FITS_FROM else None


def _embed(embeddings: Embeddings, texts: tuple[str, ...]) -> Vectors:
    if not embeddings.working:
        raise Unavailable("The embedder is not working, so memories cannot be sorted for now.")
    rows = embeddings.embed_texts(texts)
    unit: Vectors = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)
    return unit


def by_hand(described: Mapping[str, str], chosen: str | None) -> dict[str, Any]:
    names = {name.casefold(): name for name in described}
    if chosen is not None and chosen.casefold() not in names:
        known = f"It has {', '.join(map(repr, list(described)[:20]))}." if described else "Make it first."
        raise InvalidInput(f"This scope has no category {chosen!r}. {known}")
    return {"category": chosen and names[chosen.casefold()], "sorted_by_hand": True}


def _facets(name: str, description: str) -> tuple[str, ...]:
    """A description often lists several things, and a memory need fit only one."""
    parts = re.split(r"[,;:.]\s| (?:and|or|und|oder) ", description)
    return tuple(dict.fromkeys(f"{name}: {part.strip()}" for part in [description, *parts[:20]] if part.strip()))
