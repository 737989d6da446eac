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
    several_sentences,
    spelling_in,
)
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


class AuthoredText(NamedTuple):
    text: str
    author: str


class Verdict(NamedTuple):
    relation: Literal["replaces", "duplicate", "conflict", "coexists"]
    score: float
    """The judge's probability for what led to the relation, or 1 where a rule decided alone."""


class _Opinion(NamedTuple):
    replaces: float
    duplicate: float
    coexists: float


class _Case(NamedTuple):
    older: str
    newer: str

    @property
    def shown(self) -> tuple[str, str]:
        return cut_to_tokens(self.older, JUDGED_TOKENS), cut_to_tokens(self.newer, JUDGED_TOKENS)

    @property
    def simple(self) -> bool:
        """Whether the judge's opinion covers all that the older text says."""
        return self.shown == self and not several_sentences(self.older)


def decide_verdicts(
    pairs: Sequence[tuple[AuthoredText, AuthoredText]], judge: Judge | None, cosine: Cosine | None = None
) -> list[Verdict]:
    """A verdict for each (older, newer), from at most two calls of the judge. Without one, only wording counts."""
    verdicts: dict[int, Verdict] = {}
    cases: dict[int, _Case] = {}
    for index, (older, newer) in enumerate(pairs):
        if verdict := _by_rule(older, newer):
            verdicts[index] = verdict
        else:
            cases[index] = _Case(_as_judged(older, newer), _as_judged(newer, older))
    if judge is not None:
        first = _ask(judge, {index: case.shown for index, case in cases.items()})
        verdicts |= {index: _by_opinion(cases[index], opinion, cosine) for index, opinion in first.items()}
        again = {index: pair for index in first if (pair := _second_question(cases[index], verdicts[index]))}
        for index, second in _ask(judge, again).items():
            if verdicts[index].relation == "conflict":
                verdicts[index] = (
                    Verdict("replaces", second.replaces) if second.replaces > SURE_ABOVE else verdicts[index]
                )
            elif second.duplicate > DUPLICATE_ABOVE:
                verdicts[index] = Verdict("duplicate", min(second.duplicate, first[index].duplicate))
            else:
                verdicts[index] = Verdict("coexists", 1 - second.duplicate)
    return [verdicts.get(index, Verdict("coexists", 1.0)) for index in range(len(pairs))]


def _second_question(case: _Case, verdict: Verdict) -> tuple[str, str] | None:
    if verdict.relation == "duplicate":
        return case.newer, case.older
    # The model hardly tells 1001 from 1005, so it is asked again with numbers that it can tell apart.
    if verdict.relation == "conflict" and case.simple and (plainer := set_apart(*case)) != case.newer:
        return case.older, plainer
    return None


def _by_rule(older: AuthoredText, newer: AuthoredText) -> Verdict | None:
    if older.author != newer.author and is_first_person(older.text) and is_first_person(newer.text):
        return Verdict("coexists", 1.0)
    wordings = normalise_wording(older.text), normalise_wording(newer.text)
    if wordings[0] == wordings[1]:
        return Verdict("replaces" if corrects_case(older.text, newer.text) else "duplicate", 1.0)
    return None if all(wordings) else Verdict("coexists", 1.0)


def _as_judged(said: AuthoredText, other: AuthoredText) -> str:
    text = said.text.strip()
    if not is_first_person(text) or is_first_person(other.text):
        return text
    if name := spelling_in(other.text, said.author):
        return name_author(text, name)
    return text if said.author == other.author else name_author(text, said.author)


def _by_opinion(case: _Case, opinion: _Opinion, cosine: Cosine | None) -> Verdict:
    likely = opinion.replaces > REPLACES_ABOVE and case.simple
    if likely and (opinion.replaces > SURE_ABOVE or cosine is None or cosine(*case) >= ALIKE_FROM):
        return Verdict("replaces", opinion.replaces)
    if opinion.replaces >= CONFLICT_FROM:
        return Verdict("conflict", opinion.replaces)
    if (same_matter := opinion.replaces + opinion.duplicate) > DUPLICATE_ABOVE:
        if numbers_differ(*case) or negation_differs(*case) or case_differs(*case):
            return Verdict("conflict", same_matter)
        if opinion.duplicate > DUPLICATE_ABOVE and case.simple and not names_differ(*case):
            return Verdict("duplicate", opinion.duplicate)
    return Verdict("coexists", opinion.coexists)


def _ask(judge: Judge, pairs: dict[int, tuple[str, str]]) -> dict[int, _Opinion]:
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
