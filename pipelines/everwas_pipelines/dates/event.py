"""Find when the thing that a statement tells of happened."""

import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from everwas_pipelines.dates.query import RELATIVE
from everwas_pipelines.dates.written import (
    COUNT,
    DAY,
    FROM_MONTH,
    HINT,
    JOINED,
    MONTH,
    MONTHS,
    SEASON,
    UNIT,
    UNITS,
    WEEKDAY,
    WEEKDAYS,
    WRITTEN,
    Mention,
    Period,
    Reader,
    compiled,
    containing,
    count_range,
    date_range,
    day,
    find_mentions,
    has_year,
    latest,
    months,
    plain,
)

# What the verbs of a statement say about its time. All but `is_ongoing` expect plain, lower-case text.


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{pattern})\b")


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
_CHANGE = _words(_CHANGED)
_PAST = _words(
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
_FUTURE = _words(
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
_OVER = _words(
    r"used to|formerly|previously|originally|initially|at first|first (?:moved|joined|started)|once|back then"
    r"|at the time|briefly|temporarily|until|till|had(?:n't)? (?:been|\w+ed)|as an? (?:child|kid|teen|teenager"
    r"|student|boy|girl|baby)|when \w+ (?:was|were)|grew up|childhood|back in|before \w+ing|then|later|afterwards"
    r"|(?:but|and|though|although) (?:\w+ ){0,3}(?:now|since|left|quit|back|returned|reverted|sold)|and back"
    r"|stayed|lasted|reverted|rolled (?:it )?back"
    r"|früher|damals|ehemals|ursprünglich|zunächst|vorübergehend|bis|danach|dann|später"
    r"|als (?:kind|student(?:in)?|jugendlicher?)|als \w+ \w+ war|(?:aber|und) (?:\w+ ){0,3}(?:jetzt|inzwischen|wieder)"
)
_FOR_A_WHILE = _words(
    rf"(?:for|für) (?:[\w-]+ ){{1,3}}(?:{UNIT}|{SEASON}|while|hours?|minute[sn]?|stunden?|semesters?)"
    r"|(?:closed|left|opened|started) (?:\w+ )?(?:early|late)|stopped (?:by|at|in|over)|dropped (?:\w+ ){0,2}(?:off|by)"
)
_UNSURE = _words(
    r"if|unless|would|could|should|might|may have|maybe|perhaps|probably|supposed(?:ly)?|allegedly"
    r"|falls|wenn|würden?|wären?|hätten?|sollten?|vielleicht|angeblich|wohl"
)
_NOT_DONE = _words(
    r"not|never|nobody|no one|\w+n't|almost|nearly|planned|wanted|tried|considered|said|told|mentioned|heard"
    r"|learn(?:ed|t)|found out|thought|asked|announced|nicht|nie|kein\w*|beinahe|fast|wollten?"
    r"|sagten?|gesagt|erzählte?|erfahren"
)
_ONGOING = _words(
    r"(?<!stand )(?<!stood )(?<!sit )(?<!sat )still(?! (?:life|water)\b|[,.]|$)|currently|presently|at present"
    r"|at the moment|right now|these days|nowadays|for now|ongoing|in progress|under ?way|continues? to"
    r"|(?:is|are|am|\w+'(?:m|re|s)|(?:has|have|\w+'ve) been) (?:now )?(?:work|learn|study|build|liv|train|read|writ"
    r"|wait|look|develop|investigat|prepar|recover|stay|tak|us)ing"
    r"|immer noch|noch immer|derzeit|zurzeit|zur zeit|momentan|aktuell|im moment|weiterhin|nach wie vor"
    r"|in arbeit|arbeite[tn]? gerade"
)
_ENDED = _words(
    r"no longer|any ?more|nicht mehr|(?:not|\w+n't) (?:currently|ongoing|in progress)|(?:was|were) (?:still|ongoing)"
    r"|(?:war|waren) (?:\w+ )?(?:immer noch|noch immer)"
)


def is_ongoing(text: str) -> bool:
    """Whether the text says, with no date, that something still goes on."""
    text = plain(text)
    return bool(_ONGOING.search(text)) and not _ENDED.search(text)


def is_future(text: str) -> bool:
    return bool(_FUTURE.search(text))


def is_past(text: str) -> bool:
    return bool(_PAST.search(_PRESENT_PASSIVE.sub("", text)) or _GERMAN_PERFECT.search(text))


def is_perfect(text: str) -> bool:
    """Whether it reaches up to now, as "has lived" does and "lived" does not."""
    return bool(_PERFECT.search(text) or _GERMAN_PERFECT.search(text))


def is_history(text: str) -> bool:
    return bool(_OVER.search(text))


def is_unsure(text: str) -> bool:
    return bool(_UNSURE.search(text))


def is_lasting_change(text: str) -> bool:
    """Whether it tells of a change that took place. "Worked" and "visited" change nothing."""
    changed = _CHANGE.search(_PRESENT_PASSIVE.sub("", text))
    return bool(changed) and not (_NOT_DONE.search(text) or _FOR_A_WHILE.search(text))


# The date rules for statements: those of queries without their slack, and phrases that only statements use.


_MINUTE = timedelta(minutes=1)
_ABOUT = r"(?:(?:about|around|over|almost|nearly|roughly|more than|etwa|ungefähr|über|fast|knapp|gut|ca\.) )?"
_LENGTH = rf"{_ABOUT}(?P<count>{COUNT}) (?P<unit>{UNIT}|hours?|stunden?|minute[sn]?)"
_YEAR = r"(?P<year>(?:19|20)\d\d)(?![.,:/-]\d)"
_SEASON = re.compile(rf"\b{SEASON}\b")


def _counted(match: re.Match[str], now: datetime, sign: int) -> Period:
    def counted(count: int) -> Period:
        unit = UNITS.get(match["unit"])
        if unit is None:
            step = _MINUTE if match["unit"].startswith("minute") else 60 * _MINUTE
            return Period(now + count * step, now + (count + 1) * step)
        return containing(now, "day", 7 * count) if unit == "week" else containing(now, unit, count)

    first, last = sorted(counted(sign * count) for count in count_range(match["count"]))
    return Period(first.start, last.end)


def _back(match: re.Match[str], now: datetime) -> Period:
    return _counted(match, now, -1)


def _ahead(match: re.Match[str], now: datetime) -> Period:
    return _counted(match, now, 1)


def _days_on(count: int) -> Reader:
    return lambda _match, now: containing(now, "day", count)


def _now(_match: re.Match[str], now: datetime) -> Period:
    return Period(now, now + _MINUTE)


def _year(match: re.Match[str], _now: datetime) -> Period:
    return months(int(match["year"]), 1, 12)


def _month(match: re.Match[str], now: datetime) -> Period:
    return latest(lambda year: months(year, MONTHS[match["month"]]), now)


def _day(match: re.Match[str], now: datetime) -> Period:
    return latest(lambda year: day(year, MONTHS[match["month"]], int(match["day"])), now)


def _weekday(match: re.Match[str], now: datetime) -> Period:
    return containing(now, "day", -((now.weekday() - WEEKDAYS[match["weekday"]]) % 7))


def _without_slack(read: Reader) -> Reader:
    def exact(match: re.Match[str], now: datetime) -> Period:
        period = read(match, now)
        return period.widened(-10 * DAY) if period.start.day != 1 and _SEASON.search(match[0]) else period

    return exact


def _after(words: str) -> str:
    return "(?:" + "|".join(rf"(?<=\b{word} )" for word in words.split(",")) + ")"


_OWN: list[tuple[str, Reader]] = [
    (rf"{_LENGTH} ago", _back),
    (rf"vor {_LENGTH}", _back),
    (rf"(?:seit|for(?: the (?:last|past))?) {_LENGTH}", _back),
    (rf"in {_LENGTH}", _ahead),
    (rf"just now|a moment ago|gerade eben|soeben|{_after('ab,as of')}(?:sofort|jetzt|now)", _now),
    (r"last night|(?:letzte|vergangene) nacht", _days_on(-1)),
    (r"heute morgen", _days_on(0)),
    (r"gestern morgen", _days_on(-1)),
    (r"(?<!\bam )(?<!en )(?<!\bder )morgen", _days_on(1)),
    (r"übermorgen|day after tomorrow", _days_on(2)),
    (rf"{_after('as of,ab,starting,from')}(?P<weekday>{WEEKDAY})", _weekday),
    (rf"{_after('ab,starting,from')}(?P<month>{MONTH})(?<!jan)(?<!mar)", _month),
    (rf"{WEEKDAY},? (?P<day>\d\d?) (?P<month>march|may)(?!,? \d{{4}})", _day),
    (rf"{_after('from,ab')}{_YEAR}", _year),
    # German needs no preposition: "Ich bin 2019 nach Gent gezogen".
    (rf"(?:^|{_after('bin,ist,sind,habe,hat,haben,wurde,zog')}){_YEAR}(?= (?:nach|bei|zu[mr]?|bin|habe|zog) )", _year),
]
RULES = compiled(_OWN + [(pattern, _without_slack(read)) for pattern, read in WRITTEN + RELATIVE])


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
        doubtful = len(events) > 1 or (later and (is_history(later) or _events(later, now)))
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
    future = is_future(clause)
    past = is_past(clause) and not future
    span = bool(re.search(r"\w (?:to|and|or|through|until|till|bis|und|oder) |\d{4} ?- ?\d{4}|\d - ", written))
    since = bool(_SINCE.search(before)) or written.startswith(("seit ", "for "))
    if since and _BECAUSE.match(after):
        return None
    as_of = not span and _AS_OF.search(before)
    if as_of and as_of[0].startswith("from") and not re.match(r" on(?:wards?)?\b", after):
        return None
    if written.startswith("for ") and (future or not is_perfect(clause)):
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

    holds = period.start <= now and not (future or span or is_history(text) or is_unsure(text))
    changed = past and is_lasting_change(clause)
    if since or as_of:
        ongoing = holds and (changed or not past or is_perfect(clause))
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
