"""Brings the stored validity of memories and facts into line with the verdicts on them."""

from collections.abc import Sequence

from everwas_graph import records, statements
from everwas_graph.handles import Transaction
from everwas_graph.statements import Web
from everwas_services.timeline.facts import settle_facts
from everwas_services.timeline.runs import Standing, standings


def settle(tx: Transaction, ids: Sequence[str]) -> list[str]:
    """Call it for records that have come, gone or been ruled on. Return the ids of the memories that it changes."""
    if not ids:
        return []
    changed = apply(tx, statements.joined(tx, ids))
    settle_facts(tx, [*{*ids, *changed}])
    return changed


def apply(tx: Transaction, web: Web) -> list[str]:
    """Write the memories' part of it, and leave their facts to the caller."""
    changes = {}
    for id, standing in standings(web).items():
        record = web.statements[id].record
        if record.type == "memory" and standing != tuple(getattr(record, name) for name in Standing._fields):
            changes[id] = standing._asdict()
    records.amend(tx, changes)
    return list(changes)
