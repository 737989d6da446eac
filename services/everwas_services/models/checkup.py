"""Tells which models are in use, and whether each answers."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from everwas._errors import EverwasError
from everwas._models.lineup import Models, ModelState, Role
from everwas._protocols import Extractor
from everwas_services.models import trials
from everwas_services.models.choices import ROLES
from everwas_services.models.lineup import Lineup
from everwas_services.models.switchboard import Switchboard
from everwas_services.spaces import Spaces

_FRESH_SECONDS = 60
"""A trial may be paid for, so its outcome stands this long."""


class Checkup:
    def __init__(self, switchboard: Switchboard, spaces: Spaces, lineup: Lineup, extractor: Extractor | None) -> None:
        self._switchboard, self._spaces, self._lineup, self._extractor = switchboard, spaces, lineup, extractor
        self._trying = {role: threading.Lock() for role in ROLES}
        self._tried: dict[Role, tuple[object, float, str | None]] = {}

    def states(self, *, admin: bool) -> Models:
        with ThreadPoolExecutor(len(ROLES)) as pool:
            return Models(models=list(pool.map(partial(self.state, admin=admin), ROLES)))

    def state(self, role: Role, *, admin: bool) -> ModelState:
        space, choice = self._spaces.new, self._switchboard.choice(role)
        llm = {"extraction": self._lineup.llm, "categorisation": self._lineup.categoriser}.get(role)
        name: str | None
        if llm:
            name, problem = llm.name, self._problem(role, llm, partial(trials.ask, llm))
        elif role == "extraction":
            name = self._switchboard.extractor if self._extractor else None
            problem = self._problem(role, self._extractor, partial(trials.extract, self._extractor))
        else:
            name, subject = space.model, (space, space.embeddings and space.embeddings.fault)
            problem = self._problem("embedding", subject, partial(trials.embed, space))
        return ModelState(
            **choice.model_dump(exclude=None if admin else {"base_url"}),
            role=role,
            name=name,
            providers=list(ROLES[role].providers),
            chosen=self._switchboard.chosen[role] is not None,
            answers=problem is None if name else None,
            problem=problem if admin or not problem else "It does not answer. The admin can see why.",
        )

    def _problem(self, role: Role, subject: object, trial: Callable[[], None]) -> str | None:
        with self._trying[role]:
            tried, until, problem = self._tried.get(role, (None, 0, None))
            if tried != subject or time.monotonic() > until:
                try:
                    trial()
                    problem = None
                except EverwasError as error:
                    problem = str(error)
                self._tried[role] = subject, time.monotonic() + _FRESH_SECONDS, problem
            return problem
