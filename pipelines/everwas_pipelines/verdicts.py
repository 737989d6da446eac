"""What a newer claim does to an older one: the judge's opinion, held back wherever acting on it could lose a fact."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from everwas import Judge
from everwas.errors import InvalidInput
from everwas.models.claims import LASTING, ClaimInContext, Context, Standing, Subject, Topic
from everwas.text import split_words
from everwas_pipelines.dates import event_time
from everwas_pipelines.statements import case_differs, corrects_case, name_swapped, normalise_wording, numbers_differ
from everwas_pipelines.text.tokens import cut_to_tokens

REPLACES_ABOVE = (0.9, 0.92, 0.95, 0.99)
"""How sure the judge must be, by how many of the reader's labels speak against it. With more, it retires nothing."""
DUPLICATE_ABOVE = 0.7
CONFLICT_FROM = (0.5, 0.7, 0.9, 0.95)
JUDGED_TOKENS = 80
"""How much of each claim the judge is shown."""
_RETOLD_WITHIN = timedelta(hours=12)


class Assertion(NamedTuple):
    """A claim as somebody made it. The labels are those of `Claim`, or None if it has not been read."""

    text: str
    author: str
    standing: Standing | None = None
    topic: Topic | None = None
    subject: Subject | None = None
    name: str | None = None
    time: datetime | None = None
    """When it was said."""
    context: Context | None = None


class Verdict(NamedTuple):
    relation: Literal["replaces", "duplicate", "conflict", "coexists"]
    score: float
    """The judge's probability for what led to the relation, or 1 where a rule decided alone."""


class _Opinion(NamedTuple):
    """The judge's probabilities."""

    replaces: float
    duplicate: float
    coexists: float


def decide_verdicts(pairs: Sequence[tuple[Assertion, Assertion]], judge: Judge | None) -> list[Verdict]:
    """A verdict for each (older, newer), from at most two calls of the judge. Without one, only wording counts."""
    verdicts = {index: verdict for index, pair in enumerate(pairs) if (verdict := _by_rule(*pair))}
    if judge is not None:
        shown = {
            index: (_text_for_judge(older, newer), _text_for_judge(newer, older))
            for index, (older, newer) in enumerate(pairs)
            if index not in verdicts
        }
        judged = {index: _by_opinion(*pairs[index], opinion) for index, opinion in _ask(judge, shown).items()}
        # A duplicate must be one in both directions.
        turned = {index: shown[index][::-1] for index, verdict in judged.items() if verdict.relation == "duplicate"}
        for index, opinion in _ask(judge, turned).items():
            score = min(opinion.duplicate, judged[index].score)
            judged[index] = Verdict("duplicate", score) if score > DUPLICATE_ABOVE else Verdict("coexists", 1 - score)
        verdicts |= judged
    return [verdicts.get(index, Verdict("coexists", 1.0)) for index in range(len(pairs))]


def _by_rule(older: Assertion, newer: Assertion) -> Verdict | None:
    """The verdict, if it needs no judge."""
    if older.subject == newer.subject == "me" and older.author != newer.author:
        return Verdict("coexists", 1.0)
    if _two_occasions(older, newer):
        return Verdict("coexists", 1.0)
    old_wording = normalise_wording(older.text)
    new_wording = normalise_wording(newer.text)
    if old_wording == new_wording:
        return Verdict("replaces" if corrects_case(older.text, newer.text) else "duplicate", 1.0)
    return None if old_wording and new_wording else Verdict("coexists", 1.0)


def _two_occasions(one: Assertion, other: Assertion) -> bool:
    """Whether both are events, and name different days, or name none and were told on different days."""
    if not (one.standing == other.standing == "event" and one.time and other.time):
        return False
    first = event_time(one.text, one.time)
    second = event_time(other.text, other.time)
    if first and second:
        return first.end <= second.start or second.end <= first.start
    return not (first or second) and abs(one.time - other.time) > _RETOLD_WITHIN


def _text_for_judge(own: Assertion, other: Assertion) -> str:
    """The text, with "I" for the name of one who speaks of themselves in the other. The judge is trained on that."""
    text = cut_to_tokens(own.text.strip(), JUDGED_TOKENS)
    if other.subject == "me" != own.subject and own.name and _is_called(other.author, own.name):
        return as_first_person(text, own.name)
    return ClaimInContext(text, own.context)


def as_first_person(text: str, name: str) -> str:
    return re.sub(rf"{re.escape(name)}(['’]s)?", lambda found: "my" if found[1] else "I", text)


def _is_called(author: str, name: str) -> bool:
    """Whether the name is the author's, or the start of it."""
    parts = split_words(name.casefold())
    return bool(parts) and split_words(author.casefold())[: len(parts)] == parts


def _by_opinion(older: Assertion, newer: Assertion, opinion: _Opinion) -> Verdict:
    texts = older.text, newer.text
    seen_whole = all(cut_to_tokens(text, JUDGED_TOKENS) == text for text in texts)
    doubts = _doubts(older, newer)
    if doubts < len(REPLACES_ABOVE):
        if opinion.replaces > REPLACES_ABOVE[doubts] and seen_whole:
            return Verdict("replaces", opinion.replaces)
        if opinion.replaces >= CONFLICT_FROM[doubts]:
            return Verdict("conflict", opinion.replaces)
    if opinion.duplicate > DUPLICATE_ABOVE:
        if numbers_differ(*texts) or case_differs(*texts):
            return Verdict("conflict", opinion.duplicate)
        if seen_whole and not name_swapped(*texts):
            return Verdict("duplicate", opinion.duplicate)
    return Verdict("coexists", opinion.coexists)


def _doubts(older: Assertion, newer: Assertion) -> int:
    """How many of the reader's labels speak against a replacement. The reader errs too, so none rules it out alone."""
    return sum(
        (
            older.topic != newer.topic,
            2 * (older.standing == "event"),
            newer.standing == "event",
            newer.standing is not None and newer.standing not in LASTING,
        )
    )


def _ask(judge: Judge, pairs: dict[int, tuple[str, str]]) -> dict[int, _Opinion]:
    """The judge's opinions, checked, since it may be a user's plug-in."""
    if not pairs:
        return {}
    rows = judge.compare(list(pairs.values()))
    try:
        opinions = {index: _Opinion(*row) for index, row in zip(pairs, rows, strict=True)}
        if all(0 <= number <= 1 for opinion in opinions.values() for number in opinion):
            return {index: _Opinion(*map(float, opinion)) for index, opinion in opinions.items()}
    except (TypeError, ValueError):
        pass
    raise InvalidInput("The judge must return one row of three numbers from 0 to 1 for each pair. Check EVERWAS_JUDGE.")
