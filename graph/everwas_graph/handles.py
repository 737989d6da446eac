"""The only way that a request reaches Neo4j: handles that bind the owner and scopes into every statement."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, TypeVar

from everwas.models.base import normalised
from everwas.selection import DEFAULT_SCOPE, NOW, PERSONAL_SCOPE, Access, Moment, Selection, digest
from everwas_graph.database import Database, Row, Run

if TYPE_CHECKING:
    from everwas_graph.receipts import Receipt

T = TypeVar("T")

_AFTER_EVERY_SCOPE = "\U0010ffff" * 257
_HOLDS_LOCK = ContextVar("holds_lock", default=False)

LOCK_SCOPE = """
MERGE (s:Scope {owner: $owner, scope: $scope})
ON CREATE SET s.created_at = datetime.realtime()
SET s.writes = coalesce(s.writes, 0) + 1
RETURN datetime.realtime() AS now, coalesce(s.auto_retire, true) AS auto_retire, s.single_valued AS single_valued
"""

HAS_SCOPE = "MATCH (s:Scope {owner: $owner, scope: $scope}) USING INDEX s:Scope(owner, scope) RETURN 1"

COUNT_USAGE = """
MERGE (u:Usage {owner: $owner, scope: $scope})
SET u.calls = coalesce(u.calls, 0) + 1, u.input_tokens = coalesce(u.input_tokens, 0) + $input,
    u.output_tokens = coalesce(u.output_tokens, 0) + $output
"""

LONGEST_WRITE = timedelta(minutes=5)
"""How long after it began a write may still commit."""


def visible(variable: str) -> str:
    """A condition: the node is in one of the reader's scopes."""
    return f"($scopes IS NULL OR {variable}.scope IN $scopes)"


def within(variable: str) -> str:
    """Like `visible`, with the owner, and with a range that lets an index on `scope` do the work."""
    return f"{variable}.owner = $owner AND $first_scope <= {variable}.scope <= $last_scope AND {visible(variable)}"


AWAIT_WRITERS = f"MATCH (s:Scope) USING INDEX s:Scope(owner, scope) WHERE {within('s')} SET s.writes = s.writes"


def fulltext_token(owner: str, scope: str | None = None) -> str:
    """Return one word for an owner, or for one of its scopes. The full-text index can filter only by words."""
    return f"s{digest(owner, scope)}"


def holds_lock() -> bool:
    """Whether this thread holds a scope's lock."""
    return _HOLDS_LOCK.get()


def refuse_under_lock() -> None:
    """Call it before running a model. One that ran under a scope's lock would hold up every write to that scope."""
    if holds_lock():
        raise RuntimeError("A model was called under a scope's lock. Ask it first, or through the write's `answers`.")


@dataclass(frozen=True)
class Reader:
    """Reads the selected scopes of one owner, at the selected moment."""

    _database: Database
    selection: Selection

    @property
    def owner(self) -> str:
        return self.selection.owner

    @property
    def scope(self) -> str:
        """The scope of a reader that has only one."""
        (scope,) = self.selection.scopes or ()
        return scope

    def rows(self, statement: str, /, **parameters: Any) -> list[Row]:
        """Run a statement that reads, with the owner, the scopes and the moment bound."""
        return self._database.read(_checked(statement), parameters | self._bound())

    def at(self, moment: Moment) -> "Reader":
        """Return a reader of the same scopes at another moment."""
        reader = Reader(self._database, replace(self.selection, moment=moment))
        # A write that began before `known_at` belongs to that past, so it must not turn up only later.
        if moment.known_at and moment.known_at > datetime.now(UTC) - LONGEST_WRITE:
            self._database.write(AWAIT_WRITERS, reader._bound())
        return reader

    @contextmanager
    def block_writes(self) -> Iterator[None]:
        """Keep writes out of its scopes meanwhile, for as long as Neo4j lets a transaction last."""
        with self._database.holding(AWAIT_WRITERS, self._bound()), _holding_lock():
            yield

    def count_usage(self, scope: str, input_tokens: int, output_tokens: int) -> None:
        """Note one call of a language model. Even a key that only reads can cause one."""
        # Every call of a language model ends here, so this catches one that was made under a lock.
        refuse_under_lock()
        counts = {"input": input_tokens, "output": output_tokens}
        self._database.write(COUNT_USAGE, {"owner": self.owner, "scope": scope} | counts)

    def _bound(self) -> Row:
        scopes = self.selection.scopes
        return _times(self.selection.moment) | {
            "owner": self.owner,
            "scopes": None if scopes is None else list(scopes),
            "first_scope": min(scopes) if scopes else "",
            "last_scope": max(scopes) if scopes else _AFTER_EVERY_SCOPE,
        }


