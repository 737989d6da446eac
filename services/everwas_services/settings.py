"""The service's settings. Each is an environment variable: its name in capitals after `EVERWAS_`.

The docstrings here are the text of docs/reference/settings.md, which `make docs` writes.
"""

from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal

import platformdirs
from pydantic import AfterValidator, AnyHttpUrl, BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from everwas.discovery import default_data_folder
from everwas.errors import InvalidInput
from everwas.models.base import Name
from everwas.models.code import ChunkCharacters, FileBytes, GlobList, split_globs

VERSION = version("everwas")

Location = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
WebAddress = Annotated[str, AfterValidator(lambda url: str(AnyHttpUrl(url)).rstrip("/"))]
Count = Annotated[int, Field(ge=1)]
Hours = Annotated[float, Field(ge=0, le=100_000)]
MemorySize = Annotated[str, Field(pattern=r"^[1-9][0-9]*[mg]$")]
Globs = Annotated[
    GlobList, NoDecode, BeforeValidator(lambda globs: split_globs([globs] if isinstance(globs, str) else globs))
]


class Section(BaseSettings):
    """The settings on one subject. `Settings` joins them all."""

    model_config = SettingsConfigDict(
        env_prefix="EVERWAS_", env_ignore_empty=True, frozen=True, use_attribute_docstrings=True
    )


class ServerSettings(Section):
    """The server."""

    data: Location = Field(default_factory=default_data_folder)
    """The folder that holds all state. By default `~/.local/share/everwas`, or on macOS
    `~/Library/Application Support/everwas`."""
    cache: Location = Field(default_factory=lambda: platformdirs.user_cache_path("everwas"))
    """The folder for downloads, which all instances share. By default `~/.cache/everwas`, or on macOS
    `~/Library/Caches/everwas`."""
    host: str = "127.0.0.1"
    """The address to listen on."""
    port: Annotated[int, Field(ge=1, le=65535)] = 8765
    """The port to listen on."""
    public_url: WebAddress | None = None
    """The address by which people reach the service through a proxy. It is also the OAuth issuer."""
    admin_key: SecretStr | None = None
    """The admin key: at least 16 characters when serving beyond this machine. If unset, one is generated and kept
    in `admin.key` in the data folder."""
    user_name: Name | None = None
    """The name that the local key gets when it is made, and so the author of what you say. By default that of the key
    which it replaces, else your login, or `user` under an account such as `root`."""
    bulk_work: bool = True
    """If false, this replica does only the background work of small writes. It leaves ingests, rebuilds and
    scheduled jobs to `everwas worker`."""
    lease_seconds: Annotated[float, Field(ge=3, le=3600)] = 60
    """How soon other processes take over the jobs of one that has died."""
    rate_limit: Annotated[int, Field(ge=0)] = 2000
    """Requests a second for each key, in each process, with bursts of two seconds' worth. 0 is no limit."""
    max_backlog: Annotated[int, Field(ge=0)] = 2_000_000
    """The pending jobs that an owner may have before its writes get 429, not counting a rebuild of the index.
    0 is no limit."""
    max_import_bytes: Count = 2**37
    """The largest import or restore, unpacked: 128 GiB by default. One line may have 256 MiB."""
    log_format: Literal["text", "json"] = "text"
    """`text`, or `json` for one object a line. Logs go to standard error."""
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)] = "info"
    """`debug`, `info`, `warning` or `error`."""
    log_requests: bool = False
    """Whether to log each request's route, status and time."""


class Neo4jSettings(Section):
    """Neo4j."""

    neo4j_url: str | None = None
    """Use this server, 5.26 or later, and start none. Its database must be empty or Everwas's own."""
    neo4j_user: str = "neo4j"
    """The user to log in to that server as."""
    neo4j_password: SecretStr = SecretStr("")
    """That user's password."""
    neo4j_database: str = "neo4j"
    """The database to use on that server."""
    neo4j_heap: MemorySize = "512m"
    """The heap of the server that Everwas starts, such as `512m` or `2g`."""
    neo4j_page_cache: MemorySize = "256m"
    """The page cache of the server that Everwas starts."""
    neo4j_jars: Location | None = None
    """A folder with the jars of Neo4j Community 5.26. If unset, they are fetched."""
    java: Location | None = None
    """The program or home folder of Java 17 or 21. If unset, it is found by `JAVA_HOME` or `PATH`, or fetched."""
    graph_expander: str | None = None
    """`package.module:factory` of an `everwas.GraphExpander`, which adds your own walks to search."""


