"""The only way that a request reaches Neo4j: handles that bind the owner and scopes into every statement."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypeVar

from everwas._selection import Access, Selection, digest
from everwas_graph.database import Database, Row, Run

T = TypeVar("T")

_AFTER_EVERY_SCOPE = "\U0010ffff" * 257

LOCK_SCOPE = """
MERGE (s:Scope {owner: $owner, scope: $scope})
ON CREATE SET s.created_at = datetime.realtime()
SET s.writes = coalesce(s.writes, 0) + 1
RETURN datetime.realtime() AS now
"""


def visible(variable: str) -> str:
    """A condition: the node is in one of the reader's scopes."""
    return f"($scopes IS NULL OR {variable}.scope IN $scopes)"


def within(variable: str) -> str:
    """Like `visible`, with the owner, and with a range that lets an index on `scope` do the work."""
    return f"{variable}.owner = $owner AND $first_scope <= {variable}.scope <= $last_scope AND {visible(variable)}"


def space(owner: str, scope: str | None = None) -> str:
    """One word for an owner, or for one of its scopes. The full-text index cannot filter, so queries require one."""
    return f"s{digest(owner, scope)}"


def _checked(statement: str) -> str:
    if "$owner" not in statement:
        raise ValueError(f"A tenant's statement must use $owner: {statement}")
    return statement


@dataclass(frozen=True)
class Reader:
    """Reads the selected scopes of one owner."""

    _database: Database
    selection: Selection

    def rows(self, statement: str, **parameters: Any) -> list[Row]:
        scopes = self.selection.scopes
        bound = {
            "owner": self.selection.owner,
            "scopes": None if scopes is None else list(scopes),
            "first_scope": min(scopes) if scopes else "",
            "last_scope": max(scopes) if scopes else _AFTER_EVERY_SCOPE,
        }
        return self._database.read(_checked(statement), parameters | bound)


@dataclass(frozen=True)
class Transaction:
    """An open write that holds its scope's lock."""

    _run: Run
    owner: str
    scope: str
    now: datetime
    """The server's time once the lock was taken, so a scope's history has one order whoever writes it."""

    def rows(self, statement: str, **parameters: Any) -> list[Row]:
        scope = self.scope
        bound = {"owner": self.owner, "scope": scope, "scopes": [scope], "now": self.now}
        return self._run(_checked(statement), parameters | bound | {"first_scope": scope, "last_scope": scope})


Source = Reader | Transaction


@dataclass(frozen=True)
class Writer:
    """Writes to one scope of one owner, one transaction at a time."""

    _database: Database
    owner: str
    scope: str

    def transaction(self, work: Callable[[Transaction], T]) -> T:
        """Run `work` atomically. It may be called again, so it must have no other effect."""

        def locked(run: Run) -> T:
            now = run(LOCK_SCOPE, {"owner": self.owner, "scope": self.scope})[0]["now"]
            return work(Transaction(run, self.owner, self.scope, now.to_native().astimezone(UTC)))

        return self._database.transaction(locked)

    def reader(self) -> Reader:
        return Reader(self._database, Selection(self.owner, (self.scope,)))


@dataclass(frozen=True)
class Tenant:
    """All that one key can reach."""

    _database: Database
    access: Access

    def reader(self, scope: str | Sequence[str] | None) -> Reader:
        return Reader(self._database, self.access.reading(scope))

    def by_id(self) -> Reader:
        """Every permitted scope, even under `scope_required`: an id cannot be used too widely by mistake."""
        return Reader(self._database, Selection(self.access.owner, self.access.scopes))

    def writer(self, scope: str | None) -> Writer:
        return Writer(self._database, self.access.owner, self.access.writing(scope))
