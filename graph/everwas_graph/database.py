"""The connection to Neo4j. No driver type or error leaves this package."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from typing import Any, TypeVar

import neo4j
from neo4j.exceptions import (
    AuthError,
    ClientError,
    ConfigurationError,
    DatabaseError,
    DriverError,
    Neo4jError,
    TransientError,
)

from everwas.errors import InvalidInput, Unavailable

_LONGEST_USE_SECONDS = 60


Row = dict[str, Any]
Run = Callable[[str, Row], list[Row]]
T = TypeVar("T")
_Runner = neo4j.Session | neo4j.ManagedTransaction | neo4j.Transaction

_HALTED = "Neo4j has halted, as it does on a full disk. Free some space."
_HINT = re.compile(r"USING INDEX (?=\w+:)")
_PARAMETER = re.compile(r"\$(\w+)")

_NODE = r"\((?:[^()]|\([^()]*\))*+\)"
_JOINT = r"\s*(?:,|<?-(?:\[(?:[^\[\]]|\[[^\[\]]*\])*+\])?->?)\s*"
_UNHINTED_MATCH = re.compile(rf"\bMATCH {_NODE}(?:{_JOINT}{_NODE})*+(?=\s*(?:(?!USING)[A-Z]{{3}}|\}}|$))")
_LOOKUP = re.compile(
    r"(?<=[(\[])(?P<variable>\w*)(?::\w+)*:(?P<label>\w+) \{owner: \$owner, (?P<key>id|source): [^,{}]+\}"
)
"""A node or an edge that is named by its owner and its id, or a fact by its source. Each of these has an index."""


class RestartGate:
    """Makes the users of a connection wait while its server is restarted."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._inside: list[int] = []
        self._closed_by: int | None = None

    @contextmanager
    def passing(self) -> Iterator[None]:
        """Wait while the gate is closed. A thread that is inside already, or that closed it, goes on."""
        thread = threading.get_ident()
        with self._changed:
            self._changed.wait_for(lambda: self._closed_by in (None, thread) or thread in self._inside)
            self._inside.append(thread)
        try:
            yield
        finally:
            with self._changed:
                self._inside.remove(thread)
                if self._closed_by:
                    self._changed.notify_all()

    @contextmanager
    def closed(self) -> Iterator[None]:
        """Let those inside finish, and keep other threads out. One thread at a time may call this."""
        try:
            with self._changed:
                self._closed_by = threading.get_ident()
                self._changed.wait_for(lambda: not self._inside, _LONGEST_USE_SECONDS)
            yield
        finally:
            with self._changed:
                self._closed_by = None
                self._changed.notify_all()