class QdrantSettings(Section):
    """Qdrant."""

    qdrant_url: WebAddress | None = None
    """Use this server, 1.19 or later, in place of the embedded engine. With no port, it means 80 or 443."""
    qdrant_api_key: SecretStr | None = None
    """That server's key. It must be able to list, make and delete collections."""
    qdrant_prefix: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,100}$")] = "everwas"
    """The start of the collections' names: `PREFIX_keywords`, and a `PREFIX_dense-…` for each embedder. Give each
    Neo4j database its own."""
    qdrant_shards: Count = 1
    """Shards for the dense vectors, fixed when their collection is made. Keywords always have one, since Qdrant
    counts IDF in each shard apart."""
    qdrant_replicas: Count = 1
    """Copies of each shard, fixed when a collection is made."""
    vector_index: str | None = None
    """`package.module:factory` of an `everwas.VectorIndex`, to use in place of Qdrant."""


class ModelSettings(Section):
    """Models."""

    embedder: str = "onnx"
    """`onnx`, `sentence-transformers`, `openai` for any compatible endpoint, `none` or `package.module:factory`."""
    embedder_model: str | None = None
    """A Hugging Face name, `name@revision` or folder, or with `openai` the endpoint's name for the model. The
    default for `onnx` is `Xenova/all-MiniLM-L6-v2`."""
    embedder_base_url: str | None = None
    """The endpoint for `openai`, with no password or query. By default `https://api.openai.com/v1`. A search waits
    4 seconds for it, and indexing 120."""
    embedder_dimensions: Count | None = None
    """Asks that endpoint for shorter vectors, if the model offers them."""
    embedder_credential: str | None = Field(default=None, repr=False)
    """Where the endpoint's key is: `env:NAME`, `file:PATH` or `call:package.module:function`. Never the key itself."""
    extractor: str = "spacy"
    """What finds entities and facts: `spacy`, `none` or `package.module:factory`."""
    reranker: str = "cross-encoder"
    """What reorders hits when a search asks for `rerank`: `cross-encoder`, `none` or `package.module:factory`."""
    reranker_model: str | None = None
    """Any sentence-transformers cross-encoder with one output, by name or folder. The default,
    `cross-encoder/ms-marco-MiniLM-L6-v2`, was trained on English."""
    reader: str = "built-in"
    """What finds the claims of a text: `built-in` or `package.module:factory`."""
    reader_base_model: str | None = None
    """A folder with a copy of `ibm-granite/granite-embedding-107m-multilingual`, for working offline. The reader and
    the judge's screen were trained from it, so any other model is refused."""
    judge: str = "built-in"
    """What decides whether one memory replaces another: `built-in`, `none` or `package.module:factory`. With
    `none`, equal wordings and asserted facts are still compared."""
    judge_base_model: str | None = None
    """A folder with a copy of `MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7`, for working offline. The
    judge was trained from it, so any other model is refused."""


class LlmSettings(Section):
    """The optional LLM."""

    llm: str = "none"
    """`none`, `openai` for any endpoint with OpenAI's chat protocol, `anthropic`, `bedrock` or
    `package.module:function`."""
    llm_model: str | None = None
    """The model's name. A function needs none."""
    llm_base_url: str | None = None
    """The endpoint, with no password or query. By default the provider's own."""
    llm_credential: str | None = Field(default=None, repr=False)
    """Where the key is: `env:NAME`, `file:PATH` or `call:package.module:function`. Bedrock takes none: it uses
    boto3's usual chain, and `AWS_REGION`."""
    llm_mode: str | None = None
    """How the model is asked for JSON. The default, `json_schema`, is the provider's structured output. `tools`
    forces a tool call, which current Claude models refuse, and older ones and Amazon's Nova take. For a model with
    neither, use `md_json`, or with Anthropic `json`. `openai` takes all four."""
    llm_max_tokens: Count = 4096
    """The longest reply, with any reasoning."""
    llm_context: Annotated[int, Field(ge=2048)] | None = None
    """The tokens that the model is served with. By default 128,000 for a function and at the addresses of OpenAI,
    Azure, Anthropic, Amazon, Google and OpenRouter, and 4,096 anywhere else. A quarter is left for the reply."""
    llm_timeout: Annotated[float, Field(gt=0, le=240)] = 60
    """Seconds for a whole call, with its wait for a turn. At most 240."""
    llm_concurrency: Annotated[int, Field(ge=1, le=64)] = 4
    """Calls at once. Use 1 for a local server that answers one at a time."""
    llm_reads: bool = True
    """Whether the LLM, rather than `EVERWAS_READER`, finds the claims of new turns."""
    llm_extracts: bool = True
    """Whether the LLM reads every record for entities and facts."""
    llm_settles: bool = True
    """Whether the LLM settles the conflicts that the judge leaves open."""
    categoriser: str = "embedding"
    """What sorts memories into categories: `embedding`, or a provider or function as for `EVERWAS_LLM`. An LLM here
    has the same limits on tokens, context, time and concurrency, but inherits none of the four settings below."""
    categoriser_model: str | None = None
    """As `EVERWAS_LLM_MODEL`, for the categoriser."""
    categoriser_base_url: str | None = None
    """As `EVERWAS_LLM_BASE_URL`, for the categoriser."""
    categoriser_credential: str | None = Field(default=None, repr=False)
    """As `EVERWAS_LLM_CREDENTIAL`, for the categoriser."""
    categoriser_mode: str | None = None
    """As `EVERWAS_LLM_MODE`, for the categoriser."""


