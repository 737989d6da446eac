"""Keep only as much of a model's reply as the passage or the session bears out.

Names and quotations must be in the text, whatever the model did to their case, spacing and punctuation. A date must
agree with the words that it was taken from, and a number must have been given.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime

from everwas.models.base import Kind
from everwas.protocols import ExtractedEntity, ExtractedFact, Extraction, Passage, Turn
from everwas.text import UNSPACED, split_words, word_set
from everwas_pipelines.dates import named_period
from everwas_pipelines.dates.periods import LENGTHS, Period, day_period, month_period
from everwas_pipelines.dates.written import COUNT, MONTH, UNIT, WEEKDAY, normalise_for_rules
from everwas_pipelines.distilling import Distillate, Learned, distil, summarise
from everwas_pipelines.distilling.memories import LONGEST_TEXT, MOST_ARTIFACTS, MOST_ITEMS, SUMMARY_TOKENS, latest
from everwas_pipelines.distilling.sentences import Known, clip, terms_in
from everwas_pipelines.distilling.work import artifacts
from everwas_pipelines.llm import prompts
from everwas_pipelines.llm.calls import Messages
from everwas_pipelines.llm.prompts import Slice, cut_middle, json_tokens, turn_text
from everwas_pipelines.names import NameMatcher, name_key
from everwas_pipelines.text.numbers import spelled_numbers
from everwas_pipelines.text.sentences import sentence_starts, split_sentences

# In a script without spaces, a word may begin or end at any letter.
_WORD_EDGE = rf"(?:(?<![^\W_{UNSPACED}])|(?![^\W_{UNSPACED}]))"
_SENTENCE_REACH = 300
"""How far from a quotation the ends of its sentence are looked for."""
_FIRST_PERSON = word_set("i me my mine myself ich mich mir mein meine meinem meinen meiner meines")
_PRONOUNS = _FIRST_PERSON | word_set("you he him she her it we us they them this that du er sie es wir ihr")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_PREDICATE = re.compile(r"[a-z]+(?:_[a-z]+){0,4}")

_ISO_DATE = re.compile(r"(\d{4})(?:-(\d\d)(?:-(\d\d)(?:[T ].*)?)?)?")
_PREPOSITIONS = re.compile(
    r"^(?:(?:since|from|until|till|to|after|before|as of|by|in|on|seit|ab|von|vom|bis|zum|im|am) )+"
)
_DURATION = re.compile(rf"(?:for )?(?:the (?:last|past) )?(?:about |almost |over )?({COUNT} {UNIT})(?: now)?")
_YEARLESS = re.compile(rf"(?:the )?(?:\d\d?\S* (?:of )?)?{MONTH}(?: \d\d?[a-z]*)?")
_YEAR = re.compile(r"(?<!\d)(?:1\d|20)\d\d(?!\d)")

_DIGITS = re.compile(r"\d+(?:[.,]\d{3})*")
_LIST_NUMBER = re.compile(r"^\s*\d\d?[.)] ")
_SUPPORTED_SHARE = 0.6
"""So many of a statement's terms must be in the turns that it comes from."""
_KNOWN_TOKENS = 1000
_SHOWN_ITEMS = 30
# How much is read, in characters, so that a pasted file does not hold up the checks.
_READ_OF_SLICE = 200_000
_READ_OF_TURN = 50_000


def ground_extraction(findings: prompts.Findings, passage: Passage, said_at: datetime) -> Extraction:
    """The entities and facts that the passage bears out. The ends of each fact that is kept are among the entities."""
    checker = _PassageChecker(passage, said_at)
    entities: dict[str, ExtractedEntity] = {}
    facts: dict[tuple[object, ...], ExtractedFact] = {}

    def add_entity(name: str, entity_type: str) -> None:
        if name == passage.author:
            entity_type = "person"
        elif entity_type not in prompts.ENTITY_TYPES:
            entity_type = "concept"
        entities.setdefault(name_key(name), ExtractedEntity(name, entity_type))

    for entity in findings.entities:
        if name := checker.name(entity.name):
            add_entity(name, entity.type.strip().lower().replace("organization", "organisation"))
    for fact in filter(None, map(checker.fact, findings.facts)):
        facts.setdefault((name_key(fact.subject), fact.predicate, name_key(fact.object), fact.since, fact.until), fact)
        add_entity(fact.subject, "concept")
        add_entity(fact.object, "concept")
    return Extraction(tuple(entities.values()), tuple(facts.values()))


