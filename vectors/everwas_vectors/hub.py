"""A model's files, from a folder, the Hugging Face cache or the hub, in that order."""

from contextlib import suppress
from importlib import import_module
from pathlib import Path

from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache
from huggingface_hub.errors import (
    HfHubHTTPError,
    HFValidationError,
    RemoteEntryNotFoundError,
    RepositoryNotFoundError,
)

from everwas._errors import InvalidInput, Unavailable


def reach_hub(model: str, file: str) -> None:
    """Raise at once if the hub does not answer. A download would retry aloud for half a minute first."""
    with suppress(HfHubHTTPError):
        get_hf_file_metadata(hf_hub_url(model, file))


def hide_progress_bars() -> None:
    """Stop transformers and the hub from drawing bars in the service's log. It imports transformers, which is slow."""
    import_module("transformers.utils.logging").disable_progress_bar()


class ModelFiles:
    """Uses the network only for a file that the cache knows nothing about."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._folder = Path(model).expanduser()

    def require(self, *names: str) -> Path:
        """The first of these files that the model has."""
        if found := self.find(*names):
            return found
        raise InvalidInput(
            f"The model {self._model!r} has no {' or '.join(names)}. "
            "Choose an ONNX export, or set EVERWAS_EMBEDDER=sentence-transformers."
        )

    def find(self, *names: str) -> Path | None:
        if self._folder.is_dir():
            return next((self._folder / name for name in names if (self._folder / name).is_file()), None)
        try:
            return next(filter(None, map(self._fetch, names)), None)
        except (HFValidationError, RepositoryNotFoundError):
            raise InvalidInput(
                f"The model {self._model!r} is neither a folder nor a model that huggingface.co offers. "
                "Check EVERWAS_EMBEDDER_MODEL."
            ) from None
        except Exception as error:
            raise Unavailable(
                f"The model {self._model!r} could not be fetched from huggingface.co: connect to the network "
                "once, or set EVERWAS_EMBEDDER_MODEL to a folder that holds a copy."
            ) from error

    def _fetch(self, name: str) -> Path | None:
        cached = try_to_load_from_cache(self._model, name)
        if cached is not None:
            # Anything but a path is the cache's note that the model has no such file.
            return Path(cached) if isinstance(cached, str) else None
        reach_hub(self._model, name)
        try:
            return Path(hf_hub_download(self._model, name))
        except RemoteEntryNotFoundError:
            return None
