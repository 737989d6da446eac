"""The one write path. `write` redacts records, commits them, and enqueues their jobs in the same transaction.

A caller does its slow work first, with no lock held: it redacts the request with a `Redactor`, chunks it, and asks
the models through `Answers`. It then hands both to `write`, which repeats none of that work.
"""

import threading
import time
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from everwas.errors import EverwasError, Unavailable
from everwas_graph import jobs, memories, records
from everwas_graph.handles import Transaction, Writer, holds_lock
from everwas_graph.jobs import Priority, StepName
from everwas_graph.records import CONTENT, Draft
from everwas_services.records.redaction import Redactor

T = TypeVar("T")
Q = TypeVar("Q", bound=Hashable)

_TURNS = WeakValueDictionary[tuple[str, str], "threading.RLock"]()
"""By owner and scope."""
_TURN_WAIT_SECONDS = 20


def write(
    writer: Writer,
    work: "Callable[[Write], T]",
    redactor: Redactor | None = None,
    answers: "Answers | None" = None,
    *,
    attempts: int = 5,
) -> T:
    """Run `work` in one transaction under the scope's lock, and return its result.

    If it needs an answer that no model has given yet, as when another write has changed a memory's candidates, the
    transaction is rolled back, the model is asked, and `work` runs again. In the last attempt such a question raises
    `Unavailable` in `work`, which may leave it to a job.

    Writes with `answers` take turns to commit, within a process. One that was overtaken keeps its turn while it asks
    again, or a busy scope would starve it. No other kind of write waits for that, and none waits long.
    """
    turn = _TURNS.setdefault((writer.owner, writer.scope), threading.RLock()) if answers else None
    deadline = time.monotonic() + _TURN_WAIT_SECONDS
    redactor = redactor or Redactor()
    answers = answers or Answers()

    def attempt(tx: Transaction) -> T:
        return work(Write(**vars(tx), redactor=redactor, answers=answers))

    with ExitStack() as held:
        for _ in range(attempts - 1):
            if turn and turn.acquire(timeout=max(0, deadline - time.monotonic())):
                held.callback(turn.release)
            try:
                return writer.transaction(attempt)
            except _Unanswered as question:
                if not question.overtaken:
                    held.close()
                question.ask()
        answers.closed = True
        return writer.transaction(attempt)


@dataclass(frozen=True, kw_only=True)
class Write(Transaction):
    """The transaction that `write` opens. Nothing else can add a record, or change what one says."""

    redactor: Redactor
    answers: "Answers"

    def put(
        self,
        drafts: Sequence[Draft],
        *,
        replacing: Sequence[str] = (),
        priority: Priority | None = None,
        skip: Collection[StepName] = (),
    ) -> None:
        """Store drafts of one type, redacted, with the jobs that they need.

        `replacing` has the ids that exist already. `skip` names the steps that the caller does itself, or does without.
        """
        if not drafts:
            return
        drafts = [self._redacted_draft(each) for each in drafts]
        needs_extraction = records.insert(self, drafts, replacing)
        for step, ids in self._jobs(drafts, needs_extraction, set(replacing)).items():
            if step not in skip:
                jobs.enqueue(self, ids, [step], priority or jobs.priority_for(len(drafts)))

    def edit(self, changes: Mapping[str, Mapping[str, Any]]) -> None:
        """Give records new values, by id, redacted. Their old versions are kept, and they are indexed again."""
        records.rewrite(self, {id: {**fields, **self._redacted(fields)} for id, fields in changes.items()})

    def _redacted(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """The fields that hold a user's words, without secrets."""
        ensure: dict[str, Callable[[Any], Any]] = {"payload": self.redactor.ensure_payload}
        return {name: ensure.get(name, self.redactor.ensure)(fields[name]) for name in CONTENT & fields.keys()}

    def _redacted_draft(self, draft: Draft) -> Draft:
        return replace(draft, **self._redacted(vars(draft)), more={**draft.more, **self._redacted(draft.more)})

    def _jobs(
        self, drafts: Sequence[Draft], needs_extraction: Sequence[str], replacing: Collection[str]
    ) -> dict[StepName, Sequence[str]]:
        """The ids of the records that need each step."""
        statements = [each for each in drafts if each.type == "memory"]
        chunks = [each for each in drafts if each.type == "chunk"]
        unsorted = [each.id for each in statements if "category" not in each.more]
        return {
            "index": [each.id for each in drafts if each.searchable or each.type == "claim"],
            "link": [] if drafts[0].type == "code" else needs_extraction,
            "judge": [each.id for each in statements],
            "passages": [each.id for each in chunks if each.occurred_at or each.id in replacing],
            "sort": unsorted if unsorted and memories.category_descriptions(self) else [],
        }


class Answers:
    """What the models have said for one write. Under a scope's lock it only looks answers up."""

    def __init__(self) -> None:
        self.closed = False
        """Whether the write has had its last chance to ask."""
        self._known: dict[tuple[Hashable, Hashable], Any] = {}
        self._failures: dict[Hashable, EverwasError] = {}

    def ask_each(self, model: Callable[[Q], T], questions: Sequence[Q]) -> list[T]:
        """Return `model(question)` for each, calling it at most once for any."""
        return self._ask(model, lambda new: [model(each) for each in new], questions)

    def ask_many(self, model: Callable[[list[Q]], Sequence[T]], questions: Sequence[Q]) -> list[T]:
        """Like `ask_each`, for a model that answers a list. It is given only the questions that are new."""
        return self._ask(model, model, questions)

    def _ask(self, model: Hashable, call: Callable[[list[Q]], Sequence[T]], questions: Sequence[Q]) -> list[T]:
        new = [each for each in dict.fromkeys(questions) if (model, each) not in self._known]
        if new and model not in self._failures:
            if not holds_lock():
                self._learn(model, call, new)
            elif self.closed:
                raise Unavailable("Other writes kept changing this scope while a model was asked. Try again shortly.")
            else:
                asked_before = any(each == model for each, _ in self._known)
                raise _Unanswered(partial(self._learn, model, call, new), overtaken=asked_before)
        if new and model in self._failures:
            raise self._failures[model]
        return [self._known[model, each] for each in questions]

    def _learn(self, model: Hashable, call: Callable[[list[Q]], Sequence[T]], questions: list[Q]) -> None:
        try:
            for question, answer in zip(questions, call(questions), strict=True):
                self._known[model, question] = answer
        except EverwasError as error:
            self._failures[model] = error


class _Unanswered(Exception):
    """Rolls a transaction back, so that `ask` can call a model with no lock held."""

    def __init__(self, ask: Callable[[], None], *, overtaken: bool) -> None:
        self.ask = ask
        self.overtaken = overtaken
        """Whether the model has answered for this write before, so that the scope has changed since."""
