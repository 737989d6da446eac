"""Find when the thing that a statement tells of happened, and whether the statement has held since.

The dates come from the rules for queries without their slack, and from phrases that only statements use. The words
around a date then say whether it dates the statement at all, and its verbs whether it lies before or after today.
"""

import re
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

from everwas.text import plain_lower, whole_words
from everwas_pipelines.dates.periods import (
    DAY,
    Period,
    day_period,
    latest_yearly,
    month_period,
    period_around,
)
from everwas_pipelines.dates.written import (
    ABSOLUTE_RULES,
    COUNT,
    FROM_MONTH,
    HINT,
    MONTH,
    MONTHS,
    RANGE_JOINER,
    RELATIVE_RULES,
    SEASON,
    SEASON_SLACK,
    UNIT,
    UNITS,
    WEEKDAY,
    DateMention,
    DateReader,
    Rule,
    after_any,
    compile_rules,
    count_range,
    date_range,
    find_mentions,
    has_year,
    normalise_for_rules,
    read_latest_weekday,
)
from everwas_pipelines.text.sentences import split_sentences

_MOST_CHARACTERS = 500
_MOST_SENTENCES = 3
_MOST_YEARS_AHEAD = 15
_MINUTE = timedelta(minutes=1)
_ABOUT = r"(?:(?:about|around|over|almost|nearly|roughly|more than|etwa|ungefähr|über|fast|knapp|gut|ca\.) )?"
_LENGTH = rf"{_ABOUT}(?P<count>{COUNT}) (?P<unit>{UNIT}|hours?|stunden?|minute[sn]?)"
_YEAR = r"(?P<year>(?:19|20)\d\d)(?![.,:/-]\d)"
_SEASON = re.compile(rf"\b{SEASON}\b")

