"""Derives when memories and facts hold from the verdicts on them, and stores what differs.

The result depends only on which statements and verdicts there are, never on the order in which they came. Only the
functions that take a transaction touch the store. A statement is one claim: a memory that makes only one, or the record
of a claim within a memory or a chunk.

A statement's times:

- `stored_at`: when it was written to the store.
- `said_at`: when its writer says that it was said. Without one, `stored_at` counts.
- `occurred_at`: `said_at`, or else the date that its text mentions. It is shown and searched, and orders nothing here.
- `starts_at`: when it began to hold. That is when it was said, unless its text is backdated, as by "since January".
- `vouched_at`: the latest time for which it vouches, which is usually when it was said. Statements are ordered by it.
- `placed_at`: stands in for `vouched_at` in that order if that is a date with no time of day.
- `valid_from` and `valid_to`: the result, which searches filter on.

For example, "Ana lives in Oslo" is said in January and again in February, and "Ana lives in Lyon" in May. The first
two are one `DuplicateGroup`, valid from January to May, and Lyon is its successor. In June comes "Ana has lived in Graz
since April", which starts in April and vouches for June. It follows Lyon in order and replaces it. As it is backdated
to before Lyon began, it also ends Oslo, in April.
"""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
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
from everwas_graph.cypher import END_OF_TIME
from everwas_graph.entities import facts
from everwas_graph.entities.facts import StatedFact, Validity
from everwas_graph.handles import Transaction
from everwas_graph.verdicts import MemoryEdge, Statement, VerdictGraph, placed_in_days
from everwas_pipelines.dates import EventTime, event_time
from everwas_pipelines.labels import Labels, differing_keys, read_labels, varying_keys

SINGLE_VALUED = ("lives_in", "works_at", "reports_to", "married_to", "plays_for", "studies_at", "teaches_at")
"""The default. `located_in` and `part_of` nest, so a second value of theirs is no change."""

_JUDGED = ("memory", "claim")
_GUESS_BELOW = 0.5
_CONFIDENCE_MARGIN = 0.2
_GROUPS_REACHED_BACK = 3
_RECENT = timedelta(days=366)
_LONGEST_OCCASION = timedelta(days=8)
_PLACE = attrgetter("place")


# Storing what follows from the verdicts


def update_validity(tx: Transaction, ids: Sequence[str]) -> list[str]:
    """Call it for records that have come, gone or been ruled on. Return the ids of the memories that it changes."""
    if not ids:
        return []
    changed = update_memory_validity(tx, verdicts.graph_around(tx, ids))
    update_fact_validity(tx, list({*ids, *changed}))
    return changed


def rejudge_around(tx: Transaction, ids: Sequence[str], skip: str | None = None) -> list[str]:
    """Like `update_validity`, and enqueue the judging of their neighbours, except `skip`.

    The statements on either side of one that has gone may never have been compared with each other.
    """
    changed = update_validity(tx, ids)
    succession = [edge for edge in verdicts.edges_of(tx, ids, claims=True) if edge.type in ("supersedes", "repeats")]
    around = {*ids, *changed, *(id for edge in succession for id in edge.pair)}
    found = records.by_id(tx, sorted(around)).values()
    again = [
        each.id
        for each in found
        if each.type in _JUDGED and not each.retracted_at and skip not in (each.id, each.claim_of or each.id)
    ]
    jobs.enqueue(tx, again, ["judge"], jobs.priority_for(len(again)))
    return [*changed, *again]


def update_memory_validity(tx: Transaction, graph: VerdictGraph) -> list[str]:
    """Store the timeline of a graph's claims and of their memories, and return the ids that change.

    A memory counts as changed if one of its claims has. Facts are left to the caller.
    """
    judged = {id: each for id, each in graph.statements.items() if each.record.type in _JUDGED}
    derived = _validity_fields(graph)
    changed = _store_fields(tx, [(each, derived[id]) for id, each in judged.items() if not each.claim_count])
    outdated = {judged[id].record.claim_of for id in changed if not judged[id].record.collection} - {None}
    if wholes := [id for id in {*outdated, *judged} if id and (id in outdated or judged[id].claim_count)]:
        changed += _store_fields(tx, _fields_of_wholes(verdicts.graph_around(tx, wholes), wholes))
    return list(dict.fromkeys([*changed, *filter(None, outdated)]))


def _store_fields(tx: Transaction, derived: Iterable[tuple[Statement, "_ValidityFields"]]) -> list[str]:
    changes = {each.id: fields._asdict() for each, fields in derived if fields != _ValidityFields.of(each)}
    records.amend(tx, changes)
    return list(changes)


