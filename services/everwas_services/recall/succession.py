"""Marks the hits that something later has outdated, and ranks each below its successor."""

import math
from collections.abc import Sequence

from everwas.models.search import Hit
from everwas_services.recall.verifying import Verifier

_LONGEST_CHAIN = 20


def with_successors(hits: Sequence[Hit], verifier: Verifier) -> list[Hit]:
    """Best first. A successor that the search did not find is brought in, if the filters admit it."""
    found, fresh = {hit.id: hit for hit in hits}, list(hits)
    selection = verifier.selection
    above: dict[str, set[str]] = {}
    for _ in range(_LONGEST_CHAIN):
        for fact in (fact for hit in fresh for fact in verifier.outdated[hit.id].values()):
            hit = found[fact.source]
            hit.outdated.append(fact)
            hit.superseded_by = hit.superseded_by if hit.valid_to and selection.moment.retired else fact.superseded_by
        for hit in fresh:
            retired = hit.valid_to and selection.moment.retired and hit.superseded_by
            above[hit.id] = {id for id in (retired, *(fact.superseded_by for fact in hit.outdated)) if id}
        if not (missing := {id for hit in fresh for id in above[hit.id]} - found.keys()):
            break
        admitted = verifier.admitted(sorted(missing)).values()
        fresh = [Hit(**vars(record), score=-math.inf) for record in admitted]
        found |= {hit.id: hit for hit in fresh}
    for _ in range(len(found) if any(above.values()) else 0):
        below = [
            (found[id], found[s]) for id in above for s in above[id] if s in found and found[s].score <= found[id].score
        ]
        if not below:
            break
        for hit, successor in below:
            successor.score = max(successor.score, hit.score + 1e-6)
    return sorted((hit for hit in found.values() if hit.score > -math.inf), key=lambda hit: -hit.score)
