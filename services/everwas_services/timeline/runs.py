"""From statements and the verdicts between them to a timeline. Plain functions: no store and no clock.

The result depends only on what is there, never on the order in which it came.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from everwas_graph.statements import Statement, Web
from everwas_graph.ties import Tie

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


def runs_of(web: Web) -> dict[str, Run]:
    """Each statement's run. A run ends where the earliest statement that replaces it begins."""
    ties = defaultdict[str, list[Tie]](list)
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


def standings(web: Web) -> dict[str, Standing]:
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
