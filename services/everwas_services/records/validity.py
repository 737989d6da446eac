"""Derives when memories and facts hold from the verdicts on them, and stores what differs."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from everwas.days import is_bare, local_time, own_offset
from everwas.models.records import Record
from everwas.selection import digest
from everwas_graph import jobs, records, verdicts
from everwas_graph.entities import facts
from everwas_graph.entities.facts import Claim, Validity
from everwas_graph.handles import Transaction
from everwas_graph.verdicts import MemoryEdge, Statement, VerdictGraph, placed_in_days
from everwas_pipelines.dates import EventTime, event_time
from everwas_pipelines.labels import Labels, differing_keys, read_labels, varying_keys

# From statements and the verdicts between them to a timeline. Plain functions: no store and no clock.
#
# The result depends only on what is there, never on the order in which it came.


_OVERLAPPED = 3


class Standing(NamedTuple):
    """The fields of a memory that follow from its timeline."""

    valid_from: datetime
    valid_to: datetime | None = None
    superseded_by: str | None = None
    reason: str | None = None
    duplicate_of: str | None = None


@dataclass(eq=False)
class Run:
    """Statements that say the same thing, with nothing between them to end it, in order of time."""

    members: list[Statement] = field(default_factory=list)
    valid_to: datetime | None = None
    successor: "Run | None" = None
    reason: str | None = None

    @property
    def shown(self) -> Statement:
        """The first to be stored stands for all, so that its id stays good."""
        return min(self.members, key=lambda each: each.arrival)

    @property
    def valid_from(self) -> datetime:
        return min(each.starts_at for each in self.members)

    def end(self, at: datetime, reason: str | None, successor: "Run | None" = None) -> None:
        if self.valid_to is None or at < self.valid_to:
            self.valid_to, self.reason, self.successor = at, reason, successor


def runs_of(web: VerdictGraph) -> dict[str, Run]:
    """Each statement's run. A run ends where the earliest statement that replaces it begins."""
    ties = defaultdict[str, list[MemoryEdge]](list)
    for tie in sorted(web.ties, key=lambda each: (each.source, each.target)):
        ties[tie.source].append(tie)
        ties[tie.target].append(tie)
    runs: dict[str, Run] = {}
    for statement in sorted(web.statements.values(), key=lambda each: each.place):
        placed = [tie for tie in ties[statement.id] if tie.pair - {statement.id} <= runs.keys()]
        repeated = [runs[id] for tie in placed if tie.type == "repeats" for id in tie.pair - {statement.id}]
        going = [run for run in repeated if run.valid_to is None or run.valid_to > statement.place[0]]
        run = runs[statement.id] = min(going, key=lambda each: each.members[0].place, default=Run())
        run.members.append(statement)
        if statement.invalidated_at:
            run.end(max(statement.invalidated_at, statement.starts_at), statement.invalidated_because)
        for tie in placed:
            if tie.type == "supersedes" and runs[tie.source] is not runs[tie.target]:
                at = max(web.statements[id].starts_at for id in tie.pair)
                runs[tie.target].end(datetime.fromisoformat(tie.at) if tie.at else at, tie.reason, runs[tie.source])
    _reach_back(list(dict.fromkeys(runs.values())))
    return runs


def _reach_back(runs: Sequence[Run]) -> None:
    """ "Since January" also ends all that the statement which it replaces had replaced since then.

    So does a bare date, which holds from its midnight.
    """
    for run in reversed(runs):
        successor = run.successor
        reaching = [each.starts_at for each in successor.members if each.starts_at < each.place[0]] if successor else []
        if reaching and min(reaching) < run.valid_from:
            for earlier in runs:
                if earlier.successor is run and earlier is not successor:
                    earlier.end(max(min(reaching), earlier.valid_from), run.reason, successor)


def standings(web: VerdictGraph) -> dict[str, Standing]:
    found: dict[str, Standing] = {}
    for run in set(runs_of(web).values()):
        shown, successor = run.shown.id, run.successor.shown.id if run.successor else None
        found |= {each.id: Standing(each.starts_at, duplicate_of=shown) for each in run.members}
        found[shown] = Standing(run.valid_from, run.valid_to, successor, run.reason)
    return found


