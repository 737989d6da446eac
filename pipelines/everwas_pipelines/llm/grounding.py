"""Keeps only as much of a model's reply as the passage or the session bears out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from everwas.models.base import Kind
from everwas.protocols import ExtractedEntity, ExtractedFact, Extraction, Passage, Turn
from everwas_pipelines.dates import named_period
from everwas_pipelines.dates.written import COUNT, LENGTHS, MONTH, UNIT, WEEKDAY, Period, day, months
from everwas_pipelines.distilling import Distillate, Learned, distil, summarise
from everwas_pipelines.distilling.memories import LONGEST_TEXT, MOST_ARTIFACTS, MOST_ITEMS, SUMMARY_TOKENS, latest
from everwas_pipelines.distilling.sentences import Known, clip, terms_in
from everwas_pipelines.distilling.work import artifacts
from everwas_pipelines.llm import prompts
from everwas_pipelines.llm.calls import Messages
from everwas_pipelines.llm.prompts import (
    ENTITY_TYPES,
    LESSON_KINDS,
    Date,
    Debrief,
    Fact,
    Findings,
    Lesson,
    OpenItem,
    Slice,
    json_tokens,
    text_of,
    trimmed,
)
from everwas_pipelines.names import NameMatcher, name_key
from everwas_pipelines.text.numbers import number_value

# Checks a date that a model gives against the words that it took the date from.


_ISO = re.compile(r"(\d{4})(?:-(\d\d)(?:-(\d\d)(?:[T ].*)?)?)?")
_LEAD = re.compile(r"^(?:(?:since|from|until|till|to|after|before|as of|by|in|on|seit|ab|von|vom|bis|zum|im|am) )+")
_DURATION = re.compile(rf"(?:for )?(?:the (?:last|past) )?(?:about |almost |over )?({COUNT} {UNIT})(?: now)?")
_YEARLESS = re.compile(rf"(?:the )?(?:\d\d?\S* (?:of )?)?{MONTH}(?: \d\d?[a-z]*)?")


def supported_date(date: str, words: str, said_at: datetime) -> datetime | None:
    """The start of the date, if the words can mean it. It is never more exact than they are."""
    if (claimed := _period(date)) is None:
        return None
    for named in _meanings(words, said_at):
        if claimed.start < named.end and named.start < claimed.end:
            whole_months = named.start.day == named.end.day == 1
            return named.start if whole_months else max(claimed.start, named.start)
    return None


def _period(date: str) -> Period | None:
    if not (match := _ISO.fullmatch(date.strip())):
        return None
    year, month, number = int(match[1]), int(match[2] or 1), int(match[3] or 1)
    try:
        first = day(year, month, number)
        return first if match[3] else months(year, month, 1 if match[2] else 12)
    except (ValueError, OverflowError):
        return None


def _meanings(words: str, said_at: datetime) -> Iterator[Period]:
    bare = _LEAD.sub("", " ".join(words.lower().split()).strip(".,;:"))
    if duration := _DURATION.fullmatch(bare):
        bare = f"{duration[1]} ago"
    # The parser reads a lone year, month or weekday only after a preposition, and takes the latest one.
    weekday = re.fullmatch(WEEKDAY, bare)
    anchors = [said_at]
    if weekday or _YEARLESS.fullmatch(bare):
        anchors.append(said_at + LENGTHS["week" if weekday else "year"])
    for anchor in anchors:
        if found := named_period(f"{'on' if weekday else 'in'} {bare}", anchor):
            yield Period(*found)
        elif year := re.search(r"(?<!\d)(?:1\d|20)\d\d(?!\d)", bare):
            yield months(int(year[0]), 1, 12)


# Finds a model's names and quotations in a text, whatever it did to their case, spacing and punctuation.


# Thai, Japanese and Chinese put no spaces between words, so a word may end at any of their letters.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_EDGE = rf"(?:(?<![^\W_{_UNSPACED}])|(?![^\W_{_UNSPACED}]))"
# The full stop of "3. März" ends no sentence.
_SENTENCE_END = re.compile(r"(?<!\b\d)(?<!\b\d\d)[.!?]+[\"”’)]*(?=\s|$)|[。！？\n]")
_REACH = 300


def has_name(name: str, text: NameMatcher) -> bool:
    """Whether the text holds the name as whole words."""
    key = name_key(name)
    return bool(key and re.search(rf"{_EDGE}{re.escape(key)}{_EDGE}(?![+#])", " ".join(text.words)))


def quotation(quoted: str, text: str) -> re.Match[str] | None:
    """Where the text has these words, in this order, with no others between them."""
    words = re.findall(r"[^\W_]+", quoted)
    pattern = r"[\W_]+".join(map(re.escape, words))
    return re.search(f"{_EDGE}{pattern}{_EDGE}", text, re.IGNORECASE) if words else None


def sentence_around(quoted: re.Match[str]) -> str:
    """The quotation in the text's own spelling, with the rest of its sentence if that is near."""
    text, (start, end) = quoted.string, quoted.span()
    earlier = [stop.end() for stop in _SENTENCE_END.finditer(text, max(0, start - _REACH), start)]
    start = earlier[-1] if earlier else 0 if start <= _REACH else start
    later = _SENTENCE_END.search(text, end, end + _REACH)
    end = later.end() if later else len(text) if len(text) - end <= _REACH else end
    return text[start:end].strip()


