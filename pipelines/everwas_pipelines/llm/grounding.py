"""Keep only as much of a model's reply as the passage or the session bears out.

Names and quotations must be in the text, whatever the model did to their case, spacing and punctuation. A date must
agree with the words that it was taken from, and a number must have been given.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, get_args

from everwas.models.claims import LASTING, Claim, Subject, Topic, Utterance
from everwas.protocols import ExtractedEntity, ExtractedFact, Extraction, Passage
from everwas.text import UNSPACED, split_words, word_set
from everwas_pipelines.claims.heads import USUAL_KINDS
from everwas_pipelines.dates import named_period
from everwas_pipelines.dates.periods import LENGTHS, Period, day_period, month_period
from everwas_pipelines.dates.written import COUNT, MONTH, UNIT, WEEKDAY, normalise_for_rules
from everwas_pipelines.llm import prompts
from everwas_pipelines.names import NameMatcher, name_key
from everwas_pipelines.text.numbers import spelled_numbers
from everwas_pipelines.text.sentences import sentence_spans, sentence_starts, split_sentences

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
# How much is read, in characters, so that a pasted file does not hold up the checks.
_READ_OF_SLICE = 200_000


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


def ground_claims(quoted: Sequence[prompts.QuotedClaim], utterance: Utterance) -> list[Claim]:
    """The claims whose words are in the text, as a `ClaimReader` gives them."""
    found = sorted(filter(None, (_ground_claim(each, utterance) for each in quoted)), key=lambda claim: claim.start)
    claims: list[Claim] = []
    for claim in found:
        if not claims or claims[-1].end <= claim.start:
            claims.append(claim)
    text = utterance.text
    starts = [claim.start for claim in claims]
    covered = all(bisect_left(starts, start) < bisect_left(starts, end) for start, end in sentence_spans(text))
    if utterance.role == "memory" and not (len(claims) > 1 and covered):
        whole = claims[0] if claims else Claim("", 0, 0, "state", "world", "other", "fact")
        return [replace(whole, text=text, start=0, end=len(text))]
    return claims


def _ground_claim(quoted: prompts.QuotedClaim, utterance: Utterance) -> Claim | None:
    words = _find_words(quoted.words, utterance.text)
    standing = _label(quoted.standing, sorted(LASTING))
    if not (words and standing):
        return None
    text = " ".join(words[0].split())
    if quoted.borrows and not _find_words(quoted.borrows, text):
        borrowed = _find_words(quoted.borrows, f"{utterance.before}\n{utterance.text[: words.start()]}")
        if not borrowed:
            return None
        text = " ".join([*borrowed[0].split(), text])
    name = _find_words(quoted.name or "", text)
    return Claim(
        text,
        *words.span(),
        standing=standing,
        topic=_label(quoted.topic, get_args(Topic)) or "world",
        subject=_label(quoted.subject, get_args(Subject)) or "other",
        kind=_label(quoted.kind or "", prompts.CLAIM_KINDS) or USUAL_KINDS.get(standing, "fact"),
        name=name[0] if name else None,
    )


def _label(given: str, labels: Sequence[str]) -> Any:
    return next((label for label in labels if label == given.strip().lower()), None)


def _find_words(quoted: str, text: str) -> re.Match[str] | None:
    """Like `_find_quotation`, but an exact copy keeps the signs at its ends, as in "$5" or "C++"."""
    if not any(map(str.isalnum, quoted)):
        return None
    return re.search(f"{_WORD_EDGE}{re.escape(quoted.strip())}{_WORD_EDGE}", text) or _find_quotation(quoted, text)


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


def _numbers(text: str, *, words: bool = False) -> set[str]:
    """The text's numbers without separators, so that 1,500 is 1500. With `words`, "three" is 3 too."""
    numbers = {re.sub(r"\D", "", number).lstrip("0") for number in _DIGITS.findall(text)}
    if words:
        numbers |= {str(value) for value in spelled_numbers(text[:_READ_OF_SLICE])}
    return numbers - {""}
