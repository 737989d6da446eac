"""What a newer memory does to an older one: the judge's opinion, held back wherever acting on it could lose a fact."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from everwas import Judge
from everwas.errors import InvalidInput
from everwas_pipelines.statements import (
    case_differs,
    corrects_case,
    is_first_person,
    name_author,
    names_differ,
    negation_differs,
    normalise_wording,
    numbers_differ,
    set_apart,
    spelling_in,
)
from everwas_pipelines.text.sentences import has_several_sentences
from everwas_pipelines.text.tokens import cut_to_tokens

REPLACES_ABOVE = 0.9
SURE_ABOVE = 0.99
ALIKE_FROM = 0.5
"""Below this cosine the judge must be sure. Most pairs that it sees are unrelated, and its slips would add up."""
DUPLICATE_ABOVE = 0.7
CONFLICT_FROM = 0.5
JUDGED_TOKENS = 80
"""How much of each text the judge is shown."""

Cosine = Callable[[str, str], float]
"""Gives the cosine of two texts' vectors."""


class AuthoredText(NamedTuple):
    text: str
    author: str


class Verdict(NamedTuple):
    relation: Literal["replaces", "duplicate", "conflict", "coexists"]
    score: float
    """The judge's probability for what led to the relation, or 1 where a rule decided alone."""


class _Opinion(NamedTuple):
    """The judge's probabilities."""

    replaces: float
    duplicate: float
    coexists: float


class _Pair(NamedTuple):
    older: str
    newer: str

    @property
    def shown(self) -> tuple[str, str]:
        return cut_to_tokens(self.older, JUDGED_TOKENS), cut_to_tokens(self.newer, JUDGED_TOKENS)

    @property
    def is_simple(self) -> bool:
        """Whether the judge's opinion covers all that the older text says."""
        return self.shown == self and not has_several_sentences(self.older)


def decide_verdicts(
    pairs: Sequence[tuple[AuthoredText, AuthoredText]], judge: Judge | None, cosine: Cosine | None = None
) -> list[Verdict]:
    """A verdict for each (older, newer), from at most two calls of the judge. Without one, only wording counts."""
    verdicts: dict[int, Verdict] = {}
    undecided: dict[int, _Pair] = {}
    for index, (older, newer) in enumerate(pairs):
        if verdict := _by_rule(older, newer):
            verdicts[index] = verdict
        else:
            undecided[index] = _Pair(_text_for_judge(older, newer), _text_for_judge(newer, older))
    if judge is not None:
        verdicts |= _by_judge(undecided, judge, cosine)
    return [verdicts.get(index, Verdict("coexists", 1.0)) for index in range(len(pairs))]


def _by_rule(older: AuthoredText, newer: AuthoredText) -> Verdict | None:
    """The verdict, if it needs no judge."""
    if older.author != newer.author and is_first_person(older.text) and is_first_person(newer.text):
        return Verdict("coexists", 1.0)
    old_wording = normalise_wording(older.text)
    new_wording = normalise_wording(newer.text)
    if old_wording == new_wording:
        return Verdict("replaces" if corrects_case(older.text, newer.text) else "duplicate", 1.0)
    return None if old_wording and new_wording else Verdict("coexists", 1.0)


def _text_for_judge(own: AuthoredText, other: AuthoredText) -> str:
    """The text with its author's name for "I", where the judge could not tell otherwise whom both are about."""
    text = own.text.strip()
    if not is_first_person(text) or is_first_person(other.text):
        return text
    if name := spelling_in(other.text, own.author):
        return name_author(text, name)
    return text if own.author == other.author else name_author(text, own.author)


def _by_judge(pairs: dict[int, _Pair], judge: Judge, cosine: Cosine | None) -> dict[int, Verdict]:
    """Ask about every pair, and then once more about the duplicates and some conflicts."""
    opinions = _ask(judge, {index: pair.shown for index, pair in pairs.items()})
    verdicts = {index: _by_opinion(pairs[index], opinion, cosine) for index, opinion in opinions.items()}
    questions = {index: _second_question(pairs[index], verdict) for index, verdict in verdicts.items()}
    second_opinions = _ask(judge, {index: question for index, question in questions.items() if question})
    for index, opinion in second_opinions.items():
        verdicts[index] = _reconsider(verdicts[index], opinion)
    return verdicts


def _by_opinion(pair: _Pair, opinion: _Opinion, cosine: Cosine | None) -> Verdict:
    likely = opinion.replaces > REPLACES_ABOVE and pair.is_simple
    if likely and (opinion.replaces > SURE_ABOVE or cosine is None or cosine(*pair) >= ALIKE_FROM):
        return Verdict("replaces", opinion.replaces)
    if opinion.replaces >= CONFLICT_FROM:
        return Verdict("conflict", opinion.replaces)
    same_matter = opinion.replaces + opinion.duplicate
    if same_matter > DUPLICATE_ABOVE:
        if numbers_differ(*pair) or negation_differs(*pair) or case_differs(*pair):
            return Verdict("conflict", same_matter)
        if opinion.duplicate > DUPLICATE_ABOVE and pair.is_simple and not names_differ(*pair):
            return Verdict("duplicate", opinion.duplicate)
    return Verdict("coexists", opinion.coexists)


def _second_question(pair: _Pair, verdict: Verdict) -> tuple[str, str] | None:
    # A duplicate must be one in both directions.
    if verdict.relation == "duplicate":
        return pair.newer, pair.older
    # The model hardly tells 1001 from 1005, so it is asked again with numbers that it can tell apart.
    if verdict.relation == "conflict" and pair.is_simple:
        plainer = set_apart(*pair)
        if plainer != pair.newer:
            return pair.older, plainer
    return None


def _reconsider(verdict: Verdict, second: _Opinion) -> Verdict:
    """The verdict after the answer to its `_second_question`."""
    if verdict.relation == "conflict":
        return Verdict("replaces", second.replaces) if second.replaces > SURE_ABOVE else verdict
    if second.duplicate > DUPLICATE_ABOVE:
        return Verdict("duplicate", min(second.duplicate, verdict.score))
    return Verdict("coexists", 1 - second.duplicate)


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