@dataclass(frozen=True)
class Transaction:
    """An open write that holds its scope's lock."""

    _run: Run
    owner: str
    scope: str
    now: datetime
    """The server's time once the lock was taken, so a scope's history has one order whoever writes it."""
    auto_retire: bool
    single_valued: Sequence[str] | None
    """None if the scope has no list of its own."""
    queues: set[str]
    """The queues that it has added jobs to."""
    utc_offset: int = 0
    """The caller's, in minutes."""

    def rows(self, statement: str, **parameters: Any) -> list[Row]:
        """Run a statement, with the owner, the scope and `$now` bound."""
        bound = {"owner": self.owner, "scope": self.scope, "now": self.now}
        scopes = {"scopes": [self.scope], "first_scope": self.scope, "last_scope": self.scope}
        return self._run(_checked(statement), parameters | bound | scopes | _times(NOW))


Source = Reader | Transaction


@dataclass(frozen=True)
class Writer:
    """Writes to one scope of one owner, one transaction at a time."""

    _database: Database
    owner: str
    scope: str
    utc_offset: int = 0

    def transaction(self, work: Callable[[Transaction], T]) -> T:
        """Run `work` atomically under the scope's lock. It may be called again, so it must have no other effect.

        Records are stored through `everwas_services.records.write`, which calls this.
        """
        queues: set[str] = set()

        def locked(run: Run) -> T:
            (row,) = run(LOCK_SCOPE, {"owner": self.owner, "scope": self.scope})
            now = row.pop("now").to_native().astimezone(UTC)
            return work(Transaction(run, self.owner, self.scope, now, **row, queues=queues, utc_offset=self.utc_offset))

        with _holding_lock():
            result = self._database.transaction(locked)
        self._database.on_enqueued(queues)
        return result

    def reader(self) -> Reader:
        return Reader(self._database, Selection(self.owner, (self.scope,)))

    def for_scope(self, scope: str) -> "Writer":
        """Return a writer for another of the owner's scopes, which a key that may write there has named earlier."""
        return replace(self, scope=scope)


@dataclass(frozen=True)
class Tenant:
    """All that one key can reach."""

    _database: Database
    access: Access
    receipt: "Receipt | None" = None
    """That of the request, if it came with an idempotency key."""
    written: set[str] = field(default_factory=set, compare=False)
    """The scopes that it has given writers for."""
    utc_offset: int = 0
    """How many minutes the caller's clock is ahead of UTC, if the request says."""

    def reader(self, scope: str | Sequence[str] | None) -> Reader:
        """Return a reader of these scopes, or with None of all that the key may read."""
        names = [scope] if isinstance(scope, str) else scope
        return Reader(self._database, self.access.reading(names and [self.scope_named(each) for each in names]))

    def one_scope(self, scope: str | None) -> Reader:
        """Return a reader of one scope. As for a write, None means the default scope."""
        return self.reader(scope if scope or self.access.scope_required else DEFAULT_SCOPE)

    def by_id(self) -> Reader:
        """Return a reader of every permitted scope, even under `scope_required`, as an id cannot match too much."""
        return Reader(self._database, self.access.everything())

    def writer(self, scope: str | None, *, exact: bool = False) -> Writer:
        """Return a writer, if the key may write there. With `exact`, a new scope keeps the spelling given."""
        if scope is not None and not exact:
            scope = self.scope_named(scope)
        scope = self.access.writing(scope)
        self.written.add(scope)
        return Writer(self._database, self.access.owner, scope, self.utc_offset)

    def scope_named(self, name: str) -> str:
        """The scope that a name means: its normal spelling, unless the key or the store has this very one."""
        normal = normalised(name)
        if name in (normal, self.access.resolved(PERSONAL_SCOPE), *(self.access.scopes or ())):
            return name
        return name if self._database.read(HAS_SCOPE, {"owner": self.access.owner, "scope": name}) else normal


def _times(moment: Moment) -> Row:
    return {"as_of": moment.as_of, "known_at": moment.known_at, "retired": moment.retired}


@contextmanager
def _holding_lock() -> Iterator[None]:
    token = _HOLDS_LOCK.set(True)
    try:
        yield
    finally:
        _HOLDS_LOCK.reset(token)


def _checked(statement: str) -> str:
    if "$owner" not in statement:
        raise ValueError(f"A tenant's statement must use $owner: {statement}")
    return statement
