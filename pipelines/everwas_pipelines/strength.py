"""How strong a record is, from its use, feedback and age. docs/upkeep.md gives the reasons."""

import math
from datetime import datetime, timedelta

from everwas.models.records import Record

HALF_LIFE, SHORTEST_HALF_LIFE = 7.0, 1.0
RECALL_DAYS, GOOD_DAYS, BAD_DAYS = 2.0, 5.0, -3.0

_VALENCE = {"positive": 1.1, "negative": 1.1, "critical": 1.25}
_VOTE, _MOST_GOOD, _MOST_BAD = 1.5, 3, 6
_WEAKENED = 0.25
_FADED = 0.92
"""What is left of a score once a memory has faded away. Age alone must not bury the only answer."""


def strength(record: Record, now: datetime) -> float:
    return _standing(record) * _freshness(record, now)


def score_factor(record: Record, now: datetime) -> float:
    """The factor for its score in a search."""
    importance = 1 + 0.03 * ((record.importance or 3) - 3)
    return math.sqrt(_standing(record)) * importance * (_FADED + (1 - _FADED) * _freshness(record, now))


def has_decayed(memory: Record, now: datetime, unused_days: float, min_uses: int) -> bool:
    """What a new session is told of is in use, though no search returns it."""
    kept = _never_fades(memory) or memory.confirmed or memory.open_item or (memory.feedback or 0) > 0
    return not kept and (memory.access_count or 0) < min_uses and _idle(memory, now) >= timedelta(days=unused_days)


def after_vote(record: Record, *, good: bool) -> dict[str, float]:
    """The fields that a vote changes."""
    half_life = max(SHORTEST_HALF_LIFE, (record.half_life or HALF_LIFE) + (GOOD_DAYS if good else BAD_DAYS))
    votes = {"feedback": (record.feedback or 0) + (1 if good else -1)}
    return votes | ({"half_life": half_life} if record.type == "memory" else {})


def _standing(record: Record) -> float:
    confidence = 1 if record.confidence is None else (1 + record.confidence) / 2
    # Each search that returns it counts as a use, so this must stay small or it would feed on itself.
    use = 1 + min(0.1, 0.02 * math.log1p(record.access_count or 0))
    votes = math.pow(_VOTE, max(-_MOST_BAD, min(_MOST_GOOD, record.feedback or 0)))
    return confidence * _VALENCE.get(record.valence or "", 1) * use * votes * (_WEAKENED if record.weakened else 1)


def _freshness(record: Record, now: datetime) -> float:
    if record.type != "memory" or _never_fades(record):
        return 1
    return math.pow(0.5, max(0, _idle(record, now).days) / max(SHORTEST_HALF_LIFE, record.half_life or HALF_LIFE))


def _never_fades(record: Record) -> bool:
    return bool(record.pinned or record.importance == 5)


def _idle(record: Record, now: datetime) -> timedelta:
    # Being weakened makes a new version, which must not count as a fresh start.
    since = min(record.valid_from, record.recorded_at) if record.weakened else record.recorded_at
    return now - max(since, record.used_at or since)
