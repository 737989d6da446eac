"""Lets the admin see, try and change the models in use while the service runs."""

import logging
import re
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from pydantic import BaseModel

from everwas.errors import EverwasError, InvalidInput, Unavailable
from everwas.models.status import ModelChoice, Models, ModelState, Role
from everwas.protocols import Embedder, Extractor, Passage
from everwas.selection import digest
from everwas_graph.system import System
from everwas_pipelines.llm.tasks import Llm
from everwas_services.jobs.rebuild import IndexAuditor
from everwas_services.models import llms, plugins
from everwas_services.models.embeddings import EmbeddingSpace, EmbeddingSpaces
from everwas_services.models.llms import LanguageModels
from everwas_services.settings import Settings

# What the admin may choose for each role, and the settings that follow from a choice.
#
# A choice is kept in Neo4j, which is open to more people than the environment is. So it can name no code to run and no
# credential, and the environment's credential never follows it to another address.


_REMOTE = ("openai", "anthropic", "bedrock")


class Options(NamedTuple):
    setting: str
    providers: tuple[str, ...]


ROLES: dict[Role, Options] = {
    "embedding": Options("embedder", ("onnx", "sentence-transformers", "openai", "none")),
    "extraction": Options("llm", ("none", *_REMOTE)),
    "categorisation": Options("categoriser", ("embedding", *_REMOTE)),
}


class Stored(BaseModel):
    choice: ModelChoice
    name: str | None
    """The embedder's, so that the index stays its own even when it cannot be loaded."""
    instead_of: str
    """The environment's `fingerprint`. Whichever of the two was changed last holds."""


def current(settings: Settings, role: Role) -> ModelChoice:
    setting = ROLES[role].setting
    details = {name: getattr(settings, f"{setting}_{name}", None) for name in ("model", "base_url", "dimensions")}
    return ModelChoice.model_construct(provider=getattr(settings, setting), **details)


def fingerprint(environment: Settings, role: Role) -> str:
    return digest(current(environment, role).model_dump_json())


def applied(environment: Settings, role: Role, choice: ModelChoice | None) -> Settings:
    if choice is None:
        return environment
    (setting, providers), given = ROLES[role], current(environment, role)
    if choice.provider not in providers:
        raise InvalidInput(f"The provider for {role} must be one of {', '.join(providers)}.")
    if choice.base_url and choice.provider not in _REMOTE:
        raise InvalidInput(f"{choice.provider} runs in the service, so it takes no base URL.")
    if choice.dimensions and (role, choice.provider) != ("embedding", "openai"):
        raise InvalidInput("Only the openai embedder takes dimensions.")
    same_place = _origin(choice.base_url) == _origin(given.base_url)
    if choice.provider == "bedrock" and choice.base_url and not (same_place and given.provider == "bedrock"):
        raise InvalidInput(
            f"Bedrock is sent AWS credentials, so set its address in EVERWAS_{setting.upper()}_BASE_URL."
        )
    changes: dict[str, Any] = {"model": choice.model, "base_url": choice.base_url}
    if role == "embedding":
        changes["dimensions"] = choice.dimensions
    elif choice.provider != given.provider:
        changes["mode"] = None
    if not (same_place and (choice.provider == given.provider or given.base_url)) or choice.provider == "bedrock":
        changes["credential"] = None
    return environment.model_copy(update={setting: choice.provider} | {f"{setting}_{n}": v for n, v in changes.items()})


def in_its_terms(error: Exception) -> str:
    """An error that names a choice's fields, where it named the variables that they stand in for."""
    return re.sub(r"EVERWAS_[A-Z]+_(MODEL|BASE_URL|DIMENSIONS)", lambda found: f"`{found[1].lower()}`", str(error))


def _origin(url: str | None) -> tuple[str, ...]:
    try:
        return urlsplit(url or "")[:2]
    except ValueError:
        raise InvalidInput("The base URL must look like https://host/path.") from None


# The smallest call that shows a model to work. None holds a user's text.


def embed(space: EmbeddingSpace, patience: float = 5) -> None:
    if embeddings := space.embeddings:
        embeddings.wait_until_tried(patience)
        if embeddings.fault:
            raise Unavailable(embeddings.fault)
        embeddings.embed_texts(["ready"])


def ask(llm: Llm | None) -> None:
    if llm:
        llm.categorise("It is raining.", {"Weather": "Rain and sunshine"}, lambda *tokens: None)


def extract(extractor: Extractor | None) -> None:
    try:
        if extractor:
            extractor.extract([Passage("It is raining.")])
    except Exception as error:
        raise Unavailable(f"The extractor failed with {type(error).__name__}.") from error


