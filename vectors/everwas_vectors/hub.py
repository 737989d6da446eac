"""Finds a model's files.

The files come from a folder, the Hugging Face cache or the hub, in that order. Other programs share the cache and
fetch only what they need, so a file that it lacks may yet be part of the model.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import (
    get_cached_repo_tree,
    get_hf_file_metadata,
    hf_hub_url,
    snapshot_download,
    try_to_load_from_cache,
)
from huggingface_hub.errors import (
    CachedRepoTreeNotFoundError,
    HfHubHTTPError,
    HFValidationError,
    LocalEntryNotFoundError,
    RepositoryNotFoundError,
    RevisionNotFoundError,
)
from huggingface_hub.utils.tqdm import disable_progress_bars

from everwas.errors import InvalidInput, Unavailable

PINNED = {
    "Xenova/all-MiniLM-L6-v2": "751bff37182d3f1213fa05d7196b954e230abad9",
    "MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7": "b5113eb38ab63efdd7f280f8c144ea8b13f978ce",
    "cross-encoder/ms-marco-MiniLM-L6-v2": "233902d25c440f23af6f7d6e94d2946bac0bee0a",
    "ibm-granite/granite-embedding-107m-multilingual": "d6cffd338414d6a1c1f5decfad5fec62eebc90d5",
}
"""The commit of each default model. None of them has sentence-transformers' configuration files."""

_SMALL_FILES = ["*.json", "*.txt", "*.model"]


class ModelFiles:
    """The files of a folder, or of one commit of `name` or `name@revision` on the hub.

    It uses the network only for a file that the cache knows nothing about. `setting` is named in errors.
    """

    def __init__(self, model: str, setting: str) -> None:
        self._model = model
        self._setting = setting
        self.folder = Path(model).expanduser()
        self.pinned = False
        self.repository: str | None = None
        if not self.folder.is_dir():
            self.repository, _, revision = model.partition("@")
            self.pinned = model in PINNED
            self.folder = self._snapshot(self.repository, revision or PINNED.get(model))

    def find(self, *names: str) -> Path | None:
        """The first of these files that the model has."""
        for name in names:
            path = self.folder / name
            if self.repository and not path.is_file() and self._may_have(self.repository, name):
                self._download(self.repository, self.folder.name, name)
            if path.is_file():
                return path
        return None

    def read(self, name: str) -> Any:
        """The content of a JSON file, or an empty object if the model has no such file."""
        path = self.find(name)
        return json.loads(path.read_bytes()) if path else {}

    def modules(self) -> list[tuple[str, Path]]:
        """The class and the subfolder of each of its sentence-transformers modules, if it lists any."""
        modules = () if self.pinned else self.read("modules.json")
        return [(module["type"].rpartition(".")[2], Path(module["path"])) for module in modules]

    def reach_hub(self) -> None:
        """Raise at once if the hub does not answer. A download would retry aloud for half a minute first."""
        with suppress(HfHubHTTPError):
            get_hf_file_metadata(hf_hub_url(self.repository or self._model, "config.json"))

    def _snapshot(self, repository: str, revision: str | None) -> Path:
        try:
            return _cached_snapshot(repository, revision) or self._download(repository, revision)
        except Unavailable:
            # An earlier release fetched whatever commit was the latest.
            earlier = _cached_snapshot(repository, None) if self.pinned else None
            if earlier is None:
                raise
            return earlier

    def _may_have(self, repository: str, name: str) -> bool:
        """False if the cache knows that the model has no such file."""
        commit = self.folder.name
        try:
            return any(file.path == name for file in get_cached_repo_tree(repository, revision=commit))
        except CachedRepoTreeNotFoundError:
            # Anything else is the cache's note that the model has no such file.
            return try_to_load_from_cache(repository, name, revision=commit) is None

    def _download(self, repository: str, revision: str | None, *names: str) -> Path:
        """Fetch these files, with the configuration, the tokenizer and the list of all that the model has."""
        try:
            self.reach_hub()
            with disable_progress_bars("huggingface_hub.snapshot_download"):
                return Path(snapshot_download(repository, revision=revision, allow_patterns=[*_SMALL_FILES, *names]))
        except (HFValidationError, RepositoryNotFoundError, RevisionNotFoundError):
            raise InvalidInput(
                f"The model {self._model!r} is neither a folder nor a model that huggingface.co offers. "
                f"Check {self._setting}."
            ) from None
        except Exception as error:
            raise Unavailable(
                f"The model {self._model!r} is not whole in the cache, and could not be fetched from huggingface.co: "
                f"connect to the network once, or set {self._setting} to a folder that holds a copy."
            ) from error


def well_formed(text: str) -> str:
    """Replace half emoji (lone surrogates), which tokenizers and UTF-8 refuse."""
    return text.encode(errors="replace").decode()


def _cached_snapshot(repository: str, revision: str | None) -> Path | None:
    """The cache's folder for a revision, however few of its files that holds."""
    try:
        return Path(snapshot_download(repository, revision=revision, local_files_only=True, allow_patterns=[]))
    except (LocalEntryNotFoundError, HFValidationError):
        return None
