"""Sorts memories into their scope's categories: by embedding, or by a language model."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from everwas.errors import InvalidInput, Unavailable
from everwas.vector_index import Vectors
from everwas_graph import categories, outbox, records
from everwas_graph.handles import Transaction, Writer
from everwas_graph.outbox import StepName
from everwas_services.embeddings import Embeddings
from everwas_services.models.lineup import Lineup
from everwas_services.spaces import Spaces
from everwas_vectors.terms import count_terms

FITS_FROM = 0.15
"""The cosine below which a memory fits no category."""
_READ = 2000


class Sorter:
    def __init__(self, spaces: Spaces, lineup: Lineup) -> None:
        self._spaces, self._lineup = spaces, lineup
        self._vectors = lru_cache(maxsize=4096)(_embed)

    @property
    def quick(self) -> tuple[StepName, ...]:
        """Its step, if that is worth waiting for."""
        return () if self._lineup.categoriser else ("sort",)

    def __call__(self, writer: Writer, ids: Sequence[str]) -> None:
        """The `sort` step."""
        reader, model = writer.reader(), self._lineup.categoriser
        described, count = categories.described(reader), partial(reader.count_usage, writer.scope)
        fits = {
            id: model.categorise(text, described, count) if model and described else self._fit(text, described)
            for id, (text, _) in categories.sortable(reader, ids).items()
        }

        def store(tx: Transaction) -> None:
            names, stored = {None, *categories.described(tx)}, categories.sortable(tx, list(fits))
            moved = [id for id, (_, category) in stored.items() if fits[id] != category and fits[id] in names]
            records.amend(tx, {id: {"category": fits[id]} for id in moved})

        writer.transaction(store)

    def at_once(self, tx: Transaction, id: str, text: str, chosen: str | None) -> dict[str, Any]:
        """A memory's category as properties. What would take long to find is owed instead."""
        described = categories.described(tx)
        if chosen is not None:
            return by_hand(described, chosen)
        try:
            if not (self._lineup.categoriser and described):
                return {"category": self._fit(text, described)}
        except Unavailable:
            pass
        outbox.owe(tx, [id], ["sort"], "live")
        return {}

    def later(self, tx: Transaction, chosen: Mapping[str, str | None]) -> dict[str, dict[str, Any]]:
        """Like `at_once` for many memories, by id."""
        described = categories.described(tx)
        unsorted = [id for id, name in chosen.items() if described and name is None]
        outbox.owe(tx, unsorted, ["sort"], outbox.priority_for(len(unsorted)))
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
    rows = embeddings.of_texts(texts)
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
