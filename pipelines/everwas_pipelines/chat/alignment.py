"""Finds where the turns that a client sends belong on a session's current branch.

A client may send its whole history, its last few turns or only the new one, and may have edited, regenerated or
left out some. So turns are matched by place, never by membership: a second "yes" is new. Where two readings fit, the
one that leaves nothing behind wins. Above all, fixed example turns and then a new one look like an edit of the turn
that followed them last time. They are told apart by how the opening was logged: examples arrive in one request.
And a client that has just sent its whole history is not one that sends examples.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from everwas.models.sessions import Sends

_DISTINCTIVE_WORDS = 8
"""Fewer words than these may well be said twice in a chat."""
_PROMPTING_WORDS = 2
"""A turn as short as "next" or "go on" is more likely said again than regenerated."""
_REWRITTEN_AT_MOST = 2
"""How many of its first turns a client may have rewritten, with the rest still being recognised."""
_PLACES_TRIED = 200


class Sent(NamedTuple):
    """What aligning needs to know of a turn that a client sent."""

    print: str
    source_id: str | None
    asks: bool
    """Whether it starts a user's turn."""
    words: int
    answers: bool = False
    """Whether it is the assistant's."""


class Stored(Protocol):
    """What it needs to know of a logged turn."""

    @property
    def prints(self) -> Sequence[str]: ...
    @property
    def source_id(self) -> str | None: ...
    @property
    def asks(self) -> bool | None: ...
    @property
    def arrival(self) -> object:
        """The same for the turns that were logged by one request."""


class Alignment(NamedTuple):
    matched: list[int]
    """The places on the branch of the first turns sent. The rest are new."""
    kept: int
    """How many of the branch's turns stay on it."""


def same(sent: Sent, stored: Stored) -> bool:
    """Whether a turn that was sent can be this logged one."""
    return sent.print in stored.prints and (
        sent.source_id == stored.source_id or not (sent.source_id and stored.source_id)
    )


def align(
    branch: Sequence[Stored],
    sent: Sequence[Sent],
    sends: Sends = "auto",
    *,
    whole: bool = True,
    asking: bool = False,
    sent_history: bool = False,
) -> Alignment:
    """Return where the turns sent belong on the branch.

    `branch` is the current branch, or if not `whole` its end. With `asking`, a model is to go on from `sent`.
    `sent_history` is what `is_history` said of the last sync that brought a user's turn.
    """
    if not (branch and sent):
        return Alignment([], len(branch))
    if sends == "new":
        return _retried(branch, sent) if asking else Alignment([], len(branch))
    rooted = _follow(branch, sent, 0) if whole and same(sent[0], branch[0]) else None
    found = (rooted or Alignment([], 0)) if sends == "all" else _likeliest(branch, sent, rooted, whole=whole)
    if sends == "auto" and len(found.matched) == len(sent):
        # With nothing new, it is an old copy, unless it ends in something to be answered again.
        is_old = sent[-1].answers and not asking
        if is_old or (len(sent) == 1 and any(each.asks for each in branch[found.kept :])):
            return Alignment(found.matched, len(branch))
    if sends == "auto" and (examples := _examples(found, branch, sent)):
        start = examples[-1] + 1
        rest = align(branch[start:], sent[len(examples) :], whole=False, asking=asking)
        if rest.matched or not sent_history:
            return Alignment(examples + [start + place for place in rest.matched], start + rest.kept)
    return found


def is_history(reading: Alignment, branch: Sequence[Stored]) -> bool:
    """Whether the turns sent hold every user's turn that stays, and those came in several requests, unlike examples."""
    questions = {place for place in range(reading.kept) if branch[place].asks}
    return questions.issubset(reading.matched) and len({branch[place].arrival for place in questions}) > 1


def _retried(branch: Sequence[Stored], sent: Sequence[Sent]) -> Alignment:
    """New turns that already end the branch, with no answer, come from a model call that failed."""
    start = len(branch) - len(sent)
    is_retry = start >= 0 and all(map(same, sent, branch[start:]))
    return Alignment(list(range(start, len(branch))) if is_retry else [], len(branch))


def _examples(reading: Alignment, branch: Sequence[Stored], sent: Sequence[Sent]) -> list[int]:
    """The places of the turns that may be fixed examples, if taking them for the history would lose a user's turn."""
    if not _loses_a_question(reading, branch, sent):
        return []
    question = max((n for n, each in enumerate(sent) if each.asks), default=len(sent))
    opening = reading.matched[:question]
    # A question that ended its request was a real one, so the turn after it must have come with it.
    together = [*opening, opening[-1] + 1] if opening and branch[opening[-1]].asks else opening
    return opening if len({branch[place].arrival for place in together}) == 1 else []