# What the verbs say about time.
_CHANGED = (
    r"joined|moved|relocated|switched|migrated|started|began|begun|became|left|quit|resigned|retired|stopped"
    r"|married|divorced|adopted|bought|sold|hired|promoted|appointed|elected|renamed|replaced|upgraded|downgraded"
    r"|changed|transferred|took over|taken over|gave up|given up|took up|stepped down|broke up|split up|signed"
    r"|launched|released|opened|closed|founded|acquired|died|passed away|graduated|enrolled|cancell?ed|dropped"
    r"|raised|lowered|increased|reduced|removed|added|enabled|disabled|deprecated|decided|chose|installed|deployed"
    r"|fired|laid off|shut down|got (?:engaged|a new)|went (?:live|vegan|vegetarian)|turned \d+"
    r"|(?:um|ein|aus)?gezogen|zog(?:en)?|gewechselt|wechselten?|angefangen|begonnen|begann(?:en)?|geworden"
    r"|gekündigt|kündigten?|verlassen|verließ|aufgehört|geheiratet|heirateten?|[gv]er?kauft|kauften?|übernommen"
    r"|übernahm|eingestellt|befördert|ernannt|umgestellt|umgestiegen|umbenannt|ersetzt|migriert|geändert|erhöht"
    r"|gesenkt|beigetreten|gegründet|eröffnet|gestorben|starb|adoptiert|entschieden|eingeführt|abgeschafft"
)
_CHANGE = whole_words(_CHANGED)
_PAST = whole_words(
    rf"{_CHANGED}|[a-z]{{2,}}(?<!e)ed|agreed|(?:was|were|had|did)(?:n't)?|been|went|got|took|made|met|ran|saw"
    r"|came|gave|won|lost|broke|fell|flew|drove|wrote|sent|spent|paid|found|told|said|ate|built|held|sat|spoke|felt"
    r"|taught|brought|caught|slept|swam|sang|heard|threw|kept|grew|led|rode|woke|forgot|born|rang|drank|wog|erschienen"
    r"|war(?:en)?|hatten?|wurden?|ging(?:en)?|kam(?:en)?|fuhr(?:en)?|flog(?:en)?|traf(?:en)?|gab|fand|fiel|lief"
    r"|(?:leb|wohn|arbeite|mach|sag|besuch|starte|ende|studier)ten?"
)
_GERMAN_PERFECT = re.compile(
    r"\b(?:habe?|hat|haben|bin|ist|sind) .*\b(?!geplant)(?:\w*ge\w{3,}(?:t|en)|\w+iert|(?:be|ver|er|ent)\w{3,}(?:t|en))"
    r"(?:[.,!;]|$)"
)
_FUTURE = whole_words(
    r"(?<!his )(?<!her )(?<!my )will|\w+'ll|won't|shall|going to|gonna|plan(?:s|ning)? to"
    r"|intends? to|wants? to|hopes? to|about to"
    r"|wird|werden?|wollen|möchten?"
)
_PRESENT_PASSIVE = re.compile(r"\b(?:is|are|am|be|being|gets?|getting) (?:\w+ly )?\w+ed\b")
_PERFECT = re.compile(
    r"(?:\b(?:has|have)(?:n't)?|'ve|'s)(?: (?:not|now|never|already|\w+ly))? "
    r"(?:been|had|known|kept|held|led|run|taught|driven|worn|seen|spoken|eaten"
    r"|(?!booked|reserved|scheduled|planned|signed)\w+ed)\b"
)
_HISTORY = whole_words(
    r"used to|formerly|previously|originally|initially|at first|first (?:moved|joined|started)|once|back then"
    r"|at the time|briefly|temporarily|until|till|had(?:n't)? (?:been|\w+ed)|as an? (?:child|kid|teen|teenager"
    r"|student|boy|girl|baby)|when \w+ (?:was|were)|grew up|childhood|back in|before \w+ing|then|later|afterwards"
    r"|(?:but|and|though|although) (?:\w+ ){0,3}(?:now|since|left|quit|back|returned|reverted|sold)|and back"
    r"|stayed|lasted|reverted|rolled (?:it )?back"
    r"|früher|damals|ehemals|ursprünglich|zunächst|vorübergehend|bis|danach|dann|später"
    r"|als (?:kind|student(?:in)?|jugendlicher?)|als \w+ \w+ war|(?:aber|und) (?:\w+ ){0,3}(?:jetzt|inzwischen|wieder)"
)
_FOR_A_WHILE = whole_words(
    rf"(?:for|für) (?:[\w-]+ ){{1,3}}(?:{UNIT}|{SEASON}|while|hours?|minute[sn]?|stunden?|semesters?)"
    r"|(?:closed|left|opened|started) (?:\w+ )?(?:early|late)|stopped (?:by|at|in|over)|dropped (?:\w+ ){0,2}(?:off|by)"
)
_UNSURE = whole_words(
    r"if|unless|would|could|should|might|may have|maybe|perhaps|probably|supposed(?:ly)?|allegedly"
    r"|falls|wenn|würden?|wären?|hätten?|sollten?|vielleicht|angeblich|wohl"
)
_NOT_DONE = whole_words(
    r"not|never|nobody|no one|\w+n't|almost|nearly|planned|wanted|tried|considered|said|told|mentioned|heard"
    r"|learn(?:ed|t)|found out|thought|asked|announced|nicht|nie|kein\w*|beinahe|fast|wollten?"
    r"|sagten?|gesagt|erzählte?|erfahren"
)
_ONGOING = whole_words(
    r"(?<!stand )(?<!stood )(?<!sit )(?<!sat )still(?! (?:life|water)\b|[,.]|$)|currently|presently|at present"
    r"|at the moment|right now|these days|nowadays|for now|ongoing|in progress|under ?way|continues? to"
    r"|(?:is|are|am|\w+'(?:m|re|s)|(?:has|have|\w+'ve) been) (?:now )?(?:work|learn|study|build|liv|train|read|writ"
    r"|wait|look|develop|investigat|prepar|recover|stay|tak|us)ing"
    r"|immer noch|noch immer|derzeit|zurzeit|zur zeit|momentan|aktuell|im moment|weiterhin|nach wie vor"
    r"|in arbeit|arbeite[tn]? gerade"
)
_ENDED = whole_words(
    r"no longer|any ?more|nicht mehr|(?:not|\w+n't) (?:currently|ongoing|in progress)|(?:was|were) (?:still|ongoing)"
    r"|(?:war|waren) (?:\w+ )?(?:immer noch|noch immer)"
)

