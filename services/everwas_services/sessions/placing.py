"""Where a request's messages go in a session's tree: which are known, which are new, and which are left behind."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from everwas.models.sessions import Sends
from everwas.selection import digest
from everwas_graph import messages
from everwas_graph.handles import Transaction
from everwas_graph.messages import Mark
from everwas_graph.projections import to_time
from everwas_graph.records import Draft
from everwas_graph.sessions import Head
from everwas_pipelines.chat.alignment import Alignment, align, is_history, same
from everwas_services.sessions.intake import Incoming

_NEAR = 200
"""A sync first looks at this many more of the latest turns than it was sent, so its cost does not grow with the log."""
_OPENING = 50

LEFT_BEHIND = "The chat went on along another branch."


@dataclass
class Placing:
    """It reads the log and moves `head`, and leaves the writing to its caller."""

    tx: Transaction
    head: Head
    key_name: str
    drafts: list[Draft] = field(default_factory=list)
    left: dict[str, Mark] = field(default_factory=dict)
    revived: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The changes to the messages that come back to the current branch."""

    def changes(self) -> dict[str, dict[str, Any]]:
        # An edit is a correction: the old turn never held, so its facts end no others.
        ended = {id: {"valid_to": to_time(each.valid_from), "reason": LEFT_BEHIND} for id, each in self.left.items()}
        return ended | self.revived

    def align(self, turns: Sequence[Incoming], sends: Sends, *, asking: bool) -> None:
        """Give the turns that are already on the branch their ids, and leave behind what they do not lead to."""
        if (sends == "new" and not asking) or not (turns and self.head.last):
            return
        branch, alignment = self._compare(turns, sends, asking)
        for turn, place in zip(turns, alignment.matched, strict=False):
            turn.id = branch[place].id
        if any(each.reading.asks for each in turns[len(alignment.matched) :]):
            self.head.sent_history = (is_history(alignment, branch) and not branch[0].follows) or None
        if left := branch[alignment.kept :]:
            self.head.last, self.head.branched, self.left = left[0].follows, True, {each.id: each for each in left}

    def extend(self, new: Sequence[Incoming], *, syncing: bool) -> list[str]:
        """Draft the messages that are not stored yet. Return the ids of the turns that extend the branch."""
        head, names = self.head, [id for each in new if each.source_id for id in self._names(each)]
        known, placed, follows = messages.marks(self.tx, names), dict[str, tuple[Incoming, str | None]](), head.last
        for each in new:
            if each.source_id:
                each.id = self._named(each, known, placed, syncing=syncing)
            else:
                # An id that follows from the turn before lets a branch that was left behind be known again.
                each.id = secrets.token_hex(12) if each.instructs else self._id(follows, each.fingerprint())
            old = known.get(each.id)
            stays = old and (self._is_current(old) or not (syncing or old.follows == follows))
            if not (stays or each.id in placed):
                placed[each.id] = each, None if each.instructs else follows
                follows = follows if each.instructs else each.id
        if head.branched:
            known |= messages.marks(self.tx, [*placed, head.last or ""])
        self._draft(list(placed.values()), known)
        head.last = follows
        return [id for id, (each, _) in placed.items() if not each.instructs]

    def _compare(self, turns: Sequence[Incoming], sends: Sends, asking: bool) -> tuple[list[Mark], Alignment]:
        head = self.head

        def compared(branch: list[Mark], *, whole: bool = True) -> tuple[list[Mark], Alignment]:
            known = {print for each in branch for print in each.prints}
            sent = [each.sent(known) for each in turns]
            return branch, align(branch, sent, sends, whole=whole, asking=asking, sent_history=bool(head.sent_history))

        end, opening = messages.branch(self.tx, head.id, head.start, 2 * len(turns) + _NEAR, _OPENING)
        _, near = compared(end, whole=not opening)
        if not opening or sends == "new":
            return end, near
        is_rooted = same(turns[0].sent(opening[0].prints), opening[0])
        if sends == "auto" and (len(turns) < 3 or (near.matched and not is_rooted)):
            return end, near
        if sends == "auto" and is_rooted:
            # Fixed examples and the latest turns need nothing of what lies between them.
            both, found = compared(opening + end)
            if found.kept == len(both):
                return both, found
        return compared(messages.branch(self.tx, head.id, head.start, head.length)[0])

    def _names(self, message: Incoming) -> tuple[str, str]:
        """The id of the first message with its `source_id`, and its own if it is a later wording."""
        return self._id("named", message.source_id), self._id("named", message.source_id, message.fingerprint())

    def _named(
        self,
        message: Incoming,
        known: dict[str, Mark],
        placed: dict[str, tuple[Incoming, str | None]],
        *,
        syncing: bool,
    ) -> str:
        first, reworded = self._names(message)
        old = known.get(first)
        prints = [placed[first][0].fingerprint()] if first in placed else old.prints if old else None
        if prints is None or message.fingerprint(prints) in prints:
            return first
        if syncing or (old and not self._is_current(old)):
            return reworded
        message.repeats_an_id = True
        return first

    def _is_current(self, mark: Mark) -> bool:
        return mark.current and mark.id not in self.left

    def _draft(self, placed: Sequence[tuple[Incoming, str | None]], known: dict[str, Mark]) -> None:
        head = self.head
        reached = known[head.last].position if head.last in known else -1
        for each, follows in placed:
            if (old := known.get(cast(str, each.id))) is None:
                self.drafts.append(each.draft(head, self.key_name, head.length, follows))
                position = head.length
            else:
                position = old.position if old.position > reached else head.length
                self.revived[old.id] = {"valid_to": None, "reason": None, "position": position, "follows": follows}
            head.length = max(head.length, position + 1)
            reached = reached if each.instructs else position

    def _id(self, *parts: str | None) -> str:
        return digest("message", self.head.id, self.head.clears, *parts)