def neighbours(runs: dict[str, Run], candidate: str, subject: Statement) -> list[Statement]:
    """The statements on either side of the subject in the candidate's line of succession."""
    earlier = {run.successor: run for run in sorted(set(runs.values()), key=lambda each: each.members[-1].place)}
    run, seen = runs[candidate], set[Run]()
    while run.members[0].place > subject.place and run in earlier and run not in seen:
        seen.add(run)
        run = earlier[run]
    seen.clear()
    while run.successor and run.successor.members[0].place < subject.place and run not in seen:
        seen.add(run)
        run = run.successor
    later = [*run.members, *(run.successor.members if run.successor else ())]
    found = [each for each in run.members if each.place < subject.place][-1:]
    found += [each for each in later if each.place > subject.place][:1]
    # A statement that began before it was said may belong further back.
    for _ in range(_OVERLAPPED):
        if run not in earlier or run.members[0].starts_at <= subject.starts_at:
            break
        run = earlier[run]
        found.append(run.members[-1])
    return found


# What keeps a newer statement from retiring an older one unasked, whatever their words say.


_GUESS_BELOW = 0.5
_CONFIDENCE_MARGIN = 0.2


class Firmness(NamedTuple):
    """How firmly a record is held. Only memories have these fields."""

    kind: str | None
    confidence: float | None
    pinned: bool | None
    confirmed: bool | None

    @classmethod
    def of(cls, record: Record) -> "Firmness":
        return cls(record.kind, record.confidence, record.pinned, record.confirmed)

    @property
    def certainty(self) -> float:
        return 1 if self.confidence is None else self.confidence

    @property
    def guess(self) -> bool:
        return self.kind == "hypothesis" or self.certainty < _GUESS_BELOW

    def weaker_than(self, other: "Firmness") -> bool:
        margin = 0 if other.pinned or other.confirmed else _CONFIDENCE_MARGIN
        return (self.guess and not other.guess) or round(other.certainty - self.certainty, 6) > margin


def labels_of(record: Record) -> Labels:
    return read_labels(record.tags, record.metadata)


def restraint(older: Record, newer: Record, divided: Set[str] = frozenset()) -> str | None:
    """Why the newer may at most conflict with the older, or None if it may retire it.

    `divided` has the keys that tell apart the statements which the newer bears on.
    """
    return restraint_by((labels_of(older), Firmness.of(older)), (labels_of(newer), Firmness.of(newer)), divided)


def restraint_by(older: tuple[Labels, Firmness], newer: tuple[Labels, Firmness], divided: Set[str]) -> str | None:
    """Like `restraint`, from the labels and firmness of each."""
    (old_labels, old_firmness), (new_labels, new_firmness) = older, newer
    if differing_keys(old_labels, new_labels):
        return "The newer may replace the older, but their metadata or tags give one key different values."
    if any(key in old_labels and key not in new_labels for key in divided):
        return "The newer may replace the older, but it lacks the metadata or tag that tells the older from others."
    if new_firmness.weaker_than(old_firmness):
        return "The newer may replace the older, but it is less certain."
    return None


# When facts end: with their source, or when a single-valued predicate gets a later value.


SINGLE_VALUED = ("lives_in", "works_at", "reports_to", "married_to", "plays_for", "studies_at", "teaches_at")
"""The default. `located_in` and `part_of` nest, so a second value of theirs is no change."""

_PLACE = attrgetter("place")


def single_valued(declared: Sequence[str] | None) -> Sequence[str]:
    return SINGLE_VALUED if declared is None else declared


def update_fact_validity(
    tx: Transaction, records: Sequence[str], predicates: Sequence[str] | None = None
) -> list[Claim]:
    """Put right the facts of these records, and their rivals. Return them as they were before."""
    single = single_valued(tx.single_valued) if predicates is None else predicates
    claims, rivals = facts.affected(tx, records, single), defaultdict[str, list[Claim]](list)
    for claim in claims:
        rivals[_about(claim) if claim.predicate in single else claim.id].append(claim)
    groups = {about: sorted(placed_in_days(group), key=_PLACE) for about, group in rivals.items()}
    contested = {claim.source for group in groups.values() if len(group) > 1 for claim in group}
    known = verdicts.edges_of(tx, sorted({*contested, *records})) if claims else []
    rulings = [tie for tie in known if tie.by in ("user", "llm")]
    apart = {tie.pair for tie in rulings if tie.type == "coexists"}
    ousted = {(tie.source, tie.target) for tie in rulings if tie.type == "supersedes"}
    marks = {claim.source: read_labels(claim.tags, claim.metadata) for claim in claims}
    wanted = dict(pair for group in groups.values() for pair in _validities(group, marks, apart, ousted))
    facts.revise(tx, {claim: validity for claim, validity in wanted.items() if validity != claim.validity})

    standing = [[each for each in group if wanted[each].valid_to is None] for group in groups.values()]
    conflicts = {tie.pair: tie for group in standing for tie in _conflicts(group, marks)}
    topics = set(map(_about, claims))
    verdicts.retract(tx, [tie for tie in known if tie.about in topics and tie.pair not in conflicts])
    decided = {tie.pair for tie in known if tie.type in ("supersedes", "coexists", "contradicts")}
    verdicts.add(tx, [tie for pair, tie in conflicts.items() if pair not in decided])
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
    divided = varying_keys(labelled)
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