# Keeps only as much of a model's extraction as the passage bears out.


_FIRST_PERSON = frozenset(
    {"i", "me", "my", "mine", "myself", "ich", "mich", "mir", "mein", "meine", "meinem", "meinen", "meiner", "meines"}
)
_PRONOUNS = _FIRST_PERSON | {"you", "he", "him", "she", "her", "it", "we", "us", "they", "them", "this", "that"}
_PRONOUNS |= {"du", "er", "sie", "es", "wir", "ihr"}
_PREDICATE = re.compile(r"[a-z]+(?:_[a-z]+){0,4}")


def grounded(findings: Findings, passage: Passage, said_at: datetime) -> Extraction:
    """The ends of each fact that is kept are among the entities."""
    source = _Source(passage, said_at)
    entities: dict[str, ExtractedEntity] = {}
    facts: dict[tuple[object, ...], ExtractedFact] = {}

    def note(name: str, kind: str) -> None:
        kind = "person" if name == passage.author else kind if kind in ENTITY_TYPES else "concept"
        entities.setdefault(name_key(name), ExtractedEntity(name, kind))

    for entity in findings.entities:
        if name := source.name(entity.name):
            note(name, entity.type.strip().lower().replace("organization", "organisation"))
    for fact in filter(None, map(source.fact, findings.facts)):
        facts.setdefault((name_key(fact.subject), fact.predicate, name_key(fact.object), fact.since, fact.until), fact)
        note(fact.subject, "concept")
        note(fact.object, "concept")
    return Extraction(tuple(entities.values()), tuple(facts.values()))