class Database:
    """One database on one server or cluster. Safe to share between threads."""

    def __init__(self, url: str, user: str, password: str, name: str = "neo4j") -> None:
        self._url = url
        self._name = name
        self.halted = False
        """Set when the server says that only a restart will help. Whoever restarts it clears this."""
        self.gate = RestartGate()
        """Whoever restarts the server on purpose closes this, so that others wait and do not fail."""
        self.before_writing: Callable[[], None] = lambda: None
        """May refuse a write, by raising."""
        self.on_enqueued: Callable[[Iterable[str]], None] = lambda queues: None
        """Told which queues a transaction of this process has added jobs to, once it has committed."""
        try:
            self._driver = neo4j.GraphDatabase.driver(
                url,
                auth=(user, password),
                notifications_min_severity="OFF",
                telemetry_disabled=True,
                connection_timeout=5,
                # Long enough to outlast a deadlock, short enough that a dead server gives a quick 503.
                max_transaction_retry_time=2,
                initial_retry_delay=0.02,
            )
        except (ConfigurationError, ValueError) as error:
            raise InvalidInput(
                "EVERWAS_NEO4J_URL must look like bolt://host:7687 or neo4j+s://host, with no user or path."
            ) from error
        # On a cluster, bookmarks make each read see this process's earlier writes.
        self._bookmarks = neo4j.GraphDatabase.bookmark_manager() if url.startswith("neo4j") else None

    def read(self, statement: str, parameters: Row | None = None, *, catching_up: bool = False) -> list[Row]:
        """Run one reading statement, in one round trip when all is well.

        With `catching_up`, a cluster's leader answers, and its bookmark makes later reads see every process's writes.
        """
        with self._session(neo4j.WRITE_ACCESS if catching_up else neo4j.READ_ACCESS) as session:
            try:
                return _run(session, statement, parameters)
            except (DriverError, TransientError):
                retrying = session.execute_write if catching_up else session.execute_read
                return retrying(lambda tx: _run(tx, statement, parameters))

    def write(self, statement: str, parameters: Row | None = None) -> list[Row]:
        """Run one writing statement in a transaction of its own."""
        return self.transaction(lambda run: run(statement, parameters or {}))

    def write_at_length(self, statement: str) -> None:
        """Run a statement that goes through all the data, free of the server's limit on a transaction's time."""
        self.before_writing()
        with self._session(neo4j.WRITE_ACCESS) as session:
            session.execute_write(neo4j.unit_of_work(timeout=0)(lambda tx: _run(tx, statement, None)))

    def transaction(self, work: Callable[[Run], T]) -> T:
        """Run `work` in one transaction. It may be called again, so it must have no other effect."""
        self.before_writing()
        with self._session(neo4j.WRITE_ACCESS) as session:
            return session.execute_write(lambda tx: work(lambda statement, parameters: _run(tx, statement, parameters)))

    @contextmanager
    def holding(self, statement: str, parameters: Row) -> Iterator[None]:
        """Hold the locks that a statement takes, and then undo it."""
        with self.gate.passing(), ExitStack() as held:
            with self._translate_errors():
                session = self._open(neo4j.WRITE_ACCESS)
                held.callback(_close_quietly, session)
                _run(session.begin_transaction(), statement, parameters)
            yield

    def close(self) -> None:
        self._driver.close()

    @contextmanager
    def _session(self, mode: str) -> Iterator[neo4j.Session]:
        with self.gate.passing(), self._translate_errors(), self._open(mode) as session:
            yield session

    def _open(self, mode: str) -> neo4j.Session:
        return self._driver.session(database=self._name, default_access_mode=mode, bookmark_manager=self._bookmarks)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except AuthError as error:
            raise Unavailable(
                f"Neo4j at {self._url} refused the login. Check EVERWAS_NEO4J_USER and EVERWAS_NEO4J_PASSWORD."
            ) from error
        except DriverError as error:
            if self.halted:
                raise Unavailable(_HALTED) from error
            raise Unavailable(f"Neo4j cannot be reached at {self._url}. Check that it is running.") from error
        except (TransientError, DatabaseError) as error:
            if error.code == "Neo.DatabaseError.Transaction.TransactionStartFailed":
                self.halted = "needs to be restarted" in (error.message or "")
            if self.halted:
                raise Unavailable(_HALTED) from error
            raise Unavailable(f"Neo4j could not do this now ({error.code}). Try again shortly.") from error
        except ClientError as error:
            if error.code == "Neo.ClientError.Database.DatabaseNotFound":
                raise Unavailable(
                    f"Neo4j at {self._url} has no database {self._name!r}. Check EVERWAS_NEO4J_DATABASE."
                ) from error
            # The second is a scope or record that was erased while this waited for its lock.
            if (error.code or "").startswith(("Neo.ClientError.Transaction.", "Neo.ClientError.Statement.EntityNot")):
                raise Unavailable(f"Neo4j ended the transaction ({error.code}). Try again shortly.") from error
            raise


@lru_cache(maxsize=1000)
def prepare_statement(statement: str) -> tuple[str, frozenset[str]]:
    """Return the statement as it is sent, and the names of its parameters.

    Planning takes up to a second. Neo4j would do it again whenever the data had doubled, and for each mix of its
    parameters' types and sizes. Every plan here starts from an index seek whatever the data, so one will do: the
    parameters travel in a single map, whose contents the planner does not look at. Hints ask for a seek, and each
    lookup by id is given one: until Neo4j has sampled a new store's first writes, a scan of the index looks cheaper,
    and that plan would stay as the store grew.
    """
    names = frozenset(_PARAMETER.findall(statement))
    if not names:
        return statement, names
    hinted = _HINT.sub("USING INDEX SEEK ", _UNHINTED_MATCH.sub(_hint_lookups, statement))
    return "CYPHER replan=skip " + _PARAMETER.sub(r"$p.`\1`", hinted), names


def _hint_lookups(clause: re.Match[str]) -> str:
    """Return a MATCH clause with an index hint for each lookup in it. A hint needs a variable, so one may be added."""
    hints = []

    def name(lookup: re.Match[str]) -> str:
        variable = lookup["variable"] or f"_lookup{clause.start() + lookup.start()}"
        hints.append(f" USING INDEX {variable}:{lookup['label']}(owner, {lookup['key']})")
        return variable + lookup[0].removeprefix(lookup["variable"])

    return _LOOKUP.sub(name, clause[0]) + "".join(hints)


def _close_quietly(session: neo4j.Session) -> None:
    with suppress(DriverError, Neo4jError):
        session.close()


def _run(runner: _Runner, statement: str, parameters: Row | None) -> list[Row]:
    sent, names = prepare_statement(statement)
    result = runner.run(sent, {"p": {name: (parameters or {})[name] for name in names}})
    return [dict(zip(record.keys(), record, strict=True)) for record in result]