def _conflicts(standing: Sequence[Claim], marks: Mapping[str, Labels]) -> Iterator[MemoryEdge]:
    extracted = [each for each in standing if each.source_type != "memory"]
    for stated in (each for each in standing if each.source_type == "memory"):
        for found in extracted:
            if found.object != stated.object and not differing_keys(marks[found.source], marks[stated.source]):
                older, newer = sorted((stated, found), key=_PLACE)
                reason = f"A {found.source_type} and a memory give different values for {stated.predicate}."
                yield MemoryEdge(newer.source, "contradicts", older.source, "rule", reason=reason, about=_about(stated))


# Brings the stored validity of memories and facts into line with the verdicts on them.


def update_validity(tx: Transaction, ids: Sequence[str]) -> list[str]:
    """Call it for records that have come, gone or been ruled on. Return the ids of the memories that it changes."""
    if not ids:
        return []
    changed = apply(tx, verdicts.graph_around(tx, ids))
    update_fact_validity(tx, [*{*ids, *changed}])
    return changed


def rejudge_around(tx: Transaction, ids: Sequence[str], skip: str | None = None) -> list[str]:
    """Like `update_validity`, and enqueue the judging of their neighbours, except `skip`.

    The statements on either side of one that has gone may never have been compared with each other.
    """
    changed = update_validity(tx, ids)
    succession = [edge for edge in verdicts.edges_of(tx, ids) if edge.type in ("supersedes", "repeats")]
    around = {*ids, *changed, *(id for edge in succession for id in edge.pair)} - {skip or ""}
    found = records.by_id(tx, sorted(around)).values()
    again = [each.id for each in found if each.type == "memory" and not each.retracted_at]
    jobs.enqueue(tx, again, ["judge"], jobs.priority_for(len(again)))
    return [*changed, *again]


def apply(tx: Transaction, web: VerdictGraph) -> list[str]:
    """Write the memories' part of it, and leave their facts to the caller."""
    changes = {}
    for id, standing in standings(web).items():
        record = web.statements[id].record
        if record.type == "memory" and standing != tuple(getattr(record, name) for name in Standing._fields):
            changes[id] = standing._asdict()
    records.amend(tx, changes)
    return list(changes)


# What a date in a statement means for its place in a timeline.


_NEWS = timedelta(days=366)
_OCCASION = timedelta(days=8)


def beginning(event: EventTime | None, said: datetime) -> tuple[datetime, datetime] | None:
    """When it began to hold, and the latest time for which it vouches, if its text says.

    Whoever tells of a recent change means that it still stands. An old one may be mere history.
    """
    if not (event and event.begins and event.start <= said):
        return None
    return event.start, said if event.ongoing or said - event.end <= _NEWS else last_moment(event)


def last_moment(event: EventTime) -> datetime:
    """Its `end` belongs to the day after."""
    return event.end - timedelta(microseconds=1)


def separate_occasions(*statements: tuple[str, datetime]) -> bool:
    """Whether two texts, each with when it was said, tell of different days, as "today" can.

    A time with no offset is read in the other's zone.
    """
    offset = next(filter(None, (own_offset(said) for _, said in statements)), 0)
    clocks = [
        (text, said if is_bare(said) else local_time(said, own_offset(said, offset))) for text, said in statements
    ]
    one, other = (event_time(text, said.replace(tzinfo=UTC)) for text, said in clocks)
    if not (one and other) or any(each.ongoing or each.end - each.start > _OCCASION for each in (one, other)):
        return False
    return one.end <= other.start or other.end <= one.start