def update_fact_validity(
    tx: Transaction, ids: Sequence[str], predicates: Sequence[str] | None = None
) -> list[StatedFact]:
    """Store the validity and conflicts of these records' facts and their rivals. Return those as they were before.

    A fact ends with its source, or when a single-valued predicate gets a later value. `predicates` stands in for the
    scope's list of those.
    """
    single = single_valued(tx.single_valued) if predicates is None else predicates
    stated_facts = facts.affected(tx, ids, single)
    if not stated_facts:
        return []
    rivals = defaultdict[str, list[StatedFact]](list)
    for fact in stated_facts:
        rivals[_topic(fact) if fact.predicate in single else fact.id].append(fact)
    groups = [sorted(placed_in_days(group), key=_PLACE) for group in rivals.values()]
    contested = {fact.source for group in groups if len(group) > 1 for fact in group}
    edges = verdicts.edges_of(tx, sorted({*contested, *ids}))
    sources = _Sources.of(stated_facts, edges)

    validities = dict(pair for group in groups for pair in _fact_validities(group, sources))
    facts.revise(tx, {fact: validity for fact, validity in validities.items() if validity != fact.validity})

    current = [[fact for fact in group if validities[fact].valid_to is None] for group in groups]
    decided = {edge.pair for edge in edges if edge.type in ("supersedes", "coexists", "contradicts")}
    conflicts = {edge.pair: edge for group in current for edge in _fact_conflicts(group, sources, decided)}
    topics = {_topic(fact) for fact in stated_facts}
    verdicts.retract(tx, [edge for edge in edges if edge.about in topics and edge.pair not in conflicts])
    verdicts.add(tx, [edge for pair, edge in conflicts.items() if pair not in decided])
    return stated_facts


def single_valued(declared: Sequence[str] | None) -> Sequence[str]:
    """Return the predicates that have one value at a time: a scope's own, or the default."""
    return SINGLE_VALUED if declared is None else declared


# The timeline of memories


@dataclass(eq=False)
class DuplicateGroup:
    """Statements that say the same thing, with nothing between them to end it, in order of time."""

    members: list[Statement] = field(default_factory=list)
    valid_to: datetime | None = None
    successor: "DuplicateGroup | None" = None
    reason: str | None = None

    @property
    def canonical(self) -> Statement:
        """The member that stands for the group: the first to have been stored, so that its id stays good."""
        return min(self.members, key=attrgetter("arrival"))

    @property
    def valid_from(self) -> datetime:
        return min(each.starts_at for each in self.members)

    def end(self, at: datetime, reason: str | None, successor: "DuplicateGroup | None" = None) -> None:
        """End it then, unless it has ended already."""
        if self.valid_to is None or at < self.valid_to:
            self.valid_to = at
            self.reason = reason
            self.successor = successor


class _ValidityFields(NamedTuple):
    """The fields of a memory that follow from its timeline."""

    valid_from: datetime
    valid_to: datetime | None = None
    superseded_by: str | None = None
    reason: str | None = None
    duplicate_of: str | None = None
    successor_claim: str | None = None
    repeated_claim: str | None = None

    @classmethod
    def of(cls, statement: Statement) -> "_ValidityFields":
        """Those that are stored."""
        shown = (getattr(statement.record, name) for name in cls._fields[:-2])
        return cls._make((*shown, statement.successor_claim, statement.repeated_claim))


def duplicate_groups(graph: VerdictGraph) -> dict[str, DuplicateGroup]:
    """Return each statement's group, by id. A group ends where the earliest statement that replaces it begins."""
    edges = defaultdict[str, list[MemoryEdge]](list)
    for edge in sorted(graph.edges, key=attrgetter("source", "target")):
        edges[edge.source].append(edge)
        edges[edge.target].append(edge)
    groups: dict[str, DuplicateGroup] = {}
    for statement in sorted(graph.statements.values(), key=_PLACE):
        to_earlier = [edge for edge in edges[statement.id] if edge.other(statement.id) in groups]
        repeated = [groups[edge.other(statement.id)] for edge in to_earlier if edge.type == "repeats"]
        unended = [group for group in repeated if group.valid_to is None or group.valid_to > statement.place.time]
        group = min(unended, key=lambda each: each.members[0].place, default=DuplicateGroup())
        group.members.append(statement)
        groups[statement.id] = group
        if statement.invalidated_at:
            group.end(max(statement.invalidated_at, statement.starts_at), statement.invalidated_because)
        for edge in to_earlier:
            if edge.type == "supersedes" and groups[edge.source] is not groups[edge.target]:
                if edge.by != "user" and _never_held(graph.statements[edge.source]):
                    continue
                both_begun = max(graph.statements[id].starts_at for id in edge.pair)
                end = datetime.fromisoformat(edge.at) if edge.at else both_begun
                groups[edge.target].end(end, edge.reason, groups[edge.source])
    _apply_backdating(list(dict.fromkeys(groups.values())))
    return groups