# What the words around a date say about it.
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
    r"\b(?:every|each|weekly|monthly|yearly|annually|always|usually"
    r"|jede[mnrs]?|immer|(?:wöchent|monat|jähr)lich|grundsätzlich)\b"
)
_ATTACHED = re.compile(r"'s| (?:morning|afternoon|evening|night)s\b")
_ARTICLE = re.compile(r"\b(?:the|an?|my|our|his|her|their) $")
_PLURAL = re.compile(r" (?!(?:as|was|is|has|his|its|this|thanks|als|das|aus|bis|ins|uns)\b)[a-z]+s\b")
_YEARLESS = re.compile(rf"\b(?:{MONTH}|{SEASON}|(?P<weekday>{WEEKDAY}))\b|\d\.\d")
_ANCHORED = re.compile(r"\d{4}|\b(?:last|past|previous|next|this|(?:vor)?letzt|vergangen|vorig|nächst|kommend|dies)")
_RANGE = re.compile(r"\w (?:to|and|or|through|until|till|bis|und|oder) |\d{4} ?- ?\d{4}|\d - ")
_CLAUSE = re.compile(r"[;(]| - |,? (?:but|because|which|who|after|when|so|aber|weil|nachdem) |, and ")


class EventTime(NamedTuple):
    """When something happened: from `start` up to `end`, which is excluded, in UTC."""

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
    sentences = [normalise_for_rules(sentence) for sentence in split_sentences(text)]
    if not 0 < len(sentences) <= _MOST_SENTENCES:
        return None
    opening = sentences[0]
    rest = " ".join(sentences[1:])
    if not _HINT.search(opening) or opening.endswith("?"):
        return None
    try:
        now = said_at.replace(tzinfo=UTC)
        events = _events(opening, now)
        if not events:
            return None
        doubtful = len(events) > 1 or (rest and (_HISTORY.search(rest) or _events(rest, now)))
        event = events[0]
        start, end = (time.replace(tzinfo=said_at.tzinfo or UTC).astimezone(UTC) for time in (event.start, event.end))
    except (ValueError, OverflowError):
        return None
    return EventTime(start, end, event.ongoing, event.begins and not doubtful)


def is_ongoing(text: str) -> bool:
    """Whether the text says, with no date, that something still goes on."""
    text = plain_lower(text)
    return bool(_ONGOING.search(text)) and not _ENDED.search(text)


def _events(text: str, now: datetime) -> list[EventTime]:
    dates = (_DateInContext(text, mention, now) for mention in _dates(text, now))
    events = (date.event_time() for date in dates if date.is_time_of_event())
    return [event for event in events if event.start < event.end]


def _dates(text: str, now: datetime) -> list[DateMention]:
    """The dates in the text, with one mention for a range, and one for a weekday and its date."""
    dates: list[DateMention] = []
    for start, end, period in find_mentions(text, now, _RULES):
        if dates:
            first = dates[-1]
            written = text[first.start : first.end]
            between = text[first.end : start]
            if re.fullmatch(WEEKDAY, written) and re.fullmatch(r",? (?:the |de[mn] )?", between):
                dates[-1] = DateMention(first.start, end, period)
                continue
            if RANGE_JOINER.fullmatch(between):
                whole = date_range(first.period, period, has_year(written), text[start:end])
                dates[-1] = DateMention(first.start, end, whole)
                continue
        if month := FROM_MONTH.search(text, dates[-1].end if dates else 0, start):
            period = date_range(month_period(now.year, MONTHS[month[1]]), period, False, text[start:end])
            start = month.start(1)
        dates.append(DateMention(start, end, period))
    return dates


