"""Lets the admin see, try and change the models in use while the service runs.

A choice is kept in Neo4j, which is open to more people than the environment is. So it can name no code to run and no
credential, and the environment's credential never follows it to another address.
"""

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

log = logging.getLogger(__name__)

_REMOTE = ("openai", "anthropic", "bedrock")
_POLL_SECONDS = 2
_RETRY_SECONDS = 60
_TRIAL_STANDS_SECONDS = 60
"""A trial may be paid for, so its outcome stands this long."""
_TRIAL_WAIT_SECONDS = 3


class RoleOptions(NamedTuple):
    """What the admin may choose for a role."""

    setting: str
    """The name of the setting that the choice stands in for."""
    providers: tuple[str, ...]


ROLES: dict[Role, RoleOptions] = {
    "embedding": RoleOptions("embedder", ("onnx", "sentence-transformers", "openai", "none")),
    "extraction": RoleOptions("llm", ("none", *_REMOTE)),
    "categorisation": RoleOptions("categoriser", ("embedding", *_REMOTE)),
}


class StoredChoice(BaseModel):
    """A choice as Neo4j keeps it."""

    choice: ModelChoice
    name: str | None
    """The embedder's, so that the index stays its own even when it cannot be loaded."""
    instead_of: str
    """The environment's `_fingerprint`. Whichever of the two was changed last holds."""