def _never_held(statement: Statement) -> bool:
    """Whether it was invalidated from its very start. An open item that was closed at once did hold."""
    ended = statement.invalidated_at
    return ended is not None and ended <= statement.starts_at and not statement.record.open_item


def neighbours(groups: Mapping[str, DuplicateGroup], candidate: str, subject: Statement) -> list[Statement]:
    """Return the statements on either side of the subject in the candidate's line of succession.

    A search may find any link of a chain such as Oslo, Lyon, Graz. The subject need only be compared with the links
    just before and after its own place in time.
    """
    in_order = sorted(set(groups.values()), key=lambda each: each.members[-1].place)
    predecessors = {group.successor: group for group in in_order}
    group = groups[candidate]
    # Walk back, and then forward, to the last group that begins before the subject.
    seen: set[DuplicateGroup] = set()
    while group.members[0].place > subject.place and group in predecessors and group not in seen:
        seen.add(group)
        group = predecessors[group]
    seen.clear()
    while group.successor and group.successor.members[0].place < subject.place and group not in seen:
        seen.add(group)
        group = group.successor
    onwards = [*group.members, *(group.successor.members if group.successor else ())]
    found = [each for each in group.members if each.place < subject.place][-1:]
    found += [each for each in onwards if each.place > subject.place][:1]
    # A statement that began before it was said may belong further back.
    for _ in range(_GROUPS_REACHED_BACK):
        if group not in predecessors or group.members[0].starts_at <= subject.starts_at:
            break
        group = predecessors[group]
        found.append(group.members[-1])
    return found


def _apply_backdating(groups: Sequence[DuplicateGroup]) -> None:
    """Have a backdated statement also end the earlier ones that held after its start date.

    A bare date counts as backdated, since it holds from its midnight.
    """
    for group in reversed(groups):
        successor = group.successor
        if successor is None:
            continue
        since = min((each.starts_at for each in successor.members if each.starts_at < each.place.time), default=None)
        if since and since < group.valid_from:
            for earlier in groups:
                if earlier.successor is group and earlier is not successor:
                    earlier.end(max(since, earlier.valid_from), group.reason, successor)


def _validity_fields(graph: VerdictGraph) -> dict[str, _ValidityFields]:
    by_id: dict[str, _ValidityFields] = {}
    for group in set(duplicate_groups(graph).values()):
        first, first_claim = _shown_ids(group)
        successor, successor_claim = _shown_ids(group.successor)
        held = _ValidityFields(group.valid_from, group.valid_to, successor, group.reason, None, successor_claim)
        for each in group.members:
            # A repeated claim is still in its memory's text, so it must say when it ends.
            fields = held if each.record.claim_of else _ValidityFields(each.starts_at)
            by_id[each.id] = fields._replace(valid_from=each.starts_at, duplicate_of=first, repeated_claim=first_claim)
        by_id[group.canonical.id] = held
    return by_id


def _shown_ids(group: DuplicateGroup | None) -> tuple[str | None, str | None]:
    """The id of the memory or chunk that stands for a group, and that of the claim in it if it makes several."""
    if group is None:
        return None, None
    record = group.canonical.record
    return (record.claim_of, record.id) if record.claim_of else (record.id, None)


def _fields_of_wholes(graph: VerdictGraph, ids: Sequence[str]) -> Iterator[tuple[Statement, _ValidityFields]]:
    """A memory of several claims is a duplicate if all are, and ends when all have, or when it is ruled to."""
    ruled = _validity_fields(graph)
    parts = defaultdict[str | None, list[_ValidityFields]](list)
    for each in sorted(graph.statements.values(), key=lambda each: each.record.start or 0):
        parts[each.record.claim_of].append(_ValidityFields.of(each))
    for id in ids:
        if not (claims := parts[id]):
            continue
        whole = graph.statements[id]
        if all(each.duplicate_of for each in claims) and not ruled[id].valid_to:
            yield whole, _ValidityFields(whole.starts_at, duplicate_of=claims[0].duplicate_of)
            continue
        ending = min(ruled[id], max(claims, key=_end), key=_end)
        start = min(whole.starts_at, *(each.valid_from for each in claims))
        fields = ending._replace(valid_from=start, duplicate_of=None, repeated_claim=None)
        yield whole, fields