# Puts the admin's choices of models into effect, in every process that shares the graph.


log = logging.getLogger(__name__)

_EVERY_SECONDS = 2


@dataclass(frozen=True)
class _Unloadable:
    """Search goes on by keywords, and the admin can choose again."""

    name: str
    cause: str

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Sequence[Sequence[float]]:
        raise Unavailable(self.cause)


class ModelSwitcher:
    def __init__(
        self,
        environment: Settings,
        system: System,
        spaces: EmbeddingSpaces,
        language_models: LanguageModels,
        audit: IndexAuditor,
        embedding: ExitStack,
        on_change: Callable[[], None],
    ) -> None:
        """It starts out with the environment's models. `embedding` stops that embedder."""
        self._environment, self._system, self._spaces, self._lineup = environment, system, spaces, language_models
        self._audit, self._embedding, self._on_change = audit, embedding, on_change
        self._switching, self._closed = threading.Lock(), threading.Event()
        self.extractor = environment.extractor
        self.chosen: dict[Role, Stored | None] = dict.fromkeys(ROLES)

    def start(self) -> None:
        for role, text in self._system.model_choices().items():
            if text and self._valid(role, text) is None:
                if not self._audit.is_primary:
                    raise InvalidInput(
                        f"Give this worker the same EVERWAS_{ROLES[role].setting.upper()} settings as its service."
                    )
                log.warning("The environment's %s model has changed, and replaces the admin's choice.", role)
                self._system.choose_model(role, None)
        self._follow()
        if self.chosen["embedding"] is None:
            self._audit.switch_embedder(self._spaces.new, self._environment)
        threading.Thread(target=self._watch, name="models", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def choice(self, role: Role) -> ModelChoice:
        stored = self.chosen[role]
        return stored.choice if stored else current(self._environment, role)

    def choose(self, role: Role, choice: ModelChoice | None) -> None:
        """None goes back to the environment's. Any other must answer, or nothing changes."""
        settings = applied(self._environment, role, choice)
        with self._switching, ExitStack() as running:
            try:
                space = self._space(plugins.make_embedder(settings, running), running) if role == "embedding" else None
                if choice and space:
                    embed(space, patience=120)
                elif choice:
                    ask(llms.make_llm(settings) if role == "extraction" else llms.make_categoriser(settings))
            except EverwasError as error:
                raise InvalidInput(
                    f"That model cannot be used, so nothing was changed. {in_its_terms(error)}"
                ) from error
            name, instead_of = space.model if space else None, fingerprint(self._environment, role)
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
        return stored if stored and stored.instead_of == fingerprint(self._environment, role) else None

    def _settings(self, role: Role, stored: Stored | None) -> Settings:
        return applied(self._environment, role, stored.choice if stored else None)

    def _embedder(self, stored: Stored | None, running: ExitStack) -> Embedder | None:
        try:
            return plugins.make_embedder(self._settings("embedding", stored), running)
        except EverwasError as error:
            if not (stored and stored.name):
                raise
            return _Unloadable(stored.name, str(error))

    def _space(self, embedder: Embedder | None, running: ExitStack) -> EmbeddingSpace:
        return EmbeddingSpace.of(embedder, self._spaces.new.index, running)

    def _use(self, role: Role, stored: Stored | None, space: EmbeddingSpace | None, running: ExitStack) -> None:
        settings = self._settings(role, stored)
        if space:
            self._audit.switch_embedder(space, settings)
            self._embedding.close()
            self._embedding.enter_context(running.pop_all())
        elif role == "extraction":
            self._lineup.llm = llms.make_llm(settings)
        else:
            self._lineup.categoriser = llms.make_categoriser(settings)
        self.chosen[role] = stored
        self._on_change()


# Tells which models are in use, and whether each answers.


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


class ModelChecker:
    def __init__(
        self,
        model_switcher: ModelSwitcher,
        spaces: EmbeddingSpaces,
        language_models: LanguageModels,
        extractor: Extractor | None,
    ) -> None:
        self._switchboard, self._spaces, self._lineup, self._extractor = (
            model_switcher,
            spaces,
            language_models,
            extractor,
        )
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
            name, trial = llm.name, self._trial(role, llm, partial(ask, llm))
        elif role == "extraction":
            name = self._switchboard.extractor if self._extractor else None
            trial = self._trial(role, self._extractor, partial(extract, self._extractor))
        else:
            name, subject = space.model, (space, space.embeddings and space.embeddings.fault)
            trial = self._trial("embedding", subject, partial(embed, space))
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