class ModelSwitcher:
    """Puts the admin's choices of models into effect, in every process that shares the graph."""

    def __init__(
        self,
        environment: Settings,
        system: System,
        spaces: EmbeddingSpaces,
        language_models: LanguageModels,
        auditor: IndexAuditor,
        embedding: ExitStack,
        on_change: Callable[[], None],
    ) -> None:
        """It starts out with the environment's models. `embedding` stops that embedder."""
        self._environment = environment
        self._system = system
        self._spaces = spaces
        self._language_models = language_models
        self._auditor = auditor
        self._embedding = embedding
        self._on_change = on_change
        self._switching = threading.Lock()
        self._closed = threading.Event()
        self.extractor = environment.extractor
        self.chosen: dict[Role, StoredChoice | None] = dict.fromkeys(ROLES)

    def start(self) -> None:
        """Take up the stored choices, but for those that the environment has overtaken, and follow later ones."""
        for role, text in self._system.model_choices().items():
            if text and self._valid_choice(role, text) is None:
                if not self._auditor.is_primary:
                    raise InvalidInput(
                        f"Give this worker the same EVERWAS_{ROLES[role].setting.upper()} settings as its service."
                    )
                log.warning("The environment's %s model has changed, and replaces the admin's choice.", role)
                self._system.choose_model(role, None)
        self._follow_choices()
        if self.chosen["embedding"] is None:
            self._auditor.switch_embedder(self._spaces.new, self._environment)
        threading.Thread(target=self._watch, name="models", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def choice(self, role: Role) -> ModelChoice:
        """Return the model in use: the admin's, else the environment's."""
        stored = self.chosen[role]
        return stored.choice if stored else _configured(self._environment, role)

    def choose(self, role: Role, choice: ModelChoice | None) -> None:
        """Switch to a model, if it answers, and store the choice. None goes back to the environment's."""
        settings = _settings_with(self._environment, role, choice)
        with self._switching, ExitStack() as running:
            try:
                space = self._space(plugins.make_embedder(settings, running), running) if role == "embedding" else None
                if choice and space:
                    _try_embedder(space, wait_seconds=120)
                elif choice:
                    _try_llm(llms.make_llm(settings) if role == "extraction" else llms.make_categoriser(settings))
            except EverwasError as error:
                raise InvalidInput(
                    f"That model cannot be used, so nothing was changed. {_naming_choice_fields(error)}"
                ) from error
            stored = None
            if choice:
                name = space.model if space else None
                stored = StoredChoice(choice=choice, name=name, instead_of=_fingerprint(self._environment, role))
            self._system.choose_model(role, stored.model_dump_json() if stored else None)
            self._switch(role, stored, space, running)

    def _watch(self) -> None:
        while not self._closed.wait(_POLL_SECONDS):
            try:
                with suppress(Unavailable):
                    self._follow_choices()
            except Exception:
                log.exception("Could not follow the admin's choice of models")
                self._closed.wait(_RETRY_SECONDS)

    def _follow_choices(self) -> None:
        with self._switching:
            for role, text in self._system.model_choices().items():
                stored = self._valid_choice(role, text)
                if stored == self.chosen[role]:
                    continue
                with ExitStack() as running:
                    space = self._space(self._load_embedder(stored, running), running) if role == "embedding" else None
                    self._switch(role, stored, space, running)

    def _valid_choice(self, role: Role, text: str | None) -> StoredChoice | None:
        """Return the stored choice, unless the environment's model has changed since."""
        stored = StoredChoice.model_validate_json(text) if text else None
        return stored if stored and stored.instead_of == _fingerprint(self._environment, role) else None

    def _settings(self, role: Role, stored: StoredChoice | None) -> Settings:
        return _settings_with(self._environment, role, stored.choice if stored else None)

    def _load_embedder(self, stored: StoredChoice | None, running: ExitStack) -> Embedder | None:
        try:
            return plugins.make_embedder(self._settings("embedding", stored), running)
        except EverwasError as error:
            if not (stored and stored.name):
                raise
            return _UnloadableEmbedder(stored.name, str(error))

    def _space(self, embedder: Embedder | None, running: ExitStack) -> EmbeddingSpace:
        return EmbeddingSpace.of(embedder, self._spaces.new.index, running)

    def _switch(
        self, role: Role, stored: StoredChoice | None, space: EmbeddingSpace | None, running: ExitStack
    ) -> None:
        settings = self._settings(role, stored)
        if space:
            self._auditor.switch_embedder(space, settings)
            self._embedding.close()
            self._embedding.enter_context(running.pop_all())
        elif role == "extraction":
            self._language_models.llm = llms.make_llm(settings)
        else:
            self._language_models.categoriser = llms.make_categoriser(settings)
        self.chosen[role] = stored
        self._on_change()


class ModelChecker:
    """Tells which models are in use, and whether each answers the smallest call. None holds a user's text."""

    def __init__(
        self,
        model_switcher: ModelSwitcher,
        spaces: EmbeddingSpaces,
        language_models: LanguageModels,
        extractor: Extractor | None,
    ) -> None:
        self._switcher = model_switcher
        self._spaces = spaces
        self._language_models = language_models
        self._extractor = extractor
        self._starting = threading.Lock()
        self._trials: dict[Role, _Trial] = {}

    def states(self, *, admin: bool) -> Models:
        with ThreadPoolExecutor(len(ROLES)) as pool:
            return Models(models=list(pool.map(partial(self.state, admin=admin), ROLES)))

    def state(self, role: Role, *, admin: bool) -> ModelState:
        """Return one role's model and how its trial went. Only the admin is told its address, and why it failed."""
        name, trial = self._name_and_trial(role)
        checking = not trial.done.wait(_TRIAL_WAIT_SECONDS)
        problem = trial.problem
        if checking:
            problem = "It has not answered yet."
        elif problem and not admin:
            problem = "It does not answer. The admin can see why."
        return ModelState(
            **self._switcher.choice(role).model_dump(exclude=None if admin else {"base_url"}),
            role=role,
            name=name,
            providers=list(ROLES[role].providers),
            chosen=self._switcher.chosen[role] is not None,
            answers=problem is None if name else None,
            problem=problem,
            checking=checking,
        )

    def _name_and_trial(self, role: Role) -> tuple[str | None, "_Trial"]:
        llm = {"extraction": self._language_models.llm, "categorisation": self._language_models.categoriser}.get(role)
        if llm:
            return llm.name, self._latest_trial(role, llm, partial(_try_llm, llm))
        if role == "extraction":
            name = self._switcher.extractor if self._extractor else None
            return name, self._latest_trial(role, self._extractor, partial(_try_extractor, self._extractor))
        space = self._spaces.new
        subject = (space, space.embeddings and space.embeddings.fault)
        return space.model, self._latest_trial("embedding", subject, partial(_try_embedder, space))

    def _latest_trial(self, role: Role, subject: object, call: Callable[[], None]) -> "_Trial":
        """Return the latest trial of this model. A new one runs in the background, since a model may hang."""
        with self._starting:
            trial = self._trials.get(role)
            if trial is None or trial.subject != subject or time.monotonic() > trial.stale_at:
                trial = self._trials[role] = _Trial(subject)
                threading.Thread(target=trial.run, args=(call,), name="model-trial", daemon=True).start()
            return trial


@dataclass(frozen=True)
class _UnloadableEmbedder:
    """Search goes on by keywords, and the admin can choose again."""

    name: str
    cause: str

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Sequence[Sequence[float]]:
        raise Unavailable(self.cause)


@dataclass
class _Trial:
    """One call of a model, to see whether it answers."""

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
            self.stale_at = time.monotonic() + _TRIAL_STANDS_SECONDS
            self.done.set()


def _configured(settings: Settings, role: Role) -> ModelChoice:
    setting = ROLES[role].setting
    details = {name: getattr(settings, f"{setting}_{name}", None) for name in ("model", "base_url", "dimensions")}
    return ModelChoice.model_construct(provider=getattr(settings, setting), **details)


def _fingerprint(environment: Settings, role: Role) -> str:
    return digest(_configured(environment, role).model_dump_json())


def _settings_with(environment: Settings, role: Role, choice: ModelChoice | None) -> Settings:
    """Return the settings that follow from a choice, or raise if the admin may not make it."""
    if choice is None:
        return environment
    setting, providers = ROLES[role]
    configured = _configured(environment, role)
    if choice.provider not in providers:
        raise InvalidInput(f"The provider for {role} must be one of {', '.join(providers)}.")
    if choice.base_url and choice.provider not in _REMOTE:
        raise InvalidInput(f"{choice.provider} runs in the service, so it takes no base URL.")
    if choice.dimensions and (role, choice.provider) != ("embedding", "openai"):
        raise InvalidInput("Only the openai embedder takes dimensions.")
    same_place = _origin(choice.base_url) == _origin(configured.base_url)
    if choice.provider == "bedrock" and choice.base_url and not (same_place and configured.provider == "bedrock"):
        raise InvalidInput(
            f"Bedrock is sent AWS credentials, so set its address in EVERWAS_{setting.upper()}_BASE_URL."
        )
    changes: dict[str, Any] = {"model": choice.model, "base_url": choice.base_url}
    if role == "embedding":
        changes["dimensions"] = choice.dimensions
    elif choice.provider != configured.provider:
        changes["mode"] = None
    same_endpoint = same_place and (choice.provider == configured.provider or configured.base_url)
    if not same_endpoint or choice.provider == "bedrock":
        changes["credential"] = None
    details = {f"{setting}_{name}": value for name, value in changes.items()}
    return environment.model_copy(update={setting: choice.provider} | details)


def _naming_choice_fields(error: Exception) -> str:
    """Return an error's message, naming a choice's fields where it named the variables that they stand in for."""
    return re.sub(r"EVERWAS_[A-Z]+_(MODEL|BASE_URL|DIMENSIONS)", lambda found: f"`{found[1].lower()}`", str(error))


def _origin(url: str | None) -> tuple[str, ...]:
    try:
        return urlsplit(url or "")[:2]
    except ValueError:
        raise InvalidInput("The base URL must look like https://host/path.") from None


def _try_embedder(space: EmbeddingSpace, wait_seconds: float = 5) -> None:
    if embeddings := space.embeddings:
        embeddings.wait_until_tried(wait_seconds)
        if embeddings.fault:
            raise Unavailable(embeddings.fault)
        embeddings.embed_texts(["ready"])


def _try_llm(llm: Llm | None) -> None:
    if llm:
        llm.categorise("It is raining.", {"Weather": "Rain and sunshine"}, lambda *tokens: None)


def _try_extractor(extractor: Extractor | None) -> None:
    try:
        if extractor:
            extractor.extract([Passage("It is raining.")])
    except Exception as error:
        raise Unavailable(f"The extractor failed with {type(error).__name__}.") from error