def _end(fields: _ValidityFields) -> datetime:
    return fields.valid_to or END_OF_TIME


# What keeps a newer statement from retiring an older one unasked, whatever their words say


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
        """Whether it is too much less certain to retire the other."""
        margin = 0 if other.pinned or other.confirmed else _CONFIDENCE_MARGIN
        return (self.guess and not other.guess) or round(other.certainty - self.certainty, 6) > margin


def labels_of(record: Record) -> Labels:
    return read_labels(record.tags, record.metadata)


def reason_not_to_retire(older: Record, newer: Record, varying: Set[str] = frozenset()) -> str | None:
    """Return why the newer may at most conflict with the older, or None if it may retire it.

    `varying` are the labels that tell apart the statements which the newer bears on.
    """
    return _reason_not_to_retire(labels_of(older), Firmness.of(older), labels_of(newer), Firmness.of(newer), varying)


def _reason_not_to_retire(
    old_labels: Labels, old_firmness: Firmness, new_labels: Labels, new_firmness: Firmness, varying: Set[str]
) -> str | None:
    if differing_keys(old_labels, new_labels):
        return "The newer may replace the older, but their metadata or tags give one key different values."
    if any(key in old_labels and key not in new_labels for key in varying):
        return "The newer may replace the older, but it lacks the metadata or tag that tells the older from others."
    if new_firmness.weaker_than(old_firmness):
        return "The newer may replace the older, but it is less certain."
    return None


# The timeline of facts


class _Sources(NamedTuple):
    """What is known of the records that state some facts."""

    labels: Mapping[str, Labels]
    coexisting: Set[frozenset[str]]
    """The pairs of which someone has ruled that both hold."""
    superseding: Set[tuple[str, str]]
    """The winner and the loser of each other ruling."""

    @classmethod
    def of(cls, stated_facts: Sequence[StatedFact], edges: Sequence[MemoryEdge]) -> "_Sources":
        rulings = [edge for edge in edges if edge.by in ("user", "llm")]
        return cls(
            {fact.source: read_labels(fact.tags, fact.metadata) for fact in stated_facts},
            {edge.pair for edge in rulings if edge.type == "coexists"},
            {(edge.source, edge.target) for edge in rulings if edge.type == "supersedes"},
        )


class _End(NamedTuple):
    at: datetime
    successor: str | None
    reason: str


def _topic(fact: StatedFact) -> str:
    return digest(fact.subject, fact.predicate)


def _fact_validities(group: Sequence[StatedFact], sources: _Sources) -> Iterator[tuple[StatedFact, Validity]]:
    """`group` has rival facts, in order of time."""
    starts = {fact.source: fact.starts_at for fact in group}
    ends = [_own_ends(fact, starts, sources) for fact in group]
    if len({fact.object for fact in group}) > 1:
        _add_rivals_ends(group, ends, sources)
    for fact, possible in zip(group, ends, strict=True):
        if possible:
            # A turn's successor is the turn with the rival fact, rather than the memory that was made of that.
            end = min(possible[::-1] if fact.source_type == "message" else possible, key=attrgetter("at"))
            yield fact, Validity(fact.starts_at, max(end.at, fact.starts_at), end.successor, end.reason)
        else:
            yield fact, Validity(fact.starts_at)


def _own_ends(fact: StatedFact, starts: Mapping[str, datetime], sources: _Sources) -> list[_End]:
    winners = [winner for winner, loser in sources.superseding if loser == fact.source]
    ends = [
        (*fact.source_end, "Its source was retired."),
        (fact.until, None, "Its source says that it ended."),
        *((starts.get(winner), winner, "A conflict was settled against it.") for winner in winners),
    ]
    return [_End(at, successor, reason) for at, successor, reason in ends if at]


