"""Puts the admin's choices of models into effect, in every process that shares the graph."""

import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from everwas.errors import EverwasError, InvalidInput, Unavailable
from everwas.models.status import ModelChoice, Role
from everwas.protocols import Embedder
from everwas_graph.system import System
from everwas_services import plugins
from everwas_services.models import choices, llms, trials
from everwas_services.models.choices import ROLES, Stored
from everwas_services.models.lineup import Lineup
from everwas_services.settings import Settings
from everwas_services.spaces import Space, Spaces
from everwas_services.work.audit import Audit

log = logging.getLogger(__name__)

_EVERY_SECONDS = 2


@dataclass(frozen=True)
class _Unloadable:
    """Search goes on by keywords, and the admin can choose again."""

    name: str
    cause: str

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Sequence[Sequence[float]]:
        raise Unavailable(self.cause)


class Switchboard:
    def __init__(
        self,
        environment: Settings,
        system: System,
        spaces: Spaces,
        lineup: Lineup,
        audit: Audit,
        embedding: ExitStack,
        on_change: Callable[[], None],
    ) -> None:
        """It starts out with the environment's models. `embedding` stops that embedder."""
        self._environment, self._system, self._spaces, self._lineup = environment, system, spaces, lineup
        self._audit, self._embedding, self._on_change = audit, embedding, on_change
        self._switching, self._closed = threading.Lock(), threading.Event()
        self.extractor = environment.extractor
        self.chosen: dict[Role, Stored | None] = dict.fromkeys(ROLES)

    def start(self) -> None:
        for role, text in self._system.model_choices().items():
            if text and self._valid(role, text) is None:
                if not self._audit.deciding:
                    raise InvalidInput(
                        f"Give this worker the same EVERWAS_{ROLES[role].setting.upper()} settings as its service."
                    )
                log.warning("The environment's %s model has changed, and replaces the admin's choice.", role)
                self._system.choose_model(role, None)
        self._follow()
        if self.chosen["embedding"] is None:
            self._audit.adopt(self._spaces.new, self._environment)
        threading.Thread(target=self._watch, name="models", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def choice(self, role: Role) -> ModelChoice:
        stored = self.chosen[role]
        return stored.choice if stored else choices.current(self._environment, role)

    def choose(self, role: Role, choice: ModelChoice | None) -> None:
        """None goes back to the environment's. Any other must answer, or nothing changes."""
        settings = choices.applied(self._environment, role, choice)
        with self._switching, ExitStack() as running:
            try:
                space = self._space(plugins.embedder(settings, running), running) if role == "embedding" else None
                if choice and space:
                    trials.embed(space, patience=120)
                elif choice:
                    trials.ask(llms.llm(settings) if role == "extraction" else llms.categoriser(settings))
            except EverwasError as error:
                raise InvalidInput(
                    f"That model cannot be used, so nothing was changed. {choices.in_its_terms(error)}"
                ) from error
            name, instead_of = space.model if space else None, choices.fingerprint(self._environment, role)
            stored = Stored(choice=choice, name=name, instead_of=instead_of) if choice else None
            self._system.choose_model(role, stored.model_dump_json() if stored else None)
            self._use(role, stored, space, running)

    def _watch(self) -> None:
        while not self._closed.wait(_EVERY_SECONDS):
            try:
                with suppress(Unavailable):
                    self._follow()
            except Exception:
                log.exception("Could not follow the admin's choice of models")
                self._closed.wait(60)

    def _follow(self) -> None:
        with self._switching:
            for role, text in self._system.model_choices().items():
                if (stored := self._valid(role, text)) != self.chosen[role]:
                    with ExitStack() as running:
                        space = self._space(self._embedder(stored, running), running) if role == "embedding" else None
                        self._use(role, stored, space, running)

    def _valid(self, role: Role, text: str | None) -> Stored | None:
        stored = Stored.model_validate_json(text) if text else None
        return stored if stored and stored.instead_of == choices.fingerprint(self._environment, role) else None

    def _settings(self, role: Role, stored: Stored | None) -> Settings:
        return choices.applied(self._environment, role, stored.choice if stored else None)

    def _embedder(self, stored: Stored | None, running: ExitStack) -> Embedder | None:
        try:
            return plugins.embedder(self._settings("embedding", stored), running)
        except EverwasError as error:
            if not (stored and stored.name):
                raise
            return _Unloadable(stored.name, str(error))

    def _space(self, embedder: Embedder | None, running: ExitStack) -> Space:
        return Space.of(embedder, self._spaces.new.index, running)

    def _use(self, role: Role, stored: Stored | None, space: Space | None, running: ExitStack) -> None:
        settings = self._settings(role, stored)
        if space:
            self._audit.adopt(space, settings)
            self._embedding.close()
            self._embedding.enter_context(running.pop_all())
        elif role == "extraction":
            self._lineup.llm = llms.llm(settings)
        else:
            self._lineup.categoriser = llms.categoriser(settings)
        self.chosen[role] = stored
        self._on_change()
