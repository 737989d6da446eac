"""How strong a record is, from its use, feedback and age.

A new memory has a strength of about 1, the product of these factors:

- age: it halves with each half-life since the memory was last recalled or changed, unless that is pinned or has
  importance 5
- use: up to 1.1
- votes: 1.5 for each good one, up to three, and its inverse for each bad one, up to six
- confidence: from 0.5 to 1
- valence: 1.1 if positive or negative, 1.25 if critical
- weakened: 0.25
"""

import math
from datetime import datetime, timedelta

from everwas.models.records import Record

# In days: the half-life at first and at least, and what a recall and a vote add to it.
HALF_LIFE = 7.0
SHORTEST_HALF_LIFE = 1.0
RECALL_DAYS = 2.0
GOOD_VOTE_DAYS = 5.0
BAD_VOTE_DAYS = -3.0

_VALENCE = {"positive": 1.1, "negative": 1.1, "critical": 1.25}
_VOTE = 1.5
_MOST_GOOD_VOTES = 3
_MOST_BAD_VOTES = 6
_WEAKENED = 0.25
_FADED = 0.92
"""What is left of a score once a memory has faded away. Age alone must not bury the only answer."""


def strength(record: Record, now: datetime) -> float:
    return _strength_without_age(record) * _freshness(record, now)


def score_factor(record: Record, now: datetime) -> float:
    """Return the factor for its score in a search: the square root of all but age, and 3% a step of importance."""
    importance = 1 + 0.03 * ((record.importance or 3) - 3)
    return math.sqrt(_strength_without_age(record)) * importance * (_FADED + (1 - _FADED) * _freshness(record, now))


def has_decayed(memory: Record, now: datetime, unused_days: float, min_uses: int) -> bool:
    """Tell whether a memory is unused and may be archived.

    What a new session is told of counts as in use, though no search returns it.
    """
    kept = _never_fades(memory) or memory.confirmed or memory.open_item or (memory.feedback or 0) > 0
    return not kept and (memory.access_count or 0) < min_uses and _idle_time(memory, now) >= timedelta(days=unused_days)


def after_vote(record: Record, *, good: bool) -> dict[str, float]:
    """Return the fields that a vote changes."""
    changes: dict[str, float] = {"feedback": (record.feedback or 0) + (1 if good else -1)}
    if record.type == "memory":
        half_life = (record.half_life or HALF_LIFE) + (GOOD_VOTE_DAYS if good else BAD_VOTE_DAYS)
        changes["half_life"] = max(SHORTEST_HALF_LIFE, half_life)
    return changes


def _strength_without_age(record: Record) -> float:
    confidence = 1 if record.confidence is None else (1 + record.confidence) / 2
    # Each search that returns it counts as a use, so this must stay small or it would feed on itself.
    use = 1 + min(0.1, 0.02 * math.log1p(record.access_count or 0))
    votes = math.pow(_VOTE, max(-_MOST_BAD_VOTES, min(_MOST_GOOD_VOTES, record.feedback or 0)))
    return confidence * _VALENCE.get(record.valence or "", 1) * use * votes * (_WEAKENED if record.weakened else 1)


def _freshness(record: Record, now: datetime) -> float:
    if record.type != "memory" or _never_fades(record):
        return 1
    half_life = max(SHORTEST_HALF_LIFE, record.half_life or HALF_LIFE)
    return math.pow(0.5, max(0, _idle_time(record, now).days) / half_life)


def _never_fades(record: Record) -> bool:
    return bool(record.pinned or record.importance == 5)


def _idle_time(record: Record, now: datetime) -> timedelta:
    # Being weakened makes a new version, which must not count as a fresh start.
    since = min(record.valid_from, record.recorded_at) if record.weakened else record.recorded_at
    return now - max(since, record.used_at or since)
