"""Tells which models are in use, and whether each answers."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from everwas.errors import EverwasError
from everwas.models.status import Models, ModelState, Role
from everwas.protocols import Extractor
from everwas_services.models import trials
from everwas_services.models.choices import ROLES
from everwas_services.models.lineup import Lineup
from everwas_services.models.switchboard import Switchboard
from everwas_services.spaces import Spaces

_FRESH_SECONDS = 60
"""A trial may be paid for, so its outcome stands this long."""
_PATIENCE_SECONDS = 3


@dataclass
class _Trial:
    subject: object
    problem: str | None = "The trial failed. The service's log has the cause."
    stale_at: float = float("inf")
    done: threading.Event = field(default_factory=threading.Event)

    def run(self, call: Callable[[], None]) -> None:
        try:
            call()
            self.problem = None
        except EverwasError as error:
            self.problem = str(error)
        finally:
            self.stale_at = time.monotonic() + _FRESH_SECONDS
            self.done.set()


class Checkup:
    def __init__(self, switchboard: Switchboard, spaces: Spaces, lineup: Lineup, extractor: Extractor | None) -> None:
        self._switchboard, self._spaces, self._lineup, self._extractor = switchboard, spaces, lineup, extractor
        self._starting = threading.Lock()
        self._trials: dict[Role, _Trial] = {}

    def states(self, *, admin: bool) -> Models:
        with ThreadPoolExecutor(len(ROLES)) as pool:
            return Models(models=list(pool.map(partial(self.state, admin=admin), ROLES)))

    def state(self, role: Role, *, admin: bool) -> ModelState:
        space, choice = self._spaces.new, self._switchboard.choice(role)
        llm = {"extraction": self._lineup.llm, "categorisation": self._lineup.categoriser}.get(role)
        name: str | None
        if llm:
            name, trial = llm.name, self._trial(role, llm, partial(trials.ask, llm))
        elif role == "extraction":
            name = self._switchboard.extractor if self._extractor else None
            trial = self._trial(role, self._extractor, partial(trials.extract, self._extractor))
        else:
            name, subject = space.model, (space, space.embeddings and space.embeddings.fault)
            trial = self._trial("embedding", subject, partial(trials.embed, space))
        checking = not trial.done.wait(_PATIENCE_SECONDS)
        problem = "It has not answered yet." if checking else trial.problem
        return ModelState(
            **choice.model_dump(exclude=None if admin else {"base_url"}),
            role=role,
            name=name,
            providers=list(ROLES[role].providers),
            chosen=self._switchboard.chosen[role] is not None,
            answers=problem is None if name else None,
            problem=problem if admin or checking or not problem else "It does not answer. The admin can see why.",
            checking=checking,
        )

    def _trial(self, role: Role, subject: object, call: Callable[[], None]) -> _Trial:
        """The latest trial of this model. A new one runs in the background, since a model may hang."""
        with self._starting:
            trial = self._trials.get(role)
            if trial is None or trial.subject != subject or time.monotonic() > trial.stale_at:
                trial = self._trials[role] = _Trial(subject)
                threading.Thread(target=trial.run, args=(call,), name="model-trial", daemon=True).start()
            return trial