def _loses_a_question(reading: Alignment, branch: Sequence[Stored], sent: Sequence[Sent]) -> bool:
    """Whether it leaves behind a user's turn that is not sent again, with no `source_id` to show an edit."""
    left = branch[reading.kept :]
    new = sent[len(reading.matched) :]
    if {each.source_id for each in left} & {each.source_id for each in new} - {None}:
        return False
    again = {each.print for each in new[:-1]}
    return any(each.asks and again.isdisjoint(each.prints) for each in left)


def _likeliest(branch: Sequence[Stored], sent: Sequence[Sent], rooted: Alignment | None, *, whole: bool) -> Alignment:
    if rooted and len(rooted.matched) < 2 and len(sent) < 3:
        is_prompting = len(sent) == 1 and sent[0].words <= _PROMPTING_WORDS
        if is_prompting or sum(bool(each.asks) for each in branch) > 1:
            rooted = None
    windows = list(_windows(branch, sent))
    overlap = _longest([each for each in windows if _continues(each, branch, sent)])
    if rooted and not (overlap and len(overlap.matched) >= len(rooted.matched)):
        return _across_a_gap(rooted, branch, sent) or rooted
    if found := overlap or _longest([each for each in windows if _distinctive(each, sent)]):
        return found
    edited = [n for n, each in enumerate(branch) if sent[0].source_id and each.source_id == sent[0].source_id]
    if edited:
        return Alignment([], edited[0])
    return _rewritten(branch, sent, whole=whole) or Alignment([], len(branch))


def _follow(branch: Sequence[Stored], sent: Sequence[Sent], start: int) -> Alignment:
    """Match turn by turn. What the assistant and its tools said may be missing from those sent."""
    matched = list[int]()
    place = start
    for turn in sent:
        ahead = place
        while ahead < len(branch) and not branch[ahead].asks and not same(turn, branch[ahead]):
            ahead += 1
        if ahead == len(branch) or not same(turn, branch[ahead]):
            # A new question comes after the answers that were left out. A new answer takes their place.
            return Alignment(matched, ahead if turn.asks else place)
        matched.append(ahead)
        place = ahead + 1
    return Alignment(matched, place)


def _across_a_gap(opening: Alignment, branch: Sequence[Stored], sent: Sequence[Sent]) -> Alignment | None:
    """The first turns and the last few, without those between."""
    rest = sent[len(opening.matched) :]
    later = [each for each in _windows(branch, rest) if each.matched[0] >= opening.kept] if len(rest) > 1 else []
    ending = _longest([each for each in later if each.matched[-1] == len(branch) - 1])
    return ending and Alignment(opening.matched + ending.matched, ending.kept)


def _windows(branch: Sequence[Stored], sent: Sequence[Sent]) -> Iterator[Alignment]:
    """The readings of `sent` as a stretch of the branch, latest first."""
    places = [place for place in reversed(range(len(branch))) if same(sent[0], branch[place])]
    return (_follow(branch, sent, place) for place in places[:_PLACES_TRIED])


def _continues(reading: Alignment, branch: Sequence[Stored], sent: Sequence[Sent]) -> bool:
    """Whether the turns sent begin with those that end the branch."""
    left_out_an_answer = len(reading.matched) < len(sent)
    return reading.kept == len(branch) and (left_out_an_answer or reading.matched[-1] == len(branch) - 1)


def _distinctive(reading: Alignment, sent: Sequence[Sent]) -> bool:
    matched = sent[: len(reading.matched)]
    if any(each.source_id for each in matched):
        return True
    return len(matched) > 1 and (len(sent) > 2 or sum(each.words for each in matched) >= _DISTINCTIVE_WORDS)


def _longest(readings: Sequence[Alignment]) -> Alignment | None:
    return max(readings, key=lambda each: len(each.matched), default=None)


def _rewritten(branch: Sequence[Stored], sent: Sequence[Sent], *, whole: bool) -> Alignment | None:
    """The history with a new opening. Taken for new turns, all of it would be appended again on every call."""
    for skipped in range(1, min(_REWRITTEN_AT_MOST, len(sent) - 2) + 1):
        rest = sent[skipped:]
        for reading in _windows(branch, rest):
            in_place = whole and reading.matched[0] == skipped
            words = sum(each.words for each in rest[: len(reading.matched)])
            ends = reading.matched[-1] == len(branch) - 1
            if (in_place and ends) or (len(reading.matched) > 1 and words >= _DISTINCTIVE_WORDS and (in_place or ends)):
                # One turn before the same answer was reworded. Any other opening may be a summary or examples.
                first = 0 if in_place and skipped == 1 else reading.matched[0]
                return None if _examples(reading, branch, rest) else Alignment([], first)
    return None
