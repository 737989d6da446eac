"""Find when the thing that a statement tells of happened."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

from everwas_pipelines.dates import tense
from everwas_pipelines.dates.mentions import (
    FROM_MONTH,
    HINT,
    JOINED,
    Mention,
    date_range,
    find_mentions,
    has_year,
    plain,
)
from everwas_pipelines.dates.periods import DAY, MONTH, MONTHS, SEASON, WEEKDAY, Period, months
from everwas_pipelines.dates.told import RULES

_MOST_CHARACTERS, _MOST_SENTENCES = 500, 3
_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!\b\w\.)(?<!\b\d\d\.)(?<!\b(?:dr|mr|ms|st|ca)\.)(?<!\bmrs\.)\s+(?=[^\d\s])|\n\s*\n|\n(?= *[-*] )",
    re.IGNORECASE,
)
_HINT = re.compile(rf"{HINT.pattern}|morgen|minute|\b(?:now|ago|soeben|eben|sofort|jetzt)\b")
_THE = rf"(?:(?:the|de[mnr]|early|late|mid|anfang|mitte|ende|(?:start|beginning|end) of|{WEEKDAY},?)[ -])*$"
_SINCE = re.compile(rf"\b(?:since|seit) {_THE}")
# "Since Monday is a holiday, ..."
_BECAUSE = re.compile(r" (?:is|was|has|had|will|left|joined)\b[^,]*,")
_AS_OF = re.compile(rf"\b(?:as of|as from|effective|starting(?: from| on| in)?|from|ab) {_THE}")
_VALUE = re.compile(
    r"(?:(?:\b(?:is|are|was|were|be|remains|falls|ist|sind|war|bleibt)|(?<=\w)'s)"
    r"(?: (?:now|not|still|always|usually|jetzt|nun|immer|nicht))?(?: (?:on|in|am|im))?"
    r"|\b(?:to|for|by|until|till|through|before|after|than|about|due(?: on| in)?|auf|für|bis(?: zum)?|zum|vor|nach"
    r"|(?:every|each|jede[mnrs]?|always|usually|immer)(?: \w+){0,2}"
    r"|(?:expires?|ends?|renews?|scheduled|dated)(?: on| in)?)"
    rf"|[:=]) ?{_THE}"
)
_VALUE_NOUN = re.compile(r"\b(?:deadline|birthday|anniversary|(?:due|expiry) date|frist|geburtstag|fällig|stichtag)\b")
_HABIT = re.compile(
    r"\b(?:every|each|weekly|monthly|yearly|annually|always|usually|jede[mnrs]?|immer|(?:wöchent|monat|jähr)lich|grundsätzlich)\b"
)
_ATTACHED = re.compile(r"'s| (?:morning|afternoon|evening|night)s\b")
_ARTICLE = re.compile(r"\b(?:the|an?|my|our|his|her|their) $")
_PLURAL = re.compile(r" (?!(?:as|was|is|has|his|its|this|thanks|als|das|aus|bis|ins|uns)\b)[a-z]+s\b")
_YEARLESS = re.compile(rf"\b(?:{MONTH}|{SEASON}|(?P<weekday>{WEEKDAY}))\b|\d\.\d")
_ANCHORED = re.compile(r"\d{4}|\b(?:last|past|previous|next|this|(?:vor)?letzt|vergangen|vorig|nächst|kommend|dies)")
_CLAUSE = re.compile(r"[;(]| - |,? (?:but|because|which|who|after|when|so|aber|weil|nachdem) |, and ")


class EventTime(NamedTuple):
    """From `start` up to `end`, which is excluded, in UTC."""

    start: datetime
    end: datetime
    ongoing: bool
    """It still goes on, and the period is the one in which it began."""
    begins: bool
    """The statement has been true from `start` on. False when in doubt."""


def event_time(text: str, said_at: datetime) -> EventTime | None:
    """When the thing happened that a short English or German statement tells of. Never raises.

    Its days are those of the zone of `said_at`. Only the opening sentence can date a text.
    A date that is the statement's value, as a deadline, does not count.
    """
    if len(text) > _MOST_CHARACTERS:
        return None
    opening, *rest = sentences = [plain(part) for part in _SENTENCE_END.split(text.strip())]
    if len(sentences) > _MOST_SENTENCES or not _HINT.search(opening) or opening.endswith("?"):
        return None
    try:
        now = said_at.replace(tzinfo=UTC)
        events = _events(opening, now)
        if not events:
            return None
        later = " ".join(rest)
        doubtful = len(events) > 1 or (later and (tense.is_history(later) or _events(later, now)))
        start, end = (each.replace(tzinfo=said_at.tzinfo or UTC).astimezone(UTC) for each in events[0][:2])
    except (ValueError, OverflowError):
        return None
    return EventTime(start, end, events[0].ongoing, events[0].begins and not doubtful)


def _events(text: str, now: datetime) -> list[EventTime]:
    events = (_event(text, mention, now) for mention in _joined(text, find_mentions(text, now, RULES), now))
    return [event for event in events if event and event.start < event.end]


def _joined(text: str, mentions: list[Mention], now: datetime) -> list[Mention]:
    """Make one mention of a range, and of a weekday and its date."""
    joined: list[Mention] = []
    for start, end, period in mentions:
        if joined:
            first = joined[-1]
            written, between = text[first.start : first.end], text[first.end : start]
            if re.fullmatch(WEEKDAY, written) and re.fullmatch(r",? (?:the |de[mn] )?", between):
                joined[-1] = Mention(first.start, end, period)
                continue
            if JOINED.fullmatch(between):
                whole = date_range(first.period, period, has_year(written), text[start:end])
                joined[-1] = Mention(first.start, end, whole)
                continue
        if month := FROM_MONTH.search(text, joined[-1].end if joined else 0, start):
            period = date_range(months(now.year, MONTHS[month[1]]), period, False, text[start:end])
            start = month.start(1)
        joined.append(Mention(start, end, period))
    return joined


def _event(text: str, mention: Mention, now: datetime) -> EventTime | None:
    before, written, after = text[: mention.start], text[mention.start : mention.end], text[mention.end :]
    clause = f"{_CLAUSE.split(before)[-1]}{_CLAUSE.split(after)[0]}".strip()
    future = tense.is_future(clause)
    past = tense.is_past(clause) and not future
    span = bool(re.search(r"\w (?:to|and|or|through|until|till|bis|und|oder) |\d{4} ?- ?\d{4}|\d - ", written))
    since = bool(_SINCE.search(before)) or written.startswith(("seit ", "for "))
    if since and _BECAUSE.match(after):
        return None
    as_of = not span and _AS_OF.search(before)
    if as_of and as_of[0].startswith("from") and not re.match(r" on(?:wards?)?\b", after):
        return None
    if written.startswith("for ") and (future or not tense.is_perfect(clause)):
        return None
    if written.startswith("in ") and not future and (past or not re.search(r"ing\b|\b(?:i|we|ich|wir)\b", clause)):
        return None
    if not (since or as_of) and _is_no_event(before, written, after, clause, past):
        return None
    if re.fullmatch(r"\d{4}", written) and _is_amount(before, after, int(written) - now.year):
        return None

    period, sure = mention.period, True
    if written.endswith(("weekend", "wochenende")) and period.end - period.start == 9 * DAY:
        # Midweek, the rules give both weekends that "this weekend" can mean.
        period = Period(period.start, period.start + 2 * DAY) if past else Period(period.end - 2 * DAY, period.end)
    # "Weight on 1 April: 78 kg" has no tense, and records the past.
    if not (past or since or (after.startswith(":") and not future)):
        coming = _coming(text, mention._replace(period=period), now)
        if future or not as_of or as_of[0].startswith(("ab", "start")):
            period = coming
        else:
            # Said in April, "as of May, she leads the team" may well look ahead.
            sure = coming == period or now - period.end < coming.start - now

    holds = period.start <= now and not (future or span or tense.is_history(text) or tense.is_unsure(text))
    changed = past and tense.is_lasting_change(clause)
    if since or as_of:
        ongoing = holds and (changed or not past or tense.is_perfect(clause))
        # "Has moved twice since 2019" does not say when.
        return EventTime(*period, ongoing, ongoing and sure and not (changed and _SINCE.search(before)))
    return EventTime(*period, False, holds and changed)


def _is_amount(before: str, after: str, years_ahead: int) -> bool:
    return years_ahead > 15 or (before != "in " and bool(_PLURAL.match(after)))


def _is_no_event(before: str, written: str, after: str, clause: str, past: bool) -> bool:
    """Whether the date is a value, a habit or part of a name, as in "the March 2021 report"."""
    if _ATTACHED.match(after) or _VALUE_NOUN.search(clause) or (_HABIT.search(clause) and not past):
        return True
    if _ARTICLE.search(before) and not re.search(r"\b(?:on|in|during|over) the $", before):
        return not written.startswith("day ")
    value = _VALUE.search(before)
    # In "ist gestern umgezogen" the verb is an auxiliary.
    if value and value[0].startswith(("ist", "sind", "war")):
        return not re.search(r"\w", after) or not (past or "ist" not in value[0])
    return bool(value) or not clause


def _coming(text: str, mention: Mention, now: datetime) -> Period:
    """The next time that a date without a year comes round."""
    written, period = text[mention.start : mention.end], mention.period
    names = list(_YEARLESS.finditer(written))
    if period.end > now or not names or _ANCHORED.search(written):
        return period
    later = now + (7 if all(name["weekday"] for name in names) else 365) * DAY
    again = _joined(text, find_mentions(text, later, RULES), later)
    return next((other.period for other in again if other.start == mention.start), period)
