"""Small index entries and probes."""

import numpy as np

from everwas.selection import Selection
from everwas.vector_index import Card, Dense, Entry, Probe

HOME = Selection("acme", ("home",))


def entry(id, *, owner="acme", scope="home", terms=None, context=None, rows=((1, 0, 0),), **fields):
    card = Card(id, fields.pop("type", "memory"), id, None, None, 3, fields.pop("when", 0.0), False, (), ())
    terms = {1: 1.0} if terms is None else terms
    dense = None if rows is None else Dense(f"print-{id}", np.array(rows, dtype=np.float32))
    defaults = {"card": card, "current": True, "collection": None, "session": None, "tags": (), "facets": ()}
    return Entry(owner, scope, terms=terms, context=context or terms, dense=dense, **(defaults | fields))


def near(*vector, limit=50, among=None):
    return Probe("dense", np.array(vector, dtype=np.float32), limit, among)


def having(*terms, field="terms", limit=50, among=None):
    return Probe(field, dict.fromkeys(terms, 1.0), limit, among)


def scores(index, probe, selection=HOME):
    """The score of each match by id, best first."""
    (matches,) = index.search(selection, [probe])
    return {match.card.id: match.score for match in matches}