class SessionSettings(Section):
    """Sessions."""

    token_counter: str = "estimate"
    """What counts the tokens of prompts and the start context: `estimate` or `package.module:factory`."""
    summariser: str = "built-in"
    """What writes checkpoints: `built-in`, which is the LLM or else the reader, or `package.module:factory`."""
    distil_after: Annotated[float, Field(ge=0, le=10**9)] = 7200
    """The quiet seconds after which a session is distilled. With 0, a session yields nothing until it is ended: no
    summary, and no memories from its turns."""
    working_memory_notes: Annotated[int, Field(ge=1, le=1000)] = 20
    """The notes that each scope's working memory holds."""


class CodeSearchSettings(Section):
    """Code search."""

    code_include: Globs = []
    """Index only the files that match: globs as in `.gitignore`, joined by commas."""
    code_exclude: Globs = []
    """Leave out the files that match these globs."""
    code_max_file_bytes: FileBytes = 1_000_000
    """Larger files are skipped. At most 4,000,000."""
    code_max_chunk_characters: ChunkCharacters = 1500
    """Longer definitions are split."""
    code_results: Annotated[int, Field(ge=1, le=100)] = 10
    """The hits of a search for code alone that gives no `limit`."""
    code_min_relevance: Annotated[float, Field(ge=0, le=1)] = 0.2
    """A hit needs this cosine to the query, or all of the query's words. 0 keeps every hit."""
    code_watch: bool = True
    """Whether the service watches registered folders for changes."""


class MaintenanceSettings(Section):
    """Maintenance."""

    reindex_hours: Hours = 0
    """The service builds the vector index again at this interval. 0 is never."""
    reindex_batch: Annotated[int, Field(ge=1, le=2048)] = 128
    """The records in each batch of a reindexing."""
    reindex_concurrency: Annotated[int, Field(ge=1, le=32)] = 1
    """The batches that are reindexed at once. More helps with a remote embedder."""
    backup_hours: Hours = 0
    """The service makes a backup at this interval. 0 is never."""
    backup_folder: Location | None = None
    """Where backups and scheduled exports go. By default `backups` in the data folder; another disk is safer."""
    backups_kept: Count = 7
    """Older backups are deleted once a new one is whole."""
    purge_hours: Hours = 12
    """How long the bytes of an erasure wait, so that one purge covers many. 0 purges after each."""
    session_retention_days: Annotated[float, Field(gt=0, le=36_500)] | None = None
    """Erase every owner's sessions that were last active this long ago. It is checked every six hours."""
    retention_keeps_memories: bool = True
    """Whether those sessions' summaries and distilled memories stay."""


class Settings(
    ServerSettings,
    Neo4jSettings,
    QdrantSettings,
    ModelSettings,
    LlmSettings,
    SessionSettings,
    CodeSearchSettings,
    MaintenanceSettings,
):
    """Every setting of the service."""


def load_settings(**flags: Any) -> Settings:
    """The settings from the environment, overridden by those of the flags that were given."""
    try:
        return Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        raise InvalidInput(f"EVERWAS_{str(problem['loc'][0]).upper()} is not valid: {problem['msg']}.") from None
