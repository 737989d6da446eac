"""spaCy's English and German pipelines."""

from importlib.util import find_spec
from pathlib import Path

from everwas_services.provision.cache import FetchFailed, fetch_once

_SERIES = "3.8"
_MODELS = {"en": "en_core_web_sm", "de": "de_core_news_sm"}


def spacy_models(cache: Path) -> dict[str, Path]:
    """For each language, a folder that `spacy.load` accepts: from an installed package, else fetched."""
    return {language: _installed(name) or _fetched(name, cache) for language, name in _MODELS.items()}


def _installed(name: str) -> Path | None:
    # Importing the package would import spaCy.
    spec = find_spec(name)
    return _pipeline(Path(spec.origin).parent, name) if spec and spec.origin else None


def _pipeline(package: Path, name: str) -> Path | None:
    return next((config.parent for config in package.glob(f"{name}-{_SERIES}.*/config.cfg")), None)


def _fetched(name: str, cache: Path) -> Path:
    def fetch(scratch: Path) -> Path:
        from everwas_services.provision import conda

        package = conda.unpack(f"spacy-model-{name} {_SERIES}.*", scratch)
        if found := _pipeline(package / "site-packages" / name, name):
            return found
        raise FetchFailed("the package holds no pipeline")

    return fetch_once(
        cache.absolute() / f"{name}-{_SERIES}",
        fetch,
        what=f"spaCy's {name}",
        offline=f"install the wheel of {name} {_SERIES} beside Everwas",
    )
