"""Which of a session's instructions are in force."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import cast

from everwas.models.sessions import Sends
from everwas_graph import messages
from everwas_graph.handles import Transaction
from everwas_graph.sessions import Head
from everwas_services.sessions.intake import Incoming


@dataclass(frozen=True)
class Pins:
    """A request's instructions. Those of a sync take the place of those in force, and appended ones add to them."""

    given: list[Incoming]
    leading: list[Incoming]
    in_force: dict[str, list[str]]
    """Their fingerprints, by id."""
    sends: Sends | None
    replacing: bool

    @classmethod
    def of(
        cls, tx: Transaction, head: Head, incoming: Sequence[Incoming], sends: Sends | None, *, apart: bool
    ) -> "Pins":
        """`apart` says that the first came as the request's `system`. Those already in force are given their ids."""
        given, replacing = [each for each in incoming if each.instructs], apart or sends is not None
        leading = list(takewhile(lambda each: each.instructs, incoming)) if replacing or not head.last else []
        marks = messages.marks(tx, [*head.leading, *head.inline]) if given else {}
        by_print = {each: id for id, mark in marks.items() for each in mark.prints}
        for each in given if sends else given[:apart]:
            each.id = by_print.get(each.fingerprint(by_print))
        return cls(given, leading, {id: mark.prints for id, mark in marks.items()}, sends, replacing)

    def apply(self, head: Head) -> bool:
        """Call it once all have ids. Return whether anything changed."""
        before = head.leading, head.inline
        leading = [] if self.sends == "all" or (self.replacing and self.leading) else [*head.leading]
        inline = [] if self.sends == "all" or (self.sends and self.given) else [*head.inline]
        prints = {each for id in (*leading, *inline) for each in self.in_force.get(id, ())}
        known = {each for prints in self.in_force.values() for each in prints}
        for each in self.given:
            if (print := each.fingerprint(known)) not in prints and not each.repeats_an_id:
                prints.add(print)
                (leading if each in self.leading else inline).append(cast(str, each.id))
        head.leading, head.inline = leading, inline
        return before != (leading, inline)
