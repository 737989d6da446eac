"""The service's settings. Each is an environment variable: its name in capitals after `EVERWAS_`."""

from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal

import platformdirs
from pydantic import AfterValidator, AnyHttpUrl, BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from everwas.discovery import default_data_folder
from everwas.errors import InvalidInput
from everwas.models.code import ChunkCharacters, FileBytes, GlobList, split_globs

VERSION = version("everwas")

Location = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
WebAddress = Annotated[str, AfterValidator(lambda url: str(AnyHttpUrl(url)).rstrip("/"))]
Count = Annotated[int, Field(ge=1)]
MemorySize = Annotated[str, Field(pattern=r"^[1-9][0-9]*[mg]$")]
Globs = Annotated[
    GlobList, NoDecode, BeforeValidator(lambda globs: split_globs([globs] if isinstance(globs, str) else globs))
]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="EVERWAS_", env_ignore_empty=True, frozen=True)

    data: Location = Field(default_factory=default_data_folder)
    cache: Location = Field(default_factory=lambda: platformdirs.user_cache_path("everwas"))
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=1, le=65535)] = 8765
    public_url: WebAddress | None = None
    admin_key: SecretStr | None = None

    neo4j_url: str | None = None
    neo4j_user: str = "neo4j"
    neo4j_password: SecretStr = SecretStr("")
    neo4j_database: str = "neo4j"
    neo4j_heap: MemorySize = "512m"
    neo4j_page_cache: MemorySize = "256m"
    neo4j_jars: Location | None = None
    java: Location | None = None

    qdrant_url: WebAddress | None = None
    qdrant_api_key: SecretStr | None = None
    qdrant_prefix: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,100}$")] = "everwas"
    qdrant_shards: Count = 1
    qdrant_replicas: Count = 1
    graph_expander: str | None = None
    vector_index: str | None = None

    bulk_work: bool = True
    lease_seconds: Annotated[float, Field(ge=3, le=3600)] = 60

    embedder: str = "onnx"
    embedder_model: str | None = None
    embedder_base_url: str | None = None
    embedder_dimensions: Count | None = None
    embedder_credential: str | None = Field(default=None, repr=False)
    extractor: str = "spacy"
    reranker: str = "cross-encoder"
    reranker_model: str | None = None
    judge: str = "built-in"
    judge_base_model: str | None = None
    token_counter: str = "estimate"
    summariser: str = "built-in"
    distil_after: Annotated[float, Field(ge=0, le=10**9)] = 7200
    working_memory_notes: Annotated[int, Field(ge=1, le=1000)] = 20

    reindex_batch: Annotated[int, Field(ge=1, le=2048)] = 128
    reindex_concurrency: Annotated[int, Field(ge=1, le=32)] = 1
    reindex_hours: Annotated[float, Field(ge=0, le=100_000)] = 0
    backup_hours: Annotated[float, Field(ge=0, le=100_000)] = 0
    backup_folder: Location | None = None
    backups_kept: Count = 7
    purge_hours: Annotated[float, Field(ge=0, le=100_000)] = 12
    session_retention_days: Annotated[float, Field(gt=0, le=36_500)] | None = None
    retention_keeps_memories: bool = True

    rate_limit: Annotated[int, Field(ge=0)] = 2000
    max_backlog: Annotated[int, Field(ge=0)] = 2_000_000
    max_import_bytes: Count = 2**37
    log_format: Literal["text", "json"] = "text"
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)] = "info"
    log_requests: bool = False

    code_include: Globs = []
    code_exclude: Globs = []
    code_max_file_bytes: FileBytes = 1_000_000
    code_max_chunk_characters: ChunkCharacters = 1500
    code_results: Annotated[int, Field(ge=1, le=100)] = 10
    code_min_relevance: Annotated[float, Field(ge=0, le=1)] = 0.2
    code_watch: bool = True

    llm: str = "none"
    llm_model: str | None = None
    llm_base_url: str | None = None
    llm_credential: str | None = Field(default=None, repr=False)
    llm_mode: str | None = None
    llm_max_tokens: Count = 4096
    llm_context: Annotated[int, Field(ge=2048)] | None = None
    llm_timeout: Annotated[float, Field(gt=0, le=240)] = 60
    llm_concurrency: Annotated[int, Field(ge=1, le=64)] = 4
    llm_extracts: bool = True
    llm_settles: bool = True

    categoriser: str = "embedding"
    categoriser_model: str | None = None
    categoriser_base_url: str | None = None
    categoriser_credential: str | None = Field(default=None, repr=False)
    categoriser_mode: str | None = None


def load_settings(**flags: Any) -> Settings:
    """The settings from the environment, overridden by those of the flags that were given."""
    try:
        return Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        raise InvalidInput(f"EVERWAS_{str(problem['loc'][0]).upper()} is not valid: {problem['msg']}.") from None