class _Source:
    def __init__(self, passage: Passage, said_at: datetime) -> None:
        self._text, self._author, self._said_at = passage.text, passage.author, said_at
        self._words, self._title = NameMatcher(passage.text), NameMatcher(passage.title or "")

    def name(self, claimed: str) -> str | None:
        claimed = " ".join(claimed.split())
        key = name_key(claimed)
        if self._author and (key in _FIRST_PERSON or key == name_key(self._author)) and _speaks(self._words):
            return self._author
        # "US" and "IT" are names.
        if key in _PRONOUNS and not (len(claimed) > 1 and claimed.isupper()):
            return None
        return claimed if self._is_written(claimed) else None

    def fact(self, claimed: Fact) -> ExtractedFact | None:
        subject, target = self.name(claimed.subject), self.name(claimed.object)
        predicate = "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", claimed.predicate).lower()))
        quoted = quotation(claimed.evidence, self._text)
        if not (subject and target and quoted and _PREDICATE.fullmatch(predicate)):
            return None
        sentence, words = sentence_around(quoted), NameMatcher(quoted[0])
        # Small models repeat a name in place of the other end, or of the predicate.
        if len({name_key(subject), name_key(predicate), name_key(target)}) < 3:
            return None
        # One end may be a pronoun there, but a quotation that names neither is evidence of something else.
        if not (has_name(subject, words) or has_name(target, words)):
            return None
        if not _speaks(NameMatcher(sentence)) and not (self._is_written(subject) and self._is_written(target)):
            return None
        since, until = self._date(claimed.since, sentence), self._date(claimed.until, sentence)
        if since and until and until < since:
            since = until = None
        return ExtractedFact(subject, predicate, target, sentence, since, until)

    def _is_written(self, name: str) -> bool:
        return has_name(name, self._words) or has_name(name, self._title)

    def _date(self, claimed: Date | None, sentence: str) -> datetime | None:
        if claimed is None or not quotation(claimed.words, sentence):
            return None
        return supported_date(claimed.date, claimed.words, self._said_at)


def _speaks(text: NameMatcher) -> bool:
    return not _FIRST_PERSON.isdisjoint(text.words)


# Keeps only as much of a model's account of a session as the turns bear out.


_DIGITS = re.compile(r"\d+(?:[.,]\d{3})*")
_NUMBERING = re.compile(r"^\s*\d\d?[.)] ")
_BORNE_OUT = 0.6
_KNOWN_TOKENS = 1000
_SHOWN_ITEMS = 30


def without_invented_numbers(summary: str, source: str) -> str:
    """The summary without the sentences that have a number which the source lacks. Empty if only headings remain."""
    given, lines = _numbers(source, words=True), []
    for line in prompts.well_formed(summary).strip().splitlines():
        sentences = re.split(r"(?<=[^\d\s][.!?]) +", line)
        if kept := [each for each in sentences if _numbers(_NUMBERING.sub("", each)) <= given]:
            lines.append(" ".join(kept))
    return "\n".join(lines) if any(line.strip() and not line.endswith(":") for line in lines) else ""