def without_invented_numbers(summary: str, source: str) -> str:
    """The summary without the sentences that have a number which the source lacks. Empty if only headings remain."""
    source_numbers = _numbers(source, words=True)
    lines = []
    for line in prompts.well_formed(summary).strip().splitlines():
        sentences = split_sentences(line)
        kept = [sentence for sentence in sentences if _numbers(_LIST_NUMBER.sub("", sentence)) <= source_numbers]
        if kept == sentences:
            lines.append(line)
        elif kept:
            lines.append(" ".join(kept))
    has_content = any(line.strip() and not line.endswith(":") for line in lines)
    return "\n".join(lines) if has_content else ""


class SessionNotes:
    """Gathers what holds of the replies about a session's slices. The rules distil the first `excess` turns."""

    def __init__(
        self, turns: Sequence[Turn], excess: int, previous: str | None, known: Sequence[str], open_items: Sequence[str]
    ) -> None:
        by_rules = distil(turns[:excess], previous=previous, known=known, open_items=open_items)
        self._turns = turns
        self._known = Known(known)
        self._known_text = "\n".join(known)
        self._summary = by_rules.summary if excess else previous
        self._what = by_rules.what
        self._memories = list(by_rules.memories)
        self._artifacts: list[str] = []
        # An open item's id is its index here. Those from earlier sessions come first.
        self._items = [*(Learned(text, "note", 0) for text in open_items), *by_rules.next, *by_rules.blockers]
        self._earlier_count = len(open_items)
        self._closed = set(by_rules.closed)

    def prompt(self, part: Slice, room: int) -> Messages:
        """The messages that ask about a slice. The summary, what is known and the open items share `room` tokens."""
        summary = summarise(self._summary, (), room // 3) or None
        known = cut_middle(self._known_text, min(_KNOWN_TOKENS, room // 4))
        room -= json_tokens([summary, known])
        terms = terms_in(part.text[:_READ_OF_SLICE])
        items = self._open_items()
        most_related = sorted(items, key=lambda index: -len(terms & terms_in(items[index].text)))
        shown = {}
        for index in most_related[:_SHOWN_ITEMS]:
            text = clip(items[index].text, 200)
            room -= json_tokens({"id": index, "text": text})
            if room >= 0:
                shown[index] = text
        return prompts.distil(summary, part.shown, known, dict(sorted(shown.items())))

    def add_reply(self, reply: prompts.Debrief, part: Slice) -> bool:
        """Add what holds of the reply. False if its summary does not, though somebody spoke in the slice."""
        source = f"{self._summary or ''}\n{part.text}"
        spoken = "\n".join(turn_text(self._turns[index]) for index in part.span if self._turns[index].role != "tool")
        summary = without_invented_numbers(reply.summary, source)
        if not summary or _is_off_topic(summary, source):
            return not spoken.strip()
        self._summary = summary
        self._what = clip(without_invented_numbers(reply.what, source) or summary, 600)
        self._close_items(reply.closed, spoken)
        still_open = Known(item.text for item in self._open_items().values())
        next_steps = self._supported(reply.next, part, "note", 3)
        blockers = self._supported(reply.blockers, part, "problem", 4)
        self._items += [item for item in (*next_steps, *blockers) if not still_open.repeats(item.text, "user")]
        self._memories += self._supported(reply.memories, part, "fact", 3)
        self._artifacts += [name for name in reply.artifacts if _is_artifact_in(name, part.text)]
        return True

    def result(self) -> Distillate:
        items = latest(item for index, item in self._open_items().items() if index >= self._earlier_count)
        written = artifacts(self._turns)
        named = [name for name in dict.fromkeys(self._artifacts) if not any(path.endswith(name) for path in written)]
        return Distillate(
            summary=summarise(self._summary, (), SUMMARY_TOKENS),
            what=self._what,
            next=tuple(item for item in items if item.kind == "note")[-MOST_ITEMS:],
            blockers=tuple(item for item in items if item.kind == "problem")[-MOST_ITEMS:],
            artifacts=(*written, *named)[:MOST_ARTIFACTS],
            memories=tuple(latest(self._memories)),
            closed=tuple(sorted(index for index in self._closed if index < self._earlier_count)),
        )

    def _open_items(self) -> dict[int, Learned]:
        return {index: item for index, item in enumerate(self._items) if index not in self._closed}

    def _close_items(self, ids: Sequence[int], spoken: str) -> None:
        """Close those of the items that what was said touches on at all."""
        terms = terms_in(spoken[-_READ_OF_SLICE:])
        for index in ids:
            if 0 <= index < len(self._items) and terms & terms_in(self._items[index].text):
                self._closed.add(index)

    def _supported(
        self,
        claims: Sequence[prompts.OpenItem | prompts.Lesson],
        part: Slice,
        default_kind: Kind,
        default_importance: int,
    ) -> Iterator[Learned]:
        for claim in claims:
            text = clip(claim.text, 2 * LONGEST_TEXT)
            kind = default_kind
            importance = default_importance
            if isinstance(claim, prompts.Lesson):
                kind = next((known for known in prompts.LESSON_KINDS if known == claim.kind.strip().lower()), kind)
                # Importance 5 never fades, which is for a person to say.
                importance = min(max(claim.importance, 1), 4)
            if claim.turn in part.span and len(text) <= LONGEST_TEXT and self._is_supported(text, kind, claim.turn):
                yield Learned(text, kind, claim.turn, importance)

    def _is_supported(self, text: str, kind: Kind, turn_index: int) -> bool:
        """Whether the turn and its neighbours say this, and it is more than what was known already."""
        turn = self._turns[turn_index]
        terms = terms_in(text)
        # A decision may be spread over a proposal and its acceptance. Preferences and facts are the user's to state.
        roles = ("user",) if kind in ("preference", "fact") else ("user", "assistant")
        neighbours = self._turns[max(turn_index - 2, 0) : turn_index + 2]
        evidence = "\n".join(turn_text(near)[:_READ_OF_TURN] for near in neighbours if near.role in roles)
        if turn.role == "tool" or not terms or not _has_most(terms, evidence):
            return False
        if not _numbers(text) <= _numbers(evidence, words=True):
            return False
        # Where the user says something new, only an exact repetition is left out. Elsewhere a paraphrase is too.
        said = turn.text[:_READ_OF_TURN]
        is_users_change = turn.role == "user" and _has_most(terms, said) and not self._known.repeats(said, "user")
        return not self._known.repeats(text, "user" if is_users_change else "assistant")


class _PassageChecker:
    """Checks a model's names and facts against one passage."""

    def __init__(self, passage: Passage, said_at: datetime) -> None:
        self._text = passage.text
        self._author = passage.author
        self._said_at = said_at
        self._words = NameMatcher(passage.text).words
        self._title_words = NameMatcher(passage.title or "").words

    def name(self, claimed: str) -> str | None:
        """The name to store, which for "I" is the author's. None if the passage does not have it."""
        claimed = " ".join(claimed.split())
        key = name_key(claimed)
        if self._author and (key in _FIRST_PERSON or key == name_key(self._author)) and _speaks_of_self(self._words):
            return self._author
        # "US" and "IT" are names.
        if key in _PRONOUNS and not (len(claimed) > 1 and claimed.isupper()):
            return None
        return claimed if self._is_written(claimed) else None

    def fact(self, claimed: prompts.Fact) -> ExtractedFact | None:
        """The fact with its sentence, or None if the passage does not bear it out."""
        subject = self.name(claimed.subject)
        target = self.name(claimed.object)
        predicate = "_".join(split_words(_CAMEL_HUMP.sub(" ", claimed.predicate).lower()))
        quotation = _find_quotation(claimed.evidence, self._text)
        if not (subject and target and quotation and _PREDICATE.fullmatch(predicate)):
            return None
        # Small models repeat a name in place of the other end, or of the predicate.
        if len({name_key(subject), name_key(predicate), name_key(target)}) < 3:
            return None
        # One end may be a pronoun there, but a quotation that names neither is evidence of something else.
        quoted_words = NameMatcher(quotation[0]).words
        if not (_has_name(quoted_words, subject) or _has_name(quoted_words, target)):
            return None
        sentence = _sentence_around(quotation)
        both_written = self._is_written(subject) and self._is_written(target)
        if not (both_written or _speaks_of_self(NameMatcher(sentence).words)):
            return None
        since = self._date(claimed.since, sentence)
        until = self._date(claimed.until, sentence)
        if since and until and until < since:
            since = until = None
        return ExtractedFact(subject, predicate, target, sentence, since, until)

    def _is_written(self, name: str) -> bool:
        return _has_name(self._words, name) or _has_name(self._title_words, name)

    def _date(self, claimed: prompts.Date | None, sentence: str) -> datetime | None:
        """The start of the date, if words of the sentence can mean it. It is never more exact than they are."""
        if claimed is None or not _find_quotation(claimed.words, sentence):
            return None
        period = _iso_period(claimed.date)
        if period is None:
            return None
        for named in _periods_meant(claimed.words, self._said_at):
            if period.start < named.end and named.start < period.end:
                whole_months = named.start.day == named.end.day == 1
                return named.start if whole_months else max(period.start, named.start)
        return None


def _speaks_of_self(words: list[str]) -> bool:
    return not _FIRST_PERSON.isdisjoint(words)


def _has_name(words: list[str], name: str) -> bool:
    """Whether a text's folded words hold the whole name."""
    key = name_key(name)
    return bool(key and re.search(rf"{_WORD_EDGE}{re.escape(key)}{_WORD_EDGE}(?![+#])", " ".join(words)))


def _find_quotation(quoted: str, text: str) -> re.Match[str] | None:
    """Where the text has these words, in this order, with no others between them."""
    pattern = r"[\W_]+".join(map(re.escape, split_words(quoted)))
    return re.search(f"{_WORD_EDGE}{pattern}{_WORD_EDGE}", text, re.IGNORECASE) if pattern else None


def _sentence_around(quotation: re.Match[str]) -> str:
    """The quotation in the text's own spelling, with the rest of its sentence if that is near."""
    text = quotation.string
    start, end = quotation.span()
    offset = max(0, start - _SENTENCE_REACH)
    nearby = text[offset : end + _SENTENCE_REACH]
    cuts = [0, *(offset + cut for cut in sentence_starts(nearby, lines=True)), len(text)]
    first = max((cut for cut in cuts if offset <= cut <= start), default=start)
    last = min((cut for cut in cuts if end <= cut <= end + _SENTENCE_REACH), default=end)
    return text[first:last].strip()


def _iso_period(date: str) -> Period | None:
    """The year, month or day that YYYY, YYYY-MM or YYYY-MM-DD names."""
    match = _ISO_DATE.fullmatch(date.strip())
    if not match:
        return None
    year, month, day = (int(part or 1) for part in match.groups())
    try:
        first_day = day_period(year, month, day)
        return first_day if match[3] else month_period(year, month, 1 if match[2] else 12)
    except (ValueError, OverflowError):
        return None


def _periods_meant(words: str, said_at: datetime) -> Iterator[Period]:
    """The periods that the words of a date may mean: the latest, and for one without a year the next too."""
    date = _PREPOSITIONS.sub("", normalise_for_rules(words).strip(".,;:"))
    if duration := _DURATION.fullmatch(date):
        date = f"{duration[1]} ago"
    is_weekday = re.fullmatch(WEEKDAY, date)
    anchors = [said_at]
    if is_weekday or _YEARLESS.fullmatch(date):
        anchors.append(said_at + LENGTHS["week" if is_weekday else "year"])
    # The date rules read a lone year, month or weekday only after a preposition.
    phrase = f"on {date}" if is_weekday else f"in {date}"
    for anchor in anchors:
        if period := named_period(phrase, anchor):
            yield Period(*period)
        elif year := _YEAR.search(date):
            yield month_period(int(year[0]), 1, 12)


def _is_off_topic(summary: str, source: str) -> bool:
    """Whether the source says a fair amount, and the summary shares no term with it."""
    terms = terms_in(source[:_READ_OF_SLICE])
    return len(terms) > 20 and terms.isdisjoint(terms_in(summary))


def _has_most(terms: frozenset[str], text: str) -> bool:
    return len(terms & terms_in(text)) >= _SUPPORTED_SHARE * len(terms)


def _is_artifact_in(name: str, text: str) -> bool:
    plausible = 2 < len(name) <= 300 and name.isprintable()
    return plausible and bool(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text))


def _numbers(text: str, *, words: bool = False) -> set[str]:
    """The text's numbers without separators, so that 1,500 is 1500. With `words`, "three" is 3 too."""
    numbers = {re.sub(r"\D", "", number).lstrip("0") for number in _DIGITS.findall(text)}
    if words:
        numbers |= {str(value) for value in spelled_numbers(text[:_READ_OF_SLICE])}
    return numbers - {""}
