"""When facts end: with their source, or when a single-valued predicate gets a later value."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from datetime import datetime
from functools import partial
from itertools import islice
from operator import attrgetter

from everwas.selection import digest
from everwas_graph import facts, ties
from everwas_graph.facts import Claim, Validity
from everwas_graph.handles import Transaction
from everwas_graph.ordering import placed_in_days
from everwas_graph.ties import Tie
from everwas_pipelines.labels import Labels, differing, dividing, labels
from everwas_services.timeline.restraints import Firmness, restraint_by

SINGLE_VALUED = ("lives_in", "works_at", "reports_to", "married_to", "plays_for", "studies_at", "teaches_at")
"""The default. `located_in` and `part_of` nest, so a second value of theirs is no change."""

_PLACE = attrgetter("place")


def single_valued(declared: Sequence[str] | None) -> Sequence[str]:
    return SINGLE_VALUED if declared is None else declared


def settle_facts(tx: Transaction, records: Sequence[str], predicates: Sequence[str] | None = None) -> list[Claim]:
    """Put right the facts of these records, and their rivals. Return them as they were before."""
    single = single_valued(tx.single_valued) if predicates is None else predicates
    claims, rivals = facts.affected(tx, records, single), defaultdict[str, list[Claim]](list)
    for claim in claims:
        rivals[_about(claim) if claim.predicate in single else claim.id].append(claim)
    groups = {about: sorted(placed_in_days(group), key=_PLACE) for about, group in rivals.items()}
    contested = {claim.source for group in groups.values() if len(group) > 1 for claim in group}
    known = ties.touching(tx, sorted({*contested, *records})) if claims else []
    rulings = [tie for tie in known if tie.by in ("user", "llm")]
    apart = {tie.pair for tie in rulings if tie.type == "coexists"}
    ousted = {(tie.source, tie.target) for tie in rulings if tie.type == "supersedes"}
    marks = {claim.source: labels(claim.tags, claim.metadata) for claim in claims}
    wanted = dict(pair for group in groups.values() for pair in _validities(group, marks, apart, ousted))
    facts.revise(tx, {claim: validity for claim, validity in wanted.items() if validity != claim.validity})

    standing = [[each for each in group if wanted[each].valid_to is None] for group in groups.values()]
    conflicts = {tie.pair: tie for group in standing for tie in _conflicts(group, marks)}
    topics = set(map(_about, claims))
    ties.retract(tx, [tie for tie in known if tie.about in topics and tie.pair not in conflicts])
    decided = {tie.pair for tie in known if tie.type in ("supersedes", "coexists", "contradicts")}
    ties.add(tx, [tie for pair, tie in conflicts.items() if pair not in decided])
    return claims


def _about(claim: Claim) -> str:
    return digest(claim.subject, claim.predicate)


def _validities(
    group: Sequence[Claim], marks: Mapping[str, Labels], apart: Set[frozenset[str]], ousted: Set[tuple[str, str]]
) -> Iterator[tuple[Claim, Validity]]:
    """`group` is in order of time, and `marks` has the labels of each source."""
    starts = {claim.source: claim.starts_at for claim in group}
    ends = [_own_ends(claim, starts, ousted) for claim in group]
    # What never held ends nothing.
    held = [n for n, claim in enumerate(group) if claim.retires and all(end[0] > claim.starts_at for end in ends[n])]
    # One that began before its place may also end those further back.
    reaching = [group[n] for n in held if group[n].starts_at < group[n].place[0]]
    plain = [n for n in held if group[n].starts_at >= group[n].place[0]]
    contested = len({claim.object for claim in group}) > 1
    # Many users may share one subject, "I". Each looks only at the claims that could be its own.
    labelled = [marks[claim.source] for claim in group]
    divided = dividing(labelled)
    values = _most_telling(labelled, divided)
    by_value = defaultdict[frozenset[str] | None, list[int]](list)
    for n in plain:
        by_value[values[n]].append(n)
    for n, claim in enumerate(group):
        ending = partial(_ends, claim=claim, marks=marks, divided=divided, apart=apart, ousted=ousted)
        places = by_value[values[n]] if values[n] else plain
        later = (group[m] for m in places[bisect(places, n) :])
        for rival in (*filter(ending, reaching), *islice(filter(ending, later), 1)) if contested else ():
            reason = f"{claim.predicate} has one value, and a later record gives another."
            ends[n].append((rival.starts_at, rival.source, reason))
        end = min(ends[n], key=lambda end: end[0], default=None)
        yield (
            claim,
            Validity(claim.starts_at, max(end[0], claim.starts_at), *end[1:]) if end else Validity(claim.starts_at),
        )


def _most_telling(marks: Sequence[Labels], keys: Set[str]) -> list[frozenset[str] | None]:
    """The values of each for the key that divides them most."""
    return max(
        ([each.get(key) for each in marks] for key in keys),
        key=lambda found: len(set(found)),
        default=[None] * len(marks),
    )


def _own_ends(
    claim: Claim, starts: Mapping[str, datetime], ousted: Set[tuple[str, str]]
) -> list[tuple[datetime, str | None, str]]:
    ends = [
        (*claim.source_end, "Its source was retired."),
        (claim.until, None, "Its source says that it ended."),
        *((starts.get(by), by, "A conflict was settled against it.") for by, loser in ousted if loser == claim.source),
    ]
    return [(at, successor, reason) for at, successor, reason in ends if at]


def _ends(
    rival: Claim,
    claim: Claim,
    marks: Mapping[str, Labels],
    divided: Set[str],
    apart: Set[frozenset[str]],
    ousted: Set[tuple[str, str]],
) -> bool:
    if rival.object == claim.object or rival.source == claim.source:
        return False
    older, newer = ((marks[each.source], Firmness(*each.firmness)) for each in (claim, rival))
    if restraint_by(older, newer, divided):
        return False
    if {rival.source, claim.source} in apart or (claim.source, rival.source) in ousted:
        return False
    # What was extracted never overrules what was stated on purpose.
    if claim.source_type == "memory" and rival.source_type != "memory":
        return False
    if rival.dated and claim.dated and rival.starts_at != claim.starts_at:
        return rival.starts_at > claim.starts_at
    # Chats and memories have an order within one moment. Documents of one date have none.
    if "chunk" in (rival.source_type, claim.source_type):
        return rival.place[0] > claim.place[0]
    return rival.place > claim.place


def _conflicts(standing: Sequence[Claim], marks: Mapping[str, Labels]) -> Iterator[Tie]:
    extracted = [each for each in standing if each.source_type != "memory"]
    for stated in (each for each in standing if each.source_type == "memory"):
        for found in extracted:
            if found.object != stated.object and not differing(marks[found.source], marks[stated.source]):
                older, newer = sorted((stated, found), key=_PLACE)
                reason = f"A {found.source_type} and a memory give different values for {stated.predicate}."
                yield Tie(newer.source, "contradicts", older.source, "rule", reason=reason, about=_about(stated))
