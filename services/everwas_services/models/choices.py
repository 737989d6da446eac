"""What the admin may choose for each role, and the settings that follow from a choice.

A choice is kept in Neo4j, which is open to more people than the environment is. So it can name no code to run and no
credential, and the environment's credential never follows it to another address.
"""

import re
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from pydantic import BaseModel

from everwas.errors import InvalidInput
from everwas.models.status import ModelChoice, Role
from everwas.selection import digest
from everwas_services.settings import Settings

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
