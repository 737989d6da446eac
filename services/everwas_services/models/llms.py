"""Makes the LLMs that the settings name. No provider's SDK is imported unless it is named."""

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

_PROVIDERS = {
    "openai": ("everwas_pipelines.llm.providers.openai:OpenAIProvider", "openai"),
    "anthropic": ("everwas_pipelines.llm.providers.anthropic:AnthropicProvider", "anthropic"),
    "bedrock": ("everwas_pipelines.llm.providers.bedrock:BedrockProvider", "boto3"),
}
"""For each provider, its class and its SDK. An SDK that is optional is the extra of the provider's name."""
_HOSTED_DOMAINS = (".openai.com", ".azure.com", ".anthropic.com", ".amazonaws.com", ".googleapis.com", ".openrouter.ai")
_OLLAMA_CONTEXT = 4096
_SCHEMA_TOKENS = 1000
"""What the modes other than `json_schema` add to a prompt, by putting the reply's schema in it."""


@dataclass
class LanguageModels:
    """The LLMs in use. Take one once for each piece of work, since the admin may change it at any time."""

    llm: Llm | None
    categoriser: Llm | None
    extracts: bool
    settles: bool
    reads: bool

    @classmethod
    def from_settings(cls, settings: Settings) -> "LanguageModels":
        return cls(
            make_llm(settings),
            make_categoriser(settings),
            settings.llm_extracts,
            settings.llm_settles,
            settings.llm_reads,
        )

    @property
    def reading(self) -> Llm | None:
        """The LLM, if it reads turns for their claims."""
        return self.llm if self.reads else None

    @property
    def enriching(self) -> bool:
        """Whether an LLM adds to the entities and facts that the extractor finds."""
        return bool(self.llm and self.extracts)

    @property
    def settling(self) -> bool:
        """Whether an LLM settles the conflicts that the judge is unsure of."""
        return bool(self.llm and self.settles)


@dataclass(frozen=True, repr=False)
class _Choice:
    """The settings of one role for an LLM."""

    setting: str
    """The variable that names the provider, and that the names of the others begin with."""
    off_value: str
    """The provider that means no LLM."""
    provider: str
    model: str | None
    base_url: str | None
    credential: str | None
    mode: str | None


def make_llm(settings: Settings) -> Llm | None:
    """The LLM that answers, extracts and sums up, or None if the settings name none."""
    return _make(settings, "llm", off_value="none")


def make_categoriser(settings: Settings) -> Llm | None:
    """The LLM that sorts memories into categories, or None if that is left to the embedder."""
    return _make(settings, "categoriser", off_value="embedding")


def _make(settings: Settings, role: str, *, off_value: str) -> Llm | None:
    details = {name: getattr(settings, f"{role}_{name}") for name in ("model", "base_url", "credential", "mode")}
    choice = _Choice(f"EVERWAS_{role.upper()}", off_value, getattr(settings, role), **details)
    if choice.provider == off_value:
        return None
    provider = _built_in_provider(choice, settings) if choice.provider in _PROVIDERS else _function_provider(choice)
    context = settings.llm_context or _default_context(choice)
    if choice.mode not in (None, "json_schema"):
        context -= _SCHEMA_TOKENS
    return Llm(provider, timeout=settings.llm_timeout, concurrency=settings.llm_concurrency, context=context)


def _default_context(choice: _Choice) -> int:
    """Any server that is not known to be hosted may be Ollama, which cannot be asked for more through these APIs."""
    host = urlsplit(choice.base_url).hostname if choice.base_url and choice.provider in _PROVIDERS else None
    return _OLLAMA_CONTEXT if host and not f".{host}".endswith(_HOSTED_DOMAINS) else LARGE_CONTEXT


def _built_in_provider(choice: _Choice, settings: Settings) -> Provider:
    chosen = f"{choice.setting}={choice.provider}"
    provider_class, sdk = _PROVIDERS[choice.provider]
    model = (choice.model or "").strip()
    if not model:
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
    provider: Provider = pkgutil.resolve_name(provider_class)(endpoint)
    return provider


def _function_provider(choice: _Choice) -> Provider:
    """The provider that calls the user's own `package.module:function`."""
    chosen = f"{choice.setting}={choice.provider}"
    if ":" not in choice.provider:
        known = ", ".join([choice.off_value, *_PROVIDERS])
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
