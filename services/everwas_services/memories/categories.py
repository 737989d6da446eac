"""A scope's categories, and sorting memories into them: by embedding, or by a language model."""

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
from everwas_services.models.embeddings import Embeddings, EmbeddingSpaces
from everwas_services.models.llms import LanguageModels
from everwas_services.paging import Paging
from everwas_services.records.memories import new_id
from everwas_services.records.redaction import Redactor
from everwas_services.records.write import Write
from everwas_vectors.terms import count_terms

MAX_CATEGORIES = 200

_MIN_FIT = 0.15
"""The cosine below which a memory fits no category."""
_CHARACTERS_READ = 2000
_FACETS_PER_CATEGORY = 20


class CategorySorter:
    """Finds the category that fits a memory best."""

    def __init__(self, spaces: EmbeddingSpaces, language_models: LanguageModels) -> None:
        self._spaces = spaces
        self._language_models = language_models
        self._embed_facets = lru_cache(maxsize=4096)(_unit_vectors)

    @property
    def steps_to_wait_for(self) -> tuple[StepName, ...]:
        """The `sort` step, unless that takes a language model, which is too slow for a reply."""
        return () if self._language_models.categoriser else ("sort",)

    def run(self, writer: Writer, ids: Sequence[str]) -> None:
        """The `sort` step. It asks first, and then stores the answers that still apply."""
        reader = writer.reader()
        categoriser = self._language_models.categoriser
        descriptions = memories.category_descriptions(reader)
        fits = {}
        for id, memory in memories.sortable(reader, ids).items():
            if categoriser and descriptions:
                fits[id] = categoriser.categorise(memory.text, descriptions, partial(reader.count_usage, writer.scope))
            else:
                fits[id] = self._best_fit((memory.text, tuple(descriptions.items())))

        def store(tx: Transaction) -> None:
            names = {None, *memories.category_descriptions(tx)}
            stored = memories.sortable(tx, list(fits))
            moved = [id for id, memory in stored.items() if fits[id] != memory.category and fits[id] in names]
            records.amend(tx, {id: {"category": fits[id]} for id in moved})

        writer.transaction(store)

    def category_for(self, tx: Write, text: str, chosen: str | None) -> dict[str, Any]:
        """Return a new memory's category as properties. With none, `Write.put` leaves it to the `sort` step."""
        descriptions = memories.category_descriptions(tx)
        if chosen is not None:
            return chosen_category(descriptions, chosen)
        if not descriptions:
            return {"category": None}
        if self._language_models.categoriser:
            return {}
        try:
            return {"category": tx.answers.ask_each(self._best_fit, [(text, tuple(descriptions.items()))])[0]}
        except Unavailable:
            return {}

    def _best_fit(self, question: tuple[str, tuple[tuple[str, str], ...]]) -> str | None:
        """`question` is a text, with each category's name and description. With no embedder, shared words count."""
        text, categories = question
        if not categories:
            return None
        text = text[:_CHARACTERS_READ]
        embeddings = self._spaces.serving.embeddings
        scores = {}
        if embeddings is None:
            terms = set(count_terms(text))
            for name, description in categories:
                scores[name] = float(len(terms & set(count_terms(f"{name} {description}"))))
        else:
            (vector,) = _unit_vectors(embeddings, (text,))
            for name, description in categories:
                scores[name] = float((self._embed_facets(embeddings, _facets(name, description)) @ vector).max())
        best = max(scores, key=scores.__getitem__)
        return best if scores[best] >= _MIN_FIT else None


def chosen_category(descriptions: Mapping[str, str], chosen: str | None) -> dict[str, Any]:
    """Return the properties of a memory that someone has put in this category, or with None in none."""
    names = {name.casefold(): name for name in descriptions}
    if chosen is not None and chosen.casefold() not in names:
        advice = f"It has {', '.join(map(repr, list(descriptions)[:20]))}." if descriptions else "Make it first."
        raise InvalidInput(f"This scope has no category {chosen!r}. {advice}")
    return {"category": chosen and names[chosen.casefold()], "sorted_by_hand": True}


def create_category(tenant: Tenant, request: CategoryInput) -> Category:
    id = new_id()
    fields = Redactor()(request.model_dump(exclude={"scope"}))

    def store(tx: Transaction) -> Category:
        _check_room_for(tx, fields["name"])
        memories.put_category(tx, id, fields)
        return _require(tx, id)

    return tenant.writer(request.scope).transaction(store)