class _DateInContext:
    """A date in a statement, with what the words around it say."""

    def __init__(self, text: str, mention: DateMention, now: datetime) -> None:
        self.text = text
        self.mention = mention
        self.now = now
        self.before = text[: mention.start]
        self.written = text[mention.start : mention.end]
        self.after = text[mention.end :]
        self.clause = f"{_CLAUSE.split(self.before)[-1]}{_CLAUSE.split(self.after)[0]}".strip()
        self.future = bool(_FUTURE.search(self.clause))
        self.past = _is_past(self.clause) and not self.future
        self.is_range = bool(_RANGE.search(self.written))
        self.since = bool(_SINCE.search(self.before)) or self.written.startswith(("seit ", "for "))
        as_of = None if self.is_range else _AS_OF.search(self.before)
        self.as_of = as_of[0] if as_of else ""
        """The words that make it the date from which something holds, such as "as of" or "starting"."""

    def is_time_of_event(self) -> bool:
        """Whether the date says when the thing happened, and is no duration, reason, value or amount."""
        if self.since and _BECAUSE.match(self.after):
            return False
        if self.as_of.startswith("from") and not re.match(r" on(?:wards?)?\b", self.after):
            return False
        if self._is_duration() or self._is_amount():
            return False
        return bool(self.since or self.as_of) or not self._is_value()

    def event_time(self) -> EventTime:
        period, sure = self._period()
        in_doubt = _HISTORY.search(self.text) or _UNSURE.search(self.text)
        holds = period.start <= self.now and not (self.future or self.is_range or in_doubt)
        changed = self.past and _is_lasting_change(self.clause)
        if not (self.since or self.as_of):
            return EventTime(*period, ongoing=False, begins=holds and changed)
        ongoing = holds and (changed or not self.past or _is_perfect(self.clause))
        # "Has moved twice since 2019" does not say when.
        at_some_point = changed and _SINCE.search(self.before)
        return EventTime(*period, ongoing=ongoing, begins=ongoing and sure and not at_some_point)

    def _is_duration(self) -> bool:
        """Whether it only says how long, as in "stayed for a week" and "built it in two days"."""
        if self.written.startswith("for "):
            return self.future or not _is_perfect(self.clause)
        if self.written.startswith("in ") and not self.future:
            return self.past or not re.search(r"ing\b|\b(?:i|we|ich|wir)\b", self.clause)
        return False

    def _is_amount(self) -> bool:
        """Whether what looks like a year counts something, as in "written in 2000 lines"."""
        if not re.fullmatch(r"\d{4}", self.written):
            return False
        counts = self.before != "in " and _PLURAL.match(self.after)
        return bool(counts) or int(self.written) - self.now.year > _MOST_YEARS_AHEAD

    def _is_value(self) -> bool:
        """Whether the date is a value, a habit or part of a name, as in "the March 2021 report"."""
        if _ATTACHED.match(self.after) or _VALUE_NOUN.search(self.clause):
            return True
        if _HABIT.search(self.clause) and not self.past:
            return True
        if _ARTICLE.search(self.before) and not re.search(r"\b(?:on|in|during|over) the $", self.before):
            return not self.written.startswith("day ")
        value = _VALUE.search(self.before)
        # In "ist gestern umgezogen" the verb is an auxiliary.
        if value and value[0].startswith(("ist", "sind", "war")):
            return not re.search(r"\w", self.after) or ("ist" in value[0] and not self.past)
        return bool(value) or not self.clause

    def _period(self) -> tuple[Period, bool]:
        """The period that the tense points to, and whether that is sure."""
        period = self.mention.period
        if self.written.endswith(("weekend", "wochenende")) and period.length == 9 * DAY:
            # Midweek, the rules give both weekends that "this weekend" can mean.
            start = period.start if self.past else period.end - 2 * DAY
            period = Period(start, start + 2 * DAY)
        # "Weight on 1 April: 78 kg" has no tense, and records the past.
        if self.past or self.since or (self.after.startswith(":") and not self.future):
            return period, True
        coming = self._next_occurrence(period)
        if self.future or not self.as_of or self.as_of.startswith(("ab", "start")):
            return coming, True
        # Said in April, "as of May, she leads the team" may well look ahead.
        return period, coming == period or self.now - period.end < coming.start - self.now

    def _next_occurrence(self, period: Period) -> Period:
        """The next time that a date without a year comes round."""
        names = list(_YEARLESS.finditer(self.written))
        if period.end > self.now or not names or _ANCHORED.search(self.written):
            return period
        later = self.now + (7 if all(name["weekday"] for name in names) else 365) * DAY
        return next((date.period for date in _dates(self.text, later) if date.start == self.mention.start), period)


def _is_past(clause: str) -> bool:
    return bool(_PAST.search(_PRESENT_PASSIVE.sub("", clause)) or _GERMAN_PERFECT.search(clause))