class Debriefing:
    """Gathers the replies about a session's slices. The rules distil the first `excess` turns."""

    def __init__(
        self, turns: Sequence[Turn], excess: int, previous: str | None, known: Sequence[str], open_items: Sequence[str]
    ) -> None:
        self._turns, self._known, self._given = turns, Known(known), len(open_items)
        self._told = "\n".join(known)
        self._so_far = distil(turns[:excess], previous=previous, known=known, open_items=open_items)
        self._summary = self._so_far.summary if excess else previous
        self._items = [Learned(text, "note", 0) for text in open_items] + [*self._so_far.next, *self._so_far.blockers]
        self._closed, self._memories = set(self._so_far.closed), list(self._so_far.memories)
        self._artifacts: list[str] = []

    def prompt(self, part: Slice, room: int) -> Messages:
        """`room` is the tokens that the summary so far, what is known and the open items share."""
        summary = summarise(self._summary, (), room // 3) or None
        told = trimmed(self._told, min(_KNOWN_TOKENS, room // 4))
        room -= json_tokens([summary, told])
        said = terms_in(part.text[:200_000])
        still = [(at, item.text) for at, item in enumerate(self._items) if at not in self._closed]
        still.sort(key=lambda item: -len(said & terms_in(item[1])))
        shown = {}
        for at, text in still[:_SHOWN_ITEMS]:
            room -= json_tokens({"id": at, "text": clip(text, 200)})
            if room >= 0:
                shown[at] = clip(text, 200)
        return prompts.distil(summary, part.shown, told, dict(sorted(shown.items())))

    def take(self, reply: Debrief, part: Slice) -> bool:
        """Add what holds of the reply. False if its summary does not."""
        source = f"{self._summary or ''}\n{part.text}"
        summary, what = (without_invented_numbers(text, source) for text in (reply.summary, reply.what))
        spoken = "\n".join(text_of(self._turns[at]) for at in part.span if self._turns[at].role != "tool")
        if not summary or (len(said := terms_in(source[:200_000])) > 20 and said.isdisjoint(terms_in(summary))):
            return not spoken.strip()
        self._summary, self._so_far = summary, replace(self._so_far, what=clip(what or summary, 600))
        mentioned = terms_in(spoken[-200_000:])
        offered = (at for at in reply.closed if 0 <= at < len(self._items))
        self._closed.update(at for at in offered if mentioned & terms_in(self._items[at].text))
        still = Known(item.text for at, item in enumerate(self._items) if at not in self._closed)
        new = [*self._checked(reply.next, part, "note", 3), *self._checked(reply.blockers, part, "problem", 4)]
        self._items += [item for item in new if not still.repeats(item.text, "user")]
        self._memories += self._checked(reply.memories, part, "fact", 3)
        named = (name for name in reply.artifacts if 2 < len(name) <= 300 and name.isprintable())
        self._artifacts += [name for name in named if re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", part.text)]
        return True

    def result(self) -> Distillate:
        items = latest(item for at, item in enumerate(self._items) if at >= self._given and at not in self._closed)
        written = artifacts(self._turns)
        named = [name for name in dict.fromkeys(self._artifacts) if not any(path.endswith(name) for path in written)]
        return Distillate(
            summary=summarise(self._summary, (), SUMMARY_TOKENS),
            what=self._so_far.what,
            next=tuple(item for item in items if item.kind == "note")[-MOST_ITEMS:],
            blockers=tuple(item for item in items if item.kind == "problem")[-MOST_ITEMS:],
            artifacts=(*written, *named)[:MOST_ARTIFACTS],
            memories=tuple(latest(self._memories)),
            closed=tuple(sorted(at for at in self._closed if at < self._given)),
        )

    def _checked(
        self, claims: Sequence[OpenItem | Lesson], part: Slice, kind: Kind, importance: int
    ) -> Iterator[Learned]:
        for claim in claims:
            text = clip(claim.text, 2 * LONGEST_TEXT)
            named, weight = kind, importance
            if isinstance(claim, Lesson):
                named = next((each for each in LESSON_KINDS if each == claim.kind.strip().lower()), kind)
                # Importance 5 never fades, which is for a person to say.
                weight = min(max(claim.importance, 1), 4)
            if claim.turn in part.span and len(text) <= LONGEST_TEXT and self._holds(text, named, claim.turn):
                yield Learned(text, named, claim.turn, weight)

    def _holds(self, text: str, kind: Kind, source: int) -> bool:
        turn, terms = self._turns[source], terms_in(text)
        # A decision may be spread over a proposal and its acceptance. Preferences and facts are the user's to state.
        roles = ("user",) if kind in ("preference", "fact") else ("user", "assistant")
        near = (each for each in self._turns[max(source - 2, 0) : source + 2] if each.role in roles)
        evidence = "\n".join(text_of(each)[:50_000] for each in near)
        if turn.role == "tool" or not terms or not _numbers(text) <= _numbers(evidence, words=True):
            return False
        if len(terms & terms_in(evidence)) < _BORNE_OUT * len(terms):
            return False
        own = turn.role == "user" and len(terms & terms_in(turn.text[:50_000])) >= _BORNE_OUT * len(terms)
        changes = own and not self._known.repeats(turn.text[:50_000], "user")
        return not self._known.repeats(text, "user" if changes else "assistant")


def _numbers(text: str, *, words: bool = False) -> set[str]:
    """Without separators, so that 1,500 is 1500. With `words`, "three" is 3 too."""
    found = {re.sub(r"\D", "", number).lstrip("0") for number in _DIGITS.findall(text)}
    if words:
        found |= {str(number_value(word) or 0) for word in set(re.findall(r"[^\W\d]{3,30}", text[:200_000].lower()))}
    return found - {""}
