"""Keeps what was distilled from a session true to its current branch."""

from dataclasses import dataclass

from everwas_graph import records, yields
from everwas_graph.handles import Transaction
from everwas_services.memories.editing import close_gap
from everwas_services.sessions.placing import LEFT_BEHIND, Placing


@dataclass(frozen=True)
class Moved:
    """The turns that left or rejoined the branch of a session which feeds a personal scope."""

    scope: str
    session: str
    left: list[str]
    revived: list[str]


def follow_branch(placing: Placing) -> None:
    """Withdraw what came from the turns left behind, and have the session distilled again where it has changed."""
    tx, head = placing.tx, placing.head
    left = [each for id, each in placing.left.items() if each.position < head.harvested and id not in placing.revived]
    back = [each["position"] for id, each in placing.revived.items() if id not in placing.left]
    if withdrawn := yields.withdraw(tx, head.id, [each.id for each in left]):
        records.retract(tx, withdrawn, "live")
        close_gap(tx, withdrawn)
    # Regenerating an answer that yielded nothing is not worth the work.
    changed = [each.position for each in left if withdrawn or each.asks] + [n for n in back if n < head.harvested]
    if changed:
        head.harvested, head.distilled, head.outdated, head.written_at = min(changed), head.start, True, tx.now


def moved_by(placing: Placing) -> Moved | None:
    head = placing.head
    if not head.personal or head.personal == head.scope or not (placing.left or placing.revived):
        return None
    left = [id for id in placing.left if id not in placing.revived]
    return Moved(head.personal, head.name, left, list(placing.revived))


def follow_in_personal_scope(moved: Moved, tx: Transaction) -> None:
    """Withdraw the preferences that came from the turns left behind, and bring back those of the revived ones."""
    withdrawn, back = yields.personal(tx, moved.session, moved.left, moved.revived, LEFT_BEHIND)
    records.amend(tx, {id: {"reason": LEFT_BEHIND} for id in withdrawn})
    records.retract(tx, withdrawn, "live")
    records.amend(tx, {id: {"retracted_at": None, "reason": None} for id in back})
    if withdrawn or back:
        close_gap(tx, withdrawn + back)