def _is_perfect(clause: str) -> bool:
    """Whether it reaches up to now, as "has lived" does and "lived" does not."""
    return bool(_PERFECT.search(clause) or _GERMAN_PERFECT.search(clause))


def _is_lasting_change(clause: str) -> bool:
    """Whether it tells of a change that took place. "Worked" and "visited" change nothing."""
    changed = _CHANGE.search(_PRESENT_PASSIVE.sub("", clause))
    return bool(changed) and not (_NOT_DONE.search(clause) or _FOR_A_WHILE.search(clause))


# The date rules for statements


def _read_counted(match: re.Match[str], now: datetime, sign: int) -> Period:
    """So many units ahead of now, or with a negative `sign` back from it."""
    first, last = sorted(_shifted(now, match["unit"], sign * count) for count in count_range(match["count"]))
    return Period(first.start, last.end)


_read_back = partial(_read_counted, sign=-1)
_read_ahead = partial(_read_counted, sign=1)


def _shifted(now: datetime, unit_name: str, count: int) -> Period:
    unit = UNITS.get(unit_name)
    if unit is None:
        step = _MINUTE if unit_name.startswith("minute") else 60 * _MINUTE
        return Period(now + count * step, now + (count + 1) * step)
    return period_around(now, "day", 7 * count) if unit == "week" else period_around(now, unit, count)


def _days_from_today(count: int) -> DateReader:
    return lambda _match, now: period_around(now, "day", count)


def _read_now(_match: re.Match[str], now: datetime) -> Period:
    return Period(now, now + _MINUTE)


def _read_year(match: re.Match[str], _read_now: datetime) -> Period:
    return month_period(int(match["year"]), 1, 12)


def _read_month(match: re.Match[str], now: datetime) -> Period:
    return latest_yearly(lambda year: month_period(year, MONTHS[match["month"]]), now)


def _read_day(match: re.Match[str], now: datetime) -> Period:
    return latest_yearly(lambda year: day_period(year, MONTHS[match["month"]], int(match["day"])), now)


def _without_slack(read: DateReader) -> DateReader:
    def exact(match: re.Match[str], now: datetime) -> Period:
        period = read(match, now)
        return period.widened(-SEASON_SLACK) if period.start.day != 1 and _SEASON.search(match[0]) else period

    return exact


_STATEMENT_RULES: list[Rule] = [
    (rf"{_LENGTH} ago", _read_back),
    (rf"vor {_LENGTH}", _read_back),
    (rf"(?:seit|for(?: the (?:last|past))?) {_LENGTH}", _read_back),
    (rf"in {_LENGTH}", _read_ahead),
    (rf"just now|a moment ago|gerade eben|soeben|{after_any('ab', 'as of')}(?:sofort|jetzt|now)", _read_now),
    (r"last night|(?:letzte|vergangene) nacht", _days_from_today(-1)),
    (r"heute morgen", _days_from_today(0)),
    (r"gestern morgen", _days_from_today(-1)),
    (r"(?<!\bam )(?<!en )(?<!\bder )morgen", _days_from_today(1)),
    (r"übermorgen|day after tomorrow", _days_from_today(2)),
    (rf"{after_any('as of', 'ab', 'starting', 'from')}(?P<weekday>{WEEKDAY})", read_latest_weekday),
    (rf"{after_any('ab', 'starting', 'from')}(?P<month>{MONTH})(?<!jan)(?<!mar)", _read_month),
    (rf"{WEEKDAY},? (?P<day>\d\d?) (?P<month>march|may)(?!,? \d{{4}})", _read_day),
    (rf"{after_any('from', 'ab')}{_YEAR}", _read_year),
    # German needs no preposition: "Ich bin 2019 nach Gent gezogen".
    (
        rf"(?:^|{after_any('bin', 'ist', 'sind', 'habe', 'hat', 'haben', 'wurde', 'zog')})"
        rf"{_YEAR}(?= (?:nach|bei|zu[mr]?|bin|habe|zog) )",
        _read_year,
    ),
]
_RULES = compile_rules(
    _STATEMENT_RULES + [(pattern, _without_slack(read)) for pattern, read in ABSOLUTE_RULES + RELATIVE_RULES]
)