def list_categories(tenant: Tenant, scope: str | None, paging: Paging, *, sorted_by_llm: bool) -> CategoryPage:
    fetch = partial(memories.list_categories, tenant.reader(scope))
    categories, cursor = paging.page(fetch, lambda each: [each.scope, each.name])
    return CategoryPage(categories=categories, next_cursor=cursor, sorted_by_llm=sorted_by_llm)


def update_category(tenant: Tenant, workers: Workers, id: str, request: CategoryUpdate) -> Category:
    """Change a category. A new name goes to all its memories."""
    given = Redactor()(request.model_dump(exclude_unset=True))
    fields = {name: value for name, value in given.items() if value or name == "icon"}

    def change(tx: Transaction) -> list[str]:
        old_name = _require(tx, id).name
        name = fields.get("name", old_name)
        members = []
        if name != old_name:
            _check_unused(name, [each for each in memories.category_descriptions(tx) if each != old_name])
            members = memories.category_members(tx, id)
            records.amend(tx, {member: {"category": name} for member in members})
        memories.put_category(tx, id, fields)
        return members

    workers.write(tenant.writer(_require(tenant.by_id(), id).scope), change)
    return _require(tenant.by_id(), id)


def delete_category(tenant: Tenant, workers: Workers, id: str) -> None:
    """Delete a category, leaving its memories unsorted."""

    def remove(tx: Transaction) -> list[str]:
        members = memories.category_members(tx, id)
        records.amend(tx, {member: {"category": None, "sorted_by_hand": None} for member in members})
        memories.delete_category(tx, id)
        return members

    workers.write(tenant.writer(_require(tenant.by_id(), id).scope), remove)


def restore_category(tenant: Tenant, workers: Workers, id: str) -> Category:
    """Undo a deletion, with the memories that nobody has placed since."""

    def bring_back(tx: Transaction) -> list[str]:
        if memories.get_category(tx, id):
            return []
        name = _require(tx, id, deleted=True).name
        _check_room_for(tx, name)
        members = memories.restore_category(tx, id)
        records.amend(tx, {each: {"category": name, "sorted_by_hand": by_hand} for each, by_hand in members.items()})
        return list(members)

    workers.write(tenant.writer(_require(tenant.by_id(), id, deleted=True).scope), bring_back)
    return _require(tenant.by_id(), id)


def sort_again(tenant: Tenant, request: SortInput) -> Queued:
    """Enqueue the `sort` step for a scope's memories."""

    def enqueue(tx: Transaction) -> Queued:
        ids = memories.release_for_sorting(tx, request.which)
        jobs.enqueue(tx, ids, ["sort"], jobs.priority_for(len(ids)))
        return Queued(queued=len(ids))

    return tenant.writer(request.scope).transaction(enqueue)


def _require(source: Source, id: str, *, deleted: bool = False) -> Category:
    if category := memories.get_category(source, id, deleted=deleted):
        return category
    raise NotFound("This key can see no category with this id.")


def _check_room_for(tx: Transaction, name: str) -> None:
    names = list(memories.category_descriptions(tx))
    _check_unused(name, names)
    if len(names) >= MAX_CATEGORIES:
        raise InvalidInput(f"A scope can have {MAX_CATEGORIES} categories. Delete one first.")


def _check_unused(name: str, others: Sequence[str]) -> None:
    if normalised(name).casefold() in (normalised(each).casefold() for each in others):
        raise InvalidInput(f"This scope already has a category {name!r}. Choose another name for one of them.")


def _unit_vectors(embeddings: Embeddings, texts: tuple[str, ...]) -> Vectors:
    if not embeddings.working:
        raise Unavailable("The embedder is not working, so memories cannot be sorted for now.")
    rows = embeddings.embed_texts(texts)
    unit: Vectors = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)
    return unit


def _facets(name: str, description: str) -> tuple[str, ...]:
    """A description often lists several things, and a memory need fit only one."""
    parts = re.split(r"[,;:.]\s| (?:and|or|und|oder) ", description)[:_FACETS_PER_CATEGORY]
    return tuple(dict.fromkeys(f"{name}: {part.strip()}" for part in [description, *parts] if part.strip()))
