"""Repositories of code, their files, and the folders that the service indexes by itself."""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from everwas.models.base import Name, Page, Redacting, Reply, Request, SourceId, example

MAX_FILE_BYTES = 4_000_000
MAX_FILES = 1000

FileState = Literal["indexed", "skipped", "deleted"]
GlobList = Annotated[list[Annotated[str, Field(max_length=1024)]], Field(max_length=200)]
FileBytes = Annotated[int, Field(ge=1, le=MAX_FILE_BYTES)]
ChunkCharacters = Annotated[int, Field(ge=200, le=20_000)]


def split_globs(lists: Iterable[str]) -> list[str]:
    """Globs as they are typed: several may be joined by commas."""
    return [glob.strip() for each in lists for glob in each.split(",") if glob.strip()]


def _relative(path: str) -> str:
    if {"", ".", ".."}.intersection(path.split("/")):
        raise ValueError("use a path within the repository, such as src/app.py")
    return path


FilePath = Annotated[SourceId, AfterValidator(_relative)]


class CodeOptions(Request):
    """What to index. A repository keeps each one that it is given; the service's settings supply the rest."""

    include: GlobList | None = None
    """Only files that match one of these globs. An empty list means all."""
    exclude: GlobList | None = None
    """Leave out the files that match one of these globs."""
    max_file_bytes: FileBytes | None = None
    """Larger files are skipped."""
    max_chunk_characters: ChunkCharacters | None = None
    """Longer definitions are split."""


class CodeFileInput(Request):
    """A source file to index."""

    path: FilePath
    """Its path within the repository, such as `src/app.py`."""
    text: Annotated[str, Field(max_length=MAX_FILE_BYTES)] | None = None
    """Null for a file that exists but is not to be searched."""
    checksum: Name | None = None
    """A fingerprint of the file, to skip it next time."""


class CodeInput(Request):
    """Changes to the index of a repository."""

    model_config = example(repository="shop", files=[{"path": "cart.py", "text": "def total(cart): return sum(cart)"}])

    scope: Name | None = None
    repository: Name
    """Its name, which is the `collection` of its code in a search."""
    files: Annotated[list[CodeFileInput], Field(max_length=MAX_FILES)] = Field(default_factory=list)
    """Each replaces the file at its path."""
    deleted: Annotated[list[FilePath], Field(max_length=MAX_FILES)] = Field(default_factory=list)
    """The paths to remove from the index."""
    options: CodeOptions = Field(default_factory=CodeOptions)
    full: bool = False
    """Index even the chunks that are unchanged."""
    complete: bool = False
    """Whether the index now matches the folder. If so, `indexed_at` is set."""

    @model_validator(mode="after")
    def _check_paths(self) -> Self:
        paths = [file.path for file in self.files] + self.deleted
        if len(set(paths)) < len(paths):
            raise ValueError("a path may appear only once in `files` and `deleted`")
        return self


class CodeSettings(Reply):
    """The options that a repository is indexed with."""

    include: list[str]
    exclude: list[str]
    max_file_bytes: int
    max_chunk_characters: int


class Repository(Reply):
    """The index of one folder of code."""

    id: str
    scope: str
    name: str
    files: int
    chunks: int
    pending: int
    """Chunks that cannot be found yet."""
    failed: int
    indexed_at: datetime | None = None
    """When it last matched its folder. Null until a first run has finished."""
    staleness: float | None = None
    """Seconds since then, or 0 while the service watches the folder."""
    watched: bool = False
    model: str | None = None
    """The embedder. Null if code is found by its keywords only."""
    options: CodeSettings


class RepositoryPage(Page):
    repositories: list[Repository]


class CodeReply(Redacting):
    repository: Repository


class CodeFile(Reply):
    path: str
    state: FileState
    checksum: str | None = None


class CodeFilePage(Page):
    files: list[CodeFile]


class FolderInput(Request):
    """A folder for the service to index and watch."""

    model_config = example(path="/srv/shop", owner="acme", scope="shop")

    path: Annotated[str, Field(min_length=1, max_length=4096)]
    """An absolute path on the service's machine."""
    owner: Name
    """Who owns the index."""
    scope: Name
    name: Name | None = None
    """The repository's name. The default is the folder's."""
    options: CodeOptions = Field(default_factory=CodeOptions)


class Folder(Reply):
    """A folder that the service indexes by itself."""

    id: str
    path: str
    owner: str
    scope: str
    name: str
    error: str | None = None
    """Why the last attempt to index or watch it failed."""

    def is_called(self, name: str) -> bool:
        """Whether this is its id, name or path."""
        return name in (self.id, self.name) or name.rstrip("/") == self.path


class FolderPage(Page):
    folders: list[Folder]


class Reindexed(Folder):
    """What one look at a folder changed, in files."""

    added: int = 0
    updated: int = 0
    deleted: int = 0
    unchanged: int = 0


class ReindexReply(Reply):
    folders: list[Reindexed]
