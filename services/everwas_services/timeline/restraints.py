"""What keeps a newer statement from retiring an older one unasked, whatever their words say."""

from collections.abc import Set
from typing import NamedTuple

from everwas.models.records import Record
from everwas_pipelines.labels import Labels, differing, labels

_GUESS_BELOW = 0.5
_CONFIDENCE_MARGIN = 0.2


class Firmness(NamedTuple):
    """How firmly a record is held. Only memories have these fields."""

    kind: str | None
    confidence: float | None
    pinned: bool | None
    confirmed: bool | None

    @classmethod
    def of(cls, record: Record) -> "Firmness":
        return cls(record.kind, record.confidence, record.pinned, record.confirmed)

    @property
    def certainty(self) -> float:
        return 1 if self.confidence is None else self.confidence

    @property
    def guess(self) -> bool:
        return self.kind == "hypothesis" or self.certainty < _GUESS_BELOW

    def weaker_than(self, other: "Firmness") -> bool:
        margin = 0 if other.pinned or other.confirmed else _CONFIDENCE_MARGIN
        return (self.guess and not other.guess) or round(other.certainty - self.certainty, 6) > margin


def labels_of(record: Record) -> Labels:
    return labels(record.tags, record.metadata)


def restraint(older: Record, newer: Record, divided: Set[str] = frozenset()) -> str | None:
    """Why the newer may at most conflict with the older, or None if it may retire it.

    `divided` has the keys that tell apart the statements which the newer bears on.
    """
    return restraint_by((labels_of(older), Firmness.of(older)), (labels_of(newer), Firmness.of(newer)), divided)


def restraint_by(older: tuple[Labels, Firmness], newer: tuple[Labels, Firmness], divided: Set[str]) -> str | None:
    """Like `restraint`, from the labels and firmness of each."""
    (old_labels, old_firmness), (new_labels, new_firmness) = older, newer
    if differing(old_labels, new_labels):
        return "The newer may replace the older, but their metadata or tags give one key different values."
    if any(key in old_labels and key not in new_labels for key in divided):
        return "The newer may replace the older, but it lacks the metadata or tag that tells the older from others."
    if new_firmness.weaker_than(old_firmness):
        return "The newer may replace the older, but it is less certain."
    return None
