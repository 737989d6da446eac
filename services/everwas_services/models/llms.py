"""Makes the LLMs that the settings name. No SDK is imported unless one is named."""

import inspect
import pkgutil
from dataclasses import dataclass
from importlib.util import find_spec
from urllib.parse import urlsplit

from everwas.errors import InvalidInput
from everwas_pipelines.llm.calls import Endpoint, FunctionProvider, Provider
from everwas_pipelines.llm.tasks import LARGE_CONTEXT, Llm
from everwas_services.settings import Settings
from everwas_vectors import credentials

# For each provider, its class and its SDK. An SDK that is optional is the extra of the provider's name.
_PROVIDERS = {
    "openai": ("everwas_pipelines.llm.providers.openai:OpenAIProvider", "openai"),
    "anthropic": ("everwas_pipelines.llm.providers.anthropic:AnthropicProvider", "anthropic"),
    "bedrock": ("everwas_pipelines.llm.providers.bedrock:BedrockProvider", "boto3"),
}
_HOSTED = (".openai.com", ".azure.com", ".anthropic.com", ".amazonaws.com", ".googleapis.com", ".openrouter.ai")
_OLLAMA_CONTEXT = 4096
_SCHEMA_TOKENS = 1000
"""What the other modes add to a prompt, by putting the reply's schema in it."""


@dataclass(frozen=True, repr=False)
class _Choice:
    setting: str
    off: str
    provider: str
    model: str | None
    base_url: str | None
    credential: str | None
    mode: str | None


def make_llm(settings: Settings) -> Llm | None:
    details = settings.llm_model, settings.llm_base_url, settings.llm_credential, settings.llm_mode
    return _made(_Choice("EVERWAS_LLM", "none", settings.llm, *details), settings)


def make_categoriser(settings: Settings) -> Llm | None:
    details = (
        settings.categoriser_model,
        settings.categoriser_base_url,
        settings.categoriser_credential,
        settings.categoriser_mode,
    )
    return _made(_Choice("EVERWAS_CATEGORISER", "embedding", settings.categoriser, *details), settings)


def _made(choice: _Choice, settings: Settings) -> Llm | None:
    if choice.provider == choice.off:
        return None
    provider = _built_in(choice, settings) if choice.provider in _PROVIDERS else _users_own(choice)
    context = settings.llm_context or _default_context(choice)
    if choice.mode not in (None, "json_schema"):
        context -= _SCHEMA_TOKENS
    return Llm(provider, timeout=settings.llm_timeout, concurrency=settings.llm_concurrency, context=context)


def _default_context(choice: _Choice) -> int:
    """Any server that is not known to be hosted may be Ollama, which cannot be asked for more through these APIs."""
    host = urlsplit(choice.base_url).hostname if choice.base_url and choice.provider in _PROVIDERS else None
    return _OLLAMA_CONTEXT if host and not f".{host}".endswith(_HOSTED) else LARGE_CONTEXT


def _built_in(choice: _Choice, settings: Settings) -> Provider:
    chosen, (reference, sdk) = f"{choice.setting}={choice.provider}", _PROVIDERS[choice.provider]
    if not (model := (choice.model or "").strip()):
        raise InvalidInput(f"{chosen} needs a model's name in {choice.setting}_MODEL.")
    if choice.provider == "bedrock" and choice.credential:
        raise InvalidInput(f"{chosen} uses the AWS credentials that boto3 finds. Unset {choice.setting}_CREDENTIAL.")
    if find_spec(sdk) is None:
        raise InvalidInput(f"{chosen} needs the package {sdk}. Run: pip install 'everwas[{choice.provider}]'")
    endpoint = Endpoint(
        model,
        base_url=choice.base_url,
        credential=credentials.resolver(choice.credential),
        mode=choice.mode,
        max_tokens=settings.llm_max_tokens,
        timeout=settings.llm_timeout,
        setting=choice.setting,
    )
    provider: Provider = pkgutil.resolve_name(reference)(endpoint)
    return provider


def _users_own(choice: _Choice) -> Provider:
    chosen = f"{choice.setting}={choice.provider}"
    if ":" not in choice.provider:
        known = ", ".join([choice.off, *_PROVIDERS])
        raise InvalidInput(f"{choice.setting} is {choice.provider!r}, but must be {known} or package.module:function.")
    try:
        function = pkgutil.resolve_name(choice.provider)
        inspect.signature(function).bind("messages", "response_model")
    except Exception as error:
        raise InvalidInput(
            f"{chosen} must name a function of (messages, response_model): {type(error).__name__}: {error}"
        ) from error
    if inspect.iscoroutinefunction(function):
        raise InvalidInput(f"{chosen} is async. Name a plain function: it is called in a thread of its own.")
    return FunctionProvider(choice.provider, function, choice.setting)


# The language models in use.


@dataclass
class LanguageModels:
    """Take a model once for each piece of work, since the admin may change it at any time."""

    llm: Llm | None
    categoriser: Llm | None
    extracts: bool
    settles: bool

    @classmethod
    def from_settings(cls, settings: Settings) -> "LanguageModels":
        return cls(make_llm(settings), make_categoriser(settings), settings.llm_extracts, settings.llm_settles)

    @property
    def enriching(self) -> bool:
        return bool(self.llm and self.extracts)

    @property
    def settling(self) -> bool:
        return bool(self.llm and self.settles)