def _add_rivals_ends(group: Sequence[StatedFact], ends: Sequence[list[_End]], sources: _Sources) -> None:
    """Add to each fact's possible `ends` the start of the next rival with another value, and of any backdated one."""
    # What never held ends nothing.
    held = [n for n, fact in enumerate(group) if fact.retires and all(end.at > fact.starts_at for end in ends[n])]
    # One that began before its place may also end those further back.
    backdated = [group[n] for n in held if group[n].starts_at < group[n].place.time]
    in_place = [n for n in held if group[n].starts_at >= group[n].place.time]
    # Many users may share one subject, "I". Each looks only at the facts that could be its own.
    group_labels = [sources.labels[fact.source] for fact in group]
    varying = varying_keys(group_labels)
    parties = _most_varying_values(group_labels, varying)
    by_party = defaultdict[frozenset[str] | None, list[int]](list)
    for n in in_place:
        by_party[parties[n]].append(n)
    for n, fact in enumerate(group):
        ends_it = partial(_ends, fact=fact, sources=sources, varying=varying)
        places = by_party[parties[n]] if parties[n] else in_place
        later = (group[m] for m in places[bisect(places, n) :])
        reason = f"{fact.predicate} has one value, and a later record gives another."
        for rival in (*filter(ends_it, backdated), *islice(filter(ends_it, later), 1)):
            ends[n].append(_End(rival.starts_at, rival.source, reason))


def _most_varying_values(group_labels: Sequence[Labels], keys: Set[str]) -> list[frozenset[str] | None]:
    """Each fact's values for the label that has the most different ones, such as a user's id."""
    by_key = ([each.get(key) for each in group_labels] for key in keys)
    return max(by_key, key=lambda values: len(set(values)), default=[None] * len(group_labels))


def _ends(rival: StatedFact, fact: StatedFact, sources: _Sources, varying: Set[str]) -> bool:
    """Whether the rival ends the fact."""
    if rival.object == fact.object or rival.source == fact.source:
        return False
    old_labels = sources.labels[fact.source]
    new_labels = sources.labels[rival.source]
    if _reason_not_to_retire(old_labels, Firmness(*fact.firmness), new_labels, Firmness(*rival.firmness), varying):
        return False
    if {rival.source, fact.source} in sources.coexisting or (fact.source, rival.source) in sources.superseding:
        return False
    # What was extracted never overrules what was stated on purpose.
    if fact.source_type == "memory" and rival.source_type != "memory":
        return False
    if rival.dated and fact.dated and rival.starts_at != fact.starts_at:
        return rival.starts_at > fact.starts_at
    # Chats and memories have an order within one moment. Documents of one date have none.
    if "chunk" in (rival.source_type, fact.source_type):
        return rival.place.time > fact.place.time
    return rival.place > fact.place


def _fact_conflicts(
    current: Sequence[StatedFact], sources: _Sources, decided: Set[frozenset[str]]
) -> Iterator[MemoryEdge]:
    """The conflicts between a memory's fact and one that was extracted from something else."""
    extracted = [each for each in current if each.source_type != "memory"]
    for stated in (each for each in current if each.source_type == "memory"):
        for found in extracted:
            if found.object == stated.object or differing_keys(
                sources.labels[found.source], sources.labels[stated.source]
            ):
                continue
            # A verdict on the turn's own memory has said it already.
            if any(frozenset((claim, stated.source)) in decided for claim in found.claims):
                continue
            older, newer = sorted((stated, found), key=_PLACE)
            reason = f"A {found.source_type} and a memory give different values for {stated.predicate}."
            yield MemoryEdge(newer.source, "contradicts", older.source, "rule", reason=reason, about=_topic(stated))


# What a date in a statement means for its place in a timeline


def beginning(event: EventTime | None, said: datetime) -> tuple[datetime, datetime] | None:
    """Return when a statement began to hold, and the latest time for which it vouches, if its text says.

    Whoever tells of a recent change means that it still stands. An old one may be mere history.
    """
    if not (event and event.begins and event.start <= said):
        return None
    still_stands = event.ongoing or said - event.end <= _RECENT
    return event.start, said if still_stands else last_moment(event)


def last_moment(event: EventTime) -> datetime:
    """Return the last moment within an event, whose `end` belongs to the day after."""
    return event.end - timedelta(microseconds=1)


def separate_occasions(*statements: tuple[str, datetime]) -> bool:
    """Whether two texts, each with when it was said, tell of different days, as "today" can.

    A time with no offset is read in the other's zone.
    """
    offset = next(filter(None, (own_offset(said) for _, said in statements)), 0)
    events = []
    for text, said in statements:
        clock = said if is_bare(said) else local_time(said, own_offset(said, offset))
        event = event_time(text, clock.replace(tzinfo=UTC))
        if not event or event.ongoing or event.end - event.start > _LONGEST_OCCASION:
            return False
        events.append(event)
    one, other = events
    return one.end <= other.start or other.end <= one.start
